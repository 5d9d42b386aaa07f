"""The declaration of multi-label classification as a task."""

from pathlib import Path
from typing import Annotated

from fourfold.core.options import CLASSES_FIELD, MODEL_PANEL, Flag, FormField, OptionSet, Texts
from fourfold.core.task import Card, Demo, Task

NAME = "multilabel"
_PACKAGE = "fourfold.tasks.multilabel"
_FOCUS_FIELD = FormField("Labels to attack and explain", "With commas between; by default, the three commonest.")


class MultiLabelOptions(OptionSet):
    focus_labels: Annotated[Texts, Flag("LABELS", MODEL_PANEL, "list", holds="value"), _FOCUS_FIELD] = []
    """The labels of a multi-label model to attack and explain; by default, the three commonest."""


TASK = Task(
    name=NAME,
    title="multi-label classifiers",
    outcome="quality",
    reader=f"{_PACKAGE}.reader:MultiLabelReader",
    options=MultiLabelOptions,
    takes_several_labels=True,
    checks=[f"{_PACKAGE}.performance:CHECK", f"{_PACKAGE}.fairness:checks", f"{_PACKAGE}.shared_checks:checks"],
    policy=Path(__file__).with_name("policy.toml"),
    card=Card("Several labels", "For a model that gives tags"),
    form={
        "label": FormField(
            "True labels", "One column of lists, or several columns of 0 and 1 with commas between.", required=True
        ),
        "classes": CLASSES_FIELD,
        "threshold": FormField("Thresholds", "One, or one for each label; by default the model's own, or 0.5."),
    },
    demos={
        "tickets": Demo(
            f"{_PACKAGE}.demo:tickets",
            input_kind="text",
            kind="Multi-label",
            title="Tagging support tickets",
            about="A tagger of synthetic tickets, which misses urgency that is put politely.",
        )
    },
)
