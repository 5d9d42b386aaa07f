"""From settings to the Subject: the data is read once, and the model answers each row once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.core.input_kind import InputSpace
from fourfold.core.job import ALLOWANCE
from fourfold.core.settings import Settings
from fourfold.core.subject import Bench, Examples, Subject
from fourfold.data.cuts import need_numbers
from fourfold.data.dataset import Answered, Dataset
from fourfold.data.files import ReadOptions
from fourfold.data.label_cuts import cut_label
from fourfold.data.roles import Roles, resolve
from fourfold.data.source import PolarsSource, Source, open_source
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target, check_labels, is_continuous
from fourfold.data.values import in_order, key, recode, spellings, yes_or_no
from fourfold.errors import InputError, ModelError, listing, quote
from fourfold.inputs.numbers import read_numbers
from fourfold.inputs.value_labels import with_codes_for_numbers
from fourfold.models.adapter import Adapter
from fourfold.models.arrays import training_on_arrays
from fourfold.models.codec import Codec
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.load import clipped_to_probability, load_trainer, name_classes
from fourfold.models.model import Model, connect
from fourfold.models.outputs import Predictions
from fourfold.policy.load import load_policy
from fourfold.record.audit import OutcomeKind, Output
from fourfold.record.pixels import PixelFormat
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints, Items
from fourfold.stats.sampling import draw, generator
from fourfold.tasks.classification.premises import ask_all, class_order, own_decisions

Progress = Callable[[str, int], Callable[[int], object]]
"""Takes a name for the work ahead and its amount, and returns what to call with each amount done."""

MAX_ANSWERED = {"quick": 100_000, "standard": 1_000_000, "thorough": 5_000_000}
"""Rows put to a model, from the data and again from the training data."""
_MIN_ANSWERED = 50
_PROBE, _LARGE_PROBE, _PROBE_COST = 256, 20_000, 2e10


class Tables(NamedTuple):
    source: Source
    roles: Roles
    train: Source | None


@dataclass(frozen=True)
class Encoded:
    """The inputs of the data, and of any training data, as their modality holds them."""

    codec: Codec
    input_space: InputSpace
    inputs: Sequence[Items]
    picks: Sequence[Ints]
    """The rows that they come from, which may be fewer than were asked for."""
    notes: Sequence[str] = ()
    """About the model."""
    warnings: Sequence[str] = ()
    left_out: Sequence[LeftOut] = ()
    """Rows of the data whose input cannot be used."""
    premises: Sequence[Premise] = ()


@dataclass(frozen=True)
class Prepared:
    subject: Subject
    source: Source
    roles: Roles
    """As the user gave them; those of the subject's dataset name the model's answers too."""
    notes: list[str]
    warnings: list[str]
    left_out: Sequence[LeftOut] = ()
    premises: Sequence[Premise] = ()
    """Those about the model. The dataset holds those about the table."""
    pixels: PixelFormat | None = None
    """What a model of images was handed, where that is not what it would be by default."""


def open_tables(settings: Settings, opener: Callable[..., Source] = open_source) -> Tables:
    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    source = opener(settings.data, reading, "the data")
    given = Roles(
        **{field.name: getattr(settings, field.name) for field in fields(Roles) if field.name not in ("sets", "kind")}
    )
    kinds: dict[str | None, OutcomeKind] = {
        "classification": "classes",
        "regression": "continuous",
        "qa": "quality",
        "segmentation": "quality",
    }
    given = replace(given, kind=kinds.get(settings.task))
    train = None if settings.train is None else opener(settings.train, reading, "the training data")
    source, train = with_codes_for_numbers(source, settings), train and with_codes_for_numbers(train, settings)
    given, source, train = read_numbers(settings, given, source, train)
    given, source, train = cut_label(given, source, train)
    return Tables(source, resolve(given, settings.one_hot, source), train)


def without_model(settings: Settings, tables: Tables) -> Prepared:
    source, roles, train = tables
    if unused := [name for name in ("features", "classes", "model_output", "trainer") if getattr(settings, name)]:
        raise InputError(f"--{unused[0].replace('_', '-')} describes a model; add --model, or leave it out")
    # A policy that asks for scoring rates is meant for scoring tools too, and those have no cut-off.
    rules = load_policy(settings.policy).rules if roles.score else []
    by_median = any(name.startswith("scoring_") for rule in rules for name in rule.metrics)
    return Prepared(Subject(Dataset(source, roles, by_median=by_median), train=train), source, roles, [], [])


def pick(source: Source, settings: Settings, cost: float | None) -> Ints:
    """The rows to put to a model of this cost."""
    most = MAX_ANSWERED[settings.effort]
    most = min(most, max(int(ALLOWANCE[settings.effort] / cost), _MIN_ANSWERED)) if cost else most
    return draw(source.height, most, generator(settings.seed, "answered"))


def with_model(
    settings: Settings,
    tables: Tables,
    adapter: Adapter,
    encode: Callable[[Sequence[Source], Sequence[Ints]], Encoded],
    answer_train: bool,
    progress: Progress,
) -> Prepared:
    """For a classifier or a regressor of any modality. `encode` takes the tables, and the rows wanted of each."""
    (source, roles, train), adapter = tables, name_classes(adapter, settings.classes)
    adapter = replace(adapter, timeout=settings.model_timeout)
    if settings.trainer is not None:
        trainer = load_trainer(settings.trainer)
        if source.held and source.held.form:
            adapter, trainer = training_on_arrays(adapter, trainer, source.held.form)
        adapter = replace(adapter, trainer=trainer)
    sources = [source, train] if train and answer_train else [source]
    inputs = encode(sources, [pick(table, settings, adapter.cost) for table in sources])
    picks, x, notes, warnings = inputs.picks, inputs.inputs[0], [], list(inputs.warnings)
    if len(x) + sum(left.count for left in inputs.left_out) < source.height:
        notes.append(f"The model answered a random sample of {len(x):,} rows, and the audit is of those.")
    if past := roles.decision or roles.score:
        warnings.append(
            f"The model's own answers were audited, not column {quote(past)}; leave out --model to audit that."
        )

    if settings.model_output is None and _is_linear_probability(adapter, source, roles):
        adapter = clipped_to_probability(adapter)
    output = settings.model_output or adapter.output
    amounts = output == "value" or (output is None and roles.label and is_continuous(source.head(roles.label)))
    if amounts and roles.kind == "classes" and output == "value":
        raise InputError("the model predicts amounts, not classes; leave out --task, or give a function that decides")
    tasked = replace(roles, kind=roles.kind or ("continuous" if amounts else "classes"))
    labels = _labels(source, roles.label) if roles.label and tasked.kind == "classes" else []
    adapter = replace(adapter, notes=[*adapter.notes, *inputs.notes])
    premises = list(inputs.premises)
    try:
        model = _connect(adapter, inputs.codec, x, labels, tasked, output)
        model, answers = ask_all(model, x, progress("Asking the model", len(x)))
    except ModelError as error:
        if doubts := [premise.sentence for premise in premises if premise.status == "open"]:
            raise ModelError(f"{error}. {' '.join(doubts)}") from error
        raise
    if model.order_is_assumed and roles.label:
        truth = _examples(source, picks[0], roles, model.target, x, answers).truth
        order, ordered = class_order(model, answers, truth, not source.head(roles.label).dtype.is_numeric())
        premises += ordered
        if order != list(model.target.classes):
            model = _connect(
                name_classes(replace(adapter, classes=None), order), inputs.codec, x, labels, tasked, model.output
            )
            model, answers = ask_all(model, x, progress("Asking the model again", len(x)))
    data = _answered(source, picks[0], tasked, model, answers)
    if data.cuts:
        model = replace(model, threshold=data.cuts[0].threshold)
    examples, members = _examples(source, picks[0], roles, model.target, x, model.cut(answers)), None
    if train and answer_train:
        x_train = inputs.inputs[1]
        advance = progress("Asking the model about its training rows", len(x_train))
        members = _examples(train, picks[1], roles, model.target, x_train, Engine(model).ask(x_train, advance))
    bench = Bench(model, inputs.input_space, examples, members)
    premises += own_decisions(model, answers)
    return Prepared(Subject(data, bench, train), source, roles, notes, warnings, inputs.left_out, premises)


def _is_linear_probability(adapter: Adapter, source: Source, roles: Roles) -> bool:
    """Return whether a regressor of an outcome of 0 and 1 is to be audited for its decisions."""
    wants_decisions = roles.kind == "classes" or (roles.kind is None and bool(roles.threshold or roles.top))
    if adapter.output != "value" or not wants_decisions or roles.label is None:
        return False
    return {yes_or_no(value) for value in source.head(roles.label).drop_nulls().unique()} == {True, False}


def _connect(adapter: Adapter, codec: Codec, x: Items, labels: list[str], roles: Roles, output: Output | None) -> Model:
    def probe(rows: int) -> Items:
        rows = min(rows, max(MAX_CELLS // codec.width, 2), int(_PROBE_COST / (adapter.cost or 1)) + 2)
        return x[draw(len(x), rows, generator(0, "probe"))]

    # With nothing to name the classes, only the answers can, and a rare one must not be missed.
    tried = _PROBE if labels or adapter.classes else _LARGE_PROBE
    if output not in (None, "label") and not adapter.decide:
        tried = 2  # Only the answer's shape is left to learn.
    return connect(adapter, codec, probe(tried), in_order(labels), roles, output, probe(_LARGE_PROBE))


def _labels(source: Source, label: str) -> list[str]:
    counts = source.count([label], {"truth": nw.col(label)}, {})
    found = list(spellings(counts["truth"], counts["rows"])[0].values())
    check_labels(found, label, source.reading.name)
    return found


def _examples(source: Source, rows: Ints, roles: Roles, target: Target, x: Items, answers: Predictions) -> Examples:
    amounts = np.full(len(rows), np.nan)
    if roles.label is None:
        return Examples(x, np.full(len(rows), UNKNOWN), amounts, rows + 1, answers)
    label = source.find(roles.label, "--label")
    column = source.take(rows, [label])[label]
    if not target.has_classes:
        need_numbers(source, label, "--label")
        amounts = column.cast(pl.Float64).to_numpy()
        return Examples(x, np.where(np.isnan(amounts), UNKNOWN, 0), amounts, rows + 1, answers)
    values = column.unique().to_list()
    if (matched := target.match(values)) is None:
        raise InputError(
            f"label column {quote(label)} in {source.reading.name} holds {listing(target.strangers(values), 5)}, "
            f"but the classes are {listing(target.classes, 5)}; write the labels the same way throughout"
        )
    truth = recode(column, lambda value: UNKNOWN if key(value) is None else matched[key(value)])
    return Examples(x, truth, amounts, rows + 1, answers)


def _answered(source: Source, rows: Ints, roles: Roles, model: Model, answers: Predictions) -> Dataset:
    """The table with the model's answers in the place of past decisions, so that one code audits both."""
    target, cut = model.target, bool(roles.threshold or roles.top)
    own = [name for name in source.columns if name not in (roles.decision, roles.score)]
    added: dict[str, pl.Series] = {}
    if not target.has_classes:
        added["decision"] = pl.Series(answers.scores[:, 0])
    elif not cut:
        added["decision"] = pl.Series(target.classes).gather(answers.decisions)
    elif len(target.classes) > 2 or model.output == "label":
        raise InputError("--threshold and --top cut the scores of a model with two classes; leave them out")
    scored = model.output in ("probability", "logit")
    if scored and len(target.classes) == 2 and (cut or target.positive is not None):
        added["score"] = pl.Series(answers.probabilities[:, target.need_positive()])
    names = {role: f"the model's {role}" for role in added}
    frame = source.take(rows, own).with_columns(**{names[role]: column for role, column in added.items()})
    answered = Answered(target, rows + 1, answers.probabilities if scored else None, own)
    roles = replace(roles, decision=names.get("decision"), score=names.get("score"))
    return Dataset(PolarsSource(frame, source.reading, source.kind), roles, answered)


def graded(tables: Tables, rows: Ints, quality: Floats) -> Dataset:
    """For masks and texts: the table with each answer's quality (NaN where unknown), counted as an amount is."""
    source, roles, name = tables.source, tables.roles, "the quality of the model's answer"
    frame = source.take(rows, source.columns).with_columns(pl.Series(name, quality, pl.Float64, nan_to_null=True))
    own = [column for column in source.columns if column != roles.label]
    roles = replace(roles, label=None, decision=name, score=None, kind="quality", positive=None, favorable=())
    answered = Answered(Target(kind="quality"), rows + 1, None, own)
    return Dataset(PolarsSource(frame, source.reading, source.kind), roles, answered)
