"""Does one column give the true outcome away (Kaufman et al. 2012)?

Such a column was usually filled in after the outcome was known. Columns are chosen and learnt on one half
of the rows, and scored on the other.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.fairness.data import lookup
from fourfold.checks.fairness.data.columns import Column
from fourfold.core.job import Result
from fourfold.errors import listing, quote
from fourfold.record.basis import Mean, Share
from fourfold.record.evidence import Bar, Bars
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA

_MAX_CLASSES = 10
_MAX_MEASURED = 8
_NEARLY_ALWAYS, _SURELY_OVER = 0.95, 0.85


def halves_of(amounts: Floats) -> Ints:
    """An amount as two classes, split as evenly as its ties allow; -1 where it is missing."""
    known = ~np.isnan(amounts)
    middle = np.median(amounts[known]) if known.any() else 0.0
    above = min(amounts > middle, amounts >= middle, key=lambda side: abs(side.sum() - known.sum() / 2))
    return np.where(known, above, -1)


def _guesses(table: Floats) -> Ints:
    """For each bin, the class of which it holds the greatest part."""
    return np.asarray((table / np.maximum(table.sum(axis=0), 1)).argmax(axis=1))


def measure_leakage(
    result: Result, label: str, truth: Ints, columns: Sequence[Column], rng: np.random.Generator, fold: str
) -> None:
    common = lookup.common_classes(truth, _MAX_CLASSES)
    if len(common) < 2 or not columns:
        result.notes += ["There are too few rows of each outcome to look for a column that leaks it."] * bool(columns)
        return
    classes = lookup.renumber(truth, common)
    first, second = lookup.halves(np.flatnonzero(classes < len(common)), classes, rng)
    tables = [lookup.counts(column, classes, first) for column in columns]
    bars, leaks = [], []
    for at in np.argsort([-lookup.strengths(table).sum() for table in tables], kind="stable")[:_MAX_MEASURED]:
        column = columns[at]
        right = _guesses(tables[at])[column.bins[second]] == classes[second]
        recalls = zip(np.bincount(classes[second], right), np.bincount(classes[second]), strict=True)
        accuracy = Mean(of=[Share(hits=hits, total=total) for hits, total in recalls])
        result.add("label_predictability", accuracy, len(second), params={"feature": column.name}, exploratory=True)
        value, low, high = accuracy.interval(ALPHA)
        bars.append(Bar(label=column.name, value=value, low=low, high=high))
        leaks += [column.name] * (value >= _NEARLY_ALWAYS and low > _SURELY_OVER)
    if leaks:
        who = f"Column {quote(leaks[0])} alone gives" if len(leaks) == 1 else f"Columns {listing(leaks)} each give"
        result.warnings.append(
            f"{who} away the true outcome, {quote(label)}, at least {_NEARLY_ALWAYS:.0%} of the time. A column that "
            "is filled in after the outcome makes any model that takes it look better than it will be in use."
        )
    chart = Bars(
        title="How well single columns tell the true outcome",
        caption=f"Balanced accuracy of the strongest columns, each alone. Guessing gets {1 / len(common):.0%}; "
        "near 100%, the column may leak the outcome.",
        unit="percent",
        bars=sorted(bars, key=lambda bar: -bar.value),
        fold=None if leaks else fold,
    )
    result.evidence.append(chart)
