"""Finding a column that identifies people and repeats, so that its rows cannot be taken as independent."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fourfold.data.people import identifier_codes
from fourfold.data.readable import where_readable
from fourfold.data.sources.base import HEAD
from fourfold.data.values import plain
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator

if TYPE_CHECKING:
    from fourfold.data.dataset import Dataset

_PERSON = (
    "person|people|pers|individual|indiv|customer|cust|client|patient|pat|subject|subj|participant|respondent|user|"
    "member|applicant|candidate|employee|emp|worker|staff|student|pupil|child|kid|mother|mom|borrower|debtor|"
    "account|acct|cardholder|policyholder|claimant|insured|beneficiary|defendant|offender|inmate|driver|tenant|"
    "author|reviewer|speaker|player|voter|resident|household|hh|family"
)
_MARK = "id|uuid|guid|identifier|key|no|nr|nbr|num|number|code|ref|hash"
_NAMES_PERSON = re.compile(rf"(.* )?({_PERSON}) ?({_MARK})|({_MARK}) ?({_PERSON})|mrn|ssn|usubjid")
_MAY_NAME_PERSON = re.compile(rf"{_PERSON}|({_PERSON}|full) ?name|user ?name|e ?mail( address)?|({_MARK}|id ?code|.id)")
_NAMES_SOMETHING = re.compile(rf".*(id|uuid|guid)|id .*|.* ({_MARK})")
_INSTITUTION = "school|hospital|clinic|branch|site|centre|center|provider|firm|employer|community|comm|cluster"
_NAMES_ENTITY = re.compile(rf"({_PERSON}|{_INSTITUTION}) ?({_MARK})?|(.* )?(id|uuid|guid)")
_MIN_ENTITIES = 30
"""With fewer values, a column called `school` may hold years of schooling."""
_NAMES_PLACE = re.compile(r"(.* )?(zip|zcta|post ?code|postal|zipcode|tract|county|district|neighbou?rhood|fips)( .*)?")
_CODE = r"^[A-Za-z_#-]*\d{2,}[\w-]*$|^[0-9a-fA-F-]{16,}$"
_SHORT_CODE = r"^[A-Za-z_#-]*\d+$"
_DATE = r"^\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}"
_TIMESTAMP = r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}[ T]\d{1,2}:\d{2}"
_TOLERANCE = 0.05
"""The rows of one person may differ in a trait this part as often as those of different people, through slips."""
_INCIDENT_TOLERANCE = 0.25
_MIN_MIXING = 0.15
_MIN_NUMBER_MIXING = 0.6
_MIN_ROWS_EACH = 1.5
_MAX_ROWS_EACH = 30
_MAX_CATEGORIES = 12
MIN_IDENTIFIERS = 20
"""A column with fewer values, such as `subject` or `site_id`, holds categories unless its name says otherwise."""
MAX_COLUMNS = 100
"""How many columns are tried by their values alone. Identifiers come early in a table."""


@dataclass(frozen=True)
class _Trait:
    """A column that one person's rows would share. It is coded once for all the candidates."""

    column: pl.Series

    @cached_property
    def codes(self) -> Ints:
        return identifier_codes(self.column)


def repeating_identifier(data: "Dataset") -> str | None:
    """Return the column that most plainly marks several rows as one person's, judging by the table's first rows."""
    roles = data.roles
    taken = {*roles.outcome_columns, roles.text, roles.image, roles.mask}
    taken.update(column for name in roles.protected for column in roles.columns_of(name))
    free = [name for name in data.columns if name not in taken]
    named = [name for name in free if _NAMES_PERSON.fullmatch(_words(name))]
    named += [name for name in free if _MAY_NAME_PERSON.fullmatch(_words(name))]
    # Where housing is segregated, the rows of one place share a trait as those of one person do.
    others = [name for name in free[:MAX_COLUMNS] if data.attributes and not _NAMES_PLACE.fullmatch(_words(name))]
    candidates = list(dict.fromkeys([*named, *others]))
    if not candidates:
        return None
    protected = [name for name in roles.protected if name in data.source.columns]
    protected += [column for group in roles.sets if group.name in roles.protected for column in group.columns]
    rows = np.arange(min(HEAD, data.source.height))
    head, candidates = where_readable(
        lambda some: data.source.take(rows, [*some, *protected]), data.source, candidates, []
    )
    traits = [_Trait(head[name]) for name in protected]
    tests = (_marks_people, _numbers_people)
    marked = next((name for marks in tests for name in candidates if marks(head[name], traits)), None)
    return marked or next((name for name in candidates if _has_fixed_traits(head[name], traits, head)), None)


def names_people(name: str) -> bool:
    """Return whether a column is named like an identifier of people, as `customer_id` is."""
    return bool(_NAMES_PERSON.fullmatch(_words(name)))


def numbers_rows(column: pl.Series) -> bool:
    """Return whether a column gives each row a number of its own: it is named so, has no name, or counts up by one."""
    if not column.dtype.is_integer() or column.n_unique() < len(column):
        return False
    words = _words(column.name)
    if _NAMES_SOMETHING.fullmatch(words) or words in ("rownames", "index", "unnamed") or column.name == "column_1":
        return True
    return len(column) > 2 and bool((column.cast(pl.Int64, strict=False).diff().drop_nulls() == 1).all())


def names_entities(column: pl.Series) -> bool:
    """Return whether a column's whole numbers are the names of people or institutions, whose ranges mean nothing."""
    is_named = _NAMES_ENTITY.fullmatch(_words(column.name))
    return bool(is_named) and column.dtype.is_integer() and column.n_unique() >= _MIN_ENTITIES


def _words(name: str) -> str:
    """Return a column's name as lower-case words, however they were joined."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no"))
    return " ".join(re.findall(r"[a-z]+", spaced.lower()))


def _marks_people(column: pl.Series, traits: list[_Trait]) -> bool:
    if column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype in (pl.Object, pl.Binary, pl.Boolean):
        return False
    values = plain(column).drop_nulls()
    distinct = values.n_unique()
    if distinct == len(values) or (values.dtype.is_float() and (values != values.floor()).any()):
        return False
    words = _words(column.name)
    if _NAMES_PERSON.fullmatch(words):
        # "Number of customers" and "child number" are counts, and those start low and stay low.
        is_count = not words.endswith("id") and distinct < MIN_IDENTIFIERS
        return distinct > 1 and not is_count
    if distinct < MIN_IDENTIFIERS:
        return False
    codes = identifier_codes(column)
    if _MAY_NAME_PERSON.fullmatch(words):
        return words == "id" or not traits or any(_keeps(codes, trait) is not False for trait in traits)
    is_code = values.dtype == pl.String and bool(values.str.contains(_CODE).all())
    is_in_runs = values.dtype.is_numeric() and len(values.rle()) == distinct
    if not (_NAMES_SOMETHING.fullmatch(words) or is_code or is_in_runs):
        return False
    return any(_keeps(codes, trait) for trait in traits)


def _numbers_people(column: pl.Series, traits: list[_Trait]) -> bool:
    """Return whether a column that is named as no identifier acts as one, as `prof` or an incident's time may.

    Its few rows to a value share every trait, and neighbouring values do not, as they would if it were an age.
    """
    values = column.drop_nulls()
    is_text = values.dtype == pl.String
    is_time = values.dtype == pl.Datetime or (is_text and bool(values.str.contains(_TIMESTAMP).all()))
    if not (is_time or values.dtype.is_integer() or (is_text and values.str.contains(_SHORT_CODE).all())):
        return False
    distinct = values.n_unique()
    if distinct < MIN_IDENTIFIERS or not distinct < len(values) <= _MAX_ROWS_EACH * distinct:
        return False
    codes = identifier_codes(column.to_physical())
    # One incident may involve several people.
    tolerance = _INCIDENT_TOLERANCE if is_time else _TOLERANCE
    categories = [trait for trait in traits if trait.column.n_unique() <= _MAX_CATEGORIES]
    verdicts = {_keeps(codes, trait, tolerance, _MIN_MIXING) for trait in categories}
    return verdicts - {None} == {True}


def _has_fixed_traits(column: pl.Series, traits: list[_Trait], head: pl.DataFrame) -> bool:
    """Return whether a column of names or numbers, whatever it is called, keeps what only a person would keep.

    Rows with one first name share a sex too. So its rows must also share some number of many values, such as an
    age, in which neighbouring identifiers differ, as they would not if the column were a date of birth.
    """
    values = column.drop_nulls()
    is_name = values.dtype == pl.String and not values.str.contains(_DATE).any()
    if not (is_name or values.dtype.is_integer()) or _NAMES_PLACE.fullmatch(_words(column.name)):
        return False
    distinct = values.n_unique()
    if distinct < MIN_IDENTIFIERS or not _MIN_ROWS_EACH * distinct <= len(values) <= _MAX_ROWS_EACH * distinct:
        return False
    codes = identifier_codes(column)
    verdicts = {_keeps(codes, trait, min_mixing=_MIN_MIXING) for trait in traits}
    if verdicts - {None} != {True}:
        return False
    numbers = [other for other in head if other.dtype.is_numeric() and other.name != column.name]
    many_valued = [other for other in numbers if _MAX_CATEGORIES < other.n_unique() <= distinct / 2]
    return any(_keeps(codes, _Trait(other), min_mixing=_MIN_NUMBER_MIXING) for other in many_valued)


def _keeps(codes: Ints, trait: _Trait, tolerance: float = _TOLERANCE, min_mixing: float = 0) -> bool | None:
    """Return whether rows with one identifier share a trait, as a person's rows share a sex and a branch's do not.

    It is None where that cannot be told, because the repeats are few or nearly all rows share the trait anyway,
    or neighbouring identifiers differ in it under `min_mixing` of the time.
    """
    values = trait.codes
    rows = generator(0, "identifiers").permutation(np.flatnonzero((codes >= 0) & (values >= 0)))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    repeats = codes[rows][1:] == codes[rows][:-1]
    if not repeats.any():
        return None
    differing = float((values[rows][1:] != values[rows][:-1])[repeats].mean())
    # Against neighbouring identifiers, since a file that is sorted by the trait keeps it in every column's runs.
    by_chance = float((values[rows][1:] != values[rows][:-1])[~repeats].mean()) if (~repeats).any() else 0.0
    if by_chance * repeats.sum() < 10 or by_chance < min_mixing:
        return None
    return differing <= tolerance * by_chance
