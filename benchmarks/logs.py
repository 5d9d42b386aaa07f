"""A partitioned log of decisions, audited in full by two single-threaded workers: time and peak memory by size.

python benchmarks/bench.py logs
python benchmarks/logs.py MILLIONS MILLIONS [--format csv]
"""

import argparse
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import apart
from results import duration, row, target

RACES = {"White": 0.6, "Black": 0.18, "Hispanic": 0.14, "Asian": 0.06, "Native": 0.01, "Other": 0.01}
PART_ROWS, WORKERS = 2_000_000, 2

AUDIT = """
import time, fourfold
start = time.perf_counter()
audit = fourfold.audit(
    sys.argv[1], scheduler=sys.argv[2], out=sys.argv[3],
    label="repaid", score="score", threshold=0.5, protected=["race", "sex"],
)
seconds, record = time.perf_counter() - start, audit.to_dict()
found = seconds, record["data"]["rows"], {run["id"]: run["status"] for run in record["checks"]}
"""


def part(rows, seed):
    rng = np.random.default_rng(seed)
    income, debt = rng.normal(50, 15, rows), rng.integers(0, 200, rows)
    score = 1 / (1 + np.exp((debt - 100) / 50 - (income - 50) / 7.5))
    return pl.DataFrame(
        {
            "race": pl.Series(list(RACES)).gather(rng.choice(len(RACES), rows, p=list(RACES.values()))),
            "sex": pl.Series(["Female", "Male"]).gather(rng.integers(2, size=rows)),
            "age": rng.integers(18, 80, rows),
            "income": income.round(2),
            "debt": debt,
            "score": score,
            "repaid": (rng.random(rows) < score).astype(np.int64),
        }
    )


def grow(log, parts, rows, suffix):
    """Adds days to the log until it has this many."""
    for day in range(len(list(log.glob("*"))), parts):
        (folder := log / f"day={day}").mkdir(parents=True)
        getattr(part(rows, day), f"write_{suffix}")(folder / f"part-0.{suffix}")


def audited(log, rows):
    """Seconds, and the peak MB of each worker and of the client. All are fresh processes."""
    from distributed import Client, LocalCluster

    # With no limit, a worker that needs too much is measured, not restarted.
    options = {"threads_per_worker": 1, "memory_limit": None, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=WORKERS, env={"POLARS_MAX_THREADS": "1"}, **options) as cluster,
        Client(cluster) as client,
    ):
        pids = set(client.run(os.getpid).values())
        (seconds, counted, checks), own = apart(AUDIT, log, cluster.scheduler_address, log.parent / "audit")
        if counted != rows or "error" in checks.values() or checks["fairness.groups"] != "done":
            raise RuntimeError(f"{counted:,} of {rows:,} rows were audited: {checks}")
        if set(client.run(os.getpid).values()) != pids:
            raise RuntimeError("a worker was restarted")
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in sorted(pids)]
    return seconds, [int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1e3 for status in statuses], own


def run(smoke, millions=(20, 200), suffix="parquet"):
    each = 5_000 if smoke else PART_ROWS
    measured = []
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        for parts in (2, 20) if smoke else sorted(max(round(size * 1e6 / each), 2) for size in millions):
            grow(log, parts, each, suffix)
            seconds, workers, client = audited(log, rows := parts * each)
            measured.append((rows, seconds, max(workers)))
            cells = {
                "rows": f"{rows:,}",
                "files": f"{parts}, {'CSV' if suffix == 'csv' else 'Parquet'}",
                "every check and the report": duration(seconds),
                "peak MB of each worker": ", ".join(f"{peak:,.0f}" for peak in workers),
                "of the client": f"{client:,.0f}",
            }
            yield row("A partitioned log on two workers", cells)
    (few, short, _), (many, long, peak) = measured[0], measured[-1]
    yield target(f"A log of {many:,} rows: peak MB of a worker", peak, most=1000, form="{:,.0f}")
    yield target(f"A log of {many:,} rows: times as long as one of {few:,}", long / short, most=many / few)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("millions", type=float, nargs="+", help="of rows, in each log")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    given = parser.parse_args()
    for found in run(False, given.millions, given.format):
        print("; ".join(f"{head}: {cell}" for head, cell in found["cells"].items()), flush=True)
