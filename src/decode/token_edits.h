// A sequence's logit bias, its penalty for each token seen, and this step's bans, in the form that
// the kernel takes. A new token changes one entry, and nothing is rebuilt.
//
//   penalties that only lower:   edits_ = [ bias | bans ]     and seen_ with offsets_
//   any others:                  edits_ = [ bias | a penalty for each of ids_ | bans ]
//
// The kernel walks all of edits_ at each draw, but reads seen_ only in the blocks that it opens.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "decode/token_mask.h"
#include "tokendraw/params.h"
#include "tokendraw/sampler.h"

namespace tokendraw::decode {

class TokenEdits {
 public:
  TokenEdits(const SamplingParams& params, std::span<const TokenEdit> bias,
             std::span<const TokenId> prompt, std::size_t vocab_size);

  // Counts a token of the output, and drops the bans.
  void count(TokenId token);

  void ban(TokenId token);

  std::span<const TokenEdit> list() const { return edits_; }
  Penalties penalties() const { return {seen_, repetition_, offsets_}; }

 private:
  bool has_penalties() const { return repetition_ != 1 || presence_ != 0 || frequency_ != 0; }
  bool only_lowers() const { return !seen_.empty(); }
  void count_prompt(std::span<const TokenId> prompt, std::size_t ignored);
  void see(TokenId token, bool is_counted);

  float repetition_;
  double presence_;
  double frequency_;
  std::size_t bias_count_;
  std::vector<TokenEdit> edits_;
  TokenMask seen_;
  std::vector<TokenId> ids_;           // Of the tokens seen, in order.
  std::vector<std::uint32_t> counts_;  // One for each id, as are the offsets.
  std::vector<float> offsets_;
};

}  // namespace tokendraw::decode
