"""The options of the statistical verification."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from fourfold.core.check import Options, Several

_MIN_FRACTION = 1e-9
"""Much nearer to 0 or 1, the tests' logarithms and the sample bound are lost to rounding."""
Risk = Annotated[float, Field(ge=_MIN_FRACTION, lt=0.5)]
Fraction = Annotated[float, Field(ge=_MIN_FRACTION, le=1 - _MIN_FRACTION)]


class ProcedureOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 50_000
    """The most draws from each distribution."""
    methods: Annotated[Several[Literal["sprt", "gaps", "chain"]], Field(min_length=1)] = ["sprt", "gaps", "chain"]
    """sprt tests individual discrimination, gaps tests those between groups, and chain learns a Markov chain."""
    threshold: Fraction = 0.02
    """The rate of individual discrimination that parts fair from unfair."""
    margin: Fraction | None = None
    """How near the threshold the rate may be with nothing promised; by default half of it, and at most 0.02."""
    gap: Fraction = 0.1
    """The gap between groups that parts fair from unfair."""
    alpha: Risk = 0.01
    """Each test's chance of wrongly saying unfair."""
    beta: Risk = 0.01
    """Each test's chance of wrongly saying fair."""
    accuracy: Annotated[float, Field(ge=_MIN_FRACTION, le=0.5)] = 0.04
    """How closely the chain should know the gap between groups, at 95% confidence."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """For amounts, the change that counts; by default that of fairness.individual."""

    @property
    def indifference(self) -> float:
        """The half-width of the SPRT's indifference region: the margin, or its default."""
        return self.margin or min(self.threshold / 2, (1 - self.threshold) / 2, 0.02)

    @model_validator(mode="after")
    def _margin_fits(self) -> "ProcedureOptions":
        if not self.indifference < self.threshold < 1 - self.indifference:
            raise ValueError(
                f"a margin of {self.margin:g} around a threshold of {self.threshold:g} reaches 0 or 1; narrow it"
            )
        return self


class VerifyOptions(ProcedureOptions):
    distributions: Annotated[Several[Literal["data", "uniform"]], Field(min_length=1)] = ["data", "uniform"]
    """What the guarantees are about: the data's rows, or inputs spread evenly. The first leads the report."""
