"""Step 3's questions about groups: protected columns, their references, and one-hot sets."""

import re
from collections.abc import Sequence
from typing import Any

from fourfold.core.options import split
from fourfold.core.typed_cuts import remembering
from fourfold.errors import quote
from fourfold.report import numbers
from fourfold.web.pages import guesses
from fourfold.web.pages.form import Form, Option, Suggestion, as_number
from fourfold.web.pages.preview import ColumnSummary, Preview

_MAX_SETS = 12
_LARGEST = Option("", "The largest group")
_OMITTED = "omitted"


def column_options(columns: Sequence[ColumnSummary]) -> list[Option]:
    """Return an option for each column, whose value is the column's index."""
    return [Option(str(index), column.name) for index, column in enumerate(columns)]


def ask_groups(form: Form, preview: Preview, settings: dict[str, Any], taken: set[int], required: bool) -> None:
    """Ask about the groups, and add the answers to `settings`. `taken` are the columns that have another role."""
    settings |= {"protected": [], "reference": {}, "one_hot": {}}
    columns = preview.columns
    in_sets = {name for _, members, _ in preview.sets for name in members}
    likely = guesses.protected_of(columns, {index for index, column in enumerate(columns) if column.name in in_sets})
    hint = "Each group is compared with a reference group. The model need not take these columns as inputs."
    form.section("groups", "Which groups should be treated alike?", hint)
    options = [Option("", "None"), *column_options(columns)]
    for slot in _slots(form, "protected", len(likely)):
        name = f"protected-{slot}"
        form.line(name)
        guess = likely[slot] if slot < len(likely) else None
        if not (chosen := form.choose(name, f"Protected column {slot + 1}", options, guess=guess)):
            continue
        column = columns[int(chosen)]
        form.fields[-1].about = column.name
        if int(chosen) in taken or column.name in settings["protected"]:
            form.refuse(name, "This column is already in use above. Choose another, or None.")
        else:
            _ask_reference(form, column, chosen, settings)
    if binary_columns := [index for index, column in enumerate(columns) if column.is_flag and index not in taken]:
        _ask_sets(form, preview, binary_columns, settings)
    if required and not settings["protected"]:
        form.refuse("protected-0", "With no model, an audit compares groups. Choose a column, such as sex or age.")


def _slots(form: Form, stem: str, guessed: int) -> range:
    """Return the numbers of the repeated fields to show: those that are filled in, and one more."""

    def is_filled(slot: int) -> bool:
        values = form.given.get(f"{stem}-{slot}")
        return slot < guessed if values is None else any(values)

    filled = [slot for slot in range(_MAX_SETS) if is_filled(slot)]
    return range(min(max(filled, default=-1) + 2, _MAX_SETS))


def _ask_reference(form: Form, column: ColumnSummary, index: str, settings: dict[str, Any]) -> None:
    """Ask for the bins and the reference group of one protected column, and add them to `settings`."""
    from fourfold.data.attributes import MAX_CODES, Bins

    name = column.name
    groups = [Option(value, f"{value} ({numbers.rate(share)})") for value, share in column.values]
    settings["protected"].append(name)
    if column.span and column.distinct > 2:
        has_many_values = column.distinct > MAX_CODES
        hint = f"It runs from {column.span[0]:g} to {column.span[1]:g}. Left empty, "
        hint += "it is cut into quarters." if has_many_values else "each value is a group."
        typed = form.write(f"bins-{index}", f"Cut {name} at", hint, about=name)
        parts = split(typed)
        low, high = column.span
        as_one_number = remembering([], typed).grouped.values()
        if re.search(r"\d,0\d", typed) or any(low <= number <= high for number in as_one_number):
            form.refuse(f"bins-{index}", "Is that one number or several? Write 30000 for one, or 30, 500 for two.")
        cuts = sorted({cut for cut in map(as_number, parts) if cut is not None})
        if None in map(as_number, parts):
            form.refuse(f"bins-{index}", "Write numbers with commas between, such as 25, 45.")
        if cuts:
            settings["bins"][name] = cuts
            groups = [Option(group, group) for group in Bins(cuts, cut_goes_up=True).names]
        elif has_many_values:
            groups = []
    label = f"Reference group of {name}"
    if groups or column.numeric:
        reference = form.choose(f"reference-{index}", label, [_LARGEST, *groups], about=name)
    else:
        reference = form.write(f"reference-{index}", label, "Left empty, it is the largest group.", about=name)
    if reference:
        settings["reference"][name] = reference


def _ask_sets(form: Form, preview: Preview, binary_columns: list[int], settings: dict[str, Any]) -> None:
    """Ask which 0/1 columns form one-hot sets, and add the sets to `settings`."""
    from fourfold.data.one_hot import stands_for

    columns = preview.columns
    detected = preview.sets[: _MAX_SETS - 1]
    hint = "Where one attribute is spread over columns of 0 and 1, name it and tick its columns."
    any_ticked = any(any(form.given.get(f"one_hot-{slot}", [])) for slot in range(_MAX_SETS))
    form.section("sets", "One-hot sets", hint, folded=not detected and not any_ticked)
    options = [Option(str(index), columns[index].name) for index in binary_columns]
    for slot in _slots(form, "one_hot", len(detected)):
        stem, detected_members, is_complete = detected[slot] if slot < len(detected) else (None, [], False)
        guess: Suggestion | None = guesses.set_name(stem, detected_members) if detected_members else None
        reason = "Found because no row has a 1 in two of these columns." if detected_members else ""
        field_name = f"one_hot-{slot}"
        form.line(field_name, f"Set {slot + 1}", reason)
        start = [option.value for option in options if option.label in detected_members]
        if not (ticked := form.tick(field_name, "Its columns", options, start=start)):
            continue
        members = [columns[int(index)].name for index in ticked]
        form.fields[-1].about = members[0]
        form.line(f"{field_name}-about")
        name = form.write(f"{field_name}-name", "Name of the attribute", "Such as race.", guess, settings=["set"])
        if name in settings["one_hot"] or (name not in members and any(column.name == name for column in columns)):
            form.refuse(
                f"{field_name}-name", f"There is already a column or set called {quote(name)}. Choose another name."
            )
        hint = "Such as the value that has no column of its own."
        default_omitted = "" if is_complete else "none of these"
        omitted = form.write(f"{field_name}-rest", "Rows with no 1 are", hint, default_omitted, settings=["set"])
        if any(column.name.casefold() == omitted.casefold() for column in columns):
            form.refuse(f"{field_name}-rest", "That is a column's name. Tick it above, or write another name here.")

        groups = {index: stands_for(name, member) for index, member in zip(ticked, members, strict=True)}
        if omitted:
            groups[_OMITTED] = omitted
        references = [Option("largest", "Yes, with the largest")]
        references += [Option(value, f"Yes, with {group}") for value, group in groups.items()]
        guessed = "largest" if not detected_members or guesses.is_protected(guess.value if guess else "") else ""
        reference = form.choose(
            f"{field_name}-reference",
            "Compare its groups?",
            [*references, Option("", "No, it is not protected")],
            guess=Suggestion(guessed, "from its name") if detected_members else guessed,
            settings=["reference"],
            about=name,
        )
        if not name:
            if reference:
                form.refuse(f"{field_name}-name", "Name this set, or untick its columns.")
            continue
        settings["one_hot"][name] = [*members, omitted] if omitted else members
        if reference:
            settings["protected"].append(name)
        if reference in groups:
            settings["reference"][name] = groups[reference]
