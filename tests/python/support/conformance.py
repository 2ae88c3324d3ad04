"""Samples answers to each JSON Schema in a folder, and checks them with the jsonschema package."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema
import referencing
import regex
from guide_probe import open_probe, read_vocabulary

ROOT = Path(__file__).resolve().parents[3]
BIN_DIR = Path(os.environ.get("TOKENDRAW_BIN_DIR", ROOT / "build/release/bin"))


@dataclass
class Result:
    refusal: str | None = None
    failure: str | None = None  # The schema was accepted, but decoding broke down.
    answers: list[dict[str, Any]] = field(default_factory=list)


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def multiple_of(validator: Any, divisor: float, value: Any, _: Any) -> Iterator[Exception]:
    """In decimal. jsonschema divides doubles, which makes 0.07 no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {divisor}")


def matches(validator: Any, pattern: str, value: Any, _: Any) -> Iterator[Exception]:
    """jsonschema uses `re`, which has no Unicode classes."""
    if validator.is_type(value, "string") and not regex.search(pattern, value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


@cache
def exact(dialect: Any) -> Any:
    keywords = {"multipleOf": multiple_of, "pattern": matches}
    return jsonschema.validators.extend(dialect, keywords)


def validator_of(schema: Any) -> Any:
    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    # With it, a reference to the root would go back to the dialect's own keywords.
    if isinstance(schema, dict):
        schema = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    # An empty registry keeps a schema's references off the network.
    return exact(dialect)(
        schema, format_checker=dialect.FORMAT_CHECKER, registry=referencing.Registry()
    )


def find_fault(schema: Any, text: str) -> str | None:
    """Why `text` does not satisfy `schema`, formats included."""
    try:
        value = json.loads(text, parse_constant=refuse_constant)
    except ValueError as error:
        return str(error)
    fault = next(validator_of(schema).iter_errors(value), None)
    return f"{fault.json_path}: {fault.message}" if fault else None


def from_random_logits(schemas: list[str], options: argparse.Namespace) -> Iterator[Result]:
    first_masks, masks, mask_seconds = [], 0, 0.0
    with open_probe(BIN_DIR, read_vocabulary(options.model)) as ask:
        for schema in schemas:
            max_tokens = options.max_tokens or 2000
            reply = ask(
                "json", schema, samples=options.samples, max_tokens=max_tokens, seed=options.seed
            )
            if "error" not in reply:
                first_masks.append(reply["first_mask_seconds"])
                masks += reply["masks"]
                mask_seconds += reply["mask_seconds"]
            yield Result(reply.get("error"), reply.get("failure"), reply.get("samples", []))
    if masks:
        print(
            f"first mask: median {statistics.median(first_masks) * 1e3:.1f} ms, "
            f"longest {max(first_masks) * 1e3:.0f} ms; "
            f"following: {mask_seconds / masks * 1e6:.0f} µs a token"
        )


def from_model(schemas: list[str], options: argparse.Namespace) -> Iterator[Result]:
    request = {
        "prompt": "A short example as JSON:\n",
        "temperature": 1,
        "seed": options.seed,
        "n": options.samples,
        "max_tokens": options.max_tokens or 256,
    }
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as requests:
        for schema in schemas:
            print(json.dumps(request | {"guided_decoding": {"json": schema}}), file=requests)
        requests.flush()
        command = [str(BIN_DIR / "tokendraw"), "generate", options.model, "--input", requests.name]
        if options.threads:
            command += ["--threads", options.threads]
        run = subprocess.run(command, capture_output=True, check=False)
    lines = run.stdout.splitlines()
    if len(lines) != len(schemas):
        sys.exit(run.stderr.decode(errors="replace"))
    for reply in map(json.loads, lines):
        if "error" not in reply:
            yield Result(answers=reply["outputs"])
        elif reply["error"]["field"] == "guided_decoding":
            yield Result(refusal=reply["error"]["message"])
        else:
            yield Result(failure=reply["error"]["message"])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/conformance", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the schemas, as *.json")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--random-logits", action="store_true", help="use only the model's vocabulary"
    )
    parser.add_argument("--samples", type=int, default=1, help="answers for each schema")
    parser.add_argument("--max-tokens", type=int, help="default: 256, or 2000 with random logits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", help="for the forward pass")
    options = parser.parse_args()
    options.files = sorted(options.folder.rglob("*.json"))
    if not options.files:
        parser.error(f"{options.folder} holds no *.json file")
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    return options


def main() -> int:
    options = parse_options()
    schemas = [path.read_bytes().decode("utf-8-sig", errors="replace") for path in options.files]
    results = (from_random_logits if options.random_logits else from_model)(schemas, options)
    accepted = answers = stopped = invalid = failed = 0
    for path, schema, result in zip(options.files, schemas, results, strict=True):
        if result.refusal:
            print(f"refused {path.name}: {result.refusal}")
            continue
        accepted += 1
        if result.failure:
            failed += 1
            print(f"FAILED {path.name}: {result.failure}")
        answers += len(result.answers)
        for answer in result.answers:
            if answer["finish_reason"] != "stop":
                continue
            stopped += 1
            if fault := find_fault(json.loads(schema), answer["text"]):
                invalid += 1
                print(f"INVALID {path.name}: {fault!r} in {answer['text']!r}")
    print(
        f"{accepted} of {len(schemas)} schemas accepted ({accepted / len(schemas):.1%}); "
        f"{stopped} of {answers} answers ended with stop; {invalid} invalid; {failed} failed"
    )
    return 1 if invalid or failed or not stopped else 0


if __name__ == "__main__":
    sys.exit(main())
