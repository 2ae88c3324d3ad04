"""Times each sampler call from Python on one thread, in reads of the logits, and prints Markdown.

A read is NumPy's maximum of the same rows in float32.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokendraw as td
from numpy.typing import NDArray

Rows = NDArray[np.float32]
Call = Callable[[], object]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Write a story about an old lighthouse keeper.",
    "Why is the sky blue?",
    "Write a Python function that merges two sorted lists.",
    "Give me some ideas for a weekend in Lisbon.",
]
PARAMS = td.SamplingParams(temperature=1, top_p=0.95, seed=1)
DRAFT_LENGTH = 3
SEEN_TOKENS = 4000


def real_rows(count: int, prompts: list[str]) -> Rows:
    """The logits at each step of the answers that the model samples, the prompts taking turns."""
    import torch
    import transformers as hf

    torch.manual_seed(1)
    tokenizer = hf.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model: Any = hf.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
    inputs: Any = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    steps = -(-count // len(prompts))
    answer = model.generate(
        **inputs,
        do_sample=True,
        top_k=0,
        top_p=PARAMS.top_p,
        min_new_tokens=steps,
        max_new_tokens=steps,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return np.array(torch.cat(answer.logits)[:count].numpy())


def synthetic_rows(count: int) -> Rows:
    """The peaked rows of the sampler's benchmark."""
    random = np.random.default_rng(1)
    rows = random.standard_normal((count, 128_256), np.float32) * np.float32(2.2)
    for row in rows:
        row[random.choice(len(row), 200, replace=False)] = 20 - 1.8 * np.log(np.arange(1, 201))
    return rows


def convert(rows: Rows, dtype: str) -> Any:
    if dtype != "bfloat16":
        return rows.astype(dtype)
    import torch

    return torch.from_numpy(rows).bfloat16()


def verifying(logits: Any, noise: float) -> Call | None:
    """The drafter's logits are the model's with noise. With none, every draft stands."""
    count, vocab = logits.shape
    length = min(DRAFT_LENGTH + 1, count)
    if length == 1 or count % length:
        return None
    guesses = np.array(logits if isinstance(logits, np.ndarray) else logits.float().numpy(), "f")
    guesses += noise * np.random.default_rng(2).standard_normal(guesses.shape, np.float32)
    places = np.arange(count)
    tokens = td.sample(guesses, PARAMS.replace(seed=2), places).reshape(-1, length)[:, :-1].tolist()
    probs = td.probs(guesses, PARAMS).reshape(-1, length, vocab)[:, :-1].copy()
    grouped, starts = logits.reshape(-1, length, vocab), places[::length].copy()
    return lambda: td.verify_draft(grouped, PARAMS, tokens, probs, starts)


def penalizing(logits: Any, rows: Rows) -> Call:
    """Half of a row's 200 likeliest tokens have been seen, since text repeats its likely tokens."""
    vocab = rows.shape[1]
    random = np.random.default_rng(3)
    sampler = td.BatchSampler(vocab)
    params = PARAMS.replace(repetition_penalty=1.1, presence_penalty=0.3, frequency_penalty=0.1)
    for key, row in enumerate(rows):
        likely = np.argsort(-row)[1:200:2]
        others = random.integers(vocab, size=SEEN_TOKENS - len(likely))
        sampler.add(key, params.replace(seed=key), np.concatenate([likely, others]))
    return lambda: sampler.step(logits)


def make_calls(rows: Rows, dtype: str) -> dict[str, Call | None]:
    logits = convert(rows, dtype)
    positions = np.arange(len(rows))

    def drawing(function: Callable[..., object], **changes: Any) -> Call:
        params = PARAMS.replace(**changes)
        return lambda: function(logits, params, positions)

    return {
        "a plain draw": drawing(td.sample),
        "top-k 50": drawing(td.sample, top_k=50),
        "top-k 1,000": drawing(td.sample, top_k=1000),
        "the drawn token's raw logprob and rank": drawing(td.sample_with_logprobs),
        "with the top 20": drawing(td.sample_with_logprobs, logprobs=20),
        "processed logprobs, with the top 20": drawing(
            td.sample_with_logprobs, logprobs=20, logprobs_mode="processed"
        ),
        "`probs`": lambda: td.probs(logits, PARAMS),
        "`verify_draft` with probabilities": verifying(logits, 0.5),
        "the same, when every draft stands": verifying(logits, 0),
        f"`BatchSampler`, penalties over {SEEN_TOKENS:,} tokens": penalizing(logits, rows),
    }


def time_calls(rows: Rows, dtype: str, runs: int) -> dict[str, str]:
    """Each call takes turns with the read, so that both meet the same machine and caches."""
    cells = {}
    reads = []
    for name, call in make_calls(rows, dtype).items():
        if call is None:
            cells[name] = ""
            continue
        least = [np.inf, np.inf]
        for _ in range(runs):
            for side, job in enumerate((lambda: rows.max(axis=-1), call)):
                start = time.perf_counter()
                job()
                least[side] = min(least[side], time.perf_counter() - start)
        cells[name] = f"{least[1] / least[0]:.2f}"
        reads.append(least[0])
    return {"one read, µs per row": f"{min(reads) / len(rows) * 1e6:.1f}"} | cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--logits", nargs="+", default=["real"], help="real, synthetic or a .npy file of rows")
    add("--dtype", nargs="+", default=["float32"], choices=["float32", "float16", "bfloat16"])
    add("--rows", nargs="+", default=[64], type=int, help="in one call")
    add("--prompts", nargs="+", default=PROMPTS, help=f"for {MODEL}, which gives the real rows")
    add("--runs", default=100, type=int, help="of which the quickest counts")
    options = parser.parse_args()

    most = max(options.rows)
    columns = {}
    for source in options.logits:
        if source == "real":
            rows = real_rows(most, options.prompts)
        else:
            rows = synthetic_rows(most) if source == "synthetic" else np.load(source)
        for dtype, count in itertools.product(options.dtype, options.rows):
            some = rows[:count].astype(np.float32)
            title = f"{len(some)} {Path(source).stem}, {dtype}"
            columns[title] = time_calls(some, dtype, options.runs)

    print(f"Reads, at temperature 1 and top-p 0.95, on {td.vector_target()}.\n")
    print("| call |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for name in next(iter(columns.values())):
        print(f"| {name} |", " | ".join(column[name] for column in columns.values()), "|")


if __name__ == "__main__":
    main()
