"""A model card (Mitchell et al. 2019): what the audit measured, and blanks for what only the model's owner knows."""

from collections.abc import Iterator

from fourfold.record.audit import Protected, Record
from fourfold.record.finding import value_name
from fourfold.record.names import favorable_classes
from fourfold.report.formats import common
from fourfold.report.formats.document import Block, Document, Facts, Items, Section, Table, Text
from fourfold.report.formats.evidence import gather
from fourfold.report.highlights import highlights
from fourfold.report.words import Words

_BY_GROUP = ("selection_rate", "accuracy", "tpr", "fpr", "mean_prediction", "mae", "quality", "correct", "refused_rate")
_MAX_ROWS = 30
_PILLARS = {
    "Fairness": ["gaps", "subgroups", "individuals", "proxies"],
    "Privacy": ["membership", "attributes", "inversion"],
    "Robustness": ["stability", "corruption", "attacks", "certificates"],
    "Explainability": ["explanations", "influence"],
}


def document(record: Record) -> Document:
    words = Words(record)
    uses = Facts([(name, None) for name in ("Intended uses", "Intended users", "Uses that are out of scope")])
    results = [
        Section(pillar, gather(record, names, words, applicable=True).blocks()) for pillar, names in _PILLARS.items()
    ]
    limits = common.failures(record, words)
    if unsettled := [finding for finding in highlights(record, 8) if finding.verdict == "inconclusive"]:
        limits.append(Items([common.told(finding, words) for finding in unsettled], "Unsettled"))
    limits += [
        *common.unchecked(record),
        "The numbers hold for rows like those audited, and for the tests that were run.",
    ]
    sections = [
        Section("Summary", common.standing(record)),
        Section("Model details", [_details(record, words)]),
        Section("Intended use", [uses]),
        Section("Performance", [_performance(record, words)]),
        Section("Results by group", list(_groups(record, words))),
        *(section for section in results if section.blocks),
        Section("Limitations", limits),
        common.provenance(record),
    ]
    name = record.model.name if record.model else record.title
    return Document(f"Model card: {name}", common.subtitle(record), sections)


def _details(record: Record, words: Words) -> Facts:
    outcome = record.outcome
    facts = {
        "Model": common.model(record),
        "Task": outcome.task,
        "Inputs": _some(record.model.features) if record.model else "",
        "Predicts": outcome.label or "",
        "Classes": _some([words.class_name(name) for name in outcome.classes]),
        "Positive class": words.class_name(outcome.positive),
        "Favorable class": _some([words.class_name(name) for name in favorable_classes(outcome)]),
    }
    blanks = [(name, None) for name in ("Developed by", "Version", "Licence")]
    return Facts([*((name, value) for name, value in facts.items() if value), *blanks])


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MAX_ROWS]) + f" and {len(names) - _MAX_ROWS:,} more" * (len(names) > _MAX_ROWS)


def _performance(record: Record, words: Words) -> Block:
    found = sorted((f for f in record.findings if f.pillar == "performance"), key=lambda f: "class" in f.params)
    if not found:
        return Items(gather(record, ["accuracy"], words).missing, "Not measured")
    rows: list[list[Text]] = [[words.heading(f), common.measure(f, words), f"{f.n:,}"] for f in found[:_MAX_ROWS]]
    return Table(["Measure", "Value, 95% interval", "Rows"], rows, numeric=True, note=_rest(len(found)))


def _groups(record: Record, words: Words) -> Iterator[Block]:
    if not record.protected:
        yield "Not measured: name the columns of groups with --protected."
    for column in record.protected:
        yield _group_table(record, column, words)


def _group_table(record: Record, column: Protected, words: Words) -> Table:
    own = [f for f in record.findings if f.check == "fairness.groups" and list(f.group) == [column.name]]
    # With many classes only the favorable one's rates say much, and with many cut-offs the first stands for all.
    own = [f for f in own if f.metric in _BY_GROUP and f.params.get("class") in (None, record.outcome.favorable)]
    first = {finding.metric: finding for finding in reversed(own)}
    heads = [first[metric] for metric in _BY_GROUP if metric in first]
    cells = {(f.metric, f.group[column.name]): common.measure(f, words) for f in reversed(own)}
    rows: list[list[Text]] = [
        [value_name(value), f"{size:,}", *(cells.get((head.metric, value), "–") for head in heads)]
        for value, size in sorted(column.groups, key=lambda group: -group[1])[:_MAX_ROWS]
    ]
    titles = [words.heading(head.model_copy(update={"group": {}})) for head in heads]
    note = "Each value has its 95% interval." if heads else "Only the groups' sizes were measured."
    return Table([column.name, "Rows", *titles], rows, numeric=True, note=f"{note} {_rest(len(column.groups))}")


def _rest(count: int) -> str:
    return f"The other {count - _MAX_ROWS:,} are in findings.csv." * (count > _MAX_ROWS)
