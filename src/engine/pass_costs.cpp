#include "engine/pass_costs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tokendraw::engine {
namespace {

// Until passes say otherwise, n more tokens add kSecondTokenCost * n^kBatchingGain. That is a
// little below what CPUs give, since only a size that is tried gets measured.
constexpr double kSecondTokenCost = 0.27;
constexpr double kBatchingGain = 0.85;

constexpr double kLearningRate = 0.3;

// Limits the effect of a pass that other work on the machine delayed.
constexpr double kLargestSurprise = 0.4;

// A size that once looked expensive is not tried again, so what was learnt slowly wears off.
constexpr double kForgetting = 0.0005;

}  // namespace

PassCosts::PassCosts() {
  const auto log_cost = [](double tokens) {
    return std::log1p(kSecondTokenCost * std::pow(tokens - 1, kBatchingGain));
  };
  for (std::size_t i = 0; i < priors_.size(); ++i) {
    rises_[i] = priors_[i] = log_cost(kKnots[i + 1]) - log_cost(kKnots[i]);
  }
}

// How much of each segment lies below `tokens`. The last goes on without end.
PassCosts::Segments PassCosts::covered_by(std::size_t tokens) {
  const auto size = static_cast<double>(tokens);
  Segments covered{};
  for (std::size_t i = 0; i < covered.size() && size > kKnots[i]; ++i) {
    const bool is_whole = size >= kKnots[i + 1] && i + 1 < covered.size();
    covered[i] = is_whole ? 1 : std::log(size / kKnots[i]) / std::log(kKnots[i + 1] / kKnots[i]);
  }
  return covered;
}

double PassCosts::cost(std::size_t tokens) const {
  const Segments covered = covered_by(tokens);
  return std::exp(std::inner_product(covered.begin(), covered.end(), rises_.begin(), 0.0));
}

// A step of normalised least mean squares, on the segments between the two sizes.
void PassCosts::observe(std::size_t tokens, double seconds) {
  if (last_tokens_ > 0 && last_tokens_ != tokens && seconds > 0 && last_seconds_ > 0) {
    Segments between = covered_by(tokens);
    std::ranges::transform(between, covered_by(last_tokens_), between.begin(), std::minus());
    const double surprise =
        std::clamp(std::log(seconds / last_seconds_ * cost(last_tokens_) / cost(tokens)),
                   -kLargestSurprise, kLargestSurprise);
    const double norm = std::inner_product(between.begin(), between.end(), between.begin(), 0.5);
    for (std::size_t i = 0; i < rises_.size(); ++i) {
      rises_[i] += kLearningRate * surprise * between[i] / norm;
    }
  }
  for (std::size_t i = 0; i < rises_.size(); ++i)
    rises_[i] += kForgetting * (priors_[i] - rises_[i]);
  last_tokens_ = tokens;
  last_seconds_ = seconds;
}

}  // namespace tokendraw::engine
