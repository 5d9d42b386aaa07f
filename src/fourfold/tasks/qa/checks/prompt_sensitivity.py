"""Prompt sensitivity: how much does a language model's answer depend on how it is asked, and which way is best?

The factors, phrasing and preamble, are those of Fallon, Lorenz, Loucks-Tavitas, Tsiorintsoa and Warren's study of
question answering. Every prompt is tried on the same questions, so differences are paired.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.sample import sample
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.models.generators.base import Prompt
from fourfold.record.base import Scalar
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bars, ChartBar, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Items, as_objects
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.checks.prompt_variants import (
    PromptVariant,
    few_shot_variants,
    first_sentence,
    phrasings,
    preambles,
)
from fourfold.tasks.qa.space import QuestionSpace, describe_reply, fill, one_line

METRICS = grades.METRICS | {
    "quality_difference": Metric(
        title="Change in quality",
        meaning="Quality under this prompt less that under the audited one, question by question.",
        unit="points",
    ),
    "best_prompt_gain": Metric(
        title="Best prompt's gain",
        meaning="The change in quality under the best other prompt, on questions that had no say in choosing it.",
        unit="points",
    ),
}
_MIN_QUESTIONS = 10
_PREAMBLE_COST = 1.5
"""A preamble makes an answer cost about this many plain ones."""


class PromptSensitivityOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 500
    """How many questions to try under every prompt."""
    paraphrases: Several[str] = Field(default_factory=list)
    """Columns that hold the same questions in other words."""
    context: str | None = None
    """A column of passages to put before the questions."""
    instructions: Annotated[str, Field(min_length=1)] = "Answer the question in as few words as possible."
    """The instructions to try."""
    examples: Annotated[int, Field(ge=0, le=20)] = 3
    """Try 1 worked example, 2, and so on up to this many."""
    correct: grades.Correct = grades.CORRECT
    """The least quality of a correct answer."""


class GradedVariant(NamedTuple):
    """A variant's replies and their grades, one for each question. They are None and NaN where it was not asked."""

    variant: PromptVariant
    replies: Items
    quality: Floats
    similarity: Floats


def run(job: Job, options: PromptSensitivityOptions) -> Result:
    result = Result(job.check)
    variant_count = 2 + len(options.paraphrases) + int(bool(options.context)) + options.examples
    examples = sample(job, job.afford(options.rows, variant_count * _PREAMBLE_COST, _MIN_QUESTIONS))
    result.notes.append(f"{len(examples):,} random questions were asked in each way.")
    variants = [
        *phrasings(job, result, examples, options.paraphrases),
        *preambles(job, result, examples, options.instructions, options.context),
        *few_shot_variants(job, result, examples, options.examples),
    ]
    advance = job.progress(sum(prompt is not None for variant in variants for prompt in variant.prompts))
    baseline = _grade_audited_prompt(job.bench.of(QuestionSpace), examples)
    others = [_ask_and_grade(job, examples, variant, advance) for variant in variants]
    for graded in [baseline, *others]:
        _measure(result, graded, baseline, options.correct)
    if job.subject.has_truth:
        result.notes.append(_advise(result, baseline, others, job.rng))
    else:
        result.notes.append(
            "Quality here is agreement with the answer to the audited prompt, and worked examples use the model's own "
            "answers. Advice on which prompt is best needs reference answers (--label)."
        )
    _draw(result, [baseline, *others])
    return result


def _grade_audited_prompt(space: QuestionSpace, examples: Examples) -> GradedVariant:
    prompts = [Prompt(fill(space.template, question)) for question in examples.x]
    replies = grades.replies_of(examples.answers)
    quality = space.quality(examples.x, examples.numbers, replies)
    similarity = space.similarity(examples.numbers, replies)
    return GradedVariant(PromptVariant("none", "question", "as audited", prompts), replies, quality, similarity)


def _ask_and_grade(
    job: Job, examples: Examples, variant: PromptVariant, advance: Callable[[int], object]
) -> GradedVariant:
    space = job.bench.of(QuestionSpace)
    asked = np.flatnonzero([prompt is not None for prompt in variant.prompts])
    replies = as_objects([None] * len(examples))
    quality = np.full(len(examples), np.nan)
    similarity = quality.copy()
    if len(asked):
        replies[asked] = grades.replies_of(job.engine.ask(as_objects(variant.prompts)[asked], advance))
        if variant.name == "completion":
            replies[asked] = as_objects(replace(reply, text=first_sentence(reply.text)) for reply in replies[asked])
        quality[asked] = space.quality(examples.x[asked], examples.numbers[asked], replies[asked])
        similarity[asked] = space.similarity(examples.numbers[asked], replies[asked])
    return GradedVariant(variant, replies, quality, similarity)


def _measure(result: Result, graded: GradedVariant, baseline: GradedVariant, correct: float) -> None:
    params = {"factor": graded.variant.factor, "prompt": graded.variant.name}
    asked = np.array([reply is not None for reply in graded.replies])
    replies = graded.replies[asked]
    failures = grades.unanswered(grades.statuses(replies, graded.quality[asked]))
    note = f"No answer: {failures}." if failures else None
    for metric, measured in grades.summarise(replies, graded.quality[asked], graded.similarity, correct).items():
        rows = len(grades.known(graded.similarity if metric == "similarity" else graded.quality))
        result.add(metric, measured, rows, params=params, note=note)
    if graded is not baseline:
        changes = grades.known(graded.quality - baseline.quality)
        result.add("quality_difference", grades.mean(changes, floor=-1), len(changes), params=params, note=note)
    if failures:
        result.notes.append(f"Asked {graded.variant.description}, some replies were no answer: {failures}.")
    if cut := sum(reply.truncated for reply in filter(None, graded.replies)):
        result.notes.append(f"Asked {graded.variant.description}, {cut:,} prompts were too long and lost their middle.")


def _advise(result: Result, baseline: GradedVariant, others: Sequence[GradedVariant], rng: np.random.Generator) -> str:
    """Select the best variant on half of the questions, measure its gain on the rest, and return the advice."""
    if len(baseline.quality) < _MIN_QUESTIONS:
        return f"Advice on which prompt to use needs at least {_MIN_QUESTIONS} questions."
    selection, held_out = np.array_split(rng.permutation(len(baseline.quality)), 2)

    def gain(graded: GradedVariant) -> float:
        # An undecided reply counts as 0, so that no prompt wins by leaving the hard questions unanswered.
        asked = selection[[graded.replies[index] is not None for index in selection]]
        return float((np.nan_to_num(graded.quality) - np.nan_to_num(baseline.quality))[asked].sum())

    best = max(others, key=gain)
    changes = grades.known((best.quality - baseline.quality)[held_out])
    measured = grades.mean(changes, floor=-1)
    params = {"factor": best.variant.factor, "prompt": best.variant.name}
    result.add("best_prompt_gain", measured, len(changes), params=params)
    if isinstance(measured, Undefined):
        return "Advice: keep the audited prompt. Too few questions were answered under the others to compare them."
    value, low, high = (100 * part for part in measured.interval(ALPHA))
    change = (
        f"changed quality by {value:+.0f} points ({low:+.0f} to {high:+.0f}). It was chosen on one half of the "
        f"questions, and measured on {len(changes):,} of the other."
    )
    description = best.variant.description
    if low > 0 and gain(best) > 0:
        return f"Advice: ask each question {description}. That {change}"
    return f"Advice: keep the audited prompt, as no other is clearly better. The best, {description}, {change}"


def _draw(result: Result, variants: Sequence[GradedVariant]) -> None:
    labels = {graded.variant.name: graded.variant.description for graded in variants}
    for metric, title, caption in (
        ("quality_difference", "What another prompt changes", "Against the audited prompt, on the same questions"),
        ("quality", "Answer quality by prompt", "Without the replies that were cut or malformed"),
    ):
        bars = [
            ChartBar(
                label=labels[str(finding.params["prompt"])], value=finding.value, low=finding.low, high=finding.high
            )
            for finding in result.findings
            if finding.metric == metric and finding.value is not None
        ]
        if bars:
            caption += ", with 95% intervals."
            fold = "All figures" if metric == "quality" else None
            result.evidence.append(Bars(title=title, caption=caption, unit=METRICS[metric].unit, bars=bars, fold=fold))
    result.evidence.append(View(title="By prompt", style="table", metrics=list(METRICS), fold="All figures"))
    result.evidence.append(_most_sensitive_question(variants))


def _most_sensitive_question(variants: Sequence[GradedVariant]) -> Table:
    quality = np.array([graded.quality for graded in variants])
    quality_range = np.ptp(np.nan_to_num(quality), axis=0)
    index = int(np.argmax(quality_range - np.isnan(quality).sum(axis=0)))
    rows: list[list[Scalar]] = []
    for graded in variants:
        if prompt := graded.variant.prompts[index]:
            prompt_text = one_line(prompt.text.replace("\n", " ¶ "), 1500)
            rows.append([graded.variant.description, prompt_text, describe_reply(graded.replies[index])])
    return Table(
        title="One question, asked in every way",
        caption="The one whose answers differ most in quality. ¶ marks a line break.",
        columns=["Asked", "Prompt", "Answer"],
        rows=rows,
        row_level=True,
        fold="The prompts",
    )


CHECK = Check(
    id="robustness.prompts",
    title="Phrasing and preamble",
    question="How much does an answer hang on the way that the question is put, and which way is best?",
    needs=["model"],
    options=PromptSensitivityOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    borrows={"performance.overall": ["correct"]},
    efforts={"quick": {"rows": 100, "examples": 1}, "thorough": {"rows": 5000, "examples": 5}},
)
