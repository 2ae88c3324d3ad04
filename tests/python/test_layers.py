import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"

# Lowest first, as in docs/internals/architecture.md. Folders on one row do not include each other.
ROWS = [
    ["params"],
    ["kernels"],
    ["decode"],
    ["text"],
    ["guide", "options"],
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
# LMI's routes take OpenAI's bodies too.
ACROSS = {("server/lmi/protocol.cpp", "server/openai/protocol.h")}
HEIGHTS = {folder: height for height, row in enumerate(ROWS) for folder in row}


def layer_of(path):
    return max((folder for folder in HEIGHTS if path.startswith(folder + "/")), key=len)


def test_a_folder_includes_only_lower_ones():
    files = [path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".cuh")]
    assert len(files) > 100
    for file in files:
        path = file.relative_to(SOURCE).as_posix()
        own = layer_of(path)
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            if (path, header) in ACROSS:
                continue
            if (SOURCE / header).exists() and (other := layer_of(header)) != own:
                assert HEIGHTS[other] < HEIGHTS[own], f"{file} includes {header}"
