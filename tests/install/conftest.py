import sys

import pytest
from installing import ROOT, URL, Environment, run, system_build


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    """pip gets the last commit, not the tree."""
    return Environment(tmp_path_factory.mktemp("venv"), f"tokendraw[llm] @ {URL}")


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    variables = system_build(ROOT)
    hook = ROOT / "tests/install/two_kernels.cmake"
    variables["CMAKE_ARGS"] += f" -DCMAKE_PROJECT_llama_cpp_INCLUDE={hook}"
    return run(ROOT / "scripts/wheel", folder, PYTHON=sys.executable, **variables).strip()


@pytest.fixture(scope="session")
def from_wheel(wheel, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("venv"), f"{wheel}[llm]", sys.executable)
