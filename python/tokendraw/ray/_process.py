"""A `tokendraw serve` process on loopback that cannot outlive the one that started it."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from tokendraw._llm_extra import program_path
from tokendraw.ray._settings import ERROR_PREFIX, Settings

# Sets PR_SET_PDEATHSIG to SIGKILL, then becomes the server. A preexec_fn could deadlock among
# Ray's threads. The parent may have died before the call.
_LAUNCHER = """
import ctypes, os, sys
if ctypes.CDLL(None).prctl(1, ctypes.c_ulong(9)) == 0 and os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
sys.exit("could not tie the server's life to its replica's")
"""
_BANNER = re.compile(r"tokendraw: serving .* at http://127\.0\.0\.1:([0-9]+)$")


class StartError(RuntimeError):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class ServerProcess:
    """`ready` gives the port. `on_death` gets the status if the server ends by itself later."""

    def __init__(
        self,
        settings: Settings,
        arguments: Sequence[str],
        on_death: Callable[[int], None] = lambda status: None,
    ) -> None:
        self.ready: Future[int] = Future()
        self._settings = settings
        self._arguments = ["--host=127.0.0.1", "--port=0", *arguments]
        if settings.config_name is not None:
            self._arguments.append("--config=/dev/stdin")
        self._on_death = on_death
        self._is_stopping = False
        self._started: Future[subprocess.Popen[str]] = Future()
        # The kernel's signal comes when the starting thread ends, so that thread must stay.
        threading.Thread(target=self._run, name="tokendraw-server", daemon=True).start()
        self._process = self._started.result()

    def kill(self) -> None:
        self._is_stopping = True
        self._process.kill()
        self._process.wait()

    def _start(self) -> subprocess.Popen[str]:
        settings = self._settings
        launcher = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid())]
        with tempfile.TemporaryFile(buffering=0) as config:
            config.write(settings.config)
            config.seek(0)
            return subprocess.Popen(
                [*launcher, program_path(), "serve", *self._arguments, *settings.server_arguments],
                stdin=config,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                env=os.environ | settings.keys,
                cwd=settings.folder if os.path.isdir(settings.folder) else None,
                start_new_session=True,  # Ctrl-C is for the command, which drains first.
            )

    def _pass_on(self, line: str) -> None:
        # The server cannot be quiet itself, since its banner gives its port.
        is_remark = line.startswith("tokendraw: ") and not line.startswith(ERROR_PREFIX)
        if not (is_remark and self._settings.quiet):
            sys.stderr.write(line)

    def _run(self) -> None:
        try:
            process = self._start()
        except (OSError, ValueError, SystemExit) as error:
            self._started.set_exception(StartError(f"{ERROR_PREFIX}{error}"))
            return
        self._started.set_result(process)
        assert process.stdout
        errors: deque[str] = deque(maxlen=20)
        with process.stdout as lines:
            for line in lines:
                if self.ready.done():
                    if not line.startswith("  "):  # The banner's addresses are not the clients'.
                        self._pass_on(line)
                elif banner := _BANNER.match(line):
                    self.ready.set_result(int(banner[1]))
                elif errors or line.startswith(ERROR_PREFIX):
                    errors.append(line.replace("/dev/stdin", self._settings.config_name or ""))
                else:
                    self._pass_on(line)
        status = process.wait()
        if not self.ready.done():
            message = "".join(errors).strip() or f"{ERROR_PREFIX}the server ended with {status}"
            self.ready.set_exception(StartError(message, max(status, 1)))
        elif not self._is_stopping:
            self._on_death(status)
