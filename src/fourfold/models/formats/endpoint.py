"""A model behind HTTP. Rows are sent in MLflow's scoring protocol, and prompts in OpenAI's."""

import re
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from fourfold.errors import ModelError
from fourfold.models.adapter import Adapter
from fourfold.models.address import Address
from fourfold.models.frames import as_pandas
from fourfold.models.generators.base import LanguageModel
from fourfold.models.generators.endpoint import endpoint_generator
from fourfold.models.http import Client, Failure, concurrently
from fourfold.models.named_outputs import as_table
from fourfold.models.outputs import as_array
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest

MAX_ROWS = 1000
MAX_CELLS = 100_000
WORKERS = 4
TIMEOUT = 60.0


@dataclass(frozen=True)
class Endpoint:
    """An address that has not been contacted yet."""

    url: str = field(repr=False)
    timeout: float | None


def is_address(model: object) -> bool:
    """Return whether the model is written as a URL of any scheme. `Address` says which schemes are served."""
    return isinstance(model, str) and bool(re.match(r"\s*[A-Za-z][\w+.-]+://", model))


def _adapt_to_table(endpoint: Endpoint, request: ModelRequest) -> Adapter:
    address = Address(endpoint.url)
    client = Client(address, address.path or "/invocations", endpoint.timeout or TIMEOUT)
    return Adapter(name=client.shown, kind="HTTP endpoint", score=_Scorer(client), remote=True)


def _adapt_to_prompts(endpoint: Endpoint, request: ModelRequest) -> LanguageModel:
    return endpoint_generator(endpoint.url, request.model_name, request.answer_tokens, endpoint.timeout)


class _Scorer:
    """Sends a frame in concurrent chunks, and halves their size whenever the server finds one too large."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._max_rows = MAX_ROWS
        client.account.budget.rows_per_request = MAX_ROWS
        client.account.budget.cells_per_request = MAX_CELLS

    def __call__(self, batch: Any) -> Any:
        frame = as_pandas(batch)
        columns = [str(name) for name in frame.columns]
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()

        def predict(chunk: list[Any], stop: Event) -> list[Any]:
            reply = self._client.request({"dataframe_split": {"columns": columns, "data": chunk}}, stop)
            return self._predictions_in(reply, len(chunk))

        while True:
            capacity = max(min(self._max_rows, MAX_CELLS // len(columns)), 1)
            self._client.account.budget.rows_per_request = capacity
            size = max(min(capacity, len(rows)), 1)
            chunks = [rows[start : start + size] for start in range(0, len(rows), size)]
            try:
                by_chunk = dict(concurrently(predict, chunks, WORKERS))
            except Failure as failure:
                if failure.status != 413 or size == 1:
                    raise self._client.explain(failure) from None
                self._max_rows = size // 2
            else:
                return self._parse([prediction for index in range(len(chunks)) for prediction in by_chunk[index]])

    def _predictions_in(self, reply: Any, rows: int) -> list[Any]:
        # MLflow 1 sends the bare list.
        predictions = reply.get("predictions") if isinstance(reply, dict) else reply
        if not isinstance(predictions, list):
            raise self._client.error('sent no list of "predictions"; it must speak MLflow\'s scoring protocol')
        if len(predictions) != rows:
            raise self._client.error(f"sent {len(predictions):,} predictions for {rows:,} rows; make it answer each")
        return predictions

    def _parse(self, predictions: list[Any]) -> Any:
        """Return plain predictions as an array, and those with named fields as a frame."""
        cells = (cell for row in predictions for cell in (row if isinstance(row, list) else [row]))
        types = {type(cell) for cell in cells} - {type(None)}
        if not (types <= {int, float, bool} or types in ({str}, {dict})):
            raise self._client.error("sent predictions that are not all numbers or all labels; send one or the other")
        read = as_table if types == {dict} else as_array
        try:
            return read(predictions, len(predictions))
        except ModelError as error:
            raise self._client.error(f"sent predictions that cannot be read: {error}") from None


FORMAT = ModelFormat(
    name="endpoint",
    title="an address",
    accepts_address=is_address,
    accepts_object=lambda model: isinstance(model, Endpoint),
    # A plug-in may serve a scheme of its own.
    priority=-1,
    load=lambda url, request: LoadedModel(Endpoint(url, request.timeout)),
    runs_code=False,
    adapters={"table": _adapt_to_table, "prompt": _adapt_to_prompts},
)
