"""What the methods work with: the model, its training rows, and a way to train its recipe again.

No row of the audited data ever comes in here, so no model can be trained on one.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from fourfold.checks.explainability.repair import centre
from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.data.values import key
from fourfold.errors import InputError, brief
from fourfold.mitigated import GroupThresholds, Repaired
from fourfold.models import refit
from fourfold.models.formats.scikit import is_estimator
from fourfold.models.frames import as_pandas
from fourfold.models.load import adapt
from fourfold.remedies.mitigate.objective import Aim
from fourfold.remedies.mitigate.operating import persons_of
from fourfold.runner.prepare import prepare
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator

_FEW_VALUES = 20


class CannotApply(Exception):
    """The message says why, and what would enable the method."""


@dataclass(frozen=True)
class Made:
    """A candidate, before it is audited."""

    title: str
    model: Any
    note: str | None = None


class Workshop:
    """`cut_off` is the threshold at which the model decides. With `blind`, no new model sees a protected column."""

    def __init__(self, settings: Settings, aim: Aim, progress: Progress, cut_off: float, blind: bool) -> None:
        self.aim, self.progress = aim, progress
        self.cut_off = cut_off
        self.settings = settings.model_copy(update={"data": settings.train, "train": None, "redact": False})
        # A lower effort would answer, and so train on, a sample of the rows.
        subject = prepare(self.settings.model_copy(update={"effort": "thorough"}), progress, False).subject
        if subject.bench is None:
            raise LookupError("there is no model to mitigate")
        self.data, self.model, self.space = subject.data, subject.bench.model, subject.bench.space
        self._labelled = subject.bench.examples.truth >= 0
        self.rows, self.everyone = subject.bench.examples[self._labelled], subject.bench.examples.x
        self.hidden = self._places([attribute.name for attribute in self.data.attributes]) if blind else []
        """The features that every new model is trained without."""

    @property
    def persons(self) -> Ints:
        """Of each training row, a number that the rows of one person share."""
        return persons_of(self.data.source, self.settings.person)[self._labelled]

    def rng(self, purpose: str) -> np.random.Generator:
        return generator(self.settings.seed, f"mitigate.{purpose}")

    @cached_property
    def groups(self) -> Ints:
        """Of each training row, by the target's protected column."""
        names = [attribute.name for attribute in self.data.attributes]
        if self.aim.column not in names:
            raise CannotApply("it needs a target that is about a protected column")
        everyone = self.data.sample(self.data.source.height, self.rng("groups"))
        return everyone.coded.groups[names.index(self.aim.column)][self._labelled]

    @property
    def protected_places(self) -> list[int]:
        """The feature that is the target's protected column, if the model takes it."""
        return self._places([str(self.aim.column)])

    def _places(self, columns: Sequence[str]) -> list[int]:
        places = []
        for column in columns:
            with suppress(InputError):
                places.append(self.space.find(column, "--protected"))
        return places

    def shuffled(self, x: Floats, places: Sequence[int]) -> Floats:
        """Return the rows with these features shuffled, so that nothing can be learnt from them."""
        x = x.copy()
        for place in places:
            x[:, place] = self.rng(f"shuffle.{place}").permutation(x[:, place])
        return x

    def constants(self, x: Floats, places: Sequence[int]) -> dict[str, Any]:
        """Return a typical cell for each column of these features."""
        features = self.space.features
        typical = x[0].copy()
        for place in places:
            typical[place] = centre(x[:, place], features[place].numeric)
        cells = self.model.encoding.cells(typical)
        return {column: cells[column] for place in places for column in features[place].columns}

    @cached_property
    def grouping(self) -> dict[str, Any]:
        """How a saved model tells a raw row's group."""
        groups, columns = self.groups, list(self.data.roles.columns_of(str(self.aim.column)))
        table = self.data.source.take(np.flatnonzero(self._labelled), columns)
        known = {key(name): name for name in self.model.encoding.columns}
        named = [known.get(key(name), name) for name in columns]
        first = table.to_series()
        if len(columns) == 1 and first.dtype.is_numeric() and first.n_unique() > _FEW_VALUES:
            numbers = first.to_numpy().astype(np.float64)
            values, at = np.unique(numbers[~np.isnan(numbers)], return_index=True)
            codes = groups[~np.isnan(numbers)][at]
            steps = np.flatnonzero(np.diff(codes))
            edges = (values[steps] + values[steps + 1]) / 2
            return {"columns": named, "edges": edges.tolist(), "codes": codes[[*steps, -1]].tolist()}
        first_rows = np.flatnonzero(table.to_struct().is_first_distinct().to_numpy())
        cells = [[key(cell) for cell in row] for row in table[first_rows].rows()]
        return {"columns": named, "values": cells, "codes": groups[first_rows].tolist()}

    def recipe(self) -> Any:
        """An unfitted copy of the model, or None where --trainer makes the models."""
        try:
            refit.fitter(self.model)
        except refit.CannotRefit as error:
            raise CannotApply(f"it must train the model again, but {error}") from None
        return None if self.model.adapter.trainer else refit.recipe_of(self.model.adapter.native)

    def train(
        self, x: Floats, truth: Ints, weights: Floats | None = None, changes: Mapping[str, Any] | None = None
    ) -> Any:
        """A new model. Where it takes no weights, rows are repeated or left out in proportion to them."""
        recipe, adapter, extra = self.recipe(), self.model.adapter, {}
        prefix, final = last_step(recipe)
        x = self.shuffled(x, self.hidden) if self.hidden else x
        if weights is not None and recipe is not None and has_fit_parameter(final, "sample_weight"):
            extra[f"{prefix}sample_weight"] = weights
        elif weights is not None:
            drawn = resampled(weights, self.rng("resample"))
            x, truth = x[drawn], truth[drawn]
        inputs, labels = self.model.codec.decode(x), refit.spelled_labels(self.model, recipe is not None)[truth]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if adapter.trainer:
                    fitted = adapter.trainer(inputs, labels)
                else:
                    own = recipe.get_params()
                    unset = [name for name in own if name.rpartition("__")[2] == "random_state" and own[name] is None]
                    fitted = clone(recipe).set_params(**dict.fromkeys(unset, self.settings.seed), **changes or {})
                    fitted.fit(inputs if adapter.width is None else as_pandas(inputs).to_numpy(), labels, **extra)
        except (Exception, SystemExit) as error:
            # An exception's message can quote a row.
            raise CannotApply(f"training raised {brief(error).partition(':')[0]}") from error
        if fitted is None:
            raise InputError("--trainer returned nothing; make it return the fitted model")
        if getattr(fitted, "__self__", fitted) is getattr(adapter.native, "__self__", adapter.native):
            raise InputError("--trainer returned the audited model itself; make it build and fit a new one")
        return fitted

    def form(self, fitted: Any) -> dict[str, Any]:
        """How a saved model asks the model inside it."""
        model, adapter = self.model, adapt(fitted)
        labels, output = refit.spelled_labels(model, cloned=False), model.output
        if fitted is not model.adapter.native:
            output = adapter.output or output
            labels = labels if adapter.classes is None else labels[refit.class_places(model, labels, adapter.classes)]
        return {
            "columns": list(model.encoding.columns),
            "frames": self.data.source.kind,
            "classes": labels.tolist(),
            "output": output,
            "lone": model.lone,
            "fields": model.fields and asdict(model.fields),
            "own_words": [] if adapter.classes else list(model.target.own_words),
        }

    def cut(self, fitted: Any, thresholds: list[float], groups: dict[str, Any] | None) -> GroupThresholds:
        form = self.form(fitted)
        if isinstance(fitted, Repaired):
            form |= {"columns": list(fitted.feature_names_in_), "frames": "pandas"}
        positive = refit.spelled_labels(self.model, cloned=False).tolist()[self.model.target.need_positive()]
        return GroupThresholds(fitted, form, form["classes"].index(positive), thresholds, groups)

    def finish(self, fitted: Any, threshold: float | None = None) -> Any:
        """Return a model whose `predict` takes the raw frame, and decides at this threshold or else at the user's."""
        if isinstance(fitted, GroupThresholds):
            return fitted
        if self.hidden and not isinstance(fitted, Repaired):
            fitted = Repaired(fitted, self.form(fitted), self.constants(self.rows.x, self.hidden), {}, None)
        threshold = self.model.threshold if threshold is None else threshold
        if threshold is not None:
            return self.cut(fitted, [threshold], None)
        return fitted if is_estimator(fitted) else Repaired(fitted, self.form(fitted), {}, {}, None)


def last_step(recipe: Any) -> tuple[str, Any]:
    """A pipeline's final estimator, with the prefix of its parameters."""
    prefix = ""
    while hasattr(recipe, "steps"):
        name, recipe = recipe.steps[-1]
        prefix += f"{name}__"
    return prefix, recipe


def resampled(weights: Floats, rng: np.random.Generator) -> Ints:
    """As many rows again, each as often as its weight says to within one (systematic sampling)."""
    ends = weights.cumsum() / weights.sum() * len(weights)
    drawn = np.searchsorted(ends, np.arange(len(weights)) + rng.random()).clip(max=len(weights) - 1)
    return rng.permutation(drawn)
