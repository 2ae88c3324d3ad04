"""Whole chat templates render as transformers renders them."""

import itertools
import json
from pathlib import Path

import pytest
from chat_oracle import Case, differences, expected, render
from huggingface_hub import hf_hub_download

TEMPLATES = Path(__file__).parent / "templates"


def conversation(*turns):
    return [dict(zip(("role", "content", "name"), turn, strict=False)) for turn in turns]


CONVERSATIONS = [
    conversation(("user", "Explain beam search")),
    conversation(("system", " Be brief.\n"), ("user", "\u3000héllo 世界 🙂\u00a0", "ada")),
    conversation(("system", "Only rules")),
    conversation(("user", ""), ("assistant", "<think>\nhm\n</think>\n\nA"), ("user", "{{ 1 }}")),
    conversation(("user", 'a "b"\r\n\t\\'), ("assistant", "<think>\nhm\n</think>\n\n<b>&")),
    conversation(("user", "Q"), ("assistant", "A"), ("tool", '{"x": 1}'), ("tool", "é\x01")),
    conversation(("user", "One"), ("user", "<result>2</result>")),
]
TOOL = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "It's <hot> in °C",
        "parameters": {
            "type": "object",
            "properties": {"days": {"type": "number", "description": "Ahead", "maximum": 1e16}},
            "required": [],
        },
    },
}
VARIABLES = [
    {},
    {"tools": [TOOL, TOOL]},
    {"enable_thinking": False, "today": "1999", "builtin_tools": ["search", "python", "maths"]},
]


def cases_for(template):
    every = itertools.product(CONVERSATIONS, VARIABLES, [True, False])
    return [Case(template, *each) for each in every]


def check(bin_dir, template):
    cases = cases_for(template)
    assert differences(bin_dir, cases) == []
    assert sum("text" in expected(case) for case in cases) > 0.8 * len(cases)


@pytest.mark.parametrize("style", ["smollm2", "llama3", "qwen", "mistral"])
def test_style(bin_dir, style):
    check(bin_dir, (TEMPLATES / f"{style}.jinja").read_text())


@pytest.mark.parametrize("style", ["smollm2", "llama3", "qwen", "mistral"])
def test_a_final_message_is_continued(bin_dir, style):
    template = (TEMPLATES / f"{style}.jinja").read_text()
    cases = [
        Case(template, conversation(("user", "My colour is"), ("assistant", text)), {}, False, True)
        for text in ("My colour is", " My colour is \n", "é")
    ]
    assert differences(bin_dir, cases) == []
    assert all("text" in expected(case) for case in cases)


def call(name, arguments, **fields):
    return {**fields, "type": "function", "function": {"name": name, "arguments": arguments}}


TOOL_LOOP = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Ask the tool.",
        "tool_calls": [call("weather", {"in": "Köln", "days": [1, 2.5]}, id="a1"), call("now", {})],
    },
    {"role": "tool", "content": "Hot", "name": "weather", "tool_call_id": "a1"},
]


def test_tool_calls_and_reasoning_reach_the_template(bin_dir):
    case = Case("{{ messages | tojson }}", TOOL_LOOP)
    assert render(bin_dir, [case]) == [expected(case)]
    assert json.loads(expected(case)["text"]) == TOOL_LOOP


def test_the_template_of_smollm2(bin_dir):
    config = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")
    check(bin_dir, json.loads(Path(config).read_text())["chat_template"])


def test_a_refusal_carries_the_templates_words(bin_dir):
    case = Case((TEMPLATES / "mistral.jinja").read_text(), CONVERSATIONS[-1])
    [reply] = render(bin_dir, [case])
    assert reply["error"] == "messages: the chat template refuses them: Turn 2 is out of order."
