"""What every request passes before it reaches a route: Host, Origin, the token and the limit on its size."""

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

API, SIGN_IN, COOKIE = "/api/v1", "/sign-in", "fourfold"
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
_READING = ("GET", "HEAD", "OPTIONS")
_SIGN_IN_BYTES = 1 << 14


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def csrf_token(request: Request) -> str:
    """For a form's field `csrf`. Another site can post to this one, but cannot read its pages to learn this."""
    return str(request.app.state.csrf)


async def check_csrf(request: Request) -> AsyncIterator[None]:
    """The form's files are closed afterwards, which erases their spooled copies."""
    if request.method in _READING:
        yield
        return
    async with request.form() as form:
        if not same(request.headers.get("x-csrf-token") or form.get("csrf"), csrf_token(request)):
            raise Refusal("this form is out of date, or came from another site; reload the page and try again", 403)
        yield


def same(sent: object, secret: str) -> bool:
    return isinstance(sent, str) and secrets.compare_digest(sent.encode(errors="replace"), secret.encode())


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def problem(status: int, detail: str, field: str | None = None) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "30"}}.get(status)
    return JSONResponse({"detail": detail.encode(errors="replace").decode(), "field": field}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, operator: Operator, session: str) -> None:
        self._app, self._operator, self._session = app, operator, session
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
        await (self._turn_away(request) or self._app)(scope, self._limited(request, receive), send_guarded)

    def _turn_away(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        if not self._is_own(host):
            return problem(403, "the service does not answer to this Host; its operator can add it with --allow-host")
        if self._is_foreign(request, host):
            return problem(403, "the request comes from another site's page (its Origin), which is not allowed")
        if self._operator.token is None or path == SIGN_IN:
            return None
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and same(bearer.strip(), self._operator.token):
            return None
        if same(request.cookies.get(COOKIE), self._session):
            return None
        if path.startswith(API):
            return problem(401, "the token is missing or wrong; send the header Authorization: Bearer TOKEN")
        return RedirectResponse(f"{SIGN_IN}?next={quote(path if request.method == 'GET' else '/')}", 303)

    def _is_own(self, host: str) -> bool:
        """A page of another site can point its own name at this machine, but cannot be served from a bare address."""
        if not (parts := _HOST.fullmatch(host)):
            return False
        name = parts[1] or parts[2]
        is_address = bool(parts[1] or re.fullmatch(r"[\d.]+", name))
        return is_loopback(name) or name in self._hosts or (is_address and self._operator.token is not None)

    def _is_foreign(self, request: Request, host: str) -> bool:
        if (origin := request.headers.get("origin")) is None:
            site = request.headers.get("sec-fetch-site", "none")
            return request.method not in _READING and site not in ("same-origin", "none")
        try:
            named = urlsplit(origin.lower()).netloc
        except ValueError:
            return True
        # A proxy may put its own Host in place of the name that the browser used.
        return named != host and named not in self._hosts

    def _limited(self, request: Request, receive: Receive) -> Receive:
        """Counts the body as it streams in, since its length may be unstated or untrue."""
        signing_in = request.scope["path"] == SIGN_IN
        most = _SIGN_IN_BYTES if signing_in else (self._operator.max_upload + 1) * MB
        stated = request.headers.get("content-length", "")
        refusal = HTTPException(413, "the form is too long" if signing_in else str(too_large(self._operator)))
        count = 0

        async def counted() -> Message:
            nonlocal count
            if re.fullmatch("[0-9]{1,30}", stated) and int(stated) > most:
                raise refusal
            message = await receive()
            if (count := count + len(message.get("body", b""))) > most:
                raise refusal
            return message

        return counted
