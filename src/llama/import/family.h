// The families of checkpoints that we import, one row each.
#pragma once

#include <string_view>

#include "llama/import/json_value.h"

namespace tokendraw::llama {

// What a family's layers have beyond Llama's, and which settings transformers reads for it.
enum Trait : unsigned {
  qkv_bias = 1 << 0,             // Queries, keys and values always have a bias.
  attention_bias = 1 << 1,       // The setting of this name.
  mlp_bias = 1 << 2,             // Likewise.
  head_norms = 1 << 3,           // Each head's queries and keys are normalized.
  fused_matrices = 1 << 4,       // qkv_proj and gate_up_proj.
  partial_rotary = 1 << 5,       // The setting partial_rotary_factor.
  yarn_means_longrope = 1 << 6,  // As in the first configs of Phi-3.
  no_rope_layers = 1 << 7,       // The setting of this name.
  multipliers = 1 << 8,          // Of the embeddings, residuals, attention and logits.
  dense_hybrid = 1 << 9,         // A config with room for Mamba layers and experts, that has none.
  gemma_layers = 1 << 10,        // Four norms that scale by 1 + w, GELU, and a RoPE for windows.
  may_overflow_f16 = 1 << 11,    // See choose_type().
};

// Which layers have a sliding window, unless the config lists layer_types.
enum class Windows {
  none,
  all,
  upper_layers,      // Under use_sliding_window, those from max_window_layers on.
  unrotated_layers,  // Under use_sliding_window, those without RoPE.
  between_full,      // All but the last of each sliding_window_pattern layers.
};

struct Family {
  std::string_view model_type;
  std::string_view architecture;  // libllama's.
  unsigned traits = 0;
  Windows windows = Windows::none;
  std::string_view tokenizer = "TokenizersBackend";  // Its class, if the checkpoint names none.
  bool forces_tokenizer = false;                     // Or whatever it names.
  std::string_view defaults = "{}";  // As JSON, transformers' values for the keys left out.

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

// The language model's part of a config.json.
struct TextModel {
  const Family& family;
  JsonValue config;  // With the family's defaults.
  bool is_multimodal = false;
};

// Throws std::runtime_error for a model_type that has no row.
TextModel find_text_model(const JsonValue& config);

}  // namespace tokendraw::llama
