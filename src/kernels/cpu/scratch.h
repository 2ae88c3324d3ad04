// The memory that a thread reuses from row to row, so that a draw never allocates.
//
//   the caller's logits   | block 0: 128 | block 1: 128 | block 2: 128 | tail |
//   maxima                |     3.1      |     9.4      |     0.2      | 1.7  | -inf padding
//   first_edit            |      -1      |      0       |      -1      |  1   |
//   next_edit             [ 2, -1, -1 ]      edits 0 and 2 are in block 1, and edit 1 in the tail
//   first_penalty         |      0       |      0       |      4       |  5   | 5
//                                            block 1 has offsets 0 to 3, and block 2 offset 4
#pragma once

#include <hwy/aligned_allocator.h>

#include <bit>
#include <cstdint>
#include <new>

#include "kernels/noise.h"

namespace tokendraw::kernels {

inline constexpr std::size_t kBlockSize = noise::kBlockSize;

// The widest vector in use. Buffers have this much room past their end, so no loop needs a tail.
inline constexpr std::size_t kMaxLanes = 16;

constexpr std::size_t block_count(std::size_t vocab_size) {
  return (vocab_size + kBlockSize - 1) / kBlockSize;
}

// Aligned memory that only grows, and is not cleared.
template <typename T>
class Buffer {
 public:
  void reserve(std::size_t size) {
    if (data_ && size <= capacity_) return;
    data_ = hwy::AllocateAligned<T>(size + kMaxLanes);
    if (!data_) throw std::bad_alloc();
    capacity_ = size;
  }

  T* data() const { return data_.get(); }

 private:
  hwy::AlignedFreeUniquePtr<T[]> data_;
  std::size_t capacity_ = 0;
};

// What a Row knows about its blocks.
struct RowIndex {
  Buffer<float> maxima;                 // For each block, after its edits.
  Buffer<std::int32_t> first_edit;      // For each block, the head of its list of edits; or -1.
  Buffer<std::int32_t> next_edit;       // For each edit, the next in its block; or -1.
  Buffer<std::uint32_t> first_penalty;  // For each block and one more, its first offset.
  Buffer<float> is_stale;               // Above 0 if an edit may have changed the block's maximum.
  Buffer<std::int32_t> listed_blocks;   // The result of the last Row::list_blocks().
};

// One thread's memory.
struct Scratch {
  RowIndex edited;       // Of the row that is drawn from.
  RowIndex raw;          // Of the same row without edits, for raw logprobs.
  Buffer<float> values;  // The logits among which a threshold is sought.
  Buffer<float> bounds;  // For each block, the best score that it could hold in a race.

  void reserve(std::size_t vocab_size, std::size_t edits) {
    const std::size_t blocks = block_count(vocab_size);
    for (RowIndex* index : {&edited, &raw}) {
      index->maxima.reserve(blocks);
      index->listed_blocks.reserve(blocks);
    }
    edited.first_edit.reserve(blocks);
    edited.first_penalty.reserve(blocks);
    edited.is_stale.reserve(blocks);
    edited.next_edit.reserve(std::bit_ceil(edits));  // Lists grow by one edit a step.
    values.reserve(blocks * kBlockSize);
    bounds.reserve(blocks);
  }
};

}  // namespace tokendraw::kernels
