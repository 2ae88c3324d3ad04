"""`generate` on one prompt, over scripted models."""

import json
import math
import re
import signal

import pytest
from command_line import (
    BOS,
    LETTERS,
    TEMPLATE,
    TIMEOUT,
    allow_interrupts,
    chat_model,
    ids,
    scripted,
)

ENDLESS = ["generate", scripted(), "a", "--max-seq-len", 50_000_000]


@pytest.fixture
def cli(scripted_program):
    return scripted_program


def prompt_ids(cli, *arguments, **options):
    return cli.json("generate", *arguments, "--max-tokens", 1, **options)["prompt_token_ids"]


def says(*pieces, **model):
    """A model that answers the prompt `^` with these pieces, then with EOS."""
    count = len(pieces)
    script = list(range(2, count + 2)) + [1]
    return [scripted(pieces=["^", "$", *pieces], eos=[1], script=script, **model), "^"]


def test_a_fresh_seed_is_reported_and_repeats_the_text(cli):
    command = ["generate", scripted(), "a", "--temperature", 1, "--max-tokens", 32]
    text, summary = cli.run(*command)
    seed = re.fullmatch(r"tokendraw: temperature, seed (\d+), 32 tokens .*\(length\)\n", summary)[1]
    assert cli.run(*command, "--seed", seed, "--quiet") == (text, "")
    assert cli.run(*command)[0] != text


def test_a_flag_with_no_effect_is_pointed_out(cli):
    _, notes = cli.run("generate", *says("x"), "--length-penalty", 1)
    assert "--length-penalty has no effect: only beam search uses it" in notes


def test_several_outputs_each_get_a_heading(cli):
    command = ["generate", scripted(), "a", "--use-beam-search", "-n", 2, "--max-tokens", 4]
    assert cli.run(*command)[0] == "".join(
        f"--- {out['index'] + 1} of 2 (length, score {out['beam_score']:.4f}) ---\n{out['text']}\n"
        for out in cli.json(*command)["outputs"]
    )


@pytest.mark.parametrize("stdin", [b"a\n\nb", b"a\n\nb\n", b"\xef\xbb\xbfa\r\n\r\nb\r\n"])
def test_a_prompt_from_stdin(cli, stdin):
    assert prompt_ids(cli, scripted(), "-", stdin=stdin) == ids("a\n\nb")


def test_prompts_that_look_like_something_else(cli):
    model = scripted(pieces=list(range(128)))
    for prompt in ["explain", "- a list", "-5", "[[aa]]", "++", "--- title"]:
        assert prompt_ids(cli, model, prompt) == list(prompt.encode())
    out, _ = cli.run("generate", "--json", "--max-tokens", 1, "--", model, "--help=x")
    assert json.loads(out)["prompt_token_ids"] == list(b"--help=x")


def test_chat(cli, tmp_path):
    assert prompt_ids(cli, chat_model(), "hi", "--chat") == [BOS, *ids("user:hi,")]
    assert prompt_ids(cli, chat_model(), "hi", "--system", "be") == [
        BOS,
        *ids("system:be,user:hi,"),
    ]
    assert prompt_ids(cli, chat_model(), "a", "--chat", "--no-add-special-tokens") == ids("user:a,")
    (tmp_path / "template").write_text("{{ bos_token }}" + TEMPLATE + "go")
    own = ["--chat", "--chat-template", tmp_path / "template"]
    assert prompt_ids(cli, chat_model(), "hi", *own) == [BOS, *ids("user:hi,go")]
    assert "this model has no chat template" in cli.refusal("generate", scripted(), "hi", "--chat")


@pytest.mark.parametrize(
    "drafter",
    [
        ["--draft", "1,0,1"],
        ["--draft", '{"tokens": [1], "probs": [[0.5, 0.5]]}'],
        ["--draft-text", "bab"],
        ["--ngram-draft-size", 2],
        ["--draft-model", scripted(pieces=["a", "b"], after=[[0, 1], [1, 0]])],
    ],
)
def test_drafters_change_only_the_speed(cli, drafter):
    model = scripted(pieces=["a", "b"], after=[[0, 9], [9, 0]])
    result = cli.json("generate", model, "ababa", "--max-tokens", 8, *drafter)
    assert result["outputs"][0]["text"] == "babababa"
    assert result["usage"]["drafted_tokens"] >= result["usage"]["accepted_tokens"] > 0


def test_engine_limits_apply(cli):
    assert len(cli.answer(scripted(), "abc", "--max-seq-len", 8)["token_ids"]) == 5
    beams = ["--use-beam-search", "-n", 3, "--max-beam-width", 2]
    assert cli.refusal("generate", scripted(), "a", *beams).startswith("tokendraw: error: n: ")
    other = ["--draft-model", scripted(pieces=LETTERS[::-1])]
    assert "vocabulary" in cli.refusal("generate", scripted(), "a", *other, status=1)


def test_an_interrupt_ends_the_text_and_reports_the_seed(cli):
    process = cli.start(*ENDLESS, "--temperature", 1, preexec_fn=allow_interrupts)
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=TIMEOUT)
    assert process.returncode == -signal.SIGINT
    assert out.endswith(b"\n") and b"seed" in err and b"(cancelled)" in err


def test_a_closed_pipe_ends_it_quietly(cli):
    with cli.start(*ENDLESS) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (141, b"")


def test_a_full_disk_is_an_error(cli):
    with open("/dev/full", "w") as full:
        assert "No space left" in cli.refusal(*ENDLESS, stdout=full, status=1)


def test_a_terminal_is_shown_control_characters_and_a_pipe_gets_them_raw(cli):
    command = ["generate", *says("\x1b[2J", "\x9b\té")]
    assert cli.run(*command)[0] == "\x1b[2J\x9b\té\n"
    assert cli.on_terminal("stdout", *command) == "\\u001b[2J\\u009b\té\r\n"


@pytest.mark.parametrize(
    "logits, prompt, flags, expected",
    [
        ([None, 0, -1000, None], "a", "--temperature 1", [1] * 4),
        ([1, 3, 2], "a", "--temperature 0.7 --top-p 0", [1] * 4),
        ([1, 3, 2], "a", "--temperature 0.7 --top-p 1e-9", [1] * 4),
        ([0, 4, 4, 1], "a", "--top-k 1", [1] * 4),
        ([math.log(p) for p in (0.4, 0.3, 0.2, 0.1)], "a", "--top-k 2 --top-p .5", [0] * 32),
        ([0, 2, 1, 0, 9, 9], "a", "", [1]),
        ([2, 1.5], "ab", "--frequency-penalty 1", [0, 1, 0, 1]),
        ([2, 1.5], "aaa", "--presence-penalty 1", [1]),
        ([2, 1.5], "aaa", "--presence-penalty 1 --prompt-ignore-length 3", [0]),
        ([-1, -1.5], "a", "--repetition-penalty 2", [1]),
        ([4, 1.5], "aaa", "--repetition-penalty 2", [0]),
    ],
)
def test_draws_and_edits(cli, logits, prompt, flags, expected):
    model = scripted(pieces=LETTERS[: min(len(logits), 4)], rows=len(logits), logits=logits)
    answer = cli.answer(model, prompt, *flags.split(), "--max-tokens", len(expected))
    assert answer["token_ids"] == expected


def test_impossible_requests_fail_with_their_cause(cli):
    command = ["generate", scripted(pieces=list(range(100))), "a"]
    assert "logit_bias" in cli.refusal(*command, "--logit-bias", "100=1")
    only_3 = [*command, "--allowed-token-ids", 3]
    assert "bad_token_ids: bans every token" in cli.refusal(*only_3, "--bad-token-ids", 3)
    out, err = cli.run(*only_3, "--bad-token-ids", "3,3", status=2)
    assert out == "\x03\n" and "no token" in err
    broken = scripted(pieces=["a", "b"], logits=["nan", "nan"])
    assert "NaN" in cli.refusal("generate", broken, "a", status=1)


@pytest.mark.parametrize(
    "pieces, flags, text",
    [
        (["ok", "<E", "N", "D>x"], "--stop <END>", "ok"),
        (["yes", "!;"], "--stop ;", "yes!"),
        (["ok", "<E"], "--stop <END>", "ok<E"),
        (["c", "at", "x"], "--stop cat", ""),
        ([" cats"], "--stop cat", " "),
        ([0xE2, 0x82, 0xAC], "", "€"),
        (["x"], "--draft 2,1,2,2 --max-tokens 3", "x"),
    ],
)
def test_streamed_text(cli, pieces, flags, text):
    answer = cli.answer(*says(*pieces), *flags.split())
    assert (answer["text"], answer["finish_reason"]) == (text, "stop")


def test_spaces_broken_characters_and_impossible_tokens(cli):
    model = scripted(pieces=[" one", " two", " three"], space_prefix=True, script=[1, 2])
    assert cli.answer(model, "one", "--max-tokens", 2)["text"] == " two three"
    assert cli.answer(*says(0xE2, 0x82, 0xAC), "--max-tokens", 2)["text"] == "\ufffd"
    model = scripted(pieces=["a", "b", 0xE2], logits=[0, None, None])
    [output] = cli.json("generate", model, "a", "--logprobs", 3, "--max-tokens", 1)["outputs"]
    assert output["logprobs"][0]["top"][0] == {"token_id": 0, "token": "a", "logprob": 0}


@pytest.mark.parametrize(
    "first, chain, mode, text, score",
    [
        ((0.4, 0.35, 0.25), 4, "0", "bcd", -0.3466),
        ((0.4, 0.35, 0.25), 4, "true", "a", -0.5249),
        ((0.6, 0.3, 0.1), 8, "false", "", -0.5108),
        ((0.6, 0.3, 0.1), 8, "never", "bcdefgh", -0.2878),
    ],
)
def test_early_stopping_modes(cli, first, chain, mode, text, score):
    pieces = ["$", *LETTERS[:chain], "^"]
    follower = [0, 0, *range(3, chain + 1), 0]
    after = [[0 if token == to else None for token in range(len(pieces))] for to in follower]
    after.append([*map(math.log, first)] + [None] * (len(pieces) - 3))
    flags = f"--use-beam-search --best-of 2 --length-penalty 1 --early-stopping {mode}"
    model = scripted(pieces=pieces, eos=[0], after=after)
    answer = cli.answer(model, "^", *flags.split(), "--max-tokens", 10)
    assert (answer["text"], answer["beam_score"]) == (text, pytest.approx(score, abs=1e-4))


def test_a_schema_holds_against_a_model_that_prefers_newlines(cli):
    logits = [9 if letter == "\n" else 0 for letter in LETTERS] + [0, 0]
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    schema["additionalProperties"] = False
    answer = cli.answer(chat_model(logits=logits), "a", "--json-schema", json.dumps(schema))
    assert answer["finish_reason"] == "stop"
    assert json.loads(answer["text"]) in ({"ok": True}, {"ok": False})
    unenforced = ["--json-schema", '{"contains": {}, "maxContains": 1}']
    assert "maxContains" in cli.refusal("generate", chat_model(), "a", *unenforced)
