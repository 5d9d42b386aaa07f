"""Telling from the values in the true masks and in the model's which classes there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fourfold.errors import InputError, listing
from fourfold.tasks.segmentation.overlap import Legend

_WHITE, _GREY = 255, 128


@dataclass
class Values:
    """What the true masks hold, besides 0 and the ignored values."""

    seen: set[int] = field(default_factory=set)
    counted: bool = True
    """Each mask holds 1 to n with no gap, as instances are numbered."""
    bordered: bool = False
    """A mask holds 255 beside another class."""

    def add(self, values: set[int]) -> None:
        self.seen |= values
        self.bordered |= _WHITE in values and len(values) > 1
        self.counted &= len(values) == max(values, default=0)

    @property
    def are_instances(self) -> bool:
        return self.counted and len(self.seen) > 1

    @property
    def are_greys(self) -> bool:
        """Black and white, with the soft edges that JPEG or resizing leaves."""
        return _WHITE in self.seen and len(self.seen) > 64 and max(self.seen) == _WHITE


def legend_of(
    true: Values, answered: set[int], known: int | None, ignored: Sequence[int], notes: list[str], warnings: list[str]
) -> Legend:
    """`known` is how many classes the model knows, if that shows; `answered`, its masks' highest values."""
    lone = known is None and (answered <= {0, 1} or answered <= {0, _WHITE})
    if true.bordered and not true.are_greys and (known or max(answered) + 1) <= _WHITE:
        raise InputError(
            "the masks hold 255 beside other classes, which usually marks pixels that are not to be counted; "
            "add --ignore-label 255, or number the classes as the model does"
        )
    # A model that gives class numbers may know a third class and never find it, which must not be hidden.
    if known == 2 or (lone and (true.seen <= {1, _WHITE} or true.counted or true.are_greys)):
        if true.are_greys:
            notes.append(f"The masks are shades of grey, so values of {_GREY} or more count as the foreground.")
        elif len(true.seen - {_WHITE}) > 1:
            said = f"The masks hold values up to {max(true.seen)} and the model"
            if known:
                notes.append(f"{said} knows two classes, so every value but 0 counts as the foreground.")
            else:
                warnings.append(
                    f"{said} gives only one, so they were read as instance numbers, and every value but 0 counts as "
                    "the foreground. If they are classes, name them all with --classes."
                )
        return Legend(ignored, _GREY if true.are_greys else 1)
    if known and (strangers := sorted(value for value in true.seen if value >= known)):
        raise InputError(
            f"the masks hold {listing(strangers, 5)}, but the model's classes are 0 to {known - 1}; "
            "number the classes as the model does, or leave values out with --ignore-label"
        )
    return Legend(ignored)


def name_classes(numbers: set[int], names: Sequence[str], renamed: Mapping[str, str]) -> dict[int, str]:
    own = {number: names[number] if number < len(names) else str(number) for number in sorted(numbers)}
    own = {number: renamed.get(name, renamed.get(str(number), name)) for number, name in own.items()}
    repeated = {name for name in own.values() if list(own.values()).count(name) > 1}
    return {number: f"{name} ({number})" if name in repeated else name for number, name in own.items()}
