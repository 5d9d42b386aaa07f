"""Can an attacker tell which records the model was trained on?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.privacy import attacks, control, leakage, reference_attacks, references, signals
from fourfold.checks.privacy.candidates import MIN_CANDIDATES, Candidates, candidates
from fourfold.checks.privacy.groups import group_codes
from fourfold.checks.privacy.leakage import Scored
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Bench, Examples
from fourfold.data.source import Source
from fourfold.errors import ClusterError, InputError, quote
from fourfold.models.refit import CannotRefit
from fourfold.record.audit import RowOutcomes
from fourfold.record.finding import Group
from fourfold.stats.arrays import Floats, Mask


class Attack(NamedTuple):
    title: str
    needs: Literal["labels", "scores", "references"]
    cross_fitted: bool = False


Method = Literal["rmia", "lira", "attack_model", "shadow", "population", "loss", "label_only"]
ATTACKS: dict[Method, Attack] = {
    "rmia": Attack("RMIA attack", "references"),
    "lira": Attack("LiRA attack", "references"),
    "attack_model": Attack("attack model", "scores", cross_fitted=True),
    "shadow": Attack("shadow-model attack", "references"),
    "population": Attack("population attack", "scores"),
    "loss": Attack("loss-threshold attack", "scores"),
    "label_only": Attack("label-only attack", "labels"),
}
"""From the usually strongest down. The first that runs, and LiRA, are given by group: the data chooses nothing."""


class MembershipOptions(Options):
    rows: Annotated[int, Field(ge=MIN_CANDIDATES)] = 10_000
    """About how many members to attack, with as many non-members."""
    methods: Annotated[Several[Method], Field(min_length=1)] = list(ATTACKS)
    """Which attacks."""
    reference_models: Annotated[int, Field(ge=2, le=1000, multiple_of=2)] = 6
    """How many models to train for rmia, lira and shadow; an even number."""
    reference_rows: Annotated[int, Field(ge=MIN_CANDIDATES)] = 25_000
    """About the most rows to train each on. Half of the attacked records are always among them."""
    offline: bool = False
    """Let rmia and lira compare a record only with the models that were trained without it."""


@dataclass(frozen=True)
class Attacker:
    chosen: Candidates
    seen: signals.Signals
    known: references.References | None
    offline: bool

    def scores(self, method: Method, rng: np.random.Generator) -> Floats:
        records, member, seen, known = self.chosen.records, self.chosen.member, self.seen, self.known
        strata = signals.strata(records)
        ways: dict[Method, Callable[[], Floats]] = {
            "label_only": lambda: attacks.label_only(records.answers.decisions, records.truth),
            "loss": lambda: seen.confidence,
            "population": lambda: attacks.population(seen.confidence, strata, member, rng),
            "attack_model": lambda: attacks.attack_model(seen.features, strata, member, rng),
        }
        if known is not None:
            ways |= {
                "shadow": lambda: reference_attacks.shadow(seen.features, known.features, known.inside, strata, rng),
                "lira": lambda: reference_attacks.lira(seen.confidence, known.confidence, known.inside, self.offline),
                "rmia": lambda: reference_attacks.rmia(seen.confidence, known.confidence, known.inside, self.offline),
            }
        return ways[method]()

    def scored(self, method: Method, scores: Floats) -> Scored:
        scored = Scored(method, ATTACKS[method].title, scores, ATTACKS[method].cross_fitted)
        if method == "label_only":
            return replace(scored, rule=lambda at: "where the model is right" if at else "always")
        if method == "loss":
            loss, confidence = self.seen.loss, self.seen.confidence
            return replace(scored, rule=lambda at: f"at a loss of at most {loss[confidence >= at].max():.2g}")
        return scored


def run(job: Job, options: MembershipOptions) -> Result:
    bench, result = job.bench, Result(job.check)
    if bench.train is None or job.subject.train is None:
        raise Skip("it needs the rows that the model was trained on (--train)")
    # A stream for each part, so that leaving one attack out changes no other.
    parts = ["references", "control", "report", *ATTACKS]
    rngs = dict(zip(parts, job.rng.spawn(len(parts)), strict=True))
    chosen = candidates(
        bench.train,
        bench.examples,
        options.rows,
        lambda rows: _numbers(bench, rows)[0],
        job.rng,
        bench.independent_train,
    )
    records, member = chosen.records, chosen.member
    seen, strata, output = signals.read(records.answers, records), signals.strata(records), records.answers.output
    result.warnings += chosen.warnings
    result.notes.append(
        f"{member.sum():,} training rows were set against as many audited rows"
        f"{'' if output == 'value' else ', matched by class'}. An attack that fails proves nothing: a stronger one "
        "may succeed."
    )

    methods = [method for method in ATTACKS if method in options.methods]
    known, blocked = None, []
    if output == "value":
        methods, reason = [m for m in methods if m != "label_only"], "the label-only attack needs classes"
    if output == "label":
        blocked = [method for method in methods if ATTACKS[method].needs != "labels"]
        reason = "the model gives only labels; if outsiders see its scores, audit a model that returns those"
    elif wanting := [method for method in methods if ATTACKS[method].needs == "references"]:
        try:
            known = _references(job, options, chosen, seen, result, rngs["references"])
        except CannotRefit as cause:
            blocked, reason = wanting, f"the model cannot be refitted: {cause}"
    if not (methods := [method for method in methods if method not in blocked]):
        raise Skip(f"none of the chosen attacks can run, because {reason}")
    if blocked:
        result.warnings.append(
            f"Only the weaker membership attacks ran, so a pass on privacy says little. Skipped ({', '.join(blocked)}) "
            f"because {reason}."
        )

    attacker = Attacker(chosen, seen, known, options.offline)
    scores = job.each(lambda method: attacker.scores(method, rngs[method]), methods)
    scored = list(map(attacker.scored, methods, scores))
    leakage.report(result, scored, member, strata, rngs["report"])
    if not {"rmia", "lira"} & set(methods):
        weak = "The strongest attacks, RMIA and LiRA, did not run."
        result.findings = [f.model_copy(update={"note": f"{f.note or ''} {weak}".strip()}) for f in result.findings]
    by_control = control.control(result, *_numbers(bench, records), strata, member, rngs["control"])
    if output == "value":
        result.evidence.insert(2, leakage.loss_histogram(seen.loss, member, "Error", float(seen.loss.mean()) or 1))
    elif output != "label":
        result.evidence.insert(2, leakage.loss_histogram(seen.loss, member))
    groups = _break_down(job, job.subject.train, result, scored, chosen)
    control.declare_one_pool(result, by_control, member, groups)
    result.outcomes += [
        RowOutcomes(
            metric="loss",
            params={"of": of},
            rows=records.numbers[own].tolist(),
            values=seen.loss[own].round(5).tolist(),
        )
        for of, own in (("train", member), ("data", ~member))
    ]
    return result


def _numbers(bench: Bench, rows: Examples) -> tuple[Floats, Mask]:
    """The inputs and true outcomes as a matrix, and which of its columns are categories.

    Nothing else in this check looks inside an input.
    """
    amounts = bench.model.output == "value"
    sketch, categorical = bench.input_space.sketch(rows.x)
    table = np.column_stack([sketch, rows.targets if amounts else rows.truth]).astype(np.float64)
    return table, np.append(categorical, not amounts)


def _references(
    job: Job,
    options: MembershipOptions,
    chosen: Candidates,
    seen: signals.Signals,
    result: Result,
    rng: np.random.Generator,
) -> references.References:
    count, model = options.reference_models, job.bench.model
    known = references.train(job, chosen, count, options.reference_rows, rng)
    result.notes.append(
        f"{count} reference models were trained {'by --trainer' if model.adapter.trainer else 'by its recipe'}, each "
        f"on {known.rows:,} rows where the model had {chosen.trained.sum():,}."
        + " RMIA and LiRA ran offline, which is weaker."
        * options.offline
    )
    result.warnings += filter(None, [known.unlike(seen.confidence, chosen.member)])
    return known


def _break_down(
    job: Job, train: Source, result: Result, scored: list[Scored], chosen: Candidates
) -> list[tuple[Group, Mask]]:
    """Record the leakage by group and by class, and return each group with its records."""
    # RMIA hardly sees a row that any model would get right, however much surer of it this one is. LiRA does.
    attack, by_group = scored[0], [scored[0], *(each for each in scored[1:] if each.name == "lira")]
    data, target = job.subject.data, job.bench.model.target
    records, member = chosen.records, chosen.member
    audited = np.searchsorted(job.bench.examples.numbers, records.numbers[~member])
    sides = [(train, records.numbers[member] - 1), (data.source, audited)]
    groups = []
    for attribute in data.attributes:
        try:
            codes = np.concatenate([group_codes(data, attribute, *side) for side in sides])
        except ClusterError:
            raise
        except InputError as error:
            result.notes.append(f"Leakage by {quote(attribute.name)} was not measured: {str(error).rstrip('.?')}.")
        else:
            groups += [({attribute.name: name}, codes == code) for code, name in enumerate(attribute.groups)]
            for each in by_group:
                leakage.by_group(result, each, member, attribute.name, attribute.groups, codes)
    if target.has_classes:
        leakage.by_class(result, attack, member, target.classes, records.truth)
    if attack.name != "label_only":
        result.evidence.append(leakage.most_exposed(attack, member, records.numbers))
    return groups


CHECK = Check(
    id="privacy.membership",
    title="Membership inference",
    question="Can an attacker tell who was in the training data?",
    needs=["model", "train", "label"],
    options=MembershipOptions,
    metrics=leakage.METRICS | control.METRICS,
    run=run,
    portable=False,
    terms={method: attack.title for method, attack in ATTACKS.items()},
    modalities=("table", "image", "text"),
    efforts={
        "quick": {"rows": 2000, "reference_models": 2, "reference_rows": 10_000},
        "thorough": {"rows": 50_000, "reference_models": 16, "reference_rows": 200_000},
    },
)
