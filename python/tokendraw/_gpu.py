"""td.sample, td.probs and td.verify_draft for CUDA tensors, through tokendraw.ops.

A call waits for the device once, to read the status that it raises RowError by.
"""

import math
from typing import Any

import torch
from torch import Tensor

from tokendraw import ops
from tokendraw._op_arguments import op_arguments, unless_failed, upload
from tokendraw._results import Draws, Verified


def _as_mask(value: Any, rows: int, words: int, device: torch.device) -> Tensor:
    mask = upload(value, device)
    if mask.dtype not in (torch.int32, torch.uint32):
        raise TypeError(f"mask: must be int32 or uint32, got {mask.dtype}")
    if mask.dim() == 0 or math.prod(mask.shape[:-1]) != rows:
        raise ValueError(f"mask: must have {rows} rows of {words} words")
    mask = mask.view(torch.int32).reshape(rows, mask.shape[-1])
    if mask.shape[1] < words:  # Ids past its end are not allowed.
        return torch.nn.functional.pad(mask, (0, words - mask.shape[1]))
    return mask[:, :words]


def _arguments(
    logits: Tensor, params: Any, places: Any, mask: Any, wants_logprobs: bool = False
) -> dict[str, Any]:
    """`logits` is [rows, vocab], or [sequences, draft + 1, vocab]."""
    count, steps, size = logits.shape[0], math.prod(logits.shape[1:-1]), logits.shape[-1]
    if size == 0 or (logits.stride(-1) != 1 and size > 1):
        raise ValueError("logits: its last dimension must be contiguous, and not empty")
    positions, sequences = places
    shape = count, steps, size
    arguments = op_arguments(params, positions, sequences, shape, logits.device, wants_logprobs)
    if mask is not None:
        mask = _as_mask(mask, count * steps, -(-size // 32), logits.device)
        if "mask" in arguments:  # From allowed_token_ids.
            rows = arguments.pop("mask_rows")
            mask = mask & arguments["mask"][rows].masked_fill_(rows[:, None] < 0, -1)
        arguments["mask"] = mask
    return arguments


def _as_rows(logits: Tensor) -> Tensor:
    if logits.dim() not in (1, 2):
        raise ValueError(
            f"logits: must have the shape [rows, vocab] or [vocab], got {list(logits.shape)}"
        )
    return logits if logits.dim() == 2 else logits[None]


def _results(outputs: list[Tensor], is_batch: bool) -> list[Tensor]:
    """In the types and shapes that the CPU's calls return."""
    widened = [each if each.is_floating_point() else each.long() for each in outputs]
    return widened if is_batch else [each[0] for each in widened]


def sample(
    logits: Tensor, params: Any, positions: Any, sequences: Any, mask: Any, wants_logprobs: bool
) -> Any:
    rows = _as_rows(logits)
    arguments = _arguments(rows, params, (positions, sequences), mask, wants_logprobs)
    operator = ops.sample_with_logprobs if wants_logprobs else ops.sample
    tokens, status, *reports = operator(rows, **arguments, fallback_token=-1)
    results = _results([tokens, *reports], logits.dim() == 2)
    return unless_failed(Draws(*results) if wants_logprobs else results[0], status)


def probs(logits: Tensor, params: Any, positions: Any, sequences: Any, mask: Any) -> Any:
    rows = _as_rows(logits)
    values, status = ops.probs(rows, **_arguments(rows, params, (positions, sequences), mask))
    return unless_failed(values.view(logits.shape), status)


def _as_draft(value: Any, device: torch.device) -> Tensor:
    try:
        draft = torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError("draft_tokens: must be integers") from None
    if draft.numel() and (draft.is_floating_point() or draft.dtype == torch.bool):
        raise TypeError("draft_tokens: must be integers")
    return upload(draft, device).long()


def verify_draft(
    logits: Tensor, params: Any, draft_tokens: Any, draft_probs: Any, places: Any, mask: Any
) -> Any:
    draft = _as_draft(draft_tokens, logits.device)
    if logits.dim() not in (2, 3) or draft.shape != (*logits.shape[:-2], logits.shape[-2] - 1):
        raise ValueError(
            "logits: must have a row for each of a sequence's draft tokens, and one more"
        )
    if draft_probs is not None:
        draft_probs = upload(draft_probs, logits.device)
    is_batch = logits.dim() == 3
    if not is_batch:
        logits, draft = logits[None], draft[None]
        draft_probs = None if draft_probs is None else draft_probs[None]
    tokens, status, accepted = ops.verify_draft(
        logits,
        draft.clamp(-2, logits.shape[-1]).int(),  # A bad id stays bad in 32 bits.
        **_arguments(logits, params, places, mask),
        fallback_token=-1,
        draft_lengths=((draft != -1).flip(-1).cumsum(-1) > 0).sum(-1, dtype=torch.int32),
        draft_probs=draft_probs,
    )
    return unless_failed(Verified(*_results([tokens, accepted], is_batch)), status)
