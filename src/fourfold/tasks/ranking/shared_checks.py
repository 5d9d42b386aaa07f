"""The shared checks that serve a ranking too: those of the score, of the data, and of membership."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, rel_entr

from fourfold.core.check import Check
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples, Grader
from fourfold.data.people import person_codes
from fourfold.data.source import Source
from fourfold.errors import InputError
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints
from fourfold.tasks.ranking.columns import query_codes
from fourfold.tasks.ranking.lists import RankedData, ranked
from fourfold.tasks.ranking.scorer import with_ranker_recipe
from fourfold.tasks.ranking.task import NAME

_OF_THE_SCORE = ("robustness.stability", "explainability.local")
_MAX_DESIGN_EFFECT = 1.1


def _run_without_order(shared: Check[Any], job: Job, options: Any) -> Result:
    """Profile the data without comparing the groups' mean ranks or scores, which would pool unlike queries."""
    data = copy(job.subject.data)
    data.tally = replace(data.tally, decided=[])
    return shared.run(replace(job, subject=replace(job.subject, data=data)), options)


def _run_membership(shared: Check[Any], job: Job, options: Any) -> Result:
    """Attack rows that are nearly independent, by how well their scores fit their relevance."""
    bench = job.bench
    data = ranked(job)
    train = job.subject.train
    if bench.train is None or train is None:
        raise Skip("it needs the rows that the model was trained on (--train)")
    highest = max(int(bench.train.truth.max()), 1)
    loss = partial(_loss, data.reading.score_sign, highest)
    # The attacks train on `targets`, which must be whole numbers.
    members, others = (replace(side, targets=side.truth.astype(np.float64)) for side in (bench.train, bench.examples))
    per_query = _rows_per_query(np.column_stack([others.x, others.targets, others.answers.scores]), data.lists.query)
    rows = _thin(data.lists.query, data.lists.people, per_query, job.rng)
    train_query, train_people = _training_clusters(train, data, members.numbers - 1)
    adapter = with_ranker_recipe(bench.model.adapter, max(int(np.median(np.bincount(train_query))), 2))
    attacked = replace(
        bench,
        model=replace(bench.model, adapter=adapter),
        examples=others[rows],
        train=members,
        independent_train=_thin(train_query, train_people, per_query, job.rng),
        loss=loss,
        grader=Grader(lambda examples, predictions: np.exp(-loss(examples, predictions)), "Fit", []),
    )
    methods = [name for name in options.methods if name != "label_only"]
    if not methods:
        raise Skip("the label-only attack needs classes")
    subject = replace(job.subject, data=data.subset(rows), bench=attacked)
    result = job.run_on(subject, lambda own: shared.run(own, options.model_copy(update={"methods": methods})))
    if adapter is not bench.model.adapter:
        result.notes = [note.replace("by --trainer", "by its recipe on random lists") for note in result.notes]
    result.notes.append("A row's loss is how far its standardised score lies from its grade of relevance.")
    if len(rows) < len(others):
        result.notes.append(
            f"The rows of one query or person are alike, so at most {per_query:,} of a query and one of a person were "
            "attacked."
        )
    return result


def _loss(sign: float, highest: int, examples: Examples, predictions: Predictions) -> Floats:
    """Return the divergence of each row's grade from a logistic function of its score, in whatever units that is."""
    scores = sign * predictions.scores[:, 0]
    predicted = expit(2 * (scores - scores.mean()) / (scores.std() or 1)).clip(1e-9, 1 - 1e-9)
    wanted = (examples.targets / highest).clip(0, 1)
    losses: Floats = rel_entr(wanted, predicted) + rel_entr(1 - wanted, 1 - predicted)
    return losses


def _rows_per_query(values: Floats, query: Ints) -> int:
    """Return how many rows of a query can pass for independent, by the highest intraclass correlation of a column."""
    sizes = np.bincount(query)
    pairs = float(sizes @ (sizes - 1))
    highest = 0.0
    for column in values.T:
        is_known = np.isfinite(column)
        centred = np.where(is_known, column - (column[is_known].mean() if is_known.any() else 0), 0)
        if pairs and (squares := float(centred @ centred)):
            sums = np.bincount(query, centred)
            highest = max(highest, (float(sums @ sums) - squares) / pairs / (squares / len(query)))
    return int(min(1 + (_MAX_DESIGN_EFFECT - 1) / max(highest, 1e-9), sizes.max()))


def _thin(query: Ints, people: Sequence[Ints], per_query: int, rng: np.random.Generator) -> Ints:
    """Return random rows in order, with at most `per_query` of a query and one of each person."""
    rows = rng.permutation(len(query))
    for person in people:
        rows = rows[np.sort(np.unique(person[rows], return_index=True)[1])]
    rows = rows[np.argsort(query[rows], kind="stable")]
    place_in_query = np.arange(len(rows)) - np.searchsorted(query[rows], query[rows])
    return np.sort(rows[place_in_query < per_query])


def _training_clusters(train: Source, data: RankedData, rows: Ints) -> tuple[Ints, list[Ints]]:
    try:
        query = query_codes(train, data.reading.query_columns, rows) + 1
    except InputError:
        raise Skip("it needs each training row's query; add the columns of --query to --train") from None
    named = [name for name in data.reading.person_columns if name in train.columns]
    return query, [person_codes(column) for column in (train.take(rows, named) if named else ())]


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of each shared check that it reuses."""
    variants = []
    for check in shared:
        variant = replace(check, modalities=(NAME,), weighted=False)
        if check.id == "fairness.data":
            variants.append(replace(variant, run=partial(_run_without_order, check)))
        elif check.id == "privacy.membership":
            variants.append(replace(variant, run=partial(_run_membership, check)))
        elif check.id in _OF_THE_SCORE and "table" in check.modalities:
            variants.append(variant)
    return variants
