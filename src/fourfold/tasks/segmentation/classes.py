"""Working out the classes from the values in the true and the predicted masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fourfold.errors import InputError, listing
from fourfold.tasks.segmentation.overlap import Legend

_WHITE = 255
_MID_GREY = 128


@dataclass
class MaskValues:
    """The values that the true masks hold, besides 0 and the ignored ones."""

    seen: set[int] = field(default_factory=set)
    consecutive: bool = True
    """Whether each mask holds 1 to n with no gap, as instances are numbered."""
    has_void_label: bool = False
    """Whether a mask holds 255 beside another class."""

    def add(self, values: set[int]) -> None:
        self.seen |= values
        self.has_void_label |= _WHITE in values and len(values) > 1
        self.consecutive &= len(values) == max(values, default=0)

    @property
    def are_instances(self) -> bool:
        return self.consecutive and len(self.seen) > 1

    @property
    def are_greys(self) -> bool:
        """Whether the masks are black and white, with the soft edges that JPEG or resizing leaves."""
        return _WHITE in self.seen and len(self.seen) > 64 and max(self.seen) == _WHITE


def legend_of(
    true: MaskValues,
    predicted: set[int],
    class_count: int | None,
    ignored: Sequence[int],
    notes: list[str],
    warnings: list[str],
) -> Legend:
    """Return how to read the masks, or raise InputError if their values do not fit the model's classes.

    `known` is the model's number of classes, if that shows. `answered` holds the highest value of each predicted mask.
    """
    predicts_one_class = class_count is None and (predicted <= {0, 1} or predicted <= {0, _WHITE})
    if true.has_void_label and not true.are_greys and (class_count or max(predicted) + 1) <= _WHITE:
        raise InputError(
            "the masks hold 255 beside other classes, which usually marks pixels that are not to be counted; "
            "add --ignore-label 255, or number the classes as the model does"
        )
    # A model that gives class numbers may know a third class and never find it, which must not be hidden.
    looks_binary = true.seen <= {1, _WHITE} or true.consecutive or true.are_greys
    if class_count == 2 or (predicts_one_class and looks_binary):
        if true.are_greys:
            notes.append(f"The masks are shades of grey, so values of {_MID_GREY} or more count as the foreground.")
        elif len(true.seen - {_WHITE}) > 1:
            opening = f"The masks hold values up to {max(true.seen)} and the model"
            if class_count:
                notes.append(f"{opening} knows two classes, so every value but 0 counts as the foreground.")
            else:
                warnings.append(
                    f"{opening} gives only one, so they were read as instance numbers, and every value but 0 counts as "
                    "the foreground. If they are classes, name them all with --classes."
                )
        return Legend(ignored, _MID_GREY if true.are_greys else 1)
    if class_count and (unknown := sorted(value for value in true.seen if value >= class_count)):
        raise InputError(
            f"the masks hold {listing(unknown, 5)}, but the model's classes are 0 to {class_count - 1}; "
            "number the classes as the model does, or leave values out with --ignore-label"
        )
    return Legend(ignored)


def name_classes(numbers: set[int], names: Sequence[str], renamed: Mapping[str, str]) -> dict[int, str]:
    """Return a distinct name for each class number."""
    by_number = {number: names[number] if number < len(names) else str(number) for number in sorted(numbers)}
    by_number = {number: renamed.get(name, renamed.get(str(number), name)) for number, name in by_number.items()}
    repeated = {name for name in by_number.values() if list(by_number.values()).count(name) > 1}
    return {number: f"{name} ({number})" if name in repeated else name for number, name in by_number.items()}
