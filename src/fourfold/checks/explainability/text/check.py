"""Which words does a text classifier's answer rest on, and do the explanations tell the truth about it?"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.text.deletion import SHARES, Score, deletion, erasure
from fourfold.checks.explainability.text.gradients import by_word, integrated_gradients
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import Words, shaded, split
from fourfold.models.language.network import TextNetwork, network_of
from fourfold.record.evidence import Bar, Bars, Passages, Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats

Method = Literal["deletion", "integrated_gradients"]
TERMS = {"deletion": "word deletion", "integrated_gradients": "Integrated Gradients", "random": "a random ranking"}
METRICS = {
    "comprehensiveness": Metric(
        title="Comprehensiveness",
        meaning="How far the answer's probability falls when the leading words are removed. Higher is better.",
        unit="number",
    ),
    "sufficiency": Metric(
        title="Sufficiency",
        meaning="How far the answer's probability falls when only the leading words are kept. Lower is better.",
        unit="number",
    ),
    "comprehensiveness_gain": Metric(
        title="Comprehensiveness gain",
        meaning="The explainer's comprehensiveness less that of a random ranking of the same texts' words.",
        unit="number",
    ),
    "best_comprehensiveness_gain": Metric(
        title="Best explainer's gain",
        meaning="The comprehensiveness gain of the best explainer, on texts that had no say in choosing it.",
        unit="number",
        sentence="Over $n texts, removing the words that $method points to lowers the answer's probability by "
        "$value more than removing random words does.",
    ),
    "completeness_gap": Metric(
        title="Completeness gap",
        meaning="How far Integrated Gradients' weights miss adding up to the probability that they explain.",
        unit="number",
    ),
}
_MIN_ROWS, _SHOWN, _LARGE_GAP = 20, 4, 0.05
_MAX_WORDS, _MIN_LEADS = 10, 3
_BACKWARD = 2
"""A pass with gradients by the input costs about this many without."""


class TextOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many texts to explain."""
    methods: Annotated[Several[Method], Field(min_length=1)] | None = None
    """Which explainers: deletion and integrated_gradients. By default, all that the model allows."""
    steps: Annotated[int, Field(ge=2, le=1000)] = 50
    """Points on the path of Integrated Gradients."""
    deletions: Annotated[int, Field(ge=2)] = 100
    """The most deletions from one text. A text of more words is deleted in runs of neighbouring words."""


class Case(NamedTuple):
    words: Words
    decision: int

    @property
    def score(self) -> Score:
        return lambda answers: answers.probabilities[:, self.decision]


def run(job: Job, options: TextOptions) -> Result:
    result, network = Result(job.check), network_of(job.bench.model.adapter)
    methods = _methods(result, options, network)
    examples = _sample(job, result, options, methods)
    cases = _cases(result, examples, network)
    advance = job.progress(len(cases) * (2 * len(methods) + 1))
    weights: dict[str, list[Floats]] = {}
    if "deletion" in methods:
        searches = (deletion(case.words, case.score, options.deletions) for case in cases)
        weights["deletion"] = [np.asarray(ended.result) for ended in job.engine.run(searches, advance=advance)]
        if long := sum(len(case.words) > options.deletions for case in cases):
            result.notes.append(f"{long:,} texts have over {options.deletions} words, which were deleted in runs.")
    if network and "integrated_gradients" in methods:
        weights["integrated_gradients"], gaps = [], []
        for words, decision in cases:
            lone = network.module.config.num_labels == 1
            wanted = int(decision == job.bench.model.lone) if lone else decision
            found = integrated_gradients(partial(network.walk, words.text, wanted), options.steps)
            weights["integrated_gradients"].append(by_word(words, found.weights, found.spans))
            gaps.append(abs(found.gap))
            job.engine.queries += options.steps
            advance(1)
        _add_gaps(result, np.array(gaps))

    tested, seed = {}, int(job.rng.integers(2**32))
    for method, own in (weights | {"random": [np.zeros(len(case.words)) for case in cases]}).items():
        # One stream for every method, so that an explainer that says nothing gains exactly nothing.
        rngs = (np.random.default_rng([seed, number]) for number in examples.numbers)
        tests = (erasure(case.words, w, case.score, rng) for case, w, rng in zip(cases, own, rngs, strict=True))
        tested[method] = np.array([ended.result for ended in job.engine.run(tests, advance=advance)])
    scores = {method: tested[method][:, 0] for method in weights}
    best = scoring.add_gains(result, "comprehensiveness", scores, tested["random"][:, 0], job.rng, TERMS)
    for method, values in tested.items():
        scoring.add_mean(result, "sufficiency", method, values[:, 1], (-1, 1))
    _draw(job, result, examples, cases, weights, best)
    return result


def _methods(result: Result, options: TextOptions, network: TextNetwork | None) -> list[str]:
    wanted: list[str] = list(dict.fromkeys(options.methods or ("deletion", "integrated_gradients")))
    if "integrated_gradients" in wanted and not (network and network.can_walk):
        wanted.remove("integrated_gradients")
        why = "Integrated Gradients needs a Hugging Face model with a fast tokenizer"
        if not wanted:
            raise Skip(f"{why}; ask for the method deletion")
        (result.warnings if options.methods else result.notes).append(f"{why}, so only word deletion was tried.")
    return wanted


def _sample(job: Job, result: Result, options: TextOptions, methods: Sequence[str]) -> Examples:
    """Texts of one word or none have no ranking to test."""
    examples, picked, sizes, short = job.bench.examples, list[int](), list[int](), 0
    for at in job.rng.permutation(len(examples)):
        if len(picked) == options.rows:
            break
        if (size := len(split(examples.x[at]))) < 2:
            short += 1
            continue
        picked.append(at)
        sizes.append(size)
    if not picked:
        raise Skip("no text has two words or more, so there are no words to rank")
    queries = float(len(SHARES) * (len(methods) + 1))
    queries += np.minimum(sizes, options.deletions).mean() if "deletion" in methods else 0
    queries += _BACKWARD * options.steps if "integrated_gradients" in methods else 0
    rows = job.afford(options.rows, queries, _MIN_ROWS)
    result.notes.append(f"{len(picked[:rows]):,} random texts were explained, each for the class that it was given.")
    if short:
        result.notes.append(f"{short:,} of the texts drawn have under two words, so no ranking, and were passed over.")
    if job.bench.model.output == "label":
        result.notes.append("The model gives only labels, so a word has weight only if its loss turns the answer.")
    return examples[np.array(picked[:rows])]


def _cases(result: Result, examples: Examples, network: TextNetwork | None) -> list[Case]:
    # Deleting from a text that is cut short would bring in words that the model never read.
    read = [text[: network.read(text)] if network else text for text in examples.x]
    if cut := sum(len(part) < len(text) for part, text in zip(read, examples.x, strict=True)):
        result.notes.append(f"Of {cut:,} long texts, only the part that the model reads was explained.")
    return [Case(split(text), int(decision)) for text, decision in zip(read, examples.answers.decisions, strict=True)]


def _add_gaps(result: Result, gaps: Floats) -> None:
    scoring.add_mean(result, "completeness_gap", "integrated_gradients", gaps, (0, None))
    if rough := int((gaps > _LARGE_GAP).sum()):
        result.notes.append(
            f"For {rough:,} of {len(gaps):,} texts, Integrated Gradients' weights miss the probability that they "
            f"explain by over {_LARGE_GAP}; raise {result.check}.steps."
        )


def _draw(
    job: Job,
    result: Result,
    examples: Examples,
    cases: Sequence[Case],
    weights: Mapping[str, Sequence[Floats]],
    best: str,
) -> None:
    target, answers = job.bench.model.target, examples.answers
    # One of each pair of answer and truth comes first, so that mistakes are shown too.
    firsts = np.unique(np.column_stack([answers.decisions, examples.truth]), axis=0, return_index=True)[1]
    shown = list(dict.fromkeys([*np.sort(firsts).tolist(), *range(len(cases))]))[:_SHOWN]

    def outcome(at: int) -> str:
        decision, truth = cases[at].decision, int(examples.truth[at])
        sure = "" if answers.output == "label" else f" ({answers.probabilities[at, decision]:.0%})"
        return target.name(decision) + sure + ("" if truth in (-1, decision) else f", but truly {target.name(truth)}")

    passages = {
        method: Passages(
            title=f"What the answers rest on, by {TERMS[method]}",
            caption="Green words speak for the model's answer, and red ones against it. Each text has its own scale.",
            passages=[shaded(f"Row {examples.numbers[at]}", cases[at].words, own[at], outcome(at)) for at in shown],
            fold=None if method == best else "The other explainer",
        )
        for method, own in weights.items()
    }
    bars = [
        Bar(label=TERMS[str(found.params["method"])], value=found.value, low=found.low, high=found.high)
        for found in result.findings
        if found.metric == "comprehensiveness" and found.value is not None
    ]
    result.evidence.append(passages.pop(best))
    if bars:
        caption = "How far the answer's probability falls, on average, without the leading 1% to 50% of the words."
        result.evidence.append(Bars(title="Removing the words that are said to matter", caption=caption, bars=bars))
    result.evidence += [*_leading_words(cases, weights[best], best), *passages.values()]
    metrics = [name for name in METRICS if any(found.metric == name for found in result.findings)]
    result.evidence.append(View(title="By explainer", style="table", metrics=metrics, fold="All figures"))


def _leading_words(cases: Sequence[Case], weights: Sequence[Floats], method: str) -> list[Table]:
    """A shortcut that few texts hold is easily missed among the few that are shown."""
    held, leads = Counter[str](), Counter[str]()
    for case, own in zip(cases, weights, strict=True):
        words = [word.casefold() for word in case.words.words]
        held.update(set(words))
        heaviest = {word for word, weight in zip(words, own, strict=True) if weight == own.max() > 0}
        leads.update(heaviest if len(heaviest) == 1 else ())
    if not (common := [(word, count) for word, count in leads.most_common(_MAX_WORDS) if count >= _MIN_LEADS]):
        return []
    return [
        Table(
            title="The words that answers rest on most often",
            caption=f"By {TERMS[method]}, over the {len(cases):,} texts explained. A word here that says nothing of "
            "the outcome is a shortcut.",
            columns=["Word", "Texts where it weighs most", "Texts that hold it"],
            rows=[[word, count, held[word]] for word, count in common],
            row_level=True,
        )
    ]


CHECK = Check(
    id="explainability.local",
    title="Local explanations",
    question="Can single decisions be explained, and are the explanations true to the model?",
    needs=["model", "classes"],
    options=TextOptions,
    metrics=METRICS,
    run=run,
    modalities=("text",),
    terms=TERMS,
    efforts={"quick": {"rows": 100, "steps": 24, "deletions": 40}, "thorough": {"rows": 2000, "deletions": 400}},
)
