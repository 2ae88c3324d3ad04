#include "engine/active_request.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/handover.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

// The likeliest cause of a row with no token left, or null if the request has none.
const char* banning_field(const PreparedRequest& prepared) {
  const SamplingParams& params = prepared.params;
  if (params.allowed_token_ids) return "allowed_token_ids";
  if (params.guided_decoding) return "guided_decoding";
  if (!prepared.logits_processors.empty()) return "logits_processors";
  if (params.no_repeat_ngram_size) return "no_repeat_ngram_size";
  if (params.bad_token_ids) return "bad_token_ids";
  return params.min_tokens ? "min_tokens" : nullptr;
}

}  // namespace

ActiveRequest::ActiveRequest(PreparedRequest prepared)
    : prepared_(std::move(prepared)),
      scores_(prepared_),
      pending_output_{
          .prompt_token_ids = prepared_.text_prompt(),
          .usage = {.prompt_tokens = prepared_.prompt.size(), .arrived = prepared_.arrived},
          .taken_back_token = prepared_.taken_back} {}

void ActiveRequest::start(std::unique_ptr<Constraint> constraint) {
  begin(std::move(constraint));
  sequences_.push_back({.tokens = prepared_.prompt});
  started_ = true;
}

void ActiveRequest::take_over(HandoverPtr handover) {
  if (handover->model_digest != prepared_.model_digest) {
    throw InvalidRequest("handover", "is from another model");
  }
  if (handover->prompt != prepared_.prompt) {
    throw InvalidRequest("handover",
                         "is of another prompt: send the same one, truncated in the same way");
  }
  scores_.adopt(*handover, pending_output_);
  handover_ = std::move(handover);
}

std::size_t ActiveRequest::length() const {
  std::size_t tokens = prepared_.prompt.size();
  for (const ActiveSequence& sequence : sequences_) {
    tokens += sequence.needs_row ? sequence.tokens.size() - prepared_.prompt.size() : 0;
  }
  return tokens;
}

void ActiveRequest::on_scheduled(std::size_t cached, EngineStats& stats) {
  if (pending_output_.usage.first_scheduled != Usage::Time()) return;
  pending_output_.usage.first_scheduled = std::chrono::steady_clock::now();
  pending_output_.usage.cached_prompt_tokens = handover_ ? handover_->cached_tokens : cached;
  stats.prompt_tokens_reused += cached;
  handover_.reset();
}

void ActiveRequest::advance(Pass& pass) {
  if (!scores_.done()) {
    ActiveSequence& sequence = sequences_.front();
    const std::size_t rows = std::min(sequence.rows, prepared_.prompt.size() - scores_.position());
    check(scores_.take(pass, sequence.first_row, rows, pending_output_));
    if (!scores_.done()) return;
    sequence.first_row += rows - 1;
    sequence.rows -= rows - 1;
  }
  decode(pass);
}

bool ActiveRequest::is_late() const {
  return std::ranges::any_of(sequences_, &ActiveSequence::is_late);
}

void ActiveRequest::check(RowStatus status) const {
  if (status == RowStatus::ok) return;
  if (status == RowStatus::nothing_left) {
    const std::string problem = "no token is left to draw: each is masked, banned or impossible";
    if (const char* field = banning_field(prepared_)) throw InvalidRequest(field, problem);
    throw std::runtime_error(problem);
  }
  if (status == RowStatus::not_finite) {
    throw std::runtime_error("a logit is NaN or +infinity, from the model or after an edit");
  }
  throw std::logic_error("the sampler refused a row: " + std::string(to_string(status)));
}

void ActiveRequest::fail(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const InvalidRequest& invalid) {
    pending_output_.failure = {.field = invalid.field(), .message = invalid.what()};
  } catch (const std::exception& fault) {
    pending_output_.failure = {.message = fault.what()};
  } catch (...) {
    pending_output_.failure = {.message = "an unknown exception was thrown"};
  }
  pending_output_.failure->cause = error;
  finish();
}

void ActiveRequest::cancel() {
  guarded([&] {
    if (started_) end_cancelled();
    for (std::size_t index = 0; !started_ && index < prepared_.returned(); ++index) {
      pending_output_.outputs.push_back({.index = index, .finish_reason = FinishReason::cancelled});
    }
    finish();
  });
}

void ActiveRequest::finish() {
  finished_ = true;
  sequences_.clear();
}

std::optional<Output> ActiveRequest::collect(Usage::Time now) {
  if (started_) gather(pending_output_.outputs);
  if (!finished_ && pending_output_.outputs.empty() && pending_output_.prompt_token_ids.empty() &&
      pending_output_.beam_steps.empty() && pending_output_.prompt_logprobs.empty() &&
      pending_output_.context_logits.empty()) {
    return std::nullopt;
  }
  Usage& usage = pending_output_.usage;
  for (const SequenceOutput& output : pending_output_.outputs) {
    if (output.token_ids.empty()) continue;
    if (usage.completion_tokens == 0) usage.first_token = now;
    usage.completion_tokens += output.token_ids.size();
    usage.reasoning_tokens += output.reasoning_tokens;
    usage.last_token = now;
  }
  pending_output_.strategy = prepared_.strategy;
  pending_output_.seed = *prepared_.params.seed;
  pending_output_.finished = finished_;
  return std::exchange(pending_output_,
                       Output{.usage = usage, .warnings = pending_output_.warnings});
}

}  // namespace tokendraw::engine
