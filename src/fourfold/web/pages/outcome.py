"""Step 3's questions about an outcome of classes or amounts: the truth, and what each of its values means."""

from fourfold.core.modality import inferred_task
from fourfold.data.polarity import affirmative, good_of_two
from fourfold.data.target import Target
from fourfold.web.pages import guesses
from fourfold.web.pages.column_form import ColumnForm
from fourfold.web.pages.form import Option, Suggestion, named
from fourfold.web.pages.past import Past, ask_blank, ask_past
from fourfold.web.pages.preview import ColumnSummary

_CUT = "cut"
_MISSING = "(missing)"
_MAX_MATCHED = 8


def ask_outcome(ask: ColumnForm) -> None:
    form = ask.form
    form.section("outcome", "What is being decided?")
    likely = guesses.past_roles(ask.free)
    guess = guesses.truth_of(ask.free) if ask.has_model else likely.label
    meaning = "What really happened" if ask.has_model else "What came true later, and not what was decided"
    hint = f"{meaning}. Without it, errors cannot be measured."
    label = ask.setting("label", "True outcome", hint, guess)
    kind = _ask_kind(ask, label)
    is_amount = kind == inferred_task("continuous").name
    past = Past() if ask.has_model else ask_past(ask, likely, is_amount)
    if is_amount and past.decision:
        ask_blank(ask, past.decision, [])
    if is_amount or "stages" in ask.settings:
        return

    column = label or past.decision or past.score
    is_ordered = kind == _CUT or (column is not None and column is past.score)
    if is_ordered:
        is_reversed = column is past.score and ask.settings.get("score_order") == "lower"
        sides = ("higher", "lower") if is_reversed else ("lower", "higher")
        options = [Option(str(number), f"The {side} values") for number, side in enumerate(sides)]
    elif label and past.decision:
        options = _match_values(ask, label, past.decision)
    else:
        options = [Option(value, value) for value in sorted(column.classes if column else [])]
    if decided := past.decision or past.score:
        blank = ask_blank(ask, decided, options)
        if len(options) == 1 and blank not in ("", "skip", options[0].value):
            options.append(Option(blank, blank))
    if column and len(options) > 1:
        _ask_meanings(ask, column, options, is_ordered, column is not label or guesses.holds_decisions(column))
    if ask.has_model and not label:
        form.line("classes")
        hint = "As the model writes it. It is needed unless the model answers 0 and 1, or yes and no."
        ask.settings["positive"] = form.write("positive", "Positive value", hint)
        hint = "The one that is good for the person, or several with commas between."
        ask.settings["favorable"] = form.write("favorable", "Favorable value", hint)
    if ask.has_model and (len(options) == 2 or not label):
        form.line("threshold")
        hint = "On the probability of the positive value. Leave it empty to use the model's own decisions."
        ask.settings["threshold"] = form.number("threshold", "Threshold (optional)", hint)


def _ask_kind(ask: ColumnForm, label: ColumnSummary | None) -> str:
    """Return the task that the true outcome calls for, or `_CUT`. It is asked only of a column of several numbers."""
    of_classes = inferred_task("classes").name
    of_amounts = inferred_task("continuous").name
    if not (label and label.numeric and label.distinct > 2):
        return of_classes
    kinds = [
        Option(of_classes, "A class, such as yes or no"),
        Option(of_amounts, "An amount, such as a price"),
        Option(_CUT, "A number to cut into two classes"),
    ]
    guess = Suggestion(of_classes if label.whole and label.distinct <= 20 else of_amounts, "from its values")
    kind = ask.form.choose(named("task", label.name), "Kind of outcome", kinds, guess=guess)
    ask.settings["task"] = of_classes if kind == _CUT else kind
    if kind == _CUT:
        name = named("cut", label.name)
        cut = ask.form.number(name, "Cut at", "This value and those above it are the positive class.", None, ["bins"])
        if cut is None:
            ask.form.refuse(name, "Say where to cut the outcome.")
        ask.settings["bins"][label.name] = [cut]
    return kind


def _match_values(ask: ColumnForm, label: ColumnSummary, decision: ColumnSummary) -> list[Option]:
    """Return the classes. Where truth and decisions are written differently, ask which values go together."""
    classes = [Option(value, value) for value in sorted(label.classes)]
    if not (label.classes and decision.classes) or Target(tuple(label.classes)).match(decision.classes):
        return classes
    # A merged value is merged in every column, so 0 and 1, which a protected column may hold too, stay as they are.
    kept, merged = (decision, label) if decision.is_flag and decision.distinct == 2 else (label, decision)
    unmatched = Target(tuple(kept.classes)).unmatched(merged.classes)
    if len(unmatched) > _MAX_MATCHED or len(unmatched) < len(merged.classes):
        return classes

    ask.form.line("matched", "The two columns use different words", "Say which values go together.")
    offered = [Option(value, f"{kept.name} = {value}") for value in sorted(kept.classes)]
    offered = [Option("", "Choose a value"), *offered, Option(_MISSING, "Neither: leave it out")]
    good_kept = good_value(kept.name, kept.classes)
    good_merged = good_value(merged.name, merged.classes)
    for value in unmatched:
        guess = None
        if good_kept and good_merged:
            alike = next(other for other in kept.classes if (other == good_kept) == (value == good_merged))
            guess = Suggestion(alike, f"because both are {'good' if value == good_merged else 'bad'} for the person")
        name = named("match", kept.name, value)
        if meaning := ask.form.choose(name, f"“{value}” in {merged.name} goes with", offered, guess=guess):
            ask.settings["merge"][value] = "" if meaning == _MISSING else meaning
        else:
            ask.form.refuse(name, f"Choose the value of {kept.name} that “{value}” goes with.")
    ask.form.line("blank")
    words = {
        value: ", ".join(old for old, new in ask.settings["merge"].items() if new == value) for value in kept.classes
    }
    return [Option(value, f"{value} ({words[value]})" if words[value] else value) for value in sorted(words)]


def good_value(column: str, classes: list[str]) -> str | None:
    """Return which of a column's two values the audit will read as good for the person, where the words say."""
    index = good_of_two(column, classes)
    return None if index is None else classes[index]


def _ask_meanings(
    ask: ColumnForm, column: ColumnSummary, options: list[Option], is_ordered: bool, is_decided: bool
) -> None:
    """Ask which class is positive, which is good for the person, and what the report should call each."""
    form = ask.form
    favorable_name = named("favorable", column.name)
    form.line("classes")
    if len(options) > 2:
        hint = "Those that are good for the person, if any are."
        ask.settings["favorable"] = form.tick(favorable_name, "Favorable values", options, hint)
        return
    classes = [option.value for option in options]
    good = None if is_ordered else good_value(column.name, classes)
    yes = affirmative(classes)
    ask.settings["positive"] = "1"
    if not is_ordered:
        guess = None if yes is None else Suggestion(classes[yes], "because it means yes")
        if not guess and good and is_decided:
            guess = Suggestion(good, "because it is what people apply for")
        name = named("positive", column.name)
        hint = "What the model looks for." if ask.has_model else "The one that the rates count."
        ask.settings["positive"] = form.choose(
            name, "Positive value", [Option("", "Choose a value"), *options], hint, guess
        )
        if not ask.settings["positive"]:
            form.refuse(name, "Choose the value that counts as positive.")

    # A guess is never sent as the user's word. The audit reads the names itself, and asks where that could mislead.
    is_readable = yes is not None or good is not None
    guess = Suggestion("", f"that “{good}” is the good one: check this") if good else None
    offered = [Option("", "Work it out from the names" if is_readable else "Choose a value"), *options]
    hint = "The one that is good for the person, such as a loan granted or no arrest."
    if favorable := form.choose(favorable_name, "Favorable value", offered, hint, guess):
        ask.settings["favorable"] = [favorable]
    elif not is_readable:
        form.refuse(favorable_name, "Choose the value that is good for the person.")
    # A word such as Hired needs no other name, and a number does.
    if not is_ordered and yes is not None:
        form.line("names")
        names = {
            value: form.write(named("class_names", column.name, value), f"Call “{value}” in the report (optional)")
            for value in classes
        }
        ask.settings["class_names"] = {value: name for value, name in names.items() if name}
