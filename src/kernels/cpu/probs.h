// Sums over dense rows of probabilities, for rejection sampling. They are taken in double
// precision.
#pragma once

#include <span>

namespace tokendraw::kernels {

// NaN if one of them is negative or NaN.
double sum_probs(std::span<const float> probs);

// The sum of rejection::excess() over two spans of one length.
double sum_excess(std::span<const float> p, std::span<const float> q, double scale);

}  // namespace tokendraw::kernels
