"""Drives tests/llama/model_probe.cpp."""

import json
import os
import subprocess

import numpy as np


class ProbeError(Exception):
    pass


class Probe:
    def __init__(self, bin_dir, model, home=None, **options):
        environment = os.environ | ({"HF_HOME": str(home)} if home else {})
        self.process = subprocess.Popen(
            [bin_dir / "model_probe", str(model), json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            env=environment,
        )
        self._info = None

    @property
    def info(self):
        """Waits for the model to load."""
        self._info = self._info or self._read()
        return self._info

    def _read(self):
        line = self.process.stdout.readline()
        assert line, f"the probe died with {self.process.wait()}: {self.process.stderr.read()}"
        reply = json.loads(line)
        if "error" in reply:
            raise ProbeError(reply["error"])
        return reply["result"]

    def call(self, *call):
        assert self.info
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return self._read()

    def encode(self, text, add_special_tokens=True):
        return self.call("encode", text, add_special_tokens)

    def decode(self, ids, skip_special_tokens=False):
        return self.call("decode", ids, skip_special_tokens)

    def logits(self, ids, sequence=0, start=0, last=None):
        """The rows of all the ids, or of the `last` few; None if the cache is full."""
        first = len(ids) - (len(ids) if last is None else last)
        rows = self.call(
            "forward", [[t, start + i, sequence, i >= first] for i, t in enumerate(ids)]
        )
        return None if rows is None else np.array(rows)

    def close(self):
        """Ends the probe, and gives what it wrote to stderr."""
        return "" if self.process.stderr.closed else self.process.communicate(timeout=120)[1]
