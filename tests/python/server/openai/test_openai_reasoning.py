"""Reasoning through the openai package, on the scripted model."""

import json

import openai
import pytest
from serving import SAY, said_call
from tool_chat import TOOLS, ask, calls_of, user

THOUGHT = "<think>\nLet me see, é.\n</think>\n\n"
OPEN = {"chat_template_kwargs": {"enable_thinking": True}}
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def parts(reply):
    message = reply.choices[0].message
    return message.model_extra.get("reasoning_content"), message.content or ""


@streamed_or_not
@pytest.mark.parametrize("extra", [{}, OPEN], ids=["by the model", "by the prompt"])
def test_reasoning_comes_apart_and_is_counted(scripted_tools, stream, extra):
    reply = ask(scripted_tools, THOUGHT + "Yes.", stream, extra)
    assert parts(reply) == ("Let me see, é.", "Yes.")
    counted = reply.usage.completion_tokens_details.reasoning_tokens
    assert reply.usage.completion_tokens - counted == len("Yes.") + 1


def test_an_answer_needs_no_reasoning(scripted_tools):
    reply = ask(scripted_tools, "<thin air")
    assert parts(reply) == (None, "<thin air")
    assert reply.usage.completion_tokens_details.reasoning_tokens == 0


@streamed_or_not
def test_guides_stops_and_calls_apply_to_the_answer(scripted_tools, stream):
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"enum": [[1]]}}}
    reasoning, content = parts(
        ask(scripted_tools, THOUGHT + "No", stream, OPEN, response_format=schema)
    )
    assert (reasoning, json.loads(content)) == ("Let me see, é.", [1])
    assert parts(ask(scripted_tools, THOUGHT + "I see.", stream, stop="see")) == (reasoning, "I ")

    calls = [said_call("roll", {"sides": sides}) for sides in (4, 6)]
    said = f"<think>\n{calls[0]}\n</think>\n\n{calls[1]}"
    reply = ask(scripted_tools, said, stream, tools=TOOLS, tool_choice="required")
    assert (parts(reply), calls_of(reply.choices[0])) == ((calls[0], ""), [("roll", {"sides": 6})])


def test_the_budget_forces_the_close(scripted_tools):
    extra = OPEN | {"thinking_token_budget": 6, "guided_decoding": {"choice": ["Done"]}}
    assert parts(ask(scripted_tools, THOUGHT, extra=extra)) == ("Let me", "Done")


def test_reasoning_that_is_cut_off_is_no_answer(scripted_tools):
    reply = ask(scripted_tools, THOUGHT, extra=OPEN, max_tokens=6)
    assert (parts(reply), reply.choices[0].finish_reason) == (("Let me", ""), "length")


def test_reasoning_effort(scripted_tools, scripted):
    prompt = ask(scripted_tools, THOUGHT, reasoning_effort="low").prompt_token_ids
    assert prompt[-9:] == [SAY, *b"<think>\n"]
    assert parts(ask(scripted_tools, THOUGHT + "Yes.", reasoning_effort="none"))[0] is None
    assert parts(ask(scripted, "Hi", reasoning_effort="high", verbosity="low")) == (None, "Hi")
    with pytest.raises(openai.BadRequestError, match="reasoning_effort: must be none, minimal"):
        ask(scripted, "Hi", reasoning_effort="lots")


def test_a_continued_message_may_be_inside_its_reasoning(scripted_tools):
    def continued(start):
        messages = [user(THOUGHT + "Yes."), {"role": "assistant", "content": start}]
        return parts(ask(scripted_tools, messages, extra={"continue_final_message": True}))

    assert continued("<think>\nLet me") == (" see, é.", "Yes.")
    assert continued(THOUGHT + "Y") == (None, "es.")
