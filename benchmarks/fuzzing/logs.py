"""Logs of rankings, of follow-up and of dated decisions, with some cells spoilt: each is audited or refused."""

import csv
import json
from random import Random

import fourfold
from fuzzing.damage import NUMBERS, WORDS, refusal_allowed

_CELLS = [
    *(word for word in WORDS if len(word) < 100 and not "\ud800" <= word <= "\udfff"),
    *(number for number in NUMBERS if number != 10**400),
    *("#3", "Not ranked", "12+", "Dead", "2026-02-30", "31/12/2026", "0001-01-01", "9999-12-31", "1 May", "24:00"),
]


def _spoilt_table(rng, folder, make_row):
    """Write rows from `make_row`, with odd values in a few cells, in most of a column or in all of it."""
    bulk = Random(rng.getrandbits(16))
    rows = [make_row(index, bulk) | {"sex": bulk.choice("FM")} for index in range(rng.choice([1, 4, 40, 120]))]
    for _ in range(rng.randrange(3)):
        column = rng.choice(list(rows[0]))
        value = rng.choice(_CELLS)
        share = rng.choice([0.02, 0.02, 0.5, 1])
        for row in rows:
            row[column] = value if bulk.random() < share else row[column]
    with (folder / "log.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return folder / "log.csv"


def _audit(table, **options):
    with refusal_allowed():
        audit = fourfold.audit(table, protected="sex", only="performance,fairness.groups", **options)
        record = json.loads(json.dumps(audit.to_dict(), allow_nan=False))
        assert not [run["reason"] for run in record["checks"] if run["status"] == "error"]
        audit.report("markdown")


def rankings(rng, folder):
    def row(index, bulk):
        return {"query": index // 8, "rank": index % 8 + 1, "score": bulk.random(), "grade": bulk.randrange(3)}

    order = rng.choice([{"rank": "rank"}, {"score": "score"}])
    label = rng.choice([None, "grade"])
    _audit(
        _spoilt_table(rng, folder, row), task="ranking", query="query", top=rng.choice([1, 3, 50]), label=label, **order
    )


def survival(rng, folder):
    def row(index, bulk):
        return {"days": bulk.randrange(700), "died": bulk.randrange(2), "risk": bulk.random()}

    options = {"horizon": rng.choice([365, 365, 1, 1e6]), "threshold": rng.choice([None, 0.5])}
    _audit(_spoilt_table(rng, folder, row), task="survival", duration="days", label="died", score="risk", **options)


def dates(rng, folder):
    form = rng.choice(
        ["2026-{m:02}-{d:02}", "{d}/{m}/2026", "{d} Mar 2026", "2026{m:02}{d:02}", "46{m:02}{d}", "2026-{m}"]
    )

    def row(index, bulk):
        return {"day": form.format(m=index // 40 + 1, d=index % 28 + 1), "approved": bulk.randrange(2)}

    period = rng.choice(["month", "month", "week", "quarter"])
    with refusal_allowed():
        watched = fourfold.monitor(
            _spoilt_table(rng, folder, row), time="day", period=period, decision="approved", protected="sex"
        )
        json.dumps(watched.to_dict(), allow_nan=False)
