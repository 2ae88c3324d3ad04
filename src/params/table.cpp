// The parameter table, after the rows of filter_table.h. The columns are those of Parameter.
#include <algorithm>
#include <array>

#include "params/filter_table.h"
#include "tokendraw/param_table.h"

namespace tokendraw {
namespace {

using P = SamplingParams;
using enum ParamScope;
using enum ParamNeeds;

constexpr ParamRange kAny{};
constexpr ParamRange kFromMinusOne{.low = -1};
constexpr ParamRange kFromZero{.low = 0};
constexpr ParamRange kFromOne{.low = 1};
constexpr ParamRange kAboveZero{.low = 0, .excludes_low = true};
constexpr ParamRange kAboveZeroToOne{.low = 0, .high = 1, .excludes_low = true};
constexpr ParamRange kLogprobCount{.low = 0, .high = kMaxLogprobs};
constexpr ParamRange kBeamWidth{.low = 1, .high = kMaxBeamWidth};

// clang-format off
constexpr auto kOtherRows = std::to_array<Parameter>({
    {"top_p_decay", &P::top_p_decay, kAboveZeroToOne, sampling, history, "1",
     "Multiplies top_p after each token"},
    {"top_p_min", &P::top_p_min, kAboveZeroToOne, sampling, history, "1e-06",
     "The least that top_p decays to"},
    {"top_p_reset_ids", &P::top_p_reset_ids, kAny, sampling, history, "none",
     "The token after which a decayed top_p starts again"},
    {"seed", &P::seed, kAny, sampling, row, "fresh",
     "Makes the draws repeatable; the output reports the seed in use"},

    {"n", &P::n, kFromOne, always, history, "1",
     "How many sequences to return"},
    {"best_of", &P::best_of, kFromOne, always, history, "n",
     "How many sequences to run, at least n; the likeliest are returned", "1"},
    {"max_tokens", &P::max_tokens, kFromZero, always, history, "the rest of the context",
     "The most tokens to generate; 0 only scores the prompt"},
    {"min_tokens", &P::min_tokens, kFromZero, always, history, "0",
     "Nothing stops a sequence before it has this many tokens; at most max_tokens"},

    {"repetition_penalty", &P::repetition_penalty, kAboveZero, always, history, "1",
     "Divides the positive logits of tokens already seen, and multiplies the negative ones"},
    {"presence_penalty", &P::presence_penalty, kAny, always, history, "0",
     "Is subtracted from the logit of each token already seen"},
    {"frequency_penalty", &P::frequency_penalty, kAny, always, history, "0",
     "Is subtracted from a token's logit for each time that it was seen"},
    {"prompt_ignore_length", &P::prompt_ignore_length, kFromZero, always, history, "0",
     "How many leading prompt tokens the presence and frequency penalties skip"},
    {"repeat_last_n", &P::repeat_last_n, kFromMinusOne, always, history, "all",
     "How many last tokens the three penalties see; 0 is none, and -1 is all", "-1"},
    {"dry_multiplier", &P::dry_multiplier, kFromZero, always, history, "0",
     "DRY: is subtracted from the logit of a token that would extend a repeat of dry_allowed_length tokens; 0 is off"},
    {"dry_base", &P::dry_base, kFromOne, always, history, "1.75",
     "Multiplies DRY's penalty for each further token of the repeat"},
    {"dry_allowed_length", &P::dry_allowed_length, kFromZero, always, history, "2",
     "The shortest repeat that DRY penalises a token for extending"},
    {"dry_penalty_last_n", &P::dry_penalty_last_n, kFromMinusOne, always, history, "all",
     "How many last tokens DRY sees; 0 is none, and -1 is all", "-1"},
    {"dry_sequence_breakers", &P::dry_sequence_breakers, kAny, always, text, "newline, colon, double quote and asterisk",
     "Strings that no repeat reaches across; at most 64, of at most 40 bytes each"},
    {"dry_breaker_token_ids", &P::dry_breaker_token_ids, kAny, always, history, "none",
     "Tokens that no repeat reaches across, beside the strings"},
    {"logit_bias", &P::logit_bias, kAny, always, row, "none",
     "Numbers to add to the logits of chosen tokens"},
    {"embedding_bias", &P::embedding_bias, kAny, always, row, "none",
     "A number to add to every logit, one for each token of the vocabulary"},
    {"allowed_token_ids", &P::allowed_token_ids, kAny, always, row, "all",
     "The only tokens that may be generated"},
    {"bad", &P::bad, kAny, always, text, "none",
     "Words whose tokens may not be generated, with or without a leading space"},
    {"bad_token_ids", &P::bad_token_ids, kAny, always, history, "none",
     "Token sequences that may not be completed"},
    {"no_repeat_ngram_size", &P::no_repeat_ngram_size, kFromZero, always, history, "off",
     "No n-gram of this size may come twice, the prompt included; 0 is off", "0"},

    {"stop", &P::stop, kAny, always, text, "none",
     "Strings that end a sequence, matched across token boundaries"},
    {"stop_token_ids", &P::stop_token_ids, kAny, always, history, "none",
     "Tokens that end a sequence, beside EOS"},
    {"end_id", &P::end_id, kAny, always, history, "the model's EOS ids",
     "The EOS token, in place of the model's"},
    {"ignore_eos", &P::ignore_eos, kAny, always, history, "false",
     "Goes on past EOS; stop strings and stop_token_ids still end a sequence"},
    {"include_stop_str_in_output", &P::include_stop_str_in_output, kAny, always, text, "false",
     "Keeps the stop string or stop token in the text"},

    {"logprobs", &P::logprobs, kLogprobCount, always, row, "off",
     "Reports each token's logprob and rank, with this many of the likeliest tokens"},
    {"logprob_token_ids", &P::logprob_token_ids, kAny, always, row, "none",
     "Also reports these tokens' logprobs at each generated position; at most 128"},
    {"prompt_logprobs", &P::prompt_logprobs, kLogprobCount, always, model, "off",
     "Reports each prompt token's logprob and rank, with this many of the likeliest tokens"},
    {"logprobs_mode", &P::logprobs_mode, kAny, always, row, "raw",
     "Whether logprobs are of the model's own logits or of the distribution drawn from"},

    {"use_beam_search", &P::use_beam_search, kAny, always, history, "false",
     "Runs a beam search whose width is best_of, else n"},
    {"length_penalty", &P::length_penalty, kAny, beam_search, history, "0",
     "A hypothesis scores its summed logprob over its length to this power"},
    {"early_stopping", &P::early_stopping, kAny, beam_search, history, "true",
     "With enough hypotheses finished, stops at once (true), when no better one is likely (false) or when none is possible (never)"},
    {"beam_search_diversity_rate", &P::beam_search_diversity_rate, kFromZero, beam_search, history, "0",
     "Adds this much for each rank of its parent when a candidate is ranked"},
    {"beam_width_array", &P::beam_width_array, kBeamWidth, beam_search, history, "none",
     "The beam width at each step; the last one repeats"},

    {"guided_decoding", &P::guided_decoding, kAny, always, text, "none",
     "A constraint that the text must satisfy"},
    {"thinking_token_budget", &P::thinking_token_budget, kFromZero, always, text, "no limit",
     "In a chat, forces the reasoning to close once it has this many tokens"},

    {"truncate_prompt_tokens", &P::truncate_prompt_tokens, kFromOne, always, model, "off",
     "Keeps only this many tokens, from the prompt's end"},
    {"token_healing", &P::token_healing, kAny, always, text, "false",
     "Takes back the prompt's last token, and begins with a token that starts with its text"},
    {"add_special_tokens", &P::add_special_tokens, kAny, always, text, "true",
     "Adds what the model expects around a text prompt, such as BOS"},
    {"skip_special_tokens", &P::skip_special_tokens, kAny, always, text, "true",
     "Leaves special tokens out of the text"},
    {"detokenize", &P::detokenize, kAny, always, text, "true",
     "Returns text as well as token ids", "false"},
    {"return_context_logits", &P::return_context_logits, kAny, always, model, "false",
     "Returns the model's logits at each prompt token"},
    {"return_generation_logits", &P::return_generation_logits, kAny, always, model, "false",
     "Returns the model's logits for each generated token"},
    {"cache_salt", &P::cache_salt, kAny, always, model, "none",
     "Shares cached prompts only with requests that have the same salt"},
});
// clang-format on

constexpr std::size_t filter_count() {
  std::size_t count = 0;
  for_each_filter([&](auto) { ++count; });
  return count;
}

constexpr auto kParameters = [] {
  std::array<Parameter, filter_count() + kOtherRows.size()> rows{};
  auto next = rows.begin();
  for_each_filter([&](auto one) {
    *next++ = {one.name, one.param, one.range, sampling, row, one.when_unset, one.help};
  });
  std::ranges::copy(kOtherRows, next);
  return rows;
}();

}  // namespace

std::span<const Parameter> parameters() { return kParameters; }

const Parameter* find_parameter(std::string_view name) {
  const auto found = std::ranges::find(kParameters, name, &Parameter::name);
  return found == kParameters.end() ? nullptr : &*found;
}

bool Parameter::is_set(const SamplingParams& params) const {
  return std::visit([&](auto member) { return (params.*member).has_value(); }, field);
}

SamplingParams SamplingParams::over(const SamplingParams& defaults) const {
  SamplingParams merged = *this;
  for (const Parameter& parameter : kParameters) {
    if (parameter.is_set(merged)) continue;
    std::visit([&](auto member) { merged.*member = defaults.*member; }, parameter.field);
  }
  return merged;
}

}  // namespace tokendraw
