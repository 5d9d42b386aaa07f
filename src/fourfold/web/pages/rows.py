"""The explorer's pages: the list of an audit's rows, and one row with its explanation and its edited copy."""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from fourfold.record.evidence import Evidence
from fourfold.report.figures import Figure, evidence_figure
from fourfold.report.plain_words import without_flags
from fourfold.web.guard import service_of
from fourfold.web.pages.details import counterexamples_of_row
from fourfold.web.pages.form import Form, Given
from fourfold.web.pages.guide import PostedForm
from fourfold.web.pages.rendering import page, sentence, text_fields
from fourfold.web.pages.results import Results
from fourfold.web.pages.row_filters import choose_rows
from fourfold.web.refusal import Refusal
from fourfold.web.rows.explorer import has_files
from fourfold.web.rows.listing import Listing
from fourfold.web.rows.stored import InputField, OpenedRow, WhatIf

router = APIRouter()
PAGE_SIZE = 25
_MAX_COUNTEREXAMPLES = 2


class _Exploration:
    """An audit's rows, filtered and sorted as the request's query asks."""

    def __init__(self, request: Request, audit: str) -> None:
        self.results = Results(request, audit)
        self.state = self.results.state
        self.explorer = service_of(request).rows
        self.stored = self.explorer.stored(self.state)
        self.listing = Listing.of(self.results.judged.original, self.stored)
        self.form = Form(text_fields(request.query_params))
        self.chosen: list[int] = choose_rows(self.form, self.listing).tolist() if self.listing else []

    def address(self, number: int | None = None, **more: Any) -> str:
        """Return the address of the list or of one row, with the filters and whatever is judged again."""
        answers = {
            field.name: field.values[0] for field in self.form.fields if any(self.form.given.get(field.name, ()))
        }
        query = urlencode(self.results.judged.changes | answers | more)
        return f"/audits/{self.state.id}/rows{'' if number is None else f'/{number}'}{'?' if query else ''}{query}"

    def contents(self) -> dict[str, Any]:
        own = {"listing": self.listing, "address": self.address, "has_files": has_files(self.state)}
        return self.results.contents("rows") | own | {"stored": self.stored}


@router.get("/audits/{audit}/rows")
def list_rows(request: Request, audit: str, at: int = 1) -> Response:
    rows = _Exploration(request, audit)
    last = max(math.ceil(len(rows.chosen) / PAGE_SIZE), 1)
    at = min(max(at, 1), last)
    start = (at - 1) * PAGE_SIZE
    paging = {"shown": rows.chosen[start : start + PAGE_SIZE], "start": start, "page_number": at, "last_page": last}
    return page(request, "rows.html", **rows.contents(), **paging, filters=rows.form, chosen=rows.chosen)


@router.get("/audits/{audit}/rows/{number}")
def show_row(request: Request, audit: str, number: int) -> Response:
    return _row_page(request, audit, number, None)


@router.post("/audits/{audit}/rows/{number}")
def edit_row(request: Request, audit: str, number: int, posted: PostedForm) -> Response:
    """Ask the model about the row as it was edited. The values are posted, so that no address or log holds them."""
    return _row_page(request, audit, number, text_fields(posted))


def _row_page(request: Request, audit: str, number: int, posted: Given | None) -> Response:
    rows = _Exploration(request, audit)
    listing = rows.listing
    if listing is None or (index := listing.find(number)) is None:
        raise Refusal("this audit lists no such row; choose one under Rows", 404)
    opened = what_if = trouble = None
    typed: dict[int, str] = {}
    try:
        opened = rows.explorer.open(rows.state, number)
    except Refusal as refusal:
        trouble = sentence(without_flags(str(refusal), rows.results.record))
        opened = rows.stored.opened.get(number)
    if opened and posted is not None:
        typed = _edits(opened.inputs, posted)
        what_if = _ask(rows, number, opened, typed)

    place = rows.chosen.index(index) if index in rows.chosen else None
    sides = {} if place is None else {"Previous row": place - 1, "Next row": place + 1}
    record = rows.results.judged.original
    contents = {
        "number": number,
        "index": index,
        "opened": opened,
        "trouble": trouble,
        "typed": typed,
        "what_if": what_if,
        "found": counterexamples_of_row(record, number, _MAX_COUNTEREXAMPLES),
        "is_random": any(premise.id == "deterministic" and premise.status != "tested" for premise in record.premises),
        "back": rows.address(at=(place or 0) // PAGE_SIZE + 1),
        "neighbours": {
            label: rows.address(int(listing.numbers[rows.chosen[side]]))
            for label, side in sides.items()
            if 0 <= side < len(rows.chosen)
        },
        "drawn": _figures,
    }
    status = 422 if what_if and not what_if.evidence else 200
    return page(request, "row.html", status, **rows.contents(), **contents)


def _edits(inputs: Sequence[InputField], posted: Given) -> dict[int, str]:
    """Return the values that differ from those shown, by index. So a masked value that is left alone stays whole."""
    typed = {index: values[0] for index in range(len(inputs)) if (values := posted.get(f"input-{index}"))}
    return {
        index: "\n".join(value.splitlines())
        for index, value in typed.items()
        if value.strip().splitlines() != inputs[index].value.strip().splitlines()
    }


def _ask(rows: _Exploration, number: int, opened: OpenedRow, edits: Mapping[int, str]) -> WhatIf:
    if not edits:
        return WhatIf(notes=["Change a value first." if opened.inputs else "This row has no value to change."])
    try:
        return rows.explorer.what_if(rows.state, number, edits)
    except Refusal as refusal:
        return WhatIf(notes=[sentence(str(refusal))])


def _figures(evidence: Sequence[Evidence]) -> list[Figure]:
    return [evidence_figure(each, []) for each in evidence]
