"""Predictions that come as named fields: dicts, frames, and the label and score of a transformers pipeline.

Fields are read by their names and never by their order, which JSON does not keep.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourfold.data.target import Target
from fourfold.data.values import in_order, key, text
from fourfold.errors import ModelError, listing, quote
from fourfold.models.language.labels import match_labels, match_side
from fourfold.models.outputs import add_up_to_one, aligned, as_array, read_labels
from fourfold.stats.arrays import Floats, Ints

_PREDICTED = r"(?:(?:predict|predicted|prediction|pred)[_ .]?)?"
_SCORE_WORD = r"probabilit(?:y|ies)|probas?|probs?|p|confidences?|scores?|logits?"
_LABEL = re.compile(
    rf"{_PREDICTED}(?:labels?|class(?:es)?|decisions?|value)|predict(?:ed|ions?)?|(?:y_?)?preds?|y_?hat|output|result",
    re.IGNORECASE,
)
_SCORE = re.compile(rf"(?:y_)?{_PREDICTED}(?:{_SCORE_WORD})", re.IGNORECASE)
_SEPARATOR = r"(?:[_ .:=(\[]|(?=\d)|(?<=[a-z])(?=[A-Z]))"
_PREFIXED = re.compile(rf"(?P<family>(?:(?i:{_PREDICTED}(?:{_SCORE_WORD}|class|label)){_SEPARATOR})+)(?P<of>.+?)[)\]]?")
_SUFFIXED = re.compile(rf"(?P<of>.+?){_SEPARATOR}(?P<family>(?i:{_SCORE_WORD}))")
_PLACEHOLDER = re.compile(r"LABEL_(\d+)")
_FIX = "make it return one field for the decision, or one score for each class"


@dataclass(frozen=True)
class Fields:
    """Which fields of a model's predictions hold its decision and its scores."""

    label: str | None = None
    scores: tuple[str, ...] = ()
    """One for each class, or a single one."""
    classes: tuple[str, ...] | None = None
    """The class that each score is about, where its name says so."""
    confidence: bool = False
    """Whether the single score is the probability of whichever class was decided."""
    known: tuple[str, ...] = ()
    """The classes that a label such as POSITIVE or LABEL_1 may stand for."""

    def labels(self, table: Any) -> Any:
        """Return the model's own label for each row, as the data writes it."""
        labels = as_array(_column(table, str(self.label)), len(table))
        if labels.dtype.kind != "U" or {key(label) for label in set(labels)} <= set(map(key, self.known)):
            return labels
        values, inverse = np.unique(labels, return_inverse=True)
        return np.array([self._as_known(value) for value in values.tolist()])[inverse]

    def array(self, table: Any) -> Any:
        """Return the scores, or the labels where no score is read."""
        if not self.scores:
            return self.labels(table)
        return as_array(np.column_stack([_column(table, name) for name in self.scores]), len(table))

    def read(self, table: Any, target: Target) -> tuple[Any, Ints | None]:
        """Return the scores or labels, and the model's own decisions if it gives them beside scores."""
        array = self.array(table)
        if self.label is None or not self.scores:
            return array, None
        decisions = read_labels(self.labels(table), target)
        if self.confidence:
            array = np.where(decisions[:, None] == np.arange(2), array[:, None], 1 - array[:, None])
        return array, decisions

    def _as_known(self, label: str) -> str:
        placeholder = _PLACEHOLDER.fullmatch(label)
        if placeholder and int(placeholder[1]) < len(self.known):
            return self.known[int(placeholder[1])]
        return match_side(label, self.known)


def _column(table: Any, name: str) -> Any:
    if name not in table.columns:
        raise ModelError(f"the model left the field {quote(name)} out of its predictions; make them all alike")
    return table[name].to_numpy()


def as_table(raw: Any, rows: int) -> Any:
    """Return predictions with named fields as a pandas frame of one column a field, and None for any others."""
    if isinstance(raw, Mapping):
        return _from_columns(raw, rows)
    if hasattr(raw, "columns") and hasattr(raw, "to_pandas"):
        raw = raw.to_pandas()
    if hasattr(raw, "iloc"):
        raw = aligned(raw, rows)
        if raw.ndim == 1:
            return as_table(raw.tolist(), rows) if raw.dtype == object else None
        if list(raw.columns) == list(range(raw.shape[1])):
            return None
        if len(raw) != rows or any(isinstance(cell, Mapping | list | np.ndarray) for cell in raw.iloc[0]):
            return _from_records(raw.to_dict("records"), rows)
        return raw.rename(columns=lambda name: str(text(name)))
    is_sequence = isinstance(raw, list | tuple) or (isinstance(raw, np.ndarray) and raw.ndim == 1)
    return _from_records(raw, rows) if is_sequence and len(raw) and _is_record(raw[0]) else None


def _is_record(prediction: Any) -> bool:
    first = prediction[0] if isinstance(prediction, list) and prediction else prediction
    return isinstance(first, Mapping)


def _from_columns(columns: Mapping[Any, Any], rows: int) -> Any:
    """Return a dict of lists as a frame."""
    listed = {name: cells.tolist() if hasattr(cells, "tolist") else cells for name, cells in columns.items()}
    listed = {name: cells for name, cells in listed.items() if isinstance(cells, list | tuple) and len(cells) == rows}
    if not listed:
        raise ModelError(
            f"the model returned one dict for {rows:,} rows; return a dict for each row, or a list in each field"
        )
    first = next(iter(listed.values()))
    if len(listed) == 1 and _is_record(first[0]):
        return _from_records(first, rows)
    return _from_records([dict(zip(listed, cells, strict=True)) for cells in zip(*listed.values(), strict=True)], rows)


def _from_records(records: Any, rows: int) -> Any:
    """Return a list of dicts as a frame, with nested fields flattened."""
    import pandas as pd

    if len(records) != rows:
        raise ModelError(f"the model returned {len(records):,} predictions for {rows:,} rows; make it answer each")
    flat = [dict(_flatten(record)) if _is_record(record) else {} for record in records]
    if not all(fields and fields.keys() == flat[0].keys() for fields in flat):
        raise ModelError("the model returned predictions with different fields; make them all alike")
    return pd.DataFrame(flat)


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value under its path. A list of labels with their scores is a score for each label."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple) and len(value) == 1:
        yield from _flatten(value[0], name)
    elif isinstance(value, list | tuple):
        if all(isinstance(entry, Mapping) and entry.keys() == {"label", "score"} for entry in value):
            yield from _flatten({entry["label"]: entry["score"] for entry in value}, name)
        else:
            yield from _flatten(dict(enumerate(value)), name)
    elif isinstance(value, Mapping):
        for inner, cell in value.items():
            yield from _flatten(cell, f"{name}.{text(inner)}" if name else str(text(inner)))
    else:
        yield name, value


def regression_field(table: Any, outcome: str | None) -> Fields:
    """Return the field that holds a regressor's prediction of the column `outcome`."""
    names = list(table.columns)
    candidates = [name for name in names if key(name) == key(outcome)] or list(filter(_LABEL.fullmatch, names)) or names
    if len(candidates) != 1:
        raise ModelError(
            f"the model predicts several outcomes at once, {listing(names, 5)}; give a function that returns one"
        )
    return Fields(scores=(candidates[0],))


def class_fields(table: Any, declared: Sequence[str] | None, labels: Sequence[str], outcome: str | None) -> Fields:
    """Return the fields of a classifier. `declared` are its classes in its own order, and `labels` the data's."""
    known = tuple(declared or in_order(labels))
    numeric = [name for name in table.columns if table[name].dtype.kind in "iuf"]
    fractional = [name for name in numeric if (table[name] % 1 != 0).any()]
    is_class = {name: key(name) in set(map(key, known)) for name in table.columns}
    prediction_fields = [
        name for name in table.columns if not is_class[name] and (_LABEL.fullmatch(name) or key(name) == key(outcome))
    ]
    discrete = [name for name in table.columns if name not in fractional and not is_class[name]]
    label = next((name for name in prediction_fields if name in discrete), None) or _holding_classes(
        table[discrete], known
    )
    fields = Fields(label, known=known)
    if table.shape[1] == 1 and not numeric:
        return replace(fields, label=table.columns[0])

    numeric = [name for name in numeric if name != label]
    class_of_field = {
        name: name for name in numeric if is_class[name] or not (name in prediction_fields or _SCORE.fullmatch(name))
    }
    families = _families(list(class_of_field))
    groups = [group for group in [*families, class_of_field] if len(group) > 1]
    for group in groups:
        if matched := _by_name(table, group, known, declared is not None):
            return replace(fields, scores=tuple(matched), classes=tuple(matched.values()))
    for group in groups:
        if set(group.values()) == set(map(str, range(len(group)))):
            return replace(fields, scores=tuple(sorted(group, key=lambda name: int(group[name]))))

    lone_fields = [field for group in [*families, class_of_field] if len(group) == 1 for field in group.items()]
    for name, class_name in lone_fields:
        class_name = match_side(class_name, known)
        if len(known) == 2 and Target(known).match([class_name]):
            return replace(fields, scores=(name,), classes=(class_name,))
    candidates = [name for name in numeric if name in prediction_fields] + sorted(
        filter(_SCORE.fullmatch, numeric), key=_preference
    )
    candidates += [name for group in families if len(group) == 1 for name in group]
    if candidates or len(numeric) == 1:
        return replace(fields, scores=((candidates or numeric)[0],))
    if label is not None:
        return fields
    if not groups:
        raise ModelError(f"cannot tell which of the fields {listing(table.columns, 6)} is the prediction; {_FIX}")
    if declared is not None and len(groups[0]) == len(declared):
        return replace(fields, scores=tuple(groups[0]))
    if not known:
        return replace(fields, scores=tuple(groups[0]), classes=tuple(groups[0].values()))
    raise ModelError(
        f"the model returns the fields {listing(groups[0], 6)}, which do not name the classes {listing(known, 6)}; "
        "give the class of each, in that order, with --classes, or give a function that returns the one to audit"
    )


def _holding_classes(table: Any, known: tuple[str, ...]) -> str | None:
    """Return the one field, such as `approved`, whose every value is a class."""
    target = Target(known)
    discrete = [name for name in table.columns if table[name].dtype.kind != "f" and not _SCORE.fullmatch(name)]
    holding = [name for name in discrete if not _families([name]) and target.match(table[name].unique())]
    return holding[0] if len(holding) == 1 else None


def _preference(name: str) -> int:
    """Return a sort key that puts probabilities before scores of any other kind."""
    return 0 if "prob" in name.casefold() else 1


def _families(names: Sequence[str]) -> list[dict[str, str]]:
    """Group names such as prob_yes and prob_no by what they share, each with the class that it names."""
    families: dict[str, dict[str, str]] = {}
    for name in names:
        if parts := _PREFIXED.fullmatch(name) or _SUFFIXED.fullmatch(name):
            families.setdefault(parts["family"], {})[name] = parts["of"]
    return [families[family] for family in sorted(families, key=_preference)]


def _by_name(table: Any, group: Mapping[str, str], known: Sequence[str], declared: bool) -> dict[str, str] | None:
    """Return the class of each field in the order of the scores, or None unless the names cover the classes."""
    by_key = {key(class_name): name for name, class_name in group.items()}
    if known and all(key(label) in by_key for label in known):
        class_of_field = {by_key[key(label)]: label for label in known}
        # Further fields may be classes that the data lacks, or have nothing to do with the prediction.
        others_are_unrelated = add_up_to_one(table[list(class_of_field)].to_numpy()) and not add_up_to_one(
            table[list(group)].to_numpy()
        )
        return class_of_field if declared or others_are_unrelated else dict(group)
    matched = None if declared else match_labels(list(group.values()), known, {})
    return dict(zip(group, matched, strict=True)) if matched else None


def settle_score(fields: Fields, table: Any, target: Target) -> Fields:
    """Tell from two classes' decisions what the one score beside them is the probability of.

    It may be that of one class, or that of the class decided. Where the decisions do not show which, it is not read.
    """
    unread = replace(fields, scores=(), classes=None)
    scores: Floats = fields.array(table).astype(np.float64)
    if len(target.classes) != 2 or scores.min() < 0 or scores.max() > 1:
        return unread
    if fields.classes is not None:
        return fields
    decisions = read_labels(fields.labels(table), target)
    first_class_scores = scores[decisions == 0]
    second_class_scores = scores[decisions == 1]
    if not len(first_class_scores) or not len(second_class_scores):
        return unread
    higher_class = int(second_class_scores.mean() > first_class_scores.mean())
    top_of_lower, bottom_of_higher = (
        (first_class_scores.max(), second_class_scores.min())
        if higher_class
        else (second_class_scores.max(), first_class_scores.min())
    )
    if scores.min() >= 0.5:
        return replace(fields, confidence=True) if top_of_lower >= bottom_of_higher else unread
    if top_of_lower <= bottom_of_higher and (higher_class == target.yes or top_of_lower <= 0.5 <= bottom_of_higher):
        return replace(fields, classes=(target.classes[higher_class],))
    return unread
