"""The verification procedure, which is the same for every distribution of inputs."""

from collections.abc import Callable, Mapping, Sequence

from fourfold.checks.fairness.individual.trial import tolerance_note
from fourfold.checks.fairness.verify.chain_analysis import collect_traces
from fourfold.checks.fairness.verify.distributions import InputDistribution, finding_params
from fourfold.checks.fairness.verify.options import ProcedureOptions
from fourfold.checks.fairness.verify.sequential_tests import GAPS, SequentialTests
from fourfold.core.job import Job, Result
from fourfold.record.basis import Undefined
from fourfold.record.evidence import View
from fourfold.record.finding import Metric

_MORE_FOLD = "Other paths and chains"
_STOPPED = "Its interval is wide, as it allows for the test having stopped when it did."

Cases = Sequence[tuple[InputDistribution, int]]
"""For each protected attribute, the distribution to test it on and its index there. The distributions share a name."""
TERMS = {"sprt": "SPRT", "sequential": "sequential test", "chain": "Markov chain"}

METRICS = {
    "discrimination_rate": Metric(
        title="Discrimination rate",
        meaning=f"The share of draws whose answer changes with the protected value alone. {_STOPPED}",
        direction="lower",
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


def _run_tests(job: Job, options: ProcedureOptions, result: Result, cases: Cases, fold: str | None) -> None:
    tests = SequentialTests(options, result)
    favorable = job.bench.model.target.favored
    for distribution, attribute in cases:
        if "sprt" in options.methods:
            tests.test_individual(distribution, attribute)
        if "gaps" in options.methods and favorable:
            labelled = distribution.free_draws and distribution.take(1).truth is not None
            tests.test_gap(distribution, attribute, "demographic_parity_difference", favorable)
            if labelled:
                tests.test_gap(distribution, attribute, "equal_opportunity_difference", favorable)
    if tests.table_rows:
        result.evidence.append(tests.table(cases[0][0].description, fold))
    if tests.rate_tests:
        result.evidence.append(tests.rate_curve(fold))
    for rank, path in enumerate(sorted(tests.gap_paths, key=lambda path: -path.test.low[-1])):
        result.evidence.append(tests.gap_curve(path, fold or (_MORE_FOLD if rank else None)))


def _learn_chains(job: Job, options: ProcedureOptions, result: Result, cases: Cases, fold: str | None) -> None:
    favorable = job.bench.model.target.favored
    if "chain" not in options.methods or not favorable:
        return
    chains = []
    for distribution, attribute in cases:
        analysis = collect_traces(job, result, distribution, attribute, favorable, options.accuracy)
        if isinstance(analysis, str):
            params = finding_params(distribution, attribute, "chain")
            result.add("reachability_difference", Undefined(analysis), 0, params=params)
        else:
            lower_limit, graph = analysis.measure_reachability(options.accuracy)
            chains.append((lower_limit, graph, analysis))
    chains.sort(key=lambda entry: -entry[0])
    for rank, (_, graph, _) in enumerate(chains):
        result.evidence.append(graph.model_copy(update={"fold": fold or (_MORE_FOLD if rank else None)}))
    if fold is None:
        for _, _, analysis in chains:
            result.evidence += analysis.measure_sensitivity()


def verify(
    job: Job, options: ProcedureOptions, folds: Mapping[str, str], cases_of: Callable[[str], Cases], tolerance: float
) -> Result:
    """Run the sequential tests and learn the chains on each distribution.

    `folds` names the distributions, each with the heading that it goes under unless it is the first.
    """
    result = Result(job.check)
    advance = job.progress(len(folds))
    for rank, (name, heading) in enumerate(folds.items()):
        cases = cases_of(name)
        fold = heading if rank else None
        _run_tests(job, options, result, cases, fold)
        _learn_chains(job, options, result, cases, fold)
        advance(1)
    metrics = ["discrimination_rate", *GAPS, "reachability_difference"]
    result.evidence += [
        View(title="Estimates", style="table", metrics=metrics, params={"distribution": name}, fold="All figures")
        for name in folds
    ]

    target = job.bench.model.target
    if not target.classes:
        result.notes.append(
            f"{tolerance_note(tolerance)} The gap tests and the chain need an outcome of classes; "
            "fairness.groups compares amounts."
        )
    elif not target.favored:
        result.notes.append("The gap tests and the chain need to know which class is favorable (--favorable).")
    elif job.subject.data.roles.label is None and "gaps" in options.methods:
        result.notes.append("The test of equal opportunity needs the true outcomes (--label).")
    return result
