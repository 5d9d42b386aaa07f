"""The checks that every request passes before it reaches a route: Host, Origin, the token and the size limit."""

import ipaddress
import re
import secrets
from collections.abc import AsyncIterator
from urllib.parse import quote, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fourfold.web.drafts import too_large
from fourfold.web.operator import MB, Operator
from fourfold.web.refusal import Refusal
from fourfold.web.service import Service
from fourfold.web.sessions import Sessions

API = "/api/v1"
SIGN_IN = "/sign-in"
STATIC = "/static/"
"""The styles and the script, which the page for signing in needs too."""
COOKIE = "fourfold"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; frame-src 'self'; frame-ancestors 'self'; form-action 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would send a null Origin with our own forms.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_MAX_SIGN_IN_BYTES = 1 << 14


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def is_signed_in(request: Request) -> bool:
    """Return whether the request comes from a browser that has given the token."""
    return request.cookies.get(COOKIE, "") in request.app.state.sessions


def csrf_token(request: Request) -> str:
    """Return the value of a form's field `csrf`. Another site can post here, but cannot read a page to learn it."""
    return str(request.app.state.csrf)


async def check_csrf(request: Request) -> AsyncIterator[None]:
    """Refuse a form that lacks the CSRF token. Close its files afterwards, which erases their spooled copies."""
    if request.method in _SAFE_METHODS:
        yield
        return
    async with request.form() as form:
        sent = request.headers.get("x-csrf-token") or form.get("csrf")
        if not matches_secret(sent, csrf_token(request)):
            raise Refusal("this form is out of date, or came from another site; reload the page and try again", 403)
        yield


def matches_secret(sent: object, secret: str) -> bool:
    """Return whether the client sent the secret, comparing in constant time."""
    return isinstance(sent, str) and secrets.compare_digest(sent.encode(errors="replace"), secret.encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def problem(status: int, detail: str, field: str | None = None) -> Response:
    """Return an error as the JSON response of the REST service."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "30"}}.get(status)
    return JSONResponse({"detail": detail.encode(errors="replace").decode(), "field": field}, status, headers)


def _page_wanted(request: Request) -> str:
    """Return the address to come back to after signing in. For a form, that is the page which held it."""
    if request.method != "GET":
        return re.sub(r"^https?://[^/]*", "", request.headers.get("referer", "/"))
    query = request.scope["query_string"].decode("latin-1")
    return f"{request.scope['path']}?{query}" if query else str(request.scope["path"])


class Guard:
    """ASGI middleware that rejects disallowed requests, limits their size and adds the security headers."""

    def __init__(self, app: ASGIApp, operator: Operator, sessions: Sessions) -> None:
        self._app = app
        self._operator = operator
        self._sessions = sessions
        self._hosts = {name.lower() for name in operator.hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        handler = self._rejection(request) or self._app
        await handler(scope, self._size_limited(request, receive), send_guarded)

    def _rejection(self, request: Request) -> Response | None:
        """Return the response that rejects the request, or None if it may go on."""
        host = request.headers.get("host", "").lower()
        path = request.scope["path"]
        if not self._is_allowed_host(host):
            return problem(403, "the service does not answer to this Host; its operator can add it with --allow-host")
        if self._is_cross_site(request, host):
            return problem(403, "the request comes from another site's page (its Origin), which is not allowed")
        if self._operator.token is None or path == SIGN_IN or (path.startswith(STATIC) and request.method == "GET"):
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and matches_secret(bearer.strip(), self._operator.token):
            return None
        if request.cookies.get(COOKIE, "") in self._sessions:
            return None
        if path.startswith(API):
            return problem(401, "the token is missing or wrong; send the header Authorization: Bearer TOKEN")
        return RedirectResponse(f"{SIGN_IN}?next={quote(_page_wanted(request))}", 303)

    def _is_allowed_host(self, host: str) -> bool:
        """Return whether the service answers to this Host.

        A page of another site can point its own name at this machine (DNS rebinding), but cannot be served from a bare
        address.
        """
        if not (parts := _HOST.fullmatch(host)):
            return False
        name = parts[1] or parts[2]
        is_address = bool(parts[1] or re.fullmatch(r"[\d.]+", name))
        return is_loopback(name) or name in self._hosts or (is_address and self._operator.token is not None)

    def _is_cross_site(self, request: Request, host: str) -> bool:
        """Return whether another site's page made the request."""
        site = request.headers.get("sec-fetch-site", "none")
        # No page can set this header, and it holds whatever a proxy has made of the Host and its port.
        if site == "same-origin":
            return False
        if (origin := request.headers.get("origin")) is None:
            return request.method not in _SAFE_METHODS and site != "none"
        try:
            origin_host = urlsplit(origin.lower()).netloc
        except ValueError:
            return True
        # A proxy may put its own Host in place of the name that the browser used.
        return origin_host != host and origin_host not in self._hosts

    def _size_limited(self, request: Request, receive: Receive) -> Receive:
        """Return a `receive` that counts the body as it streams in, since its length may be unstated or untrue."""
        signing_in = request.scope["path"] == SIGN_IN
        max_bytes = _MAX_SIGN_IN_BYTES if signing_in else (self._operator.max_upload + 1) * MB
        content_length = request.headers.get("content-length", "")
        refusal = HTTPException(413, "the form is too long" if signing_in else str(too_large(self._operator)))
        received = 0

        async def counting_receive() -> Message:
            nonlocal received
            if re.fullmatch("[0-9]{1,30}", content_length) and int(content_length) > max_bytes:
                raise refusal
            message = await receive()
            received += len(message.get("body", b""))
            if received > max_bytes:
                raise refusal
            return message

        return counting_receive
