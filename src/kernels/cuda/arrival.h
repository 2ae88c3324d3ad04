// How the blocks of a row find the last of them, which finishes the row. No block ever waits for
// another.
//
// Each adds a share to the row's counter. The shares of one launch sum to 0, and no fewer of them
// do. So whoever brings the counter back to 0 is last, and nothing has to reset it. Shares scale
// with the call's tag, so two calls that overlap in one workspace cannot complete each other's
// rows, and leave 0 behind. They also scale with a large odd number, so that a sum of shares can be
// told from whatever else a workspace may hold.
#pragma once

#include "kernels/cuda/block.h"

namespace tokendraw::cuda {

// The tiles of a row that fall to this block.
struct Part {
  std::uint32_t row;
  std::uint32_t first_tile;
  std::uint32_t end_tile;
};

TOKENDRAW_DEVICE Part own_part(const Plan& plan) {
  const std::uint32_t first = block_index() % plan.blocks_per_row * plan.tiles_per_block;
  return {block_index() / plan.blocks_per_row, first,
          lesser(plan.tiles, first + plan.tiles_per_block)};
}

inline constexpr std::uint64_t kShareUnit = noise::kStep;

// True of one in 2^32 other values.
TOKENDRAW_DEVICE bool is_sum_of_shares(std::uint64_t counter) {
  constexpr std::uint64_t kInverse = 0xf1de83e19937733d;
  static_assert(kShareUnit * kInverse == 1);
  return (counter * kInverse + (std::uint64_t{1} << 31)) >> 32 == 0;
}

// Every block of a row must call it, whatever it found, or the counter is left short. The last sees
// all that the others wrote: their barrier comes before their release, and its acquire before its
// barrier.
TOKENDRAW_DEVICE bool arrives_last(const Plan& plan, const Part& part) {
  sync_block();
  if (plan.blocks_per_row == 1) return true;
  if (thread_index() == 0) {
    std::uint64_t& counter = plan.arrivals[part.row];
    const std::uint64_t weight = part.first_tile == 0 ? 1 - std::uint64_t{plan.blocks_per_row} : 1;
    const std::uint64_t share = weight * (plan.tag >> 16 | 1) * kShareUnit;
    std::uint64_t seen = add_in_order(counter, share) + share;
    if (!is_sum_of_shares(seen)) {
      // One block clears the garbage, and with it the shares of all who saw it. They add again.
      do {
        const std::uint64_t old = compare_and_swap(counter, seen, 0);
        seen = old == seen ? 0 : old;
      } while (!is_sum_of_shares(seen));
      seen = add_in_order(counter, share) + share;
    }
    shared().is_last = seen == 0;
  }
  sync_block();
  return shared().is_last;
}

}  // namespace tokendraw::cuda
