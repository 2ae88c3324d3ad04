#include "tokendraw/explain.h"

#include <algorithm>
#include <utility>

#include "params/filter_table.h"
#include "params/strategy.h"

namespace tokendraw {
namespace {

bool is_read_by(Strategy strategy, ParamScope scope) {
  if (scope == ParamScope::always) return true;
  if (strategy == Strategy::beam_search) return scope == ParamScope::beam_search;
  return strategy != Strategy::greedy && scope == ParamScope::sampling;
}

template <typename List>
bool has_items(const std::optional<List>& list) {
  return list && !list->empty();
}

// Why a parameter that only qualifies others has nothing to qualify; empty if it has.
std::string_view missing_partner(std::string_view name, const SamplingParams& params) {
  if ((name == "top_p_min" || name == "top_p_reset_ids") && !decays_top_p(params)) {
    return "top_p_decay is off";
  }
  if (name == "xtc_threshold" && params.xtc_probability.value_or(0) == 0) {
    return "xtc_probability is 0";
  }
  if (name == "xtc_probability" && params.xtc_probability > 0 && !has_xtc(filters_of(params))) {
    return "xtc_threshold is above 0.5";
  }
  if (name == "prompt_ignore_length" && params.presence_penalty.value_or(0) == 0 &&
      params.frequency_penalty.value_or(0) == 0) {
    return "there is no presence or frequency penalty";
  }
  if (name == "repeat_last_n" && params.repetition_penalty.value_or(1) == 1 &&
      params.presence_penalty.value_or(0) == 0 && params.frequency_penalty.value_or(0) == 0) {
    return "there is no repetition, presence or frequency penalty";
  }
  if (name.starts_with("dry_") && name != "dry_multiplier" &&
      params.dry_multiplier.value_or(0) == 0) {
    return "dry_multiplier is 0";
  }
  if (name == "logprobs_mode" && !params.logprob_count()) return "logprobs is unset";
  if (name == "include_stop_str_in_output" && !has_items(params.stop) &&
      !has_items(params.stop_token_ids)) {
    return "there are no stop strings or ids";
  }
  return {};
}

std::string why_no_effect(const Parameter& parameter, const SamplingParams& params,
                          const StrategyChoice& choice, std::size_t vocab_size) {
  if (parameter.name == choice.deciding_field) return "";
  if (!is_read_by(choice.strategy, parameter.scope)) {
    if (parameter.scope == ParamScope::beam_search) return "only beam search uses it";
    return choice.strategy == Strategy::greedy ? "greedy decoding does not sample"
                                               : "beam search does not sample";
  }
  if (parameter.name == "top_k" && std::cmp_greater_equal(params.top_k.value_or(0), vocab_size)) {
    return "it keeps the whole vocabulary";
  }
  return std::string(missing_partner(parameter.name, params));
}

}  // namespace

SamplingParams merge(std::span<const ParamSource> sources) {
  SamplingParams merged;
  for (const ParamSource& source : sources) merged = merged.over(source.params);
  return merged;
}

Explanation explain(std::span<const ParamSource> sources, std::size_t vocab_size) {
  const SamplingParams params = merge(sources);
  params.validate(vocab_size);
  const StrategyChoice choice = choose_strategy(params, vocab_size);

  Explanation explanation{params, choice.strategy, choice.reason()};
  for (const Parameter& parameter : parameters()) {
    const auto source = std::ranges::find_if(
        sources, [&](const ParamSource& other) { return parameter.is_set(other.params); });
    std::string no_effect = why_no_effect(parameter, params, choice, vocab_size);
    if (source != sources.end()) {
      explanation.values.push_back(
          {&parameter, parameter.value_text(params), source->name, std::move(no_effect)});
    } else if (no_effect.empty()) {
      explanation.values.push_back({&parameter, parameter.value_text(params), "default"});
    }
  }
  return explanation;
}

}  // namespace tokendraw
