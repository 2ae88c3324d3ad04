"""`tokendraw chat` through a pipe. The scripted model's answer is a hash of all that it reads, so
an answer equals `generate`'s only if the conversation and the parameters do."""

import json
import re
import signal
import stat

import pytest
from command_line import EOS, TIMEOUT, allow_interrupts, chat_model, ids, strict_json
from tool_chat import user

TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:{{ m.content }},{% endfor %}"
    "{{ 'assistant:' if add_generation_prompt }}"
)
MODEL = chat_model(chat_template=TEMPLATE)
LETTERS_ONLY = ["--allowed-token-ids", ",".join(map(str, range(26)))]
SHORT = [*LETTERS_ONLY, "--max-tokens", 6]


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture
def chat(scripted_program, tmp_path):
    """The lines of stdout, and stderr."""

    def run(*lines, flags=SHORT, model=MODEL, status=0):
        stdin = "\n".join(lines).encode(errors="surrogateescape")
        env = {"HOME": str(tmp_path)}
        out, err = scripted_program.run(
            "chat", model, *flags, stdin=stdin, status=status, cwd=tmp_path, env=env
        )
        return out.splitlines(), err

    return run


@pytest.fixture
def generated(scripted_program):
    def answer(*messages, flags=()):
        stdin = json.dumps({"messages": messages}).encode()
        out, _ = scripted_program.run("generate", MODEL, *SHORT, *flags, "--input=-", stdin=stdin)
        return strict_json(out)["outputs"][0]["text"]

    return answer


def test_each_line_is_a_turn_that_reuses_the_cache(chat, generated, tmp_path):
    (first, second, _), err = chat("\ufeffone\r", "", "two\r", "three")
    assert first == generated(user("one"))
    assert second == generated(user("one"), assistant(first), user("two"))
    counts = [tuple(map(int, pair)) for pair in re.findall(r"prompt of (\d+), (\d+) cached", err)]
    # An answer's last token has not been through the model.
    assert [cached for _, cached in counts] == [0, counts[0][0] + 5, counts[1][0] + 5]
    assert "\x1b" not in err and not list(tmp_path.iterdir())  # No history is stored.


def test_a_first_message_and_a_block(chat, generated):
    system = {"role": "system", "content": "be\nbrief"}
    lines = ['/system """', "be", "brief", '"""', "/clear", '"""a', "", 'b"""', "/exit", "unread"]
    answers, _ = chat(*lines, flags=["hello", *SHORT])
    assert answers == [generated(user("hello")), generated(system, user("a\n\nb"))]


@pytest.mark.parametrize(
    ("commands", "flags"),
    [
        ("/set temperature 5|/set seed 3", "--temperature 5 --seed 3"),
        ("/set --top-k=9|/set seed = 4|/set top-k 20", "--top-k 20 --seed 4"),
        ('/set logit_bias 3=50|/set logit_bias 4=60|/set stop "e"', "--logit-bias 4=60 --stop e"),
        ("/set choice yes|/set choice no|/set regex x+", "--regex x+"),
        ("/set regex x+|/set choice yes|/set choice no", "--choice yes --choice no"),
        ("/set use_beam_search|/set best_of 8", "--use-beam-search --best-of 8"),
        ("/set regex x+|/set top_p 0.9|/system s|/unset regex|/unset top-p|/unset system", ""),
    ],
)
def test_set_does_as_the_flag_does(chat, generated, commands, flags):
    assert chat(*commands.split("|"), "hi")[0] == [generated(user("hi"), flags=flags.split())]


def test_the_models_own_settings_apply_and_show(chat):
    model = chat_model(chat_template=TEMPLATE, generation_config={"temperature": 0.6})
    shown, _ = chat("/set top_k 5", "/system be brief", "/show", "/help top_k", model=model)
    assert shown[0].startswith("strategy: top_k") and "system: be brief" in shown
    assert any(re.fullmatch(r"temperature +0.6 +generation_config.json", line) for line in shown)
    assert shown[-1].startswith("top_k N: ")


def test_retry_replaces_the_answer_and_moves_the_seed(chat, generated):
    sampled = ["--temperature", 5, "--seed"]
    answers, _ = chat("one", "/retry", "/retry", "two", flags=[*SHORT, *sampled, 7])
    assert answers[:3] == [generated(user("one"), flags=[*sampled, seed]) for seed in (7, 8, 9)]
    history = [user("one"), assistant(answers[2]), user("two")]
    assert len(set(answers)) == 4 and answers[3] == generated(*history, flags=[*sampled, 7])
    assert "/set temperature" in chat("one", "/retry")[1]


def test_undo_takes_back_a_turn(chat):
    (_, _, after_undo), _ = chat("one", "wrong", "/undo", "two")
    assert after_undo == chat("one", "two")[0][1]


def test_continue_goes_on_where_the_answer_stopped(chat):
    (start, rest, following), err = chat("one", "/continue", "/set max_tokens 12", "two")
    assert "(cut off;" in err
    assert [start + rest, following] == chat("one", "two", flags=[*SHORT, "--max-tokens", 12])[0]


def test_a_bad_entry_is_named_and_loses_nothing(chat, tmp_path):
    (tmp_path / "precious").write_text("mine")
    bad = {
        "/retyr": "/retyr: is not a command; did you mean /retry?",
        "/regen": "did you mean /retry?",
        "/temp 1": "did you mean /set temperature?",
        "/frobnicate": "is not a command; /help lists them",
        "/clear all": "takes nothing",
        "/set temp 1": "did you mean temperature?",
        "/set num_predict 1": "did you mean max_tokens?",
        "/set custom_id 1": "custom_id: is not a parameter\n",
        "/set top_p 2": "top_p: must be",
        "/set top_p": "needs a value",
        "/set max_tokens many": "max_tokens: must be",
        "/set stop_token_ids 9999": "stop_token_ids",
        "/set n 2": "/retry gives another",
        "/set logprobs 2": "--probs",
        "/set threads 2": "give it as a flag",
        "/unset": "needs a NAME",
        "/probs loud": "off|on",
        "/image missing.png": "missing.png",
        "/load missing.json": "missing.json",
        "/load precious": "precious",
        "/save precious": "exists already",
        "/save no/folder": "cannot be written",
        "\udcff": "UTF-8",
        "a" * 9000: "too long",
    }
    answers, err = chat("one", *bad, "two", status=1)
    assert answers == chat("one", "two")[0]
    errors = re.findall(r"^tokendraw: error: (.*\n)", err, re.MULTILINE)
    assert [(a, b) for a, b in zip(bad.values(), errors, strict=True) if a not in b] == []
    assert (tmp_path / "precious").read_text() == "mine"


def test_a_message_that_failed_can_be_sent_again(chat):
    answers, err = chat("one", "/set regex (", "two", "/unset regex", "/retry", status=1)
    assert answers == chat("one", "two")[0] and "/retry sends" in err


def test_a_path_is_a_message(chat, tmp_path):
    model = chat_model(pieces=[*range(256)], eos=[0], bos=1, chat_template=TEMPLATE)
    texts = ["/etc/hosts is what", "// note", " /clear"]
    chat(*texts, "/save out", model=model)
    saved = json.loads((tmp_path / "out").read_text())["messages"]
    assert [one["content"] for one in saved[::2]] == texts


def test_a_conversation_outgrows_the_context(chat, generated, tmp_path):
    system = {"role": "system", "content": "be brief"}
    texts = [f"turn {letter}" for letter in "abcdefghijkl"]
    flags = [*SHORT, "--system", system["content"], "--max-seq-len", 160]
    answers, err = chat(*texts, "/save all.json", flags=flags)
    saved = json.loads((tmp_path / "all.json").read_text())["messages"]
    assert saved[0] == system and saved[1::2] == [*map(user, texts)]
    assert saved[2::2] == [*map(assistant, answers)] and {len(one) for one in answers} == {6}
    unseen = [*map(int, re.findall(r"no longer sees the first (\d+) messages", err))]
    assert 1 < len(unseen) < 6  # Most turns go on from the cache.
    assert answers[-1] == generated(system, *saved[1 + unseen[-1] : -1])


def test_an_answer_ends_with_the_context_and_can_go_on(chat):
    flags = [*LETTERS_ONLY, "--max-seq-len", 100, "--max-tokens", 20]
    (_, cut, rest), _ = chat("one", "/set max_tokens 500", "two", "/continue", flags=flags)
    assert 25 <= len(cut) < 100 and len(rest) > 25


def test_a_saved_conversation_goes_on(chat, tmp_path):
    whole, _ = chat("/system be brief", "one", "/save a.json", "two", "/save a.json", "three")
    assert stat.S_IMODE((tmp_path / "a.json").stat().st_mode) == 0o600
    assert chat("other", "/load a.json", "three", "/save a.json")[0][1] == whole[2]
    assert [file.name for file in tmp_path.iterdir()] == ["a.json"]


def test_help_lists_what_the_manual_does(chat, pytestconfig):
    listed = {line.split()[0] for line in chat("/help")[0] if line.startswith("  /")}
    page = (pytestconfig.rootpath / "docs/guide/chat.md").read_text()
    assert listed == set(re.findall(r"^\| `(/[a-z]+)", page, re.MULTILINE))


def test_quiet_leaves_only_errors(chat):
    assert chat("one", "/retry", "/probs", "/undo", flags=[*SHORT, "--quiet"])[1] == ""
    assert chat("/undo", flags=["-q"], status=1)[1].startswith("tokendraw: error: /undo:")


def test_an_open_pipe_is_answered_at_once_and_ctrl_c_ends_it(scripted_program):
    model = chat_model(script=[*ids("ok"), EOS])
    command = ["chat", model, "--truncate-prompt-tokens", 1]
    with scripted_program.start(*command, preexec_fn=allow_interrupts) as process:
        process.stdin.write(b"hello\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"ok\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == -signal.SIGINT


@pytest.mark.parametrize(
    ("flags", "words"),
    [("-n 2", "one answer"), ("--logprobs 1", "--probs"), ("--top-p 2", "top_p: must be")],
)
def test_bad_flags_are_refused_before_the_model_loads(scripted_program, flags, words):
    assert words in scripted_program.refusal("chat", "no model", *flags.split())


def test_a_model_without_a_template_is_refused(scripted_program):
    assert "chat template" in scripted_program.refusal("chat", chat_model(chat_template=""))
