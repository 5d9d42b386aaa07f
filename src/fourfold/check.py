"""What a check is, what it is given and what it returns; and the list of checks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Annotated, Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from fourfold.data.dataset import Dataset
from fourfold.data.source import Source
from fourfold.modalities.table import TableSpace
from fourfold.models.engine import Engine
from fourfold.models.model import Model
from fourfold.models.outputs import Answers
from fourfold.record.audit import Counterexample, RowOutcomes
from fourfold.record.basis import Measured, Undefined
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Finding, Metric
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA
from fourfold.stats.sampling import generator

MODULES = [
    "fourfold.performance.overall",
    "fourfold.fairness.groups",
    "fourfold.fairness.data.check",
    "fourfold.fairness.consistency",
    "fourfold.privacy.membership",
    "fourfold.robustness.attack",
    "fourfold.explainability.local",
]
"""Each has a `CHECK`. They run, and are reported, in this order."""

Effort = Literal["quick", "standard", "thorough"]
Need = Literal["model", "label", "decisions", "protected", "train", "classes"]
NEEDS: dict[Need, str] = {
    "model": "the model (--model)",
    "label": "the true outcomes (--label)",
    "decisions": "a model or past decisions (--model, --decision or --score)",
    "protected": "a protected column (--protected)",
    "train": "the model's training rows (--train)",
    "classes": "an outcome of classes, not amounts",
}


@dataclass(frozen=True)
class Examples:
    """Rows as the model sees them."""

    x: Floats
    truth: Ints
    """Each row's class, or 0 in a regression; -1 where it is not known."""
    amounts: Floats
    """In a regression, each row's true outcome; otherwise, and where it is not known, NaN."""
    numbers: Ints
    """Each row's place in the user's table, counted from 1."""
    answers: Answers

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Examples":
        return Examples(self.x[rows], self.truth[rows], self.amounts[rows], self.numbers[rows], self.answers[rows])


@dataclass(frozen=True)
class Bench:
    """A model, and the rows to try it on."""

    model: Model
    space: TableSpace
    examples: Examples
    """The rows of the dataset, in its order."""
    train: Examples | None


@dataclass(frozen=True)
class Subject:
    """What is being audited."""

    data: Dataset
    bench: Bench | None = None
    train: Source | None = None

    def lacks(self, need: Need) -> str | None:
        """What would meet the need, where it is not met."""
        met = {
            "model": self.bench is not None,
            "label": self.data.roles.label is not None,
            "decisions": self.data.has_decisions,
            "protected": bool(self.data.attributes),
            "train": self.train is not None,
            "classes": self.data.target.task == "classification",
        }
        return None if met[need] else NEEDS[need]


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

    def shared_rng(self, purpose: str) -> np.random.Generator:
        """The same stream for every check that names this purpose, so that they can draw the same rows."""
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

    def add(self, metric: str, measured: Measured, n: int, **about: Any) -> Finding:
        """Records a finding. `about` takes its other fields: group, reference, params, note and so on."""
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
    """Raised by a check that finds it cannot run. The message says what would enable it."""


class Options(BaseModel):
    """A check's options. Their defaults are those of standard effort, and their docstrings are the help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def _several(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple | np.ndarray) else [value]


T = TypeVar("T")
Several = Annotated[list[T], BeforeValidator(_several)]
"""An option that takes one value, a list or a comma list."""
OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class Check(Generic[OptionsT]):
    id: str
    """PILLAR.NAME. It never changes."""
    title: str
    question: str
    needs: Sequence[Need]
    options: type[OptionsT]
    metrics: Mapping[str, Metric]
    run: Callable[[Job, OptionsT], Result]
    """Measures, and never judges."""
    efforts: Mapping[Effort, Mapping[str, object]] = field(default_factory=dict)
    """Defaults for the options at other efforts."""
    borrows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By check, the options that this one takes over where the user set them there and not here."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """Words for the values of its findings' params."""
    weighted: bool = False
    """Whether it uses sample weights. If not, the report says so."""


def registry() -> dict[str, Check[Any]]:
    checks = [import_module(module).CHECK for module in MODULES]
    return {check.id: check for check in checks}
