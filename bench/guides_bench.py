"""Times our guides and llguidance's on MaskBench's schemas and on Pydantic models, and counts the
instances that each can write."""

import argparse
import itertools
import json
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llguidance
import numpy as np
import tokenizers
from guide_models import EXAMPLES
from guide_probe import Ask, open_probe, read_vocabulary, tokenizer_file
from guides_order import SchemaOrder
from serve_common import BIN_DIR

SETS = ("Glaiveai2K", "Github_medium", "Github_hard", "Kubernetes")
STRINGS: dict[str, dict[str, Any]] = {
    "`maxLength` 50": {"maxLength": 50},
    "a pattern with `maxLength` 300": {"maxLength": 300, "pattern": r"^[A-Z].*\.$"},
    "ten words with `maxLength` 120": {"maxLength": 120, "pattern": r"^(?:\S+\s+){0,9}\S+$"},
}
REPEATS = 9  # Of each of those.


@dataclass
class Case:
    name: str
    schema: Any
    valid: list[Any] = field(default_factory=list)
    invalid: list[Any] = field(default_factory=list)


@dataclass
class Run:
    """One engine on one schema. The lists have an entry for each text."""

    refusal: str | None = None
    first_mask: float = 0
    written: list[bool] = field(default_factory=list)
    token_seconds: list[list[float]] = field(default_factory=list)


Engine = Callable[[str, list[list[int]]], Run]


def ours(ask: Ask) -> Engine:
    def run(schema: str, texts: list[list[int]]) -> Run:
        reply = ask("json", schema, texts=texts, timed=True)
        if "error" in reply:
            return Run(reply["error"])
        written, seconds = reply.get("accepts", []), reply.get("token_seconds", [])
        return Run(None, reply["first_mask_seconds"], written, seconds)

    return run


def theirs(path: Path) -> Engine:
    tokenizer = llguidance.LLTokenizer(
        path.read_text(), slices=llguidance.LLTokenizer.json_slices()
    )
    mask = np.zeros((tokenizer.vocab_size + 31) // 32, np.uint32)
    address, size, words = mask.ctypes.data, mask.nbytes, mask.data

    def run(schema: str, texts: list[list[int]]) -> Run:
        grammar = f'{{"grammars": [{{"json_schema": {schema}}}]}}'
        started = time.perf_counter()
        matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        matcher.unsafe_compute_mask_ptr(address, size)
        result = Run(first_mask=time.perf_counter() - started)
        if matcher.is_error():
            return Run(matcher.get_error())
        for tokens in texts:
            seconds = []
            for token in tokens:
                started = time.perf_counter()
                matcher.unsafe_compute_mask_ptr(address, size)
                if not words[token >> 5] >> (token & 31) & 1 or not matcher.consume_token(token):
                    break
                seconds.append(time.perf_counter() - started)
            result.written.append(len(seconds) == len(tokens) and matcher.is_accepting())
            result.token_seconds.append(seconds)
            # A reset keeps what the lexer has learnt, as our copies of a guide do.
            if not matcher.reset():
                matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        return result

    return run


@dataclass
class Tally:
    """One engine on many schemas. Times are by the name of the case."""

    first_masks: dict[str, float] = field(default_factory=dict)
    masks: dict[str, list[float]] = field(default_factory=dict)
    valid: int = 0
    unwritable_as_given: int = 0
    unwritable: int = 0
    invalid: int = 0
    invalid_written: int = 0


class Race:
    def __init__(self, engines: dict[str, Engine], path: Path, verbose: bool) -> None:
        self.engines = engines
        self.tokenizer = tokenizers.Tokenizer.from_file(str(path))
        self.tokenizer.encode_special_tokens = True
        self.verbose = verbose
        self.serials = itertools.count()

    def tokens(self, value: Any) -> list[int]:
        text = json.dumps(value, ensure_ascii=False)
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def run(self, cases: list[Case]) -> list[Tally]:
        tallies = [Tally() for _ in self.engines]
        for case in cases:
            # Each instance is tried as given, and then as a guide would put it.
            given = case.valid + case.invalid
            rewritten = [*map(SchemaOrder(case.schema, drops_unnamed=True), case.valid)]
            rewritten += map(SchemaOrder(case.schema, drops_unnamed=False), case.invalid)
            tokens = [tuple(self.tokens(value)) for value in given + rewritten]
            texts = list(dict.fromkeys(tokens))
            # No two guides are equal, so none comes from our cache.
            schema = json.dumps(case.schema | {"$comment": str(next(self.serials))})
            runs = [engine(schema, [*map(list, texts)]) for engine in self.engines.values()]
            # Masks are timed on the instances that both engines wrote to the end.
            timed = [i for i in range(len(texts)) if all(r.written and r.written[i] for r in runs)]
            for engine, run, tally in zip(self.engines, runs, tallies, strict=True):
                if run.refusal:
                    self.note(engine, case, f"refused: {run.refusal[:200]!r}")
                    continue
                tally.first_masks[case.name] = run.first_mask
                if timed:
                    tally.masks[case.name] = [s for i in timed for s in run.token_seconds[i]]
                written = [run.written[texts.index(text)] for text in tokens]
                self.count(engine, case, written[: len(given)], written[len(given) :], tally)
        return tallies

    def count(
        self, engine: str, case: Case, as_given: list[bool], rewritten: list[bool], tally: Tally
    ) -> None:
        tally.valid += len(case.valid)
        tally.invalid += len(case.invalid)
        tally.unwritable_as_given += as_given[: len(case.valid)].count(False)
        for i, written in enumerate(map(any, zip(as_given, rewritten, strict=True))):
            if i < len(case.valid) and not written:
                tally.unwritable += 1
                self.note(engine, case, f"cannot write valid instance {i}")
            elif i >= len(case.valid) and written:
                tally.invalid_written += 1
                self.note(engine, case, f"writes invalid instance {i - len(case.valid)}")

    def note(self, engine: str, case: Case, text: str) -> None:
        if self.verbose:
            print(f"{engine}: {case.name}: {text}", file=sys.stderr)


def print_times(label: str, samples: Sequence[Sequence[float]], unit: str, *points: int) -> None:
    """A row of percentiles for each engine, and their ratios."""
    if not all(samples):
        return
    mine, peer = (np.percentile(s, points) * {"ms": 1e3, "µs": 1e6}[unit] for s in samples)
    names = [{50: "median", 100: "most"}.get(point, f"p{point}") for point in points]
    cells = [
        "; ".join(f"{x:,.0f}" if x >= 20 else f"{x:.2g}" if x < 1 else f"{x:.1f}" for x in values)
        for values in (mine, peer, mine / peer)
    ]
    print(f"| {label}, {unit}: {'; '.join(names)} | {' | '.join(cells)} |")


def print_shares(label: str, counts: list[tuple[int, int]]) -> None:
    cells = [f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})" for part, whole in counts]
    print(f"| {label} | {' | '.join(cells)} | |")


def report(title: str, size: int, tallies: list[Tally]) -> None:
    print(f"| **{title}** | | | |")
    print_shares("schemas accepted", [(len(t.first_masks), size) for t in tallies])
    firsts = [list(t.first_masks.values()) for t in tallies]
    print_times("first mask", firsts, "ms", 50, 90, 99, 100)
    means = [[*map(statistics.fmean, t.masks.values())] for t in tallies]
    print_times("a schema's mean mask", means, "µs", 10, 50, 90, 100)
    masks = [[*itertools.chain(*t.masks.values())] for t in tallies]
    print_times("a mask", masks, "µs", 50, 90, 99, 100)
    label = "valid instances that cannot be written"
    print_shares(f"{label} as given", [(t.unwritable_as_given, t.valid) for t in tallies])
    aside = [(t.unwritable, t.valid) for t in tallies]
    print_shares(f"{label}, key order and unnamed keys aside", aside)
    if any(t.invalid for t in tallies):
        written = [(t.invalid_written, t.invalid) for t in tallies]
        print_shares("invalid instances that can be written", written)


def read_case(path: Path) -> Case:
    content = json.loads(path.read_bytes())
    case = Case(path.name, content["schema"])
    for test in content.get("tests", []):
        (case.valid if test["valid"] else case.invalid).append(test["data"])
    return case


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench guides", description=__doc__)
    parser.add_argument("folder", type=Path, help="maskbench/data of guidance-ai/jsonschemabench")
    parser.add_argument("--count", type=int, default=100, help=f"from each of {', '.join(SETS)}")
    parser.add_argument("--skip", type=int, default=0, help="pass over so many, for another sample")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="its tokens")
    parser.add_argument(
        "--verbose", action="store_true", help="list each refusal and wrong verdict"
    )
    options = parser.parse_args()
    options.files = []
    for name in SETS:
        files = sorted(options.folder.glob(f"{name}---*.json"))
        random.Random(0).shuffle(files)
        if not 0 <= options.skip < options.skip + options.count <= len(files):
            parser.error(f"{options.folder} has {len(files)} files named {name}---*.json")
        options.files += files[options.skip : options.skip + options.count]
    return options


def main() -> None:
    options = parse_options()
    path = tokenizer_file(options.model)
    with open_probe(BIN_DIR, read_vocabulary(options.model)) as ask:
        engines = {"tokendraw": ours(ask), f"llguidance {llguidance.__version__}": theirs(path)}
        race = Race(engines, path, options.verbose)
        race.run([Case("warm-up", {"type": "null"})])  # Starts our worker and reads the vocabulary.
        print(f"| | {' | '.join(engines)} | Ours / theirs |\n|---|--:|--:|--:|")
        real = [*map(read_case, options.files)]
        report("MaskBench", len(real), race.run(real))
        models = [Case(m.__name__, m.model_json_schema(), [value]) for m, value in EXAMPLES.items()]
        report("Pydantic models", len(models), race.run(models))
        print("| **One string** | | | |")
        for label, schema in STRINGS.items():
            tallies = race.run([Case(str(i), {"type": "string"} | schema) for i in range(REPEATS)])
            firsts = [list(t.first_masks.values()) for t in tallies]
            print_times(f"first mask, {label}", firsts, "ms", 50, 100)


if __name__ == "__main__":
    main()
