"""Renders calls through a chat template with jinja2, and checks that tokendraw reads them back."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chat_oracle
from format_probe import eos_names
from guide_probe import Ask


def described(kind: str, **schema: Any) -> dict[str, Any]:
    return {"type": kind, "description": "Some " + kind, **schema}


PROPERTIES = {
    "city": described("string"),
    "days": described("integer"),
    "scale": described("number"),
    "exact": described("boolean"),
    "tags": described("array", items={"type": "string"}),
    "place": described(
        "object", properties={"x": described("integer")}, additionalProperties=described("string")
    ),
}
TOOLS = [
    {
        "name": name,
        "description": "Looks something up",
        "parameters": {"type": "object", "properties": PROPERTIES, "required": []},
    }
    for name in ("look", "look_up", "look-again")
]
TURNS = [
    [("look", {"city": "Paris"})],
    [("look_up", {})],
    [("look", {"city": "12", "days": 12, "scale": -0.5, "exact": True})],
    [("look-again", {"city": 'a "b" \\ {c]\n\td <e> é 世界 🙂', "exact": False})],
    [("look", {"city": "", "tags": ["}", 'x"]'], "place": {"x": 1, "y": "true"}})],
    [("look_up", {"days": 1}), ("look", {}), ("look-again", {"city": "null"})],
]
QUESTION, CONTENT = "What lies ahead?", "Let me see."
USER = {"role": "user", "content": QUESTION}
Calls = list[tuple[str, dict[str, Any]]]


@dataclass
class Verdict:
    kind: str  # "passes", "refuses", "FAILS", or "plain" if the template renders no call.
    detail: str = ""


def assistant(calls: Calls, content: str = "") -> dict[str, Any]:
    written = [
        {"id": f"abcDEF12{i}", "type": "function", "function": {"name": name, "arguments": value}}
        for i, (name, value) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content} | ({"tool_calls": written} if calls else {})


def case_of(template: str, turns: list[dict[str, Any]], is_prompt: bool) -> chat_oracle.Case:
    tools = [{"type": "function", "function": tool} for tool in TOOLS]
    return chat_oracle.Case(template, [USER, *turns], {"tools": tools}, is_prompt)


def after_question(template: str, *turns: dict[str, Any]) -> str:
    text = chat_oracle.expected(case_of(template, list(turns), not turns)).get("text", "")
    return str(text.rpartition(QUESTION)[2])


def cut_answers(template: str, reasoning: list[str]) -> list[tuple[str, str, Calls]]:
    """Each turn that the template renders in full: its text as a model would write it, its content
    and its calls."""
    of_content = after_question(template, assistant([], CONTENT))
    of_call = after_question(template, assistant(TURNS[0]))
    header = re.sub("<[^>]*$", "", os.path.commonprefix([of_content, of_call]))
    marker = r"\s*(?:" + "|".join(re.escape(one.strip()) for one in reasoning) + ")"
    prompt = re.sub(marker + r"|\s", "", after_question(template))
    if not prompt.endswith(re.sub(marker + r"|\s", "", header)):
        raise ValueError(f"the answer does not begin where the prompt ends, after {header!r}")
    answers = []
    for content, calls in [(CONTENT, []), (CONTENT, TURNS[0]), *(("", one) for one in TURNS)]:
        text = after_question(template, assistant(calls, content)).removeprefix(header)
        text = re.sub(f"^(?:{marker})*", "", text) if reasoning[1] else text
        text = re.split("|".join(map(re.escape, eos_names(template))), text)[0]
        text = text if calls else text.rstrip()
        if reasoning[1] and reasoning[1].strip() in text:
            continue  # gpt-oss's template writes content beside a call as reasoning.
        is_whole = all(name in text for name, _ in calls)
        if is_whole and (not content or not calls or text.lstrip().startswith(content)):
            answers.append((text, content, calls))
    return answers


def find_misreading(answer: dict[str, Any], content: str, calls: Calls) -> str | None:
    if not answer["splits_agree"]:
        return "it depends on how the text is split"
    try:
        read = [(call["name"], json.loads(call["arguments"])) for call in answer["calls"]]
    except ValueError as error:
        return str(error)
    # As text, so that 1 is not True.
    is_same = json.dumps(read, sort_keys=True) == json.dumps(calls, sort_keys=True)
    if not is_same or answer["content"].strip() != content:
        return f"it is read as {answer['content']!r} and {read}"
    return None if answer["ends_with_calls"] == bool(calls) else "its last call is not complete"


def check_template(
    template: str, bin_dir: Path, ask_format: Callable[..., dict[str, Any]], ask_guide: Ask
) -> Verdict:
    found = ask_format(template, tools=TOOLS)
    if "Paris" not in after_question(template, assistant(TURNS[0])):
        return Verdict("plain", found.get("error", ""))
    if "error" in found:
        return Verdict(
            "refuses" if found["error"].startswith("tools: ") else "FAILS", found["error"]
        )

    result = {"role": "tool", "content": "Sunny", "name": "look", "tool_call_id": "abcDEF120"}
    cases = [case_of(template, [assistant(calls)], False) for calls in TURNS]
    cases.append(case_of(template, [assistant(TURNS[0]), result], True))
    for _, ours, theirs in chat_oracle.differences(bin_dir, cases):
        return Verdict("FAILS", f"jinja2 renders {theirs!r:.300}, and we {ours!r:.300}")

    try:
        answers = cut_answers(template, found["reasoning"][:2])
    except ValueError as error:
        return Verdict("FAILS", str(error))
    if sum(len(calls) == 1 for _, _, calls in answers) < len(TURNS) - 1:
        return Verdict("FAILS", "its calls do not come before its EOS")
    for mode in ("auto", "required"):
        chosen = [one for one in answers if mode == "auto" or not one[1]]
        texts = [text for text, _, _ in chosen]
        reply = ask_format(template, tools=TOOLS, mode=mode, texts=texts, in_two=True)
        guided = ask_guide("structural_tag", reply["guide"], texts=texts)
        if "error" in guided:
            return Verdict("FAILS", guided["error"])
        outcomes = zip(chosen, reply["answers"], guided["accepts"], strict=True)
        for (text, content, calls), answer, is_allowed in outcomes:
            if fault := find_misreading(answer, content, calls):
                return Verdict("FAILS", f"{text!r} is misread: {fault}")
            if not is_allowed:
                return Verdict("FAILS", f"the guide for {mode} does not allow {text!r}")
    return Verdict("passes")
