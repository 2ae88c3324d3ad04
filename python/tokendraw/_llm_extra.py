"""Finds the engine and the program: in this package if it came in the full wheel, or else in the
one that tokendraw[llm] adds."""

import importlib.util
from pathlib import Path

import tokendraw
from tokendraw import _core

_INSTALL = '"tokendraw[llm] @ git+URL", or ".[llm]" in a clone: see docs/guide/getting-started.md'


def _find(pattern: str) -> Path | None:
    folders = [Path(_core.__file__).parent]
    if added := importlib.util.find_spec("tokendraw_llm"):
        folders += map(Path, added.submodule_search_locations or ())
    return next((path for folder in folders for path in folder.glob(pattern)), None)


def program_path() -> Path:
    if path := _find("tokendraw"):
        return path
    raise SystemExit(
        f"This tokendraw is the sampler alone, without its program. Run pip install {_INSTALL}"
    )


def make_engine_importable() -> None:
    """After this, `import tokendraw._engine` works."""
    module = _find("_engine*.so")
    if module is None:
        raise ImportError(
            f"This tokendraw is the sampler alone, without LLM. Run pip install {_INSTALL}"
        )
    ours, theirs = (Path(file).with_name("sources.sha256") for file in (_core.__file__, module))
    if ours == theirs:
        return
    if ours.read_text() != theirs.read_text():
        raise ImportError(
            "tokendraw and tokendraw-llm were built from different sources."
            f" Run pip install --force-reinstall {_INSTALL}"
        )
    if str(module.parent) not in tokendraw.__path__:
        tokendraw.__path__.append(str(module.parent))
