"""Can the model be shown to be fair or unfair, with stated chances of being wrong?"""

from fourfold.check import Check, Job, Result
from fourfold.fairness.individual.variants import shuffled, tolerance_for
from fourfold.fairness.verify.analysis import trace
from fourfold.fairness.verify.draws import Population
from fourfold.fairness.verify.options import VerifyOptions
from fourfold.fairness.verify.table import Rows, Uniform
from fourfold.fairness.verify.trials import GAPS, Trials
from fourfold.record.basis import Undefined
from fourfold.record.evidence import View
from fourfold.record.finding import Metric

_FOLDS = {"data": "The same on the data's rows", "uniform": "The same on inputs spread evenly over their ranges"}
_MORE = "Other paths and chains"
_STOPPED = "Its interval is wide, as it allows for the test having stopped when it did."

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


def _tests(job: Job, options: VerifyOptions, result: Result, population: Population, fold: str | None) -> None:
    trials, favorable = Trials(job, options, result, population), job.bench.model.target.favorable
    for attribute in range(len(job.subject.data.attributes)):
        if "sprt" in options.methods:
            trials.individual(attribute)
        if "gaps" in options.methods and favorable is not None:
            labelled = population.at_hand and population.take(1).truth is not None
            for metric in list(GAPS)[: 2 if labelled else 1]:
                trials.gap(attribute, metric, favorable)
    if trials.lines:
        result.evidence.append(trials.table(fold))
    if trials.rates:
        result.evidence.append(trials.rate_curve(fold))
    for rank, path in enumerate(sorted(trials.gaps, key=lambda path: -path.test.low[-1])):
        result.evidence.append(trials.gap_curve(path, fold or (_MORE if rank else None)))


def _chains(job: Job, options: VerifyOptions, result: Result, population: Population, fold: str | None) -> None:
    if "chain" not in options.methods or (favorable := job.bench.model.target.favorable) is None:
        return
    graphs = []
    for attribute, column in enumerate(job.subject.data.attributes):
        analysis = trace(job, result, population, attribute, favorable, options.accuracy)
        if isinstance(analysis, str):
            about = {"attribute": column.name, "method": "chain", "distribution": population.name}
            result.add("reachability_difference", Undefined(analysis), 0, params=about)
        else:
            graphs.append((*analysis.reachability(options.accuracy), analysis))
    graphs.sort(key=lambda each: -each[0])
    for rank, (_, graph, _) in enumerate(graphs):
        result.evidence.append(graph.model_copy(update={"fold": fold or (_MORE if rank else None)}))
    if fold is None:
        result.evidence += [shown for *_, analysis in graphs for shown in analysis.sensitivity()]


def run(job: Job, options: VerifyOptions) -> Result:
    result, target, people = Result(job.check), job.bench.model.target, shuffled(job, options.rows)
    tolerance, names = (
        tolerance_for(job.bench.examples.answers, options.tolerance),
        dict.fromkeys(options.distributions),
    )
    advance = job.progress(len(names))
    for rank, name in enumerate(names):
        population = {"data": Rows, "uniform": Uniform}[name](job, people, tolerance, options.rows)
        for part in (_tests, _chains):
            part(job, options, result, population, _FOLDS[name] if rank else None)
        advance(1)
    for name in names:
        metrics = ["discrimination_rate", *GAPS, "reachability_difference"]
        result.evidence += [
            View(title="Estimates", style="table", metrics=metrics, params={"distribution": name}, fold="All figures")
        ]

    if not target.classes:
        result.notes.append(
            f"A prediction counts as changed when it moves by more than {tolerance:g}. The gap tests and the chain "
            "need an outcome of classes; fairness.groups compares amounts."
        )
    elif target.favorable is None:
        result.notes.append("The gap tests and the chain need to know which class is favorable (--favorable).")
    elif job.subject.data.roles.label is None and "gaps" in options.methods:
        result.notes.append("The test of equal opportunity needs the true outcomes (--label).")
    if not job.bench.space.protected.any():
        result.notes.append(
            "The model takes no protected column, so individual discrimination was not tested. That is no pass: for "
            "inputs that stand in for one, see fairness.data and explainability.influence."
        )
    return result


CHECK = Check(
    id="fairness.verify",
    title="Statistical verification",
    question="Can the model be shown to be fair or unfair, with stated chances of being wrong?",
    needs=["model", "protected"],
    options=VerifyOptions,
    metrics=METRICS,
    run=run,
    borrows={"fairness.individual": ["tolerance"]},
    terms={
        "sprt": "SPRT",
        "sequential": "sequential test",
        "chain": "Markov chain",
        "data": "the data's rows",
        "uniform": "evenly spread inputs",
    },
    efforts={"quick": {"rows": 10_000, "accuracy": 0.1}, "thorough": {"rows": 600_000, "accuracy": 0.01}},
)
