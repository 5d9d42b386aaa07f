"""What would have to differ for a row to get another outcome? (Wachter et al. 2017)

Two searches propose rows: a beam that follows the scores one change at a time, and real rows that have the other
outcome, which needs no scores. Each proposal then gives back every change that it can, and the rest of the way
towards the original. The fewest changes win, and then the smallest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fourfold.checks.confirm import confirm
from fourfold.core.subject import Bench, Examples
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Engine, Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

_BEAM, _DEPTH, _MAX_MOVES, _MOVES_KEPT = 4, 4, 2000, 200
_VALUES, _DONORS, _PROPOSALS, _STEPS = 24, 300, 8, 16


@dataclass(frozen=True)
class FeasibleSet:
    """The valid rows that one row may become."""

    box: Box
    categories: Mask
    """Those that may change."""
    levels: list[Floats]
    """For each feature, values worth trying; for a category, all that are allowed."""
    spread: Floats

    def snap(self, rows: Floats) -> Floats:
        # Nobody is advised to leave a value out.
        snapped = self.box.snap(np.where(np.isfinite(rows), rows, self.box.origin))
        for place in np.flatnonzero(self.categories):
            allowed = np.isin(rows[..., place], self.levels[place])
            snapped[..., place] = np.where(allowed, rows[..., place], self.box.origin[place])
        return snapped

    def holds(self, row: Floats) -> bool:
        return np.array_equal(self.snap(row), row, equal_nan=True)

    def changed(self, rows: Floats) -> Mask:
        changed: Mask = (rows != self.box.origin) & (self.box.free | self.categories)
        return changed

    def cost(self, rows: Floats) -> Floats:
        """The number of changes, and as a fraction their size. A change of category is as large as a whole spread."""
        changed = self.changed(rows)
        moves = np.where(changed, rows, 0) - np.where(changed, self.box.origin, 0)
        size = np.where(self.categories, changed, np.abs(moves) / self.spread).sum(axis=-1)
        return np.asarray(changed.sum(axis=-1) + size / (1 + size))


def propose(room: FeasibleSet, decision: int, donors: Floats) -> Search[list[Floats]]:
    """Valid rows with another decision. `donors` are real rows that have one."""
    proposals = yield from _beam(room, decision)
    if len(donors):
        donors = room.snap(donors)
        donors = donors[np.argsort(room.cost(donors), kind="stable")[:_DONORS]]
        answers = yield donors
        proposals += list(donors[answers.decisions != decision][: _PROPOSALS // 2])
    return proposals


def _beam(room: FeasibleSet, decision: int) -> Search[list[Floats]]:
    free = np.flatnonzero(room.box.free | room.categories)
    most = max(_MAX_MOVES // len(free), 2)
    places = np.concatenate([np.full(len(room.levels[place][:most]), place) for place in free])
    values = np.concatenate([room.levels[place][:most] for place in free])
    beam = room.box.origin[None]
    for depth in range(min(_DEPTH, len(free)) if len(places) else 0):
        rows = np.repeat(beam, len(places), axis=0)
        rows[np.arange(len(rows)), np.tile(places, len(beam))] = np.tile(values, len(beam))
        rows = room.snap(rows)
        answers = yield rows
        if (turned := answers.decisions != decision).any():
            return _one_of_each_kind(room, rows[turned], room.cost(rows[turned]), _PROPOSALS)
        margins = answers.margin(decision)
        beam = np.array(_one_of_each_kind(room, rows, margins, _BEAM))
        if not depth:
            kept = np.argsort(margins, kind="stable")[:_MOVES_KEPT]
            places, values = places[kept], values[kept]
    return []


def _one_of_each_kind(room: FeasibleSet, rows: Floats, costs: Floats, count: int) -> list[Floats]:
    """The best rows, no two of which change the same features."""
    rows = rows[np.argsort(costs, kind="stable")]
    firsts = np.unique(np.packbits(room.changed(rows), axis=1), axis=0, return_index=True)[1]
    return list(rows[np.sort(firsts)[:count]])


def _shrink(room: FeasibleSet, decision: int, row: Floats) -> Search[Floats]:
    origin = room.box.origin
    while len(changed := np.flatnonzero(room.changed(row))) > 1:
        fewer = np.where(np.arange(len(row)) == changed[:, None], origin, row)
        answers = yield fewer
        if (answers.decisions == decision).all():
            break
        # As many at once as will go, the least needed first: one at a time takes too long on a wide table.
        spare = np.flatnonzero(answers.decisions != decision)
        spare = spare[np.argsort(answers.margin(decision)[spare], kind="stable")]
        fewest = np.where((np.arange(len(row)) == changed[spare, None]).cumsum(axis=0), origin, row)
        answers = yield fewest
        row = fewest[np.flatnonzero(answers.decisions != decision).max(initial=0)]
    for place in np.flatnonzero(room.changed(row) & room.box.free):
        near = origin[place]
        for _ in range(2):
            line = np.tile(row, (_STEPS, 1))
            steps = np.linspace(near, row[place], _STEPS + 1)[1:]
            # To the digits that the report shows: this near the boundary, the rest could decide the outcome.
            line[:, place] = steps if room.box.whole[place] else [float(f"{step:.5g}") for step in steps]
            line = room.snap(line)
            answers = yield line
            if (turned := np.flatnonzero(answers.decisions != decision)).size:
                row, near = line[turned[0]], line[turned[0] - 1, place] if turned[0] else near
    return row


class AroundMedian(Engine):
    """Amounts have no other outcome, so they are read as two: above the median prediction, and not."""

    def __init__(self, engine: Engine, amounts: Floats) -> None:
        super().__init__(engine.model)
        self._engine, median = engine, float(np.median(amounts))
        # Where most predictions are the highest, none is above the median.
        self._cut = median if (amounts > median).any() else np.nextafter(median, -np.inf)

    def sides(self, answers: Predictions) -> Predictions:
        lead = answers.scores[:, 0] - self._cut
        return Predictions((lead > 0).astype(np.int64), np.column_stack([np.zeros_like(lead), lead]), "logit")

    def ask(self, x: Floats, advance: Callable[[int], object] = lambda rows: None) -> Predictions:
        return self.sides(self._engine.ask(x, advance))


def _levels(bench: Bench, x: Floats) -> list[Floats]:
    levels = []
    for place, feature in enumerate(bench.space.features):
        known = x[np.isfinite(x[:, place]), place]
        if feature.levels is None:
            # The ends come first, since a wide table tries only the first few.
            ends = [bench.space.lowest[place], bench.space.highest[place]]
            between = np.quantile(np.unique(known), np.linspace(0, 1, _VALUES), method="lower") if len(known) else []
            levels.append(np.array(list(dict.fromkeys([*ends, *between]))))
        else:
            codes, counts = np.unique(known, return_counts=True)
            codes = codes[np.argsort(-counts, kind="stable")]
            levels.append(np.array([code for code in codes if feature.levels[int(code)] is not None]))
    return levels


def find(engine: Engine, bench: Bench, rows: Examples, fixed: Mask, pool: Ints) -> list[Floats | str]:
    """For each row, a confirmed one with another outcome, or why there is none. `pool` places the real rows to use."""
    space, real, answers = bench.space, bench.examples[pool], rows.answers
    decided = real.answers.decisions
    if answers.output == "value":
        engine = AroundMedian(engine, bench.examples.answers.scores[:, 0])
        answers, decided = engine.sides(answers), engine.sides(real.answers).decisions
    ranges, levels = space.highest - space.lowest, _levels(bench, real.x)
    categories = ~space.numeric & ~fixed & np.array([len(own) > 0 for own in levels])
    reach, usual = np.where(space.numeric & ~fixed, np.inf, 0), space.spread("percentile", (), "")
    spread = np.where(usual > 0, usual, np.where(ranges > 0, ranges, 1))
    rooms = {at: FeasibleSet(space.box(row, reach), categories, levels, spread) for at, row in enumerate(rows.x)}
    rooms = {at: room for at, room in rooms.items() if room.box.free.any() or categories.any()}
    decisions = answers.decisions
    ended = engine.run(propose(room, decisions[at], real.x[decided != decisions[at]]) for at, room in rooms.items())
    proposals = [(at, row) for at, end in zip(rooms, ended, strict=True) for row in end.result or ()]
    shrunk = engine.run(_shrink(rooms[at], decisions[at], row) for at, row in proposals)
    found: dict[int, Floats] = {}
    for (at, _), (row, _, _) in zip(proposals, shrunk, strict=True):
        if row is not None and (at not in found or rooms[at].cost(row) < rooms[at].cost(found[at])):
            found[at] = row
    confirmed = confirm(engine, found, decisions, rooms)
    tried = "no change that was tried, to features that are neither protected nor immutable, gave one"
    stuck = "every feature is protected, immutable, constant or missing"
    return [found[at] if at in confirmed else tried if at in rooms else stuck for at in range(len(rows))]
