"""The engine, in the shape that users of vLLM and TensorRT-LLM know."""

from __future__ import annotations

import difflib
import json
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tokendraw._core import SamplingParams
from tokendraw._outputs import RequestOutput
from tokendraw._progress import ProgressBar
from tokendraw._requests import AsyncRequest, LogitsProcessor, Request, run_all

if TYPE_CHECKING:
    from tokendraw import _engine

Prompt = str | Sequence[int]
Conversation = Sequence[Mapping[str, Any]]
ParamsForAll = SamplingParams | Sequence[SamplingParams] | None

_NO_ENGINE = (
    "this tokendraw was built without libllama, so it has the sampler but not LLM. In a clone of"
    " tokendraw, run scripts/wheel and pip install the wheel it names: see docs/guide/python.md"
)


def _set_options(options: dict[str, Any], *targets: object) -> None:
    known = {name: target for target in targets for name in dir(target) if name[0] != "_"}
    for name, value in options.items():
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            raise TypeError(f"{name}: is not an option of LLM; did you mean {nearest}?")
        if value is None:
            continue
        kind = type(getattr(known[name], name))
        if type(value) is not kind:
            raise TypeError(f"{name}: must be {kind.__name__}, got {type(value).__name__}")
        most = 2**48 if name.endswith("_bytes") else 2**31 - 1
        if isinstance(value, int) and not 0 <= value <= most:
            raise ValueError(f"{name}: must be from 0 to {most}, got {value}")
        setattr(known[name], name, value)


def _to_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"messages: a chat holds only what JSON does, got {type(value).__name__}")


def _close_dropped(engine: _engine.Engine) -> None:
    """Closing waits for the engine's thread, which may be the very one that dropped the LLM: by
    freeing a processor that held it, or by collecting garbage. The main thread never is."""
    if threading.get_ident() == threading.main_thread().ident:
        engine.close()
    else:
        threading.Thread(target=engine.close, daemon=False).start()


class LLM:
    """Loads a Hugging Face name, a checkpoint folder or a GGUF file. Safe to share between threads.

    docs/guide/python.md lists the options, which are those of the command line.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        draft_model: str | os.PathLike[str] | None = None,
        chat_template: str | None = None,
        generation_config: str = "none",
        **options: Any,
    ) -> None:
        try:
            import tokendraw._engine as native
        except ModuleNotFoundError:
            raise ImportError(_NO_ENGINE) from None
        if generation_config not in ("auto", "none"):
            raise ValueError(f"generation_config: must be auto or none, got {generation_config!r}")
        loading, running = native.LoadOptions(), native.EngineOptions()
        _set_options(options, loading, running)

        def load(name: str | os.PathLike[str]) -> _engine.LoadedModel:
            return native.load_model(os.fspath(name), loading, ProgressBar().update)

        target = load(model)
        draft = load(draft_model) if draft_model else None
        self._engine = native.Engine(target, draft, running, chat_template or "")
        self._defaults = target.generation_config if generation_config == "auto" else None
        self._native = native
        # The engine's thread must stop before the interpreter does.
        self._finalizer = weakref.finalize(self, _close_dropped, self._engine)

    def shutdown(self) -> None:
        """Cancels what is running and frees the model."""
        self._engine.check_caller()
        self._finalizer.detach()
        self._engine.close()

    def __enter__(self) -> LLM:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def generate(
        self,
        prompts: Prompt | Sequence[Prompt],
        sampling_params: ParamsForAll = None,
        *,
        logits_processors: Sequence[LogitsProcessor] = (),
        use_tqdm: bool | None = None,
    ) -> list[RequestOutput]:
        """A result for each prompt, in order. If any fails, a RowError carries the others."""
        if hasattr(prompts, "tolist"):
            prompts = prompts.tolist()
        if isinstance(prompts, Mapping) or not hasattr(prompts, "__getitem__"):
            kind = type(prompts).__name__
            raise TypeError(f"prompts: must be a text, token ids or a list of either, got {kind}")
        is_one = isinstance(prompts, str) or (
            len(prompts) > 0 and isinstance(prompts[0], numbers.Integral)
        )
        batch: Sequence[Any] = [prompts] if is_one else prompts
        return self._run(batch, lambda prompt: prompt, sampling_params, logits_processors, use_tqdm)

    def chat(
        self,
        messages: Conversation | Sequence[Conversation],
        sampling_params: ParamsForAll = None,
        *,
        add_generation_prompt: bool = True,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        logits_processors: Sequence[LogitsProcessor] = (),
        use_tqdm: bool | None = None,
    ) -> list[RequestOutput]:
        """As generate(), for one conversation or a list of them."""
        if isinstance(messages, str) or not isinstance(messages, Sequence):
            raise TypeError(f"messages: must be a list, got {type(messages).__name__}")
        batch: Sequence[Any] = (
            [messages] if messages and isinstance(messages[0], Mapping) else messages
        )

        def read(conversation: Conversation) -> _engine.Conversation:
            return self._conversation(conversation, add_generation_prompt, chat_template_kwargs)

        return self._run(batch, read, sampling_params, logits_processors, use_tqdm)

    def generate_async(
        self,
        prompt: Prompt,
        sampling_params: SamplingParams | None = None,
        *,
        streaming: bool = True,
        logits_processors: Sequence[LogitsProcessor] = (),
        draft: Prompt | None = None,
    ) -> AsyncRequest:
        """Starts one request: `async for` streams it, and `await` gives the whole result."""
        news = self._native.Signal()
        params = self._resolve(sampling_params)
        request = Request(self._engine, news, prompt, params, logits_processors, draft)
        return AsyncRequest(request, news, streaming, self)

    def encode_chat(
        self,
        messages: Conversation,
        add_generation_prompt: bool = True,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """A conversation as a prompt, through the chat template."""
        return self._engine.encode_chat(
            self._conversation(messages, add_generation_prompt, chat_template_kwargs)
        )

    def _conversation(
        self, messages: Conversation, add_prompt: bool, variables: Mapping[str, Any] | None
    ) -> _engine.Conversation:
        """Through JSON, so that the server's own reader says what a message may hold."""
        body = {
            "messages": list(messages),
            "add_generation_prompt": add_prompt,
            "chat_template_kwargs": variables,
        }
        return self._native.Conversation(json.dumps(body, default=_to_json))

    def _resolve(self, params: SamplingParams | None) -> SamplingParams:
        if not isinstance(params, SamplingParams | None):
            raise TypeError(
                f"sampling_params: must be a SamplingParams, got {type(params).__name__}"
            )
        params = params or SamplingParams()
        return self._defaults.replace(**params.to_dict()) if self._defaults else params

    def _run(
        self,
        batch: Sequence[Any],
        to_prompt: Callable[[Any], Prompt | _engine.Conversation],
        params: ParamsForAll,
        processors: Sequence[LogitsProcessor],
        shows_progress: bool | None,
    ) -> list[RequestOutput]:
        if not isinstance(params, list | tuple):
            each = [self._resolve(params)] * len(batch)  # type: ignore[arg-type]
        elif len(each := [self._resolve(one) for one in params]) != len(batch):
            raise ValueError(f"sampling_params: has {len(each)} entries for {len(batch)} prompts")
        news = self._native.Signal()

        def start(index: int) -> Request:
            return Request(
                self._engine, news, to_prompt(batch[index]), each[index], processors, None
            )

        return run_all(start, len(batch), news, ProgressBar(shows_progress))
