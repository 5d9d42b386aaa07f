"""Audit a regression that predicts how far a patient's diabetes progresses in a year.

    python examples/diabetes.py

The table ships with scikit-learn, so there is nothing to download. It does not say which sex is 1 and which is 2.
With only 442 patients, expect wide intervals.
"""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

import fourfold

table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns={"target": "progression"})
train, test = train_test_split(table, test_size=0.5, random_state=0)
model = Ridge().fit(train.drop(columns="progression"), train["progression"])

audit = fourfold.audit(
    test,
    model=model,
    train=train,
    task="regression",
    label="progression",
    protected=["sex", "age"],
    bins={"age": [50]},
    effort="quick",
    out="diabetes-audit",
)
print(audit.summary)
print("Report: diabetes-audit/report.html")
