"""Checks' options at and beyond the ends of their ranges."""

import numpy as np
import pandas as pd
import pytest

import fourfold


def run(check, **options):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"score": rng.random(80), "sex": rng.choice(["f", "m"], 80), "repaid": rng.integers(0, 2, 80)}
    )
    return fourfold.audit(
        model=lambda frame: frame["score"].to_numpy(),
        data=people[:40],
        train=people[40:],
        label="repaid",
        protected="sex",
        only=check,
        effort="quick",
        options={check: options},
    )


@pytest.mark.parametrize(
    ("check", "name", "value"),
    [
        ("fairness.verify", "threshold", 1 - 1e-16),
        ("fairness.verify", "alpha", 5e-324),
        ("fairness.verify", "beta", 5e-324),
        ("fairness.verify", "accuracy", 1e-300),
        ("robustness.attack", "epsilon", 1.7e308),
        ("privacy.membership", "reference_models", 10**18),
        ("fairness.groups", "classes", "caf\udce9"),
    ],
)
def test_a_value_that_cannot_be_worked_with_is_refused_by_name(check, name, value):
    with pytest.raises(fourfold.InputError, match=name):
        run(check, **{name: value})


@pytest.mark.parametrize(
    "options",
    [{"threshold": 1 - 1e-9}, dict.fromkeys(["threshold", "gap", "alpha", "beta", "accuracy"], 1e-9)],
    ids=["most", "least"],
)
def test_verification_finishes_at_the_ends_of_its_ranges(options):
    ran = next(ran for ran in run("fairness.verify", **options)._record.checks if ran.id == "fairness.verify")
    assert ran.status == "done", ran.reason
