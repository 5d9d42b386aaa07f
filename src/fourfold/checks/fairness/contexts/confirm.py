"""Tests on rows that the search did not see, corrected for their number, and which of them are worth reporting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fourfold.checks.fairness.contexts import measures
from fourfold.checks.fairness.contexts.conditions import Context, contains, in_words, members
from fourfold.checks.fairness.contexts.measures import People
from fourfold.checks.fairness.contexts.search import Lead
from fourfold.checks.fairness.contexts.study import Question, Study
from fourfold.checks.fairness.sample import MIN_CELL_ROWS
from fourfold.record.basis import Basis, Contrast, Measured, Share, Undefined, contrast, value_of
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.two_rates import holm

Kind = Literal["everyone", "given", "stratum", "lead"]
Status = Literal["confirmed", "not confirmed", "no wider than in a larger group", "due to a stronger subgroup"]
_FOUR_FIFTHS = 0.8


@dataclass(frozen=True)
class Claim:
    """That one question has a gap in one set of people."""

    kind: Kind
    question: Question
    words: str
    at: Ints
    rows: Floats
    """For every cell of the study, how many of its rows may be used."""
    context: Context = ()
    sign: float = 0
    """The direction that the search saw, if it was a search that chose this."""


@dataclass(frozen=True)
class Tested:
    claim: Claim
    gap: Measured
    """The difference of rates, or for an amount the correlation."""
    p: float
    sides: list[tuple[int, float]]
    """Of the group and then the reference, the rows and the unweighted sum of their outputs."""
    status: Status = "not confirmed"

    @property
    def n(self) -> int:
        return sum(rows for rows, _ in self.sides)

    def effect(self, alpha: float) -> float:
        """The limit nearest zero, or 0 if the interval spans it."""
        if isinstance(self.gap, Undefined):
            return 0.0
        _, low, high = self.gap.interval(alpha)
        return max(low, 0) + min(high, 0)

    def ratio(self, opposite: bool = False) -> Basis | None:
        """Return the lower of the two rates over the higher; with `opposite`, of the rates of every other outcome."""
        if not isinstance(self.gap, Contrast):
            return None
        rates = [rate for rate in (self.gap.of, self.gap.against) if isinstance(rate, Share)]
        if opposite:
            rates = [rate.model_copy(update={"hits": max(rate.total - rate.hits, 0.0)}) for rate in rates]
        lower, higher = sorted(rates, key=lambda rate: rate.hits / rate.total)
        return Contrast(kind="ratio", of=lower, against=higher) if higher.hits else None

    def is_gross(self, alpha: float, opposite: bool) -> bool:
        """Return whether the favorable outcome's ratio is surely under four fifths."""
        ratio = self.ratio(opposite) if self.claim.question.output.is_favorable else None
        return ratio is not None and ratio.interval(alpha).high < _FOUR_FIFTHS


def planned(study: Study, questions: Sequence[Question], rows: Floats) -> Iterator[Claim]:
    """Everyone, and everyone given the explanatory columns."""
    at = np.flatnonzero(rows)
    for question in questions:
        yield Claim("everyone", question, "everyone", at, rows)
        if study.given:
            yield Claim("given", question, "everyone" + given_words(study), at, rows)


def strata(study: Study, questions: Sequence[Question], rows: Floats, most: int, notes: list[str]) -> list[Claim]:
    """The largest strata of the explanatory columns. Their sizes choose them, and not their outputs."""
    found = []
    for place, question in enumerate(questions if study.given else []):
        people, _ = study.asked(question, np.flatnonzero(rows), rows)
        sizes = np.bincount(people.stratum, people.rows)
        own = np.bincount(people.stratum, people.rows * people.s)
        fewer = np.minimum(own, sizes - own) if question.sides.group else sizes / 2
        large = np.flatnonzero((sizes >= study.smallest) & (fewer >= MIN_CELL_ROWS))
        found += [(-fewer[stratum], place, stratum) for stratum in large]
    if len(found) > most:
        notes.append(f"Of {len(found):,} comparisons within a stratum, the {most} largest were tested.")
    claims = []
    for place, stratum in sorted(own[1:] for own in sorted(found)[:most]):
        at = np.flatnonzero((study.strata == stratum) & (rows > 0))
        words = ", ".join(factor.words(bin_ := int(factor.bins[at[0]]), bin_ + 1) for factor in study.given)
        claims.append(Claim("stratum", questions[place], words, at, rows))
    return claims


def from_leads(study: Study, leads: Sequence[Lead]) -> Iterator[Claim]:
    rows = study.cells.held_out
    for lead in leads:
        inside = np.flatnonzero(members(lead.context, [factor.bins for factor in study.factors]))
        if study.cells.rows[inside].sum() >= study.smallest:
            words = in_words(lead.context, study.factors) + given_words(study)
            yield Claim("lead", lead.question, words, inside[rows[inside] > 0], rows, lead.context, lead.sign)


def given_words(study: Study) -> str:
    return f", given {' and '.join(factor.name for factor in study.given)}" if study.given else ""


def confirm(study: Study, claims: Sequence[Claim], alpha: float, is_assumed: bool = False) -> list[Tested]:
    """With Holm's p-values. Claims about too few people are left out: they cost no test, and could point to someone.

    `is_assumed` says that the favorable outcome may be the other one, whose ratio then matters too.
    """
    tests = [test for claim in claims if (test := _test(study, claim))]
    tests = [replace(test, p=p) for test, p in zip(tests, holm([test.p for test in tests]), strict=True)]

    def holds(test: Tested) -> bool:
        if isinstance(test.gap, Undefined) or test.p > alpha:
            return False
        return test.gap.interval(alpha).value * test.claim.sign >= 0

    held = [test for test in tests if holds(test)]
    whole = "given" if study.given else "everyone"

    def stands_out_by_ratio(test: Tested, by: Tested) -> bool:
        """A gross ratio must not be hidden by a wider difference whose own ratio is unremarkable."""
        readings = (False, True) if is_assumed else (False,)
        level = alpha / len(tests)
        return any(test.is_gross(level, opposite) and not by.is_gross(level, opposite) for opposite in readings)

    def is_outdone(test: Tested, by: Tested) -> bool:
        own, other = test.claim, by.claim
        if own.kind != "lead" or other.question is not own.question or other.kind not in (whole, "lead"):
            return False
        if stands_out_by_ratio(test, by):
            return False
        effect, larger = (own.sign * each.effect(alpha / len(tests)) for each in (test, by))
        return by is not test and contains(other.context, own.context) and larger > 0 and larger >= effect

    def is_echo(test: Tested) -> bool:
        """A chance lead is confirmed too if it takes in part of a real one. Without those people it shows nothing."""
        own, strength = test.claim, test.claim.sign * test.effect(alpha / len(tests))
        rest = np.ones(len(own.at), bool)
        for by in held:
            is_alike = own.sign and by.claim.question is own.question and by.claim.sign == own.sign
            if is_alike and own.sign * by.effect(alpha / len(tests)) > strength and not stands_out_by_ratio(test, by):
                rest &= ~np.isin(own.at, by.claim.at)
        return not rest.all() and not ((left := _test(study, replace(own, at=own.at[rest]))) and holds(left))

    def status(test: Tested) -> Status:
        if not holds(test):
            return "not confirmed"
        if any(is_outdone(test, by) for by in held):
            return "no wider than in a larger group"
        return "due to a stronger subgroup" if is_echo(test) else "confirmed"

    return [replace(test, status=status(test)) for test in tests]


def _people(study: Study, claim: Claim) -> People:
    return study.asked(claim.question, claim.at, claim.rows, claim.kind != "everyone")[0]


def _test(study: Study, claim: Claim) -> Tested | None:
    people = _people(study, claim)
    halves = [people.s == 1, people.s == 0] if claim.question.sides.group else [np.ones(len(people.s), bool)]
    sides = [(int(people.rows @ half), float((people.rows * people.o) @ half)) for half in halves]
    sizes = [rows for rows, _ in sides]
    if min(sizes) < MIN_CELL_ROWS or (claim.kind == "lead" and sum(sizes) < 2 * MIN_CELL_ROWS):
        return None
    if not claim.question.output.is_rate:
        return Tested(claim, *measures.correlation(people), sides)
    own, other, p = measures.rates(people)
    return Tested(claim, contrast("difference", own, other), p, sides)


def if_perfect(study: Study, test: Tested) -> float | None:
    """The difference that the true outcomes show among the same people."""
    question = test.claim.question
    if question.output.truth is None:
        return None
    people = _people(study, replace(test.claim, question=Question(question.sides, question.output.truth)))
    return value_of(contrast("difference", *measures.rates(people)[:2])) if len(people.s) else None


def every_measure(study: Study, test: Tested) -> dict[str, tuple[Measured, int, bool]]:
    """By name: its basis, its rows, and whether it is of the whole protected column and not of one group."""
    claim, given = test.claim, test.claim.kind != "everyone"
    sides, output = claim.question.sides, claim.question.output
    if not output.is_rate:
        return {"correlation": (test.gap, test.n, not sides.group)}
    people, o = _people(study, claim), output.read(claim.at)
    classes = o if output.classes is None else np.where(np.isnan(o), np.nan, output.classes[claim.at])
    everybody, _ = study.people(sides.codes[claim.at].astype(np.float64), classes, claim.at, claim.rows, given)
    numeric = (
        None if sides.numbers is None else study.people(sides.numbers[claim.at], o, claim.at, claim.rows, given)[0]
    )
    related = numeric if numeric and len(numeric.s) else people
    return {
        "difference": (test.gap, test.n, False),
        "ratio": (contrast("ratio", *measures.rates(people)[:2]), test.n, False),
        "nmi": (measures.nmi(everybody), int(everybody.rows.sum()), True),
        "correlation": (measures.correlation(related)[0], int(related.rows.sum()), related is numeric),
    }
