"""Walks the parameter table: each parameter must reach the engine through each door."""

import json

import pytest
from lmi_client import invoke
from serving import SCRIPTED_VOCAB_SIZE
from triton_clients import GENERATING, TRANSPORTS, prompt_for

# A value that no door has as its default, as the engine's side writes it in JSON.
VALUES = {
    "temperature": 0.5,
    "top_k": 7,
    "top_p": 0.75,
    "min_p": 0.125,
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
    "prompt_logprobs": 3,
    "logprobs_mode": "processed",
    "use_beam_search": True,
    "length_penalty": 0.5,
    "early_stopping": "never",
    "beam_search_diversity_rate": 0.5,
    "beam_width_array": [2, 1],
    "guided_decoding": {"regex": "[a-z]+"},
    "truncate_prompt_tokens": 2,
    "add_special_tokens": False,
    "skip_special_tokens": False,
    "detokenize": False,
    "return_context_logits": True,
    "return_generation_logits": True,
    "cache_salt": "team 7",
}


def openai_completions(server, params):
    reply = server.post("/v1/completions", {"prompt": "abc", **params})
    assert reply.status == 200, reply.body


def openai_chat(server, params):
    if "logprobs" in params:
        params = params | {"logprobs": True, "top_logprobs": params["logprobs"]}
    messages = [{"role": "user", "content": "abc"}]
    reply = server.post("/v1/chat/completions", {"messages": messages, **params})
    assert reply.status == 200, reply.body


def lmi_own_names(server, params):
    invoke(server, "abc", **{"n": 1} | params)  # Left out, n would follow best_of.


LMI_SPELLINGS = {
    "max_tokens": "max_new_tokens",
    "min_tokens": "min_length",
    "stop": "stop_sequences",
    "bad": "bad_sequences",
    "ignore_eos": "ignore_eos_token",
    "logprobs": "top_n_tokens",
    "truncate_prompt_tokens": "truncate",
}


def lmi(server, params):
    lmi_own_names(server, {LMI_SPELLINGS.get(name, name): params[name] for name in params})


# Each sends parameters, given by their own names, in its door's spelling.
DOORS = [openai_completions, openai_chat, lmi, lmi_own_names]


@pytest.mark.parametrize("send", DOORS)
def test_each_parameter_arrives_and_changes_no_other(scripted, send):
    names = scripted.get("/test/parameters").json()
    assert set(names) == set(VALUES), "give the new parameter a value in VALUES"

    def arrived(params):
        send(scripted, {"temperature": 0.25, "max_tokens": 4} | params)
        return scripted.get("/test/last_params").json()

    plain = arrived({})
    for name in names:
        assert plain.get(name) != VALUES[name], name
        changed = arrived({name: VALUES[name]})
        if send in (lmi, lmi_own_names) and name != "logprobs":
            # LMI's details have each token's logprob.
            assert changed.pop("logprobs", 0) == 0, name
        assert changed == plain | {name: VALUES[name]}, name


# Upstream's names for parameters.
TRITON_SPELLINGS = {
    "max_tokens": "request_output_len",
    "top_k": "runtime_top_k",
    "top_p": "runtime_top_p",
    "top_p_min": "runtime_top_p_min",
    "top_p_decay": "runtime_top_p_decay",
    "top_p_reset_ids": "runtime_top_p_reset_ids",
    "length_penalty": "len_penalty",
    "seed": "random_seed",
    "min_tokens": "min_length",
    "n": "num_return_sequences",
    "bad": "bad_words",
    "bad_token_ids": "bad_words_list",
    "stop": "stop_words",
}
TRITON_VALUES = VALUES | {"include_stop_str_in_output": False}
AS_TENSORS = {
    "logit_bias": json.dumps(VALUES["logit_bias"]),
    "guided_decoding": json.dumps(VALUES["guided_decoding"]),
    "bad_token_ids": [97, 98, 2, -1],
    "early_stopping": 2,
}


@pytest.mark.parametrize("model", GENERATING)
@pytest.mark.parametrize("send", TRANSPORTS)
def test_each_parameter_arrives_through_each_triton_model(triton_server, send, model):
    def arrived(inputs):
        length = {} if "request_output_len" in inputs else {"max_tokens": 4}
        send(
            triton_server, model, prompt_for(model, "abc") | {"temperature": 0.25} | length | inputs
        )
        return triton_server.get("/test/last_params").json()

    plain = arrived({})
    for name in triton_server.get("/test/parameters").json():
        value = TRITON_VALUES[name]
        assert plain.get(name) != value, name
        spellings = {name, TRITON_SPELLINGS.get(name, name)}
        if model == "tensorrt_llm":
            spellings -= {"stop"}  # There it cancels a request.
        for spelling in spellings:
            assert arrived({spelling: AS_TENSORS.get(name, value)}) == plain | {name: value}, (
                spelling
            )
