"""What a check is given, and what it returns."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from fourfold.core.subject import Bench, Subject
from fourfold.models.adapter import Adapter
from fourfold.models.engine import Engine
from fourfold.models.threads import parallel_map
from fourfold.record.audit import Counterexample, RowOutcomes
from fourfold.record.basis import Measured, Undefined, at_look
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Finding
from fourfold.record.marking import AnswerToMark
from fourfold.record.premise import Premise
from fourfold.record.sampling import Sampling
from fourfold.stats.intervals import ALPHA
from fourfold.stats.sampling import generator

P = TypeVar("P")
R = TypeVar("R")
Effort = Literal["quick", "standard", "thorough", "exhaustive"]
ALLOWANCE: dict[Effort, float] = {"quick": 1.5e12, "standard": 8e12, "thorough": 8e13, "exhaustive": 8e14}
"""The multiply-adds that one check may spend on a network. ResNet-50 takes 4e9 an image."""
GPU_ALLOWANCE: dict[Effort, float] = {"thorough": 1e15, "exhaustive": 2e16}
"""The same for a model that can use a GPU, whether or not it has one. An endpoint's bill does not grow with these."""
SIDE_SHARE = 0.25
"""The share of its usual sample that is left to a side figure, which the policy neither gates nor scores."""
MIN_SIDE_SAMPLE = 25


def allowance_for(effort: Effort, adapter: Adapter) -> float:
    """Return the multiply-adds that one check may spend on this model. The hardware plays no part, so a run repeats."""
    return GPU_ALLOWANCE[effort] if adapter.placement and effort in GPU_ALLOWANCE else ALLOWANCE[effort]


class StoppingRule(Protocol):
    """What tells a check that samples in rounds when it has seen enough. It is made from the policy."""

    @property
    def policy(self) -> str:
        """The name of that policy."""

    @property
    def watches_any(self) -> bool:
        """Whether the policy gates or scores anything of this check. If not, there is nothing to settle."""

    def watched(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that could ever want more examples, whatever their values."""

    def unsettled(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that want more examples now."""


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
    stopping: StoppingRule | None = None
    """What `Rounds` asks between its looks. Without it, a check takes its whole sample at once."""

    @property
    def may_stop_early(self) -> bool:
        """Whether the sample's size is left to the stopping rule. One that the user set is kept."""
        return self.stopping is not None and self.stopping.watches_any and "rows" not in self.given

    def is_lean(self, affordable: int) -> bool:
        """Return whether to leave out side figures, which the policy neither gates nor scores, for want of examples.

        That is so only at quick effort, where a costly model affords too few examples for them to say anything.
        """
        return self._saves_passes and self.may_stop_early and affordable < MIN_SIDE_SAMPLE

    @property
    def _saves_passes(self) -> bool:
        return self.effort == "quick" and self.stopping is not None and self.bench.model.adapter.cost is not None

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
        is_strength = option in ("queries", "steps")
        scale = 1 if is_strength else self.scale
        if cost is None or (option in self.given and scale == 1):
            return wanted
        if self._saves_passes and self.stopping and not self.stopping.watches_any and not is_strength:
            scale = min(scale, SIDE_SHARE)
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
    sampling: list[Sampling] = field(default_factory=list)
    """The looks at each sample that was taken in rounds. Findings that are added from then on are of the last."""

    def add(self, metric: str, measured: Measured, n: int, **about: Any) -> Finding:
        """Record a finding. `about` takes its other fields: group, reference, params, note and so on.

        It also takes `spent`, the share of the error rate, for a finding of another look than the last in `sampling`.
        """
        spent = about.pop("spent", self.sampling[-1].spent if self.sampling else 1)
        if isinstance(measured, Undefined):
            about |= {"value": None, "note": f"Undefined: {measured.reason}."}
        else:
            if spent < 1:
                measured = at_look(measured, spent)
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
