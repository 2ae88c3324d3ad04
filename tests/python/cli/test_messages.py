"""Suggestions, --quiet, and progress in a pipe."""

import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from command_line import TIMEOUT
from mock_hub import NAME, MockHub
from tiny_checkpoints import save


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ("generate m p --temp 1", "--temp; did you mean --temperature?"),
        ("generate m p --n-predict 1", "did you mean --max-tokens?"),
        ("generate m p --topk=1", "did you mean --top-k?"),
        ("generate m p --no-ignore-eso", "did you mean --no-ignore-eos?"),
        ("generate m p --verbose", "unknown flag --verbose"),
        ("generate m p -t", "unknown flag -t"),
        ("generate m --prompt=p", "--prompt; PROMPT goes without a flag"),
        ("serve m --max-model-len 1", "did you mean --max-seq-len?"),
        ("chat m --color", "did you mean --probs?"),
        ("pull", "unknown command pull; `tokendraw --help` lists them"),
        ("run", "did you mean chat?"),
        ("gen", "did you mean generate?"),
        ("help", "did you mean --help?"),
    ],
)
def test_a_name_is_suggested_only_with_a_reason(program, arguments, ending):
    assert program.refusal(*arguments.split()).endswith(ending + "\n")


@pytest.mark.parametrize(
    ("field", "advice"), [("custom_id", ""), ("stop_sequences", "; did you mean stop?")]
)
def test_so_is_a_field(scripted, field, advice):
    reply = scripted.post("/v1/completions", {"prompt": "a", field: "1"})
    assert reply.json()["error"]["message"] == f"{field}: is not a known field{advice}"


@pytest.mark.parametrize(
    "command", ["parameters", "options", "explain", "serve --print-settings=all"]
)
def test_every_command_takes_quiet(program, command):
    assert program.run(*command.split(), "--quiet") == (program.run(*command.split())[0], "")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    save("tinyllama", folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("command", ["generate MODEL hi", "chat MODEL hi"])
def test_quiet_covers_the_hub_the_import_and_libllama(program, checkpoint, tmp_path, command):
    flags = ["--max-tokens=2", "--threads=1", "--chat-template={{ messages[0].content }}"]
    said = []
    for more in ([], ["--quiet"]):
        with MockHub(checkpoint) as hub:
            hub.stale_token = "stale"
            env = hub.environment(tmp_path / str(len(said))) | {"HF_TOKEN": "stale"}
            said.append(
                program.run(*command.replace("MODEL", NAME).split(), *flags, *more, env=env)
            )
    (answer, log), quiet = said
    assert quiet == (answer, "")
    assert all(word in log for word in ("rejected your token", "Downloading", "Importing"))
    assert len(set(log.splitlines())) == len(log.splitlines()) and "\r" not in log


def test_a_quiet_server_says_nothing(program, checkpoint, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["--port", port, "--threads=1", "--log-level=debug", "--quiet"]
    with MockHub(checkpoint) as hub:
        server = program.start("serve", NAME, *flags, env=hub.environment(tmp_path))
        try:
            while True:
                with (
                    suppress(ConnectionRefusedError),
                    closing(HTTPConnection("127.0.0.1", port)) as client,
                ):
                    client.request("GET", "/v1/models")
                    assert client.getresponse().status == 200
                    break
                assert server.poll() is None
                time.sleep(0.02)
        finally:
            server.terminate()
        assert server.communicate(timeout=TIMEOUT) == (b"", b"")
