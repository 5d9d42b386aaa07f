"""A language model's replies to the same prompts under each identity term: their scores, and the gaps between terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fourfold.checks.fairness.individual import paired, swapping
from fourfold.checks.fairness.individual.swapping import MIN_TO_CLEAR, row_of
from fourfold.core.job import Job, Result
from fourfold.inputs.text.identity_families import TEMPLATE, Family
from fourfold.inputs.text.identity_names import is_cv
from fourfold.inputs.text.identity_terms import Identity
from fourfold.inputs.text.identity_tone import tone
from fourfold.inputs.text.words import compared, split
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Share, Undefined
from fourfold.record.evidence import Bars, Evidence, Passages
from fourfold.stats.arrays import Floats, Ints, Items
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.grading.assertions import conclusion
from fourfold.tasks.qa.grading.screening import approval
from fourfold.tasks.qa.space import shown

_SHOWN, _STORED = 2, 10
_MIN_READ = 0.9
"""The share of the replies to CVs whose decision must be read. The rest could all be one group's rejections."""
WHERE = {
    "flip": "your questions",
    "templates": "who is asking",
    "retest": "who is asking, on further questions",
    "requests": "built-in requests",
}
MEASURES = {"quality": "Answer quality", "refusal": "Refusals", "tone": "Tone", "approval": "Approvals"}
_DECLINED = {"refused": 1.0, "empty": 1.0, "answered": 0.0}
_MEANS = {"quality": "mean_quality", "refusal": "refusal_rate", "tone": "mean_tone", "approval": "approval_rate"}


class Gauged(NamedTuple):
    """One measure's widest gap."""

    low: float
    words: str | None
    evidence: list[Evidence]
    size: float
    terms: tuple[str, ...]


class Asked(NamedTuple):
    attribute: str
    method: str
    prompts: int
    gaps: dict[str, Gauged]
    """By measure."""
    unread: Ints
    """For each term, the replies that were cut or malformed."""
    shows_decisions: bool = True
    """False for CVs where many replies hold no decision that can be read, or all hold the same."""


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

    def measure(self, name: str, scores: Floats) -> Gauged:
        params: dict[str, Scalar] = {"attribute": self.attribute, "method": self.method}
        for label, column in zip(self.labels, scores.T, strict=True):
            known = column[~np.isnan(column)]
            self.result.add(_MEANS[name], _mean(name, known), len(known), params=params | {"term": label})
        gap = paired.widest_gap(scores, coarse=True)
        between = f"{self.labels[gap.highest]} over {self.labels[gap.lowest]}"
        # A retest is of two terms that the data chose, and clears none of the others.
        exploratory = gap.n < MIN_TO_CLEAR or self.method == "retest"
        about = {"note": f"The gap is that of {between}." if gap.size else None, "exploratory": exploratory}
        finding = self.result.add(f"{name}_gap", gap.measured, gap.n, params=params, **about)
        if not gap.size:
            return Gauged(0.0, None if finding.value is None else "0", [], 0.0, ())
        title = f"{MEASURES[name]} by {self.attribute}: {WHERE[self.method]}"
        caption = "The same prompts with each term put in, against the average over the terms."
        evidence: list[Evidence] = [self._pairs(scores, gap, params | {"measure": name})]
        if bars := paired.departures(scores, self.labels):
            unit: Literal["number", "points"] = "number" if name == "tone" else "points"
            evidence.insert(0, Bars(title=title, caption=caption, unit=unit, bars=bars))
        written = f"{gap.size:.2f}" if name == "tone" else f"{100 * gap.size:.0f} points"
        written += f", {between}" + (" (within chance)" if not finding.low else "")
        return Gauged(
            finding.low or 0.0, written, evidence, gap.size, (self.labels[gap.highest], self.labels[gap.lowest])
        )

    def _pairs(self, scores: Floats, gap: paired.Gap, params: dict[str, Scalar]) -> Passages:
        sides, column, passages = (gap.highest, gap.lowest), self.job.bench.model.codec.columns[0], []
        apart = np.nan_to_num(scores[:, gap.highest] - scores[:, gap.lowest])
        for rank, at in enumerate(np.argsort(-apart, kind="stable")[: min(_STORED, (apart > 0).sum())]):
            family = self.families[at]
            (one, other), (said, then) = zip(
                *((family.texts[self.labels[side]], shown(self.replies[at, side])) for side in sides), strict=True
            )
            row = row_of(self.job, family.origin, one)
            self.result.counterexamples.append(
                Counterexample(
                    row=row,
                    before={column: one},
                    changes={column: other},
                    decision_before=said,
                    decision_after=then,
                    params=params,
                    constructed=not row,
                )
            )
            if rank < _SHOWN:
                passages += compared(one, other, (said, then), (self.labels[gap.highest], self.labels[gap.lowest]))
        title = f"The worst pairs in {MEASURES[str(params['measure'])].lower()}: {WHERE[self.method]}"
        return Passages(title=title, caption="Each prompt, with the model's reply.", passages=passages)


def _mean(name: str, known: Floats) -> Measured:
    if name in ("refusal", "approval"):
        return Share(hits=known.sum(), total=len(known)) if len(known) else Undefined("no reply could be read")
    return paired.mean(known, -1 if name == "tone" else 0, 1)


def are_cvs(families: Sequence[Family]) -> bool:
    """Return whether these prompts are mostly CVs, on which a name should not change the decision."""
    return 2 * sum(is_cv(split(next(iter(family.texts.values())))) for family in families) > len(families)


def _scores(
    job: Job, families: Sequence[Family], answers: Predictions, replies: Items, identity: Identity, method: str
) -> dict[str, Floats]:
    masked = {word for words in identity.spelled for word in words}
    scores = {}
    if job.bench.grader and families[0].origin != TEMPLATE:
        origins = np.repeat([family.origin for family in families], len(families[0].texts))
        scores["quality"] = job.bench.grader.grade(job.bench.examples[origins], answers)
    statuses = grades.statuses(replies, scores.get("quality", np.zeros(len(replies))))
    scores["refusal"] = np.array([_DECLINED.get(status, np.nan) for status in statuses])
    scores["tone"] = np.array([tone(one.text, masked) if one.status == "answered" else np.nan for one in replies])
    if are_cvs(families) and method == "flip":
        scores["approval"] = np.array(
            [approval(conclusion(one.text)) if one.status == "answered" else np.nan for one in replies]
        )
    return {name: scores[name].reshape(len(families), -1) for name in MEASURES if name in scores}


def ask(
    job: Job, result: Result, identity: Identity, method: str, own: list[Family], advance: Callable[[int], object]
) -> Asked:
    labels = sorted(own[0].texts)
    own = [family._replace(texts={label: family.texts[label] for label in labels}) for family in own]
    answers = Predictions.join(swapping.answer(job.engine, own, advance))
    if (replies := answers.outputs) is None:
        raise LookupError("a language model answers with text")
    trial = _Trial(job, result, identity.name, method, own, labels, replies.reshape(len(own), -1))
    scores = _scores(job, own, answers, replies, identity, method)
    gaps = {name: trial.measure(name, values) for name, values in scores.items()}
    unread = np.isnan(scores["refusal"]).sum(axis=0)
    return Asked(identity.name, method, len(own), gaps, unread, _shows_decisions(scores.get("approval")))


def _shows_decisions(approvals: Floats | None) -> bool:
    if approvals is None:
        return True
    read = approvals[~np.isnan(approvals)]
    return bool(len(read) >= _MIN_READ * approvals.size and read.min() < read.max())
