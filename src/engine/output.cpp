#include <algorithm>
#include <iterator>
#include <utility>

#include "tokendraw/request.h"

namespace tokendraw {
namespace {

template <typename T>
void extend(std::vector<T>& whole, std::vector<T>& more) {
  if (whole.empty()) {
    whole = std::move(more);
  } else {
    std::ranges::move(more, std::back_inserter(whole));
  }
}

void extend(SequenceOutput& whole, SequenceOutput& more) {
  whole.text += more.text;
  whole.reasoning += more.reasoning;
  whole.reasoning_tokens += more.reasoning_tokens;
  extend(whole.token_ids, more.token_ids);
  extend(whole.draft_token_ids, more.draft_token_ids);
  extend(whole.logprobs, more.logprobs);
  extend(whole.token_texts, more.token_texts);
  extend(whole.generation_logits, more.generation_logits);
  if (!more.finish_reason) return;
  whole.finish_reason = more.finish_reason;
  whole.stop_reason = std::move(more.stop_reason);
  whole.cumulative_logprob = more.cumulative_logprob;
  whole.beam_score = more.beam_score;
}

}  // namespace

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop:
      return "stop";
    case FinishReason::length:
      return "length";
    case FinishReason::cancelled:
      return "cancelled";
  }
  return "unknown";
}

std::vector<TokenId> Output::whole_prompt() const {
  std::vector<TokenId> tokens = prompt_token_ids;
  if (taken_back_token) tokens.push_back(*taken_back_token);
  return tokens;
}

void Output::append(Output&& chunk) {
  strategy = chunk.strategy;
  seed = chunk.seed;
  extend(prompt_token_ids, chunk.prompt_token_ids);
  if (chunk.taken_back_token) taken_back_token = chunk.taken_back_token;
  extend(prompt_logprobs, chunk.prompt_logprobs);
  extend(context_logits, chunk.context_logits);
  extend(beam_steps, chunk.beam_steps);
  for (SequenceOutput& more : chunk.outputs) {
    const auto place = std::ranges::lower_bound(outputs, more.index, {}, &SequenceOutput::index);
    if (place != outputs.end() && place->index == more.index) {
      extend(*place, more);
    } else {
      outputs.insert(place, std::move(more));
    }
  }
  if (chunk.handover) handover = std::move(chunk.handover);
  usage = chunk.usage;
  warnings = std::move(chunk.warnings);
  finished = chunk.finished;
  failure = std::move(chunk.failure);
}

}  // namespace tokendraw
