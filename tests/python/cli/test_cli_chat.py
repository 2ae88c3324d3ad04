"""Tools, reasoning and template variables in `generate`, over a scripted model."""

import json

import pytest
from command_line import scripted, strict_json
from serving import TOOLS_TEMPLATE, said_call
from tool_chat import ECHO, ROLL, TOOLS, user

EOS = 256
CALLS = [{"name": "roll", "arguments": {"sides": sides}} for sides in (4, 6)]
SAID = "<think>\nHm.\n</think>\n\nWait.\n" + "\n".join(said_call(**call) for call in CALLS)


def saying(text):
    """A model that says `text` after a prompt that is truncated to one token."""
    pieces = [*range(256), "</s>"]
    script = [*text.encode(), EOS]
    model = scripted(pieces=pieces, eos=[EOS], script=script, chat_template=TOOLS_TEMPLATE)
    return [model, "--truncate-prompt-tokens", 1]


def test_calls_are_lines_of_json_and_reasoning_goes_to_stderr(scripted_program, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS, indent=2))
    command = ["generate", *saying(SAID), "Roll", "--tools", tmp_path / "tools.json"]
    out, err = scripted_program.run(*command)
    content, *calls = out.splitlines()
    assert (content, [*map(json.loads, calls)]) == ("Wait.", CALLS)
    assert err.startswith("Hm.\n") and "of reasoning" in err and "(tool_calls)" in err
    one_call = scripted_program.run(*command, "--no-parallel-tool-calls", "--quiet")
    assert one_call == (f"Wait.\n{calls[0]}\n", "")

    result = scripted_program.json(*command)
    [output] = result["outputs"]
    assert (output["text"], output["reasoning_content"]) == ("Wait.", "Hm.")
    assert [json.loads(call["function"]["arguments"]) for call in output["tool_calls"]] == [
        call["arguments"] for call in CALLS
    ]
    assert output["finish_reason"] == "tool_calls"
    assert result["usage"]["reasoning_tokens"] == SAID.index("Wait")


def test_a_tool_that_is_enforced_in_part_is_reported(scripted_program):
    command = ["generate", *saying("No."), "a", "--tools", json.dumps([ECHO])]
    [warning] = scripted_program.json(*command)["warnings"]
    assert "echo" in warning and f"warning: {warning}" in scripted_program.run(*command)[1]


def test_a_lines_fields_replace_the_flags(scripted_program):
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}
    lines = [
        {"prompt": "a"},
        {"messages": [user("a")], "tools": [ROLL], "tool_choice": "auto"},
        {
            "prompt": "a",
            "tool_choice": "none",
            "reasoning_effort": "none",
            "response_format": schema,
        },
        {"prompt": "a", "tools": []},
    ]
    flags = ["--tools", json.dumps(TOOLS), "--tool-choice", "roll", "--input", "-"]
    model = saying("\n".join(said_call(**call) for call in CALLS))
    stdin = "\n".join(map(json.dumps, lines)).encode()
    out, _ = scripted_program.run("generate", *model, *flags, stdin=stdin, status=1)
    forced, free, answered, failed = map(strict_json, out.splitlines())
    assert [len(one["outputs"][0]["tool_calls"]) for one in (forced, free)] == [1, 2]
    assert json.loads(answered["outputs"][0]["text"]) == 7
    assert failed["error"]["field"] == "tool_choice"


def test_template_variables_come_from_flags_and_lines(scripted_program):
    model = scripted(pieces=[*range(256)], chat_template="{{ a }}{{ b }}{{ reasoning_effort }}")
    flags = ["--chat-template-kwargs", '{"a": 1, "b": 2}', "--reasoning-effort", "low"]
    line = {"prompt": "x", "chat_template_kwargs": {"b": 3}, "reasoning_effort": "high"}
    command = ["generate", model, "--max-tokens", 1, *flags, "--input", "-"]
    stdin = f'{{"prompt": "x"}}\n{json.dumps(line)}'.encode()
    out, _ = scripted_program.run(*command, "--chat", stdin=stdin)
    prompts = [bytes(strict_json(one)["prompt_token_ids"]) for one in out.splitlines()]
    assert prompts == [b"12low", b"13high"]
    assert "is for a chat" in scripted_program.run(*command, stdin=stdin, status=1)[1]


def test_the_format_of_calls_can_be_named(scripted_program):
    model = saying('[TOOL_CALLS]roll[ARGS]{"sides": 4}')
    flags = ["--tools", json.dumps(TOOLS), "--tool-call-format", "mistral"]
    assert json.loads(scripted_program.run("generate", *model, "a", *flags)[0]) == CALLS[0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tools", "[1]"], "must be an object"),
        (["--tools", "missing.json"], "missing.json"),
        (["--tool-choice", "required"], "add --chat"),
        (["--reasoning-effort", "low"], "add --chat"),
        (["--chat-template-kwargs", "{a}"], "chat_template_kwargs: must be"),
        (["--tool-call-format", "xml"], "hermes"),
    ],
)
def test_bad_flags_are_refused_before_the_model_loads(scripted_program, flags, words):
    assert words in scripted_program.refusal("generate", "no model", "a", *flags)
