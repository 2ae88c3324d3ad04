#include "engine/step.h"

#include <algorithm>
#include <stdexcept>

namespace tokendraw::engine {

void Stepper::step(std::size_t spare_tokens) {
  runs_.clear();
  for (const auto& run : scheduler_.running()) {
    if (std::ranges::any_of(run->lanes(), &Lane::reading)) runs_.push_back(run.get());
  }
  if (runs_.empty()) return;
  speculator_.draft(runs_, spare_tokens, sampler_);
  const double before = stats_.forward_seconds;
  const bool ran = execute(runs_);
  if (ran) speculator_.observe(batch_.size(), stats_.forward_seconds - before);
  if (ran || scheduler_.relieve()) return;
  runs_.front()->fail(
      std::make_exception_ptr(std::runtime_error("the model's cache cannot hold this request")));
}

void Stepper::fill_batch(std::span<Run* const> runs) {
  batch_.clear();
  prompt_tokens_ = 0;
  std::size_t rows = 0;
  for (Run* run : runs) {
    for (Lane& lane : run->lanes()) {
      lane.first_row = rows;
      const std::size_t wanted = run->first_wanted(lane);
      std::size_t position = lane.slot.length();
      const auto add = [&](TokenId token) {
        batch_.push_back(
            {token, static_cast<std::int32_t>(position), lane.slot.id(), position >= wanted});
        rows += position >= wanted ? 1 : 0;
        prompt_tokens_ += position < run->job().prompt.size() ? 1 : 0;
        ++position;
      };
      for (const TokenId token : std::span(lane.tokens).subspan(position, lane.reading)) add(token);
      for (const TokenId token : lane.draft) add(token);
      lane.rows = rows - lane.first_row;
    }
  }
}

// Returns false if the model has no room for the batch.
bool Stepper::execute(std::span<Run* const> runs) {
  fill_batch(runs);
  std::optional<LogitsView> logits;
  std::exception_ptr error;
  try {
    const Stopwatch watch(stats_.forward_seconds);
    logits = cache_.forward(batch_);
  } catch (...) {
    error = std::current_exception();
  }
  if (error && runs.size() == 1) {
    runs.front()->fail(error);
  } else if (error) {
    // Halving finds whose tokens are at fault. A half that has no room waits for the next step.
    execute(runs.first(runs.size() / 2));
    execute(runs.subspan(runs.size() / 2));
  }
  if (!logits) return error != nullptr;

  stats_.prompt_tokens_read += prompt_tokens_;
  Pass pass{.logits = *logits, .sampler = sampler_, .draws = asked_, .stats = stats_};
  for (Run* run : runs) run->guarded([&] { run->advance(pass); });
  draw(pass);
  return true;
}

// The first round has every lane's draw, and each later one those whose draft still stands.
void Stepper::draw(Pass& pass) {
  while (!asked_.rows.empty()) {
    std::swap(asked_, drawing_);
    asked_.rows.clear();
    asked_.owners.clear();
    results_.resize(drawing_.rows.size());
    pass.sample(pass.logits, drawing_.rows, results_);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const Draws::Owner& owner = drawing_.owners[i];
      owner.run->guarded([&] { owner.run->take(owner.lane, results_[i], pass); });
    }
  }
}

}  // namespace tokendraw::engine
