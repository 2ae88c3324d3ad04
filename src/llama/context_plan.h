// Turns LoadOptions into numbers: the sizes of the KV cache and of a batch, and the threads, from
// what the model needs and the machine has.
#pragma once

#include <llama.h>

#include "llama/weights.h"
#include "tokendraw/load.h"

namespace tokendraw::llama {

struct ContextPlan {
  ModelLimits limits;
  llama_context_params params;  // Of the first context, whose cache is small.
  std::size_t token_bytes = 0;  // Of keys and values.
  std::size_t host_weight_bytes = 0;
  std::size_t parking_bytes = 0;  // The most that parked prefixes may take.
  bool tiles_attention = false;   // See passes.h.
  RopeFactors rope = RopeFactors::fixed;
  std::string summary;
};

// Chooses what the options leave open. Throws std::runtime_error if one is out of range, or if the
// model's cache cannot be shared and truncated.
ContextPlan plan_context(const llama_model* model, RopeFactors rope, const LoadOptions& options);

}  // namespace tokendraw::llama
