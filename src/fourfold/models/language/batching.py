"""Which texts share a pass through a network. Padding costs as much as text, and so does each further pass."""

import numpy as np

from fourfold.stats.arrays import Ints


def by_length(lengths: Ints, most: int, a_pass: int) -> list[Ints]:
    """Places of the texts, in batches of at most `most` padded tokens, or of one text.

    The sorted texts are cut where that makes the padded tokens, and `a_pass` more for each batch, the fewest.
    """
    order = np.argsort(lengths, kind="stable")
    sizes, counts = np.unique(lengths, return_counts=True)
    ends, fit = np.concatenate([[0], counts.cumsum()]), np.maximum(most // sizes, 1)
    least, since = np.zeros(len(ends)), np.zeros(len(ends), np.int64)
    for stop in range(1, len(ends)):
        texts = ends[stop] - ends[:stop]
        costs = least[:stop] + texts * sizes[stop - 1] + a_pass * np.ceil(texts / fit[stop - 1])
        since[stop], least[stop] = costs.argmin(), costs.min()
    batches, stop = list[Ints](), len(sizes)
    while stop:
        run = order[ends[since[stop]] : ends[stop]]
        batches += np.array_split(run, -(-len(run) // fit[stop - 1]))
        stop = since[stop]
    return batches


def by_equal_length(lengths: Ints, most: int) -> list[Ints]:
    """Return the places of the texts, in batches of at most `most` tokens, or of one text, that need no padding."""
    batches = list[Ints]()
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        batches += np.array_split(rows, -(-len(rows) // max(most // length, 1)))
    return batches
