import pickle
from pathlib import Path

import joblib
import pytest
import skops.io
from common import fit
from planted import groups, people, values
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import FunctionTransformer

import fourfold


def forest():
    return fit(RandomForestClassifier(3, random_state=0), people(), "repaid")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        KNeighborsClassifier(),
        MLPClassifier(4, max_iter=5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_skops_file_is_the_model_that_was_saved(tmp_path, estimator):
    model = fit(estimator, people(), "repaid")
    skops.io.dump(model, tmp_path / "model.skops")
    assert values(groups(people(), model=tmp_path / "model.skops")) == values(groups(people(), model=model))


@pytest.mark.parametrize(("field", "value"), [("children_left", 10**6), ("children_right", 0), ("feature", 99)])
def test_a_tree_that_points_outside_itself_is_refused(tmp_path, field, value):
    model = forest()
    getattr(model[-1].estimators_[1].tree_, field)[0] = value
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(fourfold.InputError, match="points outside"):
        groups(people(), model=tmp_path / "model.skops")


def test_a_skops_file_that_names_other_code_is_refused(tmp_path):
    skops.io.dump(FunctionTransformer(pickle.loads), tmp_path / "model.skops")
    with pytest.raises(fourfold.InputError, match=r"loads.*--trust-pickle"):
        groups(people(), model=tmp_path / "model.skops")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["model.pkl", "model.joblib", "model.skops", "model.bin"])
def test_no_file_runs_code_unless_it_is_trusted(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(fourfold.InputError) as refused:
        groups(people(), model=tmp_path / name)
    assert not (tmp_path / "ran").exists()
    refused.match(name)


def test_a_trusted_pickle_loads(tmp_path):
    joblib.dump(forest(), tmp_path / "model.joblib")
    audit = groups(people(), model=tmp_path / "model.joblib", trust_pickle=True)
    assert values(audit) == values(groups(people(), model=forest()))
    assert len(audit.to_dict()["model"]["sha256"]) == 64


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("python:planted", "MODULE:ATTRIBUTE"),
        ("python:no_such_module:f", "cannot import"),
        ("python:planted:lendr", 'did you mean "lender"'),
        ("nowhere.skops", "not found"),
    ],
)
def test_a_model_that_is_not_there(name, message):
    with pytest.raises(fourfold.InputError, match=message):
        groups(people(), model=name)
