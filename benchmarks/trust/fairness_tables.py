"""The real tables that fairness faults are planted in."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl

from .fault import DATA

TABULAR = DATA / "tabular"
CENSUS_NUMBERS = ["age", "schooling", "gain", "hours"]
_CENSUS = (
    "age workclass weight education schooling marital occupation relationship race sex gain loss hours land income"
)


@cache
def census():
    """Adult's training rows. `truth` is an income over 50K, and `merit` a logistic regression's logit for it."""
    from sklearn.linear_model import LogisticRegression

    rows = pd.read_csv(TABULAR / "adult" / "adult.data.gz", names=_CENSUS.split(), skipinitialspace=True)
    rows = pl.from_pandas(rows).with_columns(truth=pl.col("income") == ">50K")
    x = _inputs(rows)
    fitted = LogisticRegression(max_iter=1000).fit(x, rows["truth"].to_numpy())
    rows = rows.with_columns(merit=fitted.decision_function(x)).with_columns(selected=pl.col("merit") > 0)
    return rows, lambda frame: _inputs(frame) @ fitted.coef_[0] + fitted.intercept_[0]


def _inputs(frame):
    numbers = frame[CENSUS_NUMBERS].to_numpy() / [10, 3, 5000, 10]
    return np.column_stack([numbers, (frame["marital"] == "Married-civ-spouse").to_numpy()])


@cache
def compas():
    """`selected` is a score over 4, as ProPublica cut it."""
    rows = pl.from_pandas(pd.read_csv(TABULAR / "compas" / "compas-scores-two-years.csv"))
    score = pl.col("decile_score")
    return rows.select("race", score=score, truth=pl.col("two_year_recid") == 1, selected=score > 4)


@cache
def callbacks():
    rows = pl.read_csv(TABULAR / "resume_callbacks" / "resume_names.csv.gz")
    return rows.select(selected=pl.col("call") == "yes")


@cache
def law_school():
    """`truth` is the first year's grade, and `predicted` its least-squares fit on the two entry scores."""
    rows = pl.read_csv(TABULAR / "law_school" / "law_school.csv.gz").select("LSAT", "UGPA", truth="ZFYA")
    return _fitted(rows, ["LSAT", "UGPA"])


@cache
def communities():
    """`truth` is the rate of violent crime, which is skewed."""
    inputs = ["PctKids2Par", "PctPopUnderPov", "PctPersDenseHous", "NumStreet"]
    rows = pl.from_pandas(pd.read_csv(TABULAR / "communities" / "communities.csv.gz"))
    return _fitted(rows.select(*inputs, truth="ViolentCrimesPerPop"), inputs)


def _fitted(rows, inputs):
    x = np.column_stack([rows[inputs].to_numpy(), np.ones(len(rows))])
    return rows.with_columns(predicted=x @ np.linalg.lstsq(x, rows["truth"].to_numpy())[0])
