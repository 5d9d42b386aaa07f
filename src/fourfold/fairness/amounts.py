"""Group measures for a regression: what is predicted for each group, and how wrong it is."""

from fourfold.check import Result
from fourfold.data.tally import UNKNOWN, Counted
from fourfold.fairness.comparison import Grouping
from fourfold.fairness.rates import Measurer, Rule
from fourfold.record.basis import Estimate, Undefined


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
    [overall] = tally.split().means("predicted", predicted)
    gaps = comparer.contrasts("difference", _standardized(predictions, overall))
    perfect: list[Counted] = []
    if outcomes:
        [overall] = tally.split().means("actual", tally.truth != UNKNOWN)
        perfect = comparer.contrasts("difference", _standardized(outcomes, overall))
    comparer.record_against("standardized_prediction_difference", gaps, perfect)


def _standardized(means: list[Counted], overall: Counted) -> list[Counted]:
    centre = overall[0]
    spread = centre.below * centre.dof**0.5 if isinstance(centre, Estimate) and centre.dof else 0.0
    if not isinstance(centre, Estimate) or spread <= 1e-6 * abs(centre.estimate):
        return [(Undefined("every value is the same"), rows) for _, rows in means]

    def scaled(mean: Estimate) -> Estimate:
        error = mean.below / spread
        return Estimate(estimate=(mean.estimate - centre.estimate) / spread, below=error, above=error, dof=mean.dof)

    return [(scaled(mean) if isinstance(mean, Estimate) else mean, rows) for mean, rows in means]
