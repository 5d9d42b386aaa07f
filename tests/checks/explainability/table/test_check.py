import numpy as np
import pandas as pd
import pytest
from lime.lime_tabular import LimeTabularExplainer
from planted import check, lender, one, people
from sklearn.ensemble import RandomForestClassifier

import fourfold
from fourfold.checks.explainability.explainers import lime
from fourfold.checks.explainability.metrics import faithfulness
from fourfold.checks.explainability.table.removal import insertion_test
from fourfold.data.encoding import Feature
from fourfold.models.outputs import Predictions

ID = "explainability.local"


def explain(x, predict, row, samples=5000):
    discretiser = lime.Discretiser([Feature(str(at), (str(at),)) for at in range(x.shape[1])], x)
    drawn = lime.draw_samples(x, samples, np.random.default_rng(0))
    return lime.fit_surrogate(
        discretiser.bins(row[None])[0], predict(row[None])[0], discretiser.bins(drawn).T, predict(drawn), 10
    )


def local(table, model, **options):
    return fourfold.audit(
        table, model=model, only="explainability.local", options={"explainability.local": options}
    ).to_dict()


def scrambled(frame):
    return pd.util.hash_pandas_object(frame, index=False).to_numpy() % 1000 / 1000


def test_lime_recovers_the_weights_of_a_linear_model():
    x = np.random.default_rng(0).integers(0, 2, (1000, 3)).astype(float)
    explanation = explain(x, lambda x: 0.2 + 0.5 * x[:, 0] - 0.1 * x[:, 1], np.ones(3))
    assert explanation.weights == pytest.approx([0.5, -0.1, 0], abs=0.01) and explanation.fit > 0.999


def test_lime_agrees_with_the_lime_package():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6))
    model = RandomForestClassifier(20, max_depth=6, random_state=0).fit(
        x, x @ [2, -1, 1, 0.5, 0, 0] + x[:, 0] * x[:, 1] > 0
    )
    peer, ours, theirs = LimeTabularExplainer(x, random_state=0), [], []
    for row in x[:8]:
        ours += explain(x, lambda x: model.predict_proba(x)[:, 1], row).weights.tolist()
        theirs += [weight for _, weight in sorted(peer.explain_instance(row, model.predict_proba).as_map()[1])]
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99 and np.abs(np.subtract(ours, theirs)).max() < 0.05


def test_faithfulness_of_exact_attributions():
    effects = np.array([0.3, -0.1, 0.05, 0.2])
    found = [faithfulness(a, effects - 0.9) for a in (effects, -effects, 0 * effects)]
    assert found == pytest.approx([1, -1, np.nan], nan_ok=True)


@pytest.mark.parametrize(("effects", "wanted"), [([0.3, 0.1, 0.2], 1), ([0.3, -0.1, -0.2], 0)])
def test_monotonicity_of_exact_attributions(effects, wanted):
    test = insertion_test(np.ones(3), 0, np.array(effects), np.zeros((1, 3)))
    chances = 0.35 + next(test) @ effects
    with pytest.raises(StopIteration) as ended:
        test.send(Predictions(np.zeros(3, int), chances[:, None], "probability"))
    assert ended.value.value == wanted


def test_an_explainable_model_passes_and_one_that_no_weights_describe_does_not():
    smooth = local(people().drop(columns="repaid"), lender, rows=300)
    assert smooth["verdict"] == "pass" and one(smooth, "faithfulness", method="lime")["low"] > 0.6
    assert one(smooth, "faithfulness", method="random")["value"] == pytest.approx(0, abs=0.05)
    assert one(smooth, "monotonicity", method="lime")["n"] == 300

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 10)))
    noise = local(table, scrambled, draws=2, samples=1000)
    # The half of 300 rows that chose no explainer would leave it in doubt.
    assert (one(noise, "best_faithfulness_gain")["n"], one(smooth, "best_faithfulness_gain")["n"]) == (1350, 150)
    assert noise["verdict"] == "fail" and any(n.startswith("No explainer") for n in check(noise, ID)["notes"])
    for method in ("lime", "shapley"):
        assert one(noise, "stability", method=method)["high"] < 0.7 < one(smooth, "stability", method=method)["low"]


def test_the_interval_of_limes_fit_allows_for_the_luck_of_its_samples():
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(64, 6)))

    def fit(seed):
        options = {ID: {"methods": "lime", "samples": 100, "draws": 1}}
        return one(fourfold.audit(table, model=mixed, only=ID, options=options, seed=seed), "fit")

    def mixed(frame):
        return (frame[0] + 3 * scrambled(frame)) / 4

    fits = [fit(seed) for seed in range(8)]
    mean = np.mean([found["value"] for found in fits])
    assert sum(found["low"] <= mean <= found["high"] for found in fits) >= 7


def test_a_constant_model_has_undefined_faithfulness():
    audit = local(people(100), lambda frame: np.full(len(frame), 0.3))
    assert one(audit, "faithfulness", method="lime")["value"] is None and audit["verdict"] == "inconclusive"


@pytest.mark.parametrize("column", ["city", "income"])
def test_a_missing_value_can_be_the_reason(column):
    table = people(400)
    table.loc[::2, column] = np.nan
    evidence = check(local(table, lambda frame: 0.1 + 0.8 * frame[column].isna()), "explainability.local")["evidence"]
    first = next(
        shown["bars"][0]
        for shown in evidence
        if shown["row_level"] and shown["title"].startswith("By LIME") and shown["title"].endswith("“1”")
    )
    assert first["label"] == f"{column} = (missing)" and first["value"] == pytest.approx(0.8, abs=0.02)
