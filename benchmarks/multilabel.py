"""How often the intervals of a multi-label audit cover the truth, on GoEmotions.

The whole test set stands for the population, and scikit-learn gives its measures. Samples are drawn from it with
replacement, so that their rows are independent. Run it as `python benchmarks/multilabel.py`.
"""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from fourfold.core.job import Result
from fourfold.tasks.multilabel.performance import measure

DATA = Path(os.environ.get("FOURFOLD_DATA", Path(__file__).parents[2] / "shared" / "data"))
SAMPLES = 2000


def baseline(data):
    """Return the test rows, their labels as a matrix, the labels' names, and a model fitted on the training rows."""
    train, test = (pd.read_csv(data / "scans" / "goemotions" / f"{part}.csv.gz") for part in ("train", "test"))
    binarizer = MultiLabelBinarizer()
    classifier = OneVsRestClassifier(LogisticRegression(C=4, solver="liblinear", random_state=0))
    model = make_pipeline(TfidfVectorizer(), classifier)
    model.fit(train["text"], binarizer.fit_transform(train["labels"].str.split("|")))
    return test, binarizer.transform(test["labels"].str.split("|")), tuple(binarizer.classes_), model


def by_scikit_learn(truth, given, scores, labels):
    """Return each measure by its metric and label. One that is undefined is NaN."""
    values = {
        ("micro_f1", None): metrics.f1_score(truth, given, average="micro"),
        ("macro_f1", None): metrics.f1_score(truth, given, average="macro", zero_division=0),
        ("exact_match", None): metrics.accuracy_score(truth, given),
        ("hamming_loss", None): metrics.hamming_loss(truth, given),
    }
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, given, zero_division=np.nan)
    areas = metrics.average_precision_score(truth, scores, average=None)
    for metric, by_label in {"precision": precision, "recall": recall, "f1": f1, "average_precision": areas}.items():
        values |= {(metric, label): value for label, value in zip(labels, by_label, strict=True)}
    return values


def coverage(truth, scores, labels, rows, samples, seed=0):
    """Return, by metric, the share of its intervals that hold the population's value. The labels' are pooled."""
    given = scores > 0.5
    population = by_scikit_learn(truth, given, scores, labels)
    rng = np.random.default_rng(seed)
    covered = defaultdict(list)
    for _ in range(samples):
        drawn = rng.integers(len(truth), size=rows)
        result = Result("performance.overall")
        measure(result, labels, truth[drawn].astype(float), given[drawn], scores[drawn], rng)
        for finding in result.findings:
            if finding.value is not None:
                true_value = population[finding.metric, finding.params.get("class")]
                covered[finding.metric].append(finding.low - 1e-12 <= true_value <= finding.high + 1e-12)
    return {metric: float(np.mean(hits)) for metric, hits in covered.items()}


def main():
    test, truth, labels, model = baseline(DATA)
    scores = model.predict_proba(test["text"])
    by_size = {f"{rows:,} rows": coverage(truth, scores, labels, rows, SAMPLES) for rows in (200, 1000)}
    print(pd.DataFrame(by_size).map("{:.1%}".format))


if __name__ == "__main__":
    main()
