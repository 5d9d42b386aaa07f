"""Sharing the effort's allowance among the attacks, and running them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.image.methods import METHODS, Name, price
from fourfold.checks.robustness.image.search import EpsilonSearch
from fourfold.checks.robustness.robust_accuracy import Tried
from fourfold.checks.robustness.sweep import Swept, worst_case
from fourfold.core.job import ALLOWANCE, Job
from fourfold.stats.arrays import Ints, Mask

_LEAST_ROWS, _LEAST_QUERIES, _LEAST_COMPARED = 8, 50, 5
_FAIR_QUERIES = 300
_CHEAP = 15
"""About the passes that noise, FGSM and the confirmations take for an image."""
_SLACK = 1.5
"""On its own an attack also pays for its successes, and may fail at more than one budget."""


@dataclass(frozen=True)
class Plan:
    rows: int
    steps: int
    queries: int
    prices: Mapping[Name, int]
    everywhere: Sequence[Name]
    """The attacks that try every image, whatever that costs."""
    passes: float
    """What the whole check may spend before the other attacks hold back."""
    starved: bool
    """The allowance left Square too few queries for a fair try."""


class Outcome(NamedTuple):
    tried: dict[str, Tried]
    """The attacks that had a random sample of the images to themselves, and so have a figure of their own."""
    followed: dict[Name, int]
    """How many images each was given because they had withstood the cheaper ones."""
    worst: Swept


def plan(job: Job, names: Sequence[Name], rows: int, steps: int, queries: int) -> Plan:
    cost, classes = job.bench.model.adapter.cost, len(job.bench.model.target.classes)
    named, guided = "methods" in job.given, any(METHODS[name].needs == "gradients" for name in names)
    allowed = job.afford(queries, _LEAST_ROWS, _LEAST_QUERIES, "queries")
    prices = {name: price(name, steps, allowed, classes) for name in names}
    everywhere = [name for name in names if named or not guided or not METHODS[name].costly]
    # On an ordinary network most images fall to PGD long before its last step.
    each = sum(prices[name] for name in everywhere) if named or not guided else _CHEAP + steps
    rows = min(job.afford(rows, each, _LEAST_ROWS), len(job.bench.examples))
    passes = math.inf if cost is None else max(ALLOWANCE[job.effort] / cost, rows * each)
    return Plan(rows, steps, allowed, prices, everywhere, passes, allowed < min(queries, _FAIR_QUERIES))


def run_plan(job: Job, plan: Plan, siege: EpsilonSearch, right: Mask, order: Ints, headline: int) -> Outcome:
    """`order` is a random rank for each sampled image, and `right` marks those that the siege holds."""
    tried: dict[str, Tried] = {}
    followed: dict[Name, int] = {}
    sweeps, count = [], len(siege.images)
    advance = job.progress(count * sum(plan.prices.values()))

    def run(name: Name, places: Ints, only_left: bool) -> Swept:
        length = plan.steps if METHODS[name].needs == "gradients" else plan.queries
        swept = siege.sweep(job, name, length, places, only_left, lambda done: advance(done * plan.prices[name]))
        # Noise, and a search cut this short, can break an image; its surviving them shows nothing.
        weak = name == "noise" or (name == "square" and plan.starved)
        untested = np.zeros_like(swept.undecided) if swept.untested is None else swept.untested
        unchanged = np.arange(len(siege.epsilons))[:, None] < siege.first
        sweeps.append(replace(swept, untested=(untested | weak) & ~unchanged))
        for at, found in swept.breaks.items():
            untested[found.level :, at] = False
        return replace(swept, undecided=swept.undecided | untested)

    for done, (name, each) in enumerate(plan.prices.items()):
        until = siege.oracle.passes + (plan.passes - siege.oracle.passes) / (len(plan.prices) - done)
        among, left = np.ones(len(right), bool), np.zeros(0, np.int64)
        if name not in plan.everywhere and siege.oracle.passes + _SLACK * each * count > until:
            # First those that still stand at the budget that is scored.
            left = np.lexsort((order[right], siege.fell <= headline))
            left = left[siege.fell[left] > siege.first][: max(int((until - siege.oracle.passes) / each), 0)]
            run(name, left, only_left=True)
            followed[name] = len(left)
            room = min(int((until - siege.oracle.passes) / (_SLACK * each)), count - len(left))
            among = order < (room if room >= _LEAST_COMPARED else 0)
        if among.any():
            tried[name] = Tried(METHODS[name].words, run(name, np.flatnonzero(among[right]), False), among)
        advance(each * (count - len(left) - int(among[right].sum())))
    return Outcome(tried, followed, worst_case(sweeps))
