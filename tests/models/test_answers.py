"""Whatever a model answers with, the audit is the same; what makes no sense is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from common import fit
from planted import groups, lender, merit, one, people, values
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC

import fourfold

SHAPES = {
    "a column": lambda frame: lender(frame)[:, None],
    "two columns": lambda frame: np.column_stack([1 - lender(frame), lender(frame)]),
    "a list": lambda frame: lender(frame).tolist(),
    "a logit": lambda frame: 2 * merit(frame),
    "two logits": lambda frame: np.column_stack([-merit(frame), merit(frame)]),
    "named columns": lambda frame: pd.DataFrame({1: lender(frame), 0: 1 - lender(frame)}),
    "a shuffled series": lambda frame: pd.Series(lender(frame), frame.index).sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_scores_in_any_shape_give_the_same_audit(shape):
    assert values(groups(people(), model=SHAPES[shape])) == pytest.approx(
        values(groups(people(), model=lender)), abs=1e-5
    )


@pytest.mark.parametrize("label", [bool, int, lambda yes: "yes" if yes else "no"])
def test_labels_give_the_same_rates(label):
    audit = groups(people(), model=lambda frame: [label(chance > 0.5) for chance in lender(frame)])
    assert audit.to_dict()["model"]["output"] == "label"
    assert values(audit).items() <= values(groups(people(), model=lender)).items()


def test_class_order_comes_from_the_model():
    table = people().assign(repaid=lambda t: 2 * t["repaid"])
    audit = groups(table, model=lambda f: np.column_stack([1 - lender(f), 0 * lender(f), lender(f)]))
    assert one(audit, "accuracy")["value"] == one(groups(people(), model=lender), "accuracy")["value"]


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearSVC(), FixedThresholdClassifier(LogisticRegression(), threshold=0.8)]
)
def test_a_pipeline_is_audited_on_its_own_decisions(estimator):
    table = people().assign(repaid=lambda t: t["repaid"].map({0: "bad", 1: "good"}))
    table.loc[::9, ["city", "income"]] = np.nan
    model = fit(estimator, table, "repaid")
    audit = groups(table[table.columns[::-1]].assign(unused=1), model=model, positive="good")
    assert one(audit, "accuracy")["value"] == pytest.approx(model.score(table.drop(columns="repaid"), table["repaid"]))


@pytest.mark.parametrize(("estimator", "is_measured"), [(LogisticRegression(), True), (LinearSVC(), False)])
def test_margins_are_not_judged_as_probabilities(estimator, is_measured):
    table = people(3000)
    findings = groups(table, model=fit(estimator, table, "repaid"), policy="lending").findings
    assert ("calibration_gap" in findings["metric"]) == is_measured
    assert "auc" in findings["metric"]


def test_classes_can_be_named_in_the_models_order():
    table = people()
    model, worded = (
        fit(LogisticRegression(), table, "repaid"),
        table.assign(repaid=table["repaid"].map({0: "worse", 1: "better"})),
    )
    with pytest.raises(fourfold.InputError, match=r'"better", "worse".*--classes'):
        groups(worded, model=model, positive="better")
    named = groups(worded, model=model, positive="better", classes=["worse", "better"])
    assert values(named) == pytest.approx(values(groups(table, model=model)))


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas])
def test_the_model_always_gets_the_callers_frame_and_dtypes(convert):
    table = (
        people(200)
        .astype({"city": "category", "debt": "int16", "income": "float32"})
        .assign(owner=lambda t: t["debt"] > 50)
    )
    table.loc[3, "city"] = None
    data, seen = convert(table), set()

    def model(frame):
        seen.add((type(frame), str(list(frame.columns)), str(list(frame.dtypes))))
        return lender(frame)

    audit = fourfold.audit(data, model=model, label="repaid", train=data[:50], effort="quick")
    inputs = data[[name for name in table if name != "repaid"]]
    assert seen == {(type(data), str(list(inputs.columns)), str(list(inputs.dtypes)))}
    assert audit.exit_code == 0


def test_a_file_is_handed_over_as_the_model_learnt_it(tmp_path):
    table = people().assign(city=lambda t: t["city"].replace({"Lima": " Lima", "Pune": "?"}))
    table["repaid"] = (table["city"] == "?").astype(int)
    table.to_csv(tmp_path / "people.csv", index=False)
    assert (
        one(groups(tmp_path / "people.csv", model=fit(LogisticRegression(), table, "repaid")), "accuracy")["value"] == 1
    )


def raises(frame):
    raise KeyError("wage")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (raises, "the model raised KeyError: 'wage'"),
        (lambda frame: np.where(frame["debt"] > 150, np.nan, 0.3), "NaN"),
        (lambda frame: lender(frame)[1:], "shape"),
        (lambda frame: np.zeros((len(frame), 2, 2)), "shape"),
        (lambda frame: None, "single NoneType"),
        (lambda frame: ["maybe"] * len(frame), '"maybe"'),
        (lambda frame: pd.Series(lender(frame), frame.index + 5), "index"),
        (lambda frame: 100 * lender(frame), "no probabilities"),
        (LogisticRegression(), "not been fitted"),
        (LogisticRegression().fit(np.eye(2), [0, 1]), "takes 2 inputs"),
        (42, "cannot predict"),
    ],
)
def test_a_faulty_model_is_refused(model, message):
    with pytest.raises(fourfold.InputError, match=message):
        groups(people(), model=model)
