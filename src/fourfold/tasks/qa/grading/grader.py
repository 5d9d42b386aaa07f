"""Grades one answer against a question's references."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from fourfold.tasks.qa.grading import choices
from fourfold.tasks.qa.grading.assertions import conclusion, denied_indices, is_guess, mentioned_in_passing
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
    """A rule-based grader of short answers."""

    stock: frozenset[str] = frozenset()
    """The words that nearly every reference holds, and that therefore tell none from another."""

    def quality(self, question: str, answer: str, references: Sequence[str]) -> float:
        """Return 1 for an answer that gives a reference, PARTIAL for one that gives enough of it, and otherwise 0."""
        if answer.strip().casefold() in (reference.strip().casefold() for reference in references):
            return 1.0
        answer = conclusion(answer)
        references = [conclusion(reference) for reference in references]
        options = choices.options_of(question)
        reference_keys = {token.key for reference in references for token in tokenize(reference)}
        best = 0.0
        for reference in references:
            letter = choices.letter_of(reference) or _letter_among(options, reference)
            polarity = choices.polarity_of(reference)
            if letter and (
                chosen := self._chosen_options(answer, options, letter, choices.letter_of(reference) is None)
            ):
                quality = float(chosen == {letter})
            elif polarity is not None:
                quality = float(choices.chosen_polarity(answer) == polarity)
            elif choices.letter_of(reference):
                quality = 0.0
            else:
                forms = _forms(reference)
                quality = max(self._grade_free_text(question, answer, form, reference_keys) for form in forms)
            best = max(best, quality)
        return best

    def overlap(self, question: str, answer: str, reference: str) -> float:
        """Return the share of the reference's key words that the answer holds, which is a distance and no verdict."""
        reference_tokens = tokenize(reference)
        if not reference_tokens:
            return float(answer == reference)
        key_indices = key_words(reference_tokens, self.stock | {token.key for token in tokenize(question)})
        return len(locate(reference_tokens, tokenize(answer)).keys() & key_indices) / len(key_indices)

    def _chosen_options(self, answer: str, options: dict[str, str], letter: str, by_text: bool) -> set[str]:
        """Return the options that the answer picks: by their letters, or failing that by their words."""
        verbatim = _letter_among(options, answer)
        if verbatim and (by_text or not choices.letter_of(answer)):
            return {verbatim}
        if letters := choices.chosen_letters(answer, "".join(options) or f"ABCDEFGH{letter}"):
            return letters
        first = re.split(r"(?<=[.!?])\s", answer)[0]
        for part in (first, answer):
            grades = {label: self._grade_free_text("", part, text, ()) for label, text in options.items()}
            named = {label for label, grade in grades.items() if grade and grade == max(grades.values())}
            # Where one option holds another, the longer one is meant.
            keys = {label: {token.key for token in tokenize(options[label])} for label in named}
            if named:
                return {label for label in named if not any(keys[label] < other for other in keys.values())}
        return set()

    def _grade_free_text(self, question: str, answer: str, reference: str, reference_keys: Collection[str]) -> float:
        """Return the grade against one reference. `reference_keys` are the tokens' keys of all the references."""
        expected = tokenize(reference)
        given = tokenize(answer)
        if not expected:
            return float(bool(reference.strip()) and reference.strip() in answer.split())
        asked = tokenize(question)
        question_keys = {token.key for token in asked}
        is_negative = any(token.among("negations") or token.word in ("no", "non") for token in expected)
        negated = set() if is_negative else denied_indices(given, question_keys) | mentioned_in_passing(given, asked)
        matched = match(expected, given, question_keys | self.stock, negated)
        if matched is None:
            return 0.0
        says_no = any(token.among("negations") or token.word in ("no", "non", "without") for token in given)
        if is_negative and not says_no and len(expected) <= _MAX_NEGATED:
            return 0.0
        is_in_question = all(expected[index].key in question_keys for index in key_words(expected, question_keys))
        if is_in_question and _only_echoes(asked, given, expected, negated):
            return 0.0
        if reference_keys and is_guess(given, matched.position, question, question_keys, reference_keys):
            return 0.0
        return 1.0 if matched.is_whole else PARTIAL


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
    """Return whether the answer only repeats a reference that the question holds, and settles on something else."""
    reference_keys = {token.key for token in reference}
    asserted = [token for index, token in enumerate(answer) if index not in negated]
    if [token.key for token in question] == [token.key for token in answer]:
        return True
    # The first content word on each side of an "or" in the question.
    alternatives = set()
    for index, token in enumerate(question):
        if token.word == "or":
            for side in (reversed(question[:index]), question[index + 1 :]):
                alternatives.update([word.key for word in side if not word.among("function")][:1])
    if alternatives & reference_keys:
        named = [token.key for token in asserted if token.key in alternatives]
        return bool(named) and named[0] not in reference_keys
    numbers = [token.key for token in asserted if token.kind == "number"]
    for token in question:
        if token.key in numbers:
            numbers.remove(token.key)
    return all(token.kind == "number" for token in reference) and bool(numbers) and reference_keys.isdisjoint(numbers)
