"""Running a network on a GPU in its own precision and repeatably, whatever torch's settings are.

By default cuDNN convolves float32 in TF32, which keeps 10 of its 23 bits. An attack ends just past a boundary, so a
counterexample that was confirmed that way might be none on a CPU.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from threading import Lock
from typing import Any


class SharedContext:
    """A change to shared state, which the first thread to need it makes and the last to finish undoes."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._undo = ExitStack()

    @contextmanager
    def using(self, change: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(change())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


_CUDA_SETTINGS = SharedContext()


@contextmanager
def own_precision(device: Any) -> Iterator[None]:
    """On a CUDA device, turn off TF32, autocast and cuDNN's choice of algorithms by timing. Restore them afterwards."""
    if not str(device).startswith("cuda"):
        yield
        return
    import torch

    with _CUDA_SETTINGS.using(_exact_settings), torch.autocast("cuda", enabled=False):
        yield


@contextmanager
def _exact_settings() -> Iterator[None]:
    """Change the process's settings, touching only those that must change.

    Since 2.9 torch has a newer switch for TF32 beside each older one, and refuses to read an older one while the two
    disagree. Compiled models read the older ones, so those are set where they can be, which sets the newer ones too.
    """
    import torch

    cudnn = torch.backends.cudnn
    with ExitStack() as undo:

        def change(owner: Any, name: str, value: object) -> None:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        change(cudnn, "benchmark", False)
        change(cudnn, "deterministic", True)
        if _older_switch(lambda: cudnn.allow_tf32):
            change(cudnn, "allow_tf32", False)
        if (matmul_precision := _older_switch(torch.get_float32_matmul_precision)) in ("high", "medium"):
            undo.callback(torch.set_float32_matmul_precision, matmul_precision)
            torch.set_float32_matmul_precision("highest")
        for operation in (torch.backends.cuda.matmul, getattr(cudnn, "conv", None), getattr(cudnn, "rnn", None)):
            if getattr(operation, "fp32_precision", None) == "tf32":
                undo.callback(_restore_tf32, operation)
                setattr(operation, "fp32_precision", "ieee")  # noqa: B010  (the operation's type is unknown)
        yield


def _older_switch(read: Callable[[], Any]) -> Any:
    """Return an older switch's value, or None where the user has set a newer one against it."""
    try:
        return read()
    except RuntimeError:
        return None


def _restore_tf32(operation: Any) -> None:
    """Give an operation TF32 again: by inheriting it where it can, so that the user's wider switch still governs it."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != "tf32":
        operation.fp32_precision = "tf32"
