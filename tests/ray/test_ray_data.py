import json
import subprocess
import sys
from pathlib import Path

from serving import REAL_MODEL

EXAMPLE = Path(__file__).parents[2] / "examples/ray_data"


def run(file, *flags):
    command = [sys.executable, EXAMPLE / "generate.py", REAL_MODEL, file, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_the_example_gives_a_servers_texts_in_order(one_server, tmp_path):
    prompts = (EXAMPLE / "prompts.txt").read_text().splitlines()
    too_long = "word " * 9000
    file = tmp_path / "prompts.txt"
    file.write_text("\ufeff" + "\r\n\r\n".join([*prompts * 9, too_long, "007"]))
    done = run(file, "--max-tokens=2")
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["line"] for row in rows] == list(range(1, 77, 2)), done.stderr
    refused = rows.pop(-2)
    assert (done.returncode, refused["text"]) == (1, "") and "9001 tokens" in refused["error"]
    expected = {
        prompt: one_server.complete(prompt, max_tokens=2, temperature=0)["choices"][0]["text"]
        for prompt in [*prompts, "007"]
    }
    assert [(row["prompt"], row["text"], row["error"]) for row in rows] == [
        (prompt, expected[prompt], "") for prompt in [*prompts * 9, "007"]
    ]


def test_a_file_that_is_not_utf8_is_named(tmp_path):
    file = tmp_path / "prompts.txt"
    file.write_bytes("café".encode("latin-1"))
    assert f"{file} is not UTF-8" in run(file).stderr
