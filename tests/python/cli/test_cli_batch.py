"""`generate --input`, over scripted models."""

import json
import signal

import pytest
from batch_files import Batch, jsonl
from command_line import BOS, TIMEOUT, allow_interrupts, chat_model, ids, scripted


@pytest.fixture
def batch(scripted_program, tmp_path):
    return Batch(scripted_program, tmp_path, scripted())


def test_results_keep_the_input_order_and_equal_single_runs(batch, scripted_program):
    lines = [{"id": i, "prompt": "abc"[: i % 3 + 1], "max_tokens": 99 - i % 99} for i in range(300)]
    flags = ["--temperature", 1, "--seed", 5]
    results, err = batch(jsonl(*lines), *flags, "--max-batch-size", 4)
    assert [(result["line"], result["id"]) for result in results] == [
        (i + 1, i) for i in range(300)
    ]
    assert "300 of 300 prompts succeeded" in err
    for i in (0, 100, 299):
        single = [scripted(), lines[i]["prompt"], "--max-tokens", lines[i]["max_tokens"], *flags]
        assert results[i]["outputs"] == [scripted_program.answer(*single)]


def test_each_kind_of_line(batch):
    user, system = {"role": "user", "content": "a"}, {"role": "system", "content": "own"}
    lines = jsonl({"prompt": "a"}, {"messages": [user]}, {"messages": [system, user]})
    results, _ = batch(lines, "--system", "be", model=chat_model())
    texts = ["system:be,user:a,", "system:be,user:a,", "system:own,user:a,"]
    assert [result["prompt_token_ids"] for result in results] == [[BOS, *ids(t)] for t in texts]

    line = {"prompt": [3, 4], "messages": None, "max_tokens": None, "draft": [0], "top_k": 5}
    [result], _ = batch(jsonl(line), "-n", 2)
    assert result["prompt_token_ids"] == [3, 4]
    assert [len(output["token_ids"]) for output in result["outputs"]] == [2, 2]


def test_bad_lines_are_reported_by_number_and_the_rest_run(batch):
    bad = {
        b'{"prompt": "a"': "line: is not valid JSON",
        b'{"prompt": "\xff"}': "line: is not valid JSON",
        b'"a"': "line: must be an object",
        b"{}": "prompt: a line needs either",
        b'{"promt": "a"}': "promt: is not a known field; did you mean prompt?",
        b'{"prompt": "a", "top_p": 2}': "top_p: must be in",
        b'{"prompt": [999]}': "prompt: ",
        b'{"prompt": "a", "guided_decoding": {"regex": "("}}': "guided_decoding",
        b'{"messages": [{"role": "user", "content": "a"}]}': "messages: this model has no chat",
        b"[" * 1000: "line: nests more than",
        b"a" * (17 << 20): "line: is longer than 16 MiB",
    }
    results, err = batch(b"".join(line + b'\n\n{"prompt": "a"}\n' for line in bad), status=1)
    for i, message in enumerate(bad.values()):
        failed, served = results[2 * i : 2 * i + 2]
        assert failed["line"] == 3 * i + 1
        assert failed["error"]["message"].startswith(message)
        assert failed["error"]["message"].count(failed["error"]["field"] + ": ") == 1
        assert f"in.jsonl:{3 * i + 1}: {message}" in err
        assert served["outputs"] == results[1]["outputs"]


@pytest.mark.parametrize("name, line", [("in.txt", "%s"), ("in", '{"prompt": "%s"}')])
@pytest.mark.parametrize(
    "layout, numbers",
    [
        ("{}\n{}", [1, 2]),
        ("\ufeff{}\r\n{}\r\n", [1, 2]),
        ("{}\r{}\r", [1, 2]),
        ("\ufeff\r\n{}\n \t\n\ufeff{}\n\n", [2, 4]),
        ("\n" + "\r\n" * 40_000 + "{}\r\n{}", [40_002, 40_003]),
    ],
    ids=["no end", "Windows", "CR", "blanks", "CRLF across reads"],
)
def test_files_as_people_save_them(batch, name, line, layout, numbers):
    results, _ = batch(layout.format(line % " a", line % "b"), name=name)
    assert [result["prompt_token_ids"] for result in results] == [ids(" a"), ids("b")]
    assert [result["line"] for result in results] == numbers


def test_formats(batch):
    [result], _ = batch("{a}", "--input-format", "text")
    assert result["prompt_token_ids"] == ids("{a}")
    assert batch("")[0] == []
    results, _ = batch("a\nb".encode("utf-16"), name="in.txt")
    assert [result["prompt_token_ids"] for result in results] == [ids("a"), ids("b")]
    for content in ("a\nb".encode("utf-16-le"), b"PK\x03\x04\x14\x00"):
        results, err = batch(content, name="in.txt", status=2)
        assert results == [] and "save it as UTF-8" in err


def test_the_summary_counts_answers_that_were_cut_off(batch):
    model = chat_model()
    schema = '{"enum": ["abcdefgh"]}'
    _, err = batch("a\nb", "--json-schema", schema, "--max-tokens", 5, name="in", model=model)
    assert "2 of 2 prompts succeeded, but 2 answers were cut off at the token limit\n" in err
    _, err = batch("a\nb", "--json-schema", schema, "--max-tokens", 50, name="in", model=model)
    assert err.endswith("2 of 2 prompts succeeded\n")


def test_a_data_sets_keys_are_carried_and_a_misspelt_setting_is_not(batch):
    data = {"custom_id": "x", "topic": [1], "step": 2, "score": None, "line": 9, "error": "e"}
    data |= {"response": "r", "prompt_2": "p", "metadata": {"a": 1}, "model": "m"}
    [result], _ = batch(jsonl({"Prompt": "a", "id": 7, **data}))
    assert (result["line"], result["id"], result["columns"]) == (1, 7, data)
    assert result["prompt_token_ids"] == ids("a") and result["strategy"] == "greedy"

    keys = [
        "temprature",
        "maxTokens",
        "top-k",
        "Seed",
        "system",
        "num_predict",
        "temp",
        "parameters",
    ]
    lines = jsonl(*({"prompt": "a", key: 1} for key in keys))
    results, _ = batch(lines, status=1)
    assert [result["error"]["field"] for result in results] == keys
    results, _ = batch(lines, "--prompt-column", "prompt")
    assert [[*result["columns"]] for result in results] == [["prompt", key] for key in keys]

    [result], _ = batch(jsonl({"question": "a", "input": "b"}), status=1)
    assert "--prompt-column" in result["error"]["message"]


def test_a_prompt_may_be_a_chat(batch):
    messages = [{"role": "user", "content": "a"}]
    for line, flags in [({"prompt": messages}, []), ({"c": messages}, ["--prompt-column", "c"])]:
        [result], _ = batch(jsonl(line), *flags, model=chat_model())
        assert result["prompt_token_ids"] == [BOS, *ids("user:a,")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_the_files_that_flags_name_are_read_as_people_save_them(
    scripted_program, tmp_path, encoding
):
    def saved(name, value):
        text = "\ufeff" * (encoding == "utf-16-be") + json.dumps(value, indent=2) + "\n\n"
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
        return tmp_path / name

    command = ["generate", chat_model(), "a", "--max-tokens", 9]
    assert scripted_program.run(*command, "--json-schema", saved("s", {"const": "b"}))[0] == '"b"\n'
    out, _ = scripted_program.run(*command, "--logit-bias", f"@{saved('b', {'2': 100})}")
    assert out == "c" * 9 + "\n"


@pytest.mark.parametrize(
    "start, line, first",
    [(b"", b"a\n", 1), (b"", b'{"prompt": "a"}\n', 1), (b"id,prompt\r\n", b'1,"a"\r\n', 2)],
    ids=["text", "jsonl", "csv"],
)
def test_a_pipe_gets_each_answer_before_the_next_line_and_can_be_interrupted(
    scripted_program, start, line, first
):
    command = ["generate", scripted(), "--input", "-", "--max-tokens", 2]
    with scripted_program.start(*command, bufsize=0, preexec_fn=allow_interrupts) as process:
        process.stdin.write(start)
        for number in (first, first + 1):
            process.stdin.write(line)
            assert json.loads(process.stdout.readline())["line"] == number
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == -signal.SIGINT
        assert b"interrupted after line %d" % (first + 1) in process.stderr.read()


def test_input_is_read_only_a_window_ahead(scripted_program, tmp_path):
    (tmp_path / "in").write_text(jsonl({"prompt": "a", "max_tokens": 1}) * 100_000)
    command = ["generate", scripted(), "--input", "-"]
    with open(tmp_path / "in", "rb") as file, scripted_program.start(*command, stdin=file) as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.wait(TIMEOUT) == 141
        assert file.tell() < 300_000


def test_a_bar_is_drawn_only_on_a_terminal(batch, scripted_program, tmp_path):
    _, err = batch("a\nb\n", name="in.txt")
    assert err.startswith("tokendraw: Generating: 0%") and "\r" not in err and "\x1b" not in err
    command = ["generate", scripted(), "--input", tmp_path / "in.txt", "--max-tokens", 2]
    shown = scripted_program.on_terminal("stderr", *command)
    assert shown.startswith("\rGenerating [---")
    summary = "2 of 2 prompts succeeded, but 2 answers were cut off at the token limit"
    assert shown.endswith(f"\r\x1b[Ktokendraw: {summary}\r\n")
