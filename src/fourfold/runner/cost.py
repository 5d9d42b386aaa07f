"""The cost of an audit: the estimate before it starts, the rows that a cap affords, and the use afterwards."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fourfold.core.job import ALLOWANCE
from fourfold.core.reader import Encoded
from fourfold.core.settings import Settings
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.budget import Budget, BudgetSpent, count_tokens, spending
from fourfold.record.usage import Usage
from fourfold.runner.plan import PlannedCheck

MAX_REPEATS = 60
"""The most rows that a language model is asked about again, to measure how its replies vary."""
JUDGE_REQUESTS = 2
"""The most for one answer: the verdict, and the control that the answer did not instruct the judge."""
_READ_ONLY = ("performance.overall", "fairness.groups", "fairness.stereotypes", "privacy.personal")
"""The checks that read the audited rows' predictions, and send nothing of their own."""
_ROWS_SHARE = 0.4
_ROWS_SHARE_ALONE = 0.8
"""The share of the cap for the audited rows, where no check sends requests. The rest is for repeats and retries."""
_OVERHEAD = 2
"""The requests that a prediction endpoint gets besides the rows: a probe, and some rows again."""
_OVERRUN = 1.15
_MIN_ROWS = 2
_MAX_PILOT_ROWS = 12
_MAX_SIZED_PROMPTS = 50


@contextmanager
def budgeted(settings: Settings) -> Iterator[Budget]:
    """Yield the audit's budget. Raise `InputError` if it is spent before any row has been audited."""
    try:
        with spending(Budget(settings.max_requests)) as budget:
            yield budget
    except BudgetSpent:
        raise InputError(
            f"--max-requests {settings.max_requests:,} is too few to get a sample of the rows answered, "
            f"counting retries and any judge ({budget.requests:,} were sent); raise it"
        ) from None


def count_senders(steps: Sequence[PlannedCheck], settings: Settings) -> int:
    """Return how many of the planned checks may send requests of their own."""
    checks = [step.check for step in steps if not step.left_out_by and step.check.id not in _READ_ONLY]
    runnable = [check for check in checks if settings.train is not None or "train" not in check.needs]
    return sum("model" in check.needs for check in runnable)


def refuse_idle_cap(settings: Settings, budget: Budget) -> None:
    """Raise `InputError` for a cap that would count nothing, so that nobody relies on it."""
    if settings.max_requests is None:
        return
    if budget.limit is None:
        raise InputError("--max-requests caps one audit, and this runs several; leave it out")
    if not budget.is_metered:
        raise InputError(
            "--max-requests counts requests to an endpoint or a language model, and this audit has neither; "
            "leave it out, or bound the work with --effort"
        )


class RowAllowance:
    """How many rows the cap affords, at the requests that a row has been seen to take."""

    def __init__(self, budget: Budget, senders: int, columns: int, tables: int) -> None:
        self._budget = budget
        self._requests = (budget.limit or math.inf) * (_ROWS_SHARE if senders else _ROWS_SHARE_ALONE)
        self._judge = JUDGE_REQUESTS if budget.meters_judge else 0
        self._rows_per_request = max(int(min(budget.rows_per_request, budget.cells_per_request / columns)), 1)
        if budget.limit is not None and budget.rows_per_request > 1:
            self._requests = _batches_for_rows(budget, self._requests, tables)

    def rows(self, wanted: int, requests_per_row: float = 1) -> int:
        batches = self._requests / (requests_per_row + self._judge)
        return int(min(wanted, max(batches * self._rows_per_request, _MIN_ROWS)))

    def try_rows(self, wanted: int, ask: Callable[[int], object], is_cached: bool) -> int:
        """Return how many rows to audit, after learning from the first few what retries and tool rounds cost.

        `ask` puts so many of the first rows to the model. Where replies are kept, the sample grows in steps, and one
        that runs out of requests falls back on the step before, which is a random sample too.
        """
        budget = self._budget
        if budget.limit is None or budget.rows_per_request > 1:
            return self.rows(wanted)
        start = budget.requests
        answered = 0
        size = min(max(self.rows(wanted) // 8, _MIN_ROWS), _MAX_PILOT_ROWS, wanted)
        while size > answered:
            try:
                with budget.at_most(_OVERRUN * self._requests - (budget.requests - start) if answered else math.inf):
                    ask(size)
            except BudgetSpent:
                if not answered:
                    raise
                break
            answered = size
            requests_per_row = max((budget.requests - start) / answered, 1)
            if not is_cached:
                self._requests -= budget.requests - start
                return self.rows(wanted, requests_per_row)
            size = min(self.rows(wanted, requests_per_row), 2 * answered)
        return answered


def _batches_for_rows(budget: Budget, share: float, tables: int) -> int:
    """Return how many requests the rows may take at a prediction endpoint, or raise `InputError` before any is sent."""
    fewest = _OVERHEAD + tables
    if budget.left < fewest:
        raise InputError(
            f"--max-requests {budget.limit:,} is too few: it takes {fewest} to learn what the endpoint returns, send "
            "some rows and see that it repeats its answers; raise it"
        )
    # A probe may send all the rows once more, to learn the classes.
    return max(int(min(share, (budget.left - fewest + 1) / 2)), 1)


def announce(budget: Budget, settings: Settings, adapter: Adapter, encoded: Encoded, senders: int) -> None:
    """Estimate the audit's requests and tokens, and say so on standard error before the rows are sent."""
    if not budget.meters_model or budget.estimated_requests:
        return
    x = encoded.inputs[0]
    per_row = 1 + (JUDGE_REQUESTS if budget.meters_judge else 0)
    for_rows = math.ceil(sum(map(len, encoded.inputs)) / budget.rows_per_request) * per_row
    line = f"Estimate: {for_rows:,} {'request' if for_rows == 1 else 'requests'} for {len(x):,} rows"
    if budget.rows_per_request > 1 or not adapter.cost:
        budget.estimated_requests = for_rows
        line += f", and one for every {budget.rows_per_request:,} rows that the checks make, or part of that"
    else:
        per_check = int(ALLOWANCE[settings.effort] / adapter.cost)
        total = for_rows + (min(len(x), MAX_REPEATS) + senders * per_check) * per_row
        budget.estimated_requests = min(total, budget.limit or total)
        batch = encoded.codec.decode(x[:: max(len(x) // _MAX_SIZED_PROMPTS, 1)])
        prompts = adapter.prompts(batch) if adapter.prompts else [str(getattr(item, "text", item)) for item in batch]
        budget.estimated_tokens = budget.estimated_requests * count_tokens("".join(prompts)) // len(prompts)
        line += f", and up to about {budget.estimated_requests:,} in all, "
        line += f"with {budget.estimated_tokens:,} tokens in prompts"
    cap = "--max-requests sets a cap" if budget.limit is None else f"The cap is {budget.limit:,}"
    print(f"{line}. {cap}.", file=sys.stderr)


def usage_of(budget: Budget, has_workers: bool) -> Usage | None:
    """Return what was sent, or None for an audit of a model whose calls are not counted."""
    if not budget.is_metered:
        return None
    counts = {name: getattr(budget, name) for name in Usage.model_fields if name != "omits_workers"}
    return Usage(**counts, omits_workers=has_workers)
