// What SamplingParams come to: a strategy, and the Filters that the kernels apply.
#pragma once

#include "tokendraw/filters.h"
#include "tokendraw/params.h"

namespace tokendraw {

struct StrategyChoice {
  Strategy strategy;
  std::string_view rule;            // Why, unless there is a deciding field.
  std::string_view deciding_field;  // Set where one value alone makes a request greedy.
  double deciding_value = 0;

  std::string reason() const;
};

StrategyChoice choose_strategy(const SamplingParams& params, std::size_t vocab_size);

// The filters that are set, with neutral values for the rest.
Filters filters_of(const SamplingParams& params);

inline bool decays_top_p(const SamplingParams& params) {
  return params.top_p_decay.value_or(1) < 1;
}

}  // namespace tokendraw
