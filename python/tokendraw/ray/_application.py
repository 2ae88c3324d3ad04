"""Joins the deployments into a Serve application."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray import serve
from ray.serve.handle import DeploymentHandle
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tokendraw.ray._gateway import Gateway
from tokendraw.ray._internals import keep_replica_port_on_loopback
from tokendraw.ray._pool import Pool
from tokendraw.ray._replica import Replica
from tokendraw.ray._settings import Settings, SettingsError, flag_of, read_settings

SERVER, CONTEXT, INGRESS = "Server", "Context", "Ingress"


def _options(settings: Settings, cpus: int) -> dict[str, Any]:
    return {
        "ray_actor_options": {"num_cpus": cpus},
        # Serve's default of 5 would starve the batch. The server's own queue answers overload.
        "max_ongoing_requests": settings.max_connections,
        "max_queued_requests": settings.max_connections,
        "health_check_period_s": 2,
        "graceful_shutdown_timeout_s": settings.drain_timeout,
        "graceful_shutdown_wait_loop_s": 0.5,
        "max_constructor_retry_count": 2,
        # Access logs would hold the paths that clients ask for.
        "logging_config": {"enable_access_log": False, "log_level": settings.ray_log_level},
    }


def bind_replicas(settings: Settings) -> list[serve.Application]:
    """The deployment that takes requests, then the one that prefills for it, if there is one."""
    options = _options(settings, settings.threads or 1)
    context = []
    if settings.context_replicas:
        prefill = serve.deployment(name=CONTEXT, num_replicas=settings.context_replicas, **options)
        # One context replica may get every generating replica's calls at once.
        room = min(settings.max_replicas * settings.max_handover_bytes, 1 << 40)
        arguments = [*settings.server_arguments, f"--max-handover-bytes={room}"]
        context.append(prefill(Replica).bind(replace(settings, server_arguments=arguments)))
    if settings.max_replicas == settings.replicas:
        options["num_replicas"] = settings.replicas
    else:
        options["autoscaling_config"] = {
            "min_replicas": settings.replicas,
            "max_replicas": settings.max_replicas,
            "target_ongoing_requests": settings.target_requests,
            # Serve's own delays would leave a burst to the first replicas for about a minute.
            "look_back_period_s": 15,
            "upscale_delay_s": 2,
        }
    return [serve.deployment(name=SERVER, **options)(Replica).bind(settings, *context), *context]


class _GatewayResponse(Response):
    """The gateway behind Serve's proxy. Only a Response is handed the raw ASGI calls."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._gateway(scope, receive, send)


class Ingress:
    def __init__(self, settings: Settings, *deployments: DeploymentHandle[Any]) -> None:
        keep_replica_port_on_loopback()
        self._response = _GatewayResponse(Gateway(Pool(deployments, is_local=False), settings))

    async def __call__(self, request: object) -> Response:
        return self._response


def build_app(arguments: Mapping[str, object]) -> serve.Application:
    """The builder for `serve run` and Serve configs: `model`, and the command's flags by name."""
    flags = []
    for name, value in arguments.items():
        if name in ("host", "port", "address", "quiet"):
            raise SettingsError(f"{name}: is Serve's to set, and no argument of the application")
        if name == "model":
            flags.append(str(value))
        elif isinstance(value, list):
            flags += [f"{flag_of(name)}={item}" for item in value]
        elif isinstance(value, bool | dict):
            flags.append(f"{flag_of(name)}={json.dumps(value)}")
        elif value is not None:
            flags.append(f"{flag_of(name)}={value}")
    settings = read_settings(flags)
    ingress = serve.deployment(name=INGRESS, **_options(settings, cpus=0))(Ingress)
    return ingress.bind(settings, *bind_replicas(settings))
