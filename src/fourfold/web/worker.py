"""The far side of `isolation`: reads a task, calls its function, and writes lines of JSON back."""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from threading import Lock, Thread
from typing import IO, Any

import psutil

from fourfold.errors import InputError, brief

_CALLING_OUT = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
_TELL_EVERY = 0.2


class Channel:
    def __init__(self, out: IO[str]) -> None:
        self._out, self._lock = out, Lock()
        self._stages, self._told = 0, 0.0

    def send(self, **message: Any) -> None:
        line = json.dumps(message) + "\n"
        with self._lock:
            self._out.write(line)
            self._out.flush()

    def progress(self, stage: str, total: int) -> Callable[[int], None]:
        """The library's `Progress`."""
        self._stages += 1
        progress: dict[str, Any] = {"stage": stage, "stages": self._stages, "done": 0, "total": int(total)}
        self.send(progress=progress)

        def advance(steps: int) -> None:
            progress["done"] += int(steps)
            if time.monotonic() > self._told + _TELL_EVERY:
                self._told = time.monotonic()
                self.send(progress=progress | {"done": min(progress["done"], progress["total"])})

        return advance


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """A backstop behind the vetting, for a library that a file talks into fetching something."""
    if event in _CALLING_OUT:
        raise PermissionError("this audit may not use the network")


def _end_with_server(pid: int) -> None:
    """Wait for the server's process to end, and end this one.

    Waiting for standard input to close would not do: on Windows, importing NumPy hangs while a thread reads that pipe.
    """
    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait()
    os._exit(1)


def _yield_to_server() -> None:
    """No dump of the uploads is left by a crash, and a machine short of memory kills this process first."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    channel = Channel(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)  # what a library prints must not be taken for a reply
    task = json.loads(sys.stdin.readline())
    if os.name == "posix":
        _yield_to_server()
    if task["watch"]:
        Thread(target=_end_with_server, args=(task["watch"],), daemon=True).start()
    if not task["online"]:
        sys.addaudithook(_refuse_network)
    try:
        channel.send(result=resolve_name(task["function"])(channel.progress, **task["arguments"]))
    except InputError as error:
        channel.send(error=str(error))
    except Exception as error:
        traceback.print_exc()
        channel.send(error=f"fourfold crashed ({brief(error)})")


if __name__ == "__main__":
    main()
