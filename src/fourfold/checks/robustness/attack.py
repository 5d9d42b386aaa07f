"""Can a small, valid change to a row turn a right answer into a wrong one?"""

from collections.abc import Mapping
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.checks.confirm import goals_for
from fourfold.checks.robustness import examples, robust_accuracy
from fourfold.checks.robustness.budget import BudgetOptions, budget_table, choose
from fourfold.checks.robustness.methods import METHODS, Attacker, Method, Name
from fourfold.checks.robustness.quality import tolerance_for
from fourfold.checks.robustness.robust_accuracy import Threat, Tried
from fourfold.checks.robustness.shrink import shrink
from fourfold.checks.robustness.sweep import (
    AdversarialExample,
    Swept,
    TableAttackRunner,
    join,
    sweep,
    sweep_once,
    worst_case,
)
from fourfold.core.check import Check, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.inputs.table.space import Box
from fourfold.record.base import Scalar
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, Mask, batches

_BATCH = 600
"""Rows attacked together. Hill climbing shares its finds within a batch, so a smaller one would weaken it."""
_SENTENCE = (
    "Of the rows that the model answers rightly, $rate ($count) withstood an attacker who may move each numeric "
    "feature by $epsilon_percent of its spread."
)
METRICS = robust_accuracy.METRICS | {
    "retained": robust_accuracy.METRICS["retained"].model_copy(update={"sentence": _SENTENCE}),
    "reliance": Metric(title="Reliance", meaning="Of the counterexamples, the share that change this feature."),
}


class AttackOptions(BudgetOptions):
    rows: Annotated[int, Field(ge=1)] = 600
    """How many rows to try."""
    methods: Annotated[Several[Name], Field(min_length=1)] | None = None
    """Of hill_climb, zoo, hop_skip_jump, fgsm and pgd; by default, all that the model allows."""
    categories: Annotated[int, Field(ge=0)] = 0
    """How many of a row's categories an attacker may change as well, at any epsilon."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """How far a regressor's prediction must move for an attack to succeed; by default, a fifth of their spread."""
    rounds: Annotated[int, Field(ge=2)] = 8
    """How long each attack goes on for a row and epsilon. A round of hill climbing is about 60 queries."""
    comparison_rows: Annotated[int, Field(ge=1)] = 100
    """How many of the rows ZOO and HopSkipJump try, where hill climbing tries them all."""
    queries: Annotated[int, Field(ge=1)] | None = None
    """A cap for each search of one row. A row whose search it cuts short is undecided."""


def run(job: Job, options: AttackOptions) -> Result:
    space, result = job.bench.space, Result(job.check)
    choices = space.choices(space.movable(options.immutable, job.check)) if options.categories else {}
    epsilons, reaches, sampled, right = choose(job, options, categories_move=bool(choices))
    spread, is_right = (
        space.spread(options.scale, options.immutable, job.check),
        np.isin(sampled.numbers, right.numbers),
    )
    methods = _applicable(job, result, options, numbers_move=bool(spread.any()))
    params, note, tolerance = _terms(job, result, options, categories_move=bool(choices))

    def room(at: int, level: int) -> Box:
        return space.box(right.x[at], reaches[level], choices, options.categories)

    # Every stream is drawn whatever runs, so that an attack finds the same alone as beside the others.
    seed, order = int(job.rng.integers(2**32)), job.rng.permutation(len(sampled))
    arena = TableAttackRunner(job.engine, right, goals_for(right.answers, tolerance), len(epsilons), room, seed)
    fewer = order < (options.comparison_rows if "hill_climb" in methods else len(sampled))
    given = {name: fewer | (not method.for_comparison) for name, method in methods.items()}
    advance = job.progress(len(epsilons) * sum(int(among[is_right].sum()) for among in given.values()))

    def attack(piece: tuple[Name, Ints]) -> Swept:
        method, among = METHODS[piece[0]], np.isin(np.arange(len(right)), piece[1])
        attacker = Attacker(job.engine, job.bench, spread, options.rounds, options.queries, np.random.default_rng(seed))
        return (sweep_once if method.unbounded else sweep)(arena, partial(method.attack, attacker), among, advance)

    pieces = [(name, batch) for name in methods for batch in batches(np.flatnonzero(given[name][is_right]), _BATCH)]
    sweeps = list(zip(pieces, job.each(attack, pieces), strict=True))
    tried: dict[str, Tried] = {
        name: Tried(method.words, join([swept for (own, _), swept in sweeps if own == name]), given[name])
        for name, method in methods.items()
    }
    worst = worst_case([each.swept for each in tried.values()])
    _shrink_all(job, arena, worst, spread)
    _explain(result, methods, tried, is_right)

    threat = Threat(
        epsilons,
        [epsilon == 0 or bool(choices) or bool(reach.any()) for epsilon, reach in zip(epsilons, reaches, strict=True)],
        "Epsilon is how far each numeric feature may move, as a share of its spread.",
        headline=0.05,
        params={"norm": "linf"} | ({"categories": True} if choices else {}),
        note=note,
    )
    robust_accuracy.report(job, result, sampled, is_right, threat, tried, worst)
    if reaches[-1].any():
        result.evidence.append(budget_table(job, epsilons, reaches))
    breaks = dict(sorted(worst.breaks.items()))
    sizes = {at: space.distance(right.x[at], found.row, spread) for at, found in breaks.items()}
    robust_accuracy.report_flips(result, right, sizes, threat)
    if breaks:
        movable = np.array(sorted([*np.flatnonzero(reaches[-1]), *choices]), np.int64)
        leaning = examples.leaned_on(job, result, right, breaks, movable)
        result.evidence += filter(None, [examples.moves(job, right, breaks, leaning)])
        each = {at: {"epsilon": epsilons[breaks[at].level], "distance": size} | params for at, size in sizes.items()}
        examples.store(job, result, right, breaks, each)
        shown = examples.most_striking(right, breaks)
        result.evidence += [examples.pair(job, right, at, breaks[at], epsilons, at != shown[0]) for at in shown]
    return result


def _applicable(job: Job, result: Result, options: AttackOptions, numbers_move: bool) -> dict[Name, Method]:
    wanted = {name: method for name, method in METHODS.items() if name in (options.methods or METHODS)}
    obstacles = {
        name: why for name, method in wanted.items() if (why := method.obstacle(job.bench.model, numbers_move))
    }
    reasons = [f"{METHODS[name].words} cannot run: {why}" for name, why in obstacles.items()]
    if len(obstacles) == len(wanted):
        raise Skip(f"{'; '.join(reasons)}; leave out {job.check}.methods to run those that can")
    if options.methods:
        result.warnings += [f"{reason}." for reason in reasons]
    elif job.bench.model.output == "label":
        result.notes.append("The model gives only labels, so the attacks had no scores to guide them.")
    return {name: method for name, method in wanted.items() if name not in obstacles}


def _terms(
    job: Job, result: Result, options: AttackOptions, categories_move: bool
) -> tuple[dict[str, Scalar], str | None, float]:
    """What counts as a success: as a counterexample's params, as a finding's note, and a regression's tolerance."""
    params: dict[str, Scalar] = {}
    notes, tolerance = [], 0.0
    if categories_move:
        params["categories"] = True
        notes.append(f"The attacker may also change up to {options.categories} of a row's categories.")
    elif options.categories:
        result.warnings.append("No category was attacked: none varies that is neither protected nor immutable.")
    if job.bench.model.output == "value":
        tolerance, words = tolerance_for(job, options.tolerance)
        params["tolerance"] = tolerance
        notes.append(f"A prediction counts as right until it has moved by more than {words}.")
    else:
        if options.tolerance is not None:
            result.notes.append("The tolerance is for regressors, and was not used.")
        if job.subject.data.roles.label is None:
            result.notes.append("With no true outcomes, the model's own answer to each row counts as the right one.")
    result.notes += notes
    return params, " ".join(notes) or None, tolerance


def _shrink_all(job: Job, arena: TableAttackRunner[Box], worst: Swept, spread: Floats) -> None:
    """Puts a smaller counterexample in the place of each. It may then fit a budget at which the attacks missed it."""

    def shrunk(breaks: Mapping[int, AdversarialExample]) -> dict[int, AdversarialExample]:
        searches = (shrink(arena.room(at, old.level), arena.goals[at], old.row, spread) for at, old in breaks.items())
        ended = zip(breaks, arena.engine.run(searches), strict=True)
        return arena.confirm({at: end.result for at, end in ended if end.result is not None}, range(arena.levels))

    fallen = batches(np.array(list(worst.breaks), np.int64), _BATCH)
    for smaller in job.each(shrunk, [{at: worst.breaks[at] for at in batch.tolist()} for batch in fallen]):
        worst.add(smaller)
        worst.breaks |= smaller


def _explain(result: Result, methods: Mapping[Name, Method], tried: Mapping[str, Tried], right: Mask) -> None:
    result.notes.append(
        f"{len(right):,} random rows were attacked, and every counterexample was confirmed on the model. The others "
        "withstood these attacks, which does not prove them robust."
    )
    if fewer := [each for each in tried.values() if not each.among.all()]:
        names = " and ".join(each.words for each in fewer)
        result.notes.append(f"For comparison with published figures, {names} tried {fewer[0].among.sum():,} of them.")
    for name, method in methods.items():
        _, swept, among = tried[name]
        survivors = among[right] & ~swept.broken(len(swept.undecided) - 1)
        blind = 0 if swept.untested is None else int((swept.untested[-1] & survivors).sum())
        said = f"{method.words} found {method.if_blind} for {blind:,} of the {survivors.sum():,} rows that withstood it"
        if blind and "hill_climb" not in methods:
            result.warnings.append(f"{said}, so it did not really test them; add hill_climb to {result.check}.methods.")
        elif blind > survivors.sum() / 2:
            result.notes.append(f"{said}, so its own figure says little.")


CHECK = Check(
    id="robustness.attack",
    title="Adversarial attack",
    question="Can a small, valid change to a row turn a right answer into a wrong one?",
    needs=["model"],
    options=AttackOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    terms={robust_accuracy.WORST: "worst case", "linf": "L∞"}
    | {name: method.words for name, method in METHODS.items()},
    efforts={
        "quick": {"rows": 300, "rounds": 4, "comparison_rows": 30},
        "thorough": {"rows": 3000, "rounds": 20, "comparison_rows": 500},
    },
)
