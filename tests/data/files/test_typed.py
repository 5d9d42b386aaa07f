"""Feather, Stata, SPSS and SAS files give the findings of the frame that they were written from."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet
import pyreadstat
import pytest
from planted import decisions, groups, one, people, premise, values
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fourfold
from fourfold.data.files import limits, read_table
from fourfold.web.staging import stage

TABLE = decisions(200).assign(sex=lambda rows: rows["sex"].mask(rows.index % 20 == 19))
WRITERS = {
    "feather": lambda table, path: table.to_feather(path),
    "dta": lambda table, path: table.fillna({"sex": ""}).to_stata(path, write_index=False),
    "118.dta": lambda table, path: table.fillna({"sex": ""}).to_stata(path, write_index=False, version=118),
    "sav": pyreadstat.write_sav,
    "zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "xpt": lambda table, path: pyreadstat.write_xport(table, path, file_format_version=5),
    "8.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_and_a_folder_give_the_findings_of_the_frame(tmp_path, suffix):
    WRITERS[suffix](TABLE, tmp_path / f"whole.{suffix}")
    (tmp_path / "parts").mkdir()
    for number, part in enumerate([TABLE[:80], TABLE[80:].reset_index(drop=True)]):
        WRITERS[suffix](part, tmp_path / "parts" / f"{number}.{suffix}")
    expected = pytest.approx(values(groups(TABLE, protected="sex,debt")))
    for name in (f"whole.{suffix}", "parts"):
        assert values(groups(tmp_path / name, protected="sex,debt")) == expected


@pytest.mark.parametrize("suffix", [*WRITERS, "sas7bdat"])
def test_a_file_cut_short_is_named(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    if suffix in WRITERS:
        WRITERS[suffix](TABLE, path)
    path.write_bytes(path.read_bytes()[:-2013] if suffix in WRITERS else bytes(12) + b"\xc2\xea\x81\x60" + bytes(400))
    with pytest.raises(fourfold.InputError, match=f"cut.{suffix}"):
        read_table(path)


def test_the_extra_is_named(tmp_path, monkeypatch):
    pyreadstat.write_sav(TABLE, tmp_path / "rows.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(fourfold.InputError, match=r"\[spss\]"):
        read_table(tmp_path / "rows.sav")


WORDS = decisions(200)[["income", "debt", "sex", "repaid", "approved"]]
CODES = WORDS.assign(
    sex=WORDS["sex"].map({"male": 1, "female": 2}),
    grade=(WORDS["income"] // 25).clip(1, 3).astype(int),
    age=[99, *range(20, 60), 30, 31, 32, 33, 34, 35, 36, 37, 99] * 4,
)
LABELS = {
    "sex": {1: "male", 2: "female"},
    "repaid": {0: "Written off", 1: "Paid"},
    "grade": {1: "Low", 2: "Middle", 3: "High"},
    "age": {99: "Prefer not to say"},
}


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    path = tmp_path / f"rows.{request.param}"
    if request.param == "dta":
        CODES.to_stata(path, write_index=False, value_labels=LABELS)
    else:
        pyreadstat.write_sav(CODES, path, variable_value_labels=LABELS)
    return path


def test_labels_name_the_groups_and_numbers_stay_numbers(labelled):
    options = {"label": None, "score": "grade", "threshold": 2, "protected": "sex,age", "bins": {"age": 40}}
    plain = CODES.assign(sex=WORDS["sex"], age=CODES["age"].mask(CODES["age"] == 99))
    assert values(groups(labelled, **options)) == values(groups(plain, **options))


@pytest.mark.parametrize("learnt", ["codes", "encoded codes", "labels"])
def test_a_model_gets_the_codes_or_the_labels_that_it_learnt(labelled, learnt):
    rows = CODES.replace({name: LABELS[name] for name in ("sex", "repaid")}) if learnt == "labels" else CODES
    inputs, truth = rows[["income", "debt", "sex", "age"]], rows["repaid"].tolist()
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["sex"]), remainder="passthrough")
    model = make_pipeline(*[encoder] * (learnt != "codes"), LogisticRegression(max_iter=500)).fit(inputs, truth)
    audit = groups(labelled, model=model, **{"positive": "Paid"} if learnt == "labels" else {})
    approved = pd.Series(model.predict(inputs)).isin([1, "Paid"])
    assert one(audit, "selection_rate", {"sex": "female"})["value"] == pytest.approx(approved[CODES["sex"] == 2].mean())


def by_codes(frame):
    return (frame["income"] > 45 + 10 * (frame["sex"] == 2)).astype(int)


FUNCTIONS = {
    "codes": by_codes,
    "codes, by the other one": lambda frame: by_codes(frame.assign(sex=1 + (frame["sex"] != 1))),
    "codes in arithmetic": lambda frame: (frame["income"] > 35 + 10 * frame["sex"]).astype(int),
    "labels": lambda frame: by_codes(frame.assign(sex=1 + (frame["sex"] == "female"))),
    "answers with labels": lambda frame: by_codes(frame).map(LABELS["repaid"]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gets_the_codes_or_the_labels_that_it_was_written_for(labelled, name):
    audit = groups(labelled, model=FUNCTIONS[name], positive="Paid")
    expected = by_codes(CODES)[CODES["sex"] == 2].mean()
    assert one(audit, "selection_rate", {"sex": "female"})["value"] == pytest.approx(expected)
    assert premise(audit, "input_spelling")["status"] == "tested"


@pytest.mark.parametrize("answer", [lambda code: code, lambda code: code * 1.0, {1: "yes", 2: "no"}.get])
def test_an_outcome_coded_1_and_2_is_answered_in_codes_or_in_labels(tmp_path, answer):
    rows = CODES.assign(repaid=2 - CODES["repaid"])
    pyreadstat.write_sav(rows, tmp_path / "rows.sav", variable_value_labels={"repaid": {1: "yes", 2: "no"}})
    audit = groups(tmp_path / "rows.sav", model=lambda frame: [answer(2 - yes) for yes in by_codes(frame)])
    expected = by_codes(CODES)[CODES["sex"] == 2].mean()
    assert one(audit, "selection_rate", {"sex": "2"})["value"] == pytest.approx(expected)


def test_mitigate_hands_a_model_the_codes_that_it_learnt(tmp_path):
    rows = people(1200).assign(sex=lambda rows: rows["sex"].map({"male": 1, "female": 2})).drop(columns="city")
    rows["income"] -= 12 * (rows["sex"] == 2)
    model = LogisticRegression(max_iter=500).fit(rows[600:].drop(columns="repaid"), rows["repaid"][600:])
    for name, half in (("test.dta", rows[:600]), ("train.dta", rows[600:])):
        half.to_stata(tmp_path / name, write_index=False, value_labels={"sex": LABELS["sex"]})
    options = {"model": model, "label": "repaid", "protected": "sex", "only": "fairness.groups", "methods": "reweigh"}
    options["target"] = "selection_rate_ratio"
    of_files = fourfold.mitigate(tmp_path / "test.dta", train=tmp_path / "train.dta", **options)
    of_frames = fourfold.mitigate(rows[:600], train=rows[600:], **options)
    assert list(map(values, of_files.audits.values())) == list(map(values, of_frames.audits.values()))


def test_a_zipped_upload_is_found(tmp_path):
    (folder := tmp_path / "uploads" / "data").mkdir(parents=True)
    CODES.to_stata(folder / "rows.dta.zip", write_index=False)
    path = Path(stage(tmp_path / "uploads", tmp_path / "scratch", 10)["data"])
    assert path.name == "rows.dta" and read_table(path).frame.collect().height == len(CODES)


def test_an_absurd_page_in_a_large_parquet_file_is_named_and_ends_no_process(tmp_path):
    path = tmp_path / "large.parquet"
    decisions(500_000).to_parquet(path, row_group_size=100_000, use_dictionary=["repaid"], data_page_version="1.0")
    assert path.stat().st_size > limits.CHECKED_PARQUET_BYTES
    column = pyarrow.parquet.read_metadata(path).row_group(2).column(4)
    content = bytearray(path.read_bytes())
    # A page's header has its number of values after its sizes. The lowest bit is the sign.
    count = content.index(b"\x2c\x15", column.data_page_offset, column.data_page_offset + 20) + 2
    content[count] |= 1
    path.write_bytes(content)
    options = ["--label", "repaid", "--decision", "approved", "--protected", "sex", "--only", "fairness.groups"]
    command = [sys.executable, "-m", "fourfold", "audit", path, *options]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 2 and '"large.parquet" is damaged' in ran.stderr
