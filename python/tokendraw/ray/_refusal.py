"""Errors that no server can word, because none is there, in the shape of each door."""

import json

from tokendraw.ray._exchange import Part, Request, header


class ApiError(Exception):
    """Its status is 503, or that of a body which is too long or too slow."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def reply(self, request: Request, tgi_compat: bool) -> Part:
        body = self._body(_door_of(request), tgi_compat)
        headers = [
            (b"content-type", b"application/json"),
            (b"x-content-type-options", b"nosniff"),
            (b"content-length", b"%d" % len(body)),
        ]
        if self.status == 503:
            headers.append((b"retry-after", b"1"))
        # Triton says that it is not ready with 400.
        is_readiness = request.path.startswith(b"/v2/") and request.path.endswith(b"/ready")
        return Part(body, True, 400 if is_readiness else self.status, headers)

    def last_event(self, request: Request, first: Part, tgi_compat: bool) -> Part:
        """Ends the stream that began with `first`."""
        door = _door_of(request)
        if door == "lmi" and b'"choices":' in first.data:  # It answers OpenAI's bodies too.
            door = "openai"
        body = self._body(door, tgi_compat)
        if not header(first.headers, b"content-type").startswith(b"text/event-stream"):
            return Part(body + b"\n")
        return Part(b"data: %s\n\n%s" % (body, b"data: [DONE]\n\n" if door == "openai" else b""))

    def _body(self, door: str, tgi_compat: bool) -> bytes:
        message, is_temporary = str(self), self.status == 503
        body: dict[str, object]
        if door == "triton":
            body = {"error": message}
        elif door == "lmi":
            kind = "overloaded" if is_temporary else "validation"
            body = {"error": message, "error_type": kind} if tgi_compat else {}
            kind = "ServiceUnavailableException" if is_temporary else "BadRequestException"
            body |= {"code": self.status, "type": kind, "message": message}
        else:
            kind = "server_error" if is_temporary else "invalid_request_error"
            body = {"error": {"message": message, "type": kind, "param": None, "code": None}}
        return json.dumps(body, separators=(",", ":")).encode()


def _door_of(request: Request) -> str:
    if request.path.startswith(b"/v2"):
        return "triton"
    is_lmi = request.path.startswith((b"/invocations", b"/predictions", b"/models/", b"/ping"))
    return "lmi" if is_lmi else "openai"
