"""transformers' generate() through our sampler: `model.generate(..., custom_generate=generate)`."""

import inspect
from typing import Any

from transformers.generation import GenerationMixin, GenerationMode

from tokendraw._core import SamplingParams
from tokendraw.hf._beams import search_beams
from tokendraw.hf._draws import draw_sequences
from tokendraw.hf._forward import Forward
from tokendraw.hf._params import check_params, eos_ids_of, kept_processors, stopping_criteria_for

__all__ = ["generate"]

_MODES = GenerationMode.GREEDY_SEARCH, GenerationMode.SAMPLE, GenerationMode.BEAM_SEARCH


def _arguments_of_generate() -> dict[str, Any]:
    """Those of transformers' own call, which is further up if a function wraps ours."""
    code = inspect.unwrap(GenerationMixin.generate).__code__
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    if frame is None:
        raise RuntimeError(
            "td.hf.generate cannot find the call of transformers' generate() that has its streamer "
            "and other arguments; call it as model.generate(..., custom_generate=td.hf.generate), "
            "on one thread"
        )
    return dict(frame.f_locals)


def generate(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    sampling_params: SamplingParams | None = None,
    **model_kwargs: Any,
) -> Any:
    """Greedy, sampled and beam decoding, as the generation config asks.

    `sampling_params`, which model.generate() passes on, decides in place of the config how tokens
    are drawn. Each of its parameters acts, or is refused by name.
    """
    # transformers takes these arguments of generate(), and hands them to no custom loop.
    caller = _arguments_of_generate()
    streamer = caller["streamer"]
    if caller["assistant_model"] is not None:
        raise ValueError("assistant_model: tokendraw cannot honour it")
    # Left unset, transformers turns synced_gpus on under FSDP and DeepSpeed ZeRO-3.
    decided = model._extract_generation_mode_kwargs(None, {}, caller["synced_gpus"], None, None)
    if decided["synced_gpus"]:
        raise ValueError(
            "synced_gpus: it is on, as FSDP and ZeRO-3 make it, but tokendraw does not keep ranks "
            "in step, so one that finished first would hang the rest"
        )

    mode = generation_config.get_generation_mode()
    if mode not in _MODES:
        raise ValueError(f"tokendraw does greedy, sampled and beam decoding, not {mode.value}")
    if model.config.is_encoder_decoder:
        raise ValueError("model: tokendraw takes causal language models, not an encoder-decoder")

    forward = Forward(model, generation_config, model_kwargs)
    eos_ids = eos_ids_of(stopping_criteria)
    if sampling_params is not None:
        check_params(sampling_params, caller["kwargs"], forward, input_ids.shape[1])
        given = caller["logits_processor"] or []
        logits_processor = kept_processors(sampling_params, logits_processor, given)
        stopping_criteria = stopping_criteria_for(sampling_params, stopping_criteria, input_ids)
    if mode != GenerationMode.BEAM_SEARCH:
        return draw_sequences(
            forward,
            input_ids,
            logits_processor,
            stopping_criteria,
            streamer,
            sampling_params,
            eos_ids,
        )
    if streamer is not None:
        raise ValueError("streamer: cannot be used with beam search")
    if generation_config.low_memory:
        raise ValueError("low_memory: tokendraw cannot honour it")
    return search_beams(forward, input_ids, logits_processor, stopping_criteria)
