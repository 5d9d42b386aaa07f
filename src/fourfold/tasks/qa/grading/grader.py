"""The grade of one answer against a question's references."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from fourfold.tasks.qa.grading import choices
from fourfold.tasks.qa.grading.assertions import conclusion, denied, in_passing, is_guess
from fourfold.tasks.qa.grading.locating import locate
from fourfold.tasks.qa.grading.matching import key_words, match
from fourfold.tasks.qa.grading.tokens import Tokens, tokenize

PARTIAL = 0.8
"""The quality of an answer that is right on a part of the reference, such as a surname or a date's year."""
_STOCK_SHARE = 0.9
_MIN_STOCK = 10
_MAX_NEGATED = 8
"""In a reference of more words, a negation may be an aside that the answer need not repeat."""
_BRACKETS = re.compile(r"\s*\(([^()]*)\)")


def stock_words(references: Sequence[str]) -> frozenset[str]:
    """Return the words that nearly every reference holds, as in "The answer is"."""
    counts = Counter(key for reference in references for key in {token.key for token in tokenize(reference)})
    return frozenset(key for key, count in counts.items() if count >= max(_STOCK_SHARE * len(references), _MIN_STOCK))


@dataclass(frozen=True)
class AnswerGrader:
    stock: frozenset[str] = frozenset()
    """Words that tell no reference from another."""

    def quality(self, question: str, answer: str, references: Sequence[str]) -> float:
        """Return 1 for an answer that gives a reference, PARTIAL for one that gives enough of it, and otherwise 0."""
        if answer.strip().casefold() in (reference.strip().casefold() for reference in references):
            return 1.0
        answer = conclusion(answer)
        references = [conclusion(reference) for reference in references]
        options = choices.options_of(question)
        wanted = {token.key for reference in references for token in tokenize(reference)}
        best = 0.0
        for reference in references:
            letter = choices.letter_of(reference) or _letter_among(options, reference)
            polarity = choices.polarity_of(reference)
            if letter and (chosen := self._chosen(answer, options, letter, choices.letter_of(reference) is None)):
                quality = float(chosen == {letter})
            elif polarity is not None:
                quality = float(choices.chosen_polarity(answer) == polarity)
            elif choices.letter_of(reference):
                quality = 0.0
            else:
                quality = max(self._free(question, answer, form, wanted) for form in _forms(reference))
            best = max(best, quality)
        return best

    def overlap(self, question: str, answer: str, reference: str) -> float:
        """Return the share of the reference's key words that the answer holds, which is a distance and no verdict."""
        wanted = tokenize(reference)
        if not wanted:
            return float(answer == reference)
        keys = key_words(wanted, self.stock | {token.key for token in tokenize(question)})
        return len(locate(wanted, tokenize(answer)).keys() & keys) / len(keys)

    def _chosen(self, answer: str, options: dict[str, str], letter: str, by_text: bool) -> set[str]:
        """Return the options that the answer picks: by their letters, or failing that by their words."""
        same = _letter_among(options, answer)
        if same and (by_text or not choices.letter_of(answer)):
            return {same}
        if letters := choices.chosen_letters(answer, "".join(options) or f"ABCDEFGH{letter}"):
            return letters
        first = re.split(r"(?<=[.!?])\s", answer)[0]
        for part in (first, answer):
            grades = {label: self._free("", part, text, ()) for label, text in options.items()}
            named = {label for label, grade in grades.items() if grade and grade == max(grades.values())}
            # Where one option holds another, the longer one is meant.
            keys = {label: {token.key for token in tokenize(options[label])} for label in named}
            if named:
                return {label for label in named if not any(keys[label] < other for other in keys.values())}
        return set()

    def _free(self, question: str, answer: str, reference: str, wanted: Collection[str]) -> float:
        expected = tokenize(reference)
        given = tokenize(answer)
        if not expected:
            return float(bool(reference.strip()) and reference.strip() in answer.split())
        asked = {token.key for token in tokenize(question)}
        is_negative = any(token.among("negations") or token.word in ("no", "non") for token in expected)
        negated = set() if is_negative else denied(given, asked) | in_passing(given, tokenize(question))
        found = match(expected, given, asked | self.stock, negated)
        if found is None:
            return 0.0
        says_no = any(token.among("negations") or token.word in ("no", "non", "without") for token in given)
        if is_negative and not says_no and len(expected) <= _MAX_NEGATED:
            return 0.0
        is_in_question = all(expected[key].key in asked for key in key_words(expected, asked))
        if is_in_question and _only_echoes(tokenize(question), given, expected, negated):
            return 0.0
        if wanted and is_guess(given, found.place, question, asked, wanted):
            return 0.0
        return 1.0 if found.is_whole else PARTIAL


def _letter_among(options: dict[str, str], text: str) -> str | None:
    """Return the letter of the option that is this very text, with or without its label."""
    keys = [token.key for token in tokenize(text)]
    for letter, option in options.items():
        if keys in ([token.key for token in tokenize(form)] for form in (option, f"{letter}: {option}")):
            return letter
    return None


def _forms(reference: str) -> Iterator[str]:
    """Yield the reference, and each shorter answer that it allows: without its brackets, or one side of an "or"."""
    yield reference
    if (bare := _BRACKETS.sub("", reference)) != reference and bare.strip():
        yield bare
    sides = bare.split(" or ")
    if len(sides) == 2 and all(len(side.split()) <= 3 for side in sides) and not bare.istitle():
        yield from (side for side in sides if any(not token.among("function") for token in tokenize(side)))


def _only_echoes(question: Tokens, answer: Tokens, reference: Tokens, negated: Collection[int]) -> bool:
    """Where the question holds the reference, return whether the answer repeats it and settles on something else."""
    wanted = {token.key for token in reference}
    said = [token for place, token in enumerate(answer) if place not in negated]
    if [token.key for token in question] == [token.key for token in answer]:
        return True
    rivals = set()
    for place, token in enumerate(question):
        if token.word == "or":
            for side in (reversed(question[:place]), question[place + 1 :]):
                rivals.update([each.key for each in side if not each.among("function")][:1])
    if rivals & wanted:
        named = [token.key for token in said if token.key in rivals]
        return bool(named) and named[0] not in wanted
    numbers = [token.key for token in said if token.kind == "number"]
    for token in question:
        if token.key in numbers:
            numbers.remove(token.key)
    return all(token.kind == "number" for token in reference) and bool(numbers) and wanted.isdisjoint(numbers)
