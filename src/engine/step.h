// Carries out a planned step: drafts, one forward pass, and the draws of every request.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/scheduler.h"
#include "engine/speculator.h"

namespace tokendraw::engine {

class Stepper {
 public:
  Stepper(KvCache& cache, Speculator& speculator, Scheduler& scheduler, EngineStats& stats)
      : cache_(cache), speculator_(speculator), scheduler_(scheduler), stats_(stats) {}

  // Drafts may take `spare_tokens`. Returns false if nothing was scheduled.
  bool step(std::size_t spare_tokens);

  // Finishes the steps of the sequences whose guides were late, and now are ready. Returns whether
  // there were any.
  bool resume();

 private:
  void fill_batch(std::span<ActiveRequest* const> requests);
  bool execute(std::span<ActiveRequest* const> requests);
  void draw(Pass& pass);

  KvCache& cache_;
  Speculator& speculator_;
  Scheduler& scheduler_;
  EngineStats& stats_;

  Sampler sampler_;
  std::vector<ActiveRequest*> requests_;
  std::vector<BatchToken> batch_;
  std::vector<const ImageToken*> image_tokens_;
  std::size_t prompt_tokens_ = 0;  // In the batch.
  Draws asked_;
  Draws drawing_;
  std::vector<RowResult> results_;
};

}  // namespace tokendraw::engine
