"""Other CMake projects use tokendraw: as a subdirectory, and installed."""

import os
import re
import subprocess

import pytest
from installing import BUILD_ENV, EQUAL_LOGITS_SEED_5, MODEL, ROOT, run


def build_example(name, folder, *options):
    run(BUILD_ENV / "bin/cmake", "-S", ROOT / "examples" / name, "-B", folder, *options)
    run(BUILD_ENV / "bin/cmake", "--build", folder)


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
