"""What the serving benchmarks share: a server process on loopback, and a table's cell."""

import http.client
import os
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN_DIR = Path(os.environ.get("TOKENDRAW_BIN_DIR", ROOT / "build/release/bin"))
HOST = "127.0.0.1"
SETTINGS = ("LLAMA_", "TOKENDRAW_HANDOVER_KEY", "TOKENDRAW_CONTEXT_SERVER")


@dataclass
class Running:
    pid: int
    port: int

    def mapped_file(self, word: str) -> Path:
        """The file with `word` in its name that the process has in memory."""
        for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
            path = Path(line.split(maxsplit=5)[-1])
            if word in path.name:
                return path
        raise RuntimeError(f"the server has mapped no {word} file")

    def metric(self, name: str) -> float:
        """Its sum over all replicas."""
        with closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
        values = re.findall(rf"(?m)^tokendraw_{name}(?:{{\S*)? (.+)", text)
        if not values:
            raise RuntimeError(f"the server has no metric {name}")
        return sum(map(float, values))

    def wait_until_quiet(self) -> None:
        """What a server does after its last reply must not slow the next one's turn."""
        before = None
        while (ticks := Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]) != before:
            before = ticks
            time.sleep(0.12)

    def is_healthy(self) -> bool:
        connection = http.client.HTTPConnection(HOST, self.port)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False
        finally:
            connection.close()


@contextmanager
def running(command: Sequence[object], stop: int = signal.SIGKILL) -> Iterator[Running]:
    """Runs a server, with a free port in place of {port} in its arguments."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [str(argument).replace("{port}", str(port)) for argument in command]
    # Settings from the environment would make the runs unequal.
    env = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS) and "API_KEY" not in k}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=env)
        try:
            server = Running(process.pid, port)
            while not server.is_healthy():
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"{arguments[0]} ended:\n{log.read().decode()}")
                time.sleep(0.05)
            yield server
        finally:
            process.send_signal(stop)
            process.wait()


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the least and the greatest."""
    median, low, high = statistics.median(values), min(values), max(values)
    return f"{median:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"
