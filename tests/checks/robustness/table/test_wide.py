"""Attacks on wide tables, against closed forms, and the attacks that the standard effort leaves out."""

import numpy as np
import pandas as pd
import pytest
from planted import check, every, people
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.attacks.table.shrink import MAX_UNDONE_APART, sparsify
from fourfold.models.outputs import Predictions

EPSILON = 0.02


def wide(columns, rows=60):
    """The last two rows only stretch the range, so that the others may move by the whole budget."""
    x = np.random.default_rng(0).uniform(-1, 1, (rows, columns))
    return pd.DataFrame(np.vstack([x, np.full((1, columns), -2), np.full((1, columns), 2)])).add_prefix("x")


def attacked(table, model, **options):
    options = {"epsilon": EPSILON, "scale": dict.fromkeys(table, 1), "rows": len(table)} | options
    record = fourfold.audit(table, model=model, only="robustness.attack", options={"robustness.attack": options})
    return check(record.to_dict(), "robustness.attack")


def robust(run):
    [outcomes] = [outcomes for outcomes in run["outcomes"] if outcomes["metric"] == "robust"]
    return [value for _, value in sorted(zip(outcomes["rows"], outcomes["values"], strict=True))][:-2]


def test_every_row_of_a_wide_linear_model_is_decided_rightly_in_few_queries():
    table = wide(400, 100)
    weights = np.random.default_rng(1).normal(size=400)
    run = attacked(table, lambda frame: frame.to_numpy() @ weights)
    is_robust = np.abs(table.to_numpy() @ weights)[:-2] > EPSILON * np.abs(weights).sum()
    assert 20 < is_robust.sum() < 80 and robust(run) == is_robust.tolist()
    # To try both ends of every feature once would take 800 a row.
    assert run["queries"] < 200 * len(table)
    assert len(run["counterexamples"]) == 20 and "keeps 20 of the" in " ".join(run["notes"])


def test_a_row_without_its_own_search_is_never_passed_where_slopes_differ_from_row_to_row():
    table = wide(200)
    radii = np.abs(table.to_numpy())[:-2]

    def distance(frame):
        return np.abs(frame.to_numpy()).sum(axis=1) - 100

    outwards = (radii + EPSILON).sum(axis=1) >= 100
    inwards = np.maximum(radii - EPSILON, 0).sum(axis=1) <= 100
    can_flip = outwards & inwards
    found = np.array(robust(attacked(table, distance, features=20)), float)
    assert np.isnan(found).any() and (found == 0).any()
    assert not (found[can_flip] == 1).any() and not (found[~can_flip] == 0).any()
    assert robust(attacked(table, distance, features=200)) == (~can_flip).tolist()


def test_labels_alone_still_find_a_threshold_on_one_of_many_features():
    table = wide(150, 30)
    run = attacked(table, lambda frame: (frame["x77"] > 0).astype(int), epsilon=0.3)
    assert robust(run) == (table["x77"].abs() > 0.3)[:-2].tolist()


def test_thousands_of_changes_are_cut_to_the_few_that_matter_in_small_batches():
    needed = [5, 1500, 2999]
    search = sparsify(np.zeros(3000), Goal(0), np.ones(3000))
    rows = next(search)
    with pytest.raises(StopIteration) as ended:
        while len(rows) <= MAX_UNDONE_APART:
            decisions = rows[:, needed].all(axis=1).astype(int)
            rows = search.send(Predictions(decisions, np.eye(2)[decisions], "label"))
    assert np.flatnonzero(ended.value.value).tolist() == needed


@pytest.mark.parametrize(
    ("given", "compares"),
    [({}, False), ({"effort": "thorough"}, True), ({"options": {"robustness.attack": {"comparison_rows": 5}}}, True)],
)
def test_zoo_and_hop_skip_jump_run_beside_a_certificate_only_if_asked_for(given, compares):
    table = people(20)[["income", "debt", "repaid"]]
    model = LogisticRegression().fit(table[["income", "debt"]], table["repaid"])
    audit = fourfold.audit(table, model=model, label="repaid", only="robustness.attack", **given).to_dict()
    ran = {finding["params"]["attack"] for finding in every(audit, "retained")} - {"all", "hill_climb"}
    assert ran == ({"zoo", "hop_skip_jump"} if compares else set())
    assert compares != ("were left out" in " ".join(check(audit, "robustness.attack")["notes"]))


@pytest.mark.parametrize("width", [0.008, 1])
def test_a_cliff_beside_rows_far_from_the_boundary_is_found_in_any_column(width):
    table = wide(250)
    late = table.columns[-10:]
    table.loc[:59, late] = -0.5
    fragile = table["x0"][:-2].abs().nlargest(20).index
    for row, column in zip(fragile, np.tile(late, 2), strict=True):
        table.loc[row, column] = 0

    def model(frame):
        is_over = ((frame[late] > 0.01) & (frame[late] < 0.01 + width)).any(axis=1)
        return frame["x0"].to_numpy() * np.where(is_over, -5, 5)

    found = np.array(robust(attacked(table, model)), float)
    assert (found[fragile] == 0).all() and (found == 1).sum() > 30


@pytest.mark.parametrize("as_probability", [False, True])
def test_confident_rows_with_slopes_of_their_own_are_never_passed(as_probability):
    table = wide(300)
    table["own"] = np.where(table["x0"].abs() > 0.6, "yes", "no")
    weights = np.random.default_rng(1).choice([-3, 3], 299)
    columns = table.columns[1:300]
    centred = table.loc[:59, columns].to_numpy()
    table.loc[:59, columns] = centred - np.outer(centred @ weights, weights) / (weights @ weights)

    def model(frame):
        logit = 10 * frame["x0"].to_numpy() + (frame["own"] == "yes").to_numpy() * (frame[columns].to_numpy() @ weights)
        return expit(logit) if as_probability else logit

    scale = dict.fromkeys(table.columns[:300], 1)
    found = np.array(robust(attacked(table, model, scale=scale)), float)
    assert not (found[(table["own"] == "yes")[:-2]] == 1).any()
