"""The model's side of a decoding loop, through the private methods of transformers' own."""

from typing import Any

import torch
from transformers.generation.utils import ALL_CACHE_NAMES


def as_rows(scores: torch.Tensor) -> torch.Tensor:
    """In a type and a layout that the sampler reads; nearly always the same tensor."""
    if scores.dtype == torch.float64:
        scores = scores.float()
    return scores if scores.stride(-1) == 1 else scores.contiguous()


class Forward:
    """A model's forward passes, its cache, and what the config asks to have returned of them."""

    def __init__(self, model: Any, config: Any, model_kwargs: dict[str, Any]) -> None:
        self.config = config
        self._model = model
        self._kwargs = model_kwargs
        self._has_started = False
        self._reports: dict[str, tuple[Any, ...]] = {
            name: ()
            for name in ("scores", "logits", "attentions", "hidden_states")
            if config.return_dict_in_generate and getattr(config, f"output_{name}")
        }

    def next_logits(self, input_ids: torch.Tensor) -> torch.Tensor:
        outputs = self._decode(input_ids) if self._has_started else self._prefill(input_ids)
        self._kwargs = self._model._update_model_kwargs_for_generation(outputs, self._kwargs)
        logits: torch.Tensor = outputs.logits[:, -1].to(input_ids.device)
        if self.reports("logits"):
            self.record("logits", logits.to(torch.float32, copy=True))
        for name in ("attentions", "hidden_states"):
            self.record(name, outputs.get(name))
        return logits

    def reorder_cache(self, parents: torch.Tensor) -> None:
        name = self._cache_name()
        if name is None:
            return
        if hasattr(self._model, "_reorder_cache"):
            self._kwargs[name] = self._model._reorder_cache(self._kwargs[name], parents)
        elif hasattr(self._kwargs[name], "reorder_cache"):
            self._kwargs[name].reorder_cache(parents)
        else:
            raise ValueError("num_beams: this model's cache cannot be reordered")

    def reports(self, name: str) -> bool:
        return name in self._reports

    def record(self, name: str, value: Any) -> None:
        if self.reports(name):
            self._reports[name] += (value,)

    @property
    def attention_mask(self) -> torch.Tensor | None:
        return self._kwargs.get("attention_mask")

    @property
    def has_fixed_cache(self) -> bool:
        """Whether the cache was allocated for the config's max_length."""
        return getattr(self._kwargs.get(self._cache_name() or ""), "is_compileable", False)

    @property
    def scores(self) -> Any:
        return self._reports.get("scores")

    def output_fields(self) -> dict[str, Any]:
        return {**self._reports, "past_key_values": self._kwargs.get(self._cache_name() or "")}

    def _cache_name(self) -> str | None:
        return next((name for name in ALL_CACHE_NAMES if name in self._kwargs), None)

    def _prefill(self, input_ids: torch.Tensor) -> Any:
        self._has_started = True
        self._call = self._model
        if self.config.num_beams == 1 and self._model._valid_auto_compile_criteria(
            self._kwargs, self.config
        ):
            self._call = self._model.get_compiled_call(self.config.compile_config)
        return self._model._prefill(input_ids, self.config, self._kwargs)

    def _decode(self, input_ids: torch.Tensor) -> Any:
        new_tokens = 1 if self._kwargs["use_cache"] else None
        inputs = self._model.prepare_inputs_for_generation(
            input_ids, next_sequence_length=new_tokens, **self._kwargs
        )
        return self._call(**inputs, return_dict=True)
