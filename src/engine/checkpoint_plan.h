#pragma once

#include <span>
#include <vector>

#include "engine/reuse_rule.h"

namespace tokendraw::engine {

// The lengths at which a sequence leaves a checkpoint, because a later request may part from it
// there. Each costs a copy, and a pass has to end at it, so there are few:
//
//   system <eos> user ..... ..... ..... <eos> assistant <think> answer ..... .....
//               ▲          ▲     ▲           ▲                              ▲
//        another chat   another question   the next turn, whose template   a preemption
//                       on the same text   may rewrite all that follows
//
// All but the prompt's end are boundaries that the tokens alone decide: see Ends.
class CheckpointPlan {
 public:
  CheckpointPlan() = default;  // None at all.

  // The sequence starts with `resumed` tokens of its prompt. It had `matched` in common with a
  // cached one, and where two have parted, a third is likely to.
  CheckpointPlan(std::span<const TokenId> prompt, std::size_t resumed, std::size_t matched,
                 const ReuseRule& rule);

  // The first at `length` or beyond, or SIZE_MAX.
  std::size_t next(std::size_t length) const;

 private:
  std::vector<std::size_t> in_prompt_;
  std::size_t first_in_answer_ = SIZE_MAX;
};

}  // namespace tokendraw::engine
