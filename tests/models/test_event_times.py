"""Each library's risk by a time, against its own curves."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fourfold.errors import InputError
from fourfold.models.load import adapt

INPUTS = ["age", "marker"]
TIME = 0.8


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=200), "marker": rng.normal(size=200)})
    table["stage"] = rng.choice(["early", "late"], 200)
    event = rng.exponential(np.exp(-table["age"] - (table["stage"] == "late")))
    lost = rng.exponential(2, 200)
    return table.assign(time=np.minimum(event, lost), died=event <= lost)


def outcomes(patients):
    return patients[["died", "time"]].to_records(index=False).view(np.ndarray)


def scikit_survival(path, **options):
    module, name = path.split(".")
    return getattr(pytest.importorskip(f"sksurv.{module}"), name)(**options)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("linear_model.CoxPHSurvivalAnalysis", {}),
        ("linear_model.CoxnetSurvivalAnalysis", {"fit_baseline_model": True, "alphas": [0.1, 0.01]}),
        ("ensemble.GradientBoostingSurvivalAnalysis", {"n_estimators": 5}),
        ("ensemble.ComponentwiseGradientBoostingSurvivalAnalysis", {"n_estimators": 5}),
        ("ensemble.RandomSurvivalForest", {"n_estimators": 3}),
        ("tree.SurvivalTree", {"max_depth": 3}),
    ],
)
def test_scikit_survival_gives_one_less_its_own_curve(patients, path, options):
    model = make_pipeline(StandardScaler(), scikit_survival(path, **options)).fit(patients[INPUTS], outcomes(patients))
    times = adapt(model).event_times
    curves = model.predict_survival_function(patients[INPUTS])
    assert times.risk_by(patients[INPUTS], TIME) == pytest.approx([1 - curve(TIME) for curve in curves])
    assert not times.risk_by(patients[INPUTS], 1e-9).any()
    assert times.last_time == patients["time"].max()


@pytest.mark.parametrize(
    ("path", "options", "predicts_time"),
    [
        ("linear_model.CoxnetSurvivalAnalysis", {"alphas": [0.1]}, False),
        ("ensemble.RandomSurvivalForest", {"n_estimators": 3, "low_memory": True}, False),
        ("ensemble.GradientBoostingSurvivalAnalysis", {"n_estimators": 20, "loss": "squared"}, True),
        ("svm.FastSurvivalSVM", {"rank_ratio": 0}, True),
        ("svm.FastSurvivalSVM", {}, False),
    ],
)
def test_a_model_with_no_curves_says_which_way_it_ranks(patients, path, options, predicts_time):
    adapter = adapt(scikit_survival(path, **options).fit(patients[INPUTS], outcomes(patients)))
    assert (adapter.event_times.risk_by, adapter.event_times.predicts_time) == (None, predicts_time)
    assert (np.corrcoef(adapter.score(patients[INPUTS]), patients["age"])[0, 1] < 0) == predicts_time


def test_scikit_survivals_encoder_is_handed_its_categories(patients):
    inputs = patients[["age", "stage"]]
    steps = scikit_survival("preprocessing.OneHotEncoder"), scikit_survival("linear_model.CoxPHSurvivalAnalysis")
    model = make_pipeline(*steps).fit(inputs.astype({"stage": "category"}), outcomes(patients))
    expected = [1 - curve(TIME) for curve in model.predict_survival_function(inputs.astype({"stage": "category"}))]
    is_late = (inputs["stage"] == "late").to_numpy()
    assert adapt(model).event_times.risk_by(inputs[is_late], TIME) == pytest.approx(np.array(expected)[is_late])


@pytest.mark.parametrize(
    ("name", "options", "features", "coded"),
    [
        ("CoxPHFitter", {"formula": "age + stage"}, ["age", "stage"], [1]),
        ("CoxPHFitter", {"formula": "age", "strata": "stage"}, ["age", "stage"], [1]),
        ("WeibullAFTFitter", {"formula": "age + marker"}, INPUTS, []),
        ("AalenAdditiveFitter", {"formula": "age"}, ["age"], []),
    ],
)
def test_lifelines_gives_each_row_one_less_its_own_curve(patients, name, options, features, coded):
    model = getattr(pytest.importorskip("lifelines"), name)().fit(patients, "time", "died", **options)
    adapter = adapt(model)
    assert (adapter.features, adapter.coded) == (features, coded)
    rows = patients[features].iloc[[9, 2, 5, 0, 7, 1]]
    curves = [model.predict_survival_function(rows.iloc[[index]], times=[TIME]) for index in range(len(rows))]
    expected = [max(1 - curve.loc[:TIME].iloc[-1, 0], 0) for curve in curves]
    assert adapter.event_times.risk_by(rows, TIME) == pytest.approx(expected)


def test_a_model_that_was_not_fitted_is_refused():
    for model in (pytest.importorskip("lifelines").CoxPHFitter(), scikit_survival("tree.SurvivalTree")):
        with pytest.raises(InputError, match="has not been fitted"):
            adapt(model)


@pytest.mark.parametrize(
    ("name", "noise"), [("normal", stats.norm), ("logistic", stats.logistic), ("extreme", stats.gumbel_l)]
)
def test_xgboosts_accelerated_failure_time_gives_the_true_risk(name, noise):
    import xgboost

    x = np.repeat([[0.0], [1.0]], 2000, axis=0)
    times = np.exp(x[:, 0] + 0.7 * noise.rvs(size=len(x), random_state=0))
    matrix = xgboost.DMatrix(x, label_lower_bound=times, label_upper_bound=times)
    options = {"objective": "survival:aft", "aft_loss_distribution": name, "aft_loss_distribution_scale": 0.7}
    saved = xgboost.train(options, matrix, 30).save_raw("json")
    risks = adapt(xgboost.Booster(model_file=saved)).event_times.risk_by(pd.DataFrame([[0.0], [1.0]]), 1.5)
    assert risks == pytest.approx(noise.cdf((np.log(1.5) - np.array([0, 1])) / 0.7), abs=0.02)


def test_xgboosts_cox_model_only_ranks_and_takes_signed_times(patients):
    import xgboost

    signed = np.where(patients["died"], patients["time"], -patients["time"])
    times = adapt(
        xgboost.XGBRegressor(objective="survival:cox", n_estimators=2).fit(patients[INPUTS], signed)
    ).event_times
    assert (times.risk_by, times.predicts_time) == (None, False)
    assert times.as_labels(patients[["time", "died"]].to_numpy(float)) == pytest.approx(signed)
