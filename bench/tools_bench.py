"""Tool calls: what their guide adds to the first token, and an agent's loop against llama-server.

Both servers run one GGUF file on one build of llama.cpp, and take each new customer in turn.
"""

import argparse
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from serve_common import BIN_DIR, Running, running, spread
from serve_race import peer_command, ratios
from tool_workload import CHAT, call, new_questions, new_tools, serve_customer
from workloads import Body, user

TOOL_COUNT = 20
LOOP_TOKENS = 2048  # More than a customer's conversation takes.

# On a CPU, flash attention is not always the faster. These drafts suit a tool loop's short repeats.
NGRAMS = "--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 5"
PEER_SETTINGS = [f"--flash-attn {on} {drafts}" for on in ("on", "off") for drafts in ("", NGRAMS)]


def first_token(server: Running, path: str, body: Body) -> tuple[float, Body]:
    """Milliseconds for a reply of one token, and the state of the cache that it met."""
    server.wait_until_quiet()
    start = time.perf_counter()
    usage = call(server.port, path, body | {"max_tokens": 1, "temperature": 0})["usage"]
    return 1000 * (time.perf_counter() - start), usage["prompt_tokens_details"]


def time_guide(server: Running, chance: random.Random, choice: str) -> tuple[float, float, int]:
    """The prompt is cached for both, since a prefill would hide the guide's compilation."""
    chat = {"messages": user(new_questions(chance)[0]), "tools": new_tools(chance, TOOL_COUNT)}
    chat_with_choice = chat | {"tool_choice": choice}
    plain = {"prompt": call(server.port, "/tokenize", chat_with_choice)["tokens"]}
    first_token(server, "/v1/completions", plain)
    before, plain_cache = first_token(server, "/v1/completions", plain)
    guided, guided_cache = first_token(server, CHAT, chat_with_choice)
    after, _ = first_token(server, "/v1/completions", plain)
    if guided_cache != plain_cache:
        raise RuntimeError(f"the two met different caches: {guided_cache} and {plain_cache}")
    return (before + after) / 2, guided, len(plain["prompt"])


def report_first_token(server: Running, chance: random.Random, tool_sets: int) -> None:
    print(f"\nThe first token with {TOOL_COUNT} new tools, in ms: the median, and the range.\n")
    print("| `tool_choice` | Prompt tokens | No guide | With tools | Difference | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for choice in ("auto", "required"):
        runs = [time_guide(server, chance, choice) for _ in range(tool_sets)]
        plain, guided, tokens = map(list, zip(*runs, strict=True))
        added = [one - other for one, other in zip(guided, plain, strict=True)]
        cells = [spread(each, 1) for each in (plain, guided, added)]
        cells = [f"{statistics.median(tokens):,.0f}", *cells, spread(ratios(guided, plain), 2)]
        print(f"| {choice} |", " | ".join(cells), "|", flush=True)


@dataclass
class Agent:
    name: str
    server: Running
    seconds: list[float] = field(default_factory=list)
    work: Counter[str] = field(default_factory=Counter)

    def measure(self, customers: list[list[str]]) -> None:
        start = time.perf_counter()
        with ThreadPoolExecutor(len(customers)) as pool:
            for work in pool.map(lambda each: serve_customer(self.server.port, each), customers):
                self.work += work
        self.seconds.append(time.perf_counter() - start)
        self.server.wait_until_quiet()


def report_loop(agents: list[Agent], chance: random.Random, options: argparse.Namespace) -> None:
    warm_up = new_questions(chance)[:1]
    for agent in agents:  # Each caches the tools, as an agent's server has.
        serve_customer(agent.server.port, warm_up)
    for _ in range(options.rounds):
        customers = [new_questions(chance)[: options.questions] for _ in range(options.customers)]
        for agent in chance.sample(agents, len(agents)):
            agent.measure(customers)
    print(f"\nThe tool loop: seconds for a round, and counts over {options.rounds} rounds.\n")
    print(
        "| Server | Seconds | Over ours | Requests | Calls | Tokens prefilled | Written | Drafted"
        " | Accepted |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    )
    for agent in agents:
        cells = [spread(agent.seconds, 2), spread(ratios(agent.seconds, agents[0].seconds), 2)]
        counts = ("requests", "calls", "prefilled", "written", "drafted", "accepted")
        cells += [f"{agent.work[name]:,}" for name in counts]
        print(f"| {agent.name} |", " | ".join(cells), "|")
    best = min(statistics.median(ratios(peer.seconds, agents[0].seconds)) for peer in agents[1:])
    print(f"\nllama-server at its best takes {best:.2f} times as long.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--rounds", type=int, default=2, help="of the loop")
    parser.add_argument("--tool-sets", type=int, default=3, help="for each first-token row")
    parser.add_argument("--questions", type=int, default=4, help="of each customer, up to 4")
    parser.add_argument("--customers", type=int, default=1, help="served at once")
    parser.add_argument("--seed", type=int, default=0, help="chooses the tools and the questions")
    parser.add_argument("--flags", default="", help="more for tokendraw, as --flags=--dtype=q8_0")
    parser.add_argument("--peer-settings", nargs="+", default=PEER_SETTINGS)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    command = [BIN_DIR / "tokendraw", "serve", options.model, "--port={port}"]
    with ExitStack() as servers:
        ours = servers.enter_context(running([*command, *options.flags.split()]))
        agents = [Agent("tokendraw", ours)]
        for setting in options.peer_settings:
            flags = ["--jinja", *setting.split()]
            peer = peer_command(ours.mapped_file(".gguf"), options.customers, LOOP_TOKENS, *flags)
            name = f"llama-server `{' '.join(flags)}`"
            agents.append(Agent(name, servers.enter_context(running(peer))))
        report_loop(agents, chance, options)
        report_first_token(ours, chance, options.tool_sets)


if __name__ == "__main__":
    main()
