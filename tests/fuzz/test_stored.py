"""Records, policies and configs that once opened and then crashed, or crashed in opening."""

import json
import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from planted import decisions, groups

import fourfold
from fourfold.record import storage
from fourfold.record.finding import Finding
from fourfold.report.intervals import scale_for
from fourfold.runner.config import resolve_settings
from fourfold.stats.intervals import Interval, farthest, ratio

AXIS = {"title": "x"}
RULE = '[[rules]]\ncheck = "fairness.groups"\nmetrics = ["selection_rate_ratio"]\ngate = true\n'


@pytest.fixture(scope="module")
def audit():
    return groups(decisions(60))


@pytest.fixture
def load(tmp_path):
    def load(record):
        (tmp_path / "audit.json").write_text(record if isinstance(record, str) else json.dumps(record))
        return fourfold.load(tmp_path)

    return load


def refusal(work):
    with pytest.raises(fourfold.InputError) as caught:
        work()
    assert str(caught.value).isprintable() and len(str(caught.value)) < 600
    return str(caught.value)


def shown(kind, **fields):
    return lambda record: record["checks"][0]["evidence"].append({"kind": kind, "title": "t"} | fields)


def first(**fields):
    return lambda record: record["findings"][0].update(fields)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda record: record.update(format=True), "not a fourfold record"),
        (lambda record: record.update(format=0), "not a fourfold record"),
        (lambda record: record.update(title="\ud800"), "at title (it holds half"),
        (lambda record: record["settings"].update({"\ud800": 1}), "at settings (it holds half"),
        (lambda record: record["settings"].update(seed=float("nan")), "at settings.seed (it is not a finite"),
        (lambda record: record["settings"].update(seed=json.loads("[" * 300 + "]" * 300)), "nested too deeply"),
        (lambda record: record.update({"a\n" * 999: 1}), "damaged at a"),
        (lambda record: record["checks"].append(record["checks"][0]), "listed twice"),
        (first(n=2**63), "findings.0.n"),
        (first(chosen_from=0), "findings.0.chosen_from"),
        (first(rows_needed=10**400), "too large"),
        (first(verdict="fail", band=None), "without a rule or a band"),
        (first(share=1.7e308), "not between 0 and 1"),
        (first(value=0.5, basis={"kind": "share", "hits": 1, "total": 2, "size": 1.7e308}), "basis.share.size"),
        (first(value=0, low=0, basis={"kind": "estimate", "estimate": 0, "below": 9e307, "above": 0}), "its basis"),
        (shown("a\nb"), "checks.0.evidence"),
        (shown("curve", x=AXIS, y=AXIS, lines=[{"name": "n", "x": [1], "y": []}]), "for each x"),
        (shown("curve", x=AXIS, y=AXIS, lines=[{"name": "n", "x": [1, 2], "y": [1, 2], "low": [1]}]), "for each x"),
        (shown("scatter", x=AXIS, y=AXIS, series=[{"name": "n", "x": [1], "y": []}]), "for each x"),
        (shown("histogram", x=AXIS, edges=[0, 1], series=[{"name": "n", "counts": [1, 2]}]), "two edges"),
        (shown("matrix", row_title="r", column_title="c", labels=[], counts=[[1]]), "each label"),
    ],
)
def test_a_record_that_could_not_be_drawn_does_not_open(audit, load, damage, message):
    damage(record := audit.to_dict())
    assert message in refusal(lambda: load(record))


@pytest.mark.parametrize("odd", ["\x1b", "\0", "\uffff"])
def test_a_control_character_on_an_axis_does_not_end_the_process(audit, load, odd):
    axis, line = {"title": f"annual{odd}income"}, {"name": f"a{odd}b", "x": [1, 2], "y": [1, 2]}
    record = audit.to_dict()
    [run] = [run for run in record["checks"] if run["id"] == "fairness.groups"]
    run["evidence"].append({"kind": "curve", "title": "t", "x": axis, "y": axis, "lines": [line, line]})
    assert ">annual income</text>" in load(record).report()


def test_two_verdicts_are_not_settled_by_their_order(audit, load):
    text = json.dumps(audit.to_dict()).removesuffix("}") + ', "verdict": "pass"}'
    assert '"verdict" twice' in refusal(lambda: load(text))


def test_a_later_format_is_named_whatever_else_it_holds(load):
    message = refusal(lambda: load({"format": storage.FORMAT + 1, "novelty": float("inf")}))
    assert "later fourfold" in message and "upgrade fourfold" in message


def test_every_earlier_format_has_its_step():
    assert set(storage._UPGRADES) == set(range(1, storage.FORMAT))


def test_an_earlier_format_is_upgraded_before_it_is_checked(audit, load, monkeypatch):
    class Next(storage.Record):
        format: int
        heading: str

    monkeypatch.setattr(storage, "Record", Next)
    monkeypatch.setattr(storage, "FORMAT", storage.FORMAT + 1)
    monkeypatch.setitem(storage._UPGRADES, storage.FORMAT - 1, lambda old: old | {"heading": old["title"]})
    upgraded = load(audit.to_dict()).to_dict()
    assert (upgraded["format"], upgraded["heading"]) == (storage.FORMAT, upgraded["title"])


def test_a_name_that_no_file_can_have(audit):
    assert "cannot open" in refusal(lambda: fourfold.load("x" * 300))
    assert "not found" in refusal(lambda: audit.judge("x" * 300))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE + "band = [0.8, 1.7e308]", "rule 1: band"),
        (RULE + "band = [0.8, 1]\nwhere = {top = 0x" + "f" * 5_000 + "}", "too large"),
        ("small_group = " + "9" * 5_000, "not valid TOML"),
        ("why" + ".a" * 1_500 + " = 1", "nested too deeply"),
        ("#" * 2_000_000, "too large for settings"),
    ],
    ids=["band", "param", "digits", "depth", "size"],
)
def test_a_policy_that_could_not_be_used_does_not_open(audit, tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    assert message in refusal(lambda: audit.judge(tmp_path / "own.toml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [('fail-on = "fail"\nfail_on = "inconclusive"', "given twice"), ('out = "a\\u0000"', "give a path")],
)
def test_a_config_that_could_not_be_used_is_refused(tmp_path, text, message):
    (tmp_path / "audit.toml").write_text(text)
    assert message in refusal(lambda: resolve_settings({"data": "x"}, tmp_path / "audit.toml"))


def test_a_path_that_starts_with_a_tilde_need_not_be_a_home(tmp_path):
    (tmp_path / "audit.toml").write_text('data = "~draft.csv"')
    assert resolve_settings({}, tmp_path / "audit.toml").data == str(tmp_path / "~draft.csv")


NUMBER = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.lists(NUMBER, min_size=3, max_size=3),
    st.none() | st.lists(NUMBER, min_size=2, max_size=2, unique=True).map(sorted),
    st.sampled_from(["percent", "points", "ratio", "number"]),
)
def test_any_numbers_have_a_place_on_their_strip(numbers, band, unit):
    value, low, high = numbers
    scale = scale_for([Finding(check="c", metric="m", value=value, low=low, high=high, n=1, band=band)], unit)
    assert all(0 <= scale.position(number) <= 100 for number in numbers)


def test_a_share_without_a_value_has_a_strip_whatever_its_band():
    scale = scale_for([Finding(check="c", metric="m", value=None, low=None, high=None, n=0, band=(0, 1e18))], "percent")
    assert scale.low < scale.high


def test_a_ratio_of_tiny_amounts_rules_nothing_out():
    assert ratio(Interval(2e-301, 1e-301, 3e-301), Interval(4e-301, 3e-301, 5e-301)) == (0.5, 0, math.inf)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.floats(-1e18, 1e18), st.floats(-1e18, 1e18))
@example(0.3, 1e9)
def test_the_farthest_of_one_exact_number_is_that_number(value, neutral):
    rounding = 1e-11 + abs(neutral) * 1e-15
    assert farthest([Interval(value, value, value)], neutral) == pytest.approx([value] * 3, abs=rounding)
