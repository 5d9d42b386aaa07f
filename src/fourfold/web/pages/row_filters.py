"""The form above the list of rows, and the rows that its answers choose."""

from typing import NamedTuple

import numpy as np

from fourfold.record.names import class_name
from fourfold.stats.arrays import Ints, Mask
from fourfold.web.pages.form import Form, Option
from fourfold.web.rows.listing import Listing, SortKey, mid_ranks

_MAX_CLASSES = 20
_MAX_GROUPS = 200


class _Filter(NamedTuple):
    label: str
    keeps: Mask


def choose_rows(form: Form, listing: Listing) -> Ints:
    """Ask how to filter and sort, and return the indices of the chosen rows in their order.

    A group or a class goes by its index, so that no address holds a person's data.
    """
    form.section("filters", "")
    questions = {
        **{f"in{place}": (column, _groups(listing, column)) for place, column in enumerate(listing.groups)},
        "error": ("Error", _errors(listing)),
        "risk": ("Risk", _risks(listing)),
        "flag": ("Singled out by", [_Filter(*flag) for flag in listing.flags.items()]),
    }
    is_chosen = np.ones(len(listing), bool)
    for name, (label, filters) in questions.items():
        options = [Option(str(index), f"{each.label} ({each.keeps.sum():,})") for index, each in enumerate(filters)]
        if options and (answer := form.choose(name, label, [Option("", "Any"), *options])):
            is_chosen &= filters[int(answer)].keeps
    order = _ask_order(form, listing)
    return order[is_chosen[order]]


def _groups(listing: Listing, column: str) -> list[_Filter]:
    names = listing.group_names[column][:_MAX_GROUPS]
    return [_Filter(name, listing.groups[column] == code) for code, name in enumerate(names)]


def _errors(listing: Listing) -> list[_Filter]:
    if not listing.has_errors:
        return []
    if listing.outcome.kind == "continuous":
        return [
            _Filter("The largest tenth", mid_ranks(listing.errors) >= 0.9),
            _Filter("Predicted too high", listing.decided > listing.truth),
            _Filter("Predicted too low", listing.decided < listing.truth),
        ]
    filters = [_Filter("Wrong", listing.is_wrong), _Filter("Right", ~listing.is_wrong & ~np.isnan(listing.errors))]
    if listing.outcome.has_classes and len(listing.outcome.classes) <= _MAX_CLASSES:
        filters += [
            _Filter(
                f"Wrongly given “{class_name(listing.outcome, value)}”", listing.is_wrong & (listing.decided == code)
            )
            for code, value in enumerate(listing.outcome.classes)
        ]
    return filters


def _risks(listing: Listing) -> list[_Filter]:
    ranks = listing.risk_ranks
    filters = [
        _Filter("The highest tenth", ranks >= 0.9),
        _Filter("The highest quarter", ranks >= 0.75),
        _Filter("The middle half", (ranks > 0.25) & (ranks < 0.75)),
        _Filter("The lowest quarter", ranks <= 0.25),
    ]
    return filters if listing.risk else []


def _ask_order(form: Form, listing: Listing) -> Ints:
    labels: dict[SortKey, str] = {}
    if listing.has_errors:
        labels |= {"error": "Worst mistakes first"}
    if listing.risk:
        labels |= {"risk": "Highest risk first", "safety": "Lowest risk first"}
    if listing.has_decisions:
        labels |= {"decision": listing.decision_title}
    labels |= {"row": "Row number"}
    columns = {f"in{place}": column for place, column in enumerate(listing.groups)}
    options = [Option(*pair) for pair in (*labels.items(), *columns.items())]
    answer = form.choose("sort", "Sort by", options, guess=listing.first_key)
    if answer not in columns:
        return listing.order(next(key for key in labels if key == answer))
    order = listing.order(listing.first_key)
    return order[np.argsort(listing.groups[columns[answer]][order], kind="stable")]
