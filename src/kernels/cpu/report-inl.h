// What a caller may ask for beside the token: logprobs, ranks and the whole distribution.

#if defined(TOKENDRAW_CPU_REPORT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_REPORT_INL_H
#undef TOKENDRAW_CPU_REPORT_INL_H
#else
#define TOKENDRAW_CPU_REPORT_INL_H
#endif

#include "kernels/cpu/threshold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// The softmax of the tokens of a row that reach a floor.
class Distribution {
 public:
  Distribution(Row& row, double temperature, float floor, Scratch& scratch)
      : row_(row),
        temperature_(temperature),
        floor_(floor),
        total_(total_mass(row, temperature, floor, scratch)),
        log_total_(std::log(total_)) {}

  void write_logprobs(const RowParams& params, Scratch& scratch, RowResult& result) {
    for (TokenLogprob& entry : params.named_logprobs) {
      entry.logprob = logprob(row_.logit(entry.token));
    }
    const std::span<TokenLogprob> top = params.top_logprobs;
    const float logit = row_.logit(result.token);
    result.logprob = logprob(logit);
    const double likelier = mass(row_, UnitWeights{}, std::max(floor_, just_above(logit)));
    result.rank = 1 + static_cast<std::int32_t>(likelier);
    for (TokenLogprob& entry : top_tokens(row_, floor_, top, &TokenLogprob::logprob, scratch)) {
      entry.logprob = logprob(entry.logprob);
      result.top_count += entry.logprob > -kInfinity;
    }
  }

  // `probs` starts as zeros.
  void write_probs(std::span<float> probs) {
    const Weights weights(row_.max(), temperature_);
    const Vector scale = splat(static_cast<float>(1 / total_));
    const Vector floor = splat(floor_);
    alignas(64) float tail[kBlockSize];
    for (const std::int32_t block : row_.blocks_reaching(floor_)) {
      const float* logits = row_.open(block);
      const std::span<float> rest = probs.subspan(block * kBlockSize);
      float* out = rest.size() >= kBlockSize ? rest.data() : tail;
      HWY_UNROLL(4)
      for (std::size_t i = 0; i < kBlockSize; i += lanes()) {
        const Vector some = load(logits + i);
        const Vector kept = hn::IfThenElseZero(hn::Ge(some, floor), weights(some));
        hn::StoreU(hn::Mul(kept, scale), kFloats, out + i);
      }
      if (out == tail) std::copy_n(tail, rest.size(), rest.begin());
    }
  }

 private:
  float logprob(float logit) const {
    if (logit < floor_) return -kInfinity;
    return static_cast<float>(log_weight(logit, row_.max(), temperature_) - log_total_);
  }

  Row& row_;
  double temperature_;
  float floor_;
  double total_;
  double log_total_;
};

// A greedy row's distribution has all its mass on `best`.
inline void report_certainty(TokenId best, const RowParams& params, RowResult& result) {
  if (!params.probs.empty()) params.probs[best] = 1;
  if (params.logprobs != LogprobsMode::processed) return;
  result.logprob = result.token == best ? 0 : -kInfinity;
  result.rank = result.token == best ? 1 : 2;
  if (!params.top_logprobs.empty()) params.top_logprobs[result.top_count++] = {best, 0};
  for (TokenLogprob& entry : params.named_logprobs) {
    entry.logprob = entry.token == best ? 0 : -kInfinity;
  }
}

inline void report_processed(Row& row, float floor, const RowParams& params, Scratch& scratch,
                             RowResult& result) {
  Distribution kept(row, params.filters.temperature, floor, scratch);
  if (!params.probs.empty()) kept.write_probs(params.probs);
  if (params.logprobs == LogprobsMode::processed) {
    kept.write_logprobs(params, scratch, result);
  }
}

inline void report_raw(Row& raw, const RowParams& params, Scratch& scratch, RowResult& result) {
  Distribution(raw, 1, kNoFloor, scratch).write_logprobs(params, scratch, result);
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
