"""What a hand-over costs for each prompt token, beside what reading that token costs.

Two servers with one thread each run on loopback, and one has its prompts read by the other. Each
request has a fresh prompt and asks for one token. Reading is the first server's time in the model.
The hand-over is all of the request's time that neither server spent in the model: saving, sealing,
HTTP, checking and loading.
"""

import argparse
import http.client
import json
import random
import secrets
import statistics
import time
from typing import Any

from serve_common import BIN_DIR, HOST, Running, running, spread


def post(server: Running, path: str, body: dict[str, Any]) -> tuple[float, bytes]:
    connection = http.client.HTTPConnection(HOST, server.port)
    start = time.perf_counter()
    connection.request("POST", path, json.dumps(body))
    reply = connection.getresponse()
    data = reply.read()
    seconds = time.perf_counter() - start
    connection.close()
    if reply.status != 200:
        raise RuntimeError(data.decode())
    return seconds, data


def forward_seconds(server: Running) -> float:
    return server.metric("forward_seconds_total")


def handover_bytes(server: Running, prompt: list[int]) -> int:
    inputs = [
        {"name": name, "datatype": "INT32", "shape": [1, len(data)], "data": data}
        for name, data in {"input_ids": prompt, "request_output_len": [1]}.items()
    ]
    parameters = {"request_type": "context_only", "binary_data_output": True}
    _, data = post(
        server, "/v2/models/tensorrt_llm/infer", {"inputs": inputs, "parameters": parameters}
    )
    return len(data) - data.index(b"TDHO")


def table_row(reader: Running, writer: Running, tokens: int, repeats: int) -> str:
    generator = random.Random(tokens)
    reading, handing = [], []
    for _ in range(repeats + 1):  # The first warms both servers, and is left out.
        prompt = [generator.randrange(1000, 30000) for _ in range(tokens)]
        before = forward_seconds(reader), forward_seconds(writer)
        seconds, _ = post(writer, "/v1/completions", {"prompt": prompt, "max_tokens": 1})
        read, stepped = forward_seconds(reader) - before[0], forward_seconds(writer) - before[1]
        reading.append(read / tokens * 1e6)
        handing.append((seconds - read - stepped) / tokens * 1e6)
    size = handover_bytes(reader, prompt) / tokens
    share = statistics.median(h / r for h, r in zip(handing[1:], reading[1:], strict=True))
    return (
        f"| {tokens:,} | {size:,.0f} | {spread(handing[1:])} | {spread(reading[1:])} "
        f"| {share:.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--tokens", type=int, nargs="+", default=[100, 500])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    serve = [BIN_DIR / "tokendraw", "serve", arguments.model, "--dtype", arguments.dtype]
    serve += ["--threads", "1", "--port", "{port}", "--handover-key", secrets.token_hex(32)]
    print("| Prompt tokens | Bytes | Hand-over, µs | Reading, µs | Hand-over / reading |")
    print("|---|---|---|---|---|")
    for tokens in arguments.tokens:
        # In a larger cache, earlier prompts would slow the reading and so flatter the ratio.
        sized = [*serve, "--cache-tokens", tokens + 1]
        with (
            running(sized) as reader,
            running([*sized, "--context-server", f"http://{HOST}:{reader.port}"]) as writer,
        ):
            print(table_row(reader, writer, tokens, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
