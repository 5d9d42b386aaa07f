from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from planted import check, every, lender, merit, one, people, values
from scipy.stats import norm

import fourfold
from fourfold.checks.robustness import corruption
from fourfold.checks.robustness.corruption_curves import QualityCurves
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job
from fourfold.core.subject import Examples, Grader
from fourfold.models.outputs import Predictions

ID = "robustness.corruption"


def corrupt(table, model, label="repaid", protected=(), **options):
    return fourfold.audit(
        table, model=model, label=label, protected=protected, only=ID, options={ID: options}
    ).to_dict()


def imputing(frame):
    return lender(frame.fillna({"income": 50, "debt": 100}))


def covers(finding, value):
    """With room for the several intervals that one test looks at."""
    return abs(finding["value"] - value) <= 0.85 * (finding["high"] - finding["low"])


def notes(audit):
    return " ".join(check(audit, ID)["notes"])


def test_noise_turns_a_threshold_as_often_as_the_normal_curve_says():
    table = people(2000)[["income"]]
    audit = corrupt(table, lambda frame: (frame["income"] > 50).astype(int), None, methods="noise")
    spread = np.subtract(*np.percentile(table["income"], [99, 1]))
    assert one(audit, "retained", level=0)["value"] == 1
    for level in (0.02, 0.1, 0.5):
        assert covers(
            one(audit, "retained", level=level), norm.cdf(abs(table["income"] - 50) / (level * spread)).mean()
        )
    # Such noise keeps a normal column on its side of the mean 1 - atan(noise / deviation) / pi of the time.
    crossing, tipping = np.tan(0.2 * np.pi) * 15 / spread, one(audit, "tipping_point")
    assert tipping["low"] < crossing < tipping["high"] == tipping["value"] == 0.2


def test_gaps_and_swaps_strike_at_their_level_and_tip_where_a_fifth_are_lost():
    table = people(2000)[["income", "city"]]
    gaps = corrupt(
        table, lambda frame: np.where(frame["income"].isna(), 0.1, 0.9), None, levels={"missing": [0.15, 0.25, 1]}
    )
    swaps = corrupt(
        table, lambda frame: np.eye(3)[frame["city"].map({"Oslo": 0, "Lima": 1, "Pune": 2})], None, methods="swap"
    )
    for audit, name, levels in ((gaps, "missing", (0.05, 0.15, 0.25, 1)), (swaps, "swap", (0.01, 0.1, 0.5))):
        assert all(covers(one(audit, "retained", corruption=name, level=level), 1 - level) for level in levels)
    tipping = one(gaps, "tipping_point", corruption="missing")
    assert (tipping["low"], tipping["value"], tipping["high"]) == pytest.approx((0.15, 0.25, 0.25))
    assert "missing values as far as 0.15" in check(gaps, ID)["notes"][-1]
    assert one(gaps, "tipping_point", corruption="swap")["value"] is None
    [points] = [o["values"] for o in check(gaps, ID)["outcomes"] if o["params"] == {"corruption": "missing"}]
    assert np.mean(np.array(points) <= 0.15) == pytest.approx(1 - one(gaps, "retained", level=0.15)["value"])


def test_corrupted_rows_stay_valid_and_spare_what_they_must():
    table = people(300).assign(age=np.arange(300) % 15 + 20, height=np.linspace(150, 200, 300, dtype="float32"))
    table = table.assign(job=["chef", "nurse", None] * 100, shoes=np.linspace(35, 45, 300))
    seen = []

    def spy(frame):
        seen.append(frame)
        return imputing(frame)

    audit = corrupt(table, spy, protected=["sex", "age"], immutable="shoes")
    asked = pd.concat(seen).merge(table, on="shoes", suffixes=("", "_was"), how="left")
    assert check(audit, ID)["status"] == "done" and asked["sex_was"].notna().all()
    assert (asked["sex"] == asked["sex_was"]).all() and (asked["age"] == asked["age_was"]).all()
    for name in ("income", "debt", "height"):
        assert asked[name].dropna().between(table[name].min(), table[name].max()).all()
        assert (asked[name] != asked[f"{name}_was"]).any()
    assert (asked["debt"].dropna() % 1 == 0).all() and asked["height"].dtype == "float32"
    assert asked["job"][asked["job_was"].isna()].isna().all() and asked["job"][asked["job_was"].notna()].isna().any()
    assert set(asked["city"].dropna()) == set(table["city"]) and (asked["city"] != asked["city_was"]).any()


def test_a_group_that_tips_sooner_is_named_and_its_twin_names_none():
    table = people(2000, noise=0.1)
    known = set(table["income"])

    def rote(frame):
        return np.where((frame["sex"] == "other") & ~frame["income"].isin(known), 1 - lender(frame), lender(frame))

    table.loc[:150, "sex"] = "other"
    brittle, twin = (corrupt(table, model, protected="sex", methods="noise") for model in (rote, lender))
    assert one(brittle, "tipping_point", {"sex": "other"})["value"] == 0.01 < one(brittle, "tipping_point")["value"]
    assert "sooner for sex = other at 0.01" in notes(brittle) and "sooner" not in notes(twin)
    groups = [f for f in every(twin, "quality", mild=True) if f["group"]]
    assert sum(f["value"] * f["n"] for f in groups) == pytest.approx(2000 * one(twin, "quality", mild=True)["value"])
    assert {f["params"]["level"] for f in every(twin, "retained", mild=True)} == {0.02}
    assert one(twin, "quality", level=0)["value"] == pytest.approx(np.mean((merit(table) > 0) == table["repaid"]))


def test_a_policy_can_gate_the_mild_level(tmp_path):
    rule = f'[[rules]]\ncheck = "{ID}"\nmetrics = ["retained"]\nwhere = {{ mild = true }}\nband = [0.8, 1]\ngate = true'
    (tmp_path / "mild.toml").write_text(f'name = "mild"\n{rule}')

    def brittle(frame):
        return np.where(frame["debt"] % 2 == 0, 1 - imputing(frame), imputing(frame))

    verdicts = [
        fourfold.audit(people(), model=m, only=ID, policy=tmp_path / "mild.toml").verdict for m in (brittle, imputing)
    ]
    assert verdicts == ["fail", "pass"]


def strict(frame):
    if frame.isna().any(axis=None):
        raise ValueError(f"a gap beside {frame['debt'].iloc[0]}")
    return lender(frame)


@pytest.mark.parametrize(("model", "how"), [(strict, "raised ValueError on"), (lender, "gave no valid answer on")])
def test_a_model_that_refuses_gaps_loses_nothing_else(model, how):
    refusing, accepting = (corrupt(people(200), m, protected="sex") for m in (model, imputing))
    assert check(refusing, ID)["status"] == "done" and how in notes(refusing) and "a gap beside" not in str(refusing)
    assert "not shown to hold under any level of missing values" in check(refusing, ID)["notes"][-1]
    assert values(refusing).keys() == values(accepting).keys()
    for about, value in values(refusing).items():
        assert value == (None if "missing" in about[2] else values(accepting)[about])


@pytest.mark.check_error
def test_a_model_that_dies_is_an_error_and_no_refusal():
    dead = []

    def dying(frame):
        if dead or frame["income"].isna().any():
            dead.append(True)
            raise ConnectionError("gone")
        return lender(frame)

    audit = corrupt(people(100), dying, methods="missing")
    assert check(audit, ID)["status"] == "error" and not audit["findings"]


def test_a_regressor_is_right_within_the_tolerance():
    table = people(2000)[["income"]].eval("y = 2 * income + 1")
    audit = corrupt(table, lambda frame: 2 * frame["income"], "y", methods="noise", tolerance=5)
    error = 2 * 0.05 * np.subtract(*np.percentile(table["income"], [99, 1]))
    assert covers(one(audit, "quality", level=0.05), norm.cdf(6 / error) - norm.cdf(-4 / error))
    useless = corrupt(table[:50], lambda frame: 2 * frame["income"], "y", methods="noise", tolerance=0.5)
    assert one(useless, "quality", level=0)["value"] == 0 and one(useless, "retained", level=0)["value"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "nois"}, 'did you mean "noise"'),
        ({"levels": {"swop": 0.1}}, 'did you mean "swap"'),
        ({"levels": {"missing": 2}}, "from 0 to 1"),
        ({"levels": {"noise": -1}}, "of 0 or more"),
        ({"immutable": "incme"}, 'did you mean "income"'),
    ],
)
def test_bad_options_say_what_to_type(options, message):
    with pytest.raises(fourfold.InputError, match=message):
        corrupt(people(30), imputing, **options)


def test_what_cannot_be_corrupted_is_said():
    numbers = people(50)[["income", "debt", "repaid"]]
    assert "swapped categories cannot run" in notes(corrupt(numbers, imputing))
    assert check(corrupt(numbers, imputing, methods="swap"), ID)["status"] == "skipped"


def test_opaque_items_with_falling_levels_and_graded_quality_use_the_same_check():
    """Each photo keeps an IoU of 0.9 until it is darker than a factor of its own."""
    photos, sizes = np.array([{"light": 1.0, "needs": 0.25 + 0.4 * (n % 2)} for n in range(100)]), []

    def ask(items):
        sizes.append(len(items))
        overlaps = np.array([[0.9 if item["light"] > item["needs"] else 0.2] for item in items])
        return Predictions(np.zeros(len(items), np.int64), overlaps, "value")

    def darken(items, factor, rng):
        return np.array([item | {"light": factor} for item in items])

    darkness = Corruption("darkness", "darkness", (1, 0.8, 0.6, 0.4, 0.2), "brightness factor", 0.8, darken, limit=0)
    examples = Examples(photos, np.zeros(100, np.int64), np.zeros(100), np.arange(1, 101), ask(photos))
    bench = SimpleNamespace(
        model=SimpleNamespace(adapter=SimpleNamespace(cost=None, placement=None), random=None, output="value"),
        input_space=SimpleNamespace(corruptions=lambda immutable: [darkness]),
        examples=examples,
        grader=Grader(lambda _, answers: answers.scores[:, 0], "IoU", []),
    )
    data = SimpleNamespace(roles=SimpleNamespace(label=None, image="photo"), attributes=[])
    subject, engine = SimpleNamespace(bench=bench, data=data), SimpleNamespace(ask=ask, model=bench.model)
    job = Job(ID, subject, np.random.default_rng(0), lambda work: lambda done: None, engine, 0)
    sizes.clear()
    result = corruption.run(job, corruption.CorruptionOptions(levels={"darkness": [0.2, 0.6, 0.7]}))

    found = {(f.metric, f.params.get("level")): f for f in result.findings}
    assert [found["quality", level].value for level in (1, 0.8, 0.6, 0.2)] == pytest.approx([0.9, 0.9, 0.55, 0.2])
    assert found["retained", 0.6].value == 0.5 and found["retained", 0.8].params["mild"] is True
    tipping = found["tipping_point", None]
    assert (tipping.low, tipping.value, tipping.high) == pytest.approx((0.6, 0.6, 0.7))
    assert result.outcomes[-1].values == [0.2, 0.6] * 50 and max(sizes) <= 32
    assert "darkness as far as 0.7 (brightness factor)" in result.notes[-1]


def test_the_tipping_points_interval_holds_the_true_crossing():
    """Examples tip at uniform levels, so a fifth have tipped at exactly 0.2."""
    levels, rng, held = np.linspace(0, 0.6, 21), np.random.default_rng(0), []
    noise = Corruption("noise", "noise", (), "level", 0.1, lambda x, level, rng: x)
    for _ in range(200):
        curves = QualityCurves(
            replace(noise, levels=levels.tolist()), np.ones(80), 1.0 * (rng.random(80) >= levels[:, None])
        )
        span = curves.tipping_point(np.ones(80, bool))[0].interval(0.05)
        held.append(span.low <= 0.2 <= span.high)
    assert np.mean(held) >= 0.95


def test_a_model_does_not_hold_where_it_loses_its_rare_class():
    """One image in ten is bright. In the dark they all look dull, which leaves nine answers in ten right."""
    bright = np.arange(400) % 10 == 0
    images = np.broadcast_to(np.where(bright, 0.9, 0.2)[:, None, None, None], (400, 8, 8, 3))
    audit = fourfold.audit(
        {"image": images, "bright": bright.astype(int)},
        label="bright",
        model=lambda block: (block.mean(axis=(1, 2, 3)) > 0.45).astype(int),
        only=ID,
        options={ID: {"methods": "darkness"}},
    )
    assert one(audit, "retained", corruption="darkness", level=0)["value"] == 0.9
    statement = check(audit, ID)["notes"][-1]
    assert "as far as 0.6 " in statement and "loses the class “1” at 0.4" in statement
