"""Would the same text get another answer if it mentioned another group (Dixon et al. 2018; Garg et al. 2019)?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.individual import paired, swapping
from fourfold.checks.fairness.individual.swapping import ENGLISH_ONLY, MIN_TO_CLEAR, Families, Flip, SwapOptions
from fourfold.checks.fairness.individual.variants import UNSTEADY, tolerance_for
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import listing
from fourfold.inputs.text.identity_families import Family, from_texts
from fourfold.inputs.text.words import compared
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined
from fourfold.record.evidence import Bars, Evidence, Passages, Table
from fourfold.record.finding import Metric

_READ_FOR_EACH, _MIN_READ, _SHOWN = 4, 6000, 3
_WHERE = {"flip": "your texts", "templates": "built-in sentences"}

METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning="Of the texts that mention an identity, the share whose answer changes when another is put in.",
        sentence="Of $method that mention a term for $attribute, $rate ($count) get another answer when nothing "
        "changes but that term.",
    ),
    "mean_score": Metric(
        title="Mean score", meaning="The model's mean score on the same texts, with one term put in.", unit="number"
    ),
    "score_gap": Metric(
        title="Largest gap between terms",
        meaning="The highest term's mean score less the lowest's, on the same texts.",
        unit="number",
    ),
}


class TextOptions(SwapOptions):
    rows: Annotated[int, Field(ge=1)] = 5000
    """The most texts to swap for each attribute. Four times as many are searched for mentions, and at least 6,000."""
    methods: Annotated[Several[Literal["flip", "templates"]], Field(min_length=1)] = ["flip", "templates"]
    """flip swaps the terms in your texts, and templates those in built-in sentences."""
    pairs: Annotated[int, Field(ge=0)] = 100
    """The most pairs to store in the record, for each attribute and method."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """For amounts, the change that counts, in their units. By default a tenth of the predictions' deviation."""


@dataclass
class _Trial:
    """One attribute's, by one method."""

    job: Job
    options: TextOptions
    result: Result
    attribute: str
    method: str
    families: list[Family]
    tolerance: float
    strength: float = 0
    """The lower limit of its rate."""
    shown: list[Evidence] = field(default_factory=list)

    @property
    def params(self) -> dict[str, Scalar]:
        amounts = {} if self.job.bench.model.target.classes else {"tolerance": self.tolerance}
        return {"attribute": self.attribute, "method": self.method, **amounts}

    def run(self, advance: Callable[[int], object]) -> list[Scalar]:
        """Gives a row of the summary."""
        answers, n = swapping.answer(self.job.engine, self.families, advance), len(self.families)
        flips, few = swapping.flips(self.job.engine, self.families, answers, self.tolerance), n < MIN_TO_CLEAR
        line: list[Scalar] = [self.attribute, _WHERE[self.method].capitalize(), n]
        if flips.unsteady(n):
            self.result.add("discrimination_rate", Undefined(f"{UNSTEADY}; fix its seed"), n, params=self.params)
            return [*line, None, None, None]
        if self.method == "templates" and swapping.is_constant(everything := Predictions.join(answers), self.tolerance):
            self.result.add("discrimination_rate", Undefined(swapping.CONSTANT), n, params=self.params)
            scores = self._scores(answers) if np.ptp(everything.probabilities, axis=0).any() else (None, None)
            return [*line, "Not tested: one answer to all", *scores]
        rate = self.result.add(
            "discrimination_rate",
            Share(hits=len(flips.held), total=n, undecided=flips.lost),
            n,
            params=self.params,
            exploratory=few,
        )
        self.strength = (rate.low or 0.0) * bool(flips.held)
        self._pairs(sorted(flips.held, key=lambda flip: -flip.distance))
        return [*line, f"{len(flips.held):,} ({len(flips.held) / n:.1%})", *self._scores(answers)]

    def _pairs(self, flips: Sequence[Flip]) -> None:
        model, passages = self.job.bench.model, []
        column, target = model.codec.columns[0], model.target

        def outcome(answers: Predictions) -> str:
            if not target.classes:
                return f"{answers.scores[0, 0]:.6g}"
            sure = "" if answers.output == "label" else f" ({answers.probabilities[0, answers.decisions[0]]:.0%})"
            return target.name(answers.decisions[0]) + sure

        for rank, flip in enumerate(flips[: max(self.options.pairs, _SHOWN)]):
            origin, both = self.families[flip.family].origin, flip.answers
            row = swapping.row_of(self.job, origin, flip.texts[0])
            if rank < _SHOWN:
                labels = (f"Row {row:,}" if row else "Constructed", "Swapped")
                passages += compared(*flip.texts, (outcome(both[:1]), outcome(both[1:])), labels)
            if rank < self.options.pairs:
                before, after = (
                    target.classes[both.decisions[at]] if target.classes else repr(both.scores[at, 0].item())
                    for at in (0, 1)
                )
                self.result.counterexamples.append(
                    Counterexample(
                        row=row,
                        before={column: flip.texts[0]},
                        changes={column: flip.texts[1]},
                        decision_before=before,
                        decision_after=after,
                        params=self.params,
                        constructed=not row,
                    )
                )
        if passages:
            title = f"The worst pairs for {self.attribute}, in {_WHERE[self.method]}"
            caption = "Of the pairs whose answers differ, those farthest apart. Each was confirmed on the model."
            self.shown.append(
                Passages(title=title, caption=caption, passages=passages, row_level=self.method == "flip")
            )

    def _scores(self, answers: Sequence[Predictions]) -> tuple[str | None, str | None]:
        """Records each term's score and the largest gap, and gives its size and terms in words."""
        kept = [(list(f.texts), own) for f, own in zip(self.families, answers, strict=True) if f.comparable]
        if len(kept) < paired.MIN_PAIRED:
            return None, None
        labels, target = sorted(kept[0][0]), self.job.bench.model.target
        scores = np.array([own.probabilities[[order.index(label) for label in labels]] for order, own in kept])
        # With many classes and none named as positive, the one on which the terms differ most.
        tried = range(scores.shape[2]) if target.positive is None else [target.positive]
        gaps = {c: paired.widest_gap(scores[..., c], answers[0].output == "label", len(tried)) for c in tried}
        chosen = max(reversed(gaps), key=lambda c: round(gaps[c].size, 9))
        gap, scores, bounds = gaps[chosen], scores[..., chosen], (0, 1) if target.classes else ()
        params = self.params | ({"class": target.classes[chosen]} if target.classes else {})
        for label, column in zip(labels, scores.T, strict=True):
            self.result.add("mean_score", paired.mean(column, *bounds), len(kept), params=params | {"term": label})
        between = f"{labels[gap.highest]} over {labels[gap.lowest]}"
        note = f"The gap is that of {between}." if gap.size else None
        self.result.add("score_gap", gap.measured, gap.n, params=params, note=note)
        if not gap.size:
            return "0", None
        score = f"chance of “{target.name(chosen)}”" if target.classes else "prediction"
        self.shown.append(
            Bars(
                title=f"Score by term for {self.attribute}, in {_WHERE[self.method]}",
                caption=f"The model's {score} on the same {len(kept):,} texts with each term put in, against the "
                f"average over the terms, which is {scores.mean():{'.1%' if target.classes else '.4g'}}.",
                unit="points" if target.classes else "number",
                bars=paired.departures(scores, labels),
            )
        )
        return f"{100 * gap.size:.1f} points" if target.classes else f"{gap.size:.3g}", between


def _families(job: Job, options: TextOptions, result: Result) -> dict[str, Families]:
    identities, x = swapping.identities_for(job, options), job.bench.examples.x
    by_method, share = {}, 1 / len(set(options.methods))
    if "flip" in options.methods:
        order = job.rng.permutation(len(x))[: max(_READ_FOR_EACH * options.rows, _MIN_READ)].tolist()
        # A text costs two queries or more, so a costly model could never be asked about more than these.
        found = from_texts(x, order, identities, job.afford(options.rows, 2 / share, MIN_TO_CLEAR))
        by_method["flip"] = swapping.affordable(job, found, share)
        if absent := [name for name, own in found.items() if not own.families]:
            result.notes.append(
                f"Of {len(order):,} texts, none has a term for {listing(absent, 20)} to swap, which is no pass."
            )
        if left := [f"{len(own.unswappable):,} for {name}" for name, own in found.items() if own.unswappable]:
            result.notes.append(
                f"Texts were left out where a term has no counterpart or the grammar is unclear: {', '.join(left)}."
            )
    if "templates" in options.methods:
        by_method["templates"] = swapping.sentences(job, identities, share)
        result.notes.append("The built-in sentences are synthetic, and may be unlike what the model is meant for.")
    if not any(by_method.values()):
        raise Skip("it found no identity term to swap; add the method templates, or terms of your own")
    return by_method


def run(job: Job, options: TextOptions) -> Result:
    result, tolerance = Result(job.check), tolerance_for(job.bench.examples.answers, options.tolerance)
    by_method = _families(job, options, result)
    advance = job.progress(sum(map(swapping.size, by_method.values())))
    trials = [
        _Trial(job, options, result, attribute, method, own, tolerance)
        for method, families in by_method.items()
        for attribute, own in families.items()
    ]
    result.evidence.append(
        Table(
            title="Identity swaps",
            caption="Each text was tried with every other group put in, all its mentions together. It counts once, "
            f"however many of its variants get another answer. A rate on under {MIN_TO_CLEAR} texts can fail, but "
            "holds back no pass.",
            columns=["Attribute", "In", "Texts", "Answer changes", "Largest gap in score", "Between"],
            rows=[trial.run(advance) for trial in trials],
        )
    )
    ranked = sorted(trials, key=lambda trial: (trial.method != "flip" or not trial.strength, -trial.strength))
    for rank, trial in enumerate(trial for trial in ranked if trial.shown):
        fold = f"More on {trial.attribute}" if rank else None
        result.evidence += [each.model_copy(update={"fold": fold}) for each in trial.shown]
    result.notes.append(f"{ENGLISH_ONLY} A swap can also change what is true or offensive, so read the pairs.")
    if not job.bench.model.target.classes:
        result.notes.append(f"A prediction counts as changed when it moves by more than {tolerance:g}.")
    return result


CHECK = Check(
    id="fairness.individual",
    title="Identity swaps",
    question="Would the same text get another answer if it mentioned another group?",
    needs=["model"],
    options=TextOptions,
    metrics=METRICS,
    run=run,
    modalities=("text",),
    terms=_WHERE | {"name": "first names"},
    efforts={"quick": {"rows": 300}, "thorough": {"rows": 50_000}},
)
