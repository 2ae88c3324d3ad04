"""What LLM returns, gathered from the chunks of a stream."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Logprob(NamedTuple):
    logprob: float
    rank: int | None  # None for one of logprob_token_ids that is neither chosen nor in the top.
    decoded_token: str


class Usage(NamedTuple):
    prompt_tokens: int = 0
    cached_prompt_tokens: int = 0
    completion_tokens: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: str = ""  # The text of a JSON object, whole if finish_reason is "tool_calls".


@dataclass
class CompletionOutput:
    index: int
    text: str = ""
    text_diff: str = field(default="", compare=False, repr=False)  # New since the last update.
    token_ids: list[int] = field(default_factory=list)
    # The chosen token, then the likeliest, then those of logprob_token_ids.
    logprobs: list[dict[int, Logprob]] | None = None
    cumulative_logprob: float | None = None
    beam_score: float | None = None
    finish_reason: str | None = None
    stop_reason: int | str | None = None
    _logit_rows: list[NDArray[np.float32]] = field(default_factory=list, compare=False, repr=False)
    reasoning_content: str = ""  # What a chat's model thought before `text`.
    tool_calls: list[ToolCall] = field(default_factory=list)

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message, for the next turn's history."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning_content:
            message["reasoning_content"] = self.reasoning_content
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in self.tool_calls
            ]
        return message

    @property
    def generation_logits(self) -> NDArray[np.float32] | None:
        import numpy as np

        return np.concatenate(self._logit_rows) if self._logit_rows else None


@dataclass
class RequestOutput:
    prompt: str | None  # None if it was given as token ids or as messages.
    outputs: list[CompletionOutput] = field(default_factory=list)
    prompt_token_ids: list[int] = field(default_factory=list)
    prompt_logprobs: list[dict[int, Logprob] | None] | None = None
    context_logits: NDArray[np.float32] | None = field(default=None, compare=False)
    strategy: str = ""
    seed: int = 0
    usage: Usage = field(default_factory=Usage)
    finished: bool = False
    taken_back_token: int | None = None  # What token_healing took off prompt_token_ids.
    warnings: list[str] = field(default_factory=list)  # Of tools that are enforced only in part.


def _logprobs(record: Any, piece_of: Callable[[int], bytes]) -> dict[int, Logprob]:
    token, logprob, rank, top, named_count = record
    ranked = [(token, logprob, rank)]
    first_place: dict[float, int] = {}  # Tied tokens share a rank.
    for place, (other, value) in enumerate(top, 1):
        other_rank = (
            first_place.setdefault(value, place) if place <= len(top) - named_count else None
        )
        if other != token:
            ranked.append((other, value, other_rank))
    return {t: Logprob(v, r, piece_of(t).decode(errors="replace")) for t, v, r in ranked}


def _extend(
    output: CompletionOutput, update: dict[str, Any], piece_of: Callable[[int], bytes]
) -> None:
    output.text_diff = update["text"]
    output.text += update["text"]
    output.reasoning_content += update["reasoning_content"]
    for index, call_id, name, arguments in update["tool_calls"]:
        if call_id:
            output.tool_calls.append(ToolCall(call_id, name))
        output.tool_calls[index].arguments += arguments
    output.token_ids += update["token_ids"]
    if update["logprobs"]:
        output.logprobs = output.logprobs or []
        output.logprobs += [_logprobs(record, piece_of) for record in update["logprobs"]]
    if "generation_logits" in update:
        output._logit_rows.append(update["generation_logits"])
    for name in ("finish_reason", "stop_reason", "cumulative_logprob", "beam_score"):
        if name in update:
            setattr(output, name, update[name])


def append(result: RequestOutput, chunk: dict[str, Any], piece_of: Callable[[int], bytes]) -> None:
    result.strategy, result.seed = chunk["strategy"], chunk["seed"]
    result.usage, result.finished = Usage(*chunk["usage"]), chunk["finished"]
    result.prompt_token_ids += chunk["prompt_token_ids"]
    result.taken_back_token = chunk.get("taken_back_token", result.taken_back_token)
    result.warnings = chunk.get("warnings", result.warnings)
    if chunk["prompt_logprobs"]:
        scored = chunk["prompt_logprobs"][1:]
        result.prompt_logprobs = [None, *(_logprobs(record, piece_of) for record in scored)]
    result.context_logits = chunk.get("context_logits", result.context_logits)
    for output in result.outputs:
        output.text_diff = ""
    for update in chunk["outputs"]:
        result.outputs += map(CompletionOutput, range(len(result.outputs), update["index"] + 1))
        _extend(result.outputs[update["index"]], update, piece_of)
