"""Running one piece on a worker."""

from contextlib import nullcontext
from typing import Any

from fourfold.errors import ClusterError, brief
from fourfold.models.engine import Engine
from fourfold.models.threads import one_core
from fourfold.runner.cluster.packing import SharedObjects, pack, unpack
from fourfold.runner.cluster.subject import open_subject
from fourfold.runner.pieces import PieceContext, ProgressMeter


def run_piece(broadcast: Any, work: bytes, piece: bytes, worker: str) -> bytes | Exception:
    """Return a packed `PieceResult`, or the packed error that the work raised.

    `broadcast` holds the subject, if there is one.
    """
    try:
        subject, shared = _open(broadcast, worker) if broadcast else (None, None)
    except ClusterError as error:
        return ClusterError(str(error))
    model = subject and subject.bench.model
    context = PieceContext(model and Engine(model), ProgressMeter())
    # A worker may have several threads, and few models can be asked from two at once.
    with broadcast.lock if model and not model.adapter.threaded else nullcontext(), one_core():
        try:
            result = context.run(unpack(work, shared, context), unpack(piece, shared, context))
            return pack(result, shared, context)
        except Exception as error:
            return _pack_error(error)


def _open(broadcast: Any, worker: str) -> Any:
    """Return the subject and its shared objects, which are unpacked on first use."""
    with broadcast.lock, one_core():
        if broadcast.opened is None:
            subject = open_subject(broadcast.packed, worker)
            broadcast.opened = (subject, SharedObjects(subject))
            broadcast.packed = b""
        return broadcast.opened


def _pack_error(error: Exception) -> bytes:
    try:
        packed = pack(error)
        unpack(packed)
    except Exception:
        # Its cause may be what cannot be pickled.
        error_type = type(error) if type(error).__module__.startswith("fourfold.") else None
        return pack(error_type(str(error)) if error_type else RuntimeError(brief(error)))
    return packed
