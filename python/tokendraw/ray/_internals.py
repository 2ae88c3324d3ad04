"""Every use of Ray's and uvicorn's internals, where they have no setting for what we need.

pyproject.toml bounds both to the minor version that this was written for. To raise a bound, check
each name here against the new source, and run tests/ray.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any

import ray
import uvicorn
from ray._private import node, ray_constants, utils
from ray._raylet import AuthenticationTokenLoader, Config, build_address
from ray.serve._private import replica
from ray.serve.handle import DeploymentHandle
from uvicorn.protocols.http.h11_impl import H11Protocol


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def private_ray(folder: str, options: dict[str, Any]) -> Iterator[None]:
    """Runs a Ray that has its files in `folder`, and contacts no other machine."""
    # On any system this makes loopback the node's address, with no lookup towards 8.8.8.8.
    with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        Config.initialize("")  # Ray read the environment when it was imported.
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            with (
                # It starts even with no dashboard or usage report, and probes three clouds.
                _replaced(node.Node, "start_api_server", lambda *args, **kwargs: None),
                # The autoscaler has no nodes to add, and would take a fixed port.
                _replaced(node.Node, "start_monitor", lambda self: None),
                # The node's agent then leaves out its job API.
                _replaced(utils, "get_dashboard_dependency_error", ImportError),
            ):
                ray.init(address="local", include_dashboard=False, _temp_dir=folder, **options)
            yield
        finally:
            ray.shutdown()


def keep_replica_port_on_loopback() -> None:
    """Once a replica is made, Serve opens a gRPC port for it on every address of the machine."""
    host = ray.util.get_node_ip_address()
    if ip_address(host).is_loopback:
        members, address = vars(replica), build_address(host, 0)
        add_port = members["add_port_to_grpc_server"]
        members["add_port_to_grpc_server"] = lambda server, _: add_port(server, address)


def streaming(handle: DeploymentHandle[Any], method: str, small: bool) -> Any:
    """A handle to a generator. `small` calls take Serve's gRPC, at a third of the usual cost."""
    return handle.options(method_name=method, stream=True, _by_reference=not small)


class UvicornWithoutSignals(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def http_with_timeouts(timeout: float, max_connections: int) -> type[H11Protocol]:
    """uvicorn would wait for ever for a head that never ends, and for a client that never reads.

    Here such an idle connection is closed after `timeout`, or sooner to make room for a new one.
    """
    idle: dict[H11Protocol, asyncio.TimerHandle] = {}  # The longest idle comes first.

    class Protocol(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            if len(self.connections) > max_connections and idle:
                oldest = next(iter(idle))
                idle.pop(oldest).cancel()
                self.connections.discard(oldest)
                oldest.transport.abort()
            self._update_timer()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            self._update_timer()

        def handle_events(self) -> None:
            super().handle_events()
            self._update_timer()

        def on_response_complete(self) -> None:
            super().on_response_complete()
            self._update_timer()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._update_timer()

        def resume_writing(self) -> None:
            super().resume_writing()
            self._update_timer()

        def _update_timer(self) -> None:
            is_answering = self.cycle is not None and not self.cycle.response_complete
            if self not in self.connections or (is_answering and not self.flow.write_paused):
                if timer := idle.pop(self, None):
                    timer.cancel()
            elif self not in idle:
                idle[self] = self.loop.call_later(timeout, self.transport.abort)

    return Protocol
