import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import check, every, values

import fourfold

ID = "fairness.contexts"


def applicants(rows=8000, seed=0, gap=0.4, where=lambda t: (t.city == "Lima") & (t.job == "cook")):
    """Coin flips, except that women's rate is `gap` below men's `where`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "sex": rng.choice(["female", "male"], rows, p=[0.45, 0.55]),
            "city": rng.choice(["Oslo", "Lima", "Pune"], rows),
            "job": rng.choice(["cook", "clerk", "nurse", "pilot"], rows),
            "income": rng.uniform(0, 100, rows),
        }
    )
    lift = np.where(table.sex == "male", gap / 2, -gap / 2) * where(table)
    return table.assign(approved=(rng.random(rows) < 0.5 + lift).astype(int))


def audit(table, options=None, **settings):
    defaults = {"protected": "sex", "only": ID} | (
        {} if {"label", "model"} & settings.keys() else {"decision": "approved"}
    )
    return fourfold.audit(table, options={ID: options or {}}, **defaults | settings)


def contexts(ran, measure="difference"):
    return {f["params"]["context"]: f for f in every(ran, "association", measure=measure)}


def table_of(ran, title):
    return next(shown for shown in check(ran, ID)["evidence"] if shown["title"] == title)


def notes(ran):
    return " ".join(check(ran, ID)["notes"])


PLANTED = "city = Lima, job = cook"


def test_berkeley(shared_data):
    path, roles = shared_data / "tabular/berkeley/berkeley.csv", {"label": "accepted", "protected": "gender"}
    ran = audit(path, {"explanatory": "Department"}, **roles)
    overall = {(f["params"]["context"], f["params"]["measure"]): f for f in every(ran, "overall_association")}
    assert overall["everyone", "difference"]["value"] == pytest.approx(-0.141645, abs=1e-6)
    assert overall["everyone", "nmi"]["value"] == pytest.approx(0.015461, abs=1e-6)
    assert overall["everyone", "ratio"]["value"] == pytest.approx(557 / 1835 / (1198 / 2691))
    assert overall["everyone, given department", "difference"]["value"] == pytest.approx(0.042637, abs=1e-6)
    assert {f["verdict"] for f in overall.values()} == {"info"}
    [(words, found)] = contexts(ran).items()
    assert (words, found["chosen_from"]) == ("department = A", 6)
    assert found["value"] == pytest.approx(0.203468, abs=1e-6)
    assert table_of(ran, "gender, where department = A")["rows"][0] == ["Female", 108, 89, 19, "82%"]


def test_a_planted_context_fails_on_held_out_rows_and_reads_as_a_sentence(tmp_path):
    table = applicants()
    ran = audit(table)
    [(words, found)] = contexts(ran).items()
    assert (words, found["verdict"], found["exploratory"]) == (PLANTED, "fail", True)
    assert (found["group"], found["reference"]) == ({"sex": "female"}, {"sex": "male"})
    assert found["low"] < -0.4 < found["high"]
    assert found["n"] == pytest.approx(((table.city == "Lima") & (table.job == "cook")).sum() / 2, rel=0.15)
    assert {f["params"]["measure"] for f in every(ran, "association")} == {"difference", "ratio", "nmi", "correlation"}
    women, men = table_of(ran, f"sex, where {PLANTED}")["rows"]
    assert women[2] / women[1] - men[2] / men[1] == pytest.approx(found["value"])
    ran.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert re.search(rf"Among people with {PLANTED}, the rate of .* group \({women[2]} of {women[1]}\)", page)


def test_it_says_where_a_perfect_model_would_fail_too():
    table = applicants()
    for truth, said in ((table.approved, True), (table.income > 50, False)):
        found = contexts(audit(table.assign(repaid=truth.astype(int)), label="repaid", decision="approved"))[PLANTED]
        assert ("even a perfect model" in (found["note"] or "")) == said


def test_its_clean_twin_has_no_context_and_no_pass():
    ran = audit(applicants(gap=0))
    assert not contexts(ran) and ran.verdict == "inconclusive" and "does not prove" in notes(ran)


def test_a_gap_that_everyone_shares_is_not_gated_again():
    ran = audit(applicants(gap=0.3, where=lambda t: 1))
    assert not contexts(ran) and every(ran, "overall_association", measure="difference")[0]["high"] < -0.25


def test_a_lead_that_only_overlaps_a_real_context_is_not_reported():
    ran = audit(applicants(12_000))
    assert list(contexts(ran)) == [PLANTED]
    assert "due to a stronger subgroup" in [row[-1] for row in table_of(ran, "Leads from the search")["rows"]]


def test_two_columns_that_show_nothing_alone():
    def crossed(t):
        return np.where(t.city == "Oslo", 0, np.where((t.city == "Lima") == (t.income < 50), 1, -1))

    table = applicants(where=crossed)
    assert not contexts(audit(table, {"depth": 1}))
    found = {words: np.sign(f["value"]) for words, f in contexts(audit(table)).items()}
    assert found == {
        "city = Lima, income under 50": -1,
        "city = Lima, income 50 and over": 1,
        "city = Pune, income under 50": 1,
        "city = Pune, income 50 and over": -1,
    }


def test_the_tree_reaches_four_conditions():
    flags = {name: np.random.default_rng(at).random(20_000) < 0.5 for at, name in enumerate("abcdef", 1)}
    table = applicants(20_000, gap=0.5, where=lambda t: flags["a"] & flags["b"] & flags["c"] & flags["d"])
    assert list(contexts(audit(table.assign(**flags)))) == ["a = True, b = True, c = True, d = True"]


def test_an_explanatory_column_removes_the_gap_that_it_causes():
    table, rng = applicants(gap=0), np.random.default_rng(5)
    table["senior"] = rng.random(8000) < np.where(table.city == "Lima", np.where(table.sex == "male", 0.8, 0.2), 0.5)
    table["approved"] = rng.random(8000) < 0.15 + 0.7 * table.senior
    assert contexts(audit(table))["city = Lima"]["verdict"] == "fail"
    assert not contexts(audit(table, {"explanatory": "senior"}))
    assert contexts(audit(applicants().assign(senior=table.senior), {"explanatory": "senior"})).keys() >= {
        f"{PLANTED}, given senior"
    }


def test_a_model_and_its_past_decisions_give_the_same_contexts():
    def model(frame):
        return ((frame["income"] > 50) & ~((frame["city"] == "Lima") & (frame["sex"] == "female"))).astype(int)

    table = applicants(4000).drop(columns="approved")
    asked, on_file = contexts(audit(table, model=model)), contexts(audit(table.assign(approved=model(table))))
    assert asked["city = Lima, income 50 and over"]["value"] < -0.95
    assert {w: f["value"] for w, f in asked.items()} == {w: f["value"] for w, f in on_file.items()}


def test_error_profiling_finds_errors_that_the_decisions_hide():
    table, rng = applicants(gap=0), np.random.default_rng(3)
    wrong = rng.random(8000) < np.where((table.job == "nurse") & (table.sex == "female"), 0.5, 0.1)
    roles = {"table": table.assign(repaid=table.approved ^ wrong), "label": "repaid", "decision": "approved"}
    assert not contexts(audit(**roles))
    [found] = every(
        audit(options={"investigation": "errors"}, **roles), "association", measure="difference", output="errors"
    )
    assert found["params"]["context"] == "job = nurse" and found["low"] < 0.4 < found["high"]


@pytest.mark.parametrize("layout", ["columns", "list", "classes"])
def test_discovery_finds_the_one_label_of_many(layout):
    table, rng = applicants(6000, gap=0).drop(columns="approved"), np.random.default_rng(4)
    tags, names = rng.random((6000, 30)) < 0.1, [f"tag{at}" for at in range(30)]
    tags[:, 17] |= (table.sex == "female") & (table.city == "Oslo") & (rng.random(6000) < 0.5)
    options, roles = {"investigation": "discovery"}, {"decision": None}
    if layout == "columns":
        table[names], options["outputs"] = tags.astype(int), names
    elif layout == "list":
        table["tags"], options["outputs"] = [[names[at] for at in np.flatnonzero(row)] for row in tags], "tags"
    else:
        table["tag"], roles = np.where(tags[:, 17], "tag17", rng.choice(names, 6000)), {"decision": "tag"}
    ran = audit(table, options, **roles)
    [failed] = [f for f in every(ran, "association") if f["verdict"] == "fail"]
    assert "tag17" in failed["params"]["output"] and failed["params"]["context"] == "city = Oslo"
    assert {f["n"] for f in every(ran, "overall_association", measure="difference")} == {3000}


def test_an_amount_is_correlated_with_a_numeric_protected_column():
    table, rng = applicants(gap=0), np.random.default_rng(6)
    table["age"] = rng.integers(18, 80, 8000)
    table["price"] = 1e6 + rng.normal(0, 18, 8000) + table.age * (table.job == "pilot") - 49 * (table.job == "pilot")
    ran = audit(table, decision="price", task="regression", protected="age")
    [(words, found)] = contexts(ran, "correlation").items()
    assert (words, found["verdict"], found["params"]["protected"]) == ("job = pilot", "info", "age")
    assert found["value"] == pytest.approx(0.5**0.5, abs=0.05)


def test_follow_ups_use_parts_that_do_not_overlap_and_pay_for_their_number():
    table = applicants(12_000)
    runs = [audit(table, {"budget": 3, "part": part}) for part in (1, 2, 3)]
    for ran in runs:
        tested = len(table_of(ran, "Leads from the search")["rows"])
        assert sum(f["chosen_from"] for f in contexts(ran).values()) == 3 * tested
    parts = [contexts(ran)[PLANTED] for ran in runs]
    assert len({part["value"] for part in parts}) == 3
    assert sum(part["n"] for part in parts) == contexts(audit(table))[PLANTED]["n"]


def test_the_policy_counts_every_context_that_was_tested():
    counts = []
    for seed in range(4):
        ran = audit(applicants(seed=seed))
        counts.append(len(table_of(ran, "Leads from the search")["rows"]) - len(contexts(ran)))
        assert sum(f["chosen_from"] for f in contexts(ran).values()) == counts[-1] + len(contexts(ran))
    assert any(counts)


def test_weights():
    table = applicants()
    assert values(audit(table.assign(w=0.1), weight="w")) == pytest.approx(values(audit(table)))
    assert not contexts(audit(table.assign(w=1.0 * (table.job != "cook")), weight="w"))
    heavy = contexts(audit(table.assign(w=1.0 + 2 * table.approved), weight="w"))[PLANTED]
    assert heavy["low"] < 0.9 / 1.6 - 2.1 / 2.4 < heavy["high"] and heavy["basis"]["of"]["size"]


def test_codings_and_frames_give_the_same_findings():
    table = applicants(120_000, gap=0.2).drop(columns="income")
    words = pl.from_pandas(table.assign(approved=table.approved.map({0: "no", 1: "Yes"})))
    first, second = (contexts(audit(own)) for own in (table, words))
    assert PLANTED in first and [f["basis"] for f in first.values()] == [f["basis"] for f in second.values()]


def test_a_sample_is_random_and_said():
    ran = audit(applicants(30_000).sort_values("city", ascending=False), {"rows": 8000})
    assert PLANTED in contexts(ran) and "random sample of 8,000" in notes(ran)


def test_awkward_columns_get_a_result_or_a_reason():
    table, rng = applicants(), np.random.default_rng(7)
    table = table.assign(
        job=table.job.replace("cook", None),
        zip=rng.integers(3000, size=8000).astype(str),
        same=1,
        empty=None,
        wild=rng.choice([np.inf, -np.inf, np.nan, 1e300, 0], 8000),
        path=[f"images/{at}.png" for at in range(8000)],
        review=[f"word {at} and more" for at in range(8000)],
        template=np.where(table.city == "Lima", "a long text " * 10, "another long text " * 10),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=8000), "D"),
        sex=table.sex.mask(table.index < 5, "other"),
        approved=table.approved.mask(table.index % 50 == 7),
    )
    ran = audit(table)
    assert list(contexts(ran)) == ["city = Lima, job missing"]
    assert all(
        f'"{name}"' in notes(ran) for name in ("zip", "same", "empty", "path", "review", "template", "sex = other")
    )


def test_dates_are_cut_at_months():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(8000) % 300, "D")
    [words] = contexts(audit(applicants(where=lambda t: days >= "2020-08-01").assign(day=days)))
    assert words == "day 2020-08 or later"


def test_a_wide_table_says_which_pairs_it_left_out():
    noise = pd.DataFrame(np.random.default_rng(8).integers(3, size=(8000, 60))).add_prefix("x")
    ran = audit(pd.concat([noise, applicants()], axis=1), {"pairs": 100})
    assert PLANTED in contexts(ran) and f"{63 * 62 // 2 - 100:,}" in notes(ran)


def test_no_context_points_to_a_person():
    table = applicants(gap=1, where=lambda t: t.index < 400)
    table = table.assign(email=np.where(table.index < 400, "ann@example.org", "bob@example.org"))
    table = table.assign(club=np.where(table.index < 90, "chess", "none"))
    written = json.dumps(audit(table, redact=True).to_dict())
    assert "ann@" not in written and "chess" not in written
    assert "club = chess" in contexts(audit(table, {"smallest": 50}))


@pytest.mark.parametrize(
    ("table", "settings", "reason"),
    [
        (applicants(30), {}, "20 rows each"),
        (applicants(500).assign(sex="female"), {}, "two groups"),
        (applicants(500), {"decision": None}, "--label"),
        (applicants(500), {"options": {"investigation": "errors"}}, "--label"),
        (applicants(100), {"options": {"budget": 20}}, "in the part that it tests"),
    ],
)
def test_what_cannot_run_says_why(table, settings, reason):
    run = check(audit(table, **settings), ID)
    assert run["status"] == "skipped" and reason in run["reason"]


def test_constant_decisions_and_no_other_column():
    assert every(audit(applicants(500).assign(approved=1)), "overall_association", measure="nmi")[0]["value"] is None
    assert "Nothing was left to search" in notes(audit(applicants(500)[["sex", "approved"]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explanatory": "citty"}, 'did you mean "city"'),
        ({"explanatory": "sex"}, "another role"),
        ({"explanatory": "same"}, "does not sort people"),
        ({"columns": "approved"}, "another role"),
        ({"outputs": "job"}, "investigation=discovery"),
        ({"outputs": "path", "investigation": "discovery"}, "name columns of labels"),
        ({"part": 2}, "budget"),
        ({"smallest": 5}, "smallest"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fourfold.InputError, match=message):
        audit(applicants(300).assign(same=1, path=[f"{at}.png" for at in range(300)]), options)


@pytest.mark.parametrize(("name", "describes"), [("student", False), ("school_code", False), ("amount_paid", True)])
def test_a_range_of_serial_numbers_describes_no_subgroup(name, describes):
    table = applicants(4000, where=lambda t: t.income < 30)
    table[name] = table.pop("income").astype(int)
    contexts = [str(finding["params"].get("context")) for finding in audit(table).to_dict()["findings"]]
    assert any(name in context for context in contexts) == describes
