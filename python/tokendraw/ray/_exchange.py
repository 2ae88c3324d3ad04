"""One request to a server on this machine, with the bytes of both sides left as they are."""

import asyncio
from collections.abc import AsyncGenerator
from typing import NamedTuple

import h11

Headers = list[tuple[bytes, bytes]]

_PART_BYTES = 1 << 20
_HOP_HEADERS = {b"connection", b"expect", b"keep-alive", b"te", b"transfer-encoding", b"upgrade"}


class Request(NamedTuple):
    method: str
    target: bytes
    headers: Headers
    body: bytes = b""

    @property
    def path(self) -> bytes:
        return self.target.partition(b"?")[0]


class Part(NamedTuple):
    """Some of a reply: all of a small one, or whole events of a stream. The first has the head."""

    data: bytes
    is_last: bool = True
    status: int = 0
    headers: Headers = []


class NotSentError(ConnectionError):
    """The server never read the request, so another may have it."""


def header(headers: Headers, name: bytes) -> bytes:
    return next((value for key, value in headers if key == name), b"")


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name not in names]


def with_length(headers: Headers, body: bytes) -> Headers:
    return [*without(headers, b"content-length"), (b"content-length", b"%d" % len(body))]


async def exchange(port: int, request: Request) -> AsyncGenerator[Part, None]:
    """Raises ConnectionError unless the whole reply comes. Closing it cancels the request."""
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError as error:
        raise NotSentError(str(error)) from None
    client = h11.Connection(h11.CLIENT, max_incomplete_event_size=_PART_BYTES)
    try:
        headers = with_length(without(request.headers, *_HOP_HEADERS), request.body)
        headers.append((b"connection", b"close"))
        if all(name != b"host" for name, _ in headers):
            headers.append((b"host", b"127.0.0.1:%d" % port))
        head = h11.Request(method=request.method, target=request.target, headers=headers)
        writer.write(client.send(head) + request.body)

        status, headers, data, whole = 0, [], bytearray(), 0
        while True:
            event = client.next_event()
            if isinstance(event, h11.Response):
                status, headers = event.status_code, without(list(event.headers), *_HOP_HEADERS)
                is_sized = bool(header(headers, b"content-length"))
            elif isinstance(event, h11.Data):
                data += event.data
                # The server ends its chunks between events.
                if event.chunk_end or (is_sized and len(data) >= _PART_BYTES):
                    whole = len(data)
            elif isinstance(event, h11.EndOfMessage):
                yield Part(bytes(data), True, status, headers)
                return
            else:
                if whole:
                    yield Part(bytes(data[:whole]), False, status, headers)
                    del data[:whole]
                    status, headers, whole = 0, [], 0
                client.receive_data(await reader.read(_PART_BYTES))
    except (ConnectionResetError, BrokenPipeError) as error:
        # The kernel resets a dead process's connection only if it left bytes unread.
        if client.their_state is h11.SEND_RESPONSE:
            raise NotSentError(str(error)) from None
        raise
    except h11.RemoteProtocolError as error:
        raise ConnectionError(str(error)) from None
    finally:
        writer.transport.abort()


async def whole_reply(port: int, request: Request) -> Part:
    parts = [part async for part in exchange(port, request)]
    return parts[0]._replace(data=b"".join(part.data for part in parts), is_last=True)
