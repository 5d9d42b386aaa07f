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

_POLL_SECONDS = 0.1
_RELIST_SECONDS = 2
"""Listing a worker's child processes means reading all of the machine's, and pages would wait for that."""
_API_KEYS = ("FOURFOLD_TOKEN", "FOURFOLD_JUDGE_TOKEN", "FOURFOLD_NARRATOR_TOKEN", "OPENAI_API_KEY", "HF_TOKEN")
# The watchdog kills its process group when its input closes, which happens however the server ends. A thread of the
# worker could not do this while native code holds the GIL.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(0, 9)"
_HAS_WATCHDOG = os.name == "posix"
"""Windows has no such process groups, so there a worker watches the server itself."""


class WorkerStopped(Exception):
    """The worker was stopped because its audit was cancelled or the server is closing."""


@dataclass(frozen=True)
class Sandbox:
    """Where a worker runs, and what it may use."""

    scratch: Path
    minutes: float
    megabytes: int
    named_model: bool = False
    """Whether it uses a model on the operator's list, and so may have the network and the API keys."""
    cluster: bool = False
    stop: Event = field(default_factory=Event)
    on_progress: Callable[[dict[str, Any]], None] = lambda progress: None


def name_of(function: Callable[..., Any]) -> str:
    """Return the MODULE:NAME by which a worker finds the function."""
    return f"{function.__module__}:{function.__qualname__}"


def run_in_subprocess(function: str, arguments: Mapping[str, Any], sandbox: Sandbox) -> Any:
    """Call the function MODULE:NAME in a new worker process, and return its result.

    Bad input, a limit and a crash each raise Refusal, whose message must still go through `for_client`.
    """
    task = {
        "function": function,
        "arguments": arguments,
        "online": sandbox.named_model or sandbox.cluster,
        "watch": None if _HAS_WATCHDOG else os.getpid(),
    }
    outcome: dict[str, Any] = {}
    with _start_worker(sandbox) as worker:
        assert worker.stdin and worker.stdout
        reader = Thread(
            target=_communicate, args=(worker.stdin, worker.stdout, json.dumps(task), sandbox, outcome), daemon=True
        )
        reader.start()
        deadline = time.monotonic() + sandbox.minutes * 60
        processes = _process_tree(worker.pid)
        listed_at = time.monotonic()
        while reader.is_alive():
            if time.monotonic() > listed_at + _RELIST_SECONDS:
                processes = _process_tree(worker.pid)
                listed_at = time.monotonic()
            if sandbox.stop.is_set():
                raise WorkerStopped
            if time.monotonic() > deadline:
                raise Refusal(f"it ran past the limit of {sandbox.minutes:g} minutes; use fewer rows, checks or effort")
            if _resident_bytes(processes) > sandbox.megabytes * MB:
                raise Refusal(f"it took over the limit of {sandbox.megabytes:,} MB of memory; use fewer rows or checks")
            reader.join(_POLL_SECONDS)
    if "error" in outcome:
        raise Refusal(str(outcome["error"]))
    if "result" not in outcome:
        raise Refusal("its worker died, perhaps of a damaged file or for want of memory; check the files and try again")
    return outcome["result"]


def _communicate(requests: IO[bytes], replies: IO[bytes], task: str, sandbox: Sandbox, outcome: dict[str, Any]) -> None:
    """Send the task, pass on the worker's progress, and put its last message into `outcome`."""
    with suppress(OSError, ValueError), replies:
        requests.write(task.encode() + b"\n")
        requests.flush()
        for line in replies:
            message = json.loads(line)
            if "progress" not in message:
                outcome.update(message)
                return
            sandbox.on_progress(message["progress"])


@contextmanager
def _start_worker(sandbox: Sandbox) -> Iterator[subprocess.Popen[bytes]]:
    """Start a worker, and kill it with its children afterwards.

    It joins the process group of a watchdog, which kills the group if the server is gone.
    """
    started: list[subprocess.Popen[bytes]] = []
    try:
        if _HAS_WATCHDOG:
            command = [sys.executable, "-I", "-S", "-c", _WATCHDOG]
            started.append(subprocess.Popen(command, stdin=subprocess.PIPE, env=_environment(sandbox), process_group=0))
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "fourfold.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=sandbox.scratch,
            env=_environment(sandbox),
            process_group=started[0].pid if started else None,
        )
        started.append(worker)
        yield worker
    finally:
        for member in _process_tree(started[-1].pid) if started else ():
            with suppress(psutil.Error):
                member.kill()
        for process in started:
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()
            process.wait()


def _environment(sandbox: Sandbox) -> dict[str, str]:
    hidden = (TOKEN,) if sandbox.named_model else (TOKEN, *_API_KEYS)
    overrides = {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path if entry),
        # Cached answers would outlast the uploads, and show one user what another had asked.
        "FOURFOLD_CACHE": "off",
        "TMPDIR": str(sandbox.scratch),
    }
    offline = {} if sandbox.named_model else {"HF_HUB_OFFLINE": "1"}
    return {name: value for name, value in os.environ.items() if name not in hidden} | overrides | offline


def _process_tree(pid: int) -> list[psutil.Process]:
    """Return the process and all its descendants."""
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def _resident_bytes(processes: list[psutil.Process]) -> int:
    """Return the resident bytes of the processes.

    A limit on address space would stop torch and Polars, which reserve far more than they use.
    """
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total
