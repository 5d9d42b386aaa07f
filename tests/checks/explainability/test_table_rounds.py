"""Explaining a table in rounds costs about as much as explaining it at one look."""

from planted import check, lender, people

import fourfold
from fourfold.policy import stopping

CHECK = "explainability.local"


def test_three_rounds_ask_the_model_about_as_much_as_one(monkeypatch):
    monkeypatch.setitem(stopping.SCORE_MARGIN, "standard", 0)
    runs = []
    for given in ({}, {"rows": 300}):
        options = {CHECK: {"samples": 500, "draws": 2} | given}
        audit = fourfold.audit(people(400), model=lender, label="repaid", only=CHECK, options=options)
        runs.append(check(audit.to_dict(), CHECK))
    in_rounds, at_once = runs
    assert in_rounds["sampling"][0]["sizes"] == [75, 150, 300]
    assert in_rounds["queries"] < 1.05 * at_once["queries"]
