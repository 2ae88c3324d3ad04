// What the tests of guides share.
#pragma once

#include "guide/compiler.h"
#include "support/piece_tokenizer.h"

namespace tokendraw::test {

inline constexpr TokenId kGuideEos = 256, kSecondEos = 257, kPad = 258, kLacking = 259, kTrue = 260;

inline std::shared_ptr<const Tokenizer> small_tokenizer() {
  return std::make_shared<PieceTokenizer>(
      byte_pieces({"</s>", "<end>", "<pad>", "", "true", "\n\n", "\xED\xA0"}),
      PieceOptions{.eos_ids = {kGuideEos, kSecondEos}, .special_ids = {kPad}});
}

inline bool allows(Constraint& constraint, TokenId token, std::size_t words = 12) {
  std::vector<std::uint32_t> mask(words, ~0U);
  constraint.fill_mask(mask);
  return (mask.at(token / 32) >> token % 32 & 1) != 0;
}

}  // namespace tokendraw::test
