"""The two forms that every library's model is read into: a sum of trees, and a linear score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask

Link = Literal["probability", "logit"]
"""Whether the scores are probabilities already, or become them by a softmax."""
SINGLE = float(np.finfo(np.float32).eps)
DOUBLE = float(np.finfo(np.float64).eps)
_CODES = 2**32
"""More than any category's code, so that node * _CODES + code is one key for the pair."""


def dense(batch: Any) -> Floats:
    """Return a sparse matrix, a frame or an array as an array of 64-bit floats."""
    if hasattr(batch, "toarray"):
        batch = batch.toarray()
    elif hasattr(batch, "iloc"):
        batch = batch.to_numpy(np.float64, na_value=np.nan)
    return np.array(batch, np.float64)


@dataclass(frozen=True)
class Tree:
    """One tree as arrays by node, root first. A value goes left if at most the threshold, or among the categories."""

    left: Ints
    """The left child, which is negative at a leaf."""
    right: Ints
    column: Ints
    threshold: Floats
    """The threshold for a 64-bit value. A library's cast to 32 bits, and its strict comparison, are folded in."""
    missing_left: Mask
    value: Floats
    """What a leaf adds to each class."""
    categories: dict[int, Sequence[int]] = field(default_factory=dict)
    gapped: Mask | None = None
    """The nodes where a value in the ensemble's gap counts as missing."""


class Trees:
    """All trees in one set of arrays. The scores are (offset + the sum of the leaves) / divisor."""

    def __init__(
        self,
        trees: Sequence[Tree],
        offset: Floats,
        link: Link,
        *,
        divisor: float = 1,
        inputs: Callable[[Any], Floats] = dense,
        precision: float = DOUBLE,
        gap: tuple[float, float] = (0.0, 0.0),
        order: Ints | None = None,
    ) -> None:
        self.offset = offset
        self.link = link
        self.divisor = divisor
        self.precision = precision
        self.gap = gap
        """The lowest and highest number that a `gapped` node reads as missing."""
        self.inputs = inputs
        """Turns what the estimator is handed into the numbers that its trees compare."""
        self.order = order
        """Where the library rearranges its columns, the index at which each was handed in."""
        sizes = [len(tree.left) for tree in trees]
        self.roots: Ints = np.cumsum([0, *sizes[:-1]])
        self.leaf: Mask = np.concatenate([tree.left < 0 for tree in trees])
        pairs = [np.column_stack([tree.right, tree.left]).astype(np.int64) for tree in trees]
        self.children: Ints = np.concatenate(pairs) + self.roots.repeat(sizes)[:, None]
        """The right child, then the left, so that "goes left" is an index."""
        self.column: Ints = np.where(self.leaf, 0, np.concatenate([tree.column for tree in trees])).astype(np.int64)
        self.threshold: Floats = np.concatenate([tree.threshold for tree in trees])
        self.missing_left: Mask = np.concatenate([tree.missing_left for tree in trees]).astype(bool)
        self.value: Floats = np.concatenate([tree.value for tree in trees]) * self.leaf[:, None]
        gapped = [np.zeros(len(tree.left), bool) if tree.gapped is None else tree.gapped for tree in trees]
        self.gapped: Mask = np.concatenate(gapped) & ~self.leaf
        category_sets = {
            root + node: codes
            for root, tree in zip(self.roots, trees, strict=True)
            for node, codes in tree.categories.items()
        }
        self.categorical = np.zeros(len(self.leaf), bool)
        self.categorical[list(category_sets)] = True
        self._category_keys = np.sort(
            [*(node * _CODES + code for node, codes in category_sets.items() for code in codes), 2**62]
        )
        self._has_only_plain_splits = not category_sets and not self.gapped.any()

    @cached_property
    def slack(self) -> float:
        """Return the most that rounding can change the margin of one class over another, before the divisor."""
        largest = np.maximum.reduceat(np.abs(self.value), self.roots)
        # The floor covers our own sums, which run over many more terms than there are trees.
        share = np.maximum(((largest > 0).sum(axis=0) + 4) * self.precision, 1e-9)
        return float((share * (largest.sum(axis=0) + np.abs(self.offset) + 1)).max())

    def goes_left(self, nodes: Ints, values: Floats) -> Mask:
        """Return whether each value takes the left branch at its node."""
        left: Mask = values <= self.threshold[nodes]
        missing = np.isnan(values)
        if not self._has_only_plain_splits:
            missing |= self.gapped[nodes] & (values >= self.gap[0]) & (values <= self.gap[1])
            by_category = self.categorical[nodes] & ~missing
            keys = nodes[by_category] * _CODES + values[by_category].clip(-1, _CODES - 1).astype(np.int64)
            left[by_category] = self._category_keys[np.searchsorted(self._category_keys, keys)] == keys
        left[missing] = self.missing_left[nodes[missing]]
        return left

    def scores(self, inputs: Floats) -> Floats:
        totals = np.tile(self.offset, (len(inputs), 1))
        for roots in np.array_split(self.roots, -(-len(self.roots) // 100)):
            nodes = np.tile(roots, len(inputs))
            rows = np.arange(len(inputs)).repeat(len(roots))
            descending = np.flatnonzero(~self.leaf[nodes])
            while len(descending):
                current = nodes[descending]
                goes_left = self.goes_left(current, inputs[rows[descending], self.column[current]])
                nodes[descending] = self.children[current, goes_left.astype(int)]
                descending = descending[~self.leaf[nodes[descending]]]
            totals += self.value[nodes].reshape(len(inputs), len(roots), -1).sum(axis=1)
        return totals / self.divisor


@dataclass(frozen=True)
class Linear:
    """A linear classifier, whose scores are inputs @ weights + offset."""

    weights: Floats
    """A row for each column, and a column for each class."""
    offset: Floats
    precision: float
    link: Link = "logit"

    def inputs(self, batch: Any) -> Floats:
        return dense(batch)

    def slack(self, inputs: Floats) -> Floats:
        """Return, for each row, the most that rounding can change the margin of one class over another."""
        terms = (np.abs(inputs) @ np.abs(self.weights) + np.abs(self.offset)).max(axis=1)
        bound: Floats = 2 * (len(self.weights) + 4) * self.precision * (terms + 1)
        return bound

    def scores(self, inputs: Floats) -> Floats:
        return inputs @ self.weights + self.offset


def class_of_output(output: int, outputs: int) -> int:
    """Return the class that a booster's output scores. Two classes share one output, which scores the second."""
    return 1 if outputs == 1 else output


def for_class(values: Any, class_index: int, classes: int) -> Floats:
    """Return a matrix with a column for each class, and the values in that of one class."""
    by_class = np.zeros((len(values), classes))
    by_class[:, class_index] = values
    return by_class


def single_at_most(threshold: Any) -> Floats:
    """Return the largest 64-bit number that, cast to 32 bits, is at most the threshold."""
    threshold = np.asarray(threshold, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = threshold.astype(np.float32)
        below = np.where(nearest > threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        last: Floats = np.where(halfway.astype(np.float32) > below, np.nextafter(halfway, -np.inf), halfway)
        return last


def single_below(threshold: Any) -> Floats:
    """Return the largest 64-bit number that, cast to 32 bits, is less than the 32-bit threshold."""
    with np.errstate(over="ignore"):
        return single_at_most(np.nextafter(np.asarray(threshold, np.float32), np.float32(-np.inf)))


def set_bits(words: Any) -> list[int]:
    """Return the members of a bit set held in 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little")).tolist()


def frame_or_none(batch: Any) -> Any:
    """Return a frame of any kind as a pandas frame, and None for an array."""
    if hasattr(batch, "iloc"):
        return batch
    return batch.to_pandas() if hasattr(batch, "to_pandas") else None


def coded(frame: Any, known: Mapping[int, Sequence[Any] | None]) -> Any:
    """Return a pandas frame with the columns at the given indices as the codes of their categories.

    None stands for the column's own categories. A value that is no category becomes NaN.
    """
    import pandas as pd

    frame = frame.copy(deep=False)
    for index, categories in known.items():
        column = frame.iloc[:, index]
        codes = column.cat.codes if categories is None else pd.Index(categories).get_indexer(column.astype(object))
        frame.isetitem(index, np.where(codes < 0, np.nan, codes))
    return frame
