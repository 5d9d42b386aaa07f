"""The whole verification, whatever the draws are."""

from collections.abc import Callable, Mapping, Sequence

from fourfold.checks.fairness.verify.analysis import trace
from fourfold.checks.fairness.verify.draws import Population
from fourfold.checks.fairness.verify.options import ProcedureOptions
from fourfold.checks.fairness.verify.trials import GAPS, Trials
from fourfold.core.job import Job, Result
from fourfold.record.basis import Undefined
from fourfold.record.evidence import View
from fourfold.record.finding import Metric

_MORE = "Other paths and chains"
_STOPPED = "Its interval is wide, as it allows for the test having stopped when it did."

Cases = Sequence[tuple[Population, int]]
"""Of one distribution: each protected attribute's place, with the draws to test it on."""
TERMS = {"sprt": "SPRT", "sequential": "sequential test", "chain": "Markov chain"}

METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning=f"The share of draws whose answer changes with the protected value alone. {_STOPPED}",
    ),
    "demographic_parity_difference": Metric(
        title="Demographic parity gap",
        meaning=f"The widest gap between groups in the share of favorable decisions. {_STOPPED}",
        unit="points",
    ),
    "equal_opportunity_difference": Metric(
        title="Equal opportunity gap",
        meaning=f"The widest gap in favorable decisions among those whose true outcome is favorable. {_STOPPED}",
        unit="points",
    ),
    "reachability": Metric(title="Reachability", meaning="A group's chance of reaching the favorable outcome."),
    "reachability_difference": Metric(
        title="Reachability gap", meaning="The highest group's reachability less the lowest's.", unit="points"
    ),
    "sensitivity": Metric(
        title="Sensitivity", meaning="How much of a gap between groups goes with a feature or neuron.", unit="points"
    ),
}


def _tests(job: Job, options: ProcedureOptions, result: Result, cases: Cases, fold: str | None) -> None:
    trials, favorable = Trials(job, options, result, cases[0][0]), job.bench.model.target.favored
    for population, attribute in cases:
        trials.population = population
        if "sprt" in options.methods:
            trials.individual(attribute)
        if "gaps" in options.methods and favorable:
            labelled = population.at_hand and population.take(1).truth is not None
            for metric in list(GAPS)[: 2 if labelled else 1]:
                trials.gap(attribute, metric, favorable)
    if trials.lines:
        result.evidence.append(trials.table(fold))
    if trials.rates:
        result.evidence.append(trials.rate_curve(fold))
    for rank, path in enumerate(sorted(trials.gaps, key=lambda path: -path.test.low[-1])):
        result.evidence.append(trials.gap_curve(path, fold or (_MORE if rank else None)))


def _chains(job: Job, options: ProcedureOptions, result: Result, cases: Cases, fold: str | None) -> None:
    if "chain" not in options.methods or not (favorable := job.bench.model.target.favored):
        return
    graphs = []
    for population, attribute in cases:
        analysis = trace(job, result, population, attribute, favorable, options.accuracy)
        if isinstance(analysis, str):
            about = {
                "attribute": population.columns[attribute].name,
                "method": "chain",
                "distribution": population.name,
            }
            result.add("reachability_difference", Undefined(analysis), 0, params=about)
        else:
            graphs.append((*analysis.reachability(options.accuracy), analysis))
    graphs.sort(key=lambda each: -each[0])
    for rank, (_, graph, _) in enumerate(graphs):
        result.evidence.append(graph.model_copy(update={"fold": fold or (_MORE if rank else None)}))
    if fold is None:
        result.evidence += [shown for *_, analysis in graphs for shown in analysis.sensitivity()]


def verify(
    job: Job, options: ProcedureOptions, folds: Mapping[str, str], cases_of: Callable[[str], Cases], tolerance: float
) -> Result:
    """`folds` names the distributions, each with the heading that it goes under unless it is the first."""
    result, target, advance = Result(job.check), job.bench.model.target, job.progress(len(folds))
    for rank, (name, fold) in enumerate(folds.items()):
        cases = cases_of(name)
        for part in (_tests, _chains):
            part(job, options, result, cases, fold if rank else None)
        advance(1)
    for name in folds:
        metrics = ["discrimination_rate", *GAPS, "reachability_difference"]
        result.evidence += [
            View(title="Estimates", style="table", metrics=metrics, params={"distribution": name}, fold="All figures")
        ]

    if not target.classes:
        result.notes.append(
            f"A prediction counts as changed when it moves by more than {tolerance:g}. The gap tests and the chain "
            "need an outcome of classes; fairness.groups compares amounts."
        )
    elif not target.favored:
        result.notes.append("The gap tests and the chain need to know which class is favorable (--favorable).")
    elif job.subject.data.roles.label is None and "gaps" in options.methods:
        result.notes.append("The test of equal opportunity needs the true outcomes (--label).")
    return result
