#include "engine/step.h"

#include <algorithm>
#include <stdexcept>

namespace tokendraw::engine {

bool Stepper::step(std::size_t spare_tokens) {
  requests_.clear();
  for (const auto& request : scheduler_.running()) {
    if (std::ranges::any_of(request->sequences(), &ActiveSequence::scheduled_tokens))
      requests_.push_back(request.get());
  }
  if (requests_.empty()) return false;
  speculator_.draft(requests_, spare_tokens, sampler_);
  for (ActiveRequest* request : requests_) request->guarded([&] { request->prefetch_masks(); });
  const double before = stats_.forward_seconds;
  const bool ran = execute(requests_);
  if (ran) speculator_.observe(batch_.size(), stats_.forward_seconds - before);
  if (ran || scheduler_.relieve()) return true;
  requests_.front()->fail(
      std::make_exception_ptr(std::runtime_error("the model's cache cannot hold this request")));
  return true;
}

bool Stepper::resume() {
  const Pass pass{.sampler = sampler_, .draws = asked_, .stats = stats_};
  bool any = false;
  for (const auto& request : scheduler_.running()) {
    if (!request->is_late() || !request->can_resume()) continue;
    const Stopwatch watch(stats_.step_seconds);
    request->guarded([&] { request->resume(pass); });
    any = true;
  }
  return any;
}

void Stepper::fill_batch(std::span<ActiveRequest* const> requests) {
  batch_.clear();
  image_tokens_.clear();
  prompt_tokens_ = 0;
  std::size_t rows = 0;
  for (ActiveRequest* request : requests) {
    for (ActiveSequence& sequence : request->sequences()) {
      sequence.first_row = rows;
      const std::size_t wanted = request->first_wanted(sequence);
      std::size_t position = sequence.kv.length();
      const auto add = [&](TokenId token) {
        batch_.push_back(
            {token, static_cast<std::int32_t>(position), sequence.kv.id(), position >= wanted});
        if (is_image_token(token)) image_tokens_.push_back(request->images().token_at(position));
        rows += position >= wanted ? 1 : 0;
        prompt_tokens_ += position < request->prepared().prompt.size() ? 1 : 0;
        ++position;
      };
      for (const TokenId token :
           std::span(sequence.tokens).subspan(position, sequence.scheduled_tokens))
        add(token);
      for (const TokenId token : sequence.draft) add(token);
      sequence.rows = rows - sequence.first_row;
    }
  }
}

// Returns false if the model has no room for the batch.
bool Stepper::execute(std::span<ActiveRequest* const> requests) {
  fill_batch(requests);
  std::optional<LogitsView> logits;
  std::exception_ptr error;
  try {
    const Stopwatch watch(stats_.forward_seconds);
    logits = cache_.forward(batch_, image_tokens_);
  } catch (...) {
    error = std::current_exception();
  }
  if (error && requests.size() == 1) {
    requests.front()->fail(error);
  } else if (error) {
    // Halving finds whose tokens are at fault. A half that has no room waits for the next step.
    execute(requests.first(requests.size() / 2));
    execute(requests.subspan(requests.size() / 2));
  }
  if (!logits) return error != nullptr;

  stats_.prompt_tokens_read += prompt_tokens_;
  Pass pass{.logits = *logits, .sampler = sampler_, .draws = asked_, .stats = stats_};
  for (ActiveRequest* request : requests) request->guarded([&] { request->advance(pass); });
  draw(pass);
  return true;
}

// The first round has every sequence's draw, and each later one those whose draft still stands.
void Stepper::draw(Pass& pass) {
  while (!asked_.rows.empty()) {
    std::swap(asked_, drawing_);
    asked_.rows.clear();
    asked_.owners.clear();
    results_.resize(drawing_.rows.size());
    pass.sample(pass.logits, drawing_.rows, results_);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const Draws::Owner& owner = drawing_.owners[i];
      owner.request->guarded([&] { owner.request->take(owner.sequence, results_[i], pass); });
    }
  }
}

}  // namespace tokendraw::engine
