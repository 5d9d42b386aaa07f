"""What a case yields: rows of tables. Four tables are common to all cases, and a case may add its own."""

from statistics import median

TARGETS, RACES, AUDITS, GROWTH = COMMON = "Targets", "Beside the peers", "Whole audits", "At ten times the size"


def row(table, cells):
    """Rows with one title make a table, whose heads are the cells' keys."""
    return {"table": table, "cells": {head: str(cell) for head, cell in cells.items()}}


def target(what, value, *, least=None, most=None, form="{:,.3g}"):
    wanted = f"at most {form.format(most)}" if least is None else f"at least {form.format(least)}"
    met = value <= most if least is None else value >= least
    cells = {"what": what, "target": wanted, "measured": form.format(value), "met": "yes" if met else "**no**"}
    return row(TARGETS, cells)


def race(work, ours, peer, theirs, *, faster=None, within=None):
    """Two timings of one work, and the target if there is one: so many times as fast, or within so many times.

    The ratio is of the medians. Its spread sets each side's quickest run against the other's slowest.
    """
    over, under, word = (ours, theirs, "long") if within else (theirs, ours, "fast")
    ratio = median(over.seconds) / median(under.seconds)
    low, high = min(over.seconds) / max(under.seconds), max(over.seconds) / min(under.seconds)
    yield row(
        RACES,
        {
            "work": work,
            "fourfold": duration(median(ours.seconds)),
            "peer": f"{peer}, {duration(median(theirs.seconds))}",
            "ratio": f"{figure(ratio)} times as {word}",
            "spread": f"{figure(low)} to {figure(high)}",
            "runs": f"{len(ours.seconds)}, {len(theirs.seconds)}",
            "peak MB": f"{ours.memory:,.0f}; {theirs.memory:,.0f}",
        },
    )
    if faster or within:
        yield target(f"{work}: times as {word} as {peer}", ratio, least=faster, most=within)


def growth(work, sizes, small, large):
    """Two timings, the second at ten times the size."""
    before, after = median(small.seconds), median(large.seconds)
    return row(
        GROWTH,
        {
            "work": work,
            "size": sizes,
            "time": f"{duration(before)}, {duration(after)}",
            "time grows": f"{figure(after / before)} times",
            "peak MB": f"{small.memory:,.0f}; {large.memory:,.0f}",
            "memory grows": f"{figure(large.memory / small.memory)} times",
        },
    )


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"


def duration(seconds):
    return f"{figure(1000 * seconds)} ms" if seconds < 0.1 else f"{figure(seconds)} s"
