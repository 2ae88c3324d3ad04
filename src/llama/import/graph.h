// Which of libllama's architectures computes an imported model, and what each of them can do.
#pragma once

#include <string_view>

#include "llama/import/decoder.h"

namespace tokendraw::llama {

// What not all of libllama's architectures can compute.
enum Ability : unsigned {
  can_slide = 1 << 0,
  can_skip_rope = 1 << 1,    // In any layers.
  can_rotate_part = 1 << 2,  // Of a head.
  can_divide_frequencies = 1 << 3,
  can_longrope = 1 << 4,
  can_add_biases = 1 << 5,  // To attention's output and in the MLP.
  can_size_heads = 1 << 6,  // So that together they are not as wide as the model.
};

// One of libllama's architectures.
struct Graph {
  std::string_view name;
  unsigned abilities = 0;
  bool rotates_pairs = false;  // Else it rotates a head's halves, as transformers does.
  bool fuses_matrices = false;
  bool has_multipliers = false;
  bool has_sinks = false;
  bool is_step = false;  // See kWindowedQwen3Graph.

  bool can(Ability ability) const { return (abilities & ability) != 0; }
};

// The family's own architecture, or where that falls short a more general one. Throws
// std::runtime_error, which names the field, if neither will do. The result may still lack a window
// that the model has, and then holds only within that window.
const Graph& choose_graph(const TextModel& text, const Decoder& decoder);

}  // namespace tokendraw::llama
