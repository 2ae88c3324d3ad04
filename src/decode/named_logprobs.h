// logprob_token_ids: the entries that the kernel fills in, and their place among the top logprobs.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "tokendraw/params.h"

namespace tokendraw::decode {

// For RowParams::named_logprobs.
inline std::vector<TokenLogprob> named_logprobs_of(const SamplingParams& params) {
  std::vector<TokenLogprob> named;
  if (!params.logprob_token_ids) return named;
  for (const TokenId id : *params.logprob_token_ids) named.push_back({.token = id});
  return named;
}

// Appends each of `named` that `top` lacks, and returns how many those are.
inline std::size_t append_named(std::vector<TokenLogprob>& top,
                                std::span<const TokenLogprob> named) {
  const std::size_t before = top.size();
  for (const TokenLogprob& entry : named) {
    if (std::ranges::find(top, entry.token, &TokenLogprob::token) == top.end())
      top.push_back(entry);
  }
  return top.size() - before;
}

}  // namespace tokendraw::decode
