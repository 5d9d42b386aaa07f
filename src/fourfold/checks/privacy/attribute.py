"""Attribute inference (Fredrikson et al. 2014): does a person's prediction give away a sensitive column?

The attacker knows the rest of a row and guesses one column of it. Much of that can be guessed anyway, so only the gain
over the same attacker without the model is a leak.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.privacy.attack_classifier import cross_fit, frequency_codes, stratified_folds
from fourfold.checks.privacy.groups import group_codes, groups_of
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.data.attributes import Attribute
from fourfold.data.dataset import Dataset
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.inputs.table.space import TableSpace
from fourfold.models.engine import Engine
from fourfold.record.basis import Measured, Share, Undefined, contrast
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import sample_indices

MIN_ROWS = 50
FOLDS = 3
MAX_GROUPS = 8
MAX_TRIED_VALUES = 16
_BOOSTING_ROUNDS = 20
_MAX_SCORE_COLUMNS = 10
_MARGINS = np.array([0.8, 0.6, 0.4, 0.2, 0.1, 0])

METRICS = {
    "baseline_accuracy": Metric(title="Guessed without the model", meaning="From the rest of the row alone."),
    "attack_accuracy": Metric(
        title="Guessed with the model", meaning="From the rest of the row and the model.", direction="lower"
    ),
    "advantage": Metric(
        title="Gain from the model",
        meaning="How much more often an attacker guesses the column with the model than without.",
        unit="points",
        sentence="With the model, an attacker guesses “$feature” for $rate of $n people; without it, for "
        "$reference_rate.",
        direction="lower",
    ),
}


class AttributeOptions(Options):
    columns: Several[str] = []
    """The columns to guess, one at a time; by default the protected ones."""
    rows: Annotated[int, Field(ge=MIN_ROWS)] = 4000
    """How many rows to attack."""


def run(job: Job, options: AttributeOptions) -> Result:
    data = job.subject.data
    bench = job.bench
    result = Result(job.check)
    if not isinstance(bench.space, TableSpace):
        raise Skip("it needs a table, with columns to hide")
    names = dict.fromkeys(_find_column(data, name) for name in options.columns)
    attributes = [_guessable_groups(data, name) for name in names] or data.attributes
    if not attributes:
        raise Skip("it needs a column to guess (--protected, or --set privacy.attribute.columns=COL)")
    if len(bench.examples) < MIN_ROWS:
        raise Skip(f"it needs at least {MIN_ROWS} rows")
    indices = sample_indices(len(bench.examples), options.rows, job.rng)
    advance = job.progress(len(attributes))
    result.notes.append(
        "The attacker knows a person's other inputs and any true outcome, and learns from people whose column is "
        "known. With the model, it also sees the person's result, and can ask what each value would have given."
    )
    for attribute in attributes:
        _attack(job, result, attribute, indices)
        advance(1)
    result.evidence.append(
        View(
            title="What a result gives away",
            caption="How often the attacker guesses each column rightly. Only the gain is the model's doing; showing "
            "people decisions or rounded scores shrinks it.",
            style="table",
            metrics=list(METRICS),
        )
    )
    return result


def _attack(job: Job, result: Result, attribute: Attribute, indices: Ints) -> None:
    """Add the findings of guessing one column of these examples."""
    data = job.subject.data
    rows = job.bench.examples[indices]
    params = {"feature": attribute.name}
    codes = group_codes(data, attribute, data.source, indices)
    secret = frequency_codes(codes, MAX_GROUPS)
    if secret.max() == 0:
        reason = "the column has one value only" if len(set(codes)) == 1 else "every value is too rare to learn"
        result.add("advantage", Undefined(reason), len(rows), params=params)
        return
    feature = _feature_index(job.bench.space, attribute.name)
    # Each column has its own stream, so that naming another changes nothing.
    folds = stratified_folds(secret, FOLDS, job.shared_rng(f"{job.check} {attribute.name}"))
    baseline_correct, attack_correct = _correct_guesses(job.engine, job.bench.space, rows, secret, feature, folds)
    result.add("baseline_accuracy", _accuracy(baseline_correct), len(rows), params=params)
    result.add("attack_accuracy", _accuracy(attack_correct), len(rows), params=params)
    note = _note(attribute, codes, secret, feature)
    result.add("advantage", paired_gain(attack_correct, baseline_correct), len(rows), params=params, note=note)


def _correct_guesses(
    engine: Engine, space: TableSpace, rows: Examples, secret: Ints, feature: int | None, folds: Ints
) -> tuple[Mask, Mask]:
    """Return whether the attacker guesses each row's secret without the model, and whether with it."""
    predictions = rows.answers
    is_regression = predictions.output == "value"
    other_features = np.arange(len(space.features)) != feature
    labels = rows.targets if is_regression else rows.truth
    background = np.column_stack([rows.x[:, other_features], labels]).astype(np.float64)
    categorical = np.append(~space.numeric[other_features], not is_regression)

    # The commonest classes say the most, and a thousand columns of scores would only slow the attacker.
    class_counts = np.bincount(predictions.decisions, minlength=predictions.scores.shape[1])
    commonest_classes = np.argsort(-class_counts, kind="stable")[:_MAX_SCORE_COLUMNS]
    from_model = [predictions.scores[:, commonest_classes].round(12), predictions.decisions]
    if feature is not None:
        from_model.append(_consistent_groups(engine, rows, secret, feature))

    def guess(x: Floats) -> Mask:
        is_category = np.pad(categorical, (0, x.shape[1] - len(categorical)))
        return _is_correct(cross_fit(x, secret, folds, is_category, _BOOSTING_ROUNDS), secret, folds)

    return guess(background), guess(np.column_stack([background, *from_model]))


def _is_correct(probabilities: Floats, secret: Ints, folds: Ints) -> Mask:
    """Return whether each guess is right. The guess is the commonest value, unless another beats it by a margin.

    The margin is the one that does best on the other folds. On few rows a classifier follows noise and loses to the
    plain guess, and what it lost would pass for the model's leak.
    """
    is_commonest = np.arange(probabilities.shape[1]) == 0
    by_margin = np.array([(probabilities + margin * is_commonest).argmax(axis=1) == secret for margin in _MARGINS])
    best_margins = np.array([by_margin[:, folds != fold].sum(axis=1).argmax() for fold in range(FOLDS)])
    return np.asarray(by_margin[best_margins[folds], np.arange(len(secret))])


def _consistent_groups(engine: Engine, rows: Examples, secret: Ints, feature: int) -> Floats:
    """Try values of the hidden feature, and return 1 by row and group where one of the group's values fits best.

    A value fits best if no other gives a prediction nearer to the one that the person got.
    """
    column = rows.x[:, feature]
    value_rows = np.unique(column, return_index=True)[1]
    if len(value_rows) > MAX_TRIED_VALUES:
        midpoints = (np.arange(MAX_TRIED_VALUES) * 2 + 1) * len(column) // (2 * MAX_TRIED_VALUES)
        quantile_rows = np.argsort(column, kind="stable")[midpoints]
        value_rows = quantile_rows[np.unique(column[quantile_rows], return_index=True)[1]]
    distances = np.empty((len(rows), len(value_rows)))
    for index, value in enumerate(column[value_rows]):
        x = rows.x.copy()
        x[:, feature] = value
        distances[:, index] = np.abs(engine.ask(x).scores - rows.answers.scores).sum(axis=1)
    # Rounding differs from batch to batch, and must not single out the true value of an input that is ignored.
    tolerance = 1e-6 * np.abs(rows.answers.scores).mean()
    fits_best = distances <= distances.min(axis=1, keepdims=True) + tolerance
    by_group = [fits_best[:, secret[value_rows] == group].any(axis=1) for group in range(secret.max() + 1)]
    return np.column_stack(by_group).astype(np.float64)


def paired_gain(correct: Mask, baseline_correct: Mask) -> Measured:
    """Return the difference of two accuracies on the same rows, with Newcombe's (1998) interval for paired rates.

    Half a row in each cell keeps the interval open where the two never disagree.
    """
    cells = np.bincount(2 * correct + baseline_correct, minlength=4).reshape(2, 2) + 0.5
    (neither, lost), (gained, both) = cells
    correlation = (both * neither - gained * lost) / np.sqrt(cells.sum(axis=0).prod() * cells.sum(axis=1).prod())
    return contrast("difference", _accuracy(correct), _accuracy(baseline_correct), float(correlation))


def _accuracy(correct: Mask) -> Share:
    return Share(hits=int(correct.sum()), total=len(correct))


def _find_column(data: Dataset, name: str) -> str:
    """Return the column, or the one-hot set, that the user means. Raise `InputError` for the label or a wrong name."""
    one_hot_sets = {key(column): each.name for each in data.roles.sets for column in (each.name, *each.columns)}
    by_key = {key(column): column for column in data.columns} | one_hot_sets
    column = name if name in data.columns and key(name) not in one_hot_sets else by_key.get(key(name))
    if column is None:
        hint = suggest(name, by_key.values())
        raise InputError(f"column {quote(name)} (privacy.attribute.columns) not found; {hint}")
    if column == data.roles.label:
        raise InputError(f"{quote(name)} (privacy.attribute.columns) is the label, which the attacker knows; drop it")
    return column


def _guessable_groups(data: Dataset, name: str) -> Attribute:
    try:
        return groups_of(data, name)
    except InputError:
        raise InputError(
            f"column {quote(name)} (privacy.attribute.columns) has too many different values to guess, like an ID; "
            "name a column of groups or amounts"
        ) from None


def _feature_index(space: TableSpace, name: str) -> int | None:
    try:
        return space.find(name, "")
    except InputError:
        return None


def _note(attribute: Attribute, codes: Ints, secret: Ints, feature: int | None) -> str | None:
    name = quote(attribute.name)
    sentences = []
    if feature is None:
        sentences.append(f"{name} is not an input of the model.")
    if any("quartiles" in note for note in attribute.notes):
        sentences.append(f"For {name}, the attacker guesses the quartile.")
    merged = len(set(codes[secret == secret.max()]))
    if merged > 1:
        sentences.append(f"The {merged:,} rarest values of {name} count as one.")
    return " ".join(sentences) or None


CHECK = Check(
    id="privacy.attribute",
    title="Attribute inference",
    question="Does a person's result give away a sensitive column?",
    needs=["model"],
    options=AttributeOptions,
    metrics=METRICS,
    run=run,
    efforts={"quick": {"rows": 1500}, "thorough": {"rows": 20_000}},
)
