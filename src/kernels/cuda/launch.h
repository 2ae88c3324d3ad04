// What the host hands to the CUDA kernels: the caller's batch, and a Plan that splits its rows over
// thread blocks and lays out the workspace. A tile is 128 tokens.
//
//             block 0         block 1         block 2
//   row 0   | tile tile tile | tile tile tile | tile |    Each block scans its tiles, then counts
//             block 3         block 4         block 5     itself in arrivals[row]. The last to
//   row 1   | tile tile tile | tile tile tile | tile |    arrive draws the row, so none waits.
//
//   workspace   | arrivals | summaries      | edited rows     | what the call adds |
//                 8 KiB      4 floats a tile  if there are      shifts for beams, or
//                                             edits             each draft row's draw
#pragma once

#include <cstdint>

#include "kernels/noise.h"
#include "kernels/row_math.h"
#include "tokendraw/cuda.h"

#ifndef TOKENDRAW_CUDA_THREADS
#define TOKENDRAW_CUDA_THREADS 256
#endif

namespace tokendraw::cuda {

using kernels::Shift;

inline constexpr std::uint32_t kThreads = TOKENDRAW_CUDA_THREADS;
inline constexpr std::uint32_t kWarpSize = 32;
inline constexpr std::uint32_t kWarps = kThreads / kWarpSize;
static_assert(kWarps >= 2 && (kThreads & (kThreads - 1)) == 0);

// Here a block is a thread block, and the noise's block of tokens is a tile. A team of eight lanes
// reads a tile.
inline constexpr std::uint32_t kTileSize = noise::kBlockSize;
inline constexpr std::uint32_t kTeamSize = 8;
inline constexpr std::uint32_t kTeams = kThreads / kTeamSize;

// How rows are split over blocks, and the parts of the workspace.
struct Plan {
  std::uint32_t tiles = 0;
  std::uint32_t tiles_per_block = 0;
  std::uint32_t blocks_per_row = 0;
  std::uint32_t blocks = 0;
  std::uint32_t* arrivals = nullptr;  // [rows], if rows are split. Zero between launches.
  float* summaries = nullptr;         // [rows][edited, raw][maxima, sums][tiles]
  float* edited = nullptr;            // [rows][tiles * kTileSize], if there are edits.
};

struct SampleArgs {
  SampleBatch batch;
  Plan plan;
};

struct CandidateArgs {
  CandidateBatch batch;
  Plan plan;
  Shift* shifts = nullptr;  // [rows]
};

// Follows a SampleArgs that has drawn every row.
struct DraftArgs {
  DraftBatch batch;
  TokenId* tokens = nullptr;      // [rows]
  RowStatus* status = nullptr;    // [rows]
  float* probs = nullptr;         // [rows][vocab_size], with draft_probs.
  bool* has_bad_probs = nullptr;  // [rows], with draft_probs: they are not a distribution.
};

void enqueue(const SampleArgs& args, void* stream);
void enqueue(const CandidateArgs& args, void* stream);
void enqueue(const DraftArgs& args, void* stream);

}  // namespace tokendraw::cuda
