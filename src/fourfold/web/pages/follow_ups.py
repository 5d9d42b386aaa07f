"""The pages of a mitigation and of a monitor: first the files, then the options, and then the run with its results."""

from contextlib import suppress
from datetime import UTC, datetime
from mimetypes import guess_type
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from starlette.datastructures import FormData, UploadFile

from fourfold.core.options import join
from fourfold.report.plain_words import without_asides
from fourfold.report.words import capital
from fourfold.web.guard import service_of
from fourfold.web.pages.field_errors import attach_error, in_words, labelled, settings_in
from fourfold.web.pages.follow_up_kinds import KINDS, Kind
from fourfold.web.pages.form import Field, Form, as_number
from fourfold.web.pages.guide import PostedForm
from fourfold.web.pages.rendering import page, redirect, sentence, text_fields
from fourfold.web.pages.results import Results
from fourfold.web.pages.summarize import summarize_upload
from fourfold.web.refusal import Refusal
from fourfold.web.service import Draft
from fourfold.web.workspace import FollowUp, Role, State

router = APIRouter()
_LABELS: dict[Role, str] = {"data": "Data", "images": "Images", "model": "Model", "train": "Training data"}


def _kind_in_path(request: Request) -> str:
    return request.url.path.split("/")[3]


KindName = Annotated[str, Depends(_kind_in_path)]


class _Preparation:
    """A follow-up of one audit that is being prepared. The query names its draft, once it has one."""

    def __init__(self, request: Request, audit: str, kind: str) -> None:
        self._request = request
        self.service = service_of(request)
        self.results = Results(request, audit)
        self.state = self.results.state
        self.kind: Kind = KINDS[kind](self.state, self.results.judged.record)
        self.draft_id = request.query_params.get("draft", "")
        self.draft: Draft | None = self.service.follow_ups.draft(audit, self.draft_id)

    def address(self, step: str = "") -> str:
        """Return the address of the files' page, or of a further step, with the draft and whatever is judged again."""
        query = self.results.judged.query
        if self.draft:
            query += f"{'&' if query else '?'}draft={self.draft.id}"
        return f"/audits/{self.state.id}/{self.kind.name}{step}{query}"

    @property
    def runs(self) -> list[State]:
        of_audit = self.service.follow_ups.of(self.state.id)
        return [run for run in of_audit if run.follow_up and run.follow_up.kind == self.kind.name]

    @property
    def held(self) -> dict[Role, str]:
        """The name of each file that is at hand."""
        uploads = self.draft.uploads if self.draft else self.state.uploads if self.state.kept else {}
        return {role: upload.name for role, upload in uploads.items()}

    @property
    def settings(self) -> dict[str, Any]:
        """The audit's settings, with any policy or threshold that the query judges it by."""
        return self.results.judged.settings(self.state.settings)

    def page(self, template: str, is_refused: bool = False, /, **contents: Any) -> Response:
        shared = self.results.contents(self.kind.name) | {"kind": self.kind, "preparation": self}
        return page(self._request, template, 422 if is_refused else 200, **shared, **contents)

    def files_page(self, errors: dict[Role, str]) -> Response:
        fields = []
        replaced = self.draft.answers["replaced"] if self.draft else {}
        for role in self.kind.roles:
            audited = self.state.uploads.get(role)
            reminder = f"The audit used {audited.name}." if audited and role not in self.held else ""
            if role in replaced and role not in self.held:
                reminder = f"Your answers are kept. Choose {replaced[role]} again."
            hint = f"{self.kind.hints.get(role, '')} {reminder}".strip()
            fields.append(
                Field(
                    role, _LABELS.get(role) or capital(role.replace("_", " ")), "file", [], hint, error=errors.get(role)
                )
            )
        return self.page("follow_up_files.html", bool(errors), fields=fields)

    def take_files(self, posted: FormData) -> dict[Role, str]:
        """Save the posted files in the draft, and return what is wrong with each role's."""
        if self.draft is None:
            self.draft = self.service.follow_ups.begin(self.state.id, self.kind.name, self._latest_options())
        errors = {}
        for role in self.kind.roles:
            try:
                if isinstance(file := posted.get(role), UploadFile) and file.filename:
                    saved = self.service.save_upload(self.draft, role, file.filename, file.file)
                    self.draft.answers["replaced"][role] = saved.name
                    self.draft.transient.pop("columns", None)
                elif role not in self.draft.uploads:
                    errors[role] = "Choose this file."
            except Refusal as refusal:
                errors[role] = sentence(str(refusal))
        if not errors and "columns" not in self.draft.transient:
            try:
                self.draft.transient["columns"] = self._columns(self.draft)
            except Refusal as refusal:
                errors["data"] = in_words(str(refusal), [])
        self.service.save_draft(self.draft)
        return errors

    def _latest_options(self) -> dict[str, list[str]]:
        """Return the answers that a new form starts from: those that were left unsent, or else the last run's."""
        last_run = next(iter(self.runs), None)
        since = datetime.fromisoformat(last_run.created).timestamp() if last_run else 0
        for draft in self.service.follow_ups.drafts_of(self.state.id):
            if draft.answers["kind"] == self.kind.name and draft.touched > since:
                return dict(draft.answers["options"])
        return _as_answers(last_run) if last_run else {}

    def remember(self, posted: FormData) -> None:
        """Save the posted options. What the page's script sends at every keystroke may arrive out of order."""
        answers = text_fields(posted)
        typed_at = as_number(next(iter(answers.get("at", [])), ""))
        if self.draft and (typed_at is None or typed_at >= self.draft.transient.get("typed at", 0)):
            self.draft.transient["typed at"] = typed_at or 0
            self.draft.answers["options"] = {name: answers[name] for name in answers.keys() - {"csrf", "go", "at"}}
            self.service.save_draft(self.draft)

    def _columns(self, draft: Draft) -> list[str]:
        if not self.kind.needs_columns:
            return []
        return [column["name"] for column in self.service.inspect(draft, summarize_upload, self.settings)["columns"]]

    def without_draft(self) -> Response:
        """Return the way on from the options of a draft that is not ready, or has been submitted or erased."""
        run = self.service.follow_ups.made_from(self.state.id, self.draft_id)
        return redirect(f"/runs/{run.id}" if run and not self.draft else self.address())


@router.get("/audits/{audit}/mitigation")
@router.get("/audits/{audit}/monitor")
def files(request: Request, audit: str, kind: KindName) -> Response:
    return _Preparation(request, audit, kind).files_page({})


@router.post("/audits/{audit}/mitigation")
@router.post("/audits/{audit}/monitor")
def upload(request: Request, audit: str, posted: PostedForm, kind: KindName) -> Response:
    preparation = _Preparation(request, audit, kind)
    if preparation.kind.obstacle:
        return redirect(preparation.address())
    if errors := preparation.take_files(posted):
        return preparation.files_page(errors)
    return redirect(preparation.address("/options"))


@router.get("/audits/{audit}/mitigation/options")
@router.get("/audits/{audit}/monitor/options")
def options(request: Request, audit: str, kind: KindName) -> Response:
    """Return the form of options, with the error of the draft's last run beside the field that it is about."""
    preparation = _Preparation(request, audit, kind)
    draft = preparation.draft
    if draft is None or "columns" not in draft.transient:
        return preparation.without_draft()
    form = Form(draft.answers["options"])
    preparation.kind.ask(form, preparation.settings, draft.transient["columns"])
    form.clear_errors()
    last = preparation.service.follow_ups.made_from(audit, draft.id)
    alert = None
    if last and last.error:
        # The field that mends it is of more use than the one that it arose from.
        mending = next(iter(settings_in(last.error.rpartition(";")[2])), None)
        alert = None if attach_error(last.error, {"options": form}, mending) else in_words(last.error, form.fields)
    return preparation.page("follow_up_options.html", asked=form, alert=alert)


@router.post("/audits/{audit}/mitigation/options")
@router.post("/audits/{audit}/monitor/options")
def start(request: Request, audit: str, posted: PostedForm, kind: KindName) -> Response:
    preparation = _Preparation(request, audit, kind)
    service = preparation.service
    draft = preparation.draft
    preparation.remember(posted)
    if posted.get("go") == "save":
        return Response(status_code=204)
    if draft is None or "columns" not in draft.transient:
        return preparation.without_draft()
    draft.transient["address"] = preparation.address("/options")
    if posted.get("go") == "back":
        return redirect(preparation.address())
    form = Form(draft.answers["options"])
    wanted = preparation.kind.ask(form, preparation.settings, draft.transient["columns"])
    alert = None
    if not form.faults:
        follow_up = FollowUp(
            kind=kind, audit=audit, draft=draft.id, query=preparation.results.judged.query, options=wanted.options
        )
        try:
            run = service.follow_ups.submit(draft, follow_up, service.vet(wanted.settings, draft))
        except Refusal as refusal:
            alert = in_words(str(refusal), form.fields)
        else:
            return redirect(f"/runs/{run.id}")
    return preparation.page("follow_up_options.html", True, asked=form, alert=alert)


def _as_answers(run: State) -> dict[str, list[str]]:
    """Return an earlier run's options as a form would post them, so that the next run starts from them."""
    answers = {}
    for name, value in (run.follow_up.options if run.follow_up else {}).items():
        if isinstance(value, list):
            items = list(map(str, value))
            answers[name] = [join(items), *items]
        elif value is not None:
            answers[name] = [str(value).lower() if isinstance(value, bool) else str(value)]
    return answers


@router.get("/runs/{run}")
def show_run(request: Request, run: str) -> Response:
    """Return a follow-up's progress, or its results. One that failed leads back to its form, while that is open."""
    service = service_of(request)
    state, follow_up = _follow_up(request, run)
    draft = service.follow_ups.draft(follow_up.audit, follow_up.draft)
    way_back = draft.transient.get("address") if draft else None
    if way_back and state.error and service.follow_ups.made_from(follow_up.audit, follow_up.draft) == state:
        return redirect(way_back)
    if request.url.query != follow_up.query.removeprefix("?"):
        return redirect(f"/runs/{state.id}{follow_up.query}")
    preparation = _Preparation(request, follow_up.audit, follow_up.kind)
    form = Form({})
    preparation.kind.ask(form, state.settings, [])

    def reword(text: str) -> str:
        return labelled(without_asides(text), form.fields)

    seconds = int((datetime.now(UTC) - datetime.fromisoformat(state.started or state.created)).total_seconds())
    contents: dict[str, Any] = {"run": state, "way_back": way_back, "seconds": seconds, "reword": reword, "drawn": None}
    if state.status == "done":
        saved = service.follow_ups.read(run, preparation.kind.record_file)
        contents |= {"drawn": preparation.kind.draw(saved, reword), "made": service.follow_ups.files(run)}
    return preparation.page("run.html", **contents)


@router.post("/runs/{run}")
def manage_run(request: Request, run: str, posted: PostedForm) -> Response:
    """Cancel or delete a follow-up, as the form asks."""
    service = service_of(request)
    state, follow_up = _follow_up(request, run)
    if posted.get("do") != "delete":
        service.cancel(run)
        return redirect(f"/runs/{state.id}")
    with suppress(Refusal):  # A double click deletes it twice.
        service.follow_ups.delete(state)
    return redirect(f"/audits/{follow_up.audit}/{follow_up.kind}")


@router.get("/runs/{run}/{name}")
def download(request: Request, run: str, name: str) -> Response:
    content = service_of(request).follow_ups.read(run, name)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=guess_type(name)[0] or "application/octet-stream")


def _follow_up(request: Request, run: str) -> tuple[State, FollowUp]:
    state = service_of(request).state(run)
    if state.follow_up is None:
        raise Refusal("there is nothing at this address", 404)
    return state, state.follow_up
