import numpy as np
import pytest
from sklearn.cluster import KMeans

from fourfold.checks.fairness.verify import chain


@pytest.mark.parametrize(("chance", "bound"), [(0.8796, 45_957), (0.5, 105_962)])
def test_the_sample_bound(chance, bound):
    assert chain.sample_bound(np.array([chance, 1 - chance, 0]), 5, 0.005, 0.05) == pytest.approx(bound, abs=1)


def traces(count, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=count)
    upper = rng.random(count) < np.array([0.2, 0.5, 0.7])[groups]
    return groups, upper, rng.random(count) < np.where(upper, 0.9, 0.1)


def test_reachability_solves_the_linear_system():
    groups, upper, favored = traces(500)
    learnt = chain.learn([groups, upper.astype(int), favored.astype(int)], [3, 2, 2])
    moves = np.zeros((8, 8))
    moves[:1, 1:4], moves[1:4, 4:6], moves[4:6, 6:] = map(learnt.transitions, range(3))
    solved = np.linalg.solve(np.eye(8) - moves, np.eye(8)[7])
    assert learnt.states == 8
    assert learnt.reach(1, (3, 1)) == pytest.approx(solved[1:4])
    assert learnt.reach(0, (3, 1)) == pytest.approx(favored.mean())


def test_the_stated_accuracy_holds():
    missed = 0
    for seed in range(100):
        groups, upper, _ = traces(3000, seed)
        learnt = chain.learn([groups, upper.astype(int)], [3, 2])
        epsilon = learnt.accuracy(0.05)
        assert 0.04 < epsilon < 0.06
        missed += np.abs(learnt.reach(1, (2, 1)) - [0.2, 0.5, 0.7]).max() > epsilon
    assert missed <= 5


def test_neuron_sensitivity_is_the_papers_sum():
    groups, upper, favored = traces(5000)
    learnt = chain.learn([groups, upper.astype(int), favored.astype(int)], [3, 2, 2])
    total = sum(
        learnt.reach(0, (2, i))[0] * learnt.reach(2, (3, 1))[i] * np.ptp(learnt.reach(1, (2, i))) for i in range(2)
    )
    value, low, high = chain.neuron_sensitivity(upper, groups, favored)
    assert value == pytest.approx(total)
    assert low < 0.5 * (0.1 + 0.8 * 1.4 / 3) < high


def test_feature_sensitivity_is_the_gap_that_remains():
    groups, upper, favored = traces(20_000)
    explained = chain.feature_sensitivity(upper, groups, favored)
    assert explained.low == 0
    assert explained.value < 0.03
    idle = chain.feature_sensitivity(np.arange(20_000) % 2 == 0, groups, favored)
    assert idle.low < 0.4 < idle.high


def test_two_means_agrees_with_scikit_learn():
    values = np.random.default_rng(0).normal([0, 0, 5], 1, (100, 3)).ravel()
    labels = KMeans(2, n_init=5, random_state=0).fit_predict(values[:, None])
    assert ((values > chain.two_means(values)) == (labels == labels[values.argmax()])).all()
    assert chain.two_means(np.array([1, 1, np.nan])) == np.inf
