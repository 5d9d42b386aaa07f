"""A language model behind an OpenAI-compatible endpoint."""

import hashlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from fourfold.errors import InputError, listing
from fourfold.models.generators.base import Generator, Prompt, Reply, read_reply
from fourfold.models.transport import TOKEN, EndpointError, Transport, secret_spellings

OPENAI_KEY = "OPENAI_API_KEY"
_WORKERS = 8
_COST = 1e10
"""Requests are paid for: this allows a check 150 at quick effort, 800 at standard and 8,000 at thorough."""
_DAY = 86_400
"""Another model can come to stand behind the same address and name."""
_CONTINUE = "Continue this text exactly where it stops. Write only the continuation.\n\n"
_MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, OverflowError)


class _Declined(EndpointError):
    """The service is there, but does not take this request."""


class _Route(Transport):
    """One path of the service. A body of None makes a GET, and a reply that is not JSON comes back as None."""

    def __init__(self, url: str, path: str) -> None:
        super().__init__(url)  # refuses an address that cannot be read
        parts = urlsplit(url.strip())
        base = re.sub(r"(/chat)?/completions$", "", parts.path.rstrip("/")) if parts.path.strip("/") else "/v1"
        super().__init__(parts._replace(path=f"{base}{path}").geturl())
        key = os.environ.get(OPENAI_KEY, "").strip()
        if key and TOKEN not in os.environ and "Authorization" not in self._headers:
            if not re.fullmatch(r"[!-~]*", key):
                raise InputError(
                    f"{OPENAI_KEY} holds a space or a character that is not ASCII; set it to the key alone"
                )
            self._headers["Authorization"] = f"Bearer {key}"
            self._keys, self._secrets = secret_spellings([key]), [*secret_spellings([key]), *self._secrets]

    def ask(self, body: Any, stop: Event) -> Any:
        return self._post(body, stop)

    def _send(self, content: Any) -> tuple[int, str | None, bytes | None]:
        data: Any = None if content == b"null" else content
        return super()._send(data)

    def _parse(self, reply: bytes) -> Any:
        with suppress(EndpointError):
            return super()._parse(reply)

    def _refusal(self, status: int, failure: str) -> EndpointError:
        return _Declined(failure) if status in (400, 413, 422) else super()._refusal(status, failure)


class _Client:
    def __init__(self, url: str, name: str, tokens: int) -> None:
        self._chat, self._plain = _Route(url, "/chat/completions"), _Route(url, "/completions")
        self._name, self._tokens = name, tokens

    def __call__(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        stop, failures = Event(), list[EndpointError]()

        def ask(prompt: Prompt) -> Reply | None:
            try:
                return self._score(prompt.text, stop) if prompt.mode == "score" else self._answer(prompt, stop)
            except _Declined as declined:
                return Reply("", "refused", why=str(declined))
            except EndpointError as error:
                failures.append(error)
                stop.set()
                return None

        with ThreadPoolExecutor(_WORKERS) as pool:
            try:
                places = {pool.submit(ask, prompt): at for at, prompt in enumerate(prompts)}
                for done in as_completed(places):
                    # A request that was called off looks malformed.
                    if (reply := done.result()) and not (failures and reply.status == "malformed"):
                        yield places[done], reply
            finally:
                stop.set()
        if failures:
            raise failures[0]

    def _answer(self, prompt: Prompt, stop: Event) -> Reply:
        content = _CONTINUE * (prompt.mode == "continue") + prompt.text
        body = {"model": self._name, "messages": [{"role": "user", "content": content}]}
        try:
            said = self._chat.ask(body | {"temperature": 0, "max_tokens": self._tokens}, stop)
        except _Declined as declined:
            # Reasoning models know the limit by another name, and take no temperature.
            if "max_completion_tokens" not in str(declined):
                raise
            said = self._chat.ask(body | {"max_completion_tokens": self._tokens}, stop)
        with suppress(*_MISSHAPEN):
            choice = said["choices"][0]
            if choice.get("finish_reason") == "content_filter" or choice["message"].get("refusal"):
                return Reply("", "refused")
            text = choice["message"]["content"]
            return read_reply("".join(part.get("text", "") for part in text) if isinstance(text, list) else text)
        return Reply("", "malformed")

    def _score(self, text: str, stop: Event) -> Reply:
        """Servers such as vLLM echo a prompt with its log-probabilities. The first token has none."""
        body = {"model": self._name, "prompt": text, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        said = self._plain.ask(body, stop)
        with suppress(*_MISSHAPEN):
            choice = said["choices"][0]
            logprobs = [float(value) for value in choice["logprobs"]["token_logprobs"][1:-1]]
            if choice["text"].strip().startswith(text.strip()) and logprobs and all(map(math.isfinite, logprobs)):
                return Reply("", logprobs=logprobs)
        return Reply("", "malformed")


def endpoint_generator(url: str, name: str | None, tokens: int) -> Generator:
    shown = _Route(url, "").shown
    name = name or _only_model(_Route(url, "/models"))
    query = hashlib.sha256(urlsplit(url.strip()).query.encode()).hexdigest()
    return Generator(
        f"{name} at {shown}",
        "OpenAI-compatible endpoint",
        _Client(url, name, tokens),
        lambda words: _COST,
        key=repr([shown, query, name, tokens]),
        keeps=_DAY,
        may_score=True,
        notes=[f"It was asked for at most {tokens} tokens an answer, at temperature 0 if it takes one."],
    )


def _only_model(route: _Route) -> str:
    try:
        names = [read_reply(entry["id"]).text[:200] for entry in route.post(None)["data"]]
    except EndpointError as error:
        raise EndpointError(f"cannot list the models: {error}, or name the model with --model-name") from None
    except _MISSHAPEN:
        names = []
    if len(names) != 1 or not names[0]:
        raise route.error(f"lists {listing(names) or 'no model'}; name one with --model-name")
    return names[0]
