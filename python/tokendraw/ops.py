"""The sampler as PyTorch operators, torch.ops.tokendraw.*, for CPU and CUDA tensors.

Every parameter is a tensor on the logits' device, and no value is read on the host, so a call never
waits for a GPU, and torch.compile and CUDA graphs can capture it. A wrong shape, type or device
raises. A wrong value fails its row alone, in `status`.

    tokens, status = ops.sample(logits, seeds, positions, temperature, top_p=top_p, slots=slots)

R is the number of rows, V the vocabulary's size, and S the number of slots, or R without `slots`.

    logits           [R, V]        float32, float16 or bfloat16
    seeds            [S]           integers of 32 or 64 bits, as `positions` and `sequences` are
    positions        [R]           tells apart the draws of one sequence; below 2**32
    temperature, top_k, top_p, min_p
                     [S]           floats of 32 or 64 bits, but top_k; None is neutral
    slots            int32 [R]     each row's place in the [S] tensors
    mask             int32 [M, ceil(V / 32)]    xgrammar's bitmasks
    mask_rows        int32 [R]     each row's mask, or -1 for none; without it, M is R
    penalties        Penalties
    fallback_token   int           the token of a row that fails

These follow, and are best given by name:

    every other filter, such as top_n_sigma and typical_p    [S]
    sequences        [S]           tells apart slots that share a seed; below 2**32
    bias, bias_rows  float32 [B, V] and int32 [R]: added to the logits, and chosen as masks are
    edits            int32 [N, 3]  a token, then the float32 bits of a repetition and an offset
    edit_starts      int32 [R + 1] row i has edits[starts[i]:starts[i + 1]], in the order of ids
"""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tokendraw import _core, _cuda

__all__ = ["Penalties", "Status", "probs", "sample", "sample_with_logprobs", "verify_draft"]


class Status(enum.IntEnum):
    """The values of `status`, which is int32."""

    OK = 0
    NOT_FINITE = 1  # A logit is NaN or +inf, masked or not.
    NOTHING_LEFT = 2  # Every token is masked or -inf.
    BAD_PARAMS = 3  # A parameter, a slot, a mask's row or a draft is out of range.


class Penalties(NamedTuple):
    """Penalties by slot, as vLLM keeps them. None is neutral, but one of the tables is needed."""

    repetition: Tensor | None = None  # [S], for the tokens of `prompt` and those that are counted.
    presence: Tensor | None = None  # [S], for those that are counted.
    frequency: Tensor | None = None  # [S], times the count.
    prompt: Tensor | None = None  # int32 [S, ceil(V / 32)]: the prompt's tokens, as a mask's bits.
    counts: Tensor | None = None  # int32 [S, V]. The caller adds each token that is drawn.


_Arguments = dict[str, Any]
_Outputs = dict[str, Tensor]


def _logits(arguments: _Arguments, *axes: str) -> Tensor:
    logits: Tensor = arguments["logits"]
    if logits.dim() != len(axes) or any(extent == 0 for extent in logits.shape[1:]):
        raise ValueError(
            f"logits: must have the shape [{', '.join(axes)}], where only {axes[0]} may be 0, "
            f"got {list(logits.shape)}"
        )
    return logits


def _sample_outputs(arguments: _Arguments) -> _Outputs:
    logits = _logits(arguments, "rows", "vocab")
    tokens = logits.new_empty(logits.shape[0], dtype=torch.int32)
    return {"tokens": tokens, "status": torch.empty_like(tokens)}


def _logprobs_outputs(arguments: _Arguments) -> _Outputs:
    outputs, top_count = _sample_outputs(arguments), arguments.get("top_count", 0)
    if top_count < 0:
        raise ValueError(f"top_count: must be at least 0, got {top_count}")
    tokens = outputs["tokens"]
    return outputs | {
        "logprobs": torch.empty_like(tokens, dtype=torch.float32),
        "ranks": torch.empty_like(tokens),
        "top_tokens": tokens.new_empty((tokens.shape[0], top_count)),
        "top_logprobs": tokens.new_empty((tokens.shape[0], top_count), dtype=torch.float32),
    }


def _probs_outputs(arguments: _Arguments) -> _Outputs:
    logits = arguments["logits"]
    return _sample_outputs(arguments) | {
        "probs": logits.new_empty(logits.shape, dtype=torch.float32)
    }


def _draft_outputs(arguments: _Arguments) -> _Outputs:
    logits = _logits(arguments, "sequences", "draft + 1", "vocab")
    status = logits.new_empty(logits.shape[0], dtype=torch.int32)
    tokens = status.new_empty(logits.shape[:2])
    return {"tokens": tokens, "status": status, "accepted": torch.empty_like(status)}


def _on_cpu(kernel: str, arguments: _Arguments, outputs: _Outputs) -> None:
    getattr(_core, kernel)(arguments, outputs)


@functools.cache
def _require_device(device: torch.device) -> None:
    """Checks the current device, once. `device` is the cache's key."""
    _cuda.require_device()


def _on_cuda(kernel: str, arguments: _Arguments, outputs: _Outputs) -> None:
    status = outputs["status"]
    with torch.cuda.device(status.device):
        _require_device(status.device)
        # A workspace for each call, from PyTorch's cache, which knows about streams and graphs.
        allocate = functools.partial(status.new_empty, dtype=torch.uint8)
        stream = torch.cuda.current_stream().cuda_stream
        getattr(_cuda, kernel)(arguments, outputs, allocate, stream)


def _check_devices(arguments: _Arguments) -> None:
    """One meta tensor takes a call to the fake kernel, which must not answer for real logits."""
    device = arguments["logits"].device
    for name, value in arguments.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            if isinstance(each, Tensor) and each.device != device:
                raise ValueError(
                    f"{name}: must be on the device of logits, {device}, got {each.device}"
                )


def _optional(*names: str) -> list[str]:
    return [f"Tensor? {name}=None" for name in names]


_FIRST_FILTERS = "temperature", "top_k", "top_p", "min_p"
_ROWS = [*_optional(*_FIRST_FILTERS, "slots", "mask", "mask_rows"), "Tensor?[]? penalties=None"]
_MORE = _optional(
    *(name for name in _core.filter_names() if name not in _FIRST_FILTERS),
    *("sequences", "bias", "bias_rows", "edits", "edit_starts"),
)
_DRAW = ["Tensor seeds", "Tensor positions", *_ROWS, "int fallback_token=0", *_MORE]

_library: Any = torch.library.Library("tokendraw", "DEF")  # type: ignore[no-untyped-call]


def _define(
    name: str,
    parameters: list[str],
    returns: str,
    kernel: str,
    allocate: Callable[[_Arguments], _Outputs],
) -> Callable[..., tuple[Tensor, ...]]:
    parameters = ["Tensor logits", *parameters]
    names = [parameter.split()[1].partition("=")[0] for parameter in parameters]
    returned = returns.split()

    def run(*values: Any) -> tuple[Tensor, ...]:
        # The dispatcher passes all by position, and leaves out those at the end that are defaults.
        arguments = dict(zip(names, values, strict=False))
        outputs = allocate(arguments)
        (_on_cpu if values[0].is_cpu else _on_cuda)(kernel, arguments, outputs)
        return tuple(map(outputs.__getitem__, returned))

    def fake(*values: Any) -> tuple[Tensor, ...]:
        arguments = dict(zip(names, values, strict=False))
        _check_devices(arguments)
        outputs = allocate(arguments)
        return tuple(map(outputs.__getitem__, returned))

    results = ", ".join(f"Tensor {each}" for each in returned)
    schema = f"{name}({', '.join(parameters)}) -> ({results})"
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _library.impl(name, run, "CPU")
    _library.impl(name, run, "CUDA")
    # No output has a gradient.
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"tokendraw::{name}", fake, lib=_library)
    operator: Callable[..., tuple[Tensor, ...]] = getattr(torch.ops.tokendraw, name).default
    return operator


sample = _define("sample", _DRAW, "tokens status", "op_sample", _sample_outputs)
"""Draws a token for each row. Returns `tokens` and `status`, both int32 [R]."""

sample_with_logprobs = _define(
    "sample_with_logprobs",
    [*_DRAW, "int top_count=0", 'str logprobs_mode="raw"'],
    "tokens status logprobs ranks top_tokens top_logprobs",
    "op_sample",
    _logprobs_outputs,
)
"""As sample(), and also takes `top_count` and `logprobs_mode`, "raw" or "processed". Returns
`tokens`, `status`, `logprobs`, `ranks`, and `top_tokens` and `top_logprobs` as [R, top_count]."""

probs = _define(
    "probs",
    [*_optional("seeds", "positions"), *_ROWS, *_MORE],
    "probs status",
    "op_sample",
    _probs_outputs,
)
"""Returns `probs`, float32 [R, V], which sample() draws from, and `status`. A failed row is all 0.
Only XTC needs `seeds` and `positions`."""

verify_draft = _define(
    "verify_draft",
    ["Tensor draft_tokens", *_DRAW, *_optional("draft_lengths", "draft_probs")],
    "tokens status accepted",
    "op_verify_draft",
    _draft_outputs,
)
"""Checks `draft_tokens`, int32 [B, K], against logits of [B, K + 1, V]. `positions` and `slots`
have an entry for each sequence, and masks, biases and edits one for each of the B * (K + 1) rows.
Penalties also count the draft's earlier tokens. `draft_lengths`, int32 [B], shortens drafts, and
`draft_probs`, float32 [B, K, V], asks for rejection sampling. Returns `tokens` as [B, K + 1] (those
accepted and one more, padded with -1), `status` and `accepted`."""
