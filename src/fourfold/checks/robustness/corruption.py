"""How much accidental damage to its inputs does the model bear?

The modality says how inputs decay (`space.corruptions`), and `quality.grader` how good an answer is. Nothing here
depends on either.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.conditions import conclude, draw
from fourfold.checks.robustness.degrade import HOLDS, RIGHT, Curves, Graded, clean_quality, curves_of, degrade
from fourfold.checks.robustness.overlays import overlays
from fourfold.checks.robustness.quality import grader
from fourfold.checks.robustness.sample import Part, groups, sample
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

_MIN_EXAMPLES, _MIN_OF_A_CLASS = 4, 20
METRICS = {
    "quality": Metric(title="Quality", meaning="The mean quality of the answers; for classes, the accuracy."),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the examples answered rightly, the share that stay right.",
        sentence="Of the examples that the model answers rightly, $rate ($count) stayed right under $corruption at "
        "$level.",
    ),
    "tipping_point": Metric(
        title="Tipping point",
        meaning=f"The mildest level at which under {HOLDS:.0%} of the right answers are retained.",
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
    corruptions = _plan(job, result, options)
    levels = sum(len(corruption.levels) for corruption in corruptions)
    examples = sample(job, job.afford(options.rows, levels, _MIN_EXAMPLES))
    grade, title, notes = job.bench.grader or grader(job, options.tolerance)
    result.notes += [f"{len(examples):,} random examples were tried at every level.", *notes]
    parts = [Part({}, np.ones(len(examples), bool)), *groups(job, result, examples)]
    advance = job.progress(len(examples) * levels)
    seed, measured, refused = int(job.rng.integers(2**32)), [], []
    by_name = {corruption.name: corruption for corruption in corruptions}

    def graded(piece: tuple[str, float]) -> Graded | str:
        """Or else how the model refused."""
        corruption, own_seed = by_name[piece[0]], (seed, zlib.crc32(piece[0].encode()))
        try:
            return degrade(
                job.engine, examples, lambda x, rng: corruption.apply(x, piece[1], rng), grade, own_seed, advance
            )
        except ModelError as error:
            if not corruption.may_be_refused or isinstance(error, OutageError):
                raise
            # A model that has died answers nothing, and that is an error, not a refusal.
            job.engine.ask(examples.x[:1])
            # The error's own message may quote a row.
            return f"raised {type(error.__cause__).__name__}" if error.__cause__ else "gave no valid answer"

    pieces = [(corruption.name, level) for corruption in corruptions for level in corruption.levels]
    done, clean = dict(zip(pieces, job.each(graded, pieces), strict=True)), clean_quality(examples, grade)
    for corruption in corruptions:
        own = [done[corruption.name, level] for level in corruption.levels]
        if how := next((each for each in own if isinstance(each, str)), None):
            _refuse(result, corruption, how, parts)
            refused.append(corruption)
            continue
        curves = curves_of(corruption, clean, [each for each in own if isinstance(each, Graded)])
        result.notes += filter(None, [corruption.note])
        if silent := int(np.ma.getmaskarray(curves.quality).sum()):
            result.notes.append(
                f"Under {corruption.words}, {silent:,} of {curves.quality.size:,} replies could not be graded, and "
                "count as neither right nor wrong."
            )
        _measure(result, curves, parts)
        _keep_outcomes(result, curves, examples)
        measured.append(curves)
    result.evidence += overlays(job, examples, measured)
    draw(result, measured, parts, title, one_by_one=job.subject.data.roles.image is not None)
    conclude(result, measured, refused, parts, _classes(job, examples))
    return result


def _classes(job: Job, examples: Examples) -> dict[str, Mask]:
    """The examples of each class that is common enough to judge."""
    if examples.answers.output not in ("label", "probability", "logit"):
        return {}
    decisions, target = examples.answers.decisions, job.bench.model.target
    return {
        target.name(at): decisions == at for at in np.flatnonzero(np.bincount(decisions) >= _MIN_OF_A_CLASS).tolist()
    }


def _plan(job: Job, result: Result, options: CorruptionOptions) -> list[Corruption]:
    known = {corruption.name: corruption for corruption in job.bench.input_space.corruptions(options.immutable)}
    for option, names in (("methods", options.methods or ()), ("levels", options.levels)):
        if (unknown := next((name for name in names if name not in known), None)) is not None:
            raise InputError(
                f"there is no corruption {quote(unknown)} ({job.check}.{option}); {suggest(unknown, known)}"
            )
    wanted = [
        _with_levels(c, options.levels, job.check) for name, c in known.items() if name in (options.methods or known)
    ]
    reasons = [
        f"the test of {corruption.words} cannot run: {corruption.lacks}" for corruption in wanted if corruption.lacks
    ]
    result.premises += [corruption.premise for corruption in wanted if corruption.premise]
    if len(reasons) == len(wanted):
        raise Skip("; ".join(reasons), result.premises)
    (result.warnings if options.methods else result.notes).extend(f"T{reason[1:]}." for reason in reasons)
    return [corruption for corruption in wanted if not corruption.lacks]


def _with_levels(corruption: Corruption, given: Mapping[str, Sequence[float]], check: str) -> Corruption:
    harmless, own = corruption.levels[0], given.get(corruption.name, corruption.levels)
    low, high = sorted([harmless, corruption.limit])
    if corruption.name in given and (strays := [level for level in own if not low <= level <= high]):
        allowed = f"from {low:g} to {high:g}" if np.isfinite(high) else f"of {low:g} or more"
        raise InputError(
            f"{check}.levels.{corruption.name} cannot be {strays[0]:g}; give levels {allowed} ({corruption.unit})"
        )
    levels = sorted({harmless, corruption.mild, *own}, key=lambda level: abs(level - harmless))
    return replace(corruption, levels=levels)


def _about(corruption: Corruption, part: Part, level: float | None = None) -> dict[str, Any]:
    params: dict[str, Scalar] = {"corruption": corruption.name}
    if level is not None:
        params |= {"level": level} | ({"mild": True} if level == corruption.mild else {})
    return {"group": part.group, "share": part.share, "params": params}


def _measure(result: Result, curves: Curves, parts: Sequence[Part]) -> None:
    for part in parts:
        among, right = part.members, int((curves.clean[part.members] >= RIGHT).sum())
        for at, level in enumerate(curves.corruption.levels):
            about = _about(curves.corruption, part, level)
            result.add("quality", curves.mean(at, among), int(np.ma.count(curves.quality[at, among])), **about)
            result.add("retained", curves.retained(at, among), right, **about)
        tipping, note = curves.tipping_point(among)
        result.add("tipping_point", tipping, right, note=note, **_about(curves.corruption, part))


def _refuse(result: Result, corruption: Corruption, how: str, parts: Sequence[Part]) -> None:
    result.notes.append(
        f"The model {how} on {corruption.words}, so their effect is unknown. Make it handle them, or keep them out."
    )
    undefined = Undefined(f"the model {how} on {corruption.words}")
    for part in parts:
        for level in corruption.levels:
            for metric in ("quality", "retained"):
                result.add(metric, undefined, 0, **_about(corruption, part, level))
        result.add("tipping_point", undefined, 0, **_about(corruption, part))


def _keep_outcomes(result: Result, curves: Curves, examples: Examples) -> None:
    name, mild, rows = curves.corruption.name, curves.corruption.mild, examples.numbers.tolist()
    at_mild = curves.quality[curves.corruption.levels.index(mild)].tolist()
    result.outcomes += [
        RowOutcomes(metric="quality", params={"corruption": name, "level": mild}, rows=rows, values=at_mild),
        RowOutcomes(metric="tipping_point", params={"corruption": name}, rows=rows, values=curves.tipping_points()),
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
    efforts={"quick": {"rows": 500}, "thorough": {"rows": 10_000}},
)
