#pragma once

#include <random>

#include "engine/rig.h"

namespace tokendraw::test {

inline constexpr TokenId kEndOfMessage = 15;

// Random tokens, none of which ends a message.
inline Tokens words(std::size_t length, unsigned seed) {
  std::mt19937 random(seed);
  Tokens tokens(length);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % kEndOfMessage);
  return tokens;
}

inline Tokens operator+(Tokens one, const Tokens& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

}  // namespace tokendraw::test
