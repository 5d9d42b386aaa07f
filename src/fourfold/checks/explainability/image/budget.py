"""The options of an image's explanation, and how much of what they ask a model of some cost can afford."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from fourfold.core.check import Options, Several
from fourfold.core.job import Job

GRADIENT_COST = 3
"""The forward passes that a gradient counts as: one forward, and two for the backward pass."""
MAX_DOUBLINGS = 3
_GRID = 8
_ENOUGH_IMAGES = 12


class ImageExplanationOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 50
    """How many random images to test the explainers on. A costly model gets fewer, and less work on each."""
    methods: Several[Literal["integrated_gradients", "occlusion"]] = Field(default_factory=list)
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
class ImageBudget:
    """What is spent on one image."""

    steps: int
    doublings: int
    """How many times Integrated Gradients may double its steps."""
    draws: int
    subsets: int
    grid: int
    """How many cells occlusion's grid has along a side."""

    @property
    def max_steps(self) -> int:
        return self.steps << self.doublings

    @property
    def faithfulness_cost(self) -> int:
        """The forward passes for the removed subsets, the image and the baseline."""
        return self.subsets + 2

    def explainer_cost(self, method: str) -> int:
        """Return the most forward passes that an explainer takes for the image and its noisy copies."""
        if method == "occlusion":
            return (self.grid**2 + 1) * (1 + self.draws)
        gradients = self.steps * (2 + self.draws) + 2 * (self.max_steps - self.steps)
        return GRADIENT_COST * gradients


_CEILINGS = (
    ImageBudget(steps=32, doublings=2, draws=10, subsets=100, grid=8),
    ImageBudget(steps=16, doublings=2, draws=4, subsets=50, grid=8),
    ImageBudget(steps=8, doublings=2, draws=2, subsets=40, grid=6),
    ImageBudget(steps=8, doublings=1, draws=1, subsets=24, grid=4),
)


def full_budget(options: ImageExplanationOptions) -> ImageBudget:
    return ImageBudget(options.steps, MAX_DOUBLINGS, options.draws, options.subsets, _GRID)


def affordable_budget(job: Job, options: ImageExplanationOptions, methods: Collection[str]) -> ImageBudget:
    """Return the largest budget that leaves enough images. An option that the user set is never cut."""
    enough_images = min(options.rows, len(job.bench.examples), _ENOUGH_IMAGES)
    budget = full = full_budget(options)
    for ceiling in _CEILINGS:
        cost = budget.faithfulness_cost + sum(map(budget.explainer_cost, methods))
        # No option is named, so that a count of images which the user set does not hide the cost.
        if job.afford(_ENOUGH_IMAGES, cost, 0, option="") >= enough_images:
            break
        cuts = {name: min(limit, getattr(full, name)) for name, limit in vars(ceiling).items() if name not in job.given}
        budget = replace(full, **cuts)
    return budget
