"""tokendraw against llama-server on sliding-window, hybrid and recurrent models.

The models have random f16 weights, in the shapes of small real ones. In each round every server
gets the same prompts, in turn, and each figure is set against llama-server's better setting.
"""

import argparse
import itertools
import random
import string
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from forgetful_models import BYTE, CONTROL, NORMAL, Size, forgetful_gguf
from serve_common import BIN_DIR, running
from serve_race import COLUMNS, Contender, compare, peer_command
from workloads import SAMPLED, Body, Client, Reply, Round, Timed, closed_loop, user

# The first layers of Gemma 3 270M, LFM2 350M, Qwen3.5 0.8B and Mamba 130M.
MODELS = {
    "gemma3": Size(12, 640, 2048, heads=4, kv_heads=1, head=256, window=512),
    "lfm2": Size(6, 1024, 4608, heads=16, kv_heads=8, head=64),
    "qwen35": Size(4, 1024, 3584, heads=8, kv_heads=2, head=256, state=128, state_heads=16),
    "mamba": Size(12, 768, state=16),
}
CHATS = 3
PROMPT_TOKENS = 560  # Beyond the window.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PEER_SETTINGS = ["--parallel 1", f"--parallel {CHATS} --no-kv-unified --swa-full"]

# Every word of up to three letters is one token, so an answer that comes back has the same ids.
WORDS = ["".join(w) for n in (1, 2, 3) for w in itertools.product(string.ascii_lowercase, repeat=n)]


def write_model(family: str, size: Size, file: Path) -> None:
    special = ["<|im_start|>", "<s>", "<|im_end|>"]
    tokens = [*special, *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    first_word = len(tokens)
    tokens += [f"▁{word}" for word in WORDS]
    types = [CONTROL] * len(special) + [BYTE] * 256 + [NORMAL] * (1 + len(WORDS))
    keys: Body = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": types}
    keys |= {"tokenizer.chat_template": TEMPLATE, "tokenizer.ggml.add_space_prefix": False}
    data = forgetful_gguf(
        family, size, dtype="f2", sayable=range(first_word, len(tokens)), keys=keys
    )
    file.write_bytes(data)


def text(chance: random.Random, tokens: int) -> str:
    return " ".join(chance.choices(WORDS, k=tokens))


def one_stream(chance: random.Random) -> Callable[[], Round]:
    return lambda: closed_loop(1, [(user(text(chance, PROMPT_TOKENS)), SAMPLED | {"seed": 1})], 48)


class Chats:
    """In each round every chat takes a turn. The first, which only warms up, opens them."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.histories: dict[int, list[list[Body]]] = {}  # By the server's port.

    def round(self, rewrites: bool) -> Round:
        """If it `rewrites`, each answer comes back without its start, as one's reasoning would."""
        tokens = 24 if self.histories else PROMPT_TOKENS
        questions = [user(text(self.chance, tokens)) for _ in range(CHATS)]

        def prepare(client: Client) -> Timed:
            histories = self.histories.setdefault(client.port, [[] for _ in questions])

            def turn(history: list[Body], question: list[Body]) -> Reply:
                if history and rewrites:
                    history[-1]["content"] = history[-1]["content"].split(maxsplit=1)[-1]
                history += question
                reply = client.chat(history, SAMPLED | {"seed": 1}, 12)
                history.append({"role": "assistant", "content": reply.text})
                return reply

            return lambda: list(map(turn, histories, questions))

        return prepare


def race(family: str, file: Path, rounds: int, threads: int | None) -> None:
    chance = random.Random(0)
    chats = Chats(chance)
    workloads: dict[str, Callable[[], Round]] = {
        "one stream": one_stream(chance),
        "chats take turns": lambda: chats.round(False),
        "the last turn is rewritten": lambda: chats.round(True),
    }
    length = PROMPT_TOKENS + 2 * (1 + rounds) * 64
    commands = [[BIN_DIR / "tokendraw", "serve", file, "--port={port}"]]
    commands += [peer_command(file, CHATS, length, *flags.split()) for flags in PEER_SETTINGS]
    if threads:
        commands = [[*command, "--threads", threads] for command in commands]
    with ExitStack() as stack:
        servers = [stack.enter_context(running(command)) for command in commands]
        for name, make_round in workloads.items():
            ours, *peers = contenders = [Contender(s, s is servers[0]) for s in servers]
            for _ in range(1 + rounds):
                work = make_round()
                for contender in chance.sample(contenders, len(contenders)):
                    contender.measure(work)
            print("|", " | ".join([family, name, *compare(ours, peers)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, help="in place of each model's own number")
    parser.add_argument("--threads", type=int, help="in place of each server's own choice")
    options = parser.parse_args()
    print(f"The median of {options.rounds} rounds, and the range.\n")
    print(f"| Model | Workload | {COLUMNS} |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "model.gguf"
        for family in options.models:
            size = MODELS[family]
            write_model(family, replace(size, layers=options.layers or size.layers), file)
            race(family, file, options.rounds, options.threads)


if __name__ == "__main__":
    main()
