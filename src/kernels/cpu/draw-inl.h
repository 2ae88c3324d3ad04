// A row's filters, and the draw from what they keep.

#if defined(TOKENDRAW_CPU_DRAW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_DRAW_INL_H
#undef TOKENDRAW_CPU_DRAW_INL_H
#else
#define TOKENDRAW_CPU_DRAW_INL_H
#endif

#include "kernels/cpu/bounds-inl.h"
#include "kernels/cpu/race-inl.h"
#include "kernels/cpu/threshold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// The tokens that pass the filters are those whose logit reaches one floor. The floors of top-k and
// top-p take long to find, so a draw does without them: it races first, and then checks the winner.
class FilteredRow {
 public:
  FilteredRow(Row& row, const Filters& filters, Scratch& scratch)
      : row_(row),
        filters_(filters),
        scratch_(scratch),
        weights_(row.max(), filters.temperature),
        floor_(min_p_floor(row.max(), filters.temperature, filters.min_p)),
        k_(static_cast<std::size_t>(filters.top_k)),
        top_k_pending_(k_ > 0 && k_ < row.size()),
        top_p_pending_(filters.top_p < 1),
        least_inside_(row.max()) {}

  float floor() {
    settle_top_k();
    if (std::exchange(top_p_pending_, false))
      floor_ = top_p_floor(row_, filters_, floor_, scratch_);
    return floor_;
  }

  // Whether `logit` reaches floor(), mostly without finding that.
  bool keeps(float logit) {
    if (logit >= least_inside_) return true;
    if (logit < floor_ || logit <= greatest_outside_) return false;
    Place place = top_k_pending_ && is_clearly_kept(logit) ? Place::inside : Place::on_the_edge;
    if (place != Place::inside) {
      settle_top_k();
      if (top_p_pending_ && logit >= floor_) place = locate(logit);
    }
    if (place == Place::on_the_edge) return logit >= floor_ && logit >= floor();
    (place == Place::inside ? least_inside_ : greatest_outside_) = logit;
    return place == Place::inside;
  }

  // A winner that is kept would have won among the kept alone. One that is not shows that they lie
  // above it, so the race is run again there, with about half the mass left each time.
  TokenId draw(std::uint64_t key) {
    constexpr int kMaxRounds = 24;
    if (top_k_pending_ && is_flat()) settle_top_k();
    Race race(row_, filters_.temperature, key, scratch_);
    float contenders = floor_;
    for (int round = 0; round < kMaxRounds; ++round) {
      const Winner winner = race.run(contenders);
      if (keeps(winner.logit)) return winner.token;
      contenders = std::max(floor_, just_above(winner.logit));
    }
    return race.run(floor()).token;
  }

 private:
  enum class Place { inside, outside, on_the_edge };

  void settle_top_k() {
    if (std::exchange(top_k_pending_, false)) floor_ = top_k_floor(row_, k_, floor_, scratch_);
  }

  // Whether a race over all tokens would probably be won far down, and so be wasted.
  bool is_flat() {
    const float likely = std::max(floor_, min_p_floor(row_.max(), filters_.temperature, 0x1p-10));
    return row_.blocks_reaching(likely).size() > std::min(k_, row_.blocks() / 2);
  }

  // Within rounding of the edge, floor() decides, so that a draw and its reported distribution
  // agree.
  Place compare(double above, double least_total, double most_total) const {
    constexpr double kRounding = 4e-6;
    if (above * (1 + kRounding) < filters_.top_p * least_total) return Place::inside;
    if (above * (1 - kRounding) > filters_.top_p * most_total) return Place::outside;
    return Place::on_the_edge;
  }

  // If at most k tokens reach some logit, top-k keeps them all, and top-p's total is at least their
  // mass. That is tried at this logit, and a little below it.
  bool is_clearly_kept(float logit) {
    for (const double weight : {1.0, 0x1p-4}) {
      const float reach = std::max(floor_, min_p_floor(logit, filters_.temperature, weight));
      if (row_.blocks_reaching(reach).size() > k_) return false;
      const std::span<const float> values = collect(row_, reach, scratch_);
      if (values.size() > k_) return false;
      if (!top_p_pending_) return true;
      const Masses kept = masses(values, weights_, reach, just_above(logit));
      if (compare(kept.high, kept.low, HUGE_VAL) == Place::inside) return true;
    }
    return false;
  }

  // Against the nucleus, once top-k is settled.
  Place locate(float logit) {
    const float above = just_above(logit);
    Masses opened;
    if (total_) {
      opened = masses(collect(row_, above, scratch_), weights_, above, above);
    } else {
      opened = masses(row_, row_.blocks_reaching(logit), weights_, floor_, above);
      total_.emplace(row_, filters_.temperature, floor_, logit, opened.low, scratch_);
    }
    Place place = Place::on_the_edge;
    do {
      place = compare(opened.high, total_->least(), total_->most());
    } while (place == Place::on_the_edge && total_->refine());
    return place;
  }

  Row& row_;
  const Filters& filters_;
  Scratch& scratch_;
  Weights weights_;
  float floor_;
  std::size_t k_;
  bool top_k_pending_;  // Whether floor_ has yet to take these filters into account.
  bool top_p_pending_;
  float least_inside_;  // Of the logits that keeps() has placed.
  float greatest_outside_ = -kInfinity;
  std::optional<TotalBounds> total_;  // The mass before top-p.
};

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
