"""What the tests of installing share. They work outside the checkout, as users do."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD_ENV = ROOT / ".env/build"
URL = f"git+file://localhost{ROOT}"
LAUNCHER = os.environ.get("CMAKE_CXX_COMPILER_LAUNCHER", str(BUILD_ENV / "bin/ccache"))
MODEL = "distilbert/distilgpt2"
EQUAL_LOGITS_SEED_5 = ["2", "7", "4", "3", "6", "6", "3", "3"]
SAMPLE = """
import numpy as np, tokendraw as td
print(*td.sample(np.zeros((8, 8), np.float16), td.SamplingParams(temperature=1, seed=5), range(8)))
"""


def attempt(*command, **variables):
    env = {"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()), **os.environ, **variables}
    return subprocess.run(
        command, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def run(*command, **variables):
    done = attempt(*command, **variables)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def failure(*command, **variables):
    done = attempt(*command, **variables)
    assert done.returncode != 0, done.stdout[-4000:]
    return done.stdout + done.stderr


def system_build(sources):
    """The variables of a build with the system's tools alone, of sources under this folder.

    To save time, the compiler does not optimise, and the builds share what they compile.
    """
    return {
        "PATH": "/usr/bin:/bin",
        "CC": "/usr/bin/gcc",
        "CXX": "/usr/bin/g++",
        "CMAKE_ARGS": "-DCMAKE_C_FLAGS_RELEASE=-DNDEBUG -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG",
        "CMAKE_C_COMPILER_LAUNCHER": LAUNCHER,
        "CMAKE_CXX_COMPILER_LAUNCHER": LAUNCHER,
        "CCACHE_BASEDIR": str(sources),
        "CCACHE_DIR": str(ROOT / ".env/ccache"),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "locale",
        # pip would give this unoptimised build to the user's next install of the same commit.
        "PIP_CACHE_DIR": str(ROOT / ".env/pip-cache"),
    }


class Environment:
    """A new virtual environment, with this requirement installed."""

    def __init__(self, folder, requirement, python="/usr/bin/python3"):
        run(python, "-m", "venv", folder)
        self.python, self.pip, self.command = (
            folder / "bin" / name for name in ("python", "pip", "tokendraw")
        )
        (self.site,) = folder.glob("lib/python3.??/site-packages")
        with tempfile.TemporaryDirectory() as clones:
            run(self.pip, "install", "--quiet", requirement, TMPDIR=clones, **system_build(clones))

    def script(self, text):
        return run(self.python, "-c", text)

    def packages(self):
        return {re.split("==| @ ", line)[0] for line in run(self.pip, "freeze").splitlines()}
