"""`tokendraw chat` in a terminal, over a scripted model."""

import json
import math
import os
import re
import signal
import stat
import subprocess
from contextlib import ExitStack

import pytest
from command_line import scripted
from serving import TOOLS_TEMPLATE, said_call
from terminal import (
    ALT_ENTER,
    BACKSPACE,
    CTRL_C,
    CTRL_D,
    CTRL_R,
    CTRL_W,
    DELETE,
    HOME,
    LEFT,
    UP,
    Terminal,
)
from tool_chat import TOOLS

EOS, SAY, SILENCE = 256, 257, 258
PIECES = [*range(256), "</s>", "<say>", "<pad>"]
TEMPLATE = (
    "{% for m in messages %}{{ '<say>' if m.role == 'assistant' else m.role }}{{ m.content }}</s>"
    "{% endfor %}{{ '<say>' if add_generation_prompt }}"
)


def model(**behaviour):
    tokens = {"pieces": PIECES, "eos": [EOS], "special": [SAY, SILENCE], "chat_template": TEMPLATE}
    return scripted(**tokens | behaviour)


def saying(text, then=EOS, **more):
    return model(script=[*text.encode(), then], script_after=SAY, **more)


def unsure(chances):
    """Greedy, it says each byte with the chance given. The rest is spread over 64 others."""
    rows = [[0]] * len(PIECES)
    for before, token, chance in zip(
        [SAY, *chances], [*chances, EOS], [*chances.values(), 0.999], strict=True
    ):
        rows[before] = [None] * len(PIECES)
        rows[before][:32] = rows[before][128:160] = [math.log((1 - chance) / 64)] * 32
        rows[before][token] = math.log(chance)
    return model(after=rows)


CHANCES = dict(zip(b"abcde", [0.95, 0.6, 0.3, 0.1, 0.03], strict=True))


@pytest.fixture
def chat(scripted_program, tmp_path):
    """Starts a chat whose home is `tmp_path`, in a locale that knows no UTF-8."""
    with ExitStack() as stack:

        def start(*arguments, env=None, **options):
            command = [scripted_program.path, "chat", *(arguments or [saying("Fine.")])]
            usual = {"TERM": "xterm-256color", "HOME": str(tmp_path), "LC_ALL": "C"}
            terminal = stack.enter_context(Terminal(command, usual | (env or {}), **options))
            terminal.wait_for_prompt(1)
            return terminal

        yield start


@pytest.fixture
def said(tmp_path):
    """The texts of a chat's messages, by /save."""

    def read(terminal, role=None):
        terminal.enter("/save ~/saved.json")
        messages = json.loads((tmp_path / "saved.json").read_text())["messages"]
        return [one["content"] for one in messages if role in (None, one["role"])]

    return read


def test_a_message_gets_its_answer_and_ctrl_d_leaves(chat):
    terminal = chat()
    terminal.enter("")
    terminal.enter("Hello")
    hint, _, _, message, answer, summary, _, prompt = terminal.lines
    assert "/help" in hint and (message, answer, prompt) == ("> Hello", "Fine.", ">")
    assert re.fullmatch(r"\(greedy, 6 tokens in [\d.]+ s; prompt of 11, 0 cached\)", summary)
    terminal.type(CTRL_D)
    assert terminal.wait_for_exit() == 0


def test_a_line_is_edited_by_characters(chat, said):
    terminal = chat()
    terminal.enter(f"xnaïve 日本語{LEFT}{BACKSPACE}é{HOME}{DELETE}¡")
    assert "> ¡naïve 日é語" in terminal.lines
    terminal.enter(f"one 🙂 déjà{CTRL_W}three\tfour")
    assert said(terminal, "user") == ["¡naïve 日é語", "one 🙂 three\tfour"]


def test_several_lines_are_one_message(chat, said):
    terminal = chat()
    code = '// A comment.\n/exit\n\tx = """\n\nend'
    terminal.paste(code)
    terminal.enter(" and more")
    assert terminal.lines[2:5] == ["> // A comment.", "/exit", '        x = """']
    terminal.enter(f"first{ALT_ENTER}second")
    for line in ['"""', "/clear", '    """A docstring."""', "", 'last"""']:
        terminal.enter(line)
    typed = '/clear\n    """A docstring."""\n\nlast'
    assert said(terminal, "user") == [code + " and more", "first\nsecond", typed]


def test_a_paste_may_be_longer_than_the_screen(chat, said):
    terminal = chat(saying("Fine."), "--max-seq-len", 50_000, rows=20)
    text = "\n".join(f"line {number} é" for number in range(1500))
    terminal.paste(text)
    terminal.enter("")
    assert said(terminal) == [text, "Fine."]


def test_history_lasts_and_is_private(chat, said, tmp_path):
    first, second = chat(), chat()
    first.enter(f"two é{ALT_ENTER}lines \\n")
    second.enter("from the second")
    first.enter("from the first")
    stored = tmp_path / ".local/state/tokendraw/chat_history"
    assert stat.S_IMODE(stored.stat().st_mode) == 0o600

    later = chat()
    later.enter(UP * 3)
    later.enter(CTRL_R + "seco")
    assert said(later, "user") == ["two é\nlines \\n", "from the second"]

    before = stored.read_bytes()
    private = chat(saying("Fine."), "--no-history")
    private.enter("secret")
    private.enter(UP)
    assert private.lines.count("> secret") == 2 and stored.read_bytes() == before


def test_a_history_that_cannot_be_stored_is_mentioned_once(chat, tmp_path):
    (tmp_path / "file").touch()
    terminal = chat(env={"XDG_STATE_HOME": str(tmp_path / "file")})
    terminal.enter("a")
    terminal.enter("b")
    assert terminal.text.count("cannot store") == 1 and terminal.lines.count("Fine.") == 2


def test_ctrl_c_stops_only_the_answer(chat, said):
    endless = [saying("On and on", SILENCE), "--max-seq-len", 4_000_000, "--max-draft-len", 0]
    terminal = chat(*endless)
    for turn in (1, 2):
        terminal.type("Go\r")
        terminal.wait_until(lambda turn=turn: terminal.text.count("On and on") == turn)
        assert terminal.text.count("(stopped;") == turn - 1
        terminal.press(CTRL_C)
        assert terminal.text.count("(stopped;") == turn
    assert said(terminal) == ["Go", "On and on"] * 2


def test_ctrl_c_at_the_prompt_drops_only_what_was_typed(chat, said):
    terminal = chat()
    terminal.enter("kept")
    terminal.enter('"""dropped')
    terminal.type("dropped too")
    terminal.wait_for("dropped too")
    for _ in range(3):
        terminal.press(CTRL_C)
    assert "Ctrl-D or /exit leaves." in terminal.lines
    assert said(terminal) == ["kept", "Fine."]


def test_sigterm_ends_it_and_restores_the_terminal(chat):
    terminal = chat()
    terminal.process.terminate()
    assert terminal.wait_for_exit() == -signal.SIGTERM


def test_tab_completes_commands_and_parameters(chat):
    terminal = chat()
    terminal.enter("/se\ttempe\t0.5")
    assert "> /set temperature 0.5" in terminal.lines
    terminal.enter("/s\th\t")
    assert "/set  /show  /system  /save" in terminal.lines
    assert re.search(r"^temperature +0.5 ", terminal.text, re.MULTILINE)


def test_tokens_are_coloured_by_probability_on_request(chat):
    terminal = chat(unsure(CHANCES))

    def colours():
        terminal.enter("Hi")
        return [(cell.fg, cell.reverse) for cell in terminal.cells("abcde")]

    plain = [("default", False)] * 5
    assert colours() == plain
    terminal.enter("/probs")
    assert "Probability:  90% or more  50%  20%  5%  less" in terminal.lines
    upright = [(colour, False) for colour in ("default", "cyan", "brown", "red")]
    assert colours() == [*upright, ("red", True)]
    terminal.enter("/probs off")
    assert colours() == plain


def test_colours_stay_with_their_tokens_when_text_is_held_back(chat):
    chances = dict(zip("abé".encode(), [0.3, 0.95, 0.6, 0.6], strict=True))
    terminal = chat(unsure(chances), "--probs", "--stop", "abx")
    terminal.enter("Hi")
    assert [cell.fg for cell in terminal.cells("abé")] == ["brown", "default", "brown"]


def test_no_color_gives_figures_instead(chat):
    terminal = chat(unsure(CHANCES), "--probs", env={"NO_COLOR": "1"})
    terminal.enter("Hi")
    assert "ab[60%]c[30%]d[10%]e[3%]" in terminal.lines
    assert not re.search(rb"\x1b\[[\d;]*m", terminal.received)


@pytest.mark.parametrize("flags", [[], ["--probs"]])
def test_reasoning_is_set_apart(chat, said, flags):
    thinker = saying("<think>\nthin ice\n</think>\n\nNo.", chat_template=TOOLS_TEMPLATE)
    terminal = chat(thinker, *flags)
    terminal.enter("Skate?")
    assert "> Skate?\n[reasoning]\nthin ice\n[end of reasoning]\n\nNo.\n(" in terminal.text
    assert b"\x1b[2mt" in terminal.received and b"\x1b[2mN" not in terminal.received
    assert said(terminal) == ["Skate?", "No."]


@pytest.mark.parametrize("flags", [[], ["--probs"]])
def test_a_models_control_characters_are_shown(chat, flags):
    controls = "\x1b]0;t\x07\x1b[2J\r\x08\x9b1m"
    thinker = saying(f"<think>\n{controls}\n</think>\n\n{controls}", chat_template=TOOLS_TEMPLATE)
    terminal = chat(thinker, *flags)
    terminal.enter("Hi")
    shown = r"\u001b]0;t\u0007\u001b[2J\u000d\u0008\u009b1m"
    assert terminal.lines.count(shown) == 2 and "> Hi" in terminal.lines
    assert terminal.screen.title == ""


def test_the_user_gives_each_calls_result(chat, tmp_path):
    calls = "\n".join(said_call("roll", {"sides": sides}) for sides in (4, 6))
    terminal = chat(saying(calls, chat_template=TOOLS_TEMPLATE), "--tools", json.dumps(TOOLS))
    terminal.enter("Roll")
    assert '{"name": "roll", "arguments": {"sides": 6}}' in terminal.lines
    terminal.enter("3")
    assert terminal.lines[-1] == "result of roll>" and terminal.text.count("(greedy") == 1
    terminal.enter("5")
    terminal.enter("/save ~/saved.json")
    _, asked, *results, _ = json.loads((tmp_path / "saved.json").read_text())["messages"]
    assert [(one["tool_call_id"], one["content"]) for one in results] == [
        (call["id"], result) for call, result in zip(asked["tool_calls"], "35", strict=True)
    ]
    terminal.enter("/undo")
    assert terminal.lines[-1] == ">"


def test_a_pipe_on_stdout_gets_the_answers_alone(chat):
    terminal = chat(saying("Fine.\x1b[2J"), stdout=subprocess.PIPE)
    terminal.enter("Hello")
    terminal.type("/exit\r")
    assert terminal.wait_for_exit() == 0 and "> Hello" in terminal.lines
    assert os.read(terminal.process.stdout.fileno(), 100) == b"Fine.\\u001b[2J\n"
