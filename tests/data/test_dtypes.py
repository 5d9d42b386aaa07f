"""Every pandas dtype can be a protected column, a bystander or a model's input."""

import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from planted import decisions, every, groups, lender, one, people, values

import fourfold
from fourfold.data.dtypes import rebuild
from fourfold.data.encoding import Encoding
from fourfold.record.rows import Frame

ROWS = 150
CODES = pd.Series(np.random.default_rng(0).integers(0, 3, ROWS))
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(40 * CODES, unit="D")
GAPPED = CODES.where(CODES > 0)
Plan = enum.Enum("Plan", "basic family premium")


def objects(*choices):
    return pd.Series([choices[code] for code in CODES], dtype=object)


COLUMNS = {
    "cut": pd.cut(CODES, [-1, 0, 1, 2]),
    "qcut": pd.qcut(np.arange(ROWS) / 7, 3),
    "cut with gaps": pd.cut(CODES, [0, 1, 2]),
    "cut of dates": pd.cut(DAYS, 3),
    "interval": pd.cut(CODES, [-1, 0, 1, 2]).astype("interval"),
    "period": DAYS.dt.to_period("M"),
    "category of periods": DAYS.dt.to_period("M").astype("category"),
    "category of numbers": (CODES * 10).astype("category"),
    "category of floats": (GAPPED / 4).astype("category"),
    "category of booleans": (CODES > 0).astype("category"),
    "category of mixed": objects(1, "two", 3.5).astype("category"),
    "datetime": DAYS,
    "zoned": DAYS.dt.tz_localize("Europe/Oslo"),
    "offset": DAYS.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=5, minutes=30))),
    "seconds": DAYS.astype("datetime64[s]"),
    "date": DAYS.dt.date,
    "time": objects(*(datetime.time(hour) for hour in (6, 14, 22))),
    "timedelta": pd.to_timedelta(GAPPED, unit="h"),
    "Int8": GAPPED.astype("Int8"),
    "Float32": (GAPPED / 4).astype("Float32"),
    "boolean": (GAPPED - 1).astype("boolean"),
    "string": objects("north", "south", None).astype("string"),
    "float16": (CODES / 4).astype("float16"),
    "long double": (CODES / 4).astype(np.longdouble),
    "uint64": CODES.astype("uint64") + np.uint64(2**63),
    "complex": CODES + 1j,
    "sparse": CODES.astype(pd.SparseDtype("int64", 0)),
    "sparse with gaps": GAPPED.astype(pd.SparseDtype(float)),
    "sparse booleans": (CODES > 0).astype(pd.SparseDtype(bool)),
    "mixed": objects(1, "two", None),
    "objects that are numbers": objects(1, 2, 3),
    "objects with NA": objects("north", pd.NA, "south"),
    "decimal": objects(Decimal("1.10"), Decimal("2.25"), None),
    "decimal with NaN": objects(Decimal("1.10"), Decimal("2.25"), Decimal("NaN")),
    "huge": objects(10**30, 10**31, 1),
    "bytes": objects(b"north", b"south", b"west"),
    "tuple": objects((1, 2), (3,), ()),
    "list": objects([1, 2], [3], ["a"]),
    "dict": objects({"a": 1}, {"a": 2}, {"b": 3}),
    "enum": objects(*Plan),
    "arrow int": GAPPED.astype(pd.ArrowDtype(pa.int32())),
    "arrow decimal": objects(*map(Decimal, ("1.10", "2.25", "3.00"))).astype(pd.ArrowDtype(pa.decimal128(5, 2))),
    "arrow dictionary": objects("north", "south", "west").astype(pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    "arrow duration": pd.to_timedelta(CODES, unit="h").astype(pd.ArrowDtype(pa.duration("s"))),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_protected_column_has_the_rates_that_pandas_counts(kind):
    table = decisions(ROWS).assign(odd=COLUMNS[kind])
    audit = groups(table, protected="odd")
    expected = table["approved"].groupby([repr(cell) for cell in table["odd"]]).mean()
    found = [finding["value"] for finding in every(audit, "selection_rate") if finding["group"]]
    assert sorted(found) == pytest.approx(sorted(expected))
    assert not [premise for premise in audit.premises if premise["id"] == "spelling" and premise["status"] == "open"]


def test_columns_with_no_role_stop_no_check():
    table = decisions(ROWS)
    options = {"label": "repaid", "decision": "approved", "protected": "sex", "effort": "quick"}
    audit = fourfold.audit(table.assign(**COLUMNS), train=table.assign(**COLUMNS)[:90], **options)
    assert {run["status"] for run in audit.to_dict()["checks"]} <= {"done", "skipped"}
    assert values(groups(table)).items() <= values(audit).items()


def test_a_model_gets_the_dtypes_and_categories_that_it_was_trained_on():
    table = people(ROWS).assign(**COLUMNS)
    inputs = table.drop(columns="repaid")
    differing = set()

    def model(frame):
        differing.update(name for name in inputs if frame[name].dtype != inputs[name].dtype)
        return lender(frame)

    checks = ["performance", "fairness.individual", "robustness.corruption", "robustness.stability"]
    audit = fourfold.audit(
        table[:100], train=table[100:], model=model, label="repaid", protected="cut", only=checks, effort="quick"
    )
    assert not differing
    assert {run["status"] for run in audit.to_dict()["checks"] if run["id"] in checks} == {"done"}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_model_gets_the_cells_of_the_frame(kind):
    table = people(ROWS).assign(odd=COLUMNS[kind])
    seen = []

    def model(frame):
        seen.append(frame["odd"])
        return lender(frame)

    groups(table, model=model)
    assert any(
        column.equals(table["odd"]) and list(map(type, column)) == list(map(type, table["odd"])) for column in seen
    )


def test_bands_keep_the_names_that_pandas_shows():
    table = decisions().assign(band=lambda rows: pd.cut(rows["debt"], [-1, 5, 20, 100, 200]))
    [protected] = groups(table, protected="band", reference={"band": pd.Interval(5, 20)}).to_dict()["protected"]
    assert [name for name, _ in protected["groups"]] == ["(-1, 5]", "(5, 20]", "(20, 100]", "(100, 200]"]


@pytest.mark.parametrize(
    "names",
    [range(5), [0.5, 1, "city", None, True + 3], pd.MultiIndex.from_product([["loan"], list("abcde")])],
    ids=["numbers", "mixed", "levels"],
)
def test_columns_go_by_any_label_and_the_model_gets_the_same(names):
    table = people(ROWS)
    renamed = table.set_axis(names, axis=1)
    labels = list(renamed.columns)

    def model(frame):
        assert frame.columns.equals(renamed.columns[:4])
        return lender({"income": frame[labels[0]], "debt": frame[labels[1]]})

    audit = groups(renamed, model=model, label=labels[4], protected=labels[2], reference={labels[2]: "Oslo"})
    assert one(audit, "tpr", {str(labels[2]): "Lima"})["value"] == pytest.approx(
        (lender(table) > 0.5)[(table["city"] == "Lima") & (table["repaid"] == 1)].mean()
    )


def test_sparse_and_decimal_scores_are_numbers():
    table = decisions().round({"score": 3})
    expected = values(groups(table, score="score", threshold=0.5))
    for scores in (table["score"].astype(pd.SparseDtype(float)), table["score"].map(lambda own: Decimal(str(own)))):
        assert values(groups(table.assign(score=scores), score="score", threshold=0.5)) == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["interval", "period"])
def test_what_pandas_wrote_to_arrow_or_parquet_gives_the_same_groups(tmp_path, kind):
    table = decisions(ROWS).assign(odd=COLUMNS[kind])
    table.to_parquet(tmp_path / "table.parquet")
    for data in (tmp_path / "table.parquet", pa.Table.from_pandas(table)):
        assert values(groups(data, protected="odd")) == values(groups(table, protected="odd"))


def test_a_category_of_numbers_is_never_nudged_out_of_its_categories():
    encoding = Encoding([pd.DataFrame({"odd": COLUMNS["category of numbers"]})], "pandas", [], [])
    assert sorted(encoding.features[0].levels) == ["0", "10", "20"]


@pytest.mark.parametrize(
    "kind", ["cut", "qcut", "cut with gaps", "interval", "period", "category of periods", "timedelta", "sparse"]
)
def test_stored_rows_come_back_with_their_dtype(kind):
    table = pd.DataFrame({"odd": COLUMNS[kind]})
    encoding = Encoding([table], "pandas", [], [])
    stored = Frame(kind="pandas", from_file=False, columns=encoding.layout())
    pd.testing.assert_frame_equal(rebuild(stored, [encoding.cells(row) for row in encoding.matrices[0]]), table)


@pytest.mark.parametrize("words", [("bad", "good"), ("no", "yes"), (2, 1)])
def test_one_true_class_may_be_any_word(words):
    table = decisions().query("repaid == 1").drop_duplicates("income")
    worded = table.assign(repaid=words[1], approved=np.array(words)[table["approved"]])
    expected = table.groupby("sex")["approved"].mean()["male"]
    answers = dict(zip(worded["income"], worded["approved"], strict=True))
    for options in ({}, {"model": lambda frame: frame["income"].map(answers)}):
        audit = groups(worded, positive=words[1], **options)
        assert one(audit, "tpr", {"sex": "male"})["value"] == pytest.approx(expected)


def test_rows_of_one_true_class_give_the_rates_that_are_defined():
    table = decisions().query("repaid == 1")
    for audit in (groups(table), groups(table.drop(columns=["score", "approved"]), model=lender)):
        for sex, rate in table.groupby("sex")["approved"].mean().items():
            assert one(audit, "tpr", {"sex": sex})["value"] == pytest.approx(rate)
        assert all(finding["value"] is None for finding in every(audit, "fpr"))
