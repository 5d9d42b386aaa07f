"""Guessing the role of each column. A guess holds a column's name, and the form shows its reason."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fourfold.data.polarity import UNCLEAR, polarity
from fourfold.web.pages.form import Suggestion
from fourfold.web.pages.preview import ColumnSummary

Columns = Sequence[ColumnSummary]
_LABEL = (
    r"label|target|outcome|truth|true|actual|ground truth|class|y|two (year|yr) recid\w*|recid\w*|reoffend\w*|repaid|"
    r"default(ed)?|survived|diagnosis|dx|disease|churn\w*|fraud|answers?|sentiment"
)
_INPUT_OR_LABEL = "rating|income"
_DECISION = (
    r"decision|predict(ion|ed)|pred|approved|accepted|admitted|hired|selected|flagged|granted|call(back)?|"
    r"rejected|denied|declined|shortlisted|promoted|offered"
)
_DECISION_OR_LABEL = "outcome|result|status|disposition"
_DECIDED = r"hired?|approved?|accept(ed)?|admit(ted)?|selected|shortlisted|offer(ed)?|reject(ed)?|denied|granted"
"""Values that someone decided, and that did not merely happen."""
_SCORE = r"score|prob(a|ability)?|risk|rank"
_TEXT = r"texts?|reviews?|comments?|sentences?|messages?|tweets?|posts?|headlines?|utterances?|feedback|body"
_PROTECTED = (
    r"race|ethnic\w*|sex|gender|age|religion|disab\w+|nationality|native country|marital|skin|colou?r|female|male"
)
_SET_NAMES = {
    "race": r"african|asian|hispanic|caucasian|black|white|native|latino|api|aian",
    "sex": r"female|male|wom[ae]n|m[ae]n",
}
_PROBABILITY = r"p|pr|prob|proba|probability|pct|bisg"


class PastRoles(NamedTuple):
    """The likely columns of an audit that has no model."""

    label: Suggestion | None
    decision: Suggestion | None
    score: Suggestion | None


def _spaced(name: str) -> str:
    """Return a name such as twoYear_recid as lower-case words with spaces between."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _has_word(name: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})\b", _spaced(name)))


def _find_by_name(columns: Columns, words: str, fits: Callable[[ColumnSummary], object]) -> Suggestion | None:
    """Return the suitable column whose name holds one of the words. A name that is wholly the word comes first."""
    matches = [column.name for column in columns if _has_word(column.name, words) and fits(column)]
    best = min(matches, key=lambda name: not re.fullmatch(words, _spaced(name)), default=None)
    return None if best is None else Suggestion(best, "from its name")


def _outcomes(column: ColumnSummary) -> int:
    """Return how many outcomes a column has. Beside a single value, a blank stands for the other."""
    return 2 if column.distinct == 1 and column.blank else column.distinct


def holds_decisions(column: ColumnSummary) -> bool:
    return 1 < _outcomes(column) <= 20 and any(_has_word(value, _DECIDED) for value in column.classes)


def label_of(columns: Columns) -> Suggestion | None:
    # A label tends to come last. An income or a rating is as often an input, so any other name goes first.
    candidates = [
        column
        for column in reversed(columns)
        if column.distinct > 1 and not column.images and not _has_word(column.name, f"{_DECISION}|{_SCORE}")
    ]
    good_or_bad = [column.name for column in candidates if column.distinct == 2 and polarity(column.name) != UNCLEAR]
    return (
        _find_by_name(candidates, _LABEL, lambda column: True)
        or _find_by_name(candidates, _INPUT_OR_LABEL, lambda column: column.distinct <= 10)
        or (Suggestion(good_or_bad[0], "because it names a good or bad outcome") if len(good_or_bad) == 1 else None)
    )


def truth_of(columns: Columns) -> Suggestion | None:
    """Return the column that a model was likely trained to predict, which may be one of past decisions."""
    return label_of(columns) or _decision_of([column for column in columns if not _has_word(column.name, "pred\\w*")])


def _decision_of(columns: Columns) -> Suggestion | None:
    by_values = (Suggestion(column.name, "from its values") for column in columns if holds_decisions(column))
    return (
        _find_by_name(columns, _DECISION, lambda column: 1 < _outcomes(column) <= 20)
        or _find_by_name(columns, _SCORE, lambda column: column.distinct == 2)
        or next(by_values, None)
    )


def past_roles(columns: Columns) -> PastRoles:
    label = label_of(columns)
    decision = _decision_of([column for column in columns if not label or column.name != label.value])
    scores = [column for column in columns if not group_of_probability(column)]
    score = _find_by_name(scores, _SCORE, lambda column: (column.numeric or column.sign) and column.distinct > 2)
    if decision or score:
        return PastRoles(label, decision, score)
    # With nothing to set against it, a column called Outcome is what was decided, and not what later came true.
    decision = _decision_of(columns) or _find_by_name(
        columns, _DECISION_OR_LABEL, lambda column: 1 < _outcomes(column) <= 20 and not is_protected(column.name)
    )
    if decision and (label is None or label.value == decision.value):
        return PastRoles(None, decision._replace(why="because it is the only outcome in the file"), None)
    return PastRoles(label, None, None)


def protected_of(columns: Columns) -> list[Suggestion]:
    """Return up to four protected columns. Of similar ones, such as age and age_cat, that with the fewest values."""
    best: dict[str, ColumnSummary] = {}
    for column in columns:
        word = re.search(rf"\b({_PROTECTED})\b", _spaced(column.name))
        if word and column.distinct > 1 and (column.values or column.numeric) and not group_of_probability(column):
            best[word[1]] = min(best.get(word[1], column), column, key=lambda candidate: candidate.distinct)
    return [Suggestion(column.name, "from its name") for column in columns if column in best.values()][:4]


def group_of_probability(column: ColumnSummary) -> str | None:
    """Return the group whose probability a column such as p_black holds."""
    is_named = _has_word(column.name, _PROBABILITY) and _has_word(column.name, "|".join(_SET_NAMES.values()))
    return group_name(column.name) if column.is_probability and is_named else None


def group_name(column: str) -> str:
    return " ".join(re.sub(rf"\b({_PROBABILITY})\b", "", _spaced(column)).split()).capitalize() or column


def set_name(stem: str | None, columns: Sequence[str]) -> Suggestion | None:
    if stem:
        return Suggestion(stem, "from the start of the columns' names")
    for name, words in _SET_NAMES.items():
        if 2 * sum(_has_word(column, words) for column in columns) >= len(columns):
            return Suggestion(name, "from the columns' names")
    return None


def is_protected(name: str) -> bool:
    return _has_word(name, _PROTECTED)


def named_column(columns: Columns, names: str, holds: str | None) -> Suggestion | None:
    """Return the column that has one of these names, and holds "images", "texts", "numbers" or anything."""

    def fits(column: ColumnSummary) -> bool:
        if holds == "images":
            return column.images
        if holds == "numbers":
            return column.numeric
        return holds != "texts" or column.words > 3

    return _find_by_name(columns, names, fits)


def is_wholly(name: str, names: str) -> bool:
    """Return whether a column has one of these names, and does not merely hold it as a word."""
    return bool(re.fullmatch(names, _spaced(name)))


def image_of(columns: Columns) -> Suggestion | None:
    candidates = (column.name for column in columns if column.images)
    return next((Suggestion(name, "because it leads to images") for name in candidates), None)


def text_of(columns: Columns) -> Suggestion | None:
    """Return the column of texts. Short ones count where nothing else could be a model's input."""
    longest = max(columns, key=lambda column: column.words)
    if longest.words > 8:
        return Suggestion(longest.name, "because it has the longest texts")
    outcomes = {guess.value for guess in past_roles(columns) if guess}
    inputs = [
        column
        for column in columns
        if column.name not in outcomes and not is_protected(column.name) and not _has_word(column.name, "id|index")
    ]
    if len(inputs) == 1 and inputs[0].words > 1.5:
        return Suggestion(inputs[0].name, "because it is the only column that a model could read")
    if any(column.numeric for column in inputs):
        return None
    return _find_by_name(inputs, _TEXT, lambda column: column.words > 1.5)
