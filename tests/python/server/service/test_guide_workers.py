"""A server's guide workers: one is ready before the first guide, and losing them is no 400."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from serving import wait_for

# Each pair of patterns excludes itself, which takes a long search to find out.
HARD_SCHEMA = {
    "type": "string",
    "anyOf": [
        {
            "allOf": [
                {"pattern": f"^(a|b)*a(a|b){{12}}x{{{i}}}$"},
                {"pattern": "^(a|b)*b(a|b){12}x*$"},
            ]
        }
        for i in range(200)
    ],
}


def workers_of(server):
    pids = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == server.process.pid:
                pids.append(int(stat.parent.name))
    return pids


def test_a_server_whose_workers_are_killed_says_503_and_recovers(start_scripted):
    server = start_scripted()
    wait_for(lambda: workers_of(server))
    body = {"prompt": "a", "guided_decoding": {"json": HARD_SCHEMA}}
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(server.post, "/v1/completions", body)
        while not pending.done():
            for pid in workers_of(server):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    assert pending.result().status == 503
    assert "no fault of its own" in pending.result().json()["error"]["message"]
    reply = server.complete("yes<say>", guided_decoding={"choice": ["yes"]})
    assert reply["choices"][0]["text"] == "yes"
