"""The answers that a deterministic model has given in one audit, so that no check asks for one again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Ints, Items

Keys = NDArray[np.uint64]
MAX_BYTES = 64_000_000
"""Once a memo is this large it takes no more. That is two million answers of a model of two classes."""
_HASHED_CELLS = 32_768
"""How many cells are hashed at once, so that the work stays in the processor's cache."""
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_IS_BYPASSED = ContextVar("is_bypassed", default=False)


@contextmanager
def bypassing_memo() -> Iterator[None]:
    """Put every example to the model within the block, where the point is to see that an answer repeats."""
    token = _IS_BYPASSED.set(True)
    try:
        yield
    finally:
        _IS_BYPASSED.reset(token)


def keys_of(x: Items) -> Keys | None:
    """Return a 64-bit hash of each row or text, or None for other examples, which are not compared.

    Among two million examples, two share a key in one audit of ten million.
    """
    if x.ndim != 2:
        return np.fromiter(map(hash, x), np.int64, len(x)).view(np.uint64) if isinstance(x[0], str) else None
    keys = np.empty(len(x), np.uint64)
    step = max(_HASHED_CELLS // x.shape[1], 1)
    for start in range(0, len(x), step):
        bits = np.asarray(x[start : start + step], np.float64).view(np.uint64) + _salts(x.shape[1])
        # A round number differs from the next only in its high bits, which a product alone would not spread.
        for shift in (32, 29):
            bits ^= bits >> shift
            bits *= _MIXER
        bits ^= bits >> 32
        keys[start : start + step] = bits.sum(axis=1)
    return keys


@cache
def _salts(width: int) -> Keys:
    return np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64)


class _SortedRun(NamedTuple):
    keys: Keys
    answers: Predictions

    @classmethod
    def of(cls, keys: Keys, answers: Predictions) -> "_SortedRun":
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], answers[order])


class AnswerMemo:
    """Answers by their examples' keys, in sorted runs that are merged as they grow. Threads may share it."""

    def __init__(self) -> None:
        self._runs: tuple[_SortedRun, ...] = ()
        self._bytes = 0
        self._lock = threading.Lock()

    def answer(self, keys: Keys, ask: Callable[[Ints], Predictions]) -> Predictions:
        """Return the answer for each key. `ask` is given the positions of those that are not known, in their order."""
        if _IS_BYPASSED.get():
            return ask(np.arange(len(keys)))
        # Sorted keys are found several times as fast.
        unknown = np.argsort(keys)
        positions = []
        parts = []
        for run in self._runs:
            places = np.minimum(np.searchsorted(run.keys, keys[unknown]), len(run.keys) - 1)
            is_known = run.keys[places] == keys[unknown]
            positions.append(unknown[is_known])
            parts.append(run.answers[places[is_known]])
            unknown = unknown[~is_known]
        if len(unknown):
            positions.append(np.sort(unknown))
            parts.append(ask(positions[-1]))
            self.remember(keys[positions[-1]], parts[-1])
        order = np.empty(len(keys), np.int64)
        order[np.concatenate(positions)] = np.arange(len(keys))
        return Predictions.join(parts)[order]

    def remember(self, keys: Keys, answers: Predictions) -> None:
        size = keys.nbytes + answers.decisions.nbytes + answers.scores.nbytes
        with self._lock:
            if not len(keys) or self._bytes + size > MAX_BYTES:
                return
            self._bytes += size
            runs = [*self._runs, _SortedRun.of(keys, answers)]
            while len(runs) > 1 and len(runs[-2].keys) < 3 * len(runs[-1].keys):
                earlier, later = runs[-2:]
                joined = Predictions.join([earlier.answers, later.answers])
                runs[-2:] = [_SortedRun.of(np.concatenate([earlier.keys, later.keys]), joined)]
            self._runs = tuple(runs)
