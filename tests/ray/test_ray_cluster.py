"""An existing cluster, whose replicas are on another node than the gateway."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import ExitStack
from http.client import IncompleteRead
from pathlib import Path

import openai
import pytest
import triton_clients as triton
import yaml
from deployments import (
    LONG,
    Deployment,
    command_of,
    descendants,
    servers_under,
    status_of,
    wait_for_all_but_agents,
    wait_until_gone,
)
from serving import REAL_MODEL, read_reply, wait_for

KEY = "a-key-for-the-cluster"
ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
}


class Cluster:
    def __init__(self):
        command = [sys.executable, Path(__file__).with_name("cluster.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = subprocess.Popen(command, env=os.environ | ENVIRONMENT, **pipes)
        self.address = self.process.stdout.readline().strip()

    def evaluate(self, expression):
        print(expression, file=self.process.stdin)
        return self.process.stdout.readline().strip()

    def servers(self):
        return servers_under(self.process.pid)


class Proxy(Deployment):
    """A route of Serve's own proxy."""

    def __init__(self, prefix, api_key):
        self.port, self.prefix = 8000, prefix
        self.headers = {"Authorization": f"Bearer {api_key}"}

    def request(self, method, path, *rest):
        return super().request(method, self.prefix + path, *rest)

    def post_head(self, path, *rest):
        return super().post_head(self.prefix + path, *rest)


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    yield cluster
    family = descendants(cluster.process.pid)
    cluster.process.stdin.close()
    wait_for_all_but_agents([cluster.process.pid, *family])


def test_the_command_shares_a_cluster(cluster, deploy, one_server):
    gateway = deploy("--address", cluster.address, "--threads=1", api_key=KEY, env=ENVIRONMENT)
    cluster.evaluate("deploy_another()")
    (server,) = cluster.servers()

    values = {"text_input": "One, two,", "max_tokens": 6, "return_generation_logits": True}
    outputs = triton.http_infer(gateway, "ensemble", values, headers={**gateway.headers})
    expected = triton.http_infer(one_server, "ensemble", values)
    assert abs(outputs["generation_logits"] - expected["generation_logits"]).max() < 1e-2
    assert gateway.get("/version", {"Authorization": "Bearer wrong"}).status == 401
    for stream in (False, True):
        with gateway.send("/v1/completions", LONG | {"stream": stream}):
            gateway.wait_for_running(1)
        gateway.wait_for_running(0)

    with gateway.open_stream("/v1/completions", LONG) as stream:
        # The bytes go through Ray: it is the actor that is connected to the server.
        lines = subprocess.check_output(["ss", "-Htnp"], text=True).splitlines()
        ports = {line.split()[3] for line in lines if f"pid={server}," in line}
        assert all("ray::" in line for line in lines if line.split()[4] in ports) and ports
        os.kill(status_of(server)[1], signal.SIGKILL)
        *_, error, done = stream.read().split(b"data: ")
    assert b"the replica stopped" in error and done == b"[DONE]\n\n"
    wait_until_gone([server])
    assert gateway.complete("The sea", max_tokens=1)["usage"]["completion_tokens"] == 1

    gateway.stop()
    assert cluster.evaluate("list(serve.status().applications)") == "['another']"
    assert Proxy("/another", "").get("/").body == b"still here"
    wait_for(lambda: not cluster.servers())


def test_a_bad_model_on_a_cluster_is_named_and_leaves_nothing(cluster):
    before = cluster.evaluate("list(serve.status().applications)")
    flags = ["./missing.gguf", "--port=0", "--address", cluster.address]
    command = [sys.executable, "-m", "tokendraw.ray", *flags]
    env = os.environ | ENVIRONMENT
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    last_line = done.stderr.splitlines()[-1]
    assert done.returncode != 0
    assert last_line.startswith("tokendraw: error: ") and "missing.gguf" in last_line
    assert cluster.evaluate("list(serve.status().applications)") == before


@pytest.fixture(scope="module")
def proxy(cluster, tmp_path_factory):
    arguments = {"model": REAL_MODEL, "max_replicas": 2, "target_requests": 1, "tgi_compat": True}
    application = {"name": "llm", "route_prefix": "/llm", "args": arguments}
    application |= {"import_path": "tokendraw.ray:build_app"}
    application |= {"runtime_env": {"env_vars": {"TOKENDRAW_API_KEY": KEY}}}
    config = tmp_path_factory.mktemp("serve") / "config.yaml"
    options = {"host": "127.0.0.1", "port": 8000}
    config.write_text(yaml.dump({"http_options": options, "applications": [application]}))
    serve = [Path(sys.executable).with_name("serve"), "run", "--non-blocking", "--address"]
    subprocess.run([*serve, cluster.address, config], env=os.environ | ENVIRONMENT, check=True)
    proxy = Proxy("/llm", KEY)
    wait_for(lambda: proxy.get("/health").status == 200)
    return proxy


def test_a_serve_config_keeps_the_protocols_and_guards(proxy):
    client = openai.OpenAI(base_url="http://127.0.0.1:8000/llm/v1", api_key=KEY, max_retries=0)
    fields = {"prompt": "The capital of France is", "max_tokens": 1, "temperature": 0}
    chunks = client.completions.create(model=REAL_MODEL, stream=True, **fields)
    assert "".join(chunk.choices[0].text for chunk in chunks) == " Paris"
    assert proxy.get("/version", {"Authorization": "Bearer wrong"}).status == 401
    assert proxy.get("/version", {"Host": "rebound.test"}).status == 403
    with proxy.connect(proxy.post_head("/invocations", 1 << 30)) as sock:
        reply = read_reply(sock)
    assert (reply.status, reply.json()["error_type"]) == (413, "validation")
    with proxy.send("/v1/completions", LONG):
        proxy.wait_for_running(1)
    proxy.wait_for_running(0)


def test_ray_adds_a_replica_under_load(proxy):
    assert len(proxy.by_replica("requests_running")) == 1
    with ExitStack() as streams:
        for _ in range(6):
            streams.enter_context(proxy.open_stream("/v1/completions", LONG))
        proxy.wait_for_replicas(2)
    proxy.wait_for_running(0)


def test_a_stream_breaks_when_the_ingress_dies(cluster, proxy):
    family = descendants(cluster.process.pid)
    (ingress,) = [pid for pid in family if "ServeReplica:llm:Ingress" in command_of(pid)]
    with proxy.open_stream("/v1/completions", LONG) as stream:
        os.kill(ingress, signal.SIGKILL)
        with pytest.raises(IncompleteRead):
            stream.read()
    wait_for(lambda: proxy.get("/health").status == 200)
    proxy.wait_for_running(0)
