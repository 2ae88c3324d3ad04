// Top-n-sigma, typical-p and XTC: see kernels/band_math.h. They narrow the row itself, so the draw
// and the reports need not know of them.
#pragma once

#include "kernels/cuda/draw.h"

namespace tokendraw::cuda {

using kernels::Band;
using kernels::Moments;

// From here on, logits outside `band` read as -infinity. It must hold a token that is left. The
// tiles' sums are not mended.
TOKENDRAW_DEVICE void keep(Row& row, Band band) {
  row.band = {fmaxf(row.band.floor, band.floor), fminf(row.band.ceiling, band.ceiling)};
  row.is_narrowed = true;
  for (std::uint32_t tile = thread_index(); tile < row.tiles; tile += kThreads) {
    if (row.maxima[tile] < band.floor) row.change_maximum(tile, -kInfinity);
  }
  sync_block();
  for (std::uint32_t start = 0; start < row.tiles && band.ceiling < row.max; start += kTeams) {
    const std::uint32_t tile = start + thread_index() / kTeamSize;
    const std::uint32_t place = thread_index() % kTeamSize;
    const bool mends = place == 0 && tile < row.tiles && row.maxima[tile] > band.ceiling;
    // A team with nothing to mend still takes part in the shuffles, but reads nothing.
    const Strip strip = load_strip(row, shuffle(mends ? tile : row.tiles, lane_index() - place));
    float max = -kInfinity;
    TOKENDRAW_UNROLL
    for (const float logit : strip.logits) max = fmaxf(max, logit);
    max = reduce_lanes<kTeamSize>(max, [](float left, float right) { return fmaxf(left, right); });
    if (mends) row.change_maximum(tile, max);
  }
  sync_block();
  summarize(row);
}

// Of the tokens that reach `floor`. Unlike in for_each_token, each tile falls to a fixed team, so
// the sums round the same way at every launch.
template <typename Weigh>
TOKENDRAW_DEVICE Moments moments(const Row& row, float floor, Weigh weigh) {
  Moments own;
  for (std::uint32_t tile = thread_index() / kTeamSize; tile < row.tiles; tile += kTeams) {
    if (row.maxima[tile] < floor) continue;
    const Strip strip = load_strip(row, tile);
    TOKENDRAW_UNROLL
    for (const float logit : strip.logits) {
      if (logit < floor) continue;
      const double offset = static_cast<double>(logit) - row.max;
      const double weight = weigh(offset);
      own.total += weight;
      own.first += weight * offset;
      own.second += weight * offset * offset;
    }
  }
  return {sum(own.total), sum(own.first), sum(own.second)};
}

TOKENDRAW_DEVICE Moments softmax_moments(const Row& row, float floor, double temperature) {
  const double scale = kernels::log2_scale(temperature);
  return moments(row, floor, [&](double offset) { return exp2(offset * scale); });
}

// The least and the greatest of the logits that reach `floor` and that `counts`.
template <typename Counts>
TOKENDRAW_DEVICE Band extent(const Row& row, float floor, Counts counts) {
  const auto join = [](Band left, Band right) {
    return Band{fminf(left.floor, right.floor), fmaxf(left.ceiling, right.ceiling)};
  };
  Band own{kInfinity, -kInfinity};
  for_each_token(row, floor, [&](std::uint32_t, float logit) {
    if (counts(logit)) own = join(own, {logit, logit});
  });
  return reduce(own, join);
}

// The narrowest band around the mean logit that holds `typical_p` of the mass that reaches `floor`.
// Distances from that mean are doubles, so a radix select finds the last one kept a word at a time.
TOKENDRAW_DEVICE Band typical_band(const Row& row, float floor, const Filters& filters) {
  const Moments sums = softmax_moments(row, floor, filters.temperature);
  const double mean = sums.mean_logit(row.max);
  floor = fmaxf(floor, kernels::typical_bound(row.max, row.size, sums, filters));
  const auto nearness = [&](float logit) {
    const double distance = fabs(logit - mean);
    std::uint64_t bits = 0;
    memcpy(&bits, &distance, sizeof bits);
    return ~bits;
  };
  // A floor for the logits whose nearness has at least this upper word.
  const auto floor_at = [&](std::uint32_t upper) {
    const std::uint64_t bits = ~(std::uint64_t{upper} << 32);
    double distance = 0;
    memcpy(&distance, &bits, sizeof bits);
    return fmaxf(floor, kernels::float_at_least(mean - distance * (1 + 0x1p-20)));
  };

  const Weights weights(row, filters.temperature);
  auto budget =
      static_cast<std::uint64_t>(ceil(filters.typical_p * sums.total / weights.to_weight(1)));
  const std::uint32_t upper = select(0, ~0u, budget, 0, [&](std::uint32_t low, auto add) {
    for_each_token(row, floor_at(low), [&](std::uint32_t, float logit) {
      add(static_cast<std::uint32_t>(nearness(logit) >> 32), weights.mass(logit));
    });
  });
  floor = floor_at(upper);

  // Mostly one distance has that upper word, and then the second select has nothing to do.
  std::uint64_t nearer = 0;
  std::uint32_t low = ~0u, inverted_high = ~0u;
  for_each_token(row, floor, [&](std::uint32_t, float logit) {
    const std::uint64_t key = nearness(logit);
    if (key >> 32 > upper) nearer += weights.mass(logit);
    if (key >> 32 != upper) return;
    low = lesser(low, static_cast<std::uint32_t>(key));
    inverted_high = lesser(inverted_high, static_cast<std::uint32_t>(~key));
  });
  budget -= sum(nearer);
  low = least(low);
  const std::uint32_t lower =
      select(low, ~least(inverted_high), budget, 0, [&](std::uint32_t, auto add) {
        for_each_token(row, floor, [&](std::uint32_t, float logit) {
          const std::uint64_t key = nearness(logit);
          if (key >> 32 == upper) add(static_cast<std::uint32_t>(key), weights.mass(logit));
        });
      });
  const std::uint64_t edge = std::uint64_t{upper} << 32 | lower;
  return extent(row, floor, [&](float logit) { return nearness(logit) >= edge; });
}

// The greatest logit that XTC keeps, of those that reach `floor`.
TOKENDRAW_DEVICE float xtc_ceiling(const Row& row, float floor, const Filters& filters) {
  const double total = softmax_moments(row, floor, filters.temperature).total;
  floor = fmaxf(floor, kernels::xtc_floor(row.max, total, filters));
  return extent(row, floor, [](float) { return true; }).floor;
}

// Applies the three, with whichever other filters come before them, and returns those that are
// still to be applied.
TOKENDRAW_DEVICE Filters narrow(Row& row, const Filters& filters, std::uint64_t key) {
  if (has_top_n_sigma(filters)) {
    const Moments sums = moments(row, kNoFloor, [](double) { return 1.0; });
    keep(row, {kernels::sigma_floor(row.max, sums, filters.top_n_sigma)});
  }
  const bool excludes_top = kernels::xtc_fires(filters, key);
  if (!has_typical_p(filters) && !excludes_top) return filters;

  Band band{FilteredRow(row, filters).floor()};
  if (has_typical_p(filters)) {
    band = typical_band(row, band.floor, filters);
    keep(row, band);
  }
  if (excludes_top) keep(row, {band.floor, xtc_ceiling(row, band.floor, filters)});
  return {filters.temperature};
}

}  // namespace tokendraw::cuda
