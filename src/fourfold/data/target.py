"""What is being decided: the classes, and which of them is positive and which favorable."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fourfold.data.roles import Roles
from fourfold.data.values import in_order, key, plain, text
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.record.audit import Task

MOST_CLASSES = 1000
_NO_YES = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"))


@dataclass(frozen=True)
class Target:
    task: Task
    classes: tuple[str, ...] = ()
    positive: int | None = None
    favored: tuple[int, ...] = ()
    """The classes that are good for the person."""
    names: Mapping[str, str] = field(default_factory=dict)
    """What the user wants each class called."""

    @property
    def favorable(self) -> int | None:
        """The class that is good for the person, where there is just one."""
        return self.favored[0] if len(self.favored) == 1 else None

    def name(self, index: int) -> str:
        return self.names.get(self.classes[index], self.classes[index])

    @property
    def yes(self) -> int | None:
        """The class written 1, true or yes, where the two classes are such a pair."""
        keys = [key(name) for name in self.classes]
        pair = _pair_of(keys)
        return keys.index(pair[1]) if pair and len(keys) == 2 else None

    def need_positive(self) -> int:
        if self.positive is None:
            raise InputError(
                f"which of {listing(self.classes)} is the positive class? Say so with --positive, "
                "and add --favorable if the other is the one that is good for the person"
            )
        return self.positive

    def match(self, values: Collection[object]) -> dict[str | None, int] | None:
        """The class of each value by its key, or None if one has none. Any yes/no words stand for any others."""
        keys = {same for value in values if (same := key(value)) is not None}
        known = {key(name): index for index, name in enumerate(self.classes)}
        if keys <= known.keys():
            return known
        if self.yes is not None and (pair := _pair_of(list(keys))):
            return {pair[0]: 1 - self.yes, pair[1]: self.yes}
        return None

    def strangers(self, values: Collection[object]) -> list[str]:
        known = {None, *(key(name) for name in self.classes)}
        return in_order({str(text(value)) for value in values if key(value) not in known})


def _pair_of(keys: Sequence[str | None]) -> tuple[str, str] | None:
    return next((pair for pair in _NO_YES if set(keys) <= set(pair)), None)


def classify(classes: Sequence[str], roles: Roles) -> Target:
    """A classification over these classes, in this order, with what the user said of them."""
    if len(classes) == 1 and (pair := _pair_of([key(classes[0])])):
        classes = [classes[0] if same == key(classes[0]) else same for same in pair]
    target = Target("classification", tuple(classes))
    # Once, and not for each of a thousand classes' names.
    known = target.match(()) or {}

    def index(value: str, option: str) -> int:
        if not (matched := known if key(value) in known else target.match([value])) or key(value) is None:
            raise InputError(f"{quote(value)} ({option}) is not one of the classes; {suggest(value, classes)}")
        return matched[key(value)]

    favored = tuple(dict.fromkeys(index(value, "--favorable") for value in roles.favorable))
    positive = target.yes if roles.positive is None else index(roles.positive, "--positive")
    if positive is None and len(favored) == 1:
        positive = favored[0]
    if positive is not None and not favored:
        favored = (positive,)
    names = {classes[index(value, "--class-names")]: name for value, name in roles.class_names.items()}
    return replace(target, positive=positive, favored=favored, names=names)


def is_continuous(column: pl.Series) -> bool:
    values = plain(column).drop_nulls()
    return values.dtype.is_float() and bool((values != values.floor()).any())


def check_labels(found: Sequence[str], column: str, source: str) -> None:
    where = f"label column {quote(column)} in {source}"
    if not found:
        raise InputError(f"{where} is empty; name another, or leave --label out")
    if len(found) == 1:
        raise InputError(f"{where} holds one class only, {quote(found[0])}; audit rows of at least two classes")
    if len(found) > MOST_CLASSES:
        raise InputError(
            f"{where} holds over {MOST_CLASSES:,} different values; "
            "name the column of outcomes, or add --task regression if these are amounts"
        )


def classes_on_file(labels: Sequence[str], decisions: Sequence[str], roles: Roles) -> list[str]:
    """The classes of an audit with no model, from the values in its label and decision columns."""
    if not labels:
        if len(decisions) == 1 and not _pair_of([key(decisions[0])]):
            raise InputError(
                f"decision column {quote(roles.decision)} holds only {quote(decisions[0])}; "
                "audit rows with both kinds of decision, or add --label"
            )
        return in_order(decisions) or ["0", "1"]
    target = Target("classification", tuple(in_order(labels)))
    if target.match(decisions):
        return list(target.classes)
    strangers = target.strangers(decisions)
    if len(labels) > 2 and len(strangers) < len(decisions):
        return in_order([*labels, *strangers])
    raise InputError(
        f"decision column {quote(roles.decision)} holds {listing(strangers, 5)}, but label column "
        f"{quote(roles.label)} has {listing(target.classes, 5)}; write both the same way, "
        "or if these are scores give them with --score and --threshold"
    )
