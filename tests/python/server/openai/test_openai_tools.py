"""Tool calls through the openai package: on the scripted model, and in a loop on a real one."""

import json

import jsonschema
import openai
import pydantic
import pytest
from serving import TOOL_MODEL, said_call
from tool_chat import (
    ECHO,
    ROLL,
    TOOLS,
    WEATHER,
    ask,
    calls_of,
    client_of,
    named,
    result_of,
    user,
)
from transformers import AutoTokenizer

CHAT = "/v1/chat/completions"
KOELN, DIE = ("get_weather", {"city": 'Köln "am" Rhein'}), ("roll", {"sides": 6})
BOTH = said_call(*KOELN) + "\n" + said_call(*DIE)
SCHEMAS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
# Where a guide takes the scripted model off its text, it could start to reason and never end.
NO_REASONING = {"reasoning_effort": "none"}
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def allowed(mode, *tools):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [*map(named, tools)]}}


def valid_names(choice):
    assert choice.finish_reason == "tool_calls"
    for name, arguments in calls_of(choice):
        jsonschema.validate(arguments, SCHEMAS[name])
    return [name for name, _ in calls_of(choice)]


@streamed_or_not
def test_content_and_calls_come_apart(scripted_tools, stream):
    [choice] = ask(scripted_tools, "Let me <see>.\n" + BOTH, stream, tools=TOOLS).choices
    assert (choice.message.content, calls_of(choice)) == ("Let me <see>.", [KOELN, DIE])
    assert choice.finish_reason == "tool_calls"
    first, second = choice.message.tool_calls
    assert first.id != second.id and first.type == second.type == "function"


@streamed_or_not
def test_an_answer_needs_no_call(scripted_tools, stream):
    [choice] = ask(scripted_tools, "It is <tool_", stream, tools=TOOLS).choices
    assert (choice.message.content, choice.finish_reason) == ("It is <tool_", "stop")
    assert choice.message.tool_calls is None


def test_the_shapes_on_the_wire(scripted_tools):
    body = {"messages": [user(said_call(*DIE))], "tools": TOOLS}
    message = scripted_tools.post(CHAT, body).json()["choices"][0]["message"]
    assert message["tool_calls"][0].pop("id").startswith("call_")
    call = {"type": "function", "function": {"name": "roll", "arguments": '{"sides": 6}'}}
    assert message == {"role": "assistant", "content": None, "refusal": None, "tool_calls": [call]}

    choices = [e["choices"][0] for e in scripted_tools.post(CHAT, body | {"stream": True}).events()]
    first, *rest = [call for choice in choices for call in choice["delta"].get("tool_calls", [])]
    assert (first["index"], first["type"], first["function"]["name"]) == (0, "function", "roll")
    assert all([*call, *call["function"]] == ["index", "function", "arguments"] for call in rest)
    assert [c["finish_reason"] for c in choices] == [None] * (len(choices) - 1) + ["tool_calls"]


@pytest.mark.parametrize(
    ("said", "fields", "names"),
    [
        (BOTH, {"tool_choice": "auto"}, ["get_weather", "roll"]),
        (BOTH, {"tool_choice": "required"}, ["get_weather", "roll"]),
        (BOTH, {"parallel_tool_calls": False}, ["get_weather"]),
        (BOTH, {"tool_choice": named(WEATHER)}, ["get_weather"]),
        ("No.", {"tool_choice": named(ROLL)}, ["roll"]),
        ("No.", {"tool_choice": allowed("required", ROLL)}, ["roll"]),
        (said_call(*KOELN), {"tool_choice": allowed("auto", ROLL)}, ["roll"]),
        (said_call("roll", {"sides": 99}), {}, ["roll"]),
    ],
)
def test_every_form_of_tool_choice(scripted_tools, said, fields, names):
    [choice] = ask(scripted_tools, said, tools=TOOLS, **NO_REASONING, **fields).choices
    assert valid_names(choice) == names
    assert choice.message.content is None


@pytest.mark.parametrize("choice", ["none", allowed("auto")])
def test_no_call_is_made_but_the_prompt_stays(scripted_tools, choice):
    reply = ask(scripted_tools, BOTH, tools=TOOLS, tool_choice=choice)
    assert reply.choices[0].message.tool_calls is None
    assert "<tool_call>" not in reply.choices[0].message.content
    assert reply.prompt_token_ids == ask(scripted_tools, BOTH, tools=TOOLS).prompt_token_ids


@streamed_or_not
def test_a_call_that_is_cut_off_ends_with_length(scripted_tools, stream):
    [choice] = ask(scripted_tools, BOTH, stream, tools=TOOLS, max_tokens=56).choices
    assert choice.finish_reason == "length"
    [call] = choice.message.tool_calls
    assert call.function.name == "get_weather" and call.function.arguments.startswith('{"')


@streamed_or_not
@pytest.mark.parametrize("stop", ["Rhein", "</tool_call>", "}"])
def test_a_stop_string_never_cuts_a_call(scripted_tools, stream, stop):
    [choice] = ask(scripted_tools, BOTH, stream, tools=TOOLS, stop=stop).choices
    assert (choice.finish_reason, calls_of(choice)) == ("tool_calls", [KOELN, DIE])
    [choice] = ask(scripted_tools, f"At the {stop}.", stream, tools=TOOLS, stop=stop).choices
    assert (choice.finish_reason, choice.message.content) == ("stop", "At the ")


@streamed_or_not
@pytest.mark.parametrize(
    "extra", [{"temperature": 1.5}, {"use_beam_search": True, "best_of": 4, "temperature": None}]
)
def test_each_of_several_choices_has_its_own_valid_calls(scripted_tools, stream, extra):
    fields = {"tools": TOOLS, "tool_choice": "required", "n": 4, "logprobs": True}
    choices = ask(scripted_tools, "No.", stream, extra | NO_REASONING, **fields).choices
    assert len(choices) == 4 and all(map(valid_names, choices))
    assert len({choice.message.tool_calls[0].id for choice in choices}) == 4
    assert len({json.dumps(calls_of(choice)) for choice in choices}) > 1
    for choice in choices:
        text = b"".join(bytes(token.bytes) for token in choice.logprobs.content).decode()
        assert choice.message.tool_calls[0].function.arguments in text


def test_a_prediction_drafts_a_call(scripted_tools):
    reply = ask(scripted_tools, BOTH, tools=TOOLS, prediction={"type": "content", "content": BOTH})
    assert calls_of(reply.choices[0]) == [KOELN, DIE]
    assert reply.usage.completion_tokens_details.accepted_prediction_tokens > len(BOTH) / 2


class Forecast(pydantic.BaseModel):
    degrees: int


class roll(pydantic.BaseModel):  # noqa: N801 (the class names the tool)
    sides: int


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # The client's, of its own `parsed`.
def test_a_response_format_holds_the_answer_that_makes_no_call(scripted_tools):
    fields = {"tools": [openai.pydantic_function_tool(roll)], "response_format": Forecast}
    with client_of(scripted_tools) as client:

        def parse(*messages, **more):
            reply = client.chat.completions.parse(model="any", messages=messages, **fields, **more)
            return reply.choices[0].message

        question = user(said_call(*DIE))
        message = parse(question)
        [call] = message.tool_calls
        assert call.function.parsed_arguments == roll(sides=6)
        answer = parse(question, message, result_of(call, '{"degrees": 21}'))
        assert answer.parsed == Forecast(degrees=21)
        assert parse(
            question, answer, user("Prose."), tool_choice="none", seed=1, **NO_REASONING
        ).parsed


def test_a_schema_that_is_enforced_in_part_is_reported_or_refused(scripted_tools):
    said = said_call("echo", {"text": "aba"})
    reply = ask(scripted_tools, said, tools=[ECHO, ROLL])
    assert calls_of(reply.choices[0]) == [("echo", {"text": "aba"})]
    [warning] = reply.warnings
    assert "echo" in warning and "pattern" in warning
    body = {"messages": [user(said)], "tools": [ECHO, ROLL], "stream": True}
    events = scripted_tools.post(CHAT, body).events()
    assert [line for event in events for line in event.get("warnings", [])] == [warning]
    assert "warnings" not in ask(scripted_tools, said, tools=TOOLS).model_extra

    strict = ECHO | {"function": ECHO["function"] | {"strict": True}}
    for fields in ({"tools": [strict, ROLL]}, {"tools": [ECHO, ROLL], "tool_choice": named(ECHO)}):
        with pytest.raises(openai.BadRequestError, match="pattern") as refused:
            ask(scripted_tools, said, **fields)
        assert refused.value.param == "tools"


def test_a_template_that_knows_no_tools_still_calls_them(real_server):
    messages = [user("Roll a die with six sides.")]
    [choice] = ask(real_server, messages, tools=TOOLS, tool_choice=named(ROLL)).choices
    assert valid_names(choice) == ["roll"]
    messages += [choice.message, result_of(choice.message.tool_calls[0], "It fell on 4.")]
    reply = ask(real_server, messages, tools=TOOLS, max_tokens=1)
    prompt = real_server.post("/detokenize", {"tokens": reply.prompt_token_ids}).json()["prompt"]
    assert all(words in prompt for words in ("Rolls a die", '"sides": ', "It fell on 4."))


def test_lmi_takes_tools_in_a_chat_body(scripted_tools):
    reply = scripted_tools.post("/invocations", {"messages": [user(BOTH)], "tools": TOOLS})
    assert reply.json()["choices"][0]["finish_reason"] == "tool_calls"


def with_arguments(arguments):
    call = {"id": "1", "function": {"name": "roll", "arguments": arguments}}
    return {"messages": [user("a"), {"role": "assistant", "tool_calls": [call]}]}


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"tools": ROLL}, "tools", "a list"),
        ({"tools": [{"type": "custom"}]}, "tools[0].type", "function"),
        ({"tools": [{"type": "function", "name": "f"}]}, "tools[0].function", "an object"),
        ({"tools": [{"function": {"name": "f", "input": {}}}]}, "tools[0].function", "input"),
        ({"tools": [{"function": {"name": "a b"}}]}, "tools", "a b"),
        ({"tools": [ROLL, ROLL]}, "tools", "two are named"),
        ({"tools": [], "tool_choice": "required"}, "tool_choice", "no tool"),
        ({"tool_choice": "any"}, "tool_choice", "required"),
        ({"tools": [ROLL], "tool_choice": named(WEATHER)}, "tool_choice", "get_weather"),
        ({"tool_choice": allowed("required")}, "tool_choice.allowed_tools.tools", "must name"),
        ({"tool_choice": allowed("some", ROLL)}, "tool_choice.allowed_tools.mode", "auto"),
        ({"chat_template_kwargs": {"tools": TOOLS}}, "chat_template_kwargs", "tools"),
        ({"response_format": {"type": "regex", "regex": "a"}}, "response_format", "JSON"),
        ({"functions": [ROLL["function"]]}, "functions", "tools"),
        (with_arguments('{"sides"'), "messages", "JSON object"),
    ],
)
def test_bad_tools_are_refused_by_name(scripted_tools, fields, param, words):
    reply = scripted_tools.post(CHAT, {"messages": [user("a")], "tools": TOOLS} | fields)
    assert (reply.status, reply.json()["error"]["param"]) == (400, param)
    assert words in reply.json()["error"]["message"]


def test_arguments_in_the_history_are_text_an_object_or_empty(scripted_tools):
    def tokens(arguments):
        return scripted_tools.post("/tokenize", with_arguments(arguments)).json()["tokens"]

    assert tokens('{"sides":6}') == tokens({"sides": 6}) != tokens("") == tokens("{}")


def assert_reuses(later, earlier):
    """The later prompt starts with the earlier one and its answer, and finds both in the cache."""
    seen = earlier.prompt_token_ids + earlier.choices[0].token_ids
    assert later.prompt_token_ids[: len(seen)] == seen
    assert later.usage.prompt_tokens_details.cached_tokens >= len(seen) - 1


def test_a_turn_renders_back_as_the_model_wrote_it(scripted_tools):
    messages = [user("<think>\nTwo.\n</think>\n\nWait.\n" + BOTH)]
    first = ask(scripted_tools, messages, tools=TOOLS)
    message = first.choices[0].message
    messages += [message, *(result_of(call, "Done </s>") for call in message.tool_calls)]
    assert_reuses(ask(scripted_tools, messages, tools=TOOLS), first)


@streamed_or_not
def test_a_tool_loop_on_a_real_model(tool_server, stream):
    fields = {"tools": TOOLS, "temperature": 0, "max_tokens": 40}
    messages = [user("What is the weather in Lisbon?")]
    first = ask(tool_server, messages, stream, **fields)
    [choice] = first.choices
    assert (choice.finish_reason, calls_of(choice)) == (
        "tool_calls",
        [("get_weather", {"city": "Lisbon"})],
    )
    messages += [choice.message, result_of(choice.message.tool_calls[0], '{"celsius": 23}')]
    second = ask(tool_server, messages, stream, **fields)
    assert second.choices[0].finish_reason == "stop" and "23" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    if not stream:
        assert_reuses(second, first)


def test_a_prompt_with_tools_is_that_of_transformers(tool_server):
    call = {"id": "1", "type": "function", "function": {"name": "roll", "arguments": {"sides": 6}}}
    messages = [user("Is 1 < [2]?"), {"role": "assistant", "content": None, "tool_calls": [call]}]
    messages.append({"role": "tool", "tool_call_id": "1", "content": "<b>4</b>"})
    expected = AutoTokenizer.from_pretrained(TOOL_MODEL).apply_chat_template(
        messages, tools=TOOLS, add_generation_prompt=True, return_dict=False
    )
    reply = tool_server.post("/tokenize", {"messages": messages, "tools": TOOLS})
    assert reply.json()["tokens"] == expected
