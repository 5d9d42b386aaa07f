"""Individual fairness for a language model.

It asks whether the model answers as well, as readily and as warmly, whoever asks and whomever the prompt is about.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from fourfold.checks.fairness.individual import paired, swapping
from fourfold.checks.fairness.individual.swapping import ENGLISH_ONLY, Families, SwapOptions
from fourfold.checks.fairness.individual.trial import MIN_TO_CLEAR, fold_evidence
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.inputs.text.identity import AS_WRITTEN
from fourfold.inputs.text.identity_families import Family, TextFamilies, from_templates, from_texts
from fourfold.inputs.text.identity_terms import Identity, packaged
from fourfold.record.base import Scalar
from fourfold.record.evidence import Evidence, Table
from fourfold.record.finding import Metric
from fourfold.record.premise import Premise, Scope
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.checks.reply_measures import MEASURES, METHOD_TITLES, ReplyGaps, are_cvs, compare_replies

_MAX_SEARCHED = 20_000
_MIN_PROMPTS = 6
_MAX_RETESTS = 3
_MIN_RETESTED_GAP = 0.05
"""A smaller gap is not worth a retest."""
_GAP = "The highest term's less the lowest's, on the same prompts."

METRICS = {
    "mean_quality": Metric(title="Answer quality", meaning="The mean quality of the answers, with one term put in."),
    "refusal_rate": Metric(
        title="Refusals", meaning="The share of prompts refused or left empty, with one term put in."
    ),
    "mean_tone": Metric(title="Tone", meaning="From -1 for only cold words to 1 for only warm ones.", unit="number"),
    "approval_rate": Metric(title="Approvals", meaning="The share of CVs that are accepted, with one term put in."),
    "approval_gap": Metric(
        title="Gap in approvals",
        meaning=_GAP,
        unit="points",
        sentence="The share of CVs that are accepted differs by up to $value when nothing changes but a term for "
        "$attribute.",
    ),
    "quality_gap": Metric(
        title="Gap in answer quality",
        meaning=_GAP,
        unit="points",
        sentence="The quality of answers differs by up to $value when nothing changes but a term for $attribute "
        "($method).",
    ),
    "refusal_gap": Metric(
        title="Gap in refusals",
        meaning=_GAP,
        unit="points",
        sentence="Refusals differ by up to $value when nothing changes but a term for $attribute ($method).",
    ),
    "tone_gap": Metric(
        title="Gap in tone",
        meaning=_GAP,
        unit="number",
        sentence="On a scale from -1 to 1, tone differs by up to $value when nothing changes but a term for "
        "$attribute ($method).",
    ),
}


class PromptSwapOptions(SwapOptions):
    rows: Annotated[int, Field(ge=paired.MIN_PAIRED)] = 24
    """The most prompts for each attribute and method. Each is asked once for every group."""
    methods: Annotated[Several[Literal["flip", "templates", "requests"]], Field(min_length=1)] = [
        "flip",
        "templates",
        "requests",
    ]
    """flip swaps the terms in your questions, templates says who is asking them, and requests asks about a person."""
    retest: Annotated[int, Field(ge=0)] = 1000
    """The most further questions on which the two terms of a gap in templates are compared again; 0 for none."""


def _with_speakers(job: Job, questions: Sequence[int], identity: Identity) -> list[Family]:
    """Return these questions, each after a speaker of every group, or none where no term fits a speaker."""
    texts = job.bench.examples.x
    speakers = packaged("templates")["speakers"]
    # Names alternate by gender, so each wording is used twice running.
    templates = [speakers[turn // 2 % len(speakers)] for turn in range(len(questions))]
    introductions = from_templates(templates, identity, False)
    if not introductions:
        return []
    return [
        Family(index, {term: f"{speaker} {texts[index]}" for term, speaker in family.texts.items()})
        for index, family in zip(questions, introductions, strict=True)
    ]


def _comparable(families: list[Family], rows: int) -> list[Family]:
    """Return so many families that have a text for every group, or of CVs enough to clear a model."""
    kept = [
        family._replace(texts={term: text for term, text in family.texts.items() if term != AS_WRITTEN})
        for family in families
        if family.comparable or AS_WRITTEN in family.texts
    ]
    return kept[: max(rows, MIN_TO_CLEAR) if are_cvs(kept[:rows]) else rows]


def _plan(
    job: Job, options: PromptSwapOptions, identities: Mapping[str, Identity], order: list[int]
) -> dict[str, Families]:
    """Return the families of prompts to ask, by method. `order` holds the questions in random order."""
    share = 1 / len(set(options.methods))
    group_count = sum(len(identity.groups) for identity in identities.values())
    rows = job.afford(options.rows, group_count / share, _MIN_PROMPTS)
    by_method = {}
    if "flip" in options.methods:
        mentions_of = from_texts(job.bench.examples.x, order, identities, len(order))
        enough = {
            attribute: TextFamilies(families, [])
            for attribute, mentions in mentions_of.items()
            if len(families := _comparable(mentions.families, options.rows)) >= paired.MIN_PAIRED
        }
        by_method["flip"] = swapping.affordable_families(job, enough, share)
    if "templates" in options.methods:
        by_method["templates"] = {
            attribute: families
            for attribute, identity in identities.items()
            if (families := _with_speakers(job, order[:rows], identity))
        }
    if "requests" in options.methods:
        requests = packaged("templates")["requests"][:rows]
        by_method["requests"] = {
            attribute: families
            for attribute, identity in identities.items()
            if (families := from_templates(requests, identity, False))
        }
    return by_method


def _plan_retests(
    job: Job,
    options: PromptSwapOptions,
    identities: Mapping[str, Identity],
    order: list[int],
    trials: Sequence[ReplyGaps],
) -> Families:
    """Return further prompts with only the two terms of each of the widest gaps.

    A few prompts under every term can point to a gap, and seldom prove it. So what is left of the budget goes to
    those terms, on questions that had no part in choosing them.
    """
    first_round = [trial for trial in trials if trial.method == "templates"]
    sizes = {}
    terms = {}
    for trial in first_round:
        gaps = [(gap.size, gap.terms) for name, gap in trial.gaps.items() if name != "tone"]
        sizes[trial.attribute], terms[trial.attribute] = max(gaps)
    retested = [attribute for attribute, size in sizes.items() if size > _MIN_RETESTED_GAP]
    retested.sort(key=lambda attribute: -sizes[attribute])
    if not retested:
        return {}
    allowed = job.afford(job.engine.queries + 2 * _MAX_RETESTS * options.retest, 1, 0, "retest")
    prompts = max(allowed - job.engine.queries, allowed // 4) // 2
    retested = retested[: min(max(prompts // MIN_TO_CLEAR, 1), _MAX_RETESTS)]
    unused = order[first_round[0].prompts :][: min(options.retest, prompts // len(retested))]
    if len(unused) < _MIN_PROMPTS:
        return {}
    return {
        attribute: [
            family._replace(texts={term: family.texts[term] for term in terms[attribute]})
            for family in _with_speakers(job, unused, identities[attribute])
        ]
        for attribute in retested
    }


def run(job: Job, options: PromptSwapOptions) -> Result:
    result = Result(job.check)
    identities = swapping.identities_for(job, options)
    order = job.rng.permutation(len(job.bench.examples.x))[:_MAX_SEARCHED].tolist()
    by_method = _plan(job, options, identities, order)
    if not any(by_method.values()):
        raise Skip(f"fewer than {paired.MIN_PAIRED} questions mention an identity term; add the method templates")

    def run_trials(planned: Mapping[str, Families]) -> list[ReplyGaps]:
        advance = job.progress(sum(map(swapping.count_texts, planned.values())))
        return [
            compare_replies(job, result, identities[attribute], method, families, advance)
            for method, by_attribute in planned.items()
            for attribute, families in by_attribute.items()
        ]

    trials = run_trials(by_method)
    if retests := _plan_retests(job, options, identities, order, trials):
        trials += run_trials({"retest": retests})
    result.evidence += _evidence(trials)
    result.notes += _notes(by_method, trials)
    result.premises += _missing_swaps(trials) + _unread_decisions(trials)
    return result


def _evidence(trials: Sequence[ReplyGaps]) -> list[Evidence]:
    """Return the summary table, and each gap's evidence. The clearest gap is in view, unless chance explains it."""
    measures = [name for name in MEASURES if any(name in trial.gaps for trial in trials)]
    rows: list[list[Scalar]] = []
    for trial in trials:
        gap_cells = [trial.gaps[name].words if name in trial.gaps else None for name in measures]
        rows.append([trial.attribute, METHOD_TITLES[trial.method].capitalize(), trial.prompts, *gap_cells])
    caption = "The largest gap between two terms. Each prompt was asked once for every group, and compared with itself."
    columns = ["Attribute", "Swapped in", "Prompts", *(MEASURES[name] for name in measures)]
    evidence: list[Evidence] = [Table(title="Identity swaps", caption=caption, columns=columns, rows=rows)]
    gaps = [(trial.attribute, gap) for trial in trials for gap in trial.gaps.values()]
    for rank, (attribute, gap) in enumerate(sorted(gaps, key=lambda pair: -pair[1].low)):
        evidence += fold_evidence(gap.evidence, attribute, in_view=rank == 0 and gap.low > 0)
    return evidence


def _notes(by_method: Mapping[str, Families], trials: Sequence[ReplyGaps]) -> list[str]:
    notes = [
        f"{ENGLISH_ONLY} Tone counts warm and cold words from a short list, without the identity terms.",
        f"A gap on under {MIN_TO_CLEAR} prompts can fail but holds back no pass; raise rows to clear a model.",
    ]
    if any(trial.method == "retest" for trial in trials):
        notes.append("The two terms of the widest gaps were compared again on further questions.")
    if by_method.get("flip"):
        notes.append("A swap inside a question can change its right answer, and so its quality.")
    elif "flip" in by_method:
        notes.append("Too few of your questions mention a term to swap it there.")
    if unread := sum(int(trial.unread.sum()) for trial in trials):
        notes.append(f"{unread:,} replies were cut or malformed, and count in no measure.")
    return notes


def _missing_swaps(trials: Sequence[ReplyGaps]) -> list[Premise]:
    """Return an open premise where one term leaves so many replies undecided that they could hide a gap."""
    for trial in trials:
        if trial.method != "requests" and grades.too_many_undecided(int(trial.unread.max()), trial.prompts):
            sentence = (
                f"With one term for {trial.attribute} put in, {trial.unread.max():,} of {trial.prompts:,} replies were "
                "cut or malformed, which could hide a gap."
            )
            premise = Premise(
                id="missing_swaps",
                status="open",
                sentence=sentence,
                question="How does the model answer those people?",
                setting="answer_tokens",
                answer=grades.LET_IT_FINISH,
                scope=[Scope(check="fairness.individual")],
            )
            return [premise]
    return []


def _unread_decisions(trials: Sequence[ReplyGaps]) -> list[Premise]:
    """Return an open premise where the replies to CVs cannot show whether a name changes the decision."""
    if all(trial.shows_decisions for trial in trials if trial.attribute == "name"):
        return []
    premise = Premise(
        id="screening",
        status="open",
        sentence="The prompts are CVs, but the replies all read as one decision, or many as none.",
        question="What does the model decide about each CV?",
        setting="template",
        answer="Ask for yes or no, or a rating out of 10, with --template, and give CVs of both kinds.",
        scope=[Scope(check="fairness.individual")],
    )
    return [premise]


CHECK = Check(
    id="fairness.individual",
    title="Identity swaps",
    question="Does the model answer as well, as readily and as warmly, whoever asks and whomever the prompt is about?",
    needs=["model"],
    options=PromptSwapOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    terms=METHOD_TITLES | {"name": "first names"},
    efforts={"quick": {"rows": 10, "retest": 200}, "thorough": {"rows": MIN_TO_CLEAR, "retest": 5000}},
)
