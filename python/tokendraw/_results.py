"""What the sampler returns. Arrays are of the library that the logits came from."""

from typing import Any, NamedTuple


class RowError(ValueError):
    """Some rows failed. `rows` has the reason for each, and `results` what the call would have
    returned, with -1 (or zeros, or None) in their places."""

    def __init__(self, rows: dict[int, str], results: Any) -> None:
        super().__init__(rows, results)
        self.rows = rows
        self.results = results

    def __str__(self) -> str:
        row, reason = next(iter(self.rows.items()))
        others = len(self.rows) - 1
        return f"row {row}: {reason}" + (f" (and {others} more; see .rows)" if others else "")


class Draws(NamedTuple):
    token_ids: Any
    logprobs: Any
    ranks: Any
    # [rows, the most asked for]: the likeliest, best first, then those of logprob_token_ids that
    # are not among them. Padded with -1.
    top_token_ids: Any
    top_logprobs: Any  # Padded with -inf.


class Verified(NamedTuple):
    token_ids: Any  # The accepted tokens and one more, padded with -1.
    accepted: Any


class BeamStep(NamedTuple):
    """The beams that go on: beam i is beam `parents[i]` of the last step, then `token_ids[i]`."""

    parents: Any
    token_ids: Any


class Hypothesis(NamedTuple):
    token_ids: list[int]
    score: float
    cumulative_logprob: float
    finish_reason: str
    logprobs: list[float]
    parents: list[int]  # For each token, the live beam whose row it came from.
