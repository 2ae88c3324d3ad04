"""forced_token_ids and return_draft_token_ids, on the scripted model."""

import json
import re

import pytest
from serving import EOS, SCRIPTED_VOCAB_SIZE, said_call
from tool_chat import TOOLS, user

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
REGEX = {"type": "regex", "regex": "[a-f]{4}[x-z]{16}"}


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0},
        {"top_p": 0.8, "top_p_decay": 0.9, "logprobs_mode": "processed"},
        {"frequency_penalty": 1.5, "dry_multiplier": 1, "no_repeat_ngram_size": 2},
        {"response_format": REGEX},
        {"token_healing": True},
    ],
)
@pytest.mark.parametrize("length", [1, 7, 20])
def test_forcing_the_start_of_an_answer_gives_it_again(scripted, fields, length):
    fields = {"seed": 3, "max_tokens": 20, "logprobs": 3} | fields
    [drawn] = scripted.complete("abc", **fields)["choices"]
    reply = scripted.complete("abc", forced_token_ids=drawn["token_ids"][:length], **fields)
    assert reply["choices"] == [drawn]


def test_each_choice_goes_on_from_the_forced_tokens_whatever_the_filters(scripted):
    def ranks(**fields):
        reply = scripted.complete(
            "abc", max_tokens=3, seed=1, temperature=1e-4, top_k=2, logprobs=26, **fields
        )
        return reply["choices"], reply["choices"][0]["logprobs"]["top_tokens"]

    _, tops = ranks()
    worst = tops[0][-1]
    choices, _ = ranks(forced_token_ids=[worst["id"]], n=2)
    rest = scripted.complete("abc" + worst["token"], max_tokens=2, top_k=1)["choices"][0]["text"]
    assert not worst["kept"]
    assert [choice["text"] for choice in choices] == [worst["token"] + rest] * 2
    assert choices[0]["logprobs"]["token_logprobs"][0] == worst["logprob"]


def test_forced_tokens_stop_as_drawn_ones_do(scripted):
    for ids, fields, ending in [
        ([*b"XY", EOS, *b"Z"], {}, ("XY", "stop")),
        ([*b"XY;Z"], {"stop": ";"}, ("XY", "stop")),
        ([*b"XYZ"], {"max_tokens": 2}, ("XY", "length")),
    ]:
        [choice] = scripted.complete("abc", forced_token_ids=ids, **fields)["choices"]
        assert (choice["text"], choice["finish_reason"]) == ending


def test_they_are_read_several_at_a_time_and_are_no_draft(start_scripted):
    server = start_scripted()
    fields = {"forced_token_ids": [*b"X" * 40], "max_tokens": 41, "return_draft_token_ids": True}
    reply = server.complete("abc", **fields)
    assert reply["choices"][0]["draft_token_ids"] == [None] * 41
    assert set(reply["usage"]["completion_tokens_details"].values()) == {0}
    assert server.metrics()["steps_total"] <= 10


def test_reasoning_and_a_call_go_on_from_their_middle(scripted_tools):
    thought = "<think>\nHm.\n</think>\n\n"
    said = thought + said_call("roll", {"sides": 6})
    forced = [*(said[: said.index("6")] + "9").encode()]
    body = {"messages": [user(said)], "tools": TOOLS, "forced_token_ids": forced, "logprobs": True}
    [choice] = scripted_tools.post(CHAT, body).json()["choices"]
    [call] = choice["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"sides": 9}
    assert (choice["message"]["reasoning_content"], choice["reasoning_tokens"]) == (
        "Hm.",
        len(thought),
    )


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"forced_token_ids": [SCRIPTED_VOCAB_SIZE]}, "vocabulary"),
        ({"forced_token_ids": "a"}, "list"),
        ({"use_beam_search": True, "best_of": 2}, "beam search"),
        ({"response_format": REGEX}, "rules out token 122 at position 1"),
        ({"allowed_token_ids": [*b"ab"]}, "rules out token 122 at position 1"),
        ({"bad": ["az"]}, "rules out token 122 at position 1"),
        ({"prompt": ["a"] * 128, "forced_token_ids": [1] * 8193}, "is limited to"),
    ],
)
def test_what_cannot_be_forced_is_refused(scripted, fields, problem):
    body = {"prompt": "abc", "max_tokens": 4, "forced_token_ids": [*b"az"]} | fields
    reply = scripted.post(COMPLETIONS, body)
    error = reply.json()["error"]
    assert (reply.status, error["param"]) == (400, "forced_token_ids")
    assert re.search(problem, error["message"])


@pytest.mark.parametrize("stream", [False, True])
def test_each_token_says_what_was_drafted_for_it(scripted, stream):
    fields = {"prediction": {"type": "content", "content": "abcdef"}, "stream": stream}
    reply = scripted.complete("abcXef<say>", return_draft_token_ids=True, **fields)
    choices = [choice for chunk in (reply if stream else [reply]) for choice in chunk["choices"]]
    drafts = [id for choice in choices for id in choice["draft_token_ids"]]
    assert drafts == [*b"abcd", None, *b"f", None]
    assert "draft_token_ids" not in json.dumps(scripted.complete("abcXef<say>", **fields))
