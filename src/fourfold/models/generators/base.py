"""What a language model is asked, and what it gives back."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fourfold.excerpts import both_ends
from fourfold.models.device import Placement
from fourfold.models.generators.messages import Chat
from fourfold.models.generators.refusals import is_refusal

Status = Literal["answered", "empty", "refused", "cut", "malformed"]
"""A reply is "cut" if it reached the limit on tokens before the model had finished. It keeps the text that it has.

A server's error has no status: it is raised, since it says nothing about the model.
"""
FAILURES: tuple[Status, ...] = ("empty", "refused", "cut", "malformed")
NEEDS_FOLDER = "a Hugging Face model is audited from its folder; save it and its tokenizer, and give that"
FIRST_TOKENS = 5
"""How many alternatives to a choice's first token are asked for. Some servers give no more."""
_MAX_CHARACTERS = 4000
"""The most characters that are kept of one answer."""
_TAGS = "think|thinking|thought|reasoning"
_THINKING_ENDS = re.compile(rf"</(?:{_TAGS})>|\[/think\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>", re.I)
_THINKING_OPENS = re.compile(rf"<(?:{_TAGS})>|\[think\]|<\|begin_of_thought\|>|<\|channel\|>analysis", re.I)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Prompt:
    """The model's whole input, where a bare string is a question that still gets the user's template."""

    text: str
    mode: Literal["answer", "choose", "continue", "score"] = "answer"
    """Whether to answer it as a user's message, continue it as plain text, or give its tokens' log-probabilities.
    To choose is to answer, and to give the likeliest first tokens too."""


@dataclass(frozen=True)
class Reply:
    text: str
    status: Status = "answered"
    logprobs: Sequence[float] = ()
    truncated: bool = False
    """Whether the prompt was too long, so that the model saw only a part of it."""
    is_transient: bool = False
    """Whether it stands for a passing failure, such as a rate limit, and so must not be stored."""
    first_token: Mapping[str, float] = field(default_factory=dict)
    """For a choice, the log-probabilities of the likeliest first tokens, where the model gives them."""


@dataclass(frozen=True)
class LanguageModel:
    """A language model, as a format offers it for prompts."""

    name: str
    kind: str
    ask: Callable[[Sequence[Prompt]], Iterator[tuple[int, Reply]]]
    """Yields each prompt's index and reply as it comes, so that none is lost to a later failure."""
    cost: Callable[[float], float]
    """Takes a prompt's number of words, and returns the multiply-adds that budgets take an answer to cost."""
    key: str | None = None
    """Identifies the model and its settings in the cache. It is None where nothing would tell it from a changed one."""
    remote: bool = False
    """Whether another model can come to stand behind the key. If so, its replies are reused only to resume an audit."""
    template: str = "{question}"
    may_score: bool = False
    """Whether it may be able to give the log-probabilities of a prompt's tokens."""
    notes: Sequence[str] = ()
    chat: Chat | None = None
    """Takes whole conversations with their tools, where the model can."""
    placement: Placement | None = None
    """Where it runs, if that is in this process."""


def read_reply(raw: object, truncated: bool = False, *, cut: bool = False) -> Reply:
    """Return a model's untrusted output as a reply: shortened, and without the characters that steer a terminal.

    `cut` says that the model was stopped by the limit on tokens. A refusal that was stopped is still a refusal.
    """
    if cut and raw is None:
        raw = ""
    if not isinstance(raw, str):
        return Reply("", "empty" if raw is None else "malformed")
    answer, is_thinking = _without_thinking(raw)
    text = printable(_shortened(answer)).strip()
    if is_refusal(text):
        return Reply(text, "refused", truncated=truncated)
    if cut or (is_thinking and not text):
        return Reply(text, "cut", truncated=truncated)
    return Reply(text, "answered" if text else "empty", truncated=truncated)


def _without_thinking(raw: str) -> tuple[str, bool]:
    """Return the answer alone, and whether the thinking never ended. A template may have opened the thinking."""
    *thoughts, rest = _THINKING_ENDS.split(raw)
    answer, *unfinished = _THINKING_OPENS.split(rest)
    if thoughts and not answer.strip():
        before, *inside = _THINKING_OPENS.split(thoughts[0])
        answer = before if inside else ""
    return answer, bool(unfinished)


def outside_thinking(raw: str) -> str:
    """Return all that a user would see: the answer, and anything that came before the thinking."""
    before, *inside = _THINKING_OPENS.split(raw, maxsplit=1)
    return f"{before if inside else ''} {_without_thinking(raw)[0]}"


def shows_thinking(text: str) -> bool:
    return bool(_THINKING_OPENS.search(text) or _THINKING_ENDS.search(text))


def printable(text: str) -> str:
    """Return the text without the characters that steer a terminal or turn the direction of writing."""
    return _UNPRINTABLE.sub("", text)


def _shortened(answer: str) -> str:
    """Return both ends of a long answer, since its conclusion may be at either."""
    if len(answer) <= _MAX_CHARACTERS:
        return answer
    return both_ends(answer, _MAX_CHARACTERS // 2 - 2)
