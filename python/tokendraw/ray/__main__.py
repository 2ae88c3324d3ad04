"""`python -m tokendraw.ray MODEL --replicas 2` deploys replicas, and is their gateway."""

import asyncio
import logging
import os
import re
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address

import ray
from ray import serve

from tokendraw.ray._application import CONTEXT, SERVER, bind_replicas
from tokendraw.ray._gateway import Gateway
from tokendraw.ray._listener import make_listener
from tokendraw.ray._local import local_ray
from tokendraw.ray._pool import Pool
from tokendraw.ray._process import ServerProcess, StartError
from tokendraw.ray._settings import API_KEY, ERROR_PREFIX, Settings, SettingsError, read_settings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

# A local Ray shares its cores with the servers alone, and nothing reads its events.
LOCAL_TUNING = {
    "RAY_worker_niceness": "0",  # The servers would inherit 15.
    "RAY_task_events_report_interval_ms": "0",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.5",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "PYTHONWARNINGS": "ignore::DeprecationWarning",  # Serve warns of its own calls.
}


def note(settings: Settings, message: str) -> None:
    if not settings.quiet:
        print(f"tokendraw: {message}", file=sys.stderr, flush=True)


def take_port(settings: Settings) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port)[0]
        return socket.create_server(address, family=family)
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise StartError(f"{ERROR_PREFIX}cannot listen on {where}: {error.strerror}") from None


@contextmanager
def on_local_ray(settings: Settings) -> Iterator[None]:
    # A bad flag or model then fails before Ray starts, and a download happens once.
    trial = ServerProcess(settings, ["--threads=1"])
    try:
        trial.ready.result()
    finally:
        trial.kill()

    settings.is_local = True
    cores = len(os.sched_getaffinity(0))
    servers = settings.max_replicas + settings.context_replicas
    settings.threads = settings.threads or max(1, cores // servers)
    cpus = servers * settings.threads
    if cpus > cores:
        note(settings, f"the replicas' {cpus} threads share {cores} cores")
    os.environ.update(LOCAL_TUNING | os.environ)
    with local_ray(num_cpus=cpus, logging_level=settings.ray_log_level):
        log = {"log_level": settings.ray_log_level, "enable_access_log": False}
        serve.start(proxy_location="Disabled", logging_config=log)
        yield


@contextmanager
def on_cluster(settings: Settings, name: str, port: int) -> Iterator[None]:
    try:
        ray.init(address=settings.address, logging_level=settings.ray_log_level)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise StartError(f"{ERROR_PREFIX}cannot join the cluster: {error}") from None
    status = serve.status()
    was_running = bool(status.proxies or status.applications)
    try:
        if not was_running:
            # Whoever deploys next gets these proxies, so they keep Serve's usual port if they can.
            serve.start(http_options={"port": 8001 if port == 8000 else 8000})
        yield
    finally:
        serve.delete(name)
        if not was_running and not serve.status().applications:
            serve.shutdown()
        ray.shutdown()


def deploy(settings: Settings, name: str) -> Pool:
    try:
        serve.run(bind_replicas(settings)[0], name=name, route_prefix=None)
    except RuntimeError as error:
        failed = serve.status().applications.get(name)
        report = "\n".join(each.message for each in failed.deployments.values()) if failed else ""
        cause = re.search(f"StartError: ({ERROR_PREFIX}.*)", report)
        raise StartError(cause[1] if cause else f"{ERROR_PREFIX}{error}\n{report}") from None
    deployments = [SERVER, CONTEXT] if settings.context_replicas else [SERVER]
    return Pool(
        [serve.get_deployment_handle(each, name) for each in deployments], settings.is_local
    )


async def listen(gateway: Gateway, settings: Settings, sock: socket.socket) -> None:
    """As the server does: a signal starts the drain, and its time-out or a second one ends it."""
    loop = asyncio.get_running_loop()
    listener = make_listener(gateway, settings)

    def abandon() -> None:
        gateway.abandon_requests()
        loop.call_later(1, setattr, listener, "force_exit", True)

    def stop() -> None:
        loop.call_later(0 if listener.should_exit else settings.drain_timeout, abandon)
        listener.should_exit = True

    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    host, port = sock.getsockname()[:2]
    note(settings, f"serving through Ray at http://{f'[{host}]' if ':' in host else host}:{port}")
    await listener.serve([sock])


def run(settings: Settings) -> None:
    sock = take_port(settings)
    host, port = sock.getsockname()[:2]
    on_loopback = ip_address(host).is_loopback
    if not on_loopback and API_KEY not in settings.keys:
        note(settings, f"anyone who can reach port {port} may use this server; set {API_KEY}")
    # Since this process holds the port, an application of this name can only be a leftover.
    name = re.sub(r"[^\w.-]", "_", f"tokendraw-{socket.gethostname()}-{host}-{port}")
    with on_cluster(settings, name, port) if settings.address else on_local_ray(settings):
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray had set its own.
            gateway = Gateway(deploy(settings, name), settings, on_loopback)
            asyncio.run(listen(gateway, settings, sock))
        finally:
            for number in STOP_SIGNALS:  # What follows must not be left half done.
                signal.signal(number, signal.SIG_IGN)


def main() -> int:
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        with suppress(KeyboardInterrupt):
            run(read_settings(sys.argv[1:]))
    except SettingsError as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        return 2
    except StartError as error:
        print(error, file=sys.stderr)
        return error.status
    return 0


if __name__ == "__main__":
    sys.exit(main())
