"""How much accidental damage to its inputs does the model bear?

The input space says how inputs are corrupted, and the task's grader how good a prediction is. Nothing here depends on
which they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.corruption_curves import MIN_RETAINED, QualityCurves
from fourfold.checks.robustness.corruption_evidence import quality_charts, state_where_model_holds, tipping_galleries
from fourfold.checks.robustness.corruption_plan import MIN_ROUND, CorruptionPlan, level_params, levels_of, make_plan
from fourfold.checks.robustness.corruption_sweep import CorruptionSweep
from fourfold.checks.robustness.quality import default_grader
from fourfold.checks.robustness.sample import SampleSlice, group_slices, random_order, sorted_within
from fourfold.core.check import ANY_MODALITY, Check, Options, Several
from fourfold.core.corruption import Corruption
from fourfold.core.job import Job, Result, Skip
from fourfold.core.rounds import Rounds
from fourfold.core.subject import Examples
from fourfold.errors import InputError, quote, suggest
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Undefined
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Mask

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
    plan = make_plan(job, choose_corruptions(job, result, options), options.rows)
    order = random_order(job)
    rounds = Rounds(job, plan.cap, max(plan.curve_size, MIN_ROUND) if plan.watched else plan.cap, len(order))
    curve_size = min(plan.curve_size, rounds.cap)
    examples = job.bench.examples[sorted_within(order, [curve_size, *(look.size for look in rounds.looks)])]
    grader = job.bench.grader or default_grader(job, options.tolerance)
    first_note = len(result.notes)
    result.notes += grader.notes
    slices = [SampleSlice({}, np.ones(len(examples), bool)), *group_slices(job, result, examples)]

    sweep = CorruptionSweep(job, examples, plan.corruptions, grader.grade)
    sweep.extend(sweep.levels, curve_size)
    unsettled = plan.watched
    for look in rounds:
        sweep.extend(unsettled, look.size, look.spent)
        findings = rounds.review(partial(_add_all_findings, plan.corruptions, sweep, slices))
        unsettled = [level for level in levels_of(findings, plan.corruptions) if level in unsettled]
    result.sampling.append(rounds.sampling)
    result.notes.insert(first_note, _sample_note(job, plan, curve_size, sweep.size))

    measured = _add_all_findings(plan.corruptions, sweep, slices, result)
    rejected = [corruption for corruption in plan.corruptions if corruption.name in sweep.rejections]
    examples = examples[: sweep.size]
    slices = _first_of(slices, sweep.size)
    for curves in measured:
        result.outcomes += _row_outcomes(curves, examples)
    has_images = job.subject.data.roles.image is not None
    result.evidence += tipping_galleries(job, examples, measured)
    result.evidence += quality_charts(result.findings, measured, slices, grader.title, with_examples=has_images)
    state_where_model_holds(result, measured, rejected, slices, _common_classes(job, examples))
    return result


def _sample_note(job: Job, plan: CorruptionPlan, curve_size: int, size: int) -> str:
    if plan.is_lean:
        return (
            f"Up to {size:,} random examples were tried. For a model this costly, quick effort tries only the mild "
            f"levels and those that the policy judges; raise --effort or set {job.check}.rows for whole curves."
        )
    if size == curve_size:
        return f"{size:,} random examples were tried at every level."
    return (
        f"{curve_size:,} random examples were tried at every level, and up to {size:,} at those that the policy judges."
    )


def _first_of(slices: Sequence[SampleSlice], size: int) -> list[SampleSlice]:
    return [part._replace(members=part.members[:size]) for part in slices]


def _add_all_findings(
    corruptions: Sequence[Corruption], sweep: CorruptionSweep, slices: Sequence[SampleSlice], result: Result
) -> list[QualityCurves]:
    """Record what the sweep has found so far, and return the curves of the corruptions that the model answers."""
    slices = _first_of(slices, sweep.size)
    measured = []
    for corruption in corruptions:
        if error := sweep.rejections.get(corruption.name):
            _add_undefined(result, corruption, error, slices)
            continue
        curves = sweep.curves(corruption)
        _add_notes(result, curves)
        add_curve_findings(result, curves, slices)
        measured.append(curves)
    return measured


def choose_corruptions(job: Job, result: Result, options: CorruptionOptions) -> list[Corruption]:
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


def _common_classes(job: Job, examples: Examples) -> dict[str, Mask]:
    """Return the examples of each predicted class that is common enough to judge, by its name."""
    if examples.answers.output not in ("label", "probability", "logit"):
        return {}
    decisions = examples.answers.decisions
    common = np.flatnonzero(np.bincount(decisions) >= MIN_CLASS_SIZE).tolist()
    return {job.bench.model.target.name(code): decisions == code for code in common}


def _finding_fields(corruption: Corruption, part: SampleSlice, level: float | None = None) -> dict[str, Any]:
    return {"group": part.group, "share": part.share, "params": level_params(corruption, level)}


def _add_notes(result: Result, curves: QualityCurves) -> None:
    if curves.corruption.note:
        result.notes.append(curves.corruption.note)
    ungraded, replies = curves.count_ungraded(np.ones(len(curves.clean), bool))
    if ungraded:
        result.notes.append(
            f"Under {curves.corruption.words}, {ungraded:,} of {replies:,} replies could not be graded, "
            "and count as neither right nor wrong."
        )


def add_curve_findings(result: Result, curves: QualityCurves, slices: Sequence[SampleSlice]) -> None:
    for part in slices:
        for position, level in enumerate(curves.corruption.levels):
            fields = _finding_fields(curves.corruption, part, level) | {"spent": curves.spent_at(position)}
            tried = curves.tried(position, part.members)
            n_graded = int(np.ma.count(curves.quality[position, tried]))
            result.add("quality", curves.mean(position, tried), n_graded, **fields)
            result.add("retained", curves.retained(position, tried), int(curves.is_correct[tried].sum()), **fields)
        # Its limits come from intervals that already allow for the looks.
        tipping_point, note = curves.tipping_point(part.members)
        n_correct = int(curves.is_correct[curves.tried(0, part.members)].sum())
        fields = _finding_fields(curves.corruption, part)
        result.add("tipping_point", tipping_point, n_correct, spent=1, note=note, **fields)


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
    params = level_params(corruption)
    mild = corruption.levels.index(corruption.mild)
    size = curves.sizes[mild]
    at_mild_level = curves.quality[mild, :size].tolist()
    tipping_points = curves.tipping_points()
    return [
        RowOutcomes(
            metric="quality", params=params | {"level": corruption.mild}, rows=rows[:size], values=at_mild_level
        ),
        RowOutcomes(metric="tipping_point", params=params, rows=rows[: len(tipping_points)], values=tipping_points),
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
