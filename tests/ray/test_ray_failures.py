"""Servers, replicas and the command itself end while requests are open."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest
from deployments import (
    LONG,
    LONG_LMI,
    LONG_TRITON,
    descendants,
    servers_under,
    status_of,
    wait_until_gone,
)
from response_events import RESPONSES, events_of
from serving import REAL_MODEL, TIMEOUT, read_reply, wait_for

STOPPED = "the replica stopped before the answer was complete"
SHUT_DOWN = "the server shut down before the answer was complete"
STREAMS = [
    ("/v1/completions", LONG),
    (RESPONSES, {"input": "The sea", "max_output_tokens": LONG["max_tokens"], "ignore_eos": True}),
    ("/v2/models/ensemble/generate_stream", LONG_TRITON),
    ("/invocations", LONG_LMI),
    ("/invocations", LONG),
    (
        "/invocations",
        LONG_LMI | {"parameters": LONG_LMI["parameters"] | {"output_formatter": "sse"}},
    ),
]
WHOLE = [("/v2/models/ensemble/generate", LONG_TRITON), ("/invocations", LONG_LMI)]


@pytest.fixture(scope="module")
def two(deploy):
    return deploy("--replicas=2", "--max-connections=40", "--client-timeout=8", wrapper=["setsid"])


def ending_of_response(events):
    """Without what depends on how far it got."""
    created, *_, error, failed = events
    assert failed["response"]["id"] == created["response"]["id"]
    state = [failed["response"][key] for key in ("status", "error")]
    return [error | {"sequence_number": 0}, failed["type"], *state]


def endings(server, cut_off):
    """How a request of each kind ends when `cut_off` is called."""
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(server.send(p, body | {"stream": True})) for p, body in STREAMS
        ]
        sockets += [stack.enter_context(server.send(path, body)) for path, body in WHOLE]
        for sock in sockets[: len(STREAMS)]:
            assert sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        cut_off(len(sockets))
        replies = [read_reply(sock) for sock in sockets]
    results = []
    for reply in replies:
        if reply.body.startswith(b"event: "):
            results.append(ending_of_response(events_of(reply)))
            continue
        lines = [line for line in reply.body.decode().split("\n") if line]
        first_error = next(i for i, line in enumerate(lines) if "before the answer" in line)
        assert all(json.loads(line.removeprefix("data: ")) for line in lines[:first_error])
        results.append((reply.status, reply.headers["Retry-After"], lines[first_error:]))
    return results


@pytest.fixture(scope="module")
def servers_endings(start_one):
    """The errors of a bare server that is told twice to stop."""
    server = start_one()

    def cut_off(count):
        server.wait_for_metrics(requests_running=count)
        server.process.send_signal(signal.SIGINT)
        server.process.terminate()

    results = endings(server, cut_off)
    assert server.process.wait(TIMEOUT) == 0
    return results


@pytest.mark.parametrize("victim", ["server", "actor"])
def test_one_replica_ends_under_load(two, victim):
    client = openai.OpenAI(base_url=two.url + "/v1", api_key="none", max_retries=0)

    def complete(stream, tokens=48):
        fields = {"model": REAL_MODEL, "prompt": "The sea", "max_tokens": tokens, "stream": stream}
        try:
            reply = client.completions.create(**fields, extra_body={"ignore_eos": True})
            return (list(reply)[-1] if stream else reply).choices[0].finish_reason
        except openai.APIError as error:
            return error.body["message"]

    two.wait_for_replicas(2)
    server = servers_under(two.process.pid)[0]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(complete, [True, False, False, True] * 2)
        wait_for(lambda: min(two.by_replica("requests_running").values()) >= 2)
        os.kill(server if victim == "server" else status_of(server)[1], signal.SIGKILL)
        wait_until_gone([server])
        # The other replica takes what comes meanwhile.
        assert [complete(False, tokens=1) for _ in range(4)] == ["length"] * 4
        assert set(results) == {"length", STOPPED}
    two.wait_for_replicas(2)
    assert len(servers_under(two.process.pid)) == 2


def test_each_protocol_words_the_loss_in_its_own_shape(two, servers_endings):
    def cut_off(count):
        two.wait_for_running(count)
        for server in servers_under(two.process.pid):
            os.kill(server, signal.SIGKILL)

    expected = json.dumps(servers_endings).replace(SHUT_DOWN, STOPPED)
    assert json.dumps(endings(two, cut_off)) == expected
    assert two.complete("The sea", max_tokens=1)["usage"]["completion_tokens"] == 1  # It waits.


def test_silent_clients_keep_nobody_out(two):
    with ExitStack() as stack:
        silent = [stack.enter_context(two.connect(b"GET /hea")) for _ in range(50)]
        slow = stack.enter_context(two.connect(two.post_head("/v1/completions", 10)))
        assert two.get("/version").status == 200
        assert read_reply(slow).status == 408
        with pytest.raises(ConnectionError):
            read_reply(silent[-1])


def test_a_signal_drains_and_a_second_ends_the_rest(two, servers_endings):
    family = descendants(two.process.pid)

    def cut_off(count):
        two.wait_for_running(count)
        with two.open_stream("/v1/completions", LONG | {"max_tokens": 8}) as short:
            os.killpg(two.process.pid, signal.SIGINT)  # As Ctrl-C does.
            *_, last, done = short.read().split(b"data: ")
        assert b'"finish_reason":"length"' in last and done == b"[DONE]\n\n"
        two.process.terminate()

    assert endings(two, cut_off) == servers_endings
    assert two.process.wait(TIMEOUT) == 0
    wait_until_gone(family)
