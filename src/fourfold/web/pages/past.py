"""Step 3's questions about an audit with no model: which columns hold the decisions, the scores or the stages."""

from typing import NamedTuple

from fourfold.core.options import split
from fourfold.data.polarity import is_named_rank
from fourfold.data.values import yes_or_no
from fourfold.web.pages.column_form import ColumnForm, slots
from fourfold.web.pages.form import Option, Suggestion, named
from fourfold.web.pages.guesses import PastRoles
from fourfold.web.pages.preview import ColumnSummary

_SOURCES = [
    Option("decision", "Decisions", "Such as approved or refused"),
    Option("score", "Scores", "With a threshold to cut them at"),
    Option("stages", "Stages", "Such as screen, interview and offer"),
    Option("", "Neither", "Audit the data alone"),
]
_ORDERS = [
    Option("", "Higher, unless ranks"),
    Option("higher", "The higher ones"),
    Option("lower", "The lower ones, as with ranks"),
]
_CUTS = [
    Option("threshold", "At a threshold"),
    Option("top", "After the best few"),
    Option("", "Nowhere: no cut-off is used"),
]
_BLANKS = [Option("", "Not known"), Option("skip", "It was never decided")]


class Past(NamedTuple):
    """The column that holds what was decided, if one does."""

    decision: ColumnSummary | None = None
    score: ColumnSummary | None = None


def ask_past(ask: ColumnForm, likely: PastRoles, is_amount: bool) -> Past:
    form = ask.form
    form.line("source")
    if is_amount:
        hint = "The amounts that were predicted."
        return Past(ask.setting("decision", "Predictions", hint, likely.decision or likely.score))
    guess = None
    if likely.decision or likely.score:
        guess = Suggestion("decision" if likely.decision else "score", "from the columns")
    source = form.choose("source", "With no model, the file holds", _SOURCES, guess=guess, style="cards")
    form.last.settings = sorted({"source", "decision", "score", "stages"} - {source})
    form.line("past")
    if source == "decision":
        return Past(ask.setting("decision", "Decision", "What was decided about each row.", likely.decision, True))
    if source == "stages":
        _ask_stages(ask)
    if source != "score":
        return Past()
    score = ask.setting("score", "Score", "What each row was given.", likely.score, needed=True)
    if score and (score.span or score.sign):
        _ask_cut(ask, score)
    elif score:
        form.refuse("score", "This column does not hold numbers. Choose another, or choose Decisions above.")
    return Past(score=score)


def _ask_cut(ask: ColumnForm, score: ColumnSummary) -> None:
    """Ask which way the scores run, and where they are cut into decisions."""
    form = ask.form
    doubt = Suggestion("", "to be ranks, from its name: say which way they run") if is_named_rank(score.name) else None
    order = ask.settings["score_order"] = form.choose("score_order", "Positive scores are", _ORDERS, guess=doubt)
    form.line("cut")
    hint = "With no cut-off, the policy Hiring cuts at the median, and Clinical tests them against the true outcome."
    cut = form.choose("cut_by", "The scores are cut", _CUTS, hint)
    form.last.settings = sorted({"cut_by", "threshold", "top"} - {cut})
    name = named(cut, score.name)
    if cut == "top":
        ask.settings["top"] = form.write(name, "How many are chosen", "A number of rows, or a share such as 10%.")
        if not ask.settings["top"]:
            form.refuse(name, "Write a number of rows, such as 100, or a share, such as 10%.")
    elif cut and score.span:
        low, high = score.span
        halfway = Suggestion("0.5", "because the scores look like probabilities") if low >= 0 and high <= 1 else None
        side = "at most" if order == "lower" else "at least"
        hint = f"A score of {side} this is positive. Scores run from {low:g} to {high:g}."
        ask.settings["threshold"] = form.number(name, "Threshold", hint, halfway)
        if ask.settings["threshold"] is None:
            form.refuse(name, f"Say which scores count as positive: a number from {low:g} to {high:g}.")
    elif cut:
        ask.settings["threshold"] = form.write(name, "Threshold", f"Write it as the scores are, with its {score.sign}.")
        if not ask.settings["threshold"]:
            form.refuse(name, "Say which scores count as positive.")


def _ask_stages(ask: ColumnForm) -> None:
    """Ask for a funnel's stages in order. They are columns, or the values of one column."""
    form = ask.form
    hint = "Leave it at None if each stage has a column of its own."
    furthest = ask.role("decision-furthest", "Furthest stage reached", hint)
    form.line("stages")
    stem = named("stages", furthest.name) if furthest else "stages"
    stages = []
    for slot in range(max(len(slots(form, stem, 0)), 2)):
        name = f"{stem}-{slot}"
        label = f"Stage {slot + 1}"
        if furthest:
            values = [Option(value, value) for value in furthest.classes]
            stages.append(form.choose(name, label, [Option("", "None"), *values]))
        elif column := ask.role(name, label):
            stages.append(column.name)
    ask.settings["stages"] = [stage for stage in stages if stage]
    if len(set(ask.settings["stages"])) < 2:
        form.refuse(f"{stem}-1", "Choose at least two stages, in the order in which people go through them.")
    if furthest:
        ask.settings["decision"] = furthest.name
    else:
        form.line("passing")
        hint = "With commas between. Usual ones, such as yes, passed or a date, are known already."
        ask.settings["favorable"] = split(form.write("favorable-stages", "Words for passing a stage", hint))


def ask_blank(ask: ColumnForm, column: ColumnSummary, decisions: list[Option]) -> str:
    """Ask what a blank in the column of decisions or scores stands for, unless it is known to have none."""
    form = ask.form
    if not column.blank and ask.preview.sampled == ask.preview.rows:
        return ""
    name = named("blank_decision", column.name)
    label = f"A blank in {column.name} means"
    if len(decisions) == 1 and column.blank:
        only = decisions[0].value
        opposite = ("0" if only == "1" else "No") if yes_or_no(only) else f"Not {only.lower()}"
        guess = Suggestion(opposite, f"because the only other value is “{only}”")
        blank = form.write(name, label, "Write the other decision, such as Rejected.", guess)
    else:
        hint = f"About {column.blank:.1%} of the rows have none." if column.blank else "Only where some rows have none."
        blank = form.choose(name, label, [*_BLANKS, *decisions], hint)
    ask.settings["blank_decision"] = blank
    return blank
