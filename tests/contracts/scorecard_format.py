"""A points scorecard, saved as JSON: {"scorecard": {"base": -1.5, "points": {"income": 0.04}}}."""

import json
from dataclasses import dataclass

from fourfold.models.adapter import Adapter
from fourfold.models.frames import as_matrix
from fourfold.models.registry import LoadedModel, ModelFormat


@dataclass
class Scorecard:
    base: float
    points: dict[str, float]


def load(path, request):
    return LoadedModel(Scorecard(**json.loads(path.read_text())["scorecard"]))


def adapt_to_table(card, request):
    def score(frame):
        return card.base + as_matrix(frame, "the scorecard") @ list(card.points.values())

    return Adapter("Scorecard", "points scorecard", score, output="logit", features=list(card.points))


FORMAT = ModelFormat(
    name="scorecard",
    title="a scorecard",
    accepts_file=lambda file: file.header.startswith(b'{"scorecard":'),
    accepts_object=lambda model: isinstance(model, Scorecard),
    load=load,
    runs_code=False,
    adapters={"table": adapt_to_table},
)
