"""Can the model be shown to be fair or unfair, with stated chances of being wrong?"""

from fourfold.checks.fairness.individual.variants import shuffled, tolerance_for
from fourfold.checks.fairness.verify.options import VerifyOptions
from fourfold.checks.fairness.verify.procedure import METRICS, TERMS, Cases, verify
from fourfold.checks.fairness.verify.table import Rows, Uniform
from fourfold.core.check import Check
from fourfold.core.job import Job, Result

_FOLDS = {"data": "The same on the data's rows", "uniform": "The same on inputs spread evenly over their ranges"}


def run(job: Job, options: VerifyOptions) -> Result:
    people, tolerance = shuffled(job, options.rows), tolerance_for(job.bench.examples.answers, options.tolerance)

    def cases(name: str) -> Cases:
        population = {"data": Rows, "uniform": Uniform}[name](job, people, tolerance, options.rows)
        return [(population, attribute) for attribute in range(len(population.columns))]

    result = verify(job, options, {name: _FOLDS[name] for name in options.distributions}, cases, tolerance)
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
    terms=TERMS | {"data": "the data's rows", "uniform": "evenly spread inputs"},
    efforts={"quick": {"rows": 10_000, "accuracy": 0.1}, "thorough": {"rows": 600_000, "accuracy": 0.01}},
)
