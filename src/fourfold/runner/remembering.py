"""Deciding whether the checks may share the model's answers, and starting the memo from those that it has given."""

from collections.abc import Collection

import numpy as np

from fourfold.core.reader import Prepared
from fourfold.core.subject import Bench
from fourfold.errors import ModelError
from fourfold.models.engine import Engine
from fourfold.models.memo import AnswerMemo, keys_of
from fourfold.runner.execute import skip_reason
from fourfold.runner.plan import PlannedCheck

_PROBE_SIZES = (1, 3, 7, 15)
"""Vector code treats the last few rows of a batch in another way than the rest, so these batches have such rows."""


def memo_for(prepared: Prepared, steps: Collection[PlannedCheck]) -> AnswerMemo | None:
    """Return a memo of the answers to the audited and training rows, or None if answers must not be reused.

    The last digits of some models' scores depend on the rest of the batch. With a memo they would depend on which check
    asked first, and so on what else runs. That is accepted only where answers are costly.
    """
    subject = prepared.subject
    bench = subject.bench
    is_steady = any(premise.id == "deterministic" and premise.status == "tested" for premise in prepared.premises)
    is_asked = any("model" in step.check.needs and not skip_reason(step, subject) for step in steps)
    # A language model's replies have a cache of their own.
    if bench is None or not is_steady or not is_asked or bench.grader is not None or bench.model.adapter.prompts:
        return None
    adapter = bench.model.adapter
    if keys_of(bench.examples.x[:1]) is None or not (adapter.remote or adapter.cost or _repeats_exactly(bench)):
        return None
    memo = AnswerMemo()
    for examples in (bench.examples, bench.train):
        if examples and (keys := keys_of(examples.x)) is not None:
            memo.remember(keys, examples.answers)
    return memo


def _repeats_exactly(bench: Bench) -> bool:
    """Return whether some examples get the same scores, to the last bit, in batches of other sizes."""
    rows = np.arange(sum(_PROBE_SIZES)) % len(bench.examples)
    for batch in np.split(rows, np.cumsum(_PROBE_SIZES)[:-1]):
        examples = bench.examples[batch]
        try:
            again = Engine(bench.model).draws(examples.x, 1)
        except ModelError:
            return False
        first = examples.answers
        if not (np.array_equal(again.scores, first.scores) and np.array_equal(again.decisions, first.decisions)):
            return False
    return True
