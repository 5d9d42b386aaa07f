import numpy as np
import pandas as pd
import pytest
from planted import lender, people
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

from fourfold.core.settings import Settings
from fourfold.models.pipeline import Monotonicity, UnreadableModel, unpack
from fourfold.runner.prepare import prepare

TABLE = people(200)
TABLE.loc[::9, "income"] = np.nan
NUMBERS, WORDS = ["income", "debt"], ["city", "sex"]


def bench(model, table=TABLE, **options):
    settings = Settings(data=table, model=model, label="repaid", **options)
    return prepare(settings, lambda name, amount: lambda done: None, False).subject.bench


def fitted(*steps, table=TABLE):
    return make_pipeline(*steps, DecisionTreeClassifier(max_depth=3)).fit(table.drop(columns="repaid"), table["repaid"])


def split(numbers, words, **options):
    return make_column_transformer((words, WORDS), (make_pipeline(SimpleImputer(), numbers), NUMBERS), **options)


STEPS = {
    "scaled": [split(pre.StandardScaler(), pre.OneHotEncoder(drop="first"))],
    "sparse": [split(pre.MinMaxScaler(clip=True), pre.OneHotEncoder(max_categories=2), sparse_threshold=1)],
    "binned": [split(pre.KBinsDiscretizer(3, strategy="uniform"), pre.OrdinalEncoder())],
    "logged": [split(pre.FunctionTransformer(np.log1p), "drop")],
    "joined": [split(make_union(pre.RobustScaler(), pre.SplineTransformer()), pre.TargetEncoder())],
    "selected": [split(pre.PowerTransformer(), pre.OneHotEncoder()), SelectKBest(k=4)],
    "flagged": [
        make_column_transformer((pre.OrdinalEncoder(), WORDS), remainder="passthrough").set_output(transform="pandas"),
        SimpleImputer(add_indicator=True),
    ],
}


@pytest.mark.parametrize("name", STEPS)
def test_each_column_follows_its_own_feature_in_the_stated_way(name):
    model = fitted(*STEPS[name])
    tried = bench(model)
    unpacked, x = unpack(tried.model), tried.examples.x

    def inputs(rows):
        given = unpacked.transform(rows)
        return given.toarray() if sparse.issparse(given) else np.asarray(given, float)

    assert unpacked.estimator is model[-1]
    assert (unpacked.estimator.predict_proba(unpacked.transform(x)) == tried.examples.answers.scores).all()
    for feature in range(x.shape[1]):
        shuffled = x.copy()
        shuffled[:, feature] = np.roll(x[:, feature], 1)
        assert ((inputs(shuffled) != inputs(x)).any(axis=0) == (unpacked.sources == feature)).all()
    for column, (feature, shape) in enumerate(zip(unpacked.sources, unpacked.monotonicity, strict=True)):
        known = x[np.isfinite(x[:, feature])]
        known = known[np.argsort(known[:, feature])]
        before, after = known[:, feature], inputs(known)[:, column]
        assert shape == Monotonicity.OTHER or (np.diff(after) >= 0).all()
        assert shape != Monotonicity.AFFINE or np.allclose(np.polyval(np.polyfit(before, after, 1), before), after)


def test_a_search_is_seen_through_and_a_one_hot_set_is_one_feature():
    table = pd.get_dummies(people(200), columns=["city"]).drop(columns="sex")
    search = GridSearchCV(make_pipeline(pre.StandardScaler(), DecisionTreeClassifier()), {}, cv=2)
    search.fit(table.drop(columns="repaid"), table["repaid"])
    unpacked = unpack(bench(search, table, one_hot={"city": list(table.filter(like="city"))}).model)
    assert unpacked.estimator is search.best_estimator_[-1]
    assert unpacked.sources.tolist() == [0, 1, 2, 2, 2]


class Doubler(pre.StandardScaler):
    def transform(self, x):
        return super().transform(x)[:, ::-1]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (PCA(), "PCA may mix columns"),
        (pre.FunctionTransformer(np.fliplr), "FunctionTransformer may mix columns"),
        (Doubler(), "Doubler is not one of scikit-learn's own"),
    ],
)
def test_a_step_that_may_mix_columns_is_refused(step, reason):
    with pytest.raises(UnreadableModel, match=reason):
        unpack(bench(fitted(split(step, "drop"))).model)


def test_a_function_is_refused():
    with pytest.raises(UnreadableModel, match="shows only its answers"):
        unpack(bench(lender, people(50)).model)
