#include <algorithm>

#include "llama/import/decoder.h"

namespace tokendraw::llama {
namespace {

constexpr std::int64_t kMaxHeadSize = 4096;

std::int64_t size_or(const JsonValue& value, std::int64_t fallback) {
  return value ? value.integer(1, kMaxWidth) : fallback;
}

void read_sizes(const TextModel& text, Decoder& decoder) {
  const JsonValue& config = text.config;
  decoder.layers = config["num_hidden_layers"].integer(1, kMaxLayers);
  decoder.width = config["hidden_size"].integer(1, kMaxWidth);
  decoder.inner =
      config[text.family.has(dense_hybrid) ? "shared_intermediate_size" : "intermediate_size"]
          .integer(1, kMaxWidth);
  decoder.heads = config["num_attention_heads"].integer(1, decoder.width);
  decoder.kv_heads = size_or(config["num_key_value_heads"], decoder.heads);
  decoder.head_size = size_or(config["head_dim"], decoder.width / decoder.heads);
  if (decoder.heads % decoder.kv_heads != 0) {
    config["num_key_value_heads"].fail("must divide num_attention_heads");
  }
  if (decoder.head_size % 2 != 0 || decoder.head_size > kMaxHeadSize) {
    config["head_dim"].fail("must be even and at most 4096, not " +
                            std::to_string(decoder.head_size));
  }
}

void require_dense(const JsonValue& config, std::int64_t layers) {
  if (config["num_local_experts"].integer(0, kMaxWidth) != 0) {
    config["num_local_experts"].refuse("0");
  }
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const JsonValue type = config["layer_types"].at(layer);
    // A layer that is not listed is a Mamba layer.
    if (type.text_or("") != "attention" && type.text_or("") != "full_attention") {
      type.refuse("attention");
    }
  }
}

bool rotates(const TextModel& text, std::int64_t layer) {
  const JsonValue& config = text.config;
  if (text.family.has(dense_hybrid)) return config["position_embedding_type"].text_or("") == "rope";
  if (!text.family.has(no_rope_layers)) return true;
  // Despite its name, the list has 1 for a layer with RoPE.
  if (config["no_rope_layers"]) return config["no_rope_layers"].at(layer).integer(0, 1) == 1;
  return (layer + 1) % config["no_rope_layer_interval"].integer(1, kMaxWidth) != 0;
}

bool slides(const TextModel& text, std::int64_t layer) {
  const JsonValue& config = text.config;
  const Windows windows = text.family.windows;
  if (windows == Windows::none) return false;
  if (windows != Windows::between_full && !config["sliding_window"]) return false;
  const auto is_asked = [&] { return config["use_sliding_window"].flag_or(false); };
  if (windows == Windows::upper_layers && !is_asked()) return false;
  if (config["layer_types"]) {
    const JsonValue type = config["layer_types"].at(layer);
    type.require_one_of({"full_attention", "sliding_attention"});
    return type.text() == "sliding_attention";
  }
  switch (windows) {
    case Windows::upper_layers:
      return layer >= config["max_window_layers"].integer(0, kMaxWidth);
    case Windows::unrotated_layers:
      return is_asked() && !rotates(text, layer);
    case Windows::between_full:
      return (layer + 1) % config["sliding_window_pattern"].integer(1, kMaxWidth) != 0;
    default:
      return true;
  }
}

}  // namespace

Decoder read_decoder(const TextModel& text) {
  const JsonValue& config = text.config;
  const Family& family = text.family;
  Decoder decoder;
  read_sizes(text, decoder);
  if (family.has(dense_hybrid)) require_dense(config, decoder.layers);
  if (family.has(gemma_layers)) {
    config["hidden_activation"].require_one_of({"gelu_pytorch_tanh", "gelu_new", "gelu_fast"});
    config["use_bidirectional_attention"].require_flag(false);
  } else {
    config["hidden_act"].require_one_of({"silu", "swish"});
  }
  decoder.has_out_bias = family.has(attention_bias) && config["attention_bias"].flag_or(false);
  decoder.has_qkv_bias = decoder.has_out_bias || family.has(qkv_bias);
  decoder.has_mlp_bias = family.has(mlp_bias) && config["mlp_bias"].flag_or(false);
  decoder.rope = read_rope(text, decoder.head_size);
  for (std::int64_t layer = 0; layer < decoder.layers; ++layer) {
    decoder.rotates.push_back(rotates(text, layer) ? 1 : 0);
    decoder.slides.push_back(slides(text, layer) ? 1 : 0);
  }
  if (std::ranges::count(decoder.slides, 1) > 0) {
    decoder.window = config["sliding_window"].integer(2, kMaxPositions);
  }
  return decoder;
}

}  // namespace tokendraw::llama
