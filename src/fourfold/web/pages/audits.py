"""The page that shows a running audit's progress, and what can be done to an audit."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from fourfold.web.guard import service_of
from fourfold.web.pages.field_errors import attach_error, in_words
from fourfold.web.pages.guide import PostedForm
from fourfold.web.pages.rendering import page, redirect
from fourfold.web.pages.wizard import Wizard
from fourfold.web.refusal import Refusal

router = APIRouter()


@router.get("/audits/{audit}")
def progress(request: Request, audit: str) -> Response:
    service = service_of(request)
    state = service.state(audit)
    if state.follow_up:
        return redirect(f"/runs/{state.id}")
    if state.status == "done":
        judged = (name for name, standing in service.record(audit).pillars.items() if standing.verdict)
        return redirect(f"/audits/{state.id}/{next(judged, 'overall')}")
    draft = service.reopened(audit)
    wizard = Wizard(service, draft) if draft else None
    if wizard and state.error and (step := attach_error(state.error, wizard.build_forms().forms)):
        return redirect(f"{wizard.address(step)}?failed={state.id}")
    waiting = [other for other in service.states() if other.status == "queued" and other.created < state.created]
    seconds = int((datetime.now(UTC) - datetime.fromisoformat(state.started or state.created)).total_seconds())
    context = {"state": state, "back": wizard, "ahead": len(waiting), "seconds": seconds}
    return page(request, "progress.html", step="progress", error=state.error and in_words(state.error, []), **context)


@router.post("/audits/{audit}")
def manage_audit(request: Request, audit: str, posted: PostedForm) -> Response:
    """Cancel, delete or repeat the audit, or erase its uploads, as the form asks."""
    service = service_of(request)
    match posted.get("do"):
        case "cancel":
            service.cancel(audit)
            return redirect(f"/audits/{audit}")
        case "delete":
            service.delete(audit)
            return redirect("/audits")
        case "erase":
            service.erase_uploads(audit)
            if service.state(audit).status == "done":
                return redirect(f"/audits/{audit}/downloads")
            return redirect(f"/audits/{audit}")
        case "again":
            return redirect(Wizard.again(service, audit).address("data"))
    raise Refusal("this form asks for nothing that can be done; reload the page and try again")
