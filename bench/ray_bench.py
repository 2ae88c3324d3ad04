"""What Ray costs: in latency, and in the throughput of two one-thread replicas against one.

It runs in a network namespace that has only loopback.
"""

import argparse
import http.client
import itertools
import json
import os
import secrets
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

from serve_common import BIN_DIR, HOST, ROOT, Running, running, spread

ISOLATED = "TOKENDRAW_LOOPBACK_ONLY"
LATENCY_TOKENS = 9


def start_bare(options: argparse.Namespace) -> AbstractContextManager[Running]:
    return running([BIN_DIR / "tokendraw", "serve", *server_flags(options)])


def start_ray(
    options: argparse.Namespace, replicas: int, *flags: str
) -> AbstractContextManager[Running]:
    command = [sys.executable, "-m", "tokendraw.ray", f"--replicas={replicas}", *flags]
    return running([*command, *server_flags(options)], stop=signal.SIGTERM)


def server_flags(options: argparse.Namespace) -> list[str]:
    return [options.model, f"--dtype={options.dtype}", "--threads=1", "--port={port}"]


def quartiles(values: Sequence[float], digits: int) -> str:
    return spread(statistics.quantiles(values), digits)


def token_times(port: int, tokens: int, seed: int) -> Iterator[float]:
    """Seconds from the call to each event of a stream."""
    body = {"prompt": "The sea", "max_tokens": tokens, "seed": seed}
    start = time.perf_counter()
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        body |= {"stream": True, "ignore_eos": True}
        connection.request("POST", "/v1/completions", json.dumps(body))
        for line in connection.getresponse():
            if line.startswith(b'data: {"id"'):
                yield time.perf_counter() - start
            elif line.strip() not in (b"", b"data: [DONE]"):
                raise RuntimeError(line.decode())


def process_tree(pid: int) -> Iterator[int]:
    yield pid
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in (thread / "children").read_text().split():
                yield from process_tree(int(child))


def ray_cpu_seconds(command: int) -> float:
    """Of the command and of all that it started, but for the servers."""
    total = 0.0
    for pid in process_tree(command):
        with suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/comm").read_text() != "tokendraw\n":
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    total += int((thread / "schedstat").read_text().split()[0]) / 1e9
    return total


def signal_all(servers: Sequence[Running], number: signal.Signals) -> None:
    for pid in [pid for server in servers for pid in process_tree(server.pid)]:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def start_on_other_node(options: argparse.Namespace) -> Iterator[Running]:
    """One replica on the tests' cluster, whose second node is on this machine too."""
    command = [sys.executable, str(ROOT / "tests/ray/cluster.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
        assert cluster.stdout
        address = cluster.stdout.readline().decode().strip()
        with start_ray(options, 1, f"--address={address}") as server:
            yield server


def compare_latency(options: argparse.Namespace, bare: Running, relayed: Running) -> list[str]:
    """One client takes turns between the two. The cells are the bare time and what Ray adds."""
    first: list[list[float]] = [[], []]
    later: list[list[float]] = [[], []]
    for turn in range(-2, options.requests):
        for side in (0, 1) if turn % 2 else (1, 0):
            times = list(token_times((bare, relayed)[side].port, LATENCY_TOKENS, abs(turn)))
            if turn >= 0:
                first[side].append(1000 * times[0])
                later[side].append(1000 * (times[-1] - times[0]) / (LATENCY_TOKENS - 1))
    cells = []
    for before, after in (first, later):
        added = [b - a for a, b in zip(before, after, strict=True)]
        cells += [f"{statistics.median(before):.1f}", quartiles(added, 1)]
    return cells


def measure_latency(options: argparse.Namespace) -> None:
    print(f"Milliseconds. Median of {options.requests} pairs of requests (quartiles).\n")
    print("| The replica is on | First token, bare | Ray adds | Later token, bare | Ray adds |")
    print("|---" * 5 + "|")
    places = {"a local Ray": start_ray(options, 1), "another node": start_on_other_node(options)}
    for name, deployment in places.items():
        with start_bare(options) as bare, deployment as relayed:
            print("|", " | ".join([name, *compare_latency(options, bare, relayed)]), "|")


def run_load(
    options: argparse.Namespace, servers: Sequence[Running], replicas: int
) -> tuple[float, float]:
    """Tokens a second once the load is steady, and the percentage of a core that Ray takes."""
    ports = [server.port for server in servers]
    done = threading.Event()

    def client(index: int) -> None:
        for turn in itertools.count():
            # The first requests differ in length, so that the clients do not move in step.
            tokens = options.tokens if turn else 1 + index * 7 % options.tokens
            for _ in token_times(ports[index % len(ports)], tokens, 1000 * index + turn):
                if done.is_set():
                    return

    def totals() -> tuple[float, float, float]:
        tokens = sum(server.metric("generated_tokens_total") for server in servers)
        return tokens, time.perf_counter(), ray_cpu_seconds(servers[0].pid)

    count = options.clients * replicas
    with ThreadPoolExecutor(count) as pool:
        clients = pool.map(client, range(count))
        try:
            time.sleep(1.5)
            before = totals()
            time.sleep(options.seconds)
            tokens, seconds, cpu = (b - a for a, b in zip(before, totals(), strict=True))
        finally:
            done.set()
        list(clients)
    return tokens / seconds, 100 * cpu / seconds


def measure_throughput(options: argparse.Namespace) -> None:
    """Each side runs alone, while the others are stopped. Turns then follow each other closely,
    so a ratio within a round is little moved by the host. Clients are dealt evenly to bare servers.
    """
    sides: dict[tuple[str, int], list[Running]] = {}
    rates: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
    shares = []
    with ExitStack() as stack:
        for name, count in itertools.product(["Bare servers", "Through Ray"], [1, 2]):
            if name == "Through Ray":
                servers = [stack.enter_context(start_ray(options, count))]
            else:
                servers = [stack.enter_context(start_bare(options)) for _ in range(count)]
            sides[name, count] = servers
            stack.callback(signal_all, servers, signal.SIGCONT)
            signal_all(servers, signal.SIGSTOP)
        for repeat in range(options.repeats):
            for name, count in sorted(sides, key=lambda side: (side[0], side[1] * (-1) ** repeat)):
                signal_all(sides[name, count], signal.SIGCONT)
                rate, share = run_load(options, sides[name, count], count)
                signal_all(sides[name, count], signal.SIGSTOP)
                rates[name, count].append(rate)
                if (name, count) == ("Through Ray", 2):
                    shares.append(share)
    print(
        f"{options.clients} clients a replica, {options.tokens} tokens a request."
        f" Median of {options.repeats} rounds of {options.seconds} s a side (quartiles).\n"
    )
    print("| Tokens a second | One | Two | Ratio within a round |\n" + "|---" * 4 + "|")
    for name in dict.fromkeys(name for name, _ in sides):
        one, two = rates[name, 1], rates[name, 2]
        ratios = [b / a for a, b in zip(one, two, strict=True)]
        cells = [quartiles(one, 1), quartiles(two, 1), quartiles(ratios, 2)]
        print("|", " | ".join([name, *cells]), "|")
    print(f"\nWith two replicas, Ray and the front door took {quartiles(shares, 1)}% of a core.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["latency", "throughput"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="q8_0", help="empty for a GGUF file")
    parser.add_argument("--tokens", type=int, default=32, help="for throughput")
    parser.add_argument("--requests", type=int, default=100, help="for latency")
    parser.add_argument("--clients", type=int, default=8, help="for each replica")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=21)
    options = parser.parse_args()

    if ISOLATED not in os.environ:
        with start_bare(options):  # Downloads the model while there is a network.
            pass
        environment = os.environ | {ISOLATED: "1", "HF_HUB_OFFLINE": "1"}
        # What a command needs to join the tests' cluster.
        environment |= {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_AUTH_MODE": "token"}
        environment |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
        command = [str(ROOT / "scripts/loopback-only"), sys.executable, *sys.argv]
        sys.exit(subprocess.call(command, env=environment))
    print(f"{options.model} {options.dtype}, one thread a server.\n")
    if options.only != "throughput":
        measure_latency(options)
        print()
    if options.only != "latency":
        measure_throughput(options)


if __name__ == "__main__":
    main()
