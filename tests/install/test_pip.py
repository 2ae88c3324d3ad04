"""pip builds tokendraw with the system's compiler and Debian's packages."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from installing import (
    EQUAL_LOGITS_SEED_5,
    ROOT,
    SAMPLE,
    URL,
    Environment,
    failure,
    run,
    system_build,
)

LOAD = "import tokendraw as td; td.LLM('x')"


def check_is_the_sampler_alone(environment):
    assert environment.packages() == {"numpy", "tokendraw"}
    assert environment.script(SAMPLE).split() == EQUAL_LOGITS_SEED_5
    assert re.search(r"ImportError: .*tokendraw\[llm]", failure(environment.python, "-c", LOAD))
    assert re.fullmatch(r".*tokendraw\[llm].*\n", failure(environment.command, "--help"))


def copy_of(environment, folder):
    """Gives a test an environment that it may change."""
    copy = Environment(folder, "pip")
    shutil.copytree(environment.site, copy.site, dirs_exist_ok=True)
    launcher = environment.command.read_text().replace(str(environment.python), str(copy.python))
    copy.command.write_text(launcher)
    copy.command.chmod(0o755)
    return copy


def test_the_plain_name_gives_the_sampler_alone(tmp_path):
    environment = Environment(tmp_path, f"git+file://{ROOT}")
    check_is_the_sampler_alone(environment)
    (module,) = environment.site.glob("tokendraw/_core*.so")
    assert module.with_name("_core.pyi").exists() and module.with_name("py.typed").exists()
    assert ".env" not in run("ldd", module)


def test_the_extra_comes_from_the_same_commit(from_git):
    assert from_git.packages() == {"numpy", "tokendraw", "tokendraw-llm"}
    frozen = run(from_git.pip, "freeze")
    commit = re.search("tokendraw @ .*@([0-9a-f]{40})", frozen)[1]
    assert f"tokendraw-llm @ {URL}@{commit}#subdirectory=python/llm" in frozen


def test_libllama_is_compiled_for_this_processor(from_git):
    flags = Path("/proc/cpuinfo").read_text().split()
    (library,) = from_git.site.glob("tokendraw_llm/lib/libggml-cpu*")
    for name, flag in ("avx2", "avx2"), ("avx512", "avx512f"), ("avx_vnni", "avx_vnni"):
        script = f"import ctypes; print(ctypes.CDLL({str(library)!r}).ggml_cpu_has_{name}())"
        assert int(from_git.script(script)) == (flag in flags)


def test_uninstalling_leaves_the_sampler_and_then_nothing(from_git, tmp_path):
    environment = copy_of(from_git, tmp_path)
    assert "greedy" in run(environment.command, "explain")
    run(environment.pip, "uninstall", "--yes", "tokendraw-llm")
    check_is_the_sampler_alone(environment)
    run(environment.pip, "uninstall", "--yes", "tokendraw")
    assert not list(tmp_path.rglob("*tokendraw*"))


def test_an_engine_from_other_sources_is_refused(from_git, tmp_path):
    environment = copy_of(from_git, tmp_path)
    (environment.site / "tokendraw_llm/sources.sha256").write_text("0" * 64)
    assert "pip install --force-reinstall" in failure(environment.python, "-c", LOAD)
    assert "different sources" in failure(environment.python, "-m", "tokendraw", "--version")


def named_packages(text):
    return set(re.search(r"sudo apt-get install (.*)", text.replace("\\\n", ""))[1].split())


def test_missing_packages_are_named_and_are_those_of_the_docs(tmp_path):
    (tmp_path / "empty").mkdir()
    hide_headers = (
        f"-DCMAKE_FIND_ROOT_PATH={tmp_path}/empty -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"
    )
    command = sys.executable, "-m", "pip", "wheel", ROOT / "python/llm", "--wheel-dir", tmp_path
    variables = system_build(ROOT) | {"CMAKE_ARGS": hide_headers}
    said = failure(*command, f"-Cbuild-dir={tmp_path}/build", **variables)
    documented = named_packages((ROOT / "docs/guide/getting-started.md").read_text())
    # pip gets cmake and ninja if they are missing, and the build gets Highway.
    others = {"cmake", "g++", "git", "libhwy-dev", "ninja-build", "python3-venv"}
    assert named_packages(said) == documented - others


@pytest.mark.parametrize(
    ("folder", "origin", "is_from_origin"),
    [
        ("pip-install-a/tokendraw_b", "https://example.com/tokendraw.git", True),
        ("pip-req-build-a", "ssh://git@example.com/tokendraw.git", True),
        ("pip-req-build-a", "https://secret@example.com/tokendraw.git", False),
        ("pip-req-build-a", "https://me:secret@example.com/tokendraw.git", False),
        ("my clone", "https://example.com/tokendraw.git", False),
    ],
)
def test_the_extra_names_a_source_that_lasts_and_no_token(tmp_path, folder, origin, is_from_origin):
    clone = tmp_path / folder
    shutil.copytree(ROOT / "python/llm", clone / "python/llm")
    git = "git", "-C", clone, "-c", "user.name=a", "-c", "user.email=a@example.com"
    for step in ("init", f"remote add origin {origin}", "commit --allow-empty -m a"):
        run(*git, *step.split(), GIT_CONFIG_GLOBAL=os.devnull)
    script = "import requirement; print(requirement.source_url())"
    url = run(sys.executable, "-c", script, PYTHONPATH=str(clone / "python/llm")).strip()
    pinned = f"git+{origin}@{run(*git, 'rev-parse', 'HEAD').strip()}#subdirectory=python/llm"
    assert url == (pinned if is_from_origin else (clone / "python/llm").as_uri())
