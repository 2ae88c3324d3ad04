"""Runs the program, or its commands over a scripted model (see tests/cli/scripted_main.cpp)."""

import contextlib
import json
import os
import pty
import signal
import string
import subprocess

TIMEOUT = 600
LETTERS = [*string.ascii_lowercase, " ", "\n", "{", "}", '"', ":", ","]
EOS, BOS = len(LETTERS), len(LETTERS) + 1
TEMPLATE = "{% for m in messages %}{{ m.role }}:{{ m.content }},{% endfor %}"


def scripted(**model):
    """A MODEL argument. By default it has LETTERS, and no id that ends an answer."""
    return json.dumps({"pieces": LETTERS} | model)


def chat_model(**model):
    pieces = [*LETTERS, "</s>", "<s>"]
    return scripted(
        **{"pieces": pieces, "eos": [EOS], "bos": BOS, "chat_template": TEMPLATE} | model
    )


def ids(text):
    return [LETTERS.index(letter) for letter in text]


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def allow_interrupts():
    """A test run in the background would hand on its deafness to Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Program:
    def __init__(self, path):
        self.path = path

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen([self.path, *map(str, arguments)], **pipes | options)

    def run(self, *arguments, stdin=b"", status=0, **options):
        """Returns stdout and stderr."""
        process = self.start(*arguments, **options)
        out, err = process.communicate(stdin, timeout=TIMEOUT)
        assert process.returncode == status, err
        return (out or b"").decode(), err.decode(errors="replace")

    def refusal(self, *arguments, status=2, **options):
        out, err = self.run(*arguments, status=status, **options)
        assert out == ""
        return err

    def json(self, *arguments, **options):
        return strict_json(self.run(*arguments, "--json", **options)[0])

    def answer(self, *arguments):
        """The one output of `generate`, whose text must be the same streamed and unstreamed."""
        [output] = self.json("generate", *arguments)["outputs"]
        assert self.run("generate", *arguments)[0] == output["text"] + "\n"
        return output

    def on_terminal(self, stream, *arguments, **options):
        """What a terminal gets, with stdout or stderr attached to it."""
        screen, terminal = pty.openpty()
        process = self.start(*arguments, **{stream: terminal}, **options)
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
        process.communicate(timeout=TIMEOUT)
        return shown.decode()
