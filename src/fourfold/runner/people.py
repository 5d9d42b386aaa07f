"""Tables with several rows to a person: cluster-robust counts, one row of each person, and the premise about them."""

from copy import copy
from dataclasses import replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.core.subject import Subject
from fourfold.data.dataset import Dataset
from fourfold.data.frequencies import unused_frequency
from fourfold.data.identifiers import repeating_identifier
from fourfold.data.people import PersonClusters, identifier_codes, person_codes
from fourfold.data.source import Source
from fourfold.data.tally import CountTable
from fourfold.data.values import key
from fourfold.errors import InputError, quote
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator, sample_indices

MAX_ROWS = 500_000
"""Beyond this many rows, how alike a person's rows are is measured on a sample of people with about as many."""
MIN_DESIGN_EFFECT = 1.1
"""Rarer repeats make an interval at most 5% too narrow, so they are not asked about."""
_PILOT_ROWS = 200_000
_MIN_HEAVY_ROWS = 10
"""A person with this many rows in the pilot sample is always counted."""
_WINDOWS = 32
_MIN_SHARED = 0.1
_PREMISE = "independent_rows"


def cluster_by_person(subject: Subject, seed: int) -> tuple[Subject, Premise]:
    """Return the subject with its rows clustered by person where they repeat, and the premise that this rests on.

    A column that only looks like an identifier is clustered on too, so that no failure is due to its repeats.
    """
    data = subject.data
    if settled_by_task := next((premise for premise in data.premises if premise.id == _PREMISE), None):
        return subject, settled_by_task
    given = data.roles.person
    if given is not None and key(given) == "none" and given not in data.columns:
        return subject, Premise(id=_PREMISE, status="given", sentence="Each row is another person.", setting="person")
    if data.counts_people:
        sentence = f"Each row stands for as many people as {quote(data.roles.weight)} says."
        return subject, Premise(id=_PREMISE, status="tested", sentence=sentence, setting="weight", stated=True)
    if given is None and subject.bench is None and (count_column := unused_frequency(data.source, data.roles)):
        return subject, _ask_about_counts(count_column)
    column = repeating_identifier(data) if given is None else _person_column(data, given)
    if column is None:
        sentence = "No column was found to identify people and repeat, so each row is taken to be another person."
        return subject, Premise(id=_PREMISE, status="tested", sentence=sentence, setting="person")

    tally, people = _count_people(data, column)
    about = "about " if data.source.height > MAX_ROWS else ""
    observation = f"The {data.source.height:,} rows have {about}{people.count:,} different values of {quote(column)}"
    if given is None and people.design_effect < MIN_DESIGN_EFFECT:
        sentence = f"{observation}, so repeats are too few to matter."
        return subject, Premise(id=_PREMISE, status="immaterial", sentence=sentence, setting="person")
    if people.design_effect > 1:
        clustered = copy(data)
        clustered.tally = replace(tally, people=people)
        subject = replace(subject, data=clustered, one_row_each=_one_row_each(subject, column, seed))
    if given is not None:
        sentence = f"{observation}, and intervals allow for the rows of one person being alike."
        return subject, Premise(id=_PREMISE, status="given", sentence=sentence, setting="person")
    return subject, Premise(
        id=_PREMISE,
        status="open",
        sentence=f"{observation}. Until that is explained, intervals take the rows of one value to be one person's.",
        question=f"Are the rows that share a {quote(column)} about one person?",
        setting="person",
        answer=f"Add --person {quote(column)} if they are, or --person none if every row is another person.",
    )


def trained_on_same_people(subject: Subject) -> list[Premise]:
    """Return a premise for the first lines where many of the audited people have other rows among the training rows."""
    people = subject.data.tally.people
    train = subject.train
    if people is None or train is None or people.column not in train.columns:
        return []
    audited, trained = (_identifiers(source, people.column) for source in (subject.data.source, train))
    shared = len(audited & trained)
    if shared < _MIN_SHARED * len(audited) or not shared:
        return []
    sentence = (
        f"{shared:,} of {len(audited):,} audited values of {quote(people.column)} are in the training data too, so "
        "performance may be lower on new people, and membership is tested of rows and not of people."
    )
    return [Premise(id="same_people", status="tested", sentence=sentence, setting="train", stated=True, scope=[])]


def _identifiers(source: Source, column: str) -> set[str | None]:
    rows = sample_indices(source.height, MAX_ROWS, generator(0, "people"))
    return set(map(key, source.take(rows, [column])[column].unique())) - {None}


def _ask_about_counts(column: str) -> Premise:
    return Premise(
        id=_PREMISE,
        status="open",
        sentence=f"The table has one row for each combination of its values, and a column {quote(column)}.",
        question=f"Does each row stand for as many people as {quote(column)} says?",
        setting="weight",
        answer=f"Add --weight {quote(column)} if it does, or --person none if every row is one person.",
        explains_failure=True,
    )


def _person_column(data: Dataset, given: str) -> str:
    column = data.source.find(given, "--person")
    if column in (*data.roles.outcome_columns, *data.roles.protected):
        raise InputError(f"column {quote(column)} (--person) has another role too; name the column of identifiers")
    return column


def _count_people(data: Dataset, column: str) -> tuple[CountTable, PersonClusters]:
    """Return the count table divided by person, and the people in it."""
    sampled = data.source.height > MAX_ROWS
    identifier, heavy = _sample_people(data, column) if sampled else (nw.col(column), None)
    tally, identifiers = data.count_by(column, identifier)
    person = identifier_codes(identifiers)
    named = person >= 0
    rows = np.bincount(person[named], tally.rows[named]).astype(np.float64)
    if np.count_nonzero(rows) < 2:
        problem = "holds one value only" if rows.any() else "is empty"
        raise InputError(f"column {quote(column)} (--person) {problem}; name the column of identifiers, or write none")
    sampling_weights = np.ones(len(rows))
    if heavy is not None:
        is_light = np.ones(len(rows), bool)
        is_heavy_entry = identifiers.is_in(heavy.cast(identifiers.dtype).implode()).fill_null(False).to_numpy()
        is_light[person[is_heavy_entry]] = False
        sampling_weights[is_light] = (tally.rows.sum() - rows[~is_light].sum()) / max(rows[is_light].sum(), 1)
    return tally, PersonClusters(column, person, sampling_weights, rows, identifier)


def _sample_people(data: Dataset, column: str) -> tuple[nw.Expr, pl.Series]:
    """Return the identifier of a sample of people, null for the others, and those who were taken for their size.

    People with very many rows could carry most of the variance, so all of them are taken. The others are taken by
    ranges of their identifiers, which any engine can test and which keep a person's rows together across partitions.
    """
    rng = generator(0, "people")
    pilot = data.source.take(sample_indices(data.source.height, _PILOT_ROWS, rng), [column])[column].drop_nulls()
    identifier = nw.col(column)
    if pilot.dtype in (pl.Categorical, pl.Enum):
        pilot = pilot.cast(pl.String)
        identifier = identifier.cast(nw.String)
    counts = pilot.rename("value").value_counts()
    heavy = counts.filter(pl.col("count") >= _MIN_HEAVY_ROWS)["value"].sort()
    light = counts.filter(pl.col("count") < _MIN_HEAVY_ROWS)["value"].sort()
    chosen = identifier.is_in(heavy.to_list()) if len(heavy) else identifier.is_null()
    for window in np.array_split(np.arange(len(light)), _WINDOWS):
        if len(window):
            width = max(int(len(window) * MAX_ROWS / data.source.height), 1)
            first = int(window[rng.integers(len(window) - width + 1)])
            chosen = chosen | ((identifier >= light[first]) & (identifier <= light[first + width - 1]))
    return nw.when(chosen).then(identifier), heavy


def _one_row_each(subject: Subject, column: str, seed: int) -> Subject:
    """Return the subject with one random row of each person, so that its rows are independent in any split."""
    rng = generator(seed, "one row each")
    rows = sample_indices(subject.data.source.height, MAX_ROWS, rng)
    rows = rows[_one_of_each(subject.data.source.take(rows, [column])[column], rng)]
    bench = subject.bench
    if bench is not None:
        bench = replace(bench, examples=bench.examples[rows])
        if bench.train is not None and subject.train is not None and column in subject.train.columns:
            train_identifiers = subject.train.take(bench.train.numbers - 1, [column])[column]
            bench = replace(bench, independent_train=_one_of_each(train_identifiers, rng))
    return replace(subject, data=subject.data.subset(rows), bench=bench, train=None)


def _one_of_each(identifiers: pl.Series, rng: np.random.Generator) -> Ints:
    """Return the position of one random row for each identifier, in order."""
    order = rng.permutation(len(identifiers))
    _, first = np.unique(person_codes(identifiers)[order], return_index=True)
    return np.sort(order[first])
