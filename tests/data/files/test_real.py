"""Public data sets open as they are."""

import pytest
from polars.testing import assert_frame_equal

from fourfold.data.files import read_table


@pytest.mark.parametrize(
    ("name", "shape", "headerless"),
    [
        ("adult/adult.data.gz", (32_561, 15), True),
        ("adult/adult.test.gz", (16_281, 15), True),
        ("bank/bank.csv", (4_521, 17), False),
        ("berkeley/berkeley.csv", (4_526, 3), False),
        ("communities/communities.csv.gz", (1_994, 128), False),
        ("compas/compas-scores-two-years.csv", (7_214, 46), False),
        ("compas/propublica_data_for_fairml.csv", (6_172, 12), False),
        ("german/german.data", (1_000, 21), True),
        ("heart/processed.cleveland.data", (303, 14), True),
        ("law_school/law_school.csv.gz", (21_791, 8), False),
        ("resume_callbacks/resume_names.csv.gz", (4_870, 27), False),
    ],
)
def test_shapes(shared_data, name, shape, headerless):
    table = read_table(shared_data / "tabular" / name)
    assert (table.frame.collect().shape, table.headerless) == (shape, headerless)


def test_heart_has_six_gaps_among_numbers(shared_data):
    frame = read_table(shared_data / "tabular/heart/processed.cleveland.data").frame.collect()
    assert all(dtype.is_numeric() for dtype in frame.dtypes)
    assert frame.drop_nulls().height == 303 - 6


def test_a_european_copy_is_the_same(shared_data, read):
    clean = read_table(shared_data / "tabular/law_school/law_school.csv.gz").frame.collect()
    copy = clean.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").encode("cp1252")
    assert_frame_equal(read(copy).frame.collect(), clean, check_exact=True)
