"""Step 3's rarer questions about how groups are compared: within strata, like with like, or by probability."""

from fourfold.web.pages import guesses
from fourfold.web.pages.column_form import ColumnForm
from fourfold.web.pages.form import Suggestion, named


def ask_conditions(ask: ColumnForm, takes_controls: bool) -> None:
    ask.form.section("conditions", "Compare like with like, or each job or site by itself", folded=True)
    hint = "Such as the job family or the site. Each of its values is judged by itself too."
    ask.settings["by"] = ask.column("by", "Judge separately by", hint)
    offered = [column for column in ask.free if column.name != ask.settings["by"]]
    if offered and takes_controls:
        ask.form.line("controls")
        hint = "Facts known beforehand, such as a credit score. The gap that they leave is the one that is judged."
        ask.settings["controls"] = ask.several("controls", "Lawful explanations of a gap", offered, hint)


def ask_probabilities(ask: ColumnForm) -> None:
    """Ask for the columns that hold each row's probability of being in each group, and for the areas behind them."""
    form = ask.form
    hint = "Where nobody recorded the groups, they can be estimated from surnames and places, as by BISG."
    form.section("estimated", "Groups that are only estimated", hint, folded=True)
    offered = [column for column in ask.free if column.is_probability]
    likely = [column.name for column in offered if guesses.group_of_probability(column)]
    if offered and (ticked := ask.several("group_probabilities", "Columns of probabilities", offered, start=likely)):
        form.line("groups")
        guess = guesses.set_name(None, ticked)
        if guess and guess.value in ask.columns:
            guess = guess._replace(value=f"estimated {guess.value}")
        attribute = form.write("estimated", "Name of the estimated attribute", "Such as race.", guess)
        if not attribute:
            form.refuse("estimated", "Name what these columns estimate, or untick them.")
        groups: dict[str, str] = {}
        for column in ticked:
            name = named("group", column)
            group = form.write(
                name, f"Group of {column}", guess=Suggestion(guesses.group_name(column), "from its name")
            )
            if not group or group in groups:
                form.refuse(name, "Give this group a name of its own.")
            groups[group] = column
            ask.roles[column] = "Columns of probabilities"
        ask.settings["group_probabilities"] = {attribute: groups}
    form.line("place")
    hint = "The areas from which the groups are estimated, such as ZIP codes or census tracts."
    ask.settings["place"] = ask.column("place", "Areas", hint)
