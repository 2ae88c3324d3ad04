#include "guide/match/vocabulary.h"

#include <algorithm>

#include "guide/grammar/languages.h"
#include "text/utf8.h"

namespace tokendraw::guide {
namespace {

// Walks of the trie may recurse this deep. Real tokens have up to a few hundred bytes.
constexpr std::size_t kMaxTokenBytes = 4096;

}  // namespace

std::optional<CharSet::Range> characters_starting(std::string_view bytes) {
  Utf8State state = Utf8State::between;
  for (const char byte : bytes) {
    state = utf8_step(state, byte);
    if (state == Utf8State::between || state == Utf8State::invalid) return std::nullopt;
  }
  // Fills up with the least or the greatest byte that may come next.
  const auto completed = [&](int from, int step) {
    std::string character(bytes);
    for (Utf8State at = state; at != Utf8State::between; at = utf8_step(at, character.back())) {
      int byte = from;
      while (utf8_step(at, byte) == Utf8State::invalid) byte += step;
      character += static_cast<char>(byte);
    }
    return code_point(character);
  };
  return CharSet::Range{completed(0x80, 16), completed(0xBF, -16)};
}

GrammarVocabulary::GrammarVocabulary(const Tokenizer& tokenizer)
    : texts_{std::vector<std::string>(tokenizer.info().size)},
      plain_(kMaxPlainLength + 1, std::vector<std::uint32_t>(mask_words(size()))) {
  std::vector<TokenId> ordinary;
  for (TokenId token = 0; token < std::ssize(texts_.pieces); ++token) {
    const std::string_view piece = tokenizer.piece(token);
    const bool is_eos = std::ranges::count(tokenizer.info().eos_ids, token) > 0;
    if (piece.empty() || piece.size() > kMaxTokenBytes || is_eos) continue;
    texts_.pieces[token] = piece;
    if (piece.find_first_of(",[]{}") != piece.npos) punctuated_.push_back(token);
    (tokenizer.is_special(token) ? texts_.special
     : is_continuation(piece[0]) ? continuations_
                                 : ordinary)
        .push_back(token);
  }

  std::ranges::sort(ordinary, {}, [this](TokenId token) { return piece(token); });
  std::vector<std::uint32_t> path;
  for (const TokenId token : ordinary) {
    if (const std::u32string text = spell(piece(token)); !text.empty())
      add_to_trie(token, text, path);
  }
  for (std::size_t length = 1; length <= kMaxPlainLength; ++length) {
    std::ranges::transform(plain_[length], plain_[length - 1], plain_[length].begin(),
                           std::bit_or{});
  }
}

// A token's characters in the trie, or none if no text can hold it.
std::u32string GrammarVocabulary::spell(std::string_view piece) {
  const std::size_t whole = valid_utf8_size(piece);
  std::u32string text = decode_utf8(piece.substr(0, whole));
  if (whole == piece.size()) return text;
  const std::optional<CharSet::Range> range = characters_starting(piece.substr(whole));
  if (!range) return {};
  partials_.push_back(*range);
  return text + static_cast<char32_t>(kLastCharacter + partials_.size());
}

// `path` is the nodes of the token before, which sorts no later.
void GrammarVocabulary::add_to_trie(TokenId token, std::u32string_view text,
                                    std::vector<std::uint32_t>& path) {
  // The last node is always new, so tokens with equal texts become siblings.
  std::size_t shared = 0;
  while (shared < std::min(path.size(), text.size() - 1) &&
         trie_[path[shared]].character == text[shared]) {
    ++shared;
  }
  path.resize(shared);
  for (const char32_t character : text.substr(shared)) {
    trie_.push_back({character, 0, -1, static_cast<std::uint16_t>(path.size())});
    path.push_back(trie_.size() - 1);
  }
  trie_.back().token = token;
  trie_depth_ = std::max(trie_depth_, text.size());

  const bool is_plain =
      text.size() <= kMaxPlainLength &&
      std::ranges::all_of(text, [](char32_t each) { return plain_chars().contains(each); });
  if (is_plain) plain_[text.size()][token / 32] |= 1U << token % 32;
  const std::uint8_t length = is_plain ? text.size() : UINT8_MAX;
  for (const std::uint32_t node : path) {
    trie_[node].end = trie_.size();
    trie_[node].plain_length = std::max(trie_[node].plain_length, length);
  }
}

}  // namespace tokendraw::guide
