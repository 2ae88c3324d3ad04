#include "server/service/job.h"

#include <utility>

#include "engine/handover.h"

namespace tokendraw::server {
namespace {

// A Refusal keeps its status on its way through the engine.
Refusal refusal_of(const RequestFailure& failure) {
  try {
    std::rethrow_exception(failure.cause);
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (...) {
    return {failure.field.empty() ? 500 : 400, failure.message, failure.field};
  }
}

std::size_t count_logprobs(const std::vector<LogprobRecord>& records) {
  return records.empty() ? 0 : records.size() * (records.back().top.size() + 1);
}

}  // namespace

std::size_t count_values(const Output& output) {
  std::size_t count = output.prompt_token_ids.size() + count_logprobs(output.prompt_logprobs) +
                      output.context_logits.size();
  for (const SequenceOutput& sequence : output.outputs) {
    count += sequence.token_ids.size() + count_logprobs(sequence.logprobs) +
             sequence.generation_logits.size();
  }
  for (const auto& step : output.beam_steps) count += step.size();
  if (output.handover) count += output.handover->state.size() / sizeof(float);
  return count;
}

Job::Job(std::vector<Generation> generations, Spellings spellings, Metrics& metrics,
         std::size_t reserved_bytes)
    : spellings_(std::move(spellings)),
      metrics_(metrics),
      reserved_bytes_(reserved_bytes),
      unchecked_(generations.size()),
      unfinished_(generations.size()) {
  slots_.reserve(generations.size());
  for (Generation& generation : generations) slots_.push_back({std::move(generation)});
}

Job::~Job() {
  for (std::size_t i = 0; i < unfinished_; ++i) metrics_.count_cancelled();
}

void Job::on_news(const std::function<void()>& notify) {
  for (Slot& slot : slots_) slot.generation.on_news(notify);
}

void Job::gather() {
  if (refusal_) return;
  for (Slot& slot : slots_) {
    std::optional<Output> piece = slot.generation.poll();
    if (!piece) continue;
    if (!std::exchange(slot.checked, true)) --unchecked_;
    if (piece->finished) --unfinished_;
    if (const auto& failure = piece->failure) {
      cancel();
      refusal_ = refusal_of(*failure).respelled(spellings_);
      return;
    }
    if (piece->finished) metrics_.count_finished(piece->usage);
    if (slot.untaken) {
      slot.untaken->append(std::move(*piece));
    } else {
      slot.untaken = std::move(piece);
    }
  }
}

std::vector<Job::Piece> Job::take_news() {
  gather();
  if (refusal_) throw Refusal(*refusal_);
  std::vector<Piece> pieces;
  if (unchecked_ > 0) return pieces;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (auto& untaken = slots_[i].untaken) {
      pieces.push_back({i, std::move(*untaken)});
      untaken.reset();
    }
  }
  return pieces;
}

std::optional<std::vector<Output>> Job::take_whole() {
  gather();
  if (refusal_) throw Refusal(*refusal_);
  if (!finished()) return std::nullopt;
  std::vector<Output> outputs;
  outputs.reserve(slots_.size());
  for (Slot& slot : slots_) outputs.push_back(std::move(slot.untaken.value()));
  return outputs;
}

std::size_t Job::untaken_bytes() {
  gather();
  std::size_t values = 0;
  for (const Slot& slot : slots_) values += slot.untaken ? count_values(*slot.untaken) : 0;
  return values * sizeof(float);
}

void Job::cancel() {
  for (Slot& slot : slots_) slot.generation.cancel();
}

}  // namespace tokendraw::server
