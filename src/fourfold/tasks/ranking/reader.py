"""Putting each query's rows in order, by a log of ranks or scores or by a model."""

from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.core.reader import Encoded, InputReader, Remarks, ReplayedPair, Restored, Tables, TaskReader
from fourfold.core.subject import Bench, Examples, Subject
from fourfold.core.task import InputKind
from fourfold.data.dataset import ModelColumns
from fourfold.data.roles import Roles
from fourfold.data.source import PolarsSource, Source
from fourfold.data.tally import UNKNOWN
from fourfold.data.target import Target
from fourfold.errors import InputError, quote
from fourfold.models.adapter import Adapter
from fourfold.models.load import name_classes
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints, Items
from fourfold.stats.sampling import generator, sample_clusters
from fourfold.tasks.ranking import columns, premises
from fourfold.tasks.ranking.columns import RankingTableReader
from fourfold.tasks.ranking.individual import is_changed
from fourfold.tasks.ranking.lists import DEFAULT_TOP, Lists, RankedData, Reading
from fourfold.tasks.ranking.places import Places, exposure, ndcg, places_by_rank, places_by_score
from fourfold.tasks.ranking.repeats import recurring_people, repeated_entries, reused_queries
from fourfold.tasks.ranking.scorer import connect_scorer, refuse_listwise
from fourfold.tasks.ranking.task import NAME, RankingOptions
from fourfold.tasks.supervised import with_trainer

MAX_LOGGED = {"quick": 200_000, "standard": 2_000_000, "thorough": 10_000_000, "exhaustive": columns.MAX_ROWS}
"""The most rows of a log that are audited. Beyond this, whole queries are sampled."""
_MODEL_SCORE = "the model's score"
_MAX_GRADES = 5
_MIN_CUT_LISTS = 3
_MIN_PILE = 10
_REFUSED = {
    "decision": "name the past places with --rank, or the past scores with --score",
    "threshold": "say how many places count with --top",
    "weight": "leave it out, since every query counts by its rows",
    "controls": "leave it out, or judge each value of one column by itself with --by",
    "stages": "leave it out",
    "group_probabilities": "name a column of known groups with --protected",
    "surname": "name a column of known groups with --protected",
}
"""The settings that a ranking cannot honour, each with what to do instead."""


class RankingReader(TaskReader[RankingTableReader]):
    reads_training_rows = True
    inapplicable = tuple(_REFUSED)
    _queries: Ints | None = None
    """The query of each row of the data, or -1."""

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        return RankingTableReader

    @property
    def _options(self) -> RankingOptions:
        return self.settings.of(RankingOptions)

    def check_settings(self) -> None:
        settings = self.settings
        options = self._options
        if not options.query:
            raise InputError(f"--task {NAME} needs the column that names each list, such as the vacancy; add --query")
        if refused := next((name for name in _REFUSED if getattr(settings, name)), None):
            raise InputError(f"--{refused.replace('_', '-')} does not apply to rankings; {_REFUSED[refused]}")
        if options.rank is not None and settings.score is not None:
            raise InputError("the lists have one order; give the places that were shown with --rank, or else --score")
        if settings.model is None and options.rank is None and settings.score is None:
            raise InputError("nothing gives the order of the lists; add --rank, --score or --model")
        if settings.blank_decision not in (None, "last", "skip"):
            raise InputError("in a ranking, --blank-decision is last for rows that were passed over, or else skip")
        for top in settings.top:
            if not float(top.rstrip("%")) > 0 or (top.endswith("%") and float(top[:-1]) >= 100):
                raise InputError(
                    f"--top {top} gives everyone the same; write a number of places, or a share under 100%"
                )

    def clusters(self, tables: Tables) -> Ints:
        """Return each row's query. The rows that have none are one more cluster, and are left out later."""
        if self._queries is None:
            names = tables.roles.task_columns
            self._queries = columns.query_codes(tables.source, names, np.arange(tables.source.height))
            columns.check_queries(self._queries, names)
        return self._queries + 1

    def without_model(self, tables: Tables, cut_at_median: bool) -> Subject:
        source, roles, train = tables
        settings = self.settings
        sampled = sample_clusters(self.clusters(tables), MAX_LOGGED[settings.effort], generator(settings.seed, "lists"))
        rows, query, left_out = self._with_queries(tables, sampled)
        is_rank = self._options.rank is not None
        # Where the highest rank is the best, ranks only give an order, as scores do.
        has_places = is_rank and settings.score_order != "higher"
        past = (
            columns.read_ranks(source, roles, rows, query) if has_places else columns.read_scores(source, roles, rows)
        )
        values = past.values
        if settings.blank_decision == "skip" and (is_blank := np.isnan(values)).any():
            left_out.append(LeftOut(reason="they were not ranked, so they are in no list", count=int(is_blank.sum())))
            rows, query, _ = self._with_queries(tables, rows[~is_blank])
            values = values[~is_blank]
        places = places_by_rank(query, values) if has_places else places_by_score(query, self._score_sign * values)
        doubt = None if is_rank else premises.doubt_about_scores(str(roles.score), values, query)

        frame = source.take(rows, source.columns)
        if frame[str(roles.score)].dtype == pl.String:
            frame = frame.with_columns(pl.Series(str(roles.score), values, nan_to_null=True))
        data = self._dataset(tables, frame, roles, rows, query, places, doubt)
        data.left_out = left_out
        data.premises += [*past.premises, *self._log_premises(data, has_places)]
        if not self._options.whole_lists:
            data.premises += reused_queries(frame, roles.task_columns, query, values if has_places else None)
        if len(sampled) < source.height:
            data.notes.insert(
                0, f"The audit is of random whole queries with {len(rows):,} rows; --effort sets how many."
            )
        return Subject(data, train=train)

    def connect(self, adapter: Adapter, encoded: Encoded, tables: Tables) -> Model:
        adapter = with_trainer(name_classes(adapter, self.settings.classes), self.settings, tables.source)
        return connect_scorer(adapter, encoded.codec, encoded.inputs[0], self.settings.positive)

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        source, roles, train = tables
        if roles.score:
            remarks.warnings.append(
                f"The model's own order was audited, not column {quote(roles.score)}; leave out --model to audit that."
            )
        refuse_listwise(model, encoded.inputs[0], predictions)
        rows, query, left_out = self._with_queries(tables, encoded.rows[0])
        kept = np.searchsorted(encoded.rows[0], rows)
        examples = _examples(source, roles, rows, encoded.inputs[0][kept], predictions[kept])
        scores = examples.answers.scores[:, 0]
        frame = source.take(rows, [name for name in source.columns if name != roles.score])
        places = places_by_score(query, self._score_sign * scores)
        scored = frame.with_columns(pl.Series(_MODEL_SCORE, scores))
        data = self._dataset(tables, scored, replace(roles, score=_MODEL_SCORE), rows, query, places, None)
        data.left_out = left_out
        if not self._options.whole_lists:
            data.premises += reused_queries(frame, roles.task_columns, query, None)
        return Subject(data, Bench(model, encoded.input_space, examples, None), train)

    def training_examples(self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables) -> Examples:
        if tables.train is None:
            raise LookupError("there are no training rows")
        return _examples(tables.train, tables.roles, encoded.rows[1], encoded.inputs[1], predictions)

    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        positive = record.settings.get("positive")
        adapter = name_classes(restored.adapter, self.settings.classes)
        return connect_scorer(adapter, restored.codec, restored.x, positive if isinstance(positive, str) else None)

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        """Return whether the protected value still moves the score. Another model's scale says nothing of the place."""
        before, after = both.scores[:, 0].tolist()
        return ReplayedPair((repr(before), repr(after)), bool(is_changed(both.scores[:1], both.scores[1:]).any()), True)

    @property
    def _score_sign(self) -> float:
        return -1.0 if self.settings.score_order == "lower" else 1.0

    def _with_queries(self, tables: Tables, rows: Ints) -> tuple[Ints, Ints, list[LeftOut]]:
        """Return those of the rows that have a query, their queries counted from 0, and an account of the others."""
        clusters = self.clusters(tables)[rows]
        if not clusters.any():
            raise InputError("no row that has a query is left to audit; check --query and --blank-decision")
        blank = int((clusters == 0).sum())
        left_out = [LeftOut(reason="the query is missing, so they are in no list", count=blank)] if blank else []
        return rows[clusters > 0], np.unique(clusters[clusters > 0], return_inverse=True)[1], left_out

    def _dataset(
        self,
        tables: Tables,
        frame: pl.DataFrame,
        roles: Roles,
        rows: Ints,
        query: Ints,
        places: Places,
        doubt: str | None,
    ) -> RankedData:
        """Return the dataset of the `rows`, whose cells are in `frame`. `doubt` is any about the scores' direction."""
        source = tables.source
        settings = self.settings
        tops = list(dict.fromkeys(settings.top)) or [DEFAULT_TOP]
        relevance = columns.read_relevance(source, roles, rows) if roles.label else None
        if relevance is not None:
            frame = frame.with_columns(pl.Series(str(roles.label), relevance, nan_to_null=True))
        counted = replace(roles, positive=None, favorable=(), score_order=None, blank_decision=None, class_names={})
        own_columns = [name for name in frame.columns if name in source.columns]
        answered = ModelColumns(Target(kind="continuous"), rows + 1, None, own_columns)
        data = RankedData(PolarsSource(frame, source.reading, source.kind), counted, answered)

        people, independence = recurring_people(data, query)
        is_rank = self._options.rank is not None and settings.model is None
        top_is_good, favorable = premises.top_is_good(settings, tables.roles, is_rank)
        data.clusters = query
        data.lists = _lists(query, places, relevance, tops, list(people.values()))
        data.reading = Reading(
            tops,
            bool(settings.top),
            top_is_good,
            self._score_sign,
            roles.task_columns,
            list(people),
            _of_searchers(data),
        )
        gain = premises.gain_over_chance(data.lists, tops[0])
        data.premises += [
            premises.direction_premise(settings, tables.roles, is_rank, doubt, gain),
            premises.decides_premise(data.lists, data.reading, gain, roles.label),
            independence,
            *repeated_entries(frame, roles, query, places),
        ]
        if len(data.reading.of_searchers) < len(data.attributes):
            data.premises += [favorable] if settings.top else [favorable, premises.top_premise()]
        if data.reading.of_searchers:
            names = [data.attributes[attribute].name for attribute in sorted(data.reading.of_searchers)]
            data.premises.append(premises.searchers_premise(names, relevance is not None))
        data.notes.append(
            f"The rows are in {query.max() + 1:,} lists, with {np.median(np.bincount(query)):,.0f} in a typical one."
        )
        return data

    def _log_premises(self, data: RankedData, has_places: bool) -> list[Premise]:
        """Return the premises about what a log leaves out, and note in the reading those that the checks settle."""
        column = data.roles.score
        query = data.lists.query
        places = data.lists.places
        is_ranked = np.isfinite(places.first)
        last = np.zeros(query.max() + 1)
        np.maximum.at(last, query[is_ranked], (places.first + places.tied - 1)[is_ranked])
        has_gaps = last > np.bincount(query, is_ranked)
        found = [premises.gaps_premise(column, float(has_gaps.mean()))] if has_gaps.any() else []
        if not is_ranked.all():
            is_given = self.settings.blank_decision is not None
            # Where every place is taken, a row with no rank cannot have had one.
            could_have_places = not has_places or bool((has_gaps | (last == 0))[query[~is_ranked]].any())
            is_in_doubt = could_have_places and not is_given
            data.reading = replace(data.reading, are_blanks_in_doubt=is_in_doubt)
            found.append(premises.blanks_premise(column, int((~is_ranked).sum()), is_in_doubt, is_given))
        if not self._options.whole_lists:
            data.reading = replace(data.reading, cut_at=_cut_at(last[np.bincount(query, ~is_ranked) == 0], len(last)))
        return found


def _cut_at(last_places: Floats, lists: int) -> int | None:
    """Return a place at which half of all the lists end, or at which their ends pile up as they do at a limit."""
    places, counts = np.unique(last_places, return_counts=True)
    one_shorter = np.where(np.diff(places, prepend=0) == 1, np.roll(counts, 1), 0)
    longer = len(last_places) - np.cumsum(counts)
    is_pile = (counts >= max(lists / 10, _MIN_PILE)) & (counts > 3 * one_shorter) & (counts >= longer)
    is_limit = (places > 1) & (is_pile | (counts >= max(lists / 2, _MIN_CUT_LISTS)))
    return int(places[is_limit][-1]) if is_limit.any() else None


def _lists(query: Ints, places: Places, relevance: Floats | None, tops: list[str], people: list[Ints]) -> Lists:
    by_top = {} if relevance is None else {top: ndcg(query, places, relevance, top) for top in tops}
    quality = {top: own[query] for top, (own, _) in by_top.items()}
    by_chance = {top: of_random_order[query] for top, (_, of_random_order) in by_top.items()}
    return Lists(query, places, exposure(query, places), relevance, quality, by_chance, people)


def _of_searchers(data: RankedData) -> frozenset[int]:
    """Return the attributes of which there are several known groups, and no query holds two."""
    constant = set()
    for place, codes in enumerate(data.by_row().tally.groups):
        is_known = np.array([group is not None for group in data.attributes[place].groups])[codes]
        known = pl.DataFrame({"query": data.lists.query[is_known], "group": codes[is_known]})
        if known["group"].n_unique() > 1 and known.n_unique() == known["query"].n_unique():
            constant.add(place)
    return frozenset(constant)


def _examples(source: Source, roles: Roles, rows: Ints, x: Items, predictions: Predictions) -> Examples:
    """Return these rows with their relevance as `targets`, and as `truth` its grade from 0."""
    if roles.label is None:
        return Examples(x, np.full(len(rows), UNKNOWN), np.full(len(rows), np.nan), rows + 1, predictions)
    relevance = columns.read_relevance(source, roles, rows)
    highest = np.nanmax(relevance)
    is_graded = highest < _MAX_GRADES and not np.nansum(relevance % 1)
    grades = relevance if is_graded else np.ceil(relevance / highest * (_MAX_GRADES - 1))
    return Examples(x, np.nan_to_num(grades, nan=UNKNOWN).astype(np.int64), relevance, rows + 1, predictions)
