#include "server/openai/spellings.h"

namespace tokendraw::server::openai {
namespace {

Dialect vllm_spellings() {
  return {
      .ignored = {"request_id", "guided_decoding_backend"},
      .aliases = vllm_aliases(),
      .placeholders = {{"thinking_token_budget", -1, nullptr}},
      .unsupported = {{{"return_tokens_as_token_ids"}, "[false]"},
                      {{"logits_processors"}, "[[]]"},
                      {{"vllm_xargs", "kv_transfer_params"}, "[{}]"},
                      {{"guided_whitespace_pattern", "prompt_embeds"}}},
  };
}

Dialect llama_cpp_spellings() {
  return {
      // Hints on caching, and settings of samplers that are refused below unless they are off.
      .ignored = {"cache_prompt", "id_slot", "n_cache_reuse", "n_keep", "n_discard", "mirostat_tau",
                  "mirostat_eta", "dynatemp_exponent", "adaptive_decay", "backend_sampling"},
      .aliases = llama_cpp_aliases(),
      .placeholders = {{"max_tokens", -1, nullptr},
                       {"max_completion_tokens", -1, nullptr},
                       {"n_predict", -1, nullptr},
                       {"reasoning_budget_tokens", -1, nullptr},
                       {"thinking_budget_tokens", -1, nullptr},
                       {"n_probs", 0.0, nullptr},
                       {"grammar", "", nullptr}},
      .unsupported = {{{"mirostat", "dynatemp_range", "n_indent"}, "[0]"},
                      {{"min_keep"}, "[0, 1]"},
                      {{"adaptive_target"}, "[-1]"},
                      {{"t_max_predict_ms"}, "[-1, 0]"},
                      {{"grammar_lazy", "post_sampling_probs", "return_progress", "return_tokens",
                        "timings_per_token"},
                       "[false]"},
                      {{"lora", "grammar_triggers", "preserved_tokens", "response_fields"}, "[[]]"},
                      {{"samplers"}, "[]", "is not supported; the filters have a fixed order"}},
  };
}

// It passes on a task's settings for transformers.
Dialect lm_eval_spellings() {
  return {.own = {"max_new_tokens"},
          .unsupported = {{{"num_beams"}, "[1]", "is spelled use_beam_search and best_of here"}}};
}

template <typename T>
void extend(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

Dialect with_other_spellings(Dialect dialect) {
  for (const Dialect& other : {vllm_spellings(), llama_cpp_spellings(), lm_eval_spellings()}) {
    extend(dialect.own, other.own);
    extend(dialect.ignored, other.ignored);
    extend(dialect.aliases, other.aliases);
    extend(dialect.placeholders, other.placeholders);
    extend(dialect.unsupported, other.unsupported);
  }
  return dialect;
}

void apply_max_new_tokens(const Json& body, SamplingParams& params, FieldAliases& aliases) {
  const auto most = optional_member<std::int64_t>(body, "max_new_tokens");
  if (!most || *most >= params.max_tokens.value_or(INT64_MAX)) return;
  params.max_tokens = most;
  aliases.emplace(aliases.begin(), "max_tokens", "max_new_tokens");
}

}  // namespace tokendraw::server::openai
