"""Fit on the training rows, choose on one half of the audited rows, and report on the other."""

from copy import copy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fourfold.data.files import ReadOptions
from fourfold.data.source import Source, open_source
from fourfold.errors import InputError, ModelError
from fourfold.mitigated import GroupThresholds, Repaired
from fourfold.models.adapter import Adapter
from fourfold.models.load import load_model, load_trainer
from fourfold.models.spelling import respell
from fourfold.policy.verdicts import classic
from fourfold.record.audit import Record
from fourfold.record.basis import Measured, sample_mean
from fourfold.record.finding import Finding
from fourfold.remedies.mitigate.aim import Aim, find_aim, verdict_of
from fourfold.remedies.mitigate.methods import METHODS, TREATABLE, named
from fourfold.remedies.mitigate.workshop import CannotApply, Made, Workshop
from fourfold.runner.modality import WORDS, modality_of
from fourfold.runner.plan import plan
from fourfold.runner.run import run_audit
from fourfold.runner.settings import Settings
from fourfold.runner.subject import Progress
from fourfold.runner.tables import prepare
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator

PERFORMANCE = "performance.overall"
_FEWEST_ROWS = 100
_ROOM = 0.001
"""The level of an interval that is in the band with room to spare."""


@dataclass(frozen=True)
class Candidate:
    name: str
    method: str | None
    """None for the model as it came."""
    made: Made
    choosing: Record
    """The target's checks and the accuracy, on the half that chooses."""
    record: Record
    """The whole audit, on the half that reports."""
    change: Measured
    """In accuracy against the model as it came, row by row."""


@dataclass(frozen=True)
class Trial:
    settings: Settings
    aim: Aim
    original: Candidate
    candidates: list[Candidate]
    chosen: Candidate | None
    skipped: dict[str, str]
    """By method, why it made no candidate, or no more."""
    trained_on: int
    choosing: Ints
    reporting: Ints
    """Places in the user's data, from 0."""


def overall(record: Record, metric: str) -> Finding:
    return next(f for f in record.findings if f.check == PERFORMANCE and f.metric == metric)


def choose(aim: Aim, candidates: list[Candidate]) -> Candidate | None:
    """The most accurate of those most surely in the band, by the choosing half alone.

    The most accurate of all that pass would lie at the band's edge, and miss it on other rows half of the time.
    """

    def sureness(record: Record) -> int:
        judged = [f for f in aim.findings(record) if f.verdict != "inconclusive" or f.holds_back]
        guessing = (overall(record, "balanced_accuracy").low or 0) <= 1 / len(record.outcome.classes)
        if guessing or not judged or any(f.classic != "inside" for f in judged):
            return 0
        ends = [classic(end, f.band) for f in judged if f.basis and f.band for end in f.basis.interval(_ROOM)]
        return 1 + (verdict_of(judged) == "pass") + ("outside" not in ends)

    inside = [each for each in candidates if sureness(each.choosing)]
    return max(inside, key=lambda c: (sureness(c.choosing), overall(c.choosing, "accuracy").value or 0), default=None)


def try_remedies(settings: Settings, target: str | None, methods: list[str], progress: Progress) -> Trial:
    methods, settings = named(methods), _checked(settings)
    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    source, adapter = open_source(settings.data, reading), load_model(settings.model, settings.trust_pickle)
    if source.height < _FEWEST_ROWS:
        raise InputError(f"{source.reading.name} has {source.height} rows to halve; give at least {_FEWEST_ROWS}")
    places = [
        np.sort(half) for half in np.array_split(generator(settings.seed, "halves").permutation(source.height), 2)
    ]
    choosing, reporting = (settings.model_copy(update={"data": _half(source, rows, adapter)}) for rows in places)

    before = _right(reporting, progress)
    first = run_audit(choosing, progress)
    aim = find_aim(first, target, TREATABLE)
    deciding = {finding.check for finding in aim.findings(first)}
    if aim.pillar == "robustness":
        deciding |= {"robustness.certify", "robustness.attack"} & {*settings.only}
    choosing = choosing.model_copy(update={"only": [PERFORMANCE, *deciding]})

    def audited(name: str, method: str | None, made: Made) -> Candidate:
        def said(work: str, amount: int) -> Any:
            return progress(f"{name}: {work}", amount)

        own = _asking(made.model, settings) if method else {}
        record = run_audit(reporting.model_copy(update=own | {"title": made.title}), said)
        read = source.reading.model_copy(
            update={"name": f"half of {source.reading.name}", "sha256": record.data.reading.sha256}
        )
        record = record.model_copy(update={"data": record.data.model_copy(update={"reading": read})})
        right, weights = _right(reporting.model_copy(update=own), said) if method else before
        trial = run_audit(choosing.model_copy(update=own), said) if method else first
        return Candidate(name, method, made, trial, record, _mean(right - before[0], weights))

    original = audited("original", None, Made("The model as it came", adapter.native))
    shop, candidates, skipped = Workshop(settings, aim, progress), [], {}
    for method in methods or [name for name, method in METHODS.items() if aim.metric in method.metrics]:
        progress(f"Trying {method}", 0)
        try:
            for number, made in enumerate(METHODS[method].make(shop), 1):
                candidates.append(
                    audited(f"{method}-{number}", method, Made(made.title, shop.finish(made.model), made.note))
                )
        except CannotApply as error:
            skipped[method] = str(error)
        except ModelError as error:
            skipped[method] = f"its model could not be audited ({str(error).partition(':')[0]})"
    chosen = None if verdict_of(aim.findings(first)) == "pass" else choose(aim, candidates)
    return Trial(settings, aim, original, candidates, chosen, skipped, len(shop.rows), *places)


def _checked(settings: Settings) -> Settings:
    if (modality := modality_of(settings)) != "table":
        raise InputError(f"mitigate works on tables, not on {WORDS[modality]}; use fourfold audit")
    for name, why in (("model", "the model"), ("label", "the true outcomes"), ("train", "rows to fit on")):
        if getattr(settings, name) is None:
            raise InputError(f"mitigate needs {why}; add --{name}")
    if settings.train is settings.data or (isinstance(settings.data, str) and str(settings.train) == settings.data):
        raise InputError("--train is the audited data itself; give rows that the model was not trained on as DATA")
    if settings.resume:
        raise InputError("only an audit can be resumed; leave out --resume")
    if settings.top or len(settings.threshold) > 1:
        raise InputError("a saved model decides each row by one rule; give one --threshold, and no --top")
    effort = settings.effort if "effort" in settings.model_fields_set else "quick"
    wanted = [step.check.id for step in plan(settings) if not step.left_out_by]
    return settings.model_copy(
        update={"effort": effort, "only": [*{PERFORMANCE: 0, **dict.fromkeys(wanted)}], "skip": []}
    )


def _half(source: Source, rows: Ints, adapter: Adapter) -> Any:
    frame = source.take_native(rows, source.columns)
    if source.from_file:
        return respell(frame, adapter.vocabulary)[0]
    return frame.to_arrow() if source.kind == "arrow" else frame


def _asking(model: Any, settings: Settings) -> dict[str, Any]:
    """The settings that audit a candidate. One of our own classes says for itself what these options said."""
    if not isinstance(model, GroupThresholds | Repaired):
        return {"model": model}

    def train(around: Any, inputs: Any, labels: Any) -> Any:
        fresh, own = copy(around), around._inputs(inputs)
        nested = isinstance(around.estimator, Repaired)
        fresh.estimator = (
            train(around.estimator, own, labels) if nested else load_trainer(settings.trainer)(own, labels)
        )
        return fresh

    trainer = None if settings.trainer is None else lambda inputs, labels: train(model, inputs, labels)
    return {"model": model, "trainer": trainer, "features": [], "classes": [], "model_output": None, "threshold": []}


def _right(settings: Settings, progress: Progress) -> tuple[Floats, Floats]:
    """For each row with a true outcome, 1 if the model decides it rightly, and its weight."""
    subject = prepare(settings, progress, answer_train=False).subject
    if subject.bench is None or subject.data.target.task != "classification":
        raise InputError(
            "mitigate works on models that choose a class, and this one predicts amounts; audit it instead"
        )
    rows, coded = subject.bench.examples, subject.data.sample(subject.data.source.height, generator(0, "all")).coded
    known = rows.truth >= 0
    return (rows.answers.decisions == rows.truth)[known].astype(np.float64), coded.weight[known]


def _mean(values: Floats, weights: Floats) -> Measured:
    mean, size = float(np.average(values, weights=weights)), float(weights.sum() ** 2 / (weights**2).sum())
    # Two models that agree on every row here may still differ on others, so one such row is allowed for.
    return sample_mean(mean, max(float(np.average((values - mean) ** 2, weights=weights)), 1 / size), size, -1, 1)
