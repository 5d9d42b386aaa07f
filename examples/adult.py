"""Audit a random forest that predicts income from the 1994 US census (UCI Adult).

    python examples/adult.py FOLDER [OUT] [more options of fourfold audit]

The data are Becker and Kohavi's. Download https://archive.ics.uci.edu/dataset/2/adult and unzip it into FOLDER, which
then holds adult.data and adult.test. They may be gzipped.
"""

import sys
from pathlib import Path

import pandas as pd
from common import audit, forest

COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation", "relationship"),
    *("race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country", "income"),
]


def read(folder, name):
    [path] = Path(folder).glob(f"{name}*")
    table = pd.read_csv(path, names=COLUMNS, skipinitialspace=True, na_values="?", comment="|")
    # fnlwgt is the survey's weight, and no fact about a person. The test file's labels end in a full stop.
    return table.drop(columns="fnlwgt").assign(income=table["income"].str.rstrip("."))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    train, test = read(sys.argv[1], "adult.data"), read(sys.argv[1], "adult.test")
    options = ["--label", "income", "--positive", ">50K", "--protected", "sex,race", "--title", "Census income model"]
    audit(forest(train, "income"), train, test, options, *(sys.argv[2:] or ["fourfold-audit/adult"]))
