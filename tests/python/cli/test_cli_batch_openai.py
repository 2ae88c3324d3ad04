"""The server's request bodies and OpenAI's Batch format, in `generate --input`."""

import pytest
from batch_files import Batch, byte_model, jsonl, read_table
from openai.types import BatchError, Completion, ErrorObject
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from serving import REAL_MODEL, TOOLS_TEMPLATE, said_call
from tool_chat import TOOLS, user

CHAT, COMPLETIONS, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
TYPES = {CHAT: ChatCompletion, COMPLETIONS: Completion, RESPONSES: Response}


@pytest.fixture
def batch(scripted_program, tmp_path):
    return Batch(scripted_program, tmp_path, byte_model(chat_template=TOOLS_TEMPLATE))


def batch_lines(calls):
    return [
        {"custom_id": f"r{i}", "method": "POST", "url": url, "body": body}
        for i, (url, body) in enumerate(calls)
    ]


def steady(reply):
    """Without what differs from call to call, and from one cache to another."""
    if isinstance(reply, list):
        return [*map(steady, reply)]
    if not isinstance(reply, dict):
        return reply
    unsteady = ("id", "created", "created_at", "completed_at", "cached_tokens")
    return {key: steady(value) for key, value in reply.items() if key not in unsteady}


def test_a_body_gets_the_servers_reply(program, real_server, tmp_path):
    calls = [
        (CHAT, {"messages": [user("Name a fruit")], "max_completion_tokens": 4, "n": 2}),
        (COMPLETIONS, {"prompt": ["a a a", "b"], "max_tokens": 3, "presence_penalty": 2}),
        (COMPLETIONS, {"prompt": "One, two", "max_tokens": 2, "echo": True}),
        (RESPONSES, {"input": "Hello", "max_output_tokens": 3, "metadata": {"a": "b"}}),
        (CHAT, {"messages": [user("a")], "max_completion_tokens": -5}),
    ]
    calls = [(url, body | {"model": "m", "seed": 3}) for url, body in calls]
    lines = jsonl(*batch_lines(calls), *(body for _, body in calls))
    flags = ["--threads", 1, "--max-batch-size", 1]
    results, _ = Batch(program, tmp_path, REAL_MODEL)(lines, *flags, status=1)
    for (url, body), wrapped, bare in zip(calls, results, results[len(calls) :], strict=False):
        reply = real_server.post(url, body)
        assert wrapped["response"]["status_code"] == reply.status
        assert steady(wrapped["response"]["body"]) == steady(reply.json())
        if reply.status == 200:
            assert steady(bare["response"]) == steady(reply.json())
        else:
            assert bare["error"]["message"] == reply.json()["error"]["message"]
    several = results[len(calls) + 1]
    assert [(one["index"], one["text"]) for one in several["outputs"]] == [
        (choice["index"], choice["text"]) for choice in several["response"]["choices"]
    ]


def test_batch_results_have_openais_types(batch):
    calls = [
        (CHAT, {"messages": [user("a")], "logprobs": True, "top_logprobs": 2, "stream": True}),
        (COMPLETIONS, {"prompt": "a", "logprobs": 1}),
        (RESPONSES, {"input": "a", "store": False}),
    ]
    results, err = batch(jsonl(*batch_lines(calls)), "--ignore-eos")
    assert "3 of 3 prompts succeeded, but 3 answers were cut off" in err
    assert len({result["id"] for result in results}) == 3
    for i, ((url, _), result) in enumerate(zip(calls, results, strict=True)):
        assert [*result] == ["id", "custom_id", "response", "error"]
        assert (result["custom_id"], result["error"]) == (f"r{i}", None)
        assert [*result["response"]] == ["status_code", "request_id", "body"]
        assert TYPES[url].model_validate(result["response"]["body"]).usage.total_tokens > 2


def test_bad_batch_lines_are_answered_in_that_format(batch):
    [good] = batch_lines([("/completions", {"prompt": "a"})])
    faults = {"url": "/v1/embeddings", "method": "GET", "custom_id": 5, "body": None}
    lines = jsonl(*(good | {key: value} for key, value in faults.items()), good)
    (torn, *refused, served), err = batch(lines[:60] + "\n" + lines, status=1)
    assert torn["response"] is None and BatchError.model_validate(torn["error"]).line == 1
    for result, key in zip(refused, faults, strict=True):
        assert result["response"]["status_code"] == 400
        assert ErrorObject.model_validate(result["response"]["body"]["error"]).param == key
    assert served["response"]["status_code"] == 200 and "1 of 6" in err


def test_tool_calls_reach_each_kind_of_result(batch, tmp_path):
    model = byte_model(said_call("roll", {"sides": 4}), chat_template=TOOLS_TEMPLATE)
    body = {"model": "m", "messages": [user("a")], "tools": TOOLS, "max_tokens": 99}
    lines = jsonl(*batch_lines([(CHAT, body)]), body)
    flags = ["--truncate-prompt-tokens", 1, "--temperature", 0]
    (wrapped, bare), _ = batch(lines, *flags, model=model)
    [choice] = ChatCompletion.model_validate(wrapped["response"]["body"]).choices
    assert choice.message.tool_calls[0].function.name == "roll"
    assert bare["outputs"][0]["tool_calls"][0]["function"]["name"] == "roll"
    batch(lines, *flags, "--output", "out.csv", model=model)
    row, _ = read_table(tmp_path / "out.csv")
    assert row["custom_id"] == "r0" and '"roll"' in row["tool_calls"]


def test_flags_and_defaults(batch):
    plain = {"messages": [user("a")], "max_completion_tokens": 1, "logprobs": True}
    results, _ = batch(jsonl(plain, plain | {"model": "m"}, {"input": "a"}), "--ignore-eos")
    assert [result["strategy"] == "greedy" for result in results] == [True, False, False]
    assert [len(result["outputs"][0]["token_ids"]) for result in results] == [1, 1, 2]
    assert [len(result["outputs"][0]["logprobs"]) for result in results[:2]] == [1, 1]
    results, _ = batch(jsonl(plain | {"model": "m"}), "--system", "s", status=1)
    assert results[0]["error"]["field"] == "system"


def test_bodies_wait_for_room_in_the_queue(batch):
    body = {"model": "m", "prompt": ["a"] * 128, "max_tokens": 1}
    results, _ = batch(jsonl(body) * 50, "--max-batch-size", 8)
    assert [len(result["outputs"]) for result in results] == [128] * 50
