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
  visit(FilterRow<double>{"top_n_sigma", &P::top_n_sigma, &Filters::top_n_sigma, {}, NAN, "off",
        "Keeps a token within this many standard deviations of the best logit; 0 or less is off"});
  visit(FilterRow<double>{"typical_p", &P::typical_p, &Filters::typical_p, {.low = 0, .high = 1, .excludes_low = true}, NAN, "off",
        "Keeps a token if those whose surprisal is nearer the entropy hold less than this mass; 1 is off"});
  visit(FilterRow<double>{"xtc_probability", &P::xtc_probability, &Filters::xtc_probability, {.low = 0, .high = 1}, NAN, "off",
        "The chance that a draw drops every token that reaches xtc_threshold but the least likely; 0 is off"});
  visit(FilterRow<double>{"xtc_threshold", &P::xtc_threshold, &Filters::xtc_threshold, {.low = 0, .high = 1}, NAN, "0.1",
        "The probability from which XTC counts a token as a top choice; above 0.5 is off"});
  // clang-format on
}

TOKENDRAW_HOST_DEVICE inline bool has_top_n_sigma(const Filters& filters) {
  return filters.top_n_sigma > 0;
}

TOKENDRAW_HOST_DEVICE inline bool has_typical_p(const Filters& filters) {
  return filters.typical_p < 1;
}

TOKENDRAW_HOST_DEVICE inline bool has_xtc(const Filters& filters) {
  return filters.xtc_probability > 0 && filters.xtc_threshold <= 0.5;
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
