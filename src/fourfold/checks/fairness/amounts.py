"""Group measures for a regression: what is predicted for each group, and how wrong it is."""

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.rates import Measurer, Rule
from fourfold.checks.fairness.readings import FAR, filled_means
from fourfold.core.job import Result
from fourfold.data.tally import UNKNOWN, Counted, Split
from fourfold.record.basis import Estimate, Undefined
from fourfold.stats.arrays import Mask


def measure_amounts(result: Result, grouping: Grouping, rule: Rule) -> None:
    split, tally = grouping.split, grouping.data.tally
    predicted = tally.decided[0] != UNKNOWN
    predictions = split.means("predicted", predicted)
    measurer = Measurer(result, grouping, rule, predictions)
    measurer.compare("mean_prediction", {}, predictions)
    outcomes: list[Counted] = []
    if grouping.data.roles.label is not None:
        outcomes = split.means("actual", tally.truth != UNKNOWN)
        for metric, values in {"mean_outcome": outcomes, **split.errors()}.items():
            measurer.compare(metric, {}, values)
    if not grouping.attributes:
        return

    # A gap in the outcome's own units has no band that suits every outcome; one in standard deviations has.
    comparer = measurer.comparer({})
    standardized = _standardized(split, "predicted", predicted)
    perfect = _standardized(split, "actual", tally.truth != UNKNOWN) if outcomes else []
    readings = filled_means(grouping, standardized, -FAR, FAR)
    comparer.contrast("standardized_prediction_difference", "difference", standardized, perfect, readings)


def _standardized(split: Split, name: str, among: Mask) -> list[Counted]:
    """Return each group's mean as its distance from everyone's, in standard deviations of all rows."""
    everyone = split.tally.split()
    means = split.means(name, among)
    [(centre, _)] = everyone.means(name, among)
    spread = float(everyone.variances(name, among)[0]) ** 0.5
    if not isinstance(centre, Estimate) or spread <= 1e-6 * abs(centre.estimate):
        return [(Undefined("every value is the same"), rows) for _, rows in means]

    def scaled(mean: Estimate) -> Estimate:
        error = mean.below / spread
        return Estimate(estimate=(mean.estimate - centre.estimate) / spread, below=error, above=error, dof=mean.dof)

    return [(scaled(mean) if isinstance(mean, Estimate) else mean, rows) for mean, rows in means]
