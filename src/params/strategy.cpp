#include "params/strategy.h"

#include <array>
#include <utility>

#include "params/filter_table.h"
#include "params/param_text.h"

namespace tokendraw {

std::string StrategyChoice::reason() const {
  if (deciding_field.empty()) return std::string(rule);
  return std::string(deciding_field) + " is " + number_text(deciding_value);
}

Filters filters_of(const SamplingParams& params) {
  Filters filters;
  for_each_filter(
      [&](auto row) { filters.*row.filter = (params.*row.param).value_or(filters.*row.filter); });
  return filters;
}

StrategyChoice choose_strategy(const SamplingParams& params, std::size_t vocab_size) {
  using enum Strategy;
  if (params.use_beam_search.value_or(false)) return {beam_search, "use_beam_search is true"};

  std::optional<StrategyChoice> forced;
  for_each_filter([&](auto row) {
    if (!forced && params.*row.param == row.greedy) forced = {greedy, "", row.name, row.greedy};
  });
  if (forced) return *forced;

  // An active filter asks for sampling.
  const Filters filters = filters_of(params);
  if (filters.min_p > 0) return {min_p, "min_p is above 0"};
  if (has_top_n_sigma(filters)) return {top_n_sigma, "top_n_sigma is above 0"};
  if (has_typical_p(filters)) return {typical_p, "typical_p is below 1"};
  if (has_xtc(filters)) return {xtc, "xtc_probability is above 0, and xtc_threshold at most 0.5"};

  // So does one that has no strategy of its own, unless it is neutral. These are off, as shown
  // above.
  const Filters off{.top_n_sigma = filters.top_n_sigma,
                    .xtc_probability = filters.xtc_probability,
                    .xtc_threshold = filters.xtc_threshold};
  // These three ask for sampling even at their neutral values.
  const bool names_one = params.temperature || params.top_k || params.top_p;
  if (filters == off && !names_one && !decays_top_p(params)) {
    return {greedy, "temperature, top_k and top_p are all unset"};
  }
  const bool cuts_by_rank = filters.top_k > 0 && std::cmp_less(filters.top_k, vocab_size);
  const bool cuts_by_mass = filters.top_p < 1 || decays_top_p(params);
  if (cuts_by_rank && cuts_by_mass) return {top_k_top_p, "top-k and top-p are both active"};
  if (cuts_by_rank) return {top_k, "top-k is the only active filter"};
  if (cuts_by_mass) return {top_p, "top-p is the only active filter"};
  return {temperature, "a sampling value is set, and no filter is active"};
}

Strategy SamplingParams::strategy(std::size_t vocab_size) const {
  return choose_strategy(*this, vocab_size).strategy;
}

std::string_view to_string(Strategy strategy) {
  constexpr std::array kNames{"greedy", "temperature", "top_k",       "top_p",     "top_k_top_p",
                              "min_p",  "beam_search", "top_n_sigma", "typical_p", "xtc"};
  return kNames.at(static_cast<std::size_t>(strategy));
}

}  // namespace tokendraw
