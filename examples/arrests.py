"""Audit a classifier of whom Toronto police released with a summons after an arrest for marijuana, 1997 to 2002.

    python examples/arrests.py

The table ships with scikit-lego, which fourfold installs, so there is nothing to download.
"""

from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklego.datasets import load_arrests

import fourfold

table = load_arrests(as_frame=True)
train, test = train_test_split(table, test_size=0.5, stratify=table["released"], random_state=0)

model = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["colour", "sex", "employed", "citizen"]), remainder="passthrough"),
    RandomForestClassifier(min_samples_leaf=15, class_weight="balanced", random_state=0),
)
model.fit(train.drop(columns="released"), train["released"])

audit = fourfold.audit(
    test,
    model=model,
    train=train,
    label="released",
    favorable="Yes",
    protected=["colour", "sex"],
    effort="quick",
    out="arrests-audit",
)
print(audit.summary)
print("Report: arrests-audit/report.html")
