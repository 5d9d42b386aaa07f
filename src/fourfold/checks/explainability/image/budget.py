"""The check's options, and how much of what they ask a model of some cost can be given."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from fourfold.core.check import Options, Several
from fourfold.core.job import Job

Method = Literal["integrated_gradients", "occlusion"]
GRADIENT_COST = 3
"""In forward passes: one, and two for the way back."""
DOUBLINGS = 3
_MIN_IMAGES, _ENOUGH_IMAGES = 3, 12


class ImageOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 50
    """How many random images to test the explainers on. A costly model gets fewer, and less work on each."""
    methods: Several[Method] = Field(default_factory=list)
    """Which explainers; by default Integrated Gradients, or occlusion for a model without gradients."""
    explain: Several[Annotated[int, Field(ge=1)]] = Field(default_factory=list)
    """Rows to explain in the report, counted from 1, in place of random ones."""
    baseline: Literal["black", "mean"] = "black"
    """What stands where a pixel is removed: black, or the images' mean colour, which suits dark objects."""
    steps: Annotated[int, Field(ge=1, le=500)] = 32
    """Integrated Gradients' points on the path. They are doubled where its weights do not add up."""
    draws: Annotated[int, Field(ge=1)] = 10
    """How many noisy copies of an image max-sensitivity explains."""
    noise: Annotated[float, Field(gt=0, le=1)] = 0.05
    """The most that their noise adds to a value or takes from it, where values run from 0 to 1."""
    subsets: Annotated[int, Field(ge=3)] = 100
    """How many random parts of an image faithfulness removes."""
    removal: Literal["patches", "scattered"] = "patches"
    """What such a part is: a few boxes, or single values as in Quantus."""


@dataclass(frozen=True)
class Work:
    """What is spent on one image."""

    steps: int
    doublings: int
    draws: int
    subsets: int
    grid: int
    """Occlusion's cells along a side."""

    @property
    def most_steps(self) -> int:
        return self.steps << self.doublings

    def passes(self, methods: Collection[Method]) -> int:
        """At most, in forward passes."""
        gradients = self.steps * (2 + self.draws) + 2 * (self.most_steps - self.steps)
        costs = {"integrated_gradients": GRADIENT_COST * gradients, "occlusion": (self.grid**2 + 1) * (1 + self.draws)}
        return 2 + self.subsets + sum(costs[method] for method in methods)


_CEILINGS = (Work(32, 2, 10, 100, 8), Work(16, 2, 4, 50, 8), Work(8, 2, 2, 40, 6), Work(8, 1, 1, 24, 4))


def plan(job: Job, options: ImageOptions, methods: Collection[Method]) -> tuple[int, Work]:
    """How many images, and the most work on each that leaves enough of them. What the user set stays as set."""
    wanted = min(options.rows, len(job.bench.examples))
    asked = work = Work(options.steps, DOUBLINGS, options.draws, options.subsets, 8)
    for ceiling in _CEILINGS:
        # Asked about no option, so that an image count which the user set does not hide the cost.
        if job.afford(_ENOUGH_IMAGES, work.passes(methods), 0, option="") >= min(wanted, _ENOUGH_IMAGES):
            break
        cuts = {name: min(most, getattr(asked, name)) for name, most in vars(ceiling).items() if name not in job.given}
        work = replace(asked, **cuts)
    return job.afford(wanted, work.passes(methods), _MIN_IMAGES), work
