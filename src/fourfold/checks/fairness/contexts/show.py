"""Tests as tables, and each confirmed context as a sentence over its contingency table."""

from collections.abc import Iterator, Mapping, Sequence

from fourfold.checks.fairness.contexts.confirm import Tested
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
_IN_VIEW = 2


def tables(tests: Sequence[Tested], reported: Sequence[Tested], alpha: float) -> Iterator[Table]:
    """`alpha` is the level of each corrected interval."""
    for place, test in enumerate(reported):
        yield _contingency(test, alpha, None if place < _IN_VIEW else "The other confirmed subgroups")
    corrected = f"Intervals and p-values are corrected for the {len(tests):,} tests made." * (len(tests) > 1)
    output, *several = dict.fromkeys(test.claim.question.output for test in tests)
    of_what = "" if several else f"Gaps in {'the rate of ' * output.is_rate}{output.words}."
    parts = [
        (("everyone", "given"), "The gap for everyone", "For comparison, and not judged here.", None),
        (("stratum",), "The gap in each stratum", "People with the same explanatory values.", None),
        (("lead",), "Leads from the search", "Each was measured again on held-out rows.", "Every lead that was tested"),
    ]
    for kinds, title, caption, fold in parts:
        if own := [test for test in tests if test.claim.kind in kinds]:
            yield Table(
                title=title,
                caption=f"{of_what} {caption} {corrected}".strip(),
                columns=["Among", "Comparison", "Rows", "Gap", "Interval", "Corrected p", "Result"],
                rows=[_row(test, alpha, bool(several)) for test in own],
                fold=fold,
            )


def measures_table(measured: Sequence[tuple[Tested, Mapping[str, Measured]]]) -> Table:
    names = [name for name in MEASURES if any(name in own for _, own in measured)]
    several = len({test.claim.question.output for test, _ in measured}) > 1

    def cell(basis: Measured | None) -> str | None:
        if basis is None or isinstance(basis, Undefined):
            return None if basis is None else "undefined"
        value, low, high = basis.interval(ALPHA)
        return _minus(f"{value:.3f} ({low:.3f} to {high:.3f})").replace("inf", "∞")

    return Table(
        title="Every measure",
        caption="With plain 95% intervals. Mutual information is of all the protected column's groups at once, and "
        "runs from 0, for unrelated, to 1. A numeric protected column is correlated by its own values.",
        columns=["Among", "Comparison", *(MEASURES[name] for name in names)],
        rows=[
            [test.claim.words, _comparison(test, several), *(cell(own.get(name)) for name in names)]
            for test, own in measured
        ],
        fold="Ratios, mutual information and correlations",
    )


def sentence(test: Tested) -> str:
    claim, gap = test.claim, test.gap
    sides, output = claim.question.sides, claim.question.output
    among = f"Among people with {claim.words},"
    if isinstance(gap, Contrast):
        return (
            f"{among} the rate of {output.words} is {value_of(gap.of):.0%} for {group_name(sides.group)}, "
            f"against {value_of(gap.against):.0%} for {group_name(sides.reference or {})}."
        )
    is_higher = (value_of(gap) or 0) > 0
    if not sides.reference:
        return f"{among} {output.words} {'rises' if is_higher else 'falls'} with {sides.column}."
    return (
        f"{among} {output.words} is {'higher' if is_higher else 'lower'} for {group_name(sides.group)} "
        f"than for {group_name(sides.reference)}."
    )


def _contingency(test: Tested, alpha: float, fold: str | None) -> Table:
    sides, output = test.claim.question.sides, test.claim.question.output
    names = [value_name(own[sides.column]) for own in (sides.group, sides.reference) if own] or ["all"]
    rows: list[list[Scalar]] = [
        [name, n, round(total), n - round(total), f"{total / n:.0%}"] if output.is_rate else [name, n, total / n]
        for name, (n, total) in zip(names, test.sides, strict=True)
    ]
    columns = [output.words, "Otherwise", "Rate"] if output.is_rate else [f"Mean of {output.words}"]
    gap, interval = _gap(test, alpha)
    is_adjusted = isinstance(test.gap, Contrast) and getattr(test.gap.of, "size", None)
    return Table(
        title=f"{sides.column}, where {test.claim.words}",
        caption=f"{sentence(test)} Gap: {gap} (corrected interval {interval}; corrected p {_p(test.p, '= ')})."
        + " The table counts plain rows, before weights and explanatory columns." * bool(is_adjusted),
        columns=[sides.column, "Held-out rows" if test.claim.kind == "lead" else "Rows", *columns],
        rows=rows,
        fold=fold,
    )


def _row(test: Tested, alpha: float, name_output: bool) -> list[Scalar]:
    result = test.gap.reason if isinstance(test.gap, Undefined) else test.status
    return [test.claim.words, _comparison(test, name_output), test.n, *_gap(test, alpha), _p(test.p), result]


def _comparison(test: Tested, name_output: bool) -> str:
    sides, output = test.claim.question.sides, test.claim.question.output
    who = sides.column
    if sides.reference:
        who = f"{group_name(sides.group)}, against {value_name(sides.reference[sides.column])}"
    return f"{output.words}: {who}" if name_output else who


def _gap(test: Tested, alpha: float) -> tuple[str, str]:
    if isinstance(test.gap, Undefined):
        return "undefined", ""
    value, low, high = test.gap.interval(alpha)
    if test.claim.question.output.is_rate:
        return _minus(f"{100 * value:+.1f} points"), _minus(f"{100 * low:+.1f} to {100 * high:+.1f}")
    return _minus(f"correlation {value:+.2f}"), _minus(f"{low:+.2f} to {high:+.2f}")


def _p(p: float, equals: str = "") -> str:
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.2g}"


def _minus(text: str) -> str:
    return text.replace("-", "−")
