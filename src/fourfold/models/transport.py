"""Posting JSON to the one address that the user named: time-outs, bounded retries, and secrets kept out of errors."""

import json
import os
import re
import ssl
import time
import urllib.request
from base64 import b64encode
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from http.client import HTTPException, IncompleteRead
from ipaddress import ip_address
from threading import Event
from typing import Any
from urllib.error import URLError
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from fourfold.errors import InputError, ModelError
from fourfold.version import __version__

TOKEN = "FOURFOLD_TOKEN"
TRIES = 5
TIMEOUT, FIRST_WAIT, LONGEST_WAIT = 60.0, 0.5, 60.0
"""In seconds."""
MOST_BYTES = 64 * 2**20


class EndpointError(ModelError):
    """The service failed, refused a request, or sent something that is no answer."""


class TooLarge(EndpointError):
    """The request would be taken in smaller parts."""


class Transport:
    def __init__(self, url: str, default_path: str = "/", workers: int = 1) -> None:
        """`workers` is how many requests `post_all` has open at once."""
        try:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            # An @ further on may mean that a password has a bare / or ? in it, and has been taken for the host.
            if "@" in parts.path + parts.query + parts.fragment or re.search(r"\s", parts.netloc):
                raise ValueError
        except ValueError:
            raise InputError(
                "cannot read the model's address; write http(s)://HOST[:PORT]/PATH, with any sign in a password, "
                "and any other @, percent-encoded"
            ) from None
        path = quote(parts.path if parts.path.strip("/") else default_path, safe="/%:+,=")
        self.shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        """The address without its credentials and query, fit for the record."""
        self._url = self.shown + (f"?{quote(parts.query, safe='/%:+,=&;')}" if parts.query else "")
        self._workers = workers
        self._headers = {"Content-Type": "application/json", "User-Agent": f"fourfold/{__version__}"}

        token, basic = os.environ.get(TOKEN, "").strip(), ""
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError(f"{TOKEN} holds a space or a character that is not ASCII; set it to the token alone")
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        if user or password:
            basic = b64encode(f"{user}:{password}".encode()).decode()
        if token or basic:
            self._headers["Authorization"] = f"Basic {basic}" if basic else f"Bearer {token}"
        self._keys = secret_spellings([token, basic, password])
        self._secrets = secret_spellings(
            [*self._keys, user, parts.query, *(value for _, value in parse_qsl(parts.query))]
        )
        self._local = _is_local(parts.hostname)

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        """With none of urllib's other handlers, no redirect is followed and no other scheme is opened."""
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler({} if self._local else None))
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler())
        return opener

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker has its own proxies and certificates."""
        return {name: value for name, value in vars(self).items() if name != "_opener"}

    def post(self, body: Any) -> Any:
        return self._post(body, Event())

    def post_all(self, bodies: Iterable[Any]) -> list[Any]:
        """Replies in the order of the requests. The first failure stops the rest."""
        stop, failures = Event(), list[EndpointError]()

        def post(body: Any) -> Any:
            try:
                return self._post(body, stop)
            except EndpointError as error:
                failures.append(error)
                stop.set()

        with ThreadPoolExecutor(self._workers) as pool:
            try:
                replies = list(pool.map(post, bodies))
            finally:
                stop.set()
        if failures:
            raise failures[0]
        return replies

    def error(self, what: str) -> EndpointError:
        return EndpointError(f"the endpoint {self.shown} {what}")

    def _post(self, body: Any, stop: Event) -> Any:
        content, wait, failure = json.dumps(body, default=str).encode(), 0.0, ""
        for attempt in range(TRIES):
            if _pause(stop, wait):
                return None
            wait = FIRST_WAIT * 2**attempt
            try:
                status, retry_after, reply = self._send(content)
            except (OSError, HTTPException, ValueError) as error:
                cause = error.reason if isinstance(error, URLError) else error
                failure = f"{type(cause).__name__}: {self._quote(str(cause))}"
                if isinstance(cause, ssl.SSLCertVerificationError):
                    fix = "name its authority's certificate in SSL_CERT_FILE"
                    raise self.error(f"cannot be trusted ({failure}); {fix}") from None
                continue
            if reply is None:
                raise self.error(f"sent more than {MOST_BYTES // 2**20} MB in one reply; check the address")
            if 200 <= status < 300:
                return self._parse(reply)
            failure = f"status {status}{self._message(reply)}"
            if status not in (408, 429) and status < 500:
                raise self._refusal(status, failure)
            wait = max(wait, min(seconds_until(retry_after), LONGEST_WAIT))
        raise self.error(f"failed {TRIES} times in a row ({failure}); check that it is up, and run again")

    def _send(self, content: bytes) -> tuple[int, str | None, bytes | None]:
        """The reply is None if it is too long."""
        deadline, reply = time.monotonic() + TIMEOUT, bytearray()
        request = urllib.request.Request(self._url, content, self._headers)
        with self._opener.open(request, timeout=TIMEOUT) as response:
            while chunk := response.read1(2**16):
                reply += chunk
                if len(reply) > MOST_BYTES:
                    return response.status, None, None
                # The socket's time-out starts afresh with every byte.
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
            if response.length:
                raise IncompleteRead(b"", response.length)
            return response.status, response.headers.get("Retry-After"), bytes(reply)

    def _parse(self, reply: bytes) -> Any:
        written = reply.decode("utf-8-sig", errors="replace")
        # What a reply holds can end up in the report. A very short key would match by chance.
        for key in (key for key in self._keys if len(key) >= 8):
            written = written.replace(key, "***")
        with suppress(ValueError, RecursionError):
            return json.loads(written)
        raise self.error("sent a reply that is not JSON; check the address")

    def _refusal(self, status: int, failure: str) -> EndpointError:
        if 300 <= status < 400:
            return self.error(f"redirects elsewhere (status {status}), which is not followed; give the final address")
        if status in (401, 403):
            fix = "check the credentials" if "Authorization" in self._headers else f"put its token in {TOKEN}"
            return self.error(f"refused access (status {status}); {fix}")
        if status == 413:
            return TooLarge(*self.error("takes no request of this size (status 413); raise its limit").args)
        fix = "check the address" if status in (404, 405) else "check that it takes these inputs"
        return self.error(f"refused the request ({failure}); {fix}")

    def _message(self, reply: bytes) -> str:
        """What the service says went wrong, in MLflow's, FastAPI's or OpenAI's form."""
        with suppress(ValueError, RecursionError, AttributeError):
            said = json.loads(reply)
            said = said.get("message") or said.get("detail") or said.get("error")
            if isinstance(said := said.get("message") if isinstance(said, dict) else said, str):
                return f": {self._quote(said)}"
        return ""

    def _quote(self, said: str) -> str:
        for secret in self._secrets:
            alone = rf"(?<!\w){re.escape(secret)}(?!\w)"
            said = said.replace(secret, "***") if len(secret) >= 4 else re.sub(alone, "***", said)
        said = " ".join(said.split())
        return said if len(said) <= 160 else f"{said[:159]}…"


def seconds_until(retry_after: str | None) -> float:
    """Retry-After is a number of seconds or a date (RFC 9110, section 10.2.3). 0 if it is neither."""
    written = (retry_after or "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", written):
        return float(written)
    try:
        when = parsedate_to_datetime(written)
        return max((when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
    except (ValueError, OverflowError):
        return 0


def _pause(stop: Event, seconds: float) -> bool:
    """True if the request is no longer wanted."""
    return stop.wait(seconds)


def secret_spellings(secrets: Iterable[str]) -> list[str]:
    """As a service might echo them, the longest first."""
    forms = {
        form
        for secret in filter(None, secrets)
        for form in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], secret.replace("/", r"\/"))
    }
    return sorted(forms, key=len, reverse=True)


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
