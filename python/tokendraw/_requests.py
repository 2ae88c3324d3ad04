"""Requests while the engine runs them."""

from __future__ import annotations

import inspect
import select
from collections.abc import AsyncIterator, Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any

from tokendraw import _outputs
from tokendraw._core import SamplingParams
from tokendraw._outputs import RequestOutput
from tokendraw._progress import ProgressBar
from tokendraw._results import RowError

if TYPE_CHECKING:
    import asyncio

    from tokendraw import _engine

LogitsProcessor = Callable[..., Any]

# Requests in flight at once: enough to fill any batch, however many prompts there are.
_WINDOW = 512


def _adapt(processor: LogitsProcessor, errors: list[BaseException]) -> Callable[..., Any]:
    """The form that the engine calls. It keeps an exception for the caller's thread to raise."""
    import numpy as np  # Not at the top, since the build imports this package to write its stubs.

    arguments = inspect.signature(processor).parameters.values()
    positional = [one for one in arguments if one.kind <= one.POSITIONAL_OR_KEYWORD]
    takes_prompt = sum(one.default is one.empty for one in positional) == 3

    def process(prompt: list[int], output: list[int], logits: Any) -> Any:
        try:
            result = (
                processor(prompt, output, logits) if takes_prompt else processor(output, logits)
            )
            changed = np.ascontiguousarray(logits if result is None else result, np.float32)
            if changed.shape != logits.shape:
                raise ValueError(
                    f"logits_processors: must return the shape {logits.shape}, got {changed.shape}"
                )
            return changed
        except BaseException as error:
            errors.append(error)
            return None

    return process


class Request:
    def __init__(
        self,
        engine: _engine.Engine,
        signal: _engine.Signal,
        prompt: Any,
        params: SamplingParams,
        processors: Sequence[LogitsProcessor],
        draft: Any,
    ) -> None:
        self.result = RequestOutput(prompt if isinstance(prompt, str) else None)
        self._engine = engine
        self._errors: list[BaseException] = []
        self._failure: BaseException | None = None
        adapted = [_adapt(processor, self._errors) for processor in processors]
        self._stream = engine.submit(prompt, params, signal, adapted, draft)

    def update(self) -> bool:
        """Takes in what is new, and says whether anything was. Raises if the request failed."""
        chunk = self._stream.poll()
        if chunk is not None and self._errors:
            self._failure = self._errors.pop()
        elif chunk is not None and "failure" in chunk:
            is_callers_fault, message = chunk["failure"]
            kind = ValueError if is_callers_fault else RuntimeError
            self._failure = self._failure or kind(message.decode(errors="replace"))
        if self._failure is not None:
            raise self._failure
        if chunk is None:
            return False
        _outputs.append(self.result, chunk, self._engine.piece)
        return True

    def check_may_wait(self) -> None:
        self._engine.check_caller()

    def cancel(self) -> None:
        self._stream.cancel()


class AsyncRequest:
    """Await it for the result, or iterate over it for each update of that one result.

    Leaving the loop, cancelling the task or dropping this object cancels the request.
    """

    def __init__(
        self, request: Request, signal: _engine.Signal, streaming: bool, owner: object
    ) -> None:
        self._request = request
        self._signal = signal
        self._streaming = streaming
        self._owner = owner  # The engine shuts down when its LLM is dropped.
        # A descriptor has one reader, and a loop that was left is closed only later.
        self._waiters: set[asyncio.Event] = set()

    def abort(self) -> None:
        self._request.cancel()

    def _wake(self) -> None:
        self._signal.clear()
        for ready in self._waiters:
            ready.set()

    async def __aiter__(self) -> AsyncIterator[RequestOutput]:
        import asyncio  # Slow to import, and loaded by now.

        self._request.check_may_wait()
        loop = asyncio.get_running_loop()
        ready = asyncio.Event()
        ready.set()  # An earlier waiter may have cleared the signal and left the output.
        result = self._request.result
        loop.add_reader(self._signal.fileno(), self._wake)
        self._waiters.add(ready)
        try:
            while not result.finished:
                await ready.wait()
                ready.clear()
                if (
                    self._request.update()
                    and result.outputs
                    and (self._streaming or result.finished)
                ):
                    yield result
        finally:
            self._waiters.remove(ready)
            if self._waiters:
                self._wake()  # This one may have taken the last chunk.
            else:
                loop.remove_reader(self._signal.fileno())
            self.abort()

    def __await__(self) -> Generator[Any, None, RequestOutput]:
        return self._finish().__await__()

    async def _finish(self) -> RequestOutput:
        async for _ in self:
            pass
        return self._request.result


def run_all(
    start: Callable[[int], Request], count: int, signal: _engine.Signal, bar: ProgressBar
) -> list[RequestOutput]:
    results: list[Any] = [None] * count
    errors: dict[int, Exception] = {}
    running: dict[int, Request] = {}
    started = 0
    waiter = select.poll()
    waiter.register(signal.fileno(), select.POLLIN)
    try:
        while started < count or running:
            while started < count and len(running) < _WINDOW:
                try:
                    running[started] = start(started)
                except (TypeError, ValueError) as error:
                    errors[started] = error
                started += 1
            if running:
                waiter.poll()
                signal.clear()
            for index, request in list(running.items()):
                try:
                    if request.update() and request.result.finished:
                        results[index] = running.pop(index).result
                except Exception as error:
                    errors[index] = error
                    running.pop(index).cancel()
            bar.update("Generating", started - len(running), count)
    finally:
        for request in running.values():
            request.cancel()
    if errors and count == 1:
        raise errors[0]
    if errors:
        reasons = {index: str(errors[index]) for index in sorted(errors)}
        raise RowError(reasons, results) from errors[min(errors)]
    return results
