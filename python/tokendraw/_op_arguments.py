"""Between SamplingParams and tokendraw.ops: parameters become tensors, and a status an error."""

from typing import Any

import torch
from torch import Tensor

from tokendraw import _core
from tokendraw._results import RowError


def upload(values: Any, device: torch.device) -> Tensor:
    tensor = torch.as_tensor(values)
    # A copy from memory that is not pinned waits for the stream.
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _is_on_device(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_cuda


def _for_host(value: Any, count: int) -> Any:
    """What pack_rows() gets of `positions` or `sequences`: a stand-in, for one on the device."""
    if _is_on_device(value):
        return list(range(count)) if value.dim() else 0
    return value.tolist() if hasattr(value, "tolist") else value


def op_arguments(
    params: Any,
    positions: Any,
    sequences: Any,
    shape: tuple[int, int, int],
    device: torch.device,
    wants_logprobs: bool = False,
) -> dict[str, Any]:
    """`shape` is the sequences, the rows of each, and the vocabulary. It never waits."""
    count = shape[0]
    places = _for_host(positions, count), _for_host(sequences, count)
    arrays, options = _core.pack_rows(params, *places, wants_logprobs, *shape)
    # One copy carries them all. The spare byte is for frombuffer(), which refuses an empty buffer.
    packed = bytearray().join([*(data for data, _, _ in arrays.values()), b"\0"])
    sizes = [len(data) for data, _, _ in arrays.values()]
    parts = torch.split(upload(torch.frombuffer(packed, dtype=torch.uint8), device), [*sizes, 1])
    arguments: dict[str, Any] = options
    for (name, (_, dtype, width)), part in zip(arrays.items(), parts, strict=False):
        values = part.view(getattr(torch, dtype))
        arguments[name] = values.view(-1, width) if width else values
    for name, value in (("positions", positions), ("sequences", sequences)):
        if _is_on_device(value):
            arguments[name] = value if value.dim() else value.expand(count)
    return arguments


def unless_failed(results: Any, status: Tensor) -> Any:
    """Waits for the status. Returns `results`, or raises a RowError that carries them."""
    failed = {row: _core.status_text(code) for row, code in enumerate(status.tolist()) if code}
    if failed:
        raise RowError(failed, results)
    return results
