"""Does a person's result give away something that they kept to themselves?

Attribute inference (Fredrikson et al. 2014). The attacker knows the rest of a row and guesses one column of it.
Much of that can be guessed anyway, so only the gain over the same attacker without the model is a leak.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.privacy.groups import group_codes, groups_of
from fourfold.checks.privacy.learner import commonest, cross_fit, deal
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
from fourfold.stats.sampling import draw

MIN_ROWS = 50
FOLDS = 3
MAX_GROUPS = 8
MAX_TRIED = 16
_ROUNDS = 20
_MARGINS = np.array([0.8, 0.6, 0.4, 0.2, 0.1, 0])

METRICS = {
    "baseline_accuracy": Metric(title="Guessed without the model", meaning="From the rest of the row alone."),
    "attack_accuracy": Metric(title="Guessed with the model", meaning="From the rest of the row and the model."),
    "advantage": Metric(
        title="Gain from the model",
        meaning="How much more often an attacker guesses the column with the model than without.",
        unit="points",
        sentence="With the model, an attacker guesses “$feature” for $rate of $n people; without it, for "
        "$reference_rate.",
    ),
}


class AttributeOptions(Options):
    columns: Several[str] = []
    """The columns to guess, one at a time; by default the protected ones."""
    rows: Annotated[int, Field(ge=MIN_ROWS)] = 4000
    """How many rows to attack."""


def run(job: Job, options: AttributeOptions) -> Result:
    data, bench, result = job.subject.data, job.bench, Result(job.check)
    if not isinstance(bench.space, TableSpace):
        raise Skip("it needs a table, with columns to hide")
    named = dict.fromkeys(_find(data, name) for name in options.columns)
    secrets = [_groups(data, name) for name in named] or data.attributes
    if not secrets:
        raise Skip("it needs a column to guess (--protected, or --set privacy.attribute.columns=COL)")
    if len(bench.examples) < MIN_ROWS:
        raise Skip(f"it needs at least {MIN_ROWS} rows")
    places = draw(len(bench.examples), options.rows, job.rng)
    rows, advance = bench.examples[places], job.progress(len(secrets))
    result.notes.append(
        "The attacker knows a person's other inputs and any true outcome, and learns from people whose column is "
        "known. With the model, it also sees the person's result, and can ask what each value would have given."
    )
    for attribute in secrets:
        codes = group_codes(data, attribute, data.source, places)
        secret, feature = commonest(codes, MAX_GROUPS), _place(bench.space, attribute.name)
        about = {"params": {"feature": attribute.name}, "note": _note(attribute, codes, secret, feature)}
        if secret.max() == 0:
            reason = "the column has one value only" if len(set(codes)) == 1 else "every value is too rare to learn"
            result.add("advantage", Undefined(reason), len(rows), params=about["params"])
        else:
            # Each column has its own stream, so that naming another changes nothing.
            fold = deal(secret, FOLDS, job.shared_rng(f"{job.check} {attribute.name}"))
            without, with_model = _guesses(job.engine, bench.space, rows, secret, feature, fold)
            result.add("baseline_accuracy", _share(without), len(rows), params=about["params"])
            result.add("attack_accuracy", _share(with_model), len(rows), params=about["params"])
            result.add("advantage", paired_gain(with_model, without), len(rows), **about)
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


def _guesses(
    engine: Engine, space: TableSpace, rows: Examples, secret: Ints, feature: int | None, fold: Ints
) -> tuple[Mask, Mask]:
    """Whom the attacker guesses rightly without the model, and with it."""
    answers, others = rows.answers, np.arange(len(space.features)) != feature
    amounts = answers.output == "value"
    known = np.column_stack([rows.x[:, others], rows.targets if amounts else rows.truth]).astype(np.float64)
    categorical = np.append(~space.numeric[others], not amounts)
    # The commonest classes say the most, and a thousand columns of scores would only slow the attacker.
    shown = np.argsort(-np.bincount(answers.decisions, minlength=answers.scores.shape[1]), kind="stable")[:10]
    told = [answers.scores[:, shown].round(12), answers.decisions]
    if feature is not None:
        told.append(_fitting_groups(engine, rows, secret, feature))
    informed = np.column_stack([known, *told])
    without, with_model = (
        cross_fit(x, secret, fold, np.pad(categorical, (0, x.shape[1] - len(categorical))), _ROUNDS)
        for x in (known, informed)
    )
    return _right(without, secret, fold), _right(with_model, secret, fold)


def _right(chances: Floats, secret: Ints, fold: Ints) -> Mask:
    """Guesses the commonest value unless another leads it by the margin that does best on the other folds.

    On few rows a learner follows noise and loses to that plain guess, and what it lost would pass for the model's leak.
    """
    favoured = np.arange(chances.shape[1]) == 0
    right = np.array([(chances + margin * favoured).argmax(axis=1) == secret for margin in _MARGINS])
    best = np.array([right[:, fold != held].sum(axis=1).argmax() for held in range(FOLDS)])
    return np.asarray(right[best[fold], np.arange(len(secret))])


def _fitting_groups(engine: Engine, rows: Examples, secret: Ints, feature: int) -> Floats:
    """Tries values of the hidden input. For each row and group: is one of that group's values among those whose
    answer comes nearest to the answer that the person got?"""
    column = rows.x[:, feature]
    sources = np.unique(column, return_index=True)[1]
    if len(sources) > MAX_TRIED:
        spread = np.argsort(column, kind="stable")[(np.arange(MAX_TRIED) * 2 + 1) * len(column) // (2 * MAX_TRIED)]
        sources = spread[np.unique(column[spread], return_index=True)[1]]
    distances = np.empty((len(rows), len(sources)))
    for place, source in enumerate(sources):
        tried = rows.x.copy()
        tried[:, feature] = column[source]
        distances[:, place] = np.abs(engine.ask(tried).scores - rows.answers.scores).sum(axis=1)
    # Rounding differs from batch to batch, and must not single out the true value of an input that is ignored.
    nearest = distances <= distances.min(axis=1, keepdims=True) + 1e-6 * np.abs(rows.answers.scores).mean()
    fitting = [nearest[:, secret[sources] == group].any(axis=1) for group in range(secret.max() + 1)]
    return np.column_stack(fitting).astype(np.float64)


def paired_gain(right: Mask, baseline: Mask) -> Measured:
    """The difference of two accuracies on the same rows, with Newcombe's (1998) interval for paired rates.

    Half a row in each cell keeps the interval open where the two never disagree.
    """
    (neither, lost), (gained, both) = cells = np.bincount(2 * right + baseline, minlength=4).reshape(2, 2) + 0.5
    correlation = (both * neither - gained * lost) / np.sqrt(cells.sum(axis=0).prod() * cells.sum(axis=1).prod())
    return contrast("difference", _share(right), _share(baseline), float(correlation))


def _share(right: Mask) -> Share:
    return Share(hits=int(right.sum()), total=len(right))


def _find(data: Dataset, name: str) -> str:
    in_sets = {key(column): group.name for group in data.roles.sets for column in (group.name, *group.columns)}
    known = {key(column): column for column in data.columns} | in_sets
    found = name if name in data.columns and key(name) not in in_sets else known.get(key(name))
    if found is None:
        raise InputError(f"column {quote(name)} (privacy.attribute.columns) not found; {suggest(name, known.values())}")
    if found == data.roles.label:
        raise InputError(f"{quote(name)} (privacy.attribute.columns) is the label, which the attacker knows; drop it")
    return found


def _groups(data: Dataset, name: str) -> Attribute:
    try:
        return groups_of(data, name)
    except InputError:
        raise InputError(
            f"column {quote(name)} (privacy.attribute.columns) has too many different values to guess, like an ID; "
            "name a column of groups or amounts"
        ) from None


def _place(space: TableSpace, name: str) -> int | None:
    try:
        return space.find(name, "")
    except InputError:
        return None


def _note(attribute: Attribute, codes: Ints, secret: Ints, feature: int | None) -> str | None:
    name, merged = quote(attribute.name), len(set(codes[secret == secret.max()]))
    notes = {
        f"{name} is not an input of the model.": feature is None,
        f"For {name}, the attacker guesses the quartile.": any("quartiles" in note for note in attribute.notes),
        f"The {merged:,} rarest values of {name} count as one.": merged > 1,
    }
    return " ".join(note for note, holds in notes.items() if holds) or None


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
