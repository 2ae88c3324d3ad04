"""Makes tokendraw's extras require the tokendraw-llm of the same source. The build calls this."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def source_url() -> str:
    # pip deletes a clone that it made, but its wheel cache and `pip freeze` keep this URL.
    is_pips = any(name.startswith("pip-") for name in ROOT.parts[-2:])
    if is_pips and (ROOT / ".git").exists():
        # Debian 12's pip cannot read a requirement whose URL has no host.
        origin = git("config", "remote.origin.url").replace("file:///", "file://localhost/")
        parts = urlsplit(origin)
        # A token must not be written to the installed metadata.
        has_secret = parts.password or (parts.username and parts.scheme != "ssh")
        if parts.scheme and not has_secret:
            commit = git("rev-parse", "HEAD")
            return f"git+{origin}@{commit}#subdirectory={FOLDER.relative_to(ROOT)}"
    return FOLDER.as_uri()


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    is_full = os.environ.get("TOKENDRAW_FULL_WHEEL")
    needs = [] if is_full else [f"tokendraw-llm @ {source_url()}"]
    return {"optional-dependencies": dict.fromkeys(settings["extras"], needs)}
