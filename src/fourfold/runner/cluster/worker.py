"""Doing one piece on a worker."""

from contextlib import nullcontext
from typing import Any

from fourfold.errors import ClusterError, brief
from fourfold.models.engine import Engine
from fourfold.models.threads import one_core
from fourfold.runner.cluster.packing import Landmarks, pack, unpack
from fourfold.runner.cluster.subject import open_subject
from fourfold.runner.pieces import Meter, Tools


def do_piece(parcel: Any, work: bytes, piece: bytes, worker: str) -> bytes | Exception:
    """The packed outcome: a `Done`, or what the work raised. `parcel` holds the subject, where there is a model."""
    try:
        subject, landmarks = _open(parcel, worker) if parcel else (None, None)
    except ClusterError as error:
        return ClusterError(str(error))
    model = subject and subject.bench.model
    tools = Tools(model and Engine(model), Meter())
    # A worker may have several threads, and few models can be asked from two at once.
    with parcel.lock if model and not model.adapter.threaded else nullcontext(), one_core():
        try:
            return pack(tools.do(*(unpack(part, landmarks, tools) for part in (work, piece))), landmarks, tools)
        except Exception as error:
            return _packed(error)


def _open(parcel: Any, worker: str) -> Any:
    with parcel.lock, one_core():
        if parcel.opened is None:
            subject = open_subject(parcel.packed, worker)
            parcel.opened, parcel.packed = (subject, Landmarks(subject)), b""
        return parcel.opened


def _packed(error: Exception) -> bytes:
    try:
        unpack(packed := pack(error))
    except Exception:
        # Its cause may be what cannot travel.
        own = type(error) if type(error).__module__.startswith("fourfold.") else None
        return pack(own(str(error)) if own else RuntimeError(brief(error)))
    return packed
