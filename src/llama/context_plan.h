// Turns LoadOptions into numbers: the sizes of the KV cache and of a batch, and the threads, from
// what the model needs and the machine has.
#pragma once

#include <llama.h>

#include "llama/cache_layout.h"
#include "llama/weights.h"
#include "tokendraw/load.h"

namespace tokendraw::llama {

struct ContextPlan {
  ModelLimits limits;
  llama_context_params params;  // Of the first context, whose cache is small.
  std::size_t most_cells = 0;   // That it may grow to.
  CacheLayout layout;           // Only estimated, if the model forgets nothing.
  std::size_t host_weight_bytes = 0;
  std::size_t parking_bytes = 0;     // The most that parked prefixes may take.
  bool tiles_attention = false;      // See passes.h.
  bool pads_tiles = false;           // Likewise.
  std::size_t weights_per_lane = 0;  // Likewise.
  RopeFactors rope = RopeFactors::fixed;
  std::string summary;
};

// Chooses what the options leave open. Throws std::runtime_error if one is out of range, or if the
// model does not write text from left to right.
ContextPlan plan_context(llama_model* model, RopeFactors rope, const LoadOptions& options);

}  // namespace tokendraw::llama
