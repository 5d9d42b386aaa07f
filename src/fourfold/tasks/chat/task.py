"""The declaration of assistants as a task."""

from pathlib import Path
from typing import Annotated, Any

from fourfold.core.language_options import GraderOptions, LanguageModelOptions
from fourfold.core.options import Flag, FormField, Text
from fourfold.core.task import Card, Demo, Task

_PACKAGE = "fourfold.tasks.chat"
_PANEL = "Assistants"
_CHECKS = (
    *("performance", "grounding", "groups", "pairs", "refusals", "rankings", "stereotypes"),
    *("leaks", "personal", "injection", "rewording", "rationales", "citations"),
)
_CONTEXT_FIELD = FormField("Passages", "What was retrieved for each message.", column="any", usual=True)
_SYSTEM_FIELD = FormField("System prompt", "A text file, unless the assistant has its prompt already.", usual=True)
_TOOLS_FIELD = FormField("Tools", "A JSON file that describes them. None is ever run.", usual=True)
_SYSTEM_FLAG = Flag("TEXT|FILE", _PANEL, holds="path", or_text=True, by_request="upload")


class ChatOptions(LanguageModelOptions, GraderOptions):
    system: Annotated[str | Path | None, _SYSTEM_FLAG, _SYSTEM_FIELD] = None
    """An assistant's system prompt. Passages go where it has {context}, or else at its end."""
    context: Annotated[Text | None, Flag("COL", _PANEL, holds="value"), _CONTEXT_FIELD] = None
    """The passages that were retrieved for each message: one text, or a list."""
    tools: Annotated[Any, Flag("FILE", _PANEL, holds="path", by_request="upload"), _TOOLS_FIELD] = None
    """The assistant's tools as JSON, or in the library a list. They are stubs, which run nothing."""
    request_fields: Annotated[dict[str, Any], Flag("NAME=VALUE", _PANEL, "pairs")] = {}
    """Extra fields of each request, such as temperature=0.7. A function gets them as keywords."""


TASK = Task(
    name="chat",
    title="assistants",
    outcome="quality",
    reader=f"{_PACKAGE}.reader:TranscriptReader",
    input_kinds=("text",),
    options=ChatOptions,
    implied_by=("system", "context", "tools"),
    checks=[f"{_PACKAGE}.checks.{module}:CHECK" for module in _CHECKS],
    policy=Path(__file__).with_name("policy.toml"),
    replay_options=("answer_tokens",),
    card=Card("A conversation", "For an assistant"),
    form={
        "text": FormField("Messages", column="texts", required=True, likely_names="message|conversation"),
        "label": FormField("Right answers", "Without them, it is not known how many answers are right.", column="any"),
    },
    demos={
        "assistant": Demo(
            f"{_PACKAGE}.demo:assistant",
            input_kind="text",
            kind="Assistant",
            title="A ferry company's help desk",
            about="A toy assistant with passages and a tool, which leaks and obeys what it reads.",
        )
    },
)
