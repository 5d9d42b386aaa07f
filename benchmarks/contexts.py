"""FairTest's micro-benchmark: time against a bare count, the contexts found, and false alarms."""

import numpy as np
import polars as pl
from harness import done, timed
from results import race, row, target

import fourfold

STATES = [f"S{number:02}" for number in range(50)]
RACES = {"White": 0.6, "Hispanic": 0.17, "Black": 0.13, "Asian": 0.06, "Other": 0.04}
PLANTED, ROWS, RUNS = 10, 1_000_000, 100
ROLES = {"decision": "output", "protected": "income"}


def users(rows, size, gap, seed):
    """Coin-flip outputs, but for ten state and race contexts of `size` people whose income groups are `gap` apart."""
    rng = np.random.default_rng([seed, size, round(1000 * gap)])
    shares = np.outer(rng.dirichlet(np.full(len(STATES), 2)), list(RACES.values())).ravel()
    planted = rng.choice(len(shares), PLANTED, replace=False)
    shares[planted] = 0
    others = rng.choice(len(shares), rows - PLANTED * size, p=shares / shares.sum())
    cell = rng.permutation(np.concatenate([others, np.repeat(planted, size)]))
    rich = rng.integers(2, size=rows)
    table = {
        "state": pl.Series(STATES).gather(cell // len(RACES)),
        "race": pl.Series(list(RACES)).gather(cell % len(RACES)),
        "gender": pl.Series(["Female", "Male"]).gather(rng.integers(2, size=rows)),
        "income": pl.Series(["low", "high"]).gather(rich),
        "output": (rng.random(rows) < 0.5 + np.isin(cell, planted) * gap * (rich - 0.5)).astype(np.int64),
    }
    contexts = [{"state": STATES[own // len(RACES)], "race": list(RACES)[own % len(RACES)]} for own in planted]
    return pl.DataFrame(table), contexts


def ours(table):
    return fourfold.audit(table, only="fairness.contexts", **ROLES)


def bare(table):
    return table.lazy().group_by(table.columns).len().collect(engine="streaming")


def discoveries(rows, size, gap, seed):
    """How many planted contexts were confirmed exactly, and whether one was that holds no planted person."""
    table, planted = users(rows, size, gap, seed)
    findings = [f for f in ours(table).to_dict()["findings"] if f["metric"] == "association"]
    found = [dict(part.split(" = ") for part in f["params"]["context"].split(", ")) for f in findings]
    overlaps = [any(all(own.get(name, p[name]) == p[name] for name in p) for p in planted) for own in found]
    return sum(context in found for context in planted), not all(overlaps) or bool(found and not gap)


def fair_audit(rows, seed, only="fairness", gap=0.0):
    """A rule that follows eight columns, none related to sex or race. `gap` lifts men's rate everywhere."""
    rng = np.random.default_rng([seed, rows])
    numbers, codes = rng.normal(size=(4, rows)), rng.integers([[3], [5], [8], [20]], size=(4, rows))
    male, merit = rng.random(rows) < 0.6, 1 / (1 + np.exp(-numbers[0] - numbers[1] * (codes[0] - 1)))
    table = {f"x{at}": own for at, own in enumerate(numbers)} | {
        f"c{at}": own.astype(str) for at, own in enumerate(codes)
    }
    table |= {
        "sex": np.where(male, "male", "female"),
        "race": rng.choice(list(RACES), rows, p=list(RACES.values())),
        "truth": rng.random(rows) < merit,
        "approved": rng.random(rows) < 0.1 + 0.8 * merit + gap * male,
    }
    return fourfold.audit(pl.DataFrame(table), label="truth", decision="approved", protected=["sex", "race"], only=only)


def run(smoke):
    table, _ = users(20_000 if smoke else ROWS, 500, 0.3, 0)
    own = timed(lambda: ours(table), 9)
    done(own.result, "fairness.contexts")
    yield from race("Hidden subgroups in 1M rows", own, "a bare count", timed(lambda: bare(table), 9), within=10)


def rates(size, gap, smoke):
    """The share of planted contexts that are confirmed, and of runs with a false discovery."""
    runs = [
        discoveries(PLANTED * size + 10_000 if smoke else ROWS, size, gap, seed) for seed in range(1 if smoke else RUNS)
    ]
    return np.mean(runs, axis=0) / (PLANTED, 1)


def found(smoke):
    confirmed, false = rates(500, 0.3, smoke)
    yield target(f"Planted subgroups confirmed, in {RUNS} runs", confirmed, least=0.9, form="{:.1%}")
    yield target("Those runs with a false discovery", false, most=0.05, form="{:.1%}")


def power(smoke):
    for size, gap in [(100, 0.3), (500, 0.2), (2000, 0.2), (2000, 0.1), (10_000, 0.05), (500, 0)]:
        confirmed, false = rates(size, gap, smoke)
        cells = {"people in a context": f"{size:,}", "gap": f"{100 * gap:.0f} points", "confirmed": f"{confirmed:.1%}"}
        yield row("Planted subgroups", cells | {"runs with a false discovery": f"{false:.1%}"})
    for size in (1000,) if smoke else (1000, 16_000):
        audits = (fair_audit(size, seed).to_dict() for seed in range(1 if smoke else RUNS))
        said = [(any(f["metric"] == "association" for f in a["findings"]), a["verdict"] == "fail") for a in audits]
        shares = (f"{share:.1%}" for share in np.mean(said, axis=0))
        heads = "rows", "audits that confirm a context", "that fail the pillar"
        yield row("Subgroups under a fair rule", dict(zip(heads, [f"{size:,}", *shares], strict=True)))
