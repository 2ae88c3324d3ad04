"""A running deployment, its processes, and requests that last until they are cut off."""

import http.client
import os
import re
import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path

from serving import Server, wait_for

LONG = {"prompt": "The sea", "max_tokens": 4000, "ignore_eos": True}
LONG_TRITON = {"text_input": "The sea", "max_tokens": 4000, "end_id": -1}
LONG_LMI = {"inputs": "The sea", "parameters": {"max_new_tokens": 4000, "ignore_eos_token": True}}


def status_of(pid):
    """Its state and its parent."""
    with suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return state, int(parent)
    return "X", 0


def is_alive(pid):
    return status_of(pid)[0] not in "XZ"


def command_of(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
    return ""


def descendants(pid):
    parents = {int(name): status_of(name)[1] for name in os.listdir("/proc") if name.isdigit()}
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def servers_under(pid):
    return [
        each for each in descendants(pid) if re.match(r"\S*/tokendraw serve ", command_of(each))
    ]


def wait_until_gone(pids):
    wait_for(lambda: not any(map(is_alive, pids)))


def wait_for_all_but_agents(pids):
    """Ray's agents would take a minute to follow a node that was killed, so they are ended here."""
    agents = [pid for pid in pids if re.match(r"ray::\w+Agent", command_of(pid))]
    wait_until_gone(set(pids) - set(agents))
    kill(agents)


def kill(pids):
    for pid in filter(is_alive, pids):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def end(process):
    """Ends a process that a test started, and all that it started in turn."""
    if process.poll() is None:
        family = descendants(process.pid)
        process.terminate()
        try:
            process.wait(120)
        finally:
            kill([process.pid, *family])


class Deployment(Server):
    def __init__(self, command, log_path, api_key=None, env=None):
        keys = {"TOKENDRAW_API_KEY": api_key} if api_key else {}
        super().__init__(command, log_path, api_key, os.environ | keys | (env or {}))

    def _announced_port(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"serving through Ray at http://[0-9.]+:(\d+)\s", self.log())

    def __exit__(self, *error):
        end(self.process)

    def by_replica(self, name, deployment="Server"):
        text = self.get("/metrics").body.decode()
        pattern = rf'^tokendraw_{name}{{deployment="{deployment}",replica="(\w+)".*}} (\S+)$'
        values = Counter()
        for replica, value in re.findall(pattern, text, re.M):
            values[replica] += float(value)
        return values

    def total(self, name, deployment="Server"):
        return sum(self.by_replica(name, deployment).values())

    def wait_for_running(self, count):
        wait_for(lambda: self.total("requests_running") == count)

    def wait_for_replicas(self, count):
        wait_for(lambda: len(self.by_replica("requests_running")) == count)

    def open_stream(self, path, body):
        """The response, once its head has come."""
        with self.send(path, body | {"stream": True}) as sock:
            response = http.client.HTTPResponse(sock)
        response.begin()
        assert response.status == 200, response.read()
        return response
