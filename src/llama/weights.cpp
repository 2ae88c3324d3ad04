#include "llama/weights.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "llama/machine.h"

namespace tokendraw::llama {
namespace {

std::string original_context_key(const Metadata& metadata) {
  return metadata.text("general.architecture").value_or("") +
         ".rope.scaling.original_context_length";
}

// libllama takes LongRoPE's long factors whenever its cache is larger than the model's original
// context, so results would change as the cache grows. To keep to one set, the original context is
// given as one that every cache exceeds, or none does.
llama_model_kv_override pinned_rope(const Metadata& metadata, RopeFactors factors) {
  if (factors == RopeFactors::fixed) return {};
  llama_model_kv_override pinned{.tag = LLAMA_KV_OVERRIDE_TYPE_INT};
  original_context_key(metadata).copy(pinned.key, sizeof pinned.key - 1);
  pinned.val_i64 = factors == RopeFactors::long_context ? 1 : INT32_MAX;
  return pinned;
}

}  // namespace

RopeFactors rope_factors(const Metadata& metadata, const LoadOptions& options) {
  if (gguf_find_tensor(metadata.get(), "rope_factors_long.weight") < 0) return RopeFactors::fixed;
  const std::string family = metadata.text("general.architecture").value_or("");
  const std::size_t trained = metadata.count(family + ".context_length").value_or(0);
  const std::size_t length = options.max_seq_len > 0 ? options.max_seq_len : trained;
  const std::size_t original = metadata.count(original_context_key(metadata)).value_or(trained);
  return length > original ? RopeFactors::long_context : RopeFactors::short_context;
}

Weights load_weights(const std::filesystem::path& file, const Metadata& metadata,
                     const LoadOptions& options) {
  if (options.gpu_layers > 0 && gpus().empty()) {
    throw std::runtime_error(
        "gpu_layers is set, but libllama finds no GPU; docs/guide/models.md says how to build for "
        "one");
  }
  const std::array<llama_model_kv_override, 2> overrides{
      pinned_rope(metadata, rope_factors(metadata, options))};
  llama_model_params params = llama_model_default_params();
  params.kv_overrides = overrides.data();  // An empty key ends them.
  // libllama counts the output layer as one, and offloads it first.
  params.n_gpu_layers = options.gpu_layers ? static_cast<std::int32_t>(*options.gpu_layers) : -1;
  llama_model* model = llama_model_load_from_file(file.c_str(), params);
  return model ? Weights(model, llama_model_free) : nullptr;
}

std::size_t layers_on_gpu(const llama_model* model, const LoadOptions& options) {
  const std::size_t asked = options.gpu_layers.value_or(SIZE_MAX);
  if (gpus().empty() || asked == 0) return 0;
  return std::min<std::size_t>(asked - 1, llama_model_n_layer(model));
}

}  // namespace tokendraw::llama
