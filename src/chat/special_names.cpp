#include "chat/special_names.h"

#include <algorithm>
#include <span>

#include "text/utf8.h"

namespace tokendraw::chat {

SpecialNames::SpecialNames(const Tokenizer& tokenizer) {
  const auto size = static_cast<TokenId>(tokenizer.info().size);
  for (TokenId token = 0; token < size; ++token) {
    const std::string_view text = tokenizer.is_special(token) ? tokenizer.piece(token) : "";
    if (text.empty() || !is_utf8(text)) continue;
    names_.push_back({text, token});
    starts_a_name_[static_cast<unsigned char>(text[0])] = true;
  }
  std::ranges::stable_sort(names_, {}, &Name::text);
}

std::vector<SpecialNames::Name> SpecialNames::find(std::string_view text) const {
  std::vector<Name> found;
  while (!text.empty()) {
    const Name* name = at_start(text);
    if (name != nullptr) found.push_back({text.substr(0, name->text.size()), name->token});
    text.remove_prefix(name != nullptr ? name->text.size() : 1);
  }
  return found;
}

const SpecialNames::Name* SpecialNames::at_start(std::string_view text) const {
  if (text.empty() || !starts_a_name_[static_cast<unsigned char>(text[0])]) return nullptr;
  const Name* longest = nullptr;
  std::span<const Name> candidates = names_;
  for (std::size_t i = 0; i < text.size() && !candidates.empty(); ++i) {
    const auto byte_of = [i](const Name& name) {
      return i < name.text.size() ? static_cast<unsigned char>(name.text[i]) : -1;
    };
    const int byte = static_cast<unsigned char>(text[i]);
    candidates = std::ranges::equal_range(candidates, byte, {}, byte_of);
    if (!candidates.empty() && candidates[0].text.size() == i + 1) longest = candidates.data();
  }
  return longest;
}

}  // namespace tokendraw::chat
