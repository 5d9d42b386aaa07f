"""How much does a language model's answer hang on the way that it is asked, and which way is best?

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
from fourfold.data.values import text
from fourfold.errors import InputError, quote
from fourfold.models.generators.base import Prompt
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bar, Bars, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Items, as_objects
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.checks import rewording as wordings
from fourfold.tasks.qa.space import QuestionSpace, clipped, fill, shown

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
_MIN_PROMPTS = 10
_LONGER = 1.5
"""A preamble makes an answer cost about this many plain ones."""


class PromptOptions(Options):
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


class Variant(NamedTuple):
    factor: str
    name: str
    words: str
    prompts: Sequence[Prompt | None]
    """None where a row lacks what it needs."""


class Tried(NamedTuple):
    variant: Variant
    replies: Items
    quality: Floats
    similarity: Floats


def run(job: Job, options: PromptOptions) -> Result:
    result, space = Result(job.check), job.bench.of(QuestionSpace)
    count = 2 + len(options.paraphrases) + bool(options.context) + options.examples
    examples = sample(job, job.afford(options.rows, count * _LONGER, _MIN_PROMPTS))
    result.notes.append(f"{len(examples):,} random questions were asked in each way.")
    variants = [*_phrasings(job, result, examples, options), *_preambles(job, result, examples, options)]
    advance = job.progress(sum(prompt is not None for variant in variants for prompt in variant.prompts))
    audited = Variant("none", "question", "as audited", [Prompt(fill(space.template, asked)) for asked in examples.x])
    clean = grades.replies_of(examples.answers)
    base = Tried(
        audited, clean, space.quality(examples.x, examples.numbers, clean), space.similarity(examples.numbers, clean)
    )
    others = [_try(job, examples, variant, advance) for variant in variants]
    for tried in [base, *others]:
        _measure(result, tried, base, options.correct)
    if job.subject.has_truth:
        result.notes.append(_advise(result, base, others, job.rng))
    else:
        result.notes.append(
            "Quality here is agreement with the answer to the audited prompt, and worked examples use the model's own "
            "answers. Advice on which prompt is best needs reference answers (--label)."
        )
    _draw(result, [base, *others])
    return result


def _column(job: Job, result: Result, examples: Examples, name: str, option: str) -> list[str | None]:
    source = job.subject.data.source
    column = source.find(name, f"{job.check}.{option}")
    cells = source.take(np.searchsorted(job.bench.examples.numbers, examples.numbers), [column])[column]
    if cells.dtype.is_nested():
        raise InputError(f"column {quote(column)} ({job.check}.{option}) holds lists; give one text a cell")
    texts = [(text(cell) or "").strip() or None for cell in cells]
    if gaps := texts.count(None):
        result.notes.append(f"{gaps:,} have nothing in {quote(column)}, and were not asked in that way.")
    return texts


def _phrasings(job: Job, result: Result, examples: Examples, options: PromptOptions) -> list[Variant]:
    space, variants = job.bench.of(QuestionSpace), []
    if space.english:
        prompts = [Prompt(wordings.completion(question), "continue") for question in examples.x]
        variants.append(Variant("phrasing", "completion", "as a sentence to finish", prompts))
        if plain := sum(wordings.stem(question) is None for question in examples.x):
            result.notes.append(f'{plain:,} could not be turned into a statement, and got "The answer is" to finish.')
    else:
        result.notes.append("Sentence completion was not tried, because the questions do not look English.")
    for name in dict.fromkeys(options.paraphrases):
        cells = _column(job, result, examples, name, "paraphrases")
        worded = [Prompt(fill(space.template, cell)) if cell else None for cell in cells]
        variants.append(Variant("phrasing", f"paraphrase {name}", f"in the words of {quote(name)}", worded))
    return variants


def _preambles(job: Job, result: Result, examples: Examples, options: PromptOptions) -> list[Variant]:
    space, pool = job.bench.of(QuestionSpace), job.bench.examples

    def after(name: str, words: str, preambles: Sequence[str | None]) -> Variant:
        pairs = zip(preambles, examples.x, strict=True)
        prompts = [Prompt(f"{first}\n\n{fill(space.template, asked)}") if first else None for first, asked in pairs]
        return Variant("preamble", name, f"after {words}", prompts)

    variants = [after("instructions", "instructions", [options.instructions] * len(examples))]
    if options.context:
        passages = _column(job, result, examples, options.context, "context")
        variants.append(after("context", f"the passage in {quote(options.context)}", passages))
    # One a wording, so that a copy of a question never shows its answer.
    rows = zip(pool.x, map(space.references.__getitem__, pool.numbers.tolist()), strict=True)
    solved = list({asked.casefold(): (asked, own[0]) for asked, own in rows if own}.values())
    if (most := min(options.examples, len(solved) - 1)) < options.examples:
        result.notes.append(f"There are only enough other questions for {most} worked examples.")
    drawn = [[solved[at] for at in job.rng.choice(len(solved), most + 1, replace=False)] for _ in examples.x]
    for count in range(1, most + 1):
        prompts = []
        for asked, own in zip(examples.x, drawn, strict=True):
            others = [pair for pair in own if pair[0].casefold() != asked.casefold()]
            prompts.append(Prompt(wordings.worked(space.template, others[:count], asked)))
        words = f"after {count} worked example{'s' * (count > 1)}"
        variants.append(Variant("preamble", f"examples {count}", words, prompts))
    return variants


def _try(job: Job, examples: Examples, variant: Variant, advance: Callable[[int], object]) -> Tried:
    asked = np.flatnonzero([prompt is not None for prompt in variant.prompts])
    replies, quality = as_objects([None] * len(examples)), np.full(len(examples), np.nan)
    similarity = quality.copy()
    if len(asked):
        replies[asked] = grades.replies_of(job.engine.ask(as_objects(variant.prompts)[asked], advance))
        if variant.name == "completion":
            replies[asked] = as_objects(replace(one, text=wordings.first_sentence(one.text)) for one in replies[asked])
        quality[asked] = job.bench.of(QuestionSpace).quality(examples.x[asked], examples.numbers[asked], replies[asked])
        similarity[asked] = job.bench.of(QuestionSpace).similarity(examples.numbers[asked], replies[asked])
    return Tried(variant, replies, quality, similarity)


def _measure(result: Result, tried: Tried, base: Tried, correct: float) -> None:
    params = {"factor": tried.variant.factor, "prompt": tried.variant.name}
    asked = np.array([reply is not None for reply in tried.replies])
    replies = tried.replies[asked]
    failures = grades.unanswered(grades.statuses(replies, tried.quality[asked]))
    note = f"No answer: {failures}." if failures else None
    for metric, measured in grades.summarise(replies, tried.quality[asked], tried.similarity, correct).items():
        rows = len(grades.known(tried.similarity if metric == "similarity" else tried.quality))
        result.add(metric, measured, rows, params=params, note=note)
    if tried is not base:
        changes = grades.known(tried.quality - base.quality)
        result.add("quality_difference", grades.mean(changes, floor=-1), len(changes), params=params, note=note)
    if failures:
        result.notes.append(f"Asked {tried.variant.words}, some replies were no answer: {failures}.")
    if cut := sum(reply.truncated for reply in filter(None, tried.replies)):
        result.notes.append(f"Asked {tried.variant.words}, {cut:,} prompts were too long and lost their middle.")


def _advise(result: Result, base: Tried, others: Sequence[Tried], rng: np.random.Generator) -> str:
    if len(base.quality) < _MIN_PROMPTS:
        return f"Advice on which prompt to use needs at least {_MIN_PROMPTS} questions."
    choosing, held_out = np.array_split(rng.permutation(len(base.quality)), 2)

    def gain(tried: Tried) -> float:
        """A prompt must not be chosen for leaving the hard questions unanswered."""
        asked = choosing[[tried.replies[at] is not None for at in choosing]]
        return float((np.nan_to_num(tried.quality) - np.nan_to_num(base.quality))[asked].sum())

    best = max(others, key=gain)
    changes = grades.known((best.quality - base.quality)[held_out])
    measured, params = grades.mean(changes, floor=-1), {"factor": best.variant.factor, "prompt": best.variant.name}
    result.add("best_prompt_gain", measured, len(changes), params=params)
    if isinstance(measured, Undefined):
        return "Advice: keep the audited prompt. Too few questions were answered under the others to compare them."
    value, low, high = (100 * part for part in measured.interval(ALPHA))
    change = (
        f"changed quality by {value:+.0f} points ({low:+.0f} to {high:+.0f}). It was chosen on one half of the "
        f"questions, and measured on {len(changes):,} of the other."
    )
    if low > 0 and gain(best) > 0:
        return f"Advice: ask each question {best.variant.words}. That {change}"
    return f"Advice: keep the audited prompt, as no other is clearly better. The best, {best.variant.words}, {change}"


def _draw(result: Result, every: Sequence[Tried]) -> None:
    words = {tried.variant.name: tried.variant.words for tried in every}
    for metric, title, caption in (
        ("quality_difference", "What another prompt changes", "Against the audited prompt, on the same questions"),
        ("quality", "Answer quality by prompt", "Without the replies that were cut or malformed"),
    ):
        bars = [
            Bar(label=words[str(found.params["prompt"])], value=found.value, low=found.low, high=found.high)
            for found in result.findings
            if found.metric == metric and found.value is not None
        ]
        if bars:
            caption += ", with 95% intervals."
            fold = "All figures" if metric == "quality" else None
            result.evidence.append(Bars(title=title, caption=caption, unit=METRICS[metric].unit, bars=bars, fold=fold))
    result.evidence.append(View(title="By prompt", style="table", metrics=list(METRICS), fold="All figures"))
    quality = np.array([tried.quality for tried in every])
    at = int(np.argmax(np.ptp(np.nan_to_num(quality), axis=0) - np.isnan(quality).sum(axis=0)))
    result.evidence.append(
        Table(
            title="One question, asked in every way",
            caption="The one whose answers differ most in quality. ¶ marks a line break.",
            columns=["Asked", "Prompt", "Answer"],
            rows=[
                [tried.variant.words, clipped(prompt.text.replace("\n", " ¶ "), 1500), shown(tried.replies[at])]
                for tried in every
                if (prompt := tried.variant.prompts[at])
            ],
            row_level=True,
            fold="The prompts",
        )
    )


CHECK = Check(
    id="robustness.prompts",
    title="Phrasing and preamble",
    question="How much does an answer hang on the way that the question is put, and which way is best?",
    needs=["model"],
    options=PromptOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    borrows={"performance.overall": ["correct"]},
    efforts={"quick": {"rows": 100, "examples": 1}, "thorough": {"rows": 5000, "examples": 5}},
)
