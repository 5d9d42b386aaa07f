import numpy as np
import polars as pl
import pytest
from planted import check, every, one
from scipy.stats import norm

import fourfold

WOMEN = {"sex": "f"}


def people(seed=0, rows=2000):
    rng = np.random.default_rng(seed)
    women = rng.random(rows) < 0.4
    noise = {"x": rng.normal(size=rows), "town": rng.integers(0, 60, rows).astype(str), "k": rng.integers(0, 5, rows)}
    return pl.DataFrame({"sex": np.where(women, "f", "m"), **noise}), women, rng


def audit(table, **options):
    return fourfold.audit(table, **{"protected": "sex", "only": "fairness.data"} | options).to_dict()


def named(record):
    [table] = [e for e in check(record, "fairness.data")["evidence"] if e["title"] == "Proxies for the groups"]
    return ", ".join(filter(None, table["rows"][0][3:]))


def test_a_planted_proxy_is_named_with_its_true_auc():
    table, women, rng = people()
    record = audit(table.with_columns(height=rng.normal(size=len(women)) - 1.5 * women))
    best = norm.cdf(1.5 / 2**0.5)
    assert one(record, "proxy_auc", WOMEN)["value"] == pytest.approx(best, abs=0.03)
    assert one(record, "proxy_feature_auc", WOMEN, feature="height")["value"] == pytest.approx(best, abs=0.04)
    assert named(record).startswith("height")
    assert "," not in named(record)


def test_clean_twins_stay_at_chance():
    records = [audit(people(seed, 600)[0]) for seed in range(20)]
    found = [one(record, "proxy_auc", WOMEN) for record in records]
    assert sum(f["low"] <= 0.5 <= f["high"] for f in found) >= 18
    assert sum(named(record) == "none clearly" for record in records) >= 18


def test_two_columns_that_tell_only_together():
    table, women, rng = people()
    coin = rng.random(len(women)) < 0.5
    record = audit(table.with_columns(a=coin, b=coin ^ women))
    assert one(record, "proxy_auc", WOMEN)["value"] > 0.9
    assert named(record) == "none clearly"


def test_postcodes_and_gaps_can_be_proxies():
    table, women, rng = people()
    postcode = rng.permutation(80)[rng.integers(0, 40, len(women)) + 40 * women].astype(str)
    assert one(audit(table.with_columns(postcode=postcode)), "proxy_auc", WOMEN)["value"] > 0.95
    gappy = table.with_columns(leave=np.where(women, rng.normal(size=len(women)), np.nan))
    assert named(audit(gappy)).startswith("leave (1.00)")


def test_a_set_is_one_column_and_never_its_own_proxy():
    table, women, rng = people()
    job = np.where(women, rng.integers(0, 2, len(women)), rng.integers(1, 3, len(women)))
    table = table.drop("sex").with_columns(f=women, m=~women, y=women, **{f"job_{j}": job == j for j in range(3)})
    record = audit(table, one_hot={"sex": "f,m", "job": "job_*"}, label="y")
    assert {f["params"]["feature"] for f in every(record, "proxy_feature_auc")} == {"job", "x", "town", "k"}
    assert one(record, "proxy_auc", WOMEN)["value"] == pytest.approx(0.875, abs=0.03)


def test_too_few_rows_is_undefined():
    [finding] = every(audit(people(rows=30)[0]), "proxy_auc")
    assert finding["value"] is None
