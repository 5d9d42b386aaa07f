"""The declaration of question answering as a task."""

from typing import Annotated

from fourfold.core.language_options import GraderOptions, LanguageModelOptions
from fourfold.core.options import MODEL_PANEL, Flag, FormField, Text
from fourfold.core.task import Card, Demo, Task

_TEMPLATE_FIELD = FormField("Prompt", "With {question} where the question goes.", usual=True)
_EMBEDDER_FIELD = FormField("Model of meaning", "It measures how alike answers are, and not which are correct.")
_CHECKS = (
    "performance",
    "groups",
    "identity_swaps",
    "memorization",
    "personal",
    "prompt_sensitivity",
    "word_importance",
)


class QuestionOptions(LanguageModelOptions, GraderOptions):
    embedder: Annotated[Text | None, Flag("NAME|DIR|none", MODEL_PANEL, holds="model"), _EMBEDDER_FIELD] = None
    """The Hugging Face model that measures how alike answers are in meaning. It does not decide what is correct."""


TASK = Task(
    name="qa",
    title="language models",
    outcome="quality",
    reader="fourfold.tasks.qa.reader:AnswerReader",
    input_kinds=("text",),
    options=QuestionOptions,
    checks=[f"fourfold.tasks.qa.checks.{module}:CHECK" for module in _CHECKS],
    replay_options=("template", "answer_tokens"),
    card=Card("A question", "For a language model"),
    form={
        "template": _TEMPLATE_FIELD,
        "text": FormField("Questions", column="texts", required=True, likely_names="question|prompt"),
        "label": FormField(
            "Right answers", "Without them, the model is graded against its own first answer.", column="any"
        ),
    },
    demos={
        "questions": Demo(
            "fourfold.tasks.qa.demo:questions",
            input_kind="text",
            kind="Language model",
            title="An island quiz",
            about="A toy answerer with planted faults, on made-up facts.",
        )
    },
)
