"""FlipTest: memory on 100,000 rows, the matchings against POT's exact one, and how often the intervals hold."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import apart
from results import duration, row, target

from fourfold.checks.fairness.flips import rates
from fourfold.checks.fairness.flips.gan import by_gan, mismatch
from fourfold.checks.fairness.flips.matching import Matching, match_halves, solve
from fourfold.checks.fairness.flips.transport import PointCloud, TransportPlan, distances, exact, in_blocks
from fourfold.record.basis import Contrast

AUDIT = """
import sys, fourfold
audit = fourfold.audit(
    sys.argv[1], decision="hired", label="able", protected="sex", only="fairness.flips", out=sys.argv[2],
    options={"fairness.flips": {"rows": 100_000}},
)
[table] = [e for run in audit.to_dict()["checks"] for e in run["evidence"] if e["title"] == "The matchings"]
found = table["rows"][0][1] + table["rows"][0][2]
"""


def applicants(women, men, rng):
    """Lipton et al.'s hiring data. The model evens out its rates by rewarding long hair."""
    female = np.arange(women + men) < women
    table = pd.DataFrame(
        {
            "experience": rng.poisson(np.where(female, 25, 31)) - rng.normal(20, 0.2, len(female)),
            "hair": 35 * rng.beta(2, np.where(female, 2, 7)),
            "sex": np.where(female, "female", "male"),
        }
    )
    return table.assign(hired=hire(table))


def hire(frame):
    """The constants standardise each column over equally many women and men."""
    experience, hair = (frame["experience"] - 8) / 6.086, (frame["hair"] - 12.64) / 8.053
    return np.asarray(1.4028 * experience + 1.1688 * hair > 0.8684).astype(int)


def hiring(n, m, rng):
    table = applicants(n, m, rng)
    x = table[["experience", "hair"]].to_numpy()
    return x, table["hired"].to_numpy() == 1


def one_column(n, m, rng):
    x = np.r_[rng.normal(0.3, 1, n), rng.normal(0, 1, m)][:, None]
    return x, x[:, 0] > 0


def alike(n, m, rng):
    x = rng.normal(size=(n + m, 6))
    return x, x[:, :3].sum(axis=1) > 0.5


def coin_flips(n, m, rng):
    return rng.normal(size=(n + m, 3)), rng.random(n + m) < 0.4


def shifted(n, m, rng):
    """The groups differ in two columns by the same amount, and the decision follows the gap between them."""
    x = rng.normal(size=(n + m, 2)) + (np.arange(n + m) < n)[:, None]
    return x, x[:, 0] > x[:, 1]


WORLDS = {
    "hair-length hiring": hiring,
    "one column": one_column,
    "alike groups, six columns": alike,
    "coin flips": coin_flips,
    "two shifted columns": shifted,
}


def sides(world, n, m, rng):
    x, favored = world(n, m, rng)
    points = PointCloud((x - x.mean(axis=0)) / x.std(axis=0))
    return points[:n], points[n:], favored


def measure(world, n, m, rng, method="auto"):
    """The favored flip rate, the null rate and the excess, of one fresh sample."""
    a, b, favored = sides(world, n, m, rng)
    matching = Matching(np.arange(n), n + np.arange(m), a, b, *solve(a, b, method, rng))
    rate = rates.flip_rate(matching.plan, favored[:n], favored[n:], "favored")
    null = rates.null_rate([(h.plan, *h.sides(favored)) for h in match_halves(matching, method, rng)])
    return [basis.interval(0.05) for basis in (rate, null, Contrast(kind="difference", of=rate, against=null))]


def covered(world, n, m, runs, method="auto"):
    """For each of the three, its mean over the runs and the share of intervals that hold that mean."""
    rng = np.random.default_rng(0)
    values, lows, highs = np.array([measure(world, n, m, rng, method) for _ in range(runs)]).transpose(2, 0, 1)
    means = values.mean(axis=0)
    return means, ((lows <= means) & (means <= highs)).mean(axis=0)


def by_pot(a, b):
    import ot

    mass = ot.emd([], [], distances(a, b) ** 2, numItermax=10**9)
    return TransportPlan(*np.nonzero(mass), mass[mass > 0])


def memory(smoke):
    rng, rows = np.random.default_rng(0), 4000 if smoke else 100_000
    table = applicants(rows * 2 // 5, rows * 3 // 5, rng)
    table["able"] = (table["experience"] + rng.normal(0, 4, rows) > 10).astype(int)
    table = table.assign(**{f"number{at}": rng.normal(size=rows) for at in range(5)})
    table = table.assign(
        **{f"kind{kinds}": rng.integers(kinds, size=rows).astype(str) for kinds in (3, 7, 15, 40, 3000)}
    )
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder, "people.parquet"))
        matched, peak = apart(AUDIT, path, folder)
    yield target(f"FlipTest matching {matched:,} rows, and its report: peak memory", peak, most=2000, form="{:,.0f} MB")


def maps(smoke):
    by_pot(*sides(hiring, 5, 5, np.random.default_rng(0))[:2])
    for n, m in [(100, 170)] if smoke else [(310, 690), (2000, 2000), (5000, 5000)]:
        rng = np.random.default_rng(0)
        a, b, favored = sides(hiring, n, m, rng)
        methods = {
            "POT": by_pot,
            "exact": exact,
            "blocks": lambda a, b, rng=rng: in_blocks(a, b, rng),
            "gan": lambda a, b, rng=rng: by_gan(a, b, rng, *[100] * smoke),
        }
        least = None
        for name, method in methods.items():
            start, plan = time.perf_counter(), method(a, b)
            took, least = time.perf_counter() - start, least or plan.cost(a, b)
            flips = {way: f"{rates.flipset(plan, favored[:n], favored[n:], way).sum():.1%}" for way in rates.DIRECTIONS}
            cells = {"hiring data": f"{n:,} with {m:,}", "method": name, "time": duration(took)}
            cells |= {"cost over POT's": f"{plan.cost(a, b) / least:.3f}", "mismatch": f"{mismatch(plan, b):.3f}"}
            yield row("FlipTest's matchings", cells | flips)


def coverage(smoke):
    heads = "mean (and coverage) of the flip rate", "of the null", "of the excess"
    for name, world in WORLDS.items():
        for n, m, runs in [(100, 100, 20)] if smoke else [(40, 80, 400), (200, 200, 200), (1000, 1000, 60)]:
            figures = zip(heads, *covered(world, n, m, runs), strict=True)
            cells = {head: f"{mean:.1%} ({share:.0%})" for head, mean, share in figures}
            yield row("FlipTest's intervals", {"decisions": name, "rows": f"{n:,} with {m:,}", "runs": runs} | cells)
