"""Whole audits of each kind of model."""

import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from planted import one
from skl2onnx import to_onnx
from sklearn.tree import DecisionTreeClassifier

import fourfold


def boosted(x, y, folder):
    model = xgboost.XGBClassifier(n_estimators=4, max_depth=3, enable_categorical=True, n_jobs=1).fit(x, y)
    return model, model.predict, {}


def light(x, y, folder):
    model = lightgbm.LGBMRegressor(n_estimators=4, verbose=-1, n_jobs=1).fit(x, y).booster_
    return model, model.predict, {}


def labels_only(x, y, folder):
    debt = x[["own debt"]].to_numpy(np.float32)
    model = DecisionTreeClassifier(max_depth=3).fit(debt, y)
    graph = to_onnx(model, debt[:1], options={"zipmap": False})
    del graph.graph.output[1]
    (folder / "m.onnx").write_bytes(graph.SerializeToString())
    return folder / "m.onnx", lambda x: model.predict(x[["own debt"]].to_numpy()), {"features": "own debt"}


NETWORK = torch.nn.Linear(1, 1)
NETWORK.load_state_dict({"weight": torch.tensor([[-0.02]]), "bias": torch.tensor([2.01])})


def neural(x, y, folder):
    torch.save(NETWORK.state_dict(), folder / "weights.pt")
    (folder / "my_network.py").write_text(
        f"import torch\nnet = torch.nn.Linear(1, 1)\nnet.load_state_dict(torch.load({str(folder / 'weights.pt')!r}))"
    )
    return "python:my_network:net", lambda x: x["own debt"] <= 100, {"features": "own debt"}


@pytest.mark.parametrize(
    ("make", "task", "output"),
    [
        (boosted, "classes", "probability"),
        (light, "amounts", "value"),
        (labels_only, "binary", "label"),
        (neural, "binary", "logit"),
    ],
)
def test_no_check_ends_in_error(table, tmp_path, monkeypatch, make, task, output):
    monkeypatch.syspath_prepend(tmp_path)
    x, y = table[0], table[1][task]
    model, predict, options = make(x[:300], y[:300], tmp_path)
    data = x.assign(y=y)
    audit = fourfold.audit(
        data[300:], train=data[:300], model=model, label="y", protected="sex", effort="quick", **options
    ).to_dict()
    assert [(run["id"], run["reason"]) for run in audit["checks"] if run["status"] == "error"] == []
    assert audit["model"]["output"] == output
    own, truth = np.asarray(predict(x[300:])), np.asarray(y[300:])
    metric, value = ("mae", np.abs(own - truth).mean()) if output == "value" else ("accuracy", (own == truth).mean())
    assert one(audit, metric, check="performance.overall")["value"] == pytest.approx(value)
