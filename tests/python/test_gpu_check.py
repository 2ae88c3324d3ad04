"""scripts/gpu-check over stand-ins for its tools, and its benchmark's cases on the CPU."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


def run_check(root, failing, *arguments):
    """Each tool prints its command line, and fails if that holds `failing`."""
    shutil.copytree(ROOT / "scripts", root / "scripts")
    tools = [root / "tools" / name for name in ("nvcc", "cmake", "python3", "compute-sanitizer")]
    for tool in [*tools, root / "build/gpu-check/bin/card_test"]:
        tool.parent.mkdir(parents=True, exist_ok=True)
        tool.write_text(
            f'#!/bin/sh\necho "ran {tool.name} $*" >&2\n'
            f'case "{tool.name} $*" in *"{failing}"*) exit 3 ;; esac\n'
        )
        tool.chmod(0o755)
    done = subprocess.run(
        [root / "scripts/gpu-check", *arguments],
        env={"PATH": f"{root / 'tools'}:/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert (root / "build/gpu-check.log").read_text() == done.stdout and not done.stderr
    return done


@pytest.mark.parametrize(
    ("failing", "fault"),
    [
        ("nothing at all", None),
        ("TOKENDRAW_PYTHON=ON", "Configuring with the Python route"),
        ("cmake --build", "Building"),
        ("card_test ", "C++ tests"),
        ("-m pytest", "Python tests"),
        ("gpu_bench.py", "Timing"),
        ("racecheck", "compute-sanitizer --tool racecheck"),
    ],
)
def test_a_run_goes_on_past_a_failure_and_saves_what_it_prints(tmp_path, failing, fault):
    done = run_check(tmp_path, failing)
    steps, _, summary = done.stdout.partition("This output is saved")
    for command in ("cmake --build", "ran card_test", "-m pytest", "gpu_bench.py", "synccheck"):
        assert command in steps
    assert done.returncode == bool(fault)
    assert f"   {fault}" in summary if fault else " 0 steps failed" in steps


def test_build_only_runs_nothing(tmp_path):
    done = run_check(tmp_path, "nothing at all", "--build-only")
    assert done.returncode == 0 and "cmake --build" in done.stdout
    assert "card_test" not in done.stdout and "ran python3" not in done.stdout


def test_the_benchmark_times_every_case_past_a_peer_that_fails(monkeypatch, capsys):
    spec = importlib.util.spec_from_file_location("gpu_bench", ROOT / "bench/gpu_bench.py")
    bench = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(bench)
    monkeypatch.setattr(bench, "VOCAB_SIZE", 2048)
    monkeypatch.setattr(bench, "ROW_COUNTS", [2])
    monkeypatch.setattr(bench, "microseconds", lambda calls: len([call() for call in calls]))
    torch.manual_seed(0)
    assert bench.print_table(None, 0, "cpu")  # With no library, the one read fails.
    lines = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [line[2:4] for line in lines] == [["2.0", "failed"]] * len(bench.CASES)
    assert [line[4] != "-" for line in lines] == [case.is_plain for case in bench.CASES]
