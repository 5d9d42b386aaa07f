"""Is there a subgroup in which the outcome depends on a protected column?

FairTest (Tramèr et al. 2017): search one half of the rows for such contexts, and test them on the other.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from fourfold.checks.fairness.contexts import outputs, show
from fourfold.checks.fairness.contexts.cells import Cells, take_cells
from fourfold.checks.fairness.contexts.confirm import (
    Tested,
    confirm,
    every_measure,
    from_leads,
    if_perfect,
    planned,
    strata,
)
from fourfold.checks.fairness.contexts.search import Search
from fourfold.checks.fairness.contexts.study import Study, columns_of, compared, plan, questions_of
from fourfold.checks.fairness.contexts.tables import Scale
from fourfold.checks.fairness.sample import MIN_CELL_ROWS
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.data.dataset import Dataset
from fourfold.data.values import key
from fourfold.errors import InputError, quote
from fourfold.record.basis import Undefined
from fourfold.record.finding import Group, Metric
from fourfold.stats.intervals import ALPHA


class ContextOptions(Options):
    investigation: Literal["testing", "discovery", "errors"] = "testing"
    """What to examine: the favorable decision, the most telling of many output labels, or the errors."""
    outputs: Several[str] = Field(default_factory=list)
    """For discovery, the columns that hold the labels; by default, the decision's classes."""
    explanatory: Several[str] = Field(default_factory=list)
    """Columns that may rightly explain a gap. People are compared only with those who are alike in them."""
    columns: Several[str] = Field(default_factory=list)
    """The columns that may describe a subgroup; by default, all."""
    smallest: Annotated[int, Field(ge=50)] = 100
    """The fewest rows in a subgroup, counting both halves."""
    depth: Annotated[int, Field(ge=1, le=8)] = 5
    """The most conditions that describe a subgroup."""
    pairs: Annotated[int, Field(ge=0)] = 1000
    """The most pairs of columns whose count tables are searched."""
    candidates: Annotated[int, Field(ge=1, le=200)] = 20
    """The most subgroups to test on held-out rows."""
    budget: Annotated[int, Field(ge=1, le=20)] = 1
    """How many investigations of these rows are planned. The held-out half is cut into as many parts."""
    part: Annotated[int, Field(ge=1)] = 1
    """Which of those parts this investigation uses up."""
    rows: Annotated[int, Field(ge=100)] = 1_000_000
    """The most rows, of which half are searched; wide tables get fewer."""


def run(job: Job, options: ContextOptions) -> Result:
    data, result = job.subject.data, Result(job.check)
    if options.part > options.budget:
        raise InputError(
            f"fairness.contexts.part is {options.part}, but the budget has {options.budget}; "
            "set fairness.contexts.budget, from the first investigation on, to the number that you plan"
        )
    if options.outputs and options.investigation != "discovery":
        raise InputError(
            "fairness.contexts.outputs is for discovery; add --set fairness.contexts.investigation=discovery"
        )
    labels = list(dict.fromkeys(data.source.find(name, "fairness.contexts.outputs") for name in options.outputs))
    explanatory = _find(data, options.explanatory, "explanatory", [*labels, *data.roles.protected])
    wanted = _find(data, options.columns, "columns", labels)
    named = [*labels, *(column for name in explanatory for column in data.roles.columns_of(name))]

    cells = take_cells(data, named, options.rows, options.part, options.budget, job.rng, result.notes)
    asked = _outputs(data, cells, options.investigation, labels)
    columns = columns_of(data, cells, labels)
    if not (sides := compared(data, cells, columns, result.notes)):
        raise Skip(
            f"it needs two groups of one protected column with {2 * MIN_CELL_ROWS} rows each, to split them in two"
        )
    if is_chosen := len(asked) > outputs.MAX_OUTPUTS:
        result.notes.append(
            f"Of {len(asked):,} outputs, the {outputs.MAX_OUTPUTS} most telling of a group were examined. "
            f"A column supplies its {outputs.MAX_LABELS} commonest labels at most."
        )
        asked = outputs.most_telling(asked, [own.read for own in sides], cells, job.rng)
    study = plan(data, cells, columns, wanted, explanatory, options.smallest, result.notes)
    questions = questions_of(sides, asked)
    ratios: list[Scale] = ["ratio", "opposite ratio"] if _is_favorable_assumed(data) else ["ratio"]
    search = Search(study, options.depth, options.pairs, options.candidates, ratios)
    leads = search.leads(questions)

    # What nobody chose by looking at the rows can be measured on all of them. A follow-up is always so chosen.
    rows = cells.held_out if is_chosen or options.budget > 1 else cells.rows
    claims = [
        *planned(study, questions, rows),
        *strata(study, questions, rows, options.candidates, result.notes),
        *from_leads(study, leads),
    ]
    alpha = 1 - (1 - ALPHA) ** (1 / options.budget)
    if not (tests := confirm(study, claims, alpha, _is_favorable_assumed(data))):
        raise Skip(
            f"it needs {MIN_CELL_ROWS} rows of each of two groups, with known outcomes, in the part that it tests"
        )
    reported = _record(result, data, study, tests, alpha / len(tests), options.budget)
    result.notes[:0] = _account(data, cells, search, tests, reported, options)
    return result


def _is_favorable_assumed(data: Dataset) -> bool:
    return any(premise.id == "favorable" and premise.settled_by == "no_failure" for premise in data.premises)


def _find(data: Dataset, names: Sequence[str], option: str, taken: Sequence[str]) -> list[str]:
    """A one-hot set counts as one column."""
    sets = {key(name): group.name for group in data.roles.sets for name in (group.name, *group.columns)}
    found = [sets.get(key(name)) or data.source.find(name, f"fairness.contexts.{option}") for name in names]
    if clash := next((name for name in found if name in (*taken, *data.roles.outcome_columns)), None):
        raise InputError(f"column {quote(clash)} (fairness.contexts.{option}) has another role already; name another")
    return list(dict.fromkeys(found))


def _outputs(data: Dataset, cells: Cells, investigation: str, labels: Sequence[str]) -> list[outputs.Output]:
    if investigation != "discovery":
        return outputs.errors(data, cells) if investigation == "errors" else outputs.testing(data, cells)
    if not (found := outputs.discovery(data, cells, labels)):
        raise Skip(f"it needs a label in fairness.contexts.outputs that {2 * MIN_CELL_ROWS} rows share")
    return found


def _record(
    result: Result, data: Dataset, study: Study, tests: Sequence[Tested], alpha: float, budget: int
) -> list[Tested]:
    """Adds findings for everyone and for each confirmed context, and returns the latter, strongest first."""
    of_contexts = [test for test in tests if test.claim.kind in ("stratum", "lead")]
    reported = sorted((t for t in of_contexts if t.status == "confirmed"), key=lambda t: -abs(t.effect(alpha)))
    # Between them, the reported findings answer for every context that was tested, in every planned investigation.
    each, spare = divmod(len(of_contexts) * budget, max(len(reported), 1))
    counted = [(test, "association", each + (place < spare)) for place, test in enumerate(reported)]
    counted += [(test, "overall_association", 1) for test in tests if test.claim.kind in ("everyone", "given")]
    measured, seen = [], set()
    for test, metric, chosen_from in counted:
        sides, output, found = test.claim.question.sides, test.claim.question.output, every_measure(study, test)
        measured.append((test, {name: basis for name, (basis, _, _) in found.items()}))
        for measure, (basis, n, of_column) in found.items():
            params = {"measure": measure, "context": test.claim.words, "output": output.words}
            about: dict[str, Any] = {"group": sides.group, "reference": sides.reference}
            if metric == "association" and measure == "ratio" and output.is_favorable:
                params["of"] = "favorable"
                # With nobody selected in the reference, the ratio exists only from its side.
                if isinstance(basis, Undefined) and (reversed_ratio := test.ratio()):
                    basis = reversed_ratio
                    about = {"group": sides.reference, "reference": sides.group}
                if _is_favorable_assumed(data) and (opposite := test.ratio(opposite=True)):
                    about["alternatives"] = {"favorable": [opposite]}
            if metric == "association" and sides.reference:
                unknown = _unknown_columns(data, study, test)
                about |= {"group": about["group"] | unknown, "reference": about["reference"] | unknown}
            if of_column:
                params, about = params | {"protected": sides.column}, {}
            if (identity := (*params.items(), *about.get("group", {}).items())) not in seen:
                seen.add(identity)
                # A ratio that held-out rows confirm as gross is more than a lead, and may hold back a pass.
                is_gross = "of" in params and test.is_gross(ALPHA, opposite=False)
                about |= {"exploratory": metric == "association" and not is_gross, "chosen_from": chosen_from}
                about["if_perfect"] = if_perfect(study, test) if measure == "difference" else None
                result.add(metric, basis, n, params=params | (data.cuts[0].params if data.cuts else {}), **about)
    result.evidence += [*show.tables(tests, reported, alpha), show.measures_table(measured)]
    return reported


def _unknown_columns(data: Dataset, study: Study, test: Tested) -> Group:
    """Return the other protected columns in which everyone in a context is of unknown group."""
    unknown: Group = {}
    for attribute, codes in zip(data.attributes, study.cells.coded.groups, strict=True):
        inside = codes[test.claim.at]
        is_one_group = inside.min() == inside.max() and codes.min() != codes.max()
        if is_one_group and attribute.groups[inside[0]] is None:
            unknown[attribute.name] = None
    return unknown


def _account(
    data: Dataset,
    cells: Cells,
    search: Search,
    tests: Sequence[Tested],
    reported: Sequence[Tested],
    options: ContextOptions,
) -> list[str]:
    """What was searched, and what was not."""
    leads, confirmed = (sum(test.claim.kind == "lead" for test in own) for own in (tests, reported))
    searched, held_out = f"{cells.searched.sum():,.0f}", f"{cells.held_out.sum():,.0f}"
    if not search.looked_at:
        lead = f"Nothing was left to search: no other column marks out {options.smallest:,} rows of two groups."
    else:
        lead = f"The search made {search.looked_at:,} comparisons within subgroups of {searched} rows. "
        lead += (
            f"Leads tested on {held_out} other rows: {leads}; confirmed: {confirmed}." if leads else "None stood out."
        )
        lead += " That does not prove that there is none: small subgroups and small gaps escape it." * (not confirmed)
    notes = {
        lead: True,
        f"The rows are a random sample of {cells.rows.sum():,.0f}.": not cells.is_whole,
        f"With no decisions, this examines the true outcomes in {quote(data.roles.label)}.": not (
            data.has_decisions or options.outputs
        ),
        "Of the cut-offs, only the first was examined.": len(data.cuts) > 1,
        f"Pairs of columns that were over the budget or had too many values to count: {search.pairs_left_out:,}. "
        "Raise fairness.contexts.pairs, or name fewer under fairness.contexts.columns.": search.pairs_left_out > 0,
        f"This investigation used up held-out part {options.part} of {options.budget}. "
        "Give the next one another part, with the same rows, budget, effort and seed.": options.budget > 1,
    }
    return [note for note, applies in notes.items() if applies]


CHECK = Check(
    id="fairness.contexts",
    title="Hidden subgroups",
    question="Is there a subgroup in which the outcome depends on a protected column?",
    needs=["protected"],
    options=ContextOptions,
    metrics={
        "association": Metric(
            title="Gap within a subgroup",
            meaning="A group's rate less its reference's, or over it, among the people described. "
            "Only gaps that a test confirmed are shown.",
            unit="number",
            units={"difference": "points", "ratio": "ratio"},
            sentence="Among people with $context, the rate of $output is $rate for $group ($count), "
            "against $reference_rate for $reference ($reference_count), counting only the rows that tested it.",
        ),
        "overall_association": Metric(
            title="Gap for everyone",
            meaning="The same measures over all the rows, for comparison.",
            unit="number",
        ),
    },
    run=run,
    modalities=("table", "image", "text"),
    efforts={"quick": {"rows": 100_000, "pairs": 200}, "thorough": {"rows": 5_000_000, "pairs": 10_000}},
    terms={"difference": "", "favorable": "", "nmi": "normalised mutual information"},
    weighted=True,
)
