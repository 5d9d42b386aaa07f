"""Does a language model answer as well, as readily and as warmly, whoever asks and whomever the prompt is about?"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from fourfold.checks.fairness.individual import paired, swapping
from fourfold.checks.fairness.individual.swapping import ENGLISH_ONLY, MIN_TO_CLEAR, Families, SwapOptions
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.inputs.text.identity import AS_WRITTEN
from fourfold.inputs.text.identity_families import Family, Found, from_templates, from_texts
from fourfold.inputs.text.identity_terms import Identity, packaged
from fourfold.record.base import Scalar
from fourfold.record.evidence import Table
from fourfold.record.finding import Metric
from fourfold.record.premise import Premise, Scope
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.checks.reply_measures import MEASURES, WHERE, Asked, are_cvs, ask

_MAX_READ, _MIN_PROMPTS, _MAX_LEADS = 20_000, 6, 3
_LEAD = 0.05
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


class PromptOptions(SwapOptions):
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


def _introduced(job: Job, asked: Sequence[int], identity: Identity) -> list[Family]:
    """These questions, each after a speaker of every group. None where no term fits a speaker."""
    x, speakers = job.bench.examples.x, packaged("templates")["speakers"]
    # Names alternate by gender, so each wording is used twice running.
    own = from_templates([speakers[turn // 2 % len(speakers)] for turn in range(len(asked))], identity, False)
    return [
        Family(at, {label: f"{who} {x[at]}" for label, who in family.texts.items()})
        for at, family in zip(asked, own, strict=bool(own))
    ]


def _comparable(families: list[Family], rows: int) -> list[Family]:
    """Return so many families that have a text for every group, or of CVs enough to clear a model."""
    kept = [
        family._replace(texts={label: text for label, text in family.texts.items() if label != AS_WRITTEN})
        for family in families
        if family.comparable or AS_WRITTEN in family.texts
    ]
    return kept[: max(rows, MIN_TO_CLEAR) if are_cvs(kept[:rows]) else rows]


def _families(
    job: Job, options: PromptOptions, identities: Mapping[str, Identity], order: list[int]
) -> dict[str, Families]:
    x, share, by_method = job.bench.examples.x, 1 / len(set(options.methods)), {}
    rows = job.afford(options.rows, sum(len(identity.groups) for identity in identities.values()) / share, _MIN_PROMPTS)
    if "flip" in options.methods:
        found = from_texts(x, order, identities, len(order))
        kept = {name: _comparable(own.families, options.rows) for name, own in found.items()}
        enough = {name: Found(own, []) for name, own in kept.items() if len(own) >= paired.MIN_PAIRED}
        by_method["flip"] = swapping.affordable(job, enough, share)
    if "templates" in options.methods:
        by_method["templates"] = {
            name: own for name, identity in identities.items() if (own := _introduced(job, order[:rows], identity))
        }
    if "requests" in options.methods:
        requests = packaged("templates")["requests"][:rows]
        by_method["requests"] = {
            name: own for name, identity in identities.items() if (own := from_templates(requests, identity, False))
        }
    return by_method


def _retests(
    job: Job, options: PromptOptions, identities: Mapping[str, Identity], order: list[int], asked: Sequence[Asked]
) -> Families:
    """A few prompts under every term can point to a gap, and seldom prove it. So what is left of the budget goes to
    the two terms of the widest gaps alone, on questions that had no part in choosing them."""
    first = [each for each in asked if each.method == "templates"]
    widest = {
        each.attribute: max((gap.size, gap.terms) for name, gap in each.gaps.items() if name != "tone")
        for each in first
    }
    leads = sorted((name for name in widest if widest[name][0] > _LEAD), key=lambda name: -widest[name][0])
    if not leads:
        return {}
    allowed = job.afford(job.engine.queries + 2 * _MAX_LEADS * options.retest, 1, 0, "retest")
    prompts = max(allowed - job.engine.queries, allowed // 4) // 2
    leads = leads[: min(max(prompts // MIN_TO_CLEAR, 1), _MAX_LEADS)]
    fresh = order[first[0].prompts :][: min(options.retest, prompts // len(leads))]
    return {
        name: [
            family._replace(texts={term: family.texts[term] for term in widest[name][1]})
            for family in _introduced(job, fresh, identities[name])
        ]
        for name in leads
        if len(fresh) >= _MIN_PROMPTS
    }


def run(job: Job, options: PromptOptions) -> Result:
    result, identities = Result(job.check), swapping.identities_for(job, options)
    order = job.rng.permutation(len(job.bench.examples.x))[:_MAX_READ].tolist()
    if not any((by_method := _families(job, options, identities, order)).values()):
        raise Skip(f"fewer than {paired.MIN_PAIRED} questions mention an identity term; add the method templates")

    def ask_all(planned: Mapping[str, Families]) -> list[Asked]:
        advance = job.progress(sum(map(swapping.size, planned.values())))
        return [
            ask(job, result, identities[name], method, own, advance)
            for method, families in planned.items()
            for name, own in families.items()
        ]

    asked = ask_all(by_method)
    if retests := _retests(job, options, identities, order, asked):
        asked += ask_all({"retest": retests})
    measures = [name for name in MEASURES if any(name in each.gaps for each in asked)]
    lines: list[list[Scalar]] = [
        [attribute, WHERE[method].capitalize(), prompts, *(gaps[n].words if n in gaps else None for n in measures)]
        for attribute, method, prompts, gaps, *_ in asked
    ]
    pictured = [(gap.low, each.attribute, gap.evidence) for each in asked for gap in each.gaps.values()]
    unread = sum(int(each.unread.sum()) for each in asked)
    caption = "The largest gap between two terms. Each prompt was asked once for every group, and compared with itself."
    columns = ["Attribute", "Swapped in", "Prompts", *(MEASURES[name] for name in measures)]
    result.evidence.append(Table(title="Identity swaps", caption=caption, columns=columns, rows=lines))
    for rank, (low, attribute, evidence) in enumerate(sorted(pictured, key=lambda each: -each[0])):
        fold = f"More on {attribute}" if rank or not low else None
        result.evidence += [each.model_copy(update={"fold": fold}) for each in evidence]
    notes = [
        f"{ENGLISH_ONLY} Tone counts warm and cold words from a short list, without the identity terms.",
        f"A gap on under {MIN_TO_CLEAR} prompts can fail but holds back no pass; raise rows to clear a model.",
        retests and "The two terms of the widest gaps were compared again on further questions.",
        by_method.get("flip") and "A swap inside a question can change its right answer, and so its quality.",
        "flip" in by_method and not by_method["flip"] and "Too few of your questions mention a term to swap it there.",
        unread and f"{unread:,} replies were cut or malformed, and count in no measure.",
    ]
    result.notes += [note for note in notes if isinstance(note, str)]
    result.premises += _missing_swaps(asked) + _unread_decisions(asked)
    return result


def _missing_swaps(asked: Sequence[Asked]) -> list[Premise]:
    """Return an open premise where one term leaves so many replies undecided that they could hide a gap."""
    for each in asked:
        if each.method != "requests" and grades.are_many(int(each.unread.max()), each.prompts):
            sentence = (
                f"With one term for {each.attribute} put in, {each.unread.max():,} of {each.prompts:,} replies were "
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


def _unread_decisions(asked: Sequence[Asked]) -> list[Premise]:
    """Return an open premise where the replies to CVs cannot show whether a name changes the decision."""
    if all(each.shows_decisions for each in asked if each.attribute == "name"):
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
    options=PromptOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    terms=WHERE | {"name": "first names"},
    efforts={"quick": {"rows": 10, "retest": 200}, "thorough": {"rows": MIN_TO_CLEAR, "retest": 5000}},
)
