import numpy as np
import pandas as pd
import pytest
from planted import check, lender, people, values

import fourfold

ID = "explainability.local"
TABLE = people(300).drop(columns="repaid")


def audit(model, table=TABLE, settings=None, **options):
    options = {ID: {"rows": 10, "samples": 200, "draws": 2} | options}
    found = fourfold.audit(table, model=model, only=ID, options=options, **settings or {}).to_dict()
    assert check(found, ID)["status"] == "done", check(found, ID)["reason"]
    return found


def pairs(found):
    return [shown for shown in check(found, ID)["evidence"] if shown["kind"] == "pair"]


def changes(pair):
    return {field["name"]: field["after"] for field in pair["fields"] if field["before"] != field["after"]}


@pytest.mark.parametrize("model", [lender, lambda frame: lender(frame) > 0.5], ids=["scores", "labels"])
def test_requested_rows_get_the_nearest_row_across_the_boundary(model):
    found = audit(model, explain=[1, 300, 7], immutable="debt")
    for number, pair in zip([1, 300, 7], pairs(found), strict=True):
        row, income = TABLE.iloc[number - 1], float(changes(pair).pop("income"))
        assert pair["title"].endswith(f"row {number}") and list(changes(pair)) == ["income"] and pair["fold"] is None
        assert income == pytest.approx(50 + 0.15 * (row["debt"] - 100), abs=0.1)
        assert (lender(row) > 0.5) != (lender({"income": income, "debt": row["debt"]}) > 0.5)
    assert values(found) == values(audit(model))


def test_several_changes_are_found_without_scores_and_stay_valid():
    def model(frame):
        return (frame["city"] == "Lima") & (frame["debt"] < 40) & (frame["income"] > 55)

    number = int(np.flatnonzero((TABLE["city"] == "Oslo") & (TABLE["debt"] > 100) & (TABLE["income"] < 50))[0]) + 1
    changed = changes(*pairs(audit(model, explain=number)))
    assert 55 < float(changed.pop("income")) < 55.2 and changed == {"city": "Lima", "debt": "39"}


def test_protected_and_immutable_columns_never_change_and_the_reason_is_given():
    def model(frame):
        return 0.1 + 0.8 * (frame["sex"] == "male")

    assert [list(changes(pair)) for pair in pairs(audit(model, explain=2))] == [["sex"]]
    for found, reason in (
        (audit(model, settings={"protected": "sex"}, explain=2), "no change that was tried"),
        (audit(model, explain=2, immutable=list(TABLE)), "every feature is protected"),
    ):
        assert not pairs(found) and any("row 2" in note and reason in note for note in check(found, ID)["notes"])


def test_an_amount_is_moved_across_the_median():
    found = audit(lambda frame: 2.0 * frame["debt"], settings={"task": "regression"}, explain=[1, 2, 3, 4])
    median = 2 * TABLE["debt"].median()
    assert len(pairs(found)) == 4
    for pair in pairs(found):
        before, after = float(pair["outcome"]["before"]), float(pair["outcome"]["after"])
        assert (before > median) != (after > median) and abs(after - median) <= 2 and list(changes(pair)) == ["debt"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"explain": 301}, "row 301 .* 1 to 300"), ({"explain": 0}, "explain"), ({"immutable": "dept"}, 'mean "debt"')],
)
def test_bad_requests_are_refused(options, words):
    with pytest.raises(fourfold.InputError, match=words):
        audit(lender, **options)


def test_redaction_leaves_no_value_of_a_row():
    table = TABLE.assign(city=TABLE["city"].mask(TABLE.index == 0, "Ulm"))
    assert "Ulm" in str(audit(lambda f: lender(f) * (f["city"] != "Ulm"), table, explain=1))
    assert "Ulm" not in str(audit(lambda f: lender(f) * (f["city"] != "Ulm"), table, {"redact": True}, explain=1))


def test_a_wide_table_gets_fewer_rows_and_says_so():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 80))).add_prefix("x")
    found = audit(lambda frame: frame["x70"] > 0, table, rows=70, draws=1, explain=1)
    assert "at most 35 rows" in check(found, ID)["notes"][0] and list(changes(*pairs(found))) == ["x70"]
