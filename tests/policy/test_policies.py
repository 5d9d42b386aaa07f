import numpy as np
import pandas as pd
import pytest
import tomli_w
from planted import decisions, groups, lender, one, people

import fourfold
from fourfold.core.check import PARAMS
from fourfold.policy.load import PRESETS, load_policy, preset_fields

RULE = 'extends = "default"\n[[rules]]\ncheck = "fairness.groups"\n'


@pytest.fixture
def written(tmp_path):
    def write(text, name="own"):
        (tmp_path / f"{name}.toml").write_text(text)
        return tmp_path / f"{name}.toml"

    return write


@pytest.fixture(scope="module")
def fair():
    audit = groups(decisions(20_000))
    assert audit.verdict == "pass"
    return audit


def counted(options=None, **cells):
    """From each group's true positives, false negatives, false positives and true negatives."""
    kinds = [(1, 1), (1, 0), (0, 1), (0, 0)]
    rows = [(name, *kind) for name, own in cells.items() for kind, n in zip(kinds, own, strict=True) for _ in range(n)]
    return groups(pd.DataFrame(rows, columns=["sex", "repaid", "approved"]), **options or {})


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_names_only_what_exists_and_gives_reasons(written, name):
    policy = load_policy(name)
    assert load_policy(written(tomli_w.dumps(preset_fields(name)), name)) == policy
    assert policy.why and all(rule.why for rule in policy.rules if rule.gate)


def test_the_known_params_cover_an_audit():
    audit = fourfold.audit(
        people(200),
        model=lender,
        label="repaid",
        protected="sex",
        only="fairness",
        effort="quick",
        threshold=[0.4, 0.5],
    )
    assert {"method", "threshold"} <= {name for f in audit.to_dict()["findings"] for name in f["params"]} <= set(PARAMS)


def test_a_policy_builds_on_another_and_the_record_holds_all_of_it(fair, written, tmp_path):
    written('extends = "hiring"\nsmall_group = 0.05\nweights = { privacy = 3 }', "firm")
    rule = '[[rules]]\ncheck = "fairness.groups"\nmetrics = ["precision_ratio"]\nband = [1.5, 2]\ngate = true'
    judged = fair.judge(written(f'extends = "firm.toml"\n{rule}', "team"))
    judged.save(tmp_path / "out")
    (tmp_path / "firm.toml").unlink()
    policy = fourfold.load(tmp_path / "out").to_dict()["policy"]
    assert (policy["name"], policy["small_group"], policy["required"]) == ("team", 0.05, ["fairness.groups"])
    assert policy["weights"] == {"fairness": 2, "privacy": 3}
    assert len(policy["rules"]) == len(load_policy("hiring").rules) + 1
    # The rule says nothing of the score, so the measure is still one of the eight.
    assert (judged.verdict, judged.scores["fairness"]) == ("fail", 4.9)
    assert judged.to_dict()["pillars"]["fairness"]["score_of"].startswith("7 of 8 measures")
    assert fair.verdict == "pass"


@pytest.mark.parametrize("name", PRESETS)
def test_judging_again_is_the_same_as_auditing_under_the_policy(name):
    first, direct = groups(decisions(), policy="classic").judge(name), groups(decisions(), policy=name)
    for part in ("findings", "summary", "scores", "policy"):
        assert first.to_dict()[part] == direct.to_dict()[part]


def test_judging_again_corrects_for_the_gates_of_the_new_policy(fair, written):
    more = fair.judge(written(RULE + 'metrics = ["*_difference"]\nband = [-0.1, 0.1]\ngate = true'))
    before, after = (one(audit, "selection_rate_ratio", {"sex": "female"})["joint"] for audit in (fair, more))
    assert after[0] < before[0] < before[1] < after[1]


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ('extends = "default"\nrequired = ["privacy.membership"]', "privacy.membership"),
        ('extends = "default"\nrequired = ["privacy.inversion"]', "privacy.inversion"),
        ('extends = "default"\nrequired = ["performance.overall"]', "performance.overall"),
        (RULE + 'metrics = ["tpr", "auc"]\nband = [0.5, 1]\ngate = true', "auc of fairness.groups"),
        (
            RULE + 'metrics = ["tpr"]\nwhere = { threshold = 0.3 }\nband = [0.5, 1]\ngate = true',
            "tpr of fairness.groups (threshold = 0.3)",
        ),
    ],
)
def test_what_a_policy_asks_for_and_was_not_measured_bars_a_pass(fair, written, text, missing):
    judged = fair.judge(written(text))
    assert (judged.verdict, judged.to_dict()["overall"]["missing"]) == ("inconclusive", [missing])
    assert missing in judged.summary


def test_an_optional_gate_or_one_for_other_data_does_not(fair, written):
    gate = RULE + 'metrics = ["auc"]\nband = [0.5, 1]\ngate = true\n'
    assert fair.judge(written(gate + "optional = true")).verdict == "pass"
    assert fair.judge(written(gate + 'modalities = ["image"]')).verdict == "pass"


def test_hiring_compares_with_the_best_off_group_and_not_the_largest():
    cells = {"large": (5000, 0, 0, 5000), "high": (3000, 0, 0, 2000), "low": (2150, 0, 0, 2850)}
    audit = counted({"reference": {"sex": "large"}}, **cells)
    hiring = audit.judge("hiring")
    assert (audit.verdict, hiring.verdict) == ("pass", "fail")
    assert one(hiring, "four_fifths_ratio", {"sex": "low"})["value"] == pytest.approx(0.43 / 0.6)


@pytest.mark.parametrize(
    ("other", "failing"),
    [
        ((9000, 1000, 1000, 9000), set()),
        ((4500, 500, 2000, 18000), {"default", "hiring", "lending"}),  # Another base rate, and the same errors.
        ((8300, 1700, 1000, 9000), {"assistive", "clinical", "punitive"}),  # More who would repay are refused.
        ((9000, 1000, 1700, 8300), {"clinical"}),  # More who would not are approved.
    ],
)
def test_each_preset_fails_the_harm_that_it_is_for(other, failing):
    audit = counted(a=(18000, 2000, 2000, 18000), b=other)
    names = ("default", "hiring", "lending", "clinical", "assistive", "punitive")
    assert {name for name in names if audit.judge(name).verdict == "fail"} == failing


def test_gating_every_measure_of_a_fair_model_again_seldom_fails_it(written):
    policy = written(RULE + 'metrics = ["tpr_ratio", "fpr_ratio", "precision_ratio"]\nband = [0.99, 1.01]\ngate = true')
    rng = np.random.default_rng(0)
    audits = [counted(**{name: rng.multinomial(200, [0.3, 0.2, 0.2, 0.3]) for name in "abcd"}) for _ in range(15)]
    assert sum(audit.judge(policy).verdict == "fail" for audit in audits) <= 2
    assert sum(audit.judge("classic").verdict == "fail" for audit in audits) >= 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE + 'metrics = ["tpr"]\nwhere = { treshold = 1 }', 'no param "treshold"; did you mean "threshold"'),
        (RULE + 'metrics = ["tpr"]\nnearest = { epsilom = 1 }', 'did you mean "epsilon"'),
        (RULE + 'metrics = ["tpr"]\nmodalities = ["images"]', 'rule 1: there is no modality "images"; did you mean'),
        (RULE.replace("groups", "flips") + 'metrics = ["*"]\nmodalities = ["qa"]', "does not serve the modality"),
        (RULE + 'metrics = ["tpr"]\nunless = "robustness.certfy"', 'did you mean "robustness.certify"'),
        (RULE + 'metrics = ["tpr"]\nband = []', "rule 1: a band is two finite numbers"),
        (RULE + 'metrics = ["tpr"]\nband = [0, inf]', "rule 1: a band is two finite numbers"),
        (RULE + 'metrics = ["tpr"]\nband = [0.5, 0.5]', "rule 1: band cannot be .* must be below"),
        (RULE + 'metrics = ["tpr_difference"]\nband = [-0.05, 0.05]', "add gate = true or gate = false"),
        (RULE + 'metrics = ["x*"]', "has no metric"),
        ('extends = "default"\nweights = { fairnes = 1 }', 'did you mean "fairness"'),
        *(
            (f'extends = "default"\nweights = {{ privacy = {w} }}', "above 0")
            for w in ("0", "-1", "nan", "true", '"a"')
        ),
        ('extends = "default"\nrequired = ["privacy"]', 'there is no check "privacy"'),
        ('extends = "default"\nsmall_group = 30', "small_group cannot be"),
        ('extend = "default"', 'did you mean "extends"'),
        ('extends = "hirring"', '"hirring", which own.toml extends, not found'),
        ('extends = "own.toml"', "circle .own.toml extends own.toml"),
        ('extends = "other.toml"', "own.toml extends other.toml extends own.toml"),
        ("", "has no rules"),
    ],
)
def test_a_faulty_policy_is_refused(written, text, message):
    written('extends = "own.toml"', "other")
    with pytest.raises(fourfold.InputError, match=message):
        load_policy(written(text))
