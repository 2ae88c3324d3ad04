"""--context-server: scripted servers that have their prompts read by another, or by a mock."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import lmi_client as lmi
import pytest
import triton_clients as triton
from handover_clients import KEY, counted, read_prompt, without_stamps
from serving import BOS, read_reply

PATH = "/v1/completions"
HELLO = {"prompt": "hello<say>", "max_tokens": 9}


@pytest.fixture
def start_pair(start_scripted):
    """A server that reads, and one that generates. `reading` has settings of the first alone."""

    def start(reading=None, **settings):
        settings = {"handover_key": KEY} | settings
        reader = start_scripted(**settings | (reading or {}))
        return reader, start_scripted(context_server=reader.url, **settings)

    return start


@pytest.fixture
def start_mock():
    """Answers every POST in the same way, and notes each in `seen`."""
    with ExitStack() as mocks:

        def start(status, headers, body):
            class Handler(BaseHTTPRequestHandler):
                def do_POST(self):
                    self.rfile.read(int(self.headers["Content-Length"]))
                    mock.seen.append((self.path, self.headers))
                    self.send_response(status)
                    for name, value in ({"Content-Length": len(body)} | headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            mock = mocks.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            mock.seen, mock.url = [], f"http://127.0.0.1:{mock.server_port}"
            threading.Thread(target=mock.serve_forever, args=[0.01]).start()
            mocks.callback(mock.shutdown)
            return mock

        yield start


def error_of(server, body=HELLO):
    reply = server.post(PATH, body | {"stream": True})
    return reply.status, reply.json()["error"]["message"]


def test_every_protocol_has_its_prompts_read_elsewhere(start_pair, triton_server):
    reader, writer = start_pair(api_key="secret")
    sampled = {"temperature": 0.9, "seed": 3, "max_tokens": 6}
    chat = {"messages": [{"role": "user", "content": "a chat"}], **sampled}
    calls = [
        lambda s: without_stamps(s.complete(["one", "two"], n=2, best_of=3, **sampled)),
        lambda s: without_stamps(s.complete("scored", echo=True, logprobs=2, **sampled)),
        lambda s: without_stamps(s.complete("", **sampled)),
        lambda s: without_stamps(s.complete("cut short", truncate_prompt_tokens=4, **sampled)),
        lambda s: without_stamps(s.post("/v1/chat/completions", chat).json()),
        lambda s: "".join(e["choices"][0]["text"] for e in s.complete("s", stream=True, **sampled)),
        lambda s: lmi.token_ids(s, "LMI's", **sampled),
        lambda s: triton.generate(s, "ensemble", {"text_input": "Triton's", **sampled}),
        lambda s: triton.generate(
            s, "ensemble", {"text_input": "ab<say>", "max_tokens": 4, "draft_input_ids": [97, 98]}
        ),
    ]
    for call in calls:
        assert call(writer) == call(triton_server)
    prompts = len(calls) + 1
    assert counted(writer, "read") == prompts
    assert counted(writer, "restored") + counted(writer, "reused") == counted(reader, "saved") > 30
    assert reader.metrics()["generated_tokens_total"] == 0
    assert "secret" not in reader.log() + writer.log()


def test_an_unseeded_request_gets_a_seed_that_repeats_it(start_pair, scripted):
    _, writer = start_pair()
    first, second = (writer.complete("abc", max_tokens=20) for _ in range(2))
    assert first["choices"] != second["choices"]
    assert (
        scripted.complete("abc", max_tokens=20, seed=first["seed"])["choices"] == first["choices"]
    )


def test_a_crowd_waits_its_turn_for_memory_and_for_the_cache(start_pair, scripted):
    tight = {"max_handover_bytes": 50_000, "cache_tokens": 300, "token_bytes": 200}
    _, writer = start_pair({"max_handover_bytes": 1 << 30}, **tight)

    def text(server, number):
        prompt = f"{number % 5} and then " * 8 + str(number)
        return server.complete(prompt, max_tokens=60, seed=number)["choices"]

    with ThreadPoolExecutor(30) as pool:
        texts = list(pool.map(text, [writer] * 30, range(30)))
    assert texts == [text(scripted, number) for number in range(30)]


def test_a_client_that_leaves_cancels_the_call(start_pair):
    reader, writer = start_pair()
    reader.post("/test/pause")
    with writer.send(PATH, HELLO):
        reader.post("/test/wait_until_blocked")
        assert writer.get("/health").status == 200
    reader.wait_for_metrics(requests_cancelled_total=1)
    writer.wait_for_metrics(requests_cancelled_total=1, requests_waiting=0)
    reader.post("/test/resume")
    assert writer.complete(**HELLO)["choices"][0]["text"] == "hello"


def test_a_context_server_may_be_down_and_come_back(start_scripted):
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind(("127.0.0.1", 0))
        port = placeholder.getsockname()[1]
        writer = start_scripted(handover_key=KEY, context_server=f"http://127.0.0.1:{port}/")
        status, message = error_of(writer)
        assert status == 503 and "context server" in message and str(port) not in message
        assert error_of(writer, HELLO | {"top_p": 2})[0] == 400
        for _ in range(2):
            with start_scripted(handover_key=KEY, port=port):
                assert writer.complete(**HELLO)["choices"][0]["text"] == "hello"


def test_a_context_server_that_is_busy_or_silent(start_pair):
    reader, writer = start_pair({"max_batch_size": 1, "max_queue_size": 0}, context_timeout=3)
    reader.post("/test/pause")
    with writer.send(PATH, HELLO) as first:
        reader.post("/test/wait_until_blocked")
        status, message = error_of(writer)
        assert status == 429 and "the queue is full" in message
        assert read_reply(first).status == 504
    reader.post("/test/resume")


@pytest.mark.parametrize(
    ("reading", "words"),
    [
        ({"handover_key": KEY.upper()}, "another hand-over key"),
        ({"handover_key": ""}, "disaggregated serving is off"),
        ({"weights": "other"}, "another model"),
        ({"token_bytes": 100_000}, "too long for a hand-over of this model"),
        ({"api_key": "other"}, "API key"),
    ],
)
def test_a_context_server_that_does_not_match(start_pair, reading, words):
    _, writer = start_pair(reading)
    status, message = error_of(writer)
    assert status == 502 and words in message
    reply = writer.post("/invocations", {"inputs": "hello"})
    assert (reply.status, reply.json()["type"]) == (502, "ServiceUnavailableException")


def test_a_relay_gets_no_redirect_followed_and_no_wrong_reply_believed(
    start_scripted, start_mock, monkeypatch
):
    elsewhere = start_mock(500, {}, b"")
    for variable in ("http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(variable, elsewhere.url)
    monkeypatch.setenv("no_proxy", "")
    values = {"input_ids": [BOS, *b"jello", 258], "max_tokens": 1}
    other = read_prompt(start_scripted(handover_key=KEY), values)
    head = {"Inference-Header-Content-Length": 2}
    for reply, expected, words in [
        ((307, {"Location": elsewhere.url}, b""), 502, "answered 307"),
        ((503, {}, b"<html>" * 10_000), 503, "answered 503"),
        ((200, {}, b"{}"), 502, "Inference-Header-Content-Length"),
        ((200, head, b"{}" + other), 502, "of another request"),
        ((200, head, b"{}" + other[:-1]), 502, "cut short"),
        ((200, head | {"Content-Length": 500}, b"{}"), 503, "no answer"),
        ((200, head, b"{}" * 20_000), 502, "too long"),
    ]:
        relay = start_mock(*reply)
        url = relay.url + "/under"
        with start_scripted(handover_key=KEY, api_key="secret", context_server=url) as writer:
            status, message = error_of(writer)
        assert status == expected and words in message, message
        [(path, headers)] = relay.seen
        assert path == "/under/v2/models/tensorrt_llm/infer"
        assert headers["Authorization"] == "Bearer secret"
        assert KEY not in json.dumps(headers.items())
    assert not elsewhere.seen
