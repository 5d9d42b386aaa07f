"""Is the data itself skewed, thin, or faulty? Each part runs where the columns' roles allow it."""

from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from fourfold.checks.fairness.comparison import Grouping, groupings
from fourfold.checks.fairness.data.balance import measure_balance
from fourfold.checks.fairness.data.columns import Column, category, read_columns
from fourfold.checks.fairness.data.coverage import measure_coverage, measure_representation
from fourfold.checks.fairness.data.duplicates import measure_duplicates, measure_repeated_images, measure_shared
from fourfold.checks.fairness.data.leakage import halves_of, measure_leakage
from fourfold.checks.fairness.data.mean_difference import measure_gaps
from fourfold.checks.fairness.data.metrics import METRICS
from fourfold.checks.fairness.data.missing import measure_missing
from fourfold.checks.fairness.data.profile import outcome_of, profile
from fourfold.checks.fairness.data.proxies import measure_proxies
from fourfold.checks.fairness.data.rows import Rows, take_rows
from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.core.subject import Subject
from fourfold.data.dataset import Dataset
from fourfold.data.one_hot import suggest_sets
from fourfold.data.source import PolarsSource
from fourfold.record.evidence import View

_QUALITY = "Data quality"
_MAX_SUGGESTED = 3


class DataOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 50_000
    """The most rows for the profile and data quality; proxies take a fifth as many."""
    coverage_threshold: Annotated[int, Field(ge=1)] = 30
    """A group, or a crossing of groups, with fewer rows than this is uncovered."""
    coverage_depth: Annotated[int, Field(ge=1, le=5)] = 3
    """How many protected columns to cross at most in looking for those."""


def run(job: Job, options: DataOptions) -> Result:
    data, result = job.subject.data, Result(job.check)
    found = groupings(data, 1, result)
    result.evidence += job.subject.profile
    for grouping in found:
        measure_representation(result, grouping)
        if not _is_graded(job.subject):
            measure_gaps(result, grouping)
    if found:
        measure_coverage(result, data, options.coverage_threshold, options.coverage_depth)
    if data.roles.label and data.target.has_classes:
        measure_balance(result, data, _QUALITY)
    rows = take_rows(data, data.columns, options.rows, job.rng, result.notes)
    if not rows.is_whole:
        result.notes.append(
            f"Proxies, the profile and the quality of rows are measured on a random sample of {len(rows):,} rows."
        )
    if len(rows):
        _measure_rows(job, result, found, rows, options.rows)
    if data.roles.weight:
        result.notes.append("Weights count in shares of groups and classes and in mean differences, and nowhere else.")
    result.notes += _what_roles_would_add(job.subject)
    return result


def _measure_rows(job: Job, result: Result, found: Sequence[Grouping], rows: Rows, wanted: int) -> None:
    data, roles = job.subject.data, job.subject.data.roles
    # A stream for each part, so that one more role changes no other part's numbers.
    for_proxies, for_leakage, for_train = job.rng.spawn(3)
    columns = read_columns(data, rows.frame, rows.names, roles.sets)
    inputs = [column for column in columns if column.name not in roles.outcome_columns]
    outcome = outcome_of(data, rows)
    result.evidence += profile(_with_groups(data, rows, columns), outcome, rows)
    if found:
        others = [column for column in inputs if column.name not in roles.protected]
        measure_proxies(result, found, rows.groups, others, max(wanted // 5, 100), for_proxies)
    if roles.label and outcome:
        truth = rows.truth if outcome.is_rate else halves_of(outcome.values)
        measure_leakage(result, roles.label, truth, inputs, for_leakage, _QUALITY)
    measure_missing(result, columns, data.attributes, rows.groups, _QUALITY)
    if job.subject.image_digest and roles.image in rows.names:
        measure_repeated_images(result, rows, roles.image, job.subject.image_digest)
    else:
        measure_duplicates(result, rows)
    # Equal names need not be equal images. The membership check looks for copies by their pixels.
    if (train := job.subject.train) and not roles.image:
        names = [name for name in rows.names if name not in roles.outcome_columns]
        ids = [column.name for column in inputs if column.kind == "ID"]
        measure_shared(result, rows, names, ids, train, wanted, for_train)
    view = View(
        title="Incomplete and repeated rows",
        caption="With few columns, different people often have the same row, so repeats need not be a fault.",
        style="table",
        metrics=["incomplete_rows", "duplicate_rows", "shared_with_train", "shared_beyond_chance"],
        fold=_QUALITY,
    )
    result.evidence.append(view)
    result.notes += _likely_sets(data, rows)


def _with_groups(data: Dataset, rows: Rows, columns: Sequence[Column]) -> list[Column]:
    """Protected columns of categories, with their spellings merged as in the rest of the audit."""
    groups = {
        attribute.name: category(attribute.name, pl.Series(attribute.groups, dtype=pl.String).gather(codes))
        for attribute, codes in zip(data.attributes, rows.groups, strict=True)
    }
    return [groups.get(column.name, column) if column.kind == "category" else column for column in columns]


def _likely_sets(data: Dataset, rows: Rows) -> list[str]:
    roles = data.roles
    names = [name for name in rows.names if name != "*" and not name.startswith("^")]
    sample = PolarsSource(pl.DataFrame([rows.frame[name] for name in names]), data.source.reading, "polars")
    declared = [name for group in roles.sets for name in group.columns]
    options = [option for _, option in suggest_sets(sample, {*roles.outcome_columns, *declared})]
    if not options:
        return []
    shown = options[:_MAX_SUGGESTED]
    notes = [f"Some 0/1 columns look like parts of one attribute: add {' '.join(shown)} to count them as one."]
    if any("NAME=" in option or "OMITTED" in option for option in shown):
        notes.append("Put your own words for NAME, and for OMITTED, the value that has no column.")
    return notes + [f"There are {len(options):,} such sets in all."] * (len(options) > len(shown))


def _is_graded(subject: Subject) -> bool:
    """Masks and texts are neither favorable nor not."""
    return subject.bench is not None and subject.bench.grader is not None


def _what_roles_would_add(subject: Subject) -> list[str]:
    data, gaps = subject.data, "gaps between groups, " * bool(subject.data.attributes)
    adds = {
        "--protected would add group sizes, gaps, coverage and proxies": not data.attributes,
        f"--label would add {gaps}class balance and a search for leaks": not (data.roles.label or _is_graded(subject)),
        "--train would add the rows shared with the training data": not subject.train
        and bool(subject.bench)
        and not (data.roles.image or _is_graded(subject)),
    }
    wanted = [words for words, lacking in adds.items() if lacking]
    return [f"Giving {'; '.join(wanted)}."] if wanted else []


CHECK = Check(
    id="fairness.data",
    title="The data itself",
    question="Is the data skewed against some groups, short of them, or faulty?",
    needs=[],
    options=DataOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    modalities=ANY_MODALITY,
    efforts={"quick": {"rows": 10_000}, "thorough": {"rows": 500_000}},
    terms={"label": "true outcomes", "decision": "decisions"},
    weighted=True,
)
