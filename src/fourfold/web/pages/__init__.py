"""The app: a guided audit in six steps, its results, and the history."""

from fastapi import APIRouter

from fourfold.web.pages import audits, drawing, guide, results
from fourfold.web.pages.drawing import error_page

__all__ = ["error_page", "router"]

router = APIRouter()
for _part in (guide, audits, results, drawing):
    router.include_router(_part.router)
