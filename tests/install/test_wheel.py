"""The wheel of scripts/wheel runs on machines other than the one that built it."""

import os
import re
import sys
import zipfile

import pytest
from installing import MODEL, Environment, run

# What every manylinux system has.
SYSTEM = re.compile(r"lib(c|m|z|gcc_s|resolv|stdc\+\+)\.so")


def test_the_wheel_is_small_and_tagged(wheel, from_wheel):
    with zipfile.ZipFile(wheel) as archive:
        kernels = [file.compress_size for file in archive.filelist if "ggml-cpu-" in file.filename]
    # two_kernels.cmake left most of them empty, so each counts again, as 1.5 times the largest.
    assert len(kernels) > 10
    assert os.path.getsize(wheel) + 1.5 * max(kernels) * (len(kernels) - 2) < 60_000_000
    assert re.search(r"-cp312-abi3-manylinux_2_\d+_x86_64\.whl$", wheel)
    assert from_wheel.packages() == {"numpy", "tokendraw"}


def test_the_wheel_carries_its_libraries_and_their_licences(from_wheel):
    site = from_wheel.site
    for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", site / "tokendraw/tokendraw")):
        assert path.startswith(str(site)) or SYSTEM.match(name), name

    (licences,) = site.glob("tokendraw-*.dist-info/licenses")
    packages = (licences / "debian-packages.txt").read_text().split()[::2]
    files = {os.path.basename(path) for path in run("dpkg", "--listfiles", *packages).split()}
    copied = {re.sub(r"-[0-9a-f]{8}\.", ".", path.name) for path in site.glob("tokendraw.libs/*")}
    assert len(copied) > 20 and copied <= files
    for name in [*packages, "llama.cpp", "nanobind", "xgrammar"]:
        assert any((licences / name.split(":")[0]).iterdir())


@pytest.mark.parametrize(("processor", "kernels"), [("Nehalem", "sse42"), ("Haswell", "haswell")])
def test_the_wheel_picks_kernels_that_an_older_processor_has(from_wheel, processor, kernels):
    script = f"""
import re, tokendraw as td
llm = td.LLM({MODEL!r}, threads=1)
print(llm.generate("One, two, three,", td.SamplingParams(max_tokens=1))[0].outputs[0].text)
print(*set(re.findall(r"libggml-cpu-(\\w+)", open("/proc/self/maps").read())))
"""
    said = run("qemu-x86_64", "-cpu", processor, from_wheel.python, "-c", script)
    assert said.split() == ["four", kernels]


@pytest.mark.parametrize("steps", ["other(); ours()", "ours(); other()"])
@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_wheel_shares_a_process_with_another_libstdcxx(from_wheel, tmp_path, mode, steps):
    (tmp_path / "other.cpp").write_text("""#include <sstream>
extern "C" int parse() { int n = 0; std::istringstream("42") >> n; return n; }
""")
    run("/usr/bin/g++", "-shared", "-fPIC", tmp_path / "other.cpp", "-o", tmp_path / "other.so")
    script = f"""
import ctypes
def other():
    assert ctypes.CDLL({str(tmp_path / "other.so")!r}, ctypes.{mode}).parse() == 42
def ours():
    import tokendraw as td
    params = td.SamplingParams(guided_decoding={{"choice": ["yes"]}})
    print(td.LLM({MODEL!r}, threads=1).generate("Say it.", params)[0].outputs[0].text)
{steps}
"""
    assert from_wheel.script(script) == "yes\n"


def test_the_ray_extra_brings_all_that_the_command_imports(wheel, tmp_path):
    python = Environment(tmp_path, f"{wheel}[ray]", sys.executable).python
    assert "--replicas" in run(python, "-m", "tokendraw.ray", "--help")
