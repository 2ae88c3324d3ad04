"""Sends a request to the replica that Ray chooses, or to all of them."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

import ray
from grpc import RpcError
from ray import cloudpickle
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from tokendraw.ray._exchange import NotSentError, Part, Request, exchange, with_length
from tokendraw.ray._internals import streaming
from tokendraw.ray._protocols import ApiError, is_health_check, is_reply_to_stop

_WAIT_SECONDS = 60
_HEALTH_WAIT_SECONDS = 5
_NO_REPLICA = "no replica is ready; try again"


class Pool:
    """The first deployment takes the requests; any other only adds its metrics."""

    def __init__(self, deployments: Sequence[DeploymentHandle[Any]], is_local: bool) -> None:
        self._deployments = deployments
        self._is_local = is_local
        # On a local Ray no body travels in a call.
        self._relay = streaming(deployments[0], "relay", small=is_local)
        self._node = ray.get_runtime_context().get_node_id()
        # It tells a replica when we die. Pickled, Ray does not count the reference in each call.
        self._caller_object = cloudpickle.dumps(ray.put(None))

    async def send(self, request: Request) -> AsyncGenerator[Part, None]:
        if request.path == b"/metrics" and request.method == "GET":
            yield _merge_metrics(await self._ask_all(self._deployments, request))
            return
        seconds = _HEALTH_WAIT_SECONDS if is_health_check(request) else _WAIT_SECONDS
        deadline = asyncio.get_running_loop().time() + seconds
        while True:
            try:
                async with aclosing(self._send_once(request, deadline)) as parts:
                    async for part in parts:
                        if is_reply_to_stop(request, part):
                            await self._ask_all(self._deployments[:1], request)
                        yield part
                return
            except NotSentError:
                # A request that did arrive is never repeated: it may be what ended the server.
                await asyncio.sleep(0.1)
            except (OSError, RayError, RayServeException):
                raise ApiError(503, "the replica stopped before the answer was complete") from None

    async def _send_once(self, request: Request, deadline: float) -> AsyncGenerator[Part, None]:
        sent = None if self._is_local else request
        call: Any = self._relay.remote(sent, self._node, self._caller_object)
        try:
            try:
                seconds = deadline - asyncio.get_running_loop().time()
                port = await asyncio.wait_for(anext(call), seconds)
            except (asyncio.TimeoutError, RayServeException):
                raise ApiError(503, _NO_REPLICA) from None
            except (RayError, RpcError, RuntimeError):  # How Serve reports a replica's death.
                raise NotSentError from None
            if port is None:
                async for part in call:
                    yield part
            else:
                async with aclosing(exchange(port, request)) as parts:
                    async for part in parts:
                        yield part
        finally:
            call.cancel()

    async def _ask_all(
        self, deployments: Sequence[DeploymentHandle[Any]], request: Request
    ) -> list[tuple[str, Part]]:
        """The labels and the reply of each replica that answers."""
        calls = [
            each.broadcast("answer", request).results_async(
                timeout_s=_WAIT_SECONDS, return_exceptions=True
            )
            for each in deployments
        ]
        results = await asyncio.gather(*calls, return_exceptions=True)
        lists = (result for result in results if isinstance(result, list))
        return [answer for answers in lists for answer in answers if isinstance(answer, tuple)]


def _merge_metrics(answers: list[tuple[str, Part]]) -> Part:
    """Prometheus wants each metric's help once, and its samples together."""
    if not answers:
        raise ApiError(503, _NO_REPLICA)
    families: dict[str, tuple[dict[str, None], list[str]]] = {}
    for labels, reply in answers:
        if reply.status != 200:
            return reply
        for line in reply.data.decode().splitlines():
            if line.startswith("#"):
                comments, samples = families.setdefault(line.split()[2], ({}, []))
                comments[line] = None
            elif "{" in line:
                samples.append(line.replace("{", f"{{{labels},", 1))
            else:
                samples.append(line.replace(" ", f"{{{labels}}} ", 1))
    lines = (line for comments, samples in families.values() for line in (*comments, *samples))
    body = "".join(line + "\n" for line in lines).encode()
    return Part(body, True, 200, with_length(reply.headers, body))
