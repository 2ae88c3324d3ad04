"""/v1/responses on a model that says the last message, held to the openai package's types."""

import socket

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter
from response_events import RESPONSES, events_of, response_of, text_of
from serving import read_reply, said_call

EVENT = TypeAdapter(ResponseStreamEvent)
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "description": "Gives it", "parameters": CITY}
CLOCK = {"type": "function", "name": "clock"}
TOOLS = [WEATHER, CLOCK]


def call_text(name, **arguments):
    return said_call(name, arguments)


def checked(reply):
    response = response_of(reply)
    Response.model_validate(response, strict=True)
    if reply.body.startswith(b"event: "):
        for event in events_of(reply):
            EVENT.validate_python(event, strict=True)
    return response


def items(response):
    return [(item["type"], item["status"], text_of(item)) for item in response["output"]]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def respond(request, scripted_tools):
    def send(text, /, **fields):
        body = {"input": text, "stream": request.param, "temperature": 0} | fields
        return checked(scripted_tools.post(RESPONSES, body))

    return send


@pytest.fixture
def client(scripted_tools):
    with openai.OpenAI(base_url=scripted_tools.url + "/v1", api_key="-", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("text", ['é "€"\n\nevent: x\r\n\\', ""])
def test_text(respond, text):
    response = respond(text)
    assert items(response) == [("message", "completed", text)]
    assert (response["status"], response["model"]) == ("completed", "test/scripted")
    assert response["completed_at"] >= response["created_at"]
    usage = response["usage"]
    assert usage["output_tokens"] == len(text.encode()) + 1
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"]


def test_reasoning_then_text_then_calls(respond):
    calls = call_text("weather", city="Zürich") + "\n" + call_text("clock")
    response = respond(f"<think>Hm.</think>Wait.\n{calls}", tools=TOOLS)
    assert items(response) == [
        ("reasoning", "completed", "Hm."),
        ("message", "completed", "Wait."),
        ("function_call", "completed", '{"city": "Zürich"}'),
        ("function_call", "completed", "{}"),
    ]
    first, second = response["output"][2:]
    assert (first["name"], second["name"]) == ("weather", "clock")
    assert len({first["call_id"], second["call_id"], *(i["id"] for i in response["output"])}) == 6
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == len(
        "<think>Hm.</think>"
    )


@pytest.mark.parametrize(
    ("said", "rest", "expected"),
    [
        ("", "abc", []),
        ("ab", "c", [("message", "incomplete", "ab")]),
        ("<think>ab", "c</think>d", [("reasoning", "incomplete", "ab")]),
        (
            'So.\n<tool_call>\n{"name": "weather", "arguments": {"city": "Os',
            'lo"}}\n</tool_call>',
            [("message", "completed", "So."), ("function_call", "incomplete", '{"city": "Os')],
        ),
    ],
)
def test_what_the_length_cuts_off_is_incomplete(respond, said, rest, expected):
    response = respond(said + rest, tools=TOOLS, max_output_tokens=len(said))
    assert items(response) == expected
    assert response["status"] == "incomplete"
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}


def allowed(mode, name):
    return {"type": "allowed_tools", "mode": mode, "tools": [{"type": "function", "name": name}]}


@pytest.mark.parametrize(
    ("fields", "said", "names"),
    [
        ({"tool_choice": "auto"}, "clock clock", ["clock", "clock"]),
        ({"parallel_tool_calls": False}, "clock clock", ["clock"]),
        ({"tool_choice": {"type": "function", "name": "clock"}}, "clack clock", ["clock"]),
        ({"tool_choice": allowed("auto", "clock")}, "clack", ["clock"]),
        ({"tool_choice": allowed("required", "clock")}, "clack", ["clock"]),
        ({"tool_choice": "none"}, "clack", []),
    ],
)
def test_tool_choice(respond, fields, said, names):
    text = "\n".join(map(call_text, said.split()))
    tools = [CLOCK, CLOCK | {"name": "clack"}]
    response = respond(text, tools=tools, **fields)
    assert [item["name"] for item in response["output"] if "name" in item] == names
    assert fields.items() <= response.items()


def test_a_required_call_overrules_the_model(respond):
    said = "X" + call_text("clock")[1:]
    assert respond(said, tools=[CLOCK])["output"][0]["type"] == "message"
    [call] = respond(said, tools=[CLOCK], tool_choice="required", logit_bias={"60": 1})["output"]
    assert call["name"] == "clock"


def test_a_namespace_is_a_prefix_that_only_the_model_sees(respond):
    group = {"type": "namespace", "name": "sky", "description": "Above", "tools": [WEATHER]}
    said = call_text("sky__weather", city="a") + "\n" + call_text("weather", city="b")
    inside, outside = respond(said, tools=[group, WEATHER])["output"]
    assert (inside["namespace"], inside["name"]) == ("sky", "weather")
    assert (outside.get("namespace"), outside["name"]) == (None, "weather")


@pytest.mark.parametrize(
    ("format_", "said", "expected"),
    [
        ({"type": "text"}, "abc", "abc"),
        ({"type": "json_object"}, "{}x", "{}"),
        ({"type": "json_schema", "name": "n", "schema": {"const": 7}, "strict": True}, "8", "7"),
    ],
)
def test_structured_text_follows_the_reasoning(respond, format_, said, expected):
    response = respond(f"<think>a</think>{said}", text={"format": format_})
    assert [text_of(item) for item in response["output"]] == ["a", expected]
    assert response["text"] == {"format": format_}


@pytest.mark.parametrize(
    ("fields", "top"),
    [
        ({"include": ["message.output_text.logprobs"]}, 0),
        ({"top_logprobs": 2}, 2),
        ({"logprobs": 1, "include": ["message.output_text.logprobs"]}, 1),
        ({"logprob_token_ids": [1, 2, 3]}, 3),
        ({"top_logprobs": 1, "use_beam_search": True, "best_of": 2, "early_stopping": False}, 1),
    ],
)
def test_logprobs_are_those_of_the_text_alone(respond, fields, top):
    said = "<think>a</think>é<b\n" + call_text("clock")
    message = respond(said, tools=TOOLS, **fields)["output"][1]
    logprobs = message["content"][0]["logprobs"]
    assert bytes(byte for entry in logprobs for byte in entry["bytes"]) == "é<b".encode()
    assert {len(entry["top_logprobs"]) for entry in logprobs} == {top}


def test_our_own_parameters_and_fields(respond):
    response = respond("ab.c", stop=".", top_k=3, temperature=0.5, seed=5, return_token_ids=True)
    assert items(response) == [("message", "completed", "ab")]
    assert (response["strategy"], response["seed"], response["temperature"]) == ("top_k", 5, 0.5)
    assert response["token_ids"] == list(b"ab.")
    assert len(response["prompt_token_ids"]) == response["usage"]["input_tokens"]


def test_a_prediction_is_drafted(start_scripted):
    server = start_scripted()
    body = {"input": "abcdef", "prediction": {"type": "content", "content": "abcdef"}}
    assert items(checked(server.post(RESPONSES, body)))[0][2] == "abcdef"
    assert server.metrics()["draft_tokens_accepted_total"] > 0


def test_only_the_same_user_shares_a_cached_prompt(respond, request):
    def cached(user):
        usage = respond("a" * 200, user=request.node.name + user, max_output_tokens=1)["usage"]
        return usage["input_tokens_details"]["cached_tokens"]

    assert (cached("one"), cached("one") > 100, cached("other")) == (0, True, 0)


def test_a_tool_that_cannot_be_enforced_is_warned_of_unless_strict(respond, scripted_tools):
    city = {"type": "string", "pattern": r"^(.)\1$"}
    tool = WEATHER | {"parameters": CITY | {"properties": {"city": city}}}
    [warning] = respond(call_text("weather", city="aa"), tools=[tool])["warnings"]
    assert "weather" in warning
    reply = scripted_tools.post(RESPONSES, {"input": "a", "tools": [tool | {"strict": True}]})
    assert (reply.status, reply.json()["error"]["param"]) == (400, "tools")


def test_what_coding_agents_send_passes(respond):
    fields = {
        "reasoning": {"effort": "none", "summary": "auto"},
        "text": {"verbosity": "low"},
        "metadata": {"run": "7"},
        "instructions": "Be brief.",
    }
    response = respond(
        [{"type": "message", "id": "m", "role": "user", "content": parts("input_text", "hi")}],
        tools=[CLOCK, {"type": "web_search", "external_web_access": False}],
        include=["reasoning.encrypted_content"],
        store=True,
        truncation="auto",
        prompt_cache_key="thread",
        client_metadata={"turn_id": "1"},
        previous_response_id=None,
        **fields,
    )
    assert items(response) == [("message", "completed", "hi")]
    assert (fields | {"store": False, "tools": [CLOCK]}).items() <= response.items()


def parts(kind, *texts):
    return [{"type": kind, "text": text} for text in texts]


def test_the_prompt_is_that_of_the_same_chat(start_scripted, pytestconfig):
    template = pytestconfig.rootpath / "tests/python/chat/templates/qwen.jinja"
    shown = "{{ reasoning_effort }}{{ extra }}"
    shown += "{{ messages | map(attribute='reasoning_content') | select | list }}"
    server = start_scripted(chat_template=shown + template.read_text())
    call = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    asked = {
        "instructions": "One.",
        "input": [
            {"role": "developer", "content": "Two."},
            {"role": "user", "content": parts("input_text", "Three.", "Four.")},
            {"type": "reasoning", "summary": parts("summary_text", "Lost.")}
            | {"content": parts("reasoning_text", "Five.")},
            {"role": "assistant", "content": parts("output_text", "Six."), "status": "completed"},
            {"type": "function_call", "call_id": "a", **call},
            {"type": "function_call", "call_id": "b", "namespace": "sky", **call},
            {"type": "function_call_output", "call_id": "a", "output": "Seven."},
            {"type": "function_call_output", "call_id": "b", "output": parts("input_text", "8")},
            {"type": "reasoning", "summary": parts("summary_text", "Nine.")},
            {"role": "assistant", "content": [{"type": "refusal", "refusal": "Ten."}]},
            {"role": "system", "content": "Eleven."},
            {"type": "reasoning", "summary": [], "encrypted_content": "opaque"},
            {"role": "user", "content": "Twelve."},
        ],
        "tools": [
            WEATHER,
            {"type": "namespace", "name": "sky", "description": "Up", "tools": [WEATHER]},
        ],
        "reasoning": {"effort": "high"},
    }
    function = {key: value for key, value in WEATHER.items() if key != "type"}
    in_sky = {"name": "sky__weather"}
    calls = [{"id": "a", "function": call}, {"id": "b", "function": call | in_sky}]
    chat = {
        "messages": [
            {"role": "system", "content": "One.\n\nTwo."},
            {"role": "user", "content": "Three.\nFour."},
            {"role": "assistant", "reasoning_content": "Five.", "content": "Six."}
            | {"tool_calls": calls},
            {"role": "tool", "tool_call_id": "a", "content": "Seven."},
            {"role": "tool", "tool_call_id": "b", "content": "8"},
            {"role": "assistant", "reasoning_content": "Nine.", "content": "Ten."},
            {"role": "system", "content": "Eleven."},
            {"role": "user", "content": "Twelve."},
        ],
        "tools": [
            {"type": "function", "function": each}
            for each in (function, function | in_sky | {"description": "Up\n\nGives it"})
        ],
        "reasoning_effort": "high",
    }
    both = {"max_tokens": 0, "return_token_ids": True, "chat_template_kwargs": {"extra": "!"}}
    replies = server.post(RESPONSES, asked | both), server.post("/v1/chat/completions", chat | both)
    ours, expected = (bytes(i for i in r.json()["prompt_token_ids"] if i < 256) for r in replies)
    assert ours == expected
    assert ours.startswith(b"high!['Five.', 'Nine.']")


class Place(BaseModel):
    city: str


def test_the_stream_helper_parses_text_and_calls(client):
    with client.responses.stream(model="m", input='{"city": "Oslo"}', text_format=Place) as stream:
        snapshots = [e.snapshot for e in stream if e.type == "response.output_text.delta"]
        assert snapshots[-1] == '{"city": "Oslo"}'
        assert stream.get_final_response().output_parsed == Place(city="Oslo")

    said = "<think>a</think>" + call_text("Place", city="Oslo")
    tools = [openai.pydantic_function_tool(Place)]
    with client.responses.stream(model="m", input=said, tools=tools) as stream:
        output = stream.get_final_response().output
    assert output[1].parsed_arguments == Place(city="Oslo")

    result = {"type": "function_call_output", "call_id": output[1].call_id, "output": "Rain"}
    history = [{"role": "user", "content": "?"}, *output, result]
    assert client.responses.parse(model="m", input=history, tools=tools).output_text == "Rain"


def test_a_stream_that_is_cut_short_fails_with_what_it_had(start_scripted):
    server = start_scripted(drain_timeout=0)
    server.post("/test/pause")
    with server.send(RESPONSES, {"input": "abcdef", "stream": True}) as sock:
        server.post("/test/step")
        server.post("/test/wait_until_blocked")
        seen = b""
        while b"output_text.delta" not in seen:
            seen = sock.recv(1 << 16, socket.MSG_PEEK)
        server.process.terminate()
        events = events_of(read_reply(sock))
    *_, delta, error, failed = (EVENT.validate_python(event, strict=True) for event in events)
    assert (delta.delta, error.type, failed.type) == ("a", "error", "response.failed")
    assert "shut down" in error.message
    assert error.message == error.error["message"] == failed.response.error.message
    assert (failed.response.status, failed.response.error.code) == ("failed", "server_error")
    assert items(events[-1]["response"]) == [("message", "incomplete", "a")]


def one_item(**item):
    return {"input": [item]}


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": "conv_1"}, "conversation", "stores nothing"),
        ({"prompt": {"id": "p"}}, "prompt", "stores nothing"),
        (one_item(type="item_reference", id="a"), "input[0]", "stores nothing"),
        (one_item(id="a"), "input[0]", "item_reference"),
        ({"background": True}, "background", "not supported"),
        ({"tools": [CLOCK, {"type": "web_search"}]}, "tools[1].type", "web_search"),
        ({"tools": [{"type": "custom", "name": "a"}]}, "tools[0].type", "custom"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function", "chat"),
        ({"tools": [{"type": "function"}]}, "tools[0].name", "string"),
        ({"tools": [CLOCK | {"paramters": {}}]}, "tools[0]", "did you mean parameters?"),
        ({"tools": [{"type": "namespace", "name": "a" * 129}]}, "tools[0].name", "128"),
        ({"tools": [CLOCK, CLOCK]}, "tools", "clock"),
        ({"tools": CLOCK}, "tools", "list"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice.type", "file_search"),
        ({"tool_choice": "any"}, "tool_choice", "required"),
        ({"tools": TOOLS, "tool_choice": allowed("auto", "other")}, "tool_choice", "other"),
        ({"tool_choice": allowed("required", "a") | {"tools": []}}, "tool_choice.tools", "name"),
        ({"input": None}, "input", "required"),
        ({"input": 7}, "input", "string or a list"),
        ({"input": "a" * 9000}, "input", "prompt is too long"),
        (one_item(role="tool", content="a"), "input[0].role", "developer"),
        (one_item(role="user"), "input[0].content", "string"),
        (
            one_item(role="user", content=[{"type": "input_file"}]),
            "input[0].content[0].type",
            "input_file",
        ),
        (one_item(type="web_search_call", id="a"), "input[0].type", "web_search_call"),
        (one_item(type="function_call_output", output="a"), "input[0].call_id", "string"),
        ({"instructions": ["a"]}, "instructions", "string"),
        ({"metadata": 7}, "metadata", "object"),
        ({"max_output_tokens": -7}, "max_output_tokens", "-7"),
        ({"max_output_token": 1}, "max_output_token", "did you mean max_output_tokens?"),
        ({"top_logprobs": -3}, "top_logprobs", "-3"),
        ({"include": "a"}, "include", "list"),
        ({"reasoning": {"effort": "great"}}, "reasoning.effort", "great"),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode", "standard"),
        ({"text": {"format": {"type": "xml"}}}, "text.format.type", "json_schema"),
        ({"text": {"format": {"type": "json_schema", "name": "a"}}}, "text.format.schema", ""),
        ({"text": {"format": {"type": "regex", "regex": "("}}}, "text.format", ""),
        ({"response_format": {"type": "json_object"}}, "response_format", "text.format"),
        ({"messages": []}, "messages", "input"),
        ({"n": 2}, "n", "/v1/chat/completions"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_refusal_names_the_field(scripted_tools, fields, param, words):
    for stream in (False, True):
        reply = scripted_tools.post(RESPONSES, {"input": "a", "stream": stream} | fields)
        assert reply.status == 400, reply.body
        error = reply.json()["error"]
        assert error["param"] == param and words in error["message"], error


def test_a_body_is_explained(scripted_tools):
    explained = scripted_tools.post("/v1/explain", {"input": "a", "max_output_tokens": 7}).json()
    assert {each["name"]: each["value"] for each in explained["values"]}["max_tokens"] == 7
