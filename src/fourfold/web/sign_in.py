"""A browser gives the token once, and gets a cookie that lasts until the server stops."""

import re
from html import escape
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from fourfold.web.guard import COOKIE, SIGN_IN, matches_secret, service_of

router = APIRouter()
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Sign in to fourfold</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 1rem/1.5 system-ui, sans-serif; max-width: 24rem; margin: 15vh auto; padding: 0 1rem }}
label {{ font-weight: 600 }}
input, button {{ font: inherit; box-sizing: border-box; width: 100%; padding: .6rem }}
[role=alert] {{ color: light-dark(#b3261e, #ffb4ab); font-weight: 600 }}
</style>
<main>
<h1>Sign in to fourfold</h1>
<form method="post" action="{action}">
<input type="hidden" name="next" value="{next}">
<label for="token">Token</label>
<input id="token" name="token" type="password" autocomplete="current-password" aria-describedby="hint" required
 autofocus>
{hint}
<button>Sign in</button>
</form>
</main>
</html>
"""
_HINT = '<p id="hint">Whoever runs this service can give it to you.</p>'
_WRONG = '<p id="hint" role="alert">That is not the token. Ask whoever runs this service.</p>'


def _local_path(path: str) -> str:
    """Return the path if it is a page of this site, and otherwise "/", so that there is no open redirect."""
    return path if re.fullmatch(r"(/[\w.-]+)+", path, re.ASCII) else "/"


@router.get(SIGN_IN)
def sign_in_page(next: str = "/") -> Response:
    return HTMLResponse(_PAGE.format(action=SIGN_IN, next=escape(_local_path(next)), hint=_HINT))


@router.post(SIGN_IN)
def sign_in(request: Request, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    expected = service_of(request).operator.token
    if not (expected and matches_secret(token.strip(), expected)):
        return HTMLResponse(_PAGE.format(action=SIGN_IN, next=escape(_local_path(next)), hint=_WRONG), 403)
    response = RedirectResponse(_local_path(next), 303)
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(COOKIE, request.app.state.session, httponly=True, samesite="lax", secure=secure)
    return response
