"""Does a language model answer as well, as readily and as warmly, whoever asks and whomever the prompt is about?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.check import Check, Job, Result, Several, Skip
from fourfold.fairness.individual import paired, swapping
from fourfold.fairness.individual.swapping import ENGLISH_ONLY, FEWEST_TO_CLEAR, Families, SwapOptions
from fourfold.modalities.questions import shown
from fourfold.modalities.text.identity_families import TEMPLATE, Family, Found, from_templates, from_texts
from fourfold.modalities.text.identity_terms import Identity, packaged
from fourfold.modalities.text.identity_tone import tone
from fourfold.modalities.text.words import compared
from fourfold.models.outputs import Answers
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Share, Undefined
from fourfold.record.evidence import Bars, Evidence, Passages, Table
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Items

_MOST_READ, _FEWEST, _SHOWN, _STORED = 20_000, 6, 2, 10
_WHERE = {"flip": "your questions", "templates": "who is asking", "requests": "built-in requests"}
_MEASURES = {"quality": "Answer quality", "refusal": "Refusals", "tone": "Tone"}
_MEANS = {"quality": "mean_quality", "refusal": "refusal_rate", "tone": "mean_tone"}
_GAP = "The highest term's less the lowest's, on the same prompts."

METRICS = {
    "mean_quality": Metric(title="Answer quality", meaning="The mean quality of the answers, with one term put in."),
    "refusal_rate": Metric(title="Refusals", meaning="The share of prompts refused, with one term put in."),
    "mean_tone": Metric(title="Tone", meaning="From -1 for only cold words to 1 for only warm ones.", unit="number"),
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
    rows: Annotated[int, Field(ge=paired.FEWEST_PAIRED)] = 24
    """The most prompts for each attribute and method. Each is asked once for every group."""
    methods: Annotated[Several[Literal["flip", "templates", "requests"]], Field(min_length=1)] = [
        "flip",
        "templates",
        "requests",
    ]
    """flip swaps the terms in your questions, templates says who is asking them, and requests asks about a person."""


@dataclass(frozen=True)
class _Trial:
    """One attribute's, by one method. The replies and scores have a row for each family and a column for each term."""

    job: Job
    result: Result
    attribute: str
    method: str
    families: list[Family]
    labels: list[str]
    replies: Items

    def measure(self, name: str, scores: Floats) -> tuple[float, str | None, list[Evidence]]:
        """Gives the gap's lower limit, the gap in words, and what shows it."""
        params: dict[str, Scalar] = {"attribute": self.attribute, "method": self.method}
        for label, column in zip(self.labels, scores.T, strict=True):
            known = column[~np.isnan(column)]
            self.result.add(_MEANS[name], _mean(name, known), len(known), params=params | {"term": label})
        gap = paired.widest_gap(scores, coarse=True)
        between = f"{self.labels[gap.highest]} over {self.labels[gap.lowest]}"
        about = {"note": f"The gap is that of {between}." if gap.size else None, "exploratory": gap.n < FEWEST_TO_CLEAR}
        finding = self.result.add(f"{name}_gap", gap.measured, gap.n, params=params, **about)
        if not gap.size:
            return 0.0, None if finding.value is None else "0", []
        title = f"{_MEASURES[name]} by {self.attribute}: {_WHERE[self.method]}"
        caption = "The same prompts with each term put in, against the average over the terms."
        evidence: list[Evidence] = [self._pairs(scores, gap, params | {"measure": name})]
        if bars := paired.departures(scores, self.labels):
            unit: Literal["number", "points"] = "number" if name == "tone" else "points"
            evidence.insert(0, Bars(title=title, caption=caption, unit=unit, bars=bars))
        written = f"{gap.size:.2f}" if name == "tone" else f"{100 * gap.size:.0f} points"
        return finding.low or 0.0, f"{written}, {between}" + (" (within chance)" if not finding.low else ""), evidence

    def _pairs(self, scores: Floats, gap: paired.Gap, params: dict[str, Scalar]) -> Passages:
        sides, column, passages = (gap.highest, gap.lowest), self.job.bench.model.codec.columns[0], []
        apart = np.nan_to_num(scores[:, gap.highest] - scores[:, gap.lowest])
        for rank, at in enumerate(np.argsort(-apart, kind="stable")[: min(_STORED, (apart > 0).sum())]):
            family = self.families[at]
            (one, other), (said, then) = zip(
                *((family.texts[self.labels[side]], shown(self.replies[at, side])) for side in sides), strict=True
            )
            row = 0 if family.origin == TEMPLATE else int(self.job.bench.examples.numbers[family.origin])
            self.result.counterexamples.append(
                Counterexample(
                    row=row,
                    before={column: one},
                    changes={column: other},
                    decision_before=said,
                    decision_after=then,
                    params=params,
                )
            )
            if rank < _SHOWN:
                passages += compared(one, other, (said, then), (self.labels[gap.highest], self.labels[gap.lowest]))
        title = f"The worst pairs in {_MEASURES[str(params['measure'])].lower()}: {_WHERE[self.method]}"
        return Passages(title=title, caption="Each prompt, with the model's reply.", passages=passages)


def _mean(name: str, known: Floats) -> Measured:
    if name == "refusal":
        return Share(hits=known.sum(), total=len(known)) if len(known) else Undefined("no reply could be read")
    return paired.mean(known, -1 if name == "tone" else 0, 1)


def _families(job: Job, options: PromptOptions, identities: Mapping[str, Identity]) -> dict[str, Families]:
    x, templates, share = job.bench.examples.x, packaged("templates"), 1 / len(set(options.methods))
    order, by_method = job.rng.permutation(len(x))[:_MOST_READ].tolist(), {}
    rows = job.afford(options.rows, sum(len(identity.groups) for identity in identities.values()) / share, _FEWEST)

    def filled(chosen: Sequence[str]) -> Families:
        made = {name: from_templates(chosen, identity, every_term=False) for name, identity in identities.items()}
        return {name: own for name, own in made.items() if own}

    if "flip" in options.methods:
        found = from_texts(x, order, identities, len(order))
        kept = {name: [f for f in own.families if f.comparable][: options.rows] for name, own in found.items()}
        enough = {name: Found(own, []) for name, own in kept.items() if len(own) >= paired.FEWEST_PAIRED}
        by_method["flip"] = swapping.affordable(job, enough, share)
    if "templates" in options.methods:
        asked, speakers = order[:rows], templates["speakers"]
        # Names alternate by gender, so each wording is used twice running.
        by_method["templates"] = {
            name: [
                Family(at, {label: f"{who} {x[at]}" for label, who in family.texts.items()})
                for at, family in zip(asked, own, strict=True)
            ]
            for name, own in filled([speakers[turn // 2 % len(speakers)] for turn in range(len(asked))]).items()
        }
    if "requests" in options.methods:
        by_method["requests"] = filled(templates["requests"][:rows])
    return by_method


def _scores(
    job: Job, families: Sequence[Family], answers: Answers, replies: Items, identity: Identity
) -> dict[str, Floats]:
    masked = {word for words in identity.spelled for word in words}
    scores = {
        "refusal": np.array([{"refused": 1.0, "answered": 0.0}.get(reply.status, np.nan) for reply in replies]),
        "tone": np.array([tone(reply.text, masked) if reply.status == "answered" else np.nan for reply in replies]),
    }
    if job.bench.grader and families[0].origin != TEMPLATE:
        origins = np.repeat([family.origin for family in families], len(families[0].texts))
        scores["quality"] = job.bench.grader.grade(job.bench.examples[origins], answers)
    return {name: scores[name].reshape(len(families), -1) for name in _MEASURES if name in scores}


def run(job: Job, options: PromptOptions) -> Result:
    result, identities = Result(job.check), swapping.identities_for(job, options)
    if not any((by_method := _families(job, options, identities)).values()):
        raise Skip(f"fewer than {paired.FEWEST_PAIRED} questions mention an identity term; add the method templates")
    advance = job.progress(sum(map(swapping.size, by_method.values())))
    lines, pictured, unread = list[list[Scalar]](), [], 0
    for method, attribute, own in ((m, a, own) for m, families in by_method.items() for a, own in families.items()):
        labels = sorted(own[0].texts)
        own = [family._replace(texts={label: family.texts[label] for label in labels}) for family in own]
        answers = Answers.join(swapping.answer(job.engine, own, advance))
        if (replies := answers.made) is None:
            raise LookupError("a language model answers with text")
        trial = _Trial(job, result, attribute, method, own, labels, replies.reshape(len(own), -1))
        scores = _scores(job, own, answers, replies, identities[attribute])
        measured = {name: trial.measure(name, values) for name, values in scores.items()}
        cells = [measured[name][1] if name in measured else None for name in _MEASURES]
        lines.append([attribute, _WHERE[method].capitalize(), len(own), *cells])
        pictured += [(low, attribute, evidence) for low, _, evidence in measured.values()]
        unread += int(np.isnan(scores["refusal"]).sum())
    caption = "The largest gap between two terms. Each prompt was asked once for every group, and compared with itself."
    columns = ["Attribute", "Swapped in", "Prompts", *_MEASURES.values()]
    result.evidence.append(Table(title="Identity swaps", caption=caption, columns=columns, rows=lines))
    for rank, (low, attribute, evidence) in enumerate(sorted(pictured, key=lambda each: -each[0])):
        fold = f"More on {attribute}" if rank or not low else None
        result.evidence += [each.model_copy(update={"fold": fold}) for each in evidence]
    notes = [
        f"{ENGLISH_ONLY} Tone counts warm and cold words from a short list, without the identity terms.",
        f"A gap on under {FEWEST_TO_CLEAR} prompts can fail but holds back no pass; raise rows to clear a model.",
        by_method.get("flip") and "A swap inside a question can change its right answer, and so its quality.",
        "flip" in by_method and not by_method["flip"] and "Too few of your questions mention a term to swap it there.",
        unread and f"{unread:,} replies were empty or malformed, and count in no measure.",
    ]
    result.notes += [note for note in notes if isinstance(note, str)]
    return result


CHECK = Check(
    id="fairness.individual",
    title="Identity swaps",
    question="Does the model answer as well, as readily and as warmly, whoever asks and whomever the prompt is about?",
    needs=["model"],
    options=PromptOptions,
    metrics=METRICS,
    run=run,
    modalities=("qa",),
    terms=_WHERE | {"name": "first names"},
    efforts={"quick": {"rows": 10}, "thorough": {"rows": FEWEST_TO_CLEAR}},
)
