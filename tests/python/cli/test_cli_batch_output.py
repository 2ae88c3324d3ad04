"""`generate --output`: tables, and runs that are resumed."""

import csv
import json
import os
import random
import signal

import pytest
from batch_files import Batch, as_csv, byte_model, jsonl, read_table
from command_line import TIMEOUT, strict_json
from pydantic import BaseModel
from serving import wait_for


@pytest.fixture
def batch(scripted_program, tmp_path):
    return Batch(scripted_program, tmp_path, byte_model())


class Place(BaseModel):
    city: str


class Review(BaseModel):
    mood: str
    stars: int
    text: str
    place: Place


REVIEW = {"mood": "=1+1", "stars": -2, "text": 'é, "b"\nc', "place": {"city": "Oslo"}}


def test_a_table_has_the_inputs_columns_and_the_schemas_fields(batch, tmp_path):
    said = json.dumps(REVIEW, ensure_ascii=False)
    schema = json.dumps({"$defs": {"Top": {"properties": {}}}} | Review.model_json_schema())
    text = as_csv([["Line", "prompt", "Mood", "error"], ["9", "a", "@x", "no"], ["8", "", "", ""]])
    flags = ["--json-schema", schema, "--max-tokens", 200, "--output", "out.csv"]
    batch(text, *flags, name="in.csv", model=byte_model(said), status=1)
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbfoutput_line,Line,")
    good, bad = read_table(tmp_path / "out.csv")
    assert good == {
        "output_line": "2",
        "Line": "9",
        "prompt": "a",
        "Mood": "'@x",
        "error": "no",
        "output_mood": "'=1+1",
        "stars": "-2",
        "text": REVIEW["text"],
        "place": '{"city":"Oslo"}',
        "output_text": said,
        "finish_reason": "stop",
        "output_error": "",
    }
    assert (bad["Line"], bad["output_error"], bad["stars"]) == ("8", "prompt: is empty", "")

    batch(text, *flags, "--max-tokens=5", "--overwrite", name="-", model=byte_model(said), status=1)
    cut, _ = read_table(tmp_path / "out.csv")
    assert (cut["output_text"], cut["stars"], cut["finish_reason"]) == (said[:5], "", "length")


def test_json_becomes_a_table(batch, tmp_path):
    branches = [{"properties": {name: {"const": 1}}, "required": [name]} for name in "ab"]
    schema = {"$ref": "#/$defs/A", "$defs": {"A": {"anyOf": branches}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    first = {"prompt": "a", "response_format": wanted, "max_tokens": 20}
    lines = jsonl(first, {"prompt": "b", "n": 2, "temperature": 1e-6, "note": "x"})
    batch(lines, "--output", "out.tsv", model=byte_model('{"b": 1}'))
    rows = read_table(tmp_path / "out.tsv", dialect="excel-tab")
    assert [(row["line"], row["prompt"], row["a"], row["b"]) for row in rows] == [
        ("1", "a", "", "1"),
        *[("2", "b", "", "")] * 2,
    ]
    assert json.loads(rows[2]["other_keys"]) == {"n": 2, "temperature": 1e-6, "note": "x"}


def test_no_cell_is_a_formula(batch, tmp_path):
    risky = ["=A1", "+1", "-A1", "-1+A1", "@SUM(1)", " =A1", "\t=A1", "\n=A1", "\uff1dA1"]
    safe = ["-1", "-1.5e-3", "a=b", 'a;=A1,"', "'"]
    rows = [["=head", "prompt"], *([cell, "a"] for cell in risky + safe)]
    text = as_csv(rows, delimiter=";", quoting=csv.QUOTE_ALL)
    batch(text, "--output", "out.csv", name="in.csv", model=byte_model("=1"))
    written = read_table(tmp_path / "out.csv", delimiter=";")
    assert [row["'=head"] for row in written] == ["'" + cell for cell in risky] + safe
    assert {row["text"] for row in written} == {"'=1"}


def numbered(count):
    return as_csv([["id", "prompt"], *([i, f"é\n{i}"] for i in range(count))])


def ids_in(path):
    if path.suffix == ".csv":
        return [int(row["id"]) for row in read_table(path)]
    return [int(strict_json(line)["id"]) for line in path.read_bytes().split(b"\n")[:-1]]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_run_that_is_killed_and_resumed_has_each_line_once(scripted_program, tmp_path, name):
    output = tmp_path / name
    data = numbered(9000).encode()
    command = ["generate", byte_model(), "--input", "-", "--max-tokens", 2, "--output", output]
    for share, kill in [(1, signal.SIGKILL), (2, signal.SIGTERM), (3, signal.SIGKILL)]:
        size = output.stat().st_size if share > 1 else 0
        with scripted_program.start(*command, bufsize=0) as run:
            run.stdin.write(data[: len(data) * share // 4])
            wait_for(lambda size=size: output.exists() and output.stat().st_size > size)
            assert "another run is writing" in scripted_program.refusal(*command)
            run.send_signal(kill)
            assert run.wait(TIMEOUT) == -kill
        os.truncate(output, output.stat().st_size - 7)
    _, err = scripted_program.run(*command, "--max-batch-size", 7, stdin=data)
    assert "going on from there" in err and "9000 of 9000 prompts succeeded" in err
    assert ids_in(output) == [*range(9000)]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_file_may_be_torn_anywhere(batch, tmp_path, name):
    output = tmp_path / name
    flags = ["--output", name, "-n", 2, "--temperature", 1, "--seed", 1, "--max-batch-size", 1]
    text = numbered(3) + "3,\r\n"

    def run():
        _, err = batch(text, *flags, "--no-enable-prefix-caching", name="in.csv", status=1)
        assert "3 of 4 prompts succeeded, but 6 answers were cut off" in err
        return output.read_bytes()

    whole = run()
    line_ends = [i + 1 for i, byte in enumerate(whole) if byte == ord("\n")]
    for size in [0, 1, len(whole) - 1, *line_ends, *random.Random(1).sample(range(len(whole)), 8)]:
        os.truncate(output, size)
        assert run() == whole, size
    output.write_bytes(whole + whole.split(b"\n")[-2][:5])
    assert run() == whole


def test_records_that_were_added_run_too(batch, tmp_path):
    for count in (2, 2, 5):
        batch(numbered(count), "--output", "out.csv", name="in.csv")
        assert ids_in(tmp_path / "out.csv") == [*range(count)]


def test_only_this_runs_own_file_is_resumed(batch, tmp_path):
    output, journal, schema = tmp_path / "out", tmp_path / "out.resume", tmp_path / "schema"
    schema.write_text("{}")
    common = ["--output", output, "--json-schema", schema]
    batch(numbered(3), *common, name="in.csv")
    whole, entries = output.read_bytes(), journal.read_bytes()

    def refusal(*flags, text=None, holds=whole, **options):
        output.write_bytes(holds)
        _, err = batch(text or numbered(4), *common, *flags, name="in.csv", status=2, **options)
        assert output.read_bytes() == holds and "--overwrite" in err
        assert not journal.exists() or journal.read_bytes() == entries
        return err

    for flag, value in [
        ("--seed", 1),
        ("--max-tokens", 3),
        ("--system", "s"),
        ("--system", ""),
        ("--tool-choice", "none"),
        ("--chat", None),
        ("--tools", '[{"type": "function", "function": {"name": "f"}}]'),
        ("--prompt-column", "id"),
        ("--output-format", "csv"),
        ("--dtype", "f32"),
    ]:
        assert f"another {flag};" in refusal(flag if value is None else f"{flag}={value}")
    assert "another MODEL" in refusal(model=byte_model("a"))
    assert "differ at prompt 2" in refusal(text=numbered(4).replace('\n1"', '\nx"'))
    assert "differ at prompt 3" in refusal(text=numbered(2))
    assert "at result 2" in refusal(holds=whole.replace(b'"id":"1"', b'"id":"x"'))
    assert "at result 3" in refusal(holds=whole.replace(b'"id":"2",', b"", 1))
    assert "at result 1" in refusal(holds=b"my notes")
    assert "has more in it" in refusal(holds=whole + b'{"mine": 1}\n')
    assert "has more in it" in refusal(holds=whole + b"my note")
    schema.write_text('{"type": "string"}')
    assert "another --guided-decoding" in refusal()
    journal.unlink()
    assert "exists" in refusal() and not journal.exists()

    batch(numbered(1), *common, "--overwrite", name="in.csv", model="{}", status=1)
    assert output.read_bytes() == whole
    batch(numbered(1), *common, "--overwrite", name="in.csv")
    assert ids_in(output) == [0]


def test_outputs_that_cannot_be(batch, tmp_path):
    (tmp_path / "link").symlink_to("in.csv")
    (tmp_path / "cv.resume").write_text("mine")
    for flags, status, message in [
        ("--output link --overwrite", 2, "it is the input"),
        ("--output cv --overwrite", 2, "cv.resume is in the way"),
        ("--output no/out", 2, "No such file"),
        ("--output out.xlsx", 2, "name a .csv"),
        ("--output out.csv --logprobs 1", 2, "logprobs: a table cannot show"),
        ("--overwrite", 2, "is for --output"),
        ("--output /dev/full", 1, "cannot write /dev/full"),
    ]:
        assert message in batch("prompt\na", *flags.split(), name="in.csv", status=status)[1]
        assert (tmp_path / "in.csv").read_text() == "prompt\na"
    assert (tmp_path / "cv.resume").read_text() == "mine"
    assert "is for --input" in batch.program.refusal("generate", "m", "a", "--output", "x")
