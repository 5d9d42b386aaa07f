"""Changes that a comparison with the reference alone would miss, and the kinds of log besides plain decisions."""

import numpy as np
import polars as pl
import pytest
from decision_logs import ROLES, log, month_of, scored

import fourfold

BY_RACE = {"time": "day", "decision": "approved", "protected": "race"}


def by_race(rates, rows):
    """Return a month for each three approval rates, which are those of A, the largest group, and of B and C."""
    rng = np.random.default_rng(0)
    frame = log([1] * len(rates), rows).select("day")
    race = rng.choice(3, frame.height, p=[0.4, 0.3, 0.3])
    chance = np.array(rates)[frame["day"].dt.month().to_numpy() - 1, race]
    return frame.with_columns(race=np.array(["A", "B", "C"])[race], approved=rng.random(frame.height) < chance)


def gates(monitor):
    return set(monitor.alarms.filter(kind="gate").select("metric", "group", "reference").rows())


def test_two_groups_on_either_side_of_the_reference_alarm_as_they_fail_an_audit():
    frame = by_race([[0.5, 0.6, 0.42]] * 3, 9000)
    assert gates(fourfold.monitor(frame, **BY_RACE)) == {("selection_rate_ratio", "race = C", "race = B")}
    audit = fourfold.audit(frame, decision="approved", protected="race", only="fairness.groups")
    assert audit.verdict == "fail"
    at_the_edge = by_race([[0.5, 0.55, 0.44]] * 3, 9000)
    assert not gates(fourfold.monitor(at_the_edge, **BY_RACE))


def test_a_gap_that_has_raised_no_alarm_yet_is_named():
    monitor = fourfold.monitor(by_race([[0.5, 0.6, 0.42]], 5000), **BY_RACE)
    assert not monitor.alarms.height
    assert "Outside its band lately: Selection rate ratio, race = C against race = B" in monitor.summary


@pytest.mark.parametrize(("later", "groups"), [(0.99, set()), (0.97, {"race = C"})])
def test_a_rare_refusal_that_triples_for_one_group_alarms(later, groups):
    monitor = fourfold.monitor(by_race([[0.99] * 3] * 3 + [[0.99, 0.99, later]] * 3, 20_000), **BY_RACE)
    assert set(monitor.alarms["group"]) == groups
    assert all("at first: 9" in sentence for sentence in monitor.alarms["sentence"])


def test_a_measure_that_both_checks_gate_alarms_once():
    frame = scored(2).with_columns(score=pl.col("score") ** 3)
    monitor = fourfold.monitor(
        frame, time="day", label="repaid", score="score", threshold=0.5, protected="sex", policy="lending"
    )
    sentences = monitor.alarms.filter(metric="observed_over_expected", group="sex = Male")["sentence"]
    assert len(sentences) and sentences.is_unique().all()


def test_weights_decide_the_alarm():
    frame = log([1] * 3, 3000)
    is_refused_woman = (pl.col("sex") == "Female") & (pl.col("approved") == 0)
    frame = frame.with_columns(w=pl.when(is_refused_woman).then(3.5).otherwise(1.1))
    assert not fourfold.monitor(frame, **ROLES).alarms.height
    monitor = fourfold.monitor(frame, weight="w", **ROLES)
    first = frame.filter(month_of(frame) == "2021-01").group_by("sex").agg(pl.col("approved").dot("w") / pl.sum("w"))
    women, men = first.sort("sex")["approved"]
    assert monitor.history.filter(kind="gate")["value"][0] == pytest.approx(women / men)
    assert monitor.verdict == "fail"


@pytest.mark.parametrize(("ratio", "verdict"), [(1, "inconclusive"), (0.3, "fail")])
def test_groups_known_by_probability_are_watched(ratio, verdict):
    rng = np.random.default_rng(0)
    frame = log([1] * 3, 3000).select("day")
    chance = rng.beta(0.3, 0.6, frame.height)
    approved = rng.random(frame.height) < np.where(rng.random(frame.height) < chance, 0.5 * ratio, 0.5)
    frame = frame.with_columns(black=chance, white=1 - chance, approved=approved)
    chances = {"race": {"Black": "black", "White": "white"}}
    monitor = fourfold.monitor(frame, time="day", decision="approved", group_probabilities=chances)
    assert monitor.verdict == verdict
    assert monitor.history.filter(metric="selection_rate_ratio")["value"].mean() == pytest.approx(ratio, abs=0.08)


def test_texts_that_change_their_subject_drift():
    rng = np.random.default_rng(0)
    frame = log([1] * 3, 400).drop("income")
    topics = [["loan", "rate", "bank", "pay", "late", "fee"], ["login", "error", "screen", "crash", "update", "app"]]
    texts = [" ".join(rng.choice(topics[month == "2021-03"], 8)) for month in month_of(frame)]
    alarms = fourfold.monitor(frame.with_columns(note=pl.Series(texts)), text="note", baseline=1, **ROLES).alarms
    assert set(alarms.select("kind", "period").rows()) == {("drift", "2021-03")}


@pytest.mark.parametrize(("wrong", "verdict"), [(0, "inconclusive"), (0.8, "fail")])
def test_graded_answers_are_watched_by_group(wrong, verdict):
    frame = log([1] * 2, 300).select("day", "sex").with_row_index("number")
    is_wrong = (np.random.default_rng(1).random(frame.height) < wrong) & (frame["sex"] == "Female").to_numpy()
    frame = frame.select("day", "sex", question=pl.format("What follows {}?", "number"), answer=pl.col("number") + 1)

    def model(questions):
        numbers = [int(question.split()[-1].rstrip("?")) for question in questions]
        return ["Paris" if is_wrong[number] else str(number + 1) for number in numbers]

    options = {"task": "qa", "text": "question", "label": "answer", "protected": "sex", "embedder": "none"}
    assert fourfold.monitor(frame, time="day", model=model, **options).verdict == verdict


def test_an_open_question_leaves_nothing_shown_to_be_inside_its_band():
    frame = log([1] * 2).with_columns(customer_id=pl.int_range(4000) % 500)
    summary = fourfold.monitor(frame, **ROLES).summary
    assert "--person" in summary
    assert "inside" not in summary


def test_a_column_that_names_the_model_and_dates_from_excel_are_pointed_out():
    frame = log([1] * 2, 300)
    frame = frame.with_columns(
        model_version=pl.format("v{}", pl.col("day").dt.month()), day=pl.col("day").cast(pl.Int32) + 25_569
    )
    monitor = fourfold.monitor(frame, baseline=1, **ROLES)
    assert '2021-02: "model_version" has moved' in monitor.summary
    assert '--model-version "model_version"' in monitor.summary
    assert "Excel" in monitor.report("markdown")


def test_a_sample_is_declared_and_so_is_a_period_that_it_misses(monkeypatch):
    frame = pl.concat([log([1], 2000), log([1], 40, start="2021-02")])
    monkeypatch.setattr("fourfold.monitoring.log.sample_indices", lambda *_: np.arange(1000))
    monkeypatch.setattr("fourfold.monitoring.log.MAX_SAMPLE_ROWS", 1000)
    record = fourfold.monitor(frame, until="2021-02-28", **ROLES).to_dict()
    assert [period["counted"] for period in record["periods"]] == [2000, 0]
    [warning] = record["warnings"]
    assert "Nothing is measured in 2021-02" in warning
    assert "a random 1,000 of the 2,040" in record["notes"][0]
