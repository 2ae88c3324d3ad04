#include "llama/import/family.h"

#include <algorithm>
#include <array>
#include <map>

namespace tokendraw::llama {
namespace {

constexpr std::string_view kLlamaDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 2048})";

constexpr std::array kFamilies{
    Family{.model_type = "llama",
           .architecture = "llama",
           .traits = attention_bias | mlp_bias,
           .defaults = kLlamaDefaults},
    Family{.model_type = "mistral",
           .architecture = "llama",
           .windows = Windows::all,
           .forces_tokenizer = true,
           .defaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
    "sliding_window": 4096})"},
    Family{.model_type = "qwen2",
           .architecture = "qwen2",
           .traits = qkv_bias,
           .windows = Windows::upper_layers,
           .tokenizer = "Qwen2Tokenizer",
           .forces_tokenizer = true,
           .defaults = R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
    "sliding_window": 4096, "max_window_layers": 28})"},
    Family{.model_type = "qwen3",
           .architecture = "qwen3",
           .traits = attention_bias | head_norms | may_overflow_f16,
           .windows = Windows::upper_layers,
           .tokenizer = "Qwen2Tokenizer",
           .defaults = R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128,
    "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28})"},
    Family{.model_type = "gemma3_text",
           .architecture = "gemma3",
           .traits = attention_bias | head_norms | gemma_layers | may_overflow_f16,
           .windows = Windows::between_full,
           .tokenizer = "GemmaTokenizer",
           .defaults = R"({
    "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
    "sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 1e6})"},
    Family{.model_type = "phi3",
           .architecture = "phi3",
           .traits = fused_matrices | partial_rotary | yarn_means_longrope | may_overflow_f16,
           .windows = Windows::all,
           .forces_tokenizer = true,
           .defaults = R"({
    "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 4096,
    "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})"},
    Family{.model_type = "smollm3",
           .architecture = "smollm3",
           .traits = attention_bias | mlp_bias | no_rope_layers | may_overflow_f16,
           .windows = Windows::unrotated_layers,
           .defaults = R"({
    "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
    "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768,
    "tie_word_embeddings": true, "no_rope_layer_interval": 4, "rope_theta": 2e6})"},
    Family{.model_type = "granite",
           .architecture = "granite",
           .traits = attention_bias | mlp_bias | multipliers | may_overflow_f16,
           .forces_tokenizer = true,
           .defaults = kLlamaDefaults},
    Family{.model_type = "granitemoehybrid",
           .architecture = "granite",
           .traits = attention_bias | multipliers | dense_hybrid | may_overflow_f16,
           .forces_tokenizer = true,
           .defaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "shared_intermediate_size": 1024,
    "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
    "num_local_experts": 8})"},
    Family{
        .model_type = "gpt2", .architecture = "gpt2", .tokenizer = "GPT2Tokenizer", .defaults = R"({
    "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024,
    "tie_word_embeddings": true})"},
};

}  // namespace

TextModel find_text_model(const JsonValue& config) {
  // Models that wrap a language model, with its type if their text_config names none.
  const std::map<std::string, std::string> wrappers{
      {"gemma3", "gemma3_text"}, {"idefics3", "llama"}, {"smolvlm", "llama"}};
  const auto wrapper = wrappers.find(config["model_type"].text());
  const bool is_multimodal = wrapper != wrappers.end();
  const JsonValue text = is_multimodal ? config["text_config"] : config;
  const std::string type = text["model_type"].text_or(is_multimodal ? wrapper->second : "");
  const auto* family = std::ranges::find(kFamilies, type, &Family::model_type);
  if (family == kFamilies.end()) {
    std::string types = "gemma3, idefics3, smolvlm";
    for (const Family& known : kFamilies) types.append(", ").append(known.model_type);
    text["model_type"].refuse(types);
  }
  return {*family, text.with_defaults(family->defaults), is_multimodal};
}

}  // namespace tokendraw::llama
