"""Rendering pages. Their templates are laid over the report's, so that they can use its parts."""

from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, Environment, PackageLoader
from starlette.datastructures import FormData

from fourfold.report.figures import templates
from fourfold.report.words import capital
from fourfold.version import __version__
from fourfold.web.guard import csrf_token, is_signed_in, service_of
from fourfold.web.refusal import Refusal

router = APIRouter()
STEPS = {
    "start": "Start",
    "data": "Data",
    "columns": "Columns",
    "settings": "Settings",
    "progress": "Progress",
    "results": "Results",
}
_STATIC = {
    "app.css": ("text/css", ["page.css", "figures.css", "changes.css"]),
    "results.css": ("text/css", ["monitor.css", "mitigation.css"]),
    "app.js": ("text/javascript", []),
}
"""The media type of each static file, and the report's files that are put before it."""


@cache
def _environment() -> Environment:
    return templates().overlay(loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("fourfold.report")]))


def page(request: Request, name: str, status: int = 200, /, **contents: Any) -> Response:
    shared = {
        "csrf": csrf_token(request),
        "operator": service_of(request).operator,
        "is_signed_in": is_signed_in(request),
        "guide": STEPS,
        "version": __version__,
        "sentence": sentence,
    }
    text = _environment().get_template(name).render(shared | contents)
    return HTMLResponse(text.encode(errors="replace"), status)


def error_page(request: Request, status: int, message: str) -> Response:
    return page(request, "error.html", status, message=sentence(message), missing=status == 404)


def sentence(message: str) -> str:
    """Return the message with a capital and a full stop."""
    return capital(message) if message.endswith((".", "?")) else f"{capital(message)}."


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303)


async def read_form(request: Request) -> FormData:
    """Return the posted form. As a dependency, this lets a route that reads a form still run on a thread."""
    return await request.form()


def text_fields(fields: Any) -> dict[str, list[str]]:
    """Return a form's or a query's fields, without its files."""
    return {name: [value for value in fields.getlist(name) if isinstance(value, str)] for name in fields}


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _STATIC:
        raise Refusal("there is nothing at this address", 404)
    media_type, report_files = _STATIC[name]
    parts = [files("fourfold.report") / "templates" / report_file for report_file in report_files]
    parts.append(files(__package__) / "static" / name)
    return Response(b"\n".join(part.read_bytes() for part in parts), media_type=media_type)
