"""The history of audits, and the comparison of some of them."""

from fastapi import APIRouter, Request, Response

from fourfold.errors import InputError
from fourfold.remedies.compare import show
from fourfold.report.plain_words import without_flags
from fourfold.web.guard import service_of
from fourfold.web.pages import differences
from fourfold.web.pages.rendering import page, sentence

router = APIRouter()
_MAX_COMPARED = 6


@router.get("/audits")
def history(request: Request) -> Response:
    return _history(request)


@router.get("/compare")
def compare(request: Request) -> Response:
    from fourfold.remedies.compare.run import compare_records

    service = service_of(request)
    chosen = list(dict.fromkeys(request.query_params.getlist("audit")))
    if not 2 <= len(chosen) <= _MAX_COMPARED:
        return _history(request, chosen, f"Tick from 2 to {_MAX_COMPARED} finished audits to compare.")
    try:
        states = sorted(map(service.state, chosen), key=lambda state: state.created)
        records = [service.record(state.id) for state in states]
        table = differences.side_by_side(states, records)
        compared = compare_records(dict(zip(differences.distinct_names(records, table), records, strict=True)))
    except InputError as error:
        return _history(request, chosen, sentence(service.for_client(str(error))))
    contents = show.contents(compared) | {"reword": lambda text: without_flags(text, *records)}
    return page(request, "compare.html", states=states, differences=table, **contents)


def _history(request: Request, chosen: list[str] | None = None, error: str | None = None) -> Response:
    states = service_of(request).states()
    traits = differences.in_history(states)
    status = 422 if error else 200
    return page(request, "history.html", status, states=states, traits=traits, chosen=chosen or [], error=error)
