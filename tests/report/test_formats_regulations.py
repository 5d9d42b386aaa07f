"""The regulators' tables against the rules' own worked examples, and the scoring rate against NumPy."""

import re
from html import unescape

import duckdb
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportions_ztest

import fourfold
from fourfold.stats import two_rates

RACES = ["Hispanic", "White", "Black", "Pacific Islander", "Asian", "Native American", "Two or more"]
BY_RACE = [
    (408, 204, 0.97),
    (797, 412, 1),
    (390, 170, 0.84),
    (119, 52, 0.85),
    (616, 302, 0.95),
    (41, 18, 0.85),
    (213, 96, 0.87),
]
CROSSED = {
    "Male": [
        (205, 90, 0.841),
        (412, 215, 1),
        (226, 95, 0.806),
        (87, 37, 0.815),
        (321, 167, 0.997),
        (24, 11, 0.878),
        (115, 52, 0.866),
    ],
    "Female": [
        (190, 82, 0.827),
        (385, 197, 0.981),
        (164, 75, 0.876),
        (32, 15, 0.898),
        (295, 135, 0.877),
        (17, 7, 0.789),
        (98, 44, 0.860),
    ],
}


def audit(table, **options):
    return fourfold.audit(table, **{"only": "fairness.groups", "policy": "hiring"} | options)


def hires(counts, columns=("race",), **options):
    """From each category's applicants and selections."""
    rows = [
        (*(category if isinstance(category, tuple) else [category]), int(row < selected))
        for category, (applicants, selected, *_) in counts.items()
        for row in range(applicants)
    ]
    table = pd.DataFrame(rows, columns=[*columns, "hired"]).assign(weight=0.1)
    return audit(table, decision="hired", protected=list(columns), **options)


def tables(page):
    """Each as its rows by their first cell, with small print after a bar."""

    def cells(row):
        found = re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row)
        return [unescape(re.sub("<.*?>", "", cell.replace(" <small>", "|"))) for cell in found]

    found = [map(cells, re.findall("<tr>(.*?)</tr>", body)) for body in re.findall("<tbody>(.*?)</tbody>", page, re.S)]
    return [{row[0].partition("|")[0]: row[1:] for row in rows} for rows in found]


def test_new_yorks_example_by_sex():
    page = hires({"Male": (1390, 667), "Female": (1181, 555), None: (200, 200), "Unknown": (50, 50)}, ["sex"]).report(
        "ll144"
    )
    (table,) = tables(page)
    assert {name: row[:4] for name, row in table.items()} == {
        "Male": ["1,390", "667", "48.0%", "1.000"],
        "Female": ["1,181", "555", "47.0%", "0.979"],
    }
    assert "sex is unknown: 250 of 2,821" in page and "Draft for an independent auditor" in page
    assert "requires a table by race or ethnicity" in page and "table by sex" not in page


def test_new_yorks_example_by_race_keeps_the_small_category():
    page = hires(dict(zip(RACES, BY_RACE, strict=True))).report("ll144")
    assert [round(float(tables(page)[0][race][3]), 3) for race in RACES] == pytest.approx(
        [row[2] for row in BY_RACE], abs=0.00501
    )
    assert re.findall(r">([\w ]+) <small>under 2%", page) == ["Native American"]


def test_new_yorks_example_of_intersections():
    counts = {(sex, race): row for sex, rows in CROSSED.items() for race, row in zip(RACES, rows, strict=True)}
    page = hires(counts, ["Gender", "race_ethnicity"]).report("ll144")
    by_sex, by_race, crossed = tables(page)
    assert {name: row[3] for name, row in crossed.items()} == {
        ", ".join(k): f"{row[2]:.3f}" for k, row in counts.items()
    }
    assert (len(by_sex), len(by_race)) == (2, 7) and "The rule requires" not in page


def test_a_tiny_highest_category_gets_both_readings():
    (table,) = tables(hires({"a": (100, 50), "b": (100, 40), "c": (2, 2)}).report("ll144"))
    assert [(row[3], row[-1]) for row in table.values()] == [
        ("0.500", "1.000"),
        ("0.400", "0.800"),
        ("1.000", "excluded"),
    ]


def test_each_class_gets_its_tables_and_nobody_selected_is_undefined():
    table = pd.DataFrame({"sex": ["f"] * 4 + ["m"] * 4, "tier": list("abccaabc")})
    found = tables(audit(table, decision="tier", favorable="a", protected="sex").report("ll144"))
    assert [(own["f"][3], own["m"][3]) for own in found] == [("0.500", "1.000"), ("1.000", "1.000"), ("1.000", "0.500")]
    nobody = hires({"a": (9, 0), "b": (9, 0)})
    assert all(tables(nobody.report(name))[0]["b"][3] == "undefined" for name in ("ll144", "adverse-impact"))


@pytest.mark.parametrize(
    ("group", "reference", "expected"),
    [
        ((40, 12), (80, 48), ["0.500", "-3.098", "0.0034", "0.0034", "8.00", "BELOW|significant"]),
        ((17, 7), (412, 215), ["0.789", "-0.890", "0.4605", "0.4605", "1.80", "BELOW|not significant"]),
        ((390, 170), (797, 412), ["0.843", "-2.623", "0.0094", "0.0094", "21.22", "not below|significant"]),
    ],
)
def test_the_four_fifths_examples(group, reference, expected):
    ratio, *rest = tables(hires({"a": group, "b": reference}).report("adverse-impact"))[0]["a"][3:]
    assert [ratio.partition("|")[0], *rest] == expected


def test_exactly_four_fifths_is_not_below_and_the_policy_sets_the_line(tmp_path):
    assert 0.6 / 0.75 < 0.8, "floats would get this one wrong"
    exact = hires({"a": (100, 60), "b": (100, 75)})
    assert tables(exact.report("adverse-impact"))[0]["a"][-1].startswith("not below")
    rule = '[[rules]]\ncheck = "fairness.groups"\nmetrics = ["four_fifths_ratio"]\nband = [0.9, 2]\ngate = true'
    (tmp_path / "strict.toml").write_text(rule)
    assert tables(exact.judge(tmp_path / "strict.toml").report("adverse-impact"))[0]["a"][-1].startswith("BELOW")


def test_the_adjustment_counts_every_pair():
    page = hires({"a": (40, 12), "b": (80, 48), "c": (40, 20)}).report("adverse-impact")
    (table,) = tables(page)
    assert "By race: below 0.8 are a (significant)." in page
    assert float(table["a"][6]) == pytest.approx(3 * two_rates.fisher_p(12, 40, 48, 80), abs=5e-5)
    p = np.random.default_rng(0).random(6) ** 3
    assert two_rates.holm(p, 9) == pytest.approx(multipletests([*p, 1, 1, 1], method="holm")[1][:6])
    assert two_rates.pooled_z(0.3, 50, 0.5, 70) == pytest.approx(proportions_ztest([15, 35], [50, 70])[0])


def test_a_weighted_audit_says_what_it_can():
    weighted = hires({"a": (40, 12), "b": (80, 48)}, weight="weight")
    page = weighted.report("adverse-impact")
    assert tables(page)[0]["a"][4:] == ["-3.098", "–", "–", "0.80", "BELOW"] and "effective sample sizes" in page
    with pytest.raises(fourfold.InputError, match="without --weight"):
        weighted.report("ll144")


SCORES = pd.DataFrame({"sex": list("ffffmmmmm"), "score": [1, 3, 3, 5, 2, 3, 4, 5, None]})


def test_a_scoring_tool_needs_no_cut_off_and_ties_are_not_above():
    scored = audit(SCORES, score="score", protected="sex")
    page = scored.report("ll144")
    assert [{name: row[:3] for name, row in table.items()} for table in tables(page)] == [
        {"f": ["4", "25.0%", "0.500"], "m": ["4", "50.0%", "1.000"]}
    ]
    assert "The median score is 3." in page and "Selection rates" not in page and "1 left out" in page
    assert scored.findings.filter(metric="four_fifths_ratio")["value"].to_list() == [0.5]
    assert len(tables(audit(SCORES, score="score", threshold=[2, 5], protected="sex").report("ll144"))) == 3
    with pytest.raises(fourfold.InputError, match="--threshold"):
        audit(SCORES, score="score", protected="sex", policy="default")


@pytest.mark.parametrize("seed", range(16))
def test_the_median_is_exact_when_found_by_narrowing(seed, monkeypatch):
    monkeypatch.setattr("fourfold.data.cuts._MAX_DIRECT_ROWS", 5)
    monkeypatch.setattr("fourfold.data.cuts._BINS", 4)
    rng, rows = np.random.default_rng(seed), 200 + (seed % 3 == 0)
    draws = [
        rng.normal(size=rows),
        rng.integers(0, 5, rows),
        rng.lognormal(0, 9, rows),
        np.arange(rows) % 2 * 9 + rng.random(rows),
    ]
    weights = rng.integers(0, 3, rows) if seed >= 8 else np.ones(rows, int)
    table = pd.DataFrame({"score": draws[seed % 4], "sex": rng.choice(["f", "m"], rows), "w": weights / 10})
    given = duckdb.from_df(table) if seed % 5 == 0 else table
    found = audit(given, score="score", protected="sex", weight="w" if seed >= 8 else None)
    repeated = table.loc[table.index.repeat(weights)]
    median = np.median(repeated["score"])
    rates = {f["group"].get("sex"): f for f in found.to_dict()["findings"] if f["metric"] == "scoring_rate"}
    assert rates[None]["note"] == f"The median score is {median:.6g}."
    for sex, own in repeated.groupby("sex"):
        assert rates[sex]["value"] == pytest.approx((own["score"] > median).mean())


def test_predicted_amounts_have_scoring_rates_too():
    scored = audit(SCORES, score="score", task="regression", protected="sex")
    assert tables(scored.report("ll144"))[0]["f"][:3] == ["4", "25.0%", "0.500"]
    with pytest.raises(fourfold.InputError, match="this audit is of amounts; run `fourfold audit"):
        scored.report("adverse-impact")
