"""The time to the first token after a picture, beside llama-server on the same two GGUF files, and
how long another stream pauses while a picture is encoded and prefilled."""

import argparse
import itertools
import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from pictures import asking, shape
from serve_common import BIN_DIR, Running, running, spread
from serve_race import peer_command, ratios
from workloads import Body, Client, post

QUESTIONS = {"a new picture": "What is this?", "another question about it": "What colour is it?"}


def new_picture(chance: random.Random, size: tuple[int, int]) -> object:
    return shape("circle", f"#{chance.getrandbits(24):06x}", size, chance.uniform(0.3, 0.7))


def first_token(server: Running, is_ours: bool, messages: list[Body]) -> float:
    reply = Client(server.port, is_ours).chat(messages, {"temperature": 0}, 2)
    server.wait_until_quiet()
    return reply.first_token_seconds


def race(ours: Running, options: argparse.Namespace, chance: random.Random) -> None:
    model = ours.mapped_file("auto-")
    (projector,) = model.parent.glob("mmproj-auto-*.gguf")
    with running(peer_command(model, 1, 2048, "--mmproj", str(projector))) as peer:
        times: dict[tuple[str, bool], list[float]] = {}
        for _ in range(options.rounds):
            picture = new_picture(chance, options.size)
            for server in chance.sample([ours, peer], 2):
                for name, question in QUESTIONS.items():
                    seconds = first_token(server, server is ours, asking(picture, question))
                    times.setdefault((name, server is ours), []).append(1000 * seconds)
    print("| | First token, ms | Over llama-server's |\n|---|--:|--:|")
    for name in QUESTIONS:
        own = times[name, True]
        print(f"| {name} | {spread(own)} | {spread(ratios(own, times[name, False]), 3)} |")


def pauses(server: Running, picture: object) -> None:
    body = {"prompt": "Once", "stream": True, "min_tokens": 6000, "max_tokens": 6000, "logprobs": 0}
    gaps: dict[str, list[float]] = {"alone": [], "while it is encoded": [], "then": []}
    messages = asking(picture, "What is this?")
    with (
        closing(post(server.port, "/v1/completions", body)) as stream,
        ThreadPoolExecutor() as pool,
    ):
        events = (line for line in stream.getresponse() if line.startswith(b"data: {"))
        ticks = (time.perf_counter() for event in events if json.loads(event[6:])["choices"])
        steps = (later - earlier for earlier, later in itertools.pairwise(ticks))
        gaps["alone"] = [*itertools.islice(steps, 64)]
        reply = pool.submit(Client(server.port, True).chat, messages, {}, 1)
        while not reply.done():
            gap = next(steps)
            is_encoded = server.metric("encoded_images_total") > 0
            gaps["then" if is_encoded else "while it is encoded"].append(gap)
    print("\n| Another stream | Median step, ms | Longest pause, in steps |\n|---|--:|--:|")
    for name, values in gaps.items():
        step = statistics.median(gaps["while it is encoded"] if name == "then" else values)
        label = "while it is prefilled" if name == "then" else name
        print(f"| {label} | {1000 * statistics.median(values):.1f} | {max(values) / step:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=int, nargs=2, default=[800, 200], help="of the pictures")
    options = parser.parse_args()
    chance = random.Random(0)
    command = [BIN_DIR / "tokendraw", "serve", options.model, "--port={port}"]
    with running(command) as ours:
        race(ours, options, chance)
    # One thread each for the model and the encoder leaves the stream a core of its own.
    with running([*command, "--threads=1", "--max-draft-len=0"]) as ours:
        pauses(ours, new_picture(chance, options.size))


if __name__ == "__main__":
    main()
