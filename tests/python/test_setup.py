"""The scripts that set a checkout up and test it, over stand-ins for what they call."""

import hashlib
import http.server
import os
import re
import shutil
import signal
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest
import yaml
from serving import wait_for

ROOT = Path(__file__).parents[2]
PINNED = re.search("sha256=(.*)", (ROOT / "scripts/create-environment").read_text())[1]
BASICS = "bash cat chmod chrt dirname env flock mkdir mv nproc rm sed sha256sum sleep touch tr"
CHECKS = ["unit", "python", "ray", "install", "asan", "tsan", "aarch64", "cuda", "lint"]


class Checkout:
    """A copy of the scripts, on a machine that has only the basics and what a test adds."""

    def __init__(self, root):
        self.root = root
        self.log = root / "calls"
        for folder in ("scripts", ".ci", "docs/guide"):
            shutil.copytree(ROOT / folder, root / folder)
        (root / "bin").mkdir()
        self.log.touch()
        self.link(*BASICS.split())

    def link(self, *names):
        for name in names:
            (self.root / "bin" / name).symlink_to(shutil.which(name))

    def stand_in(self, path, body=""):
        """A program that notes its command line, then runs `body`."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'#!/bin/sh\necho "{file.name} $*" >>"{self.log}"\n{body}\n')
        file.chmod(0o755)
        return file

    def calls(self, name):
        return [line for line in self.log.read_text().splitlines() if line.split()[0] == name]

    def start(self, script, *arguments, **variables):
        return subprocess.Popen(
            [self.root / script, *arguments],
            env={"PATH": str(self.root / "bin"), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A run in the background inherits an ignored Ctrl-C, which bash cannot then trap.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *command, **variables):
        with self.start(*command, **variables) as process:
            said = process.stdout.read()
        return process.returncode, said

    def create_environment(self, **variables):
        prefix, file = self.root / ".env/build", ROOT / "environment.yml"
        return self.run("scripts/create-environment", prefix, file, **variables)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a checkout")


@pytest.fixture
def release(checkout):
    """A local copy of micromamba's release: its file, and the variable that points to it."""
    file = checkout.stand_in("site/micromamba")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        checkout.link("curl")
        url = f"http://127.0.0.1:{server.server_port}/micromamba"
        yield file, {"TOKENDRAW_MICROMAMBA_URL": url}
        server.shutdown()


def sha256(file):
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda", "MAMBA_EXE", "CONDA_EXE"])
def test_a_conda_that_is_there_installs_from_conda_forge_alone(checkout, release, name):
    program = checkout.stand_in(f"{'elsewhere' if name.isupper() else 'bin'}/{name}")
    assert checkout.create_environment(**{name: program}, **release[1]) == (0, "")
    (call,) = checkout.calls(name)
    options, packages = call.split(f" --prefix {checkout.root}/.env/build ")
    assert options.endswith("--override-channels -c conda-forge")
    wanted = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert packages.split() == wanted


def test_micromamba_is_downloaded_once(checkout, release):
    file, url = release
    script = checkout.root / "scripts/create-environment"
    script.write_text(script.read_text().replace(PINNED, sha256(file)))
    assert checkout.create_environment(**url)[0] == 0
    file.unlink()
    assert checkout.create_environment(**url) == (0, "")
    assert len(checkout.calls("micromamba")) == 2


@pytest.mark.parametrize("fault", ["SHA-256", "download failed"])
def test_a_bad_download_is_neither_run_nor_kept(checkout, release, fault):
    file, url = release
    if fault == "download failed":
        file.unlink()
    status, said = checkout.create_environment(**url)
    assert status == 1 and fault in said
    assert checkout.calls("micromamba") == []
    assert [path for path in (checkout.root / ".env").rglob("*") if path.is_file()] == []


def test_the_real_release_passes_the_check(checkout, release):
    file, url = release
    real = shutil.which("micromamba") or ROOT / ".env/micromamba/bin/micromamba"
    if not os.path.exists(real) or sha256(real) != PINNED:
        pytest.skip("this machine has no copy of the pinned release")
    shutil.copy(real, file)
    (checkout.root / "empty.yml").write_text("dependencies:\n  - --offline\n")
    command = "scripts/create-environment", checkout.root / "made", checkout.root / "empty.yml"
    assert checkout.run(*command, HOME=checkout.root, **url)[0] == 0
    assert (checkout.root / "made/conda-meta").is_dir()


@pytest.fixture
def debian(checkout):
    """For scripts/test: its long steps are stand-ins, and no package is installed."""
    for name in ("setup", "lint", "gpu-check", "loopback-only"):
        checkout.stand_in(f"scripts/{name}")
    for name in ("cmake", "ninja", "ctest"):
        checkout.stand_in(f".env/build/bin/{name}")
    checkout.stand_in(".env/test/bin/python")
    checkout.stand_in("bin/dpkg-query", "exit 1")
    checkout.stand_in("bin/apt-get")
    checkout.stand_in("bin/id", "echo 1000")
    checkout.stand_in("bin/sudo", "exit 1")
    return checkout


def outcomes(said):
    return dict(re.findall(r"^== (\S+) (passed|FAILED|was LEFT OUT)", said, re.M))


@pytest.mark.parametrize(("name", "body"), [("id", "echo 0"), ("sudo", 'shift; exec "$@"')])
def test_with_the_right_to_it_installs_what_is_missing_and_runs_all(debian, name, body):
    debian.stand_in(f"bin/{name}", body)
    debian.stand_in("bin/dpkg-query", 'case "$*" in *" git") echo installed ;; esac')
    status, said = debian.run(".ci/run")
    assert (status, outcomes(said)) == (0, dict.fromkeys(CHECKS, "passed")), said
    installed = set(" ".join(debian.calls("apt-get")).split())
    assert {"chromium", "g++", "libhwy-dev", "qemu-user"} <= installed and "git" not in installed
    assert "--ignore" not in " ".join(debian.calls("python"))


@pytest.mark.parametrize("has_apt", [True, False])
def test_without_the_right_it_runs_the_rest_and_names_what_it_left_out(debian, has_apt):
    if not has_apt:
        (debian.root / "bin/apt-get").unlink()
    debian.stand_in("scripts/loopback-only", "exit 1")
    status, said = debian.run("scripts/test")
    left_out = dict.fromkeys(["playground", "ray", "install"], "was LEFT OUT")
    assert (status, outcomes(said)) == (0, dict.fromkeys(CHECKS, "passed") | left_out), said
    assert "chromium" in said.splitlines()[-3] and "qemu-user" in said.splitlines()[-1]
    (pytest_call,) = debian.calls("python")
    assert (ROOT / pytest_call.split("--ignore ")[1]).is_dir()
    assert debian.calls("apt-get") == []


@pytest.mark.parametrize("command", [[".ci/run"], ["scripts/test", "install"]])
def test_leaving_out_fails_in_ci_and_where_nothing_would_run(debian, command):
    status, said = debian.run(*command)
    assert status == 1 and outcomes(said)["install"] == "was LEFT OUT"
    assert debian.calls("setup") == []


def test_a_failure_ends_its_check_and_fails_the_run_after_the_others(debian):
    debian.stand_in(".env/build/bin/ninja", 'case "$*" in *tsan*) echo a bad line; exit 1 ;; esac')
    status, said = debian.run("scripts/test", "tsan", "asan")
    assert (status, outcomes(said)) == (1, {"tsan": "FAILED", "asan": "passed"})
    assert said.count("a bad line") == 1
    assert ["tsan" in call for call in debian.calls("ctest")] == [False]


def test_a_later_check_compiles_during_an_earlier_one_and_stops_at_ctrl_c(debian):
    debian.stand_in(".env/build/bin/ninja", 'case "$*" in *asan*) touch ahead; sleep 600 ;; esac')
    debian.stand_in("scripts/lint", "trap 'exit 2' INT; touch earlier; while :; do sleep 0.1; done")
    with debian.start("scripts/test", "lint", "asan") as process:
        wait_for(lambda: all((debian.root / name).exists() for name in ("ahead", "earlier")))
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    subprocess.run(["flock", "--wait=60", debian.root / "build/asan/.lock", "true"], check=True)
