"""The gateway: an ASGI application that takes requests in and relays the replicas' replies.

The replica's server judges the key, Host and Origin. The gateway only bounds the bodies that it
holds, which it must do in case the first replica that it tries has died.
"""

import asyncio
import hmac
from contextlib import aclosing
from ipaddress import ip_address

from starlette.types import Receive, Scope, Send

from tokendraw.ray._exchange import Headers, Part, Request, header, without
from tokendraw.ray._pool import Pool
from tokendraw.ray._protocols import ApiError
from tokendraw.ray._settings import API_KEY, Settings

_SMALL_BODY_BYTES = 64 << 10


class Gateway:
    """`on_loopback` is whether it listens only there. If None, each request's socket tells."""

    def __init__(self, pool: Pool, settings: Settings, on_loopback: bool | None = None) -> None:
        self._pool = pool
        self._settings = settings
        self._on_loopback = on_loopback
        self._body_bytes: dict[object, int] = {}
        self._abandoned = asyncio.Event()

    def abandon_requests(self) -> None:
        self._abandoned.set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = _Reply(send)
        request = self._head_of(scope)
        relay = asyncio.create_task(self._relay(request, receive, reply))
        abandoned = asyncio.create_task(self._abandoned.wait())
        try:
            await asyncio.wait([relay, abandoned], return_when=asyncio.FIRST_COMPLETED)
            if not relay.done():
                relay.cancel()
                raise ApiError(503, "the server shut down before the answer was complete")
            if not relay.cancelled():
                relay.result()
        except ApiError as error:
            await reply.fail(error, request, self._settings)
        finally:
            relay.cancel()
            abandoned.cancel()
            self._body_bytes.pop(reply, None)

    def _head_of(self, scope: Scope) -> Request:
        target = scope["raw_path"].removeprefix(scope.get("root_path", "").encode()) or b"/"
        if scope["query_string"]:
            target += b"?" + scope["query_string"]
        headers = [(bytes(name), bytes(value)) for name, value in scope["headers"]]
        on_loopback = self._on_loopback
        if on_loopback is None:
            on_loopback = ip_address(scope["server"][0].removeprefix("::ffff:")).is_loopback
        return Request(scope["method"], target, headers if on_loopback else _for_any_host(headers))

    async def _relay(self, request: Request, receive: Receive, reply: "_Reply") -> None:
        relay = asyncio.current_task()
        assert relay
        # The server rejects any other request by its head, so its body is not worth holding.
        if request.method == "POST" and self._has_key(request):
            try:
                upload = self._read_body(request, receive, reply)
                body = await asyncio.wait_for(upload, self._settings.client_timeout)
            except asyncio.TimeoutError:
                raise ApiError(408, "the body took too long to arrive") from None
            if body is None:
                return
            request = request._replace(body=body)

        async def cancel_when_client_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            relay.cancel()

        watcher = asyncio.create_task(cancel_when_client_leaves())
        try:
            async with aclosing(self._pool.send(request)) as parts:
                async for part in parts:
                    await reply.write(part)
                    if part.is_last:
                        break
        finally:
            watcher.cancel()

    def _has_key(self, request: Request) -> bool:
        key = self._settings.keys.get(API_KEY)
        sent = header(request.headers, b"authorization")[len("Bearer ") :]
        return key is None or hmac.compare_digest(sent, key.encode())

    async def _read_body(self, request: Request, receive: Receive, owner: object) -> bytes | None:
        """None if the client leaves."""
        limit = self._settings.max_body_bytes
        too_long = ApiError(413, f"the body is over the limit of {limit} bytes")
        if int(header(request.headers, b"content-length") or 0) > limit:
            raise too_long
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > limit:
                raise too_long
            if len(body) > _SMALL_BODY_BYTES:
                self._body_bytes[owner] = len(body)
                if sum(self._body_bytes.values()) > self._settings.max_total_body_bytes:
                    del self._body_bytes[owner]
                    raise ApiError(503, "the server is holding too many large requests")
            if not message.get("more_body"):
                return bytes(body)
        return None


def _for_any_host(headers: Headers) -> Headers:
    """Our servers are on loopback, where they reject other Hosts. A public gateway takes any."""
    host = header(headers, b"host").lower()
    is_own_page = header(headers, b"origin").lower() in (b"http://" + host, b"https://" + host)
    return without(headers, b"host", b"origin") if is_own_page else without(headers, b"host")


class _Reply:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._sent: tuple[Part, Part] | None = None  # The first part and the latest.
        self._is_over = False

    async def write(self, part: Part) -> None:
        if self._sent is None:
            start = {"type": "http.response.start", "status": part.status, "headers": part.headers}
            await self._send(start)
        self._sent = (self._sent[0] if self._sent else part, part)
        more = not part.is_last
        await self._send({"type": "http.response.body", "body": part.data, "more_body": more})
        self._is_over = part.is_last

    async def fail(self, error: ApiError, request: Request, settings: Settings) -> None:
        """A reply that has promised a length is left short, which breaks the connection."""
        has_length = self._sent and header(self._sent[0].headers, b"content-length")
        if not self._is_over and not has_length:
            await self.write(error.as_part(request, self._sent, settings))
