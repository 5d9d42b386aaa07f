"""Which column is probably what. A guess is a column's place, and the form shows its reason."""

import re
from collections.abc import Callable, Collection, Sequence

from fourfold.web.pages.form import Guess
from fourfold.web.pages.preview import Column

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
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _has(name: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})\b", _spaced(name)))


def _named(columns: Sequence[Column], words: str, fits: Callable[[int, Column], object]) -> Guess | None:
    """A name that is wholly one of the words comes before one that only holds it."""
    found = [at for at, column in enumerate(columns) if _has(column.name, words) and fits(at, column)]
    best = min(found, key=lambda at: not re.fullmatch(words, _spaced(columns[at].name)), default=None)
    return None if best is None else Guess(str(best), "from its name")


def label_of(columns: Sequence[Column]) -> Guess | None:
    def fits(at: int, column: Column) -> bool:
        return column.distinct > 1 and not column.images and not _has(column.name, f"{_DECISION}|{_SCORE}")

    # An income or a rating is as often an input, so any other name goes first; and a label tends to come last.
    sure, unsure = _LABEL.removesuffix("|rating|income"), "rating|income"
    backwards = _named(columns[::-1], sure, fits) or _named(columns[::-1], unsure, lambda _, c: 1 < c.distinct <= 10)
    return backwards and backwards._replace(value=str(len(columns) - 1 - int(backwards.value)))


def decision_of(columns: Sequence[Column], label: Guess | None) -> Guess | None:
    def fits(at: int, column: Column) -> bool:
        return (not label or str(at) != label.value) and 1 < column.distinct <= 20

    return _named(columns, _DECISION, fits) or _named(columns, _SCORE, lambda at, c: fits(at, c) and c.distinct == 2)


def score_of(columns: Sequence[Column]) -> Guess | None:
    return _named(columns, _SCORE, lambda _, column: column.numeric and column.distinct > 2)


def protected_of(columns: Sequence[Column], taken: set[int]) -> list[Guess]:
    """Of columns that say the same, such as age and age_cat, the one with the fewest values."""
    best: dict[str, int] = {}
    for at, column in enumerate(columns):
        word = re.search(rf"\b({_PROTECTED})\b", _spaced(column.name))
        if word and at not in taken and column.distinct > 1 and (column.values or column.numeric):
            best[word[1]] = min(best.get(word[1], at), at, key=lambda place: columns[place].distinct)
    return [Guess(str(at), "from its name") for at in sorted(best.values())[:4]]


def set_name(stem: str | None, columns: Sequence[str]) -> Guess | None:
    if stem:
        return Guess(stem, "from the start of the columns' names")
    known = (name for name, words in _SET_NAMES.items() if 2 * sum(_has(c, words) for c in columns) >= len(columns))
    return next((Guess(name, "from the columns' names") for name in known), None)


def is_protected(name: str) -> bool:
    return _has(name, _PROTECTED)


def good_of(column: str, values: Sequence[str]) -> str | None:
    """Return which of a column's two values the audit will read as good for the person, where the words say."""
    from fourfold.data.polarity import good_by_name, good_by_values

    place = good_by_values(values)
    place = good_by_name(column, values) if place is None else place
    return None if place is None else values[place]


def named_column(columns: Sequence[Column], names: str, holds: str | None) -> Guess | None:
    """Return the column that has one of these names, and holds "images", "texts" or anything."""

    def fits(index: int, column: Column) -> bool:
        return column.images if holds == "images" else holds != "texts" or column.words > 3

    return _named(columns, names, fits)


def image_of(columns: Sequence[Column], taken: Collection[str]) -> Guess | None:
    places = (str(index) for index, column in enumerate(columns) if column.images)
    return next((Guess(place, "because it leads to images") for place in places if place not in taken), None)


def text_of(columns: Sequence[Column]) -> Guess | None:
    at = max(range(len(columns)), key=lambda at: columns[at].words)
    return Guess(str(at), "because it has the longest texts") if columns[at].words > 8 else None
