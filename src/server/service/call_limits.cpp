#include "server/service/call_limits.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "server/service/limits.h"
#include "tokendraw/error.h"
#include "tokendraw/param_table.h"

namespace tokendraw::server {
namespace {

// A running total that refuses the field which takes it past its limit.
class Allowance {
 public:
  Allowance(std::size_t limit, const char* what, const char* advice = "")
      : limit_(limit), what_(what), advice_(advice) {}

  // A double holds any product of a request's numbers without wrapping round.
  void spend(std::string_view field, double amount) {
    spent_ += amount;
    if (spent_ <= static_cast<double>(limit_)) return;
    throw InvalidRequest(std::string(field), "one call is limited to " + std::to_string(limit_) +
                                                 " " + what_ + advice_);
  }

  std::size_t spent() const { return static_cast<std::size_t>(spent_); }

 private:
  std::size_t limit_;
  const char* what_;
  const char* advice_;
  double spent_ = 0;
};

// The numbers, characters and strings in a value.
template <typename T>
std::size_t count_entries(const T& value) {
  if constexpr (std::is_same_v<T, GuidedDecoding>) {
    return value.guide.size() + count_entries(value.choices);
  } else if constexpr (!std::ranges::range<T>) {
    return 0;
  } else {
    std::size_t count = value.size();
    for (const auto& element : value) count += count_entries(element);
    return count;
  }
}

class ParamAllowances {
 public:
  void spend(const SamplingParams& params, std::size_t prompts) {
    const auto copies = static_cast<double>(prompts);
    prompts_.spend("prompt", copies);
    sequences_.spend(params.best_of ? "best_of" : "n",
                     copies * static_cast<double>(params.width()));
    for (const Parameter& parameter : parameters()) {
      const std::size_t count = std::visit(
          [&](auto field) { return params.*field ? count_entries(*(params.*field)) : 0; },
          parameter.field);
      entries_.spend(parameter.name, copies * static_cast<double>(count));
    }
  }

 private:
  Allowance prompts_{kMaxPrompts, "prompts"};
  Allowance sequences_{kMaxSequences, "sequences"};
  Allowance entries_{kMaxListEntries, "list entries and characters in its parameters",
                     ", counted once for each prompt"};
};

void check_stop_strings(const std::vector<std::string>& stops) {
  Allowance(kMaxStopStrings, "stop strings").spend("stop", static_cast<double>(stops.size()));
  for (const std::string& stop : stops) {
    Allowance(kMaxStopBytes, "bytes in a stop string")
        .spend("stop", static_cast<double>(stop.size()));
  }
}

}  // namespace

std::size_t count_prompt_tokens(const Request& request, const Engine& engine) {
  const SamplingParams& params = request.params;
  // Whatever grows with a prompt's length is refused beside an image.
  if (std::holds_alternative<MediaPrompt>(request.prompt)) return 0;
  const auto* text = std::get_if<std::string>(&request.prompt);
  const std::size_t count =
      text ? engine.tokenizer().encode(*text, params.add_special_tokens.value_or(true)).size()
           : std::get<std::vector<TokenId>>(request.prompt).size();
  const auto kept = static_cast<std::size_t>(params.truncate_prompt_tokens.value_or(INT64_MAX));
  return std::min({count, kept, engine.limits().max_seq_len});
}

void check_copies(const SamplingParams& params, std::size_t prompts) {
  ParamAllowances().spend(params, prompts);
}

std::size_t check_call_limits(std::span<const Request> requests, const Engine& engine) {
  const ModelLimits& model = engine.limits();
  const auto vocab_size = static_cast<double>(model.vocab_size);
  const char* advice = " in its reply; lower max_tokens or shorten the prompt";
  ParamAllowances allowances;
  Allowance logprobs(kMaxReplyLogprobs, "logprobs", advice);
  Allowance logits(kMaxReplyLogits, "logits", advice);

  for (const Request& request : requests) {
    const SamplingParams& params = request.params;
    allowances.spend(params, 1);
    if (params.stop) check_stop_strings(*params.stop);
    params.validate(model.vocab_size);
    if (request.draft) {  // Indexing a long one would hold up every stream.
      Allowance(model.max_seq_len, "tokens in a draft")
          .spend("draft", static_cast<double>(request.draft->tokens.size()));
    }

    const auto width = static_cast<double>(params.width());
    const auto context = static_cast<std::int64_t>(model.max_seq_len);
    const double tokens =
        width * static_cast<double>(std::min(params.max_tokens.value_or(context), context));
    if (const auto count = params.logprob_count()) {
      const char* field = count == params.logprobs ? "logprobs" : "logprob_token_ids";
      logprobs.spend(field, tokens * static_cast<double>(*count + 1));
    }
    if (params.return_generation_logits == true) {
      logits.spend("return_generation_logits", tokens * vocab_size);
    }
    if (!params.prompt_logprobs && params.return_context_logits != true) continue;

    // Replies repeat what they say of the prompt for each sequence.
    const double prompt_tokens = width * static_cast<double>(count_prompt_tokens(request, engine));
    if (params.prompt_logprobs) {
      logprobs.spend("prompt_logprobs",
                     prompt_tokens * static_cast<double>(*params.prompt_logprobs + 1));
    }
    if (params.return_context_logits == true) {
      logits.spend("return_context_logits", prompt_tokens * vocab_size);
    }
  }
  return logits.spent();
}

}  // namespace tokendraw::server
