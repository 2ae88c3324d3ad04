"""Copies into a wheel each library that its binaries need, but for glibc's, and prints its path.

auditwheel would leave libstdc++ out, and ours is newer than many systems have. Each copy gets a
name of its own, or the loader would settle for an older library that the process has loaded.
"""

import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

GLIBC = re.compile(r"(lib(c|dl|m|mvec|pthread|resolv|rt|util)\.so|ld-linux)")

# ggml has a plug-in for each generation of processor, and looks for them by name beside itself.
PLUG_INS = "libggml-cpu-*.so"

SHT_DYNSYM, STB_WEAK, STB_GNU_UNIQUE = 11, 2, 10


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_libraries(binaries: list[Path]) -> dict[str, Path]:
    return {
        name: Path(path)
        for binary in binaries
        for name, path in re.findall(r"^\s*(\S+) => (.+) \(0x", run("ldd", binary), re.MULTILINE)
        if not GLIBC.match(name)
    }


def copy_without_unique_symbols(source: Path, destination: Path) -> Path:
    """The loader keeps one STB_GNU_UNIQUE symbol of a name for the whole process. Two libstdc++
    would then share the numbers of their locale facets, and the second crash in any stream."""
    elf = bytearray(source.read_bytes())
    sections, size, count = struct.unpack_from("<Q10xHH", elf, 0x28)
    for header in range(sections, sections + size * count, size):
        kind, start, length, step = struct.unpack_from("<4xI16xQQ16xQ", elf, header)
        if kind == SHT_DYNSYM:
            for info in range(start + 4, start + length, step):
                if elf[info] >> 4 == STB_GNU_UNIQUE:
                    elf[info] = STB_WEAK << 4 | elf[info] & 15
    destination.write_bytes(elf)
    return destination


def bundle(package: Path) -> None:
    binaries = [path for path in package.iterdir() if path.is_file() and is_binary(path)]
    ggml = next(path for name, path in needed_libraries(binaries).items() if "libggml." in name)
    plug_ins = {path.name: path for path in ggml.parent.glob(PLUG_INS)}
    libraries = needed_libraries([*binaries, *plug_ins.values()])
    renamed = {name: f"tokendraw-{name}" for name in libraries}
    renames = [word for pair in renamed.items() for word in ("--replace-needed", *pair)]

    (package / "lib").mkdir()
    for name, source in (libraries | plug_ins).items():
        copy = copy_without_unique_symbols(source, package / "lib" / renamed.get(name, name))
        run("patchelf", "--set-soname", copy.name, *renames, copy)
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", copy)
    for binary in binaries:
        run("patchelf", *renames, binary)
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/lib", binary)


def main(wheel: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, "-m", "wheel", "unpack", "--dest", folder, wheel)
        (unpacked,) = Path(folder).iterdir()
        bundle(unpacked / "tokendraw")
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", destination, unpacked)
    print((destination / wheel.name).resolve())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
