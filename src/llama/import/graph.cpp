#include "llama/import/graph.h"

#include <algorithm>
#include <array>

namespace tokendraw::llama {
namespace {

constexpr unsigned kLlamaAbilities =
    can_divide_frequencies | can_longrope | can_add_biases | can_size_heads;

constexpr std::array kGraphs{
    Graph{.name = "llama", .abilities = kLlamaAbilities, .rotates_pairs = true},
    Graph{.name = "qwen2"},
    Graph{.name = "qwen3", .abilities = can_size_heads},
    Graph{.name = "gemma3", .abilities = can_slide | can_size_heads},
    Graph{.name = "phi3", .abilities = can_rotate_part | can_longrope, .fuses_matrices = true},
    Graph{.name = "smollm3", .abilities = can_size_heads, .rotates_pairs = true},
    Graph{.name = "granite",
          .abilities = kLlamaAbilities,
          .rotates_pairs = true,
          .has_multipliers = true},
};

// With neutral multipliers and sinks, this is Llama with a window and RoPE in any layers.
constexpr Graph kGeneralGraph{.name = "granite_swa",
                              .abilities = kLlamaAbilities | can_slide | can_skip_rope,
                              .rotates_pairs = true,
                              .has_multipliers = true,
                              .has_sinks = true};

// With no experts and no gates, this is Qwen3 with a window, as long as RoPE is not scaled. It
// halves the rotary dimensions of full layers, and cannot tie the output layer to the embeddings.
constexpr Graph kWindowedQwen3Graph{
    .name = "step35", .abilities = can_slide | can_size_heads, .is_step = true};

// libllama's SmolLM3 leaves RoPE out of every fourth layer, and its Granite out of all or none.
bool has_usual_rope_layers(const Family& family, const Decoder& decoder) {
  for (std::int64_t layer = 0; family.has(no_rope_layers) && layer < decoder.layers; ++layer) {
    if ((decoder.rotates[layer] == 1) == (layer % 4 == 3)) return false;
  }
  return true;
}

}  // namespace

const Graph& choose_graph(const TextModel& text, const Decoder& decoder) {
  const JsonValue& config = text.config;
  const Rope& rope = decoder.rope;
  struct Need {
    Ability ability;
    bool is_needed;
    JsonValue field;
  };
  const std::array<Need, 7> needs{{
      {can_skip_rope, !has_usual_rope_layers(text.family, decoder), config["no_rope_layers"]},
      {can_rotate_part, rope.dimensions != decoder.head_size, config["partial_rotary_factor"]},
      {can_divide_frequencies, rope.type == "llama3", rope.type_field},
      {can_longrope, rope.type == "longrope", rope.type_field},
      {can_add_biases, decoder.has_out_bias, config["attention_bias"]},
      {can_add_biases, decoder.has_mlp_bias, config["mlp_bias"]},
      {can_size_heads, decoder.heads * decoder.head_size != decoder.width, config["head_dim"]},
  }};
  const auto first_unmet = [&](const Graph& graph) {
    return std::ranges::find_if(
        needs, [&](const Need& need) { return need.is_needed && !graph.can(need.ability); });
  };
  const Graph& own = *std::ranges::find(kGraphs, text.family.architecture, &Graph::name);
  const bool lacks_window =
      decoder.window != 0 && decoder.window < rope.context && !own.can(can_slide);
  const auto* unmet = first_unmet(own);
  if (unmet == needs.end() && !lacks_window) return own;
  if (!text.family.has(head_norms) && first_unmet(kGeneralGraph) == needs.end()) {
    return kGeneralGraph;
  }
  if (unmet != needs.end()) unmet->field.refuse();
  return text.family.has(head_norms) && rope.type == "default" ? kWindowedQwen3Graph : own;
}

}  // namespace tokendraw::llama
