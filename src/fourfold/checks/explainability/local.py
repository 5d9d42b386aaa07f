"""The harness of `explainability.local`: can single predictions be explained, and are the explanations faithful?

`explain` chooses the explainers and the examples, runs each explainer on them in rounds, has its attributions tested
by removing parts of the input, and records the findings. An input kind takes part through a `Masker`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Generic, TypeVar

import numpy as np

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.scoring import ExampleScores
from fourfold.core.job import Job, Result, Skip
from fourfold.core.method import Method, select_methods
from fourfold.core.rounds import Rounds
from fourfold.core.subject import Examples
from fourfold.errors import InputError
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import MIN_EXAMPLES, sample_indices

CHECK_ID = "explainability.local"
TITLE = "Local explanations"
QUESTION = "Can single decisions be explained, and are the explanations true to the model?"
PILOT_SIZE = 4
"""How many examples choose the one explainer that a costly model can afford."""
PILOT_MARGIN = 0.1
"""How far a costlier explainer must lead on those to be chosen."""

BatchT = TypeVar("BatchT")
"""Some examples in the form that an input kind's explainers take, such as decoded pixels or words."""
AttributionsT = TypeVar("AttributionsT")
"""What one explainer returns for a batch."""


@dataclass(frozen=True)
class Explainer(Method[Callable[[BatchT], AttributionsT]], Generic[BatchT, AttributionsT]):
    """An attribution method, whose `run` explains a batch."""

    cost: Callable[[Examples], float] = lambda examples: 0
    """The forward passes that it takes for an average one of these examples. Only a network's cost is budgeted."""


@dataclass(frozen=True)
class ExplanationPlan(Generic[BatchT, AttributionsT]):
    """The explainers and the examples that one run uses."""

    explainers: Sequence[Explainer[BatchT, AttributionsT]]
    examples: Examples
    """The random examples on which the explainers are tested."""
    passed_over: int
    """How many other examples were drawn that cannot be explained."""
    shown: Examples
    """The examples that the report shows: those that the user asked for, or else a few of the first round."""
    rounds: Rounds


@dataclass(frozen=True)
class ExplainedBatch(Generic[BatchT, AttributionsT]):
    """A batch with each explainer's attributions and their scores."""

    batch: BatchT
    attributions: Mapping[str, AttributionsT]
    scores: Sequence[ExampleScores]


class Masker(ABC, Generic[BatchT, AttributionsT]):
    """What an input kind gives the harness: its explainers, how parts of an input are removed, and how to draw.

    One masker serves one run. Only the abstract methods must be written.
    """

    removal_metric: ClassVar[str]
    """The score, from -1 to 1, on which the explainers are compared with random attributions and with each other."""
    shown_count: ClassVar[int]
    """How many random examples the report shows."""
    min_examples: ClassVar[int] = 1
    """The fewest examples to which a model's cost may cut the run."""
    min_round: ClassVar[int] = 25
    """The fewest examples after which the run may stop."""
    batch_size: ClassVar[int | None] = None
    """How many examples are explained at a time, where all of them would not fit in memory."""
    unexplainable_reason: ClassVar[str | None] = None
    """Why the check is skipped if `can_explain` rejects every example. None means that it rejects none."""
    reports_progress: ClassVar[bool] = False
    """Whether the explainers and `evaluate` call `advance` themselves, once for each example and method."""

    def __init__(
        self,
        job: Job,
        rows: int,
        methods: Collection[str],
        rng: np.random.Generator,
        show_rng: np.random.Generator,
        requested_rows: Sequence[int] = (),
    ) -> None:
        self.job = job
        self.result = Result(job.check)
        self.max_examples = rows
        self.methods = methods
        """The names of the explainers that the user chose. None chosen means all that can run."""
        self.rng = rng
        """The stream that draws the examples, and splits them into the half that chooses and the half that tests."""
        self.show_rng = show_rng
        """The stream for what is only shown, so that asking to see a row changes no finding."""
        self.requested = _requested_examples(job, requested_rows)
        self.kept: list[ExplainedBatch[BatchT, AttributionsT]] = []
        self.advance: Callable[[int], object] = lambda steps: None

    @abstractmethod
    def explainers(self) -> Sequence[Explainer[BatchT, AttributionsT]]:
        """Return every explainer of this input kind."""

    @abstractmethod
    def load(self, examples: Examples) -> BatchT:
        """Return the examples in the form that the explainers take."""

    @abstractmethod
    def evaluate(self, batch: BatchT, attributions: Mapping[str, AttributionsT]) -> list[ExampleScores]:
        """Return the scores of each explainer's attributions, and of random ones, with `removal_metric` among them."""

    @abstractmethod
    def draw(self, plan: ExplanationPlan[BatchT, AttributionsT], best: str) -> None:
        """Add the evidence to the result. `best` names the explainer that suits the model best."""

    def narrow(
        self, explainers: Sequence[Explainer[BatchT, AttributionsT]]
    ) -> Sequence[Explainer[BatchT, AttributionsT]]:
        """Return those of the runnable explainers that are worth running on this model."""
        return explainers

    def can_explain(self, index: int) -> bool:
        """Return whether this example of the bench has parts to rank."""
        return True

    def evaluation_cost(self, explainer_count: int) -> float:
        """Return the forward passes that `evaluate` takes for one example."""
        return 1

    def display_strata(self, examples: Examples) -> Sequence[Hashable]:
        """Return each example's stratum. One example of each stratum is shown before a second of any."""
        return list(examples.answers.decisions)

    def describe(self, plan: ExplanationPlan[BatchT, AttributionsT]) -> list[str]:
        """Return notes that say what is explained, and how a part is removed."""
        return []

    def keep(
        self, plan: ExplanationPlan[BatchT, AttributionsT], explained: ExplainedBatch[BatchT, AttributionsT]
    ) -> None:
        """Keep what `draw` needs of a batch, which by default is all of it."""
        self.kept.append(explained)

    def more_gains(self, plan: ExplanationPlan[BatchT, AttributionsT], method: str) -> list[Floats]:
        """Return an explainer's gains on further batches of examples, where those are cheap to get."""
        return []

    def add_findings(self, result: Result) -> None:
        """Add the findings that only this input kind has, from the batches that have been kept so far."""
        return

    def conclude(self, plan: ExplanationPlan[BatchT, AttributionsT]) -> None:
        """Add the notes that only this input kind has, once every batch is scored."""
        return


def explain(masker: Masker[BatchT, AttributionsT]) -> Result:
    """Return the result of explaining random examples with each explainer, and of testing the explanations."""
    result = masker.result
    plan = make_plan(masker)
    first_note = len(result.notes)
    scores: list[ExampleScores] = []
    for look in plan.rounds:
        scores += _score_batches(masker, plan, plan.examples[look.new])
        # With a copy of the generator, the last look divides the examples just as the finished result will.
        plan.rounds.review(partial(_add_findings, masker, plan, scores, deepcopy(masker.rng)))
    sampling = plan.rounds.sampling
    result.sampling.append(sampling)
    plan = replace(plan, examples=plan.examples[: sampling.sizes[-1]])
    result.notes[first_note:first_note] = masker.describe(plan)

    best = _add_findings(masker, plan, scores, masker.rng, result, may_take_more=not sampling.ended_early)
    result.outcomes += [
        entry.outcomes(plan.examples.numbers)
        for entry in scoring.join(scores)
        if entry.metric == masker.removal_metric and entry.method != scoring.RANDOM
    ]
    masker.conclude(plan)
    masker.draw(plan, best)
    return result


def _add_findings(
    masker: Masker[BatchT, AttributionsT],
    plan: ExplanationPlan[BatchT, AttributionsT],
    batch_scores: Sequence[ExampleScores],
    rng: np.random.Generator,
    result: Result,
    may_take_more: bool = False,
) -> str:
    """Record the findings of the batches that have been scored, and return the name of the best explainer."""
    scores = scoring.join(batch_scores)
    removal_scores = {entry.method: entry for entry in scores if entry.metric == masker.removal_metric}
    random_scores = removal_scores.pop(scoring.RANDOM)
    best = scoring.record_gains(
        result,
        list(removal_scores.values()),
        random_scores,
        rng,
        titles={explainer.name: explainer.title for explainer in plan.explainers},
        more_gains=lambda method: masker.more_gains(plan, method) if may_take_more else [],
    )
    for entry in scores:
        if entry.metric != masker.removal_metric:
            scoring.record(result, entry)
    masker.add_findings(result)
    return best


def _score_batches(
    masker: Masker[BatchT, AttributionsT], plan: ExplanationPlan[BatchT, AttributionsT], of_round: Examples
) -> list[ExampleScores]:
    """Return the scores of each batch of one round's examples in turn."""
    # Each explainer is run and then tested, and random attributions are only tested.
    tests = len(plan.explainers) + 1
    advance = masker.job.progress(len(of_round) * (len(plan.explainers) + tests))
    if masker.reports_progress:
        masker.advance = advance
    batch_size = masker.batch_size or len(of_round)
    scores = []
    for start in range(0, len(of_round), batch_size):
        examples = of_round[start : start + batch_size]
        batch = masker.load(examples)
        attributions = {}
        for explainer in plan.explainers:
            attributions[explainer.name] = explainer.run(batch)
            if not masker.reports_progress:
                advance(len(examples))
        batch_scores = masker.evaluate(batch, attributions)
        if not masker.reports_progress:
            advance(len(examples) * tests)
        masker.keep(plan, ExplainedBatch(batch, attributions, batch_scores))
        scores += batch_scores
    return scores


def make_plan(masker: Masker[BatchT, AttributionsT]) -> ExplanationPlan[BatchT, AttributionsT]:
    """Return the explainers, the examples and the rounds to use. Raise `Skip` if there is nothing to run."""
    job = masker.job
    explainers = masker.narrow(_choose_explainers(masker))
    examples, passed_over = _choose_examples(masker, explainers)
    available = len(job.bench.examples) - passed_over
    has_choice = len(explainers) > 1 and not masker.methods
    if has_choice and PILOT_SIZE + MIN_EXAMPLES <= len(examples) < available and job.is_lean(len(examples)):
        examples = examples[masker.rng.permutation(len(examples))]
        explainers = [_choose_by_pilot(masker, explainers, examples[:PILOT_SIZE])]
        examples = examples[PILOT_SIZE:]
    rounds = Rounds(job, len(examples), masker.min_round, available)
    if len(rounds.looks) > 1:
        examples = examples[masker.rng.permutation(len(examples))]
    shown = masker.requested
    if not len(shown):
        first = examples[rounds.looks[0].new]
        shown = first[_varied_indices(masker.display_strata(first), masker.shown_count, masker.show_rng)]
    return ExplanationPlan(explainers, examples, passed_over, shown, rounds)


def _choose_by_pilot(
    masker: Masker[BatchT, AttributionsT], explainers: Sequence[Explainer[BatchT, AttributionsT]], pilot: Examples
) -> Explainer[BatchT, AttributionsT]:
    """Return the cheapest explainer that is near the best on a few examples, which count towards no finding."""
    batch = masker.load(pilot)
    scores = masker.evaluate(batch, {explainer.name: explainer.run(batch) for explainer in explainers})
    means = {
        entry.method: np.nansum(entry.values) / len(pilot) for entry in scores if entry.metric == masker.removal_metric
    }
    highest = max(means[explainer.name] for explainer in explainers)
    near_best = [explainer for explainer in explainers if means[explainer.name] >= highest - PILOT_MARGIN]
    chosen = min(near_best, key=lambda explainer: explainer.cost(pilot))
    masker.result.notes.append(
        f"For a model this costly, quick effort tests one explainer: {chosen.title}, chosen on {len(pilot)} other "
        f"examples. Raise --effort or set {masker.job.check}.methods to test them all."
    )
    return chosen


def _choose_explainers(masker: Masker[BatchT, AttributionsT]) -> list[Explainer[BatchT, AttributionsT]]:
    """Return the wanted explainers that the model allows, and say why each of the others cannot run."""
    result = masker.result
    offered = masker.explainers()
    wanted = [explainer for explainer in offered if not masker.methods or explainer.name in masker.methods]
    runnable, obstacles = select_methods(wanted, masker.job.bench.model)
    if not obstacles:
        return runnable
    reasons = "; ".join(
        f"{explainer.title} cannot run, since {obstacles[explainer.name]}"
        for explainer in wanted
        if explainer.name in obstacles
    )
    if not runnable:
        others = ",".join(explainer.name for explainer in select_methods(offered, masker.job.bench.model).runnable)
        raise Skip(f"{reasons}; set {result.check}.methods={others}" if others else reasons)
    messages = result.warnings if masker.methods else result.notes
    messages.append(f"{reasons}. The model is explained by {' and '.join(each.title for each in runnable)} alone.")
    return runnable


def _choose_examples(
    masker: Masker[BatchT, AttributionsT], explainers: Sequence[Explainer[BatchT, AttributionsT]]
) -> tuple[Examples, int]:
    """Return as many random examples as the budget affords, and how many were passed over as unexplainable."""
    pool = masker.job.bench.examples

    def affordable(candidates: Examples) -> int:
        cost = masker.evaluation_cost(len(explainers)) + sum(explainer.cost(candidates) for explainer in explainers)
        return masker.job.afford(masker.max_examples, cost, masker.min_examples)

    if masker.unexplainable_reason is None:
        return pool[sample_indices(len(pool), affordable(pool), masker.rng)], 0
    # The examples are tried one by one, so that a large corpus need not be read whole.
    indices: list[int] = []
    passed_over = 0
    for index in masker.rng.permutation(len(pool)).tolist():
        if len(indices) == masker.max_examples:
            break
        if masker.can_explain(index):
            indices.append(index)
        else:
            passed_over += 1
    if not indices:
        raise Skip(masker.unexplainable_reason)
    candidates = pool[np.array(indices)]
    return candidates[: affordable(candidates)], passed_over


def _varied_indices(strata: Sequence[Hashable], count: int, rng: np.random.Generator) -> Ints:
    """Return `count` random indices, with one example of each stratum before a second of any."""
    order = rng.permutation(len(strata)).tolist()
    first_by_stratum = {strata[index]: index for index in reversed(order)}
    return np.array(list(dict.fromkeys([*first_by_stratum.values(), *order]))[:count])


def _requested_examples(job: Job, row_numbers: Sequence[int]) -> Examples:
    """Return the examples with these row numbers. Raise `InputError` for a row that the model did not answer."""
    answered = job.bench.examples.numbers
    wanted = list(dict.fromkeys(row_numbers))
    for number in wanted:
        if number in answered:
            continue
        if answered[-1] == len(answered):
            where = f"the data, whose rows are numbered 1 to {len(answered):,}; choose among those"
        else:
            where = f"the {len(answered):,} random rows that the model answered; raise --effort, or audit fewer rows"
        raise InputError(f"row {number:,} ({job.check}.explain) is not in {where}")
    return job.bench.examples[np.searchsorted(answered, wanted)]
