#include "params/aliases.h"

namespace tokendraw {

std::vector<Alias> vllm_aliases() {
  return {{"bad_words", "bad"},
          {"structured_outputs", "guided_decoding"},
          {"guided_json", "guided_decoding", "json"},
          {"guided_regex", "guided_decoding", "regex"},
          {"guided_choice", "guided_decoding", "choice"},
          {"guided_grammar", "guided_decoding", "grammar"},
          {"structural_tag", "guided_decoding", "structural_tag"}};
}

std::vector<Alias> llama_cpp_aliases() {
  return {{"n_predict", "max_tokens"},
          {"max_completion_tokens", "max_tokens"},
          {"n_cmpl", "n"},
          {"n_probs", "logprobs"},
          {"repeat_penalty", "repetition_penalty"},
          {"reasoning_budget_tokens", "thinking_token_budget"},
          {"thinking_budget_tokens", "thinking_token_budget"},
          {"json_schema", "guided_decoding", "json"},
          {"grammar", "guided_decoding", "grammar"}};
}

std::vector<Alias> lmi_aliases() {
  return {{"max_new_tokens", "max_tokens"},
          {"min_new_tokens", "min_tokens"},
          {"min_length", "min_tokens"},
          {"stop_sequences", "stop"},
          {"bad_sequences", "bad"},
          {"bad_words", "bad"},
          {"ignore_eos_token", "ignore_eos"},
          {"top_n_tokens", "logprobs"},
          {"truncate", "truncate_prompt_tokens"}};
}

std::vector<Alias> triton_aliases() {
  return {{"request_output_len", "max_tokens"},
          {"runtime_top_k", "top_k"},
          {"runtime_top_p", "top_p"},
          {"runtime_top_p_min", "top_p_min"},
          {"runtime_top_p_decay", "top_p_decay"},
          {"runtime_top_p_reset_ids", "top_p_reset_ids"},
          {"len_penalty", "length_penalty"},
          {"random_seed", "seed"},
          {"min_length", "min_tokens"},
          {"num_return_sequences", "n"},
          {"stop_words", "stop"},
          {"bad_words", "bad"},
          {"bad_words_list", "bad_token_ids"}};
}

}  // namespace tokendraw
