"""A value for each sampling parameter, for the tests that walk the table."""

import json

from serving import SCRIPTED_VOCAB_SIZE

# A value that no protocol has as its default, as the engine's side writes it in JSON.
VALUES = {
    "temperature": 0.5,
    "top_k": 7,
    "top_p": 0.75,
    "min_p": 0.125,
    "top_n_sigma": 1.5,
    "typical_p": 0.625,
    "xtc_probability": 0.375,
    "xtc_threshold": 0.25,
    "top_p_decay": 0.5,
    "top_p_min": 0.25,
    "top_p_reset_ids": 9,
    "seed": 2**63 + 5,
    "n": 2,
    "best_of": 3,
    "max_tokens": 3,
    "min_tokens": 2,
    "repetition_penalty": 1.5,
    "presence_penalty": 0.25,
    "frequency_penalty": -0.5,
    "prompt_ignore_length": 1,
    "repeat_last_n": 5,
    "dry_multiplier": 0.75,
    "dry_base": 1.5,
    "dry_allowed_length": 3,
    "dry_penalty_last_n": 6,
    "dry_sequence_breakers": ["\n", "ab"],
    "dry_breaker_token_ids": [97, 99],
    "logit_bias": {"97": 1.5},
    "embedding_bias": [0.5] * SCRIPTED_VOCAB_SIZE,
    "allowed_token_ids": [97, 98],
    "bad": ["no"],
    "bad_token_ids": [[97, 98]],
    "no_repeat_ngram_size": 2,
    "stop": ["end"],
    "stop_token_ids": [99],
    "end_id": 100,
    "ignore_eos": True,
    "include_stop_str_in_output": True,
    "logprobs": 2,
    "logprob_token_ids": [98, 97],
    "prompt_logprobs": 3,
    "logprobs_mode": "processed",
    "use_beam_search": True,
    "length_penalty": 0.5,
    "early_stopping": "never",
    "beam_search_diversity_rate": 0.5,
    "beam_width_array": [2, 1],
    "guided_decoding": {"regex": "[a-z]+"},
    "thinking_token_budget": 5,
    "truncate_prompt_tokens": 2,
    "token_healing": True,
    "add_special_tokens": False,
    "skip_special_tokens": False,
    "detokenize": False,
    "return_context_logits": True,
    "return_generation_logits": True,
    "cache_salt": "team 7",
}

# A plain prompt refuses these.
CHAT_ONLY = {"thinking_token_budget"}

TRITON_VALUES = VALUES | {"include_stop_str_in_output": False}
AS_TENSORS = {
    "logit_bias": json.dumps(VALUES["logit_bias"]),
    "guided_decoding": json.dumps(VALUES["guided_decoding"]),
    "bad_token_ids": [97, 98, 2, -1],
    "early_stopping": 2,
}
LMI_SPELLINGS = {
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_length",
    "stop": "stop_sequences",
    "bad": "bad_sequences",
    "ignore_eos": "ignore_eos_token",
    "logprobs": "top_n_tokens",
    "truncate_prompt_tokens": "truncate",
}
