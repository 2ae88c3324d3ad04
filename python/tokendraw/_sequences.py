"""Decoding that keeps state from step to step, for a loop that runs its own model."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, cast

from tokendraw import _core
from tokendraw._core import SamplingParams
from tokendraw._results import BeamStep, Draws, Hypothesis


class BatchSampler:
    """Samples a changing batch of sequences, each with its own penalties, bans and stops."""

    def __init__(self, vocab_size: int, eos_token_ids: Sequence[int] = ()) -> None:
        self._vocab_size = vocab_size
        self._eos_token_ids = eos_token_ids
        self._sequences: dict[Hashable, _core.Sequence] = {}

    def add(self, key: Hashable, params: SamplingParams, prompt_token_ids: Any = ()) -> None:
        """Starts a sequence under any key that is not in use."""
        sequence = _core.Sequence(params, prompt_token_ids, self._vocab_size, self._eos_token_ids)
        self._insert(key, sequence)

    def fork(self, key: Hashable, new_key: Hashable, sequence: int | None = None) -> None:
        """Copies a sequence. The copy makes the same draws, unless it gets its own index."""
        self._insert(new_key, self._sequences[key].fork(sequence))

    def remove(self, key: Hashable) -> None:
        del self._sequences[key]

    @property
    def running(self) -> list[Hashable]:
        """The keys of the sequences that have not finished, in the order they were added."""
        return [key for key, state in self._sequences.items() if state.finish_reason is None]

    def finish_reason(self, key: Hashable) -> str | None:
        """None while it runs, then "stop" or "length"."""
        return self._sequences[key].finish_reason

    def seed(self, key: Hashable) -> int:
        return self._sequences[key].seed

    def step(self, logits: Any, keys: Iterable[Hashable] | None = None, *, mask: Any = None) -> Any:
        """Draws the next token of each sequence in `keys`, or else in `running`, from its row."""
        return _core.step_sequences(logits, self._select(keys), mask, False)

    def step_with_logprobs(
        self, logits: Any, keys: Iterable[Hashable] | None = None, *, mask: Any = None
    ) -> Draws:
        return cast(Draws, _core.step_sequences(logits, self._select(keys), mask, True))

    def _insert(self, key: Hashable, sequence: _core.Sequence) -> None:
        if self._sequences.setdefault(key, sequence) is not sequence:
            raise ValueError(f"key: {key!r} is in use")

    def _select(self, keys: Iterable[Hashable] | None) -> list[_core.Sequence]:
        if keys is None:
            return [state for state in self._sequences.values() if state.finish_reason is None]
        chosen: dict[Hashable, _core.Sequence] = {}
        for key in keys:
            if key in chosen:
                raise ValueError(f"keys: {key!r} comes twice")
            if self.finish_reason(key) is not None:
                raise ValueError(f"keys: {key!r} has finished")
            chosen[key] = self._sequences[key]
        return list(chosen.values())


class BeamSearch:
    """One request's beam search, a step at a time.

    `stops(beam, token_id)` may end a hypothesis for a reason of the caller's.
    """

    def __init__(
        self,
        params: SamplingParams,
        prompt_token_ids: Any,
        vocab_size: int,
        eos_token_ids: Sequence[int] = (),
        *,
        stops: Callable[[int, int], bool] | None = None,
    ) -> None:
        self._stops = stops
        self._beams = _core.Beams(params, prompt_token_ids, vocab_size, eos_token_ids, bool(stops))

    @property
    def live_count(self) -> int:
        """How many rows the next step needs: 1 at first, and 0 at the end."""
        return self._beams.live_count()

    @property
    def finished(self) -> bool:
        return self.live_count == 0

    def step(self, logits: Any, *, mask: Any = None, normalized: bool = False) -> BeamStep:
        """Takes a row for each live beam. With `normalized`, the rows are log-probabilities."""
        return cast(BeamStep, self._beams.step(logits, mask, normalized, self._stops))

    def results(self) -> list[Hypothesis]:
        """The best `n` finished hypotheses, best first."""
        return self._beams.results()
