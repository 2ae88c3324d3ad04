// The floors that top-k and top-p set, found without a sort.

#if defined(TOKENDRAW_CPU_THRESHOLD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOKENDRAW_CPU_THRESHOLD_INL_H
#undef TOKENDRAW_CPU_THRESHOLD_INL_H
#else
#define TOKENDRAW_CPU_THRESHOLD_INL_H
#endif

#include <functional>

#include "kernels/cpu/mass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::HWY_NAMESPACE {

// The median of three values from scattered places, so that sorted or periodic rows are no worse.
template <typename Key = std::identity>
HWY_INLINE float choose_pivot(std::span<float> values, std::uint64_t round, Key key = {}) {
  const auto less = [&](float left, float right) { return key(left) < key(right); };
  // Only a row built against those places lasts this long. From here the true median halves it.
  constexpr std::uint64_t kPatience = 48;
  if (round >= kPatience) {
    const auto middle = values.begin() + values.size() / 2;
    std::nth_element(values.begin(), middle, values.end(), less);
    return *middle;
  }
  const std::uint64_t random = noise::bits(0, round);
  const auto pick = [&](int shift) {
    return values[(random >> shift & 0xffff) * values.size() >> 16];
  };
  const float first = pick(0), second = pick(16), third = pick(32);
  return std::max(std::min(first, second, less),
                  std::min(std::max(first, second, less), third, less), less);
}

// Keeps, in place, the values from `low` up to but not including `high`.
HWY_INLINE std::span<float> keep_between(std::span<float> values, float low, float high) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < values.size(); i += lanes()) {
    const Vector some = load(values.data() + i);
    const Mask stays = hn::And(hn::Ge(some, splat(low)), hn::Lt(some, splat(high)));
    count += append(kFloats, some, stays, values.data() + count);
  }
  hn::StoreU(splat(-kInfinity), kFloats, values.data() + count);
  return values.first(count);
}

// The least of the values that has less than `budget` of mass strictly above it. This is a
// quickselect by mass, and it overwrites the values.
template <typename Weigh>
float select(std::span<float> values, Weigh weigh, double budget) {
  float floor = kInfinity;
  for (std::uint64_t round = 0; !values.empty() && budget > 0; ++round) {
    const float pivot = choose_pivot(values, round);
    const float above_pivot = just_above(pivot);
    const Masses split = masses(values, weigh, pivot, above_pivot);
    if (split.high < budget) {
      floor = pivot;
      budget -= split.low;
      if (budget > 0) values = keep_between(values, kNoFloor, pivot);
    } else {
      values = keep_between(values, above_pivot, kInfinity);
    }
  }
  return floor;
}

// A floor that a little over k tokens are likely to reach, and no lower than `floor`.
inline float guess_floor(Row& row, std::size_t k, float floor, Scratch& scratch) {
  constexpr std::size_t kSampledPerBlock = 8;
  if (2 * k > row.size()) return floor;
  float* values = scratch.values.data();
  std::size_t count = 0;
  if (4 * k <= 3 * row.blocks()) {
    // k blocks reach the k-th greatest block maximum, so at least k tokens do.
    std::copy_n(row.maxima(), count = row.blocks(), values);
  } else {
    for (const std::int32_t block : row.blocks_reaching(floor)) {
      const std::size_t place = block * 5 * kSampledPerBlock % kBlockSize;
      std::memcpy(values + count, row.open(block) + place, kSampledPerBlock * sizeof(float));
      count += kSampledPerBlock;
    }
    // With three standard deviations to spare.
    const double expected = static_cast<double>(k) * kSampledPerBlock / kBlockSize;
    k = static_cast<std::size_t>(expected + 3 * std::sqrt(expected)) + 1;
  }
  hn::StoreU(splat(-kInfinity), kFloats, values + count);
  const std::span<float> left = keep_between({values, count}, floor, kInfinity);
  return left.size() < k ? floor : select(left, UnitWeights{}, static_cast<double>(k));
}

// The k-th greatest logit, or `floor` if that is higher.
inline float top_k_floor(Row& row, std::size_t k, float floor, Scratch& scratch) {
  for (std::size_t wanted = row.has_exact_maxima() ? k : k + k / 2;; wanted *= 4) {
    const float guess = guess_floor(row, wanted, floor, scratch);
    const std::span<float> values = collect(row, guess, scratch);
    if (values.size() > k) return select(values, UnitWeights{}, static_cast<double>(k));
    if (values.size() == k || guess == floor) return guess;
  }
}

// The least logit of the nucleus, among the tokens that reach `floor`.
inline float top_p_floor(Row& row, const Filters& filters, float floor, Scratch& scratch) {
  const Weights weights(row.max(), filters.temperature);
  // What an earlier filter has left is collected once, for the total and for the search.
  const bool is_cut = floor != kNoFloor;
  const std::span<float> left = is_cut ? collect(row, floor, scratch) : std::span<float>();
  const double total = is_cut ? masses(left, weights, floor, floor).low
                              : total_mass(row, filters.temperature, floor, scratch);
  const double budget = filters.top_p * total;
  const auto floor_at = [&](double share_of_cut) {
    const double weight = share_of_cut * (1 - filters.top_p) * total;
    return std::max(floor, min_p_floor(row.max(), filters.temperature, weight));
  };
  // Together, tokens below this hold under half of the mass that top-p cuts.
  const float surely_below = floor_at(0.5 / static_cast<double>(row.size()));
  if (is_cut) return select(keep_between(left, surely_below, kInfinity), weights, budget);
  // Most nuclei end far above that, in a few blocks.
  for (const double share : {0x1p-5, 0x1p-9, 0x1p-13}) {
    const float guess = floor_at(share);
    if (guess <= surely_below || 4 * row.blocks_reaching(guess).size() > 3 * row.blocks()) break;
    const std::span<float> values = collect(row, guess, scratch);
    if (masses(values, weights, guess, guess).low >= budget) return select(values, weights, budget);
  }
  return select(collect(row, surely_below, scratch), weights, budget);
}

// Writes the best tokens that reach `floor` to `best` in order, each with its logit in `value`.
template <typename Entry>
std::span<Entry> top_tokens(Row& row, float floor, std::span<Entry> best, float Entry::* value,
                            Scratch& scratch) {
  if (best.empty()) return best;
  floor = top_k_floor(row, best.size(), floor, scratch);
  std::size_t count = 0;
  const auto take = [&](float low, float high) HWY_ATTR {
    for (const std::int32_t block : row.blocks_reaching(low)) {
      if (count == best.size()) return;
      const float* logits = row.open(block);
      for_each_set_bit(bits_reaching(logits, low), [&](std::size_t place) HWY_ATTR {
        if (count == best.size() || logits[place] > high) return;
        best[count] = {.token = static_cast<TokenId>(block * kBlockSize + place)};
        best[count++].*value = logits[place];
      });
    }
  };
  // Any number of tokens may tie at the floor, so they come last, from the lowest id.
  take(just_above(floor), kInfinity);
  std::sort(best.begin(), best.begin() + count, [&](const Entry& left, const Entry& right) {
    return std::pair(right.*value, left.token) < std::pair(left.*value, right.token);
  });
  take(floor, floor);
  return best.first(count);
}

}  // namespace tokendraw::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
