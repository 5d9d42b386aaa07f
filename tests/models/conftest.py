import numpy as np
import pytest
from planted import people

from fourfold.core.settings import validate
from fourfold.runner.prepare import prepare


@pytest.fixture
def bench():
    """The model as an audit connects it, and its answers to the audited rows."""

    def connect(data, model, **options):
        settings = validate({"data": data, "model": model, "label": "y"} | options)
        return prepare(settings, lambda *_: lambda done: None, False).subject.bench

    return connect


@pytest.fixture(scope="session")
def table():
    """Inputs with gaps, text, codes and awkward names, and an outcome for each task that depends on them all."""
    rows = people(400)
    rng = np.random.default_rng(1)
    x = rows.drop(columns="repaid").rename(columns={"debt": "own debt"})
    x["zone"] = rng.choice([10, 20, 70], len(x))
    lean = (x.income - 50) / 15 - (x["own debt"] - 100) / 100 + (x.city == "Oslo") - (x.zone == 20)
    x.loc[::13, "income"], x.loc[::17, "city"] = np.nan, np.nan
    x = x.astype({"city": "category", "sex": "category", "zone": "category"})
    return x, {"binary": (lean > 0).astype(int), "classes": np.digitize(lean, [-0.5, 0.5]), "amounts": lean}
