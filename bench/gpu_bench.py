"""Times tokendraw.ops on a GPU beside one read of the logits, PyTorch and FlashInfer.

scripts/gpu-check builds the package, and the library that this takes as its argument.
"""

import argparse
import ctypes
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from tokendraw import ops
from torch import Tensor

VOCAB_SIZE, TOP_P, DRAFT_LENGTH = 128_256, 0.9, 3
ROW_COUNTS = 1, 32, 128, 256

Call = Callable[[], Any]


class Case(NamedTuple):
    name: str
    top_k: int = 0
    peak: float = 20
    is_masked: bool = False
    penalised: int = 0
    is_draft: bool = False

    @property
    def is_plain(self) -> bool:
        return not (self.is_masked or self.penalised or self.is_draft)


CASES = [
    Case("top-k 50, top-p 0.9", 50),
    Case("the same, masked", 50, is_masked=True),
    Case("the same, 1,000 penalised tokens", 50, penalised=1000),
    Case("top-k 1,000, top-p 0.9", 1000),
    Case("top-p 0.9"),
    Case("top-p 0.9, flat rows", peak=12),
    Case(f"verify_draft of {DRAFT_LENGTH} with probabilities", is_draft=True),
]


def make_logits(case: Case, rows: int, device: str) -> Tensor:
    """Gaussian noise under 200 tokens that fall off as a power law. As in a model's rows, those
    crowd at the low ids, where they share tiles."""
    shape = (rows, DRAFT_LENGTH + 1) if case.is_draft else (rows,)
    logits = torch.randn(*shape, VOCAB_SIZE, device=device) * 2.2
    odds = 1 / torch.arange(10, VOCAB_SIZE + 10, device=device)
    places = odds.expand(logits.numel() // VOCAB_SIZE, -1).multinomial(200).view(*shape, 200)
    peaks = case.peak - 1.8 * torch.arange(1, 201, device=device).log()
    return logits.scatter_(-1, places, peaks.expand(*shape, -1))


def make_draft(logits: Tensor) -> tuple[Tensor, Tensor]:
    probs = (logits[:, :-1] + torch.randn_like(logits[:, :-1])).softmax(-1)
    return probs.flatten(0, 1).multinomial(1).view(len(logits), -1).int(), probs


def ours(case: Case, logits: Tensor) -> partial[tuple[Tensor, ...]]:
    rows, full = len(logits), partial(logits.new_full, (len(logits),))
    seeds = torch.arange(rows, device=logits.device)
    arguments: dict[str, Any] = {"seeds": seeds, "positions": seeds + 1, "top_p": full(TOP_P)}
    if case.is_draft:
        return partial(
            ops.verify_draft,
            logits=logits,
            **arguments
            | dict(zip(["draft_tokens", "draft_probs"], make_draft(logits), strict=True)),
        )
    arguments["top_k"] = full(case.top_k, dtype=torch.int32)
    if case.is_masked:
        arguments["mask"] = logits.new_empty(rows, VOCAB_SIZE // 32, dtype=torch.int32).random_()
    if case.penalised:
        seen = logits.topk(case.penalised).indices
        counts = torch.zeros_like(logits, dtype=torch.int32).scatter_(1, seen, 2)
        arguments["penalties"] = [full(1.1), full(0.3), full(0.2), None, counts]
    return partial(ops.sample, logits=logits, **arguments)


def check_against_cpu(call: partial[tuple[Tensor, ...]]) -> None:
    def on_cpu(value: Any) -> Any:
        if isinstance(value, list):
            return [on_cpu(each) for each in value]
        return value if value is None else value.cpu()

    tokens, status, *_ = call()
    expected = call.func(**{name: on_cpu(value) for name, value in call.keywords.items()})[0]
    # The card's exp and log may round a close race the other way.
    if (
        status.any()
        or (tokens.cpu() != expected).view(len(tokens), -1).any(1).sum() > len(tokens) // 100
    ):
        raise RuntimeError("a row failed, or the tokens are not the CPU's")


def by_pytorch(case: Case, logits: Tensor) -> Call | None:
    def sample() -> Tensor:
        values, tokens = logits.sort(descending=True)
        if case.top_k:
            values = values.masked_fill(values < values[:, case.top_k - 1, None], -torch.inf)
        probs = values.softmax(-1)
        weights = probs.masked_fill(probs.cumsum(-1) - probs >= TOP_P, 0)
        race = weights / torch.empty_like(weights).exponential_()
        return tokens.gather(1, race.argmax(-1, keepdim=True))

    return sample if case.is_plain else None


def flashinfer(name: str) -> Any:
    try:
        return importlib.import_module(f"flashinfer.{name}")
    except ImportError:
        return None


def by_flashinfer(case: Case, logits: Tensor) -> Call | None:
    """Its default route, from logits. Without a seed it reads a generator, which a capture may
    forbid."""
    module, noise = flashinfer("sampling"), {"seed": 1, "offset": 0}
    if module is None or not case.is_plain:
        return None
    if case.top_k:
        return partial(module.top_k_top_p_sampling_from_logits, logits, case.top_k, TOP_P, **noise)
    return lambda: module.top_p_sampling_from_probs(module.softmax(logits), TOP_P, **noise)


def by_cake(case: Case, logits: Tensor) -> Call | None:
    """From probabilities, so its time leaves out a softmax."""
    module = flashinfer("cake_sampling")
    if module is None or not case.is_plain:
        return None
    probs = logits.softmax(-1)
    if module.cake_sampling_route(probs, case.top_k) != "pipeline":
        return None  # It would fall back on the default route.
    sample = module.top_k_top_p_sampling_from_probs
    return partial(sample, probs, case.top_k, TOP_P, philox_seed=1, philox_offset=0)


def one_read(library: ctypes.CDLL, _: Case, logits: Tensor) -> Call:
    sink = logits.new_zeros(1)
    library.bench_read.restype = ctypes.c_char_p

    def read() -> None:
        stream = torch.cuda.current_stream().cuda_stream
        words = logits.data_ptr(), logits.numel(), sink.data_ptr(), stream
        if error := library.bench_read(*map(ctypes.c_void_p, words)):
            raise RuntimeError(error.decode())

    return read


def microseconds(calls: list[Call]) -> float:
    """The median time of a call, from replays of a graph that makes each once."""
    calls[0]()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    times = []
    for _ in range(11):
        start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / len(calls))
    return float(statistics.median(times[2:]))


def host_microseconds(call: Call) -> float:
    """How long a call keeps the host, outside a graph."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(200):
        call()
    return (time.perf_counter() - start) / 200 * 1e6


Way = Callable[[Case, Tensor], Call | None]


def measure(way: Way, case: Case, batches: list[Tensor]) -> float | None:
    """None if this way does not do the case."""
    calls = [call for logits in batches if (call := way(case, logits))]
    if way is ours:
        check_against_cpu(ours(case, batches[0]))
    return microseconds(calls) if calls else None


def print_table(library: ctypes.CDLL, cache_bytes: int, device: str) -> bool:
    """Goes on past a failure, and returns whether all of ours were timed."""
    peers: dict[str, Way] = {"one read": partial(one_read, library), "PyTorch": by_pytorch}
    peers |= {"FlashInfer": by_flashinfer, "cake_sampling, no softmax": by_cake}
    print("| case | rows | tokendraw |", " | ".join(peers), "|")
    print("|---" + "|--:" * (len(peers) + 2) + "|")
    has_passed = True
    for case in CASES:
        for rows in ROW_COUNTS:
            # A row is read again only after four times the L2 cache has gone by.
            count = 2 + 4 * cache_bytes // (rows * VOCAB_SIZE * 4)
            batches = list(torch.split(make_logits(case, rows * count, device), rows))
            cells, our_time = [], None
            for name, way in ({"tokendraw": ours} | peers).items():
                try:
                    taken = measure(way, case, batches)
                except Exception as error:  # A peer may raise anything, as it compiles.
                    print(f"{name} failed on {case.name}: {error!r}", file=sys.stderr)
                    cells.append("failed")
                    continue
                ratio = f" ({taken / our_time:.2f}×)" if taken and our_time else ""
                cells.append("-" if taken is None else f"{taken:.1f}{ratio}")
                our_time = taken if way is ours else our_time
            has_passed &= our_time is not None
            print(f"| {case.name} | {rows} |", " | ".join(cells), "|")
    return has_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    library = ctypes.CDLL(parser.parse_args().library)
    if not torch.cuda.is_available():
        sys.exit(f"gpu_bench: PyTorch {torch.__version__} cannot use a GPU")
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    torch.manual_seed(0)
    print(f"{card.name}, float32 rows of {VOCAB_SIZE:,}: µs a call, and times ours\n")
    has_passed = print_table(library, card.L2_cache_size, "cuda")
    call = ours(CASES[0], make_logits(CASES[0], 1, "cuda"))
    print(f"\nOutside a graph, ops.sample keeps the host for {host_microseconds(call):.0f} µs")
    sys.exit(0 if has_passed else "gpu_bench: some of ours failed")


if __name__ == "__main__":
    main()
