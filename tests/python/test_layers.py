"""The layers of docs/internals/architecture.md, held against every #include."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE, PUBLIC, BINDINGS = ROOT / "src", ROOT / "include/tokendraw", ROOT / "python/bindings"

# Lowest first. Folders on one row do not include each other.
ROWS = [
    ["params"],
    ["kernels"],
    ["decode"],
    ["text"],
    ["guide", "image", "options"],
    ["engine"],
    ["json"],
    ["hub", "tokenizer"],
    ["llama"],
    ["chat"],
    ["server/service"],
    ["server/http", "server/disagg"],
    ["server/openai", "server/triton", "server/lmi", "server/playground"],
    ["server"],
    ["cli"],
]
HEIGHTS = {folder: height for height, row in enumerate(ROWS) for folder in row}

# LMI's routes take OpenAI's bodies too.
ACROSS = {("server/lmi/protocol.cpp", "server/openai/protocol.h")}

# The lowest folder that may include each public header.
PUBLIC_HEADERS = {
    "params": "error explain filters param_table params types",
    "kernels": "cuda sampler",
    "decode": "beam_search constraint draft sequence",
    "text": "guide_limits image tokenizer",
    "options": "chat_settings engine handover image_encoder load model request",
    "chat": "chat",
}
PUBLIC_HEIGHTS = {
    f"tokendraw/{name}.h": HEIGHTS[folder]
    for folder, names in PUBLIC_HEADERS.items()
    for name in names.split()
}


def layer_of(path):
    return max((folder for folder in HEIGHTS if path.startswith(folder + "/")), key=len)


def height_of(header):
    return PUBLIC_HEIGHTS[header] if header in PUBLIC_HEIGHTS else HEIGHTS[layer_of(header)]


def included_by(file):
    """The project's own headers, in src or public."""
    headers = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
    return [one for one in headers if one.startswith("tokendraw/") or (SOURCE / one).exists()]


def test_a_folder_includes_only_lower_ones():
    files = [path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")]
    assert len(files) > 100
    for file in files:
        path = file.relative_to(SOURCE).as_posix()
        own = layer_of(path)
        for header in included_by(file):
            if header in PUBLIC_HEIGHTS:
                assert height_of(header) <= HEIGHTS[own], f"{path} includes {header}"
            elif layer_of(header) != own and (path, header) not in ACROSS:
                assert height_of(header) < HEIGHTS[own], f"{path} includes {header}"


def test_a_public_header_says_what_it_is_and_includes_nothing_private_or_higher():
    files = {f"tokendraw/{file.name}": file for file in PUBLIC.iterdir()}
    assert set(files) == set(PUBLIC_HEIGHTS)
    for name, file in files.items():
        assert file.read_text().startswith("// "), name
        for header in included_by(file):
            assert PUBLIC_HEIGHTS[header] <= PUBLIC_HEIGHTS[name], f"{name} includes {header}"


def test_the_bindings_include_no_server_and_the_samplers_no_engine():
    """`pip install` builds the sampler's modules where the engine's libraries are missing."""
    files = list(BINDINGS.iterdir())
    assert len(files) > 10
    for file in files:
        highest = "chat" if file.stem in ("engine_module", "outputs") else "decode"
        for header in included_by(file):
            assert height_of(header) <= HEIGHTS[highest], f"{file.name} includes {header}"
