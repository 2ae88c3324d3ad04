"""Renders one chat template twice: through transformers, and through our probe."""

import copy
import json
import subprocess
from dataclasses import dataclass, field

from transformers.utils.chat_template_utils import render_jinja_template


@dataclass
class Case:
    template: str
    messages: list = field(default_factory=lambda: [{"role": "user", "content": "Hi"}])
    variables: dict = field(default_factory=dict)
    add_generation_prompt: bool = True
    continue_final_message: bool = False


def expected(case):
    case = copy.deepcopy(case)  # jinja2's indent filter changes a list that it is given.
    try:
        texts, _ = render_jinja_template(
            [case.messages],
            chat_template=case.template,
            add_generation_prompt=case.add_generation_prompt,
            continue_final_message=case.continue_final_message,
            **{"bos_token": "<s>", "eos_token": "</s>", **case.variables},
        )
    except Exception as error:
        return {"error": str(error)}
    return {"text": texts[0]}


def render(bin_dir, cases):
    requests = [{**vars(case), "variables": json.dumps(case.variables)} for case in cases]
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    output = subprocess.check_output([bin_dir / "chat_probe"], input=lines, timeout=300)
    replies = [json.loads(line) for line in output.splitlines()]
    assert len(replies) == len(cases)
    return replies


def differences(bin_dir, cases):
    """The cases where the texts differ, or only one side gives a text."""
    pairs = zip(cases, render(bin_dir, cases), map(expected, cases), strict=True)
    return [
        (case.template, ours, theirs)
        for case, ours, theirs in pairs
        if ours.get("text") != theirs.get("text")
    ]
