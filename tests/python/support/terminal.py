"""A program in a pseudo-terminal, whose screen pyte emulates."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios

import pyte
from command_line import allow_interrupts

TIMEOUT = 120
UP, LEFT, HOME, DELETE = "\x1b[A", "\x1b[D", "\x1b[H", "\x1b[3~"
CTRL_C, CTRL_D, CTRL_R, CTRL_W = "\x03", "\x04", "\x12", "\x17"
BACKSPACE, ALT_ENTER = "\x7f", "\x1b\r"
BRACKETED_PASTE = 2004 << 5  # As pyte keeps a private mode.


def take_terminal():
    """So that Ctrl-C reaches the program as a signal."""
    allow_interrupts()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self, command, env, columns=100, rows=80, **streams):
        self.screen = pyte.Screen(columns, rows)
        self.received = b""
        self._stream = pyte.ByteStream(self.screen)
        self._keyboard, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self._first_modes = termios.tcgetattr(self._keyboard)
        self.process = subprocess.Popen(
            [*map(str, command)],
            **dict.fromkeys(["stdin", "stdout", "stderr"], device) | streams,
            env=env,
            start_new_session=True,
            preexec_fn=take_terminal,
        )
        os.close(device)
        os.set_blocking(self._keyboard, False)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.communicate()
        os.close(self._keyboard)

    @property
    def lines(self):
        return self.text.split("\n")

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def _read(self):
        """False once the program has closed the terminal."""
        assert select.select([self._keyboard], [], [], TIMEOUT)[0], self.text
        try:
            chunk = os.read(self._keyboard, 1 << 16)
        except OSError:
            return False
        self.received += chunk
        self._stream.feed(chunk)
        return True

    def wait_until(self, holds):
        while not holds():
            assert self._read(), self.text

    def wait_for(self, text):
        self.wait_until(lambda: text in self.text)

    def wait_for_prompt(self, count):
        """Until the program has asked for its `count`th line, and drawn the prompt."""

        def is_drawn():
            parts = self.received.split(b"\x1b[?2004h")
            return len(parts) > count and parts[count].endswith((b"> ", b". "))

        self.wait_until(is_drawn)

    def type(self, keys):
        left = keys.encode()
        while left:
            readable, writable, _ = select.select([self._keyboard], [self._keyboard], [], TIMEOUT)
            if writable:
                left = left[os.write(self._keyboard, left) :]
            else:
                assert readable and self._read(), self.text

    def paste(self, text):
        assert BRACKETED_PASTE in self.screen.mode
        self.type("\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~")

    def press(self, keys):
        """Types keys that lead to a new prompt, and waits for it."""
        count = self.received.count(b"\x1b[?2004h")
        self.type(keys)
        self.wait_for_prompt(count + 1)

    def enter(self, keys):
        self.press(keys + "\r")

    def cells(self, text):
        """Those of the last line that starts with `text`."""
        row = max(i for i, line in enumerate(self.lines) if line.startswith(text))
        return [self.screen.buffer[row][column] for column in range(len(text))]

    def wait_for_exit(self):
        """The exit status. The terminal must be left as it was found."""
        while self._read():
            pass
        status = self.process.wait(TIMEOUT)
        assert termios.tcgetattr(self._keyboard) == self._first_modes
        assert BRACKETED_PASTE not in self.screen.mode
        return status
