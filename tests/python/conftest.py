import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from command_line import Program
from guide_probe import SMALL_VOCABULARY, open_probe
from model_probe import Probe
from serving import REAL_MODEL, TOOL_MODEL, TOOLS_TEMPLATE, Server

ROOT = Path(__file__).resolve().parents[2]
SERVER_VARIABLES = ("TOKENDRAW_API_KEY", "TOKENDRAW_CONTEXT_SERVER")


@pytest.fixture(scope="session")
def bin_dir():
    """The folder of the built program and the test probes."""
    return Path(os.environ.get("TOKENDRAW_BIN_DIR", ROOT / "build/release/bin"))


def launch_scripted(bin_dir, folders, **settings):
    # Under the server's own template, markers in a message steer the model.
    settings.setdefault("special_tokens_in_messages", int("chat_template" not in settings))
    command = [bin_dir / "scripted_server", *(f"{k}={v}" for k, v in settings.items())]
    return Server(command, folders.mktemp("server") / "log", settings.get("api_key"))


def launch_serve(bin_dir, folders, *arguments, api_key=None):
    command = [bin_dir / "tokendraw", "serve", "--threads", "1", *arguments, "--port", "0"]
    env = {name: value for name, value in os.environ.items() if name not in SERVER_VARIABLES}
    if api_key:
        env["TOKENDRAW_API_KEY"] = api_key
    return Server(command, folders.mktemp("server") / "log", api_key, env)


@pytest.fixture(scope="session")
def real_server(bin_dir, tmp_path_factory):
    """`tokendraw serve` on SmolLM2, shared by all tests."""
    with launch_serve(bin_dir, tmp_path_factory, REAL_MODEL) as server:
        yield server


@pytest.fixture(scope="session")
def scripted(bin_dir, tmp_path_factory):
    """The scripted server, shared by the tests that neither pause it nor count on its totals."""
    with launch_scripted(bin_dir, tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="session")
def tool_server(bin_dir, tmp_path_factory):
    """`tokendraw serve` on a model that was trained to call tools, shared by all tests."""
    with launch_serve(bin_dir, tmp_path_factory, TOOL_MODEL) as server:
        yield server


@pytest.fixture(scope="session")
def scripted_tools(bin_dir, tmp_path_factory):
    """As `scripted`, with tools and reasoning. Its model says the text of the last message."""
    with launch_scripted(bin_dir, tmp_path_factory, chat_template=TOOLS_TEMPLATE) as server:
        yield server


@pytest.fixture(scope="session")
def triton_server(bin_dir, tmp_path_factory):
    """As `scripted`, with a gRPC port too."""
    with launch_scripted(bin_dir, tmp_path_factory, grpc_port=0) as server:
        yield server


@pytest.fixture
def start_server(bin_dir, tmp_path_factory):
    """Starts `tokendraw serve` with the arguments given, for one test."""
    with ExitStack() as servers:
        yield lambda *arguments, **key: servers.enter_context(
            launch_serve(bin_dir, tmp_path_factory, *arguments, **key)
        )


@pytest.fixture
def start_scripted(bin_dir, tmp_path_factory):
    """Starts a scripted server with the settings given, for one test."""
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(
            launch_scripted(bin_dir, tmp_path_factory, **settings)
        )


@pytest.fixture(scope="session")
def program(bin_dir):
    return Program(bin_dir / "tokendraw")


@pytest.fixture(scope="session")
def scripted_program(bin_dir):
    return Program(bin_dir / "scripted_tokendraw")


@pytest.fixture
def load_model(bin_dir, tmp_path):
    """Starts a model probe. Its imports go to tmp_path / "home", unless `home` is None."""
    probes = []

    def start(model, home=tmp_path / "home", **options):
        probes.append(Probe(bin_dir, model, home, **options))
        return probes[-1]

    yield start
    for probe in probes:
        probe.close()


@pytest.fixture(scope="module")
def ask(bin_dir):
    """The guide probe, over a small vocabulary."""
    with open_probe(bin_dir, SMALL_VOCABULARY) as ask:
        yield ask
