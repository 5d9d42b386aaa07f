"""What runs on the scheduler and the workers. The scheduler imports this, so it is light."""

import asyncio
import threading
from contextlib import suppress
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from fourfold import version
from fourfold.runner.cluster.connect import wrong_version


class Broadcast(WorkerPlugin):  # type: ignore[misc]
    """Bytes that every worker gets once, a late or restarted one too."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.opened: Any = None

    def setup(self, worker: Any) -> None:
        self.lock = threading.Lock()


class CleanupPlugin(SchedulerPlugin):  # type: ignore[misc]
    """A plug-in that removes an audit's broadcasts from the cluster when its client leaves, however it leaves."""

    def __init__(self, client: str, audit: str) -> None:
        self.client = client
        self.name = audit

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            self._sweeping = asyncio.create_task(self._sweep(scheduler))

    async def _sweep(self, scheduler: Any) -> None:
        for name in [name for name in scheduler.worker_plugins if name.startswith(self.name)]:
            with suppress(OSError):
                await scheduler.unregister_worker_plugin(None, name)
        scheduler.remove_plugin(self.name)


def run_task(client_version: str, subject: str | None, work: str | bytes, piece: bytes) -> bytes | Exception:
    """Run one piece on a worker, and return its packed outcome.

    `subject` names a broadcast, and so may `work`. Errors are returned and not raised, which keeps rows out of Dask's
    logs.
    """
    worker = get_worker()
    if version.__version__ != client_version:
        return wrong_version(f"the worker at {worker.address}", version.__version__, client_version)
    from fourfold.runner.cluster.worker import run_piece

    packed = worker.plugins[work].packed if isinstance(work, str) else work
    return run_piece(worker.plugins[subject] if subject else None, packed, piece, worker.address)
