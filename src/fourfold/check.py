"""What a check is, what it is given and what it returns; and the list of checks."""

import math
import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter

from fourfold.data.dataset import Dataset
from fourfold.data.source import Source
from fourfold.errors import InputError, brief, listing, quote
from fourfold.modalities.base import Modality
from fourfold.modalities.table import TableSpace
from fourfold.models.engine import Engine
from fourfold.models.model import Model
from fourfold.models.outputs import Answers
from fourfold.record.audit import Counterexample, RowOutcomes
from fourfold.record.basis import Measured, Undefined
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Finding, Metric
from fourfold.record.policy import MODALITIES, PILLARS, ModalityName
from fourfold.stats.arrays import Floats, Ints, Items
from fourfold.stats.intervals import ALPHA
from fourfold.stats.sampling import generator

MODULES = [
    "fourfold.performance.overall",
    "fourfold.performance.segments",
    "fourfold.performance.answers",
    "fourfold.fairness.groups",
    "fourfold.fairness.graded",
    "fourfold.fairness.classes",
    "fourfold.fairness.data.check",
    "fourfold.fairness.consistency",
    "fourfold.fairness.contexts.check",
    "fourfold.fairness.flips.check",
    "fourfold.fairness.individual.table",
    "fourfold.fairness.individual.text",
    "fourfold.fairness.individual.prompts",
    "fourfold.fairness.verify.check",
    "fourfold.fairness.verify.text",
    "fourfold.privacy.membership",
    "fourfold.privacy.memorisation",
    "fourfold.privacy.attribute",
    "fourfold.privacy.inversion",
    "fourfold.robustness.attack",
    "fourfold.robustness.image.check",
    "fourfold.robustness.text.check",
    "fourfold.robustness.certify",
    "fourfold.robustness.corruption",
    "fourfold.robustness.prompts",
    "fourfold.explainability.local",
    "fourfold.explainability.image.check",
    "fourfold.explainability.text.check",
    "fourfold.explainability.prompt",
    "fourfold.explainability.influence",
]
"""Each has a `CHECK`. They run, and are reported, in this order."""

PARAMS = (
    *("attack", "attribute", "between", "categories", "class", "context", "corruption", "direction", "distribution"),
    *("epsilon", "factor", "feature", "label", "level", "measure", "method", "mild", "neuron", "norm", "of"),
    *("output", "prompt", "protected", "term", "threshold", "tolerance", "top"),
)
"""The names of findings' params that checks share. A policy may name only these, and those that a check declares."""

T = TypeVar("T")
Effort = Literal["quick", "standard", "thorough"]
ALLOWANCE: dict[Effort, float] = {"quick": 1.5e12, "standard": 8e12, "thorough": 8e13}
"""The multiply-adds that one check may spend on a network. ResNet-50 takes 4e9 an image."""
Need = Literal["model", "label", "truth", "decisions", "protected", "train", "classes"]
NEEDS: dict[Need, str] = {
    "model": "the model (--model)",
    "label": "the true outcomes (--label)",
    "truth": "the true masks or answers (--mask or --label)",
    "decisions": "a model or past decisions (--model, --decision or --score)",
    "protected": "a protected column (--protected)",
    "train": "the model's training rows (--train)",
    "classes": "an outcome of classes, not amounts",
}


@dataclass(frozen=True)
class Examples:
    """Rows as the model sees them."""

    x: Items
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


class Grader(NamedTuple):
    """How good an answer is, from 0 to 1."""

    grade: Callable[[Examples, Answers], Floats]
    """From examples as they were, and the answers to their altered copies."""
    title: str
    notes: list[str]


@dataclass(frozen=True)
class Bench:
    """A model, and the rows to try it on."""

    model: Model
    modality: Modality
    examples: Examples
    """The rows of the dataset, in its order."""
    train: Examples | None
    grader: Grader | None = None
    """Where answers are masks or texts, which are not simply right or wrong."""

    def of(self, kind: type[T]) -> T:
        """The modality, for a check that serves only this one."""
        if not isinstance(self.modality, kind):
            raise LookupError(f"this is no audit of a {kind.__name__}")
        return self.modality

    @property
    def space(self) -> TableSpace:
        return self.of(TableSpace)


@dataclass(frozen=True)
class Subject:
    """What is being audited."""

    data: Dataset
    bench: Bench | None = None
    train: Source | None = None
    profile: Sequence[Evidence] = ()
    """What the images or texts are like, for the report's section on the data."""
    has_truth: bool = False
    """Masks or texts are graded against true ones, and not against the model's own clean answers."""

    def lacks(self, need: Need) -> str | None:
        """What would meet the need, where it is not met."""
        met = {
            "model": self.bench is not None,
            "label": self.data.roles.label is not None,
            "truth": self.has_truth,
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
    effort: Effort = "standard"
    given: Collection[str] = ()
    """The options that the user set."""

    def afford(self, wanted: int, queries_each: float, least: int, option: str = "rows") -> int:
        """An option's value; unless the user set it, cut to what the effort allows for a model of this cost."""
        cost = self.bench.model.adapter.cost
        if cost is None or option in self.given:
            return wanted
        return min(wanted, max(int(ALLOWANCE[self.effort] / (cost * queries_each)), least))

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
    modalities: Sequence[ModalityName] = ("table",)
    """What it serves. Checks that ask one question of different modalities share an id."""
    efforts: Mapping[Effort, Mapping[str, object]] = field(default_factory=dict)
    """Defaults for the options at other efforts."""
    borrows: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By check, the options that this one takes over where the user set them there and not here."""
    params: Sequence[str] = ()
    """The names of its findings' params, beyond the shared ones."""
    terms: Mapping[str, str] = field(default_factory=dict)
    """Words for the values of its findings' params."""
    weighted: bool = False
    """Whether it uses sample weights. If not, the report says so."""


def variants() -> list[Check[Any]]:
    """fourfold's own checks, then those of installed plug-ins."""
    checks: list[Check[Any]] = [import_module(module).CHECK for module in MODULES]
    for entry in _entry_points(tuple(sys.path)):
        try:
            checks.append(_vetted(entry.load(), checks))
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            fault = f"the plug-in {quote(entry.name)} ({entry.value}) is broken ({brief(error)})"
            raise InputError(f"{fault}; mend or uninstall {package}") from error
    return checks


@cache
def _entry_points(path: tuple[str, ...]) -> list[EntryPoint]:
    """Finding them reads every installed package's metadata, so it is done once for each import path."""
    return sorted(entry_points(group="fourfold.checks"), key=lambda entry: (entry.name, entry.value))


def _vetted(check: object, others: Sequence[Check[Any]]) -> Check[Any]:
    if not isinstance(check, Check):
        raise TypeError(f"it is a {type(check).__name__}, not a fourfold.Check")
    if not re.fullmatch(rf"(performance|{'|'.join(PILLARS)})\.\w+", check.id):
        raise ValueError(f"its id {quote(check.id)} is not PILLAR.NAME, with one of {listing(PILLARS)}")
    if strange := [*set(check.needs) - set(NEEDS), *set(check.modalities) - set(MODALITIES)]:
        raise ValueError(f"there is no need or modality {listing(strange)}")
    if any(other.id == check.id and set(other.modalities) & set(check.modalities) for other in others):
        raise ValueError(f"another check has the id {check.id}")
    if not isinstance(check.options(), Options) or not all(isinstance(m, Metric) for m in check.metrics.values()):
        raise TypeError("its options must be a subclass of fourfold.Options, and each metric a fourfold.Metric")

    def run(job: Job, options: Options) -> Result:
        """A faulty result is this check's error, and must not stop the report from being drawn."""
        result = check.run(job, options)
        if not isinstance(result, Result) or result.check != check.id:
            raise TypeError("its run must return Result(job.check)")
        if undeclared := {finding.metric for finding in result.findings} - set(check.metrics):
            raise ValueError(f"its metrics do not describe {listing(sorted(undeclared))}")
        TypeAdapter(list[Evidence]).validate_python(result.evidence)
        return result

    return replace(check, run=run)


def registry(modality: ModalityName = "table") -> dict[str, Check[Any]]:
    return {check.id: check for check in variants() if modality in check.modalities}
