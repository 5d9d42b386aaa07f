"""The three investigations differ only in what they take as the output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from fourfold.checks.fairness.contexts.cells import Cells
from fourfold.checks.fairness.sample import MIN_CELL_ROWS, category, cells_of, read_columns, row_limit
from fourfold.core.job import Skip
from fourfold.core.subject import NEEDS
from fourfold.data.dataset import Dataset
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target
from fourfold.data.values import in_order
from fourfold.errors import InputError, quote
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import draw

MAX_OUTPUTS = 10
MAX_LABELS = 500
_REGRESSION_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Output:
    words: str
    read: Callable[[Ints], Floats]
    """Of these cells: 1 or 0 for a rate, or an amount; NaN where it is not known."""
    is_rate: bool = True
    classes: Ints | None = None
    """Where it is one class against the rest, every cell's class."""
    truth: "Output | None" = None
    """Of a decision, the same output from a model that is always right."""
    is_favorable: bool = False
    """It is the rate of what is good for the person, so its ratio is one of selection rates."""


def testing(data: Dataset, cells: Cells, every_class: bool = False) -> list[Output]:
    """The favorable decision, or with no decisions the favorable true outcome; failing that, each class."""
    coded, target = cells.coded, data.target
    if not data.has_decisions and not data.roles.label:
        raise Skip(f"it needs {NEEDS['decisions']}, or {NEEDS['label']}")
    if not target.has_classes:
        name, known = ("predicted", coded.decided[0]) if data.has_decisions else ("actual", coded.truth)
        words = "the prediction" if data.has_decisions else str(data.roles.label)
        return [_amount(words, cells, name, known != UNKNOWN)]
    codes = coded.decided[0] if data.has_decisions else coded.truth
    wanted: list[tuple[int, ...]] = [(code,) for code in range(len(target.classes))]
    if len(wanted) == 2 or (target.favored and not every_class):
        wanted = [target.favored or (1,)]
    found = []
    for classes in wanted:
        output = _of_class(" or ".join(_class_words(data, code) for code in classes), codes, *classes)
        truth = _of_class("", coded.truth, *classes) if data.has_decisions and data.roles.label else None
        found.append(replace(output, truth=truth, is_favorable=classes == target.favored))
    return found


def errors(data: Dataset, cells: Cells) -> list[Output]:
    """Error profiling."""
    coded, target = cells.coded, data.target
    if not data.has_decisions or not data.roles.label:
        raise Skip(f"error profiling needs {NEEDS['label' if data.has_decisions else 'decisions']}")
    truth, decided = coded.truth, coded.decided[0]
    known = (truth != UNKNOWN) & (decided != UNKNOWN)
    if not target.has_classes:
        return [_amount("the size of the error", cells, "absolute", known)]
    wrong = np.where(known, truth != decided, UNKNOWN)
    if len(target.classes) > 2 or target.positive is None:
        return [_of_class("errors", wrong, 1)]
    kinds = np.where(wrong == 1, np.where(decided == target.positive, 1, 2), wrong)
    return [
        _of_class("errors", wrong, 1),
        _of_class("false positives", kinds, 1),
        _of_class("false negatives", kinds, 2),
    ]


def discovery(data: Dataset, cells: Cells, names: Sequence[str]) -> list[Output]:
    """Every label in these columns, or with none, every class."""
    if not names:
        return testing(data, cells, every_class=True)
    return [output for name in names for output in _of_column(data, cells, name)]


def most_telling(
    outputs: Sequence[Output], sides: Sequence[Callable[[Ints], Floats]], cells: Cells, rng: np.random.Generator
) -> list[Output]:
    """The outputs that weigh most in a logistic regression of a group on them all, fitted on the searched rows."""
    from sklearn.linear_model import LogisticRegression

    at = np.flatnonzero(cells.searched)
    at = at[draw(len(at), row_limit(_REGRESSION_ROWS, len(outputs)), rng)]
    x = np.zeros((len(at), len(outputs)), np.float32)
    for place, output in enumerate(outputs):
        values = output.read(at)
        if (known := ~np.isnan(values)).any():
            x[known, place] = (values[known] - values[known].mean()) / (values[known].std() or 1)
    weight, strength = cells.searched[at] * cells.coded.weight[at], np.zeros(len(outputs))
    for side in sides:
        s = side(at)
        if len(np.unique(s[known := ~np.isnan(s)])) > 1:
            above, share = s[known] > s[known].mean(), weight[known] / weight[known].mean()
            fit = LogisticRegression(C=0.1, max_iter=300).fit(x[known], above, share)
            # In standard errors, roughly, so that a small group's noise does not crowd out the rest.
            strength = np.maximum(strength, np.abs(fit.coef_[0]) * np.sqrt(above.var() * len(above)))
    return [outputs[place] for place in np.argsort(-strength, kind="stable")[:MAX_OUTPUTS]]


def _class_words(data: Dataset, code: int) -> str:
    target, roles = data.target, data.roles
    name, column = target.name(code), roles.label or roles.decision
    is_code = name == target.classes[code] and (target.yes is not None or name.lstrip("-").isdigit())
    return f"“{column} = {name}”" if is_code and column in data.columns else f"“{name}”"


def _of_class(words: str, codes: Ints, *wanted: int) -> Output:
    return Output(words, lambda at: np.where(codes[at] == UNKNOWN, np.nan, np.isin(codes[at], wanted)), classes=codes)


def _amount(words: str, cells: Cells, name: str, known: Mask) -> Output:
    weight = cells.coded.weight
    values = np.where(known, cells.coded.sums[name] / np.where(weight > 0, weight, 1), np.nan)
    return Output(words, values.__getitem__, is_rate=False)


def _of_column(data: Dataset, cells: Cells, name: str) -> list[Output]:
    raw = cells_of(cells.frame, name)
    if isinstance(raw.dtype, pl.List) and not raw.dtype.inner.is_nested():
        return _of_tags(name, raw, cells)
    [column] = read_columns(data, cells.frame, [name], ())
    if column.kind == "number":
        values = np.where(np.isfinite(column.values), column.values, np.nan)
        if len(np.unique(values[~np.isnan(values)])) > 2:
            return [Output(name, values.__getitem__, is_rate=False)]
        column = category(name, raw.fill_nan(None) if raw.dtype.is_float() else raw)
    if column.kind != "category":
        raise InputError(
            f"column {quote(name)} (fairness.contexts.outputs) is of the kind {quote(column.kind)}; "
            "name columns of labels, lists of labels, or numbers"
        )
    codes, levels = np.where(column.missing, UNKNOWN, column.values).astype(np.int64), list(column.levels)
    wanted = np.flatnonzero(np.bincount(codes + 1, cells.rows)[1:] >= 2 * MIN_CELL_ROWS)[:MAX_LABELS].tolist()
    if len(levels) == 2 and wanted:
        pair = Target(tuple(in_order(levels)))
        wanted = [levels.index(pair.classes[1 if pair.yes is None else pair.yes])]
    return [_of_class(f"“{name} = {levels[code]}”", codes, code) for code in wanted]


def _of_tags(name: str, lists: pl.Series, cells: Cells) -> list[Output]:
    """A column with a list of labels in each row."""
    tags = pl.DataFrame({"tag": lists}).with_row_index("at").filter(pl.col("tag").list.len() > 0).explode("tag")
    holders = tags.drop_nulls().group_by(pl.col("tag").cast(pl.String)).agg(pl.col("at").unique(), rows=pl.len())
    common = holders.filter(pl.col("rows") >= 2 * MIN_CELL_ROWS).sort("rows", "tag", descending=[True, False])
    unknown = lists.is_null().to_numpy()

    def read(holding: Ints, at: Ints) -> Floats:
        return np.where(unknown[at], np.nan, np.isin(at, holding))

    pairs = zip(common["tag"].head(MAX_LABELS), common["at"], strict=False)
    return [Output(f"“{tag}” in {name}", partial(read, at.to_numpy())) for tag, at in pairs]
