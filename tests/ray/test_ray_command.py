"""Mistakes, which are reported before Ray starts."""

import re
import socket
import subprocess
import sys

import pytest
from serving import REAL_MODEL, TIMEOUT
from tokendraw._llm_extra import program_path
from tokendraw.ray import build_app
from tokendraw.ray.__main__ import run
from tokendraw.ray._process import ServerProcess, StartError
from tokendraw.ray._settings import SettingsError, flag_of, read_settings


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)


def test_the_command_names_a_bad_flag():
    done = python("-m", "tokendraw.ray", REAL_MODEL, "--port=0", "--dtyp", "q8_0")
    message = "tokendraw: error: unknown flag --dtyp; did you mean --dtype?\n"
    assert (done.returncode, done.stderr) == (2, message)


def test_a_missing_extra_is_named():
    done = python("-S", "-m", "tokendraw.ray")  # Without site-packages.
    message = "tokendraw.ray needs Ray, and ray is missing: install tokendraw[ray]\n"
    assert (done.returncode, done.stderr) == (1, message)


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("tokendraw._core.__file__", str(tmp_path / "_core.so"))
    with pytest.raises(SystemExit, match="without its program"):
        run(read_settings([REAL_MODEL]))


@pytest.mark.parametrize(
    "flags, config, cause",
    [
        ([], None, "MODEL: is missing"),
        (["./missing.gguf"], None, "missing.gguf"),
        ([REAL_MODEL, "--replicas=0"], None, "--replicas: must be a whole number from 1"),
        ([REAL_MODEL, "--replicas=3", "--max_replicas=2"], None, "at least --replicas"),
        ([REAL_MODEL, "--api_key", "secret"], None, "set TOKENDRAW_API_KEY"),
        ([REAL_MODEL, "--address=ray://head:10001"], None, "on a node of the cluster"),
        ([REAL_MODEL, "--max-body-bytes=0"], None, "max.body.bytes"),
        ([REAL_MODEL, "--print-settings=all"], None, "--print-settings: is for"),
        ([REAL_MODEL], "print_settings: all", "server.yaml, line 1: unknown key"),
        ([REAL_MODEL, "--config=missing.yaml"], None, "missing.yaml"),
        ([REAL_MODEL], "grpc_port: 8001", "only HTTP"),
        ([REAL_MODEL], "\nmax_batch: 4", "server.yaml, line 2: unknown key"),
        ([REAL_MODEL], "api_key:", "server.yaml, line 1: api_key"),
        ([REAL_MODEL], "api_key: [secret", "server.yaml, line 1"),
    ],
)
def test_a_mistake_is_named(flags, config, cause, tmp_path):
    if config:
        (tmp_path / "server.yaml").write_text(config)
        flags = [*flags, "--config", str(tmp_path / "server.yaml")]
    with pytest.raises((SettingsError, StartError), match=cause) as caught:
        run(read_settings([*flags, "--port=0"]))
    assert "secret" not in str(caught.value)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(StartError, match="in use"):
        run(read_settings([REAL_MODEL, f"--port={taken.getsockname()[1]}"]))


def test_the_builder_leaves_the_port_to_serve():
    with pytest.raises(SettingsError, match="port: is Serve's"):
        build_app({"model": REAL_MODEL, "port": 9000})


def test_a_mapping_in_a_serve_config_is_json(monkeypatch):
    bound = []
    monkeypatch.setattr(
        "tokendraw.ray._application.bind_replicas", lambda one: bound.append(one) or []
    )
    build_app({"model": REAL_MODEL, "chat_template_kwargs": {"enable_thinking": False}})
    assert '--chat-template-kwargs={"enable_thinking": false}' in bound[0].server_arguments


def test_a_quiet_replica_still_tells_its_port(capfd):
    server = ServerProcess(read_settings([REAL_MODEL, "--quiet"]), ["--threads=1"])
    try:
        assert server.ready.result(TIMEOUT) > 0
    finally:
        server.kill()
    assert capfd.readouterr().err == ""


def test_the_limits_default_as_the_servers_do():
    text = subprocess.check_output([program_path(), "serve", "--help"], text=True)
    settings = read_settings([REAL_MODEL])
    limits = ["max_connections", "max_body_bytes", "max_total_body_bytes", "max_handover_bytes"]
    for name in [*limits, "client_timeout", "drain_timeout", "port"]:
        default = re.search(rf"{flag_of(name)} .*?\(default:\s+(\d+)\)", text, re.S)[1]
        assert getattr(settings, name) == int(default)
