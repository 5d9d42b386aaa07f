"""Step 3's questions about groups: protected columns, their references, and one-hot sets."""

import re

from fourfold.core.options import split
from fourfold.core.typed_cuts import remembering
from fourfold.data.attributes import MAX_CODES, Bins
from fourfold.data.one_hot import stands_for
from fourfold.errors import quote
from fourfold.report import numbers
from fourfold.web.pages import guesses
from fourfold.web.pages.column_form import MAX_SLOTS, ColumnForm, slots
from fourfold.web.pages.form import Option, Suggestion, as_number, named
from fourfold.web.pages.preview import ColumnSummary

_LARGEST = Option("", "The largest group")
_OMITTED = "(omitted)"


def ask_groups(ask: ColumnForm) -> None:
    """Ask for the protected columns, each with its bins and its reference group."""
    form = ask.form
    ask.settings |= {"protected": [], "reference": {}}
    in_sets = {name for _, members, _ in ask.preview.sets for name in members}
    likely = guesses.protected_of([column for column in ask.free if column.name not in in_sets])
    hint = "Each group is compared with a reference group. The model need not take these columns as inputs."
    form.section("groups", "Which groups should be treated alike?", hint)
    for slot in slots(form, "protected", len(likely)):
        name = f"protected-{slot}"
        form.line(name)
        column = ask.role(name, f"Protected column {slot + 1}", guess=likely[slot] if slot < len(likely) else None)
        if column and not form.last.error:
            form.last.about = column.name
            _ask_reference(ask, column)


def _ask_reference(ask: ColumnForm, column: ColumnSummary) -> None:
    form = ask.form
    settings = ask.settings
    name = column.name
    groups = [Option(value, f"{value} ({numbers.rate(share)})") for value, share in column.values]
    settings["protected"].append(name)
    if column.span and column.distinct > 2:
        has_many_values = column.distinct > MAX_CODES
        hint = f"It runs from {column.span[0]:g} to {column.span[1]:g}. Left empty, "
        hint += "it is cut into quarters." if has_many_values else "each value is a group."
        typed = form.write(named("bins", name), f"Cut {name} at", hint, about=name)
        parts = split(typed)
        low, high = column.span
        as_one_number = remembering([], typed).grouped.values()
        if re.search(r"\d,0\d", typed) or any(low <= number <= high for number in as_one_number):
            form.refuse(named("bins", name), "Is that one number or several? Write 30000 for one, or 30, 500 for two.")
        cuts = sorted({cut for cut in map(as_number, parts) if cut is not None})
        if None in map(as_number, parts):
            form.refuse(named("bins", name), "Write numbers with commas between, such as 25, 45.")
        if cuts:
            settings["bins"][name] = cuts
            groups = [Option(group, group) for group in Bins(cuts, cut_goes_up=True).names]
        elif has_many_values:
            groups = []
    label = f"Reference group of {name}"
    if groups or column.numeric:
        reference = form.choose(named("reference", name), label, [_LARGEST, *groups], about=name)
    else:
        reference = form.write(named("reference", name), label, "Left empty, it is the largest group.", about=name)
    if reference:
        settings["reference"][name] = reference


def ask_sets(ask: ColumnForm) -> None:
    """Ask which 0/1 columns form one-hot sets, and which of the sets are protected."""
    form = ask.form
    settings = ask.settings
    settings["one_hot"] = {}
    columns = ask.preview.columns
    flags = [
        column for column in columns if column.is_flag and (column in ask.free or column.name in settings["protected"])
    ]
    if not flags:
        return
    detected = ask.preview.sets[: MAX_SLOTS - 1]
    hint = "Where one attribute is spread over columns of 0 and 1, name it and tick its columns."
    form.section("sets", "One-hot sets", hint, folded=True)
    for slot in slots(form, "one_hot", len(detected)):
        stem, detected_members, is_complete = detected[slot] if slot < len(detected) else (None, [], False)
        guess: Suggestion | None = guesses.set_name(stem, detected_members) if detected_members else None
        reason = "Found because no row has a 1 in two of these columns." if detected_members else ""
        field_name = f"one_hot-{slot}"
        form.line(field_name, f"Set {slot + 1}", reason)
        if not (members := ask.several(field_name, "Its columns", flags, start=detected_members)):
            continue
        form.last.about = members[0]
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

        groups = {member: stands_for(name, member) for member in members}
        if omitted:
            groups[_OMITTED] = omitted
        references = [Option("(largest)", "Yes, with the largest")]
        references += [Option(value, f"Yes, with {group}") for value, group in groups.items()]
        guessed = "(largest)" if not detected_members or guesses.is_protected(guess.value if guess else "") else ""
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
            ask.roles |= dict.fromkeys(members, "One-hot sets")
        if reference in groups:
            settings["reference"][name] = groups[reference]
