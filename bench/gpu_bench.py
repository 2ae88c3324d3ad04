"""Times the CUDA sampler beside one read of the logits, PyTorch and FlashInfer.

scripts/gpu-check builds the library that this takes as its argument.
"""

import argparse
import ctypes
import importlib
import itertools
import statistics
import sys
from collections.abc import Callable
from types import ModuleType

import torch

VOCAB_SIZE = 128_256
TOP_P = 0.9
# What to run, the number of rows, top-k, and the goal on an H100.
CASES = [
    ("top-k 50, top-p 0.9", 1, 50, "12 us"),
    ("top-k 50, top-p 0.9", 32, 50, "20 us"),
    ("top-k 50, top-p 0.9", 256, 50, "1.5 reads"),
    ("top-p 0.9", 1, 0, "24 us"),
    ("top-p 0.9", 32, 0, "40 us"),
    ("top-p 0.9", 256, 0, "3 reads"),
]

Sampler = Callable[[torch.Tensor], torch.Tensor]


def make_logits(rows: int, device: str) -> torch.Tensor:
    """Gaussian noise under 200 tokens that fall off as a power law, as a model's rows do."""
    logits = torch.randn(rows, VOCAB_SIZE, device=device) * 2.2
    places = torch.randint(VOCAB_SIZE, (rows, 200), device=device)
    peaks = 20 - 1.8 * torch.arange(1, 201, device=device).log()
    return logits.scatter_(1, places, peaks.expand(rows, -1))


def sorted_weights(
    logits: torch.Tensor, top_k: torch.Tensor | None, top_p: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row's weights from the greatest down, 0 where a filter cuts, and their tokens."""
    values, tokens = logits.sort(descending=True)
    if top_k is not None:
        values = values.masked_fill(values < values.gather(1, top_k[:, None] - 1), -torch.inf)
    probs = values.softmax(-1)
    return probs.masked_fill(probs.cumsum(-1) - probs >= top_p[:, None], 0), tokens


def torch_sampler(top_k: torch.Tensor | None, top_p: torch.Tensor) -> Sampler:
    def sample(logits: torch.Tensor) -> torch.Tensor:
        weights, tokens = sorted_weights(logits, top_k, top_p)
        race = weights / torch.empty_like(weights).exponential_()
        return tokens.gather(1, race.argmax(-1, keepdim=True))[:, 0]

    return sample


def flashinfer_samplers(
    module: ModuleType, top_k: torch.Tensor | None, top_p: torch.Tensor
) -> list[Sampler]:
    """The ways that FlashInfer has to do the job, of which the fastest counts."""
    # Without a seed it reads PyTorch's generator, which a graph capture may forbid.
    offsets = itertools.count(step=1 << 16)

    def after_softmax(softmax: Sampler) -> Sampler:
        return lambda logits: module.top_p_sampling_from_probs(
            softmax(logits), top_p, seed=1, offset=next(offsets)
        )

    def with_top_k(narrow_k: torch.Tensor, **hints: int) -> Sampler:
        return lambda logits: module.top_k_top_p_sampling_from_logits(
            logits, narrow_k, top_p, seed=1, offset=next(offsets), **hints
        )

    if top_k is None:
        return [after_softmax(module.softmax), after_softmax(lambda logits: logits.softmax(-1))]
    return [with_top_k(top_k.int()), with_top_k(top_k.int(), top_k_max=int(top_k.max()))]


def call(library: ctypes.CDLL, name: str, *arguments: torch.Tensor | int) -> None:
    """Every argument is a pointer or a size, and the last is the current stream."""
    words = [each if isinstance(each, int) else each.data_ptr() for each in arguments]
    function = getattr(library, name)
    function.restype = ctypes.c_char_p
    error = function(*map(ctypes.c_void_p, [*words, torch.cuda.current_stream().cuda_stream]))
    if error:
        raise RuntimeError(error.decode())


def reader(library: ctypes.CDLL, device: str) -> Sampler:
    sink = torch.zeros(1, device=device)

    def read(logits: torch.Tensor) -> torch.Tensor:
        call(library, "bench_read", logits, logits.numel(), sink)
        return sink

    return read


def our_sampler(library: ctypes.CDLL, top_k: torch.Tensor, top_p: torch.Tensor) -> Sampler:
    rows, device = len(top_k), top_k.device
    filters = (top_k, top_p.double(), torch.arange(rows, device=device))
    tokens = torch.empty(rows, dtype=torch.int32, device=device)
    status = torch.empty_like(tokens)
    workspace = torch.zeros(1 << 23, dtype=torch.uint8, device=device)

    def sample(logits: torch.Tensor) -> torch.Tensor:
        outputs = (tokens, status, workspace, len(workspace))
        call(library, "bench_sample", logits, rows, VOCAB_SIZE, *filters, *outputs)
        return tokens

    return sample


def check_draws(
    sample: Sampler, logits: torch.Tensor, top_k: torch.Tensor | None, top_p: torch.Tensor
) -> None:
    weights, tokens = sorted_weights(logits, top_k, top_p + 1e-3)
    if not ((tokens == sample(logits)[:, None]) & (weights > 0)).any(-1).all():
        sys.exit("gpu_bench: a draw lies outside the filters")


def microseconds(sample: Sampler, batches: list[torch.Tensor]) -> float:
    """The median time of a call, from replays of a graph that goes once through the batches."""
    sample(batches[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for logits in batches:
            sample(logits)
    times = []
    for _ in range(11):
        start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / len(batches))
    return float(statistics.median(times[2:]))


def measure(
    library: ctypes.CDLL, flashinfer: ModuleType | None, logits: torch.Tensor, rows: int, k: int
) -> list[str]:
    batches = list(torch.split(logits, rows))
    top_k = torch.full((rows,), k, device=logits.device)
    top_p = torch.full((rows,), TOP_P, device=logits.device)
    active_k = top_k if k else None
    sample = our_sampler(library, top_k, top_p)
    check_draws(sample, batches[0], active_k, top_p)

    read = microseconds(reader(library, str(logits.device)), batches)
    ours = microseconds(sample, batches)
    pytorch = microseconds(torch_sampler(active_k, top_p), batches)
    cells = [f"{read:.1f}", f"{ours:.1f}", f"{ours / read:.2f}", f"{pytorch:.1f}"]
    theirs = []
    for way in flashinfer_samplers(flashinfer, active_k, top_p) if flashinfer else []:
        try:
            theirs.append(microseconds(way, batches))
        except (RuntimeError, TypeError) as error:
            print(f"FlashInfer failed: {error}", file=sys.stderr)
    if not theirs:
        return [*cells, "-", "-"]
    return [*cells, f"{min(theirs):.1f}", f"{min(theirs) / ours:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    library = ctypes.CDLL(parser.parse_args().library)
    if not torch.cuda.is_available():
        sys.exit(f"gpu_bench: PyTorch {torch.__version__} cannot use a GPU")
    try:
        flashinfer = importlib.import_module("flashinfer.sampling")
    except ImportError:
        flashinfer = None

    # A row is read again only after four times the L2 cache has gone by.
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    batches = max(2, 1 + 4 * card.L2_cache_size // (256 * VOCAB_SIZE * 4))
    torch.manual_seed(0)
    logits = make_logits(256 * batches, "cuda")

    print(f"{card.name}, float32 rows of {VOCAB_SIZE:,}, microseconds per call\n")
    columns = ["filters", "rows", "one read", "tokendraw", "in reads", "PyTorch", "FlashInfer"]
    columns += ["FlashInfer / ours", "H100 goal"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name, rows, k, goal in CASES:
        cells = [name, str(rows), *measure(library, flashinfer, logits, rows, k), goal]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
