"""The README's command against llama-server, on one GGUF file and one build of llama.cpp.

In each round every server gets the same new prompts, in turn. llama-server runs with a unified
cache and with split ones, and each figure is set against the better of the two.
"""

import argparse
import random
import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from serve_common import HOST, ROOT, Running, running, spread
from workloads import WORKLOADS, Client, Round, Texts

MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]

# The best of twelve settings over llama-server's five n-gram drafters. Which wins depends on how
# faithfully the model copies.
NGRAM_SETTINGS = [
    f"--spec-type ngram-simple --spec-ngram-simple-size-n {n} --spec-ngram-simple-size-m {m}"
    for n, m in [(4, 255), (3, 127), (2, 63)]
]


@dataclass
class Contender:
    server: Running
    is_ours: bool
    rates: list[float] = field(default_factory=list)  # Of tokens written, by round.
    waits: list[float] = field(default_factory=list)  # The mean time to a first token.

    def measure(self, work: Round) -> None:
        timed = work(Client(self.server.port, self.is_ours))
        start = time.perf_counter()
        replies = timed()
        self.rates.append(sum(reply.tokens for reply in replies) / (time.perf_counter() - start))
        self.waits.append(1000 * statistics.mean(reply.first_token_seconds for reply in replies))
        self.server.wait_until_quiet()


def peer_command(gguf: Path, sequences: int, length: int, *flags: str) -> list[object]:
    return [
        *(ROOT / ".env/llama-server/bin/llama-server", "--model", gguf, "--offline"),
        *("--host", HOST, "--port", "{port}"),
        *("--parallel", sequences, *flags),
        *("--ctx-size", sequences * (length + 128)),
    ]


def ratios(ours: list[float], theirs: list[float]) -> list[float]:
    """Round by round, since the machine's speed drifts."""
    return [one / other for one, other in zip(ours, theirs, strict=True)]


COLUMNS = "Tokens/s | Over llama-server's | First token, ms | Over llama-server's"


def compare(ours: Contender, peers: list[Contender]) -> list[str]:
    """The cells under COLUMNS. The first round only warms each server."""
    fastest = max((peer.rates[1:] for peer in peers), key=statistics.median)
    quickest = min((peer.waits[1:] for peer in peers), key=statistics.median)
    return [
        f"{statistics.median(ours.rates[1:]):.0f}",
        spread(ratios(ours.rates[1:], fastest), 2),
        f"{statistics.median(ours.waits[1:]):,.0f}",
        spread(ratios(ours.waits[1:], quickest), 2),
    ]


def report(name: str, ours: Contender, undrafted: Contender, peers: list[Contender]) -> None:
    cells = [name, *compare(ours, peers), spread(ratios(ours.rates[1:], undrafted.rates[1:]), 2)]
    print("|", " | ".join(cells), "|", flush=True)


def race(model: str, name: str, options: argparse.Namespace) -> None:
    workload = WORKLOADS[name]
    command = [ROOT / "scripts/run", "serve", model, "--port={port}", *options.flags.split()]
    with ExitStack() as servers:

        def enter(command: list[object], is_ours: bool) -> Contender:
            return Contender(servers.enter_context(running(command)), is_ours)

        ours = enter(command, True)
        undrafted = enter([*command, "--max-draft-len=0"], True)

        def peers_with(settings: list[str]) -> list[Contender]:
            gguf = ours.server.mapped_file(".gguf")
            commands = (
                peer_command(gguf, workload.sequences, workload.length, *s.split())
                for s in settings
            )
            return [enter(command, False) for command in commands]

        peers = peers_with(["--kv-unified", "--no-kv-unified"])
        drafting_peers = peers_with(options.ngram_settings if name == "copy" else [])
        contenders = [ours, undrafted, *peers, *drafting_peers]
        texts = Texts(ours.server.port, random.Random(f"{name} {options.seed}"), options.waves)
        for _ in range(1 + options.rounds):
            work = workload.make_round(texts)
            for contender in texts.chance.sample(contenders, len(contenders)):
                contender.measure(work)
    report(name, ours, undrafted, peers)
    if drafting_peers:
        report(f"{name}, against n-gram drafts", ours, undrafted, drafting_peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="chooses the prompts")
    parser.add_argument("--flags", default="", help="more for tokendraw, as --flags=--dtype=q8_0")
    parser.add_argument("--waves", type=int, default=1, help="multiplies the chats in a round")
    parser.add_argument("--ngram-settings", nargs="+", default=NGRAM_SETTINGS)
    options = parser.parse_args()
    for model in options.models:
        print(f"\n{model}: the median of {options.rounds} rounds, and the range.\n")
        print(f"| Workload | {COLUMNS} | Tokens/s over ours without drafts |")
        print("|---|--:|--:|--:|--:|--:|")
        for name in options.workloads:
            race(model, name, options)


if __name__ == "__main__":
    main()
