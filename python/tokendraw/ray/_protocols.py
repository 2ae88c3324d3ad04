"""All that the gateway knows of the server's protocols. tests/ray compares it with a real server.

The server words every error that it can. ApiError is for when none can: no replica is ready, one
has died, or the gateway will not hold the body.
"""

import json
import re
import zlib

from tokendraw.ray._exchange import Headers, Part, Request, header, with_length
from tokendraw.ray._settings import Settings

_JSON_HEADERS = [(b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")]


def is_health_check(request: Request) -> bool:
    return re.fullmatch(rb"/health|/ping|/v2/.*/(live|ready)", request.path) is not None


def is_reply_to_stop(request: Request, reply: Part) -> bool:
    """Triton's `stop` names a request that any replica may hold. Only its reply has no outputs."""
    is_call = request.method == "POST" and request.path.startswith(b"/v2/models/tensorrt")
    if not is_call or reply.status != 200 or not reply.is_last:
        return False
    data = reply.data
    if header(reply.headers, b"content-encoding"):
        data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, 1 << 16)
    try:
        fields = json.loads(data[: 1 << 16].removeprefix(b"data: "))
    except ValueError:
        return False
    return {name for name in fields if fields[name]} <= {"id", "model_name", "model_version"}


def _cors_headers(request: Request, settings: Settings) -> Headers:
    if not settings.cors_origins:
        return []
    origin, listed = header(request.headers, b"origin"), settings.cors_origins.encode().split(b",")
    headers = [(b"vary", b"Origin")]
    if origin and (b"*" in listed or origin.lower() in listed):
        headers.append((b"access-control-allow-origin", origin))
        headers.append((b"access-control-expose-headers", b"*"))
    return headers


def _failed_lmi_line(tgi_compat: bool) -> dict[str, object]:
    logprob, special = ("logprob", "special") if tgi_compat else ("log_prob", "special_token")
    return {
        "token": {"id": -1, "text": "", logprob: -1, special: True},
        "generated_text": "",
        "details": {"finish_reason": "error", "generated_tokens": None, "inputs": None},
    }


def _compact(fields: dict[str, object]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def _failed_response(first: Part, latest: Part, message: str, error: dict[str, object]) -> bytes:
    """The two events that end a response. It is as it was created, so it has no output."""
    created = json.loads(first.data.split(b"\n", 2)[1].removeprefix(b"data: "))["response"]
    last_sent = json.loads(latest.data.rpartition(b"\ndata: ")[2])["sequence_number"]
    cause = {"code": "server_error", "message": message}
    events: dict[str, dict[str, object]] = {
        "error": {**cause, "param": None, **error},
        "response.failed": {"response": created | {"status": "failed", "error": cause}},
    }
    return b"".join(
        b"event: %s\ndata: %s\n\n"
        % (name.encode(), _compact({"type": name, "sequence_number": number, **fields}))
        for number, (name, fields) in enumerate(events.items(), last_sent + 1)
    )


class ApiError(Exception):
    """Its status is 503, or that of a body which is too long or too slow."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def as_part(self, request: Request, sent: tuple[Part, Part] | None, settings: Settings) -> Part:
        """A whole reply, or the end of a stream whose first and latest parts were `sent`."""
        first = sent[0] if sent else None
        path, message, is_temporary = request.path, str(self), self.status == 503
        is_lmi = path.startswith((b"/invocations", b"/predictions", b"/models/", b"/ping"))
        end_of_events = b""
        fields: dict[str, object]
        if path.startswith(b"/v2"):
            fields = {"error": message}
        elif is_lmi and not (first and b'"choices":' in first.data):  # LMI takes OpenAI's too.
            kind = "overloaded" if is_temporary else "validation"
            fields = _failed_lmi_line(settings.tgi_compat) if first else {}
            fields |= {"error": message, "error_type": kind} if settings.tgi_compat else {}
            kind = "ServiceUnavailableException" if is_temporary else "BadRequestException"
            fields |= {"code": self.status, "type": kind, "message": message}
        else:
            kind = "server_error" if is_temporary else "invalid_request_error"
            fields = {"error": {"message": message, "type": kind, "param": None, "code": None}}
            end_of_events = b"data: [DONE]\n\n"
            if sent and path == b"/v1/responses":
                return Part(_failed_response(*sent, message, fields))
        body = _compact(fields)

        if first is None:
            headers = with_length(_JSON_HEADERS + _cors_headers(request, settings), body)
            if is_temporary:
                headers.append((b"retry-after", b"1"))
            # Triton says that it is not ready with 400.
            is_readiness = path.startswith(b"/v2/") and path.endswith(b"/ready")
            return Part(body, True, 400 if is_readiness else self.status, headers)
        if header(first.headers, b"content-type").startswith(b"text/event-stream"):
            return Part(b"data: %s\n\n%s" % (body, end_of_events))
        return Part(body + b"\n")
