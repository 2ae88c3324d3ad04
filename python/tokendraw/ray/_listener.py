"""Serves the gateway on a socket, with the server's limits on connections."""

import socket

import uvicorn

from tokendraw.ray._gateway import Gateway
from tokendraw.ray._internals import UvicornWithoutSignals, http_with_timeouts
from tokendraw.ray._settings import Settings

_MAX_HEAD_BYTES = 32 << 10


def make_listener(gateway: Gateway, settings: Settings) -> uvicorn.Server:
    config = uvicorn.Config(
        gateway,
        interface="asgi3",
        http=http_with_timeouts(settings.client_timeout, settings.max_connections),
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
    return UvicornWithoutSignals(config)
