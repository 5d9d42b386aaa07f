"""CatBoost, statsmodels and MLflow, each against its own predictions."""

import os
import shutil
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from planted import lender, one, people
from sklearn.linear_model import LogisticRegression
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fourfold
from fourfold.models.load import load_table_model
from fourfold.web.staging import stage

ROWS = people(300).rename(columns={"repaid": "y"}).assign(zone=lambda rows: rows["debt"] % 3, note="unused")
X = ROWS[["debt", "income"]]
WORDS = ROWS[["city", "income", "zone", "debt"]]
GRADES = pd.Series(np.array(["c", "a", "b"])[np.digitize(X["income"] + ROWS["debt"] % 17, [50, 65])])
SMALL = {"iterations": 8, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


@pytest.fixture
def file(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def decided(connected):
    return [connected.model.target.classes[index] for index in connected.examples.answers.decisions]


def test_catboost_as_an_object_and_as_a_file_keeps_its_categories_and_its_cut_off(bench, file, tmp_path):
    model = catboost.CatBoostClassifier(**SMALL, cat_features=["city", "zone"]).fit(WORDS, ROWS["y"])
    model.set_probability_threshold(0.4)
    model.save_model(tmp_path / "model.cbm")
    assert (model.predict(WORDS) != model.predict_proba(WORDS).argmax(axis=1)).any()
    for data, given in ((ROWS.astype({"zone": float, "city": "category"}), model), (file, tmp_path / "model.cbm")):
        answers = bench(data, given).examples.answers
        assert answers.scores == pytest.approx(model.predict_proba(WORDS))
        assert answers.decisions.tolist() == model.predict(WORDS).tolist()


def test_catboost_of_several_classes_and_of_amounts(bench, tmp_path):
    model = catboost.CatBoost(SMALL | {"loss_function": "MultiClass"}).fit(X.to_numpy(), GRADES)
    connected = bench(X.assign(y=GRADES), model)
    assert decided(connected) == model.predict(X.to_numpy(), prediction_type="Class").ravel().tolist()

    counts = catboost.CatBoostRegressor(**SMALL, loss_function="Poisson").fit(X, ROWS["zone"])
    counts.save_model(tmp_path / "counts.cbm")
    for given in (counts, tmp_path / "counts.cbm"):
        assert bench(ROWS, given).examples.answers.scores[:, 0] == pytest.approx(counts.predict(X))


def test_catboost_refuses_a_missing_category_and_a_damaged_file(bench, tmp_path):
    model = catboost.CatBoostClassifier(**SMALL, cat_features=["city"]).fit(WORDS, ROWS["y"])
    with pytest.raises(fourfold.InputError, match=r'"city" has some; fill them as for training'):
        bench(ROWS.assign(city=ROWS["city"].where(ROWS["zone"] > 0)), model)
    model.save_model(tmp_path / "model.cbm")
    (tmp_path / "model.cbm").write_bytes((tmp_path / "model.cbm").read_bytes()[:2000])
    with pytest.raises(fourfold.InputError, match="not a sound CatBoost file"):
        load_table_model(tmp_path / "model.cbm")


def from_matrix(kind, design, **options):
    return lambda: (results := kind(ROWS["y"], design, **options).fit(disp=0), results.predict(design))


def from_formula(kind, formula, **options):
    return lambda: (results := kind(formula, ROWS, **options).fit(disp=0), results.predict(ROWS))


BINARY = {
    "add_constant": from_matrix(sm.Logit, sm.add_constant(X)),
    "constant last": from_matrix(sm.Probit, sm.add_constant(X, prepend=False)),
    "no constant": from_matrix(sm.Logit, X),
    "glm": from_matrix(sm.GLM, sm.add_constant(X), family=sm.families.Binomial()),
    "formula": from_formula(smf.logit, "y ~ np.log(debt + 1) + Q('income') * sex + C(zone, Treatment(reference=1))"),
    "formula glm": from_formula(smf.glm, "y ~ income + city", family=sm.families.Binomial()),
}


@pytest.mark.parametrize("name", BINARY)
def test_statsmodels_gives_its_own_probabilities(bench, file, name):
    results, expected = BINARY[name]()
    assert bench(file, results).examples.answers.scores[:, 1] == pytest.approx(np.asarray(expected))


def test_statsmodels_of_arrays_and_of_amounts(bench):
    design = sm.add_constant(X.to_numpy())
    for results in (sm.OLS(ROWS["zone"].to_numpy(), design).fit(), sm.NegativeBinomial(X["debt"], design).fit(disp=0)):
        answers = bench(ROWS, results, features=list(X)).examples.answers
        assert answers.output == "value"
        assert answers.scores[:, 0] == pytest.approx(results.predict(design))


def test_statsmodels_saved_without_its_data_takes_the_features_that_are_listed(bench, tmp_path):
    results = sm.Logit(ROWS["y"], sm.add_constant(X)).fit(disp=0)
    expected = results.predict()
    results.save(tmp_path / "results.pickle", remove_data=True)
    connected = bench(ROWS, tmp_path / "results.pickle", features=list(X), trust_pickle=True)
    assert connected.examples.answers.scores[:, 1] == pytest.approx(expected)


def test_a_binomial_formula_of_words_predicts_the_first_of_them(bench):
    worded = ROWS.assign(y=ROWS["y"].map({0: "no", 1: "yes"}))
    results = smf.glm("y ~ income + debt", worded, family=sm.families.Binomial()).fit()
    twin = smf.logit("y ~ income + debt", ROWS).fit(disp=0)
    assert decided(bench(worded, results)) == np.where(twin.predict(ROWS) > 0.5, "yes", "no").tolist()


def test_statsmodels_of_several_classes(bench):
    nominal = sm.MNLogit(GRADES, sm.add_constant(X)).fit(disp=0)
    expected = np.array(["a", "b", "c"])[nominal.predict().argmax(axis=1)]
    assert decided(bench(ROWS.assign(y=GRADES), nominal)) == expected.tolist()
    levels = GRADES.astype(pd.CategoricalDtype(["c", "a", "b"], ordered=True))
    ordered = OrderedModel(levels, X / 50).fit(method="bfgs", disp=0)
    expected = np.array(["c", "a", "b"])[ordered.predict().argmax(axis=1)]
    assert decided(bench((X / 50).assign(y=GRADES), ordered)) == expected.tolist()


def test_statsmodels_that_cannot_answer_as_fitted_is_refused():
    with pytest.raises(fourfold.InputError, match="give the results that its fit returns"):
        load_table_model(sm.Logit(ROWS["y"], X))
    with pytest.raises(fourfold.InputError, match="offset or exposure"):
        load_table_model(sm.Poisson(ROWS["zone"], X, exposure=X["debt"] + 1).fit(disp=0))


@pytest.mark.parametrize("library", ["catboost", "statsmodels"])
def test_no_check_ends_in_error(library):
    if library == "catboost":
        model = catboost.CatBoostClassifier(**SMALL, cat_features=["city", "zone"]).fit(WORDS, ROWS["y"])
    else:
        model = smf.logit("y ~ income + debt + city + C(zone)", ROWS).fit(disp=0)
    audit = fourfold.audit(ROWS[:100], model=model, label="y", protected="sex", effort="quick").to_dict()
    assert [(run["id"], run["reason"]) for run in audit["checks"] if run["status"] == "error"] == []
    assert one(audit, "accuracy", check="performance.overall")["value"] > 0.7


@pytest.fixture(scope="module")
def mlflow():
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    return mlflow


def saved(mlflow, flavor, model, folder, **options):
    signature = mlflow.models.infer_signature(X.astype(float))
    getattr(mlflow, flavor).save_model(model, str(folder), signature=signature, pip_requirements=[], **options)
    return folder


def test_an_mlflow_folder_of_a_pickle_needs_trust_and_names_its_inputs(bench, mlflow, file, tmp_path):
    model = LogisticRegression().fit(X.to_numpy(), ROWS["y"])
    folder = saved(mlflow, "sklearn", model, tmp_path / "model", serialization_format="cloudpickle")
    with pytest.raises(fourfold.InputError, match="--trust-pickle"):
        bench(file, folder)
    connected = bench(file, folder, trust_pickle=True)
    assert connected.examples.answers.scores == pytest.approx(model.predict_proba(X.to_numpy()))
    assert len(connected.model.adapter.sha256) == 64


def test_an_mlflow_folder_that_holds_no_code_needs_no_trust(bench, mlflow, file, tmp_path):
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(X, ROWS["y"])
    folder = saved(mlflow, "xgboost", model, tmp_path / "model")
    assert bench(file, folder).examples.answers.scores == pytest.approx(model.predict_proba(X), abs=1e-6)

    manifest = folder / "MLmodel"
    manifest.write_text(manifest.read_text().replace("data: model.", "data: ../model."))
    with pytest.raises(fourfold.InputError, match="outside its folder"):
        load_table_model(folder)


@pytest.fixture
def pyfunc_folder(mlflow, tmp_path):
    """Loading it leaves a mark."""
    mark = str(tmp_path / "ran")

    class Lender(mlflow.pyfunc.PythonModel):
        def load_context(self, context):
            Path(mark).touch()

        def predict(self, context, model_input, params=None):
            return pd.DataFrame({"prediction": (lender(model_input) > 0.3) * 1, "probability": lender(model_input)})

    signature = mlflow.models.infer_signature(X.astype(float))
    mlflow.pyfunc.save_model(str(tmp_path / "model"), python_model=Lender(), signature=signature, pip_requirements=[])
    Path(mark).unlink(missing_ok=True)
    return tmp_path / "model"


def test_an_mlflow_model_of_code_runs_only_when_it_is_trusted(bench, pyfunc_folder, file, tmp_path):
    with pytest.raises(fourfold.InputError, match="--trust-pickle"):
        bench(file, pyfunc_folder)
    assert not (tmp_path / "ran").exists()
    answers = bench(file, pyfunc_folder, trust_pickle=True).examples.answers
    assert answers.scores[:, 1] == pytest.approx(lender(ROWS))
    assert answers.decisions.tolist() == (lender(ROWS) > 0.3).tolist()


@pytest.mark.parametrize("as_hugging_face", [False, True])
def test_the_web_service_never_loads_an_mlflow_folder(pyfunc_folder, tmp_path, as_hugging_face):
    if as_hugging_face:
        (pyfunc_folder / "config.json").write_text("{}")
    shutil.make_archive(tmp_path / "uploads" / "model" / "model", "zip", pyfunc_folder)
    with pytest.raises(fourfold.InputError, match=r"cannot tell what model|no MLmodel file"):
        load_table_model(stage(tmp_path / "uploads", tmp_path / "scratch", 10)["model"])
    assert not (tmp_path / "ran").exists()
