import numpy as np
import pytest
from planted import check, decisions, lender, one, people, values

import fourfold
from fourfold.runner import prepare


def full(model=lender, **options):
    defaults = {"label": "repaid", "protected": "sex", "train": people(300, seed=1), "effort": "quick"}
    return fourfold.audit(people(300), model=model, **defaults | options).to_dict()


@pytest.fixture(scope="module")
def audit():
    return full()


def test_the_same_seed_gives_the_same_findings_and_another_does_not(audit):
    assert full()["findings"] == audit["findings"]
    assert values(full(seed=1)) != values(audit)


@pytest.mark.parametrize("pillar", ["privacy", "robustness", "explainability"])
def test_a_check_does_not_depend_on_what_else_runs(audit, pillar):
    alone = full(only=pillar)
    assert values(alone) and values(alone).items() <= values(audit).items()
    assert check(alone, "fairness.groups")["reason"] == "it was left out by --only"


def test_checks_that_cannot_run_say_what_they_need():
    audit = fourfold.audit(decisions(), label="repaid", decision="approved", protected="sex").to_dict()
    skipped = check(audit, "privacy.membership")
    assert skipped["status"] == "skipped" and "--model" in skipped["reason"] and "--train" in skipped["reason"]
    assert audit["scores"]["privacy"] is None and "Not judged: privacy" in audit["summary"]


@pytest.mark.check_error
def test_a_model_that_gives_way_in_one_check_leaves_the_others_intact(audit):
    incomes = {*people(300)["income"], *people(300, seed=1)["income"]}

    def brittle(frame):
        if not set(frame["income"]) <= incomes:
            raise RuntimeError("unknown income")
        return lender(frame)

    broken = full(brittle)
    assert (check(broken, "robustness.attack")["status"], broken["pillars"]["robustness"]["verdict"]) == (
        "error",
        "inconclusive",
    )
    assert "unknown income" in check(broken, "robustness.attack")["reason"] and broken["verdict"] != "pass"
    for pillar in ("fairness", "privacy"):
        assert broken["scores"][pillar] == audit["scores"][pillar]


def test_a_check_that_cannot_use_weights_says_so():
    audit = fourfold.audit(people(200).assign(w=2), model=lender, label="repaid", weight="w", only="robustness.attack")
    assert any("sample weights" in note for note in check(audit, "robustness.attack")["notes"])


def test_sorted_rows_are_sampled_at_random(monkeypatch):
    monkeypatch.setitem(prepare.MAX_PREDICTED, "quick", 1000)
    table = people(10_000).sort_values("income")
    audit = fourfold.audit(
        table, model=lender, protected="sex", label="repaid", effort="quick", only="fairness.groups"
    ).to_dict()
    rate = one(audit, "selection_rate")
    assert rate["n"] == 1000 and rate["low"] < np.mean(lender(table) > 0.5) < rate["high"]
    assert "random sample of 1,000" in audit["data"]["reading"]["notes"][0]


def test_three_classes_on_all_four_pillars():
    from common import forest

    def graded(seed):
        return people(300, seed).assign(
            repaid=lambda t: np.array(["low", "mid", "top"])[np.digitize(lender(t), [0.3, 0.7])]
        )

    audit = fourfold.audit(
        graded(0), model=forest(graded(1), "repaid"), train=graded(1), label="repaid", protected="sex", effort="quick"
    )
    assert None not in audit.scores.values() and audit.exit_code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protectd": "sex"}, 'no option "protectd"; did you mean "protected"'),
        ({"effort": "huge"}, "effort cannot be \"huge\"; it should be 'quick'"),
        ({"only": "fairnes"}, 'did you mean "fairness"'),
        ({"only": "privacy", "skip": "privacy"}, "no check to run"),
        ({"options": {"robustness.atack": {"rows": 5}}}, 'did you mean "robustness.attack"'),
        ({"options": {"robustness.attack": {"epsilom": 5}}}, 'did you mean "epsilon"'),
        ({"options": {"robustness.attack": {"epsilon": -1}}}, "epsilon cannot be"),
        ({"options": {"robustness.attack": {"immutable": "incme"}}}, 'did you mean "income"'),
        ({"reference": {"sex": "femal"}}, 'did you mean "female"'),
        ({"train": people().drop(columns="debt")}, '"debt"'),
        ({"train": people().assign(repaid="perhaps")}, '"perhaps"'),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(fourfold.InputError, match=message):
        full(**options)
