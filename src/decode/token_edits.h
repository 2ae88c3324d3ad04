// A sequence's logit bias, its penalty for each token seen, and this step's DRY penalties and
// bans, in the form that the kernel takes. A new token changes one entry, and nothing is rebuilt.
//
//   penalties that only lower:   edits_ = [ bias | this step's ]     and seen_ with offsets_
//   any others:                  edits_ = [ bias | a penalty for each of ids_ | this step's ]
//
// The kernel walks all of edits_ at each draw, but reads seen_ only in the blocks that it opens.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "decode/token_history.h"
#include "decode/token_mask.h"
#include "tokendraw/params.h"
#include "tokendraw/sampler.h"

namespace tokendraw::decode {

class TokenEdits {
 public:
  TokenEdits(const SamplingParams& params, std::span<const TokenEdit> bias,
             std::span<const TokenId> prompt, std::size_t vocab_size);

  // Whether forget() is ever needed.
  bool has_window() const { return has_penalties() && window_ != SIZE_MAX; }

  // Counts a token of the output, and drops this step's edits.
  void count(TokenId token);

  // Uncounts the token that the last one of `text` has pushed out of the window, if any.
  void forget(const TokenHistory& text);

  // Adds an offset below 0 for this step, after the penalties. Once for a token at most.
  void lower(TokenId token, float offset);

  void ban(TokenId token) { edits_.push_back({.token = token, .offset = -HUGE_VALF}); }

  std::span<const TokenEdit> list() const { return edits_; }
  Penalties penalties() const { return {seen_, repetition_, offsets_}; }

 private:
  // Of one token, within the window.
  struct Counts {
    std::uint32_t all = 0;      // For the repetition penalty.
    std::uint32_t counted = 0;  // For the other two, which skip the start of the prompt.
  };

  bool has_penalties() const {
    return window_ > 0 && (repetition_ != 1 || presence_ != 0 || frequency_ != 0);
  }
  bool only_lowers() const { return !seen_.empty(); }
  void count_prompt(std::span<const TokenId> prompt);
  std::size_t place_of(TokenId token) const;
  void see(TokenId token, bool is_counted);
  void update_offset(std::size_t place);

  float repetition_;
  double presence_;
  double frequency_;
  std::size_t window_;
  std::size_t ignored_;  // Leading tokens that only the repetition penalty sees.
  std::size_t bias_count_;
  std::vector<TokenEdit> edits_;
  TokenMask seen_;
  std::vector<TokenId> ids_;    // Of the tokens seen, in order.
  std::vector<Counts> counts_;  // One for each id, as are the offsets.
  std::vector<float> offsets_;
  std::vector<std::uint32_t> lowered_;  // The places in offsets_ that lower() has changed.
};

}  // namespace tokendraw::decode
