"""Step 3's questions that settle a premise: repeated people, undisclosed groups and spellings."""

from collections.abc import Sequence
from typing import Any

from fourfold.core.options import split
from fourfold.web.pages.form import Form, Option
from fourfold.web.pages.groups import column_options
from fourfold.web.pages.preview import ColumnSummary


def ask_premises(form: Form, columns: Sequence[ColumnSummary], settings: dict[str, Any], taken: set[int]) -> None:
    """Add the answers to `settings`. `taken` are the columns that have another role."""
    hint = "You can leave these as they are. The results ask about any that could change the verdict."
    form.section("premises", "Does anything need explaining?", hint)
    unused_columns = [
        option
        for option in column_options(columns)
        if int(option.value) not in taken and option.label not in settings["protected"]
    ]
    options = [Option("", "Look for one"), Option("none", "None: every row is another person"), *unused_columns]
    hint = "Where people have several rows, such as a customer number."
    person = form.choose("person", "Column that identifies a person", options, hint)
    settings["person"] = columns[int(person)].name if person.isdigit() else person
    if settings["protected"]:
        hint = "With commas between. Usual ones, such as “Prefer not to say”, are known already."
        settings["unknown"] = split(form.write("unknown", "Words for an undisclosed group", hint))
    hint = "Such as W=White, Blk=Black. W=W keeps a value apart, and -999= counts it as missing."
    pairs = [pair.partition("=") for pair in split(form.write("merge", "Values to count as another", hint))]
    if not all(value.strip() and sign for value, sign, _ in pairs):
        form.refuse("merge", "Write each as the value, an equals sign and what it counts as, such as W=White.")
    settings["merge"] = {value.strip(): other.strip() for value, _, other in pairs}
