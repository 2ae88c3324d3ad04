#include "llama/context_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "llama/machine.h"

namespace tokendraw::llama {
namespace {

constexpr std::size_t kCacheGranule = 256;  // libllama rounds a cache up to this.
constexpr std::size_t kFirstCacheTokens = 512;
constexpr std::size_t kLeastCacheTokens = 4096;
constexpr std::size_t kServerCacheTokens = 32 * 2048;
constexpr std::size_t kMaxTokens = 1 << 24;
constexpr std::size_t kStepTokens = 512;
constexpr std::size_t kMaxSequences = 256;

// Where each costs a window or a recurrent state: one that runs, a spare, and some that have ended.
constexpr std::size_t kBusySequences = 2;
constexpr std::size_t kFirstSequences = 4;
constexpr std::size_t kMostIdleSequences = 6;

// Flash attention passes quickly over other sequences' cells. Without it, each is paid for in full.
constexpr std::size_t kIdleTokensWithFlash = 8192;
constexpr std::size_t kIdleTokens = 512;

// Tiles of attention gain nothing on wider heads, such as Gemma's, so padding to one does not pay.
constexpr std::size_t kWidestPaddedHead = 128;

std::string meta(const llama_model* model, const std::string& key) {
  std::array<char, 64> text{};
  llama_model_meta_val_str(model, key.c_str(), text.data(), text.size());
  return text.data();
}

std::size_t rounded(std::size_t tokens) { return GGML_PAD(tokens, kCacheGranule); }

std::size_t option_or(const char* name, std::size_t value, std::size_t most, std::size_t fallback) {
  if (value > most) {
    throw std::runtime_error(std::string(name) + " is " + std::to_string(value) +
                             ", above the limit of " + std::to_string(most));
  }
  return value != 0 ? value : fallback;
}

void check_kind(const llama_model* model, const std::string& architecture) {
  const auto refuse = [&](const char* reason) {
    throw std::runtime_error("the architecture " + architecture + " is not supported: " + reason);
  };
  if (architecture == "deepseek4") refuse("libllama cannot share a part of its cache");
  if (llama_model_has_encoder(model) || !llama_model_has_decoder(model) ||
      llama_model_is_diffusion(model) ||
      meta(model, architecture + ".attention.causal") == "false") {
    refuse("it does not write from left to right alone");
  }
  if (llama_model_n_layer(model) < 1 || llama_model_n_ctx_train(model) < 1) {
    refuse("the file gives it no layers or no context length");
  }
}

ggml_type cache_type(const llama_model* model, const std::string& name) {
  if (name == "f32") return GGML_TYPE_F32;
  if (name == "f16") return GGML_TYPE_F16;
  if (!name.empty()) {
    throw std::runtime_error("cache_dtype \"" + name + "\" is not supported: only f32, f16");
  }
  const bool is_f32 = llama_model_size(model) == llama_model_n_params(model) * sizeof(float);
  return is_f32 ? GGML_TYPE_F32 : GGML_TYPE_F16;
}

std::size_t head_size(const llama_model* model, const std::string& architecture) {
  const std::size_t stated =
      std::strtoul(meta(model, architecture + ".attention.key_length").c_str(), nullptr, 10);
  return stated > 0 ? stated : llama_model_n_embd(model) / std::max(llama_model_n_head(model), 1);
}

std::size_t bytes_per_token(const llama_model* model, const std::string& architecture,
                            ggml_type type) {
  return std::max<std::size_t>(1, 2 * ggml_type_size(type) * head_size(model, architecture) *
                                      llama_model_n_head_kv(model) * llama_model_n_layer(model));
}

// A sequence of `length` tokens that is shorter than the window forgets nothing.
CacheLayout layout_of(llama_model* model, const std::string& architecture,
                      llama_context_params params, std::size_t length) {
  const std::int32_t window = llama_model_n_swa(model);
  if (!llama_model_is_recurrent(model) && !llama_model_is_hybrid(model) &&
      (window <= 0 || std::cmp_less(length, window))) {
    return {.format = {.token_bytes = bytes_per_token(model, architecture, params.type_k)}};
  }
  params.n_ctx = params.n_batch = params.n_ubatch = kCacheGranule;
  params.n_seq_max = kFirstSequences;
  Context small(model, params, params.n_ctx);
  return measure_layout(small);
}

// Each layer's cache lies with its weights. On the host, growing holds the cache nearly three times
// over, so it gets a quarter of what the weights leave. On a GPU it is made once, and leaves a
// quarter for the passes and a draft model.
std::size_t affordable_bytes(std::size_t layers, std::size_t gpu_layers,
                             std::size_t spare_on_host) {
  std::size_t bytes = SIZE_MAX;
  if (gpu_layers < layers) bytes = spare_on_host / 4 / (layers - gpu_layers) * layers;
  if (gpu_layers > 0) bytes = std::min(bytes, free_gpu_memory() / 4 * 3 / gpu_layers * layers);
  return bytes;
}

// The cells that `bytes` hold if every layer has them all.
std::size_t affordable_cells(const StateFormat& format, std::size_t bytes) {
  return bytes / std::max<std::size_t>(format.token_bytes + format.window_token_bytes, 1);
}

// libllama sizes windows and recurrent states by the most sequences, so those are limited to what
// one whole context leaves of `bytes`, or to half of them. But it gives windows no more cells than
// full attention, and where that many fit, there is no need.
ModelLimits plan_limits(const llama_model* model, const CacheLayout& layout, std::size_t length,
                        std::size_t bytes, const LoadOptions& options) {
  const StateFormat& format = layout.format;
  ModelLimits limits{.has_checkpoints = layout.forgets(), .is_recurrent = layout.is_recurrent};
  limits.vocab_size = llama_vocab_n_tokens(llama_model_get_vocab(model));
  limits.max_sequences = std::min(kMaxSequences, llama_max_parallel_sequences());

  const std::size_t needed = options.cache_tokens > 0 ? options.cache_tokens : length;
  std::size_t cells = affordable_cells(format, bytes);
  if (layout.is_recurrent || (layout.forgets() && cells < needed)) {
    const std::size_t for_sequences = bytes - std::min(bytes / 2, needed * format.token_bytes);
    const std::size_t sequence_bytes = format.bytes(format.window);
    // They grow by doubling.
    limits.max_sequences = std::clamp(std::bit_floor(for_sequences / sequence_bytes),
                                      kFirstSequences, limits.max_sequences);
    cells = (bytes - std::min(for_sequences, limits.max_sequences * sequence_bytes)) /
            std::max<std::size_t>(format.token_bytes, 1);
    if (llama_model_is_recurrent(model)) --limits.max_sequences;  // Context needs a spare.
  }

  if (layout.forgets()) {
    limits.idle_sequences =
        std::clamp(limits.max_sequences / 2, kFirstSequences - kBusySequences, kMostIdleSequences);
  }

  std::size_t usual = std::min(kMaxTokens, length * limits.max_sequences);
  if (format.token_bytes > 0) {
    const std::size_t useful = std::max(length, std::min(kServerCacheTokens, usual));
    usual = std::max(options.max_seq_len, std::min(useful, std::max(cells, kLeastCacheTokens)));
  }
  limits.cache_tokens = rounded(option_or("cache_tokens", options.cache_tokens, kMaxTokens, usual));
  limits.max_seq_len = std::min(length, limits.cache_tokens);
  limits.max_batch_tokens =
      std::min(limits.cache_tokens,
               option_or("max_batch_tokens", options.max_batch_tokens, kMaxTokens, kStepTokens));
  return limits;
}

std::string context_limit(const LoadOptions& options, std::size_t length,
                          const ModelLimits& limits) {
  if (limits.max_seq_len < length) return options.cache_tokens > 0 ? "cache_tokens" : "memory";
  return options.max_seq_len > 0 ? "max_seq_len" : "the model";
}

std::string describe_cache(const CacheLayout& layout, ggml_type type, const ModelLimits& limits) {
  using std::to_string;
  std::string text;
  if (layout.format.token_bytes > 0) {
    text = std::string("; an ") + ggml_type_name(type) + " cache of " +
           to_string(limits.cache_tokens) + " tokens";
  }
  if (!layout.forgets()) return text;
  return text + (layout.is_recurrent ? "; recurrent state" : "; a sliding window") + " for up to " +
         to_string(limits.max_sequences) + " sequences";
}

// The metadata is the file's, whatever load_weights() has overridden.
std::string describe_rope(const llama_model* model, const std::string& architecture,
                          RopeFactors rope) {
  if (rope != RopeFactors::long_context) return "";
  return "; LongRoPE's long factors (--max-seq-len " +
         meta(model, architecture + ".rope.scaling.original_context_length") +
         " gives the short ones)";
}

}  // namespace

ContextPlan plan_context(llama_model* model, RopeFactors rope, const LoadOptions& options) {
  const std::string architecture = meta(model, "general.architecture");
  check_kind(model, architecture);
  const ggml_type type = cache_type(model, options.cache_dtype);

  llama_context_params params = llama_context_default_params();
  params.n_threads = params.n_threads_batch = static_cast<std::int32_t>(
      option_or("threads", options.threads, GGML_MAX_N_THREADS,
                std::min<std::size_t>(usable_cores(), GGML_MAX_N_THREADS)));
  params.kv_unified = true;  // Only then can sequences share cells.
  params.type_k = params.type_v = type;
  // Flash attention rounds keys and values to 16 bits, whatever the cache holds.
  if (type == GGML_TYPE_F32) params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;

  const std::size_t layers = llama_model_n_layer(model);
  const std::size_t gpu_layers = layers_on_gpu(model, options);
  const std::size_t host_weights = llama_model_size(model) / layers * (layers - gpu_layers);
  const std::size_t spare = usable_memory() - std::min(usable_memory(), host_weights);

  const std::size_t longest = std::min<std::size_t>(llama_model_n_ctx_train(model), kMaxTokens);
  const std::size_t length = option_or("max_seq_len", options.max_seq_len, longest, longest);
  const CacheLayout layout = layout_of(model, architecture, params, length);
  const std::size_t bytes = affordable_bytes(layers, gpu_layers, spare);
  ModelLimits limits = plan_limits(model, layout, length, bytes, options);
  limits.idle_tokens = type == GGML_TYPE_F32 ? kIdleTokens : kIdleTokensWithFlash;

  const std::size_t batch = std::max(kStepTokens, limits.max_batch_tokens);
  std::size_t most_cells = layout.format.token_bytes > 0 ? limits.cache_tokens : rounded(batch);
  // Sequences that share cells may each have a window of their own, from a checkpoint.
  if (const std::size_t window = std::min(layout.format.window, limits.max_seq_len); window > 0) {
    const std::size_t all_apart =
        std::min(window * limits.max_sequences + batch, affordable_cells(layout.format, bytes));
    most_cells = rounded(std::max(most_cells + window, all_apart));
  }
  const std::size_t first =
      std::max({kFirstCacheTokens, limits.max_batch_tokens, options.first_cache_tokens});
  params.n_ctx = gpu_layers > 0 ? most_cells : rounded(std::min(most_cells, first));
  params.n_batch = std::min<std::size_t>(params.n_ctx, batch);
  params.n_ubatch = std::min<std::size_t>(params.n_ctx, kStepTokens);
  params.n_seq_max =
      layout.forgets() && gpu_layers == 0 ? kFirstSequences : std::bit_ceil(limits.max_sequences);
  params.swa_full = layout.format.window == 0;

  using std::to_string;
  const std::string device =
      gpu_layers > 0 ? to_string(gpu_layers) + " of " + to_string(layers) + " layers on the GPU"
                     : to_string(params.n_threads) + " threads";
  return {.limits = limits,
          .params = params,
          .most_cells = most_cells,
          .layout = layout,
          .host_weight_bytes = host_weights,
          .parking_bytes = spare / 4,
          // Beside recurrent layers, libllama itself runs a prefill apart.
          .tiles_attention = type != GGML_TYPE_F32 && gpu_layers == 0 && !layout.is_recurrent,
          .pads_tiles = !layout.forgets() && head_size(model, architecture) <= kWidestPaddedHead,
          .weights_per_lane =
              llama_model_n_params(model) / layers / std::max(llama_model_n_embd(model), 1),
          .rope = rope,
          .summary = std::string(llama_ftype_name(llama_model_ftype(model))) + " weights, " +
                     device + "; a context of " + to_string(limits.max_seq_len) +
                     " tokens, limited by " + context_limit(options, length, limits) +
                     describe_cache(layout, type, limits) +
                     describe_rope(model, architecture, rope)};
}

}  // namespace tokendraw::llama
