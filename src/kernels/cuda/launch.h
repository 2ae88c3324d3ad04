#pragma once

#include <cstdint>

#include "kernels/noise.h"
#include "kernels/row_math.h"
#include "tokendraw/cuda.h"

#ifndef TOKENDRAW_CUDA_THREADS
#define TOKENDRAW_CUDA_THREADS 256
#endif

// What the host hands to the kernels.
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

struct SampleJob {
  SampleBatch batch;
  Plan plan;
};

struct CandidateJob {
  CandidateBatch batch;
  Plan plan;
  Shift* shifts = nullptr;  // [rows]
};

// Follows a SampleJob that has drawn every row.
struct DraftJob {
  DraftBatch batch;
  TokenId* tokens = nullptr;    // [rows]
  RowStatus* status = nullptr;  // [rows]
  float* probs = nullptr;       // [rows][vocab_size], with draft_probs.
  bool* is_refused = nullptr;   // [rows], with draft_probs: they are not a distribution.
};

void enqueue(const SampleJob& job, void* stream);
void enqueue(const CandidateJob& job, void* stream);
void enqueue(const DraftJob& job, void* stream);

}  // namespace tokendraw::cuda
