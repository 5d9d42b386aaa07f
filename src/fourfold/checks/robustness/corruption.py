"""How much accidental damage to its inputs does the model bear?

The input space says how inputs are corrupted, and the task's grader how good a prediction is. Nothing here depends on
which they are.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.corruption_curves import (
    MIN_RETAINED,
    Grade,
    LevelQuality,
    QualityCurves,
    clean_quality,
    corrupted_quality,
)
from fourfold.checks.robustness.corruption_evidence import quality_charts, state_where_model_holds, tipping_galleries
from fourfold.checks.robustness.quality import default_grader
from fourfold.checks.robustness.sample import SampleSlice, group_slices, sample
from fourfold.core.check import ANY_MODALITY, Check, Options, Several
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.errors import InputError, ModelError, OutageError, quote, suggest
from fourfold.record.audit import RowOutcomes
from fourfold.record.base import Scalar
from fourfold.record.basis import Undefined
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Mask

MIN_SAMPLE = 4
MIN_CLASS_SIZE = 20
METRICS = {
    "quality": Metric(
        title="Quality", meaning="The mean quality of the answers; for classes, the accuracy.", direction="higher"
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the examples answered rightly, the share that stay right.",
        sentence="Of the examples that the model answers rightly, $rate ($count) stayed right under $corruption at "
        "$level.",
        direction="higher",
    ),
    "tipping_point": Metric(
        title="Tipping point",
        meaning=f"The mildest level at which under {MIN_RETAINED:.0%} of the right answers are retained.",
        unit="number",
    ),
}


class CorruptionOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 2000
    """How many examples to try."""
    methods: Annotated[Several[str], Field(min_length=1)] | None = None
    """Which corruptions: for a table, of noise, missing and swap. By default, all that apply."""
    levels: dict[str, Annotated[Several[float], Field(min_length=1)]] = Field(default_factory=dict)
    """Your own levels, by corruption. The harmless level and the mild one are always tried."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """How far a regressor's prediction may be off and still be right; by default, a fifth of their spread."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns to leave alone, as protected ones are."""


def run(job: Job, options: CorruptionOptions) -> Result:
    result = Result(job.check)
    corruptions = _choose_corruptions(job, result, options)
    n_levels = sum(len(corruption.levels) for corruption in corruptions)
    examples = sample(job, job.afford(options.rows, n_levels, MIN_SAMPLE))
    grader = job.bench.grader or default_grader(job, options.tolerance)
    result.notes += [f"{len(examples):,} random examples were tried at every level.", *grader.notes]
    slices = [SampleSlice({}, np.ones(len(examples), bool)), *group_slices(job, result, examples)]
    by_corruption = _grade_every_level(job, examples, corruptions, grader.grade)
    clean = clean_quality(examples, grader.grade)

    measured = []
    rejected = []
    for corruption, by_level in zip(corruptions, by_corruption, strict=True):
        if errors := [level for level in by_level if isinstance(level, str)]:
            _add_undefined(result, corruption, errors[0], slices)
            rejected.append(corruption)
            continue
        qualities = [level for level in by_level if isinstance(level, LevelQuality)]
        curves = QualityCurves.from_levels(corruption, clean, qualities)
        _add_notes(result, curves)
        _add_findings(result, curves, slices)
        result.outcomes += _row_outcomes(curves, examples)
        measured.append(curves)

    has_images = job.subject.data.roles.image is not None
    result.evidence += tipping_galleries(job, examples, measured)
    result.evidence += quality_charts(result.findings, measured, slices, grader.title, with_examples=has_images)
    state_where_model_holds(result, measured, rejected, slices, _common_classes(job, examples))
    return result


def _choose_corruptions(job: Job, result: Result, options: CorruptionOptions) -> list[Corruption]:
    """Return the wanted corruptions that apply, and say why the others do not. Raise Skip if none does."""
    known = {corruption.name: corruption for corruption in job.bench.input_space.corruptions(options.immutable)}
    for option, names in (("methods", options.methods or ()), ("levels", options.levels)):
        for name in names:
            if name not in known:
                raise InputError(f"there is no corruption {quote(name)} ({job.check}.{option}); {suggest(name, known)}")
    wanted = [
        _with_levels(corruption, options.levels, job.check)
        for name, corruption in known.items()
        if not options.methods or name in options.methods
    ]
    reasons = [
        f"test of {corruption.words} cannot run: {corruption.lacks}" for corruption in wanted if corruption.lacks
    ]
    result.premises += [corruption.premise for corruption in wanted if corruption.premise]
    if len(reasons) == len(wanted):
        raise Skip("; ".join(f"the {reason}" for reason in reasons), result.premises)
    messages = result.warnings if options.methods else result.notes
    messages += [f"The {reason}." for reason in reasons]
    return [corruption for corruption in wanted if not corruption.lacks]


def _with_levels(corruption: Corruption, given: Mapping[str, Sequence[float]], check: str) -> Corruption:
    """Return the corruption with the user's levels, if any, and always the harmless and the mild one."""
    harmless = corruption.levels[0]
    levels = given.get(corruption.name, corruption.levels)
    low, high = sorted([harmless, corruption.limit])
    if corruption.name in given and (invalid := [level for level in levels if not low <= level <= high]):
        allowed = f"from {low:g} to {high:g}" if np.isfinite(high) else f"of {low:g} or more"
        raise InputError(
            f"{check}.levels.{corruption.name} cannot be {invalid[0]:g}; give levels {allowed} ({corruption.unit})"
        )
    mildest_first = sorted({harmless, corruption.mild, *levels}, key=lambda level: abs(level - harmless))
    return replace(corruption, levels=mildest_first)


def _grade_every_level(
    job: Job, examples: Examples, corruptions: Sequence[Corruption], grade: Grade
) -> list[list[LevelQuality | str]]:
    """Return, by corruption and level, the quality of each corrupted example, or how the model rejected the batch."""
    by_name = {corruption.name: corruption for corruption in corruptions}
    pieces = [(corruption.name, level) for corruption in corruptions for level in corruption.levels]
    advance = job.progress(len(examples) * len(pieces))
    seed = int(job.rng.integers(2**32))

    def grade_level(piece: tuple[str, float]) -> LevelQuality | str:
        name, level = piece
        corruption = by_name[name]
        corruption_seed = (seed, zlib.crc32(name.encode()))
        try:
            return corrupted_quality(
                job.engine, examples, lambda x, rng: corruption.apply(x, level, rng), grade, corruption_seed, advance
            )
        except ModelError as error:
            if not corruption.may_be_refused or isinstance(error, OutageError):
                raise
            # A model that has died answers nothing, and that is an error, not a rejection of these inputs.
            job.engine.ask(examples.x[:1])
            # The error's own message may quote a row.
            return f"raised {type(error.__cause__).__name__}" if error.__cause__ else "gave no valid answer"

    graded = dict(zip(pieces, job.each(grade_level, pieces), strict=True))
    return [[graded[corruption.name, level] for level in corruption.levels] for corruption in corruptions]


def _common_classes(job: Job, examples: Examples) -> dict[str, Mask]:
    """Return the examples of each predicted class that is common enough to judge, by its name."""
    if examples.answers.output not in ("label", "probability", "logit"):
        return {}
    decisions = examples.answers.decisions
    common = np.flatnonzero(np.bincount(decisions) >= MIN_CLASS_SIZE).tolist()
    return {job.bench.model.target.name(code): decisions == code for code in common}


def _finding_fields(corruption: Corruption, part: SampleSlice, level: float | None = None) -> dict[str, Any]:
    params: dict[str, Scalar] = {"corruption": corruption.name}
    if level is not None:
        params["level"] = level
    if level == corruption.mild:
        params["mild"] = True
    return {"group": part.group, "share": part.share, "params": params}


def _add_notes(result: Result, curves: QualityCurves) -> None:
    if curves.corruption.note:
        result.notes.append(curves.corruption.note)
    if ungraded := int(np.ma.getmaskarray(curves.quality).sum()):
        result.notes.append(
            f"Under {curves.corruption.words}, {ungraded:,} of {curves.quality.size:,} replies could not be graded, "
            "and count as neither right nor wrong."
        )


def _add_findings(result: Result, curves: QualityCurves, slices: Sequence[SampleSlice]) -> None:
    for part in slices:
        n_correct = int(curves.is_correct[part.members].sum())
        for position, level in enumerate(curves.corruption.levels):
            fields = _finding_fields(curves.corruption, part, level)
            n_graded = int(np.ma.count(curves.quality[position, part.members]))
            result.add("quality", curves.mean(position, part.members), n_graded, **fields)
            result.add("retained", curves.retained(position, part.members), n_correct, **fields)
        tipping_point, note = curves.tipping_point(part.members)
        result.add("tipping_point", tipping_point, n_correct, note=note, **_finding_fields(curves.corruption, part))


def _add_undefined(result: Result, corruption: Corruption, error: str, slices: Sequence[SampleSlice]) -> None:
    """Record that the model rejected a corruption's inputs, with every finding undefined."""
    result.notes.append(
        f"The model {error} on {corruption.words}, so their effect is unknown. Make it handle them, or keep them out."
    )
    undefined = Undefined(f"the model {error} on {corruption.words}")
    for part in slices:
        for level in corruption.levels:
            for metric in ("quality", "retained"):
                result.add(metric, undefined, 0, **_finding_fields(corruption, part, level))
        result.add("tipping_point", undefined, 0, **_finding_fields(corruption, part))


def _row_outcomes(curves: QualityCurves, examples: Examples) -> list[RowOutcomes]:
    corruption = curves.corruption
    rows = examples.numbers.tolist()
    params: dict[str, Scalar] = {"corruption": corruption.name}
    at_mild_level = curves.quality[corruption.levels.index(corruption.mild)].tolist()
    return [
        RowOutcomes(metric="quality", params=params | {"level": corruption.mild}, rows=rows, values=at_mild_level),
        RowOutcomes(metric="tipping_point", params=params, rows=rows, values=curves.tipping_points()),
    ]


CHECK = Check(
    id="robustness.corruption",
    title="Corrupted inputs",
    question="How much accidental damage to its inputs does the model bear?",
    needs=["model"],
    options=CorruptionOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    borrows={"robustness.attack": ["immutable", "tolerance"]},
    terms={
        "missing": "missing values",
        "swap": "swapped categories",
        "contrast_darkness": "low contrast with darkness",
        "jpeg": "JPEG compression",
    },
    modalities=ANY_MODALITY,
    efforts={"quick": {"rows": 500}, "thorough": {"rows": 10_000}, "exhaustive": {"rows": 50_000}},
)
