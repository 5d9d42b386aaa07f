import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import polars as pl
import pytest
from planted import check, every, lender, one, people, values

import fourfold

BOTH = ["fairness.data", "fairness.consistency"]


def odd(rows):
    n, rng = np.arange(rows), np.random.default_rng(0)
    return pl.DataFrame(
        {
            "y": n % 2,
            "d": n % 3 == 0,
            "s": np.where(n % 5 < 2, "a", "b"),
            "x": rng.normal(size=rows),
            "nothing": pl.Series([None] * rows, dtype=pl.String),
            "nan": np.full(rows, np.nan),
            "blank": [" "] * rows,
            "same": [7] * rows,
            "day": [dt.date(2020, 1, 1) + dt.timedelta(int(i)) for i in n],
            "moment": [dt.datetime(2020, 1, 1, tzinfo=dt.UTC) + dt.timedelta(hours=int(i)) for i in n],
            "wait": [dt.timedelta(hours=int(i % 50)) for i in n],
            "clock": [dt.time(int(i % 24)) for i in n],
            "tags": [["a", "b"][: i % 3] for i in n],
            "nest": [{"k": int(i % 4)} for i in n],
            "blob": [bytes([i % 256]) for i in n],
            "id": n + 2**60,
            "essay": [f"word {i} " * 300 for i in n],
            "endless": np.where(n % 7 == 0, np.inf, np.where(n % 7 == 1, -np.inf, n)),
            "only infinite": np.where(n % 2, np.inf, -np.inf),
            "huge": rng.uniform(-1, 1, rows) * 1.7e308,
            "tiny": rng.random(rows) * 1e-320,
            "money": [Decimal(int(i)) / 4 for i in n],
            "^a.*$": n % 4,
            "*": (n % 3).astype(str),
            "level": pl.Series(["u", "v", None] * rows, dtype=pl.Categorical)[:rows],
            "count": [True, False, None, True, True] * (rows // 5),
        }
    )


def relation(table):
    return duckdb.connect().from_arrow(table.to_arrow())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("rows", [5, 200])
@pytest.mark.parametrize("kind", [pl.DataFrame, pl.DataFrame.lazy, pl.DataFrame.to_pandas, relation])
def test_odd_columns_in_every_kind_of_frame(kind, rows, tmp_path):
    table = odd(rows)
    audit = fourfold.audit(kind(table), label="y", decision="d", protected="s", train=table, only=BOTH)
    runs = [check(audit, name) for name in BOTH]
    assert [run["status"] for run in runs] == ["done", "done" if rows > 5 else "skipped"], runs[0]["reason"]
    assert one(audit, "duplicate_rows")["value"] == 0
    assert one(audit, "missing_rate", feature="nan")["value"] == 1
    assert fourfold.load(audit.save(tmp_path).with_name("audit.json")).to_dict() == audit.to_dict()


def test_every_kind_of_frame_gives_the_same_findings_from_a_sample():
    table = pl.from_pandas(people(1500)).with_columns(decided=pl.col("debt") < 100)
    options = {name: {"rows": 1000} for name in BOTH}
    first, *others = (
        fourfold.audit(frame, label="repaid", decision="decided", protected="sex", only=BOTH, options=options)
        for frame in (table, table.lazy(), table.to_pandas(), relation(table))
    )
    assert all(values(other) == values(first) for other in others)
    assert "random sample of 1,000 rows" in " ".join(check(first, "fairness.data")["notes"])
    assert one(first, "duplicate_rows")["n"] == 1000
    assert one(first, "class_share", **{"class": "1"})["n"] == 1500


@pytest.mark.parametrize("roles", [{}, {"protected": "only"}, {"label": "only"}, {"decision": "only"}])
def test_a_table_of_one_column(roles):
    audit = fourfold.audit(pl.DataFrame({"only": [0, 1] * 50}), only="fairness.data", **roles)
    notes = " ".join(check(audit, "fairness.data")["notes"])
    assert one(audit, "duplicate_rows")["value"] == 0.98
    assert ("--protected would add" in notes) == ("protected" not in roles)
    assert ("--label would add" in notes) == ("label" not in roles)


def test_a_models_answers_are_decisions_and_no_columns():
    table = people()
    audit = fourfold.audit(table, model=lender, label="repaid", protected="sex", train=people(seed=1), only=BOTH)
    approved = table.assign(yes=lender(table) >= 0.5).groupby("sex")["yes"].mean()
    gap = one(audit, "mean_difference", {"sex": "female"}, of="decision")
    assert gap["value"] == pytest.approx(approved["male"] - approved["female"])
    assert {f["params"]["feature"] for f in every(audit, "proxy_feature_auc")} == {"income", "debt", "city"}
    assert one(audit, "shared_with_train")["value"] == 0
