"""Tables and JSON as people save them, for `generate --input`."""

import csv
import json
import random
import re
from pathlib import Path

import pytest
from batch_files import Batch, as_csv, byte_model, jsonl, prompts_of
from command_line import TIMEOUT

PROMPTS = ['Say "hi", twice; or\tnot', "two\nlines, é 日本 😀"]
ROWS = [["id", "prompt"], ["1", PROMPTS[0]], ["2", PROMPTS[1]]]
TABLE = as_csv(ROWS)
OBJECTS = [{"id": str(i + 1), "prompt": prompt} for i, prompt in enumerate(PROMPTS)]


@pytest.fixture
def batch(scripted_program, tmp_path):
    return Batch(scripted_program, tmp_path, byte_model())


def test_a_csv_has_a_header_and_records_that_span_lines(batch):
    results, err = batch('id,prompt\n7,"two\nlines"\n8,one\n', name="in.csv")
    assert prompts_of(results) == ["two\nlines", "one"]
    assert [(result["line"], result["id"]) for result in results] == [(2, "7"), (4, "8")]
    assert results[1]["columns"] == {"id": "8", "prompt": "one"}
    assert "2 of 2 prompts" in err


TABLES = {
    "plain": TABLE,
    "LF": as_csv(ROWS, lineterminator="\n"),
    "CR": TABLE.replace("\r\n", "\r"),
    "CRLF in cells": as_csv(ROWS, lineterminator="\n").replace("\n", "\r\n"),
    "CR CR LF": TABLE.replace("\r\n", "\r\r\n"),
    "no last line end": TABLE.rstrip(),
    "BOM": TABLE.encode("utf-8-sig"),
    "BOM and quotes": as_csv(ROWS, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "Unicode Text": as_csv(ROWS, dialect="excel-tab").encode("utf-16"),
    "big-endian": ("\ufeff" + TABLE).encode("utf-16-be"),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "bars": as_csv(ROWS, delimiter="|"),
    "sep": "sep=;\r\n" + as_csv(ROWS, delimiter=";"),
    "another sep": '"sep=^"\r\n' + as_csv(ROWS, delimiter="^"),
    "title": as_csv([["Prompts, May", ""], ["", ""], *ROWS]),
    "comments": "# Exported: today, by me\n# Source: here\n" + TABLE,
    "a comment that names columns": "# columns: id, prompt\n" + TABLE,
    "a title that is a column's name": as_csv([["Prompt", ""], *ROWS]),
    "a title with another separator": "Prompt, answer list\n" + as_csv(ROWS, delimiter=";"),
    "blank rows": "\n" + as_csv([ROWS[0], ROWS[1], [], ["", " "], ROWS[2], ["", ""]]),
    "letter case": as_csv([["ID", " PROMPT "], *ROWS[1:]]),
    "column order": as_csv([row[::-1] for row in ROWS]),
    "a last separator": as_csv([[*row, ""] for row in ROWS]),
    "spaces": 'id, prompt\n1, "Say ""hi"", twice; or\tnot"\n2, "two\nlines, é 日本 😀"\n',
    "joined": "\ufeff" + as_csv(ROWS[:2]) + "\ufeff" + as_csv(ROWS[::2]),
}


@pytest.mark.parametrize("name", ["in.CSV", "in.txt", "-"])
@pytest.mark.parametrize("form", TABLES)
def test_tables_as_people_save_them(batch, form, name):
    results, _ = batch(TABLES[form], name=name)
    assert prompts_of(results) == PROMPTS
    assert [result["id"] for result in results] == ["1", "2"]
    assert {len(result["columns"]) for result in results} == {2}


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_random_tables_read_as_pythons_csv_wrote_them(batch, delimiter, quoting):
    rng = random.Random(1)

    def cell():
        return "".join(rng.choices('a "",;\t\n\'\\#é😀', k=rng.randrange(80)))

    rows = [{"a": cell(), "prompt": cell() + "x", "b": cell()} for _ in range(400)]
    text = as_csv([rows[0], *map(dict.values, rows)], delimiter=delimiter, quoting=quoting)
    results, _ = batch(text.encode("utf-16"), name="in.csv")
    assert [result["columns"] for result in results] == rows
    assert prompts_of(results) == [row["prompt"] for row in rows]


def test_in_one_column_nothing_separates(batch):
    text = 'Prompt\na, b; c\n"d, ""e"""\n"f" said g\nprompt\n'
    for title, name in [("", "in.csv"), ("", "-"), ("My prompts\n\n", "in.csv"), ("Mine\n\n", "-")]:
        results, _ = batch(title + text, name=name)
        assert prompts_of(results) == ["a, b; c", 'd, "e"', '"f" said g', "prompt"]


def test_odd_headers_and_rows(batch):
    results, err = batch(
        ",prompt,x,x,seed\n0,a,1,2,3\n1,b\n2,,c\n3,d,e,f,g,h\n", name="-", status=1
    )
    assert results[0]["columns"] == dict(column_1="0", prompt="a", x="1", x_4="2", seed="3")
    assert prompts_of(results[:2]) == ["a", "b"]
    assert results[2]["error"]["message"] == "prompt: is empty"
    assert "stdin:5: line: has 6 cells, and the header 5" in err
    assert 'set nothing: "seed"' in err


@pytest.mark.parametrize(
    "text",
    [
        "[INST] a [/INST]\n[INST] b [/INST]",
        "[] a\nb",
        "[[Link]] a\nb",
        "Write a short, prompt, polite reply\nOne, two, three",
        "Hello, you\nBye, you",
        "Explain\nf(a,prompt,b)\nThanks",
        "1,2,3\n4,5,6",
        "late\nprompt\nearly",
        '"Open\nand shut"',
    ],
)
def test_text_stays_text(batch, text):
    assert prompts_of(batch(text, name="-")[0]) == text.split("\n")


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("in.csv", "id;question\n1;a\n", 'named "prompt" in line 1, which has "id", "question"'),
        ("-", "id,question\n1,a\n", "--prompt-column"),
        ("in.txt", "Row ID\tQuestion\n1\tWhat is a\n", "--prompt-column"),
        ("in.yaml", "- prompt: a\n", "YAML is not a batch format"),
        ("in.csv", "a\nb\n", "--input-format text"),
        ("in.csv", "id,kind,text\n1,prompt,a\n", "if line 2 is the header"),
        ("in.csv", "word\nlate\nprompt\nearly\n", "if line 3 is the header"),
        ("in.csv", "Prompt,PROMPT\na,b\n", "prompt: two columns have this name"),
        ("in.csv", '"id,prompt\n1,a\n', "line 1 has a quote that is not closed"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(batch, name, text, message):
    results, err = batch(text, name=name, status=2)
    assert results == [] and message in err


@pytest.mark.parametrize("header", ["id, prompt, expected answer text", "id,prompt,cost ($)"])
def test_a_header_with_an_id_is_no_sentence(batch, header):
    assert prompts_of(batch(header + "\n1,a\n2,b,c", name="-")[0]) == ["a", "b"]


@pytest.mark.parametrize(
    "text, message",
    [
        ('id\tprompt\n1\t"Hello\n2\tb\n3\tIt is 5"\n', "look like rows of their own"),
        ("id,prompt,\n1,Hello, world\n", "has 3 cells, and the header 2"),
        ('{"data": [{"prompt": "a"}]}', "give its array alone"),
        ('{"prompt": {"0": "a"}}', "from pandas"),
    ],
)
def test_a_record_that_would_be_misread_is_an_error(batch, text, message):
    [result], _ = batch(text, name="-", status=1)
    assert message in result["error"]["message"]


def test_json_lines_may_be_strings(batch):
    assert prompts_of(batch(jsonl(*PROMPTS))[0]) == PROMPTS


def test_a_code_page_must_be_named(batch):
    data = "id,prompt\r\n1,a\r\n2,“é”\r\n".encode("cp1252")
    results, _ = batch(data, name="in.csv", status=1)
    assert "--input-encoding windows-1252" in results[1]["error"]["message"]
    results, _ = batch(data, "--input-encoding", "windows-1252", name="in.csv")
    assert prompts_of(results) == ["a", "“é”"]
    assert "not an encoding" in batch(data, "--input-encoding", "x", status=2)[1]
    assert (
        "line 2 is not valid UTF-16" in batch("a\nb".encode("utf-16")[:-1], name="-", status=1)[1]
    )


@pytest.mark.parametrize("form", ["csv", "json"])
def test_flags_choose_a_column_or_fill_a_template(batch, form):
    row = {"Source Text": "{to}", "to": 5, "max_tokens": "x"}
    text = as_csv([row, row.values()]) if form == "csv" else json.dumps([row])
    [result], _ = batch(text, "--prompt-column", "source_text", name="-")
    assert prompts_of([result]) == ["{to}"] and [*result["columns"]] == [*row]
    results, _ = batch(text, "--prompt-template", "{{{source text}}} in {TO}.", name="-")
    assert prompts_of(results) == ["{{to}} in 5."]
    _, err = batch(text, "--prompt-template", "{to} {from}", name="-", status=1 + (form == "csv"))
    assert "from" in err and '"Source Text"' in err


def test_templates(batch, tmp_path):
    (tmp_path / "template").write_text("Q: {prompt}\r\nA:\r\n")
    results, _ = batch("a\nb", "--prompt-template", "template", name="-")
    assert prompts_of(results) == ["Q: a\nA:", "Q: b\nA:"]
    for template in ['{"a": 1} {prompt}', "{prompt", "{prompt}}", "{{prompt}}"]:
        assert "{{ and }} for braces" in batch("a", "--prompt-template", template, status=2)[1]


DOCUMENTS = {
    "indented array": json.dumps(OBJECTS, indent=2),
    "array on one line": json.dumps(OBJECTS, separators=(",", ":"), ensure_ascii=False),
    "array of strings": json.dumps(PROMPTS, indent=2),
    "array of token ids": json.dumps([[*prompt.encode()] for prompt in PROMPTS], indent=1),
    "array with a last comma": json.dumps(OBJECTS)[:-1] + ",\n]",
    "two arrays": jsonl(OBJECTS[:1], [], OBJECTS[1:]),
    "PowerShell": json.dumps(OBJECTS, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "indented objects": "\n".join(json.dumps(one, indent="\t") for one in OBJECTS),
    "no indent": "\n".join(json.dumps(one | {"x": [{}]}, indent=0) for one in OBJECTS),
    "wrapped lines": jsonl(*OBJECTS).replace(', "prompt"', ',\n "prompt"'),
    "objects on one line": "".join(map(json.dumps, OBJECTS)),
    "commas": jsonl(*OBJECTS).replace("}\n", "},\n"),
}


@pytest.mark.parametrize("name", ["in.json", "-"])
@pytest.mark.parametrize("form", DOCUMENTS)
def test_json_as_people_save_it(batch, form, name):
    assert prompts_of(batch(DOCUMENTS[form], name=name)[0]) == PROMPTS


def test_a_line_that_is_broken_off_anywhere_costs_no_other(batch):
    whole = json.dumps({"prompt": 'a"\\', "x": [{"y": [1]}, {}], "seed": 1})
    cuts = [whole[:size] for size in range(1, len(whole))] + [whole + "]", whole + " x"]
    results, _ = batch("".join(f'{cut}\n{{"prompt": "b"}}\n' for cut in cuts), status=1)
    assert [result["line"] for result in results] == [*range(1, 2 * len(cuts) + 1)]
    assert all("not valid JSON" in result["error"]["message"] for result in results[::2])
    assert prompts_of(results[1::2]) == ["b"] * len(cuts)

    results, _ = batch('{\n  "prompt": "a\n  "seed": 1\n}\n{\n  "prompt": "b"\n}', status=1)
    assert [(one["line"], "error" in one) for one in results] == [(1, True), (5, False)]
    _, err = batch('[\n{"prompt": "a"},\n{\n"prompt": "b",\n}\n]', status=1)
    assert "in.jsonl:3: line: is not valid JSON: parse error at line 5," in err
    results, _ = batch('["a", 5, {"prompt": b}, "c"]', status=1)
    assert ["error" in result for result in results] == [False, True, True, False]


@pytest.mark.parametrize(
    "text, message",
    [
        ('[\n"a",\n"b",', "the array from line 1 is not closed"),
        ('["a", "b"\n"c"]', "line 2 is not valid JSON"),
        ('["a", "b",\n{"prompt": "c}\n]', "the item on line 2 is not valid JSON"),
        ('id,prompt\n1,a\n2,b\n3,"c\n4,d\n', "the row on line 4 has a quote that is not closed"),
        ('id,prompt\n1,a\n2,b\n3,"c\n4,"d"\n', "the row on line 4 has a quote that is not closed"),
    ],
)
def test_a_fault_that_hides_the_next_record_ends_the_run(batch, text, message):
    results, err = batch(text, name="-", status=1)
    assert prompts_of(results) == ["a", "b"]
    assert message in err and "the rest were not read" in err


LONG = "x" * 200
BATCH_LINE = {"custom_id": LONG, "url": "/v1/completions", "body": {"prompt": "a"}}


@pytest.mark.parametrize(
    "start, record, end, flags",
    [
        ("[", json.dumps({"prompt": "a", "x": LONG}) + ",", "]", []),
        ("x,prompt\n", f'"{LONG}",a\n', "", ["--output-format", "csv", "--output", "/dev/stdout"]),
        ("", jsonl(BATCH_LINE), "", []),
    ],
    ids=["array", "csv", "batch"],
)
def test_memory_is_flat_over_100_000_records(scripted_program, tmp_path, start, record, end, flags):
    (tmp_path / "in").write_text(start + record * 100_000 + end)
    command = ["generate", byte_model(), "--input", tmp_path / "in", "--max-tokens", 1, *flags]
    peaks = []
    with scripted_program.start(*command, "--quiet") as run:
        for count, _ in enumerate(run.stdout, start=1 - start.count("\n")):
            if count in (10_000, 95_000):  # The full pipe keeps it running.
                status = Path(f"/proc/{run.pid}/status").read_text()
                peaks.append(int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]))
        assert (run.wait(TIMEOUT), count) == (0, 100_000)
    assert peaks[1] - peaks[0] < 4000  # The input alone would be 18,000.
