// What the host hands to the CUDA kernels: the caller's batch, and a Plan that splits its rows over
// thread blocks and lays out the workspace. A tile is 128 tokens.
//
//             block 0         block 1         block 2
//   row 0   | tile tile tile | tile tile tile | tile |    Each block scans its tiles, then counts
//             block 3         block 4         block 5     itself in arrivals[row]. The last to
//   row 1   | tile tile tile | tile tile tile | tile |    arrive draws the row, so none waits.
//
//   workspace   | arrivals | summaries | patches          | what the call adds               |
//                 8 KiB      3 numbers   if there are       shifts for beams, what each draw
//                            a tile      TokenEdits         kept, the sums of a draft check
#pragma once

#include <cstdint>

#include "kernels/band_math.h"
#include "kernels/noise.h"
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

// A tile's summary is its maximum, its sum and its seal.
inline constexpr std::uint32_t kSummarySize = 3;

// How rows are split over blocks, and the parts of the workspace.
struct Plan {
  std::uint32_t tiles = 0;
  std::uint32_t tiles_per_block = 0;
  std::uint32_t blocks_per_row = 0;
  std::uint32_t blocks = 0;
  std::uint32_t views = 1;  // 2 if the unedited row has summaries of its own.
  std::uint32_t tag = 0;    // Tells this call from another that is wrongly in the same workspace.

  std::uint64_t* arrivals = nullptr;  // [rows], if rows are split. See arrival.h.
  float* summaries = nullptr;         // [rows][views][maxima, sums, seals][tiles]
  std::uint32_t* patched = nullptr;   // [rows][tiles * kTileSize / 32]. See Editor.
  float* patches = nullptr;           // [rows][tiles * kTileSize]

  // As in a DraftBatch, if the rows are those of one.
  const TokenId* draft = nullptr;
  std::uint32_t draft_length = 0;
  bool by_sequence = false;
};

// What a draw was made from. By default it is nothing.
struct Kept {
  TokenId only = -1;  // The one token of a greedy row.
  float floor = kernels::kInfinity;
  kernels::Band band;  // As Row::band.
  float max = 0;
  double temperature = 1;
  double total = 1;  // Of the weights that reach the floor.
};

struct SampleArgs {
  SampleBatch batch;
  Plan plan;
  Kept* kept = nullptr;  // [rows], if a later launch needs their probabilities.
};

struct CandidateArgs {
  CandidateBatch batch;
  Plan plan;
  Shift* shifts = nullptr;  // [rows]
};

// What the rejection test made of a draft token.
struct Verdict {
  bool has_bad_probs = false;  // The draft's are not a distribution.
  bool is_rejected = false;
  double scale = 1;    // The sum of the target's probabilities over that of the draft's.
  double uniform = 0;  // Chooses from the residual.
};

// Follows a SampleArgs that has drawn every row.
struct DraftArgs {
  DraftBatch batch;
  Plan plan;
  TokenId* tokens = nullptr;    // [rows]
  RowStatus* status = nullptr;  // [rows]

  // With draft_probs.
  const Kept* kept = nullptr;   // [rows]
  Verdict* verdicts = nullptr;  // [rows]
  double* tile_sums = nullptr;  // [rows][2][tiles]
};

void enqueue(const SampleArgs& args, void* stream);
void enqueue(const CandidateArgs& args, void* stream);
void enqueue(const DraftArgs& args, void* stream);

}  // namespace tokendraw::cuda
