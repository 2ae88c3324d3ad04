"""Greedy and sampled decoding."""

import math
from typing import Any

import torch
import transformers as hf
from transformers.generation import GenerateDecoderOnlyOutput

from tokendraw._core import SamplingParams, sample
from tokendraw._results import RowError
from tokendraw.hf._forward import Forward, as_rows

# transformers' warpers that our kernel can stand in for, from the last that it applies to the
# first. Any other runs as it is, so a new filter needs no entry here.
_WARPERS = {
    "min_p": hf.MinPLogitsWarper,
    "top_p": hf.TopPLogitsWarper,
    "top_k": hf.TopKLogitsWarper,
    "temperature": hf.TemperatureLogitsWarper,
}


def _take_over(processors: list[Any]) -> tuple[int, SamplingParams]:
    """How many processors must still run, and the parameters that stand for the rest."""
    params = SamplingParams(temperature=1)
    count = len(processors)
    for name, kind in _WARPERS.items():
        last: Any = processors[count - 1] if count else None
        if type(last) is not kind:
            continue
        value = getattr(last, name)
        # transformers finds the nucleus before min-p cuts, and we find it after.
        changes_order = name == "top_p" and bool(params.min_p)
        # With these our draw is greedy, while transformers draws among tied tokens.
        is_greedy = name in ("top_k", "min_p") and value == 1
        keeps_more = getattr(last, "min_tokens_to_keep", 1) > 1
        if (
            changes_order
            or is_greedy
            or keeps_more
            or getattr(last, "filter_value", -math.inf) > -math.inf
        ):
            break
        params = params.replace(**{name: value})
        count -= 1
    return count, params


def draw_sequences(
    forward: Forward, input_ids: torch.Tensor, processors: Any, criteria: Any, streamer: Any
) -> Any:
    config = forward.config
    count, params = len(processors), SamplingParams()
    if config.do_sample:
        count, params = _take_over(processors)
        # From PyTorch's generator, so that torch.manual_seed() repeats a sample.
        params = params.replace(seed=int(torch.randint(2**62, (), device="cpu")))
    before, taken_over = (
        hf.LogitsProcessorList(processors[:count]),
        hf.LogitsProcessorList(processors[count:]),
    )
    pads = any(hasattr(criterion, "eos_token_id") for criterion in criteria)
    rows = torch.arange(len(input_ids), device=input_ids.device)
    running = torch.ones_like(rows, dtype=torch.bool)

    position = 0
    while running.any():
        scores = forward.next_logits(input_ids)
        if before or forward.reports("scores"):
            scores = before(input_ids, scores.to(torch.float32, copy=True))
            if forward.reports("scores"):
                forward.record("scores", taken_over(input_ids, scores.clone()))
        try:
            tokens = sample(as_rows(scores), params, position, sequences=rows)
        except RowError as error:
            # A processor may leave no token to a row that has ended, and that row is only padded.
            if not pads or running[list(error.rows)].any():
                raise
            tokens = error.results
        if pads:
            tokens = torch.where(running, tokens, config._pad_token_tensor.to(tokens.device))
        input_ids = torch.cat([input_ids, tokens[:, None]], dim=-1)
        running &= ~criteria(input_ids, forward.scores)
        position += 1
        if streamer is not None:
            streamer.put(tokens.cpu())

    if streamer is not None:
        streamer.end()
    if not config.return_dict_in_generate:
        return input_ids
    return GenerateDecoderOnlyOutput(sequences=input_ids, **forward.output_fields())
