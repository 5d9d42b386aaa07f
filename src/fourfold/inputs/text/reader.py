"""The subject of an audit of a text classifier."""

from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw
import polars as pl

from fourfold.core.settings import Settings
from fourfold.data.source import Source
from fourfold.data.target import MAX_CLASSES
from fourfold.data.values import key, spellings
from fourfold.errors import InputError, quote
from fourfold.inputs.text.mentions import open_with_mentions
from fourfold.inputs.text.profile import profile
from fourfold.inputs.text.space import TextCodec, TextSpace
from fourfold.models.adapter import Adapter
from fourfold.models.language.classifier import Setting, load_classifier
from fourfold.models.language.network import network_of
from fourfold.record.reading import LeftOut
from fourfold.runner.prepare import Encoded, Prepared, Progress, Tables, with_model, without_model
from fourfold.stats.arrays import Ints, Items, as_objects
from fourfold.stats.sampling import draw, generator

_PROFILED, _COSTED = 5000, 300
_COST_A_CELL = 2e5
"""Sizes a network's batches so that each takes seconds, and progress shows."""


def prepare(settings: Settings, progress: Progress, answer_train: bool) -> Prepared:
    tables = open_with_mentions(settings)
    column = text_column(tables)
    rows = draw(tables.source.height, _PROFILED, generator(settings.seed, "profiled"))
    sample, rows = read_texts(tables.source, column, rows)
    if settings.model is None:
        prepared = without_model(settings, tables)
    else:
        prepared = _with_classifier(settings, tables, sample, progress, answer_train)
    shown = profile(sample, _class_names(prepared, rows), tables.source.height)
    return replace(prepared, subject=replace(prepared.subject, profile=shown))


def text_column(tables: Tables) -> str:
    roles = tables.roles
    if roles.text is None:
        raise InputError("name the column of texts with --text")
    if roles.text in (*roles.outcome_columns, *roles.protected):
        raise InputError(f"column {quote(roles.text)} is the text and has another role too; give it one of them")
    return roles.text


def read_texts(source: Source, column: str, rows: Ints) -> tuple[Items, Ints]:
    """The texts at these rows, and the rows that have one. An empty text is a text; a missing one is not."""
    column = source.find(column, "--text")
    cells, where = source.take(rows, [column])[column], f"column {quote(column)} (--text) in {source.reading.name}"
    if cells.null_count() == len(cells):
        raise InputError(f"{where} is empty; name the column of texts")
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise InputError(f"{where} holds {cells.dtype} values; name a column of texts")
    return as_objects(cells.drop_nulls().to_list()), rows[cells.is_not_null().to_numpy()]


def _with_classifier(
    settings: Settings, tables: Tables, sample: Items, progress: Progress, answer_train: bool
) -> Prepared:
    column, costed = text_column(tables), sample[draw(len(sample), _COSTED, generator(0, "cost"))].tolist()
    labels = [] if settings.classes else _labels(tables)
    setting = Setting(column, costed, labels, tables.roles.class_names, settings.device, settings.trainer is not None)
    adapter = load_classifier(settings.model, setting, settings.trust_pickle, settings.model_timeout)

    def encode(sources: Sequence[Source], picks: Sequence[Ints]) -> Encoded:
        inputs, kept = zip(*map(read_texts, sources, [column] * len(sources), picks), strict=True)
        missing = [len(wanted) - len(found) for wanted, found in zip(picks, kept, strict=True)]
        left_out = [LeftOut(reason="the text is missing", count=missing[0])] if missing[0] else []
        warnings = [f"{count:,} training rows have no text, and were left out." for count in missing[1:] if count]
        width = max(sum(map(len, sample)) / len(sample), (adapter.cost or 0) / _COST_A_CELL, 1)
        notes, cut = _truncation(adapter, inputs[0])
        codec = TextCodec([column], int(width))
        return Encoded(codec, TextSpace(inputs[0]), inputs, kept, notes, [*warnings, *cut], left_out)

    return with_model(settings, _with_own_names(tables, adapter), adapter, encode, answer_train, progress)


def _labels(tables: Tables) -> list[str]:
    if (label := tables.roles.label) is None:
        return []
    counts = tables.source.count([label], {"truth": nw.col(label)}, {})
    return list(spellings(counts["truth"], counts["rows"])[0].values()) if len(counts) <= MAX_CLASSES else []


def _with_own_names(tables: Tables, adapter: Adapter) -> Tables:
    """Where the data only numbers the classes, the report calls them what a network does."""
    if (network := network_of(adapter)) is None or adapter.classes is None or tables.roles.class_names:
        return tables
    own = network.module.config.id2label
    names = {
        label: str(own[place])
        for place, label in enumerate(adapter.classes)
        if label.isdigit() and own[place] not in (label, f"LABEL_{place}")
    }
    return tables._replace(roles=replace(tables.roles, class_names=names))


def _truncation(adapter: Adapter, texts: Items) -> tuple[list[str], list[str]]:
    """A note on the model, and a warning where it does not read all of the texts."""
    if (network := network_of(adapter)) is None:
        return [], []
    cut = int((network.lengths(texts.tolist()) > network.limit).sum())
    said = f"The model reads at most {network.limit:,} tokens, so {cut:,} of {len(texts):,} texts were cut short."
    return ([], [said]) if cut else ([f"It reads at most {network.limit:,} tokens, and no text is longer."], [])


def _class_names(prepared: Prepared, rows: Ints) -> list[str | None] | None:
    """Of these rows' labels."""
    target, label = prepared.subject.data.target, prepared.roles.label
    if label is None or not target.has_classes:
        return None
    names = {key(value): target.name(place) for place, value in enumerate(target.classes)}
    return [names.get(key(value)) for value in prepared.source.take(rows, [label])[label]]
