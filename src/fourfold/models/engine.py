"""The query engine: the only way to a model, after the first probes that learn how to feed it and read its outputs.

A search is a generator. It yields a batch of candidates, is sent the model's answers, and returns its result.
The engine runs many searches side by side and merges their batches, because a model answers one call of ten
thousand rows far sooner than a hundred calls of a hundred.
"""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fourfold.errors import ModelError, brief
from fourfold.models.cache import asking_afresh
from fourfold.models.language.network import TokenGradients, network_of
from fourfold.models.memo import AnswerMemo, Keys, keys_of
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.models.repeats import STAGES, typical_answers
from fourfold.models.tensors import Block
from fourfold.models.threads import cores, parallel_map
from fourfold.models.vision.feeding import answer_on_device
from fourfold.models.vision.gradients import image_gradients
from fourfold.stats.arrays import Floats, Ints, Items

T = TypeVar("T")
Search = Generator[Items, Predictions, T]

MAX_CELLS = 2_000_000
"""Rows times columns in one call to the model."""
MAX_ROWS = 50_000
GRADIENT_QUERIES = 2
"""The queries that a text's gradient costs: a pass forward, and as much again backward."""
_ROWS_A_THREAD = 2000


class Ended(NamedTuple, Generic[T]):
    result: T | None
    queries: int
    finished: bool
    """False where the search wanted more queries than its budget: it decided nothing."""


class Engine:
    def __init__(self, model: Model, most_cells: int = MAX_CELLS, memo: AnswerMemo | None = None) -> None:
        self.model = model
        self.queries = 0
        """Rows asked about so far, whether or not the memo knew them. A random model's repeats are not counted."""
        self._memo = memo
        self._batch = min(max(most_cells // model.codec.width, 1), MAX_ROWS)
        if placement := model.adapter.placement:
            self._batch = max(self._batch, placement.batch_size or 1)

    def ask(self, x: Items, advance: Callable[[int], object] = lambda rows: None) -> Predictions:
        """Return predictions in the order of `x`, which has at least one row. Repeated rows are asked once.

        For a random model they are its typical answers, each taken from several calls.
        """
        keys = keys_of(x)
        first, places = (np.arange(len(x)), np.arange(len(x))) if keys is None else _distinct(keys)
        parts = []
        batch = max(self._batch // STAGES[0], 1) if self.model.random else self._batch
        for start in range(0, len(first), batch):
            rows = first[start : start + batch]
            parts.append(self._recall_or_ask(x, rows, keys))
            self.queries += len(rows)
            advance(len(rows))
        advance(len(x) - len(first))
        return Predictions.join(parts)[places]

    def draws(self, x: Items, times: int) -> Predictions:
        """Return `times` separate answers to the first example, then as many to the second, and so on.

        The copies share a batch, so they differ even for a model that seeds its generator anew for each call.
        """
        rows = np.repeat(np.arange(len(x)), times)
        parts = []
        with asking_afresh():
            for start in range(0, len(rows), self._batch):
                parts += self._answer(x[rows[start : start + self._batch]])
        return Predictions.join(parts)

    def gradients(self, x: Floats, decisions: Ints, of_logits: bool = False) -> Floats:
        """Return `Model.gradient` of the rows of a table. Each row counts as a query."""
        self.queries += len(x)
        batches = [slice(start, start + self._batch) for start in range(0, len(x), self._batch)]
        return np.concatenate([self.model.gradient(x[rows], decisions[rows], of_logits) for rows in batches])

    def image_gradients(
        self, pixels: Block, weigh: Callable[[Floats, slice], Any], fast: bool = False
    ) -> tuple[Predictions, Block]:
        """Return the predictions, and the gradient of each image's weighted sum of logits, from one pass.

        `weigh` takes a batch's logits and its place in `pixels`; see `vision.gradients`. With `fast` the pass may be in
        bf16, so what it finds must be asked again. Each image counts as a query.
        """
        answers, gradients = image_gradients(self.model, pixels, weigh, fast, self._batch)
        self.queries += len(answers)
        return answers, gradients

    def token_gradients(self, texts: Items, weights: Floats) -> list[TokenGradients]:
        """Return the gradient of each text's weighted sum of logits. `weights` has a column for each class."""
        network = network_of(self.model.adapter)
        if network is None:
            raise LookupError("this model has no gradients")
        has_one_output = network.outputs == 1
        try:
            gradients = network.token_gradients(
                texts.tolist(), weights[:, [self.model.scored_class]] if has_one_output else weights
            )
        except Exception as error:
            raise ModelError(f"the model's gradient raised {brief(error)}") from error
        self.queries += GRADIENT_QUERIES * len(texts)
        return gradients

    def _recall_or_ask(self, x: Items, rows: Ints, keys: Keys | None) -> Predictions:
        if self.model.random:
            return typical_answers(self.draws, x[rows])
        if self._memo is None or keys is None:
            return Predictions.join(self._answer(x[rows]))
        return self._memo.answer(keys[rows], lambda unknown: Predictions.join(self._answer(x[rows[unknown]])))

    def _answer(self, x: Items) -> list[Predictions]:
        if answers := answer_on_device(self.model, x):
            return answers
        threads = min(cores(), len(x) // _ROWS_A_THREAD) if self.model.adapter.threaded else 1
        if threads < 2:
            return [self.model.answer(x)]
        return parallel_map(self.model.answer, np.array_split(x, threads), most=threads)

    def run(
        self,
        searches: Iterable[Search[T]],
        budget: int | None = None,
        advance: Callable[[int], object] = lambda done: None,
    ) -> list[Ended[T]]:
        """Run each search to its end, or until it would pass `budget` queries. Results keep their order."""
        waiting = enumerate(searches)
        live: dict[int, tuple[Search[T], Items]] = {}
        spent: dict[int, int] = {}
        ended: dict[int, Ended[T]] = {}

        def step(number: int, search: Search[T], answers: Predictions | None) -> int:
            """Move a search on to its next request, and return the size of that."""
            try:
                request = next(search) if answers is None else search.send(answers)
            except StopIteration as stop:
                ended[number] = Ended(stop.value, spent[number], True)
            else:
                if budget is None or spent[number] + len(request) <= budget:
                    spent[number] += len(request)
                    live[number] = search, request
                    return len(request)
                search.close()
                ended[number] = Ended(None, spent[number], False)
            advance(1)
            return 0

        requested = 0
        while True:
            while requested < self._batch and (fresh := list(islice(waiting, 1))):
                spent[fresh[0][0]] = 0
                requested += step(*fresh[0], None)
            if not live:
                return [ended[number] for number in sorted(ended)]
            asking = live
            live = {}
            answers = self.ask(np.concatenate([request for _, request in asking.values()]))
            requested = start = 0
            for number, (search, request) in asking.items():
                requested += step(number, search, answers[start : start + len(request)])
                start += len(request)


def _distinct(keys: Keys) -> tuple[Ints, Ints]:
    """Return the first of each distinct example, and each example's index among those."""
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[places]
