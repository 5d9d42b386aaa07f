"""The check of whether rows repeat, and whether audited rows were copied from training."""

from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from fourfold.checks.columns import cells_of, read_columns, row_limit
from fourfold.checks.data.duplicates import evidence, images, tables, texts
from fourfold.checks.data.duplicates.groups import MAX_DISTINCTIVE_COPIES, Copies, Scan, leaked_share
from fourfold.checks.data.rows import WHOLE, ScannedRows, cells_at, people_at, share_of
from fourfold.checks.data.thumbnails import Thumbnails, thumbnails_of
from fourfold.checks.fairness.data.duplicates import matching_columns, pooled
from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result, Skip
from fourfold.data.readable import where_readable
from fourfold.data.source import HEAD
from fourfold.data.tally import UNKNOWN
from fourfold.data.values import key, meanings, recode
from fourfold.errors import listing
from fourfold.record.basis import Measured, Share, sample_mean
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask

_DEFAULT_ROWS = {"table": 10_000, "text": 2000, "image": 300}
_EFFORT_FACTORS = {"quick": 0.5, "standard": 1, "thorough": 10, "exhaustive": 10}
_TRAIN_ROWS_PER_ROW = 10
_LISTED_WITH_A_LEAK = 10_000
_NO_COLUMNS = "the table has no column to compare but outcomes and identifiers"
_NOT_COMPARED = {"text": "are empty", "image": "have no readable image", "table": ""}

METRICS = {
    "duplicate_rate": Metric(
        title="Copies",
        meaning="Rows that are an exact or near copy of an earlier one. The first of a group does not count.",
        sentence="$value of the rows ($count) are exact or near copies of an earlier row.",
        direction="lower",
    ),
    "exact_duplicate_rate": Metric(
        title="Exact copies", meaning="Rows whose input equals an earlier one's.", direction="lower"
    ),
    "conflict_rate": Metric(
        title="Copies with conflicting labels",
        meaning="Rows that have a copy with another label, among the audited or the training rows.",
        sentence="$value of the rows ($count) have a copy with another label.",
        direction="lower",
    ),
    "train_duplicate_rate": Metric(
        title="Copies within training", meaning="Training rows that copy an earlier training row.", direction="lower"
    ),
    "matched_rate": Metric(
        title="Match a training row",
        meaning="Rows with an exact or near match in training, by chance or not.",
        sentence="$value of the rows ($count) match a training row.",
    ),
    "leaked_rate": Metric(
        title="Leaked from training",
        meaning="Audited rows that are copies of training rows, beyond the matches that new rows would have by chance.",
        sentence="$value of the $n audited rows were copied from the training data, beyond what chance explains.",
        direction="lower",
    ),
    "accuracy_with_leaks": Metric(title="Accuracy with them", meaning="On all the scanned rows."),
    "accuracy_without_leaks": Metric(
        title="Accuracy without them",
        meaning="On the rows that match no training row.",
        sentence="Without the rows that match training, accuracy is $value ($count).",
    ),
    "error_with_leaks": Metric(title="Mean error with them", meaning="On all the scanned rows.", unit="number"),
    "error_without_leaks": Metric(
        title="Mean error without them", meaning="On the rows that match no training row.", unit="number"
    ),
    "quality_with_leaks": Metric(title="Mean quality with them", meaning="On all the scanned rows."),
    "quality_without_leaks": Metric(
        title="Mean quality without them", meaning="On the rows that match no training row."
    ),
}


class DuplicateOptions(Options):
    rows: Annotated[int, Field(ge=10)] | None = None
    """The most audited rows to scan, against ten times as many training rows; by default few, unless --only data."""
    listed: Annotated[int, Field(ge=0)] = 0
    """The most copies to list in copied-rows.csv. Leaked rows are listed in any case."""


def run(job: Job, options: DuplicateOptions) -> Result:
    result = Result(job.check)
    roles = job.subject.data.roles
    kind = "image" if roles.image else "text" if roles.text else "table"
    limit = options.rows or int(_DEFAULT_ROWS[kind] * _EFFORT_FACTORS[job.effort])
    splits = job.subject.splits
    columns = _compared_columns(job, result) if kind == "table" else [[str(roles.text)]] * len(splits)
    limits = [row_limit(limit, len(columns[0])), row_limit(limit * _TRAIN_ROWS_PER_ROW, len(columns[0]))]
    scanned = [ScannedRows.draw(split, most, job.rng) for split, most, _ in zip(splits, limits, columns, strict=False)]
    copies = _find_copies(job, kind, scanned, columns)
    is_train = np.arange(len(copies.exact)) >= len(scanned[0])
    kept = copies.is_compared
    if not kept[~is_train].any():
        raise Skip(f"all the rows {_NOT_COMPARED[kind]}")
    rows = np.concatenate([part.rows for part in scanned])
    scan = Scan(rows[kept], is_train[kept], copies.exact[kept], copies.groups[kept], copies.is_distinctive[kept])
    _note_coverage(result, scanned, int((~kept).sum()), kind)

    _measure_duplicates(result, scan, is_whole=not scanned[0].unscanned)
    audited = scan.rows[~scan.is_train]
    people = people_at(job.subject, audited)
    labels = _labels_of_copies(job, scan)
    has_conflict = _has_conflict(scan, labels)
    if (labels != UNKNOWN).any():
        result.add("conflict_rate", share_of(has_conflict[~scan.is_train], people), len(audited))
    is_leak = scan.is_train.any() and _measure_leak(result, scan, scanned[1], people)
    result.evidence.append(View(title="Copies", style="table", metrics=[name for name in METRICS if "_rate" in name]))
    if is_leak:
        _measure_score(job, result, scan)
    if is_leak or options.listed:
        pairs = evidence.pairs_to_review(scan, has_conflict, only_leaks=not options.listed)
        result.evidence += evidence.side_by_side(job.subject, kind, columns, pairs)
        evidence.export(result, job.subject, pairs, options.listed or _LISTED_WITH_A_LEAK)
    return result


def _compared_columns(job: Job, result: Result) -> list[list[str]]:
    """Return the inputs to compare, by their names in each split. Identifiers may be new, so they are left out."""
    data = job.subject.data
    audited, *others = (split.source for split in job.subject.splits)
    outcomes = {*data.roles.outcome_columns, job.subject.splits[0].label, data.roles.person}
    names = [name for name in data.columns if name not in outcomes and name in audited.columns]
    if not names:
        raise Skip(_NO_COLUMNS)
    first_rows = np.arange(min(HEAD // 10, audited.height))
    head, names = where_readable(lambda wanted: audited.take(first_rows, wanted), audited, names, result.notes)
    identifiers = [column.name for column in read_columns(data, head, names, ()) if column.kind == "ID"]
    names = [name for name in names if name not in identifiers]
    if not names:
        raise Skip(_NO_COLUMNS)
    if identifiers:
        result.notes.append(f"Rows were compared without {listing(identifiers)}, which may only number them.")
    if not others:
        return [names]
    if not (train_names := matching_columns(names, others[0])):
        result.notes.append("The training data has no input column in common with these rows, so it was not scanned.")
        return [names]
    return [list(train_names), list(train_names.values())]


def _find_copies(job: Job, kind: str, scanned: list[ScannedRows], columns: list[list[str]]) -> Copies:
    if kind == "image":
        return images.find_copies(Thumbnails.join([thumbnails_of(part, job.progress) for part in scanned]), job.rng)
    if kind == "text":
        batches = (batch for part in scanned for batch in part.texts(columns[0][0]))
        return texts.find_copies(pl.concat(map(texts.normalised, batches)))
    frames = [part.split.source.take(part.rows, names) for part, names in zip(scanned, columns, strict=True)]
    by_split = [[cells_of(frame, name) for name in names] for frame, names in zip(frames, columns, strict=True)]
    return tables.find_copies(list(zip(*by_split, strict=True)), job.rng)


def _note_coverage(result: Result, scanned: list[ScannedRows], not_compared: int, kind: str) -> None:
    covered = [part.coverage(noun) for part, noun in zip(scanned, ("rows", "training rows"), strict=False)]
    rest = " Use --only data to scan more." if any(part.unscanned for part in scanned) else ""
    result.notes.insert(0, f"It scanned {' and '.join(covered)}.{rest}")
    if not_compared:
        result.notes.append(f"{not_compared:,} rows {_NOT_COMPARED[kind]}, and were not compared.")
    if len(scanned) == 1:
        result.notes.append("With --train, it would look for rows that leaked from training.")


def _measure_duplicates(result: Result, scan: Scan, is_whole: bool) -> None:
    note = None if is_whole else "Copies were sought within a sample, so the whole table may have many more."
    for metric, groups in (
        ("duplicate_rate", scan.groups[~scan.is_train]),
        ("exact_duplicate_rate", scan.exact[~scan.is_train]),
        ("train_duplicate_rate", scan.groups[scan.is_train]),
    ):
        if len(groups):
            distinct = pl.Series(groups).n_unique()
            # A group of copies is one observation, however many rows it has.
            size = distinct if distinct < len(groups) else None
            result.add(metric, Share(hits=len(groups) - distinct, total=len(groups), size=size), len(groups), note=note)


def _labels_of_copies(job: Job, scan: Scan) -> Ints:
    """Return a code for the class of each row that has a copy, which is the same for its spellings in both splits."""
    codes = np.full(len(scan.rows), UNKNOWN)
    has_copy = np.bincount(scan.groups)[scan.groups] > 1
    if not job.subject.data.target.has_classes:
        return codes
    places = []
    parts = []
    for split, is_of_split in zip(job.subject.splits, (~scan.is_train, scan.is_train), strict=False):
        if split.label and (wanted := np.flatnonzero(has_copy & is_of_split)).size:
            places.append(wanted)
            parts.append(cells_of(cells_at(split, scan.rows[wanted], [split.label]), split.label))
    if parts:
        labels = pooled(parts)
        merges = {key(value): key(merged) for value, merged in job.subject.data.roles.merge.items()}
        keys = {key(value) for value in labels.unique()} | set(merges.values())
        meaning = meanings({value_key for value_key in keys if value_key is not None})
        numbers = {word: number for number, word in enumerate(sorted(set(meaning.values())))}
        code_of = {value_key: numbers[meaning[merges.get(value_key) or value_key]] for value_key in meaning}
        codes[np.concatenate(places)] = recode(labels, lambda value: code_of.get(key(value) or "", UNKNOWN))
    return codes


def _has_conflict(scan: Scan, labels: Ints) -> Mask:
    is_known = labels != UNKNOWN
    labelled = pl.DataFrame({"group": scan.groups[is_known], "label": labels[is_known]}).unique()
    classes = np.bincount(labelled["group"].to_numpy(), minlength=scan.groups.max() + 1)
    return np.asarray(is_known & (classes[scan.groups] > 1))


def _measure_leak(result: Result, scan: Scan, train: ScannedRows, people: Ints | None) -> bool:
    """Record how many audited rows match training and how many were copied, and return whether any clearly were."""
    audited_sizes = scan.sizes(~scan.is_train)
    train_sizes = scan.sizes(scan.is_train)
    is_distinctive = (scan.sizes(~scan.is_distinctive) == 0) & (audited_sizes + train_sizes <= MAX_DISTINCTIVE_COPIES)
    covered = len(train) / train.split.source.height
    matches = share_of(scan.is_matched[~scan.is_train], people)
    leaked = leaked_share(audited_sizes, train_sizes, is_distinctive, covered, matches.size)
    matched = int(scan.is_matched.sum())
    total = int(audited_sizes.sum())
    notes = [f"{matched:,} of {total:,} audited rows match a training row."] if matched else []
    if recurring := int(train_sizes[~is_distinctive & (train_sizes > 1)].sum()):
        notes.append(f"New rows can match by chance, as {recurring:,} of {train_sizes.sum():,} training rows do.")
    if covered < 1:
        notes.append(f"Only {covered:.0%} of the training rows were scanned; --only data scans more.")
    result.add("matched_rate", matches, total)
    finding = result.add("leaked_rate", leaked, total, note=" ".join(notes) or None)
    return bool(finding.low)


def _measure_score(job: Job, result: Result, scan: Scan) -> None:
    """Record how good the answers are on all the scanned rows, and on those that match no training row."""
    data = job.subject.data
    if not data.has_decisions or not (data.roles.label or job.subject.has_truth):
        return
    sample = data.sample(WHOLE, job.rng)
    is_judged = np.isin(sample.numbers - 1, scan.rows[~scan.is_train]) & (sample.coded.decided[0] != UNKNOWN)
    scores: Floats
    if data.target.has_classes:
        name = "accuracy"
        scores = np.where(sample.coded.truth == UNKNOWN, np.nan, sample.coded.truth == sample.coded.decided[0])
    else:
        name = "quality"
        scores = sample.frame[str(data.roles.decision or data.roles.score)].cast(pl.Float64).to_numpy()
        if data.target.kind == "continuous":
            name = "error"
            scores = np.abs(scores - sample.frame[str(data.roles.label)].cast(pl.Float64).to_numpy())
    is_judged &= ~np.isnan(scores)
    is_new = ~np.isin(sample.numbers - 1, scan.rows[scan.is_matched])
    metrics = [f"{name}_with_leaks", f"{name}_without_leaks"]
    for metric, chosen in zip(metrics, (scores[is_judged], scores[is_judged & is_new]), strict=True):
        if len(chosen):
            mean: Measured = sample_mean(float(chosen.mean()), float(chosen.var()), len(chosen), floor=0)
            result.add(metric, Share(hits=chosen.sum(), total=len(chosen)) if name == "accuracy" else mean, len(chosen))
    title = "The answers with and without the leaked rows"
    caption = "The second figure is the one to expect on new rows."
    result.evidence.append(View(title=title, caption=caption, style="table", metrics=metrics))


CHECK = Check(
    id="data.duplicates",
    title="Copies and leakage",
    question="Do rows repeat, and were any of the audited rows copied from training?",
    needs=[],
    options=DuplicateOptions,
    metrics=METRICS,
    run=run,
    modalities=ANY_MODALITY,
    inputs=tuple(_DEFAULT_ROWS),
    focused={"rows": WHOLE, "listed": 10_000},
    portable=False,
    clustered=True,
)
