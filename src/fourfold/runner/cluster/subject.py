"""The subject's way to a worker, and the test that it arrived whole."""

import sys
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fourfold.core.subject import Bench, Subject
from fourfold.errors import ClusterError, InputError, ModelError, brief
from fourfold.models.engine import Engine
from fourfold.models.load import find_model
from fourfold.runner.cluster.packing import own_modules, pack, unpack

_TRIED = 4


class Packed(NamedTuple):
    subject: bytes
    modules: list[ModuleType]
    """Those whose code went along."""


class _StaysBehind:
    """Stands for the training table, which may be of any size."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise LookupError("a check that reads the training table must say portable=False")


def pack_subject(subject: Subject, names: list[object]) -> Packed:
    """With the user's own code; or, if that holds what cannot travel, for the workers to import the `names` there."""
    behind: Any = subject.train and _StaysBehind()
    sent = replace(subject, train=behind), subject.bench is not None and _repeats(subject.bench)
    try:
        return Packed(pack(([], pack(sent, modules=(modules := own_modules())))), modules)
    except Exception:
        named = [name for name in names if isinstance(name, str) and name.startswith("python:")]
        loaded = {id(_imported(name)): (_imported, (name,)) for name in named}
    try:
        return Packed(pack((sys.path, pack(sent, stand_ins=loaded))), [])
    except Exception as error:
        raise InputError(
            f"the model cannot be sent to the workers ({brief(error, 120)}); "
            "give it as a file or as python:MODULE:ATTRIBUTE, or leave out --scheduler and --workers"
        ) from error


def open_subject(packed: bytes, worker: str) -> Subject:
    fix = "give every worker the same libraries, and the model's and the images' files at the same paths"
    try:
        paths, inner = unpack(packed)
        sys.path += [path for path in paths if path not in sys.path]
        subject, repeats = unpack(inner)
        same = not repeats or _answers_as_before(subject.bench)
    except (Exception, SystemExit) as error:
        raise ClusterError(f"the worker at {worker} cannot run the model ({brief(error, 160)}); {fix}") from error
    if not same:
        raise ClusterError(f"the model answers differently on the worker at {worker}; {fix}, and restart them")
    opened: Subject = subject
    return opened


def _imported(name: str) -> Any:
    return find_model(name).model


def _repeats(bench: Bench) -> bool:
    """A model that answers at random here cannot be held to its answers elsewhere."""
    try:
        return not bench.model.random and all(_answers_as_before(bench) for _ in range(3))
    except ModelError:
        return False


def _answers_as_before(bench: Bench) -> bool:
    before = bench.examples[:_TRIED]
    return bool(np.allclose(Engine(bench.model).ask(before.x).scores, before.answers.scores, rtol=0.01, atol=0.01))
