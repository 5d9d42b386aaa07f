"""What workers do for the explorer: store an audit's rows as it ends, and later open or edit one from its files."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.explainability.local import CHECK_ID
from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.core.subject import Bench, Subject
from fourfold.data.dataset import Sample
from fourfold.data.tally import UNKNOWN
from fourfold.errors import InputError
from fourfold.record.audit import Measurements, Outcome
from fourfold.record.names import class_name
from fourfold.record.rows import MAX_ROWS, Decisions, pack
from fourfold.record.storage import read_record
from fourfold.runner.prepare import prepare
from fourfold.runner.run import reading
from fourfold.stats.sampling import generator, sample_indices
from fourfold.web.rows.editing import ask_edited
from fourfold.web.rows.listing import Listing
from fourfold.web.rows.masking import masked_section
from fourfold.web.rows.opening import RowOpener, position_on_bench
from fourfold.web.rows.stored import Risk, StoredRows, read_rows
from fourfold.web.tasks import settings_of
from fourfold.web.workspace import ROWS

OPENED_AT_ONCE = 10
"""How many rows are opened while the audit runs, and stay with its results as examples."""
_MAX_COST = 2e11
"""The multiply-adds above which a network is not asked about every row again, only to open one."""
_COMPANIONS = 20
_TABLE_COMPANIONS = 500
"""With `_COMPANIONS`, how many other rows a costly model answers. A table's are its explanations' background."""


def store_rows(settings: Settings, progress: Progress, subject: Subject, measured: Measurements) -> None:
    """Write rows.json into the working folder, unless single rows are to be left out."""
    if settings.redact:
        return
    progress("Opening the first rows", 0)
    try:
        stored = _stored_rows(settings, subject, measured)
    except Exception:
        # The audit stands without it, and the explorer then lists what the record holds.
        traceback.print_exc()
    else:
        Path(ROWS).write_text(stored.model_dump_json(), "utf-8")


def _stored_rows(settings: Settings, subject: Subject, measured: Measurements) -> StoredRows:
    bench = subject.bench
    # These are the rows whose decisions the record holds, if it holds any.
    sample = subject.data.sample(MAX_ROWS, generator(0, "decisions"))
    stored = StoredRows(
        decisions=None if measured.decisions else _decisions(subject, sample),
        risk=_risk(subject, sample, measured.outcome),
        has_truth=subject.has_truth,
        is_costly=bench is not None and _is_costly(bench),
    )
    listing = Listing.of(measured, stored)
    if listing is None:
        return stored
    # An audit is to take little longer, and to send no more requests, for rows that nobody may open.
    was_explained = any(run.id == CHECK_ID and run.status == "done" for run in measured.checks)
    can_wait = bench is not None and (stored.is_costly or not was_explained)
    why_unexplained = "none was made during the audit, and its files are erased" if can_wait else None
    first = listing.order(listing.first_key)[:OPENED_AT_ONCE].tolist()
    opened = RowOpener(measured, listing, subject, settings).open(first, why_unexplained)
    return stored.model_copy(update={"opened": opened, "is_unexplained": can_wait})


def _is_costly(bench: Bench) -> bool:
    adapter = bench.model.adapter
    return bool(adapter.remote or adapter.prompts or (adapter.cost or 0) * len(bench.examples) > _MAX_COST)


def _decisions(subject: Subject, sample: Sample) -> Decisions:
    """Return the rows of an audit whose record holds none: it has no decisions, or too many past ones."""
    data = subject.data
    coded = sample.coded

    def classes(codes: Any) -> str:
        return pack(np.where((codes == UNKNOWN) | (not data.target.has_classes), np.nan, codes))

    return Decisions(
        count=len(sample.numbers),
        whole=len(sample.numbers) == data.source.height,
        steps=pack(np.diff(sample.numbers, prepend=0)),
        truth=classes(coded.truth),
        decided=classes(coded.decided[0] if coded.decided else np.full(len(sample.numbers), UNKNOWN)),
        weights=pack(np.ones(len(sample.numbers))),
        groups={attribute.name: pack(codes) for attribute, codes in zip(data.attributes, coded.groups, strict=True)},
    )


def _risk(subject: Subject, sample: Sample, outcome: Outcome) -> Risk | None:
    """Return each row's chance of the outcome that is bad for the person, or the score that stands for it."""
    data = subject.data
    target = data.target
    if not sample.scores:
        return None
    if subject.bench is None or not subject.bench.model.target.has_classes:
        positive = target.need_positive()
        # The sample's scores are turned so that the higher ones are positive.
        is_turned = data.roles.score_order == "lower"
        scores = pack(-sample.scores[positive] if is_turned else sample.scores[positive])
        is_reversed = is_turned != (positive in target.favored)
        return Risk(title=f"Risk, by {data.roles.score}", values=scores, is_probability=False, is_reversed=is_reversed)
    adverse = [index for index in sample.scores if index not in target.favored] if target.favored else []
    if not adverse and len(target.classes) == 2 and target.positive is not None:
        adverse = [target.positive]
    if not adverse:
        doubts = 1 - np.max(list(sample.scores.values()), axis=0)
        return Risk(title="Risk of a mistake, by the model", values=pack(doubts), is_probability=True)
    what = f"“{class_name(outcome, target.classes[adverse[0]])}”" if len(adverse) == 1 else "an unfavorable outcome"
    chances = np.sum([sample.scores[index] for index in adverse], axis=0)
    return Risk(title=f"Risk of {what}", values=pack(chances), is_probability=True)


class _Revisited(NamedTuple):
    record: Measurements
    listing: Listing
    listed_at: int
    subject: Subject
    settings: Settings


def open_row(progress: Progress, inputs: dict[str, Any], demo: str | None, folder: str, number: int) -> Any:
    """Return the `OpenedRow` with this number, as JSON."""
    with _revisiting(settings_of(inputs, demo), Path(folder), number, progress) as audit:
        opened = RowOpener(audit.record, audit.listing, audit.subject, audit.settings).open([audit.listed_at])
    return opened[number].model_dump(mode="json")


def what_if(
    progress: Progress, inputs: dict[str, Any], demo: str | None, folder: str, number: int, edits: list[tuple[int, str]]
) -> Any:
    """Return the `WhatIf` of a row with these of its input fields changed, as JSON."""
    with _revisiting(settings_of(inputs, demo), Path(folder), number, progress) as audit:
        position = position_on_bench(audit.subject, number)
        if audit.subject.bench is None or position is None:
            raise InputError("the model does not answer this row; choose another")
        answered = ask_edited(audit.subject.bench, position, dict(edits))
    masked = masked_section(audit.record, answered.evidence, answered.notes)
    return answered.model_copy(update=dict(masked)).model_dump(mode="json")


@contextmanager
def _revisiting(settings: Settings, folder: Path, number: int, progress: Progress) -> Iterator[_Revisited]:
    """Read the files as the audit did. A costly model answers only this row and a few others."""
    record = read_record(folder / "audit.json")
    stored = read_rows(folder)
    listing = Listing.of(record, stored)
    index = listing.find(number) if listing else None
    if listing is None or index is None:
        raise InputError("this audit lists no such row; choose one from its list")
    rows = None
    if stored.is_costly and record.model:
        is_batched_table = record.input_kind == "table" and not record.settings.get("template")
        count = _TABLE_COMPANIONS if is_batched_table else _COMPANIONS
        companions = listing.numbers[sample_indices(len(listing), count, generator(0, "companions"))]
        rows = np.union1d(companions, [number]) - 1
        # What is worked out from all the rows is taken from the record, or left out.
        update: dict[str, Any] = {"max_requests": None, "reference": {}, "merge": {}, "controls": [], "by": None}
        if settings.top and record.model.threshold is not None:
            update |= {"top": [], "threshold": [record.model.threshold]}
        settings = settings.model_copy(update=update)
    with reading(settings, progress):
        yield _Revisited(record, listing, index, prepare(settings, progress, False, rows=rows).subject, settings)
