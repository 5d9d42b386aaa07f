"""Logs as they are really kept give the clean log's result, a question, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from ranked_lists import audit, findings, interval, log, one, open_premises, ranked

import fourfold
from fourfold.tasks.ranking import reader

BIASED = log(80, shift=0.7)


@pytest.fixture(scope="module")
def clean():
    audited = audit(BIASED)
    assert audited.verdict == "fail" and not open_premises(audited)
    return interval(audited)


def shown(fill):
    return BIASED.assign(rank=BIASED["rank"].where(BIASED["rank"] <= 8, fill))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (BIASED.assign(rank=BIASED["rank"] - 1), {}),
        (BIASED.assign(rank=BIASED["rank"] - BIASED.vacancy % 3 // 2), {}),
        (BIASED.sample(frac=1, random_state=0), {}),
        (BIASED.assign(vacancy="job " + BIASED.vacancy.astype(str)), {}),
        (BIASED, {"score": "score"}),
        (BIASED, {"score": "rank", "score_order": "lower"}),
        (BIASED.assign(rank=100 - BIASED["rank"]), {"score_order": "higher"}),
        (BIASED.assign(vacancy=BIASED.vacancy % 8, day=BIASED.vacancy // 8), {"query": "vacancy,day"}),
        (BIASED.drop(columns="vacancy"), {"query": BIASED.vacancy.to_numpy(), "task": None}),
        *((shown(fill), {}) for fill in (np.nan, -1, 0, 999)),
        (BIASED.assign(rank=[f"#{rank:.0f}" if rank < 9 else "Not ranked" for rank in BIASED["rank"]]), {}),
        (BIASED.assign(page=(BIASED["rank"] - 1) // 4 + 1, rank=(BIASED["rank"] - 1) % 4), {}),
        (BIASED.assign(page=(BIASED["rank"] - 1) // 4 + 1), {}),
    ],
)
def test_another_way_to_write_the_log_gives_the_same_result(clean, table, options):
    audited = audit(table, **options)
    assert interval(audited) == pytest.approx(clean)
    assert audited.verdict == "fail" and not open_premises(audited)


@pytest.mark.parametrize(
    ("table", "options", "premise", "answer"),
    [
        (BIASED, {"score": "rank"}, "score_direction", "--score-order"),
        (BIASED.rename(columns={"rank": "x"}), {"score": "x"}, "score_direction", "--score-order"),
        (BIASED.assign(distance=-BIASED.score), {"score": "distance"}, "score_direction", "--score-order"),
        (ranked(BIASED.assign(score=-BIASED.score)), {"label": "relevant"}, "score_direction", "--score-order"),
        (BIASED.assign(vacancy=BIASED.vacancy % 8, run=BIASED.vacancy // 8), {}, "one_list", "--query vacancy,run"),
        (BIASED.assign(vacancy=BIASED.vacancy % 8), {}, "one_list", "--query vacancy,COLUMN"),
        (
            BIASED.assign(vacancy=BIASED.vacancy % 8, date=BIASED.vacancy // 8),
            {"score": "score"},
            "one_list",
            "--query vacancy,date",
        ),
        (BIASED[BIASED["rank"] <= 5], {"whole_lists": True}, "decides", "smaller --top"),
        (BIASED.assign(score=1.5), {"score": "score"}, "decides", "smaller --top"),
        (
            BIASED.assign(score=BIASED.score.where(BIASED["rank"] <= 6)),
            {"score": "score"},
            "missing_decisions",
            "--blank-decision last",
        ),
    ],
)
def test_a_log_that_can_be_read_two_ways_neither_passes_nor_fails(table, options, premise, answer):
    audited = audit(table, **options)
    assert audited.verdict == "inconclusive"
    assert answer in open_premises(audited)[premise]["answer"]


def test_blank_scores_are_last_or_left_out_as_the_user_says(clean):
    table = BIASED.assign(score=BIASED.score.where(BIASED["rank"] <= 12))
    assert interval(audit(table, score="score", blank_decision="last")) == pytest.approx(clean)
    skipped = audit(table, score="score", blank_decision="skip")
    assert interval(skipped) == pytest.approx(interval(audit(BIASED[BIASED["rank"] <= 12])))


def test_true_ties_are_no_reused_queries():
    audited = audit(ranked(BIASED.assign(score=BIASED.score.round()), "dense"))
    assert audited.verdict == "fail" and not open_premises(audited)


def test_a_sample_of_rows_keeps_its_places():
    sampled = BIASED.sample(frac=0.6, random_state=0)
    audited = audit(sampled)
    [women] = [each for each in findings(audited, "selection_rate") if each["group"] == {"sex": "F"}]
    assert women["value"] == pytest.approx((sampled["rank"][sampled.sex == "F"] <= 5).mean())
    assert "skips places" in audited.summary


def test_a_gap_cannot_hide_in_a_log_of_only_the_tops():
    whole = log(2500, shift=0.35, lengths=(40, 60))
    tops = whole[whole["rank"] <= 10]
    assert one(audit(whole))["high"] < 0.7
    assert one(audit(tops, whole_lists=True))["verdict"] == "pass"
    audited = audit(tops)
    assert audited.verdict == "inconclusive" and "whole_lists" in open_premises(audited)


@pytest.mark.parametrize("policy", ["default", "hiring"])
def test_lists_of_one_length_pass_only_once_they_are_known_to_be_whole(policy):
    table = log(600, lengths=(20, 21))
    audited = audit(table, policy=policy)
    assert audited.verdict == "inconclusive" and "whole_lists" in open_premises(audited)
    assert audit(table, policy=policy, whole_lists=True).verdict == "pass"


def test_a_limit_is_noticed_where_few_lists_reach_it_or_ties_pass_it():
    table = log(200)
    tied = ranked(table.assign(score=table.score.round(1)), "min")
    assert "whole_lists" not in open_premises(audit(table))
    for cut in (table[table["rank"] <= 38], tied[tied["rank"] <= 12]):
        assert "whole_lists" in open_premises(audit(cut))


def test_places_that_adverts_hold_in_every_list_are_gaps(clean):
    assert interval(audit(BIASED.assign(rank=BIASED["rank"] + 2), top=7)) == pytest.approx(clean)


def test_clicks_beside_impressions_do_not_fail_a_fair_ranker():
    table = log(200).assign(itemId=lambda table: table.index, seller_id=lambda table: table.index % 7)
    events = pd.concat([table, table[(table["rank"] <= 5) & (table.sex == "M")]])
    audited = audit(events, score="score")
    assert audited.verdict == "inconclusive" and "one_row_each" in open_premises(audited)
    assert not open_premises(audit(events, score="score", person="none"))
    assert not open_premises(audit(ranked(table.assign(score=table.score.round()), "min")))


def test_a_bias_in_the_first_places_alone_asks_how_many_count():
    table = log(800, lengths=(20, 30))
    table = ranked(table.assign(score=-table["rank"] + 10 * ((table["rank"] <= 10) & (table.sex == "M"))))
    assert audit(table, top=10).verdict == "pass"
    assert "top" in open_premises(audit(table, top=None))


def test_queries_of_one_group_add_nothing_and_alone_cannot_pass(clean):
    alone = log(40, seed=5).assign(sex=lambda table: np.where(table.vacancy % 4, "M", "F"))
    assert interval(audit(pd.concat([BIASED, alone.assign(vacancy=alone.vacancy + 100)]))) == pytest.approx(clean)
    audited = audit(alone)
    assert audited.verdict == "inconclusive" and "no query holds two groups" in one(audited, "ndcg_ratio")["note"]
    assert "never compete" in audited.summary
    assert audit(BIASED.assign(sex="M")).verdict == "inconclusive"


def test_searchers_who_get_worse_results_fail():
    table = log(300)
    is_abroad = table.vacancy % 3 == 0
    table["country"] = np.where(is_abroad, "abroad", "home")
    options = {"protected": "sex,country", "label": "relevant"}
    assert one(audit(table, **options), "ndcg_ratio")["verdict"] == "pass"
    shuffled = ranked(table.assign(score=table.score.where(~is_abroad, np.random.default_rng(0).random(len(table)))))
    audited = audit(shuffled.assign(relevant=shuffled.relevant.map({0: "no", 1: "Yes"})), **options)
    assert "The abroad group is worse off: NDCG is" in audited.summary


def test_where_the_top_is_a_bad_place_the_other_group_is_worse_off():
    assert "The group “sex = F” is worse off" in audit(BIASED).summary
    for audited in (
        audit(BIASED, favorable="bottom"),
        audit(BIASED.rename(columns={"relevant": "fraud"}), label="fraud"),
    ):
        assert audited.verdict == "fail" and "The group “sex = M” is worse off" in audited.summary


def test_a_reference_between_two_groups_hides_no_gap():
    table = log(1500)
    table["race"] = np.random.default_rng(0).choice(["low", "middle", "high"], len(table), p=[0.25, 0.5, 0.25])
    table = ranked(table.assign(score=table.score + table.race.map({"low": -0.12, "middle": 0, "high": 0.12})))
    for policy, metric in (("default", "selection_rate_ratio"), ("hiring", "four_fifths_ratio")):
        [failed] = [
            each
            for each in findings(audit(table, protected="race", policy=policy), metric)
            if each["verdict"] == "fail"
        ]
        assert (failed["group"], failed["reference"]) == ({"race": "low"}, {"race": "high"})


def test_hiring_names_who_is_worse_off_and_its_tables_say_that_they_pool_the_lists(cli):
    assert "The group “sex = F” is worse off" in audit(BIASED, policy="hiring", out="out").summary
    assert "pool all the lists" in cli("report", "out", "--format", "ll144", "--out", "-").out


def test_a_gap_in_one_job_family_fails_by_itself():
    fair = log(900, seed=1)
    table = pd.concat([BIASED.assign(family="sales"), fair.assign(family="other", vacancy=fair.vacancy + 100)])
    assert audit(table).verdict == "pass"
    assert "failing, sales; passing, other" in audit(table, by="family").summary


def test_a_long_log_is_sampled_by_whole_queries(monkeypatch):
    monkeypatch.setitem(reader.MAX_LOGGED, "standard", 1000)
    rates = findings(audit(log(100, lengths=(20, 21))), "selection_rate")
    assert sum(each["n"] for each in rates) == 1000
    assert sum(each["basis"]["hits"] for each in rates) == pytest.approx(250)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (BIASED, {"query": None}, "add --query"),
        (BIASED, {"rank": None}, "add --rank, --score or --model"),
        (BIASED, {"query": "vacancyy"}, "not found"),
        (BIASED, {"query": "rank"}, "another role"),
        (BIASED, {"score": "score", "rank": "rank"}, "one order"),
        (BIASED, {"rank": "score"}, "name it with --score"),
        (BIASED.assign(rank=10 * BIASED["rank"]), {}, "does not start again"),
        (BIASED.assign(rank=BIASED.score.rank()), {}, "does not start again"),
        (BIASED.assign(rank="first"), {}, "must hold numbers"),
        (BIASED.assign(vacancy=range(len(BIASED))), {}, "different in every row"),
        (BIASED.assign(vacancy=BIASED.vacancy.where(BIASED["rank"] == 1)), {}, "write each row's query"),
        (BIASED, {"top": 0}, "gives everyone the same"),
        (BIASED, {"threshold": 3}, "--top"),
        (BIASED, {"controls": "score"}, "does not apply"),
        (BIASED, {"favorable": "1"}, "top or bottom"),
        (BIASED.assign(relevant=BIASED.relevant - 1), {"label": "relevant"}, "negative"),
        (BIASED.assign(relevant=BIASED.relevant.map({0: "meh", 1: "fit"})), {"label": "relevant"}, "--positive"),
    ],
)
def test_bad_input_is_refused_with_its_cause(table, options, message):
    with pytest.raises(fourfold.InputError, match=message):
        audit(table, **options)
