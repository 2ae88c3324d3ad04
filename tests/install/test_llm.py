"""tokendraw[llm] from a git URL, and the wheel, each give the whole program and LLM."""

import os

import pytest
from installing import EQUAL_LOGITS_SEED_5, MODEL, ROOT, SAMPLE, run
from serving import REAL_MODEL, Server
from triton_clients import grpc_unary


@pytest.fixture(params=["from_git", "from_wheel"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_command_serves_a_chat_the_playground_and_grpc(installed, tmp_path):
    command = installed.command, "serve", REAL_MODEL, "--port=0", "--grpc-port=0", "--threads=1"
    with Server(command, tmp_path / "log", env=os.environ | {"PATH": "/usr/bin:/bin"}) as server:
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        body = {"messages": messages, "temperature": 0, "max_tokens": 7}
        reply = server.post("/v1/chat/completions", body).json()
        assert "Paris" in reply["choices"][0]["message"]["content"]
        assert b"<title>tokendraw" in server.get("/").body
        inputs = {
            "text_input": "One, two, three,",
            "max_tokens": 1,
            "exclude_input_in_output": True,
        }
        assert grpc_unary(server, "ensemble", inputs)["text_output"] == [" four"]


def test_the_command_generates(installed):
    flags = MODEL, "One, two, three,", "--max-tokens=1", "--threads=1"
    assert run(installed.command, "generate", *flags).split() == ["four"]
    assert "greedy" in run(installed.python, "-m", "tokendraw", "explain")


def test_llm_runs_on_the_libllama_that_came_with_it(installed):
    assert installed.script(SAMPLE).split() == EQUAL_LOGITS_SEED_5
    # The choice goes through the grammar worker.
    said = installed.script(f"""
import ssl, tokendraw as td
params = td.SamplingParams(guided_decoding={{"choice": ["yes"]}})
print(td.LLM({MODEL!r}, threads=1).generate("Say it. " * 5, params)[0].outputs[0].text)
print(open("/proc/self/maps").read())
""")
    answer, *maps = said.splitlines()
    assert answer == "yes"
    files = {line.split()[-1] for line in maps if "/libllama" in line or "/libggml" in line}
    assert len(files) == 4 and all(file.startswith(str(installed.site)) for file in files)
    assert "/.env/build/" not in said and "libggml-cpu-x64" not in said


def test_nothing_is_needed_from_the_checkout_or_another_libllama(installed):
    binaries = [*installed.site.glob("tokendraw*/*.so"), *installed.site.glob("*/tokendraw*")]
    assert {"tokendraw", "tokendraw-guide-worker"} < {binary.name for binary in binaries}
    for binary in binaries:
        libraries = run("ldd", binary)
        for word in (str(ROOT), ".env", "not found", "libllama.so.1", "libggml-base.so.1"):
            assert word not in libraries
