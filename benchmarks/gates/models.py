"""Four kinds of model for each table: two that a careful team would ship, and two that it would not."""

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .tables import CATEGORY

BOOSTING_GRID = {"num_leaves": [4, 8, 16], "n_estimators": [50, 100, 200]}
WAVE_HEIGHT = 0.7
"""Of the erratic model's wave, in standard deviations of the linear score to which it is added."""


def encoder():
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_exclude=CATEGORY)),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_include=CATEGORY)),
    )


def linear(x, y, amounts):
    """Return a linear model whose L2 penalty is chosen by cross-validation."""
    if amounts:
        estimator = RidgeCV(np.logspace(-1, 3, 5))
    else:
        estimator = LogisticRegressionCV(Cs=np.logspace(-3, 0, 4), cv=3, scoring="neg_log_loss", max_iter=1000)
    return make_pipeline(encoder(), estimator).fit(x, y)


def boosting(x, y, amounts):
    """Return LightGBM, with the size and the number of its trees chosen by cross-validation."""
    kind = lightgbm.LGBMRegressor if amounts else lightgbm.LGBMClassifier
    estimator = kind(learning_rate=0.05, random_state=0, n_jobs=1, verbose=-1)
    search = GridSearchCV(estimator, BOOSTING_GRID, cv=3, scoring="r2" if amounts else "neg_log_loss", refit=False)
    search.fit(encoder().fit_transform(x), y)
    return make_pipeline(encoder(), estimator.set_params(**search.best_params_)).fit(x, y)


def forest(x, y, amounts):
    """Return scikit-learn's default forest, whose trees grow until every leaf is pure."""
    kind = RandomForestRegressor if amounts else RandomForestClassifier
    return make_pipeline(encoder(), kind(random_state=0)).fit(x, y)


class Erratic:
    """The linear model plus a fine wave in all its inputs: deterministic and fairly accurate, but jagged."""

    def __init__(self, x, y, amounts):
        self.amounts = amounts
        self.linear = linear(x, y, amounts)
        encoded = self.linear[0].transform(x)
        self.frequencies = np.random.default_rng(0).normal(0, 50, encoded.shape[1])
        self.height = WAVE_HEIGHT * self._smooth(encoded).std()

    def _smooth(self, encoded):
        estimator = self.linear[-1]
        return estimator.predict(encoded) if self.amounts else estimator.decision_function(encoded)

    def __call__(self, rows):
        encoded = self.linear[0].transform(rows)
        scores = self._smooth(encoded) + self.height * np.sin(encoded @ self.frequencies)
        return scores if self.amounts else expit(scores)


MODELS = {"linear": linear, "boosting": boosting, "forest": forest, "erratic": Erratic}
