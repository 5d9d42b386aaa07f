"""The worker process of `isolation`. It reads a task, calls its function, and writes lines of JSON back."""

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

_NETWORK_EVENTS = ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname")
_PROGRESS_SECONDS = 0.2


class Channel:
    """The worker's messages to the server, one line of JSON each."""

    def __init__(self, out: IO[str]) -> None:
        self._out = out
        self._lock = Lock()
        self._stages = 0
        self._last_sent = 0.0

    def send(self, **message: Any) -> None:
        line = json.dumps(message) + "\n"
        with self._lock:
            self._out.write(line)
            self._out.flush()

    def progress(self, stage: str, total: int) -> Callable[[int], None]:
        """Begin a stage, and return the function that advances it. This is the library's `Progress`."""
        self._stages += 1
        progress: dict[str, Any] = {"stage": stage, "stages": self._stages, "done": 0, "total": int(total)}
        self.send(progress=progress)

        def advance(steps: int) -> None:
            progress["done"] += int(steps)
            if time.monotonic() > self._last_sent + _PROGRESS_SECONDS:
                self._last_sent = time.monotonic()
                self.send(progress=progress | {"done": min(progress["done"], progress["total"])})

        return advance


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """Block the network, as a backstop behind the vetting: a file may talk a library into fetching something."""
    if event in _NETWORK_EVENTS:
        raise PermissionError("this audit may not use the network")


def _end_with_server(pid: int) -> None:
    """Wait for the server's process to end, and end this one.

    Waiting for standard input to close would not do: on Windows, importing NumPy hangs while a thread reads that pipe.
    """
    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait()
    os._exit(1)


def _protect_server() -> None:
    """Turn off core dumps, which would hold the uploads, and have a machine short of memory kill this process first."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    channel = Channel(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)  # what a library prints must not be taken for a reply
    task = json.loads(sys.stdin.readline())
    if os.name == "posix":
        _protect_server()
    if task["watch"]:
        Thread(target=_end_with_server, args=(task["watch"],), daemon=True).start()
    if not task["online"]:
        sys.addaudithook(_refuse_network)
    try:
        function = resolve_name(task["function"])
        channel.send(result=function(channel.progress, **task["arguments"]))
    except InputError as error:
        channel.send(error=str(error))
    except Exception as error:
        traceback.print_exc()
        channel.send(error=f"fourfold crashed ({brief(error)})")


if __name__ == "__main__":
    main()
