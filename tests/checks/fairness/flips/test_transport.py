"""The matchings against independent solvers, and the intervals against simulation."""

import tracemalloc
from statistics import NormalDist

import numpy as np
import pytest
from flips import alike, coin_flips, covered, hiring, measure, one_column, sides
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fourfold.checks.fairness.flips import rates
from fourfold.checks.fairness.flips.gan import by_gan, mismatch
from fourfold.checks.fairness.flips.transport import (
    PointCloud,
    TransportPlan,
    distances,
    exact,
    in_blocks,
    paired_distances,
)


def mixed(rows, rng, shift=0.0):
    return PointCloud(rng.normal(shift, 1, (rows, 2)).round(1), rng.integers(3, size=(rows, 2)).astype(float))


def flips(plan, favored, n):
    return [rates.flipset(plan, favored[:n], favored[n:], way).sum() for way in rates.DIRECTIONS]


def test_a_different_category_is_one_unit_away():
    rng = np.random.default_rng(0)
    a, b = mixed(30, rng), mixed(30, rng)
    dense = [np.hstack([p.numbers, np.eye(3)[p.codes.astype(int)].reshape(30, 6) / 2]) for p in (a, b)]
    assert distances(a, b) == pytest.approx(cdist(*dense, "cityblock"))
    assert paired_distances(a, b) == pytest.approx(np.diag(distances(a, b)))


@pytest.mark.parametrize(("n", "m"), [(1, 7), (9, 9), (8, 24), (24, 8), (2, 3), (21, 35), (60, 45), (7, 700)])
def test_exact_equals_an_assignment_between_copies(n, m):
    rng = np.random.default_rng(n)
    a, b, size = mixed(n, rng, 0.7), mixed(m, rng), np.lcm(n, m)
    costs = (distances(a, b) ** 2)[np.ix_(np.arange(size) % n, np.arange(size) % m)]
    plan = exact(a, b)
    assert plan.cost(a, b) == pytest.approx(costs[linear_sum_assignment(costs)].mean())
    assert np.bincount(plan.source, plan.mass) == pytest.approx(1 / n)
    assert np.bincount(plan.target, plan.mass) == pytest.approx(1 / m)


def test_on_a_line_unequal_groups_are_matched_by_quantile():
    rng = np.random.default_rng(0)
    a, b, _ = sides(one_column, 211, 307, rng)
    quantiles = np.sort(a.numbers[:, 0]).repeat(307) - np.sort(b.numbers[:, 0]).repeat(211)
    assert exact(a, b).cost(a, b) == pytest.approx(np.mean(quantiles**2), rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_flipsets_differ_by_the_gap_in_rates(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(20, 90, 2)
    a, b, favored = sides(coin_flips, n, m, rng)
    plan, gap = exact(a, b), favored[:n].mean() - favored[n:].mean()
    assert np.subtract(*flips(plan, favored, n)) == pytest.approx(gap)
    assert rates.net_rate(plan, favored[:n], favored[n:]).interval(0.05).value == pytest.approx(gap)


@pytest.mark.parametrize(("world", "slack"), [(hiring, 1.01), (alike, 1.12)])
def test_blocks_come_near_the_exact_map(world, slack):
    rng = np.random.default_rng(0)
    a, b, favored = sides(world, 800, 800, rng)
    best, near = exact(a, b), in_blocks(a, b, rng)
    assert sorted(near.source) == sorted(near.target) == list(range(800))
    assert 1 - 1e-9 <= near.cost(a, b) / best.cost(a, b) < slack
    assert flips(near, favored, 800) == pytest.approx(flips(best, favored, 800), abs=0.03)


def test_blocks_use_every_row_of_unequal_groups_in_little_memory():
    rng = np.random.default_rng(0)
    a, b, _ = sides(alike, 4000, 7001, rng)
    tracemalloc.start()
    plan = in_blocks(a, b, rng, sweeps=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.bincount(plan.source, plan.mass) == pytest.approx(1 / 4000) and len(set(plan.target)) == 7001
    assert peak < 8 * 4000 * 7001 / 20


def test_the_gan_learns_a_map_that_is_known():
    torch = pytest.importorskip("torch")
    rng, state = np.random.default_rng(0), torch.get_rng_state()
    x = np.r_[rng.normal([-1, 0], 1, (500, 2)), rng.normal(0, 1, (500, 2))]
    a, b, favored = PointCloud(x[:500]), PointCloud(x[500:]), x[:, 0] > 0
    best, learnt = exact(a, b), by_gan(a, b, rng, steps=400)
    assert learnt.cost(a, b) == pytest.approx(best.cost(a, b), rel=0.25)
    assert flips(learnt, favored, 500) == pytest.approx(flips(best, favored, 500), abs=0.06)
    unlearnt = TransportPlan(np.arange(500), distances(a, b).argmin(axis=1), learnt.mass)
    assert mismatch(best, b) < 1e-9 and mismatch(learnt, b) < 0.12 and mismatch(unlearnt, b) > 0.3
    assert torch.equal(state, torch.get_rng_state())
    _, low, high = rates.flip_rate(unlearnt, favored[:500], favored[500:], "disfavored", best).interval(0.05)
    assert low < flips(unlearnt, favored, 500)[1] < flips(best, favored, 500)[1] < high


@pytest.mark.parametrize("world", [hiring, alike, coin_flips])
def test_intervals_hold_their_mean(world):
    assert covered(world, 60, 60, 150)[1].min() >= 0.93


def test_intervals_hold_a_closed_form_without_being_idle():
    rng, truth = np.random.default_rng(0), NormalDist().cdf(0.3) - 0.5
    _, lows, highs = np.array([measure(one_column, 120, 120, rng)[0] for _ in range(200)]).T
    assert 0.92 <= np.mean((lows <= truth) & (truth <= highs)) < 0.995


@pytest.mark.parametrize(("n", "m"), [(60, 60), (25, 150)])
def test_alike_groups_flip_but_not_beyond_chance(n, m):
    rng = np.random.default_rng(0)
    found = np.array([measure(alike, n, m, rng) for _ in range(60)])
    assert found[:, 0, 0].mean() > 0.08 and np.mean(found[:, 2, 1] > 0) <= 0.05
