import json
import re

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import xgboost
from common import fit
from planted import people, premise
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import fourfold
from fourfold.models.load import load_table_model
from fourfold.models.vetting import run_in_subprocess

TASKS = ["binary", "classes", "amounts"]


def xgb(task="binary", **options):
    kind = xgboost.XGBRegressor if task == "amounts" else xgboost.XGBClassifier
    return kind(**{"n_estimators": 6, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | options)


def lgb(task="binary", **options):
    kind = lightgbm.LGBMRegressor if task == "amounts" else lightgbm.LGBMClassifier
    return kind(**{"n_estimators": 6, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1} | options)


def hist(task="binary"):
    return (HistGradientBoostingRegressor if task == "amounts" else HistGradientBoostingClassifier)(max_iter=6)


def booster(model):
    return model.get_booster() if hasattr(model, "get_booster") else model.booster_


def agrees(bench, model, x):
    answers = bench.examples.answers
    if answers.output == "value":
        return np.allclose(answers.scores[:, 0], model.predict(x), atol=1e-6)
    same = np.allclose(answers.probabilities, model.predict_proba(x), atol=1e-6)
    return same and (answers.decisions == model.predict(x)).all()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("make", [xgb, lgb, hist])
def test_answers_are_the_librarys_own_however_the_data_comes(bench, table, tmp_path, make, task):
    x, y = table[0], table[1][task]
    model = make(task).fit(x, y)
    # Without Lima and zone 10, codes taken from the data would be off by one.
    kept = ((x.city != "Lima") & (x.zone != 10)).to_numpy()
    data = x.assign(y=y)[kept].iloc[:, ::-1]
    data.to_csv(tmp_path / "data.csv", index=False)
    for given in [model] if make is hist else [model, booster(model)]:
        for rows in (data, tmp_path / "data.csv", pl.read_csv(tmp_path / "data.csv")):
            connected = bench(rows, given)
            assert agrees(connected, model, x[kept])
            assert connected.model.adapter.native is given
            assert [feature.numeric for feature in connected.model.encoding.features] == [True] * 2 + [False] * 3


@pytest.mark.parametrize(
    ("make", "task", "suffix"),
    [(xgb, "binary", "json"), (xgb, "classes", "ubj"), (lgb, "classes", "txt"), (hist, "binary", "skops")],
)
def test_a_file_is_known_by_its_content(bench, table, tmp_path, make, task, suffix):
    x, y = table[0], table[1][task]
    model, path = make(task).fit(x, y), tmp_path / f"saved.{suffix}"
    skops.io.dump(model, path) if make is hist else booster(model).save_model(path)
    x.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    assert agrees(bench(tmp_path / "data.csv", path.rename(tmp_path / "my.model")), model, x)


@pytest.mark.parametrize("make", [xgb, lgb])
def test_in_a_pipeline_and_on_arrays(bench, make):
    data = people().rename(columns={"repaid": "y"})
    model = fit(make(), data, "y")
    assert agrees(bench(data, model), model, data)
    x = data[["income", "debt"]].to_numpy()
    model = make().fit(x, data.y)
    for given in (model, booster(model)):
        assert agrees(bench(data, given, features="income,debt"), model, x)
        with pytest.raises(fourfold.InputError, match=r"takes 2 inputs.*--features"):
            bench(data, given)
    with pytest.raises(fourfold.InputError, match="not been fitted"):
        bench(data, make())


def test_early_stopping_keeps_the_best_rounds(bench, table):
    x, y = table[0], table[1]["binary"] ^ (np.arange(400) % 4 == 0)
    model = xgb(n_estimators=50, early_stopping_rounds=5)
    model.fit(x[:300], y[:300], eval_set=[(x[300:], y[300:])], verbose=False)
    rounds = booster(model).num_boosted_rounds()
    connected = bench(x.assign(y=y), booster(model))
    assert agrees(connected, model, x) and agrees(bench(x.assign(y=y), model), model, x)
    assert connected.model.adapter.native.num_boosted_rounds() == model.best_iteration + 1 < rounds
    assert booster(model).num_boosted_rounds() == rounds

    train, stop = lightgbm.Dataset(x[:300], y[:300]), lightgbm.early_stopping(5, verbose=False)
    options = {"objective": "binary", "verbose": -1, "learning_rate": 0.5, "num_threads": 1}
    held = [train.create_valid(x[300:], y[300:])]
    model = lightgbm.train(options, train, valid_sets=held, callbacks=[stop], keep_training_booster=True)
    assert model.best_iteration < model.current_iteration()
    assert np.allclose(bench(x.assign(y=y), model).examples.answers.scores[:, 1], model.predict(x))


@pytest.mark.parametrize(
    ("task", "options", "output"),
    [
        ("binary", {"objective": "binary:hinge"}, "label"),
        ("binary", {"objective": "binary:logitraw"}, "logit"),
        ("classes", {"objective": "multi:softmax"}, "probability"),
        ("classes", {"booster": "dart"}, "probability"),
        ("classes", {"multi_strategy": "multi_output_tree"}, "probability"),
        ("binary", {"booster": "gblinear", "max_depth": None}, "probability"),
    ],
)
def test_xgboosts_other_kinds_decide_as_they_do_there(bench, table, task, options, output):
    x, y = table[0][["income", "own debt"]], table[1][task]
    model = xgb(**options).fit(x, y)
    answers = bench(x.assign(y=y), model).examples.answers
    assert answers.output == output and (answers.decisions == model.predict(x)).all()
    # The wrapper cuts a raw logit at 0.5. A booster has no such rule.
    expected = model.predict(x, output_margin=True) > 0 if output == "logit" else model.predict(x)
    assert (bench(x.assign(y=y), booster(model)).examples.answers.decisions == expected).all()


def test_lightgbm_with_an_objective_of_ones_own(bench, table):
    x, y = table[0], table[1]["binary"]
    model = lgb(objective=lambda truth, raw: (1 / (1 + np.exp(-raw)) - truth, np.full(len(raw), 0.25))).fit(x, y)
    for given in (model, model.booster_):
        assert np.allclose(bench(x.assign(y=y), given).examples.answers.scores[:, 1], model.booster_.predict(x))


def test_lightgbms_ordered_categories_and_plain_codes(bench, table, tmp_path):
    x, y = table[0].astype({"zone": int}), table[1]["binary"]
    x = x.assign(city=x.city.cat.reorder_categories(["Pune", "Lima", "Oslo"], ordered=True))
    x.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    for coded in ("auto", ["sex", "zone"], ["city", "sex", "zone"]):
        model = lgb().fit(x, y, categorical_feature=coded)
        for given in (model, model.booster_):
            assert agrees(bench(x.assign(y=y), given), model, x)
            assert agrees(bench(tmp_path / "data.csv", given), model, x)


def test_xgboosts_categories_beyond_ascii(bench, table, tmp_path):
    x, y = table[0].assign(city=table[0].city.cat.rename_categories({"Oslo": "Málaga"})), table[1]["binary"]
    model, data = xgb().fit(x, y), x.assign(y=y)
    data.to_csv(tmp_path / "data.csv", index=False)
    for given in (model, booster(model)):
        assert agrees(bench(data, given), model, x) and agrees(bench(tmp_path / "data.csv", given), model, x)
    data[data.city != "Lima"].to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(fourfold.InputError, match='names of the categories of "city"'):
        bench(tmp_path / "data.csv", model)


@pytest.mark.parametrize("make", [xgb, lgb])
def test_unseen_categories_count_as_missing_and_are_asked_about(bench, table, make):
    x, y = table[0], table[1]["binary"]
    model, data = make().fit(x, y), x.assign(y=y, city=x.city.cat.rename_categories(lambda name: name[:2]))
    assert agrees(bench(data, model), model, x.assign(city=x.city.where(pd.Series(False, x.index))))
    audit = fourfold.audit(data, model=model, label="y", only="performance")
    assert 'categories of "city" under other names' in premise(audit, "input_spelling")["sentence"]
    assert premise(audit, "input_spelling")["status"] == "open"


def test_a_booster_is_told_what_its_classes_stand_for(bench, table):
    x, y = table[0], table[1]["binary"]
    model, data = lgb().fit(x, y), x.assign(y=y.map({0: "no", 1: "yes"}))
    with pytest.raises(fourfold.InputError, match="--classes"):
        bench(data, model.booster_)
    assert agrees(bench(data, model.booster_, classes="no,yes"), model, x)


def test_several_outcomes_are_refused(table):
    model = xgb("amounts").fit(table[0], np.column_stack([table[1]["amounts"]] * 2))
    for given in (model, booster(model)):
        with pytest.raises(fourfold.InputError, match="several outcomes"):
            load_table_model(given)


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        (r"Tree=3.*", "", "cut short"),
        (r"\[lambda_l1.*", "", "cut short"),
        (r'"male".*', "", "cut short"),
        (r"Tree=3.*?(Tree=4)", r"\1", "trees are missing"),
        (r"left_child=\S+", "left_child=0", "points outside"),
        (r"split_feature=\d", "split_feature=9", "points outside"),
        (r"cat_boundaries=0", "cat_boundaries=9", "outside its categories"),
        (r"num_class=1", "num_class=3", "classes"),
        (r"split_gain=\S+ ", "split_gain=", "its library"),
    ],
)
def test_a_damaged_lightgbm_file(table, tmp_path, pattern, damage, message):
    written = lgb().fit(table[0], table[1]["binary"]).booster_.model_to_string()
    (tmp_path / "m.txt").write_text(re.sub(pattern, damage, written, count=1, flags=re.DOTALL))
    with pytest.raises(fourfold.InputError, match=rf"m.txt is not a sound LightGBM file.*{message}"):
        load_table_model(tmp_path / "m.txt")


def test_a_lightgbm_file_with_windows_line_ends(bench, table, tmp_path):
    x, y = table[0], table[1]["amounts"]
    model = lgb("amounts", linear_tree=True).fit(x, y)
    (tmp_path / "m.txt").write_text(model.booster_.model_to_string(), newline="\r\n")
    assert agrees(bench(x.assign(y=y), tmp_path / "m.txt"), model, x)


@pytest.mark.parametrize("field", [None, "left_children", "split_indices"])
def test_a_damaged_xgboost_file(table, tmp_path, field):
    model = booster(xgb().fit(table[0], table[1]["binary"]))
    content = model.save_raw("ubj")[:3000]
    if field:
        saved = json.loads(model.save_raw("json"))
        saved["learner"]["gradient_booster"]["model"]["trees"][1][field][2] = 4000
        content = json.dumps(saved).encode()
    (tmp_path / "m.model").write_bytes(content)
    with pytest.raises(fourfold.InputError, match=r"m.model is not a sound XGBoost file"):
        load_table_model(tmp_path / "m.model")


def test_a_crash_stays_in_the_other_process():
    assert run_in_subprocess("print('noise'); result = content[::-1]", b"abc") == b"cba"
    with pytest.raises(ValueError, match="crashes"):
        run_in_subprocess("os.abort()", b"")


@pytest.mark.parametrize("damage", ["set", "flags", "columns", "in fit"])
def test_damaged_categories_in_a_skops_file(bench, table, tmp_path, damage):
    x, y = table[0], table[1]["binary"]
    model = hist().fit(x, y)
    if damage == "set":
        model._predictors[0][0].nodes["bitset_idx"] = 999
    elif damage == "flags":
        model._bin_mapper.is_categorical_ = model._bin_mapper.is_categorical_[:1]
    elif damage == "columns":
        del model._preprocessor.transformers_[1]
    else:
        model._in_fit = True
    skops.io.dump(model, tmp_path / "m.skops")
    with pytest.raises(fourfold.InputError, match=r"outside its categories|number of columns|as scikit-learn leaves"):
        bench(x.assign(y=y), tmp_path / "m.skops")
