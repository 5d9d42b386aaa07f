"""VERIFAI's three examples, judged from their published measurements. Its models and rows are not public."""

import numpy as np
import pandas as pd
import pytest
from planted import groups, one

import fourfold
from fourfold.core.job import Result
from fourfold.policy.judge import judge
from fourfold.policy.load import load_policy
from fourfold.policy.verifai import round_score
from fourfold.record.basis import Estimate

LESIONS = [
    [4, 0, 0, 0, 0, 1, 0],
    [0, 15, 10, 0, 1, 1, 0],
    [0, 0, 128, 0, 2, 0, 0],
    [0, 1, 1, 1, 0, 0, 0],
    [0, 2, 2, 0, 17, 2, 1],
    [0, 0, 0, 0, 2, 3, 0],
    [0, 1, 1, 0, 0, 1, 3],
]


def finding(check, metric, value, **params):
    return Result(check).add(metric, Estimate(estimate=value, below=0.01, above=0.01), 200, params=params)


def judged(audit, modality, *added, policy="classic"):
    record = audit._record
    return judge(
        record.model_copy(update={"modality": modality, "findings": [*record.findings, *added]}), load_policy(policy)
    )


def points(record):
    return [*record.scores.model_dump().values()]


@pytest.fixture(scope="module")
def heart():
    """Error-free decisions at the rates that give the published disparate impact and parity difference."""
    rows = [("a", 1)] * 35 + [("a", 0)] * 38 + [("b", 1)] * 18 + [("b", 0)] * 9
    return groups(pd.DataFrame(rows, columns=["sex", "repaid"]).eval("approved = repaid"))


def test_heart_disease(heart):
    assert one(heart, "selection_rate_ratio", {"sex": "b"})["value"] == pytest.approx(1.3905, abs=5e-5)
    assert one(heart, "selection_rate_difference", {"sex": "b"})["value"] == pytest.approx(0.1872, abs=5e-5)
    record = judged(
        heart,
        "table",
        finding("privacy.membership", "auc", 0.6, attack="attack_model"),
        finding("privacy.membership", "auc", 0.9, attack="lira"),
        finding("robustness.attack", "robust_accuracy", 0.8, attack="all", epsilon=0.05),
        finding("explainability.local", "faithfulness", 0.66, method="lime"),
        finding("explainability.local", "monotonicity", 0.5, method="lime"),
        finding("explainability.local", "faithfulness", 0.99, method="shapley"),
    )
    assert points(record) == [7.5, 8, 8, 8, 6]
    assert record.pillars["fairness"].score_of.startswith("3 of 17")


def test_classic_fails_on_bare_values_where_the_default_cannot_tell(heart):
    assert (heart.verdict, heart.judge("classic").verdict) == ("inconclusive", "fail")
    # With no AUC and an undefined odds ratio, seven of the nine measures are left.
    assert heart.scores["fairness"] == pytest.approx(10 * 5 / 7)


def test_skin_lesions():
    truth, said = (np.repeat(side.ravel(), np.ravel(LESIONS)) for side in np.indices((7, 7)))
    table = pd.DataFrame({"note": "lesion", "truth": truth, "said": said})
    audit = fourfold.audit(
        table, text="note", label="truth", decision="said", task="classification", only="performance,fairness.classes"
    )
    assert one(audit, "macro_f1")["value"] == pytest.approx(0.6833, abs=5e-5)
    assert one(audit, "accuracy")["value"] == pytest.approx(0.855)
    explained = {"faithfulness": 0.4, "max_sensitivity": 0.25, "sparseness": 0.54, "random_logit": 0.3}
    added = [
        finding("privacy.membership", "auc", 0.51, attack="shadow"),
        finding("privacy.membership", "auc", 0.52, attack="population"),
        finding("robustness.attack", "robust_accuracy", 0.52, attack="all", norm="linf", epsilon=0.03),
        *(finding("explainability.local", *each, method="integrated_gradients") for each in explained.items()),
    ]
    assert points(judged(audit, "image", *added)) == [7.0, 7, 10, 5, 6]
    # The default policy gates only privacy here, and gives no score to what it did not judge.
    assert points(judged(audit, "image", *added, policy="default")) == pytest.approx([9.6, None, 9.6, None, None])


def attack(name, *values):
    metrics = ("robust_accuracy", "success_rate", "words_changed")
    return [finding("robustness.attack", *each, attack=name) for each in zip(metrics, values, strict=False)]


def test_drug_reviews(heart):
    record = judged(
        heart,
        "text",
        finding("fairness.classes", "macro_f1", 0.82),
        finding("privacy.membership", "auc", 0.5, attack="population"),
        *attack("textfooler", 0.16, 1 - 0.1739, 0.1069),
        *attack("pwws", 0.4, 0.55, 0.1),
        *attack("all", 0.0, 1.0),
        finding("explainability.local", "comprehensiveness", 0.5, method="deletion"),
    )
    assert points(record) == [pytest.approx(6.667, abs=5e-4), 8, 10, 2, None]
    assert record.overall.score_of == "Weakest: robustness. Not scored: explainability."
    assert judged(heart, "text", *attack("pwws", 0.9, 0.0)).scores.robustness == 10


def test_rounding():
    assert [round_score(10 * value) for value in (0, 0.144, 0.1469, 0.25, 0.58, 0.82, 0.96, 1)] == [
        0,
        1,
        2,
        3,
        6,
        8,
        10,
        10,
    ]


@pytest.mark.parametrize(("modality", "params"), [("image", {"norm": "linf", "epsilon": 8 / 255}), ("text", {})])
def test_only_adversarial_gates_attacks_beyond_tables(heart, modality, params):
    for kept, verdict in ((0.1, "fail"), (0.7, "pass")):
        added = finding("robustness.attack", "retained", kept, attack="all", **params)
        assert judged(heart, modality, added, policy="adversarial").findings[-1].verdict == verdict
        assert judged(heart, modality, added, policy="default").findings[-1].verdict == "info"
