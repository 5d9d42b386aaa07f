"""The REST routes."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, Path, Request, Response, UploadFile
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import SkipJsonSchema

from fourfold.errors import quote, suggest
from fourfold.web.guard import API, service_of
from fourfold.web.outputs import DOWNLOADS
from fourfold.web.refusal import Refusal
from fourfold.web.service import Service
from fourfold.web.vetting import MAIN_UPLOADS, upload_roles
from fourfold.web.workspace import Role, State


class Problem(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    detail: str
    """The cause, and what to do about it."""
    field: str | None
    """The setting or the part of the form at fault, where one is."""


router = APIRouter(
    prefix=f"{API}/audits",
    responses={"4XX": {"model": Problem, "description": "The request was refused."}},
    generate_unique_id_function=lambda route: route.name,
)
ServiceDependency = Annotated[Service, Depends(service_of)]
_OptionalFile = UploadFile | SkipJsonSchema[None]
_LINKS = {
    name: {"operationId": name, "parameters": {"id": "$response.body#/id"}}
    for name in ("get_audit", "get_output", "delete_audit")
}


async def _files_of_options(request: Request) -> dict[Role, Any]:
    """Return the uploads that give an option its file.

    Refuse a misspelt or repeated part, which would otherwise be dropped unseen, and the audit run without it.
    """
    form = await request.form()
    names = [name for name, _ in form.multi_items()]
    parts = [*upload_roles(), "settings", "keep"]
    for name in names:
        if name not in parts:
            raise Refusal(f"the form has no part {quote(name)}; {suggest(name, parts)}, with options in settings")
        if names.count(name) > 1:
            raise Refusal(f"{name} is given twice; give it once, with several files as one zip", field=name)
    files = {role: form[role] for role in upload_roles() if role in form and role not in MAIN_UPLOADS}
    if typed := next((role for role, file in files.items() if isinstance(file, str)), None):
        raise Refusal(f"{typed} must be a file, not a path or a text; with curl, write -F {typed}=@FILE", field=typed)
    return files


@router.post("", status_code=202, responses={202: {"links": _LINKS}})
def create_audit(
    service: ServiceDependency,
    response: Response,
    other_files: Annotated[dict[Role, Any], Depends(_files_of_options)],
    data: Annotated[UploadFile, File(description="The rows to audit: a table, an .npz, or a zip.")],
    model: Annotated[
        _OptionalFile, File(description="A skops, ONNX, XGBoost or LightGBM file, or a zipped Hugging Face folder.")
    ] = None,
    train: Annotated[_OptionalFile, File(description="The rows that the model was trained on.")] = None,
    images: Annotated[_OptionalFile, File(description="A zip of the images and masks that a table names.")] = None,
    settings: Annotated[
        SkipJsonSchema[UploadFile] | str,
        Form(
            description="A JSON object of the library's keywords.",
            examples=['{"label": "repaid", "decision": "approved", "protected": ["sex"]}'],
        ),
    ] = "{}",
    keep: Annotated[bool, Form(description="Keep the uploads until the audit is deleted.")] = False,
) -> State:
    """Queue an audit."""
    vetted = service.vet(_parse_settings(settings))
    service.check_room()
    files: dict[Role, UploadFile | None] = {"data": data, "model": model, "train": train, "images": images}
    draft = service.new_draft()
    try:
        for role, file in (files | other_files).items():
            if file is not None:
                service.save_upload(draft, role, file.filename or "", file.file)
        state = service.submit(draft, vetted, keep=keep)
    finally:
        service.discard(draft)
    response.headers["Location"] = f"{API}/audits/{state.id}"
    return state


def methods_of(path: str) -> str:
    """Return the methods of a path for the header Allow, in which Starlette would list only the first route's."""
    routes = [route for route in router.routes if isinstance(route, APIRoute) and route.path_regex.match(path)]
    return ", ".join(sorted(method for route in routes for method in route.methods or ()))


def _parse_settings(settings: UploadFile | str) -> Any:
    try:
        return json.loads(settings if isinstance(settings, str) else settings.file.read(1 << 20))
    except (ValueError, RecursionError) as error:
        raise Refusal(f'settings is not JSON ({error}); write it like {{"label": "hired"}}', field="settings") from None


@router.get("")
def list_audits(service: ServiceDependency) -> list[State]:
    """List every audit, the newest first."""
    return service.states()


@router.get("/{id}")
def get_audit(service: ServiceDependency, id: str) -> State:
    """Return an audit's status and progress, and its verdict when it is done."""
    return service.state(id)


@router.delete("/{id}", status_code=204)
def delete_audit(service: ServiceDependency, id: str) -> None:
    """Cancel an audit if it has not ended, and erase it with its uploads."""
    service.delete(id)


@router.get(
    "/{id}/{name}",
    response_class=Response,
    responses={200: {"content": {output.media_type: {} for output in DOWNLOADS.values()}}},
)
def get_output(
    service: ServiceDependency, id: str, name: Annotated[str, Path(json_schema_extra={"enum": [*DOWNLOADS]})]
) -> Response:
    """Return a finished audit in one of its formats."""
    content = service.output(id, name)
    media_type = DOWNLOADS[name].media_type
    headers = {
        "Content-Disposition": f'{"inline" if media_type == "text/html" else "attachment"}; filename="{name}"',
        # A report holds users' text and no script, so none may run in it.
        "Content-Security-Policy": (
            "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'; "
            "form-action 'none'; base-uri 'none'"
        ),
    }
    return Response(content, media_type=media_type, headers=headers)
