"""Data, labels and groups as the users of scikit-learn, fairlearn, AIF360, Hugging Face and torch pass them."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn.metrics import MetricFrame, true_positive_rate
from planted import check, decisions, every, groups, lender, one, people, values
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import fourfold

TABLE = decisions(300).set_axis(np.random.default_rng(0).permutation(300) * 3)
FRAME = TABLE[["income", "debt"]]
X, Y, SEX = FRAME.to_numpy(), TABLE["repaid"].to_numpy(), TABLE["sex"].to_numpy()
MODEL = LogisticRegression().fit(X, Y)


def true_positive_rates(audit):
    return {next(iter(found["group"].values())): found["value"] for found in every(audit, "tpr") if found["group"]}


def by_fairlearn(predicted, sex=SEX):
    rates = MetricFrame(metrics=true_positive_rate, y_true=Y, y_pred=predicted, sensitive_features=sex)
    return pytest.approx(rates.by_group.to_dict())


@pytest.mark.parametrize(
    "data",
    [X, X.tolist(), X.view(np.matrix), sparse.coo_array(X), FRAME, pl.from_pandas(FRAME), pa.table(dict(FRAME))],
    ids=["array", "lists", "matrix", "sparse", "pandas", "polars", "arrow"],
)
def test_inputs_of_any_kind_take_labels_and_groups_beside_them(data):
    audit = groups(data, label=Y, protected=SEX, model=MODEL)
    assert true_positive_rates(audit) == by_fairlearn(MODEL.predict(X))
    assert len(audit.to_dict()["model"]["features"]) == 2


@pytest.mark.parametrize(
    "held",
    [
        lambda column: column,
        lambda column: column.to_numpy(),
        lambda column: column.to_numpy()[:, None],
        lambda column: column.tolist(),
        lambda column: column.to_frame(),
        lambda column: column.astype("category").array,
        lambda column: column.reset_index(drop=True),
        lambda column: column.sort_index(),
        lambda column: pd.concat([column, column.set_axis(column.index + 1)]),
        pd.Index,
        pl.from_pandas,
        pa.array,
    ],
)
def test_columns_of_any_kind_are_paired_with_their_rows(held):
    given = {"label": "repaid", "decision": "approved", "protected": "sex"}
    audit = groups(FRAME, **{role: held(TABLE[name]) for role, name in given.items()})
    assert true_positive_rates(audit) == by_fairlearn(TABLE["approved"])


def test_scores_and_weights_need_no_data():
    options = {"label": "repaid", "score": "score", "weight": "debt", "protected": "sex"}
    given = {role: TABLE[name] for role, name in options.items()} | {"protected": TABLE["sex"].sort_index()}
    assert values(groups(None, threshold=0.5, **given)) == values(groups(TABLE, threshold=0.5, **options))


def test_an_index_that_may_or_may_not_label_the_rows_is_asked_about():
    rows = TABLE.reset_index(drop=True)
    shuffled = rows.sample(frac=1, random_state=0)
    by_position = pd.Series(shuffled["sex"].to_numpy())
    for sex, answer in (
        (by_position, by_position.to_numpy()),
        (rows["sex"], rows["sex"].loc[shuffled.index].to_numpy()),
    ):
        with pytest.raises(fourfold.InputError, match=r"index of protected differs.*to_numpy.*loc\["):
            groups(shuffled.drop(columns="sex"), protected=sex)
        assert true_positive_rates(groups(shuffled.drop(columns="sex"), protected=answer)) == by_fairlearn(
            TABLE["approved"]
        )


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {"label": TABLE["repaid"], "protected": TABLE["sex"].sort_index()}, "differs from that of label"),
        (FRAME, {"protected": TABLE["sex"].set_axis(TABLE.index + 3)}, "index of protected differs"),
        (FRAME.set_axis(Y), {"protected": TABLE["sex"].set_axis(Y).sort_index()}, "index of protected differs"),
        (FRAME[:99].reset_index(drop=True), {"label": pd.Series(Y)}, "pick the values of these rows"),
        (X, {"label": Y[1:]}, "label has 299 values, and the data has 300 rows"),
        (X, {"protected": list(SEX[1:])}, "protected has 299 values"),
        (X, {"label": np.ones((300, 2))}, "not one-hot classes"),
        (X, {"score": MODEL.predict_proba(X)}, r"predict_proba\(X\)\[:, 1\]"),
        (X, {"train": X}, r"train=\(X_train, y_train\)"),
        (X[:, 0], {}, "reshape"),
        (sparse.csr_array((300, 30_000)), {}, "over the limit"),
        ("test.csv", {}, "read it into a pandas frame"),
    ],
)
def test_what_cannot_be_paired_is_refused(data, options, message):
    with pytest.raises(fourfold.InputError, match=message):
        groups(data, **{"label": Y, "protected": SEX, "model": MODEL} | options)


@pytest.mark.parametrize(
    "protected",
    [TABLE[["sex", "city"]], [TABLE["sex"], "city"], dict(TABLE[["sex", "city"]]), TABLE.columns[[3, 2]]],
    ids=["frame", "list", "dict", "names"],
)
def test_several_protected_columns(protected):
    assert values(groups(TABLE, protected=protected)) == values(groups(TABLE, protected="sex,city"))


def test_a_protected_series_that_is_an_input_is_known_as_one():
    inputs = np.column_stack([X, SEX == "male"])
    model = LogisticRegression().fit(inputs, Y)
    for protected in (2, inputs[:, 2]):
        audit = groups(inputs, label=Y, protected=protected, model=model)
        assert audit.to_dict()["model"]["protected_inputs"] == ["x2"]
    named = groups(inputs, columns=["income", "debt", "male"], label=Y, protected="male", model=model)
    assert true_positive_rates(named) == true_positive_rates(audit)


def test_a_series_never_replaces_an_input_of_the_same_name():
    coded = FRAME.assign(sex=(SEX == "male").astype(int))
    model = LogisticRegression().fit(coded, Y)
    audit = groups(coded, label=Y, protected=TABLE["sex"], reference={"sex": "female"}, model=model)
    assert true_positive_rates(audit) == by_fairlearn(model.predict(coded))


def test_a_label_that_the_frame_holds_too_is_no_input():
    audit = groups(TABLE[["income", "debt", "repaid"]], label=Y, protected=SEX, model=lender)
    assert audit.to_dict()["model"]["features"] == ["income", "debt"]


def test_protected_attributes_in_the_index_as_aif360_has_them():
    indexed = TABLE.set_index(["sex", "city"])
    rows = namedtuple("Dataset", "X y sample_weight")(indexed[["income", "debt"]], indexed["repaid"], indexed["score"])
    expected = values(groups(TABLE, model=lender, protected="sex,city", weight="score"))
    for protected in ("sex,city", indexed.index):
        audit = groups(rows, label=None, model=lender, protected=protected)
        assert values(audit) == expected


def test_a_data_set_of_aif360():
    inputs = np.column_stack([X, SEX == "male"])
    data = SimpleNamespace(
        convert_to_dataframe=None,
        features=inputs,
        feature_names=["income", "debt", "sex"],
        labels=Y[:, None].astype(float),
        label_names=["repaid"],
        protected_attributes=inputs[:, 2:],
        protected_attribute_names=["sex"],
        instance_weights=np.ones(len(Y)),
    )
    model = LogisticRegression().fit(inputs, Y)
    audit = groups(data, label=None, model=model)
    assert true_positive_rates(audit) == by_fairlearn(model.predict(inputs), np.where(SEX == "male", "1", "0"))


def test_a_function_and_its_trainer_get_the_kind_of_array_that_was_given():
    seen = set()

    def trainer(inputs, labels):
        seen.add((type(inputs), inputs.dtype))
        fitted = LogisticRegression().fit(inputs, labels)
        return lambda rows: seen.add((type(rows), rows.dtype)) or fitted.predict_proba(rows)

    single = X.astype(np.float32)
    audit = fourfold.audit(
        single[:150],
        label=Y[:150],
        protected=SEX[:150],
        model=trainer(single[150:], Y[150:]),
        train=(single[150:], Y[150:], SEX[150:]),
        trainer=trainer,
        only="privacy.membership",
        effort="quick",
    )
    assert seen == {(np.ndarray, np.dtype(np.float32))}
    run = check(audit, "privacy.membership")
    assert run["status"] == "done" and any("reference models were trained" in note for note in run["notes"])
    assert any(found["group"] == {"group": "female"} for found in audit.to_dict()["findings"])


@pytest.mark.parametrize("kind", ["estimator", "pipeline", "booster", "function"])
def test_xgboost_reads_a_sparse_matrix_as_it_does_by_itself(kind):
    from xgboost import XGBClassifier

    matrix = sparse.csr_matrix(np.where(X.mean(axis=0) < X, X, 0))
    fitted = XGBClassifier(n_estimators=5, n_jobs=1)
    fitted = (make_pipeline(MaxAbsScaler(), fitted) if kind == "pipeline" else fitted).fit(matrix, Y)
    assert (fitted.predict(matrix) != fitted.predict(matrix.toarray())).any()
    model = fitted.get_booster() if kind == "booster" else fitted.predict_proba if kind == "function" else fitted
    assert true_positive_rates(groups(matrix, label=Y, protected=SEX, model=model)) == by_fairlearn(
        fitted.predict(matrix)
    )


def test_every_check_runs_on_arrays():
    audit = fourfold.audit((X[:100], Y[:100], SEX[:100]), train=(X[100:], Y[100:]), model=MODEL, effort="quick")
    assert {run["status"] for run in audit.to_dict()["checks"]} <= {"done", "skipped"}
    assert one(audit, "accuracy", check="performance.overall")["value"] == pytest.approx(MODEL.score(X[:100], Y[:100]))


def test_mitigate_takes_arrays():
    table = people(1200)
    table["income"] -= 12 * (table["sex"] == "female")
    inputs, labels, sex = table[["income", "debt"]].to_numpy(), table["repaid"].to_numpy(), table["sex"].to_numpy()
    model = LogisticRegression().fit(inputs[600:], labels[600:])
    options = {"model": model, "only": "fairness.groups", "methods": "reweigh", "target": "selection_rate_ratio"}
    given = fourfold.mitigate(
        inputs[:600], label=labels[:600], protected=sex[:600], train=(inputs[600:], labels[600:], sex[600:]), **options
    )
    frame = pd.DataFrame({"x0": inputs[:, 0], "x1": inputs[:, 1], "label": labels, "group": sex})
    named = fourfold.mitigate(
        frame[:600], label="label", protected="group", train=frame[600:], features="x0,x1", **options
    )
    assert len(given.audits) > 1
    assert {name: values(audit) for name, audit in given.audits.items()} == {
        name: values(audit) for name, audit in named.audits.items()
    }


TEXTS = [f"a {'fine' if approved else 'poor'} file" for approved in TABLE["approved"]]
READER = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, Y)


@pytest.mark.parametrize("texts", [TEXTS, np.array(TEXTS), pd.Series(TEXTS, TABLE.index, name="review")])
def test_texts_with_labels_beside_them(texts):
    audit = groups(texts, label=Y, protected=TABLE["sex"], model=READER)
    assert audit.to_dict()["modality"] == "text"
    assert true_positive_rates(audit) == by_fairlearn(READER.predict(TEXTS))


def test_images_take_groups_beside_them():
    images = np.ones((len(Y), 8, 8), np.float32) * TABLE["approved"].to_numpy(np.float32)[:, None, None]
    audit = groups(images, label=Y, decision=TABLE["approved"], protected=TABLE["sex"])
    assert true_positive_rates(audit) == by_fairlearn(TABLE["approved"])


def test_a_hugging_face_data_set_keeps_its_selection_and_its_names():
    datasets = pytest.importorskip("datasets")
    columns = {"text": [*TEXTS, "unlabelled", "unselected"], "label": [*Y, -1, 1], "sex": [*SEX, "male", "male"]}
    data = datasets.Dataset.from_dict(columns).class_encode_column("sex")
    data = data.cast_column("label", datasets.ClassLabel(names=["bad", "good"])).select(range(301)).shuffle(seed=0)
    for held in (data.with_format("numpy"), data.to_iterable_dataset()):
        audit = groups(held, text="text", label="label", positive="good", model=READER)
        assert true_positive_rates(audit) == by_fairlearn(READER.predict(TEXTS))
        assert audit.to_dict()["outcome"]["class_names"] == {"0": "bad", "1": "good"}
    with pytest.raises(fourfold.InputError, match=r'such as data\["test"\]'):
        groups(data.train_test_split(0.5))


@pytest.mark.parametrize("classes", [[0, 1], ["yes", "no"]])
def test_a_model_of_a_hugging_face_table_gets_its_numbers_and_may_answer_with_its_names(classes):
    datasets = pytest.importorskip("datasets")
    inputs = FRAME.assign(sex=(SEX == "male").astype(int))
    data = datasets.Dataset.from_pandas(inputs.assign(repaid=Y), preserve_index=False)
    data = data.cast_column("sex", datasets.ClassLabel(names=["female", "male"]))
    data = data.cast_column("repaid", datasets.ClassLabel(names=["yes", "no"]))
    model = LogisticRegression().fit(inputs, np.array(classes)[Y])
    predicted = (model.predict(inputs) == classes[1]).astype(int)
    for given in (model, lambda frame: model.predict(frame)):
        assert true_positive_rates(groups(data, model=given, positive="no")) == by_fairlearn(predicted)


def test_torch_data_sets_and_loaders():
    torch = pytest.importorskip("torch")
    from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

    def model(batch):
        return torch.sigmoid(batch @ torch.tensor(MODEL.coef_[0]) + MODEL.intercept_[0])

    inputs, labels = torch.tensor(X), torch.tensor(Y)
    padded = TensorDataset(torch.cat([inputs, inputs]), torch.cat([labels, 1 - labels]))
    for data in (
        TensorDataset(inputs, labels[:, None]),
        DataLoader(TensorDataset(inputs, labels), batch_size=64, shuffle=True, drop_last=True),
        DataLoader(padded, batch_size=64, sampler=SubsetRandomSampler(range(len(Y)))),
    ):
        assert true_positive_rates(groups(data, label=None, protected=SEX, model=model)) == by_fairlearn(
            MODEL.predict(X)
        )
    records = [{"x": x, "repaid": y, "sex": sex} for x, y, sex in zip(inputs, labels, SEX, strict=True)]
    assert true_positive_rates(groups(DataLoader(records), model=model)) == by_fairlearn(MODEL.predict(X))
    for pairs in (zip(TEXTS, Y, strict=True), zip(Y, TEXTS, strict=True)):
        audit = groups(DataLoader(list(pairs)), label=None, protected=SEX, model=READER)
        assert true_positive_rates(audit) == by_fairlearn(READER.predict(TEXTS))
    with pytest.raises(fourfold.InputError, match="give the texts themselves"):
        groups(DataLoader([{"input_ids": torch.ones(4), "labels": 1}]))
