"""Formats of tool calls: found from templates, enforced by guides and read back by the parser."""

import json
from argparse import Namespace
from collections import Counter

import pytest
from call_templates import ARGUMENTS, JSON_CALL, NAME, NO_TOOLS, TEMPLATES, UNREADABLE, template
from conformance import find_fault
from format_probe import find_call_fault, open_format_probe
from guide_probe import SMALL_VOCABULARY, open_probe
from template_conformance import TOOLS as SIMPLE_TOOLS
from template_conformance import check_template, cut_answers
from tool_conformance import sample_calls
from varied_tools import TOOLS, tool

# Tokens that lead a random answer into calls, and that try to end a value early or change its type.
MARKERS = [
    *("<tool_call>", '{"name": "', "[CALLS]", "<|calls|>", "<|call_begin|>", "<|act|>", "<calls>"),
    *("<run=", "<|/say|>", "\n</parameter>\n", "</parameter>", "</value>", "</arg>", "\n", "null"),
    *("None", "True", "false", "-1.5", "7", "[", "{", "<|use>", "<'>"),
]
LOOK = '<tool_call>\n{"name": "look", "arguments": {"city": "Rome"}}\n</tool_call>'


@pytest.fixture(scope="module")
def formats(bin_dir):
    with open_format_probe(bin_dir) as ask:
        yield ask


@pytest.fixture(scope="module")
def guides(bin_dir):
    with open_probe(bin_dir, SMALL_VOCABULARY + [one.encode() for one in MARKERS]) as ask:
        yield ask


@pytest.fixture(scope="module")
def sample(formats, guides):
    """Random answers that a guide allows, as the parser reads them."""

    def answers(source, samples, **rules):
        guide = formats(source, **rules)["guide"]
        reply = guides("structural_tag", guide, samples=samples, max_tokens=600, seed=1)
        assert "samples" in reply and "failure" not in reply, reply
        texts = [one["text"] for one in reply["samples"] if one["finish_reason"] == "stop"]
        read = formats(source, **rules, texts=texts)["answers"]
        assert all(one["splits_agree"] for one in read)
        return [one | {"text": text} for one, text in zip(read, texts, strict=True)]

    return answers


@pytest.fixture(scope="module")
def read(formats, guides):
    """The content and the calls of a text, or None if the guide does not allow it."""

    def answer(source, text, **rules):
        reply = formats(source, **{"tools": SIMPLE_TOOLS, **rules}, texts=[text], in_two=True)
        if not guides("structural_tag", reply["guide"], texts=[text])["accepts"][0]:
            return None
        (one,) = reply["answers"]
        assert one["splits_agree"] and one["ends_with_calls"] == bool(one["calls"])
        return one["content"], [(c["name"], json.loads(c["arguments"])) for c in one["calls"]]

    return answer


def assert_valid(tools, answer):
    assert answer["ends_with_calls"] == bool(answer["calls"]), answer
    for call in answer["calls"]:
        assert call["complete"] and not find_call_fault(tools, call), answer


@pytest.mark.parametrize("kind", TEMPLATES)
def test_what_jinja2_renders_is_allowed_and_read_back(bin_dir, formats, guides, kind):
    verdict = check_template(TEMPLATES[kind], bin_dir, formats, guides)
    assert verdict.kind == "passes", verdict.detail


@pytest.mark.parametrize("kind", UNREADABLE)
def test_calls_that_cannot_be_read_refuse_tools_and_nothing_else(formats, kind):
    assert formats(UNREADABLE[kind], tools=TOOLS)["error"].startswith("tools: the chat template")
    assert formats(UNREADABLE[kind])["guide"] is None
    assert not formats(UNREADABLE[kind], tools=TOOLS, name="plain")["lists_tools"]


@pytest.mark.parametrize("source", [*TEMPLATES.values(), NO_TOOLS], ids=[*TEMPLATES, "plain"])
def test_every_sampled_call_fits_its_tool(sample, source):
    names = Counter()
    tools = TOOLS[:-1] if source == TEMPLATES["own_quotes"] else TOOLS  # It has uniqueItems.
    for answer in sample(source, 120, tools=tools, mode="required"):
        assert answer["calls"] and not answer["content"], answer
        assert_valid(TOOLS, answer)
        names.update(call["name"] for call in answer["calls"])
    assert len(names) >= len(tools) - 1 and names.total() >= 80


def test_a_real_models_calls_are_valid_at_a_high_temperature(tool_server):
    assert sample_calls(tool_server, Namespace(calls=4, max_tokens=48, seed=0))


@pytest.mark.parametrize("kind", TEMPLATES)
def test_each_choice_of_tools_holds(sample, kind):
    source, tools = TEMPLATES[kind], TOOLS[:3]
    free = sample(source, 60, tools=tools)
    assert any(one["content"] for one in free)
    for answer in free:
        assert_valid(tools, answer)
    assert not any(one["calls"] for one in sample(source, 20, tools=tools, mode="none"))
    single = sample(source, 20, tools=tools, mode="required", parallel=False)
    assert {len(one["calls"]) for one in single} == {1}


@pytest.mark.parametrize("kind", TEMPLATES)
def test_an_answer_is_valid_calls_or_fits_the_response_format(sample, kind):
    """The response format looks as much like a call as it can."""
    fields = {"name": {"const": "get_weather"}, "arguments": {"type": "object"}}
    content = {"type": "object", "properties": fields, "required": list(fields)}
    answers = sample(TEMPLATES[kind], 60, tools=TOOLS[:1], content=content)
    assert {bool(one["calls"]) for one in answers} == {False, True}
    for answer in answers:
        assert_valid(TOOLS[:1], answer)
        assert not (
            answer["content"] if answer["calls"] else find_fault(content, answer["content"])
        )


@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_call_that_is_cut_off_is_not_complete_and_not_content(formats, kind):
    source = TEMPLATES[kind]
    answers = cut_answers(source, formats(source)["reasoning"][:2])
    text, _, calls = max((one for one in answers if not one[1]), key=lambda one: len(one[2]))
    cuts = [text[:size] for size in range(len(text.rstrip()))]
    for cut in formats(source, tools=SIMPLE_TOOLS, mode="required", texts=cuts)["answers"]:
        whole = [(c["name"], json.loads(c["arguments"])) for c in cut["calls"] if c["complete"]]
        assert not cut["content"] and whole == calls[: len(whole)] and len(whole) < len(calls)
        assert not cut["ends_with_calls"] or len(whole) == len(cut["calls"])


@pytest.mark.parametrize("kind", ["json_in_tags", "parameter_tags"])
def test_what_cannot_be_enforced_is_refused_or_left_out(formats, guides, sample, kind):
    def tools(strict=False, **more):
        fields = {"n": {"type": "integer", "maximum": 3}, "xs": {"type": "array", **more}}
        return [tool("f", "", "n xs", properties=fields) | {"strict": strict}, TOOLS[0]]

    def error(**rules):
        return guides("structural_tag", formats(TEMPLATES[kind], **rules)["guide"]).get("error", "")

    odd = {"maxContains": 1, "items": {"$ref": "other.json"}}
    assert "`maxContains` at f#/properties/xs" in error(tools=tools(True, **odd))
    assert "`maxContains` at f#/properties/xs" in error(tools=tools(**odd)[:1], mode="required")
    answers = sample(TEMPLATES[kind], 30, tools=tools(**odd), mode="required")
    assert any(call["name"] == "f" for one in answers for call in one["calls"])
    for answer in answers:
        assert_valid(tools(), answer)


@pytest.mark.parametrize("kind", ["json_in_tags", "key_and_value_tags", "typed_tags", "own_quotes"])
@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"x": {"enum": [1, "1", "a"]}}}}},
        {"properties": {"a": {}, "b": {}, "c": {}}, "minProperties": 1, "maxProperties": 2},
        {"properties": {"<a>": {}, '"': {}, "": {"type": "integer"}}, "minProperties": 1},
        {"patternProperties": {"^a": {"type": "null"}, "^b": {"type": "string", "minLength": 3}}},
        {"properties": {"x": {"not": {"type": "number"}}}, "required": ["x"]},
        {"properties": {"x": {"type": "string", "pattern": "^[</valuerg>]{6,9}$"}}},
        {"properties": {"x": {"type": ["number", "string"], "minimum": 5, "pattern": "^[0-9.]+$"}}},
        {"if": {"required": ["a"]}, "then": {"properties": {"a": {"const": True}}}},
    ],
    ids=json.dumps,
)
def test_awkward_schemas_hold_in_any_format(sample, kind, schema):
    tools = [{"name": "f", "parameters": schema}]
    answers = sample(TEMPLATES[kind], 30, tools=tools, mode="required", parallel=False)
    assert len({one["text"] for one in answers}) > 1
    for answer in answers:
        assert_valid(tools, answer)


def test_own_quotes_take_sorted_keys_and_none_but_not_unique_items(read, formats, guides):
    source = TEMPLATES["own_quotes"]
    tools = [tool("f", "", properties={"b": {}, "A": {}, "C": {}})]
    answer = read(source, """<|use>f{A:None,b:{x y:[<'>"N,}<'>,{}]},C:null}<use|>""", tools=tools)
    assert answer == ("", [("f", {"A": None, "b": {"x y": ['"N,}', {}]}, "C": None})])
    assert read(source, "<|use>f{b:1,A:2}<use|>", tools=tools) is None
    guide = formats(source, tools=TOOLS[-1:], mode="required")["guide"]
    assert "`uniqueItems` at tag_photo#/properties/tags" in guides("structural_tag", guide)["error"]


def test_json_is_spaced_as_the_template_spaces_it(read):
    assert read(TEMPLATES["json_in_tags"], LOOK.replace('": "Rome', '":"Rome')) is None
    compact = '<|calls|>[{"look":{"tags":["a","b"]}}]<|/calls|>'
    assert read(TEMPLATES["names_as_keys"], compact)
    assert read(TEMPLATES["names_as_keys"], compact.replace(",", ", ")) is None


@pytest.mark.parametrize("parameters", [{}, {"type": "object", "properties": {}, "required": []}])
def test_a_function_without_parameters_gets_no_arguments(sample, parameters):
    tools = [{"name": "f", "parameters": parameters}]
    answers = sample(TEMPLATES["json_in_tags"], 10, tools=tools, mode="required")
    assert {call["arguments"] for one in answers for call in one["calls"]} == {"{}"}


def test_content_keeps_all_but_the_whitespace_before_a_call(read):
    source, rome = TEMPLATES["json_in_tags"], ("look", {"city": "Rome"})
    for text in ["", " a <tool b\n\n", "<tool_call", "<<tool_cal<", "</tool_call>"]:
        assert read(source, text) == (text, [])
    assert read(source, f" a <\n\n{LOOK}\n{LOOK}") == (" a <", [rome, rome])
    assert read(source, f"{LOOK}\n{LOOK}", parallel=False) is None
    assert read(source, f"{LOOK}\n") == ("", [rome])
    assert read(source, LOOK, mode="none") is None
    assert read(source, f"a{LOOK}", mode="required") is None
    assert read(source, LOOK.replace("look", "looks")) is None


def test_bare_json_is_a_call_only_at_the_start(read):
    source, call = TEMPLATES["bare_json"], '{"name": "look", "arguments": {}}'
    assert read(source, call) == ("", [("look", {})])
    for text in [f"Such as {call}", '{"nam', ' {"age": 3}', "\n"]:
        assert read(source, text) == (text, [])
    assert read(source, '\n{"name": "Bo"}') is None


def test_wrapped_text_may_end_anywhere_so_that_a_stop_string_counts(read):
    source = TEMPLATES["wrapped_content"]
    assert read(source, "<|say|>Hi") == read(source, "<|say|>Hi<|/say|>") == ("Hi", [])
    assert read(source, "<|say|>Hi<|/say|>there") is None
    assert read(source, "<|say|>7", content={"type": "integer"}) is None


def test_channels_are_read_as_the_model_writes_them(read, formats):
    source = TEMPLATES["channels"]
    call = '<|channel|>commentary to=functions.look <|constrain|>json<|message|>{"days":2}'
    assert read(source, call) == ("", [("look", {"days": 2})])
    final = "<|channel|>final<|message|>"
    assert read(source, final + "Hi", tools=[]) == ("Hi", [])
    assert read(source, final + "7", tools=[], content={"type": "integer"}) == ("7", [])
    assert read(source, "Hi", tools=[]) is None
    assert read(source, final + "Hi", name="plain") == ("Hi", [])
    assert formats(source, continued=True)["guide"] is None


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "12", "12"),
        ({"type": "string"}, "\n a\t\x01\n", "\n a\t\x01\n"),
        ({"type": ["string", "null"]}, "10115", "10115"),
        ({"type": ["string", "null"]}, "None", None),
        ({"type": ["string", "null"]}, "nullable", "nullable"),
        ({"type": ["string", "integer"]}, "1.5", "1.5"),
        ({"type": ["string", "integer"]}, "007", "007"),
        ({"$ref": "#/$defs/text"}, "[1]", "[1]"),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({}, "-1.5", -1.5),
        ({}, "", ""),
        ({}, '["</parameter>"]', ["</parameter>"]),
        ({"type": "boolean"}, "True", True),
    ],
)
def test_a_tagged_value_has_the_type_that_its_schema_gives(read, schema, text, value):
    tools = [
        tool("f", "", "x", properties={"x": schema}, **{"$defs": {"text": {"type": "string"}}})
    ]
    call = (
        f"<tool_call>\n<function=f>\n<parameter=x>\n{text}\n</parameter>\n</function>\n</tool_call>"
    )
    answer = read(TEMPLATES["parameter_tags"], call, tools=tools)
    assert json.dumps(answer) == json.dumps(("", [("f", {"x": value})]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain", LOOK),
        ("hermes", LOOK),
        ("llama3_json", '{"name": "look", "parameters": {"city": "Rome"}}'),
        ("mistral", '[TOOL_CALLS]look[ARGS]{"city": "Rome"}'),
        (
            "qwen3_coder",
            "<tool_call>\n<function=look>\n<parameter=city>\nRome\n</parameter>\n</function>\n"
            "</tool_call>",
        ),
        (
            "glm45",
            "<tool_call>look\n<arg_key>city</arg_key>\n<arg_value>Rome</arg_value>\n</tool_call>",
        ),
        ("glm47", "<tool_call>look<arg_key>city</arg_key><arg_value>Rome</arg_value></tool_call>"),
        ("gemma4", '<|tool_call>call:look{city:<|"|>Rome<|"|>}<tool_call|>'),
        ("harmony", ' to=functions.look<|channel|>commentary json<|message|>{"city": "Rome"}'),
    ],
)
def test_a_named_format_overrides_the_template(read, name, text):
    assert read(TEMPLATES["numbered"], text, name=name) == ("", [("look", {"city": "Rome"})])


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"name": "hermez"}, "tool_call_format: must be one of auto, plain, hermes"),
        ({"tools": [{"name": "a b"}]}, 'tools: this model cannot call "a b"'),
        ({"tools": [{"name": "a:b"}]}, 'because the name holds ":"'),
        ({"tools": [{"name": ""}]}, "tools: a name must not be empty"),
        ({"tools": [{"name": "a"}] * 2}, 'tools: two are named "a"'),
        ({"tools": [{"name": "a", "parameters": {"type": "array"}}]}, "Schema of an object"),
        ({"tools": [{"name": "a", "parameters": []}]}, "Schema of an object"),
        ({"mode": "required"}, "tool_choice: requires a call"),
    ],
)
def test_bad_rules_are_refused_by_name(formats, fields, problem):
    assert problem in formats(TEMPLATES["numbered"], **fields)["error"]


def test_what_a_template_does_for_tools_is_found(formats):
    def found(source):
        reply = formats(source)
        return reply["lists_tools"], reply["writes_calls"]

    assert found(TEMPLATES["json_in_tags"]) == (True, True)
    assert found(TEMPLATES["unlisted_tools"]) == (False, True)
    assert found(NO_TOOLS) == found(template("")) == (False, False)
    no_results = "{% if role == 'tool' %}{{ raise_exception('no') }}{% endif %}<|im_start|>"
    assert found(template(f"<run={NAME}>{ARGUMENTS}</run>", header=no_results)) == (True, False)


@pytest.mark.parametrize(
    ("source", "fields", "markers"),
    [
        (TEMPLATES["json_in_tags"], {"prompt": "<think>"}, ["", "", False]),
        (TEMPLATES["parameter_tags"], {"prompt": "a\n"}, ["<think>", "\n</think>", False]),
        (TEMPLATES["parameter_tags"], {"prompt": "<think>\n"}, ["<think>", "\n</think>", True]),
        (TEMPLATES["parameter_tags"], {"prompt": "<think>\n\n</think>\n\n"}, ["", "", False]),
        (TEMPLATES["parameter_tags"], {"continued_text": "So"}, ["", "", False]),
        (
            TEMPLATES["parameter_tags"],
            {"continued_text": "<think>So"},
            ["<think>", "\n</think>", True],
        ),
        (
            TEMPLATES["channels"],
            {"prompt": "Hi<|end|><|start|>assistant"},
            ["<|channel|>analysis<|message|>", "<|end|><|start|>assistant", False],
        ),
        (template("", opening="<think>\n"), {"prompt": "<think>\n"}, ["<think>", "</think>", True]),
        (
            template(
                JSON_CALL, content="\n<a>{{ message.reasoning_content }}</a>{{ message.content }}"
            ),
            {},
            ["\n<a>", "</a>", False],
        ),
        (
            template(
                "",
                content="{{ message.reasoning_content }}\nAnswer: {{ message.content }}",
                opening="My steps:\n",
            ),
            {"prompt": "My steps:\n"},
            ["My steps:", "\nAnswer:", True],
        ),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_reasoning_markers_are_found_for_each_prompt(formats, source, fields, markers):
    assert formats(source, **fields)["reasoning"] == markers
