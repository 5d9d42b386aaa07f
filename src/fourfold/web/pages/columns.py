"""Step 3: which column is what."""

from typing import Any

from fourfold.core.modality import Modality, inferred_task
from fourfold.core.options import CLASSES_FIELD, MODEL_PANEL, FormField, split
from fourfold.core.settings import flag_of, option_fields
from fourfold.web.pages import guesses
from fourfold.web.pages.form import Form, Option, Suggestion
from fourfold.web.pages.groups import ask_groups, column_options
from fourfold.web.pages.premises import ask_premises
from fourfold.web.pages.preview import ColumnSummary, Preview
from fourfold.web.pages.row_kinds import as_option, form_fields, guess_columns, likeliest, row_kinds

Settings = dict[str, Any]
_SOURCES = [
    Option("decision", "Decisions", "Such as approved or refused"),
    Option("score", "Scores", "With a threshold to cut them at"),
    Option("", "Neither", "Audit the data alone"),
]
_OUTPUTS = [
    Option("", "Detect it"),
    Option("label", "Labels"),
    Option("probability", "Probabilities"),
    Option("logit", "Logits"),
    Option("value", "Amounts"),
]
_ORDERS = [
    Option("", "Higher, unless ranks"),
    Option("higher", "The higher ones"),
    Option("lower", "The lower ones, as with ranks"),
]
_BLANKS = [Option("", "Not known"), Option("skip", "It was never decided")]
_YES = ({"0", "1"}, "1"), ({"-1", "1"}, "1"), ({"false", "true"}, "true"), ({"no", "yes"}, "yes")


def ask_columns(form: Form, glance: Preview, has_model: bool) -> tuple[Settings, Modality]:
    """Return the settings that the answers so far give, and the modality that was chosen."""
    asker = _Asker(form, glance, has_model)
    modality = asker.inputs()
    if modality.task is None:
        asker.outcome()
    names_inputs = any(field.required for field in form_fields(modality).values())
    ask_groups(form, glance, asker.settings, asker.taken, required=not names_inputs and not has_model)
    ask_premises(form, glance.columns, asker.settings, asker.taken)
    asker.more(modality)
    return {name: value for name, value in asker.settings.items() if value not in (None, "", [], {})}, modality


class _Asker:
    def __init__(self, form: Form, glance: Preview, has_model: bool) -> None:
        self.form = form
        self.columns = glance.columns
        self.has_model = has_model
        self.settings: Settings = {"bins": {}}
        self.taken: set[int] = set()

    def column(
        self, role: str, label: str, hint: str, guess: Suggestion | None = None, needed: bool = False
    ) -> ColumnSummary | None:
        options = [Option("", "Choose a column" if needed else "None"), *column_options(self.columns)]
        if not (chosen := self.form.choose(role, label, options, hint, guess)):
            if needed:
                self.form.refuse(role, "Choose a column.")
            return None
        if int(chosen) in self.taken:
            self.form.refuse(role, "This column has another role already. Give it one of them.")
        self.taken.add(int(chosen))
        self.settings[role] = self.columns[int(chosen)].name
        return self.columns[int(chosen)]

    def inputs(self) -> Modality:
        """Ask what a row is, and which columns hold the inputs and the truth of that."""
        form = self.form
        offered = row_kinds(self.has_model)
        form.section("inputs", "What is in a row?")
        guess = Suggestion(likeliest(offered, self.columns), "from what the columns hold")
        options = [as_option(modality) for modality in offered.values()]
        modality = offered[form.choose("kind", "Each row is", options, guess=guess, style="cards")]
        form.line("media")
        guessed = guess_columns(modality, self.columns)
        for name, field in form_fields(modality).items():
            if field.column:
                self.column(name, field.label, field.hint, guessed[name], needed=field.required)
            elif field.required:
                self._write(name, field)
        if modality.task:
            self.settings["task"] = modality.task.name
        return modality

    def _write(self, name: str, field: FormField) -> None:
        written = self.form.write(name, field.label, field.hint)
        if field.required and not written:
            self.form.refuse(name, "This is needed.")
        flag = flag_of(option_fields()[name])
        self.settings[name] = split(written) if flag and flag.takes == "list" else written

    def outcome(self) -> None:
        form = self.form
        columns = self.columns
        settings = self.settings
        form.section("outcome", "What is being decided?")
        likely = guesses.label_of(columns)
        hint = "What really happened. Without it, errors cannot be measured."
        label = self.column("label", "True outcome", hint, likely)
        of_classes = inferred_task("classes").name
        of_amounts = inferred_task("continuous").name
        task = of_classes
        if label and label.numeric and label.distinct > 2:
            kinds = [
                Option(of_classes, "A class, such as yes or no"),
                Option(of_amounts, "An amount, such as a price"),
                Option("cut", "A number to cut into two classes"),
            ]
            guess = Suggestion(of_classes if label.whole and label.distinct <= 20 else of_amounts, "from its values")
            task = form.choose(f"task-{columns.index(label)}", "Kind of outcome", kinds, guess=guess)
            settings["task"] = of_classes if task == "cut" else task
        classes = [value for value, _ in label.values] if label else []
        if label and task == "cut":
            cut = form.number(
                "cut", "Cut at", "This value and those above it are the positive class.", settings=["bins"]
            )
            if cut is None:
                form.refuse("cut", "Say where to cut the outcome.")
            settings["bins"][label.name] = [cut]
            classes = ["0", "1"]

        decision = score = None
        if not self.has_model:
            decision, score = self._past(likely, task == of_amounts)
        if task == of_amounts:
            if decision:
                self._blank(decision, [])
            return
        named = label or decision or score
        classes = (
            classes if label else [value for value, _ in decision.values] if decision else ["0", "1"] * bool(score)
        )
        words = {"0": "The lower values", "1": "The higher values"} if task == "cut" or named is score else {}
        if named is score and settings.get("score_order") == "lower":
            words = {"0": "The higher values", "1": "The lower values"}
        options = [Option(value, words.get(value, value)) for value in sorted(classes)]
        if decision:
            blank = self._blank(decision, [Option(value, value) for value, _ in decision.values])
            if len(options) == 1 and blank not in ("", "skip", *classes):
                options.append(Option(blank, blank))
        elif score:
            self._blank(score, options)
        if named and len(options) > 1:
            self._classes(named, options, bool(words))
        if self.has_model and not label:
            form.line("classes")
            hint = "As the model writes it. It is needed unless the model answers 0 and 1, or yes and no."
            settings["positive"] = form.write("positive", "Positive value", hint)
            hint = "The one that is good for the person, or several with commas between."
            settings["favorable"] = form.write("favorable", "Favorable value", hint)
        if self.has_model and len(classes) == 2:
            hint = "On the probability of the positive value. Leave it empty to use the model's own decisions."
            settings["threshold"] = form.number("threshold-model", "Threshold (optional)", hint)

    def _past(self, label: Suggestion | None, is_amount: bool) -> tuple[ColumnSummary | None, ColumnSummary | None]:
        form = self.form
        decided = guesses.decision_of(self.columns, label)
        scored = guesses.score_of(self.columns)
        form.line("source")
        if is_amount:
            return self.column("decision", "Predictions", "The amounts that were predicted.", decided or scored), None
        guess = Suggestion("decision" if decided else "score", "from the columns' names") if decided or scored else None
        source = form.choose("source", "With no model, the file holds", _SOURCES, guess=guess, style="cards")
        form.fields[-1].settings = {"source", "decision", "score"} - {source}
        form.line("past")
        if source == "decision":
            return self.column("decision", "Decision", "What was decided about each row.", decided, needed=True), None
        score = self.column("score", "Score", "What each row was given.", scored, needed=True) if source else None
        if score and score.sign:
            self.settings["score_order"] = form.choose("score_order", "Positive scores are", _ORDERS)
            name = f"threshold-{self.columns.index(score)}"
            hint = f"Write it as the scores are, with its {score.sign}."
            self.settings["threshold"] = form.write(name, "Threshold", hint, settings=["threshold"])
            if not self.settings["threshold"]:
                form.refuse(name, "Say which scores count as positive.")
        elif score and not score.span:
            form.refuse("score", "This column does not hold numbers. Choose another, or choose Decisions above.")
        elif score and score.span:
            low, high = score.span
            order = self.settings["score_order"] = form.choose("score_order", "Positive scores are", _ORDERS)
            side = "at most" if order == "lower" else "at least"
            halfway = (
                Suggestion("0.5", "because the scores look like probabilities") if low >= 0 and high <= 1 else None
            )
            name = f"threshold-{self.columns.index(score)}"
            hint = f"Scores run from {low:g} to {high:g}."
            threshold = form.number(name, "Threshold", f"A score of {side} this is positive. {hint}", halfway)
            if threshold is None:
                form.refuse(name, f"Say which scores count as positive: a number from {low:g} to {high:g}.")
            self.settings["threshold"] = threshold
        return None, score

    def _blank(self, column: ColumnSummary, decisions: list[Option]) -> str:
        """Ask what a blank in the column of decisions or scores stands for."""
        name = f"blank_decision-{self.columns.index(column)}"
        label = f"A blank in {column.name} means"
        if len(decisions) == 1:
            blank = self.form.write(name, label, "The column holds one value only. Write the other, such as Rejected.")
        else:
            blank = self.form.choose(name, label, [*_BLANKS, *decisions], "Only where some rows have none.")
        self.settings["blank_decision"] = blank
        return blank

    def _classes(self, column: ColumnSummary, options: list[Option], ordered: bool) -> None:
        form = self.form
        index = self.columns.index(column)
        form.line("classes")
        if len(options) > 2:
            hint = "Those that are good for the person, if any are."
            self.settings["favorable"] = form.tick(f"favorable-{index}", "Favorable values", options, hint)
            return
        lower = {option.value.lower(): option.value for option in options}
        yes = next((lower[word] for pair, word in _YES if pair == lower.keys()), None)
        offered = [Option("", "Choose a value"), *options]
        positive = "1"
        if not ordered:
            guess = Suggestion(yes, "because it means yes") if yes else None
            positive = form.choose(f"positive-{index}", "Positive value", offered, "What the model looks for.", guess)
            if not positive:
                form.refuse(f"positive-{index}", "Choose the value that counts as positive.")
        # A guess is never sent as the user's word. The audit reads the names itself, and asks where that could mislead.
        good = None if ordered else guesses.good_of(column.name, [option.value for option in options])
        readable = bool(yes or good)
        guess = Suggestion("", f"that “{good}” is the good one: check this") if good else None
        offered = [Option("", "Work it out from the names" if readable else "Choose a value"), *options]
        hint = "The one that is good for the person, such as a loan granted or no arrest."
        favorable = form.choose(f"favorable-{index}", "Favorable value", offered, hint, guess)
        if not favorable and not readable:
            form.refuse(f"favorable-{index}", "Choose the value that is good for the person.")
        self.settings |= {"positive": positive, "favorable": [favorable] if favorable else []}
        if not ordered:
            form.line("names")
            names = {
                option.value: form.write(
                    f"class_names-{index}-{place}", f"Call “{option.label}” in the report (optional)"
                )
                for place, option in enumerate(options)
            }
            self.settings["class_names"] = {value: name for value, name in names.items() if name}

    def more(self, modality: Modality) -> None:
        form = self.form
        settings = self.settings
        form.section("more", "More about the columns and the model", folded=True)
        if modality.task is None:
            self.column("weight", "Sample weights", "How much each row counts for.")
        if modality.task is None and self.has_model:
            self._write("classes", CLASSES_FIELD)
            settings["model_output"] = form.choose("model_output", "The model answers with", _OUTPUTS)
        form.line("particular")
        for name, field in form_fields(modality).items():
            flag = flag_of(option_fields()[name])
            is_about_model = flag is not None and flag.panel == MODEL_PANEL
            if not field.column and not field.required and (self.has_model or not is_about_model):
                self._write(name, field)
        codes = [
            index for index, c in enumerate(self.columns) if c.whole and len(c.values) > 2 and index not in self.taken
        ]
        if modality.input_kind.name == "table" and codes:
            form.line("codes")
            offered = [Option(str(index), self.columns[index].name) for index in codes]
            ticked = form.tick("categorical", "Numbers that are codes, not amounts", offered)
            settings["categorical"] = [self.columns[int(index)].name for index in ticked]
