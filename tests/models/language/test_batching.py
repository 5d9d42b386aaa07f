from itertools import product

import numpy as np
import pytest

from fourfold.models.language.batching import by_length


def cost(batches, a_pass):
    return sum(a_pass + len(batch) * batch.max() for batch in batches)


@pytest.mark.parametrize("seed", range(20))
def test_every_text_is_asked_once_within_the_bound(seed):
    random = np.random.default_rng(seed)
    lengths, most = random.integers(1, 60, random.integers(1, 200)), random.integers(1, 300)
    batches = by_length(lengths, most, random.integers(0, 100))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= most for rows in batches)


@pytest.mark.parametrize("seed", range(20))
def test_no_other_cuts_cost_less(seed):
    random = np.random.default_rng(seed)
    lengths, a_pass = random.integers(1, 40, 8), random.integers(0, 60)
    every = [np.split(np.sort(lengths), np.flatnonzero(cuts) + 1) for cuts in product([0, 1], repeat=7)]
    found = [lengths[rows] for rows in by_length(lengths, 10_000, a_pass)]
    assert cost(found, a_pass) == min(cost(batches, a_pass) for batches in every)


def test_no_texts_make_no_batch():
    assert by_length(np.array([], np.int64), 100, 64) == []
