// DRY (don't repeat yourself): a penalty for each token that would extend a repeat.
//
//   text:  ... x [a b c] d ... y [a b c]      `d` would extend a repeat of 3 tokens
//
// Each position is indexed by a hash of the dry_allowed_length tokens before it, so a step visits
// only the places that a repeat could come from, and compares backwards from each. Past some length
// the penalty is the largest float and grows no more. Positions that agree that far back, and in
// their own token, are therefore alike, and only the newest stays in the index. So a loop of any
// length adds no more entries than its period plus that length.
#pragma once

#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "decode/rolling_hash.h"
#include "decode/sorted_runs.h"
#include "decode/token_history.h"
#include "decode/token_mask.h"
#include "tokendraw/sequence.h"

namespace tokendraw::decode {

bool uses_dry(const SamplingParams& params);

class Dry {
 public:
  // For parameters that have passed validate() and uses_dry().
  Dry(const SamplingParams& params, const Vocabulary& vocabulary, const TokenHistory& prompt);

  // Takes in the last token of `text`.
  void follow(const TokenHistory& text);

  // An offset below 0 for each token to penalise, once each.
  std::vector<TokenEdit> penalties(const TokenHistory& text) const;

 private:
  struct Settings;

  struct Place {
    std::uint64_t key;           // Of the dry_allowed_length tokens before it.
    RollingHash::Value context;  // Of as many tokens before it as can change a penalty.
    TokenId token;
    std::uint32_t position;

    bool operator<(const Place& other) const {
      return std::tie(key, token, context) < std::tie(other.key, other.token, other.context);
    }
  };

  void record(const TokenHistory& text, std::size_t position);
  void find_breaker(const TokenHistory& text, std::size_t end);

  std::shared_ptr<const Settings> settings_;
  RollingHash key_;
  RollingHash context_;
  SortedRuns<Place> places_;
  std::size_t breaker_start_ = 0;  // The breaker that starts last covers [start, end).
  std::size_t breaker_end_ = 0;
};

}  // namespace tokendraw::decode
