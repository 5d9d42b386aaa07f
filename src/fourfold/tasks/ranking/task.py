"""The declaration of ranking as a task."""

from pathlib import Path
from typing import Annotated

from fourfold.core.options import CLASSES_FIELD, Flag, FormField, OptionSet, Text
from fourfold.core.task import Card, Demo, Task

NAME = "ranking"
_PACKAGE = "fourfold.tasks.ranking"
_PANEL = "Rankings"
_QUERY_FIELD = FormField(
    "Search or vacancy",
    "The rows that share a value here were ranked against each other.",
    column="any",
    required=True,
    likely_names=r"(query|search|request|session|vacancy|requisition|job|list)([ _]?id)?|qid",
)
_RANK_FIELD = FormField(
    "Place in the list",
    "Where each row was shown, counted from the top. Leave it empty for a model or for scores.",
    column="numbers",
    likely_names=r"rank|position|place",
)
_WHOLE_FIELD = FormField("Each list is whole", "Its rows are not only its top, and not several lists.")


class RankingOptions(OptionSet):
    query: Annotated[Text | None, Flag("COLS", _PANEL, holds="value"), _QUERY_FIELD] = None
    """The column that names each ranked list, such as a search or a vacancy; several, if its values are reused."""
    rank: Annotated[Text | None, Flag("COL", _PANEL, holds="value"), _RANK_FIELD] = None
    """Each row's past place in its list, counted from 0 or 1 at the top, in place of a model or scores."""
    whole_lists: Annotated[bool, Flag("", _PANEL, "switch", holds="value"), _WHOLE_FIELD] = False
    """Say that each query's rows are one whole list: not only its top, and not several lists."""


TASK = Task(
    name=NAME,
    title="rankings",
    outcome="continuous",
    reader=f"{_PACKAGE}.reader:RankingReader",
    input_kinds=["table"],
    options=RankingOptions,
    implied_by=["query", "rank"],
    past_predictions=["rank"],
    checks=[
        f"{_PACKAGE}.performance:CHECK",
        f"{_PACKAGE}.fairness:CHECK",
        f"{_PACKAGE}.individual:CHECK",
        f"{_PACKAGE}.membership:CHECK",
        f"{_PACKAGE}.robustness:CHECK",
        f"{_PACKAGE}.shared_checks:checks",
    ],
    policy=Path(__file__).with_name("policy.toml"),
    card=Card("Ranked lists", "For searches, shortlists and recommendations", needs_model=False),
    form={
        "label": FormField("Relevance", "How good a match each row truly was: 0 and 1, or grades.", column="any"),
        "score": FormField("Score", "What the lists were sorted by, if there is no rank or model.", column="any"),
        "top": FormField(
            "Places that count", "How many of the first places are seen or shortlisted; by default 10.", usual=True
        ),
        "score_order": FormField("First in a list come", choices=(("higher", "High values"), ("lower", "Low values"))),
        "favorable": FormField("To be at the top is", choices=(("top", "Good for a person"), ("bottom", "Bad"))),
        "blank_decision": FormField(
            "A row with no place was", choices=(("last", "Passed over"), ("skip", "Not ranked"))
        ),
        "positive": FormField("Relevant value", "Where relevance is written in words, the one for a good match."),
        "classes": CLASSES_FIELD,
    },
    demos={
        "shortlists": Demo(
            f"{_PACKAGE}.demo:shortlists",
            input_kind="table",
            kind="Ranking",
            title="Who makes the shortlist?",
            about="A ranker of synthetic applicants, which has learnt to mark down career breaks.",
        )
    },
)
