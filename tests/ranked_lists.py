"""Logs of ranked lists with a known truth."""

import numpy as np
import pandas as pd

import fourfold

GROUPS = "fairness.groups"


def log(queries=60, shift=0.0, seed=0, lengths=(15, 45), share=0.4):
    """Women's scores are lower by `shift` deviations."""
    rng = np.random.default_rng(seed)
    query = np.repeat(np.arange(queries), rng.integers(*lengths, queries))
    is_woman = rng.random(len(query)) < share
    merit = rng.normal(size=len(query))
    table = pd.DataFrame({"vacancy": query, "sex": np.where(is_woman, "F", "M"), "score": merit - shift * is_woman})
    table["relevant"] = (merit + rng.normal(size=len(query)) > 1).astype(int)
    return ranked(table)


def ranked(table, method="first"):
    return table.assign(rank=table.groupby("vacancy")["score"].rank(method=method, ascending=False))


def audit(table, **options):
    order = {} if {"score", "model"} & options.keys() else {"rank": "rank"}
    usual = {"task": "ranking", "query": "vacancy", "protected": "sex", "top": 5, "only": GROUPS}
    return fourfold.audit(table, **usual | order | options)


def findings(audited, metric, **params):
    return [
        finding
        for finding in audited.to_dict()["findings"]
        if finding["metric"] == metric and params.items() <= finding["params"].items()
    ]


def one(audited, metric="selection_rate_ratio", **params):
    [finding] = findings(audited, metric, **params)
    return finding


def interval(audited, metric="selection_rate_ratio", **params):
    finding = one(audited, metric, **params)
    return finding["value"], finding["low"], finding["high"]


def open_premises(audited):
    return {premise["id"]: premise for premise in audited.to_dict()["premises"] if premise["status"] == "open"}
