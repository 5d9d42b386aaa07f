"""Checks that sample in rounds stop when the policy has seen enough, and say so."""

import json

import numpy as np
import pytest
from planted import check, every, lender, measured, merit, people

import fourfold
from fourfold.core import job
from fourfold.record.basis import Share

ATTACK = "robustness.attack"
CORRUPTION = "robustness.corruption"
EXPLAIN = "explainability.local"
TABLE = people(1500)
SCALE = {"income": 1.5, "debt": 4}


def attack(epsilon, model=lender, rows=None, **settings):
    options = {"methods": "hill_climb", "rounds": 2, "epsilon": epsilon, "scale": SCALE} | (
        {"rows": rows} if rows else {}
    )
    return fourfold.audit(TABLE, model=model, label="repaid", only=ATTACK, options={ATTACK: options}, **settings)


def worst_case(audit, metric="retained"):
    [finding] = [each for each in every(audit, metric, {}, attack="all") if "class" not in each["params"]]
    return finding


def sampling(audit, name=ATTACK):
    [looks] = check(audit, name)["sampling"]
    return looks


@pytest.fixture(scope="module")
def sturdy():
    return attack(0.1)


@pytest.fixture(scope="module")
def borderline():
    return attack(2.2)


def test_a_clear_gate_stops_at_the_first_look_with_a_widened_interval(sturdy):
    assert sampling(sturdy) == {"sizes": [150], "cap": 600, "spent": 1 / 16, "stopped": "settled", "policy": "default"}
    finding = worst_case(sturdy)
    plain = Share(**finding["basis"] | {"spent": 1})
    assert finding["verdict"] == "pass" and finding["low"] == pytest.approx(plain.interval(0.05 / 16).low)


def test_a_gate_near_its_edge_goes_on_and_every_round_counts_as_the_closed_form_says(borderline):
    assert (sampling(borderline)["sizes"], sampling(borderline)["stopped"]) == ([150, 300, 600], "cap")
    [outcomes] = [each for each in check(borderline, ATTACK)["outcomes"] if each["metric"] == "robust"]
    rows = TABLE.iloc[np.array(outcomes["rows"]) - 1]
    side = 2 * rows["repaid"] - 1
    income = (rows["income"] - side * 2.2 * 1.5).clip(TABLE["income"].min(), TABLE["income"].max())
    debt = (rows["debt"] + side * int(2.2 * 4)).clip(0, 199)
    robust = merit({"income": income, "debt": debt}) * side > 0
    assert len(set(outcomes["rows"])) == 600 and outcomes["values"] == robust.astype(float).tolist()
    assert worst_case(borderline, "robust_accuracy")["value"] == pytest.approx(robust.mean())
    for example in check(borderline, ATTACK)["counterexamples"]:
        assert example["before"]["income"] == TABLE["income"][example["row"] - 1]


def test_a_gate_that_will_yield_to_the_stability_check_keeps_no_attack_going():
    options = {ATTACK: {"methods": "hill_climb", "rounds": 2, "epsilon": 2.2, "scale": SCALE}}
    audit = fourfold.audit(TABLE, model=lender, label="repaid", only=[ATTACK, "robustness.stability"], options=options)
    assert sampling(audit)["stopped"] == "settled" and worst_case(audit)["verdict"] == "info"


def test_a_size_that_was_given_is_kept_and_spends_nothing():
    audit = attack(0.1, rows=400)
    assert sampling(audit) == {"sizes": [400], "cap": 400, "spent": 1, "stopped": "given", "policy": None}
    assert worst_case(audit, "robust_accuracy")["n"] == 400 and worst_case(audit)["basis"]["spent"] == 1


def test_the_policy_decides_how_far_to_go_and_a_saved_record_is_judged_by_its_widened_intervals(sturdy, tmp_path):
    finding = worst_case(sturdy)
    edge = (finding["low"] + Share(**finding["basis"] | {"spent": 1}).interval(0.05).low) / 2
    (strict := tmp_path / "strict.toml").write_text(
        f'extends = "default"\n[[rules]]\ncheck = "{ATTACK}"\nmetrics = ["retained"]\nwhere = {{ attack = "all" }}\n'
        f"overall = true\nband = [{edge}, 1]\ngate = true\n"
    )
    (saved := tmp_path / "audit.json").write_text(json.dumps(sturdy.to_dict()))
    assert worst_case(fourfold.load(saved).judge(strict))["verdict"] == "inconclusive"
    afresh = attack(0.1, policy=strict)
    assert len(sampling(afresh)["sizes"]) > 1 and worst_case(afresh)["verdict"] == "pass"

    (whole := tmp_path / "whole.toml").write_text('extends = "default"\nstop_early = false\n')
    assert sampling(attack(0.1, policy=whole))["sizes"] == [600]


def test_an_audit_that_is_interrupted_in_a_later_round_resumes_to_the_same_findings(borderline, tmp_path):
    class Counted:
        def __init__(self, until=np.inf):
            self.rows = 0
            self.until = until

        def __call__(self, frame):
            self.rows += len(frame)
            if self.rows > self.until:
                raise KeyboardInterrupt
            return lender(frame)

    attack(2.2, whole := Counted())
    with pytest.raises(KeyboardInterrupt):
        attack(2.2, Counted(0.8 * whole.rows), out=tmp_path)
    resumed = attack(2.2, rest := Counted(), out=tmp_path, resume=True)
    assert resumed.to_dict()["findings"] == borderline.to_dict()["findings"] and rest.rows < 0.7 * whole.rows
    assert sampling(resumed) == sampling(borderline)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Sampling took 3 looks and went on to 600 examples" in page and "3: effort" in page


def test_audits_that_stopped_at_different_sizes_are_paired_on_the_rows_that_they_share(sturdy):
    comparison = fourfold.compare(sturdy, attack(0.1, rows=600)).to_dict()
    [against] = comparison["comparisons"]
    counted = [change for change in against["changes"] if change["counts"]]
    assert against["verdict"] == "no regression" and counted and all(change["paired"] for change in counted)
    assert any(f"{ATTACK}.rows" in note for note in against["notes"])


def greys(count=700):
    """Return grey images. The mild darkness turns a fifth of them, and the mild loss of contrast none."""
    rng = np.random.default_rng(0)
    values = np.where(np.arange(count) % 5, rng.choice([40, 220], count), rng.integers(135, 150, count))
    return np.broadcast_to(values[:, None, None, None], (count, 6, 6, 3)).astype(np.uint8)


def brightness(images):
    return images.mean(axis=(1, 2, 3))


def test_each_corruption_goes_on_only_at_its_gated_level_and_only_until_it_is_settled():
    options = {CORRUPTION: {"methods": "contrast,darkness"}}
    audit = fourfold.audit(greys(), model=brightness, only=CORRUPTION, effort="quick", options=options)
    findings = {(f["params"]["corruption"], f["params"]["level"]): f for f in every(audit, "retained", {})}
    gates = [findings["contrast", 0.8], findings["darkness", 0.8]]
    assert [(f["n"], f["basis"]["spent"], f["verdict"]) for f in gates] == [
        (125, 1 / 16, "pass"),
        (500, 13 / 16, "inconclusive"),
    ]
    assert {(f["n"], f["basis"]["spent"]) for f in findings.values() if f not in gates} == {(125, 1)}
    outcomes = {o["params"]["corruption"]: o for o in check(audit, CORRUPTION)["outcomes"] if o["metric"] == "quality"}
    assert outcomes["darkness"]["values"] == [float((row - 1) % 5 > 0) for row in outcomes["darkness"]["rows"]]
    assert check(audit, CORRUPTION)["queries"] <= 2 * 7 * 125 + 375


def test_explanations_stop_early_and_repeat():
    first, second = (fourfold.audit(TABLE.drop(columns="repaid"), model=lender, only=EXPLAIN) for _ in range(2))
    assert sampling(first, EXPLAIN)["stopped"] == "settled" and measured(first) == measured(second)
    gated = [finding for finding in first.to_dict()["findings"] if finding["verdict"] != "info"]
    assert {(finding["verdict"], finding["basis"]["spent"] < 0.2) for finding in gated} == {("pass", True)}


@pytest.fixture(scope="module")
def network():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(108, 3)).eval()


def test_rounds_of_images_keep_each_counterexample_with_its_own_image(network):
    images = np.random.default_rng(0).integers(256, size=(260, 6, 6, 3), dtype=np.uint8)
    audit = fourfold.audit(images, model=network, only=ATTACK, effort="quick")
    assert len(sampling(audit)["sizes"]) > 1
    replayed = fourfold.replay(audit, model=network).to_dict()["counterexamples"]
    assert replayed and {pair["status"] for pair in replayed} == {"holds"}


def test_quick_effort_spends_a_costly_models_passes_on_what_the_policy_judges(network, monkeypatch):
    monkeypatch.setitem(job.ALLOWANCE, "quick", 400 * 108 * 3)
    images = np.random.default_rng(0).integers(256, size=(60, 6, 6, 3), dtype=np.uint8)

    def audit(**options):
        return fourfold.audit(images, model=network, only=[ATTACK, CORRUPTION], effort="quick", options=options)

    lean = audit()
    assert {finding["params"]["epsilon"] for finding in every(lean, "retained", check=ATTACK)} == {8 / 255}
    gated = [finding for finding in every(lean, "retained", check=CORRUPTION) if finding["verdict"] != "info"]
    assert len(gated) == 7 and min(finding["n"] for finding in gated) >= 25

    whole = audit(**{ATTACK: {"epsilon": "1/255,8/255"}, CORRUPTION: {"rows": 7}})
    assert len({finding["params"]["epsilon"] for finding in every(whole, "retained", check=ATTACK)}) == 2
    assert check(lean, CORRUPTION)["queries"] < 0.7 * check(whole, CORRUPTION)["queries"]
