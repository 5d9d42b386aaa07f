"""A browser gives the token once, and gets a cookie that lasts until it signs out or the server stops."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from fourfold.web.guard import COOKIE, SIGN_IN, check_csrf, is_signed_in, matches_secret, service_of
from fourfold.web.pages.rendering import page, redirect

router = APIRouter()
_LOCAL_ADDRESS = re.compile(r"(/[\w.-]+)+(\?[!-~]*)?", re.ASCII)


def _local_address(address: str) -> str:
    """Return the path and query if they are of this site, and otherwise "/", so that there is no open redirect."""
    return address if _LOCAL_ADDRESS.fullmatch(address) and not address.startswith("/sign-") else "/"


def _form(request: Request, wanted: str, is_wrong: bool = False, has_left: bool = False) -> Response:
    status = 403 if is_wrong else 200
    return page(request, "sign_in.html", status, next=_local_address(wanted), is_wrong=is_wrong, has_left=has_left)


@router.get(SIGN_IN)
def sign_in_page(request: Request, next: str = "/", left: str = "") -> Response:
    if is_signed_in(request):
        return redirect(_local_address(next))
    return _form(request, next, has_left=bool(left))


@router.post(SIGN_IN)
def sign_in(request: Request, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    expected = service_of(request).operator.token
    if not (expected and matches_secret(token.strip(), expected)):
        return _form(request, next, is_wrong=True)
    response = redirect(_local_address(next))
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(COOKIE, request.app.state.sessions.begin(), httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out", dependencies=[Depends(check_csrf)])
def sign_out(request: Request) -> Response:
    """End this browser's session, so that even a copy of its cookie is of no use."""
    request.app.state.sessions.end(request.cookies.get(COOKIE, ""))
    response = redirect(f"{SIGN_IN}?left=1")
    response.delete_cookie(COOKIE, httponly=True)
    return response
