"""Walks the parameter table over the sampler's routes: each parameter acts, or is refused."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import tokendraw as td

REFERENCE = Path(__file__).parents[3] / "docs/reference/parameters.md"


class Row(NamedTuple):
    name: str
    section: str
    needs: str


# The page is made from the table, and the command line's tests keep it so.
TABLE = [
    Row(name, section.split("\n")[0], needs)
    for section in REFERENCE.read_text().split("\n## ")[1:]
    for name, needs in re.findall(r"^\| `(\w+)` \|[^|]+\|[^|]+\| (\w+) \|", section, re.MULTILINE)
]

# Stands for a model: row t holds the logits that follow token t.
VOCAB_SIZE, EOS, PROMPT = 8, 0, [1, 2, 3, 4]
LOGITS = np.random.default_rng(0).normal(0, 1, (VOCAB_SIZE, VOCAB_SIZE)).astype(np.float32)

# For each parameter, a value that changes what that model gives.
ACTIVE = {
    "temperature": 0.25,
    "top_k": 2,
    "top_p": 0.5,
    "min_p": 0.5,
    "top_n_sigma": 0.5,
    "typical_p": 0.3,
    "xtc_probability": 1.0,
    "xtc_threshold": 0.3,
    "top_p_decay": 0.5,
    "top_p_min": 0.9,
    "top_p_reset_ids": 6,
    "seed": 99,
    "n": 2,
    "best_of": 2,
    "max_tokens": 1,
    "min_tokens": 5,
    "repetition_penalty": 3.0,
    "presence_penalty": 2.0,
    "frequency_penalty": 2.0,
    "prompt_ignore_length": 4,
    "repeat_last_n": 1,
    "dry_multiplier": 9.0,
    "dry_base": 50.0,
    "dry_allowed_length": 0,
    "dry_penalty_last_n": 2,
    "dry_sequence_breakers": ["no"],
    "dry_breaker_token_ids": [2, 3, 4, 7],
    "logit_bias": {5: 4.0},
    "embedding_bias": [0.0] * 5 + [4.0] * 3,
    "allowed_token_ids": [4, 5],
    "bad": ["no"],
    "bad_token_ids": [[4, 7]],
    "no_repeat_ngram_size": 1,
    "stop": ["end"],
    "stop_token_ids": [7],
    "end_id": 7,
    "ignore_eos": True,
    "include_stop_str_in_output": True,
    "logprobs": 2,
    "logprob_token_ids": [5, 2],
    "prompt_logprobs": 2,
    "logprobs_mode": "processed",
    "use_beam_search": True,
    "length_penalty": 2.0,
    "early_stopping": "never",
    "beam_search_diversity_rate": 3.0,
    "beam_width_array": [1, 2],
    "guided_decoding": {"regex": "a"},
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

# What a parameter qualifies, without which it has nothing to change.
PARTNERS = {
    "xtc_threshold": {"xtc_probability": 1.0},
    "top_p_min": {"top_p_decay": 0.5},
    "top_p_reset_ids": {"top_p_decay": 0.5},
    "prompt_ignore_length": {"presence_penalty": 2.0},
    "repeat_last_n": {"presence_penalty": 2.0},
    "dry_multiplier": {"dry_allowed_length": 0},
    "dry_base": {"dry_multiplier": 0.25, "dry_allowed_length": 0, "min_tokens": 8},
    "dry_allowed_length": {"dry_multiplier": 2.0},
    "dry_penalty_last_n": {"dry_multiplier": 2.0, "dry_allowed_length": 0},
    "dry_breaker_token_ids": {"dry_multiplier": 2.0, "dry_allowed_length": 0},
    "logprobs_mode": {"temperature": 0.5},
    "early_stopping": {"length_penalty": 2.0},
}

# No route of the sampler returns text, so each already does what detokenize=False asks.
WALK = [pytest.param(row, id=row.name) for row in TABLE if row.name != "detokenize"]


def check(run, base, name, *, is_refused):
    """`run(params)` gives plain lists, which the parameter must change unless it is refused."""
    if is_refused:
        params = td.SamplingParams(**base | {name: ACTIVE[name]})
        with pytest.raises(ValueError, match=f"^{name}: "):
            run(params)
        return
    without = td.SamplingParams(**base | PARTNERS.get(name, {}))
    assert run(without) == run(without) != run(without.replace(**{name: ACTIVE[name]}))


def check_single_draws(row, call, unsupported=()):
    """`call(function, logits, ...)` makes a call of a function that keeps no history."""

    def run(params):
        draws = call(td.sample_with_logprobs, LOGITS, params, range(VOCAB_SIZE))
        return [column.tolist() for column in draws]

    is_refused = row.needs != "row" or row.name in unsupported
    check(run, {"temperature": 1, "seed": 1}, row.name, is_refused=is_refused)
