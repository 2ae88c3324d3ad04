"""Context replicas prefill, and the others generate. The gateway is public."""

import os
import signal
from pathlib import Path

import lmi_client
import pytest
import triton_clients as triton
from deployments import (
    LONG,
    command_of,
    descendants,
    servers_under,
    wait_for_all_but_agents,
    wait_until_gone,
)
from serving import wait_for

PROMPT = "Here is a list of the three best things about living by the sea:"
SCHEMA = {"type": "object", "properties": {"best": {"enum": ["air", "fish"]}}, "required": ["best"]}
REQUESTS = {
    "greedy": {"temperature": 0},
    "seeded": {"temperature": 0.9, "top_p": 0.9, "seed": 7, "n": 2},
    "guided": {"seed": 7, "response_format": {"type": "json", "schema": SCHEMA}},
    "beam": {"use_beam_search": True, "best_of": 3, "n": 2, "early_stopping": True},
}


@pytest.fixture(scope="module")
def split(deploy):
    return deploy(
        "--context-replicas=1", "--max-replicas=3", "--host=0.0.0.0", api_key="a-key-for-both-sides"
    )


def texts(reply):
    return [(choice["text"], choice["finish_reason"]) for choice in reply["choices"]]


@pytest.mark.parametrize("kind", REQUESTS)
def test_the_output_is_one_servers(split, one_server, kind):
    prompt = f"{kind}. {PROMPT}"
    read, made = (
        split.total(name) for name in ("prompt_tokens_read_total", "generated_tokens_total")
    )
    read_there = split.total("prompt_tokens_read_total", "Context")
    reply = split.complete(prompt, max_tokens=8, **REQUESTS[kind])
    assert texts(reply) == texts(one_server.complete(prompt, max_tokens=8, **REQUESTS[kind]))
    length = reply["usage"]["prompt_tokens"]
    assert split.total("prompt_tokens_read_total", "Context") - read_there >= length - 2 > 10
    assert split.total("prompt_tokens_read_total") - read <= 1
    assert split.total("generated_tokens_total") > made


def test_the_other_protocols_and_streams_are_split_too(split, one_server):
    before = split.total("prompt_tokens_saved_total", "Context")
    lines = lmi_client.stream(split, PROMPT, max_new_tokens=3)
    expected = lmi_client.invoke(one_server, PROMPT, max_new_tokens=3)["generated_text"]
    assert lines[-1]["generated_text"] == expected
    values = {"text_input": PROMPT, "max_tokens": 3}
    assert triton.generate(split, "ensemble", values)["text_output"] == [PROMPT + expected]
    assert split.total("prompt_tokens_saved_total", "Context") > before


def test_a_client_that_leaves_is_cancelled_in_the_context_replica(split):
    before = split.total("requests_cancelled_total", "Context")
    with split.send("/v1/completions", LONG | {"prompt": list(range(100, 3100))}):
        wait_for(lambda: split.total("requests_running", "Context") == 1)
    wait_for(lambda: split.total("requests_cancelled_total", "Context") == before + 1)


def test_off_loopback_any_host_will_do_but_not_any_origin(split):
    host = {"Host": "llm.test:80"}
    assert split.get("/version", host).status == 200
    assert split.get("/version", host | {"Origin": "http://llm.test:80"}).status == 200
    for origin in ("http://page.test", "http://localhost", "null"):
        assert split.get("/version", host | {"Origin": origin}).status == 403


def test_the_hand_over_key_is_made_and_kept_out_of_sight(split):
    keys = {
        variable
        for pid in servers_under(split.process.pid)
        for variable in Path(f"/proc/{pid}/environ").read_text().split("\0")
        if variable.startswith("TOKENDRAW_HANDOVER_KEY=")
    }
    (key,) = [variable.partition("=")[2] for variable in keys]
    assert len(key) == 64
    assert key not in split.log() + "".join(map(command_of, descendants(split.process.pid)))


def test_service_returns_after_a_context_server_dies(split):
    servers = servers_under(split.process.pid)
    (reader,) = [pid for pid in servers if "--context-server" not in command_of(pid)]
    assert command_of(reader).split()[-1] == f"--max-handover-bytes={3 << 30}"
    os.kill(reader, signal.SIGKILL)
    wait_until_gone([reader])
    assert split.complete(PROMPT, max_tokens=1)["usage"]["completion_tokens"] == 1


def test_no_server_or_replica_outlives_a_killed_command(split):
    family = descendants(split.process.pid)
    assert len(servers_under(split.process.pid)) == 2
    split.process.kill()
    wait_for_all_but_agents(family)
