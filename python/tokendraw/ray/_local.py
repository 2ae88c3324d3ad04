"""A Ray that stays on this machine and belongs to this user.

Ray has no settings for some of this, so the extra pins the version whose internals are used here.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import ray
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, Config, build_address


@contextmanager
def local_ray(**options: Any) -> Iterator[None]:
    """Runs a new Ray on loopback, with no dashboard, job API, usage report or cloud probe.

    Its ports need the token in RAY_AUTH_TOKEN, which is made here unless it is set. `options` are
    those of `ray.init`.
    """
    environment = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system this makes loopback the node's address, with no lookup towards 8.8.8.8.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    # With any other count, Ray looks for TPUs, and asks Google's metadata server about them.
    options["resources"] = {"TPU": 0, **options.get("resources", {})}
    # Socket paths hold 107 bytes, which a long TMPDIR would use up.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, environment),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        Config.initialize("")  # Ray read the environment when it was imported.
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            with (
                # It starts even with no dashboard or usage report, and probes three clouds.
                mock.patch("ray._private.node.Node.start_api_server"),
                # There are no nodes to add, and this one would take a fixed port.
                mock.patch("ray._private.node.Node.start_monitor"),
                # The node's agent then leaves out its job API.
                mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
            ):
                inner = f"{folder}/ray"  # Ray opens its own folder to every user.
                ray.init(address="local", include_dashboard=False, _temp_dir=inner, **options)
            yield
        finally:
            ray.shutdown()


def keep_replica_port_on_loopback() -> None:
    """Once a replica is made, Serve opens a gRPC port for it on every address of the machine."""
    node = ray.util.get_node_ip_address()
    if not ip_address(node).is_loopback:
        return

    def add_port(server: object, address: str) -> int:
        port: int = add_port_to_grpc_server(server, build_address(node, 0))
        return port

    mock.patch("ray.serve._private.replica.add_port_to_grpc_server", add_port).start()
