"""A model behind HTTP, asked in MLflow's scoring protocol."""

from threading import Event
from typing import Any

from fourfold.errors import ModelError
from fourfold.models.adapter import Adapter
from fourfold.models.address import Address
from fourfold.models.frames import as_pandas
from fourfold.models.http import Client, Failure, concurrently
from fourfold.models.named_outputs import as_table
from fourfold.models.outputs import as_array

MAX_ROWS, MAX_CELLS, WORKERS = 1000, 100_000, 4
TIMEOUT = 60.0


def adapt_endpoint(url: str, timeout: float | None = None) -> Adapter:
    address = Address(url)
    client = Client(address, address.path or "/invocations", timeout or TIMEOUT)
    return Adapter(name=client.shown, kind="HTTP endpoint", score=_Scorer(client), remote=True)


class _Scorer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._rows = MAX_ROWS

    def __call__(self, batch: Any) -> Any:
        frame = as_pandas(batch)
        columns = [str(name) for name in frame.columns]
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()

        def predict(part: list[Any], stop: Event) -> list[Any]:
            reply = self._client.request({"dataframe_split": {"columns": columns, "data": part}}, stop)
            return self._answers(reply, len(part))

        while True:
            size = max(min(self._rows, MAX_CELLS // len(columns), len(rows)), 1)
            parts = [rows[start : start + size] for start in range(0, len(rows), size)]
            try:
                answers = dict(concurrently(predict, parts, WORKERS))
            except Failure as failure:
                if failure.status != 413 or size == 1:
                    raise self._client.explain(failure) from None
                self._rows = size // 2
            else:
                return self._table([answer for index in range(len(parts)) for answer in answers[index]])

    def _answers(self, reply: Any, rows: int) -> list[Any]:
        # MLflow 1 sent the bare list.
        answers = reply.get("predictions") if isinstance(reply, dict) else reply
        if not isinstance(answers, list):
            raise self._client.error('sent no list of "predictions"; it must speak MLflow\'s scoring protocol')
        if len(answers) != rows:
            raise self._client.error(f"sent {len(answers):,} predictions for {rows:,} rows; make it answer each")
        return answers

    def _table(self, answers: list[Any]) -> Any:
        """Return plain predictions as an array. Those with named fields are read as any model's are."""
        cells = (cell for answer in answers for cell in (answer if isinstance(answer, list) else [answer]))
        kinds = {type(cell) for cell in cells} - {type(None)}
        if not (kinds <= {int, float, bool} or kinds in ({str}, {dict})):
            raise self._client.error("sent predictions that are not all numbers or all labels; send one or the other")
        try:
            return as_table(answers, len(answers)) if kinds == {dict} else as_array(answers, len(answers))
        except ModelError as error:
            raise self._client.error(f"sent predictions that cannot be read: {error}") from None
