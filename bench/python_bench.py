"""Times td.sample and tokendraw.ops beside PyTorch and transformers, and prints Markdown."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import tokendraw as td
import torch
import transformers as hf
from tokendraw import ops
from torch import Tensor

ROWS, VOCAB, TEMPERATURE = 32, 128_256, 0.8


def synthetic_rows(top: float) -> Tensor:
    rows = torch.randn(ROWS, VOCAB) * 2.2
    for row in rows:
        row[torch.randperm(VOCAB)[:200]] = top - 1.8 * torch.arange(1, 201).log()
    return rows


def by_multinomial(probs: Tensor) -> Tensor:
    return torch.multinomial(probs, 1)


def by_race(probs: Tensor) -> Tensor:
    return (probs / torch.empty_like(probs).exponential_()).argmax(-1, keepdim=True)


def by_running_sum(probs: Tensor) -> Tensor:
    sums = probs.cumsum(-1)
    return torch.searchsorted(sums, torch.rand(len(sums), 1) * sums[:, -1:])


Draw = Callable[[Tensor], Tensor]


def softmax(logits: Tensor) -> Tensor:
    return (logits / TEMPERATURE).softmax(-1)


def nucleus(values: Tensor, ids: Tensor, draw: Draw) -> Tensor:
    probs = softmax(values)
    return ids.gather(1, draw(probs.masked_fill_(probs.cumsum(-1) - probs >= 0.9, 0)))


def temperature(logits: Tensor, draw: Draw) -> Tensor:
    return draw(softmax(logits))


def top_k_top_p(logits: Tensor, draw: Draw) -> Tensor:
    values, ids = logits.topk(50)
    return nucleus(values, ids, draw)


def top_p(logits: Tensor, draw: Draw) -> Tensor:
    values, ids = logits.sort(descending=True)
    return nucleus(values, ids, draw)


def min_p(logits: Tensor, draw: Draw) -> Tensor:
    probs = softmax(logits)
    return draw(probs.masked_fill_(probs < 0.05 * probs.amax(-1, keepdim=True), 0))


def transformers_top_p(logits: Tensor) -> Tensor:
    warpers = hf.LogitsProcessorList(
        [hf.TemperatureLogitsWarper(TEMPERATURE), hf.TopPLogitsWarper(0.9)]
    )
    return by_multinomial(warpers(torch.zeros(ROWS, 1), logits).softmax(-1))


STRATEGIES = {
    "temperature": (temperature, td.SamplingParams()),
    "top-k 50, top-p 0.9": (top_k_top_p, td.SamplingParams(top_k=50, top_p=0.9)),
    "min-p 0.05": (min_p, td.SamplingParams(min_p=0.05)),
    "top-p 0.9": (top_p, td.SamplingParams(top_p=0.9)),
}


def least_us(call: Callable[[], object], number: int, repeat: int) -> float:
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number * 1e6


def compare(shape: str, logits: Tensor) -> None:
    for name, (form, params) in STRATEGIES.items():
        unseeded = params.replace(temperature=TEMPERATURE)
        ours = least_us(partial(td.sample, logits, unseeded), 16, 15) / ROWS
        draws = by_multinomial, by_race, by_running_sum
        peers = {"PyTorch": min(least_us(partial(form, logits, draw), 1, 3) for draw in draws)}
        if form is top_p:
            peers["transformers"] = least_us(partial(transformers_top_p, logits), 1, 3)
        for peer, time in peers.items():
            theirs = time / ROWS
            line = shape, name, f"{ours:.1f}", peer, f"{theirs:,.0f}", f"{theirs / ours:,.0f}×"
            print("|", " | ".join(line), "|")


def compare_operators(logits: Tensor) -> None:
    """Each beside the same draw by td, or by PyTorch where td has no such call."""
    params = td.SamplingParams(temperature=TEMPERATURE, top_k=50, top_p=0.9, seed=1)
    ones = torch.ones(ROWS, dtype=torch.int64)
    plain = {"seeds": ones, "positions": ones * 0, "top_k": ones * 50}
    plain |= {"temperature": ones * TEMPERATURE, "top_p": ones * 0.9}
    drafts = logits.view(-1, 4, VOCAB)
    draft, few = drafts[:, :3].argmax(-1), {name: each[::4].clone() for name, each in plain.items()}

    seen = logits.topk(1000).indices
    counts = torch.zeros_like(logits, dtype=torch.int32).scatter_(1, seen, 2)
    allowed = torch.rand(ROWS, VOCAB) < 0.5
    mask = torch.from_numpy(np.packbits(allowed.numpy(), 1, "little").view(np.int32))
    penalties = ops.Penalties(ones * 1.1, ones * 0.3, ones * 0.2, counts=counts)

    def edited_by_pytorch() -> Tensor:
        repeated = (logits / 1.1).where(logits > 0, logits * 1.1) - 0.3 - 0.2 * counts
        edited = repeated.where(counts > 0, logits).masked_fill_(~allowed, -torch.inf)
        return top_k_top_p(edited, by_race)

    lines: list[tuple[str, Callable[[], object], str, Callable[[], object]]] = [
        ("sample", partial(ops.sample, logits, **plain), "td", partial(td.sample, logits, params)),
        (
            "sample, masked, 1,000 penalised",
            partial(ops.sample, logits, **plain, mask=mask, penalties=penalties),
            "PyTorch",
            edited_by_pytorch,
        ),
        (
            "sample_with_logprobs, top 20",
            partial(ops.sample_with_logprobs, logits, **plain, top_count=20),
            "td",
            partial(td.sample_with_logprobs, logits, params.replace(logprobs=20)),
        ),
        ("probs", partial(ops.probs, logits, **plain), "td", partial(td.probs, logits, params)),
        (
            "verify_draft",
            partial(ops.verify_draft, drafts, draft.int(), **few),
            "td",
            partial(td.verify_draft, drafts, params, draft),
        ),
    ]
    print("\n| operator, top-k 50, top-p 0.9 | µs per row | peer | its µs per row | peer / ours |")
    print("|---|--:|---|--:|--:|")
    for name, operator, peer, other in lines:
        ours, theirs = (least_us(call, 1, 25) / ROWS for call in (operator, other))
        print(f"| {name} | {ours:.1f} | {peer} | {theirs:,.1f} | {theirs / ours:.2f}× |")
    row = {name: each[:1] for name, each in plain.items()}
    time = least_us(partial(ops.sample, logits[:1, :256], **row), 2000, 15)
    print(f"\nOne call of ops.sample on a row of 256: {time:.1f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    threads = parser.parse_args().threads
    td.set_num_threads(threads)
    torch.set_num_threads(threads)
    torch.manual_seed(1)

    print("| rows | strategy | ours, µs per row | peer | its µs per row | we are faster by |")
    print("|---|---|--:|---|--:|--:|")
    compare("peaked", synthetic_rows(20))
    compare("flat", synthetic_rows(12))
    compare_operators(synthetic_rows(20))

    params = td.SamplingParams(temperature=TEMPERATURE, top_p=0.9)
    row = np.random.default_rng(1).normal(0, 2.2, (1, 256)).astype(np.float32)
    for library, logits in (("NumPy", row), ("PyTorch", torch.from_numpy(row))):
        time = least_us(partial(td.sample, logits, params), 10_000, 15)
        print(f"\nOne top-p call on a {library} row of 256: {time:.1f} µs")


if __name__ == "__main__":
    main()
