"""However a table was saved, the command line gives the findings of the clean file."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner
from xlsxwriter import Workbook

from fourfold.cli.main import app
from fourfold.data.files import limits

ROWS = 600
OPTIONS = "--label repaid --score score --threshold 0.5 --weight weight --protected sex,country,income"


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    score = rng.random(ROWS).round(3)
    return pl.DataFrame(
        {
            "name": rng.choice(["Müller; Jörg", 'Zoë "Z" Lee', "Díaz, José"], ROWS),
            "sex": rng.choice(["männlich", "weiblich", None], ROWS, p=[0.5, 0.4, 0.1]).tolist(),
            "country": rng.choice(["DE", "NA"], ROWS),
            "income": rng.gamma(3, 900, ROWS).round(2),
            "weight": rng.choice([0.5, 1.0, 1.125], ROWS),
            "score": score,
            "repaid": np.where(rng.random(ROWS) < score, "yes", "no"),
        }
    )


def audit(path):
    out = path.parent / "out"
    command = ["audit", str(path), *OPTIONS.split(), "--only", "fairness.groups", "--out", str(out)]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    return json.loads((out / "audit.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def clean(people, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "people.csv"
    people.write_csv(path)
    return audit(path)


def as_german_excel_saves_it(people):
    thousands = [f"{income:,.2f}".translate(str.maketrans(",.", ".,")) for income in people["income"]]
    dressed = people.with_columns(income=pl.Series(thousands)).rename({"score": " Score ", "repaid": "REPAID"})
    table = dressed.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n", null_value="#NV")
    return f"Anträge 2024;;;;;;\r\n;;;;;;\r\n{table};;;;;;\r\n".encode("cp1252")


def test_the_clean_file_gives_the_rates_of_its_rows(people, clean):
    selected = (pl.col("weight") * (pl.col("score") >= 0.5)).sum() / pl.sum("weight")
    found = [(f["group"], f["value"]) for f in clean["findings"] if f["metric"] == "selection_rate"]
    for column in ("sex", "country"):
        for group, rate in people.group_by(column).agg(selected).rows():
            assert ({column: group}, pytest.approx(rate)) in found


def test_a_semicolon_decimal_comma_windows_copy(people, clean, tmp_path):
    (path := tmp_path / "Anträge.csv").write_bytes(as_german_excel_saves_it(people))
    copy = audit(path)
    assert copy["findings"] == clean["findings"]
    reading = copy["data"]["reading"]
    assert [reading["how"][key] for key in ("encoding", "separator", "decimal")] == [
        "Windows-1252",
        "semicolon",
        "comma",
    ]
    assert [item["where"] for item in reading["left_out"]] == ["line 1", f"lines 2 and {ROWS + 4}"]


def test_the_same_gzipped_and_too_large_for_memory(people, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK", 4_000)
    monkeypatch.setattr(limits, "HELD_BYTES", 8_000)
    (path := tmp_path / "people.csv.gz").write_bytes(gzip.compress(as_german_excel_saves_it(people)))
    assert audit(path)["findings"] == clean["findings"]


def test_a_workbook_with_a_cover_sheet_and_a_title(people, clean, tmp_path):
    with Workbook(path := tmp_path / "people.xlsx") as book:
        book.add_worksheet("About").write("A1", "Loan decisions")
        sheet = book.add_worksheet("Anträge")
        sheet.write("B1", "Anträge 2024")
        people.write_excel(book, sheet, position="B3", float_precision=1)
    copy = audit(path)
    assert copy["findings"] == clean["findings"]
    assert copy["data"]["reading"]["how"]["sheet"] == "Anträge"


@pytest.mark.parametrize(("suffix", "write"), [("jsonl", "write_ndjson"), ("parquet", "write_parquet")])
def test_a_folder_of_parts(people, clean, tmp_path, suffix, write):
    (folder := tmp_path / "people").mkdir()
    for number, part in enumerate(people.iter_slices(250)):
        getattr(part, write)(folder / f"part-{number}.{suffix}")
    assert audit(folder)["findings"] == clean["findings"]
