// The arithmetic of top-n-sigma, typical-p and XTC that the CPU and CUDA kernels share.
//
// Each of the three keeps a band of logits. Unlike the other filters, the last two may cut the top:
//
//   logits   ...........[ floor ............. ceiling ]....... max
//
// Their sums are taken in double precision, so that no band depends on the order of the terms.
#pragma once

#include "kernels/row_math.h"

namespace tokendraw::kernels {

// Both ends belong to it.
struct Band {
  float floor = kNoFloor;
  float ceiling = kInfinity;

  TOKENDRAW_HOST_DEVICE float cut(float logit) const {
    return logit < floor || logit > ceiling ? -kInfinity : logit;
  }
};

TOKENDRAW_HOST_DEVICE inline bool has_band_filter(const Filters& filters) {
  return has_top_n_sigma(filters) || has_typical_p(filters) || has_xtc(filters);
}

// A softmax weight is 2^(d * this). It is finite, so that it never makes 0 * infinity.
TOKENDRAW_HOST_DEVICE inline double log2_scale(double temperature) {
  return fmin(kLog2E / temperature, DBL_MAX);
}

// The sums of w, w * d and w * d^2 over some tokens, where d is a logit less the row's maximum.
struct Moments {
  double total = 0;
  double first = 0;
  double second = 0;

  TOKENDRAW_HOST_DEVICE double mean_logit(float max) const { return max + first / total; }
};

// The least logit that top-n-sigma keeps, from moments with w = 1. The variance is at least
// 1 / total of the mean square, since one d is 0, so the subtraction keeps enough digits.
TOKENDRAW_HOST_DEVICE inline float sigma_floor(float max, const Moments& sums, double n) {
  const double spread = sqrt(fmax(0.0, sums.second * sums.total - sums.first * sums.first));
  return float_at_least(max - sigma_reach(n, spread / sums.total));
}

// Typical-p ranks tokens by |-log p - entropy|, which is their logit's distance from the mean logit
// under p, over the temperature. So it keeps a band around that mean, and this gives such a band:
// the logits that are no farther from `mean` than `edge` is.
TOKENDRAW_HOST_DEVICE inline Band band_around(double mean, float edge) {
  const double mirror = 2 * mean - edge;
  return {fminf(edge, float_at_least(mirror)), fmaxf(edge, -float_at_least(-mirror))};
}

// Typical-p keeps nothing below this. It is at least as far from the mean as the maximum is, and
// the tokens below it together hold under half of the mass that typical-p cuts.
TOKENDRAW_HOST_DEVICE inline float typical_bound(float max, std::size_t size, const Moments& sums,
                                                 const Filters& filters) {
  const double negligible = 0.5 * (1 - filters.typical_p) * sums.total / static_cast<double>(size);
  return fminf(min_p_floor(max, filters.temperature, negligible),
               band_around(sums.mean_logit(max), max).floor);
}

// The least logit whose probability reaches XTC's threshold, where the weights sum to `total`.
TOKENDRAW_HOST_DEVICE inline float xtc_floor(float max, double total, const Filters& filters) {
  return min_p_floor(max, filters.temperature, filters.xtc_threshold * total);
}

}  // namespace tokendraw::kernels
