"""The `tokendraw` command, and `python -m tokendraw`: they become the program."""

import os
import signal
import sys

from tokendraw._llm_extra import program_path


def main() -> None:
    program = program_path()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["tokendraw", *sys.argv[1:]])


if __name__ == "__main__":
    main()
