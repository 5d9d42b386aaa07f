"""Attacks towards a named class, against what linear programming and brute force say can be reached."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from planted import check, every, lender, people
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import fourfold

CHECK = "robustness.attack"


def audit(data, model, options, **settings):
    return fourfold.audit(data, model=model, options={CHECK: options}, **{"only": CHECK} | settings).to_dict()


def overall(record, metric, attack="all"):
    [finding] = [f for f in every(record, metric, {}, CHECK, attack=attack) if "class" not in f["params"]]
    return finding


def broken_rows(record):
    """Return the rows that were attacked, and those of them that were broken, counted from 0."""
    [outcomes] = [each for each in check(record, CHECK)["outcomes"] if each["metric"] == "robust"]
    assert None not in outcomes["values"]
    rows = np.array(outcomes["rows"]) - 1
    return set(rows), set(rows[np.array(outcomes["values"]) == 0])


def reachable(weights, bias, low, high, target):
    """Return the rows whose box holds a point where a linear model ranks the target first."""
    others = np.delete(np.arange(len(bias)), target)
    matrix = np.column_stack([weights[others] - weights[target], np.ones(len(others))])
    objective = np.append(np.zeros(weights.shape[1]), -1)
    best_margins = [
        -linprog(objective, matrix, bias[target] - bias[others], bounds=[*zip(*box, strict=True), (None, None)]).fun
        for box in zip(low, high, strict=True)
    ]
    return set(np.flatnonzero(np.array(best_margins) > 0))


def assert_aimed_at(record, target):
    run = check(record, CHECK)
    assert run["counterexamples"]
    assert {example["decision_after"] for example in run["counterexamples"]} == {target}
    for entry in [*record["findings"], *run["counterexamples"], *run["outcomes"]]:
        assert entry["params"]["target"] == target


def linear_module(weights, bias):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(weights.shape[1], len(bias)).requires_grad_(False)
    layer.weight[:] = torch.tensor(weights)
    layer.bias[:] = torch.tensor(bias)
    return torch.nn.Sequential(torch.nn.Flatten(), layer)


@pytest.mark.parametrize("target", [0, 2])
def test_rows_reach_a_class_where_the_linear_program_says(target):
    rng = np.random.default_rng(0)
    weights, bias, x = rng.normal(size=(4, 3)), np.zeros(4), rng.normal(size=(80, 3))
    table = pd.DataFrame(x, columns=list("abc"))
    options = {"target": target, "epsilon": 0.5, "scale": dict.fromkeys("abc", 1), "comparison_rows": 80}
    record = audit(table, linear_module(weights, bias), options)

    low, high = np.maximum(x - 0.5, x.min(axis=0)), np.minimum(x + 0.5, x.max(axis=0))
    decisions = (x @ weights.T).argmax(axis=1)
    attacked = set(np.flatnonzero(decisions != target))
    exact = reachable(weights, bias, low, high, target) & attacked
    by_any_class = {
        row for other in range(4) for row in reachable(weights, bias, low, high, other) if decisions[row] != other
    }
    assert 5 < len(exact) < len(by_any_class & attacked) - 5
    assert broken_rows(record) == (attacked, exact)
    for attack in ("hill_climb", "zoo", "hop_skip_jump", "fgsm", "pgd"):
        broken = len(attacked) - overall(record, "retained", attack)["basis"]["hits"]
        assert 0.7 * len(exact) <= broken <= len(exact), attack
    assert f"{80 - len(attacked)} of the 80 sampled rows, which were left out" in " ".join(
        check(record, CHECK)["notes"]
    )
    assert_aimed_at(record, str(target))


def test_a_targeted_attack_is_not_scored_as_if_it_were_towards_any_class():
    def score(options):
        record = audit(people(300), lender, options, label="repaid", policy="classic", effort="quick")
        return record["scores"]["robustness"]

    assert score({}) is not None
    assert score({"target": 1}) is None


def test_images_reach_a_class_where_the_linear_program_says():
    rng = np.random.default_rng(0)
    images = rng.uniform(0.35, 0.65, (60, 5, 5, 3)).astype(np.float32)
    x = images.transpose(0, 3, 1, 2).reshape(60, -1).astype(float)
    weights = rng.normal(size=(4, 75))
    bias = -weights @ x.mean(axis=0)
    labels = (x @ weights.T + bias).argmax(axis=1)
    options = {"target": "1", "epsilon": 0.012, "queries": 300}
    record = audit({"image": images, "y": labels}, linear_module(weights, bias), options, image="image", label="y")

    attacked = set(np.flatnonzero(labels != 1))
    exact = reachable(weights, bias, x - 0.012, x + 0.012, 1) & attacked
    nearly_all = reachable(weights, bias, x - 0.0115, x + 0.0115, 1) & attacked
    assert 10 < len(exact) < len(attacked) - 10
    tried, broken = broken_rows(record)
    assert tried == attacked and nearly_all <= broken <= exact
    for attack, share in {"fgsm": 0.7, "pgd": 0.9, "apgd": 0.9, "square": 0.6}.items():
        assert len(attacked) - overall(record, "retained", attack)["basis"]["hits"] >= share * len(exact), attack
    assert not every(record, "retained", attack="deepfool")
    assert any("DeepFool cannot run" in note and "target" in note for note in check(record, CHECK)["notes"])
    assert_aimed_at(record, "1")

    alone = audit({"image": images}, linear_module(weights, bias), options | {"methods": "deepfool"}, image="image")
    assert check(alone, CHECK)["status"] == "skipped" and premise_status(alone) == "open"


TOPICS = {
    "football": (0, 3),
    "tennis": (0, 1),
    "election": (1, 2.5),
    "senate": (1, 1.2),
    "market": (2, 2),
    "bank": (2, 0.8),
}
"""Each keyword's class and weight."""
HEADLINES = ["it is all about the {} and the {} and the {}".format(*words) for words in permutations(TOPICS, 3)][::3]


def topic_logits(words):
    logits = np.zeros(3)
    for topic, weight in (TOPICS[word] for word in words if word in TOPICS):
        logits[topic] += weight
    return logits + np.array([0.02, 0.01, 0])


@pytest.mark.parametrize("search", ["quick", "paper"])
@pytest.mark.parametrize("typos", [1, 2])
def test_texts_reach_a_class_where_brute_force_says(typos, search):
    """A typo only takes a keyword away, so the reachable classes are those of the texts with keywords deleted."""

    def model(texts):
        return softmax([topic_logits(text.split()) for text in texts], axis=1)

    options = {"target": 2, "methods": "deepwordbug", "share": (typos + 0.1) / 11, "search": search}
    record = audit(pd.DataFrame({"headline": HEADLINES}), model, options, text="headline")

    keywords = [[word for word in text.split() if word in TOPICS] for text in HEADLINES]
    attacked = {row for row, words in enumerate(keywords) if topic_logits(words).argmax() != 2}
    exact = {
        row
        for row in attacked
        if any(topic_logits(kept).argmax() == 2 for n in (3 - typos, 2) for kept in combinations(keywords[row], n))
    }
    assert 3 < len(exact) < len(attacked) - 3
    assert broken_rows(record) == (attacked, exact)
    assert_aimed_at(record, "2")


def premise_status(record):
    return next(premise["status"] for premise in record["premises"] if premise["id"] == "attack_target")


def denies_on_a_trap(frame):
    """Approves by income alone, and denies anyone whose debt is a multiple of 7."""
    return np.where(frame["debt"] % 7 == 0, 0.1, np.where(frame["income"] > 50, 0.9, 0.2))


@pytest.mark.parametrize("policy", ["default", "adversarial"])
def test_a_target_cannot_earn_the_pass_that_an_untargeted_attack_denies(policy):
    table = people(300).query("debt % 7 != 0 and abs(income - 50) > 5")[["income", "debt"]]
    options = {"methods": "hill_climb", "epsilon": 0.05}
    untargeted, approved, denied = (
        audit(table, denies_on_a_trap, options | {"target": target}, policy=policy) for target in (None, 1, 0)
    )
    assert untargeted["verdict"] == denied["verdict"] == "fail" and premise_status(denied) == "immaterial"
    retained = overall(approved, "retained")
    assert (retained["value"], retained["verdict"], retained["awaits"]) == (1, "inconclusive", ["attack_target"])
    assert approved["verdict"] == "inconclusive" and premise_status(approved) == "open"


def test_a_certificate_stays_untargeted_and_still_decides():
    table = people(400, noise=0.05)[["income", "debt", "repaid"]]
    model = LogisticRegression(max_iter=500).fit(table[["income", "debt"]], table["repaid"])
    settings = {"label": "repaid", "only": [CHECK, "robustness.certify"], "policy": "adversarial"}
    options = {"methods": "hill_climb", "epsilon": 0.01}
    untargeted, targeted = (audit(table, model, options | {"target": target}, **settings) for target in (None, 1))
    assert every(targeted, "retained", check="robustness.certify") == every(
        untargeted, "retained", check="robustness.certify"
    )
    assert untargeted["verdict"] == targeted["verdict"] == "pass" and premise_status(targeted) == "immaterial"


def test_a_target_that_every_example_has_already_tests_nothing():
    record = audit(people(50)[["income", "debt"]], lambda frame: 0.6 + lender(frame) / 10, {"target": 1})
    assert "already gives every sampled row" in check(record, CHECK)["reason"] and premise_status(record) == "open"


def test_a_target_is_named_as_the_user_knows_it_or_refused():
    table = people(30)
    options = {"methods": "hill_climb", "epsilon": 0.05}
    named = audit(table, lender, options | {"target": "Repaid"}, label="repaid", class_names={"1": "repaid"})
    assert overall(named, "retained")["params"]["target"] == "1"
    with pytest.raises(fourfold.InputError, match=r"cat.*robustness\.attack\.target.*choose from .0., .1."):
        audit(table, lender, options | {"target": "cat"}, label="repaid")
    with pytest.raises(fourfold.InputError, match="has no classes"):
        audit(table.eval("limit = income * 1.37"), lambda frame: 1.4 * frame["income"], {"target": 1}, label="limit")
