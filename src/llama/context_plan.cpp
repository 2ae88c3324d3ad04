#include "llama/context_plan.h"

#include <algorithm>
#include <array>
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

// Flash attention passes quickly over other sequences' cells. Without it, each is paid for in full.
constexpr std::size_t kIdleTokensWithFlash = 8192;
constexpr std::size_t kIdleTokens = 512;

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
  if (llama_model_is_recurrent(model) || llama_model_is_hybrid(model)) {
    refuse("its recurrent state cannot be shared or cut back");
  }
  if (llama_model_has_encoder(model) || !llama_model_has_decoder(model) ||
      llama_model_is_diffusion(model) ||
      meta(model, architecture + ".attention.causal") == "false") {
    refuse("it does not write from left to right alone");
  }
  if (llama_model_n_layer(model) < 1 || llama_model_n_ctx_train(model) < 1) {
    refuse("the file gives it no layers or no context length");
  }
}

// libllama reuses cells that have left a sliding window, after which a sequence cannot be cut back.
std::size_t longest_sequence(const llama_model* model) {
  std::size_t length = std::min<std::size_t>(llama_model_n_ctx_train(model), kMaxTokens);
  const std::int32_t window = llama_model_n_swa(model);
  if (window > 1) length = std::min<std::size_t>(length, window - 1);
  return length;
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

std::size_t bytes_per_token(const llama_model* model, const std::string& architecture,
                            ggml_type type) {
  std::size_t head_size =
      std::strtoul(meta(model, architecture + ".attention.key_length").c_str(), nullptr, 10);
  if (head_size == 0)
    head_size = llama_model_n_embd(model) / std::max(llama_model_n_head(model), 1);
  return std::max<std::size_t>(1, 2 * ggml_type_size(type) * head_size *
                                      llama_model_n_head_kv(model) * llama_model_n_layer(model));
}

// Each layer's cache lies with its weights. On the host, growing holds the cache nearly three times
// over, so it gets a quarter of what the weights leave. On a GPU it is made once, and leaves a
// quarter for the passes and a draft model.
std::size_t affordable_tokens(std::size_t token_bytes, std::size_t layers, std::size_t gpu_layers,
                              std::size_t spare_on_host) {
  const std::size_t layer_bytes = std::max<std::size_t>(token_bytes / layers, 1);
  std::size_t tokens = SIZE_MAX;
  if (gpu_layers < layers) tokens = spare_on_host / 4 / (layer_bytes * (layers - gpu_layers));
  if (gpu_layers > 0)
    tokens = std::min(tokens, free_gpu_memory() / 4 * 3 / (layer_bytes * gpu_layers));
  return std::max(tokens, kLeastCacheTokens);
}

std::string context_limit(const llama_model* model, const LoadOptions& options, std::size_t length,
                          const ModelLimits& limits) {
  if (limits.max_seq_len < length) return options.cache_tokens > 0 ? "cache_tokens" : "memory";
  if (options.max_seq_len > 0) return "max_seq_len";
  return std::cmp_less(length, llama_model_n_ctx_train(model)) ? "the model's sliding window"
                                                               : "the model";
}

}  // namespace

ContextPlan plan_context(const llama_model* model, RopeFactors rope, const LoadOptions& options) {
  const std::string architecture = meta(model, "general.architecture");
  check_kind(model, architecture);
  const ggml_type type = cache_type(model, options.cache_dtype);

  const std::size_t token_bytes = bytes_per_token(model, architecture, type);
  const std::size_t layers = llama_model_n_layer(model);
  const std::size_t gpu_layers = layers_on_gpu(model, options);
  const std::size_t host_weights = llama_model_size(model) / layers * (layers - gpu_layers);
  const std::size_t spare = usable_memory() - std::min(usable_memory(), host_weights);

  const std::size_t longest = longest_sequence(model);
  const std::size_t length = option_or("max_seq_len", options.max_seq_len, longest, longest);
  const std::size_t useful = std::max(length, std::min(kServerCacheTokens, length * kMaxSequences));
  const std::size_t usual =
      std::max(options.max_seq_len,
               std::min(useful, affordable_tokens(token_bytes, layers, gpu_layers, spare)));
  ModelLimits limits;
  limits.vocab_size = llama_vocab_n_tokens(llama_model_get_vocab(model));
  limits.cache_tokens = rounded(option_or("cache_tokens", options.cache_tokens, kMaxTokens, usual));
  limits.max_seq_len = std::min(length, limits.cache_tokens);
  limits.max_sequences = std::min(kMaxSequences, llama_max_parallel_sequences());
  limits.max_batch_tokens =
      std::min(limits.cache_tokens,
               option_or("max_batch_tokens", options.max_batch_tokens, kMaxTokens, kStepTokens));

  limits.idle_tokens = type == GGML_TYPE_F32 ? kIdleTokens : kIdleTokensWithFlash;

  llama_context_params params = llama_context_default_params();
  const std::size_t first =
      std::max({kFirstCacheTokens, limits.max_batch_tokens, options.first_cache_tokens});
  params.n_ctx =
      gpu_layers > 0 ? limits.cache_tokens : rounded(std::min(limits.cache_tokens, first));
  params.n_batch =
      std::min<std::size_t>(params.n_ctx, std::max(kStepTokens, limits.max_batch_tokens));
  params.n_ubatch = std::min<std::size_t>(params.n_ctx, kStepTokens);
  params.n_seq_max = limits.max_sequences;
  params.n_threads = params.n_threads_batch = static_cast<std::int32_t>(
      option_or("threads", options.threads, GGML_MAX_N_THREADS,
                std::min<std::size_t>(usable_cores(), GGML_MAX_N_THREADS)));
  params.kv_unified = true;  // Only then can sequences share cells.
  params.swa_full = true;
  params.type_k = params.type_v = type;
  // Flash attention rounds keys and values to 16 bits, whatever the cache holds.
  if (type == GGML_TYPE_F32) params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;

  using std::to_string;
  const std::string device =
      gpu_layers > 0 ? to_string(gpu_layers) + " of " + to_string(layers) + " layers on the GPU"
                     : to_string(params.n_threads) + " threads";
  return {.limits = limits,
          .params = params,
          .token_bytes = token_bytes,
          .host_weight_bytes = host_weights,
          .parking_bytes = spare / 4,
          .tiles_attention = type != GGML_TYPE_F32 && gpu_layers == 0,
          .rope = rope,
          .summary = std::string(llama_ftype_name(llama_model_ftype(model))) + " weights, " +
                     device + "; a context of " + to_string(limits.max_seq_len) +
                     " tokens, limited by " + context_limit(model, options, length, limits) +
                     "; an " + ggml_type_name(type) + " cache of " +
                     to_string(limits.cache_tokens) + " tokens"};
}

}  // namespace tokendraw::llama
