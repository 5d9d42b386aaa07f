"""Audit a model that gives each document any number of topics, from the counts of its words.

    python examples/topics.py

scikit-learn generates the documents, so there is nothing to download. Their sites are drawn at random, so any gap
between the two is chance.
"""

import numpy as np
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier

import fourfold

X, Y = make_multilabel_classification(2000, n_features=12, n_classes=4, random_state=0)
model = RandomForestClassifier(30, random_state=0).fit(X[:1000], Y[:1000])

audit = fourfold.audit(
    X[1000:],
    model=model,
    train=(X[:1000], Y[:1000]),
    task="multilabel",
    label=Y[1000:],
    classes=["news", "sport", "art", "travel"],
    protected=np.random.default_rng(0).choice(["north", "south"], 1000),
    effort="quick",
    out="topics-audit",
)
print(audit.summary)
print("Report: topics-audit/report.html")
