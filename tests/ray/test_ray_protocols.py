"""Two replicas on a local Ray: the protocols, the guards, and what Ray exposes."""

import gzip
import ipaddress
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lmi_client
import openai
import pytest
import triton_clients as triton
from deployments import LONG, command_of, descendants, servers_under, wait_until_gone
from prometheus_client.parser import text_string_to_metric_families
from serving import REAL_MODEL, TIMEOUT, read_reply, wait_for

KEY = "a-key-that-must-stay-secret"
LIMIT = 200_000
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return tmp_path_factory.mktemp("trace") / "calls"


@pytest.fixture(scope="module")
def two(deploy, trace, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "server.yaml"
    config.write_text(
        f"\ufeffmax-body-bytes: {LIMIT}\r\nmax_total_body_bytes: {2 * LIMIT}\r\n"
        "allowed_hosts: [proxy.test]\r\nport: 1\r\ncors_origins: ['https://App.test/']\r\n"
    )
    strace = ["strace", "-Dfqq", "--seccomp-bpf", "--trace=bind,connect", "--signal=none"]
    return deploy("--replicas=2", "--config", config, api_key=KEY, wrapper=[*strace, "-o", trace])


@pytest.fixture
def client(two):
    with openai.OpenAI(base_url=two.url + "/v1", api_key=KEY, max_retries=0) as client:
        yield client


def test_the_openai_client_gets_what_one_server_gives(client, one_server):
    fields = {"messages": QUESTION, "max_tokens": 6, "temperature": 0.9, "seed": 3}
    expected = one_server.post("/v1/chat/completions", fields).json()["choices"][0]["message"]
    whole = client.chat.completions.create(model=REAL_MODEL, **fields)
    chunks = client.chat.completions.create(model=REAL_MODEL, stream=True, **fields)
    assert whole.choices[0].message.content == expected["content"] != ""
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected["content"]
    assert [model.id for model in client.models.list()] == [REAL_MODEL]
    with pytest.raises(openai.BadRequestError, match="top_p"):
        client.completions.create(model=REAL_MODEL, prompt="a", top_p=7)


def test_a_response_is_what_one_server_gives(client, one_server):
    fields = {"model": REAL_MODEL, "input": QUESTION, "max_output_tokens": 40, "temperature": 0}
    [expected] = one_server.post("/v1/responses", fields).json()["output"][0]["content"]
    assert client.responses.create(**fields).output_text == expected["text"]
    with client.responses.stream(**fields) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
    assert "".join(deltas) == expected["text"]


@pytest.mark.parametrize("packing", [None, "gzip", "deflate"])
def test_tritonclient_sends_binary_tensors(two, one_server, packing):
    # The logits make a reply of several parts.
    values = {"text_input": "One, two,", "max_tokens": 6, "return_generation_logits": True}
    options = {"request_compression_algorithm": packing, "response_compression_algorithm": packing}
    outputs = triton.http_infer(two, "ensemble", values, headers={**two.headers}, **options)
    expected = triton.http_infer(one_server, "ensemble", values)
    assert outputs["text_output"] == expected["text_output"]
    assert outputs["generation_logits"].nbytes > 1 << 20
    assert abs(outputs["generation_logits"] - expected["generation_logits"]).max() < 1e-2


def test_triton_and_lmi_stream(two, one_server):
    values = {"text_input": "One, two,", "max_tokens": 3, "stream": True}
    texts = [
        "".join(event["text_output"][0] for event in triton.events(each, "ensemble", values))
        for each in (two, one_server)
    ]
    assert texts[0] == texts[1] != ""
    expected = lmi_client.invoke(one_server, "One, two,", max_new_tokens=3)
    assert lmi_client.invoke(two, "One, two,", max_new_tokens=3) == expected
    lines = lmi_client.stream(two, "One, two,", max_new_tokens=3)
    assert [len(lines), lines[-1]["generated_text"]] == [3, expected["generated_text"]]


@pytest.mark.parametrize(
    "method, path, body",
    [
        ("GET", "/", None),
        ("HEAD", "/", None),
        ("GET", "/health", None),
        ("GET", "/ping", None),
        ("GET", "/tokenizer_info", None),
        ("GET", "/v2/health/ready", None),
        ("GET", "/v2/models/ensemble%2Fx/config", None),
        ("GET", "/v1/../version", None),
        ("GET", "/-/routes", None),
        ("PUT", "/v1/completions", b"{}"),
        ("POST", "/metrics", b"{}"),
        ("POST", "/v1/completions", b"\xff{"),
        ("POST", "/v1/explain?protocol=lmi", {"inputs": "a", "parameters": {"top_k": 4}}),
        ("POST", "/invocations", {"inputs": "a", "parameters": {"top_p": 7}}),
    ],
)
def test_statuses_headers_and_bodies_are_kept(two, one_server, method, path, body):
    def parts(server):
        reply = server.request(method, path, body)
        del reply.headers["Connection"]
        assert reply.headers["Vary"] == ("Origin" if server is two else None)
        del reply.headers["Vary"]
        return reply.status, {k.lower(): v for k, v in reply.headers.items()}, reply.body

    assert parts(two) == parts(one_server)


def test_load_is_spread_and_not_throttled(two):
    streams = [two.open_stream("/v1/completions", LONG) for _ in range(14)]
    two.wait_for_running(14)
    running = two.by_replica("requests_running")
    for stream in streams:
        stream.close()
    assert len(running) == 2 and sum(running.values()) == 14 and min(running.values()) >= 4
    two.wait_for_running(0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_is_cancelled(two, stream):
    before = two.total("requests_cancelled_total")
    with two.send("/v1/completions", LONG | {"stream": stream}):
        two.wait_for_running(1)
    two.wait_for_running(0)
    wait_for(lambda: two.total("requests_cancelled_total") == before + 1)


@pytest.mark.parametrize("route", ["infer", "generate", "generate_stream"])
def test_tritons_stop_finds_the_replica(two, route):
    body = {"id": route, "input_ids": [1, 2], "request_output_len": 4000, "end_id": -1}
    path = "/v2/models/tensorrt_llm/"
    with ThreadPoolExecutor(4) as pool:
        replies = []
        for count in range(1, 5):
            replies.append(pool.submit(two.post, path + "generate", body))
            two.wait_for_running(count)
        assert all(two.by_replica("requests_running").values())
        if route == "infer":
            options = {"request_id": route, "response_compression_algorithm": "gzip"}
            triton.http_infer(
                two, "tensorrt_llm", {"stop": True}, headers={**two.headers}, **options
            )
        else:
            stop = gzip.compress(json.dumps({"id": route, "stop": True}).encode())
            assert two.post(path + route, stop, {"Content-Encoding": "gzip"}).status == 200
        assert [each.result().json()["finish_reason"] for each in replies] == ["cancelled"] * 4


def test_metrics_hold_every_replica(two):
    families = list(text_string_to_metric_families(two.get("/metrics").body.decode()))
    assert len({family.name for family in families}) == len(families) > 10
    (capacity,) = [each for each in families if each.name == "tokendraw_cache_tokens_capacity"]
    assert len({sample.labels["replica"] for sample in capacity.samples}) == 2


@pytest.mark.parametrize("path", ["/v1/completions", "/v2/repository/index", "/invocations"])
def test_the_guards_hold(two, path):
    wrong = {"Authorization": "Bearer wrong"}
    assert two.post(path, {}, wrong).headers["WWW-Authenticate"] == "Bearer"
    assert two.post(path, {}, {"Host": "rebound.test"}).status == 403
    assert two.post(path, {}, {"Origin": "http://page.test"}).status == 403
    assert two.post(path, {}, {"Host": "proxy.test"}).status not in (401, 403)
    assert two.post(path, {}, {"Origin": two.url}).status not in (401, 403)
    assert two.get("/metrics", wrong).status == 401
    assert two.get("/health", wrong).status == 200
    with two.connect(two.post_head(path, LIMIT, wrong)) as sock:  # No body is waited for.
        assert read_reply(sock).status == 401


@pytest.mark.parametrize("path", ["/v1/completions", "/v2/repository/index", "/invocations"])
def test_a_long_body_is_refused_as_a_server_does_it(two, one_server, path):
    with one_server.connect(one_server.post_head(path, 1 << 30)) as sock:
        expected = read_reply(sock).body.replace(b"%d" % (16 << 20), b"%d" % LIMIT)
    promised = two.post_head(path, LIMIT + 1)
    chunked = promised.replace(b"Content-Length: %d" % (LIMIT + 1), b"Transfer-Encoding: chunked")
    for data in (promised, chunked + b"%x\r\n" % (LIMIT + 1) + b" " * (LIMIT + 1)):
        with two.connect(data) as sock:
            reply = read_reply(sock)
        assert (reply.status, reply.body) == (413, expected)


def test_a_listed_page_reads_the_replies_of_replicas_and_of_the_gateway(two):
    page = {"Origin": "https://app.test"}
    asking = page | {"Access-Control-Request-Method": "POST", "Authorization": ""}
    replies = [two.request("OPTIONS", "/v1/explain", None, asking), two.get("/metrics", page)]
    with two.connect(two.post_head("/v1/explain", LIMIT + 1, page)) as sock:
        replies.append(read_reply(sock))
    assert [reply.status for reply in replies] == [200, 200, 413]
    for reply in replies:
        assert reply.headers.get_all("Access-Control-Allow-Origin") == ["https://app.test"]
        assert reply.headers["Access-Control-Expose-Headers"] == "*"
    with two.connect(two.post_head("/v1/explain", LIMIT + 1, {"Origin": "http://a.test"})) as sock:
        assert "Access-Control-Allow-Origin" not in read_reply(sock).headers


def test_large_bodies_share_a_budget(two):
    def status():
        return two.post("/v1/explain", b"{}".ljust(LIMIT // 2)).status

    most = two.post_head("/v1/explain", LIMIT) + b" " * (LIMIT - 1)
    with two.connect(most), two.connect(most):
        wait_for(lambda: two.post("/v1/explain", {}).status == 200 and status() == 503)
    wait_for(lambda: status() == 200)


def ray_environment(two):
    variables = Path(f"/proc/{servers_under(two.process.pid)[0]}/environ").read_text()
    return dict(each.split("=", 1) for each in variables.split("\0") if each)


def ray_command(two):
    return next(c for c in map(command_of, descendants(two.process.pid)) if "raylet/raylet " in c)


def test_no_secret_is_on_a_command_line_or_in_a_log(two):
    folder = Path(re.search(r"--session_dir=(\S+)", ray_command(two))[1])
    assert folder.parents[1].stat().st_mode & 0o077 == 0
    texts = [two.log(), *map(command_of, [two.process.pid, *descendants(two.process.pid)])]
    texts += [path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file()]
    for secret in (KEY, ray_environment(two)["RAY_AUTH_TOKEN"], "The sea", "/v1/../version"):
        assert not any(secret in text for text in texts)


def test_rays_ports_need_its_token(two):
    address = re.search(r"--gcs-address=(\S+)", ray_command(two))[1]
    code = f"import ray; print(len(ray._raylet.GcsClient({address!r}).get_all_node_info()))"

    def ask(**env):
        command = [sys.executable, "-c", code]
        env |= os.environ | {"RAY_py_gcs_connect_timeout_s": "5"}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)

    token = ray_environment(two)["RAY_AUTH_TOKEN"]
    assert ask(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=token).stdout == "1\n"
    refused = ask(RAY_AUTH_MODE="disabled")
    assert refused.returncode != 0 and "AuthenticationError" in refused.stderr


def is_loopback(text):
    return ipaddress.ip_address(text.strip("[]").removeprefix("::ffff:")).is_loopback


def test_ray_stays_on_loopback_and_ends_with_the_command(two, trace):
    sockets = subprocess.check_output(["ss", "-Hlntu"], text=True).splitlines()
    assert len(sockets) > 8
    assert all(is_loopback(line.split()[4].rpartition(":")[0]) for line in sockets), sockets
    family = descendants(two.process.pid)
    assert not any("dashboard.py" in command_of(pid) for pid in family)
    folder = Path(re.search(r"--session_dir=(\S+)", ray_command(two))[1]).parents[1]

    two.stop()
    wait_until_gone(family)
    assert not folder.exists() and "Traceback" not in two.log()
    calls = re.findall(r'AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', trace.read_text())
    assert len(calls) > 20
    assert [(host, port) for port, host in calls if port == "53" or not is_loopback(host)] == []
    # The kernel's own count of packets, of any kind, that had nowhere to go.
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().split("\n")[:2])
    assert values[names.index("OutNoRoutes")] == "0"
