"""Which texts share a pass through a network. Padding costs as much as text, and so does each further pass."""

import math

import numpy as np

from fourfold.stats.arrays import Ints


def by_length(lengths: Ints, max_tokens: int, pass_cost: int) -> list[Ints]:
    """Return the indices of the texts, in batches of at most `max_tokens` padded tokens, or of one text.

    The texts are sorted by length. Dynamic programming then finds the cuts that minimise the padded tokens, plus
    `pass_cost` for each batch.
    """
    order = np.argsort(lengths, kind="stable")
    sizes, counts = np.unique(lengths, return_counts=True)
    ends = np.concatenate([[0], counts.cumsum()])
    texts_per_batch = np.maximum(max_tokens // sizes, 1)
    best_cost = np.zeros(len(ends))
    previous_cut = np.zeros(len(ends), np.int64)
    for stop in range(1, len(ends)):
        texts = ends[stop] - ends[:stop]
        costs = best_cost[:stop] + texts * sizes[stop - 1] + pass_cost * np.ceil(texts / texts_per_batch[stop - 1])
        previous_cut[stop] = costs.argmin()
        best_cost[stop] = costs.min()

    batches: list[Ints] = []
    stop = len(sizes)
    while stop:
        run = order[ends[previous_cut[stop]] : ends[stop]]
        batches += np.array_split(run, math.ceil(len(run) / texts_per_batch[stop - 1]))
        stop = previous_cut[stop]
    return batches


def by_equal_length(lengths: Ints, max_tokens: int) -> list[Ints]:
    """Return the indices of the texts, in batches of at most `max_tokens`, or of one text, that need no padding."""
    batches: list[Ints] = []
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        batches += np.array_split(rows, math.ceil(len(rows) / max(max_tokens // length, 1)))
    return batches
