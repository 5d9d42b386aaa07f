"""How a check that samples in rounds came to its sample size."""

from typing import Annotated, Literal

from pydantic import Field

from fourfold.record.base import Count, Stored

StopReason = Literal["settled", "cap", "data", "given"]


class Sampling(Stored):
    """The looks that a check took at its sample, and why it took no more."""

    sizes: Annotated[list[Count], Field(min_length=1)]
    """The number of examples at each look that was taken."""
    cap: Count
    """The number that it would have gone on to."""
    spent: Annotated[float, Field(gt=0, le=1)]
    """The share of the error rate that the last of these looks had."""
    stopped: StopReason
    """Its gates were `settled` and its scores tight enough, or it reached the effort's `cap`, the end of the `data`, or
    the size that was `given` in its option `rows`."""
    policy: str | None = None
    """The name of the policy that decided when to stop. A record may since have been judged by another."""

    @property
    def ended_early(self) -> bool:
        return self.stopped == "settled"

    @property
    def brief(self) -> str:
        """The number of looks and the reason for stopping, for a cell of a table."""
        reasons = {"settled": "settled", "cap": "effort's cap", "data": "all examples", "given": "size given"}
        return f"{len(self.sizes)}: {reasons[self.stopped]}"

    @property
    def sentence(self) -> str:
        """The same for a reader, or nothing where the one planned look leaves nothing to explain."""
        looks = len(self.sizes)
        if self.ended_early:
            return (
                f"Sampling stopped after {looks} {'looks' if looks > 1 else 'look'}, at {self.sizes[-1]:,} of up to "
                f"{self.cap:,} examples, once the {self.policy} policy's gates were settled and its scores tight "
                "enough. The intervals are widened to allow for stopping."
            )
        if looks == 1:
            return ""
        end = "all that the data has" if self.stopped == "data" else "the most that this effort allows"
        return (
            f"Sampling took {looks} looks and went on to {self.cap:,} examples, which is {end}. The intervals are "
            "widened to allow for the earlier looks."
        )
