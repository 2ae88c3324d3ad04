"""Fits a SamplingParams into the call of generate(), whose config it overrides."""

from typing import Any

import torch
import transformers as hf

from tokendraw._core import SamplingParams
from tokendraw.hf._forward import Forward

# The options of generate() that say how to draw, with the processors that they make.
_DRAWING = {
    "do_sample": None,
    "temperature": hf.TemperatureLogitsWarper,
    "top_k": hf.TopKLogitsWarper,
    "top_p": hf.TopPLogitsWarper,
    "min_p": hf.MinPLogitsWarper,
    "top_h": hf.TopHLogitsWarper,
    "typical_p": hf.TypicalLogitsWarper,
    "epsilon_cutoff": hf.EpsilonLogitsWarper,
    "eta_cutoff": hf.EtaLogitsWarper,
}
# The options that a parameter overrides only if it is set.
_OVERRIDDEN: dict[str, dict[str, Any]] = {
    "repetition_penalty": {"repetition_penalty": hf.RepetitionPenaltyLogitsProcessor},
    "no_repeat_ngram_size": {"no_repeat_ngram_size": hf.NoRepeatNGramLogitsProcessor},
    "min_tokens": {
        "min_length": hf.MinLengthLogitsProcessor,
        "min_new_tokens": hf.MinNewTokensLengthLogitsProcessor,
    },
    "max_tokens": {"max_length": None, "max_new_tokens": None},
    "end_id": {"eos_token_id": None},
}
_OF_BEAMS = "length_penalty", "early_stopping", "beam_search_diversity_rate", "beam_width_array"


def _overridden(params: SamplingParams) -> dict[str, Any]:
    options: dict[str, Any] = dict(_DRAWING)
    for name in params.to_dict():
        options |= _OVERRIDDEN.get(name, {})
    return options


def check_params(params: Any, options: dict[str, Any], forward: Forward, length: int) -> None:
    """`options` are the caller's keywords. The sampler itself refuses what needs a tokenizer."""
    if not isinstance(params, SamplingParams):
        raise TypeError(f"sampling_params: must be a SamplingParams, got {type(params).__name__}")
    config = forward.config
    for name in _overridden(params):
        # transformers takes num_return_sequences only with do_sample.
        is_needed = name == "do_sample" and config.num_return_sequences > 1
        if options.get(name) is not None and not is_needed:
            raise ValueError(f"{name}: sampling_params decides this; give it there alone")
    if config.num_beams > 1:
        raise ValueError("num_beams: cannot be used with sampling_params")
    if forward.reports("scores"):
        raise ValueError("output_scores: cannot be used with sampling_params; use output_logits")
    for name, value in params.to_dict().items():
        if name in ("n", "best_of") and value > 1:
            raise ValueError(f"{name}: give generate() num_return_sequences and do_sample instead")
        if name in _OF_BEAMS or (name == "use_beam_search" and value):
            raise ValueError(f"{name}: for a beam search, give generate() num_beams instead")
        if name.startswith("logprob"):
            raise ValueError(f"{name}: generate() returns no logprobs; use output_logits")
    if params.max_tokens == 0:
        raise ValueError("max_tokens: must be at least 1 here")
    if forward.has_fixed_cache and length + (params.max_tokens or 0) > config.max_length:
        raise ValueError("max_tokens: is more than the static cache holds; use max_new_tokens")


def kept_processors(params: SamplingParams, processors: Any, given: Any) -> list[Any]:
    """Drops those that the model's config made for options that `params` overrides."""
    kinds = _overridden(params).values()
    return [each for each in processors if type(each) not in kinds or each in given]


def eos_ids_of(criteria: Any) -> list[int]:
    ends = [each.eos_token_id for each in criteria if type(each) is hf.EosTokenCriteria]
    return [token for tokens in ends for token in tokens.tolist()]


def stopping_criteria_for(params: SamplingParams, criteria: Any, input_ids: torch.Tensor) -> Any:
    ends = eos_ids_of(criteria) if params.end_id is None else [params.end_id]
    ends = [*([] if params.ignore_eos else ends), *(params.stop_token_ids or [])]
    kept = hf.StoppingCriteriaList([hf.EosTokenCriteria(ends)] if ends else [])
    for each in criteria:
        if type(each) is hf.MaxLengthCriteria and params.max_tokens is not None:
            length = input_ids.shape[1] + params.max_tokens
            kept.append(hf.MaxLengthCriteria(length, each.max_position_embeddings))
        elif type(each) is not hf.EosTokenCriteria:
            kept.append(each)
    return kept
