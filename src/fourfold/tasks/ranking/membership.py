"""Membership inference on a ranker: whether the scores of its training rows fit their relevance better than others'."""

from dataclasses import dataclass, replace

import numpy as np

from fourfold.checks.privacy import membership
from fourfold.checks.privacy.outcome import MembershipOutcome, MembershipSignals
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Examples
from fourfold.data.people import person_codes
from fourfold.data.source import Source
from fourfold.errors import InputError
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Ints, Items
from fourfold.tasks.ranking.columns import query_codes
from fourfold.tasks.ranking.lists import RankedData, ranked
from fourfold.tasks.ranking.scorer import with_ranker_recipe
from fourfold.tasks.ranking.task import NAME
from fourfold.tasks.ranking.thinning import rows_per_cluster, thin

_MIN_LOSS = 1e-12


@dataclass(frozen=True)
class RelevanceOutcome(MembershipOutcome):
    """A grade of relevance for each row, which is also its stratum.

    A ranker's scores have no units, so they are standardised. The loss is the divergence of the grade, as a share of
    the highest, from a logistic function of that.
    """

    sign: float
    highest: float
    has_classes = False

    def signals(self, predictions: Predictions, records: Examples) -> MembershipSignals:
        from scipy.special import expit, rel_entr

        scores = self.sign * predictions.scores[:, 0]
        standardised = (scores - scores.mean()) / (scores.std() or 1)
        predicted = expit(2 * standardised).clip(_MIN_LOSS, 1 - _MIN_LOSS)
        wanted = (records.targets / self.highest).clip(0, 1)
        loss = np.maximum(rel_entr(wanted, predicted) + rel_entr(1 - wanted, 1 - predicted), _MIN_LOSS)
        confidence = -np.log(np.expm1(loss)).round(9)
        return MembershipSignals(confidence, loss, np.column_stack([confidence, standardised, records.truth]))

    def labels(self, examples: Examples) -> Items:
        """Return the relevance, as integers where it is whole, since classifiers and rankers take no other."""
        return examples.targets if (examples.targets % 1).any() else examples.targets.astype(np.int64)

    def strata(self, records: Examples) -> Ints:
        return records.truth


def run(job: Job, options: membership.MembershipOptions) -> Result:
    """Run the shared attacks on rows that are nearly independent."""
    bench = job.bench
    data = ranked(job)
    if bench.train is None or job.subject.train is None:
        raise Skip("it needs the rows that the model was trained on (--train)")
    examples = bench.examples
    values = np.column_stack([examples.x, examples.targets, examples.answers.scores])
    per_query = rows_per_cluster(values, data.lists.query)
    rows = thin(data.lists.query, data.lists.people, per_query, job.rng)
    train_query, train_people = _training_clusters(job.subject.train, data, bench.train.numbers - 1)
    adapter = with_ranker_recipe(bench.model.adapter, max(int(np.median(np.bincount(train_query))), 2))
    attacked = replace(
        bench,
        model=replace(bench.model, adapter=adapter),
        examples=examples[rows],
        independent_train=thin(train_query, train_people, per_query, job.rng),
    )
    outcome = RelevanceOutcome(data.reading.score_sign, float(np.nanmax(bench.train.targets)) or 1.0)
    subject = replace(job.subject, data=data.subset(rows), bench=attacked)
    result = job.run_on(subject, lambda own: membership.run(own, options, outcome))
    if adapter is not bench.model.adapter:
        result.notes = [note.replace("by --trainer", "by its recipe on random lists") for note in result.notes]
    result.notes.append("A row's loss is how far its standardised score lies from its grade of relevance.")
    if len(rows) < len(examples):
        result.notes.append(
            f"The rows of one query or person are alike, so at most {per_query:,} of a query and one of a person were "
            "attacked."
        )
    return result


def _training_clusters(train: Source, data: RankedData, rows: Ints) -> tuple[Ints, list[Ints]]:
    try:
        query = query_codes(train, data.reading.query_columns, rows) + 1
    except InputError:
        raise Skip("it needs each training row's query; add the columns of --query to --train") from None
    named = [name for name in data.reading.person_columns if name in train.columns]
    return query, [person_codes(column) for column in (train.take(rows, named) if named else ())]


CHECK = replace(membership.CHECK, modalities=(NAME,), run=run)
