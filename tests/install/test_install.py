"""Installs tokendraw as users do, outside the checkout. pip gets the last commit, not the tree."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD_ENV = ROOT / ".env/build"
MODEL = "distilbert/distilgpt2"
EQUAL_LOGITS_SEED_5 = ["2", "7", "4", "3", "6", "6", "3", "3"]
SAMPLE = """
import numpy as np, tokendraw as td
print(*td.sample(np.zeros((8, 8), np.float16), td.SamplingParams(temperature=1, seed=5), range(8)))
"""


def run(*command, cwd="/", **variables):
    env = {**os.environ, "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()), **variables}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def install_in_new_environment(python, folder, package):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", package, CXX="/usr/bin/g++")
    return folder / "bin/python"


def build_example(name, folder, *options):
    run(BUILD_ENV / "bin/cmake", "-S", ROOT / "examples" / name, "-B", folder, *options)
    run(BUILD_ENV / "bin/cmake", "--build", folder)


def test_pip_builds_the_sampler_with_the_system_compiler(tmp_path):
    python = install_in_new_environment("python3", tmp_path, f"git+file://{ROOT}")
    assert run(python, "-c", SAMPLE).split() == EQUAL_LOGITS_SEED_5
    (module,) = tmp_path.glob("lib/*/site-packages/tokendraw/_core*.so")
    assert module.with_name("_core.pyi").exists() and module.with_name("py.typed").exists()
    assert ".env" not in run("ldd", module)
    without_engine = "import tokendraw as td\ntry: td.LLM('x')\nexcept ImportError as e: print(e)"
    assert "scripts/wheel" in run(python, "-c", without_engine)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return run(ROOT / "scripts/wheel", tmp_path_factory.mktemp("dist")).splitlines()[-1]


@pytest.fixture(scope="module")
def python_with_wheel(wheel, tmp_path_factory):
    return install_in_new_environment(sys.executable, tmp_path_factory.mktemp("venv"), wheel)


def test_the_wheel_carries_its_libraries_and_runs_the_engine(python_with_wheel):
    python = python_with_wheel
    (package,) = python.parents[1].glob("lib/*/site-packages/tokendraw")
    for binary in [*package.glob("*.so"), *package.glob("tokendraw*")]:
        libraries = run("ldd", binary)
        assert (
            str(ROOT) not in libraries and ".env" not in libraries and "not found" not in libraries
        )
    assert run(python, "-c", SAMPLE).split() == EQUAL_LOGITS_SEED_5

    # The choice goes through the grammar worker.
    engine = f"""
import ssl, tokendraw as td
params = td.SamplingParams(guided_decoding={{"choice": ["yes"]}})
print(td.LLM({MODEL!r}, threads=1).generate("Say it. " * 30, params)[0].outputs[0].text)
assert "/.env/llama" not in (maps := open("/proc/self/maps").read())
assert "/.env/build/" not in maps and "libggml-cpu-x64" not in maps
"""
    assert run(python, "-c", engine) == "yes\n"
    assert "greedy" in run(python, "-m", "tokendraw", "explain")


@pytest.mark.parametrize(("processor", "kernels"), [("Nehalem", "sse42"), ("Haswell", "haswell")])
def test_the_wheel_picks_kernels_that_an_older_processor_has(python_with_wheel, processor, kernels):
    script = f"""
import re, tokendraw as td
llm = td.LLM({MODEL!r}, threads=1)
print(llm.generate("One, two, three,", td.SamplingParams(max_tokens=1))[0].outputs[0].text)
print(*set(re.findall(r"libggml-cpu-(\\w+)", open("/proc/self/maps").read())))
"""
    said = run("qemu-x86_64", "-cpu", processor, python_with_wheel, "-c", script)
    assert said.split() == ["four", kernels]


@pytest.mark.parametrize("steps", ["other(); ours()", "ours(); other()"])
@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_wheel_shares_a_process_with_another_libstdcxx(
    python_with_wheel, tmp_path, mode, steps
):
    (tmp_path / "other.cpp").write_text("""#include <sstream>
extern "C" int parse() { int n = 0; std::istringstream("42") >> n; return n; }
""")
    run("/usr/bin/g++", "-shared", "-fPIC", tmp_path / "other.cpp", "-o", tmp_path / "other.so")
    script = f"""
import ctypes
def other():
    assert ctypes.CDLL({str(tmp_path / "other.so")!r}, ctypes.{mode}).parse() == 42
def ours():
    import tokendraw as td
    params = td.SamplingParams(guided_decoding={{"choice": ["yes"]}})
    print(td.LLM({MODEL!r}, threads=1).generate("Say it.", params)[0].outputs[0].text)
{steps}
"""
    assert run(python_with_wheel, "-c", script) == "yes\n"


def test_the_ray_extra_brings_all_that_the_command_imports(wheel, tmp_path):
    python = install_in_new_environment(sys.executable, tmp_path / "venv", f"{wheel}[ray]")
    assert "--replicas" in run(python, "-m", "tokendraw.ray", "--help")


def test_add_subdirectory_needs_only_highway(tmp_path):
    build_example("subdirectory", tmp_path, "-DCMAKE_CXX_COMPILER=/usr/bin/g++")
    assert run(tmp_path / "subdirectory_example").split() == EQUAL_LOGITS_SEED_5
    assert "nlohmann_json_DIR" not in (tmp_path / "CMakeCache.txt").read_text()


def test_the_system_cmake_clones_a_highway_that_is_missing(tmp_path):
    # An empty repository stands in for Highway's, so the step after the clone is the one to fail.
    run("git", "init", tmp_path / "google/highway.git")
    (tmp_path / "config").write_text(f'[url "{tmp_path}/"]\ninsteadOf = https://github.com/\n')
    done = subprocess.run(
        ["/usr/bin/cmake", ROOT / "examples/subdirectory", "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON"],
        cwd=tmp_path,
        env={**os.environ, "GIT_CONFIG_GLOBAL": str(tmp_path / "config")},
        capture_output=True,
        text=True,
    )
    assert re.search("Failed to checkout tag: '[0-9a-f]{40}'", done.stdout + done.stderr)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run(BUILD_ENV / "bin/cmake", "--install", ROOT / "build/release", "--prefix", folder)
    return folder


def against(prefix):
    compiler = BUILD_ENV / "bin/x86_64-conda-linux-gnu-g++"
    return f"-DCMAKE_PREFIX_PATH={prefix};{BUILD_ENV}", f"-DCMAKE_CXX_COMPILER={compiler}"


def test_an_outside_project_links_the_engine(prefix, tmp_path):
    build_example("engine", tmp_path, *against(prefix))
    assert str(prefix).encode() in (tmp_path / "engine_example").read_bytes()  # Its worker's path.
    assert run(tmp_path / "engine_example", MODEL, "Year: ", "[0-9]{4}").strip().isdigit()


def test_a_llama_loop_draws_what_the_installed_program_does(prefix, tmp_path):
    from huggingface_hub import snapshot_download

    checkpoint = snapshot_download(MODEL, allow_patterns=["model.safetensors", "*.json"])
    flags = "--temperature 0.8 --top-p 0.9 --seed 7 --repetition-penalty 1.1 --max-tokens 24"
    command = prefix / "bin/tokendraw", "generate", checkpoint, "The sea", "--threads=1"
    text = run(*command, *flags.split(), HF_HOME=str(tmp_path / "home"))
    (gguf,) = (tmp_path / "home").rglob("*.gguf")
    build_example("llama_sampler", tmp_path / "build", *against(prefix))
    assert run(tmp_path / "build/llama_sampler", gguf, "The sea").strip() == text.strip() != ""
