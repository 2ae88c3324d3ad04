"""Checks tool calls: those that chat templates render, or those that a model samples."""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import openai
from conformance import BIN_DIR
from format_probe import find_call_fault, open_format_probe
from guide_probe import SMALL_VOCABULARY, open_probe
from serving import Server
from template_conformance import check_template
from varied_tools import TASKS, TOOLS


def check_templates(options: argparse.Namespace) -> bool:
    paths = sorted(options.folder.rglob("*.jinja"))
    if not paths:
        sys.exit(f"{options.folder} holds no *.jinja file")
    counts: Counter[str] = Counter()
    with open_format_probe(BIN_DIR) as formats, open_probe(BIN_DIR, SMALL_VOCABULARY) as guides:
        for path in paths:
            template = path.read_text(encoding="utf-8-sig", errors="replace")
            verdict = check_template(template, BIN_DIR, formats, guides)
            counts[verdict.kind] += 1
            print(f"{verdict.kind:8}{path.name}{': ' * bool(verdict.detail)}{verdict.detail}")
    print(
        f"{len(paths) - counts['plain']} of {len(paths)} templates render a call: "
        f"{counts['passes']} pass, {counts['refuses']} refuse `tools`, {counts['FAILS']} fail"
    )
    return not counts["FAILS"]


def sample_calls(server: Server, options: argparse.Namespace) -> bool:
    client = openai.OpenAI(base_url=server.url + "/v1", api_key="none", max_retries=0)
    answers = calls = invalid = 0
    for turn in count():
        if calls >= options.calls or answers >= 20 * options.calls:
            break
        task = turn % len(TASKS)
        tools = [TOOLS[(task + step) % len(TOOLS)] for step in (0, 3)]
        named = {"type": "function", "function": {"name": tools[0]["name"]}}
        reply = client.chat.completions.create(
            model="any",
            messages=[{"role": "user", "content": TASKS[task][0]}],
            tools=[{"type": "function", "function": tool} for tool in tools],
            tool_choice=["required", named, "auto"][turn % 3],
            temperature=1.5,
            top_p=1,
            n=min(32, -(-options.calls // len(TASKS))),
            max_tokens=options.max_tokens,
            seed=options.seed + turn,
            extra_body={"top_k": 0},
        )
        answers += len(reply.choices)
        for choice in reply.choices:
            for call in choice.message.tool_calls if choice.finish_reason == "tool_calls" else []:
                calls += 1
                if fault := find_call_fault(tools, call.function.model_dump()):
                    invalid += 1
                    print(f"INVALID {call.function!r}: {fault}")
    print(f"{answers} answers held {calls} calls that ended with tool_calls; {invalid} invalid")
    return calls >= options.calls and not invalid


def check_samples(options: argparse.Namespace) -> bool:
    command = [BIN_DIR / "tokendraw", "serve", options.model, "--port", "0", *options.flags]
    with tempfile.TemporaryDirectory() as folder, Server(command, Path(folder) / "log") as server:
        return sample_calls(server, options)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/tool-conformance", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="{templates,samples}")
    templates = commands.add_parser("templates", help="parse back the calls that templates render")
    templates.add_argument("folder", type=Path, help="holds the templates, as *.jinja")
    templates.set_defaults(check=check_templates)
    samples = commands.add_parser("samples", help="validate calls sampled at temperature 1.5")
    samples.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    samples.add_argument("--calls", type=int, default=1000)
    samples.add_argument("--max-tokens", type=int, default=96)
    samples.add_argument("--seed", type=int, default=0)
    samples.add_argument("flags", nargs="*", help="for `tokendraw serve`, after --")
    samples.set_defaults(check=check_samples)
    options = parser.parse_args()
    return 0 if options.check(options) else 1


if __name__ == "__main__":
    sys.exit(main())
