"""A threshold that is moved in the record must give what a new audit at that threshold gives."""

import numpy as np
import pytest
from planted import band_field, decisions, groups, lender, people

from fourfold.web.pages.judging import judge_again
from fourfold.web.pages.threshold import thresholds

ONE_BY_ONE = {"fairness.groups": {"intersections": 1}}
RESAMPLED = ("entropy", "theil", "variation", "calibration_error")


def by_subject(record):
    return {
        repr((f.metric, f.group, f.reference, f.params)): (f.value, f.n, f.verdict == "fail")
        + ((f.low, f.high, f.joint) if not any(word in f.metric for word in RESAMPLED) else ())
        for f in record.findings
    }


@pytest.mark.parametrize(
    "options",
    [
        {"score": "score", "reference": {"CITY": "pune"}, "favorable": 0},
        {"score": "score", "label": None, "policy": "hiring"},
        {"model": lender, "features": ["income", "debt"]},
    ],
)
def test_moving_it_equals_auditing_again(options):
    table = decisions(900)
    table.loc[::17, "repaid"], table.loc[::29, "city"] = np.nan, None
    options = {"protected": ["sex", "city"]} | options
    moved = judge_again(groups(table, threshold=0.5, **options)._record, {"threshold": ["0.74"]}).record
    again = groups(table, threshold=0.74, options=ONE_BY_ONE, **options)._record
    assert by_subject(moved) == by_subject(again)
    assert moved.verdict == ("fail" if again.verdict == "fail" else "inconclusive")


def test_a_failure_that_was_not_measured_again_never_becomes_a_pass():
    def unfair(frame):
        return lender(frame) * np.where(frame["sex"] == "male", 1, 0.8)

    audit = groups(people(), model=unfair, only=["fairness.groups", "fairness.individual"])
    ratio, errors = band_field("selection_rate_ratio"), band_field("tpr_difference")
    wide = {f"{ratio}-low": ["0.01"], f"{ratio}-high": ["100"], f"{errors}-low": ["-100"], f"{errors}-high": ["100"]}
    assert judge_again(audit._record, wide).record.verdict == "fail"
    judged = judge_again(audit._record, wide | {"threshold": ["0.3"]})
    assert {finding.verdict for finding in judged.record.findings} == {"info", "inconclusive"}
    assert judged.record.verdict == "inconclusive" and "not measured again" in judged.record.warnings[0]
    assert judge_again(audit._record, {"threshold": ["0.3"]}).settings({"seed": 1}) == {"seed": 1, "threshold": [0.3]}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"score": "score", "threshold": [0.4, 0.6]},
        {"score": "score", "threshold": 0.5, "weight": "debt"},
        {"score": "score", "threshold": 0.5, "person": "debt"},
        {"score": "score", "threshold": 0.5, "score_order": "lower"},
    ],
)
def test_it_is_not_offered_where_the_record_cannot_follow(options):
    record = groups(decisions(200), **options)._record
    assert thresholds(record) == [] and not judge_again(record, {"threshold": ["0.3"]}).changes
