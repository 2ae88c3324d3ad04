"""The deployment's flags, and the few of the server's that the deployment must know too."""

import argparse
import os
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import yaml

API_KEY = "TOKENDRAW_API_KEY"
HANDOVER_KEY = "TOKENDRAW_HANDOVER_KEY"

# The server's own defaults.
LIMITS = {
    "max_connections": 4096,
    "max_body_bytes": 16 << 20,
    "max_total_body_bytes": 256 << 20,
    "max_handover_bytes": 1 << 30,
    "client_timeout": 60,
    "drain_timeout": 30,
}
REFUSED = {
    "api_key": f"would show in process lists or Serve's config; set {API_KEY}",
    "handover_key": f"would show in process lists or Serve's config; set {HANDOVER_KEY}",
    "grpc_port": "only HTTP goes through Ray",
    "context_server": "use --context-replicas",
}


class SettingsError(ValueError):
    pass


@dataclass
class Settings:
    replicas: int
    max_replicas: int
    context_replicas: int
    target_requests: int
    threads: int | None
    address: str | None
    host: str
    port: int

    max_connections: int
    max_body_bytes: int
    max_total_body_bytes: int
    max_handover_bytes: int
    client_timeout: int
    drain_timeout: int
    tgi_compat: bool

    server_arguments: list[str]
    folder: str
    config_name: str | None
    config: bytes = field(repr=False)  # It travels, since other nodes may lack the file.
    keys: dict[str, str] = field(repr=False)  # By the name of their variables.
    is_local: bool = False  # Whether the command has started Ray itself.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(message)


def _count(least: int, most: int = 1 << 40) -> Callable[[str], int]:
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
    replicas = _count(1, 4096)
    add("--replicas", type=replicas, default=1, metavar="N", help="replicas (default: 1)")
    add("--max-replicas", type=replicas, metavar="N", help="lets Ray scale up to N under load")
    add(
        "--target-requests",
        type=_count(1, 4096),
        default=8,
        metavar="N",
        help="the open requests for each replica that scaling aims at (default: 8)",
    )
    add(
        "--context-replicas",
        type=_count(0, 4096),
        default=0,
        metavar="N",
        help="further replicas that read the prompts, while the others only generate",
    )
    add(
        "--threads",
        type=_count(1, 512),
        metavar="N",
        help="CPUs and threads for each replica (default: a share of the cores; 1 on a cluster)",
    )
    add("--address", help="an existing cluster's HOST:PORT, or auto (default: a new, local Ray)")
    add("--host", default="127.0.0.1", help="where to listen (default: 127.0.0.1)")
    add("--port", type=_count(0, 65535), default=8000, help="0 takes a free one (default: 8000)")
    add("--config", "--extra-llm-api-options", metavar="FILE", help="the server's YAML settings")
    for name, default in LIMITS.items():
        least = 0 if name == "drain_timeout" else 1
        add(flag_of(name), type=_count(least), default=default, help=argparse.SUPPRESS)
    for name in REFUSED:
        add(flag_of(name), help=argparse.SUPPRESS)
    return parser


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _with_hyphens(argument: str) -> str:
    return re.sub(r"^--\w[\w-]*(?==|\Z)", lambda name: name[0].replace("_", "-"), argument)


def _read_config(path: str | None) -> tuple[bytes, dict[str, str]]:
    """The file, and its plain values. The server judges the rest."""
    if path is None:
        return b"", {}
    try:
        content = Path(path).read_bytes()
        documents = list(yaml.load_all(content, yaml.BaseLoader))
    except OSError as error:
        raise SettingsError(f"config: cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:  # Its own text would quote the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise SettingsError(f"{where}: this is not valid YAML") from None
    return content, {
        name.replace("-", "_"): value
        for document in documents
        if isinstance(document, dict)
        for name, value in document.items()
        if isinstance(value, str) and value not in ("", "~", "null", "Null", "NULL")
    }


def _is_tgi_compatible(arguments: Sequence[str], saved: dict[str, str]) -> bool:
    value = saved.get("tgi_compat", "false")
    for argument in arguments:
        if found := re.fullmatch("--(no-)?tgi-compat(?:=(.*))?", argument):
            value = "false" if found[1] else found[2] or "true"
    return value.lower() in ("true", "1", "yes", "y", "on")


def read_settings(arguments: Sequence[str]) -> Settings:
    parser = _make_parser()
    arguments = [_with_hyphens(argument) for argument in arguments]
    given, _ = parser.parse_known_args(arguments)
    config, saved = _read_config(given.config)
    shared = ["host", "port", "threads", "grpc_port", "context_server", *LIMITS]
    defaults = [f"{flag_of(name)}={saved[name]}" for name in shared if name in saved]
    options, rest = parser.parse_known_args(defaults + arguments)

    for name, reason in REFUSED.items():
        if getattr(options, name) is not None:
            raise SettingsError(f"{flag_of(name)}: {reason}")
    if not options.host:
        raise SettingsError("--host: is empty; 0.0.0.0 is every address")
    if options.max_replicas and options.max_replicas < options.replicas:
        raise SettingsError("--max-replicas: must be at least --replicas")
    if options.address is not None and not re.fullmatch(r"auto|[^/]+:[0-9]+", options.address):
        raise SettingsError("--address: must be HOST:PORT or auto, on a node of the cluster")

    keys = {
        variable: os.environ[variable] if variable in os.environ else saved[name]
        for variable, name in [(API_KEY, "api_key"), (HANDOVER_KEY, "handover_key")]
        if variable in os.environ or name in saved
    }
    if options.context_replicas:
        keys.setdefault(HANDOVER_KEY, secrets.token_hex(32))
    limits = {name: getattr(options, name) for name in LIMITS}
    return Settings(
        replicas=options.replicas,
        max_replicas=options.max_replicas or options.replicas,
        context_replicas=options.context_replicas,
        target_requests=options.target_requests,
        threads=options.threads,
        address=options.address,
        host=options.host,
        port=options.port,
        **limits,
        tgi_compat=_is_tgi_compatible(rest, saved),
        server_arguments=[f"{flag_of(name)}={value}" for name, value in limits.items()] + rest,
        folder=os.getcwd(),
        config_name=given.config,
        config=config,
        keys=keys,
    )
