import numpy as np
import pandas as pd
import pytest
from planted import check, one
from sklearn import metrics

import fourfold


def test_three_classes_equal_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(["cat", "dog", "eel"], 400)
    guess = np.where(rng.random(400) < 0.6, truth, rng.choice(["cat", "dog", "eel"], 400))
    audit = fourfold.audit(
        pd.DataFrame({"y": truth, "d": guess}), label="y", decision="d", only="performance"
    ).to_dict()
    assert one(audit, "accuracy")["value"] == pytest.approx(metrics.accuracy_score(truth, guess))
    assert one(audit, "balanced_accuracy")["value"] == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
    for metric, expected in zip(
        ("precision", "recall", "f1"), metrics.precision_recall_fscore_support(truth, guess), strict=False
    ):
        assert [one(audit, metric, **{"class": name})["value"] for name in ("cat", "dog", "eel")] == pytest.approx(
            expected
        )
    [matrix] = [shown for shown in check(audit, "performance.overall")["evidence"] if shown["kind"] == "matrix"]
    assert matrix["counts"] == metrics.confusion_matrix(truth, guess).tolist()
    assert audit["warnings"] == []
