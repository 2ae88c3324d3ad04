// A row's filters, and the draw from what they keep.

#if defined(TOKENDRAW_CPU_DRAW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_DRAW_INL_H
#undef TOKENDRAW_CPU_DRAW_INL_H
#else
#define TOKENDRAW_CPU_DRAW_INL_H
#endif

#include "kernels/cpu/race-inl.h"
#include "kernels/cpu/threshold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// The tokens that pass the filters are those whose logit reaches one floor. Top-p's floor takes
// several passes over the row to find, so a draw does without it: it races first, and then checks
// the winner.
class FilteredRow {
 public:
  FilteredRow(Row& row, const Filters& filters, Scratch& scratch)
      : row_(row),
        filters_(filters),
        scratch_(scratch),
        weights_(row.max(), filters.temperature),
        floor_(min_p_floor(row.max(), filters.temperature, filters.min_p)),
        top_p_pending_(filters.top_p < 1) {
    const auto k = static_cast<std::size_t>(filters.top_k);
    if (k > 0 && k < row.size()) floor_ = top_k_floor(row, k, floor_, scratch);
  }

  float floor() {
    if (std::exchange(top_p_pending_, false))
      floor_ = top_p_floor(row_, filters_, floor_, scratch_);
    return floor_;
  }

  // A winner inside the nucleus would have won among the nucleus alone. One outside shows that the
  // nucleus lies above it, so the race is run again there, with about half the mass left each time.
  TokenId draw(std::uint64_t key) {
    constexpr int kMaxRounds = 24;
    Race race(row_, filters_.temperature, key, scratch_);
    float contenders = floor_;
    for (int round = 0; top_p_pending_ && round < kMaxRounds; ++round) {
      const Winner winner = race.run(contenders);
      const Place place = locate(winner.logit);
      if (place == Place::inside) return winner.token;
      if (place == Place::on_the_edge) break;
      contenders = just_above(winner.logit);
    }
    return race.run(floor()).token;
  }

 private:
  enum class Place { inside, outside, on_the_edge };

  // Within rounding of the edge, floor() decides, so that a draw and its reported distribution
  // agree.
  Place compare(double above, double least_total, double most_total) const {
    constexpr double kRounding = 4e-6;
    if (above * (1 + kRounding) < filters_.top_p * least_total) return Place::inside;
    if (above * (1 - kRounding) > filters_.top_p * most_total) return Place::outside;
    return Place::on_the_edge;
  }

  Place locate(float logit) {
    if (logit == row_.max()) return Place::inside;
    const float above = just_above(logit);
    const Masses opened = masses(row_, row_.blocks_reaching(above), weights_, floor_, above);
    if (total_) return compare(opened.high, *total_, *total_);

    // Blocks are opened in stages until the total is known well enough. The second stage leaves out
    // only those that together hold under 1% of it.
    const double negligible = 0.01 * opened.low / static_cast<double>(row_.size());
    const float significant =
        std::max(floor_, min_p_floor(row_.max(), filters_.temperature, negligible));
    double counted = opened.low;
    float unopened_below = above;
    for (const float next : {significant, floor_}) {
      if (next >= unopened_below) continue;
      // Each block that is still unopened holds from 1 to 128 times the weight of its maximum.
      const Masses peaks = masses({row_.maxima(), row_.blocks()}, weights_, floor_, unopened_below);
      const double unopened = peaks.low - peaks.high;
      const double unopened_at_most = kBlockSize * (unopened + 4 * FLT_EPSILON * peaks.low);
      const Place place = compare(opened.high, counted + unopened, counted + unopened_at_most);
      if (place != Place::on_the_edge) return place;
      counted += mass_of_blocks(next, std::exchange(unopened_below, next));
    }
    total_ = counted;
    return compare(opened.high, counted, counted);
  }

  // Of the blocks whose maximum is from `least` up to but not including `limit`.
  double mass_of_blocks(float least, float limit) {
    float* maxima = scratch_.values.data();
    for (std::size_t i = 0; i < row_.blocks(); i += lanes()) {
      const Vector some = load(row_.maxima() + i);
      hn::Store(hn::IfThenElse(hn::Lt(some, splat(limit)), some, splat(-kInfinity)), kFloats,
                maxima + i);
    }
    return masses(row_, row_.list_blocks(maxima, least), weights_, floor_, floor_).low;
  }

  Row& row_;
  const Filters& filters_;
  Scratch& scratch_;
  Weights weights_;
  float floor_;
  bool top_p_pending_;           // Whether floor_ has yet to take top-p into account.
  std::optional<double> total_;  // The mass before top-p.
};

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
