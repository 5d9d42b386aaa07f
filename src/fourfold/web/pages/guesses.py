"""Guessing the role of each column. A guess holds a column's index, and the form shows its reason."""

import re
from collections.abc import Callable, Collection, Sequence

from fourfold.web.pages.form import Suggestion
from fourfold.web.pages.preview import ColumnSummary

_LABEL = (
    r"label|target|outcome|truth|true|actual|ground truth|class|y|two (year|yr) recid\w*|recid\w*|reoffend\w*|repaid|"
    r"default(ed)?|survived|diagnosis|dx|disease|churn\w*|fraud|answers?|sentiment|rating|income"
)
_DECISION = (
    r"decision|predict(ion|ed)|pred|approved|accepted|admitted|hired|selected|flagged|granted|call(back)?|"
    r"rejected|denied|declined"
)
_SCORE = r"score|prob(a|ability)?|risk"
_PROTECTED = (
    r"race|ethnic\w*|sex|gender|age|religion|disab\w+|nationality|native country|marital|skin|colou?r|female|male"
)
_SET_NAMES = {
    "race": r"african|asian|hispanic|caucasian|black|white|native|latino",
    "sex": r"female|male|wom[ae]n|m[ae]n",
}


def _spaced(name: str) -> str:
    """Return a name such as twoYear_recid as lower-case words with spaces between."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _has_word(name: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})\b", _spaced(name)))


def _find_by_name(
    columns: Sequence[ColumnSummary], words: str, fits: Callable[[int, ColumnSummary], object]
) -> Suggestion | None:
    """Return the suitable column whose name holds one of the words. A name that is wholly the word comes first."""
    matches = [index for index, column in enumerate(columns) if _has_word(column.name, words) and fits(index, column)]
    best = min(matches, key=lambda index: not re.fullmatch(words, _spaced(columns[index].name)), default=None)
    return None if best is None else Suggestion(str(best), "from its name")


def label_of(columns: Sequence[ColumnSummary]) -> Suggestion | None:
    def fits(index: int, column: ColumnSummary) -> bool:
        return column.distinct > 1 and not column.images and not _has_word(column.name, f"{_DECISION}|{_SCORE}")

    # An income or a rating is as often an input, so any other name goes first; and a label tends to come last.
    sure = _LABEL.removesuffix("|rating|income")
    unsure = "rating|income"
    last_first = columns[::-1]
    guess = _find_by_name(last_first, sure, fits) or _find_by_name(
        last_first, unsure, lambda _, column: 1 < column.distinct <= 10
    )
    if guess is None:
        return None
    return guess._replace(value=str(len(columns) - 1 - int(guess.value)))


def decision_of(columns: Sequence[ColumnSummary], label: Suggestion | None) -> Suggestion | None:
    def fits(index: int, column: ColumnSummary) -> bool:
        return (not label or str(index) != label.value) and 1 < column.distinct <= 20

    def is_binary(index: int, column: ColumnSummary) -> bool:
        return fits(index, column) and column.distinct == 2

    return _find_by_name(columns, _DECISION, fits) or _find_by_name(columns, _SCORE, is_binary)


def score_of(columns: Sequence[ColumnSummary]) -> Suggestion | None:
    return _find_by_name(columns, _SCORE, lambda _, column: column.numeric and column.distinct > 2)


def protected_of(columns: Sequence[ColumnSummary], taken: set[int]) -> list[Suggestion]:
    """Return up to four protected columns.

    Of similar ones, such as age and age_cat, take that with the fewest values.
    """
    best: dict[str, int] = {}
    for index, column in enumerate(columns):
        word = re.search(rf"\b({_PROTECTED})\b", _spaced(column.name))
        if word and index not in taken and column.distinct > 1 and (column.values or column.numeric):
            best[word[1]] = min(best.get(word[1], index), index, key=lambda candidate: columns[candidate].distinct)
    return [Suggestion(str(index), "from its name") for index in sorted(best.values())[:4]]


def set_name(stem: str | None, columns: Sequence[str]) -> Suggestion | None:
    if stem:
        return Suggestion(stem, "from the start of the columns' names")
    for name, words in _SET_NAMES.items():
        if 2 * sum(_has_word(column, words) for column in columns) >= len(columns):
            return Suggestion(name, "from the columns' names")
    return None


def is_protected(name: str) -> bool:
    return _has_word(name, _PROTECTED)


def good_of(column: str, values: Sequence[str]) -> str | None:
    """Return which of a column's two values the audit will read as good for the person, where the words say."""
    from fourfold.data.polarity import good_by_name, good_by_values

    index = good_by_values(values)
    index = good_by_name(column, values) if index is None else index
    return None if index is None else values[index]


def named_column(columns: Sequence[ColumnSummary], names: str, holds: str | None) -> Suggestion | None:
    """Return the column that has one of these names, and holds "images", "texts" or anything."""

    def fits(index: int, column: ColumnSummary) -> bool:
        if holds == "images":
            return column.images
        return holds != "texts" or column.words > 3

    return _find_by_name(columns, names, fits)


def image_of(columns: Sequence[ColumnSummary], taken: Collection[str]) -> Suggestion | None:
    candidates = (str(index) for index, column in enumerate(columns) if column.images)
    return next(
        (Suggestion(candidate, "because it leads to images") for candidate in candidates if candidate not in taken),
        None,
    )


def text_of(columns: Sequence[ColumnSummary]) -> Suggestion | None:
    longest = max(range(len(columns)), key=lambda index: columns[index].words)
    return Suggestion(str(longest), "because it has the longest texts") if columns[longest].words > 8 else None
