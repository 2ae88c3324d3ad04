// A row's filters, and the draw from what they keep.
#pragma once

#include "kernels/cuda/list.h"

namespace tokendraw::cuda {

// 0 if top-k cuts nothing from a row of `size` tokens.
TOKENDRAW_DEVICE std::uint32_t active_top_k(const Filters& filters, std::uint32_t size) {
  return filters.top_k < size ? static_cast<std::uint32_t>(filters.top_k) : 0;
}

// Whether every token is still there when top-p has its turn.
TOKENDRAW_DEVICE bool starts_from_whole_row(const Filters& filters, std::uint32_t size) {
  return active_top_k(filters, size) == 0 && filters.min_p == 0 && !has_top_n_sigma(filters);
}

TOKENDRAW_DEVICE Contender better(Contender left, Contender right) {
  const bool is_left =
      left.score > right.score || (left.score == right.score && left.token < right.token);
  return is_left ? left : right;
}

// The tokens that pass the filters are those whose logit reaches one floor. Under top-k or min-p
// they are usually few enough for the candidate list. If not, the draw works on the row as the
// CPU's does: it races first, and then checks the winner against top-p, whose floor takes several
// passes to find.
class FilteredRow {
 public:
  TOKENDRAW_DEVICE FilteredRow(const Row& row, const Filters& filters)
      : row_(row),
        filters_(filters),
        weights_(row, filters.temperature),
        floor_(kernels::min_p_floor(row.max, filters.temperature, filters.min_p)),
        top_p_pending_(filters.top_p < 1) {
    const std::uint32_t top_k = active_top_k(filters, row.size);
    if (top_k > 0) floor_ = top_k_bound(row, top_k, floor_);
    if (top_k > 0 ? top_k <= kMaxListedK : filters.min_p > 0) count_ = gather(row, top_k, floor_);
    if (count_ <= kThreads) {
      filter_short_list(top_k);
    } else if (is_listed()) {
      filter_long_list(top_k);
    } else if (top_k > 0) {
      floor_ = top_k_floor(row, top_k, floor_);
    }
  }

  TOKENDRAW_DEVICE float floor() {
    if (is_listed()) {
      float lowest = kInfinity;
      for_each_listed(count_, floor_,
                      [&](std::uint32_t, float logit) { lowest = lesser(lowest, logit); });
      return least(lowest);
    }
    if (top_p_pending_) apply_top_p();
    return floor_;
  }

  TOKENDRAW_DEVICE TokenId draw(std::uint64_t key) {
    if (is_listed()) {
      Contender best{-kInfinity, -1};
      for_each_listed(count_, floor_, [&](std::uint32_t place, float logit) {
        best = better(best, score(key, shared().tokens[place], logit));
      });
      return best_of(best).token;
    }
    // Every filter keeps the likeliest token, so it leads from the start.
    const Contender likeliest = score(key, argmax(row_), row_.max);
    std::uint64_t total = 0;
    if (top_p_pending_) {
      total = starts_from_whole_row(filters_, row_.size) ? mass_of_tiles(row_, weights_)
                                                         : mass_reaching(row_, weights_, floor_);
    }
    Shared& memory = shared();
    if (thread_index() == 0) {
      memory.likeliest = likeliest;
      memory.nucleus = filters_.top_p * static_cast<double>(total);
    }
    sync_block();
    // A winner inside the nucleus would have won among the nucleus alone. One outside shows that
    // the nucleus lies above it. Within rounding of the edge the floor decides, so that a draw and
    // its reported distribution agree.
    constexpr int kMaxRounds = 24;
    constexpr double kRounding = 1e-5;
    float race_floor = floor_;
    Contender winner{};
    for (int round = 0; round <= kMaxRounds; ++round) {
      winner = race(key, race_floor, memory.likeliest);
      if (!top_p_pending_ || winner.logit == row_.max) break;
      race_floor = just_above(winner.logit);
      const auto above = static_cast<double>(mass_reaching(row_, weights_, race_floor));
      if (above * (1 + kRounding) < memory.nucleus) break;
      if (above * (1 - kRounding) > memory.nucleus && round + 1 < kMaxRounds) continue;
      apply_top_p();
      race_floor = floor_;
    }
    return winner.token;
  }

 private:
  TOKENDRAW_DEVICE bool is_listed() const { return count_ <= kListSize; }

  // Top-p keeps a token that has less than this much mass strictly above it.
  TOKENDRAW_DEVICE std::uint64_t nucleus(std::uint64_t total) const {
    return lesser(total,
                  static_cast<std::uint64_t>(ceil(filters_.top_p * static_cast<double>(total))));
  }

  // Each token has a thread, which compares it with all the others. One that fails gets the logit
  // -infinity, which saves agreeing on a floor.
  TOKENDRAW_DEVICE void filter_short_list(std::uint32_t top_k) {
    Shared& memory = shared();
    const std::uint32_t own = thread_index();
    bool is_kept = own < count_;
    const float logit = is_kept ? memory.logits[own] : 0;
    std::uint64_t mass = 0, mass_above = 0;
    if (is_kept) mass = memory.masses[own] = weights_.mass(logit);
    sync_block();
    if (is_kept) {
      std::uint32_t count_above = 0;
      for (std::uint32_t i = 0; i < count_; ++i) {
        const bool is_above = memory.logits[i] > logit;
        count_above += is_above;
        mass_above += is_above ? memory.masses[i] : 0;
      }
      is_kept = top_k == 0 || count_above < top_k;
    }
    if (top_p_pending_) is_kept &= mass_above < nucleus(sum(is_kept ? mass : 0));
    sync_block();
    if (!is_kept) memory.logits[own] = -kInfinity;
  }

  TOKENDRAW_DEVICE void filter_long_list(std::uint32_t top_k) {
    if (top_k > 0) floor_ = listed_top_k_floor(row_, count_, top_k, floor_);
    if (!top_p_pending_) return;
    std::uint64_t mass = 0;
    for_each_listed(count_, floor_,
                    [&](std::uint32_t, float logit) { mass += weights_.mass(logit); });
    floor_ = select_listed(row_, count_, floor_, nucleus(sum(mass)), 0,
                           [&](float logit) { return weights_.mass(logit); });
  }

  TOKENDRAW_DEVICE void apply_top_p() {
    const std::uint64_t total = mass_reaching(row_, weights_, floor_);
    // Together, tokens below this weight hold under half of the mass that top-p cuts.
    const double negligible = 0.5 * (1 - filters_.top_p) * weights_.to_weight(total) / row_.size;
    floor_ = fmaxf(floor_, kernels::min_p_floor(row_.max, filters_.temperature, negligible));
    floor_ = select_logit(row_, floor_, nucleus(total),
                          [&](float logit) { return weights_.mass(logit); });
    top_p_pending_ = false;
  }

  TOKENDRAW_DEVICE Contender score(std::uint64_t key, TokenId token, float logit) const {
    return {kernels::race_score(kernels::log_weight(logit, row_.max, filters_.temperature),
                                noise::token_exponential(key, token)),
            token, logit};
  }

  TOKENDRAW_DEVICE static Contender best_of(Contender own) {
    return reduce(own, [](Contender left, Contender right) { return better(left, right); });
  }

  // Single precision only rules tokens out, with room to spare. Those left are scored by the code
  // that every back end shares. A noise of -log(1 - u) is at least u.
  TOKENDRAW_DEVICE Contender race(std::uint64_t key, float floor, Contender leader) const {
    const auto log2_lead = [&] {
      return static_cast<float>(leader.score * kernels::kLog2E) - 0x1p-6f;
    };
    const auto least_noise = [](std::uint64_t tile_bits) {
      return static_cast<float>(noise::to_uniform(tile_bits)) / kTileSize;
    };
    const auto may_win = [&](std::uint32_t tile) {
      const float max = row_.maxima[tile];
      return max >= floor &&
             weights_.log2(max) >= log2_lead() + log2f(least_noise(noise::bits(key, tile)));
    };
    open_tiles(row_, may_win, [&](const Strip& strip) {
      const std::uint64_t tile_bits = noise::bits(key, strip.first / kTileSize);
      const float tile_noise = least_noise(tile_bits);
      const float needed = log2_lead() + log2f(tile_noise);
      std::uint32_t survivors = 0;
      TOKENDRAW_UNROLL
      for (std::uint32_t i = 0; i < Strip::kSize; ++i) {
        const float logit = strip.logits[i];
        survivors |= std::uint32_t{logit >= floor && weights_.log2(logit) >= needed} << i;
      }
      // Read again from the cache, because registers cannot be indexed.
      while (survivors != 0) {
        const std::uint32_t i = bit_width(survivors) - 1;
        survivors ^= 1u << i;
        const std::uint32_t token = strip.token(i);
        const float logit = row_.logit(token);
        const auto uniform = static_cast<float>(noise::token_uniform(key, tile_bits, token));
        if (weights_.log2(logit) < log2_lead() + log2f(tile_noise + uniform)) continue;
        leader = better(leader, score(key, static_cast<TokenId>(token), logit));
      }
    });
    return best_of(leader);
  }

  const Row& row_;
  const Filters& filters_;
  Weights weights_;
  float floor_;
  bool top_p_pending_;                   // Whether floor_ has yet to take top-p into account.
  std::uint32_t count_ = kListSize + 1;  // Of the candidate list, if the tokens fit it.
};

}  // namespace tokendraw::cuda
