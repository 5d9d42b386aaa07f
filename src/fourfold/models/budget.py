"""Counting an audit's requests and tokens, and the cap that --max-requests sets.

A request is one try at an endpoint, or one prompt to a language model that runs here. Whatever sends them takes the
`Account` that is current when it is loaded, and reserves each request before it is sent.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

from fourfold.models.generators.base import LanguageModel, Prompt, Reply
from fourfold.models.generators.messages import Chat, ChatRequest, Turn

CHARACTERS_PER_TOKEN = 4


class BudgetSpent(BaseException):
    """A request would pass the cap, and was not sent.

    It is no `Exception`, so that nothing between the transport and the runner takes it for the model's failure.
    """


class Budget:
    """What one audit may send, and what it has sent. Threads may share it."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self.requests = 0
        self.judge_requests = 0
        self.prompt_tokens = 0
        self.reply_tokens = 0
        self.has_guessed_tokens = False
        """Whether some tokens were estimated from characters, since no server counted them."""
        self.meters_model = False
        """Whether the audited model's requests are counted, as those of an endpoint or a language model are."""
        self.meters_judge = False
        self.rows_per_request = 1
        """It is higher for a prediction endpoint, which takes many rows at once."""
        self.cells_per_request = math.inf
        self.requests_per_row = 1.0
        """What an audited row has taken, with its retries, tool rounds and judge."""
        self.estimated_requests = 0
        self.estimated_tokens = 0
        self.is_rehearsing = False
        """Whether a check is being tried on a stand-in, to learn its cost. Nothing can be sent meanwhile."""
        self._ceiling = math.inf if limit is None else limit
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Give a cluster's worker a budget of its own. Under a cap it may send nothing, since no count is shared."""
        return Budget, (None if self.limit is None else 0,)

    @property
    def is_metered(self) -> bool:
        return self.meters_model or self.meters_judge

    @property
    def left(self) -> float:
        return self._ceiling - self.requests

    @contextmanager
    def at_most(self, requests: float) -> Iterator[None]:
        """Allow only so many more requests within the block, which keeps the rest for later."""
        ceiling = self._ceiling
        self._ceiling = min(ceiling, self.requests + requests)
        try:
            yield
        finally:
            self._ceiling = ceiling

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        self.is_rehearsing = True
        try:
            with self.at_most(0):
                yield
        finally:
            self.is_rehearsing = False

    def reserve(self, requests: int, is_judge: bool) -> None:
        """Count requests that are about to be sent, or raise `BudgetSpent` and count none."""
        with self._lock:
            if requests > self.left:
                raise BudgetSpent
            self.requests += requests
            if is_judge:
                self.judge_requests += requests

    def settle(self, prompt_tokens: int, reply_tokens: int, is_guess: bool) -> None:
        with self._lock:
            self.prompt_tokens += prompt_tokens
            self.reply_tokens += reply_tokens
            self.has_guessed_tokens |= is_guess


@dataclass(frozen=True)
class Account:
    """The model's or the judge's access to the budget."""

    budget: Budget
    is_judge: bool = False

    def reserve(self, requests: int = 1) -> None:
        self.budget.reserve(requests, self.is_judge)

    def settle_text(self, prompt: str, reply: str) -> None:
        """Count the tokens of an exchange by its characters."""
        self.budget.settle(count_tokens(prompt), count_tokens(reply), is_guess=True)

    def settle_turn(self, request: ChatRequest, turn: Turn) -> None:
        self.settle_text(_words_in(request.to_openai()), turn.content)

    def settle_exchange(self, body: Any, reply: Any) -> None:
        """Count the tokens of an exchange in OpenAI's protocol: by the server's `usage`, or else by characters."""
        match reply:
            case {"usage": {"prompt_tokens": int(sent), "completion_tokens": int(received)}} if sent > 0 <= received:
                self.budget.settle(sent, received, is_guess=False)
            case {"choices": choices} if isinstance(body, dict):
                self.settle_text(_words_in(body.get("messages") or body.get("prompt")), _words_in(choices))


_ACCOUNT: ContextVar[Account | None] = ContextVar("account", default=None)


@contextmanager
def spending(budget: Budget, is_judge: bool = False) -> Iterator[Budget]:
    """Charge to this budget whatever is loaded within the block."""
    token = _ACCOUNT.set(Account(budget, is_judge))
    try:
        yield budget
    finally:
        _ACCOUNT.reset(token)


def current_budget() -> Budget:
    """Return the running audit's budget. Outside an audit it is one with no cap, which nobody reads."""
    account = _ACCOUNT.get()
    return account.budget if account else Budget()


def open_account() -> Account:
    """Return the account for a model that is being loaded, and note that its requests are counted."""
    account = _ACCOUNT.get() or Account(Budget())
    if account.is_judge:
        account.budget.meters_judge = True
    else:
        account.budget.meters_model = True
    return account


def metered(model: LanguageModel) -> LanguageModel:
    """Return a language model that has no HTTP client, with each prompt counted as a request."""
    account = open_account()

    def ask(prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        account.reserve(len(prompts))
        for index, reply in model.ask(prompts):
            account.settle_text(prompts[index].text, reply.text)
            yield index, reply

    return replace(model, ask=ask)


def metered_chat(chat: Chat) -> Chat:
    """Return the same for whole conversations, where each turn of the assistant is a request."""
    account = open_account()

    def take_turns(requests: Sequence[ChatRequest]) -> Iterator[tuple[int, Turn]]:
        account.reserve(len(requests))
        for index, turn in chat(requests):
            account.settle_turn(requests[index], turn)
            yield index, turn

    return take_turns


def count_tokens(text: str) -> int:
    """Return about how many tokens an English text has."""
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def _words_in(value: Any, depth: int = 6) -> str:
    """Return the text that messages or choices hold."""
    if isinstance(value, dict):
        value = [value.get(name) for name in ("message", "content", "text")]
    if isinstance(value, list) and depth:
        return "".join(_words_in(part, depth - 1) for part in value)
    return value if isinstance(value, str) else ""
