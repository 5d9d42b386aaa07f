"""The declaration of survival analysis as a task."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fourfold.core.options import Flag, FormField, OptionSet, Text, Texts
from fourfold.core.task import Card, Demo, Task

NAME = "survival"
_PACKAGE = "fourfold.tasks.survival"
_PANEL = "Time to an event"
ScaleName = Literal["risk", "percent", "survival", "points", "time"]
CensoringName = Literal["independent", "by-risk", "none"]
TimeUnit = Literal["seconds", "minutes", "hours", "days", "weeks", "months", "quarters", "years"]


def _plain_number(value: Any) -> Any:
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(
            "write a plain number in the units of the durations, such as 1826 for five years in days"
        ) from None


class SurvivalOptions(OptionSet):
    duration: Annotated[
        Text | None,
        Flag("COL", _PANEL, holds="value"),
        FormField(
            "Time followed",
            "How long each person was followed, until the event or until last seen.",
            column="numbers",
            required=True,
            likely_names=r"time|duration|futime|follow.?up.*|tenure|days|weeks|months|years",
        ),
    ] = None
    """How long each person was followed: until the event in --label, or until last seen without it."""
    horizon: Annotated[
        Annotated[float, Field(gt=0), BeforeValidator(_plain_number)] | None,
        Flag("T", _PANEL, holds="value"),
        FormField("Horizon", "The time by which the risk is stated, in the same units, such as 365.", required=True),
    ] = None
    """The time by which the risk is stated, in the units of --duration."""
    duration_unit: Annotated[
        TimeUnit | None,
        Flag("UNIT", _PANEL, holds="value"),
        FormField("Unit of time", "That of both the time followed and the horizon."),
    ] = None
    """The unit of both --duration and --horizon, such as days, months or years."""
    censored: Annotated[
        Texts,
        Flag("VALUES", _PANEL, "list", holds="value"),
        FormField("Values for no event yet", "With commas between, if they are not 0 or a word such as alive."),
    ] = []
    """The values of --label for someone last seen without the event. --positive names the event."""
    competing: Annotated[
        Texts,
        Flag("VALUES", _PANEL, "list", holds="value"),
        FormField("Values for a competing event", "Any that rule the event out, such as death from another cause."),
    ] = []
    """The values of --label for something that rules the event out, such as death from another cause."""
    score_scale: Annotated[
        ScaleName | None,
        Flag("KIND", _PANEL, holds="value"),
        FormField("What the score is", "By default its range, its name and the outcomes tell."),
    ] = None
    """What a score is: the risk by the horizon, that in percent, the chance of survival, points, or a time."""
    censoring: Annotated[
        CensoringName | None,
        Flag("independent|by-risk|none", _PANEL, holds="value"),
        FormField(
            "Those who were lost are like",
            "The rest of their group (independent), or those of a like risk. Choose none if nobody was lost.",
        ),
    ] = None
    """Whether those lost to follow-up are like all of their group, or like those of a similar risk, or are none."""


TASK = Task(
    name=NAME,
    title="survival models",
    outcome="classes",
    reader=f"{_PACKAGE}.reader:SurvivalReader",
    input_kinds=["table"],
    options=SurvivalOptions,
    implied_by=["duration", "horizon"],
    checks=[f"{_PACKAGE}.performance:CHECK", f"{_PACKAGE}.fairness:CHECK", f"{_PACKAGE}.shared_checks:checks"],
    policy=Path(__file__).with_name("policy.toml"),
    replay_options=["horizon"],
    outcome_options=["duration", "horizon", "positive", "censored", "competing"],
    card=Card("Time to an event", "For risks by a horizon", needs_model=False),
    form={
        "label": FormField(
            "Event",
            "Whether the event was seen, such as 1 and 0.",
            column="any",
            required=True,
            likely_names="event|died|dead|death",
        ),
        "score": FormField("Risk", "What each person was given.", column="any", likely_names="risk|score|hazard"),
        "threshold": FormField("Threshold", "The risk from which someone is flagged, if there is one.", usual=True),
        "positive": FormField(
            "Value for the event", "The value which says that it happened, such as 1 or died. Usually it is worked out."
        ),
        "favorable": FormField("Good for the person is", choices=(("event", "The event"), ("no event", "No event"))),
        "score_order": FormField("Riskier scores are", choices=(("higher", "Higher"), ("lower", "Lower"))),
        "blank_decision": FormField("A row with no risk", choices=(("skip", "Was never scored: leave it out"),)),
    },
    demos={
        "readmission": Demo(
            f"{_PACKAGE}.demo:readmission",
            input_kind="table",
            kind="Survival",
            title="Who is back in hospital within a year?",
            about="A risk model of synthetic patients, which understates the risk of those whose visits go unrecorded.",
        )
    },
)
