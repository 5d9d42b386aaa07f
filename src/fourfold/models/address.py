"""An endpoint's address and credentials: what is sent to it, and what may be shown of it."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from ipaddress import ip_address
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import httpx

from fourfold.errors import InputError

_KEY_VARIABLE = ContextVar("key_variable", default="FOURFOLD_TOKEN")
OPENAI_KEY = "OPENAI_API_KEY"
_OPENAI_HOST = re.compile(r"([a-z]+\.)?api\.openai\.com")
_COMMON_SEGMENT = re.compile(
    r"|v\d{1,2}((alpha|beta)\d?)?|api|chat|completions|deployments|endpoints|infer|inference|invocations|models?"
    r"|openai|predict|predictions?|score|serving-endpoints"
)
"""Nothing tells a key from a name, so only these parts of a path are ever shown."""
_LOOKS_LIKE_A_KEY = re.compile(r"\d|[A-Z].*[A-Z]|.{20}")
_MIN_KEY_LENGTH = 8
"""A shorter secret would match a model's answers by chance."""


@contextmanager
def in_role(role: str) -> Iterator[None]:
    """Load a model that helps the audit, such as the judge, with a key of its own and with errors that name its option.

    It may be at another host, which must not get the key of the audited model.
    """
    token = _KEY_VARIABLE.set(f"FOURFOLD_{role.upper()}_TOKEN")
    try:
        yield
    except InputError as error:
        error.args = (f"--{role}: {re.sub(r'--model(?!-timeout)', f'--{role}', str(error))}",)
        raise
    finally:
        _KEY_VARIABLE.reset(token)


class Address:
    """A checked URL, with the one credential that belongs to its host."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            # An @ further on may mean that a password has a bare / or ? in it, and has been taken for the host.
            if "@" in parts.path + parts.query + parts.fragment or re.search(r"\s", parts.netloc):
                raise ValueError
            self._origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            # The host that a key is chosen for must be the one that httpx connects to.
            origin = httpx.URL(self._origin)
            self.is_loopback = _is_loopback(origin.host)
        except (ValueError, httpx.InvalidURL):
            raise InputError(
                "cannot read the model's address; write http(s)://HOST[:PORT]/PATH, with any sign in a password, "
                "and any other @, percent-encoded"
            ) from None
        self.path = quote(parts.path, safe="/%:+,=") if parts.path.strip("/") else ""
        self._query = quote(parts.query, safe="/%:+,=&;")

        is_openai = origin.scheme == "https" and origin.port is None and _OPENAI_HOST.fullmatch(origin.host)
        own_variable = _KEY_VARIABLE.get()
        self.key_variable = OPENAI_KEY if is_openai and not os.environ.get(own_variable, "").strip() else own_variable
        """The environment variable that the key is read from."""
        token = os.environ.get(self.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError(
                f"{self.key_variable} holds a space or a character that is not ASCII; set it to the key alone"
            )
        user = unquote(parts.username or "")
        password = unquote(parts.password or "")
        basic = b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
        self.authorization: str | None = None
        if basic:
            self.authorization = f"Basic {basic}"
        elif token:
            self.authorization = f"Bearer {token}"

        segments = [segment for segment in self.path.split("/") if not _COMMON_SEGMENT.fullmatch(segment)]
        values = [value or name for name, value in parse_qsl(parts.query, keep_blank_values=True)]
        raw_values = [pair.partition("=")[2] for pair in self._query.split("&")]
        in_url = [user, *segments, *map(unquote, segments), *values, *raw_values]
        self._secrets = _spellings([token, basic, password, parts.query, *in_url])
        keys = [token, basic, password, *(part for part in in_url if _LOOKS_LIKE_A_KEY.search(part))]
        self._keys = _spellings(key for key in keys if len(key) >= _MIN_KEY_LENGTH)

    def url(self, path: str) -> str:
        """Return the URL of a path on this host. It can hold secrets, so it is only for sending."""
        return f"{self._origin}{path}{'?' if self._query else ''}{self._query}"

    def shown(self, path: str) -> str:
        """Return the URL of a path without its credentials, its query, or any segment that could be a key."""
        return self._origin + "/".join(part if _COMMON_SEGMENT.fullmatch(part) else "***" for part in path.split("/"))

    def without_keys(self, reply: str) -> str:
        """Return a model's reply without the keys that it echoes. Plain words of the URL may be answers, and stay."""
        for key in self._keys:
            reply = reply.replace(key, "***")
        return reply

    def without_secrets(self, message: str) -> str:
        """Return an error's message without any part of the address or credentials that `shown` leaves out."""
        for secret in self._secrets:
            pattern = re.escape(secret) if len(secret) >= 4 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            message = re.sub(pattern, "***", message)
        return message


def _spellings(secrets: Iterable[str]) -> list[str]:
    """Return the secrets as a server might echo them, the longest first."""
    forms = {
        form
        for secret in filter(None, secrets)
        for form in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], secret.replace("/", r"\/"))
    }
    return sorted(forms, key=lambda form: (-len(form), form))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
