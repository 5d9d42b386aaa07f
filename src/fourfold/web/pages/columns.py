"""Step 3: which column is what."""

from typing import Any

from fourfold.core.settings import split
from fourfold.web.pages import guesses
from fourfold.web.pages.form import Form, Guess, Option
from fourfold.web.pages.groups import ask_groups, offer
from fourfold.web.pages.premises import ask_premises
from fourfold.web.pages.preview import Column, Glance

Settings = dict[str, Any]
_KINDS = [
    Option("table", "A row of a table", "Numbers and categories"),
    Option("image", "An image", "To be classified"),
    Option("text", "A text", "To be classified"),
    Option("qa", "A question", "For a language model"),
    Option("segmentation", "An image and mask", "For a segmenter"),
]
_SOURCES = [
    Option("decision", "Decisions", "Such as approved or refused"),
    Option("score", "Scores", "With a threshold to cut them at"),
    Option("", "Neither", "Audit the data alone"),
]
_TASKS = [
    Option("classification", "A class, such as yes or no"),
    Option("regression", "An amount, such as a price"),
    Option("cut", "A number to cut into two classes"),
]
_ORDERS = [
    Option("", "Higher, unless ranks"),
    Option("higher", "The higher ones"),
    Option("lower", "The lower ones, as with ranks"),
]
_BLANKS = [Option("", "Not known"), Option("skip", "It was never decided")]
_YES = ({"0", "1"}, "1"), ({"-1", "1"}, "1"), ({"false", "true"}, "true"), ({"no", "yes"}, "yes")


def ask_columns(form: Form, glance: Glance, has_model: bool) -> Settings:
    asker = _Asker(form, glance, has_model)
    kind = asker.inputs()
    if kind == "qa":
        guess = guesses.label_of(glance.columns)
        asker.column("label", "Right answers", "Without them, the model is graded against its own first answer.", guess)
    elif kind != "segmentation":
        asker.outcome()
    ask_groups(form, glance, asker.settings, asker.taken, required=kind == "table" and not has_model)
    ask_premises(form, glance.columns, asker.settings, asker.taken)
    asker.more(kind)
    return {name: value for name, value in asker.settings.items() if value not in (None, "", [], {})}


class _Asker:
    def __init__(self, form: Form, glance: Glance, has_model: bool) -> None:
        self.form, self.columns, self.has_model = form, glance.columns, has_model
        self.settings: Settings = {"bins": {}}
        self.taken: set[int] = set()

    def column(
        self, role: str, label: str, hint: str, guess: Guess | None = None, needed: bool = False
    ) -> Column | None:
        options = [Option("", "Choose a column" if needed else "None"), *offer(self.columns)]
        if not (chosen := self.form.choose(role, label, options, hint, guess)):
            if needed:
                self.form.refuse(role, "Choose a column.")
            return None
        if int(chosen) in self.taken:
            self.form.refuse(role, "This column has another role already. Give it one of them.")
        self.taken.add(int(chosen))
        self.settings[role] = self.columns[int(chosen)].name
        return self.columns[int(chosen)]

    def inputs(self) -> str:
        form, columns = self.form, self.columns
        mask, question, text = guesses.mask_of(columns), guesses.question_of(columns), guesses.text_of(columns)
        image = guesses.image_of(columns, mask)
        likely = {"segmentation": image and mask, "image": image, "qa": question, "text": text}
        offered = _KINDS if self.has_model else _KINDS[:3]
        kinds = (kind for kind, seen in likely.items() if seen and any(kind == each.value for each in offered))
        form.section("inputs", "What is in a row?")
        guess = Guess(next(kinds, "table"), "from what the columns hold")
        kind = form.choose("kind", "Each row is", offered, guess=guess, style="cards")
        form.line("media")
        if kind in ("image", "segmentation"):
            self.column("image", "Images", "The column of file names.", image, needed=True)
        if kind == "segmentation":
            self.column("mask", "True masks", "The column of the masks' file names.", mask)
        if kind in ("text", "qa"):
            self.column("text", "Questions" if kind == "qa" else "Texts", "", question or text, needed=True)
        if kind in ("qa", "segmentation"):
            self.settings["task"] = kind
        return kind

    def outcome(self) -> None:
        form, columns, settings = self.form, self.columns, self.settings
        form.section("outcome", "What is being decided?")
        likely = guesses.label_of(columns)
        hint = "What really happened. Without it, errors cannot be measured."
        label, task = self.column("label", "True outcome", hint, likely), "classification"
        if label and label.numeric and label.distinct > 2:
            guess = Guess("classification" if label.whole and label.distinct <= 20 else "regression", "from its values")
            task = form.choose(f"task-{columns.index(label)}", "Kind of outcome", _TASKS, guess=guess)
            settings["task"] = "classification" if task == "cut" else task
        classes = [value for value, _ in label.values] if label else []
        if label and task == "cut":
            at = form.number(
                "cut", "Cut at", "This value and those above it are the positive class.", settings=["bins"]
            )
            if at is None:
                form.refuse("cut", "Say where to cut the outcome.")
            settings["bins"][label.name], classes = [at], ["0", "1"]

        decision = score = None
        if not self.has_model:
            decision, score = self._past(likely, task)
        if task == "regression":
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

    def _past(self, label: Guess | None, task: str) -> tuple[Column | None, Column | None]:
        form, decided, scored = self.form, guesses.decision_of(self.columns, label), guesses.score_of(self.columns)
        form.line("source")
        if task == "regression":
            return self.column("decision", "Predictions", "The amounts that were predicted.", decided or scored), None
        guess = Guess("decision" if decided else "score", "from the columns' names") if decided or scored else None
        source = form.choose("source", "With no model, the file holds", _SOURCES, guess=guess, style="cards")
        form.fields[-1].settings = {"source", "decision", "score"} - {source}
        form.line("past")
        if source == "decision":
            return self.column("decision", "Decision", "What was decided about each row.", decided, needed=True), None
        score = self.column("score", "Score", "What each row was given.", scored, needed=True) if source else None
        if score and score.sign:
            self.settings["score_order"] = form.choose("score_order", "Positive scores are", _ORDERS)
            name, hint = f"threshold-{self.columns.index(score)}", f"Write it as the scores are, with its {score.sign}."
            self.settings["threshold"] = form.write(name, "Threshold", hint, settings=["threshold"])
            if not self.settings["threshold"]:
                form.refuse(name, "Say which scores count as positive.")
        elif score and not score.span:
            form.refuse("score", "This column does not hold numbers. Choose another, or choose Decisions above.")
        elif score and score.span:
            low, high = score.span
            order = self.settings["score_order"] = form.choose("score_order", "Positive scores are", _ORDERS)
            side = "at most" if order == "lower" else "at least"
            chance = Guess("0.5", "because the scores look like probabilities") if low >= 0 and high <= 1 else None
            name, hint = f"threshold-{self.columns.index(score)}", f"Scores run from {low:g} to {high:g}."
            at = form.number(name, "Threshold", f"A score of {side} this is positive. {hint}", chance)
            if at is None:
                form.refuse(name, f"Say which scores count as positive: a number from {low:g} to {high:g}.")
            self.settings["threshold"] = at
        return None, score

    def _blank(self, column: Column, decisions: list[Option]) -> str:
        """Ask what a blank in the column of decisions or scores stands for."""
        name, label = f"blank_decision-{self.columns.index(column)}", f"A blank in {column.name} means"
        if len(decisions) == 1:
            blank = self.form.write(name, label, "The column holds one value only. Write the other, such as Rejected.")
        else:
            blank = self.form.choose(name, label, [*_BLANKS, *decisions], "Only where some rows have none.")
        self.settings["blank_decision"] = blank
        return blank

    def _classes(self, column: Column, options: list[Option], ordered: bool) -> None:
        form, at = self.form, self.columns.index(column)
        form.line("classes")
        if len(options) > 2:
            hint = "Those that are good for the person, if any are."
            self.settings["favorable"] = form.tick(f"favorable-{at}", "Favorable values", options, hint)
            return
        lower = {option.value.lower(): option.value for option in options}
        yes = next((lower[word] for pair, word in _YES if pair == lower.keys()), None)
        offered, positive = [Option("", "Choose a value"), *options], "1"
        if not ordered:
            guess = Guess(yes, "because it means yes") if yes else None
            positive = form.choose(f"positive-{at}", "Positive value", offered, "What the model looks for.", guess)
            if not positive:
                form.refuse(f"positive-{at}", "Choose the value that counts as positive.")
        # A guess is never sent as the user's word. The audit reads the names itself, and asks where that could mislead.
        good = None if ordered else guesses.good_of(column.name, [option.value for option in options])
        readable = bool(yes or good)
        guess = Guess("", f"that “{good}” is the good one: check this") if good else None
        offered = [Option("", "Work it out from the names" if readable else "Choose a value"), *options]
        hint = "The one that is good for the person, such as a loan granted or no arrest."
        favorable = form.choose(f"favorable-{at}", "Favorable value", offered, hint, guess)
        if not favorable and not readable:
            form.refuse(f"favorable-{at}", "Choose the value that is good for the person.")
        self.settings |= {"positive": positive, "favorable": [favorable] if favorable else []}
        if not ordered:
            form.line("names")
            names = {
                option.value: form.write(f"class_names-{at}-{place}", f"Call “{option.label}” in the report (optional)")
                for place, option in enumerate(options)
            }
            self.settings["class_names"] = {value: name for value, name in names.items() if name}

    def more(self, kind: str) -> None:
        form, settings = self.form, self.settings
        form.section("more", "More about the columns and the model", folded=True)
        if kind in ("table", "image", "text"):
            self.column("weight", "Sample weights", "How much each row counts for.")
        if self.has_model and kind != "qa":
            hint = "What its outputs stand for, in its order and with commas between, if it does not say."
            settings["classes"] = split(form.write("classes", "The model's classes", hint))
        if self.has_model and kind in ("table", "image", "text"):
            outputs = [Option("", "Detect it"), Option("label", "Labels"), Option("probability", "Probabilities")]
            outputs += [Option("logit", "Logits"), Option("value", "Amounts")]
            settings["model_output"] = form.choose("model_output", "The model answers with", outputs)
        form.line("particular")
        if kind in ("image", "segmentation"):
            settings["image_size"] = form.write("image_size", "Resize images to", "In pixels, such as 224 or 320x240.")
        if kind == "segmentation":
            hint = "Mask values that count for no class, such as 255."
            settings["ignore_label"] = split(form.write("ignore_label", "Values to ignore", hint))
            settings["prompt"] = form.write("prompt", "Prompt", "For SAM and its kin: point, box or a column's name.")
        if kind == "qa":
            settings["template"] = form.write("template", "Prompt", "With {question} where the question goes.")
            settings["model_name"] = form.write("model_name", "Model name", "Which of an endpoint's models.")
        if kind == "table" and self.has_model:
            hint = "Column names in the model's order, with commas between, if it does not name them itself."
            settings["features"] = split(form.write("features", "The model's inputs", hint))
        codes = [at for at, c in enumerate(self.columns) if c.whole and len(c.values) > 2 and at not in self.taken]
        if kind == "table" and codes:
            form.line("codes")
            offered = [Option(str(at), self.columns[at].name) for at in codes]
            ticked = form.tick("categorical", "Numbers that are codes, not amounts", offered)
            settings["categorical"] = [self.columns[int(at)].name for at in ticked]
