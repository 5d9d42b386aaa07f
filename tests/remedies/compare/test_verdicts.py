"""Comparisons that must be regressions beside twins that must not, and rows that must not be paired."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from planted import ROOT, decisions, groups, lender, people
from sklearn.metrics import roc_auc_score

import fourfold
from fourfold.api import Audit
from fourfold.policy.judge import judge
from fourfold.record.premise import Premise


def against(*audits):
    return fourfold.compare(*audits).to_dict()["comparisons"][-1]


def worse(comparison):
    return {c["metric"] for c in comparison["changes"] if c["counts"] and c["direction"] == "worse"}


def paired(comparison):
    return any(change["paired"] for change in comparison["changes"])


def says_same(comparison):
    return any("rows are the same" in note for note in comparison["notes"])


def rare(rows=4000, seed=0):
    """One in twenty dies. Every score puts the same few rows over 0.5, so the decisions cannot tell them apart."""
    rng = np.random.default_rng(seed)
    died = rng.random(rows) < 0.05
    flagged = rng.random(rows) < np.where(died, 0.1, 0.02)
    table = pd.DataFrame({"died": died.astype(int), "sex": rng.choice(["female", "male"], rows)})
    for name, signal in (("good", 1.25), ("twin", 1.25), ("blind", 0)):
        table[name] = np.where(flagged, 0.7, 0.4 / (1 + np.exp(-signal * died - rng.normal(size=rows))))
    return table


@pytest.mark.parametrize(
    "options", [{"only": "performance"}, {"protected": "sex"}, {"protected": "sex", "only": "fairness.groups"}]
)
def test_a_lost_auc_is_a_regression_and_an_equal_one_is_not(options):
    table = rare()
    good, twin, blind = (
        fourfold.audit(table, label="died", score=name, threshold=0.5, **options) for name in ("good", "twin", "blind")
    )
    found = against(good, blind)
    [auc] = [c for c in found["changes"] if c["counts"] and c["metric"] == "auc"]
    assert (found["verdict"], auc["direction"], auc["pillar"]) == ("regression", "worse", "performance")
    expected = [roc_auc_score(table.died, table[name]) for name in ("good", "blind")]
    assert [auc["before"], auc["after"]] == pytest.approx(expected, abs=0.005)
    assert against(good, twin)["verdict"] == "no regression"


def test_a_paired_auc_is_about_as_precise_as_delongs_test():
    table = rare(6000).assign(worse=lambda t: 0.6 * t.good + 0.4 * t.blind)
    roles = {"label": "died", "threshold": 0.4, "only": "performance"}
    found = against(*(fourfold.audit(table, score=name, **roles) for name in ("good", "worse")))
    [auc] = [change for change in found["changes"] if change["metric"] == "auc"]
    died, lived = (table[table.died == outcome] for outcome in (1, 0))
    good, bad = (np.sign(np.subtract.outer(died[name].values, lived[name].values)) / 2 for name in ("good", "worse"))
    error = np.sqrt((good - bad).mean(axis=1).var() / len(died) + (good - bad).mean(axis=0).var() / len(lived))
    # Four measures count, so z is that of 1.25%.
    assert auc["paired"] and 1 < (auc["high"] - auc["low"]) / 2 / (2.498 * error) < 1.4


def test_the_auc_of_a_released_record_counts(tmp_path):
    stored = json.loads(gzip.decompress((ROOT / "tests/released/1/records/table.json.gz").read_bytes()))
    (tmp_path / "old.json").write_text(json.dumps(stored))
    [auc] = [f for f in stored["findings"] if f["metric"] == "auc" and not f["group"] and "groups" in f["check"]]
    auc["basis"]["hits"] = 0.51 * auc["basis"]["total"]
    auc |= {"value": 0.51, "low": 0.4, "high": 0.6}
    (tmp_path / "new.json").write_text(json.dumps(stored))
    assert worse(against(tmp_path / "old.json", tmp_path / "new.json")) == {"auc"}


def test_a_rare_class_that_is_no_longer_found_is_a_regression():
    """The rare class's recall falls from 100% to 50%, while both kinds of accuracy rise."""
    truth = np.repeat(["common", "other", "rare"], [2000, 1000, 100])
    before, after = truth.copy(), truth.copy()
    before[2000:2600], after[3050:] = "common", "common"
    table = pd.DataFrame({"truth": truth, "before": before, "after": after})
    found = against(*(fourfold.audit(table, label="truth", decision=name) for name in ("before", "after")))
    assert (found["verdict"], worse(found)) == ("regression", {"recall"})


@pytest.mark.parametrize("only", ["performance", "fairness.groups"])
def test_a_regressors_error_that_grows_for_everyone_is_a_regression(only):
    table, rng = people(1500), np.random.default_rng(1)
    table = table.assign(
        **{name: table.income + rng.normal(0, sd, 1500) for name, sd in (("a", 3), ("b", 3), ("c", 5))}
    )
    a, b, c = (fourfold.audit(table, label="income", decision=name, protected="sex", only=only) for name in "abc")
    assert worse(against(a, c)) == {"mae", "rmse"} and against(a, b)["verdict"] == "no regression"


def with_premise(audit, status, name="spelling"):
    premise = Premise(id=name, status=status, sentence="<b>Y</b> stands beside Yes.", question="Are they one?")
    return Audit(judge(audit._record.model_copy(update={"premises": [premise]}), audit._record.policy))


def test_a_premise_that_opens_is_a_regression_and_every_output_asks_it(cli, tmp_path):
    audit = groups(decisions())
    settled, opened = with_premise(audit, "tested"), with_premise(audit, "open")
    assert against(settled, opened)["verdict"] == "regression"
    assert against(opened, opened)["verdict"] == against(opened, settled)["verdict"] == "no regression"
    assert against(opened, opened)["questions"][0]["open_in"] == "both"
    backwards = with_premise(audit, "open", "score_direction")
    assert against(backwards, backwards)["verdict"] == "incomplete"
    settled.save("old"), opened.save("new")
    ran = cli("compare", "old", "new", "--fail-on", "regression", "--out", "out")
    page = (tmp_path / "out/comparison.html").read_text()
    assert ran.status == 1 and "Are they one?" in " ".join(ran.out.split())
    assert "Are they one?" in page and "<b>Y</b>" not in page


def test_a_pass_that_can_no_longer_be_measured_is_not_called_no_regression():
    table = decisions(3000)
    unlabelled = table.assign(repaid=table.repaid.where(table.sex == "male"))
    assert fourfold.compare(groups(table), groups(unlabelled)).regressed


def test_two_sheets_of_a_workbook_are_not_the_same_rows(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "years.xlsx") as book:
        for seed, sheet in enumerate(["2024", "2025"]):
            decisions(300, seed).to_excel(book, sheet_name=sheet, index=False)
    first, again, other = (groups(path, sheet=sheet) for sheet in ("2024", "2024", "2025"))
    assert paired(against(first, again))
    assert not paired(against(first, other)) and not says_same(against(first, other))


@pytest.mark.parametrize("options", [{}, {"model": lender, "features": ["income", "debt"]}])
def test_a_frame_with_changed_rows_is_not_paired(options):
    """The reading's hash sees every tenth row, and none of those changes."""
    table = decisions(5000)
    changed = table.copy()
    changed.loc[1::5, "debt"] += 40
    first, copied, other = (groups(frame, **options) for frame in (table, table.copy(), changed))
    assert paired(against(first, copied))
    assert not paired(against(first, other)) and not says_same(against(first, other))


def test_images_that_changed_under_the_same_names_are_not_paired(tmp_path):
    from PIL import Image

    def audit():
        return fourfold.audit(
            tmp_path, model=lambda x: (np.asarray(x).reshape(len(x), -1).mean(axis=1) > 0.5) * 1, only="performance"
        )

    for number in range(20):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        Image.new("RGB", (4, 4), (200 * (number % 2 or number == 0),) * 3).save(tmp_path / f"{number % 2}/{number}.png")
    first, again = audit(), audit()
    Image.new("RGB", (4, 4), (9, 9, 9)).save(tmp_path / "0/2.png")
    assert paired(against(first, again)) and not paired(against(first, audit()))


def test_the_rows_of_one_person_are_paired_as_one():
    """Twelve copies of each row say no more than one does."""
    table, rng = decisions(400), np.random.default_rng(3)
    table = table.assign(who=np.arange(400), other=table.approved ^ (rng.random(400) < 0.1))

    def accuracy(frame, person):
        audits = (
            fourfold.audit(frame, label="repaid", decision=name, person=person, only="performance")
            for name in ("approved", "other")
        )
        return next(change for change in against(*audits)["changes"] if change["metric"] == "accuracy")

    once, copied = accuracy(table, "none"), accuracy(table.loc[table.index.repeat(12)], "who")
    assert copied["paired"]
    assert copied["high"] - copied["low"] == pytest.approx(once["high"] - once["low"], rel=0.1)


def test_several_favorable_classes_are_paired_and_must_agree():
    rng = np.random.default_rng(0)
    table = people(900).assign(stage=rng.choice(["hired", "offered", "rejected"], 900))
    two, again, one = (
        groups(table, label=None, decision="stage", favorable=favorable)
        for favorable in (["hired", "offered"], ["offered", "hired"], ["hired"])
    )
    assert against(two, again)["verdict"] == "no regression" and paired(against(two, again))
    assert '"hired", "offered" against "hired"' in against(two, one)["gaps"][0]["reason"]
