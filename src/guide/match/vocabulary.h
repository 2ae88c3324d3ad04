// A model's tokens, arranged for making masks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "guide/grammar/characters.h"
#include "guide/token_texts.h"
#include "tokendraw/tokenizer.h"

namespace tokendraw::guide {

// The characters that start with this incomplete UTF-8 sequence. Nothing if there are none.
std::optional<CharSet::Range> characters_starting(std::string_view bytes);

class GrammarVocabulary {
 public:
  // The trie of the ordinary tokens, by character and depth first. For "a", "ab", "ac" and "b":
  //
  //   index       0  1  2  3
  //   character   a  b  c  b
  //   depth       0  1  1  0
  //   end         3  2  3  4
  struct Node {
    char32_t character;  // Past kLastCharacter, a token ends with part of one: see partial().
    std::uint32_t end;   // The first node that is not under this one.
    TokenId token;       // That ends here, or -1.
    std::uint16_t depth;
    // Every token from here on down is in plain_tokens() of this length.
    std::uint8_t plain_length;
  };

  static constexpr std::uint8_t kMaxPlainLength = 32;

  explicit GrammarVocabulary(const Tokenizer& tokenizer);

  const TokenTexts& texts() const { return texts_; }
  std::size_t size() const { return texts_.pieces.size(); }
  std::string_view piece(TokenId token) const { return texts_.pieces[token]; }

  std::span<const Node> trie() const { return trie_; }
  std::size_t trie_depth() const { return trie_depth_; }
  CharSet::Range partial(const Node& node) const {
    return partials_[node.character - kLastCharacter - 1];
  }

  // A mask of the tokens that are up to so many of plain_chars(). Free text allows them all, so
  // they need no walk.
  std::span<const std::uint32_t> plain_tokens(std::uint8_t length) const { return plain_[length]; }

  // The tokens that start inside a character, which the trie lacks.
  std::span<const TokenId> continuations() const { return continuations_; }

  // The tokens that hold a comma or one of JSON's brackets.
  std::span<const TokenId> punctuated() const { return punctuated_; }

 private:
  std::u32string spell(std::string_view piece);
  void add_to_trie(TokenId token, std::u32string_view text, std::vector<std::uint32_t>& path);

  TokenTexts texts_;
  std::vector<Node> trie_;
  std::size_t trie_depth_ = 0;
  std::vector<CharSet::Range> partials_;
  std::vector<std::vector<std::uint32_t>> plain_;
  std::vector<TokenId> continuations_;
  std::vector<TokenId> punctuated_;
};

}  // namespace tokendraw::guide
