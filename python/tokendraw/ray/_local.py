"""A Ray that stays on this machine and belongs to this user."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from tokendraw.ray._internals import private_ray


@contextmanager
def local_ray(**options: Any) -> Iterator[None]:
    """Runs a new Ray on loopback, with no dashboard, job API, usage report or cloud probe.

    Its ports need the token in RAY_AUTH_TOKEN, which is made here unless it is set. `options` are
    those of `ray.init`.
    """
    # With any other count, Ray looks for TPUs, and asks Google's metadata server about them.
    options["resources"] = {"TPU": 0, **options.get("resources", {})}
    environment = os.environ.copy()
    os.environ.update(
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Keeps Ray's other processes on loopback too.
    )
    # Socket paths hold 107 bytes, which a long TMPDIR would use up.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    try:
        with (
            TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as folder,
            private_ray(f"{folder}/ray", options),  # Ray opens its own folder to every user.
        ):
            yield
    finally:
        os.environ.clear()
        os.environ.update(environment)
