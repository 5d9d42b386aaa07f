"""The Markov-chain analysis of one protected attribute, as findings and evidence."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.fairness.verify import chain
from fourfold.checks.fairness.verify.chain import MarkovChain
from fourfold.checks.fairness.verify.distributions import (
    NOT_AN_INPUT,
    TOO_FEW_GROUPS,
    InputDistribution,
    finding_params,
    testable_groups,
)
from fourfold.checks.fairness.verify.sequential_tests import points
from fourfold.core.job import Job, Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined, extremes_of, from_interval
from fourfold.record.evidence import Bars, ChartBar, Edge, Evidence, Graph
from fourfold.record.finding import value_name
from fourfold.stats.arrays import Floats, Ints, Items, Mask
from fourfold.stats.intervals import ALPHA, Interval

_FIRST_TRACES = 2000
_MIN_TRACES_TO_RANK = 200
_MAX_RANKED = 6
_MAX_ARROWS = 6
_SENSITIVITY_FOLD = "Sensitivity of features and neurons"


@dataclass(frozen=True)
class ChainAnalysis:
    """The traces of one protected attribute. `x`, `groups` and `favored` have an entry for each trace."""

    job: Job
    result: Result
    distribution: InputDistribution
    attribute: int
    favorable: tuple[int, ...]
    group_names: list[str | None]
    x: Items
    groups: Ints
    favored: Mask

    @property
    def column(self) -> str:
        return self.distribution.attributes[self.attribute].name

    @property
    def params(self) -> dict[str, Scalar]:
        return finding_params(self.distribution, self.attribute, "chain")

    def learn_chain(self) -> MarkovChain:
        """Return the chain from the start, through the groups, to the favorable outcome or the unfavorable."""
        return chain.learn([self.groups, (~self.favored).astype(np.int64)], [len(self.group_names), 2])

    def measure_reachability(self, accuracy: float) -> tuple[float, Graph]:
        """Record each group's probability of the favorable outcome. Return the gap's lower limit, and the graph."""
        learnt = self.learn_chain()
        visits = learnt.counts[0][0].tolist()
        reachability = learnt.reach(1, (2, 0)).tolist()
        shares = [
            Share(hits=round(probability * total), total=total) if total else Undefined("no draw fell in the group")
            for probability, total in zip(reachability, visits, strict=True)
        ]
        for name, share, total in zip(self.group_names, shares, visits, strict=True):
            self.result.add("reachability", share, total, group={self.column: name}, params=self.params)
        bound = self._describe_bound(learnt, accuracy)
        gap = self.result.add(
            "reachability_difference",
            extremes_of("widest_gap", [*shares]),
            len(self.x),
            params=self.params,
            note=f"For {self.column}: {bound}",
        )
        widest = "" if gap.value is None else f"The groups' chances differ by up to {points(gap.value)}. "
        caption = f"From {len(self.x):,} traces, about {self.distribution.description}. {widest}{bound}"
        return gap.low or 0.0, self._graph(learnt, [], f"The model as a chain, by {self.column}", caption, None)

    def _describe_bound(self, learnt: MarkovChain, accuracy: float) -> str:
        """Return in words whether the traces meet the sample bound, and what they fall short by."""
        epsilon, delta = chain.for_gap(accuracy, ALPHA)
        shortfall = learnt.shortfall(epsilon, delta)
        if shortfall <= 1:
            words = f"The sample bound is met: at 95% confidence, the gap is known to {points(accuracy)}."
        else:
            needed = float(f"{shortfall * len(self.x):.2g}")
            words = (
                f"The sample bound is not met: knowing the gap to {points(accuracy)} takes about {needed:,.0f} traces"
            )
            if achieved := learnt.accuracy(delta):
                words += f", and these give {points(round(2 * achieved, 3))}"
            words += f"; {self.distribution.how_to_get_more}."
        group_count = len(self.distribution.attributes[self.attribute].groups)
        if len(self.group_names) < group_count:
            words += f" Only the largest {len(self.group_names)} of {group_count:,} groups are in the chain."
        return words

    def _graph(
        self, learnt: MarkovChain, inner_layers: Sequence[list[str]], title: str, caption: str, fold: str | None
    ) -> Graph:
        target = self.job.bench.model.target
        outcomes = [f"Favorable: {' or '.join(map(target.name, self.favorable))}", "Unfavorable"]
        # With many groups the arrows' labels would hide each other, and one outcome implies the other.
        is_crowded = learnt.counts[-1].size > _MAX_ARROWS
        if is_crowded:
            outcomes = outcomes[:1]
            caption += " Arrows to the unfavorable outcome are left out."
        edges = [
            Edge(start=(layer, start), end=(layer + 1, end), weight=float(learnt.transitions(layer)[start, end]))
            for layer, counts in enumerate(learnt.counts)
            for start, end in np.argwhere(counts).tolist()
            if not (is_crowded and end and counts is learnt.counts[-1])
        ]
        layers = [["Start"], [value_name(name) for name in self.group_names], *inner_layers, outcomes]
        return Graph(title=title, caption=caption, layers=layers, edges=edges, fold=fold)

    def measure_sensitivity(self) -> list[Evidence]:
        """Record the most sensitive features and neurons, and return the evidence."""
        if len(self.x) < _MIN_TRACES_TO_RANK:
            self.result.notes.append(f"Sensitivity by {self.column} needs {_MIN_TRACES_TO_RANK} traces.")
            return []
        evidence: list[Evidence] = []
        if clusters := _non_empty(self.distribution.feature_clusters(self.x, self.favored)):
            caption = (
                "The gap between groups among inputs that are alike in a feature, where it is widest and narrowest. "
                "A narrow one means that the feature goes with the gap."
            )
            evidence.append(self._rank("feature", clusters, chain.feature_sensitivity, caption))
        activations = self.distribution.activations(self.x)
        if activations is not None:
            evidence += self._measure_neurons(activations)
        return evidence

    def _measure_neurons(self, activations: Mapping[str, Floats]) -> list[Evidence]:
        clusters = _non_empty(
            {name: values > chain.two_means(values[: len(values) // 2]) for name, values in activations.items()}
        )
        if not clusters:
            note = "The sensitivity of neurons needs a torch module with a hidden torch.nn.Linear layer, uncompiled."
            if note not in self.result.notes:
                self.result.notes.append(note)
            return []
        caption = "How far groups differ in whether the neuron is high, times the chance of the favorable outcome."
        ranking = self._rank("neuron", clusters, chain.neuron_sensitivity, caption)
        neuron = ranking.bars[0].label
        return [ranking, self._neuron_graph(neuron, clusters[neuron])]

    def _neuron_graph(self, neuron: str, is_high: Mask) -> Graph:
        held_out = slice(len(is_high) // 2, len(is_high))
        neuron_states = (~is_high[held_out]).astype(np.int64)
        outcomes = (~self.favored[held_out]).astype(np.int64)
        learnt = chain.learn([self.groups[held_out], neuron_states, outcomes], [len(self.group_names), 2, 2])
        title = f"The chain by {self.column} through {neuron}"
        caption = "The last step pools the groups, so this shows only the part of the gap that passes this neuron."
        return self._graph(learnt, [["Neuron high", "Neuron low"]], title, caption, _SENSITIVITY_FOLD)

    def _rank(
        self, kind: str, clusters: Mapping[str, Mask], sensitivity: Callable[[Mask, Ints, Mask], Interval], caption: str
    ) -> Bars:
        """Record and draw the highest sensitivities. The first half of the traces chooses, and the second measures."""
        count = len(next(iter(clusters.values())))

        def measure(name: str, half: slice) -> Interval:
            return sensitivity(clusters[name][half], self.groups[half], self.favored[half])

        ranked = sorted(clusters, key=lambda name: -measure(name, slice(count // 2)).value)
        chosen = ranked[:_MAX_RANKED]
        if kind == "feature":
            # A feature within which the gap closes says as much as one within which it is wide.
            chosen += ranked[-2:]
        intervals = {name: measure(name, slice(count // 2, count)) for name in chosen}
        bars = []
        for name, interval in sorted(intervals.items(), key=lambda pair: -pair[1].value):
            params = self.params | {kind: name}
            self.result.add(
                "sensitivity", from_interval(interval, 0, 1), count - count // 2, params=params, exploratory=True
            )
            bars.append(ChartBar(label=name, value=interval.value, low=interval.low, high=interval.high))
        return Bars(
            title=f"Sensitivity of {kind}s, by {self.column}",
            caption=f"{caption} Chosen from {len(clusters):,} on half of the traces, and measured on the others.",
            unit="points",
            bars=bars,
            fold=_SENSITIVITY_FOLD,
        )


def _non_empty(clusters: Mapping[str, Mask]) -> dict[str, Mask]:
    return {name: upper for name, upper in clusters.items() if upper.any()}


def collect_traces(
    job: Job,
    result: Result,
    distribution: InputDistribution,
    attribute: int,
    favorable: tuple[int, ...],
    accuracy: float,
) -> ChainAnalysis | str:
    """Draw until the sample bound is met or the draws run out. Return the traces, or why there can be no chain."""
    sizes = distribution.group_sizes(attribute)
    if sizes is None:
        return NOT_AN_INPUT
    codes = testable_groups(sizes)
    if len(codes) < 2:
        return TOO_FEW_GROUPS
    names = [distribution.attributes[attribute].groups[code] for code in codes]
    count = max(distribution.free_draws, _FIRST_TRACES)
    while True:
        draws = distribution.take(count)
        counted = np.isin(draws.groups[attribute], codes)
        groups = np.searchsorted(codes, draws.groups[attribute][counted])
        favored = np.isin(draws.predictions.decisions[counted], favorable)
        analysis = ChainAnalysis(
            job, result, distribution, attribute, favorable, names, draws.x[counted], groups, favored
        )
        shortfall = analysis.learn_chain().shortfall(*chain.for_gap(accuracy, ALPHA))
        if shortfall <= 1 or count >= distribution.max_draws:
            return analysis
        count = math.ceil(count * min(1.03 * shortfall, 4))
