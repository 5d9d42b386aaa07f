"""Opening rows: each with its inputs, its explanation, its nearest counterexamples and its comparable rows."""

from collections.abc import Sequence

import numpy as np

from fourfold.core.settings import Settings
from fourfold.core.subject import Subject
from fourfold.personal import mask
from fourfold.record.audit import Measurements
from fourfold.record.evidence import Change, Evidence
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import generator, sample_indices
from fourfold.web.rows import answers
from fourfold.web.rows.editing import input_fields
from fourfold.web.rows.explaining import Explanation, explain
from fourfold.web.rows.listing import Listing
from fourfold.web.rows.masking import masked_section
from fourfold.web.rows.stored import OpenedRow, Section
from fourfold.web.rows.views import view_of

_MAX_PROTECTED = 4
_OTHER_SIDE = {
    "classes": "with another decision",
    "continuous": "with a prediction on the other side of the median",
    "quality": "on the other side of a quality of 50%",
}
_NOTHING_TO_COMPARE = "The data has no other column by which two rows could be found alike."


def position_on_bench(subject: Subject, number: int) -> int | None:
    """Return a row's place among the examples that the model answered, or None if it is not one of them."""
    if subject.bench is None:
        return None
    positions = np.flatnonzero(subject.bench.examples.numbers == number)
    return int(positions[0]) if len(positions) else None


class RowOpener:
    """Opens listed rows of one audit. Their neighbours are sought among the same rows, whichever are opened."""

    def __init__(self, record: Measurements, listing: Listing, subject: Subject, settings: Settings) -> None:
        self._record = record
        self._listing = listing
        self._subject = subject
        self._settings = settings
        self._view = view_of(subject, record.input_kind)
        self._candidates = sample_indices(len(listing), self._view.max_candidates, generator(0, "neighbours"))

    def open(self, indices: Sequence[int], why_unexplained: str | None = None) -> dict[int, OpenedRow]:
        """Return these rows of the listing by their numbers. With a reason not to, the model is asked nothing."""
        distances = self._distances(np.array(indices, np.int64))
        return {
            int(self._listing.numbers[index]): self._open(index, to_candidates, why_unexplained)
            for index, to_candidates in zip(indices, distances, strict=True)
        }

    def _distances(self, indices: Ints) -> Floats:
        if not len(self._candidates):
            return np.zeros((len(indices), 0))
        needed = np.union1d(indices, self._candidates)
        distances = self._view.distances(self._listing.numbers[needed], np.searchsorted(needed, indices))
        return distances[:, np.searchsorted(needed, self._candidates)]

    def _open(self, index: int, distances: Floats, why_unexplained: str | None) -> OpenedRow:
        number = int(self._listing.numbers[index])
        bench = self._subject.bench
        position = position_on_bench(self._subject, number)
        pictures = self._view.pictures(number)
        answer = None
        inputs = []
        if bench is None:
            explanation = Explanation([], [], "that takes the model, and this audit is of past decisions")
        elif position is None:
            explanation = Explanation([], [], "the audit did not try the model on this row")
        else:
            example = bench.examples[[position]]
            answer = answers.in_words(bench, example.answers)
            pictures += answers.pictured(bench, example.x, example.answers)
            inputs = input_fields(bench, position)
            explanation = (
                Explanation([], [], why_unexplained)
                if why_unexplained
                else explain(self._subject, bench, self._settings, position)
            )
        why_none = [f"There is no explanation: {explanation.why_none}."] if explanation.why_none else []
        return OpenedRow(
            cells=[(name, mask(value, name)) for name, value in self._cells(number)],
            answer=answer and mask(answer),
            itself=masked_section(self._record, pictures, self._disagreement(index, position)),
            explanation=masked_section(self._record, explanation.attributions, why_none),
            counterexample=self._counterexample(index, distances, explanation.counterfactuals),
            comparable=self._comparable(index, distances),
            inputs=inputs,
        )

    def _cells(self, number: int) -> list[tuple[str, str]]:
        """Return the row's inputs, and its truth where that is more than the class or amount in the listing."""
        cells = self._view.cells(number)
        split = self._subject.splits[0]
        if self._listing.outcome.kind == "quality" and split.label in split.source.columns:
            cells.append((split.label, self._view.cell(number, split.label)))
        return cells

    def _disagreement(self, index: int, position: int | None) -> list[str]:
        """Return a note if the model no longer decides the row as it did in the audit."""
        bench = self._subject.bench
        audited = self._listing.decided[index]
        if bench is None or position is None or not bench.model.target.has_classes or np.isnan(audited):
            return []
        decision = bench.model.target.classes[bench.examples.answers.decisions[position]]
        if decision == self._listing.outcome.classes[int(audited)]:
            return []
        return ["The model now decides this row otherwise than it did in the audit. What follows is of its new answer."]

    def _counterexample(self, index: int, distances: Floats, counterfactuals: list[Evidence]) -> Section:
        sides = self._listing.sides
        other_side = _OTHER_SIDE[self._listing.outcome.kind]
        if np.isnan(sides[index]):
            return masked_section(self._record, counterfactuals, ["The audit holds no decision or grade of this row."])
        is_eligible = (sides != sides[index]) & ~np.isnan(sides)
        nearest = self._nearest(index, distances, is_eligible, f"The most similar row {other_side}")
        notes = [f"No row {other_side} was found." if len(distances) else _NOTHING_TO_COMPARE]
        return masked_section(self._record, [*counterfactuals, *nearest], [] if nearest else notes)

    def _comparable(self, index: int, distances: Floats) -> Section:
        listing = self._listing
        if not listing.groups:
            return Section(notes=["No protected column gives each row's group, so there is no other group to look in."])
        if not len(distances):
            return Section(notes=[_NOTHING_TO_COMPARE])
        evidence = []
        for column, codes in list(listing.groups.items())[:_MAX_PROTECTED]:
            groups = next(protected.groups for protected in self._record.protected if protected.name == column)
            is_known = np.array([value is not None for value, _ in groups])[codes]
            is_eligible = is_known & (codes != codes[index])
            evidence += self._nearest(index, distances, is_eligible, f"The most similar row of another {column}")
        return masked_section(self._record, evidence, [] if evidence else ["No row of another group was found."])

    def _nearest(self, index: int, distances: Floats, is_eligible: Mask, title: str) -> list[Evidence]:
        """Return the row beside the nearest of the eligible ones that belongs to another person, if there is one."""
        listing = self._listing
        if listing.persons is not None:
            is_eligible = is_eligible & (listing.persons != listing.persons[index])
        eligible = np.flatnonzero(is_eligible[self._candidates])
        if not len(eligible):
            return []
        other = int(self._candidates[eligible[distances[eligible].argmin()]])
        facts = [
            Change(name=column, before=listing.group_text(column, index), after=listing.group_text(column, other))
            for column in listing.groups
        ]
        if listing.has_truth:
            facts.append(Change(name="True outcome", before=listing.truth_text(index), after=listing.truth_text(other)))
        before, after = map(listing.decision_text, (index, other))
        facts.append(Change(name=listing.decision_title, before=before, after=after))
        caption = f"The nearest of {len(eligible):,} such rows, {self._view.likeness}."
        numbers = (int(listing.numbers[index]), int(listing.numbers[other]))
        return self._view.beside(numbers, facts, title, caption)
