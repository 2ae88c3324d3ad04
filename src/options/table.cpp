#include "options/table.h"

#include "tokendraw/error.h"

namespace tokendraw {

Options option_table(EngineSettings& settings, bool for_server) {
  constexpr CountRange kTokens{1, 1 << 30};
  constexpr CountRange kBytes{0, std::size_t{1} << 48};
  LoadOptions& load = settings.load;
  EngineOptions& engine = settings.engine;
  GuideLimits& guides = engine.guides;
  ImageLimits& images = engine.images;
  Options table;

  // A row: the name, the field, its values, what it means and, if it starts unset, what that does.
  // clang-format off
  add_group(table, "MODEL", {
      text_option("revision", &load.revision, "NAME",
          "The branch, tag or commit of a model on the hub", "main"),
      text_option("dtype", &load.dtype, "TYPE",
          "The type of imported weights, such as f32 or q8_0", "auto, the checkpoint's width"),
      text_option("mmproj", &load.mmproj, "FILE",
          "The GGUF file of a projector, which reads images, or none", "the model's, if it has one"),
      neutral(count_option("threads", &load.threads, {1, 512},
          "Threads for the forward pass", "one for each physical core")),
      neutral(count_option("gpu_layers", &load.gpu_layers, {0, INT32_MAX},
          "Layers on the GPU, if libllama has one", "all")),
      count_option("max_seq_len", &load.max_seq_len, kTokens,
          "The most tokens in a sequence, prompt included", "the model's context length"),
      text_option("chat_template", &settings.chat.chat_template, "FILE|TEXT",
          "A Jinja chat template", "the model's"),
      text_option("chat_template_kwargs", &settings.chat.chat_template_kwargs, "FILE|JSON",
          "Variables for the chat template; a request's own take precedence", "none"),
      text_option("tool_call_format", &settings.chat.tool_call_format, "NAME",
          "How the model writes tool calls, such as hermes", "auto, as its chat template does"),
      switch_option("special_tokens_in_messages", &settings.chat.special_tokens_in_messages,
          "Lets a special token's name in a message become that token, as in transformers"),
      choice_option("generation_config", &settings.generation_config, {"auto", "none"},
          "With auto, the model's generation_config.json or GGUF keys fill unset parameters"),
  });
  add_group(table, "BATCHING", {
      neutral(count_option("max_batch_size", &engine.max_batch_size, {1},
          "The most requests that run at once")),
      neutral(count_option("max_num_tokens", &load.max_batch_tokens, kTokens,
          "The most tokens in one forward pass", "512")),
      neutral(count_option("max_prompt_chunk", &engine.max_prompt_chunk, {1},
          "The most prompt tokens in a step while other requests are decoding")),
      count_option("max_beam_width", &engine.max_beam_width, {1, kMaxBeamWidth},
          "The widest beam search, if the model can hold that many sequences"),
      count_option("max_logits_bytes", &engine.max_logits_bytes, {0},
          "The most bytes of context and generation logits that one request returns"),
  });
  add_group(table, "CACHE", {
      choice_option("cache_dtype", &load.cache_dtype, {"f32", "f16"},
          "The type of the KV cache", "f32 for f32 weights, else f16"),
      neutral(count_option("cache_tokens", &load.cache_tokens, kTokens,
          "The most tokens in the KV cache, over all sequences", "chosen for the model and the memory")),
      neutral(count_option("first_cache_tokens", &load.first_cache_tokens, kTokens,
          "The KV cache's size at the start; it doubles as it fills", "512")),
      neutral(switch_option("enable_prefix_caching", &settings.enable_prefix_caching,
          "Starts from prefixes that earlier requests have prefilled")),
      neutral(choice_option("prefix_reuse", &engine.prefix_reuse, {"off", "boundaries", "any"},
          "Where such a prefix may end; with any, one caller can find out another's prompt")),
      neutral(count_option("max_reusable_tokens", &engine.max_reusable_tokens, {0},
          "Tokens of ended requests that stay in the KV cache", "8192, or 512 with an f32 cache")),
      neutral(count_option("prompt_cache_bytes", &engine.prompt_cache_bytes, kBytes,
          "The most host memory for prefixes that leave the KV cache, and for checkpoints", "a quarter of what the weights leave")),
  });
  add_group(table, "SPECULATIVE DECODING", {
      neutral(text_option("draft_model", &settings.draft_model, "MODEL",
          "A smaller model with the same vocabulary, to draft tokens", "none")),
      neutral(text_option("draft_revision", &settings.draft_revision, "NAME",
          "The draft model's branch, tag or commit", "main")),
      neutral(text_option("draft_dtype", &settings.draft_dtype, "TYPE",
          "The type of the draft model's imported weights", "auto; in Python, dtype")),
      neutral(count_option("ngram_draft_size", &engine.ngram_draft_size, {0, 16},
          "Drafts what followed the last N tokens, or fewer, when they last came; 0 is off")),
      neutral(count_option("max_draft_len", &engine.max_draft_len, {0},
          "The most tokens to draft for a sequence in one step; 0 turns all drafts off")),
      neutral(switch_option("fixed_draft_len", &engine.fixed_draft_len,
          "Drafts up to that length whether or not it saves time")),
  });
  add_group(table, "LIMITS OF GUIDED DECODING", {
      count_option("max_guide_bytes", &guides.max_guide_bytes, {1, 1 << 30},
          "The longest schema, pattern or grammar"),
      count_option("guide_compile_ms", &guides.compile_time, {1, 86'400'000},
          "Milliseconds of CPU that a worker gets to compile one"),
      count_option("guide_compile_bytes", &guides.compile_bytes, {64 << 20, kBytes.most},
          "The address space of each worker process"),
      neutral(count_option("guide_workers", &guides.workers, {1, 512},
          "The most slow guides that compile at once; one more worker takes quick ones")),
      neutral(count_option("guide_cache_bytes", &guides.cache_bytes, kBytes,
          "The most memory for compiled guides")),
      count_option("guide_token_us", &guides.token_time, {1, 3'600'000'000},
          "Microseconds of CPU to follow a request's grammar for one step, averaged over ten"),
  });
  add_group(table, "LIMITS OF IMAGES", {
      count_option("max_images", &images.max_images, {0},
          "The most images in a prompt"),
      count_option("max_image_bytes", &images.max_image_bytes, {1, 1 << 30},
          "The largest file of an image"),
      count_option("max_image_pixels", &images.max_image_pixels, {1, 1 << 29},
          "The most pixels in an image"),
      neutral(count_option("image_cache_bytes", &images.cache_bytes, kBytes,
          "The most memory for encoded images that may come again")),
  });
  if (!for_server) return table;
  add_group(table, "LIMITS OF THE SERVER", {
      count_option("max_queue_size", &engine.max_queue_size, {0},
          "The most requests that wait; more get 429"),
  });
  add_group(table, "DISAGGREGATED SERVING", {
      text_option("handover_key", &engine.handover_key, "KEY",
          "The secret that turns it on; better, set TOKENDRAW_HANDOVER_KEY", "none"),
  });
  // clang-format on
  return table;
}

void check_ranges(const EngineOptions& options) {
  EngineSettings settings{.engine = options};
  for (const Option& option : option_table(settings, /*for_server=*/true)) {
    const bool is_out_of_range = option.is_count() && option.value_text().empty();
    if (is_out_of_range) throw InvalidRequest(option.name, "must be " + option.values);
  }
}

}  // namespace tokendraw
