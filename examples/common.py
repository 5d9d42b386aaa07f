"""What adult.py and heart.py share: a pipeline over raw columns, and a call of the command line."""

import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def fit(estimator, train, label):
    inputs = train.drop(columns=label)
    numbers = list(inputs.select_dtypes("number"))
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [name for name in inputs if name not in numbers]),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
    )
    return make_pipeline(encode, estimator).fit(inputs, train[label])


def forest(train, label):
    return fit(RandomForestClassifier(random_state=0), train, label)


def audit(model, train, test, options, out, *more):
    """Save the model and both tables into `out`, and audit them there as a user would."""
    out = Path(out)
    out.mkdir(parents=True, exist_ok=True)
    skops.io.dump(model, out / "model.skops", compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    train.to_csv(out / "train.csv", index=False)
    test.to_csv(out / "test.csv", index=False)
    files = [out / "test.csv", "--model", out / "model.skops", "--train", out / "train.csv", "--out", out]
    command = ["fourfold", "audit", *map(str, files), *options, *more]
    print(shlex.join(command), flush=True)
    sys.exit(subprocess.run([sys.executable, "-m", *command]).returncode)
