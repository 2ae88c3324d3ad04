"""One step's draw for all rows: by tokendraw.ops, or by BatchSampler for what ops cannot keep."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from tokendraw import _core, ops
from tokendraw._core import SamplingParams
from tokendraw._op_arguments import op_arguments
from tokendraw._results import RowError
from tokendraw._sequences import BatchSampler

# Takes the scores, and returns the tokens and the status. A row that fails gets token 0.
Draw = Callable[[Tensor], tuple[Tensor, Tensor]]

_PENALTIES = {"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
_ENDINGS = "max_tokens", "stop_token_ids", "end_id", "ignore_eos"  # Kept by the stopping criteria.


class Prompts(NamedTuple):
    token_ids: Tensor
    attention_mask: Tensor | None

    def without_padding(self) -> Tensor:
        """Whether each of `token_ids` is a token. They may be the end of what the mask covers."""
        if self.attention_mask is None:
            return torch.ones_like(self.token_ids, dtype=torch.bool)
        start = self.attention_mask.shape[1] - self.token_ids.shape[1]
        return self.attention_mask[:, start:].to(self.token_ids.device, torch.bool)


def _by_operator(params: SamplingParams, prompts: Prompts, vocab_size: int) -> Draw:
    rows, device = len(prompts.token_ids), prompts.token_ids.device
    of_one_row = params.replace(**dict.fromkeys([*_PENALTIES, *_ENDINGS]))
    arguments = op_arguments(of_one_row, 0, list(range(rows)), (rows, 1, vocab_size), device)
    penalties = [params.to_dict().get(name, neutral) for name, neutral in _PENALTIES.items()]
    counts = None
    if penalties != list(_PENALTIES.values()):
        # All three count the prompt, as they do by every other route.
        counts = torch.zeros(rows, vocab_size, dtype=torch.int32, device=device)
        counts.scatter_add_(1, prompts.token_ids.long(), prompts.without_padding().int())
        columns = [counts.new_full((rows,), each, dtype=torch.float64) for each in penalties]
        arguments["penalties"] = [*columns, None, counts]

    def draw(scores: Tensor) -> tuple[Tensor, Tensor]:
        tokens, status = ops.sample(scores, **arguments)
        arguments["positions"] += 1
        if counts is not None:
            counts.scatter_add_(1, tokens[:, None].long(), (status[:, None] == 0).int())
        return tokens.long(), status

    return draw


def _on_host(params: SamplingParams, prompts: Prompts, vocab_size: int, eos_ids: list[int]) -> Draw:
    sampler = BatchSampler(vocab_size, [token for token in eos_ids if 0 <= token < vocab_size])
    for row, is_token in enumerate(prompts.without_padding()):
        sampler.add("prompt", params, prompts.token_ids[row][is_token].tolist())
        sampler.fork("prompt", row, sequence=row)
        sampler.remove("prompt")
    codes = {_core.status_text(code): code for code in ops.Status}

    def draw(scores: Tensor) -> tuple[Tensor, Tensor]:
        rows = [row for row in range(len(scores)) if sampler.finish_reason(row) is None]
        tokens, status = torch.zeros(2, len(scores), dtype=torch.int64, device="cpu")
        try:
            tokens[rows] = sampler.step(
                (scores if len(rows) == len(scores) else scores[rows]).cpu()
            )
        except RowError as error:
            tokens[rows] = error.results.clamp(min=0)
            for index, reason in error.rows.items():
                status[rows[index]] = codes[reason]
        return tokens.to(scores.device), status.to(scores.device)

    return draw


def make_draw(
    params: SamplingParams, prompts: Prompts, vocab_size: int, eos_ids: list[int]
) -> Draw:
    """Row i draws as the request's sequence i."""
    _core.Sequence(params, (), vocab_size, ())  # Refuses what is out of range, or needs text.
    try:
        return _by_operator(params, prompts, vocab_size)
    except ValueError:  # A parameter needs more of the history than its counts.
        return _on_host(params, prompts, vocab_size, eos_ids)
