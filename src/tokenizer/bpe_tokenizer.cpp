#include "tokenizer/bpe_tokenizer.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <unordered_set>

#include "text/utf8.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/merges.h"
#include "tokenizer/unicode.h"

namespace tokendraw::bpe {
namespace {

constexpr std::string_view kMetaspace = "▁";

// Byte-level tokens show a byte as its Latin-1 character, or as U+0100 onwards if that is blank.
struct ByteAlphabet {
  std::array<int, 256> character{};
  std::array<int, 512> byte{};

  constexpr ByteAlphabet() {
    byte.fill(-1);
    for (int value = 0, spare = 256; value < 256; ++value) {
      const bool visible = (value > 0x20 && value < 0x7F) || (value > 0xA0 && value != 0xAD);
      character[value] = visible ? value : spare++;
      byte[character[value]] = value;
    }
  }
};
constexpr ByteAlphabet kAlphabet;

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

// A token that is not written in the byte alphabet stands for its own text.
std::string bytes_of(const std::string& token) {
  if (!is_utf8(token)) return token;
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const char32_t character = code_point(take_character(rest));
    if (character >= 512 || kAlphabet.byte[character] < 0) return token;
    bytes += static_cast<char>(kAlphabet.byte[character]);
  }
  return bytes;
}

Vocabulary checked(Vocabulary vocabulary) {
  const std::size_t size = vocabulary.tokens.size();
  if (vocabulary.types.size() != size) throw std::runtime_error("some tokens have no type");
  const auto check = [&](TokenId id) {
    if (static_cast<std::size_t>(id) >= size || vocabulary.types[id] == TokenType::unused) {
      throw std::runtime_error("the special token " + std::to_string(id) +
                               " is outside the vocabulary");
    }
  };
  TokenizerInfo& info = vocabulary.info;
  for (const AddedToken& token : vocabulary.added) check(token.id);
  for (const auto* ids : {&vocabulary.before, &vocabulary.after, &info.eos_ids}) {
    std::ranges::for_each(*ids, check);
  }
  check(info.bos_id.value_or(0));
  check(info.eos_id.value_or(0));
  info.size = size;
  while (info.size > 0 && vocabulary.types[info.size - 1] == TokenType::unused) --info.size;
  info.adds_space_prefix = vocabulary.space_prefix != SpacePrefix::never;
  return vocabulary;
}

class BpeTokenizer final : public Tokenizer {
 public:
  explicit BpeTokenizer(Vocabulary vocabulary)
      : vocabulary_(checked(std::move(vocabulary))), merges_(vocabulary_) {
    vocabulary_.merges = std::vector<std::string>();
    for (const std::string& rule : vocabulary_.splits) splitters_.emplace_back(rule);
    pieces_.reserve(vocabulary_.tokens.size());
    for (const std::string& token : vocabulary_.tokens) {
      pieces_.push_back(make_piece(static_cast<TokenId>(pieces_.size()), token));
    }
    for (const AddedToken& token : vocabulary_.added) {
      const std::string& name = vocabulary_.tokens[token.id];
      const std::string sought = token.normalized ? normalize(name) : name;
      const auto finder = token.normalized ? &TokenFinders::normalized : &TokenFinders::raw;
      (all_tokens_.*finder).add(sought, token);
      if (token.strips_left) strips_left_.insert(token.id);
      if (token.strips_right) strips_right_.insert(token.id);
      if (is_special(token.id)) continue;
      (plain_tokens_.*finder).add(sought, token);
      // Matching it consumes the prefix space, so decoding it must give that space back.
      if (token.normalized) pieces_[token.id] = make_piece(token.id, sought);
    }
    for (int byte = 0; byte < 256; ++byte) {
      const std::string name = byte_token(byte, vocabulary_.byte_level);
      byte_ids_[byte] = merges_.find(name);
      if (vocabulary_.byte_level) continue;
      if (!byte_ids_[byte]) throw std::runtime_error("byte fallback lacks the token " + name);
      pieces_[*byte_ids_[byte]].assign(1, static_cast<char>(byte));
    }
  }

  const TokenizerInfo& info() const override { return vocabulary_.info; }

  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const override {
    check_text(text);
    std::vector<TokenId> ids;
    if (add_special_tokens) ids = vocabulary_.before;
    append_text(text, all_tokens_, true, ids);
    if (add_special_tokens) {
      ids.insert(ids.end(), vocabulary_.after.begin(), vocabulary_.after.end());
    }
    return ids;
  }

  std::vector<TokenId> encode_plain(std::string_view text, std::optional<TokenId> previous,
                                    std::optional<TokenId> next) const override {
    check_text(text);
    if (previous && strips_right_.contains(*previous)) text = strip_start(text, is_white_space);
    if (next && strips_left_.contains(*next)) text = strip_end(text, is_white_space);
    std::vector<TokenId> ids;
    append_text(text, plain_tokens_, !previous, ids);
    return ids;
  }

  std::string_view piece(TokenId token) const override {
    return has(token) ? pieces_[token] : std::string_view();
  }

  bool is_special(TokenId token) const override {
    return has(token) && (vocabulary_.types[token] == TokenType::control ||
                          vocabulary_.types[token] == TokenType::unknown);
  }

 private:
  // Added tokens, by the text in which they are sought.
  struct TokenFinders {
    AddedTokens raw;
    AddedTokens normalized;
  };

  bool has(TokenId token) const { return static_cast<std::size_t>(token) < info().size; }

  void append_text(std::string_view text, const TokenFinders& added, bool starts_prompt,
                   std::vector<TokenId>& ids) const {
    added.raw.split(text, ids, [&](std::string_view raw) {
      const std::string normalized = normalize(raw);
      added.normalized.split(normalized, ids, [&](std::string_view part) {
        const bool is_first = raw.data() == text.data() && part.data() == normalized.data();
        split_words(with_spaces(part, starts_prompt && is_first), 0, ids);
      });
    });
  }

  std::string make_piece(TokenId id, const std::string& token) const {
    if (vocabulary_.types[id] == TokenType::unused) return {};
    if (is_special(id)) return token;
    if (!vocabulary_.byte_level) return replaced(token, kMetaspace, " ");
    return vocabulary_.types[id] == TokenType::normal ? bytes_of(token) : token;
  }

  std::string normalize(std::string_view text) const {
    if (vocabulary_.space_prefix == SpacePrefix::normalizer) {
      return std::string(kMetaspace) + replaced(text, " ", kMetaspace);
    }
    if (vocabulary_.normalizes_spaces) return replaced(text, " ", kMetaspace);
    return vocabulary_.nfc ? to_nfc(text) : std::string(text);
  }

  std::string with_spaces(std::string_view part, bool is_first) const {
    const std::string_view space = vocabulary_.byte_level ? " " : kMetaspace;
    std::string text = vocabulary_.byte_level ? std::string(part) : replaced(part, " ", space);
    const bool wants_prefix = vocabulary_.space_prefix == SpacePrefix::always ||
                              (vocabulary_.space_prefix == SpacePrefix::first && is_first);
    if (wants_prefix && !text.starts_with(space)) text.insert(0, space);
    return text;
  }

  void split_words(std::string_view text, std::size_t stage, std::vector<TokenId>& ids) const {
    if (stage == splitters_.size()) return encode_word(text, ids);
    splitters_[stage].split(text,
                            [&](std::string_view part) { split_words(part, stage + 1, ids); });
  }

  void encode_word(std::string_view word, std::vector<TokenId>& ids) const {
    if (vocabulary_.ignore_merges) {
      if (const auto id = merges_.find(token_name(word))) return ids.push_back(*id);
    }
    const std::size_t start = ids.size();
    if (vocabulary_.byte_level) {
      append_bytes(word, ids);
    } else {
      append_characters(word, ids);
    }
    merges_.apply(ids, start);
  }

  // How the vocabulary would name a token for the whole word.
  std::string token_name(std::string_view word) const {
    if (!vocabulary_.byte_level) return std::string(word);
    std::string name;
    for (const unsigned char byte : word) name += byte_token(byte, true);
    return name;
  }

  // A byte with no token is dropped, as in transformers; SmolLM2 lacks some control characters.
  void append_bytes(std::string_view bytes, std::vector<TokenId>& ids) const {
    for (const unsigned char byte : bytes) {
      if (byte_ids_[byte]) ids.push_back(*byte_ids_[byte]);
    }
  }

  void append_characters(std::string_view word, std::vector<TokenId>& ids) const {
    while (!word.empty()) {
      const std::string_view character = take_character(word);
      if (const auto id = merges_.find(character)) {
        ids.push_back(*id);
      } else {
        append_bytes(character, ids);
      }
    }
  }

  Vocabulary vocabulary_;
  Merges merges_;
  TokenFinders all_tokens_;
  TokenFinders plain_tokens_;  // Those that are not special.
  std::unordered_set<TokenId> strips_left_;
  std::unordered_set<TokenId> strips_right_;
  std::vector<Splitter> splitters_;
  std::array<std::optional<TokenId>, 256> byte_ids_;
  std::vector<std::string> pieces_;
};

}  // namespace

std::string byte_token(int byte, bool byte_level) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  if (!byte_level) return {'<', '0', 'x', kHex[byte >> 4], kHex[byte & 15], '>'};
  return encode_utf8(kAlphabet.character[byte]);
}

std::shared_ptr<const Tokenizer> make_tokenizer(Vocabulary vocabulary) {
  return std::make_shared<BpeTokenizer>(std::move(vocabulary));
}

}  // namespace tokendraw::bpe
