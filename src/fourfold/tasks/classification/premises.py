"""The premises that a classifier is read as its owner reads it: with its own decisions and its own class order."""

import numpy as np

from fourfold.data.tally import UNKNOWN
from fourfold.errors import listing
from fourfold.models.class_order import better_order, column_ranks, fits_better
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator, sample_indices

_MAX_RANKED_CELLS = 2_000_000


def count_departures(predictions: Predictions) -> int:
    """Return how many decisions are not the class with the highest score."""
    return int((predictions.decisions != predictions.scores.argmax(axis=1)).sum())


def own_decisions(model: Model, predictions: Predictions) -> list[Premise]:
    """Return the premise for a model that gives both scores and decisions, unless a threshold replaces those."""
    decides = model.adapter.decide is not None or (model.fields is not None and model.fields.label is not None)
    if not decides or model.threshold is not None or model.output not in ("probability", "logit"):
        return []
    sentence = f"The decisions are the model's own for all {len(predictions):,} rows."
    if departures := count_departures(predictions):
        sentence += f" For {departures:,} of them that is not the class with the highest score."
    return [Premise(id="own_decisions", status="tested", sentence=sentence, scope=[])]


def class_order(
    model: Model, predictions: Predictions, truth: Ints, labels_are_text: bool
) -> tuple[list[str], list[Premise]]:
    """Return the classes in the order of scores that do not name them, and the premise that this is their order.

    Labels that are digits sort one way as numbers and another as text, and the outcomes choose between the two. Any
    other order is only suggested, since a model that confuses two classes would look the same.
    """
    classes = list(model.target.classes)
    by_value = np.arange(len(classes))
    as_text = np.argsort(np.argsort(classes))
    is_ambiguous = bool((as_text != by_value).any())
    rows = np.flatnonzero(truth != UNKNOWN)
    # Two classes that are swapped do worse than chance, which the premise `decides` asks about.
    if not model.order_is_assumed or not len(rows) or (len(classes) == 2 and not is_ambiguous):
        return classes, []
    rng = generator(0, "class order")
    rows = rows[sample_indices(len(rows), _MAX_RANKED_CELLS // len(classes), rng)]
    ranks = column_ranks(predictions[rows].probabilities)
    truth = truth[rows]

    def names(order: Ints) -> list[str]:
        return [classes[index] for index in np.argsort(order)]

    order = as_text if fits_better(ranks, truth, as_text, by_value) else by_value
    sentence = f"The model's scores were read in the order {listing(names(order), 12)}"
    if (better := better_order(ranks, truth, order, rng)) is not None:
        doubtful_sentence = f"{sentence}, but they fit the true outcomes better as {listing(names(better), 12)}."
    elif is_ambiguous and labels_are_text and order is by_value and not fits_better(ranks, truth, by_value, as_text):
        doubtful_sentence = f"{sentence}, but the labels are text, which sorts as {listing(names(as_text), 12)}."
    else:
        sentence += ", and no other fits the true outcomes clearly better."
        return names(order), [Premise(id="class_order", status="tested", sentence=sentence, scope=[])]
    premise = Premise(
        id="class_order",
        status="open",
        sentence=doubtful_sentence,
        question="Which class does each of the model's scores stand for?",
        setting="classes",
        answer="Name the classes in the model's order with --classes.",
        explains_failure=True,
    )
    return names(order), [premise]
