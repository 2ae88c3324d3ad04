"""Every field is applied or refused by name, and a bad request fails alone."""

import socket

import pytest
from serving import SCRIPTED_VOCAB_SIZE, read_reply

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
MESSAGES = [{"role": "user", "content": "hi"}]
TOOL = {"type": "function", "function": {"name": "f"}}


def refusal(reply):
    assert reply.status == 400, reply.body
    assert reply.headers["Content-Type"] == "application/json"
    error = reply.json()["error"]
    assert error["type"] == "invalid_request_error"
    return error


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"temprature": 1}, "temprature", "did you mean temperature?"),
        ({"streem": True}, "streem", "did you mean stream?"),
        ({"temperature": "1"}, "temperature", "number"),
        ({"temperature": -1}, "temperature", "-1"),
        ({"top_k": -2}, "top_k", "-2"),
        ({"top_k": 2**64 - 1}, "top_k", "integer"),
        ({"echo": 1}, "echo", "true or false"),
        ({"n": 2, "temperature": 0}, "n", "greedy"),
        ({"logit_bias": {str(SCRIPTED_VOCAB_SIZE): 1}}, "logit_bias", "vocabulary"),
        ({"logit_bias": {"-1": 1}}, "logit_bias", "vocabulary"),
        ({"logit_bias": {"x": 1}}, "logit_bias", "token id"),
        ({"suffix": "x"}, "suffix", "not supported"),
        ({"store": True}, "store", "send false"),
        ({"chat_template": "x"}, "chat_template", "--chat-template"),
        ({"stream_options": {"usage": True}}, "stream_options", "stream"),
        ({"response_format": {"type": "xml"}}, "response_format.type", "json_schema"),
        (
            {"response_format": {"type": "json", "shema": {}}},
            "response_format",
            "did you mean schema?",
        ),
        ({"response_format": {"type": "regex", "regex": "("}}, "response_format", ""),
        (
            {"response_format": {"type": "json_object"}, "guided_decoding": {"regex": "a"}},
            "response_format",
            "guided_decoding",
        ),
        ({"guided_decoding": {"regex": "("}}, "guided_decoding", ""),
        ({"prediction": {"type": "tokens"}}, "prediction.type", "content"),
        ({"model": "m" * 513}, "model", "512"),
        ({"n": 1025}, "n", "1024"),
        ({"n": 2**63 - 1}, "n", "1024"),
        ({"stop": [str(i) for i in range(65)]}, "stop", "64"),
        ({"stop": "x" * 1025}, "stop", "1024"),
        ({"stop_token_ids": [0] * (2**20 + 1)}, "stop_token_ids", "1048576"),
        ({"n": 9, "return_generation_logits": True}, "return_generation_logits", "max_tokens"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_refused_before_any_stream_starts(scripted, fields, param, words):
    for path, body in ((COMPLETIONS, {"prompt": "hi"}), (CHAT, {"messages": MESSAGES})):
        for stream in (False, True):
            error = refusal(scripted.post(path, body | {"stream": stream} | fields))
            assert error["param"].startswith(param)
            assert error["message"].startswith(param) and words in error["message"]


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        (COMPLETIONS, b"", "body"),
        (COMPLETIONS, b'{"prompt": "a"', "body"),
        (COMPLETIONS, b'{"prompt": "\xff"}', "body"),
        (COMPLETIONS, b'{"prompt": "a", "temperature": NaN}', "body"),
        (COMPLETIONS, b"[" * 1_000_000, "body"),
        (COMPLETIONS, [], "body"),
        (COMPLETIONS, {}, "prompt"),
        (COMPLETIONS, {"prompt": []}, "prompt"),
        (COMPLETIONS, {"prompt": [1, "a"]}, "prompt"),
        (COMPLETIONS, {"prompt": [SCRIPTED_VOCAB_SIZE]}, "prompt"),
        (COMPLETIONS, {"prompt": ["a"] * 129}, "prompt"),
        (COMPLETIONS, {"prompt": ["a", "a" * 9000], "stream": True}, "prompt"),
        (COMPLETIONS, {"prompt": ["a"] * 100, "n": 11}, "n"),
        (COMPLETIONS, {"prompt": "a", "n": 8, "logprobs": 100}, "logprobs"),
        (COMPLETIONS, {"prompt": ["a", "b"], "return_beam_tree": True}, "return_beam_tree"),
        (COMPLETIONS, {"messages": MESSAGES}, "messages"),
        (COMPLETIONS, {"prompt": "a", "tools": [TOOL]}, "tools"),
        (COMPLETIONS, {"prompt": "a", "tool_choice": "required"}, "tool_choice"),
        (CHAT, {}, "messages"),
        (CHAT, {"messages": [{"role": "user", "content": "a" * 9000}]}, "messages"),
        (CHAT, {"messages": MESSAGES, "logprobs": 2}, "logprobs"),
        (CHAT, {"messages": MESSAGES, "top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"messages": MESSAGES, "logprobs": True, "top_logprobs": 101}, "top_logprobs"),
        (
            CHAT,
            {"messages": MESSAGES, "max_tokens": 1, "max_completion_tokens": 2},
            "max_completion_tokens",
        ),
        ("/v1/explain", {"top_p": 2}, "top_p"),
        ("/tokenize", {"prompt": [1]}, "prompt"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_refused_and_leaves_nothing_running(scripted, path, body, param):
    assert refusal(scripted.post(path, body))["param"] == param
    scripted.wait_for_metrics(requests_running=0, requests_waiting=0)


def test_neutral_values_and_nulls_pass(scripted):
    neutral = {
        "tools": [],
        "tool_choice": "none",
        "store": False,
        "modalities": ["text"],
        "user": "someone",
        "metadata": {"a": "b"},
        "lora_request": None,
        "top_k": -1,
        "top_p_min": 0,
        "temperature": None,
        "stream": None,
        "stop": [],
        "top_logprobs": 0,
        "spaces_between_special_tokens": True,
    }
    reply = scripted.post(CHAT, {"messages": MESSAGES} | neutral).json()
    assert (reply["strategy"], reply["choices"][0]["message"]["content"]) == ("temperature", "hi")


def test_a_bad_row_is_an_error_and_no_token(scripted):
    reply = scripted.post(COMPLETIONS, {"prompt": "<nan>"})
    assert (reply.status, reply.json()["error"]["type"]) == (500, "server_error")


def test_a_failure_in_a_stream_is_its_last_event(start_scripted):
    server = start_scripted()
    server.post("/test/pause")
    with server.send(COMPLETIONS, {"prompt": "<nan>", "stream": True}) as sock:
        assert sock.recv(15, socket.MSG_PEEK).startswith(b"HTTP/1.1 200")
        server.post("/test/resume")
        assert "NaN" in read_reply(sock).events()[-1]["error"]["message"]
