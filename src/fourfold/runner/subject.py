"""From settings to the Subject: the data is read once, and the model answers each row once."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.check import Bench, Examples, Subject
from fourfold.data.cuts import need_numbers
from fourfold.data.dataset import Answered, Dataset
from fourfold.data.files import ReadOptions
from fourfold.data.roles import Roles, resolve
from fourfold.data.source import PolarsSource, Source, open_source
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target, check_labels, is_continuous
from fourfold.data.values import key, recode, spellings
from fourfold.errors import InputError, listing, quote
from fourfold.modalities.table import TableSpace
from fourfold.models.engine import Engine
from fourfold.models.load import load_model, load_trainer, name_classes
from fourfold.models.model import Model, connect
from fourfold.models.outputs import Answers
from fourfold.runner.inputs import encode
from fourfold.runner.settings import Settings
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import draw, generator

Progress = Callable[[str, int], Callable[[int], object]]
"""Takes a name for the work ahead and its amount, and returns what to call with each amount done."""

MOST_ANSWERED = {"quick": 100_000, "standard": 1_000_000, "thorough": 5_000_000}
"""Rows put to a model, from the data and again from the training data."""
_PROBE, _BLIND_PROBE = 256, 20_000


@dataclass(frozen=True)
class Prepared:
    subject: Subject
    source: Source
    roles: Roles
    """As the user gave them; those of the subject's dataset name the model's answers too."""
    notes: list[str]
    warnings: list[str]


def prepare(settings: Settings, progress: Progress, answer_train: bool) -> Prepared:
    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    source = open_source(settings.data, reading)
    given = Roles(**{field.name: getattr(settings, field.name) for field in fields(Roles) if field.name != "sets"})
    roles = resolve(given, settings.one_hot, source)
    train = None if settings.train is None else open_source(settings.train, reading, "the training data")
    if settings.model is not None:
        return _with_model(settings, source, roles, train, answer_train, progress)
    if unused := [name for name in ("features", "classes", "model_output", "trainer") if getattr(settings, name)]:
        raise InputError(f"--{unused[0].replace('_', '-')} describes a model; add --model, or leave it out")
    return Prepared(Subject(Dataset(source, roles), train=train), source, roles, [], [])


def _with_model(
    settings: Settings,
    source: Source,
    roles: Roles,
    train: Source | None,
    answer_train: bool,
    progress: Progress,
) -> Prepared:
    adapter = name_classes(load_model(settings.model, settings.trust_pickle), settings.classes)
    if settings.trainer is not None:
        adapter = replace(adapter, trainer=load_trainer(settings.trainer))
    sources = [source, train] if train and answer_train else [source]
    picks = [draw(s.height, MOST_ANSWERED[settings.effort], generator(settings.seed, "answered")) for s in sources]
    inputs = encode(adapter, settings.features, roles, sources, picks)
    x, notes, warnings = inputs.encoding.matrices[0], [], list(inputs.warnings)
    if len(x) < source.height:
        notes.append(f"The model answered a random sample of {len(x):,} rows, and the audit is of those.")
    if past := roles.decision or roles.score:
        warnings.append(
            f"The model's own answers were audited, not column {quote(past)}; leave out --model to audit that."
        )

    output = settings.model_output or adapter.output
    amounts = output == "value" or (output is None and roles.label and is_continuous(source.head(roles.label)))
    if amounts and roles.task == "classification" and output == "value":
        raise InputError("the model predicts amounts, not classes; leave out --task, or set --model-output")
    tasked = replace(roles, task=roles.task or ("regression" if amounts else "classification"))
    labels = _labels(source, roles.label) if roles.label and tasked.task == "classification" else []
    # With nothing to name the classes, only the answers can, and a rare one must not be missed.
    probe = x[draw(len(x), _PROBE if labels or adapter.classes else _BLIND_PROBE, generator(0, "probe"))]
    model = connect(
        replace(adapter, notes=[*adapter.notes, *inputs.notes]),
        inputs.encoding,
        probe,
        labels,
        tasked,
        output,
    )

    answers = Engine(model).ask(x, progress("Asking the model", len(x)))
    data = _answered(source, picks[0], tasked, model, answers)
    if data.cuts:
        model = replace(model, threshold=data.cuts[0].threshold)
    examples, members = _examples(source, picks[0], roles, model.target, x, model.cut(answers)), None
    if train and answer_train:
        x_train = inputs.encoding.matrices[1]
        advance = progress("Asking the model about its training rows", len(x_train))
        members = _examples(train, picks[1], roles, model.target, x_train, Engine(model).ask(x_train, advance))
    bench = Bench(model, TableSpace(inputs.encoding, x, inputs.protected), examples, members)
    return Prepared(Subject(data, bench, train), source, roles, notes, warnings)


def _labels(source: Source, label: str) -> list[str]:
    counts = source.count([label], {"truth": nw.col(label)}, {})
    found = list(spellings(counts["truth"], counts["rows"])[0].values())
    check_labels(found, label, source.reading.name)
    return found


def _examples(source: Source, rows: Ints, roles: Roles, target: Target, x: Floats, answers: Answers) -> Examples:
    amounts = np.full(len(rows), np.nan)
    if roles.label is None:
        return Examples(x, np.full(len(rows), UNKNOWN), amounts, rows + 1, answers)
    label = source.find(roles.label, "--label")
    column = source.take(rows, [label])[label]
    if target.task == "regression":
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


def _answered(source: Source, rows: Ints, roles: Roles, model: Model, answers: Answers) -> Dataset:
    """The table with the model's answers in the place of past decisions, so that one code audits both."""
    target, cut = model.target, bool(roles.threshold or roles.top)
    own = [name for name in source.columns if name not in (roles.decision, roles.score)]
    added: dict[str, pl.Series] = {}
    if target.task == "regression":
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
