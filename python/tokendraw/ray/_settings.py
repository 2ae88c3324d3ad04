"""The deployment's own flags. The server reads all the others, and says what they come to."""

import argparse
import json
import logging
import os
import re
import secrets
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from tokendraw._llm_extra import program_path

ERROR_PREFIX = "tokendraw: error: "
API_KEY = "TOKENDRAW_API_KEY"
HANDOVER_KEY = "TOKENDRAW_HANDOVER_KEY"
KEY_VARIABLES = {"api_key": API_KEY, "handover_key": HANDOVER_KEY}
UNSUPPORTED = {
    "grpc_port": "only HTTP goes through Ray",
    "context_server": "use --context-replicas",
}
REFUSED_FLAGS = UNSUPPORTED | {
    name: f"would show in process lists or Serve's config; set {variable}"
    for name, variable in KEY_VARIABLES.items()
}
REFUSED_FLAGS["print_settings"] = "is for `python -m tokendraw serve`"


class SettingsError(ValueError):
    pass


@dataclass
class Settings:
    replicas: int
    max_replicas: int
    context_replicas: int
    target_requests: int
    address: str | None
    quiet: bool

    # These come from the server, by name. Any other of its settings needs only a line here.
    threads: int | None
    host: str
    port: int
    max_connections: int
    max_body_bytes: int
    max_total_body_bytes: int
    max_handover_bytes: int
    client_timeout: int
    drain_timeout: int
    tgi_compat: bool
    cors_origins: str | None

    server_arguments: list[str]
    folder: str
    config_name: str | None
    config: bytes = field(repr=False)  # It travels, since other nodes may lack the file.
    keys: dict[str, str] = field(repr=False)  # By the name of their variables.
    is_local: bool = False  # Whether the command has started Ray itself.

    @property
    def ray_log_level(self) -> int:
        return logging.ERROR if self.quiet else logging.WARNING


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(message)


def _count(least: int, most: int = 4096) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,15}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}")
        return int(text)

    return read


def _make_parser() -> _Parser:
    parser = _Parser(
        prog="python -m tokendraw.ray",
        usage="%(prog)s MODEL [OPTIONS]",
        description="Serve a model from replicas that Ray places, scales and restarts.",
        epilog="The other flags of `python -m tokendraw serve --help` go to each replica's server.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--replicas", type=_count(1), default=1, metavar="N", help="replicas (default: 1)")
    add("--max-replicas", type=_count(1), metavar="N", help="lets Ray scale up to N under load")
    add(
        "--target-requests",
        type=_count(1),
        default=8,
        metavar="N",
        help="the open requests for each replica that scaling aims at (default: 8)",
    )
    add(
        "--context-replicas",
        type=_count(0),
        default=0,
        metavar="N",
        help="further replicas that prefill the prompts, while the others only generate",
    )
    add(
        "--threads",
        metavar="N",
        help="CPUs and threads for each replica (default: a share of the cores; 1 on a cluster)",
    )
    add("--address", help="an existing cluster's HOST:PORT, or auto (default: a new, local Ray)")
    add("-q", "--quiet", action="store_true", help="leaves only errors on stderr")
    add("--host", help="where this command listens, as for the server")
    add("--port", help="its port, as for the server")
    add("--config", "--extra-llm-api-options", metavar="FILE", help="the server's YAML settings")
    for name in REFUSED_FLAGS:
        add(flag_of(name), help=argparse.SUPPRESS)
    return parser


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _with_hyphens(argument: str) -> str:
    return re.sub(r"^--\w[\w-]*(?==|\Z)", lambda name: name[0].replace("_", "-"), argument)


def _read_config(path: str | None) -> bytes:
    try:
        return b"" if path is None else Path(path).read_bytes()
    except OSError as error:
        raise SettingsError(f"config: cannot read {path}: {error.strerror}") from None


def _ask_server(arguments: Sequence[str], config: bytes, config_name: str) -> dict[str, Any]:
    """Every setting of a server with these flags and this file. It loads no model."""
    command = [str(program_path()), "serve", "--print-settings=all", "--config=/dev/stdin"]
    done = subprocess.run([*command, *arguments], input=config, capture_output=True, check=False)
    if done.returncode != 0:
        message = done.stderr.decode(errors="replace").strip().removeprefix(ERROR_PREFIX)
        raise SettingsError(message.replace("/dev/stdin", config_name))
    return dict(json.loads(done.stdout))


def _refuse(values: dict[str, Any], reasons: dict[str, str]) -> None:
    for name, reason in reasons.items():
        if values[name] is not None:
            raise SettingsError(f"{flag_of(name)}: {reason}")


def read_settings(arguments: Sequence[str]) -> Settings:
    options, rest = _make_parser().parse_known_args(list(map(_with_hyphens, arguments)))
    own = vars(options)
    _refuse(own, REFUSED_FLAGS)
    options.max_replicas = options.max_replicas or options.replicas
    if options.max_replicas < options.replicas:
        raise SettingsError("--max-replicas: must be at least --replicas")
    if options.address is not None and not re.fullmatch(r"auto|[^/]+:[0-9]+", options.address):
        raise SettingsError("--address: must be HOST:PORT or auto, on a node of the cluster")

    # The server checks these three too, but each replica gets values of its own.
    taken = [f"--{key}={own[key]}" for key in ("host", "port", "threads") if own[key] is not None]
    config = _read_config(options.config)
    server = _ask_server([*taken, *rest], config, options.config or "")
    _refuse(server, UNSUPPORTED)
    keys = {variable: server[name] for name, variable in KEY_VARIABLES.items() if server[name]}
    if options.context_replicas:
        keys.setdefault(HANDOVER_KEY, secrets.token_hex(32))
    values: dict[str, Any] = {**own, **server, "server_arguments": rest, "keys": keys}
    values.update(folder=os.getcwd(), config_name=options.config, config=config)
    return Settings(**{f.name: values[f.name] for f in fields(Settings) if f.name in values})
