"""Walks the parameter table: each parameter must reach the engine through each protocol."""

import pytest
from lmi_client import invoke
from parameter_values import AS_TENSORS, CHAT_ONLY, LMI_SPELLINGS, TRITON_VALUES, VALUES
from response_events import RESPONSES, response_of
from triton_clients import GENERATING, TRANSPORTS, prompt_for


def openai_completions(server, params):
    reply = server.post("/v1/completions", {"prompt": "abc", **params})
    assert reply.status == 200, reply.body


def openai_chat(server, params):
    if "logprobs" in params:
        params = params | {"logprobs": True, "top_logprobs": params["logprobs"]}
    messages = [{"role": "user", "content": "abc"}]
    reply = server.post("/v1/chat/completions", {"messages": messages, **params})
    assert reply.status == 200, reply.body


def openai_responses(server, params):
    spellings = {"max_tokens": "max_output_tokens", "logprobs": "top_logprobs"}
    fields = {spellings.get(name, name): value for name, value in params.items()}
    response_of(server.post(RESPONSES, {"input": "abc", **fields}))


def lmi_own_names(server, params):
    invoke(server, "abc", **{"n": 1} | params)  # Left out, n would follow best_of.


def lmi(server, params):
    lmi_own_names(server, {LMI_SPELLINGS.get(name, name): params[name] for name in params})


# Each sends parameters, given by their own names, in its protocol's spelling.
PROTOCOLS = [openai_completions, openai_chat, openai_responses, lmi, lmi_own_names]

# A response has one answer, and nowhere to score its prompt.
NOT_IN_RESPONSES = {"n", "prompt_logprobs", "return_context_logits", "return_generation_logits"}


@pytest.mark.parametrize("send", PROTOCOLS)
def test_each_parameter_arrives_and_changes_no_other(scripted, send):
    names = scripted.get("/test/parameters").json()
    assert set(names) == set(VALUES), "give the new parameter a value in VALUES"

    def arrived(params):
        send(scripted, {"temperature": 0.25, "max_tokens": 4} | params)
        return scripted.get("/test/last_params").json()

    plain = arrived({})
    for name in names:
        assert plain.get(name) != VALUES[name], name
        if name in CHAT_ONLY and send not in (openai_chat, openai_responses):
            with pytest.raises(AssertionError, match=f"{name}: needs a chat"):
                arrived({name: VALUES[name]})
            continue
        if send is openai_responses and name in NOT_IN_RESPONSES:
            reply = scripted.post(RESPONSES, {"input": "abc", name: VALUES[name]})
            assert (reply.status, reply.json()["error"]["param"]) == (400, name)
            continue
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
    for name in sorted(set(triton_server.get("/test/parameters").json()) - CHAT_ONLY):
        value = TRITON_VALUES[name]
        assert plain.get(name) != value, name
        spellings = {name, TRITON_SPELLINGS.get(name, name)}
        if model == "tensorrt_llm":
            spellings -= {"stop"}  # There it cancels a request.
        for spelling in spellings:
            assert arrived({spelling: AS_TENSORS.get(name, value)}) == plain | {name: value}, (
                spelling
            )
