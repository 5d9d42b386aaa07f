"""Sampling in rounds, until a stopping rule has nothing left to ask or the effort's cap is reached.

    rounds = Rounds(job, cap, least=30, available=len(job.bench.examples))
    for look in rounds:
        outcomes += measure(examples[look.new])
        rounds.review(lambda interim: add_findings(interim, outcomes))
    result.sampling.append(rounds.sampling)
    add_findings(result, outcomes)

The examples must come in a random order. The check learns only which findings want more of them, and never a verdict.
"""

from collections.abc import Callable, Iterator

from fourfold.core.job import Job, Result
from fourfold.models.adapter import Adapter
from fourfold.record.finding import Finding
from fourfold.record.sampling import Sampling, StopReason
from fourfold.stats.looks import Look, plan_looks

CHEAP_COST = 1e7
"""The multiply-adds for one example under which a network is as cheap as a model of a table."""


class Rounds:
    """The looks at one sample.

    There is just one where there is no stopping rule, where the user set `rows`, and where a cheap model can be tried
    on all the data, which is worth more than the moment that stopping would save.
    """

    def __init__(self, job: Job, cap: int, least: int, available: int) -> None:
        """Plan looks at `least` to `cap` examples, of the `available` ones that the data has."""
        self._job = job
        self._available = available
        self.cap = min(cap, available)
        is_fixed = not job.may_stop_early or (available <= cap and _is_cheap(job.bench.model.adapter))
        self.looks = plan_looks(self.cap, self.cap if is_fixed else least)
        self._taken = 0
        self._is_settled = False

    def __iter__(self) -> Iterator[Look]:
        while self._taken < len(self.looks) and not self._is_settled:
            self._taken += 1
            yield self.looks[self._taken - 1]

    def review(self, add_findings: Callable[[Result], object]) -> list[Finding]:
        """Return the findings that want more examples. If there are none, this look is the last.

        `add_findings` records all that has been measured so far in the result that it is given, which is then thrown
        away. It is not called at the last planned look.
        """
        rule = self._job.stopping
        if rule is None or self._taken == len(self.looks):
            return []
        interim = Result(self._job.check, sampling=[self.sampling])
        add_findings(interim)
        unsettled = rule.unsettled(interim.findings)
        self._is_settled = not unsettled and bool(rule.watched(interim.findings))
        return unsettled

    @property
    def sampling(self) -> Sampling:
        """The account of the looks so far. A result that holds it widens the interval of each finding that it adds."""
        taken = self.looks[: self._taken]
        rule = self._job.stopping
        return Sampling(
            sizes=[look.size for look in taken],
            cap=self.cap,
            spent=taken[-1].spent,
            stopped=self._reason(),
            policy=rule.policy if rule and len(self.looks) > 1 else None,
        )

    def _reason(self) -> StopReason:
        if self._taken < len(self.looks):
            return "settled"
        if self.cap == self._available:
            return "data"
        return "given" if "rows" in self._job.given else "cap"


def _is_cheap(adapter: Adapter) -> bool:
    return not adapter.remote and (adapter.cost or 0) < CHEAP_COST
