"""A handful of examples neither passes nor fails, in robustness or in explainability."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fourfold
from fourfold.checks.robustness.sample import cautious_share
from fourfold.policy.verdicts import decide

QUICK = {"only": ["robustness", "explainability.local"], "policy": "adversarial", "effort": "quick"}
TEXTS = ["the film was good fun", "a dull and bad story", "good acting all round", "bad from start to end"]


def gated(audit):
    findings = [f for f in audit.to_dict()["findings"] if f["verdict"] != "info" and not f["check"].startswith("perf")]
    assert {f["check"].partition(".")[0] for f in findings} == {"robustness", "explainability"}
    # An open premise must not be all that keeps a finding from a verdict.
    return {"withheld" if f["awaits"] else f["verdict"] for f in findings}


@pytest.mark.parametrize("band", [(0.8, 1), (0.5, 1)])
def test_no_count_among_fewer_than_ten_settles_a_gate(band):
    shares = [cautious_share(hits, total) for total in range(1, 10) for hits in range(total + 1)]
    assert {decide(share, band, 0.05) for share in shares} == {"inconclusive"}
    assert decide(cautious_share(0, 10), band, 0.05) == "fail"


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("by_length", [False, True])
def test_a_handful_of_texts(count, by_length):
    def model(texts):
        return np.array([0.1 + 0.8 * (len(text) % 2 if by_length else "good" in text) for text in texts])

    audit = fourfold.audit(pd.DataFrame({"text": TEXTS[:count]}), text="text", model=model, **QUICK)
    assert gated(audit) == {"inconclusive"}


@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("frequency", [0.3, 1e5])
def test_a_handful_of_rows(count, frequency):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 3)), columns=list("abc"))
    audit = fourfold.audit(rows, model=lambda x: expit(np.sin(frequency * x.to_numpy() @ [1, 2, 3])), **QUICK)
    assert gated(audit) == {"inconclusive"}


@pytest.mark.parametrize("frequency", [0.01, 1e5])
def test_a_handful_of_images(frequency):
    def model(images):
        return expit(np.sin(frequency * np.asarray(images, float).reshape(len(images), -1).sum(axis=1)))

    images = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    assert gated(fourfold.audit(images, model=model, **QUICK)) == {"inconclusive"}
