import re
from fnmatch import fnmatchcase
from html import unescape

import pytest
from planted import decisions, groups, lender, people

import fourfold
from fourfold.core.job import Result
from fourfold.core.registry import registry, variants
from fourfold.policy.judge import judge
from fourfold.policy.load import PRESETS, load_policy
from fourfold.record.basis import Share
from fourfold.record.finding import Metric
from fourfold.report import advice, audiences, page
from fourfold.report.plain_words import without_flags

PAGES = [page.render, audiences.executive, audiences.auditor, audiences.engineer]
HOSTILE = "<b>sex</b>; rm `x`"


def find(record, metric):
    return next(f for f in record.findings if f.metric == metric and f.verdict != "info")


def written(steps):
    return " ".join(map(str, steps))


def biased(rows, column="sex"):
    table = decisions(rows)
    table.loc[(table.sex == "female") & (table.index % 2 == 0), "approved"] = 0
    return groups(table.rename(columns={"sex": column}), protected=[column])._record


@pytest.fixture(scope="module")
def modelled():
    return fourfold.audit(people(200), model=lender, label="repaid", only="performance")._record


def leaking(record, modality, kind):
    run = record.check("privacy.membership").model_copy(update={"metrics": {"auc": Metric(title="AUC")}})
    changes = {
        "modality": modality,
        "model": record.model.model_copy(update={"kind": kind}),
        "checks": [run],
        "findings": [Result(run.id).add("auc", Share(hits=900, total=1000), 1000)],
    }
    return judge(record.model_copy(update=changes), load_policy("default"))


def test_a_failure_is_explained_from_its_numbers():
    record = biased(2000)
    finding = find(record, "selection_rate_ratio")
    explanation, steps = advice.explain(record, finding)
    assert f"{finding.basis.of.hits:,.0f} of {finding.basis.of.total:,.0f}" in explanation
    assert f"{finding.value:.2f}" in explanation and "0.8 to 1.25" in explanation
    assert "--model MODEL" in [step.command for step in steps] and "mitigate" not in written(steps)
    for text in (page.render(record), audiences.executive(record)):
        assert explanation in unescape(text) and "audit the model that made them" in text
    assert ">--model MODEL</code>" in page.render(record)


@pytest.mark.parametrize(
    ("modality", "kind", "word"),
    [
        ("table", "scikit-learn estimator (RandomForestClassifier)", "leaves"),
        ("table", "PyTorch module (Net)", "Regularise"),
        ("image", "PyTorch module (ResNet)", "weight decay"),
        ("qa", "language model", "passages"),
    ],
)
def test_privacy_advice_suits_the_model(modelled, modality, kind, word):
    record = leaking(modelled, modality, kind)
    steps = written(advice.explain(record, record.findings[0]).steps)
    assert word in steps and ("leaves" in steps) == (word == "leaves")


def test_the_option_that_is_advised_settles_the_finding():
    def audit(rows):
        options = {"robustness.attack": {"rows": rows, "epsilon": 0.05, "methods": "hill_climb"}}
        return fourfold.audit(people(4000), model=lender, label="repaid", only="robustness.attack", options=options)

    record = audit(30)._record
    assert record.verdict == "inconclusive"
    [step, *_] = advice.explain(record, find(record, "retained")).steps
    assert audit(int(re.search(r"^--set robustness.attack.rows=(\d+)$", step.command)[1])).verdict != "inconclusive"


def test_an_inconclusive_or_undefined_finding_says_what_it_needs():
    record = groups(decisions(100), options={"fairness.groups": {"rows": 100}})._record
    explanation, steps = advice.explain(record, find(record, "tpr_difference"))
    assert "cannot tell" in explanation and steps[0].text.endswith("where there are 100.")
    table = decisions(200)
    record = groups(table.assign(repaid=table.repaid.where(table.sex == "male", 0)))._record
    explanation, steps = advice.explain(record, find(record, "tpr_difference"))
    assert "Undefined" in explanation and steps


def test_what_was_required_and_skipped_is_a_step(tmp_path):
    policy = tmp_path / "reasons.toml"
    policy.write_text('extends = "lending"\nrequired = ["explainability.local"]\n')
    record = groups(decisions(), only=None, skip="fairness.flips,fairness.contexts,fairness.data").judge(policy)._record
    step = advice.next_steps(record)["explainability"][0]
    assert step.text.endswith("needs the model.") and step.command == "--model"


def test_users_text_stays_text():
    record = biased(600, HOSTILE)
    assert "“<b>sex</b>; rm 'x'”" in advice.explain(record, find(record, "selection_rate_ratio")).steps[0].text
    assert "<b>sex</b>" not in "".join(render(record) for render in PAGES)


def test_the_command_that_is_advised_quotes_the_column(modelled):
    record = biased(600, "a b; c").model_copy(update={"model": modelled.model, "train": modelled.data})
    steps = written(advice.explain(record, find(record, "selection_rate_ratio")).steps)
    assert "`fourfold mitigate DATA ... --target 'selection_rate_ratio:a b; c'`" in steps


def test_a_pass_has_a_summary_with_nothing_to_do():
    text = audiences.executive(groups(decisions(20_000))._record)
    assert "The closest calls" in text and "What to do" not in text and "Not checked, which is not a pass" in text


def test_every_gate_of_every_preset_has_advice_in_each_modality():
    gates = {
        (rule.check, metric, modality)
        for name in PRESETS
        for rule in load_policy(name).rules
        for check in variants()
        for metric in check.metrics
        for modality in check.modalities
        if rule.gate and rule.names(check.id, metric) and modality in (rule.modalities or [modality])
    }
    for check, metric, modality in gates:
        texts = [
            text
            for text in advice._entries()
            if check in text.checks
            and any(fnmatchcase(metric, pattern) for pattern in text.metrics)
            and modality in (text.modalities or [modality])
            and not text.given
        ]
        assert any(text.means for text in texts) and any(text.steps for text in texts), (check, metric, modality)


def test_every_step_stands_without_a_terminal():
    checks = {check.id for check in variants()}
    by_rules = [rule.advice for name in PRESETS for rule in load_policy(name).rules if rule.advice]
    for step in by_rules + [step for entry in advice._entries() for step in entry.steps]:
        text = advice._split(step).text
        assert not re.search("`|--[a-z]", text), f"put what to type in backticks after the last sentence: {step}"
        assert set(re.findall(r"\[(.*?)\]", text)) <= checks, step
        assert not any(re.search(rf"(?<!\[){re.escape(check)}", text) for check in checks), step


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("Use --only data to scan more.", "Use a scan of the data alone to scan more."),
        ("It needs the shap package (pip install shap).", "It needs the shap package."),
        ("it needs decisions; add --threshold", "it needs decisions"),
    ],
)
def test_a_note_is_reworded_for_a_reader_with_no_terminal(typed, plain):
    assert without_flags(typed) == plain


def test_the_options_that_advice_names_exist():
    named = re.findall(r"--set (\w+\.\w+)\.(\w+)=", " ".join(step for text in advice._entries() for step in text.steps))
    assert named and set(named) <= {(check.id, name) for check in variants() for name in check.options.model_fields}


def test_mitigation_is_advised_only_for_what_it_can_move():
    from fourfold.remedies.mitigate.methods import TREATABLE

    advised = {
        metric
        for text in advice._entries()
        for rule in (rule for name in PRESETS for rule in load_policy(name).rules if rule.gate)
        for metric in rule.metrics
        if rule.check in text.checks
        and "$mitigate" in " ".join(text.steps)
        and metric in registry("table")[rule.check].metrics
        and any(fnmatchcase(metric, pattern) for pattern in text.metrics)
    }
    assert "selection_rate_ratio" in advised and advised <= TREATABLE
