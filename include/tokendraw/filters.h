// Temperature and the truncation filters: what turns a row of logits into the distribution that a
// token is drawn from. The reference, CPU and CUDA kernels all take this one struct.
//
//   const RowParams row{.filters = {.temperature = 0.8, .top_p = 0.9}, .seed = 7};
#pragma once

#include <cstdint>

namespace tokendraw {

/// Applied in the order temperature, top-n-sigma, min-p, top-k, top-p, typical-p, XTC, each to what
/// is left. Every default is neutral, and tokens with equal logits pass or fail together. A greedy
/// draw takes the lowest id that has the maximum.
struct Filters {
  /// p = softmax(logits / temperature). At least 0; 0 is greedy.
  double temperature = 1;
  /// Keeps a token if fewer than k are likelier. 0 is off, and 1 is greedy.
  std::int64_t top_k = 0;
  /// Keeps a token if the likelier ones hold less than this share of the mass that is left.
  /// 1 is off, and 0 is greedy.
  double top_p = 1;
  /// Keeps a token if p >= min_p * max(p). 0 is off, and 1 is greedy.
  double min_p = 0;
  /// Keeps a token if logit >= max - top_n_sigma * the standard deviation of the finite logits.
  /// 0 or less is off.
  double top_n_sigma = 0;
  /// Keeps a token if those whose -log(p) is nearer the entropy hold less than this share of the
  /// mass that is left. Above 0; 1 is off.
  double typical_p = 1;
  /// The chance, decided by the draw's noise, that XTC drops every token with p >= xtc_threshold
  /// but the least likely of them. 0 is off.
  double xtc_probability = 0;
  /// See xtc_probability. Above 0.5 is off, since no two tokens can reach it.
  double xtc_threshold = 0.1;

  bool operator==(const Filters&) const = default;
};

}  // namespace tokendraw
