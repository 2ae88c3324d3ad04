#include "llama/import/architecture.h"

#include <stdexcept>

#include "llama/import/decoder.h"

namespace tokendraw::llama {
namespace {

void read_gpt2(const JsonValue& config, Architecture& model) {
  config["activation_function"].require_one_of({"gelu_new", "gelu_fast", "gelu_pytorch_tanh"});
  config["scale_attn_weights"].require_flag(true);
  config["scale_attn_by_inverse_layer_idx"].require_flag(false);
  config["add_cross_attention"].require_flag(false);
  const std::int64_t layers = config["n_layer"].integer(1, kMaxLayers);
  const std::int64_t width = config["n_embd"].integer(1, kMaxWidth);
  const std::int64_t inner =
      config["n_inner"] ? config["n_inner"].integer(1, kMaxWidth) : 4 * width;
  const std::int64_t heads = config["n_head"].integer(1, width);
  const std::int64_t positions = config["n_positions"].integer(1, kMaxWidth);
  if (width % heads != 0) config["n_head"].fail("must divide n_embd");

  Metadata& metadata = model.metadata;
  metadata.set_text("general.architecture", "gpt2");
  metadata.set_count("gpt2.context_length", positions);
  metadata.set_count("gpt2.block_count", layers);
  metadata.set_count("gpt2.embedding_length", width);
  metadata.set_count("gpt2.feed_forward_length", inner);
  metadata.set_count("gpt2.attention.head_count", heads);
  metadata.set_float("gpt2.attention.layer_norm_epsilon",
                     config["layer_norm_epsilon"].positive_or(1e-5));

  model.prefix = "transformer.";
  model.add({"wte", "token_embd", {model.vocab_size, width}});
  model.add(
      {.source = "wpe", .target = "position_embd", .shape = {positions, width}, .stays_f32 = true});
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    // GPT-2 keeps its matrices as [inputs, outputs].
    const auto add = [&](const char* source, const char* target, const TensorShape& shape) {
      const std::string index = std::to_string(layer) + ".";
      model.add({"h." + index + source, "blk." + index + target, shape, shape.size() == 2}, true);
    };
    add("ln_1", "attn_norm", {width});
    add("attn.c_attn", "attn_qkv", {width, 3 * width});
    add("attn.c_proj", "attn_output", {width, width});
    add("ln_2", "ffn_norm", {width});
    add("mlp.c_fc", "ffn_up", {width, inner});
    add("mlp.c_proj", "ffn_down", {inner, width});
  }
  model.add({"ln_f", "output_norm", {width}}, true);
}

// A class such as Qwen3ForTokenClassification was trained for another output layer.
void require_language_model(const JsonValue& name) {
  const std::string text = name.text_or("");
  if (text.find("For") != text.npos && text.find("ForCausalLM") == text.npos &&
      !text.ends_with("ForConditionalGeneration")) {
    name.refuse("causal language models");
  }
}

Architecture read_model(const JsonValue& config) {
  const TextModel text = find_text_model(config);
  for (const JsonValue& quantization :
       {config["quantization_config"], text.config["quantization_config"]}) {
    if (!quantization) continue;
    (quantization["quant_method"] ? quantization["quant_method"] : quantization)
        .refuse("unquantised checkpoints, which dtype can make smaller");
  }
  Architecture model;
  model.vocab_size = text.config["vocab_size"].integer(1, kMaxWidth);
  model.tied_embeddings =
      config.with_defaults(text.family.defaults)["tie_word_embeddings"].flag_or(text.is_multimodal);
  model.guards_f16 = text.family.has(may_overflow_f16);
  if (text.family.architecture == "gpt2") {
    read_gpt2(text.config, model);
  } else {
    write_decoder(text, read_decoder(text), model);
  }
  model.add({"lm_head", "output", model.tensors.front().shape});
  return model;
}

}  // namespace

void TensorRule::read(std::int64_t first, std::span<float> values) const {
  stored.read(first_row * shape.back() + first, values);
  if (offset == 0 && scale == 1) return;
  for (float& value : values) value = (value + offset) * scale;
}

void Architecture::add(const TensorRule& layer, bool has_bias) {
  TensorRule& weight = tensors.emplace_back(layer);
  weight.source += ".weight";
  weight.target += ".weight";
  if (!has_bias) return;
  const std::int64_t outputs = layer.transposed ? layer.shape[1] : layer.shape[0];
  tensors.push_back(
      {layer.source + ".bias", layer.target + ".bias", {outputs}, false, layer.rotary_head});
}

Architecture read_architecture(const JsonValue& config) {
  Architecture model;
  try {
    model = read_model(config);
  } catch (const Unsupported& error) {
    throw std::runtime_error(std::string(error.what()) +
                             ". A GGUF file of this model may run: name it by its path, or on the "
                             "hub as OWNER/MODEL-GGUF:Q4_K_M");
  }
  require_language_model(config["architectures"].at(0));
  return model;
}

}  // namespace tokendraw::llama
