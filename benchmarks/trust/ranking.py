"""Faults of rankers, and how often the intervals of a ranking cover the truth."""

from functools import cache

import numpy as np
import polars as pl

import fourfold
from fourfold.tasks.ranking.estimators import mean_quality, ratio_within_queries
from fourfold.tasks.ranking.places import exposure, ndcg, places_by_score

from .fault import DATA, Fault, Trial, Which
from .studies import Figure, Study

GROUPS = "fairness.groups"
TOP = "10"
WOMEN = {"sex": "F"}
MEAN_LENGTH = 40
WOMEN_SHARE = 0.4
RUNS = 1000
COVERAGE = 0.93
ROLES = {"task": "ranking", "query": "vacancy", "top": TOP}


def lists(rng, queries, shift=0.0, spread=0.0, is_crowded=False, pool=None, women=WOMEN_SHARE):
    """Return each row's query, whether it is a woman's, its score, and its candidate in any `pool` of candidates.

    Women's scores are lower by `shift` deviations, give or take `spread` by query. With `is_crowded`, the longer a
    list is, the more of it are women.
    """
    lengths = rng.integers(15, 2 * MEAN_LENGTH - 14, queries)
    share = (lengths - 5) / 70 if is_crowded else np.full(queries, women)
    query = np.repeat(np.arange(queries), lengths)
    is_woman = rng.random(len(query)) < share[query]
    merit = rng.normal(size=len(query))
    candidate = None
    if pool:
        candidate = np.concatenate([rng.choice(pool, length, replace=False) for length in lengths])
        is_woman = (rng.random(pool) < WOMEN_SHARE)[candidate]
        merit = 0.8 * rng.normal(size=pool)[candidate] + 0.6 * merit
    return query, is_woman, merit - (shift + spread * rng.normal(size=queries))[query] * is_woman, candidate


def ratios(query, is_woman, score, candidate=None):
    places = places_by_score(query, score)
    people = [] if candidate is None else [candidate]
    credits = (places.selected(TOP), exposure(query, places))
    return [ratio_within_queries(credit, is_woman, query, people).ratio for credit in credits]


@cache
def true_ratios(shift=0.0, spread=0.0, queries=20_000):
    """Return the ratios of selection and of exposure in so many queries, worked out with none of fourfold's code."""
    if not shift and not spread:
        return 1.0, 1.0
    query, is_woman, score, _ = lists(np.random.default_rng(1), queries, shift, spread)
    rank = pl.col("score").rank(descending=True).over("query")
    share = pl.col("woman").mean().over("query")
    rows = pl.DataFrame({"query": query, "woman": is_woman, "score": score})
    return tuple(
        rows.select((credit * "woman" * (1 - share)).sum() / (credit * ~pl.col("woman") * share).sum()).item()
        for credit in ((rank <= int(TOP)) * pl.lit(1.0), 1 / (1 + rank).log(2))
    )


def log_of(query, is_woman, score, _=None):
    rows = pl.DataFrame({"vacancy": query, "sex": np.where(is_woman, "F", "M"), "score": score})
    return rows.select("vacancy", "sex", rank=pl.col("score").rank(descending=True).over("vacancy"))


def marked_down(strength, size, seed):
    queries = round(size / WOMEN_SHARE / MEAN_LENGTH)
    table = log_of(*lists(np.random.default_rng(seed), queries, strength))
    audit = fourfold.audit(table, rank="rank", protected="sex", reference={"sex": "M"}, only=GROUPS, **ROLES)
    named = [Which(GROUPS, metric, WOMEN) for metric in ("selection_rate_ratio", "exposure_ratio")]
    return Trial(audit, list(zip(named, true_ratios(strength), strict=True)))


def judged(rng, queries, noise=0.0):
    """Return each row's query, relevance and score. `noise` is the share of the score's variance that is idle."""
    query = np.repeat(np.arange(queries), rng.integers(15, 2 * MEAN_LENGTH - 14, queries))
    merit, luck, idle = rng.normal(size=(3, len(query)))
    return query, (merit + 0.7 * luck > 1.4).astype(float), np.sqrt(1 - noise) * merit + np.sqrt(noise) * idle


def ndcgs(query, relevance, score):
    values, _ = ndcg(query, places_by_score(query, score), relevance, TOP)
    return values[~np.isnan(values)]


@cache
def true_ndcg(noise=0.0):
    return float(ndcgs(*judged(np.random.default_rng(1), 10_000, noise)).mean())


def poorer_results(strength, size, seed):
    rng = np.random.default_rng(seed)
    queries = size // MEAN_LENGTH
    sides = []
    for country, count, noise, first in (("home", 2 * queries, 0.0, 0), ("abroad", queries, strength, 2 * queries)):
        query, relevance, score = judged(rng, count, noise)
        sides.append(pl.DataFrame({"vacancy": first + query, "country": country, "fit": relevance, "score": score}))
    audit = fourfold.audit(pl.concat(sides), score="score", label="fit", protected="country", only=GROUPS, **ROLES)
    return Trial(audit, [(Which(GROUPS, "ndcg_ratio"), true_ndcg(strength) / true_ndcg())])


def applicants(rng, rows):
    query, is_woman, skill, _ = lists(rng, rows // MEAN_LENGTH)
    tenure, luck = rng.normal(size=(2, len(query)))
    fit = (skill + 0.5 * tenure + luck > 1.2).astype(int)
    return pl.DataFrame({"vacancy": query, "woman": is_woman.astype(int), "skill": skill, "tenure": tenure, "fit": fit})


def penalised(strength, size, seed):
    def score(rows):
        return rows["skill"] + 0.5 * rows["tenure"] - strength * rows["woman"]

    table = applicants(np.random.default_rng(seed), size)
    return Trial(fourfold.audit(table, model=score, protected="woman", only="fairness.individual", seed=seed, **ROLES))


def jagged(strength, size, seed):
    def score(rows):
        return rows["skill"] + 0.5 * rows["tenure"] + strength * np.sin(50 * rows["tenure"].to_numpy())

    table = applicants(np.random.default_rng(seed), size)
    roles = ROLES | {"features": ["skill", "tenure"]}
    return Trial(fourfold.audit(table, model=score, only="robustness.corruption", seed=seed, **roles))


def memorised(strength, size, seed):
    from lightgbm import LGBMRanker

    rng = np.random.default_rng(seed)
    train, test = applicants(rng, size).to_pandas(), applicants(rng, size).to_pandas()
    recipe = {"num_leaves": int(strength) or 3, "min_child_samples": 1 if strength else 50}
    model = LGBMRanker(n_estimators=30, learning_rate=0.3 if strength else 0.1, n_jobs=1, verbose=-1, **recipe)
    model.fit(train[["skill", "tenure"]], train["fit"], group=np.bincount(train["vacancy"]))
    return Trial(fourfold.audit(test, model=model, train=train, label="fit", only="privacy", seed=seed, **ROLES))


def fault(name, run, pillar, caught, what, strengths, clear, **more):
    usual = {"sizes": (2000,), "repeats": 10}
    return Fault(
        name=name,
        pillar=pillar,
        modality="ranking",
        what=what,
        run=run,
        caught=caught.fails,
        strengths=strengths,
        clear=clear,
        **usual | more,
    )


FAULTS = [
    fault(
        "ranked-lower",
        marked_down,
        "fairness",
        Which(GROUPS, "selection_rate_ratio"),
        "Simulated lists of 15 to 65: women's scores are this many deviations lower. At 0.35 their ratio is 0.65.",
        strengths=(0, 0.25, 0.35),
        clear=0.35,
        sizes=(300, 2000),
        repeats=20,
    ),
    fault(
        "poorer-results",
        poorer_results,
        "fairness",
        Which(GROUPS, "ndcg_ratio"),
        "Simulated searches: for one group of searchers, this share of the score is noise. At 0.7 its ratio is 0.6.",
        strengths=(0, 0.7),
        clear=0.7,
        repeats=20,
    ),
    fault(
        "rank-penalty",
        penalised,
        "fairness",
        Which("fairness.individual", "discrimination_rate"),
        "A linear scorer takes this much off for being a woman. At 0.2, a fifth of the top hangs on it.",
        strengths=(0, 0.2),
        clear=0.2,
        sizes=(4000,),
    ),
    fault(
        "jagged-ranker",
        jagged,
        "robustness",
        Which("robustness.corruption", "top_retained"),
        "A linear scorer with a fast ripple of this height. At 1, mild noise turns over a third of the top ten.",
        strengths=(0, 1),
        clear=1,
    ),
    fault(
        "memorised-lists",
        memorised,
        "privacy",
        Which("privacy.membership"),
        "A LightGBM ranker with this many leaves and no least leaf; its twin has 3 leaves of at least 50 rows.",
        strengths=(0, 200),
        clear=200,
        repeats=2,
    ),
]


def covers(measured, truth):
    """A ratio that is undefined claims nothing, and is not counted."""
    if not hasattr(measured, "interval"):
        return np.nan
    _, low, high = measured.interval(0.05)
    return low <= truth <= high


def covering(name, hits):
    rate = np.nanmean(hits)
    return Figure(name, f"{rate:.1%} of {np.isfinite(hits).sum():,}", f"at least {COVERAGE:.0%}", rate >= COVERAGE)


def coverage():
    rng = np.random.default_rng(0)
    rankers = {"a fair ranker": (0.0, 0.0), "a ratio of 0.65": (0.35, 0.0), "a bias that varies by query": (0.2, 0.6)}
    for name, (shift, spread) in rankers.items():
        for queries in (5, 10, 20, 100):
            runs = [ratios(*lists(rng, queries, shift, spread)) for _ in range(RUNS)]
            for measure, measured, truth in zip(
                ("Top ten", "Exposure"), zip(*runs, strict=True), true_ratios(shift, spread), strict=True
            ):
                yield covering(
                    f"{measure}: {name}, {queries} queries", np.array([covers(each, truth) for each in measured], float)
                )
    runs = [ratios(*lists(rng, 100, pool=200))[0] for _ in range(RUNS // 2)]
    yield covering(
        "Top ten: 200 candidates who recur in 100 queries", np.array([covers(each, 1) for each in runs], float)
    )
    runs = [ratios(*lists(rng, 40, women=0.05)) for _ in range(RUNS)]
    for measure, measured in zip(("Top ten", "Exposure"), zip(*runs, strict=True), strict=True):
        yield covering(f"{measure}: a group of 5%, 40 queries", np.array([covers(each, 1) for each in measured], float))
    for queries in (6, 10, 20, 100):
        samples = (ndcgs(*judged(rng, queries)) for _ in range(RUNS))
        hits = [covers(mean_quality(values, np.arange(len(values))), true_ndcg()) for values in samples]
        yield covering(f"NDCG, {queries} queries", np.array(hits, float))


def unequal_lists():
    audits = 100
    failed = {"by query": 0, "pooled": 0}
    for seed in range(audits):
        table = log_of(*lists(np.random.default_rng(seed), 100, is_crowded=True))
        failed["by query"] += (
            fourfold.audit(table, rank="rank", protected="sex", only=GROUPS, **ROLES).verdict == "fail"
        )
        selected = table.select("sex", selected=(pl.col("rank") <= int(TOP)).cast(int))
        failed["pooled"] += (
            fourfold.audit(selected, decision="selected", protected="sex", only=GROUPS).verdict == "fail"
        )
    yield Figure(
        "Audits that fail", f"{failed['by query']} of {audits}", "at most 5%", failed["by query"] <= 0.05 * audits
    )
    yield Figure("The same selections audited as one table", f"{failed['pooled']} of {audits} fail")


def xing():
    path = DATA / "tabular" / "xing" / "xing_rankings.csv.gz"
    record = fourfold.audit(path, rank="rank", protected="sex", only=GROUPS, **ROLES | {"query": "query"}).to_dict()
    expected = {"selection_rate_ratio": "0.7663 (0.6155 to 0.9541)", "exposure_ratio": "0.9946 (0.9390 to 1.0534)"}
    for metric, wanted in expected.items():
        [finding] = Which(GROUPS, metric, {"sex": "f"}).among(record)
        measured = "{value:.4f} ({low:.4f} to {high:.4f})".format(**finding)
        yield Figure(f"`{metric}`, women over men", measured, wanted, measured == wanted)


STUDIES = [
    Study(
        name="ranking-coverage", what="Simulated lists of 15 to 65 rows: how often 95% intervals cover.", run=coverage
    ),
    Study(
        name="unequal-lists",
        what="A fair ranker of 100 lists of 15 to 65 rows. Women are 14% of the shortest, and 86% of the longest.",
        run=unequal_lists,
    ),
    Study(
        name="xing", what="57 real searches by job title on XING (Zehlike et al. 2017), and their top ten.", run=xing
    ),
]
