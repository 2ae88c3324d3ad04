#include "tokenizer/added_tokens.h"

#include "text/utf8.h"
#include "tokenizer/unicode.h"

namespace tokendraw::bpe {
namespace {

std::uint64_t edge(std::size_t node, char byte) {
  return node << 8 | static_cast<unsigned char>(byte);
}

}  // namespace

void AddedTokens::add(std::string_view name, const AddedToken& token) {
  if (name.empty()) return;
  starts_a_name_[static_cast<unsigned char>(name[0])] = true;
  std::size_t node = 0;
  for (const char byte : name) {
    const auto [entry, is_new] = edges_.try_emplace(edge(node, byte), nodes_.size());
    if (is_new) nodes_.emplace_back();
    node = entry->second;
  }
  nodes_[node] = token;
}

AddedTokens::Match AddedTokens::match_start(std::string_view text) const {
  Match longest;
  if (!starts_a_name_[static_cast<unsigned char>(text[0])]) return longest;
  std::size_t node = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto entry = edges_.find(edge(node, text[i]));
    if (entry == edges_.end()) break;
    node = entry->second;
    if (nodes_[node]) longest = {&*nodes_[node], i + 1};
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<TokenId>& ids,
                        const std::function<void(std::string_view)>& between) const {
  for (std::size_t offset = 0; offset < text.size();) {
    const auto [token, length] = match_start(text.substr(offset));
    if (token == nullptr) {
      ++offset;
      continue;
    }
    std::string_view before = text.substr(0, offset);
    if (token->strips_left) before = strip_end(before, is_white_space);
    if (!before.empty()) between(before);
    ids.push_back(token->id);
    text.remove_prefix(offset + length);
    if (token->strips_right) text = strip_start(text, is_white_space);
    offset = 0;
  }
  if (!text.empty()) between(text);
}

}  // namespace tokendraw::bpe
