"""An exact sampler for language models, about as fast as reading the logits once."""

import importlib
from types import ModuleType

from tokendraw import _core
from tokendraw._core import (
    SamplingParams,
    probs,
    sample,
    sample_with_logprobs,
    set_num_threads,
    vector_target,
    verify_draft,
)
from tokendraw._llm import LLM
from tokendraw._outputs import CompletionOutput, Logprob, RequestOutput, ToolCall, Usage
from tokendraw._results import BeamStep, Draws, Hypothesis, RowError, Verified
from tokendraw._sequences import BatchSampler, BeamSearch

__version__: str = _core.version

__all__ = [
    "LLM",
    "BatchSampler",
    "BeamSearch",
    "BeamStep",
    "CompletionOutput",
    "Draws",
    "Hypothesis",
    "Logprob",
    "RequestOutput",
    "RowError",
    "SamplingParams",
    "ToolCall",
    "Usage",
    "Verified",
    "probs",
    "sample",
    "sample_with_logprobs",
    "set_num_threads",
    "vector_target",
    "verify_draft",
]


def __getattr__(name: str) -> ModuleType:
    # These import PyTorch, so they wait until they are asked for.
    if name in ("hf", "ops"):
        return importlib.import_module(f"tokendraw.{name}")
    raise AttributeError(f"module 'tokendraw' has no attribute {name!r}")
