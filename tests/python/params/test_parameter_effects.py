"""Walks the parameter table on a tiny model: by every route, each parameter must change the reply,
and must give the text that it gives in `LLM.generate`."""

import itertools
import json
import re
import uuid
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_checkpoints as tiny
import tokendraw as td
from conftest import launch_serve
from parameter_values import CHAT_ONLY, LMI_SPELLINGS, VALUES
from triton_clients import grpc_unary, http_json

PROMPT = "Hello, world"
TOKENIZER = tiny.FAMILIES["llama3"][2]()
A, B, EOS = map(TOKENIZER.token_to_id, ["a", "b", "<|eot|>"])
IN_PROMPT = TOKENIZER.encode(PROMPT).ids[1]

# Protocols have defaults of their own for these, so every request sets them.
COMMON = {
    "temperature": 0.875,
    "seed": 1,
    "max_tokens": 12,
    "n": 1,
    "prompt_ignore_length": 0,
    "include_stop_str_in_output": False,
}
ONLY_A = {"logit_bias": {A: 50}}
ONLY_EOS = {"logit_bias": {EOS: 50}}
DECAYING = {"top_p": 0.99, "top_p_decay": 0.5}
DRY = ONLY_A | {"dry_multiplier": 100.0}
BEAMS = {"use_beam_search": True, "best_of": 4}
ENDING_BEAMS = BEAMS | {"length_penalty": 0.0, "early_stopping": True, "logit_bias": {EOS: 4}}

# For each parameter: a value, and the others under which that value changes the reply.
EFFECTS = {
    "temperature": (0.25, {}),
    "top_k": (2, {}),
    "top_p": (0.125, {}),
    "min_p": (0.875, {}),
    "top_n_sigma": (0.25, {}),
    "typical_p": (0.125, {}),
    "xtc_probability": (1.0, {"top_k": 3}),
    "xtc_threshold": (0.5, {"top_k": 3, "xtc_probability": 1.0}),
    "top_p_decay": (0.5, {"top_p": 0.99}),
    "top_p_min": (0.875, DECAYING),
    "top_p_reset_ids": (A, DECAYING | {"logit_bias": {A: 6}}),
    "seed": (2, {}),
    "n": (2, {}),
    "best_of": (8, {}),
    "max_tokens": (3, {}),
    "min_tokens": (3, ONLY_EOS),
    "repetition_penalty": (1000.0, ONLY_A),
    "presence_penalty": (100.0, ONLY_A),
    "frequency_penalty": (20.0, ONLY_A),
    "prompt_ignore_length": (99, {"logit_bias": {IN_PROMPT: 50}, "presence_penalty": 100.0}),
    "repeat_last_n": (1, ONLY_A | {"presence_penalty": 100.0}),
    "dry_multiplier": (100.0, ONLY_A),
    "dry_base": (1000.0, ONLY_A | {"dry_multiplier": 0.125}),
    "dry_allowed_length": (5, DRY),
    "dry_penalty_last_n": (2, DRY),
    "dry_sequence_breakers": (["a"], DRY),
    "dry_breaker_token_ids": ([A], DRY),
    "logit_bias": ({A: 50}, {}),
    "embedding_bias": ([50.0 * (token == A) for token in range(tiny.VOCAB_SIZE)], {}),
    "allowed_token_ids": ([A, B], {}),
    "bad": (["a"], ONLY_A),
    "bad_token_ids": ([[A, A]], ONLY_A),
    "no_repeat_ngram_size": (2, ONLY_A),
    "stop": (["aa"], ONLY_A),
    "stop_token_ids": ([A], ONLY_A),
    "end_id": (A, ONLY_A),
    "ignore_eos": (True, ONLY_EOS | {"skip_special_tokens": False}),
    "include_stop_str_in_output": (True, ONLY_A | {"stop": ["aa"]}),
    "logprobs": (2, {}),
    "logprob_token_ids": ([B, A], {}),
    "prompt_logprobs": (1, {}),
    "logprobs_mode": ("processed", {"top_k": 2, "logprobs": 1}),
    "use_beam_search": (True, {"best_of": 2}),
    "length_penalty": (2.0, ENDING_BEAMS | {"early_stopping": "never"}),
    "early_stopping": ("never", ENDING_BEAMS | {"length_penalty": 2.0}),
    "beam_search_diversity_rate": (9.0, BEAMS),
    "beam_width_array": ([1], BEAMS),
    "guided_decoding": ({"choice": ["no"]}, {}),
    "truncate_prompt_tokens": (1, {}),
    "token_healing": (True, {}),
    "add_special_tokens": (False, {}),
    "skip_special_tokens": (False, ONLY_EOS | {"ignore_eos": True}),
    "detokenize": (False, ONLY_A),
    "return_context_logits": (True, {}),
    "return_generation_logits": (True, {}),
}


@pytest.fixture(scope="module")
def routes(bin_dir, program, tmp_path_factory):
    """One model behind every interface. Its chat template gives the last message as it is."""
    folder = tmp_path_factory.mktemp("model")
    tiny.save("llama3", folder)
    tiny.edit_json(folder / "tokenizer_config.json", {"chat_template": "{{ messages[0].content }}"})
    # The counts of drafts depend on the clock.
    flags = [folder, "--cache-dtype", "f32", "--max-draft-len", "0"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("cache")))
        with (
            launch_serve(bin_dir, tmp_path_factory, *flags, "--grpc-port", "0") as server,
            td.LLM(folder, cache_dtype="f32", max_draft_len=0, threads=1) as llm,
        ):
            yield SimpleNamespace(server=server, llm=llm, program=program, flags=flags)


# Each route takes parameters by their own names, and returns the first text and all else that the
# caller sees, without the ids and times that differ between any two replies.

MESSAGES = [{"role": "user", "content": PROMPT}]


def seen_in(result):
    logits = [result.context_logits, *(output.generation_logits for output in result.outputs)]
    rest = result.outputs, result.prompt_logprobs, [np.shape(rows) for rows in logits]
    return result.outputs[0].text, rest


def llm_generate(routes, params):
    return seen_in(*routes.llm.generate(PROMPT, td.SamplingParams(**params)))


def llm_chat(routes, params):
    return seen_in(*routes.llm.chat(MESSAGES, td.SamplingParams(**params)))


def command_line(routes, params):
    line = json.dumps({"messages": MESSAGES, **params}).encode()
    reply = routes.program.json("generate", *routes.flags, "--threads=1", "--input=-", stdin=line)
    return reply["outputs"][0]["text"], reply | {"seed": None, "strategy": None}


def post(routes, path, body):
    reply = routes.server.post(path, body)
    assert reply.status == 200, reply.body
    return reply.json()


def openai_completions(routes, params):
    reply = post(routes, "/v1/completions", {"prompt": PROMPT, **params})
    return reply["choices"][0]["text"], reply["choices"]


def openai_chat(routes, params):
    if "logprobs" in params:
        params = params | {"logprobs": True, "top_logprobs": params["logprobs"]}
    reply = post(routes, "/v1/chat/completions", {"messages": MESSAGES, **params})
    rest = reply["choices"], reply.get("prompt_logprobs")
    return reply["choices"][0]["message"]["content"], rest


def lmi(routes, params):
    parameters = {LMI_SPELLINGS.get(name, name): value for name, value in params.items()}
    parameters |= {"do_sample": True, "details": True}
    reply = post(routes, "/invocations", {"inputs": PROMPT, "parameters": parameters})
    return reply["generated_text"], reply


def as_tensor(name, value):
    if name == "bad_token_ids":
        tokens = list(itertools.chain(*value))
        ends = list(itertools.accumulate(map(len, value)))
        return tokens + ends + [-1] * (len(tokens) - len(ends))
    return json.dumps(value) if isinstance(value, dict) else 2 if value == "never" else value


def triton(send, routes, params):
    inputs = {name: as_tensor(name, value) for name, value in params.items()}
    inputs |= {"text_input": PROMPT, "exclude_input_in_output": True}
    reply = send(routes.server, "ensemble", inputs)
    return reply["text_output"][0], reply


def triton_http(routes, params):
    return triton(http_json, routes, params)


def triton_grpc(routes, params):
    return triton(grpc_unary, routes, params)


SERVED = [openai_completions, openai_chat, lmi, triton_http, triton_grpc]
ROUTES = [llm_generate, llm_chat, command_line, *SERVED]


def unshared(params):
    """With a salt of its own, so that no reply counts cached tokens."""
    return COMMON | params | {"cache_salt": uuid.uuid4().hex}


def alike(*replies):
    """Equal but for the last bits of floats, which depend on where the KV cache puts a prompt."""
    one, other = (re.split(r"(-?\d+\.\d+(?:e-?\d+)?)", repr(reply)) for reply in replies)
    floats = (np.array(parts[1::2], float) for parts in (one, other))
    return one[::2] == other[::2] and np.allclose(*floats, atol=1e-3)


def test_every_parameter_has_an_effect_to_test():
    assert {*EFFECTS, *CHAT_ONLY, "cache_salt"} == set(VALUES)


@pytest.mark.parametrize("route", ROUTES)
def test_a_request_sent_twice_gets_one_reply(routes, route):
    """Otherwise any two replies would differ, whatever their parameters."""
    assert alike(*(route(routes, unshared({"logprobs": 1})) for _ in range(2)))


@pytest.mark.parametrize("name", EFFECTS)
@pytest.mark.parametrize("route", ROUTES)
def test_each_parameter_acts(routes, route, name):
    value, others = EFFECTS[name]
    text, rest = route(routes, unshared(others | {name: value}))
    assert not alike((text, rest), route(routes, unshared(others)))
    assert text == llm_generate(routes, unshared(others | {name: value}))[0]


def salted_twice():
    """Two requests with one salt, then one with another."""
    first = unshared({})
    return [first, first, unshared({})]


@pytest.mark.parametrize("route", SERVED)
def test_cache_salt_acts_on_the_server(routes, route):
    reused = []
    for params in salted_twice():
        before = routes.server.metrics()["prompt_tokens_reused_total"]
        route(routes, params)
        reused.append(routes.server.metrics()["prompt_tokens_reused_total"] > before)
    assert reused == [False, True, False]


@pytest.mark.parametrize(("method", "prompt"), [("generate", PROMPT), ("chat", MESSAGES)])
def test_cache_salt_acts_in_python(routes, method, prompt):
    call = getattr(routes.llm, method)
    results = [call(prompt, td.SamplingParams(**params))[0] for params in salted_twice()]
    assert [result.usage.cached_prompt_tokens > 0 for result in results] == [False, True, False]


def test_cache_salt_acts_in_a_batch_file(routes):
    lines = "\n".join(json.dumps({"prompt": PROMPT, **params}) for params in salted_twice())
    flags = [*routes.flags, "--max-batch-size=1", "--input=-"]
    replies = routes.program.run("generate", *flags, stdin=lines.encode())[0].splitlines()
    cached = [json.loads(reply)["usage"]["cached_prompt_tokens"] for reply in replies]
    assert [count > 0 for count in cached] == [False, True, False]
