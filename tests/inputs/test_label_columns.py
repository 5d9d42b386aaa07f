"""One-hot columns are the labels of a classifier, and lists of labels are never taken for classes."""

import numpy as np
import pandas as pd
import pytest
from planted import one
from sklearn.linear_model import LogisticRegression

import fourfold

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=["a", "b", "c"])
NUMBERS = (X.to_numpy() + RNG.normal(0, 0.5, X.shape)).argmax(axis=1)
NAMES = np.array(["owl", "cat", "dog"])
COLUMNS = [f"pet_{name}" for name in NAMES]
TABLE = X.assign(**dict(zip(COLUMNS, np.eye(3, dtype=int)[NUMBERS].T, strict=True)))


def accuracy(data, **options):
    record = fourfold.audit(data, only="performance", **options).to_dict()
    assert record["outcome"]["task"] == "classification"
    assert record["model"] is None or record["model"]["features"] == ["a", "b", "c"]
    return one(record, "accuracy")["value"]


@pytest.mark.parametrize("learnt", [NUMBERS, NAMES[NUMBERS]], ids=["numbers", "names"])
def test_one_hot_columns_are_classes(learnt, tmp_path):
    model = LogisticRegression().fit(X, learnt)
    expected = pytest.approx(model.score(X, learnt))
    TABLE.to_csv(tmp_path / "pets.csv", index=False)
    assert accuracy(tmp_path / "pets.csv", label=",".join(COLUMNS), model=model, train=TABLE) == expected
    assert accuracy(TABLE.assign(guess=model.predict(X)), label=COLUMNS, decision="guess") == expected


def test_logits_of_classes_that_the_data_lacks_are_still_classes():
    present = NUMBERS < 2
    expected = (X.to_numpy().argmax(axis=1) == NUMBERS)[present].mean()
    assert accuracy(X[present], label=NUMBERS[present], model=lambda frame: frame.to_numpy()) == pytest.approx(expected)


def test_a_one_hot_array_is_classes_in_the_order_of_the_scores():
    expected = (X.to_numpy().argmax(axis=1) == NUMBERS).mean()
    assert accuracy(X, label=np.eye(3)[NUMBERS], model=lambda frame: frame.to_numpy()) == pytest.approx(expected)


@pytest.mark.parametrize(
    "names", [["Paris, France", "Lyon, France", "Paris, Texas"], ["white", "white, other", "other"]]
)
def test_classes_may_hold_commas(names):
    labels = np.array(names)[NUMBERS]
    assert accuracy(X.assign(y=labels, guess=labels), label="y", decision="guess") == 1


def test_combinations_are_classes_only_if_the_user_says_so():
    labels = np.resize(["a", "b", "c", "a|b", "a|c", "b|c"], len(X))
    with pytest.raises(fourfold.InputError, match=r"holds lists.*--task classification"):
        accuracy(X.assign(y=labels, guess=labels), label="y", decision="guess")
    assert accuracy(X.assign(y=labels, guess=labels), label="y", decision="guess", task="classification") == 1
