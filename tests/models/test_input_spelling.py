"""A model gets its inputs as it was trained on them, however the file was read for that."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from planted import one, premise
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fourfold
from fourfold.data.values import key
from fourfold.inputs.table import features as inputs

ROWS = 400


@pytest.fixture
def file(tmp_path):
    """Each awkward cell makes the outcome likelier, so a model that does not know it answers otherwise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "zip": rng.choice(["02134", "07030", "90210", "60614"], ROWS),
            "sex": rng.choice([" Female", " Male"], ROWS),
            "work": rng.choice(["?", "None", "Private", "State"], ROWS),
            "x": rng.normal(size=ROWS).round(2),
        }
    )
    merit = 2 * (table["zip"] == "02134") + (table["sex"] == " Male") + table["work"].isin(["?", "None"]) + table["x"]
    table.assign(y=(merit > 1.5) * 1).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def pipeline(rows, unknown="ignore"):
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown=unknown))
    parts = [(words, ["sex", "work"]), (OneHotEncoder(handle_unknown=unknown), ["zip"]), ("passthrough", ["x"])]
    return make_pipeline(make_column_transformer(*parts), LogisticRegression()).fit(rows.drop(columns="y"), rows["y"])


def performance(data, model, **options):
    return fourfold.audit(data, model=model, label="y", only="performance.overall", **options)


READINGS = {
    "as pandas does": {},
    "with zeros": {"dtype": {"zip": str}},
    "tidied": {"skipinitialspace": True, "na_values": ["?"], "keep_default_na": False},
}


@pytest.mark.parametrize("unknown", ["ignore", "error"])
@pytest.mark.parametrize("reading", READINGS)
def test_a_function_gets_the_columns_as_they_were_read_for_training(bench, file, reading, unknown):
    rows = pd.read_csv(file, **READINGS[reading])
    model = pipeline(rows, unknown)
    connected = bench(file, lambda frame: model.predict_proba(frame), train=file)
    assert connected.examples.answers.scores == pytest.approx(model.predict_proba(rows.drop(columns="y")))


@pytest.mark.parametrize("reading", ["as pandas does", "with zeros"])
def test_a_pipeline_gets_the_categories_that_it_knows(bench, file, reading):
    rows = pd.read_csv(file, **READINGS[reading])
    model = pipeline(rows)
    assert bench(file, model).examples.answers.scores == pytest.approx(model.predict_proba(rows.drop(columns="y")))


def test_a_code_that_was_learnt_as_a_number_or_has_lost_its_zeros(bench, file):
    rows = pd.read_csv(file)
    booster = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(rows[["zip", "x"]], rows["y"])
    assert bench(file, booster).examples.answers.scores == pytest.approx(booster.predict_proba(rows[["zip", "x"]]))

    with_zeros = pd.read_csv(file, dtype={"zip": str})
    model = pipeline(with_zeros)
    rows.to_csv(file, index=False)
    expected = model.predict_proba(with_zeros.drop(columns="y"))
    assert bench(file, model).examples.answers.scores == pytest.approx(expected)


@pytest.mark.parametrize("layout", ["title", "no header"])
def test_a_file_with_a_title_or_no_header_is_read_as_for_training_too(bench, file, layout):
    rows = pd.read_csv(file)
    model = pipeline(rows)
    header, body = file.read_text().split("\n", 1)
    file.write_text(f"Applications, May\n\n{header}\n{body}" if layout == "title" else body)
    connected = bench(file, lambda frame: model.predict_proba(frame), columns=None if layout == "title" else header)
    assert connected.examples.answers.scores == pytest.approx(model.predict_proba(rows.drop(columns="y")))


def test_a_code_in_a_folder_of_files_is_tried_as_a_number(file):
    audit = performance(file.parent, lambda frame: frame["zip"] == 2134)
    rows = pd.read_csv(file)
    assert one(audit, "accuracy")["value"] == ((rows["zip"] == 2134) == rows["y"]).mean()
    assert premise(audit, "input_spelling")["status"] == "tested"


def test_a_reading_that_the_model_does_not_show_is_asked_about_and_the_answer_is_right(file):
    def by_first_digit(frame):
        return frame["zip"].astype(str).str[0].map({"0": 0.9, "2": 0.7, "7": 0.6}).fillna(0.1)

    assert premise(performance(file, by_first_digit), "input_spelling")["status"] == "open"
    rows = pd.read_csv(file)
    rows.to_parquet(file.with_suffix(".parquet"))
    followed = performance(file.with_suffix(".parquet"), by_first_digit)
    assert one(followed, "accuracy")["value"] == ((by_first_digit(rows) > 0.5) == rows["y"]).mean()
    assert all(own["status"] != "open" for own in followed.to_dict()["premises"])


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda rows: rows.assign(zip=rows["zip"].str.lstrip("0")), "zip"),
        (lambda rows: rows.assign(sex=rows["sex"].replace(" Male", "M")), "sex"),
        (lambda rows: pl.from_pandas(rows.assign(sex=(rows["sex"] == " Male").astype(str))), "sex"),
    ],
)
def test_a_frame_in_another_spelling_is_asked_about(file, change, column):
    rows = pd.read_csv(file, dtype={"zip": str}).fillna("None")
    model = pipeline(rows)
    asked = premise(performance(change(rows), model), "input_spelling")
    assert asked["status"] == "open"
    assert f'"{column}"' in asked["sentence"]
    assert premise(performance(change(rows), model, categorical=column), "input_spelling")["status"] == "tested"


def test_a_model_that_raises_on_another_spelling_has_the_column_named(file):
    rows = pd.read_csv(file, dtype={"zip": str})
    with pytest.raises(fourfold.InputError, match=r'the model raised.*categories of "zip" under other names'):
        performance(rows.astype({"zip": int}), pipeline(rows, "error"))


def test_new_categories_are_no_misspelling(file):
    rows = pd.read_csv(file)
    audit = performance(rows.assign(zip=10001, work=rows["work"].replace("State", "Army")), pipeline(rows))
    assert premise(audit, "input_spelling")["status"] == "tested"


def test_finding_a_models_inputs_takes_work_in_proportion_to_their_number(bench, monkeypatch):
    names = [f"gene {number}" for number in range(300)]
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, len(names))), columns=names)
    model = LogisticRegression().fit(rows.rename(columns=lambda name: name.replace(" ", "_")), np.arange(20) % 2)
    compared = []
    monkeypatch.setattr(inputs, "key", lambda name: compared.append(name) or key(name))
    connected = bench(rows.assign(y=np.arange(20) % 2), model)
    assert connected.model.codec.columns == list(model.feature_names_in_)
    assert len(names) <= len(compared) < 5 * len(names)


def test_mitigation_starts_from_the_models_own_decisions(file):
    rows = pd.read_csv(file)
    model = pipeline(rows)
    options = {"label": "y", "protected": "sex", "only": "fairness.groups", "methods": "thresholds", "favorable": 1}
    rows[:300].to_csv(train := file.with_name("train.csv"), index=False)
    done = fourfold.mitigate(file, train=train, model=lambda frame: model.predict_proba(frame), **options).to_dict()
    reported = rows.iloc[np.array(done["reporting_rows"]) - 1]
    own = model.score(reported.drop(columns="y"), reported["y"])
    assert done["original"]["accuracy"]["value"] == pytest.approx(own)
