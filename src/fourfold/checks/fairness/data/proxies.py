"""Would dropping a protected column hide it? Not if the other columns predict it (Feldman et al. 2015).

A forest learns the groups from the other columns on one half of the rows and is scored on the other, and
then the halves swap. Single columns are chosen and learnt on the first half, and scored on the second.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.data import lookup
from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.core.job import Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined, area
from fourfold.record.evidence import Table
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA
from fourfold.stats.roc import roc
from fourfold.stats.sampling import draw

_MAX_GROUPS = 8
_MAX_INPUTS = 40
_MAX_SINGLES, _MAX_NAMED = 5, 3


def _auc(scores: Floats, member: Mask, worth: float = 1) -> Share:
    curve = roc(scores, member)
    return area(curve.auc, curve.positives, curve.negatives, curve.auc_size * worth)


def _ordered(column: Column, table: Floats) -> Floats:
    """A tree cuts a line, so levels are laid along the direction in which their groups differ most."""
    # Sorting levels that differ only by chance would hand the trees noise that looks like a signal.
    if column.kind != "category" or lookup.strengths(table).max() < 3 * np.sqrt(2 * len(table)):
        return column.bins.astype(np.float64)
    mixes = lookup.chances(table) - table.sum(axis=0) / table.sum()
    direction = np.linalg.svd(mixes * np.sqrt(table.sum(axis=1, keepdims=True)), full_matrices=False)[2][0]
    return np.asarray((mixes @ direction)[column.bins])


def _forest(columns: Sequence[Column], groups: Ints, learn: Ints, score: Ints, seed: int) -> Floats:
    """Each group's chance for the rows to `score`."""
    from sklearn.ensemble import RandomForestClassifier

    tables = [lookup.counts(column, groups, learn) for column in columns]
    best = np.argsort([-lookup.strengths(table).max() for table in tables], kind="stable")[:_MAX_INPUTS]
    x = np.column_stack([_ordered(columns[place], tables[place]) for place in best])
    leaf = max(MIN_CELL_ROWS, int(np.sqrt(len(learn)) / 2))
    forest = RandomForestClassifier(30, min_samples_leaf=leaf, max_features=0.34, random_state=seed)
    chances = np.zeros((len(score), groups.max() + 1))
    forest.fit(x[learn], groups[learn])
    chances[:, forest.classes_] = forest.predict_proba(x[score])
    return chances


def _measure(
    result: Result, grouping: Grouping, codes: Ints, columns: Sequence[Column], most: int, rng: np.random.Generator
) -> list[list[Scalar]]:
    attribute = grouping.data.attributes[grouping.attributes[0]]
    known = np.flatnonzero(np.array([group is not None for group in attribute.groups])[codes])
    rows = known[draw(len(known), most, rng)]
    common = lookup.common_classes(codes[rows], _MAX_GROUPS)
    if not len(common) or (codes[rows] != common[0]).sum() < 2 * MIN_CELL_ROWS:
        lacking = Undefined(f"it takes {2 * MIN_CELL_ROWS} rows in a group, and as many outside it")
        result.add("proxy_auc", lacking, len(rows), **grouping.about(grouping.reference, {}))
        result.notes.append(f"The groups of {attribute.name} are too small or too few to look for proxies.")
        return []
    groups = lookup.renumber(codes, common)
    first, second = lookup.halves(rows, groups, rng)
    seed = int(rng.integers(2**31))
    chances = np.vstack([_forest(columns, groups, *folds, seed) for folds in ((second, first), (first, second))])
    truth = groups[np.concatenate([first, second])]
    tables = [lookup.counts(column, groups, first) for column in columns]
    strengths = np.array([lookup.strengths(table) for table in tables])
    # Of two groups, to tell one is to tell the other.
    told = [1] if len(common) == 2 and truth.max() == 1 else list(range(len(common)))
    lines: list[list[Scalar]] = []
    for group in told:
        place = grouping.split.keys.index((common[group],))
        # Each half teaches the model that scores the other, so their errors go together: count the rows as half.
        together = _auc(chances[:, group], truth == group, worth=0.5)
        result.add("proxy_auc", together, len(rows), **grouping.about(place, {}))
        clear: dict[str, float] = {}
        for at in np.argsort(-strengths[:, group], kind="stable")[:_MAX_SINGLES]:
            column = columns[at]
            alone = _auc(lookup.chances(tables[at])[column.bins[second], group], groups[second] == group)
            about = grouping.about(place, {"feature": column.name}) | {"exploratory": True}
            result.add("proxy_feature_auc", alone, len(second), **about)
            value, low, _ = alone.interval(ALPHA / (_MAX_SINGLES * len(told)))
            clear |= {column.name: value} if low > 0.5 else {}
        named = [f"{name} ({clear[name]:.2f})" for name in sorted(clear, key=lambda name: -clear[name])[:_MAX_NAMED]]
        value, low, high = together.interval(ALPHA)
        singles = [*(named or ["none clearly"]), "", ""][:_MAX_NAMED]
        lines.append(
            [f"{attribute.name} = {grouping.name(place)}", f"{value:.2f}", f"{low:.2f} to {high:.2f}", *singles]
        )
    return lines


def measure_proxies(
    result: Result,
    groupings: Sequence[Grouping],
    groups: Sequence[Ints],
    columns: Sequence[Column],
    most: int,
    rng: np.random.Generator,
) -> None:
    """`groups` has the sampled rows' codes for each grouping, and the forest gets the `most` rows at most."""
    columns = [column for column in columns if len(column.bins) and column.bins.min() < column.bins.max()]
    if not columns:
        result.notes.append("No other column varies, so there are no proxies to look for.")
        return
    lines = [
        line
        for grouping, codes in zip(groupings, groups, strict=True)
        for line in _measure(result, grouping, codes, columns, most, rng)
    ]
    caption = (
        "How well the other columns tell a group from everyone else, as an AUC: 0.5 is "
        "guessing, and 1 is certainty. The higher it is, the less is hidden by dropping the protected column."
    )
    if any(len(grouping.groups) > 2 for grouping in groupings):
        caption += (
            f" Up to {_MAX_GROUPS} groups of a column are tried: the largest, of {2 * MIN_CELL_ROWS} rows or more."
        )
    if len(groups[0]) > most:
        caption += f" Measured on a random sample of {most:,} rows."
    if lines:
        heads = ["Group", "All other columns", "95% interval", "Strongest alone", "Second", "Third"]
        result.evidence.append(Table(title="Proxies for the groups", caption=caption, columns=heads, rows=lines))
