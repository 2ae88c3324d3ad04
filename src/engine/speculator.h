// Chooses each step's drafts, for the most expected tokens in a second. A draft token adds its
// chance of being accepted to the step's tokens, and its measured price to the step's time.
//
// A recurrent model takes a draft back by going to a checkpoint before it, and the next step runs
// the accepted tokens again. That is part of the price.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/draft_model.h"
#include "engine/pass_costs.h"

namespace tokendraw::engine {

class Speculator {
 public:
  Speculator(const ModelLimits& limits, const EngineOptions& options, EngineStats& stats);

  // Fills the drafts of the requests' sequences, with at most `spare_tokens` in all.
  void draft(std::span<ActiveRequest* const> requests, std::size_t spare_tokens, Sampler& sampler);

  // The size and the time of the target's pass that followed.
  void observe(std::size_t tokens, double seconds);

 private:
  // A sequence that could use a draft.
  struct Candidate {
    ActiveRequest* request;
    std::size_t index;
    std::size_t room;
    Proposal proposal;
    std::size_t offered = 0;  // Of its tokens, while they are priced.

    ActiveSequence& sequence() const { return request->sequences()[index]; }
  };

  // A step's size, and the tokens that it is expected to give.
  struct Yield {
    std::size_t size = 0;
    double tokens = 0;
    std::size_t drafts = 0;  // Sequences that have one.
    double undone = 0;       // Right tokens that are expected to be followed by a wrong one.
  };

  void find_candidates(std::span<ActiveRequest* const> requests);
  double price(const Yield& yield) const;
  Yield take_proposals(std::size_t spare_tokens);
  std::size_t model_depth(const Yield& yield, std::size_t spare_tokens) const;
  void ask_model(std::size_t depth, std::size_t spare_tokens, Sampler& sampler);

  const ModelLimits& limits_;
  const EngineOptions& options_;
  EngineStats& stats_;
  PassCosts costs_;
  std::optional<DraftModel> model_;
  AcceptanceRate model_rate_;
  double model_cost_;  // Of a pass of the draft model, over the target's of the same size.

  // Of the present step.
  std::vector<Candidate> candidates_;
  std::size_t drawing_ = 0;  // Sequences that will draw a token.
  bool has_prefill_ = false;
  double model_seconds_ = 0;
  double model_work_ = 0;  // What its passes would have cost the target.
};

}  // namespace tokendraw::engine
