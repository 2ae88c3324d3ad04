"""The HTTP server's guards, limits and manners, on the scripted model."""

import json
import signal
import socket
from contextlib import ExitStack

import pytest
from serving import leaving_client, read_reply, wait_for

PATH = "/v1/completions"
HELLO = json.dumps({"prompt": "hello<say>"}).encode()
IN_ENGINE = ("requests_running", "requests_waiting")
LONG = {"prompt": "x", "n": 3, "max_tokens": 4000}
LONG_LMI = {"inputs": "x", "parameters": {"do_sample": True, "best_of": 3, "max_new_tokens": 4000}}
# Far more than the sockets' buffers hold.
HUGE_STREAM = {"prompt": "x", "max_tokens": 4000, "n": 2, "logprobs": 26, "stream": True}


def text_of(reply):
    assert reply.status == 200, reply.body
    return reply.json()["choices"][0]["text"]


def is_closed(sock):
    try:
        return sock.recv(1) == b""
    except ConnectionResetError:
        return True


def padded(size):
    return HELLO.ljust(size)


def assert_retry_later(reply, status):
    assert (reply.status, reply.headers["Retry-After"]) == (status, "1")
    assert reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:1", None, 200),
        ("[::1]:1", "http://[::1]:1", 200),
        ("LOCALHOST:1", "http://localhost:1", 200),
        ("proxy.test", "https://proxy.test", 200),
        ("127.0.0.1:1", "https://proxy.test", 200),
        ("localhost:1", "http://other.test", 403),
        ("localhost:1", "http://localhost:2", 403),
        ("localhost:1", "null", 403),
        ("other.test:1", None, 403),
        ("other.test:1", "http://other.test:1", 403),
        ("127.0.0.1.other.test", None, 403),
        ("localhost.other.test", None, 403),
    ],
)
def test_pages_of_other_sites_cannot_generate(scripted, host, origin, status):
    reply = scripted.post(PATH, HELLO, {"Host": host} | ({"Origin": origin} if origin else {}))
    assert reply.status == status
    assert "Access-Control-Allow-Origin" not in reply.headers


def test_the_key_guards_all_but_health_and_the_page(start_scripted):
    server = start_scripted(api_key="sesame")
    assert text_of(server.post(PATH, HELLO, {"Authorization": "bearer sesame"})) == "hello"
    for wrong in ("", "sesame", "Bearer", "Bearer sesam", "Bearer sesamesesame", "Basic sesame"):
        headers = {"Authorization": wrong}
        for path in (PATH, "/v1/chat/completions", "/v1/explain", "/tokenize", "/detokenize"):
            assert server.post(path, HELLO, headers).json()["error"]["code"] == "invalid_api_key"
        for path in ("/v1/models", "/metrics", "/version", "/nothing"):
            assert server.get(path, headers).status == 401
        assert server.get("/health", headers).status == 200
        assert server.get("/", headers).status == 200


def test_the_page_may_load_nothing_from_elsewhere(scripted):
    reply = scripted.get("/")
    assert reply.headers["Content-Type"].startswith("text/html")
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'self';")


def test_unknown_routes_and_methods(scripted):
    assert scripted.get("/nothing").status == 404
    reply = scripted.get(PATH)
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")
    with scripted.connect(b"HEAD /health HTTP/1.1\r\nConnection: close\r\n\r\n") as sock:
        answer = sock.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"\r\n\r\n")


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
        (b"GET /health HTTP/1.1\r\n" + b"X: y\r\n" * 6000 + b"\r\n", 431),
        (b"POST /tokenize HTTP/1.1\r\nContent-Length: 16777217\r\n\r\n", 413),
        (b"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1000001\r\n", 413),
    ],
    ids=lambda value: str(value)[:60],
)
def test_bad_http_is_refused_and_ends_the_connection(scripted, data, status):
    with scripted.connect(data) as sock:
        assert read_reply(sock).status == status
        assert is_closed(sock)


def test_a_client_that_sends_all_of_a_long_body_still_learns_the_limit(start_scripted):
    server = start_scripted(max_body_bytes=1000)
    assert text_of(server.post(PATH, padded(1000))) == "hello"
    assert "1000 bytes" in server.post(PATH, padded(8 << 20)).json()["error"]["message"]


def test_one_connection_serves_every_kind_of_reply(scripted):
    with scripted.connect() as sock:
        for body, status in [(b"{", 400), (b'{"prompt": "a<say>", "stream": true}', 200)] * 2:
            sock.sendall(scripted.post_head(PATH, len(body)) + body)
            assert read_reply(sock).status == status
        sock.sendall(b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        sock.sendall(b"".join(b"1\r\n%c\r\n" % byte for byte in HELLO) + b"0\r\n\r\n")
        assert text_of(read_reply(sock)) == "hello"


def test_a_request_sent_ahead_is_answered_in_turn(start_scripted):
    server = start_scripted()
    server.post("/test/pause")
    with server.send(PATH, HELLO) as sock:
        server.post("/test/wait_until_blocked")
        sock.sendall(b"GET /version HTTP/1.1\r\nConnection: close\r\n\r\n")
        server.post("/test/resume")
        answer = sock.makefile("rb").read()
    assert answer.index(b'"hello"') < answer.index(b'"version"')


@pytest.mark.parametrize("max_body_bytes", [400_000, 16 << 20])
def test_a_client_that_sends_far_ahead_is_still_seen_to_leave(start_scripted, max_body_bytes):
    server = start_scripted(max_body_bytes=max_body_bytes)
    body = HELLO.ljust(400_000)
    ahead = (server.post_head(PATH, len(body)) + body) * 25
    server.post("/test/pause")
    with server.send(PATH, LONG) as leaving, server.send(PATH, HELLO) as staying:
        wait_for(lambda: sum(map(server.metrics().get, IN_ENGINE)) == 2)
        leaving.sendall(ahead)
        leaving.close()
        server.wait_for_metrics(requests_cancelled_total=1)
        staying.sendall(ahead + b"GET /version HTTP/1.1\r\nConnection: close\r\n\r\n")
        server.post("/test/resume")
        answers = staying.makefile("rb").read()
    assert answers.count(b'"hello"') == (26 if len(ahead) < max_body_bytes else 1)
    assert answers.count(b"Connection: close") == 1


def test_a_stream_over_http_1_0_ends_with_its_connection(scripted):
    body = b'{"prompt": "a<say>", "stream": true}'
    head = scripted.post_head(PATH, len(body)).replace(b"1.1", b"1.0")
    with scripted.connect(head + body) as sock:
        reply = read_reply(sock)
    assert "Transfer-Encoding" not in reply.headers
    assert reply.events()[-1]["choices"][0]["finish_reason"] == "stop"


def test_expect_100_continue(scripted):
    expect = {"Expect": "100-continue"}
    with scripted.connect(scripted.post_head(PATH, len(HELLO), expect)) as sock:
        assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        sock.sendall(HELLO)
        assert text_of(read_reply(sock)) == "hello"
    with scripted.connect(scripted.post_head(PATH, 1 << 30, expect)) as sock:
        assert sock.recv(12) == b"HTTP/1.1 413"


def test_a_full_queue_is_429(start_scripted):
    server = start_scripted(max_batch_size=1, max_queue_size=1)
    server.post("/test/pause")
    with server.send(PATH, HELLO) as running:
        server.post("/test/wait_until_blocked")
        with server.send(PATH, HELLO) as waiting:
            server.wait_for_metrics(requests_waiting=1)
            assert_retry_later(server.post(PATH, {"prompt": "x", "stream": True}), 429)
            server.post("/test/resume")
            assert [text_of(read_reply(sock)) for sock in (running, waiting)] == ["hello"] * 2


def test_past_the_limit_of_connections_is_503(start_scripted):
    server = start_scripted(max_connections=2)
    expect = {"Expect": "100-continue"}
    with ExitStack() as stack:
        for _ in range(2):
            sock = stack.enter_context(server.connect(server.post_head(PATH, 100, expect)))
            assert sock.recv(100).startswith(b"HTTP/1.1 100")
        assert_retry_later(server.post(PATH, HELLO), 503)
        assert server.get("/health").status == 200
    wait_for(lambda: server.post(PATH, HELLO).status == 200)


def test_silent_connections_make_way_for_a_request(start_scripted):
    server = start_scripted(max_connections=2, client_timeout=3600)
    with server.connect() as oldest, server.connect(b"POST /v1"):
        wait_for(lambda: server.post(PATH, HELLO).status == 200)
        assert is_closed(oldest)


def test_large_bodies_share_a_bound_that_small_ones_pass(start_scripted):
    server = start_scripted(max_total_body_bytes=1_000_000)
    server.post("/test/pause")
    with server.send(PATH, padded(990_000)) as holder:
        server.post("/test/wait_until_blocked")
        assert_retry_later(server.post("/tokenize", padded(200_000)), 503)
        assert server.post("/tokenize", padded(60_000)).status == 200
        server.post("/test/resume")
        assert text_of(read_reply(holder)) == "hello"
    wait_for(lambda: server.post(PATH, padded(990_000)).status == 200)


def test_a_promised_length_holds_nothing(start_scripted):
    server = start_scripted(max_total_body_bytes=1_000_000)
    with server.connect(server.post_head(PATH, 990_000) + b"{"):
        assert text_of(server.post(PATH, padded(990_000))) == "hello"


def test_a_stream_is_served_among_large_bodies(start_scripted):
    server = start_scripted()
    large = json.dumps({"prompt": [[0]] * 500_000}).encode()
    with ExitStack() as stack:
        senders = [stack.enter_context(server.send(PATH, large)) for _ in range(4)]
        assert server.complete("a<say>", stream=True)[-1]["choices"][0]["finish_reason"] == "stop"
        assert [read_reply(sock).status for sock in senders] == [400] * 4


def test_slow_senders_are_dropped(start_scripted):
    server = start_scripted(client_timeout=2)
    starts = [b"", b"POST /v1/comp", server.post_head(PATH, 100) + b"{"]
    for sock in [server.connect(start) for start in starts]:
        with sock:
            assert is_closed(sock)


def test_a_slow_reader_holds_up_nobody_and_loses_nothing(start_scripted):
    server = start_scripted(client_timeout=3600)
    with server.send(PATH, HUGE_STREAM) as sock:
        server.wait_for_metrics(generated_tokens_total=8000)
        assert text_of(server.post(PATH, HELLO)) == "hello"
        assert sum(len(e["choices"][0]["text"]) for e in read_reply(sock).events()) == 8000


@pytest.mark.parametrize(
    ("stream", "limits"),
    [
        (True, {"client_timeout": 2}),
        (False, {"client_timeout": 3600, "max_total_body_bytes": 1000}),
    ],
)
def test_a_reader_that_never_reads_is_dropped(start_scripted, stream, limits):
    server = start_scripted(**limits)
    with server.send(PATH, HUGE_STREAM | {"stream": stream}):
        wait_for(lambda: 'replies_total{route="/v1/completions",status="499"}' in server.metrics())


@pytest.mark.parametrize(("path", "body"), [(PATH, LONG), ("/invocations", LONG_LMI)])
@pytest.mark.parametrize("when", ["queued", "streaming", "waiting"])
def test_a_client_that_leaves_is_cancelled(start_scripted, when, path, body):
    server = start_scripted(max_batch_size=1)
    with leaving_client(
        server, when, LONG["n"], lambda: server.send(path, body | {"stream": when == "streaming"})
    ) as sock:
        if when == "streaming":
            assert sock.recv(12) == b"HTTP/1.1 200"


def refuses_connections(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


def test_sigterm_lets_requests_finish(start_scripted):
    server = start_scripted(drain_timeout=3600)
    server.post("/test/pause")
    with (
        server.connect() as idle,
        server.send(PATH, {"prompt": "<slow>", "max_tokens": 100}) as whole,
        server.send(PATH, {"prompt": "<slow>", "max_tokens": 100, "stream": True}) as streamed,
    ):
        wait_for(lambda: sum(map(server.metrics().get, IN_ENGINE)) == 2)
        server.post("/test/resume")
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: refuses_connections(server))
        assert is_closed(idle)
        assert len(text_of(read_reply(whole))) == 100
        assert sum(len(e["choices"][0]["text"]) for e in read_reply(streamed).events()) == 100
    assert server.process.wait(60) == 0


@pytest.mark.parametrize("drain_timeout", [0, 3600])
def test_the_time_out_or_a_second_signal_ends_a_drain(start_scripted, drain_timeout):
    server = start_scripted(drain_timeout=drain_timeout)
    server.post("/test/pause")
    with server.send(PATH, LONG | {"stream": True}) as streamed:
        streamed.recv(1, socket.MSG_PEEK)
        with server.send(PATH, LONG) as whole:
            wait_for(lambda: sum(map(server.metrics().get, IN_ENGINE)) == 2)
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: refuses_connections(server))
            if drain_timeout:
                server.process.send_signal(signal.SIGINT)
            assert_retry_later(read_reply(whole), 503)
            assert "shut down" in read_reply(streamed).events()[-1]["error"]["message"]
    assert server.process.wait(60) == 0


def test_metrics_count_what_happened(start_scripted):
    server = start_scripted()
    server.complete("abc<say>", prediction={"type": "content", "content": "abc"})
    server.get("/private-words")
    server.wait_for_metrics(generated_tokens_total=4, requests_running=0)
    metrics = server.metrics()
    assert metrics['replies_total{route="/v1/completions",status="200"}'] == 1
    assert metrics['replies_total{route="other",status="404"}'] == 1
    assert metrics["time_to_first_token_seconds_count"] == 1
    assert metrics["time_per_token_seconds_count"] == 1
    assert metrics["draft_tokens_accepted_total"] > 0
    assert 0 < metrics["sampler_seconds_total"] < metrics["step_seconds_total"]
