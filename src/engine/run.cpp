#include "engine/run.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/handover.h"
#include "tokendraw/error.h"

namespace tokendraw::engine {
namespace {

// The likeliest cause of a row with no token left, or null if the request has none.
const char* banning_field(const Job& job) {
  const SamplingParams& params = job.params;
  if (params.allowed_token_ids) return "allowed_token_ids";
  if (params.guided_decoding) return "guided_decoding";
  if (!job.logits_processors.empty()) return "logits_processors";
  if (params.no_repeat_ngram_size) return "no_repeat_ngram_size";
  if (params.bad_token_ids) return "bad_token_ids";
  return params.min_tokens ? "min_tokens" : nullptr;
}

}  // namespace

Run::Run(Job job)
    : job_(std::move(job)),
      scores_(job_),
      news_{.prompt_token_ids = job_.prompt,
            .usage = {.prompt_tokens = job_.prompt.size(), .arrived = job_.arrived}} {}

void Run::start(std::unique_ptr<Constraint> constraint) {
  begin(std::move(constraint));
  lanes_.push_back({.tokens = job_.prompt});
  started_ = true;
}

void Run::take_over(HandoverPtr handover) {
  if (handover->model_digest != job_.model_digest) {
    throw InvalidRequest("handover", "is from another model");
  }
  if (handover->prompt != job_.prompt) {
    throw InvalidRequest("handover",
                         "is of another prompt: send the same one, truncated in the same way");
  }
  scores_.adopt(*handover, news_);
  handover_ = std::move(handover);
}

std::size_t Run::length() const {
  std::size_t tokens = job_.prompt.size();
  for (const Lane& lane : lanes_) {
    tokens += lane.needs_row ? lane.tokens.size() - job_.prompt.size() : 0;
  }
  return tokens;
}

void Run::seated(std::size_t cached, EngineStats& stats) {
  if (news_.usage.first_scheduled != Usage::Time()) return;
  news_.usage.first_scheduled = std::chrono::steady_clock::now();
  news_.usage.cached_prompt_tokens = handover_ ? handover_->cached_tokens : cached;
  stats.prompt_tokens_reused += cached;
  handover_.reset();
}

void Run::advance(Pass& pass) {
  if (!scores_.done()) {
    Lane& lane = lanes_.front();
    const std::size_t rows = std::min(lane.rows, job_.prompt.size() - scores_.position());
    check(scores_.take(pass, lane.first_row, rows, news_));
    if (!scores_.done()) return;
    lane.first_row += rows - 1;
    lane.rows -= rows - 1;
  }
  decode(pass);
}

void Run::check(RowStatus status) const {
  if (status == RowStatus::ok) return;
  if (status == RowStatus::nothing_left) {
    const std::string problem = "no token is left to draw: each is masked, banned or impossible";
    if (const char* field = banning_field(job_)) throw InvalidRequest(field, problem);
    throw std::runtime_error(problem);
  }
  if (status == RowStatus::not_finite) {
    throw std::runtime_error("a logit is NaN or +infinity, from the model or after an edit");
  }
  throw std::logic_error("the sampler refused a row: " + std::string(to_string(status)));
}

void Run::fail(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const InvalidRequest& refusal) {
    news_.failure = {.field = refusal.field(), .message = refusal.what()};
  } catch (const std::exception& fault) {
    news_.failure = {.message = fault.what()};
  } catch (...) {
    news_.failure = {.message = "an unknown exception was thrown"};
  }
  news_.failure->cause = error;
  finish();
}

void Run::cancel() {
  guarded([&] {
    if (started_) end_early();
    for (std::size_t index = 0; !started_ && index < job_.returned(); ++index) {
      news_.outputs.push_back({.index = index, .finish_reason = FinishReason::cancelled});
    }
    finish();
  });
}

void Run::finish() {
  finished_ = true;
  lanes_.clear();
}

std::optional<Output> Run::collect(Usage::Time now) {
  if (started_) gather(news_.outputs);
  if (!finished_ && news_.outputs.empty() && news_.prompt_token_ids.empty() &&
      news_.beam_steps.empty() && news_.prompt_logprobs.empty() && news_.context_logits.empty()) {
    return std::nullopt;
  }
  Usage& usage = news_.usage;
  for (const SequenceOutput& output : news_.outputs) {
    if (output.token_ids.empty()) continue;
    if (usage.completion_tokens == 0) usage.first_token = now;
    usage.completion_tokens += output.token_ids.size();
    usage.last_token = now;
  }
  news_.strategy = job_.strategy;
  news_.seed = *job_.params.seed;
  news_.finished = finished_;
  return std::exchange(news_, Output{.usage = usage});
}

}  // namespace tokendraw::engine
