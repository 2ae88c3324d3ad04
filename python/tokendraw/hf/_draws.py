"""Greedy and sampled decoding."""

import math
from typing import Any

import torch
import transformers as hf
from transformers.generation import GenerateDecoderOnlyOutput

from tokendraw._core import SamplingParams
from tokendraw._op_arguments import unless_failed
from tokendraw.hf._forward import Forward, as_rows
from tokendraw.hf._steps import Prompts, make_draw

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
    forward: Forward,
    input_ids: torch.Tensor,
    processors: Any,
    criteria: Any,
    streamer: Any,
    params: SamplingParams | None,
    eos_ids: list[int],
) -> Any:
    """Without `params`, the generation config says how to draw."""
    config, count = forward.config, len(processors)
    if params is None:
        count, params = _take_over(processors) if config.do_sample else (count, SamplingParams())
    if params.seed is None and params.strategy() != "greedy":
        # From PyTorch's generator, so that torch.manual_seed() repeats a sample.
        params = params.replace(seed=int(torch.randint(2**62, (), device="cpu")))
    before, taken_over = (
        hf.LogitsProcessorList(processors[:count]),
        hf.LogitsProcessorList(processors[count:]),
    )
    ends = [each.eos_token_id for each in criteria if hasattr(each, "eos_token_id")]
    pad = config._pad_token_tensor
    if ends:
        pad = (ends[0][0] if pad is None else pad).to(input_ids.device)
    running = torch.ones(len(input_ids), dtype=torch.bool, device=input_ids.device)
    prompts = Prompts(input_ids, forward.attention_mask)

    draw, goes_on = None, True
    while goes_on:
        scores = forward.next_logits(input_ids)
        if before or forward.reports("scores"):
            scores = before(input_ids, scores.to(torch.float32, copy=True))
            if forward.reports("scores"):
                forward.record("scores", taken_over(input_ids, scores.clone()))
        draw = draw or make_draw(params, prompts, scores.shape[1], eos_ids)
        tokens, status = draw(as_rows(scores))
        if ends:
            # A processor may leave no token to a row that has ended, and that row is only padded.
            tokens, status = torch.where(running, tokens, pad), status * running
        input_ids = torch.cat([input_ids, tokens[:, None]], dim=-1)
        running &= ~criteria(input_ids, forward.scores)
        # The step's one wait for the device.
        goes_on, has_failed = torch.stack([running.any(), status.any()]).tolist()
        if has_failed:
            unless_failed(tokens.masked_fill(status != 0, -1), status)
        if streamer is not None:
            streamer.put(tokens.cpu())

    if streamer is not None:
        streamer.end()
    if not config.return_dict_in_generate:
        return input_ids
    return GenerateDecoderOnlyOutput(sequences=input_ids, **forward.output_fields())
