"""Serves the front door on a socket, with the server's limits on connections."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from tokendraw.ray._front import Front
from tokendraw.ray._settings import Settings

_MAX_HEAD_BYTES = 32 << 10


class Listener(uvicorn.Server):
    def __init__(self, front: Front, settings: Settings) -> None:
        config = uvicorn.Config(
            front,
            interface="asgi3",
            http=_limited_protocol(settings),
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=socket.SOMAXCONN,
            timeout_keep_alive=settings.client_timeout,
            h11_max_incomplete_event_size=_MAX_HEAD_BYTES,
            # uvicorn counts the connection that asks, and refuses at the limit itself.
            limit_concurrency=settings.max_connections + 1,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def _limited_protocol(settings: Settings) -> type[H11Protocol]:
    """uvicorn would wait for ever for a head that never ends, and for a client that never reads."""
    silent: dict[H11Protocol, asyncio.TimerHandle] = {}  # The longest silent comes first.

    class Protocol(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            if len(self.connections) > settings.max_connections and silent:
                oldest = next(iter(silent))
                silent.pop(oldest).cancel()
                self.connections.discard(oldest)
                oldest.transport.abort()
            self._watch()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            if timer := silent.pop(self, None):
                timer.cancel()

        def handle_events(self) -> None:
            super().handle_events()
            self._watch()

        def on_response_complete(self) -> None:
            super().on_response_complete()
            self._watch()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._watch()

        def resume_writing(self) -> None:
            super().resume_writing()
            self._watch()

        def _watch(self) -> None:
            is_answering = self.cycle is not None and not self.cycle.response_complete
            if is_answering and not self.flow.write_paused:
                if timer := silent.pop(self, None):
                    timer.cancel()
            elif self not in silent and self in self.connections:
                silent[self] = self.loop.call_later(settings.client_timeout, self.transport.abort)

    return Protocol
