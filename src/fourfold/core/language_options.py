"""The options that every audit of a language model shares, whichever its task. It imports nothing heavy."""

from typing import Annotated, Any

from pydantic import Field

from fourfold.core.options import MODEL_PANEL, Flag, FormField, OptionSet, Text

GRADER_PANEL = "Grading a language model's answers"
_NAME_FIELD = FormField("Model name", "Which of an endpoint's models, if it serves several.")
_TEMPLATE_FIELD = FormField(
    "Prompt", "For a language model that classifies: what to ask it, with {text} or a column's {name} for the input."
)
_TOKENS_FIELD = FormField("Longest answer", "For a language model, in tokens. By default, enough to finish.")
_JUDGE_FIELD = FormField("Judge", "A language model that grades the answers in place of the built-in rules.")
_JUDGE_NAME_FIELD = FormField("Judge's model name", "Which of the judge's models, if it serves several.")
_MARKS_FIELD = FormField("People's marks", "The to-mark.csv from an earlier audit's downloads, filled in by people.")


class LanguageModelOptions(OptionSet):
    """How a language model is asked. Tables and texts both have these, so a task of either need not declare them."""

    template: Annotated[str | None, Flag("TEXT", MODEL_PANEL, holds="value"), _TEMPLATE_FIELD] = None
    """A language model's prompt, with {question}, or for a classifier {text} or {COLUMN}, where the input goes."""
    model_name: Annotated[Text | None, Flag("NAME", MODEL_PANEL, holds="value"), _NAME_FIELD] = None
    """Which of an OpenAI-compatible endpoint's models."""
    answer_tokens: Annotated[int | None, Field(ge=1), Flag("N", MODEL_PANEL, holds="value"), _TOKENS_FIELD] = None
    """The most tokens in a language model's answer; by default, enough to finish."""


class GraderOptions(OptionSet):
    """Who grades the answers. The options of a task that grades replies inherit these."""

    judge: Annotated[Any, Flag("MODEL", GRADER_PANEL, holds="path", by_request="listed"), _JUDGE_FIELD] = None
    """What grades in place of the built-in rules: a language model, or a function of question, answer and references.
    """
    judge_name: Annotated[Text | None, Flag("NAME", GRADER_PANEL, holds="value"), _JUDGE_NAME_FIELD] = None
    """Which of the judge's endpoint's models."""
    graded: Annotated[Any, Flag("FILE", GRADER_PANEL, holds="path", by_request="upload"), _MARKS_FIELD] = None
    """An earlier audit's to-mark.csv with people's marks, by which the grader's error is corrected."""
