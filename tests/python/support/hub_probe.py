"""Drives tests/hub/hub_probe.cpp against a mock hub."""

import re
import subprocess
from pathlib import Path

from mock_hub import NAME


class HubProbe:
    def __init__(self, probe, hub, home):
        self.probe, self.home = probe, home
        self.env = hub.environment(home)
        self.cache = home / ".cache/huggingface/hub"
        self.folder = self.cache / "models--owner--model"

    def start(self, *files, name=NAME, **env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen([self.probe, name, *files], env=self.env | env, **pipes)

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=120)
        assert process.returncode == status, err
        self.notices = re.findall("^notice: (.*)", err, re.MULTILINE)
        self.sleeps = [int(time) for time in re.findall("^sleep: (.*)", err, re.MULTILINE)]
        return out.splitlines() if status == 0 else err

    def run(self, *files, **env):
        return self.finish(self.start(*files, **env))

    def read(self, file, **env):
        return Path(self.run(file, **env)[0]).read_bytes()

    def error(self, *files, **env):
        return self.finish(self.start(*files, **env), status=1)
