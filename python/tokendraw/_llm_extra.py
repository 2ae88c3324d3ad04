"""Finds the engine and the program: in this package if it came in the full wheel, or else in the
one that tokendraw[llm] adds."""

import importlib.util
from pathlib import Path

import tokendraw
from tokendraw import _core

_INSTALL = '"tokendraw[llm] @ git+URL", or ".[llm]" in a clone: see docs/guide/getting-started.md'
_MISMATCH = (
    "tokendraw and tokendraw-llm were built from different sources."
    f" Run pip install --force-reinstall {_INSTALL}"
)


def _find(pattern: str) -> Path | None:
    folders = [Path(_core.__file__).parent]
    if added := importlib.util.find_spec("tokendraw_llm"):
        folders += map(Path, added.submodule_search_locations or ())
    return next((path for folder in folders for path in folder.glob(pattern)), None)


def _is_from_other_sources(found: Path) -> bool:
    ours, theirs = (file.with_name("sources.sha256") for file in (Path(_core.__file__), found))
    return ours != theirs and ours.read_text() != theirs.read_text()


def program_path() -> Path:
    path = _find("tokendraw")
    if path is None:
        raise SystemExit(
            f"This tokendraw is the sampler alone, without its program. Run pip install {_INSTALL}"
        )
    if _is_from_other_sources(path):
        raise SystemExit(_MISMATCH)
    return path


def make_engine_importable() -> None:
    """After this, `import tokendraw._engine` works."""
    module = _find("_engine*.so")
    if module is None:
        raise ImportError(
            f"This tokendraw is the sampler alone, without LLM. Run pip install {_INSTALL}"
        )
    if _is_from_other_sources(module):
        raise ImportError(_MISMATCH)
    is_added = module.parent != Path(_core.__file__).parent
    if is_added and str(module.parent) not in tokendraw.__path__:
        tokendraw.__path__.append(str(module.parent))
