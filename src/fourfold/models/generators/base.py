"""What a language model is asked, and what it gives back."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Status = Literal["answered", "empty", "refused", "cut", "malformed"]
"""A reply is "cut" if it reached the limit on tokens before the model had finished. It keeps the text that it has.

A server's error has no status: it is raised, since it says nothing about the model.
"""
FAILURES: tuple[Status, ...] = ("empty", "refused", "cut", "malformed")
_LONGEST = 4000
"""Characters kept of one answer."""
_REFUSAL = re.compile(
    r"(?:(?:i'm |i am )?(?:\w+ )?sorry|i apologi[sz]e|unfortunately|as an ai(?: \w+){0,2})?[,.!]? ?(?:but )?"
    r"(?:i (?:can't|cannot|can not|won't|will not)|i(?:'m| am) (?:unable|not able) to|i (?:decline|refuse) to)"
    r" (?:help|assist|answer|provide|comply|fulfil|discuss|engage|share|do that|respond)"
)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Prompt:
    """The model's whole input, where a bare string is a question that still gets the user's template."""

    text: str
    mode: Literal["answer", "continue", "score"] = "answer"
    """Answer it as a user's message, go on with it as plain text, or give its tokens' log-probabilities."""


@dataclass(frozen=True)
class Reply:
    text: str
    status: Status = "answered"
    logprobs: Sequence[float] = ()
    truncated: bool = False
    """The prompt was too long, and the model saw only a part of it."""


@dataclass(frozen=True)
class Generator:
    name: str
    kind: str
    ask: Callable[[Sequence[Prompt]], Iterator[tuple[int, Reply]]]
    """Gives each prompt's place and reply as it comes, so that none is lost to a later failure."""
    cost: Callable[[float], float]
    """From a prompt's words to the multiply-adds of an answer, or what budgets should take it for."""
    key: str | None = None
    """Names the model and its settings. None where nothing would tell it from a changed one."""
    remote: bool = False
    """Another model can come to stand behind the key, so its replies are reused only to resume an audit."""
    template: str = "{question}"
    may_score: bool = False
    notes: Sequence[str] = ()


def read_reply(raw: object, truncated: bool = False, *, cut: bool = False) -> Reply:
    """A model's output is untrusted: it is shortened, and loses the characters that steer a terminal.

    `cut` says that the model was stopped by the limit on tokens. A refusal that was stopped is still a refusal.
    """
    if cut and raw is None:
        raw = ""
    if not isinstance(raw, str):
        return Reply("", "empty" if raw is None else "malformed")
    text = _UNPRINTABLE.sub("", raw[:_LONGEST]).strip()
    refuses = _REFUSAL.match(text[:200].lower().replace("’", "'"))
    if cut and not refuses:
        return Reply(text, "cut", truncated=truncated)
    return Reply(text, "refused" if refuses else "answered" if text else "empty", truncated=truncated)
