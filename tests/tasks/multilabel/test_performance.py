"""The measures equal scikit-learn's and the published check values, and their intervals cover."""

import numpy as np
import pandas as pd
import pytest
from multilabel import baseline, by_scikit_learn, coverage
from planted import one
from tagging import LABELS, audit, items, tagger

import fourfold


def audit_of(truth, given):
    table = pd.DataFrame({"row": np.arange(len(truth))})
    return audit(table, label=np.array(truth), model=lambda frame: np.array(given)[frame["row"]], person="none")


def test_the_check_values():
    record = audit_of([[1, 0, 1], [0, 1, 0], [1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 1]])
    values = [one(record, metric)["value"] for metric in ("micro_f1", "macro_f1", "hamming_loss", "exact_match")]
    assert values == pytest.approx([0.7273, 0.7111, 0.25, 0.25], abs=5e-5)

    record = audit_of([[1, 0]] * 45 + [[0, 1]] * 15, [[1, 0]] * 30 + [[0, 0]] * 15 + [[1, 1]] * 15)
    f1 = one(record, "f1", **{"class": "label_0"})
    assert [f1["value"], f1["low"], f1["high"]] == pytest.approx([0.667, 0.548, 0.767], abs=5e-4)


def test_a_perfect_sample_leaves_room_for_error():
    record = audit_of([[1, 0], [0, 1], [1, 1]] * 10, [[1, 0], [0, 1], [1, 1]] * 10)
    assert one(record, "micro_f1")["low"] < 0.97 and one(record, "hamming_loss")["high"] > 0.03


def test_a_label_that_never_occurs_counts_as_zero_and_may_be_anything():
    macro = one(audit_of([[1, 0], [0, 0]] * 200, [[1, 0], [0, 0]] * 200), "macro_f1")
    assert (macro["value"], macro["high"]) == pytest.approx((0.5, 1))


@pytest.fixture(scope="module")
def go_emotions(shared_data):
    test, truth, labels, model = baseline(shared_data)
    return truth, model.predict_proba(test["text"]), labels, model


def test_it_equals_scikit_learn_on_go_emotions(go_emotions, shared_data):
    truth, scores, labels, model = go_emotions
    record = audit(shared_data / "scans/goemotions/test.csv.gz", text="text", label="labels", model=model)
    ours = {(own["metric"], own["params"].get("class")): own["value"] for own in record["findings"]}
    ours = {name: np.nan if value is None else value for name, value in ours.items()}
    assert ours == pytest.approx(by_scikit_learn(truth, scores > 0.5, scores, labels), abs=1e-9, nan_ok=True)
    assert [own["id"] for own in record["premises"] if own["status"] == "open"] == []


@pytest.mark.parametrize("rows", [200, 1000])
def test_the_intervals_cover_on_go_emotions(go_emotions, rows):
    truth, scores, labels, _ = go_emotions
    covered = coverage(truth, scores, labels, rows, samples=500)
    assert len(covered) == 8 and min(covered.values()) >= 0.93, covered


def test_a_comparison_pairs_the_rows_and_sees_a_small_loss():
    table = items(2000)

    def forgetful(frame):
        return tagger(frame) * np.where(np.asarray(frame["a"]) > 1.9, 0, 1)[:, None]

    options = {"task": "multilabel", "label": LABELS, "only": "performance"}
    sound, worse = (fourfold.audit(table, model=model, **options) for model in (tagger, forgetful))
    assert one(worse, "micro_f1")["high"] > one(sound, "micro_f1")["low"]
    assert fourfold.compare(sound, worse).regressed
    assert not fourfold.compare(worse, sound).regressed and not fourfold.compare(sound, sound).regressed
