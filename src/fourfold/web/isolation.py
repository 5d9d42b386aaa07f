"""Running one function in a process of its own, within limits. Only JSON comes back, so a worker is never trusted."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread
from typing import IO, Any

import psutil

from fourfold.web.operator import MB, TOKEN
from fourfold.web.refusal import Refusal

_LOOK_EVERY, _LIST_EVERY = 0.1, 2
"""Seconds. Listing a worker's own processes means reading all of the machine's, and pages would wait for that."""
_KEYS = ("FOURFOLD_TOKEN", "OPENAI_API_KEY", "HF_TOKEN")
# Its input closes however the server ends. A thread of the worker could not do this while native code holds the GIL.
_WARDEN = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"
_HAS_WARDEN = os.name == "posix"
"""Windows has no such process groups, so there a worker watches the server itself."""


class Stopped(Exception):
    """The work was no longer wanted."""


@dataclass(frozen=True)
class Cell:
    """Where a worker runs, and what it may use."""

    scratch: Path
    minutes: float
    megabytes: int
    named_model: bool = False
    """Whether it reaches a model on the operator's list, and so may have the network and the keys."""
    cluster: bool = False
    stop: Event = field(default_factory=Event)
    on_progress: Callable[[dict[str, Any]], None] = lambda progress: None


def name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def run_in_subprocess(function: str, arguments: Mapping[str, Any], cell: Cell) -> Any:
    """`function` is MODULE:NAME. Bad input, a limit and a crash are each a Refusal, not yet fit for a client."""
    task = {
        "function": function,
        "arguments": arguments,
        "online": cell.named_model or cell.cluster,
        "watch": None if _HAS_WARDEN else os.getpid(),
    }
    ending: dict[str, Any] = {}
    with _started(cell) as worker:
        assert worker.stdin and worker.stdout
        talk = Thread(target=_talk, args=(worker.stdin, worker.stdout, json.dumps(task), cell, ending), daemon=True)
        talk.start()
        deadline = time.monotonic() + cell.minutes * 60
        family, listed = _family(worker.pid), time.monotonic()
        while talk.is_alive():
            if time.monotonic() > listed + _LIST_EVERY:
                family, listed = _family(worker.pid), time.monotonic()
            if cell.stop.is_set():
                raise Stopped
            if time.monotonic() > deadline:
                raise Refusal(f"it ran past the limit of {cell.minutes:g} minutes; use fewer rows, checks or effort")
            if _memory(family) > cell.megabytes * MB:
                raise Refusal(f"it took over the limit of {cell.megabytes:,} MB of memory; use fewer rows or checks")
            talk.join(_LOOK_EVERY)
    if "error" in ending:
        raise Refusal(str(ending["error"]))
    if "result" not in ending:
        raise Refusal("its worker died, perhaps of a damaged file or for want of memory; check the files and try again")
    return ending["result"]


def _talk(to: IO[bytes], replies: IO[bytes], task: str, cell: Cell, ending: dict[str, Any]) -> None:
    with suppress(OSError, ValueError), replies:
        to.write(task.encode() + b"\n")
        to.flush()
        for line in replies:
            message = json.loads(line)
            if "progress" not in message:
                ending.update(message)
                return
            cell.on_progress(message["progress"])


@contextmanager
def _started(cell: Cell) -> Iterator[subprocess.Popen[bytes]]:
    """The worker joins the process group of a warden, which kills the group if the server is gone."""
    started: list[subprocess.Popen[bytes]] = []
    try:
        if _HAS_WARDEN:
            command = [sys.executable, "-I", "-S", "-c", _WARDEN]
            started.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=_environment(cell), process_group=0))
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "fourfold.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cell.scratch,
            env=_environment(cell),
            process_group=started[0].pid if started else None,
        )
        started.append(worker)
        yield worker
    finally:
        for own in _family(started[-1].pid) if started else ():
            with suppress(psutil.Error):
                own.kill()
        for process in started:
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()
            process.wait()


def _environment(cell: Cell) -> dict[str, str]:
    hidden = (TOKEN,) if cell.named_model else (TOKEN, *_KEYS)
    own = {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if entry),
        # Cached answers would outlast the uploads, and show one user what another had asked.
        "FOURFOLD_CACHE": "off",
        "TMPDIR": str(cell.scratch),
    }
    offline = {} if cell.named_model else {"HF_HUB_OFFLINE": "1"}
    return {name: value for name, value in os.environ.items() if name not in hidden} | own | offline


def _family(pid: int) -> list[psutil.Process]:
    try:
        head = psutil.Process(pid)
        return [head, *head.children(recursive=True)]
    except psutil.Error:
        return []


def _memory(family: list[psutil.Process]) -> int:
    """Resident bytes. A limit on address space would stop torch and Polars, which reserve far more than they use."""
    total = 0
    for process in family:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total
