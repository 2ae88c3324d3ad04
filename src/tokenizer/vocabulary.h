// All that defines a byte-pair tokenizer, as plain data from a checkpoint or a GGUF file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tokendraw/tokenizer.h"

namespace tokendraw::bpe {

// The values are GGUF's.
enum class TokenType : std::int32_t {
  normal = 1,
  unknown = 2,
  control = 3,
  user_defined = 4,
  unused = 5,
  byte = 6,
};

// Where a space goes before the text between added tokens.
enum class SpacePrefix : std::int32_t {
  never,
  first,       // At the start of the whole text, unless it has one.
  always,      // At the start of each part that has none.
  normalizer,  // At the start of each part, whether it has one or not.
};

// A token that is found in the text before any merging.
struct AddedToken {
  TokenId id = 0;
  bool strips_left = false;  // It swallows the white space on that side.
  bool strips_right = false;
  bool normalized = false;  // It is sought in the normalised text.
};

inline constexpr std::size_t kMaxSplits = 4;

struct Vocabulary {
  std::vector<std::string> tokens;  // By id, as tokenizer.json spells them.
  std::vector<TokenType> types;
  std::vector<std::string> merges;  // "LEFT RIGHT", best first.
  std::vector<AddedToken> added;

  bool byte_level = true;  // Else in SentencePiece's style: characters, with byte fallback.
  bool nfc = false;
  bool normalizes_spaces = false;  // They become "▁" before normalized tokens are sought.
  bool ignore_merges = false;      // A word that is a token is taken whole.
  SpacePrefix space_prefix = SpacePrefix::never;
  std::vector<std::string> splits;  // Names from kSplitRules, applied in turn.

  std::vector<TokenId> before;  // What add_special_tokens puts around a text.
  std::vector<TokenId> after;
  TokenizerInfo info;
};

}  // namespace tokendraw::bpe
