"""Explaining a table's rows, and testing the explanations against the model."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import principal, reasons, scoring
from fourfold.checks.explainability.explainers import Explained, Explainer, ShapleyExplainer, lime_explainer
from fourfold.checks.explainability.metrics import faithfulness, monotonicity, removals
from fourfold.core.check import Options, Several
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Estimate
from fourfold.record.evidence import View
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import draw

Method = Literal["lime", "shapley"]
TERMS = {"lime": "LIME", "shapley": "Shapley values", "random": "random weights"}
_RANDOM_DRAWS, _LIME_SAMPLES, _RERUN = 16, 8, 120
_FURTHER, _FURTHER_BATCHES = 4, 24
_WIDE, _MIN_ROWS, _MIN_DRAWS = 40, 30, 2
_ORDERS_A_DRAW, _SHARPER = 4, 24


class TableOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many random rows to test the explainers on."""
    methods: Annotated[Several[Method], Field(min_length=1)] = ["lime", "shapley"]
    """Which explainers. Random weights are always measured beside them."""
    explain: Several[Annotated[int, Field(ge=1)]] = Field(default_factory=list)
    """Rows to explain in the report, counted from 1, in place of three random ones."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns that stay as they are in a nearby row with another outcome. Protected ones always do."""
    samples: Annotated[int, Field(ge=100)] = 5000
    """How many perturbed rows LIME learns from."""
    features: Annotated[int, Field(ge=1)] = 10
    """How many features a LIME explanation keeps."""
    draws: Annotated[int, Field(ge=1)] = 16
    """How many other rows a removed feature is drawn from. Sampled Shapley values walk four orders for each."""


def run(job: Job, options: TableOptions) -> Result:
    bench, result = job.bench, Result(job.check)
    asked, fixed = reasons.requested(job, options.explain), bench.space.protected.copy()
    fixed[[bench.space.find(name, f"{job.check}.immutable") for name in options.immutable]] = True
    # A stream for each part, so that leaving out an explainer or asking for a row changes nothing else.
    rng, showing, *streams = job.rng.spawn(4)
    rngs = dict(zip(("lime", "shapley"), streams, strict=True))
    count, draws = _budget(result, len(fixed), options)
    rows = bench.examples[draw(len(bench.examples), count, rng)]
    explainers: dict[str, Explainer] = {
        method: lime_explainer(job, options.samples, options.features)
        if method == "lime"
        else ShapleyExplainer(job, _ORDERS_A_DRAW * draws, rngs[method])
        for method in sorted(set(options.methods))
    }
    if len(fixed) == 1:
        return _one_input(job, result, explainers, bench.examples[asked] if len(asked) else rows[:1], fixed, showing)
    advance = job.progress(3 * len(explainers) + 2)
    explained: dict[str, Explained] = {}
    for method, explainer in explainers.items():
        # With one sample for all of LIME's rows, every figure would be one draw of luck, however many rows it had.
        first = lime_explainer(job, options.samples, options.features, _LIME_SAMPLES) if method == "lime" else explainer
        explained[method] = first(rows, rngs[method])
        advance(1)
        _add_own(result, method, explained[method])
        _add_stability(result, method, explainer, rows, explained[method], rngs[method])
        advance(1)
    result.notes.append(
        f"{len(rows):,} random rows were explained. A feature is removed by drawing it from other rows."
    )
    removed = _Removed.of(job, rows, draws, rng)
    advance(1)
    best = _test(job, result, rows, removed, explainers, explained, draws, rng, advance)
    principal.measure(job, result, rows, removed.without, job.rng)
    result.notes += [own.note for own in explained.values() if own.note]

    ranked = sorted(explainers, key=lambda method: method != best)
    shown = bench.examples[asked] if len(asked) else rows[reasons.samples(rows, showing)]
    if isinstance(sampler := explainers.get("shapley"), ShapleyExplainer):
        # Noise averages out over many rows, but not for the few that a person reads.
        sampler.sharpen(_SHARPER // len(shown))
    told = {method: explainers[method](shown, showing) for method in ranked}
    result.notes += [f"For the rows shown, {own.note}" for m, own in told.items() if own.exact != explained[m].exact]
    leading, rest = ["faithfulness", "faithfulness_gain", "stability", "fit"], ["monotonicity", "sampling_error"]
    result.evidence.append(
        View(title="The four principal reasons", style="table", metrics=["reason_coverage", "reason_stability"])
    )
    result.evidence.append(View(title="The explainers against random weights", style="table", metrics=leading))
    result.evidence += reasons.overview(job, explained[best], TERMS[best])
    reasons.show(job, result, shown, {TERMS[m]: own for m, own in told.items()}, fixed, len(asked) or 1, showing)
    result.evidence.append(View(title="Further measures", style="table", metrics=rest, fold="All figures"))
    return result


def _one_input(
    job: Job, result: Result, explainers: dict[str, Explainer], shown: Examples, fixed: Mask, rng: np.random.Generator
) -> Result:
    """The metrics compare features with each other, so with one there are rows to show and nothing to measure."""
    result.notes.append(
        "The model has one input, which is the whole explanation of every answer. Explainers are tested on how they "
        "rank inputs, so there is nothing to measure or to judge."
    )
    told = {TERMS[method]: explainer(shown, rng) for method, explainer in explainers.items()}
    reasons.show(job, result, shown, told, fixed, len(shown), rng)
    return result


def _budget(result: Result, width: int, options: TableOptions) -> tuple[int, int]:
    """Rows, and draws for each. The work for a row grows with the square of the width, so wide tables get fewer."""
    rows = min(options.rows, max(options.rows * _WIDE // width, _MIN_ROWS))
    draws = min(options.draws, max(options.draws * _WIDE // width, _MIN_DRAWS))
    if (rows, draws) != (options.rows, options.draws):
        result.notes.append(
            f"With {width:,} features, at most {rows:,} rows are explained, with {draws} draws each; "
            f"raise {result.check}.rows and .draws for more."
        )
    return rows, draws


def _add_own(result: Result, method: str, explained: Explained) -> None:
    """What an explainer says of its own error."""
    if explained.fits is not None:
        scoring.add_mean(result, "fit", method, explained.fits, (0, 1), explained.batches)
    if explained.errors is not None:
        sizes = np.abs(explained.weights).sum(axis=1)
        relative = explained.errors.sum(axis=1) / np.where(sizes > 0, sizes, np.nan)
        scoring.add_mean(result, "sampling_error", method, relative, (0, None))


def _add_stability(
    result: Result, method: str, explainer: Explainer, rows: Examples, first: Explained, rng: np.random.Generator
) -> None:
    if first.exact:
        same = np.array([scoring.agreement(weights, weights) for weights in first.weights])
        basis = scoring.mean(same) if np.isnan(same).all() else Estimate(estimate=1, below=0, above=0)
        scoring.add(result, "stability", method, same, basis, "Exact values do not depend on the random state.")
        return
    places = rng.permutation(len(rows))[:_RERUN]
    again = explainer(rows[places], rng).weights
    same = np.array([scoring.agreement(*pair) for pair in zip(first.weights[places], again, strict=True)])
    batches = None if first.batches is None else first.batches[places]
    scoring.add(result, "stability", method, same, scoring.mean(same, (0, 1), batches))


class _Removed(NamedTuple):
    """Some rows' answers with each feature removed, and what their explanations are set against."""

    without: Floats
    donors: Ints
    noise: Floats

    @classmethod
    def of(cls, job: Job, rows: Examples, draws: int, rng: np.random.Generator) -> "_Removed":
        x, decisions = job.bench.examples.x, rows.answers.decisions.tolist()
        noise, donors = rng.normal(size=(_RANDOM_DRAWS, *rows.x.shape)), rng.integers(len(x), size=(len(rows), draws))
        ended = job.engine.run(removals(rows.x[at], decisions[at], x[donors[at]]) for at in range(len(rows)))
        return cls(np.array([end.result for end in ended]), donors, noise)

    def faithful(self, weights: Floats) -> Floats:
        return faithfulness(weights, self.without)

    def chance(self) -> Floats:
        return np.asarray(np.mean([self.faithful(own) for own in self.noise], axis=0))


def _further(
    job: Job, result: Result, rows: Examples, explainer: Explainer, draws: int, rng: np.random.Generator
) -> list[Floats]:
    """An explainer's gains on other rows, in batches that each have their own luck."""
    everyone, gains = job.bench.examples, []
    others = rng.permutation(np.flatnonzero(~np.isin(everyone.numbers, rows.numbers)))[: _FURTHER * len(rows)]
    for places in np.array_split(others, min(_FURTHER_BATCHES, len(others))) if len(others) else ():
        removed = _Removed.of(job, everyone[places], draws, rng)
        gains.append(removed.faithful(explainer(everyone[places], rng).weights) - removed.chance())
    if gains:
        result.notes.append(f"The best gain seemed slight, so it was measured on {len(others):,} more rows.")
    return gains


def _test(
    job: Job,
    result: Result,
    rows: Examples,
    removed: _Removed,
    explainers: dict[str, Explainer],
    explained: dict[str, Explained],
    draws: int,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> str:
    """Faithfulness and monotonicity, beside those of random weights. Returns the best explainer."""
    x = job.bench.examples.x
    decisions = rows.answers.decisions.tolist()
    scores = {method: removed.faithful(own.weights) for method, own in explained.items()}
    batches = {method: own.batches for method, own in explained.items() if own.batches is not None}

    def further(method: str) -> list[Floats]:
        return _further(job, result, rows, explainers[method], draws, rng)

    best = scoring.add_gains(result, "faithfulness", scores, removed.chance(), rng, TERMS, batches, further)
    for method, own in scores.items():
        values = [None if np.isnan(value) else round(value, 5) for value in own.tolist()]
        result.outcomes.append(
            RowOutcomes(metric="faithfulness", params={"method": method}, rows=rows.numbers.tolist(), values=values)
        )
    ranked = {method: own.weights for method, own in explained.items()} | {"random": removed.noise[0]}
    for method, weights in ranked.items():
        tests = (monotonicity(rows.x[at], decisions[at], weights[at], x[removed.donors[at]]) for at in range(len(rows)))
        scoring.add_share(result, "monotonicity", method, np.array([end.result for end in job.engine.run(tests)]))
        advance(1)
    return best
