"""Step 3's questions that settle a premise: repeated people, undisclosed groups and spellings."""

from fourfold.core.options import split
from fourfold.web.pages.column_form import ColumnForm
from fourfold.web.pages.form import Option, Suggestion

_PEOPLE = [Option("", "Look for one"), Option("none", "None: every row is another person")]


def ask_premises(ask: ColumnForm) -> None:
    form = ask.form
    hint = "You can leave these as they are. The results ask about any that could change the verdict."
    form.section("premises", "Repeated people, spellings and undisclosed groups", hint, folded=True)
    # A guess is never sent as the user's word, so the choice stays with the audit.
    repeating = next((column.name for column in ask.free if column.repeats), None)
    doubt = Suggestion("", f"that “{repeating}” marks several rows as one person's: say if so") if repeating else None
    hint = "Where people have several rows, such as a customer number."
    ask.settings["person"] = ask.column("person", "Column that identifies a person", hint, doubt, others=_PEOPLE)
    if ask.settings["protected"]:
        hint = "With commas between. Usual ones, such as “Prefer not to say”, are known already."
        ask.settings["unknown"] = split(form.write("unknown", "Words for an undisclosed group", hint))
    hint = "Such as W=White, Blk=Black. W=W keeps a value apart, and -999= counts it as missing."
    pairs = [pair.partition("=") for pair in split(form.write("merge", "Values to count as another", hint))]
    if not all(value.strip() and sign for value, sign, _ in pairs):
        form.refuse("merge", "Write each as the value, an equals sign and what it counts as, such as W=White.")
    ask.settings["merge"] |= {value.strip(): other.strip() for value, _, other in pairs}
