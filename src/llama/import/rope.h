// A model's rotary position embedding (RoPE) and its scaling, from config.json to GGUF.
#pragma once

#include <string>
#include <vector>

#include "llama/import/architecture.h"
#include "llama/import/family.h"

namespace tokendraw::llama {

struct Rope {
  JsonValue type_field;  // For errors.
  std::string type;      // default, linear, llama3, yarn or longrope.
  double base = 0;
  double window_base = 0;  // If not 0, that of sliding layers, which are never scaled.
  std::int64_t dimensions = 0;
  std::int64_t context = 0;
  std::int64_t original_context = 0;
  double factor = 1;
  double magnitude = 1;  // Multiplies queries and keys, beyond what libllama's YaRN does.
  double beta_fast = 0;  // Where YaRN's ramp starts and ends.
  double beta_slow = 0;
  std::map<std::string, std::vector<float>> divisors;  // Of the frequencies, by tensor.
};

// Reads rope_parameters, or transformers 4's rope_scaling and rope_theta.
Rope read_rope(const TextModel& text, std::int64_t head_size);

// `keys` is the start of the architecture's keys, such as "llama.".
void write_rope(const Rope& rope, const std::string& keys, Architecture& model);

}  // namespace tokendraw::llama
