"""Talks to tests/chat/format_probe.cpp, and judges the calls that it parses."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from conformance import find_fault

# A template alone does not say which tokens end an answer, so these are known by name.
EOS_NAMES = [
    *("</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|return|>"),
    *("<|call|>", "<|END_OF_TURN_TOKEN|>", "<seed:eos>", "<|message_sep|>", "<sep>", "<turn|>"),
    *("<end_of_turn>", "<|tool_response>", "<\uff5cend▁of▁sentence\uff5c>"),
]


def eos_names(template: str) -> list[str]:
    # In gpt-oss this one ends a channel, not the answer.
    return EOS_NAMES if "<|return|>" in template else [*EOS_NAMES, "<|end|>"]


@contextmanager
def open_format_probe(bin_dir: Path) -> Iterator[Callable[..., dict[str, Any]]]:
    pipe = subprocess.PIPE
    with subprocess.Popen([bin_dir / "format_probe"], stdin=pipe, stdout=pipe) as process:

        def ask(template: str, **fields: Any) -> dict[str, Any]:
            assert process.stdin and process.stdout
            request = {"template": template, "eos": eos_names(template), **fields}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return dict(json.loads(process.stdout.readline()))

        yield ask


def find_call_fault(tools: list[dict[str, Any]], call: dict[str, Any]) -> str | None:
    """Why a call, with its `name` and the text of its `arguments`, fits none of `tools`."""
    for tool in tools:
        if tool["name"] == call["name"]:
            return find_fault({**tool.get("parameters", {}), "type": "object"}, call["arguments"])
    return f"no tool is named {call['name']!r}"
