"""What a check is given, and what it returns."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from fourfold.core.subject import Bench, Subject
from fourfold.models.adapter import Adapter
from fourfold.models.engine import Engine
from fourfold.models.threads import parallel_map
from fourfold.record.audit import Counterexample, RowOutcomes
from fourfold.record.basis import Measured, Undefined
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Finding
from fourfold.record.marking import AnswerToMark
from fourfold.record.premise import Premise
from fourfold.stats.intervals import ALPHA
from fourfold.stats.sampling import generator

P = TypeVar("P")
R = TypeVar("R")
Effort = Literal["quick", "standard", "thorough", "exhaustive"]
ALLOWANCE: dict[Effort, float] = {"quick": 1.5e12, "standard": 8e12, "thorough": 8e13, "exhaustive": 8e14}
"""The multiply-adds that one check may spend on a network. ResNet-50 takes 4e9 an image."""
GPU_ALLOWANCE: dict[Effort, float] = {"thorough": 1e15, "exhaustive": 2e16}
"""The same for a model that can use a GPU, whether or not it has one. An endpoint's bill does not grow with these."""


def allowance_for(effort: Effort, adapter: Adapter) -> float:
    """Return the multiply-adds that one check may spend on this model. The hardware plays no part, so a run repeats."""
    return GPU_ALLOWANCE[effort] if adapter.placement and effort in GPU_ALLOWANCE else ALLOWANCE[effort]


@dataclass(frozen=True)
class Job:
    """One check's run."""

    check: str
    subject: Subject
    rng: np.random.Generator
    """The check's own, so that its results do not depend on what else runs."""
    progress: Callable[[int], Callable[[int], object]]
    """Takes the amount of work ahead, and returns what to call with each amount done."""
    _engine: Engine | None
    _seed: int
    effort: Effort = "standard"
    given: Collection[str] = ()
    """The options that the user set."""
    _each: Callable[[Callable[[Any], Any], Sequence[Any], bool], list[Any]] = parallel_map
    scale: float = 1
    """Where requests are rationed, the share of its usual sample that the check is to take."""

    def each(self, work: Callable[[P], R], pieces: Sequence[P], threaded: bool = False) -> list[R]:
        """Return what `work` gives for each piece, in their order. They may be done in any order, on any machine.

        So `work` changes nothing but what it returns, and draws only from a generator that is its piece's own. It may
        use this job, its engine and its progress. With `threaded`, pieces may also share the threads of one process.
        """
        return self._each(work, pieces, threaded)

    def afford(self, wanted: int, queries_each: float, least: int, option: str = "rows") -> int:
        """Return an option's value, cut to what the effort allows for a model of this cost unless the user set it."""
        cost = self.bench.model.adapter.cost
        # A ration cuts the sample, and never the strength of a search.
        scale = 1 if option in ("queries", "steps") else self.scale
        if cost is None or (option in self.given and scale == 1):
            return wanted
        affordable = max(int(allowance_for(self.effort, self.bench.model.adapter) / (cost * queries_each)), least)
        return min(wanted, math.ceil(scale * affordable))

    def run_on(self, subject: Subject, run: Callable[["Job"], R]) -> R:
        """Return what `run` gives for a job like this one on another view of the model, whose queries count here."""
        engine = Engine(subject.bench.model) if subject.bench else None
        try:
            return run(replace(self, subject=subject, rng=self.rng.spawn(1)[0], _engine=engine))
        finally:
            if engine is not None:
                self.engine.queries += engine.queries

    def shared_rng(self, purpose: str) -> np.random.Generator:
        """Return the same stream to every check that names this purpose, so that they can draw the same rows."""
        return generator(self._seed, purpose)

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise LookupError(f"{self.check} asks the model without listing it in its needs")
        return self._engine

    @property
    def bench(self) -> Bench:
        if self.subject.bench is None:
            raise LookupError(f"{self.check} uses the model without listing it in its needs")
        return self.subject.bench


@dataclass
class Result:
    check: str
    findings: list[Finding] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    counterexamples: list[Counterexample] = field(default_factory=list)
    outcomes: list[RowOutcomes] = field(default_factory=list)
    premises: list[Premise] = field(default_factory=list)
    to_mark: list[AnswerToMark] = field(default_factory=list)

    def add(self, metric: str, measured: Measured, n: int, **about: Any) -> Finding:
        """Record a finding. `about` takes its other fields: group, reference, params, note and so on."""
        if isinstance(measured, Undefined):
            about |= {"value": None, "note": f"Undefined: {measured.reason}."}
        else:
            value, low, high = measured.interval(ALPHA)
            about |= {
                "value": value,
                "low": low,
                "high": high if math.isfinite(high) else None,
                "basis": measured,
            }
        self.findings.append(Finding(check=self.check, metric=metric, n=n, **about))
        return self.findings[-1]


class Skip(Exception):
    """Raised by a check that finds it cannot run. The message says what would enable it.

    An open premise among `premises` keeps the audit from passing without the check.
    """

    def __init__(self, reason: str, premises: Sequence[Premise] = ()) -> None:
        super().__init__(reason)
        self.premises = list(premises)
