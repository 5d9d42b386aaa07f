"""Group fairness against fairlearn, Aequitas and a bare Polars count, and on 100 million rows."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from fairlearn import metrics as fairlearn
from harness import Timing, apart, done, timed
from peers import peer_python
from results import growth, race, target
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


def write(path, parts, rows):
    with pq.ParquetWriter(path, decisions(1).to_arrow().schema) as writer:
        for seed in range(parts):
            writer.write_table(decisions(rows, seed).to_arrow())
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


def own(data):
    timing = timed(lambda: ours(data), 7)
    done(timing.result, "fairness.groups")
    return timing


def in_files(small, large, folder):
    for size, path in (("10M", small), ("100M", large)):
        count = timed(lambda path=path: bare(pl.scan_parquet(path)), 7)
        yield from race(f"Group fairness, {size} rows of Parquet", own(path), "a bare count", count, within=2)
    wholes = [
        Timing([taken], memory) for taken, memory in (apart(WHOLE_AUDIT, path, folder) for path in (small, large))
    ]
    yield growth("Every check that needs no model, and the report", "10M and 100M rows of Parquet", *wholes)
    yield target("100M rows of Parquet: peak memory", wholes[1].memory, most=1500, form="{:,.0f} MB")
    yield target("Ten times the rows: times as long", wholes[1].seconds[0] / wholes[0].seconds[0], most=10)


def in_memory(path):
    frame = pl.read_parquet(path)
    count = timed(lambda: bare(frame), 7)
    yield from race("Group fairness, 10M rows in Polars", own(frame), "a bare count", count, within=2)
    frame = frame.to_pandas()
    theirs = Timing(*apart(AEQUITAS, path, python=peer_python("aequitas")))
    yield from race("Group fairness, 10M rows in pandas", own(frame), "Aequitas", theirs, faster=5)


def run(smoke):
    rows = 500 if smoke else MILLION
    table = decisions(rows).to_pandas()
    first, theirs = own(table), timed(lambda: metric_frame(table), 1, warm=False)
    yield from race("Group fairness, 1M rows in pandas", first, "fairlearn", theirs, faster=200)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (write(Path(folder, f"{parts}.parquet"), parts, rows) for parts in (10, 100))
        yield from in_files(small, large, folder)
        yield from in_memory(small)
