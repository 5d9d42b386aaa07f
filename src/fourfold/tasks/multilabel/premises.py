"""The premises about a multi-label model's outputs: what they are, whose they are, and that they decide something."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from fourfold.core.settings import Settings
from fourfold.core.subject import Examples
from fourfold.errors import listing, quote
from fourfold.models.outputs import add_up_to_one
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import generator, sample_indices
from fourfold.tasks.multilabel.model import DEFAULT_THRESHOLD, Connection, MultiLabelModel, given_labels

_MAX_RANKED_CELLS = 2_000_000
_CLEAR = 4
"""The standard errors from which a difference is clear, though it was picked from among many pairs of labels."""
_PLAUSIBLE = 2
_MIN_SKILL = 0.05
"""The least share of the way from chance to perfection that counts as doing better than chance."""
_MIN_GIVEN = 0.1
"""A model that gives under this share of as many labels as the examples have was probably left at the wrong cut-off."""
_MAX_NAMED = 12
_VACUOUS = [Scope(check="fairness.*"), Scope(check="robustness.*"), Scope(check="explainability.*")]


def output_premises(connection: Connection, examples: Examples, settings: Settings) -> list[Premise]:
    model = connection.model
    ranking = _ranking(examples)
    return [
        _score_kind(model, settings),
        _label_order(connection, ranking),
        _decision_rule(model),
        *_decides_premises(model, examples, ranking),
    ]


def _score_kind(model: MultiLabelModel, settings: Settings) -> Premise:
    kind = model.format.kind
    reading = {
        "label": "The model's outputs were read as its decisions",
        "probability": "The model's outputs were read as a probability for each label",
        "logit": "The model's outputs were read as a logit for each label, whose sigmoid is its probability",
    }[kind]
    if settings.model_output:
        return Premise(id="label_scores", status="given", sentence=f"{reading}.", setting="model_output", scope=[])
    evidence = {"label": "it gives no scores", "probability": "all lie from 0 to 1", "logit": "some are below 0"}[kind]
    sentence = f"{reading}, since {'its format says so' if model.adapter.output else evidence}."
    return Premise(id="label_scores", status="tested", sentence=sentence, setting="model_output", scope=[])


def _decision_rule(model: MultiLabelModel) -> Premise:
    if model.threshold_of(0) is None:
        return Premise(id="own_decisions", status="tested", sentence="The decisions are the model's own.", scope=[])
    if not model.thresholds:
        sentence = f"A label counts as given where its probability is at least {DEFAULT_THRESHOLD}."
        return Premise(id="label_threshold", status="tested", sentence=sentence, setting="threshold", stated=True)
    if len(set(model.thresholds)) == 1:
        cuts = f"{model.thresholds[0]:g}"
    else:
        pairs = list(zip(model.thresholds, model.labels, strict=True))
        cuts = ", ".join(f"{threshold:g} for {quote(label)}" for threshold, label in pairs[:_MAX_NAMED])
        cuts += ", and so on" if len(pairs) > _MAX_NAMED else ""
    sentence = f"A label counts as given where its probability is at least {cuts}."
    return Premise(id="label_threshold", status="given", sentence=sentence, setting="threshold", stated=True)


class _Ranking(NamedTuple):
    """How well each output ranks each label, with a row for each label and a column for each output."""

    skill: Floats
    """The AUC less 0.5."""
    z: Floats
    """The same in standard errors of an output that has nothing to do with the label (Mann and Whitney)."""


def _ranking(examples: Examples) -> _Ranking:
    rows = sample_indices(len(examples), _MAX_RANKED_CELLS // examples.targets.shape[1], generator(0, "label order"))
    ranks = rankdata(examples.answers.scores[rows], axis=0) / len(rows)
    present = (examples.targets[rows] == 1).astype(np.float64)
    absent = (examples.targets[rows] == 0).astype(np.float64)
    positives = present.sum(axis=0)[:, None]
    negatives = absent.sum(axis=0)[:, None]
    is_defined = (positives > 0) & (negatives > 0)
    positives = np.maximum(positives, 1)
    negatives = np.maximum(negatives, 1)
    skill = is_defined * (present.T @ ranks / positives - absent.T @ ranks / negatives)
    # The spread of untied ranks is used for tied ones too, since a handful of 1s are far from normal.
    return _Ranking(skill, skill / np.sqrt((1 / positives + 1 / negatives) / 12))


def _label_order(connection: Connection, ranking: _Ranking) -> Premise:
    """Return the premise of which output is which label. Another order is only suggested, and never adopted."""
    labels = connection.model.labels
    if connection.order == "given":
        sentence = f"The model's outputs stand for {listing(labels, _MAX_NAMED)}."
        return Premise(id="class_order", status="given", sentence=sentence, setting="classes", scope=[])
    if connection.order == "named":
        sentence = "The model names its labels, and they were matched to the data's by name."
        return Premise(id="class_order", status="tested", sentence=sentence, scope=[])

    indices, best = linear_sum_assignment(ranking.z, maximize=True)
    as_assumed = ranking.z[indices, indices]
    other = ranking.z[indices, best]
    is_misplaced = (other - as_assumed > _CLEAR * np.sqrt(2)) | (
        (other > _CLEAR) & (as_assumed < _PLAUSIBLE) & (other - as_assumed > _CLEAR)
    )
    sentence = f"The model's outputs were read in the order {listing(labels, _MAX_NAMED)}"
    if not is_misplaced.any():
        sentence += ", and no other fits the true labels clearly better."
        return Premise(id="class_order", status="tested", sentence=sentence, setting="classes", scope=[])
    return Premise(
        id="class_order",
        status="open",
        sentence=f"{sentence}, but they fit the true labels better as "
        f"{listing([labels[index] for index in np.argsort(best)], _MAX_NAMED)}.",
        question="Which label does each of the model's outputs stand for?",
        setting="classes",
        answer="Name the labels in the model's order with --classes.",
        explains_failure=True,
    )


def _decides_premises(model: MultiLabelModel, examples: Examples, ranking: _Ranking) -> list[Premise]:
    """Return an open premise for a model that gives hardly any label, or gives them no better than by chance."""
    known = ~np.isnan(examples.targets)
    present = examples.targets == 1
    given = given_labels(examples.answers) & known
    rows = np.maximum(known.sum(axis=0), 1)
    positives = present.sum(axis=0)
    selected = given.sum(axis=0)
    expected = positives * selected / rows
    excess = (present & given).sum() - expected.sum()
    error = np.sqrt((expected * (1 - positives / rows) * (1 - selected / rows)).sum())
    attainable = (np.minimum(positives, selected) - expected).sum()

    is_softmax = model.format.kind == "probability" and add_up_to_one(examples.answers.scores)
    if selected.sum() < _MIN_GIVEN * positives.sum():
        sentence = f"The model gives {selected.sum():,} labels in all, where the examples have {positives.sum():,}."
    elif excess <= max(_PLAUSIBLE * error, _MIN_SKILL * attainable):
        sentence = "The model's labels are not shown to match the true ones better than by chance."
    elif is_softmax and model.threshold_of(0) and not model.thresholds and (present.sum(axis=1) > 1).any():
        sentence = "The model's probabilities add up to 1, as a softmax's do, so it can give an example only one label."
    else:
        return []
    question = "Are the model's outputs and the true labels read rightly?"
    setting = "classes"
    answer = "Check --label, --classes and --model-output, and that the model gets its inputs as in its training."
    if model.format.kind != "label" and np.diag(ranking.z).max() > _CLEAR:
        question = "At what cut-off is a label given?"
        setting = "threshold"
        answer = "Give it with --threshold T, or one for each label."
    premise = Premise(
        id="decides",
        status="open",
        sentence=sentence,
        question=question,
        setting=setting,
        answer=answer,
        scope=_VACUOUS,
    )
    return [premise]
