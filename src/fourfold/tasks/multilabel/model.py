"""Reading a multi-label model's outputs: a score and a decision for each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit

from fourfold.core.settings import Settings
from fourfold.data.target import Target
from fourfold.data.values import in_order, key, text, yes_or_no
from fourfold.errors import InputError, ModelError, listing
from fourfold.inputs.label_columns import without_shared_prefix
from fourfold.models.adapter import Adapter
from fourfold.models.codec import Codec
from fourfold.models.model import Model, call_model
from fourfold.models.named_outputs import as_table
from fourfold.models.outputs import Predictions, aligned, as_array, detect
from fourfold.stats.arrays import Floats, Items, Mask
from fourfold.tasks.multilabel.labels import parse_lists

DEFAULT_THRESHOLD = 0.5
ScoreKind = Literal["label", "probability", "logit"]
_ROUNDING = 1e-6
_MAX_NAMED = 5


@dataclass(frozen=True)
class OutputFormat:
    """Where each label's score is in what the model returns, and what kind of score it is."""

    kind: ScoreKind
    columns: Sequence[int] = ()
    """Each label's index among the model's outputs."""
    width: int = 0
    """How many outputs the model has."""
    fields: Sequence[str] = ()
    """Where the outputs are named fields, all their names, in the order that `columns` counts."""
    index_of: Mapping[str | None, int] | None = None
    """Where the model returns lists of labels, the index of each label by the key of its name or number."""


@dataclass(frozen=True)
class MultiLabelModel(Model):
    """A model whose `Predictions` hold each label's probability in `scores`, and its decision in `outputs`."""

    format: OutputFormat = field(kw_only=True)
    thresholds: Sequence[float] = field(kw_only=True, default=())
    """The user's threshold for each label, which takes the place of the model's own decisions."""
    focus: Sequence[int] = field(kw_only=True, default=())
    """The labels that the user wants attacked and explained."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.target.classes

    def threshold_of(self, label: int) -> float | None:
        """Return the probability from which a label is given, or None where the model decides for itself."""
        if self.thresholds:
            return self.thresholds[label]
        return None if self.adapter.decide or self.format.kind == "label" else DEFAULT_THRESHOLD

    def answer(self, x: Items) -> Predictions:
        scores = self.scores_in(call_model(self.adapter, self.adapter.score, self.codec, x), len(x))
        probabilities = expit(scores) if self.format.kind == "logit" else scores
        if self.adapter.decide and not self.thresholds:
            given = self.decisions_in(call_model(self.adapter, self.adapter.decide, self.codec, x), len(x))
        else:
            given = probabilities >= np.array(self.thresholds or DEFAULT_THRESHOLD)
        return Predictions(np.zeros(len(x), np.int64), probabilities, self.output, given)

    def scores_in(self, raw: Any, rows: int) -> Floats:
        """Return a column for each label, on the model's own scale, from what its `score` returned."""
        if self.format.kind == "label":
            return self.decisions_in(raw, rows).astype(np.float64)
        scores = self._by_label(raw, rows)
        if self.format.kind == "logit":
            return scores
        if scores.min() < -_ROUNDING or scores.max() > 1 + _ROUNDING:
            raise ModelError(
                f"the model returned scores from {scores.min():g} to {scores.max():g} where probabilities belong; "
                "clip them to 0 and 1, or if they are logits add --model-output logit"
            )
        return scores.clip(0, 1)

    def decisions_in(self, raw: Any, rows: int) -> Mask:
        """Return whether each label is given, from lists of labels or a matrix of 0 and 1."""
        if self.format.index_of is not None or _holds_lists(raw, rows):
            index_of = self.format.index_of or _index_by_key(self.labels, self.format.columns)
            given = np.zeros((rows, len(self.labels)), bool)
            for row, labels in enumerate(_lists(raw, rows)):
                given[row, [index_of[key(label)] for label in labels if key(label) in index_of]] = True
            return given
        values = self._by_label(raw, rows)
        if not np.isin(values, (-1, 0, 1)).all():
            raise ModelError("the model returned decisions that are not 0 or 1; check --model-output")
        return values > 0

    def _by_label(self, raw: Any, rows: int) -> Floats:
        matrix, _ = _as_matrix(raw, rows, self.adapter, self.format.fields)
        if matrix.shape[1] != self.format.width:
            raise ModelError(
                f"the model returned {matrix.shape[1]} values a row, and before that {self.format.width}; "
                "make it return one for each label"
            )
        return matrix[:, list(self.format.columns)]


def given_labels(predictions: Predictions) -> Mask:
    """Return whether the model gave each example each label."""
    return np.asarray(predictions.outputs, bool)


def multi_label(model: Model) -> MultiLabelModel:
    if not isinstance(model, MultiLabelModel):
        raise LookupError("this is no multi-label model")
    return model


class Connection(NamedTuple):
    model: MultiLabelModel
    data_columns: list[int]
    """The index among the model's labels of each label that the data names."""
    order: Literal["given", "named", "assumed"]
    """What shows which output is which label: --classes, the outputs' own names, or nothing."""


def connect(
    adapter: Adapter, codec: Codec, probe: Items, data_labels: Sequence[str], are_lists: bool, settings: Settings
) -> Connection:
    """Return the model, after trying it on some examples to learn what its outputs are.

    With `are_lists`, a label that only the model knows is audited too, as one that no example has.
    """
    raw = call_model(adapter, adapter.score, codec, probe)
    returns_lists = _holds_lists(raw, len(probe))
    fields: Sequence[str] = ()
    if returns_lists:
        own_names = _names_in_lists(_lists(raw, len(probe)), data_labels, settings.classes)
        kind: ScoreKind = "label"
        width = len(own_names or settings.classes or data_labels)
    else:
        matrix, fields = _as_matrix(raw, len(probe), adapter)
        own_names = _unless_numbered(fields or [str(text(name)) for name in adapter.classes or ()])
        kind = _score_kind(matrix, settings.model_output or adapter.output)
        width = matrix.shape[1]
    if settings.classes:
        _check_classes(settings.classes, own_names, width)

    output_names = settings.classes or own_names
    outputs, by_name = _outputs_of(data_labels, output_names, width, are_lists)
    names = list(output_names or map(str, range(width)))
    # The data's spelling is kept, unless it only numbers labels that have names.
    if by_name or not output_names:
        for label, output in zip(data_labels, outputs, strict=True):
            names[output] = label
    columns = list(range(width)) if are_lists else outputs
    if settings.classes:
        columns = sorted(columns)
    labels = tuple(names[column] for column in columns)
    index_of = _index_by_key(labels, columns) if returns_lists else None
    output_format = OutputFormat(kind, columns, width, fields, index_of)
    model = MultiLabelModel(adapter, codec, Target(labels, kind="quality"), "object", format=output_format)
    order: Literal["given", "named", "assumed"] = "given" if settings.classes else "named" if by_name else "assumed"
    return Connection(model, [columns.index(output) for output in outputs], order)


def _check_classes(classes: Sequence[str], own_names: Sequence[str], width: int) -> None:
    """Raise an `InputError` unless --classes names each output once, and in the order of any names of its own."""
    given = [key(name) for name in classes]
    model_keys = [key(name) for name in own_names]
    if len(set(given)) != width or len(given) != width:
        raise InputError(f"--classes lists {listing(classes)}, and the model has {width} outputs; name each once")
    if given != model_keys and set(given) == set(model_keys):
        raise InputError(f"the model's labels are {listing(own_names)}; give --classes in that order, or leave it out")


def with_thresholds(model: MultiLabelModel, thresholds: Sequence[float]) -> MultiLabelModel:
    """Return the model with one threshold for all labels, or one for each, in the place of its own decisions."""
    count = len(model.labels)
    if not thresholds:
        return model
    if model.format.kind == "label":
        raise InputError("--threshold cuts probabilities, and the model gives only labels; leave it out")
    if len(thresholds) not in (1, count):
        raise InputError(
            f"--threshold lists {len(thresholds)} numbers for {count} labels; give one for all, "
            f"or one for each in the order {listing(model.labels)}"
        )
    if not all(0 <= threshold <= 1 for threshold in thresholds):
        raise InputError("--threshold cuts each label's probability, even where the model gives logits; give 0 to 1")
    return replace(model, thresholds=np.broadcast_to(thresholds, count).tolist())


def _outputs_of(
    data_labels: Sequence[str], output_names: Sequence[str], width: int, are_lists: bool
) -> tuple[list[int], bool]:
    """Return the output that stands for each of the data's labels, and whether their names showed it."""
    for wanted in (data_labels, _bare(data_labels)):
        for offered in (output_names, _bare(output_names)):
            index_of = {key(name): index for index, name in enumerate(offered)}
            if all(key(name) in index_of for name in wanted):
                return [index_of[key(name)] for name in wanted], True
    if _are_numbers(data_labels):
        numbers = [int(name) for name in without_shared_prefix(data_labels)[1]]
        # Labels that are counted from 1 fill the outputs in order, as names do.
        if max(numbers) < width and (are_lists or len(numbers) == width):
            return numbers, False
    if output_names:
        known = set(map(key, output_names))
        strangers = [name for name in data_labels if key(name) not in known]
        raise InputError(
            f"the data has the labels {listing(strangers, _MAX_NAMED)}, but the model's are "
            f"{listing(output_names, _MAX_NAMED)}; name its outputs in order with --classes, spelled as in the data"
        )
    if len(data_labels) != width:
        raise InputError(
            f"the model returns {width} values a row, and the data has {len(data_labels)} labels, "
            f"{listing(data_labels, _MAX_NAMED)}; name the label of each output, in order, with --classes"
        )
    return list(range(width)), False


def _bare(names: Sequence[str]) -> list[str]:
    """Return names such as prob_joy or joy_score without the part that they all share."""
    if len(names) < 2:
        return list(names)
    rests = without_shared_prefix(names)[1]
    suffix = commonprefix([name[::-1] for name in rests])  # noqa: RUF071 (these are no paths)
    cut = suffix.rfind("_") + 1
    return [name[: len(name) - cut] or name for name in rests]


def _are_numbers(names: Sequence[str]) -> bool:
    """Return whether the names only count the labels, as 0, 1 and 2 do, or LABEL_0 and LABEL_1."""
    return all(name.isascii() and name.isdigit() for name in without_shared_prefix(names)[1])


def _unless_numbered(names: Sequence[str]) -> list[str]:
    return [] if names and without_shared_prefix(names)[1] == list(map(str, range(len(names)))) else list(names)


def _index_by_key(labels: Sequence[str], columns: Sequence[int]) -> dict[str | None, int]:
    by_number: dict[str | None, int] = {str(column): index for index, column in enumerate(columns)}
    return by_number | {key(name): index for index, name in enumerate(labels)}


def _names_in_lists(lists: Sequence[Sequence[str]], data_labels: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Return the labels of a model that returns lists, or none if --classes or the data's order must name them."""
    returned = {key(label): label for labels in lists for label in labels}
    known = {key(name): name for name in classes or data_labels}
    if returned and not _are_numbers(list(known.values())) and all(label.isdigit() for label in returned.values()):
        if max(map(int, returned.values())) < len(known):
            return []
    elif not returned or not returned.keys().isdisjoint(known):
        return [] if classes else [*data_labels, *in_order(returned[name] for name in returned.keys() - known.keys())]
    raise InputError(
        f"the model returns the labels {listing(in_order(returned.values()), _MAX_NAMED)}, but the data has "
        f"{listing(data_labels, _MAX_NAMED)}; spell them alike, or name the numbered ones in order with --classes"
    )


def _score_kind(matrix: Floats, declared: str | None) -> ScoreKind:
    if declared is None and np.isin(matrix, (-1, 0, 1)).all():
        return "label"
    kind = declared or detect(matrix.ravel(), ("0", "1"))
    if kind not in ("label", "probability", "logit"):
        raise InputError(
            "the model predicts amounts, not labels; give a classifier, or say with --model-output whether its "
            "numbers are each label's probability or logit"
        )
    return "label" if kind == "label" else "probability" if kind == "probability" else "logit"


def _as_matrix(raw: Any, rows: int, adapter: Adapter, fields: Sequence[str] = ()) -> tuple[Floats, list[str]]:
    """Return a column for each of the model's outputs, and their names if they have any."""
    if _is_list_of_outputs(raw, rows):
        learnt = getattr(adapter.native, "classes_", None)
        classes = learnt if isinstance(learnt, list) and len(learnt) == len(raw) else [None] * len(raw)
        raw = np.column_stack([_probability_of_yes(*output) for output in zip(raw, classes, strict=True)])
    names = []
    if (table := as_table(raw, rows)) is not None:
        names = list(fields or table.columns)
        if lacking := [name for name in names if name not in table.columns]:
            raise ModelError(f"the model left {listing(lacking)} out of its predictions; make them all alike")
        raw = table[names].to_numpy()
    raw = raw.toarray() if hasattr(raw, "toarray") else raw
    if _holds_words(raw):
        raw = np.vectorize(yes_or_no, otypes=[bool])(raw)
    array = as_array(raw, rows)
    if array.ndim == 1:
        raise ModelError(
            "the model returned one value a row; make it return a score for each label, or a list of labels, "
            "or leave out --task if each example has one class"
        )
    return array.astype(np.float64), names


def _is_list_of_outputs(raw: Any, rows: int) -> bool:
    """Return whether this is a matrix for each label, as scikit-learn's multi-output classifiers return."""
    if not isinstance(raw, list) or not raw:
        return False
    return all(isinstance(part, np.ndarray) and part.ndim == 2 and len(part) == rows for part in raw)


def _probability_of_yes(probabilities: Any, classes: Any) -> Any:
    """Return the column of the class 1. A label that never varied in training has only one class."""
    if classes is None:
        classes = [1] if probabilities.shape[1] == 1 else range(probabilities.shape[1])
    answers = [yes_or_no(name) for name in classes]
    if None in answers:
        raise ModelError(f"one of the model's outputs has the classes {listing(classes)}; each label must be 0 or 1")
    return probabilities[:, np.array(answers, bool)].sum(axis=1)


def _holds_words(raw: Any) -> bool:
    """Return whether this is a matrix of words for no and yes."""
    if not isinstance(raw, np.ndarray) or raw.ndim != 2 or raw.dtype.kind not in "OU":
        return False
    return all(isinstance(cell, str) and yes_or_no(cell) is not None for cell in set(raw.ravel().tolist()))


def _holds_lists(raw: Any, rows: int) -> bool:
    """Return whether the model named each example's labels, and gave no number for each label."""
    if hasattr(raw, "columns") or isinstance(raw, Mapping) or getattr(raw, "ndim", 1) != 1 or hasattr(raw, "detach"):
        return False
    if not hasattr(raw, "__len__") or _is_list_of_outputs(raw, rows):
        return False
    cells = raw.to_list() if hasattr(raw, "to_list") else list(raw)
    if not all(isinstance(cell, str | list | tuple | set | frozenset | np.ndarray) for cell in cells):
        return False
    values = [value for cell in cells for value in ([cell] if isinstance(cell, str) else cell)]
    if not all(isinstance(value, str | int | np.integer) for value in values):
        return False
    are_rows = len({len(cell) for cell in cells}) == 1 and not isinstance(cells[0], str | set | frozenset)
    return not (are_rows and len(cells[0]) > 1 and set(values) <= {-1, 0, 1})


def _lists(raw: Any, rows: int) -> list[tuple[str, ...]]:
    raw = aligned(raw, rows) if hasattr(raw, "iloc") else raw
    cells = raw.to_list() if hasattr(raw, "to_list") else list(raw)
    if len(cells) != rows:
        raise ModelError(f"the model returned {len(cells):,} lists of labels for {rows:,} rows; make it answer each")
    return parse_lists(cells)
