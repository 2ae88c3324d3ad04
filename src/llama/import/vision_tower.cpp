#include "llama/import/vision_tower.h"

#include <array>
#include <cmath>

#include "llama/import/family.h"

namespace tokendraw::llama {
namespace {

// transformers' values for the keys left out.
constexpr std::string_view kTowerDefaults = R"({
    "hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12,
    "num_attention_heads": 16, "num_channels": 3, "image_size": 224, "patch_size": 32})";
constexpr std::string_view kProcessorDefaults = R"({
    "size": {"longest_edge": 1456}, "max_image_size": {"longest_edge": 364},
    "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]})";

constexpr std::int64_t kMaxImageSide = 4096;  // As transformers scales no picture further.

JsonValue read_processor(const Checkpoint& checkpoint) {
  const JsonValue nested = checkpoint.optional_json("processor_config.json")["image_processor"];
  return (nested ? nested : checkpoint.json("preprocessor_config.json"))
      .with_defaults(kProcessorDefaults);
}

void write_preprocessing(const JsonValue& processor, std::int64_t tile, Metadata& metadata) {
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"})
    processor[step].require_flag(true);
  if (std::abs(processor["rescale_factor"].positive_or(1.0 / 255) * 255 - 1) > 1e-6) {
    processor["rescale_factor"].refuse("1 / 255");
  }
  processor["max_image_size"]["longest_edge"].integer(tile, tile);
  const std::int64_t side = processor["size"]["longest_edge"].integer(1, kMaxImageSide);
  metadata.set_count("clip.vision.preproc_image_size",
                     processor["do_image_splitting"].flag_or(true) ? std::max(side, tile) : tile);
  for (const std::string key : {"image_mean", "image_std"}) {
    std::array<float, 3> values{};
    for (std::size_t i = 0; i < values.size(); ++i) {
      const JsonValue value = processor[key].is_array() ? processor[key].at(i) : processor[key];
      values[i] = static_cast<float>(key == "image_std" ? value.positive() : value.number());
    }
    gguf_set_arr_data(metadata.get(), ("clip.vision." + key).c_str(), GGUF_TYPE_FLOAT32,
                      values.data(), values.size());
  }
}

}  // namespace

bool has_vision_tower(const Checkpoint& checkpoint) {
  const std::string type = checkpoint.json("config.json")["model_type"].text_or("");
  return type == "idefics3" || type == "smolvlm";
}

Architecture read_vision_tower(const Checkpoint& checkpoint) {
  const JsonValue config = checkpoint.json("config.json");
  const JsonValue tower = config["vision_config"].with_defaults(kTowerDefaults);
  tower["hidden_act"].require_one_of({"gelu_pytorch_tanh", "gelu_new", "gelu_fast"});
  const std::int64_t channels = tower["num_channels"].integer(3, 3);
  const std::int64_t layers = tower["num_hidden_layers"].integer(1, kMaxLayers);
  const std::int64_t width = tower["hidden_size"].integer(1, kMaxWidth);
  const std::int64_t inner = tower["intermediate_size"].integer(1, kMaxWidth);
  const std::int64_t heads = tower["num_attention_heads"].integer(1, width);
  const std::int64_t tile = tower["image_size"].integer(1, kMaxImageSide);
  const std::int64_t patch = tower["patch_size"].integer(1, tile);
  const std::int64_t patches = tile / patch;
  const std::int64_t scale =
      config["scale_factor"] ? config["scale_factor"].integer(1, patches) : 2;
  const std::int64_t text_width =
      find_text_model(config).config["hidden_size"].integer(1, kMaxWidth);
  if (width % heads != 0) tower["num_attention_heads"].fail("must divide hidden_size");
  if (patches % scale != 0) config["scale_factor"].fail("must divide the patches along a side");

  Architecture model;
  model.prefix = "model.";
  Metadata& metadata = model.metadata;
  metadata.set_text("general.architecture", "clip");
  metadata.set_text("clip.projector_type", "idefics3");
  metadata.set_flag("clip.has_vision_encoder", true);
  metadata.set_flag("clip.use_gelu", true);
  for (const auto& [key, value] : {std::pair("block_count", layers),
                                   {"embedding_length", width},
                                   {"feed_forward_length", inner},
                                   {"attention.head_count", heads},
                                   {"image_size", tile},
                                   {"patch_size", patch},
                                   {"projector.scale_factor", scale},
                                   {"projection_dim", text_width}}) {
    metadata.set_count(std::string("clip.vision.") + key, value);
  }
  metadata.set_float("clip.vision.attention.layer_norm_epsilon",
                     tower["layer_norm_eps"].positive_or(1e-6));
  write_preprocessing(read_processor(checkpoint), tile, metadata);

  model.add(
      {"vision_model.embeddings.patch_embedding", "v.patch_embd", {width, channels, patch, patch}},
      true);
  model.add({.source = "vision_model.embeddings.position_embedding",
             .target = "v.position_embd",
             .shape = {patches * patches, width},
             .stays_f32 = true});
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    const auto add = [&](const char* source, const char* target, const TensorShape& shape) {
      const std::string index = std::to_string(layer) + ".";
      model.add({"vision_model.encoder.layers." + index + source, "v.blk." + index + target, shape},
                true);
    };
    add("layer_norm1", "ln1", {width});
    add("self_attn.q_proj", "attn_q", {width, width});
    add("self_attn.k_proj", "attn_k", {width, width});
    add("self_attn.v_proj", "attn_v", {width, width});
    add("self_attn.out_proj", "attn_out", {width, width});
    add("layer_norm2", "ln2", {width});
    add("mlp.fc1", "ffn_up", {inner, width});
    add("mlp.fc2", "ffn_down", {width, inner});
  }
  model.add({"vision_model.post_layernorm", "v.post_ln", {width}}, true);
  model.add(
      {"connector.modality_projection.proj", "mm.model.fc", {text_width, width * scale * scale}});
  return model;
}

}  // namespace tokendraw::llama
