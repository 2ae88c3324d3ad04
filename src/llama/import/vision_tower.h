// The half of a vision-language checkpoint that libmtmd runs, and calls the projector.
#pragma once

#include "llama/import/architecture.h"
#include "llama/import/checkpoint.h"

namespace tokendraw::llama {

// Whether it is of SmolVLM or Idefics3, whose towers we import.
bool has_vision_tower(const Checkpoint& checkpoint);

// Throws std::runtime_error, which names the field, unless libmtmd computes this tower.
Architecture read_vision_tower(const Checkpoint& checkpoint);

}  // namespace tokendraw::llama
