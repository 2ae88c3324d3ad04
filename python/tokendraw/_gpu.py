"""sample, probs and verify_draft for CUDA tensors, on the current stream.

The parameters are checked and turned into rows by the code that serves the CPU. This module checks
the tensors, uploads those rows, and allocates the outputs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tokendraw import _core, _cuda
from tokendraw._results import Draws, RowError, Verified

_DTYPES = torch.float32, torch.float16, torch.bfloat16  # In the order of tokendraw::DType.
_NO_LOGPROBS = dict.fromkeys(["logprobs", "ranks", "top_tokens", "top_logprobs"])

_workspaces: dict[tuple[torch.device, int], Tensor] = {}


def _as_mask(value: Any, rows: Tensor) -> Tensor:
    mask, words = torch.as_tensor(value, device=rows.device), -(-rows.shape[1] // 32)
    if mask.dtype not in (torch.int32, torch.uint32):
        raise TypeError(f"mask: must be int32 or uint32, got {mask.dtype}")
    if mask.dim() == 0 or math.prod(mask.shape[:-1]) != len(rows):
        raise ValueError(f"mask: must have {len(rows)} rows of {words} words")
    return torch.nn.functional.pad(mask.view(torch.int32), (0, words - mask.shape[-1])).contiguous()


class _Launch:
    """One call of the kernels. Each sequence has `steps` rows of logits."""

    def __init__(
        self, logits: Tensor, params: Any, places: Any, mask: Any, logprobs: bool, steps: int = 1
    ) -> None:
        if logits.dtype not in _DTYPES:
            raise TypeError(f"logits: must be float32, float16 or bfloat16, got {logits.dtype}")
        size = logits.shape[-1]
        if size == 0 or (logits.stride(-1) != 1 and size > 1):
            raise ValueError("logits: its last dimension must be contiguous, and not empty")
        rows = logits.detach().reshape(-1, size)
        self._device, self._count = logits.device, len(rows) // steps
        positions, sequences = (one.tolist() if hasattr(one, "tolist") else one for one in places)
        arrays, top_count, is_processed = _core.pack_rows(
            params, positions, sequences, logprobs, self._count, steps, size
        )
        # One copy to the device carries them all.
        packed = torch.from_numpy(np.frombuffer(bytearray().join(arrays.values()), np.uint8))
        parts = torch.split(packed.to(self._device), [len(array) for array in arrays.values()])
        self.fields: dict[str, Any] = dict(zip(arrays, parts, strict=True)) | {
            "logits": rows,
            "rows": len(rows),
            "vocab_size": size,
            "row_stride": rows.stride(0),
            "dtype": _DTYPES.index(logits.dtype),
            "mask": None if mask is None else _as_mask(mask, rows),
            "top_count": top_count,
            "is_processed": is_processed,
        }

    def output(self, name: str, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
        self.fields[name] = tensor = torch.empty(shape, dtype=dtype, device=self._device)
        return tensor

    def run(self, kernel: Callable[..., None], results: Callable[[], Any]) -> Any:
        status = self.output("status", self._count)
        if self._count:
            with torch.cuda.device(self._device):
                self.fields["stream"] = torch.cuda.current_stream().cuda_stream
                kernel(self.fields, self._workspace)
        failed = {row: _core.status_text(code) for row, code in enumerate(status.tolist()) if code}
        if failed:
            raise RowError(failed, results())
        return results()

    def _workspace(self, size: int) -> int:
        key = self._device, self.fields["stream"]
        memory = _workspaces.get(key)
        if memory is None or len(memory) < size:
            memory = _workspaces[key] = torch.zeros(size, dtype=torch.uint8, device=self._device)
        self.fields["workspace"] = memory  # Another thread may replace it in _workspaces.
        return memory.data_ptr()


def _draws(logits: Tensor, params: Any, places: Any, mask: Any, logprobs: bool) -> _Launch:
    if logits.dim() not in (1, 2):
        raise ValueError(
            f"logits: must have the shape [rows, vocab] or [vocab], got {list(logits.shape)}"
        )
    launch = _Launch(logits, params, places, mask, logprobs)
    launch.fields |= _NO_LOGPROBS | {"probs": None}
    launch.output("tokens", *logits.shape[:-1])
    return launch


def sample(
    logits: Tensor, params: Any, positions: Any, sequences: Any, mask: Any, wants_logprobs: bool
) -> Any:
    launch = _draws(logits, params, (positions, sequences), mask, wants_logprobs)
    tokens, top_count = launch.fields["tokens"], launch.fields["top_count"]
    if not wants_logprobs:
        return launch.run(_cuda.sample, tokens.long)
    logprobs = launch.output("logprobs", *tokens.shape, dtype=torch.float32)
    ranks = launch.output("ranks", *tokens.shape)
    top_ids = launch.output("top_tokens", *tokens.shape, top_count)
    top = launch.output("top_logprobs", *tokens.shape, top_count, dtype=torch.float32)
    return launch.run(
        _cuda.sample, lambda: Draws(tokens.long(), logprobs, ranks.long(), top_ids.long(), top)
    )


def probs(logits: Tensor, params: Any, positions: Any, sequences: Any, mask: Any) -> Any:
    launch = _draws(logits, params, (positions, sequences), mask, False)
    distributions = launch.output("probs", *logits.shape, dtype=torch.float32)
    return launch.run(_cuda.sample, lambda: distributions)


def _as_draft(value: Any, device: torch.device) -> Tensor:
    try:
        draft = torch.as_tensor(value, device=device)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError("draft_tokens: must be integers") from None
    if draft.numel() and (draft.is_floating_point() or draft.dtype == torch.bool):
        raise TypeError("draft_tokens: must be integers")
    return draft.long()


def verify_draft(
    logits: Tensor, params: Any, draft_tokens: Any, draft_probs: Any, places: Any, mask: Any
) -> Any:
    draft = _as_draft(draft_tokens, logits.device)
    if logits.dim() not in (2, 3) or draft.shape != (*logits.shape[:-2], logits.shape[-2] - 1):
        raise ValueError(
            "logits: must have a row for each of a sequence's draft tokens, and one more"
        )
    *batch, steps, size = logits.shape
    launch = _Launch(logits, params, places, mask, False, steps)
    if draft_probs is not None:
        draft_probs = torch.as_tensor(draft_probs, device=logits.device).contiguous()
        if draft_probs.dtype != torch.float32:
            raise TypeError(f"draft_probs: must be float32, got {draft_probs.dtype}")
        if draft_probs.shape != (*draft.shape, size):
            raise ValueError(f"draft_probs: must have the shape {[*draft.shape, size]}")
    launch.fields |= {
        "length": steps - 1,
        "draft": draft.clamp(-2, size).int().contiguous(),  # A bad id stays bad in 32 bits.
        "lengths": ((draft != -1).flip(-1).cumsum(-1) > 0).sum(-1).int(),
        "draft_probs": draft_probs,
    }
    tokens, accepted = launch.output("tokens", *batch, steps), launch.output("accepted", *batch)
    return launch.run(_cuda.verify_draft, lambda: Verified(tokens.long(), accepted.long()))
