"""Step 3's questions about groups: protected columns, their references, and one-hot sets."""

import re
from collections.abc import Sequence
from typing import Any

from fourfold.core.options import split
from fourfold.core.typed_cuts import remembering
from fourfold.errors import quote
from fourfold.report import numbers
from fourfold.web.pages import guesses
from fourfold.web.pages.form import Form, Guess, Option, as_number
from fourfold.web.pages.preview import Column, Glance

_MAX_SETS = 12
_LARGEST = Option("", "The largest group")
_OMITTED = "omitted"


def offer(columns: Sequence[Column]) -> list[Option]:
    return [Option(str(at), column.name) for at, column in enumerate(columns)]


def ask_groups(form: Form, glance: Glance, settings: dict[str, Any], taken: set[int], required: bool) -> None:
    """Adds to `settings`. `taken` are the columns that have another role."""
    settings |= {"protected": [], "reference": {}, "one_hot": {}}
    columns, in_sets = glance.columns, {name for _, own, _ in glance.sets for name in own}
    likely = guesses.protected_of(columns, {at for at, column in enumerate(columns) if column.name in in_sets})
    hint = "Each group is compared with a reference group. The model need not take these columns as inputs."
    form.section("groups", "Which groups should be treated alike?", hint)
    options = [Option("", "None"), *offer(columns)]
    for place in _places(form, "protected", len(likely)):
        form.line(name := f"protected-{place}")
        guess = likely[place] if place < len(likely) else None
        if not (chosen := form.choose(name, f"Protected column {place + 1}", options, guess=guess)):
            continue
        column = columns[int(chosen)]
        form.fields[-1].about = column.name
        if int(chosen) in taken or column.name in settings["protected"]:
            form.refuse(name, "This column is already in use above. Choose another, or None.")
        else:
            _ask_reference(form, column, chosen, settings)
    if flags := [at for at, column in enumerate(columns) if column.is_flag and at not in taken]:
        _ask_sets(form, glance, flags, settings)
    if required and not settings["protected"]:
        form.refuse("protected-0", "With no model, an audit compares groups. Choose a column, such as sex or age.")


def _places(form: Form, stem: str, guessed: int) -> range:
    """Those that are filled, and one more to fill."""
    filled = [
        place for place in range(_MAX_SETS) if any(form.given.get(f"{stem}-{place}", ["guess"] * (place < guessed)))
    ]
    return range(min(max(filled, default=-1) + 2, _MAX_SETS))


def _ask_reference(form: Form, column: Column, at: str, settings: dict[str, Any]) -> None:
    from fourfold.data.attributes import MAX_CODES, Bins

    name, groups = column.name, [Option(value, f"{value} ({numbers.rate(share)})") for value, share in column.values]
    settings["protected"].append(name)
    if column.span and column.distinct > 2:
        many = column.distinct > MAX_CODES
        hint = f"It runs from {column.span[0]:g} to {column.span[1]:g}. Left empty, "
        hint += "it is cut into quarters." if many else "each value is a group."
        typed = form.write(f"bins-{at}", f"Cut {name} at", hint, about=name)
        written = split(typed)
        low, high = column.span
        if re.search(r"\d,0\d", typed) or any(low <= one <= high for one in remembering([], typed).grouped.values()):
            form.refuse(f"bins-{at}", "Is that one number or several? Write 30000 for one, or 30, 500 for two.")
        cuts = sorted({cut for cut in map(as_number, written) if cut is not None})
        if None in map(as_number, written):
            form.refuse(f"bins-{at}", "Write numbers with commas between, such as 25, 45.")
        if cuts:
            settings["bins"][name] = cuts
        groups = [Option(each, each) for each in Bins(cuts, cut_goes_up=True).names] if cuts else groups * (not many)
    label = f"Reference group of {name}"
    if groups or column.numeric:
        reference = form.choose(f"reference-{at}", label, [_LARGEST, *groups], about=name)
    else:
        reference = form.write(f"reference-{at}", label, "Left empty, it is the largest group.", about=name)
    settings["reference"] |= {name: reference} if reference else {}


def _ask_sets(form: Form, glance: Glance, flags: list[int], settings: dict[str, Any]) -> None:
    from fourfold.data.one_hot import stands_for

    columns, found = glance.columns, glance.sets[: _MAX_SETS - 1]
    hint = "Where one attribute is spread over columns of 0 and 1, name it and tick its columns."
    begun = any(any(form.given.get(f"one_hot-{place}", [])) for place in range(_MAX_SETS))
    form.section("sets", "One-hot sets", hint, folded=not found and not begun)
    options = [Option(str(at), columns[at].name) for at in flags]
    for place in _places(form, "one_hot", len(found)):
        stem, own, whole = found[place] if place < len(found) else (None, [], False)
        guess: Guess | None = guesses.set_name(stem, own) if own else None
        seen = "Found because no row has a 1 in two of these columns." if own else ""
        form.line(ticks := f"one_hot-{place}", f"Set {place + 1}", seen)
        start = [option.value for option in options if option.label in own]
        if not (ticked := form.tick(ticks, "Its columns", options, start=start)):
            continue
        members = [columns[int(at)].name for at in ticked]
        form.fields[-1].about = members[0]
        form.line(f"{ticks}-about")
        name = form.write(f"{ticks}-name", "Name of the attribute", "Such as race.", guess, settings=["set"])
        if name in settings["one_hot"] or (name not in members and any(column.name == name for column in columns)):
            form.refuse(f"{ticks}-name", f"There is already a column or set called {quote(name)}. Choose another name.")
        hint, rest = "Such as the value that has no column of its own.", "" if whole else "none of these"
        omitted = form.write(f"{ticks}-rest", "Rows with no 1 are", hint, rest, settings=["set"])
        if any(column.name.casefold() == omitted.casefold() for column in columns):
            form.refuse(f"{ticks}-rest", "That is a column's name. Tick it above, or write another name here.")

        groups = {at: stands_for(name, member) for at, member in zip(ticked, members, strict=True)}
        groups |= {_OMITTED: omitted} if omitted else {}
        uses = [Option("largest", "Yes, with the largest"), *(Option(at, f"Yes, with {g}") for at, g in groups.items())]
        guessed = "largest" if not own or guesses.is_protected(guess.value if guess else "") else ""
        use = form.choose(
            f"{ticks}-reference",
            "Compare its groups?",
            [*uses, Option("", "No, it is not protected")],
            guess=Guess(guessed, "from its name") if own else guessed,
            settings=["reference"],
            about=name,
        )
        if not name:
            if use:
                form.refuse(f"{ticks}-name", "Name this set, or untick its columns.")
            continue
        settings["one_hot"][name] = members + [omitted] * bool(omitted)
        settings["protected"] += [name] * bool(use)
        settings["reference"] |= {name: groups[use]} if use in groups else {}
