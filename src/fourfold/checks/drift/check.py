"""The check of how far each input and the score of the audited rows lie from those of the training rows."""

from collections.abc import Collection
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from fourfold.checks.drift.columns import embedded_columns, input_columns, reference_bins, score_column
from fourfold.core.check import ANY_MODALITY, Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import NEEDS, Subject
from fourfold.data.readable import where_readable
from fourfold.data.source import Source
from fourfold.errors import InputError, listing
from fourfold.record.basis import from_interval
from fourfold.record.evidence import Table
from fourfold.record.finding import Metric
from fourfold.record.numbers import span
from fourfold.stats.intervals import ALPHA
from fourfold.stats.psi import LIMIT, Psi, psi
from fourfold.stats.sampling import sample_indices

_MAX_SHOWN = 15
PSI = Metric(
    title="Population stability index",
    meaning=f"How far a column's values have moved between its bins. Over {LIMIT} is the customary sign of a shift.",
    unit="number",
    sentence="The stability index of “$feature” is $value.",
    direction="lower",
)


class DriftOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 20_000
    """The most rows of each table."""
    ignore: Several[str] = Field(default_factory=list)
    """Columns to leave out."""


def run(job: Job, options: DriftOptions) -> Result:
    subject = job.subject
    if subject.train is None:
        raise Skip(f"it needs {NEEDS['train']}")
    result = Result(job.check)
    ignore = [subject.data.source.find(name, "data.drift.ignore") for name in options.ignore]
    trained = sampled_columns(subject, subject.train, ignore, options.rows, job.rng, result.notes)
    audited = sampled_columns(subject, subject.data.source, ignore, options.rows, job.rng, result.notes)
    if scores := _model_scores(subject):
        trained[scores[0].name], audited[scores[0].name] = scores
        result.notes.append("A model is surer of its own training rows, which alone can move its score.")
    indices: dict[str, Psi] = {}
    retyped = []
    for name, bins in reference_bins(list(trained.values()), subject.data.roles.categorical).items():
        try:
            index = psi(bins.count(trained[name]), bins.count(audited[name])) if name in audited else None
        except InputError:
            retyped.append(name)
            continue
        if index:
            indices[name] = index
    if retyped:
        result.warnings.append(f"The training data has numbers in {listing(retyped)}, and the audited rows have text.")
    if not indices:
        raise Skip("the training data shares no column of numbers or categories with the audited rows")
    indices = dict(sorted(indices.items(), key=lambda item: -item[1].value))
    for name, index in indices.items():
        result.add("psi", from_interval(index.interval(), floor=0), len(audited[name]), params={"feature": name})
    result.evidence.append(_table(indices))
    return result


def sampled_columns(
    subject: Subject, source: Source, ignore: Collection[str], rows: int, rng: np.random.Generator, notes: list[str]
) -> dict[str, pl.Series]:
    """Return the watched columns that the data or the training data has, in a random sample of its rows."""
    embedding = subject.embedding
    wanted = [*input_columns(subject, ignore), score_column(subject), embedding and embedding.column]
    names = [name for name in source.columns if name in wanted and name not in ignore]
    if not names:
        return {}
    positions = sample_indices(source.height, rows, rng)
    frame, _ = where_readable(lambda some: source.take(positions, some), source, names, notes)
    columns = frame.to_dict()
    if embedding and embedding.column in columns:
        features = embedded_columns(embedding, columns.pop(embedding.column), source is subject.train)
        columns |= {feature.name: feature for feature in features}
    return columns


def _model_scores(subject: Subject) -> tuple[pl.Series, pl.Series] | None:
    """Return the model's scores of training and audited rows, where another check has had it score the former."""
    bench = subject.bench
    name = score_column(subject)
    if bench is None or bench.train is None or name is None:
        return None
    target = subject.data.target
    has_classes = bench.model.target.has_classes
    trained, audited = (
        answers.probabilities[:, target.need_positive()] if has_classes else answers.scores[:, 0]
        for answers in (bench.train.answers, bench.examples.answers)
    )
    return pl.Series(name, trained), pl.Series(name, audited)


def _table(indices: dict[str, Psi]) -> Table:
    moved = [name for name, index in indices.items() if index.exceeds(LIMIT, ALPHA / len(indices))]
    caption = f"No column is shown to have moved by more than {LIMIT}."
    if moved:
        caption = f"Moved by more than {LIMIT}: {listing(moved)}."
    if len(indices) > _MAX_SHOWN:
        caption += f" These are the {_MAX_SHOWN} of {len(indices):,} that moved most."
    caption += " The interval allows for the luck of the sample, which alone raises the index."
    return Table(
        title="Drift from the training data",
        caption=caption,
        columns=["Column", "PSI", "95% interval", "Moved"],
        rows=[
            [name, f"{index.value:.3f}", span(*index.interval()[1:], "number"), "yes" if name in moved else "no"]
            for name, index in list(indices.items())[:_MAX_SHOWN]
        ],
    )


CHECK = Check(
    id="data.drift",
    title="Drift",
    question="Do the audited rows differ from those that the model was trained on?",
    # To need "train" would have the model score its training rows for this check alone.
    needs=[],
    options=DriftOptions,
    metrics={"psi": PSI},
    run=run,
    portable=False,
    modalities=ANY_MODALITY,
    efforts={"quick": {"rows": 5_000}, "thorough": {"rows": 200_000}},
)
