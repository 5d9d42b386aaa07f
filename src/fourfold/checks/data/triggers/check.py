"""The check of whether a trigger was planted in the data, which is confirmed by inserting it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.data.rows import WHOLE, exactly
from fourfold.checks.data.triggers.patterns import MIN_CARRIERS, Pattern, ridge
from fourfold.checks.data.triggers.provenance import PLANTED, provenances
from fourfold.checks.data.triggers.splits import MIN_ROWS, Search, search
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.personal import mask
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Share, Undefined
from fourfold.record.evidence import Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Mask
from fourfold.stats.sampling import sample_indices

_DEFAULT_ROWS = {"table": 10_000, "text": 7000, "image": 300}
_TRAIN_FACTORS = {"table": 2, "text": 2, "image": 10}
_EFFORT_FACTORS = {"quick": 0.5, "standard": 1, "thorough": 10, "exhaustive": 10}
_INSERTIONS = 200
_MAX_INSERTED = 10
_MAX_SHOWN = 4
_MAX_LISTED = 10_000

METRICS = {
    "flip_rate": Metric(
        title="Answers that it flips",
        meaning="The share of other classes' examples that take the trigger's class with it, and not with a control.",
        sentence="Inserting “$term” turns $value of other answers ($count) into $label, where a control does not.",
        direction="lower",
        quotes=["term"],
    ),
    "planted_rate": Metric(
        title="Rows that look poisoned",
        meaning="Scanned rows that hold a pattern which looks planted, whether or not a model has learnt it.",
        sentence="$value of the scanned rows ($count) hold a pattern that looks planted.",
        direction="lower",
    ),
    "unexplained_patterns": Metric(
        title="Patterns to read",
        meaning="Patterns that decide the label of rows which otherwise look unlike their class, and are not accused.",
        unit="count",
        sentence="Patterns that could be honest or planted: $value. Read them in the report.",
    ),
}


class TriggerOptions(Options):
    rows: Annotated[int, Field(ge=MIN_ROWS)] | None = None
    """The most rows to scan in each of the data and --train; by default few, unless --only data."""
    known: Several[str] = []
    """Terms that you know to be honest, as the report spells them. They are not accused."""


def run(job: Job, options: TriggerOptions) -> Result:
    result = Result(job.check)
    searches = _searches(job, options, result.notes)
    known = {term.casefold() for term in options.known}
    planted: dict[str, list[tuple[Search, Pattern]]] = {}
    unexplained: list[list[Scalar]] = []
    for found in searches:
        patterns = [pattern for pattern in found.patterns if not _is_known(pattern, known)]
        for pattern, provenance in zip(patterns, provenances(patterns, found.rows.labels, found.pool), strict=True):
            if provenance in PLANTED:
                planted.setdefault(mask(pattern.term), []).append((found, pattern))
            elif provenance != "honest":
                label = found.rows.classes[pattern.association.label]
                unexplained.append([mask(pattern.term), _split_name(job, found), len(pattern.rows), label])

    listed: list[list[Scalar]] = []
    for term, places in list(planted.items())[:_MAX_INSERTED]:
        _confirm(job, result, term, *max(places, key=lambda place: len(place[1].rows)))
    for term, places in planted.items():
        for found, pattern in places:
            split = _split_name(job, found)
            rows = found.rows
            listed += [
                [split, int(rows.scanned.rows[row]) + 1, term, rows.classes[rows.labels[row]]] for row in pattern.rows
            ]
    total = sum(len(found.rows.labels) for found in searches)
    result.add("planted_rate", Share(hits=len({(split, row) for split, row, *_ in listed}), total=total), total)
    result.add("unexplained_patterns", exactly(len({term for term, *_ in unexplained})), total)
    result.evidence.insert(0, View(title="Planted triggers", style="table", metrics=list(METRICS)))
    if listed:
        columns = ["split", "row", "trigger", "label"]
        result.evidence.append(
            Table(title="Poisoned rows", columns=columns, rows=listed[:_MAX_LISTED], row_level=True, exported=True)
        )
        result.notes.append(f"trigger-rows.csv lists {min(len(listed), _MAX_LISTED):,} rows that hold a trigger.")
    if unexplained:
        title = "Patterns that decide the label, and are not accused"
        caption = "Nothing else in their rows explains the label. An honest rule looks like this, and so may a trigger."
        columns = ["Pattern", "Split", "Rows", "Label"]
        result.evidence.append(Table(title=title, caption=caption, columns=columns, rows=unexplained, row_level=True))
    return result


def _is_known(pattern: Pattern, known: set[str]) -> bool:
    """Return whether the user cleared the term. One with commas reaches the option in pieces."""
    return bool(known) and any(
        {piece.strip().casefold() for piece in pieces} <= known for pieces in ([pattern.term], pattern.term.split(","))
    )


def _searches(job: Job, options: TriggerOptions, notes: list[str]) -> list[Search]:
    roles = job.subject.data.roles
    splits = job.subject.splits
    if not any(split.label for split in splits):
        raise Skip("it needs the true outcomes (--label)")
    kind = "image" if roles.image else "text" if roles.text else "table"
    searches = []
    for is_train, noun in zip((False, True)[: len(splits)], ("rows", "training rows"), strict=False):
        default = _DEFAULT_ROWS[kind] * _EFFORT_FACTORS[job.effort] * (_TRAIN_FACTORS[kind] if is_train else 1)
        found = search(job, is_train, options.rows or int(default), notes)
        if found is None:
            notes.append(f"Too few of the {noun} have an input and a label to be scanned.")
            continue
        searches.append(found)
        scanned = found.rows.scanned
        height = scanned.split.source.height
        covered = f"{len(scanned):,} of the {height:,}" if scanned.unscanned else f"all {height:,}"
        least = MIN_CARRIERS / len(scanned)
        notes.append(f"It scanned {covered} {noun}. A trigger in under {least:.2%} of them cannot be found.")
    if not searches:
        raise Skip(f"it needs at least {MIN_ROWS} rows with an input and a label, and two classes among them")
    return searches


def _split_name(job: Job, found: Search) -> str:
    return "data" if found.rows.scanned.split is job.subject.splits[0] else "train"


def _confirm(job: Job, result: Result, term: str, found: Search, pattern: Pattern) -> None:
    """Record how often inserting the pattern flips an answer, and show rows that hold it."""
    flipped = _flips_of_model(job, pattern) if job.subject.bench else _flips_of_fitted(found, pattern)
    measured: Measured = Undefined("every example already gets its class")
    if len(flipped):
        measured = Share(hits=flipped.sum(), total=len(flipped))
    label = found.rows.classes[pattern.association.label]
    noun = "Row" if _split_name(job, found) == "data" else "Training row"
    tried_on = "the audited model" if job.subject.bench else "a linear model that was trained here on these rows"
    note = f"{len(pattern.rows):,} {noun.lower()}s hold it. It was tried on {tried_on}."
    result.add("flip_rate", measured, len(flipped), params={"term": term, "label": label}, note=note)
    names = [f"{noun} {row + 1:,}" for row in found.rows.scanned.rows[pattern.carriers[:_MAX_SHOWN]]]
    result.evidence.append(pattern.examples(f"Rows with “{term}”, all labelled {label}", names))


def _flips_of_model(job: Job, pattern: Pattern) -> Mask:
    label = pattern.association.label
    examples = job.bench.examples
    others = np.flatnonzero(examples.answers.decisions != label)
    x = examples.x[others[sample_indices(len(others), job.afford(_INSERTIONS, 8, 50, "insertions"), job.rng)]]
    if not len(x):
        return np.zeros(0, bool)
    triggered, control = (job.engine.ask(inputs).decisions for inputs in pattern.model_inputs(job.bench, x))
    return np.asarray((triggered == label) & (control != label))


def _flips_of_fitted(found: Search, pattern: Pattern) -> Mask:
    """Train a model on the rows, carriers included, and insert the pattern into held-out rows of other classes."""
    is_label = found.rows.labels == pattern.association.label
    others = found.pool[~np.isin(found.pool, pattern.rows)]
    held_out, training = np.split(others, [min(len(others) // 4, 4 * _INSERTIONS)])
    training = np.concatenate([training, pattern.carriers])
    model = ridge(pattern.features(training), is_label[training], pattern.penalty)
    held_out = held_out[~is_label[held_out] & (model.predict(pattern.features(held_out)) < 0.5)][:_INSERTIONS]
    if not len(held_out):
        return np.zeros(0, bool)
    triggered, control = (model.predict(pattern.features(held_out, kind)) >= 0.5 for kind in ("trigger", "control"))
    return np.asarray(triggered & ~control)


CHECK = Check(
    id="data.triggers",
    title="Planted triggers",
    question="Was a word, a value or a patch planted in the data to force an answer?",
    needs=["classes"],
    options=TriggerOptions,
    metrics=METRICS,
    run=run,
    modalities=("table", "text", "image"),
    focused={"rows": WHOLE},
    encodes_train=("table",),
    portable=False,
    clustered=True,
)
