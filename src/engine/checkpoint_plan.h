// The lengths at which a sequence leaves a checkpoint, because a later request may part from it
// there. Each costs a copy, and a pass has to end at it, so there are few:
//
//   system <eos> user ..... ..... ..... <eos> assistant <think> answer ..... .....
//               ▲          ▲     ▲           ▲                              ▲
//        another chat   another question   the next turn, whose template   a preemption
//                       on the same text   may rewrite all that follows
//
// All but the prompt's end are boundaries that the tokens alone decide: see Ends.
#pragma once

#include <span>
#include <vector>

#include "engine/reuse_rule.h"

namespace tokendraw::engine {

class CheckpointPlan {
 public:
  CheckpointPlan() = default;  // None at all.

  // Lengths of a prompt, as its sequence starts.
  struct Start {
    std::size_t resumed = 0;
    std::size_t matched = 0;  // With a cached text. Where two have parted, a third is likely to.

    // See ReuseRule::contested(). A request that goes on from a right guess at its next tokens
    // cannot leave a checkpoint up to here. So none does, or its absence would confirm the guess.
    std::size_t contested = 0;
  };
  CheckpointPlan(std::span<const TokenId> prompt, const Start& start, const ReuseRule& rule);

  // The first at `length` or beyond, or SIZE_MAX.
  std::size_t next(std::size_t length) const;

 private:
  std::vector<std::size_t> in_prompt_;
  std::size_t first_in_answer_ = SIZE_MAX;
};

}  // namespace tokendraw::engine
