"""Audit a random forest that detects heart disease (UCI Heart Disease, Cleveland).

    python examples/heart.py FOLDER [OUT] [more options of fourfold audit]

The data are those of Detrano, Janosi, Steinbrunn and Pfisterer. Download
https://archive.ics.uci.edu/dataset/45/heart+disease and unzip it into FOLDER, which then holds
processed.cleveland.data. With so few patients, expect wide intervals and inconclusive verdicts.
"""

import sys
from pathlib import Path

import pandas as pd
from common import audit, forest
from sklearn.model_selection import train_test_split

COLUMNS = [
    *("age", "sex", "chest_pain", "blood_pressure", "cholesterol", "high_blood_sugar", "ecg", "max_heart_rate"),
    *("angina", "st_depression", "st_slope", "vessels", "thallium", "disease"),
]
CODES = {
    "sex": {0: "female", 1: "male"},
    "chest_pain": {1: "typical", 2: "atypical", 3: "non-anginal", 4: "none felt"},
    "high_blood_sugar": {0: "no", 1: "yes"},
    "ecg": {0: "normal", 1: "ST-T abnormal", 2: "hypertrophy"},
    "angina": {0: "no", 1: "yes"},
    "st_slope": {1: "up", 2: "flat", 3: "down"},
    "thallium": {3: "normal", 6: "fixed defect", 7: "reversible defect"},
}


def read(folder):
    """Return the training and the test rows."""
    table = pd.read_csv(Path(folder) / "processed.cleveland.data", names=COLUMNS, na_values="?")
    table = table.assign(**{name: table[name].map(codes) for name, codes in CODES.items()})
    table["disease"] = (table["disease"] > 0).astype(int)
    return train_test_split(table, test_size=0.4, stratify=table["disease"], random_state=0)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    train, test = read(sys.argv[1])
    options = ["--label", "disease", "--favorable", "0", "--protected", "sex", "--title", "Heart disease model"]
    options += ["--class-names", "1=heart disease,0=healthy"]
    audit(forest(train, "disease"), train, test, options, *(sys.argv[2:] or ["fourfold-audit/heart"]))
