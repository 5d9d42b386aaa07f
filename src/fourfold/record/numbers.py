"""Numbers as a reader wants to see them."""

from fourfold.record.finding import Finding, Unit


def number(value: float, unit: Unit, extra: int = 0) -> str:
    """`extra` adds digits, or takes them away."""
    size = abs(value)
    if unit == "percent":
        text = f"{value:.{max(1 + extra, 0) + (0 < size < 0.001)}%}"
    elif unit == "points":
        text = f"{value * 100:+.{max(1 + extra, 0)}f}"
    elif unit == "ratio":
        text = f"{value:,.{2 + max(extra, 0)}f}"
    elif size >= 100:
        text = f"{value:,.0f}"
    elif 0 < size < 0.001:
        text = f"{value:.{2 + max(extra, 0)}g}"
    else:
        text = f"{value:.{(3 if size < 10 else 1) + extra}f}"
    if not any(digit in text for digit in "123456789"):
        text = text.lstrip("+-")
    return text.replace("-", "−", 1) if text.startswith("-") else text


def rate(value: float) -> str:
    """For a sentence: whole percents, unless that would hide a small rate or the last step to 100%."""
    return number(value, "percent", 0 if 0 < value < 0.095 or 0.995 <= value < 1 else -1)


def _suffix(unit: Unit) -> str:
    return " points" if unit == "points" else ""


def value(finding: Finding, unit: Unit, suffix: bool = False) -> str:
    """With enough digits to tell it from the edge of its band."""
    if finding.value is None:
        return "undefined"
    edges = [edge for edge in finding.band or () if abs(edge - finding.value) > 1e-9]
    extra = next(
        (n for n in range(4) if all(number(edge, unit, n) != number(finding.value, unit, n) for edge in edges)),
        0,
    )
    return number(finding.value, unit, extra) + (_suffix(unit) if suffix else "")


def span(low: float | None, high: float | None, unit: Unit) -> str:
    if low is None:
        return ""
    return f"{number(low, unit)} or more" if high is None else f"{number(low, unit)} to {number(high, unit)}"


def edge(value: float, unit: Unit) -> str:
    """A round number, such as the end of a band."""
    text = f"{value * 100:g}" if unit in ("percent", "points") else f"{value:g}"
    return text.replace("-", "−") + ("%" if unit == "percent" else "")


NO_UPPER_END = 1000
"""A band of ratios that reaches this has no upper end."""


def binding(band: tuple[float, float], unit: Unit) -> list[float]:
    """The ends of a band that a value can cross; an end at a measure's own limit is none."""
    if unit == "ratio" and band[1] >= NO_UPPER_END:
        return [band[0]]
    if unit != "ratio" and (band[0] == 0 or (band[0] == -1 and band[1] < 1)):
        return [band[1]]
    return [band[0]] if unit != "ratio" and band[0] > 0 and band[1] >= 1 else list(band)


def band(ends: tuple[float, float], unit: Unit) -> str:
    low, high = (edge(end, unit) for end in ends)
    if len(bound := binding(ends, unit)) == 1:
        return (f"at most {high}" if bound[0] == ends[1] else f"at least {low}") + _suffix(unit)
    return (f"±{high}" if ends[0] == -ends[1] else f"{low} to {high}") + _suffix(unit)
