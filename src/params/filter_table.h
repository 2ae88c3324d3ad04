// The rows of the parameter table that are kernel filters; table.cpp has the others. Validation,
// the choice of strategy and every back end take a filter's range and greedy value from here.
#pragma once

#include "params/host_device.h"
#include "tokendraw/filters.h"
#include "tokendraw/param_table.h"

namespace tokendraw {

template <typename T>
struct FilterRow {
  const char* name;
  ParamField<T> param;
  T Filters::* filter;
  ParamRange range;
  double greedy;  // The value that makes a draw greedy, or NAN if none does.
  const char* when_unset;
  const char* help;
};

// A function and not an array, so that device code can use it and the rows fold into constants.
template <typename Visit>
TOKENDRAW_HOST_DEVICE constexpr void for_each_filter(Visit visit) {
  using P = SamplingParams;
  // clang-format off
  visit(FilterRow<double>{"temperature", &P::temperature, &Filters::temperature, {.low = 0}, 0, "1",
        "Divides the logits before the draw; 0 is greedy"});
  visit(FilterRow<std::int64_t>{"top_k", &P::top_k, &Filters::top_k, {.low = 0}, 1, "off",
        "Keeps a token if fewer than k are likelier; 0 is off and 1 is greedy"});
  visit(FilterRow<double>{"top_p", &P::top_p, &Filters::top_p, {.low = 0, .high = 1}, 0, "off",
        "Keeps a token if the likelier ones hold less than this mass; 1 is off and 0 is greedy"});
  visit(FilterRow<double>{"min_p", &P::min_p, &Filters::min_p, {.low = 0, .high = 1}, 1, "off",
        "Keeps a token with at least this share of the best one's probability; 0 is off and 1 is greedy"});
  // clang-format on
}

TOKENDRAW_HOST_DEVICE inline bool is_in(const ParamRange& range, double value) {
  return (range.excludes_low ? value > range.low : value >= range.low) && value <= range.high &&
         fabs(value) < HUGE_VAL;
}

TOKENDRAW_HOST_DEVICE inline bool is_in_range(const Filters& filters) {
  bool all = true;
  for_each_filter([&](auto row) { all &= is_in(row.range, filters.*row.filter); });
  return all;
}

TOKENDRAW_HOST_DEVICE inline bool is_greedy(const Filters& filters) {
  bool any = false;
  for_each_filter([&](auto row) { any |= filters.*row.filter == row.greedy; });
  return any;
}

}  // namespace tokendraw
