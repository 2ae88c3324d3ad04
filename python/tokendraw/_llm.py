"""The engine, in the shape that users of vLLM and TensorRT-LLM know."""

from __future__ import annotations

import json
import logging
import numbers
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from tokendraw._core import SamplingParams
from tokendraw._images import with_image_urls
from tokendraw._llm_extra import make_engine_importable
from tokendraw._outputs import RequestOutput
from tokendraw._progress import ProgressBar
from tokendraw._requests import AsyncRequest, LogitsProcessor, Request, run_all

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tokendraw import _engine

Prompt = str | Sequence[int]
Conversation = Sequence[Mapping[str, Any]]
ParamsForAll = SamplingParams | Sequence[SamplingParams] | None

_log = logging.getLogger("tokendraw")


class ChatFields(TypedDict, total=False):
    """As in the body of /v1/chat/completions. None is the default."""

    add_generation_prompt: bool | None
    continue_final_message: bool | None
    chat_template_kwargs: Mapping[str, Any] | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    reasoning_effort: str | None
    response_format: Mapping[str, Any] | None


def _check_keywords(fields: ChatFields) -> None:
    for name in fields.keys() - ChatFields.__annotations__.keys():
        raise TypeError(f"{name}: is not a keyword of a chat")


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

    docs/reference/options.md lists the options, which are those of the command line.
    """

    def __init__(self, model: str | os.PathLike[str], **options: Any) -> None:
        make_engine_importable()
        import tokendraw._engine as native

        settings = native.EngineSettings(os.fspath(model))
        options.setdefault("draft_dtype", options.get("dtype"))
        for name, value in options.items():
            if name == "chat_template_kwargs" and isinstance(value, Mapping):
                value = json.dumps(dict(value))
            settings[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        self._engine = native.Engine(settings, ProgressBar().update, _log.warning)
        has_defaults = settings["generation_config"] == "auto"
        self._defaults = self._engine.generation_config if has_defaults else None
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
        logits_processors: Sequence[LogitsProcessor] = (),
        use_tqdm: bool | None = None,
        **fields: Unpack[ChatFields],
    ) -> list[RequestOutput]:
        """As generate(), for one conversation or a list of them."""
        _check_keywords(fields)
        if isinstance(messages, str) or not isinstance(messages, Sequence):
            raise TypeError(f"messages: must be a list, got {type(messages).__name__}")
        batch: Sequence[Any] = (
            [messages] if messages and isinstance(messages[0], Mapping) else messages
        )

        def read(conversation: Conversation) -> _engine.Conversation:
            return self._conversation(conversation, fields)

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
        return self._start(prompt, sampling_params, streaming, logits_processors, draft)

    def chat_async(
        self,
        messages: Conversation,
        sampling_params: SamplingParams | None = None,
        *,
        streaming: bool = True,
        logits_processors: Sequence[LogitsProcessor] = (),
        draft: Prompt | None = None,
        **fields: Unpack[ChatFields],
    ) -> AsyncRequest:
        """As generate_async(), for one conversation."""
        _check_keywords(fields)
        conversation = self._conversation(messages, fields)
        return self._start(conversation, sampling_params, streaming, logits_processors, draft)

    def encode_chat(
        self,
        messages: Conversation,
        add_generation_prompt: bool | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        *,
        continue_final_message: bool | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        reasoning_effort: str | None = None,
    ) -> list[int]:
        """A conversation as a prompt, through the chat template."""
        fields = ChatFields(
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            chat_template_kwargs=chat_template_kwargs,
            tools=tools,
            reasoning_effort=reasoning_effort,
        )
        return self._engine.encode_chat(self._conversation(messages, fields))

    def _conversation(self, messages: Conversation, fields: ChatFields) -> _engine.Conversation:
        """Through JSON, so that the server's own reader says what a message may hold."""
        turns = [*map(with_image_urls, messages)]
        body = {**fields, "messages": turns, "chat_template_kwargs": None}
        variables = dict(fields.get("chat_template_kwargs") or {})
        return self._native.Conversation(json.dumps(body, default=_to_json), json.dumps(variables))

    def _start(
        self,
        prompt: Prompt | _engine.Conversation,
        params: SamplingParams | None,
        streaming: bool,
        processors: Sequence[LogitsProcessor],
        draft: Prompt | None,
    ) -> AsyncRequest:
        signal = self._native.Signal()
        request = Request(self._engine, signal, prompt, self._resolve(params), processors, draft)
        return AsyncRequest(request, signal, streaming, self)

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
        signal = self._native.Signal()

        def start(index: int) -> Request:
            return Request(
                self._engine, signal, to_prompt(batch[index]), each[index], processors, None
            )

        return run_all(start, len(batch), signal, ProgressBar(shows_progress))
