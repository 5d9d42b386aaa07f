"""The FastAPI application: the guard, the REST routes and the pages, over one service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fourfold.errors import InputError
from fourfold.version import __version__
from fourfold.web import pages, rest, sign_in
from fourfold.web.guard import API, Guard, check_csrf, problem, service_of
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal
from fourfold.web.service import MAX_INSPECTIONS, Service
from fourfold.web.sessions import Sessions


def create_app(workspace: Path, operator: Operator = Operator()) -> FastAPI:  # noqa: B008  (it is frozen)
    """Return the application. It locks the workspace at once, and releases it when its lifespan ends."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Otherwise uploads that wait to be read could take every thread, and no page would be answered.
        current_default_thread_limiter().total_tokens += MAX_INSPECTIONS
        try:
            yield
        finally:
            await run_in_threadpool(app.state.service.close)

    def refuse(request: Request, error: Exception) -> Response:
        refusal = _as_refusal(error)
        message = service_of(request).for_client(str(refusal))
        if request.scope["path"].startswith(API):
            response = problem(refusal.status, message, refusal.field)
        else:
            response = pages.error_page(request, refusal.status, message)
        response.headers.update(getattr(error, "headers", None) or {})
        if refusal.status == 405 and (methods := rest.methods_of(request.scope["path"])):
            response.headers["Allow"] = methods
        return response

    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="fourfold",
        summary="Audit a machine-learning model for fairness, privacy, robustness and explainability.",
        version=__version__,
        openapi_url=f"{API}/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
    )
    for error_type in (InputError, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error_type, refuse)
    app.state.sessions = Sessions()
    app.add_middleware(Guard, operator=operator, sessions=app.state.sessions)
    # The guard has checked the token already. This tells OpenAPI of it.
    app.include_router(rest.router, dependencies=[Depends(HTTPBearer(auto_error=False))] if operator.token else [])
    if operator.token:
        app.include_router(sign_in.router, include_in_schema=False)
    app.include_router(pages.router, dependencies=[Depends(check_csrf)], include_in_schema=False)
    app.state.service = Service(workspace, operator)
    app.state.csrf = app.state.service.form_secret
    return app


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ClientDisconnect):
        return Refusal("the upload was broken off; send it again", 400)
    if isinstance(error, HTTPException):
        return Refusal(
            "there is nothing at this address" if error.status_code == 404 else error.detail, error.status_code
        )
    if isinstance(error, RequestValidationError):
        detail = error.errors()[0]
        name = str(detail["loc"][:2][-1])
        if detail["type"] == "missing":
            return Refusal(f"{name} is missing; send it as a part of a multipart form", field=name)
        if "UploadFile" in detail["msg"]:
            return Refusal(f"{name} must be a file, not a path or a name; with curl, write -F {name}=@FILE", field=name)
        return Refusal(f"cannot read {name} ({detail['msg']})", field=name)
    return Refusal(str(error))
