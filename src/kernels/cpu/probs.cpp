#include "kernels/cpu/targets.h"

#include "kernels/cpu/probs.h"
#include "kernels/rejection_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/probs.cpp"
#include <hwy/foreach_target.h>  // IWYU pragma: keep
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::ScalableTag<double>;
constexpr Doubles kDoubles;

HWY_INLINE hn::Vec<Doubles> widen(const float* values) {
  return hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<float, Doubles>(), values));
}

// Sums `vector(i)` in four chains, so that no addition waits for the last, and then `scalar(i)`.
template <typename VectorTerm, typename ScalarTerm>
HWY_INLINE double sum_terms(std::size_t size, VectorTerm vector, ScalarTerm scalar) {
  const std::size_t lanes = hn::Lanes(kDoubles);
  auto sum0 = hn::Zero(kDoubles), sum1 = sum0, sum2 = sum0, sum3 = sum0;
  std::size_t i = 0;
  for (; i + 4 * lanes <= size; i += 4 * lanes) {
    sum0 = hn::Add(sum0, vector(i));
    sum1 = hn::Add(sum1, vector(i + lanes));
    sum2 = hn::Add(sum2, vector(i + 2 * lanes));
    sum3 = hn::Add(sum3, vector(i + 3 * lanes));
  }
  double sum =
      hn::GetLane(hn::SumOfLanes(kDoubles, hn::Add(hn::Add(sum0, sum1), hn::Add(sum2, sum3))));
  for (; i < size; ++i) sum += scalar(i);
  return sum;
}

double probs_sum(std::span<const float> probs) {
  auto least = hn::Zero(kDoubles);  // It may drop a NaN, but the sum keeps that.
  const double sum = sum_terms(
      probs.size(),
      [&](std::size_t i) HWY_ATTR {
        const auto some = widen(&probs[i]);
        least = hn::Min(least, some);
        return some;
      },
      [&](std::size_t i) { return probs[i] >= 0 ? probs[i] : NAN; });
  return hn::GetLane(hn::MinOfLanes(kDoubles, least)) < 0 ? NAN : sum;
}

double excess_sum(std::span<const float> p, std::span<const float> q, double scale) {
  return sum_terms(
      p.size(),
      [&](std::size_t i) HWY_ATTR {
        const auto excess = hn::NegMulAdd(hn::Set(kDoubles, scale), widen(&q[i]), widen(&p[i]));
        return hn::Max(excess, hn::Zero(kDoubles));
      },
      [&](std::size_t i) { return rejection::excess(p[i], q[i], scale); });
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::kernels {

HWY_EXPORT(probs_sum);
HWY_EXPORT(excess_sum);

double sum_probs(std::span<const float> probs) { return HWY_DYNAMIC_DISPATCH(probs_sum)(probs); }

double sum_excess(std::span<const float> p, std::span<const float> q, double scale) {
  return HWY_DYNAMIC_DISPATCH(excess_sum)(p, q, scale);
}

}  // namespace tokendraw::kernels
#endif
