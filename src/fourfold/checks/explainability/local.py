"""Can single decisions be explained, and do the explanations tell the truth about the model?"""

from fourfold.checks.explainability import table
from fourfold.core.check import Check
from fourfold.record.finding import Metric

METRICS = {
    "faithfulness": Metric(
        title="Faithfulness",
        meaning="How well the weights match what removing each feature really does: a correlation, 1 at best.",
        unit="number",
    ),
    "faithfulness_gain": Metric(
        title="Faithfulness gain",
        meaning="The explainer's faithfulness less that of random weights on the same rows.",
        unit="number",
    ),
    "best_faithfulness_gain": Metric(
        title="Best explainer's gain",
        meaning="The faithfulness gain of the best explainer, on rows that had no say in choosing it.",
        unit="number",
        sentence="Over $n rows, the faithfulness of $method exceeds that of random weights by $value, "
        "on a scale where 1 is a perfect match with the model.",
    ),
    "reason_coverage": Metric(
        title="Coverage of the reasons",
        meaning="Of all that the features do to a row's score, the share that its four principal reasons do.",
        sentence="Over $n rows, the four principal reasons hold $value of all that the features do to the score.",
    ),
    "reason_stability": Metric(
        title="Stability of the reasons",
        meaning="Of the effect of a row's four principal reasons, the share that is the same for a similar person "
        "who has the same reasons.",
        sentence="Over $n rows, $value of the effect of the four principal reasons holds for a similar person who has "
        "the same reasons.",
    ),
    "stability": Metric(
        title="Stability",
        meaning="Of an explanation's five leading features, the share that lead again, on the same side, "
        "under another random state.",
        unit="number",
    ),
    "sampling_error": Metric(
        title="Sampling error",
        meaning="The standard errors of a row's sampled Shapley values, as a share of the values' own size.",
    ),
    "fit": Metric(
        title="Fit (R²)",
        meaning="How much of the model's behaviour near a row LIME's simple model captures.",
        unit="number",
    ),
    "monotonicity": Metric(
        title="Monotonicity",
        meaning="The share of rows where restoring features in the explanation's order never lowers the "
        "probability. Low values are normal, so it is not scored.",
    ),
}

CHECK = Check(
    id="explainability.local",
    title="Local explanations",
    question="Can single decisions be explained, and are the explanations true to the model?",
    needs=["model"],
    options=table.TableOptions,
    metrics=METRICS,
    run=table.run,
    terms=table.TERMS,
    borrows={"robustness.attack": ["immutable"]},
    efforts={"quick": {"rows": 100, "draws": 8}, "thorough": {"rows": 1000, "draws": 32, "samples": 20_000}},
)
