"""The Markov-chain analysis of one protected column, put into findings and pictures."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.fairness.verify import chain
from fourfold.checks.fairness.verify.chain import Chain
from fourfold.checks.fairness.verify.draws import Population, compared
from fourfold.checks.fairness.verify.trials import points
from fourfold.core.job import Job, Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined, extremes_of, within
from fourfold.record.evidence import Bar, Bars, Edge, Evidence, Graph
from fourfold.record.finding import value_name
from fourfold.stats.arrays import Floats, Ints, Items, Mask
from fourfold.stats.intervals import ALPHA, Interval

_FIRST = 2000
_MIN_TO_RANK = 200
_SHOWN = 6
_MAX_ARROWS = 6
_SENSITIVITY = "Sensitivity of features and neurons"


@dataclass(frozen=True)
class Analysis:
    job: Job
    result: Result
    population: Population
    attribute: int
    favorable: tuple[int, ...]
    names: list[str | None]
    x: Items
    groups: Ints
    favored: Mask
    """With `x` and `groups`, an entry for each trace."""

    @property
    def column(self) -> str:
        return self.population.columns[self.attribute].name

    @property
    def params(self) -> dict[str, Scalar]:
        return {"attribute": self.column, "method": "chain", "distribution": self.population.name}

    @property
    def chain(self) -> Chain:
        return chain.learn([self.groups, (~self.favored).astype(np.int64)], [len(self.names), 2])

    def _graph(self, learnt: Chain, between: Sequence[list[str]], title: str, caption: str, fold: str | None) -> Graph:
        target = self.job.bench.model.target
        outcomes = [f"Favorable: {' or '.join(map(target.name, self.favorable))}", "Unfavorable"]
        # With many groups the arrows' labels would hide each other, and one outcome implies the other.
        if crowded := learnt.counts[-1].size > _MAX_ARROWS:
            outcomes, caption = outcomes[:1], f"{caption} Arrows to the unfavorable outcome are left out."
        edges = [
            Edge(start=(layer, start), end=(layer + 1, end), weight=float(learnt.chances(layer)[start, end]))
            for layer, counts in enumerate(learnt.counts)
            for start, end in np.argwhere(counts).tolist()
            if not (crowded and end and counts is learnt.counts[-1])
        ]
        layers = [["Start"], [value_name(name) for name in self.names], *between, outcomes]
        return Graph(title=title, caption=caption, layers=layers, edges=edges, fold=fold)

    def reachability(self, accuracy: float) -> tuple[float, Graph]:
        """Records each group's chance of reaching the favorable outcome. Gives the gap's lower limit, and the chain."""
        learnt, (epsilon, delta) = self.chain, chain.for_gap(accuracy, ALPHA)
        visits, reached = learnt.counts[0][0].tolist(), learnt.reach(1, (2, 0)).tolist()
        shares = [
            Share(hits=round(chance * total), total=total) if total else Undefined("no draw fell in the group")
            for chance, total in zip(reached, visits, strict=True)
        ]
        for name, share, total in zip(self.names, shares, visits, strict=True):
            self.result.add("reachability", share, total, group={self.column: name}, params=self.params)
        known, shortfall = learnt.accuracy(delta), learnt.shortfall(epsilon, delta)
        if shortfall <= 1:
            bound = f"The sample bound is met: at 95% confidence, the gap is known to {points(accuracy)}."
        else:
            bound = (
                f"The sample bound is not met: knowing the gap to {points(accuracy)} takes about "
                f"{float(f'{shortfall * len(self.x):.2g}'):,.0f} traces"
                + (f", and these give {points(round(2 * known, 3))}" if known else "")
                + f"; {self.population.more}."
            )
        if len(self.names) < (present := len(self.population.columns[self.attribute].groups)):
            bound += f" Only the largest {len(self.names)} of {present:,} groups are in the chain."
        basis, note = extremes_of("widest_gap", [*shares]), f"For {self.column}: {bound}"
        gap = self.result.add("reachability_difference", basis, len(self.x), params=self.params, note=note)
        widest = "" if gap.value is None else f"The groups' chances differ by up to {points(gap.value)}. "
        caption = f"From {len(self.x):,} traces, about {self.population.words}. {widest}{bound}"
        return gap.low or 0.0, self._graph(learnt, [], f"The model as a chain, by {self.column}", caption, None)

    def _ranked(
        self, kind: str, uppers: Mapping[str, Mask], measure: Callable[[Mask, Ints, Mask], Interval], caption: str
    ) -> Bars:
        """The first half of the traces chooses, and the second measures."""
        count = len(next(iter(uppers.values())))

        def on(name: str, half: slice) -> Interval:
            return measure(uppers[name][half], self.groups[half], self.favored[half])

        ranked = sorted(uppers, key=lambda name: -on(name, slice(count // 2)).value)
        # A feature within which the gap closes says as much as one within which it is wide.
        chosen = ranked[:_SHOWN] + (ranked[-2:] if kind == "feature" else [])
        measured = {name: on(name, slice(count // 2, count)) for name in chosen}
        bars = []
        for name, limits in sorted(measured.items(), key=lambda each: -each[1].value):
            params = self.params | {kind: name}
            self.result.add("sensitivity", within(limits, 0, 1), count - count // 2, params=params, exploratory=True)
            bars.append(Bar(label=name, value=limits.value, low=limits.low, high=limits.high))
        return Bars(
            title=f"Sensitivity of {kind}s, by {self.column}",
            caption=f"{caption} Chosen from {len(uppers):,} on half of the traces, and measured on the others.",
            unit="points",
            bars=bars,
            fold=_SENSITIVITY,
        )

    def sensitivity(self) -> list[Evidence]:
        if len(self.x) < _MIN_TO_RANK:
            self.result.notes.append(f"Sensitivity by {self.column} needs {_MIN_TO_RANK} traces.")
            return []
        uppers, shown = self.population.splits(self.x, self.favored), list[Evidence]()
        if uppers := {name: upper for name, upper in uppers.items() if upper.any()}:
            caption = (
                "The gap between groups among inputs that are alike in a feature, where it is widest and narrowest. "
                "A narrow one means that the feature goes with the gap."
            )
            shown.append(self._ranked("feature", uppers, chain.feature_sensitivity, caption))
        heard = self.population.neurons(self.x)
        return shown + ([] if heard is None else self._neurons(heard))

    def _neurons(self, heard: Mapping[str, Floats]) -> list[Evidence]:
        uppers = {name: values > chain.two_means(values[: len(values) // 2]) for name, values in heard.items()}
        if not (uppers := {name: upper for name, upper in uppers.items() if upper.any()}):
            note = "The sensitivity of neurons needs a torch module with a hidden torch.nn.Linear layer, uncompiled."
            self.result.notes += [note] * (note not in self.result.notes)
            return []
        caption = "How far groups differ in whether the neuron is high, times the chance of the favorable outcome."
        bars = self._ranked("neuron", uppers, chain.neuron_sensitivity, caption)
        upper = uppers[name := bars.bars[0].label]
        half = slice(len(upper) // 2, len(upper))
        traces = [self.groups[half], (~upper[half]).astype(np.int64), (~self.favored[half]).astype(np.int64)]
        learnt, title = chain.learn(traces, [len(self.names), 2, 2]), f"The chain by {self.column} through {name}"
        caption = "The last step pools the groups, so this shows only the part of the gap that passes this neuron."
        return [bars, self._graph(learnt, [["Neuron high", "Neuron low"]], title, caption, _SENSITIVITY)]


def trace(
    job: Job, result: Result, population: Population, attribute: int, favorable: tuple[int, ...], accuracy: float
) -> Analysis | str:
    """Draws until the sample bound is met or the draws run out; or says why there is no chain."""
    if (sizes := population.sizes(attribute)) is None:
        return "it is no input of the model"
    if len(kept := compared(sizes)) < 2:
        return "fewer than two groups have 30 draws"
    names, count = (
        [population.columns[attribute].groups[code] for code in kept],
        max(population.at_hand, _FIRST),
    )
    while True:
        draws = population.take(count)
        counted = np.isin(draws.groups[attribute], kept)
        groups = np.searchsorted(kept, draws.groups[attribute][counted])
        favored = np.isin(draws.answers.decisions, favorable)
        analysis = Analysis(
            job, result, population, attribute, favorable, names, draws.x[counted], groups, favored[counted]
        )
        shortfall = analysis.chain.shortfall(*chain.for_gap(accuracy, ALPHA))
        if shortfall <= 1 or count >= population.most:
            return analysis
        count = math.ceil(count * min(1.03 * shortfall, 4))
