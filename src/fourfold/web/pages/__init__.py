"""The web app's pages: a guided audit in six steps, its results, and the history."""

from fastapi import APIRouter

from fourfold.web.pages import audits, follow_ups, guide, history, open_questions, rendering, results, rows
from fourfold.web.pages.rendering import error_page

__all__ = ["error_page", "router"]

router = APIRouter()
for _part in (guide, open_questions, history, audits, rows, follow_ups, results, rendering):
    router.include_router(_part.router)
