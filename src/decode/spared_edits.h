// A row's edits with those of one token left out. Token healing needs it: if a penalty or a ban
// fell on the token that it takes back, "cat" at the end of a prompt would turn into "cats".
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "decode/token_mask.h"
#include "kernels/row_math.h"
#include "tokendraw/sampler.h"

namespace tokendraw::decode {

class SparedEdits {
 public:
  SparedEdits(const RowEdits& edits, TokenId token)
      : bias_(edits.bias.begin(), edits.bias.end()),
        tokens_(edits.tokens.begin(), edits.tokens.end()),
        seen_(edits.penalties.mask.begin(), edits.penalties.mask.end()),
        offsets_(edits.penalties.offsets.begin(), edits.penalties.offsets.end()),
        repetition_(edits.penalties.repetition) {
    if (!bias_.empty()) bias_[token] = 0;
    std::erase_if(tokens_, [token](const TokenEdit& edit) { return edit.token == token; });
    if (seen_.empty() || !kernels::is_allowed(seen_.data(), token)) return;
    // Offsets are in the order of their ids, so its place is the number of lower ids seen.
    int place = std::popcount(seen_[token / 32] & ((1U << (token % 32)) - 1));
    for (int word = 0; word < token / 32; ++word) place += std::popcount(seen_[word]);
    offsets_.erase(offsets_.begin() + place);
    forbid(seen_, token);
  }

  RowEdits with_mask(std::span<const std::uint32_t> mask) const {
    return {mask, bias_, tokens_, {seen_, repetition_, offsets_}};
  }

 private:
  std::vector<float> bias_;
  std::vector<TokenEdit> tokens_;
  TokenMask seen_;
  std::vector<float> offsets_;
  float repetition_;
};

}  // namespace tokendraw::decode
