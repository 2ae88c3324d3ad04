"""How often a seeded reply changes when other requests share its passes, for each type of weights.

The server has its default settings. Each reply is made alone, then again among 15 other requests
that come and go. A salt keeps the second from reusing the first one's prompt.
"""

import argparse
import random
from concurrent.futures import ThreadPoolExecutor

from serve_common import BIN_DIR, running
from workloads import Body, Client, Texts

CLIENTS = 16
TOKENS = 32


def count_changes(port: int, replies: int) -> int:
    client = Client(port, True)
    texts = Texts(port, random.Random(0))
    calls = [(texts.question(texts.chance.randint(40, 120)), texts.seed()) for _ in range(replies)]
    others = [(texts.question(60), texts.seed()) for _ in range(CLIENTS)]

    def answer(call: tuple[list[Body], Body], salt: str) -> str:
        return client.chat(call[0], call[1] | {"cache_salt": salt}, TOKENS).text

    alone = [answer(call, "alone") for call in calls]
    with ThreadPoolExecutor(CLIENTS) as pool:
        crowded = list(pool.map(lambda call: answer(call, "crowded"), calls + others))
    return sum(one != other for one, other in zip(alone, crowded, strict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtypes", nargs="+", default=["auto", "f32", "bf16", "q8_0", "q4_k"])
    parser.add_argument("--replies", type=int, default=32)
    options = parser.parse_args()
    print(f"| `--dtype` | Replies of {TOKENS} tokens that change |\n|---|--:|")
    for dtype in options.dtypes:
        command = [BIN_DIR / "tokendraw", "serve", options.model, "--port={port}", "--dtype", dtype]
        with running(command) as server:
            changes = count_changes(server.port, options.replies)
        print(f"| {dtype} | {changes} of {options.replies} |", flush=True)


if __name__ == "__main__":
    main()
