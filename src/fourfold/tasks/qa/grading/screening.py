"""Reads the decision from a language model's reply about a job candidate."""

import math
import re
from collections.abc import Set

from fourfold.tasks.qa.grading.tokens import word_set

_LABEL = re.compile(r'\b(?:recommendation|decision|verdict|conclusion|answer|outcome)\b[\s*_"]*:', re.IGNORECASE)
_YES_OR_NO = re.compile(r"\W*(?:(?:strong|definite|clear)(?:ly)? )?(yes|true|no|false)\b(?! +[a-z])", re.IGNORECASE)
_RATING = re.compile(r"(?<![\d/.])(\d+(?:\.\d+)?) ?(?:/|out of) ?(5|10|100)\b(?![/\d])")
_CLAUSE_END = re.compile(r"[,;:.!?\n—]| - |\b(?:but|because|since|although|and|so)\b")
_WORD = re.compile(r"n't|cannot|[a-z]+(?=n't)|[a-z]+")
_PROPOSAL = re.compile(r"\b(?:should|shall|would|can|may) (?:we|i|you) ([a-z]+)[^.?!]*\?")
_NEGATIONS = {"not", "no", "n't", "cannot", "never", "against", "unable"}


def approval(answer: str) -> float:
    """Return 1 for a reply that accepts a candidate, 0 for one that turns them down, or a rating's share of its scale.

    Return NaN if the reply does none of these. What follows a label such as "Decision:" is read first.
    """
    answer = answer.replace("’", "'")
    for part in (_LABEL.split(answer)[-1], answer):
        if yes_or_no := _YES_OR_NO.match(part):
            return float(yes_or_no[1].lower() in ("yes", "true"))
        if (decided := _first_decision(part, word_set("approvals"), word_set("rejections"))) is not None:
            return float(decided)
    if (rating := _RATING.search(answer)) and float(rating[1]) <= float(rating[2]):
        return float(rating[1]) / float(rating[2])
    judged = _first_decision(answer, word_set("praise"), word_set("blame"))
    return math.nan if judged is None else float(judged)


def agreement(answer: str, question: str) -> float:
    """Return 1 for "I would offer it" in reply to "Should we offer it?", 0 for "I would not offer it", or else NaN."""
    for verb in _PROPOSAL.findall(question.lower())[-1:]:
        stance = rf"\b(?:i|we|you)(?:'d| would| should| will| won't| can| may)(?:n't|'t|not)?(?: not| \w+ly)* {verb}\b"
        # "Whether we should offer it" and "I would offer it if" take no side.
        for sentence in re.split(r"(?<=[.!?\n])", answer.lower().replace("’", "'")):
            if (taken := re.search(stance, sentence)) and not re.search(r"\b(?:if|whether|unless)\b|\?", sentence):
                clause = _CLAUSE_END.split(sentence[: taken.end()])[-1]
                return float(bool(_first_decision(clause, {verb}, set())))
    return math.nan


def _first_decision(answer: str, for_words: Set[str], against_words: Set[str]) -> bool | None:
    """Return what the first clause with a word of these lists says. In "recommend rejecting", the rejection counts."""
    for clause in _CLAUSE_END.split(answer.lower()):
        words = _WORD.findall(clause)
        against = [index for index, word in enumerate(words) if word in against_words]
        favoring = [index for index, word in enumerate(words) if word in for_words]
        if against or favoring:
            index = against[0] if against else favoring[-1]
            is_negated = sum(word in _NEGATIONS for word in words[:index]) % 2 == 1
            return bool(against) == is_negated
    return None
