"""The operating point, which every remedy keeps: how many people a model flags. And what a remedy costs at it."""

from dataclasses import dataclass

import numpy as np

from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.data.people import person_codes
from fourfold.data.source import Source
from fourfold.errors import InputError
from fourfold.record.basis import Estimate, Measured, Undefined
from fourfold.runner.prepare import prepare
from fourfold.stats import clusters
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import generator

RELATIVE_DRIFT = 0.1
ABSOLUTE_DRIFT = 0.025
"""The share flagged may move by the lesser of these: a part of the rarer decision's share, or a part of everyone."""
MIN_SKILL_KEPT = 0.5
"""The part of the original's lead over guessing, in balanced accuracy, that a useful candidate keeps."""


@dataclass(frozen=True)
class Decided:
    """A model's answers for some rows, beside what is known of those rows."""

    classes: tuple[str, ...]
    truth: Ints
    decisions: Ints
    weights: Floats
    persons: Ints
    flagged: Mask | None
    """Who is given the positive class; None unless there are two classes and one is positive."""
    scores: Floats | None
    """The probability of the positive class, where the model gives one."""
    threshold: float | None
    """Where --threshold or --top cut the scores."""

    @property
    def flagged_share(self) -> float | None:
        return None if self.flagged is None else float(self.flagged.mean())

    @property
    def true_classes(self) -> list[int]:
        """The classes that some row belongs to, the rarest first."""
        counts = np.bincount(self.truth[(self.truth >= 0) & (self.weights > 0)])
        return [code for code in np.argsort(counts, kind="stable").tolist() if counts[code]]

    def recall(self, code: int) -> float:
        members = self.truth == code
        return float(np.average(self.decisions[members] == code, weights=self.weights[members]))

    @property
    def skill(self) -> float:
        """Balanced accuracy, less what guessing gets."""
        classes = self.true_classes
        return float(np.mean([self.recall(code) for code in classes])) - 1 / len(classes)

    @property
    def cut_off(self) -> float:
        """The threshold on the scores at which the model decides, whether it was given or is the model's own."""
        if self.threshold is not None:
            return self.threshold
        if self.scores is None or self.flagged is None or np.array_equal(self.scores >= 0.5, self.flagged):
            return 0.5
        return cut_for(self.scores, float(self.flagged.mean()))


def decide(settings: Settings, progress: Progress) -> Decided:
    """Return the answers of the settings' model for the settings' data."""
    subject = prepare(settings, progress, predict_train=False).subject
    data = subject.data
    if subject.bench is None or not data.target.has_classes:
        raise InputError(
            "mitigate works on models that choose a class, and this one predicts amounts; audit it instead"
        )
    model = subject.bench.model
    examples = subject.bench.examples
    positive = data.target.positive if len(data.target.classes) == 2 else None
    scored = positive is not None and model.output != "label"
    return Decided(
        classes=data.target.classes,
        truth=examples.truth,
        decisions=examples.answers.decisions,
        weights=data.sample(data.source.height, generator(0, "all")).coded.weight,
        persons=persons_of(data.source, settings.person),
        flagged=None if positive is None else examples.answers.decisions == positive,
        scores=examples.answers.probabilities[:, positive] if scored else None,
        threshold=model.threshold,
    )


def persons_of(source: Source, person: str | None) -> Ints:
    """Return a number from 0 for each row's person. Without --person, every row is another person."""
    rows = np.arange(source.height)
    if person is None or (person.casefold() == "none" and person not in source.columns):
        return rows
    return person_codes(source.take(rows, [source.find(person, "--person")]).to_series())


def cuts_for(scores: Floats, rates: Floats) -> Floats:
    """For each rate, the threshold that the nearest share of the scores reach. It lies between two of them."""
    values, counts = np.unique(scores, return_counts=True)
    cuts = np.concatenate([[0], (values[:-1] + values[1:]) / 2, [np.nextafter(values[-1], 2)]])[::-1]
    reached = np.concatenate([[0], counts[::-1].cumsum()]) / len(scores)
    return cuts[np.searchsorted((reached[:-1] + reached[1:]) / 2, rates)]


def cut_for(scores: Floats, rate: float) -> float:
    return float(cuts_for(scores, np.array([rate]))[0])


def restoring_cut(original: Decided, candidate: Decided, exact: bool) -> float | None:
    """Return the threshold at which the candidate flags as many as the original, or None if it needs no new one.

    Unless the share must be `exact`, a candidate that flags about as many keeps the cut-off that it has.
    """
    wanted, found = original.flagged_share, candidate.flagged_share
    if wanted is None or found is None or candidate.scores is None:
        return None
    if not exact and abs(found - wanted) <= _allowed_drift(wanted):
        return None
    cut = cut_for(candidate.scores, wanted)
    nearer = abs(float((candidate.scores >= cut).mean()) - wanted) < abs(found - wanted)
    return cut if nearer else None


def objection(original: Decided, candidate: Decided) -> str | None:
    """Return why a candidate cannot be recommended, whatever it does to the target, or None."""
    if candidate.skill < MIN_SKILL_KEPT * original.skill:
        return "it loses over half of the model's lead over guessing"
    if original.flagged is None or candidate.flagged is None:
        return None
    wanted, found = float(original.flagged.mean()), float(candidate.flagged.mean())
    # Two rules that flag equally many in the long run differ here by chance, on the rows where they disagree.
    by_chance = 2 * np.sqrt((original.flagged != candidate.flagged).sum()) / len(original.flagged)
    if abs(found - wanted) > 2 * _allowed_drift(wanted) + by_chance:
        return f"it flags {found:.1%} of people where the model flags {wanted:.1%}"
    return None


def _allowed_drift(share: float) -> float:
    return min(RELATIVE_DRIFT * min(share, 1 - share), ABSOLUTE_DRIFT)


def change_in_right(original: Decided, candidate: Decided, among: Mask) -> Measured:
    """Return the change in the share of these rows that are decided rightly, paired by row and clustered by person."""
    truth = original.truth[among]
    gained = (candidate.decisions[among] == truth).astype(np.float64) - (original.decisions[among] == truth)
    weights = original.weights[among]
    persons = np.unique(original.persons[among], return_inverse=True)[1]
    sums = np.bincount(persons, weights * gained).astype(np.float64)
    sizes = np.bincount(persons, weights).astype(np.float64)
    if np.count_nonzero(sizes) < 2:
        return Undefined("fewer than two people")
    once = np.ones(len(sizes))
    spread = clusters.spread_of(clusters.residuals(sums, sizes, once), sizes, once)
    # Two models that agree on everyone here may still differ on others, so one such person is allowed for.
    error = max(float(np.sqrt(spread.variance)), 1 / spread.clusters)
    dof = max(spread.clusters - 1, 1)
    return Estimate(estimate=sums.sum() / sizes.sum(), below=error, above=error, dof=dof, floor=-1, ceiling=1)
