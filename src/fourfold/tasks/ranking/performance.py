"""How well the lists put relevant rows first."""

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.record.audit import RowOutcomes
from fourfold.record.evidence import View
from fourfold.record.finding import Metric
from fourfold.tasks.ranking.estimators import mean_quality
from fourfold.tasks.ranking.lists import ranked
from fourfold.tasks.ranking.task import NAME

NDCG_MEANING = "How near the top the relevant rows are, where the best possible order has 1."
METRICS = {
    "ndcg": Metric(
        title="NDCG",
        meaning=NDCG_MEANING,
        unit="number",
        sentence="Over $n queries, the order has an NDCG of $value, where the best possible one has 1.",
        direction="higher",
    ),
    "random_ndcg": Metric(
        title="NDCG of a random order", meaning="What the same lists would get if they were shuffled.", unit="number"
    ),
}
_MAX_STORED_QUERIES = 10_000


def run(job: Job, options: Options) -> Result:
    result = Result(job.check)
    data = ranked(job)
    lists = data.lists
    numbers = data.sample(data.source.height, job.rng).numbers
    for top in data.reading.tops:
        rows = lists.judged_queries(top)
        judged = lists[rows]
        for metric, values in (("ndcg", judged.ndcg[top]), ("random_ndcg", judged.ndcg_by_chance[top])):
            result.add(metric, mean_quality(values, judged.query, judged.people), len(rows), params={"top": top})
        # With these, a comparison pairs two audits query by query. That would take no account of recurring people.
        if len(rows) <= _MAX_STORED_QUERIES and not lists.people:
            stored = judged.ndcg[top].round(6).tolist()
            result.outcomes.append(
                RowOutcomes(metric="ndcg", params={"top": top}, rows=numbers[rows].tolist(), values=stored)
            )
    if irrelevant := len(np.unique(lists.query)) - len(rows):
        result.notes.append(
            f"{irrelevant:,} queries have no relevant row, so no order is better, and they are left out."
        )
    if lists.relevance is not None and (unjudged := int(np.isnan(lists.relevance).sum())):
        result.notes.append(f"{unjudged:,} rows have no relevance, and count as not relevant.")
    result.evidence.append(View(title="The quality of the order", style="table", metrics=list(METRICS)))
    return result


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="Do the lists put the relevant rows first?",
    needs=["label"],
    options=Options,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    clustered=True,
)
