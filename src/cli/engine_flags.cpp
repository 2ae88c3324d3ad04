#include "cli/engine_flags.h"

#include <utility>

#include "cli/console.h"
#include "cli/input.h"
#include "tokendraw/error.h"

namespace tokendraw::cli {
namespace {

LoadedModel load_with_progress(const std::string& name, LoadOptions options) {
  options.progress = show_bytes_progress;
  LoadedModel loaded = load_model(name, options);
  clear_progress();
  return loaded;
}

}  // namespace

Flag model_argument(EngineSettings& settings) {
  return text_flag("model", "MODEL",
                   "A Hugging Face name, NAME:FILE.gguf, a checkpoint folder or a GGUF file",
                   settings.model);
}

Flag generation_config_flag(EngineSettings& settings) {
  return choice_flag("generation_config", {"auto", "none"},
                     "With auto, the model's generation_config.json fills unset parameters "
                     "(default: none)",
                     settings.generation_config);
}

std::vector<Flag> engine_flags(EngineSettings& settings) {
  LoadOptions& load = settings.load;
  EngineOptions& engine = settings.engine;
  return {
      text_flag("dtype", "TYPE",
                "The type of imported weights, such as f32 or q8_0 (default: auto, the "
                "checkpoint's width)",
                load.dtype),
      choice_flag("cache_dtype", {"f32", "f16"},
                  "The type of the cache (default: f32 for f32 weights, else f16)",
                  load.cache_dtype),
      count_flag("threads", "Threads for the forward pass", load.threads, 1, 512),
      unset_count_flag("gpu_layers", "Layers on the GPU, if libllama has one (default: all)",
                       INT32_MAX, [&load](std::size_t count) { load.gpu_layers = count; }),
      count_flag("max_seq_len", "The most tokens in a sequence, prompt included", load.max_seq_len),
      count_flag("max_num_tokens", "The most tokens in one forward pass", load.max_batch_tokens),
      count_flag("cache_tokens", "The most tokens in the cache, over all sequences",
                 load.cache_tokens),
      unset_count_flag("prompt_cache_bytes",
                       "The most memory for the prefixes of ended requests (default: for a server, "
                       "a quarter of what the weights leave)",
                       std::size_t{1} << 48,
                       [&engine](std::size_t count) { engine.prompt_cache_bytes = count; }),
      switch_flag("enable_prefix_caching", "Starts from prefixes that earlier requests have read",
                  settings.enable_prefix_caching),
      count_flag("max_batch_size", "The most requests that run at once", engine.max_batch_size),
      count_flag("max_beam_width", "The widest beam search", engine.max_beam_width, 1,
                 kMaxBeamWidth),
      {"chat_template", "FILE|TEXT", "A Jinja chat template in place of the model's",
       [&settings](const std::string& text) {
         settings.chat_template = text_or_file("chat_template", text, "{");
         if (settings.chat_template.empty()) throw InvalidRequest("chat_template", "is empty");
       }},
      generation_config_flag(settings),
      text_flag("draft_model", "MODEL", "A smaller model with the same vocabulary, to draft tokens",
                settings.draft_model),
      text_flag("draft_dtype", "TYPE", "The type of the draft model's weights",
                settings.draft_dtype),
      count_flag("ngram_draft_size",
                 "Drafts what followed the last N tokens, or fewer, when they last came; 0 is off",
                 engine.ngram_draft_size, 0, 16),
      count_flag("max_draft_len", "The most tokens to draft in one step; 0 turns drafts off",
                 engine.max_draft_len, 0, 256),
      switch_flag("fixed_draft_len", "Drafts up to that length whether or not it pays",
                  engine.fixed_draft_len),
  };
}

LoadedModel load_chosen_model(const EngineSettings& settings, SamplingParams* unused) {
  if (settings.model.empty()) {
    throw InvalidRequest("MODEL", "is missing; try HuggingFaceTB/SmolLM2-135M-Instruct");
  }
  LoadedModel loaded = load_with_progress(settings.model, settings.load);
  if (settings.generation_config != "auto") {
    const SamplingParams values = std::exchange(loaded.generation_config, {});
    if (unused) *unused = values;
  }
  return loaded;
}

StartedEngine start_engine(const EngineSettings& settings) {
  SamplingParams unused;
  LoadedModel target = load_chosen_model(settings, &unused);
  EngineOptions options = settings.engine;
  if (!settings.enable_prefix_caching) options.prefix_reuse = PrefixReuse::off;
  if (!settings.draft_model.empty()) {
    LoadOptions load = settings.load;
    load.dtype = settings.draft_dtype;
    LoadedModel draft = load_with_progress(settings.draft_model, load);
    options.draft_model = std::move(draft.model);
    options.draft_tokenizer = std::move(draft.tokenizer);
  }
  return {std::make_unique<Engine>(target.model, target.tokenizer, std::move(options)),
          std::move(target.generation_config), std::move(target.summary), std::move(unused)};
}

}  // namespace tokendraw::cli
