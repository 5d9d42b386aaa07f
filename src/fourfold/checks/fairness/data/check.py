"""The check of whether the data itself is skewed, thin or faulty. Each part runs where the columns' roles allow it."""

from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from fourfold.checks.columns import SampleColumn, SampleRows, group_columns, read_columns, take_rows
from fourfold.checks.fairness.comparison import Grouping, groupings
from fourfold.checks.fairness.data.coverage import measure_balance, measure_coverage, measure_representation
from fourfold.checks.fairness.data.duplicates import measure_duplicates, measure_repeated_images, measure_shared
from fourfold.checks.fairness.data.leakage import measure_leakage, split_at_median
from fourfold.checks.fairness.data.mean_difference import measure_gaps
from fourfold.checks.fairness.data.missing import measure_missing
from fourfold.checks.fairness.data.profile import outcome_of, profile
from fourfold.checks.fairness.data.proxies import measure_proxies
from fourfold.core.check import ANY_MODALITY, Check, Options
from fourfold.core.job import Job, Result
from fourfold.core.subject import Subject
from fourfold.data.dataset import Dataset
from fourfold.data.one_hot import suggest_sets
from fourfold.data.source import PolarsSource
from fourfold.record.evidence import View
from fourfold.record.finding import Metric

_QUALITY_FOLD = "Data quality"
_MAX_SUGGESTED = 3

METRICS = {
    "group_share": Metric(title="Share of rows", meaning="The group's part of the data."),
    "mean_difference": Metric(
        title="Mean difference",
        meaning="Everyone else's favorable rate, or mean amount, less the group's.",
        unit="number",
    ),
    "normalized_mean_difference": Metric(
        title="Normalized",
        meaning="The mean difference over the widest gap that the overall rate and the group's size allow.",
        unit="number",
    ),
    "uncovered_patterns": Metric(
        title="Groups with too few rows",
        meaning="How many maximal uncovered patterns the protected columns have. It is an exact count.",
        unit="number",
    ),
    "uncovered_share": Metric(
        title="Share of rows in a group with too few",
        meaning="One for each maximal uncovered pattern. The basis holds its number of rows.",
    ),
    "proxy_auc": Metric(
        title="Proxy AUC",
        meaning="How well the other columns together tell the group from everyone else; 0.5 is guessing.",
        unit="number",
    ),
    "proxy_feature_auc": Metric(
        title="Proxy AUC of one column",
        meaning="How well this column alone tells the group from everyone else; 0.5 is guessing.",
        unit="number",
    ),
    "class_share": Metric(title="Share of the class", meaning="Of the rows whose true outcome is known."),
    "incomplete_rows": Metric(title="Incomplete rows", meaning="Rows that lack a value in some column."),
    "missing_rate": Metric(title="Missing", meaning="Rows that lack a value in this column."),
    "duplicate_rows": Metric(title="Repeated rows", meaning="Rows that equal an earlier one in every column."),
    "shared_with_train": Metric(title="Also in training", meaning="Rows whose inputs equal a training row's."),
    "shared_beyond_chance": Metric(
        title="Beyond chance",
        meaning="The share of rows with a twin in training, less the share of training rows with a twin there.",
        unit="points",
    ),
    "label_predictability": Metric(
        title="Outcome told by one column",
        meaning="The balanced accuracy with which this column alone tells the true outcome.",
    ),
}


class DataOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 50_000
    """The most rows for the profile and data quality; proxies take a fifth as many."""
    coverage_threshold: Annotated[int, Field(ge=1)] = 30
    """A group, or a crossing of groups, with fewer rows than this is uncovered."""
    coverage_depth: Annotated[int, Field(ge=1, le=5)] = 3
    """How many protected columns to cross at most in looking for those."""


def run(job: Job, options: DataOptions) -> Result:
    result = Result(job.check)
    data = job.subject.data
    protected = groupings(data, 1, result)
    result.evidence += job.subject.profile
    for grouping in protected:
        measure_representation(result, grouping)
        if not _is_graded(job.subject):
            measure_gaps(result, grouping)
    if protected:
        measure_coverage(result, data, options.coverage_threshold, options.coverage_depth)
    if data.roles.label and data.target.has_classes:
        measure_balance(result, data, _QUALITY_FOLD)
    rows = take_rows(data, data.columns, options.rows, job.rng, result.notes)
    if not rows.is_whole:
        result.notes.append(
            f"Proxies, the profile and the quality of rows are measured on a random sample of {len(rows):,} rows."
        )
    if len(rows):
        _measure_rows(job, result, protected, rows, options.rows)
    if data.roles.weight:
        result.notes.append("Weights count in shares of groups and classes and in mean differences, and nowhere else.")
    result.notes += _what_roles_would_add(job.subject)
    return result


def _measure_rows(job: Job, result: Result, protected: Sequence[Grouping], rows: SampleRows, max_rows: int) -> None:
    """Run the parts that need a sample of rows, and not only counts."""
    data = job.subject.data
    roles = data.roles
    # A stream for each part, so that one more role changes no other part's numbers.
    proxies_rng, leakage_rng, train_rng = job.rng.spawn(3)
    columns = read_columns(data, rows.frame, rows.names, roles.sets)
    inputs = [column for column in columns if column.name not in roles.outcome_columns]
    outcome = outcome_of(data, rows)
    result.evidence += profile(_with_groups(data, rows, columns), outcome, rows)
    if protected:
        others = [column for column in inputs if column.name not in roles.protected]
        measure_proxies(result, protected, rows.groups, others, max(max_rows // 5, 100), proxies_rng)
    if roles.label and outcome:
        truth = rows.truth if outcome.is_rate else split_at_median(outcome.values)
        measure_leakage(result, roles.label, truth, inputs, leakage_rng, _QUALITY_FOLD)
    measure_missing(result, columns, data.attributes, rows.groups, _QUALITY_FOLD)
    if job.subject.image_digest and roles.image in rows.names:
        measure_repeated_images(result, rows, roles.image, job.subject.image_digest)
    else:
        measure_duplicates(result, rows)
    # Equal names need not be equal images. The membership check looks for copies by their pixels.
    if (train := job.subject.train) and not roles.image:
        names = [name for name in rows.names if name not in roles.outcome_columns]
        ids = [column.name for column in inputs if column.kind == "ID"]
        measure_shared(result, rows, names, ids, train, max_rows, train_rng)
    view = View(
        title="Incomplete and repeated rows",
        caption="With few columns, different people often have the same row, so repeats need not be a fault.",
        style="table",
        metrics=["incomplete_rows", "duplicate_rows", "shared_with_train", "shared_beyond_chance"],
        fold=_QUALITY_FOLD,
    )
    result.evidence.append(view)
    result.notes += _one_hot_notes(data, rows)


def _with_groups(data: Dataset, rows: SampleRows, columns: Sequence[SampleColumn]) -> list[SampleColumn]:
    """Return the columns, with the spellings of protected categories merged as in the rest of the audit."""
    groups = group_columns(data, rows.groups)
    return [groups.get(column.name, column) if column.kind == "category" else column for column in columns]


def _one_hot_notes(data: Dataset, rows: SampleRows) -> list[str]:
    """Return notes that suggest --one-hot for columns of 0 and 1 that look like parts of one attribute."""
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
    if len(options) > len(shown):
        notes.append(f"There are {len(options):,} such sets in all.")
    return notes


def _is_graded(subject: Subject) -> bool:
    """Return whether the predictions are graded, as masks and texts are, and so are neither favorable nor not."""
    return subject.bench is not None and subject.bench.grader is not None


def _what_roles_would_add(subject: Subject) -> list[str]:
    data = subject.data
    additions = []
    if not data.attributes:
        additions.append("--protected would add group sizes, gaps, coverage and proxies")
    if not data.roles.label and data.roles.kind != "quality" and not _is_graded(subject):
        gaps = "gaps between groups, " if data.attributes else ""
        additions.append(f"--label would add {gaps}class balance and a search for leaks")
    if subject.bench and not subject.train and not data.roles.image and not _is_graded(subject):
        additions.append("--train would add the rows shared with the training data")
    return [f"Giving {'; '.join(additions)}."] if additions else []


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
