"""FairTest's evidence: the tests as tables, and each confirmed context as a sentence over its contingency table."""

from collections.abc import Iterator, Mapping, Sequence

from fourfold.checks.fairness.contexts.hypotheses import HypothesisTest
from fourfold.record.base import Scalar
from fourfold.record.basis import Contrast, Measured, Undefined, value_of
from fourfold.record.evidence import Table
from fourfold.record.finding import group_name, value_name
from fourfold.stats.intervals import ALPHA

MEASURES = {
    "difference": "Difference",
    "ratio": "Ratio",
    "nmi": "Normalised mutual information",
    "correlation": "Correlation",
}
_CONTEXTS_IN_VIEW = 2


def tables(tests: Sequence[HypothesisTest], reported: Sequence[HypothesisTest], alpha: float) -> Iterator[Table]:
    """Yield each reported context's table, and then every test. `alpha` is the level of each corrected interval."""
    for rank, test in enumerate(reported):
        yield _contingency_table(test, alpha, None if rank < _CONTEXTS_IN_VIEW else "The other confirmed subgroups")
    correction = ""
    if len(tests) > 1:
        correction = f"Intervals and p-values are corrected for the {len(tests):,} tests made."
    output, *other_outputs = dict.fromkeys(test.query.output for test in tests)
    subject = ""
    if not other_outputs:
        subject = f"Gaps in the rate of {output.description}." if output.is_rate else f"Gaps in {output.description}."
    sections = [
        (("everyone", "stratified"), "The gap for everyone", "For comparison, and not judged here.", None),
        (("stratum",), "The gap in each stratum", "People with the same explanatory values.", None),
        (
            ("candidate",),
            "Leads from the search",
            "Each was measured again on held-out rows.",
            "Every lead that was tested",
        ),
    ]
    for kinds, title, caption, fold in sections:
        if section := [test for test in tests if test.hypothesis.kind in kinds]:
            yield Table(
                title=title,
                caption=f"{subject} {caption} {correction}".strip(),
                columns=["Among", "Comparison", "Rows", "Gap", "Interval", "Corrected p", "Result"],
                rows=[_table_row(test, alpha, bool(other_outputs)) for test in section],
                fold=fold,
            )


def measures_table(measured: Sequence[tuple[HypothesisTest, Mapping[str, Measured]]]) -> Table:
    names = [name for name in MEASURES if any(name in by_name for _, by_name in measured)]
    name_output = len({test.query.output for test, _ in measured}) > 1

    def cell(basis: Measured | None) -> str | None:
        if basis is None:
            return None
        if isinstance(basis, Undefined):
            return "undefined"
        value, low, high = basis.interval(ALPHA)
        return _with_minus_signs(f"{value:.3f} ({low:.3f} to {high:.3f})").replace("inf", "∞")

    return Table(
        title="Every measure",
        caption="With plain 95% intervals. Mutual information is of all the protected column's groups at once, and "
        "runs from 0, for unrelated, to 1. A numeric protected column is correlated by its own values.",
        columns=["Among", "Comparison", *(MEASURES[name] for name in names)],
        rows=[
            [test.hypothesis.description, _comparison(test, name_output), *(cell(by_name.get(name)) for name in names)]
            for test, by_name in measured
        ],
        fold="Ratios, mutual information and correlations",
    )


def _sentence(test: HypothesisTest) -> str:
    gap = test.gap
    protected = test.query.protected
    output = test.query.output
    among = f"Among people with {test.hypothesis.description},"
    if isinstance(gap, Contrast):
        return (
            f"{among} the rate of {output.description} is {value_of(gap.of):.0%} for {group_name(protected.group)}, "
            f"against {value_of(gap.against):.0%} for {group_name(protected.reference or {})}."
        )
    is_higher = (value_of(gap) or 0) > 0
    if not protected.reference:
        return f"{among} {output.description} {'rises' if is_higher else 'falls'} with {protected.column}."
    return (
        f"{among} {output.description} is {'higher' if is_higher else 'lower'} for {group_name(protected.group)} "
        f"than for {group_name(protected.reference)}."
    )


def _contingency_table(test: HypothesisTest, alpha: float, fold: str | None) -> Table:
    protected = test.query.protected
    output = test.query.output
    names = [value_name(side[protected.column]) for side in (protected.group, protected.reference) if side] or ["all"]
    rows: list[list[Scalar]] = [
        [name, n, round(total), n - round(total), f"{total / n:.0%}"] if output.is_rate else [name, n, total / n]
        for name, (n, total) in zip(names, test.counts, strict=True)
    ]
    columns = [output.description, "Otherwise", "Rate"] if output.is_rate else [f"Mean of {output.description}"]
    gap, interval = _format_gap(test, alpha)
    caption = f"{_sentence(test)} Gap: {gap} (corrected interval {interval}; corrected p {_format_p(test.p, '= ')})."
    is_adjusted = isinstance(test.gap, Contrast) and getattr(test.gap.of, "size", None)
    if is_adjusted:
        caption += " The table counts plain rows, before weights and explanatory columns."
    return Table(
        title=f"{protected.column}, where {test.hypothesis.description}",
        caption=caption,
        columns=[protected.column, "Held-out rows" if test.hypothesis.kind == "candidate" else "Rows", *columns],
        rows=rows,
        fold=fold,
    )


def _table_row(test: HypothesisTest, alpha: float, name_output: bool) -> list[Scalar]:
    result = test.gap.reason if isinstance(test.gap, Undefined) else test.status
    return [
        test.hypothesis.description,
        _comparison(test, name_output),
        test.n,
        *_format_gap(test, alpha),
        _format_p(test.p),
        result,
    ]


def _comparison(test: HypothesisTest, name_output: bool) -> str:
    protected = test.query.protected
    output = test.query.output
    who = protected.column
    if protected.reference:
        who = f"{group_name(protected.group)}, against {value_name(protected.reference[protected.column])}"
    return f"{output.description}: {who}" if name_output else who


def _format_gap(test: HypothesisTest, alpha: float) -> tuple[str, str]:
    if isinstance(test.gap, Undefined):
        return "undefined", ""
    value, low, high = test.gap.interval(alpha)
    if test.query.output.is_rate:
        return _with_minus_signs(f"{100 * value:+.1f} points"), _with_minus_signs(
            f"{100 * low:+.1f} to {100 * high:+.1f}"
        )
    return _with_minus_signs(f"correlation {value:+.2f}"), _with_minus_signs(f"{low:+.2f} to {high:+.2f}")


def _format_p(p: float, equals: str = "") -> str:
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.2g}"


def _with_minus_signs(text: str) -> str:
    return text.replace("-", "−")
