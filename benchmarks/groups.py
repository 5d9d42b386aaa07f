"""Group fairness against fairlearn, Aequitas and a bare Polars count, and on 100 million rows.

python benchmarks/groups.py
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from fairlearn import metrics as fairlearn
from harness import apart, once, peer_python, seconds
from sklearn.metrics import accuracy_score, f1_score, precision_score

import fourfold

RACES = {"White": 0.6, "Black": 0.18, "Hispanic": 0.14, "Asian": 0.06, "Native": 0.01, "Other": 0.01}
ROLES = {"label": "label_value", "decision": "score", "protected": ["race", "sex"]}
MILLION = 1_000_000

AEQUITAS = """
import sys, time, warnings
warnings.simplefilter("ignore")
import pandas as pd
from aequitas.bias import Bias
from aequitas.fairness import Fairness
from aequitas.group import Group
table, found = pd.read_parquet(sys.argv[1]), []
for _ in range(3):
    start = time.perf_counter()
    counts, _ = Group().get_crosstabs(table)
    gaps = Bias().get_disparity_predefined_groups(counts, table, {"race": "White", "sex": "Male"})
    Fairness().get_group_value_fairness(gaps)
    found.append(time.perf_counter() - start)
"""
WHOLE_AUDIT = f"""
import sys, time, fourfold
start = time.perf_counter()
fourfold.audit(sys.argv[1], out=sys.argv[2], **{ROLES})
found = time.perf_counter() - start
"""


def decisions(rows, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < 0.3
    return pl.DataFrame(
        {
            "race": pl.Series(list(RACES)).gather(rng.choice(len(RACES), rows, p=list(RACES.values()))),
            "sex": pl.Series(["Female", "Male"]).gather(rng.integers(2, size=rows)),
            "label_value": truth.astype(np.int64),
            "score": (rng.random(rows) < np.where(truth, 0.7, 0.2)).astype(np.int64),
        }
    )


def write(path, millions):
    parts = (decisions(MILLION, seed).to_arrow() for seed in range(millions))
    with pq.ParquetWriter(path, decisions(1).to_arrow().schema) as writer:
        for part in parts:
            writer.write_table(part)
    return path


def ours(data):
    """Every measure with its interval and verdict, for both columns and their intersection."""
    return fourfold.audit(data, only="fairness.groups", **ROLES)


def metric_frame(table):
    """Eight measures, with no intervals, for the intersection alone."""
    rates = ("selection_rate", "true_positive_rate", "false_positive_rate", "false_negative_rate", "true_negative_rate")
    measures = {name: getattr(fairlearn, name) for name in rates}
    frame = fairlearn.MetricFrame(
        metrics=measures | {"accuracy": accuracy_score, "precision": precision_score, "f1": f1_score},
        y_true=table["label_value"],
        y_pred=table["score"],
        sensitive_features=table[["race", "sex"]],
    )
    return frame.by_group, frame.ratio()


def bare(frame):
    return frame.lazy().group_by("race", "sex", "label_value", "score").len().collect(engine="streaming")


def row(work, own, peer, theirs):
    print(f"| {work} | {own:.3f} s | {peer} | {theirs:.3f} s | {theirs / own:.2f} |", flush=True)


def main(folder):
    aequitas = peer_python("aequitas", "aequitas", "pyarrow")
    files = {millions: write(folder / f"{millions}.parquet", millions) for millions in (10, 30, 100)}
    print("| rows | fourfold | peer | its time | peer over fourfold |\n|---|---|---|---|---|")
    table = decisions(MILLION).to_pandas()
    row("1M, pandas", seconds(lambda: ours(table)), "fairlearn", once(lambda: metric_frame(table)))
    table = pl.read_parquet(files[10]).to_pandas()
    row("10M, pandas", seconds(lambda: ours(table)), "Aequitas", min(apart(AEQUITAS, files[10], python=aequitas)[0]))
    frame = pl.read_parquet(files[10])
    row("10M, Polars", seconds(lambda: ours(frame)), "a bare count", seconds(lambda: bare(frame)))
    for millions in (10, 100):
        path = files[millions]
        count = seconds(lambda path=path: bare(pl.scan_parquet(path)))
        row(f"{millions}M, Parquet", seconds(lambda path=path: ours(path)), "a bare count", count)

    print("\n| rows of Parquet | every check and the report, in a fresh process | peak memory |\n|---|---|---|")
    for millions, path in files.items():
        took, memory = apart(WHOLE_AUDIT, path, folder)
        print(f"| {millions}M | {took:.1f} s | {memory:,.0f} MB |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
