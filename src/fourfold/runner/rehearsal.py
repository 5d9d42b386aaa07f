"""Learning what a check would cost, by running it on a stand-in for the model that counts what it is asked."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from fourfold.core.settings import Settings
from fourfold.core.subject import Examples, Subject
from fourfold.errors import InputError
from fourfold.models.budget import Budget, BudgetSpent
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.runner.execute import run_check
from fourfold.runner.plan import PlannedCheck
from fourfold.stats.arrays import Floats, Items

Outcome = Literal["fits", "too costly", "unknown"]
_MAX_KNOWN = 1000
_HASH_BUCKETS = 256
_RANDOM_MODEL_FACTOR = 2
"""A random model is asked more often than its stand-in, whose answers always agree."""


class _Overrun(BaseException):
    """The rehearsal has used up its allowance. Like `BudgetSpent`, it passes through the check."""


@dataclass(frozen=True, kw_only=True)
class _StandIn(Model):
    respond: Callable[[Items], Predictions]

    def answer(self, x: Items) -> Predictions:
        return self.respond(x)


class _NearestAnswer:
    """Answers as the model answered the most similar audited example. Attacks seldom move it, and so cost the most."""

    def __init__(self, examples: Examples) -> None:
        self._known = examples[:: math.ceil(len(examples) / _MAX_KNOWN)]
        features = _features(self._known.x)
        self._scale = np.maximum(features.std(axis=0), 1e-9) if examples.x.ndim == 2 else np.ones(1)
        self._points = features / self._scale

    def __call__(self, x: Items) -> Predictions:
        closeness = 2 * (_features(x) / self._scale) @ self._points.T - (self._points**2).sum(axis=1)
        return self._known.answers[closeness.argmax(axis=1)]


def _features(x: Items) -> Floats:
    """Return a table's rows as they are, and any other examples as hashed counts of their words."""
    if x.ndim == 2:
        return np.asarray(np.nan_to_num(x, posinf=0, neginf=0), np.float64)
    hashed = ([zlib.crc32(word) % _HASH_BUCKETS for word in str(item).encode(errors="replace").split()] for item in x)
    return np.array([np.bincount(np.array(words, int), minlength=_HASH_BUCKETS) for words in hashed], np.float64)


class Rehearsal:
    """Tries checks on a stand-in for one subject's model. Nothing is sent."""

    def __init__(self, subject: Subject, examples: Examples, settings: Settings, budget: Budget) -> None:
        self._settings = settings
        self._budget = budget
        self._nearest = _NearestAnswer(examples)
        self._left = 0.0
        self._factor = budget.requests_per_row
        if subject.bench and subject.bench.model.random:
            self._factor *= _RANDOM_MODEL_FACTOR
        self._subject = self._with_stand_in(subject)

    def run(self, step: PlannedCheck, allowance: float) -> Outcome:
        """Return whether the check would keep within so many requests. That is unknown if it fails on the stand-in."""
        self._left = allowance
        # The stand-in might settle a gate where the model would not, so the whole sample is rehearsed.
        step = replace(step, stopping=None)
        try:
            with self._budget.rehearsing():
                run, _, _ = run_check(step, self._subject, self._settings, lambda total: lambda done: None)
        except _Overrun:
            return "too costly"
        except (BudgetSpent, InputError):
            return "unknown"
        return "unknown" if run.status == "error" else "fits"

    def _respond(self, x: Items) -> Predictions:
        self._left -= math.ceil(len(x) / self._budget.rows_per_request) * self._factor
        if self._left < 0:
            raise _Overrun
        return self._nearest(x)

    def _with_stand_in(self, subject: Subject) -> Subject:
        if subject.bench is None:
            return subject
        model = subject.bench.model
        parts = {field.name: getattr(model, field.name) for field in fields(Model)}
        # Reference models take long to train, and send no request.
        parts["adapter"] = replace(model.adapter, trainer=None)
        bench = replace(subject.bench, model=_StandIn(**parts, respond=self._respond))
        one_row_each = subject.one_row_each and self._with_stand_in(subject.one_row_each)
        return replace(subject, bench=bench, one_row_each=one_row_each)
