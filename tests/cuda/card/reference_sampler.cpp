// A Sampler over the reference, and plain sums, so that the CPU's verify_draft builds without
// Highway.

#include "kernels/cpu/probs.h"
#include "kernels/reference/reference.h"
#include "kernels/rejection_math.h"

namespace tokendraw {

class Sampler::Impl {};

Sampler::Sampler(std::size_t) {}
Sampler::~Sampler() = default;

void Sampler::sample(const LogitsView& logits, std::span<const RowParams> rows,
                     std::span<RowResult> results) {
  reference::sample(logits, rows, results);
}

double kernels::sum_probs(std::span<const float> probs) {
  double sum = 0;
  for (const float each : probs) sum += each >= 0 ? each : NAN;
  return sum;
}

double kernels::sum_excess(std::span<const float> p, std::span<const float> q, double scale) {
  double sum = 0;
  for (std::size_t id = 0; id < p.size(); ++id) sum += rejection::excess(p[id], q[id], scale);
  return sum;
}

}  // namespace tokendraw
