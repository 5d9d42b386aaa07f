"""Do groups get different decisions, or different errors? Every measure comes from one count table."""

from collections.abc import Iterator
from itertools import combinations
from typing import Annotated

from pydantic import Field

from fourfold.checks.fairness import scores
from fourfold.checks.fairness.amounts import measure_amounts
from fourfold.checks.fairness.comparison import Grouping, Params, groupings, measure_shares
from fourfold.checks.fairness.inequality import measure_inequality
from fourfold.checks.fairness.measures import METRICS
from fourfold.checks.fairness.probable import measure_probable_groups
from fourfold.checks.fairness.rates import Rule, measure_class, measure_selection
from fourfold.checks.fairness.readings import missing_decisions
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.data.auc import ScoredRows
from fourfold.data.dataset import Dataset
from fourfold.data.values import key
from fourfold.errors import InputError, listing
from fourfold.record.evidence import View

_MAX_COMPARISONS = 6000
_MAX_DRAWN = 8
_MIN_EXPECTED = 10
_RATES = [
    "selection_rate",
    "tpr",
    "fpr",
    "precision",
    "accuracy",
    "auc",
    "mean_prediction",
    "mean_outcome",
    "mae",
    "bias",
]
_OTHER_RATES = [
    "positive_rate",
    "ppr",
    "prevalence",
    "balanced_accuracy",
    "calibration_gap",
    "observed_over_expected",
    "calibration_error",
]
_AEQUITAS = ["ppr", "positive_rate", "precision", "npv", "fdr", "for", "fpr", "fnr", "tpr", "tnr"]
_NAMED = [
    "demographic_parity_difference",
    "demographic_parity_ratio",
    "four_fifths_ratio",
    "equal_opportunity_difference",
    "equalized_odds_difference",
    "equalized_odds_ratio",
    "balanced_accuracy_difference",
    "balanced_accuracy_ratio",
    "precision_difference",
    "auc_difference",
    "standardized_prediction_difference",
    "mae_ratio",
    "bias_difference",
]


class GroupOptions(Options):
    reference: Rule = "largest"
    """For columns with no --reference: the largest group, the best-off one, or the lowest for each metric."""
    intersections: Annotated[int, Field(ge=1, le=4)] = 2
    """How many protected columns to cross at most; 1 crosses none."""
    classes: Several[str | int] = Field(default_factory=list)
    """Of more than two classes, those to set against the rest; all by default."""
    rows: Annotated[int, Field(ge=100)] = 1_000_000
    """The most rows for AUCs and for groups known by probability, which need more than counts."""


def run(job: Job, options: GroupOptions) -> Result:
    data, result = job.subject.data, Result(job.check)
    everyone = Grouping(data, (), data.tally.split())
    found = groupings(data, options.intersections, result)
    for grouping in found:
        measure_shares(result, grouping)
    result.premises.append(missing_decisions(data, found))
    if len(indicators := _exclusive_indicators(data)) > 1:
        result.warnings.append(
            f"No row has 1 in two of {listing(indicators)}, so they may be the groups of one column, and each 0 pools "
            f"the others. If so, add --one-hot group={','.join(indicators)},other and audit --protected group."
        )
    measure_probable_groups(job, result, options.rows)

    if not data.target.has_classes:
        for grouping in [everyone, *found]:
            measure_amounts(result, grouping, options.reference)
            result.evidence += _views(grouping, [{}])
            scores.measure_scoring(result, grouping, options.reference)
        return result

    classes = _classes(data, options, sum(len(grouping.groups) for grouping in found))
    sample = None
    if data.roles.label and job.subject.has_scores:
        sample = ScoredRows(data, options.rows, job.rng.spawn(1)[0])
        if options.rows < data.source.height:
            result.notes.append(f"AUCs are measured on a random sample of {options.rows:,} rows.")
    for grouping in [everyone, *found]:
        _measure(job, result, grouping, options.reference, classes, sample)
    caption = "Each column's highest group against its lowest, whichever they are, as fairlearn reports it."
    result.evidence.append(
        View(title="The widest gaps", caption=caption, style="grid", metrics=_NAMED, fold="The widest gaps")
    )
    if data.roles.label and len(data.target.classes) == 2:
        indices = ["generalized_entropy", "theil_index", "coefficient_of_variation"]
        for title, metrics in (
            ("rows", indices),
            ("groups", ["between_group_entropy", "between_group_theil"]),
        ):
            view = View(title=f"Between {title}", style="table", metrics=metrics, fold="Inequality of errors")
            result.evidence.append(view)
    return result


def _exclusive_indicators(data: Dataset) -> list[str]:
    """Return the protected columns of 0 and 1 that never hold 1 together with another, though chance would have it."""
    tally = data.tally
    ones = {
        attribute.name: codes == attribute.groups.index("1")
        for attribute, codes in zip(data.attributes, tally.groups, strict=True)
        if set(attribute.groups) - {None} == {"0", "1"}
    }
    exclusive: dict[str, None] = {}
    for (name, first), (other, second) in combinations(ones.items(), 2):
        expected = tally.rows[first].sum() * tally.rows[second].sum() / tally.rows.sum()
        if expected >= _MIN_EXPECTED and not tally.rows[first & second].sum():
            exclusive |= {name: None, other: None}
    return list(exclusive)


def _classes(data: Dataset, options: GroupOptions, groups: int) -> list[int]:
    target = data.target
    if len(target.classes) == 2:
        return [target.need_positive()]
    matched = target.match(options.classes)
    if matched is None:
        strangers = listing(target.strangers(options.classes))
        raise InputError(f"{strangers} (fairness.groups.classes) is not among the classes, {listing(target.classes)}")
    classes = sorted({matched[key(name)] for name in options.classes}) or list(range(len(target.classes)))
    if len(classes) * groups > _MAX_COMPARISONS:
        raise Skip(
            f"{len(classes):,} classes by {groups:,} groups is over the limit of {_MAX_COMPARISONS:,} comparisons; "
            "choose classes with --set fairness.groups.classes=A,B"
        )
    return classes


def _measure(
    job: Job, result: Result, grouping: Grouping, rule: Rule, classes: list[int], sample: ScoredRows | None
) -> None:
    data, split = grouping.data, grouping.split
    target, binary = data.target, len(data.target.classes) == 2
    variants, measurers = [], []
    for place, decided in enumerate(data.tally.decided):
        cut = data.cuts[place].params if data.cuts else {}
        if len(target.favored) > 1:
            measure_selection(result, grouping, rule, decided, target.favored, cut)
            variants.append(cut)
        for positive in classes:
            of_class: Params = {} if binary else {"class": target.classes[positive]}
            wanted = target.favored in ((), (positive,))
            favorable = target.favorable if binary else positive if wanted else None
            measurer = measure_class(result, grouping, rule, decided, positive, favorable, cut | of_class)
            if sample and place == 0:
                measurer.compare("auc", of_class, scores.aucs(grouping, sample, positive))
            variants.append(cut | of_class)
            measurers.append(measurer)
        if data.roles.label:
            measurer.compare("accuracy", cut, split.accuracies(decided))
            measurer.compare("balanced_accuracy", cut, split.balanced_accuracies(decided))
        if data.roles.label and binary and len(grouping.attributes) < 2:
            measure_inequality(result, grouping, split.confusions(decided, target.favorable or 0), cut, job.rng)
    result.evidence += _views(grouping, variants)
    scores.measure_scoring(result, grouping, rule)

    step, grid = data.tally.step, data.grid
    if step is None or grid is None or len(grouping.attributes) > 1:
        return
    if grouping.attributes:
        result.evidence.append(scores.score_histogram(grouping, step, grid))
        result.evidence += scores.threshold_curves(grouping, step, grid, measurers[0].comparer({}).reference)
    if data.roles.label:
        scores.measure_calibration(result, grouping, step, grid, job.rng.spawn(1)[0])


def _views(grouping: Grouping, variants: list[Params]) -> Iterator[View]:
    if not grouping.attributes:
        return
    name, crossed = " and ".join(grouping.columns), len(grouping.attributes) > 1
    fold = f"Intersections of {name}" if crossed else f"Every measure by {name}"
    disparities = [f"{metric}_ratio" for metric in _AEQUITAS]
    pictures = [
        ("table", f"Rates by {name}", _RATES, fold if crossed or len(variants) > 2 else None),
        ("grid", f"Parity grid for {name}", disparities, fold),
        ("grid", f"Textbook criteria by {name}", _NAMED, fold),
    ]
    if not crossed:
        pictures += [
            (
                "bars",
                f"Bars by {name}",
                ["selection_rate", "tpr", "fpr", "precision", "mean_prediction", "mae"],
                fold,
            ),
            (
                "treemap",
                f"Treemap of {name}",
                ["selection_rate_ratio", "fpr_ratio", "fnr_ratio", "precision_ratio", "mae_ratio"],
                fold,
            ),
            ("table", f"Errors by {name}", ["fnr", "tnr", "npv", "fdr", "for", "f1", "rmse"], fold),
            ("table", f"Other rates by {name}", _OTHER_RATES, fold),
        ]
    for params in variants[:_MAX_DRAWN]:
        for style, title, metrics, where in pictures:
            fields = {"style": style, "title": title, "metrics": metrics, "fold": where}
            yield View.model_validate(fields | {"columns": grouping.columns, "params": params})


CHECK = Check(
    id="fairness.groups",
    title="Group fairness",
    question="Do some groups get different decisions, or different errors?",
    needs=["decisions", "groups"],
    options=GroupOptions,
    metrics=METRICS,
    run=run,
    modalities=("table", "image", "text"),
    efforts={"quick": {"rows": 100_000}, "thorough": {"rows": 5_000_000}},
    weighted=True,
    clustered=True,
)
