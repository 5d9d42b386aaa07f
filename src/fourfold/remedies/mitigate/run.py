"""Fit on the training rows, choose on one half of the audited rows, and report on the other."""

from copy import copy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.data.files import ReadOptions
from fourfold.data.source import Source, open_source
from fourfold.data.sources.labelled import LabelledSource
from fourfold.data.values import key
from fourfold.errors import InputError, ModelError, quote
from fourfold.inputs.opening import open_tables
from fourfold.inputs.table.features import encode
from fourfold.inputs.table.kind import TableOptions
from fourfold.inputs.value_labels import with_codes_for_model
from fourfold.mitigated import GroupThresholds, Repaired
from fourfold.models.adapter import Adapter
from fourfold.models.load import load_model, load_trainer
from fourfold.models.spelling import respell
from fourfold.policy.verdicts import classic
from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.premise import Premise
from fourfold.record.questions import describe
from fourfold.remedies.mitigate.context import CannotApply, Made, Workshop
from fourfold.remedies.mitigate.methods import METHODS, TREATABLE, blind_preset, named
from fourfold.remedies.mitigate.objective import Aim, find_aim, verdict_of
from fourfold.remedies.mitigate.operating import Decided, decide, objection, persons_of, restoring_cut
from fourfold.runner.modality import modality_of
from fourfold.runner.plan import plan
from fourfold.runner.run import run_audit
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator

PERFORMANCE = "performance.overall"
_MIN_ROWS = 100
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
    decided: Decided
    """Its answers on the half that reports."""
    objection: str | None
    """Why the half that chooses rules it out, whatever it does to the target."""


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
    """Return the candidate with the best balanced accuracy of those most surely in the band, on the choosing half.

    The best of all that pass would lie at the band's edge, and miss it on other rows half of the time.
    """

    def sureness(record: Record) -> int:
        judged = [f for f in aim.findings(record) if f.verdict != "inconclusive" or f.holds_back]
        if not judged or any(f.classic != "inside" for f in judged):
            return 0
        ends = [classic(end, f.band) for f in judged if f.basis and f.band for end in f.basis.interval(_ROOM)]
        return 1 + (verdict_of(judged) == "pass") + ("outside" not in ends)

    def merit(candidate: Candidate) -> tuple[int, float]:
        return sureness(candidate.choosing), overall(candidate.choosing, "balanced_accuracy").value or 0

    inside = [each for each in candidates if sureness(each.choosing) and each.objection is None]
    return max(inside, key=merit, default=None)


def try_remedies(settings: Settings, target: str | None, methods: list[str], progress: Progress) -> Trial:
    methods, settings = named(methods), _checked(settings)
    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    source, adapter = (
        open_source(settings.data, reading),
        load_model(settings.model, settings.trust_pickle, settings.model_timeout),
    )
    if isinstance(source, LabelledSource):
        # The halves are frames, so the training rows must show the same codes and labels as they do.
        source, _ = with_codes_for_model(source, settings, adapter)
        train = open_source(settings.train, reading, "the training data")
        train = with_codes_for_model(train, settings, adapter)[0] if isinstance(train, LabelledSource) else train
        settings = settings.model_copy(update={"train": _half(train, np.arange(train.height), adapter, {})})
    if source.height < _MIN_ROWS:
        raise InputError(f"{source.reading.name} has {source.height} rows to halve; give at least {_MIN_ROWS}")
    by_rank = bool(settings.top)
    if by_rank:
        # A saved model decides one row at a time, so the top of all the data becomes the score that it takes.
        settings = settings.model_copy(update={"threshold": [decide(settings, progress).threshold], "top": []})
    places = _halves(source, settings)
    reread = _reread(settings, source, adapter)
    halves = (_half(source, rows, adapter, reread) for rows in places)
    choosing, reporting = (settings.model_copy(update={"data": half}) for half in halves)

    baseline = decide(choosing, progress)
    first = run_audit(choosing, progress)
    aim = _aim_or_question(first, target)
    deciding = {finding.check for finding in aim.findings(first)}
    if aim.pillar == "robustness":
        deciding |= {"robustness.certify", "robustness.attack"} & {*settings.only}
    choosing = choosing.model_copy(update={"only": [PERFORMANCE, *deciding]})
    preset = None if methods else blind_preset(first.policy)
    shop = Workshop(_for_training(settings, reading), aim, progress, baseline.cut_off, blind=preset is not None)

    def reported(made: Made, asking: dict[str, Any], said: Progress) -> tuple[Record, Decided]:
        own = reporting.model_copy(update=asking | {"title": made.title})
        record = run_audit(own, said)
        read = source.reading.model_copy(
            update={"name": f"half of {source.reading.name}", "sha256": record.data.reading.sha256, "how": {}}
        )
        return record.model_copy(update={"data": record.data.model_copy(update={"reading": read})}), decide(own, said)

    def audited(name: str, method: str, made: Made) -> Candidate:
        def said(work: str, amount: int) -> Any:
            return progress(f"{name}: {work}", amount)

        made, decided = _at_operating_point(made, shop, choosing, baseline, by_rank, said)
        asking = _asking(made.model, settings)
        trial = run_audit(choosing.model_copy(update=asking), said)
        against = _guessing(trial) or objection(baseline, decided)
        return Candidate(name, method, made, trial, *reported(made, asking, said), against)

    as_it_came = Made("The model as it came", adapter.native)
    original = Candidate("original", None, as_it_came, first, *reported(as_it_came, {}, progress), None)
    candidates = []
    skipped = {}
    for method in methods or [name for name, method in METHODS.items() if aim.metric in method.metrics]:
        if preset and METHODS[method].reads_protected:
            skipped[method] = (
                f"it decides by the protected value, so under {preset} it is tried only if --methods names it"
            )
            continue
        progress(f"Trying {method}", 0)
        try:
            for number, made in enumerate(METHODS[method].make(shop), 1):
                candidates.append(audited(f"{method}-{number}", method, made))
        except CannotApply as error:
            skipped[method] = str(error)
        except ModelError as error:
            skipped[method] = f"its model could not be audited ({str(error).partition(':')[0]})"
    chosen = None if verdict_of(aim.findings(first)) == "pass" else choose(aim, candidates)
    return Trial(settings, aim, original, candidates, chosen, skipped, len(shop.rows), *places)


def _halves(source: Source, settings: Settings) -> list[Ints]:
    """Return the rows that choose and the rows that report. All the rows of one person go to the same half."""
    persons = persons_of(source, settings.person)
    count = int(persons.max()) + 1
    if count < _MIN_ROWS:
        raise InputError(
            f"column {quote(settings.person)} (--person) names {count} people to halve; give at least {_MIN_ROWS}"
        )
    halves = np.array_split(generator(settings.seed, "halves").permutation(count), 2)
    return [np.flatnonzero(np.isin(persons, half)) for half in halves]


def _for_training(settings: Settings, reading: ReadOptions) -> Settings:
    """Return the settings for the training rows, which need not say whose they are."""
    if settings.person is None:
        return settings
    columns = open_source(settings.train, reading, "the training data").columns
    return settings if key(settings.person) in map(key, columns) else settings.model_copy(update={"person": "none"})


def _aim_or_question(record: Record, target: str | None) -> Aim:
    """Return the target, unless it rests on an open premise that the user can settle: no remedy could then pass."""
    answerable = [premise for premise in record.open_premises if premise.setting]
    try:
        aim = find_aim(record, target, TREATABLE)
    except InputError:
        if answerable:
            raise _question(answerable[0]) from None
        raise
    for premise in answerable:
        if any(map(premise.covers, aim.findings(record))):
            raise _question(premise)
    return aim


def _question(premise: Premise) -> InputError:
    return InputError(f"no remedy can be judged while a question is open. {describe(premise, flags=True)}")


def _at_operating_point(
    made: Made, shop: Workshop, choosing: Settings, baseline: Decided, exact: bool, progress: Progress
) -> tuple[Made, Decided]:
    """Return the finished candidate, flagging about as many as the original, and its answers on the choosing half."""

    def answers(model: Any) -> Decided:
        return decide(choosing.model_copy(update=_asking(model, choosing)), progress)

    notes = [made.note] if made.note else []
    if shop.hidden and not isinstance(made.model, Repaired):
        names = ", ".join(shop.space.features[place].name for place in shop.hidden)
        notes.append(f"It does not see {names}.")
    model = shop.finish(made.model)
    decided = answers(model)
    # Thresholds for each group were set to flag as many already.
    if not isinstance(made.model, GroupThresholds) and (cut := restoring_cut(baseline, decided, exact)) is not None:
        model = shop.finish(made.model, cut)
        decided = answers(model)
        notes.append(f"It decides at {cut:.3g}, to flag as many people as the model does.")
    return Made(made.title, model, " ".join(notes) or None), decided


def _guessing(record: Record) -> str | None:
    lowest = overall(record, "balanced_accuracy").low or 0
    return "it is not shown to do better than guessing" if lowest <= 1 / len(record.outcome.classes) else None


def _checked(settings: Settings) -> Settings:
    if (modality := modality_of(settings)).name != "table":
        raise InputError(f"mitigate works on tables, not on {modality.title}; use fourfold audit")
    for name, why in (("model", "the model"), ("label", "the true outcomes"), ("train", "rows to fit on")):
        if getattr(settings, name) is None:
            raise InputError(f"mitigate needs {why}; add --{name}")
    if settings.train is settings.data or (isinstance(settings.data, str) and str(settings.train) == settings.data):
        raise InputError("--train is the audited data itself; give rows that the model was not trained on as DATA")
    if settings.resume:
        raise InputError("only an audit can be resumed; leave out --resume")
    if len(settings.top) + len(settings.threshold) > 1:
        raise InputError("a saved model decides each row by one rule; give one --threshold or one --top")
    effort = settings.effort if "effort" in settings.model_fields_set else "quick"
    wanted = [step.check.id for step in plan(settings, modality) if not step.left_out_by]
    return settings.model_copy(
        update={"effort": effort, "only": [*{PERFORMANCE: 0, **dict.fromkeys(wanted)}], "skip": []}
    )


def _reread(settings: Settings, source: Source, adapter: Adapter) -> dict[str, Any]:
    """Return the columns that an audit of the whole file would hand to the model as pandas reads them."""
    if not source.from_file:
        return {}
    roles = open_tables(settings.model_copy(update={"train": None})).roles
    rows = [np.arange(source.height)]
    missing_is_given = settings.missing is not None
    return encode(
        adapter, settings.of(TableOptions).features, roles, [source], rows, [settings.data], missing_is_given
    ).reread


def _half(source: Source, rows: Ints, adapter: Adapter, reread: dict[str, Any]) -> Any:
    if source.held:
        return source.held.take(rows)
    frame = source.take_native(rows, source.columns)
    if source.from_file:
        frame = respell(frame, adapter.vocabulary)[0]
        return frame.assign(**{name: column.iloc[rows].reset_index(drop=True) for name, column in reread.items()})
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
