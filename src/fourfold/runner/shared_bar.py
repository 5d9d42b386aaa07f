"""One progress bar for checks that run at once, through which they are also told to stop."""

import threading

from fourfold.runner.pieces import Advance

TICKS_PER_CHECK = 1000


class AuditAborted(BaseException):
    """The audit has ended in another thread."""


class BarShare:
    """One check's part of the progress bar that all checks share."""

    def __init__(self, advance: Advance, stop: threading.Event) -> None:
        self._advance = advance
        self._stop = stop
        self._shown = 0
        self._done = 0

    def start(self, total: int) -> Advance:
        self._done = 0

        def advance(steps: int) -> None:
            self._done += steps
            self.reach(TICKS_PER_CHECK * min(self._done, total) // total if total else 0)

        advance(0)
        return advance

    def reach(self, ticks: int) -> None:
        if self._stop.is_set():
            raise AuditAborted
        if ticks > self._shown:
            self._advance(ticks - self._shown)
            self._shown = ticks
