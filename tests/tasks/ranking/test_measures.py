import numpy as np
import pandas as pd
import pytest
from ranked_lists import audit, findings, interval, log, one
from scipy import stats
from sklearn.metrics import ndcg_score

from fourfold.tasks.ranking.estimators import ratio_within_queries
from fourfold.tasks.ranking.places import exposure, ndcg, places_by_rank, places_by_score, places_if_changed


def test_alternating_groups_have_the_published_exposure_ratio():
    table = pd.DataFrame({"vacancy": 1, "sex": ["M", "F", "M", "F"], "rank": [1, 2, 3, 4]})
    audited = audit(table, top=1, reference={"sex": "M"})
    assert one(audited, "exposure_ratio")["value"] == pytest.approx(0.7077, abs=5e-5)
    assert audited.verdict == "inconclusive"


def test_the_xing_searches_give_the_check_values(shared_data):
    [path] = shared_data.glob("*/xing/xing_rankings.csv.gz")
    audited = audit(path, query="query", top=10)

    def of_women(metric):
        [finding] = [each for each in findings(audited, metric) if each["group"] == {"sex": "f"}]
        return finding["value"], finding["low"], finding["high"]

    assert of_women("selection_rate_ratio") == pytest.approx((0.7663, 0.6155, 0.9541), abs=5e-5)
    assert of_women("exposure_ratio") == pytest.approx((0.9946, 0.9390, 1.0534), abs=5e-5)
    rates = {each["group"]["sex"]: each["value"] for each in findings(audited, "selection_rate")}
    assert rates["f"] / rates["m"] == pytest.approx(0.8367, abs=5e-5)
    assert "In the 55 queries that hold both, the top 10 went to" in audited.summary


def test_the_ratio_and_its_interval_follow_the_formula_query_by_query():
    table = log(30, shift=0.3)
    parts = []
    for _, rows in table.groupby("vacancy"):
        women, men = (rows["rank"][rows.sex == sex] <= 5 for sex in "FM")
        parts.append((women.sum() * len(men) / len(rows), men.sum() * len(women) / len(rows)))
    r, s = np.array(parts).T
    margin = stats.t.ppf(0.975, 29) * np.sqrt(30 / 29 * ((r / r.sum() - s / s.sum()) ** 2).sum())
    assert interval(audit(table)) == pytest.approx(r.sum() / s.sum() * np.exp([0, -margin, margin]))


@pytest.mark.parametrize("seed", range(5))
def test_ndcg_is_scikit_learns_with_ties_and_grades(seed):
    rng = np.random.default_rng(seed)
    scores, relevance = rng.integers(0, [[[6]], [[4]]], (2, 8, 12)).astype(float)
    order = rng.permutation(96)
    query = np.repeat(np.arange(8), 12)[order]
    values, by_chance = ndcg(query, places_by_score(query, scores.ravel()[order]), relevance.ravel()[order], "5")
    assert values.mean() == pytest.approx(ndcg_score(relevance, scores, k=5))
    assert by_chance.mean() == pytest.approx(ndcg_score(relevance, 0 * scores, k=5))


@pytest.mark.parametrize("ranks", [[1, 2, 2, 4], [1, 2, 2, 3], [1, 3, 3, 4], [1, 2.5, 2.5, 4]])
def test_ties_share_their_places_however_they_are_written(ranks):
    query = np.zeros(4, int)
    places = places_by_rank(query, np.array(ranks, float))
    assert places.selected("2").tolist() == [1, 0.5, 0.5, 0]
    shared = (1 / np.log2(3) + 1 / 2) / 2
    assert exposure(query, places) == pytest.approx([1, shared, shared, 1 / np.log2(5)])


def test_a_gap_stays_empty_and_a_blank_is_not_shown():
    query = np.array([0, 0, 0, 0, 0, 1, 1])
    places = places_by_rank(query, np.array([7, 1, 4, 4, np.nan, 2, 1]))
    assert places.first.tolist() == [7, 1, 4, 4, np.inf, 2, 1]
    assert places.selected("4").tolist() == [0, 1, 0.5, 0.5, 0, 1, 1]
    assert places.selected("50%").tolist() == [0, 1, 0.5, 0.5, 0, 0, 1]
    assert exposure(query, places)[[0, 4]] == pytest.approx([1 / 3, 0])


def test_a_changed_score_gets_the_place_that_sorting_again_would_give():
    rng = np.random.default_rng(0)
    query, scores, changed = rng.integers(0, [[3], [6], [6]], (3, 40))
    places = places_if_changed(query, scores.astype(float), changed.astype(float))
    for row in range(40):
        again = places_by_score(query, np.where(np.arange(40) == row, changed, scores).astype(float))
        assert (places.first[row], places.tied[row]) == (again.first[row], again.tied[row])


def test_swapping_the_groups_inverts_the_ratio_and_its_interval():
    table = log(8, seed=3)
    credit, is_woman, query = (table["rank"] <= 5).to_numpy(float), (table.sex == "F").to_numpy(), table.vacancy.values
    forward, backward = (
        ratio_within_queries(credit, side, query).ratio.interval(0.05) for side in (is_woman, ~is_woman)
    )
    assert forward == pytest.approx((1 / backward.value, 1 / backward.high, 1 / backward.low))


def test_a_fair_ranker_passes_though_women_apply_to_longer_lists():
    crowded = log(500, seed=1, lengths=(50, 70), share=0.7)
    quiet = log(500, seed=2, lengths=(10, 20), share=0.3)
    audited = audit(pd.concat([crowded, quiet.assign(vacancy=quiet.vacancy + 500)]))
    pooled = {each["group"]["sex"]: each["value"] for each in findings(audited, "selection_rate")}
    assert pooled["F"] / pooled["M"] < 0.7
    assert audited.verdict == "pass"


@pytest.mark.parametrize("absent", ["F", "M"])
def test_a_group_that_never_reaches_the_top_fails_whichever_is_the_reference(absent):
    table = log(40, lengths=(30, 40))
    audited = audit(ranked_last(table, absent))
    assert audited.verdict == "fail"
    assert (one(audited)["group"], one(audited)["value"]) == ({"sex": absent}, 0)


def ranked_last(table, sex):
    scores = table.score - 100 * (table.sex == sex)
    return table.assign(rank=scores.groupby(table.vacancy).rank(ascending=False))


def test_the_same_few_candidates_in_every_query_widen_the_interval():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"candidate_id": range(60), "sex": ["F", "M"] * 30, "score": rng.normal(size=60)})
    table = pd.concat([people.sample(20, random_state=query).assign(vacancy=query) for query in range(300)])
    (value, low, high), (same, narrow_low, narrow_high) = (
        interval(audit(table, score="score", **options)) for options in ({}, {"person": "none"})
    )
    assert value == same and np.log(high / low) > 5 * np.log(narrow_high / narrow_low)
