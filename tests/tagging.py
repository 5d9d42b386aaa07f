"""A table whose rows have several labels, and a model that gives them."""

import numpy as np
import pandas as pd
from scipy.special import expit

import fourfold

LABELS = ["cheap", "large", "rare"]
FEATURES = ["a", "b", "c"]
_OFFSETS = np.array([0.0, -0.5, -1.3])


def logits(frame):
    return 4 * (np.column_stack([frame[name] for name in FEATURES]) + _OFFSETS)


def tagger(frame):
    return expit(logits(frame))


def items(rows=400, seed=0):
    """Each label follows one feature, and none has anything to do with the shop."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)).round(3), columns=FEATURES)
    table["shop"] = rng.choice(["north", "south"], rows)
    table[LABELS] = (rng.random((rows, 3)) < tagger(table)).astype(int)
    return table


def as_lists(matrix, names=LABELS):
    return [[name for name, has in zip(names, row, strict=True) if has] for row in np.asarray(matrix)]


def audit(data, **options):
    """The performance alone, by default of `tagger` on the columns of `items`."""
    defaults = {"task": "multilabel", "model": tagger, "label": LABELS, "only": "performance", "effort": "quick"}
    return fourfold.audit(data, **defaults | options).to_dict()


def premise(record, premise_id):
    return next((own for own in record["premises"] if own["id"] == premise_id), None)
