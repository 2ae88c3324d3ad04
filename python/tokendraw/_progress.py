import sys
import time


class ProgressBar:
    """One line on stderr. Unless `shown` says otherwise, it is drawn only on a terminal."""

    def __init__(self, shown: bool | None = None) -> None:
        self._shown = sys.stderr.isatty() if shown is None else shown
        self._next_time = 0.0
        self._line = ""

    def update(self, task: str, done: int, total: int) -> None:
        if not self._shown or (done < total and time.monotonic() < self._next_time):
            return
        self._next_time = time.monotonic() + 0.1
        share = done / max(total, 1)
        label = "".join(filter(str.isprintable, task))
        line = f"\r{label} [{'#' * round(24 * share):24}] {share:4.0%}"
        if line == self._line:
            return
        self._line = line
        print(line, end="\n" if done >= total else "", file=sys.stderr, flush=True)
