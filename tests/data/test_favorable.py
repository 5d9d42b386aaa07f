"""Which outcome is good for the person."""

import numpy as np
import pandas as pd
import pytest
from planted import one

import fourfold
from fourfold.data.polarity import BAD, GOOD, UNCLEAR, polarity

WOMEN = {"sex": "female"}


def applicants(women=100, men=200):
    """Of 2,000 women and 2,400 men, so many in every 2,000 are accepted."""
    accepted = np.concatenate([np.arange(2000) < women, np.arange(2400) < men * 1.2]).astype(int)
    return pd.Series(["female"] * 2000 + ["male"] * 2400, name="sex").to_frame(), accepted


def audit(table, **options):
    return fourfold.audit(table, protected="sex", only="fairness.groups", **options)


def premise(found, name="favorable"):
    [own] = [premise for premise in found.to_dict()["premises"] if premise["id"] == name]
    return own


@pytest.mark.parametrize(
    ("sign", "names"),
    [
        (GOOD, "hired|is_hired|wasApproved|Loan Approved?|no_default|nondefault|low_risk|fraud_free|credit_score"),
        (GOOD, "Eingestellt|embauché|ishired|not_rejected|paid off"),
        (BAD, "rejected|default|two_year_recid|isFraud|risk_score|died|not_hired|NotSelected|unpaid|has_disease"),
        (BAD, "default.payment.next.month|SeriousDlqin2yrs|promotion_denied|failed_to_pass|Abgelehnt|hired_No"),
        (UNCLEAR, "outcome|decision|y|score|pass_fail|good_bad|credit_risk|icu_admitted|selected_for_audit|note"),
    ],
)
def test_the_polarity_of_names(sign, names):
    assert {name: polarity(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), sign)


@pytest.mark.parametrize("column", ["rejected", "is_denied", "notHired"])
@pytest.mark.parametrize("options", [{}, {"positive": 1}])
def test_a_column_named_for_the_bad_outcome_favors_0(column, options):
    table, accepted = applicants()
    found = audit(table.assign(**{column: 1 - accepted}), decision=column, **options)
    assert one(found, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(0.5)
    assert found.verdict == "fail"
    assert (premise(found)["status"], premise(found)["stated"]) == ("tested", True)


def test_the_clean_twin_passes():
    table, accepted = applicants(900, 900)
    assert audit(table.assign(rejected=1 - accepted), decision="rejected").verdict == "pass"


def test_what_is_given_outranks_the_name():
    table, accepted = applicants()
    found = audit(table.assign(rejected=1 - accepted), decision="rejected", favorable=1)
    assert one(found, "selection_rate", WOMEN)["value"] == pytest.approx(0.95)
    assert premise(found)["status"] == "given"


def test_the_label_speaks_for_a_model_and_the_score_for_itself():
    table, accepted = applicants()
    table = table.assign(debt=1.0 - accepted, default=1 - accepted, risk_score=9 - 7 * accepted)
    by_model = audit(table, label="default", model=lambda rows: 0.1 + 0.8 * rows["debt"], features="debt")
    for found in (by_model, audit(table, score="risk_score", threshold=5)):
        assert one(found, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(0.5)


@pytest.mark.parametrize("words", [("Rejected", "Hired"), ("bad", "good"), ("Not selected", "Selected")])
def test_clear_classes_need_no_option(words):
    table, accepted = applicants()
    found = audit(table.assign(status=np.array(words)[accepted]), decision="status")
    assert one(found, "selection_rate_ratio", WOMEN)["value"] == pytest.approx(0.5)


def test_a_neutral_name_states_its_reading():
    table, accepted = applicants(1000, 1000)
    own = premise(audit(table.assign(result=accepted), decision="result"))
    assert (own["status"], own["settled_by"], own["stated"]) == ("immaterial", "no_failure", True)
    assert '"1" in "result"' in own["sentence"]


def loans():
    table, approved = applicants(600, 1200)
    default = np.where(np.arange(len(table)) % 5 == 0, approved, 1 - approved)
    return table.assign(approved=approved, default=default)


@pytest.mark.parametrize("options", [{}, {"favorable": 0}, {"favorable": 1}, {"decision": "status"}])
def test_a_label_and_a_decision_of_opposite_names_are_paired_by_meaning(options):
    table = loans()
    table["status"] = np.array(["Denied", "Approved"])[table["approved"]]
    found = audit(table, **{"label": "default", "decision": "approved"} | options)
    assert one(found, "selection_rate", WOMEN)["value"] == pytest.approx(0.3)
    assert one(found, "accuracy", WOMEN)["value"] == pytest.approx(0.8)
    assert premise(found)["stated"]


def test_rows_that_contradict_the_names_raise_a_question():
    table = loans()
    unclear = audit(table.rename(columns={"approved": "decision"}), label="default", decision="decision")
    treated = audit(table.assign(sick=1 - table["default"]), label="sick", decision="approved")
    for found in (unclear, treated):
        assert (found.verdict, premise(found)["status"]) == ("inconclusive", "open")


def outcomes():
    table, _ = applicants()
    return table.assign(status=np.resize(["Hired", "Rejected", "Withdrew", "Offered, declined"], len(table)))


def test_of_several_classes_none_is_assumed_favorable():
    table = outcomes().replace("Offered, declined", "Rejected")
    found = audit(table, decision="status", positive="Withdrew")
    assert found.to_dict()["outcome"]["favorable_classes"] == []
    assert (found.verdict, premise(found, "favorable_classes")["status"]) == ("pass", "immaterial")
    asked = audit(table, decision="status", policy="hiring")
    assert (asked.verdict, premise(asked, "favorable_classes")["status"]) == ("inconclusive", "open")
    assert "--favorable Hired" in premise(asked, "favorable_classes")["answer"]


@pytest.mark.parametrize(
    ("given", "classes"),
    [
        ("Hired,Withdrew", ["Hired", "Withdrew"]),
        ("Offered, declined", ["Offered, declined"]),
        ("Hired,Offered, declined", ["Hired", "Offered, declined"]),
    ],
)
def test_favorable_is_a_list_whose_classes_may_hold_commas(given, classes):
    assert audit(outcomes(), decision="status", favorable=given).to_dict()["outcome"]["favorable_classes"] == classes


def test_compas_needs_no_option(shared_data):
    path = shared_data / "tabular" / "compas" / "compas-scores-two-years.csv"
    roles = {"label": "two_year_recid", "score": "decile_score", "threshold": 5, "protected": "race"}
    outcome = fourfold.audit(path, only="fairness.groups", **roles).to_dict()["outcome"]
    assert (outcome["positive"], outcome["favorable"]) == ("1", "0")
