"""The Serve deployment whose replicas each own a server."""

import asyncio
import os
import pickle
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import ray
from ray import serve
from ray.exceptions import ObjectLostError
from ray.serve.handle import DeploymentHandle

from tokendraw.ray._exchange import Part, Request, exchange, whole_reply
from tokendraw.ray._gateway import Gateway
from tokendraw.ray._internals import keep_replica_port_on_loopback
from tokendraw.ray._listener import make_listener
from tokendraw.ray._pool import Pool
from tokendraw.ray._process import ServerProcess
from tokendraw.ray._settings import Settings


class Replica:
    _server: ServerProcess | None = None

    async def __init__(  # type: ignore[misc]
        self, settings: Settings, context: DeploymentHandle[Any] | None = None
    ) -> None:
        keep_replica_port_on_loopback()
        runtime = ray.get_runtime_context()
        self._node = runtime.get_node_id()
        arguments = [f"--threads={max(1, int(runtime.get_assigned_resources().get('CPU', 1)))}"]
        if context is not None:
            arguments.append(f"--context-server={self._listen_for(context, settings)}")
        self._server = ServerProcess(settings, arguments, on_death=_exit)
        self._port = await asyncio.wrap_future(self._server.ready)

    def _listen_for(self, context: DeploymentHandle[Any], settings: Settings) -> str:
        """The URL of a gateway on loopback, through which our server calls the context replicas."""
        sock = socket.create_server(("127.0.0.1", 0))
        gateway = Gateway(Pool([context], settings.is_local), settings, on_loopback=True)
        self._listening = asyncio.create_task(make_listener(gateway, settings).serve([sock]))
        return f"http://127.0.0.1:{sock.getsockname()[1]}"

    async def relay(
        self, request: Request | None, caller_node: str, caller_object: bytes
    ) -> AsyncIterator[int | Part | None]:
        """Yields None and then the reply, or to a caller on this node, the server's port.

        That caller talks to the server itself, which is far cheaper for each token. It cancels this
        call when it is done, so Ray still counts the request when it routes, scales and drains.
        """
        watcher = asyncio.create_task(_cancel_if_caller_dies(asyncio.current_task(), caller_object))
        try:
            if request is None or caller_node == self._node:
                yield self._port
                await asyncio.Event().wait()
                return
            yield None
            async with aclosing(exchange(self._port, request)) as parts:
                async for part in parts:
                    yield part
        finally:
            watcher.cancel()

    async def answer(self, request: Request) -> tuple[str, Part]:
        """This replica's Prometheus labels, and its server's reply."""
        context = serve.get_replica_context()
        labels = f'deployment="{context.deployment}",replica="{context.replica_id.unique_id}"'
        return labels, await whole_reply(self._port, request)

    async def check_health(self) -> None:
        reply = await whole_reply(self._port, Request("GET", b"/health", []))
        if reply.status != 200:
            raise RuntimeError(f"the server's health check gave {reply.status}")

    def __del__(self) -> None:
        if self._server:
            self._server.kill()  # Serve has already let the open requests finish.


async def _cancel_if_caller_dies(call: asyncio.Task[Any] | None, caller_object: bytes) -> None:
    """Ray would let the call run on. It does lose an object whose owner dies, so we poll one."""
    assert call
    with suppress(ObjectLostError):
        while True:
            await asyncio.sleep(5)
            await pickle.loads(caller_object)
    call.cancel()


def _exit(status: int) -> None:
    """Routers avoid a dead actor at once, but a sick one only after three health checks."""
    print(f"the server ended with status {status}; Ray replaces its replica", file=sys.stderr)
    sys.stderr.flush()
    os._exit(1)
