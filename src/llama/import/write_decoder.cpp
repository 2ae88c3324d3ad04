#include <algorithm>
#include <cmath>

#include "llama/import/decoder.h"
#include "llama/import/graph.h"

namespace tokendraw::llama {
namespace {

constexpr float kNoSink = -1e30F;  // A sink with this logit takes no attention.

class DecoderWriter {
 public:
  DecoderWriter(const TextModel& text, Decoder decoder, Architecture& model)
      : text_(text),
        family_(text.family),
        decoder_(std::move(decoder)),
        graph_(choose_graph(text, decoder_)),
        keys_(std::string(graph_.name) + "."),
        model_(model) {}

  void write() {
    write_sizes();
    write_rope(decoder_.rope, keys_, model_);
    write_layer_kinds();
    write_scales();
    if (graph_.is_step) write_step_keys();
    model_.prefix = "model.";
    model_.add({"embed_tokens", "token_embd", {model_.vocab_size, decoder_.width}});
    for (std::int64_t layer = 0; layer < decoder_.layers; ++layer) {
      source_ = "layers." + std::to_string(layer) + ".";
      target_ = "blk." + std::to_string(layer) + ".";
      add_attention(layer);
      add_mlp();
    }
    source_ = target_ = "";
    add_norm("norm", "output_norm", decoder_.width);
  }

 private:
  void write_sizes() {
    // Full attention is the same within one window.
    const bool is_cut = decoder_.window != 0 && !graph_.can(can_slide);
    Metadata& metadata = model_.metadata;
    metadata.set_text("general.architecture", std::string(graph_.name));
    metadata.set_count(keys_ + "context_length",
                       std::min(decoder_.rope.context, is_cut ? decoder_.window : kMaxPositions));
    metadata.set_count(keys_ + "block_count", decoder_.layers);
    metadata.set_count(keys_ + "embedding_length", decoder_.width);
    metadata.set_count(keys_ + "feed_forward_length", decoder_.inner);
    metadata.set_count(keys_ + "attention.head_count", decoder_.heads);
    metadata.set_count(keys_ + "attention.head_count_kv", decoder_.kv_heads);
    metadata.set_count(keys_ + "attention.key_length", decoder_.head_size);
    metadata.set_count(keys_ + "attention.value_length", decoder_.head_size);
    metadata.set_float(keys_ + "attention.layer_norm_rms_epsilon",
                       text_.config["rms_norm_eps"].positive_or(1e-6));
  }

  void write_layer_kinds() {
    Metadata& metadata = model_.metadata;
    if (graph_.can(can_skip_rope)) {
      metadata.set_integers(keys_ + "attention.rope_pattern", decoder_.rotates);
    } else if (family_.has(dense_hybrid)) {
      // libllama's Granite takes this key as the switch for RoPE.
      metadata.set_flag(keys_ + "rope.scaling.finetuned", decoder_.rotates[0] == 1);
    }
    // The general graph must have a window, so it gets one that nothing leaves.
    if (graph_.has_sinks && decoder_.window == 0) {
      decoder_.window = decoder_.rope.context;
      std::ranges::fill(decoder_.slides, 1);
    }
    if (!graph_.can(can_slide) || decoder_.window == 0) return;
    metadata.set_count(keys_ + "attention.sliding_window", decoder_.window);
    metadata.set_integers(keys_ + "attention.sliding_window_pattern", decoder_.slides);
  }

  void write_scales() {
    const JsonValue& config = text_.config;
    Metadata& metadata = model_.metadata;
    if (family_.has(multipliers)) {
      metadata.set_float(keys_ + "logit_scale", config["logits_scaling"].positive_or(1));
      metadata.set_float(keys_ + "embedding_scale", config["embedding_multiplier"].positive_or(1));
      metadata.set_float(keys_ + "residual_scale", config["residual_multiplier"].positive_or(1));
      metadata.set_float(keys_ + "attention.scale", config["attention_multiplier"].positive_or(1));
    } else if (graph_.has_multipliers) {
      metadata.set_float(keys_ + "logit_scale", 1);
    }
    // transformers caps neither a multimodal Gemma's logits nor any Gemma 3's attention.
    const JsonValue cap = config["final_logit_softcapping"];
    if (family_.has(gemma_layers) && cap && !text_.is_multimodal) {
      metadata.set_float(keys_ + "final_logit_softcapping", cap.positive());
    }
  }

  void write_step_keys() {
    Metadata& metadata = model_.metadata;
    metadata.set_count(keys_ + "rope.dimension_count", 2 * decoder_.rope.dimensions);
    metadata.set_count(keys_ + "rope.dimension_count_swa", decoder_.rope.dimensions);
    metadata.set_float(keys_ + "rope.freq_base_swa", decoder_.rope.base);
    metadata.set_count(keys_ + "expert_feed_forward_length", decoder_.inner);
    model_.needs_output = true;
  }

  // libllama does not read Gemma's attention scale but guesses it from the number of layers, and it
  // gives YaRN's magnitude to the sliding layers too. The queries' norm makes up for both.
  double query_scale(std::int64_t layer) const {
    if (!family_.has(gemma_layers)) return 1;
    const std::int64_t guess =
        decoder_.layers == 62 ? decoder_.width / decoder_.heads : decoder_.head_size;
    const double magnitude = decoder_.slides[layer] == 1 ? decoder_.rope.magnitude : 1;
    return std::sqrt(static_cast<double>(guess) /
                     text_.config["query_pre_attn_scalar"].positive()) /
           (magnitude * magnitude);
  }

  void add(TensorRule rule, bool has_bias = false) {
    rule.source.insert(0, source_);
    rule.target.insert(0, target_);
    model_.add(rule, has_bias);
  }

  void add_norm(const char* source, const char* target, std::int64_t size, double scale = 1) {
    add({.source = source,
         .target = target,
         .shape = {size},
         .offset = family_.has(gemma_layers) ? 1.0F : 0.0F,
         .scale = static_cast<float>(std::min(scale, 1e30))});
  }

  // Matrices that read the same input. If `fused` is not empty, the checkpoint has them as that
  // one.
  void add_group(std::vector<TensorRule> parts, const std::string& fused, const char* fused_target,
                 bool has_bias) {
    TensorShape whole{0, decoder_.width};
    for (const TensorRule& part : parts) whole[0] += part.rows();
    if (graph_.fuses_matrices) return add({fused, fused_target, whole});
    std::int64_t first_row = 0;
    for (TensorRule& part : parts) {
      if (!fused.empty()) {
        part.source = fused;
        part.first_row = first_row;
        part.part_rows = part.shape[0];
        part.shape = whole;
      }
      first_row += part.rows();
      add(part, has_bias);
    }
  }

  void add_attention(std::int64_t layer) {
    const std::int64_t width = decoder_.width, head = decoder_.head_size;
    const std::int64_t queries = decoder_.heads * head, keys = decoder_.kv_heads * head;
    const std::int64_t rotary = graph_.rotates_pairs ? head : 0;
    add_norm("input_layernorm", "attn_norm", width);
    add_group({{"self_attn.q_proj", "attn_q", {queries, width}, false, rotary},
               {"self_attn.k_proj", "attn_k", {keys, width}, false, rotary},
               {"self_attn.v_proj", "attn_v", {keys, width}}},
              family_.has(fused_matrices) ? "self_attn.qkv_proj" : "", "attn_qkv",
              decoder_.has_qkv_bias);
    add({"self_attn.o_proj", "attn_output", {width, queries}}, decoder_.has_out_bias);
    if (family_.has(head_norms)) {
      add_norm("self_attn.q_norm", "attn_q_norm", head, query_scale(layer));
      add_norm("self_attn.k_norm", "attn_k_norm", head);
    }
    if (graph_.has_sinks) {
      model_.constants[target_ + "attn_sinks.weight"].assign(decoder_.heads, kNoSink);
    }
  }

  void add_mlp() {
    const std::int64_t width = decoder_.width, inner = decoder_.inner;
    if (family_.has(gemma_layers)) {
      add_norm("post_attention_layernorm", "post_attention_norm", width);
      add_norm("pre_feedforward_layernorm", "ffn_norm", width);
      add_norm("post_feedforward_layernorm", "post_ffw_norm", width);
    } else {
      add_norm("post_attention_layernorm", "ffn_norm", width);
    }
    const bool is_shared = family_.has(dense_hybrid);
    const char* fused = family_.has(fused_matrices) ? "mlp.gate_up_proj" : "";
    add_group(
        {{"mlp.gate_proj", "ffn_gate", {inner, width}}, {"mlp.up_proj", "ffn_up", {inner, width}}},
        is_shared ? "shared_mlp.input_linear" : fused, "ffn_up", decoder_.has_mlp_bias);
    add({is_shared ? "shared_mlp.output_linear" : "mlp.down_proj", "ffn_down", {width, inner}},
        decoder_.has_mlp_bias);
  }

  const TextModel& text_;
  const Family& family_;
  Decoder decoder_;
  const Graph& graph_;
  std::string keys_;
  Architecture& model_;
  std::string source_;  // What the names of the current layer start with.
  std::string target_;
};

}  // namespace

void write_decoder(const TextModel& text, Decoder decoder, Architecture& model) {
  DecoderWriter(text, std::move(decoder), model).write();
}

}  // namespace tokendraw::llama
