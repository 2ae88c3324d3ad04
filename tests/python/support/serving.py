"""Starts a server on loopback and talks to it, for the tests of every protocol.

The scripted server's ids 0 to 255 are bytes, and the markers below follow. Its model looks at the
prompt:

    TEXT<say>   repeats TEXT, then EOS; the chat template puts <say> after the last message
    <two>...    logits 2 and 1.5 for ids 0 and 1, and -inf for the rest
    <nan>...    letters, and NaN once the sequence has five tokens
    <slow>...   letters, at 5 ms each
    #...        a, b, c or EOS, by all that came before
    @...        the text of the last message, under TOOLS_TEMPLATE; or what a guide forces
    any other   letters that depend on all that came before, and never EOS

An image reads as "[", its pixels' red values as bytes, and "]".
"""

import http.client
import json
import re
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

BOS, EOS, SAY, TWO, NAN, SLOW = range(256, 262)
SCRIPTED_VOCAB_SIZE = 262
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL_MODEL = "ibm-granite/granite-4.0-350m"
TOOLS_TEMPLATE = (Path(__file__).parent / "scripted_tools.jinja").read_text()
TIMEOUT = 120


def said_call(name, arguments):
    """A call as a model writes it under TOOLS_TEMPLATE."""
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


def wait_for(condition, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def strict_json(text):
    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    def json(self):
        return strict_json(self.body)

    def events(self):
        """The objects of a stream that ends as OpenAI's do."""
        assert self.headers["Content-Type"].startswith("text/event-stream"), self.body
        *events, done, rest = self.body.decode().split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        assert all(event.startswith("data: ") for event in events)
        return [strict_json(event.removeprefix("data: ")) for event in events]


def encode_body(body):
    return body if body is None or isinstance(body, bytes) else json.dumps(body).encode()


def read_reply(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return Reply.of(response)


@contextmanager
def leaving_client(server, when, sequences, connect):
    """Has the client that `connect` opens leave a scripted server that runs one request at a time.

    It leaves when the block ends, "queued" or in its second step, and must then be cancelled.
    """
    server.post("/test/pause")
    with ExitStack() as others:
        if when == "queued":
            others.enter_context(server.send("/v1/completions", {"prompt": "y", "max_tokens": 3}))
            server.post("/test/wait_until_blocked")
        with connect() as client:
            if when == "queued":
                server.wait_for_metrics(requests_waiting=1)
            else:
                server.post("/test/step")
                server.post("/test/wait_until_blocked")
            yield client
            before = server.metrics()["generated_tokens_total"]
        server.wait_for_metrics(requests_cancelled_total=1)
        server.post("/test/resume")
        server.wait_for_metrics(requests_running=0, requests_waiting=0, cache_tokens_held=0)
    more = server.metrics()["generated_tokens_total"] - before
    assert more == 3 if when == "queued" else more <= 2 * sequences


class Server:
    """A running server process. `command` must make it take a free port."""

    def __init__(self, command, log_path, api_key=None, env=None):
        self.log_path = log_path
        self.headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        try:
            # The first start of a real model may have to download and import it.
            self.port = int(wait_for(self._announced_port, timeout=900)[1])
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def _announced_port(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"serving .*at http://127\.0\.0\.1:(\d+)\s", self.log())

    @property
    def grpc_address(self):
        return re.search(r"gRPC at (\S+)", self.log())[1]

    def log(self):
        return self.log_path.read_text(errors="replace")

    def stop(self):
        """Asks for a drain, and requires a clean exit."""
        self.process.terminate()
        try:
            assert self.process.wait(TIMEOUT) == 0, self.log()
        finally:
            self.process.kill()

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    def request(self, method, path, body=None, headers=None):
        connection = self.connection()
        try:
            connection.request(method, path, encode_body(body), self.headers | (headers or {}))
            return Reply.of(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def complete(self, prompt, **fields):
        reply = self.post("/v1/completions", {"prompt": prompt, **fields})
        assert reply.status == 200, reply.body
        return reply.events() if fields.get("stream") else reply.json()

    def connect(self, data=b""):
        """A plain socket that has sent `data`."""
        sock = socket.create_connection(("127.0.0.1", self.port), timeout=TIMEOUT)
        sock.sendall(data)
        return sock

    def post_head(self, path, length, headers=None):
        fields = {"Host": "localhost", "Content-Length": length, **self.headers, **(headers or {})}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode()

    def send(self, path, body):
        """Posts, and returns the socket with the reply unread."""
        data = encode_body(body)
        return self.connect(self.post_head(path, len(data)) + data)

    def metrics(self):
        lines = self.get("/metrics").body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("tokendraw_"): float(value) for name, value in samples}

    def wait_for_metrics(self, **expected):
        wait_for(lambda: expected.items() <= self.metrics().items())

    def resident_megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024
