"""These tests start Ray, so pytest runs itself again in a namespace that has only loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "build/release/python"
ISOLATED = "TOKENDRAW_LOOPBACK_ONLY"
sys.path.append(str(ROOT / "tests/python/support"))

from deployments import Deployment  # noqa: E402
from serving import REAL_MODEL, Server  # noqa: E402

SERVER_FLAGS = [REAL_MODEL, "--port=0", "--threads=1"]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    if ISOLATED in os.environ:
        return None
    download = ["generate", REAL_MODEL, "Hello", "--max-tokens=1", "--threads=1"]
    subprocess.run([PACKAGE / "tokendraw/tokendraw", *download], check=True, capture_output=True)
    ignored = ("RAY_", "TOKENDRAW_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    env = {k: v for k, v in os.environ.items() if not k.upper().startswith(ignored)}
    env |= {ISOLATED: "1", "HF_HUB_OFFLINE": "1", "PYTHONPATH": str(PACKAGE)}
    command = [sys.executable, "-m", "pytest", *config.invocation_params.args]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A killed Ray leaves its files.
        env["RAY_TMPDIR"] = folder
        return subprocess.call([ROOT / "scripts/loopback-only", *command], env=env)


@pytest.fixture(scope="session", autouse=True)
def loopback_only():
    assert ISOLATED in os.environ, "run these tests on their own: pytest tests/ray"
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    assert [line.split()[0] for line in links.splitlines()] == ["lo"]


@pytest.fixture(scope="session")
def start_one(tmp_path_factory):
    """Starts a bare server, which a deployment's replies are compared with."""
    command = [PACKAGE / "tokendraw/tokendraw", "serve", *SERVER_FLAGS]
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Server(command, tmp_path_factory.mktemp("one") / "log"))


@pytest.fixture(scope="session")
def one_server(start_one):
    return start_one()


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    """Starts `python -m tokendraw.ray`, until the module's last test."""

    def start(*flags, wrapper=(), **options):
        command = [*wrapper, sys.executable, "-m", "tokendraw.ray", *SERVER_FLAGS, *flags]
        log = tmp_path_factory.mktemp("deployment") / "log"
        return stack.enter_context(Deployment(command, log, **options))

    with ExitStack() as stack:
        yield start
