"""Membership inference: can an attacker tell which records the model was trained on?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from fourfold.checks.privacy import attacks, control, leakage
from fourfold.checks.privacy.candidates import MIN_CANDIDATES, MembershipCandidates, choose_candidates
from fourfold.checks.privacy.groups import group_codes
from fourfold.checks.privacy.leakage import AttackScores
from fourfold.checks.privacy.outcome import MembershipOutcome, MembershipSignals, outcome_of
from fourfold.checks.privacy.reference_models import ReferenceModels, train_reference_models
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.core.subject import Bench, Examples
from fourfold.data.source import Source
from fourfold.errors import ClusterError, InputError, quote
from fourfold.models.refit import CannotRefit
from fourfold.record.audit import RowOutcomes
from fourfold.record.finding import Group
from fourfold.stats.arrays import Floats, Mask


class MembershipAttack(NamedTuple):
    title: str
    needs: Literal["labels", "scores", "references"]
    cross_fitted: bool = False


AttackName = Literal["rmia", "lira", "attack_model", "shadow", "population", "loss", "label_only"]
ATTACKS: dict[AttackName, MembershipAttack] = {
    "rmia": MembershipAttack("RMIA attack", "references"),
    "lira": MembershipAttack("LiRA attack", "references"),
    "attack_model": MembershipAttack("attack model", "scores", cross_fitted=True),
    "shadow": MembershipAttack("shadow-model attack", "references"),
    "population": MembershipAttack("population attack", "scores"),
    "loss": MembershipAttack("loss-threshold attack", "scores"),
    "label_only": MembershipAttack("label-only attack", "labels"),
}
"""The attacks, the usually strongest first.

The first that runs is reported by group, as is LiRA. The order is fixed, so that the data selects nothing.
"""
_MAX_CHEAP_TRAINING_ROWS = 10_000
_COSTLY_REFERENCE_MODELS = 4
"""RMIA needs few reference models: on the Adult forest it exposes 11.3% of members with four, and 11.9% with six."""
_HISTOGRAM_POSITION = 2
"""The histogram of losses follows the attacks' table and their ROC curves."""


class MembershipOptions(Options):
    rows: Annotated[int, Field(ge=MIN_CANDIDATES)] = 10_000
    """About how many members to attack, with as many non-members."""
    methods: Annotated[Several[AttackName], Field(min_length=1)] = list(ATTACKS)
    """Which attacks."""
    reference_models: Annotated[int, Field(ge=2, le=1000, multiple_of=2)] = 6
    """How many models to train for rmia, lira and shadow; an even number. Unless it is set, the standard effort
    trains 4 where each has over 10,000 rows."""
    reference_rows: Annotated[int, Field(ge=MIN_CANDIDATES)] = 25_000
    """About the most rows to train each on. Half of the attacked records are always among them."""
    offline: bool = False
    """Let rmia and lira compare a record only with the models that were trained without it."""


@dataclass(frozen=True)
class MembershipAttacker:
    """What the attacks are given."""

    outcome: MembershipOutcome
    candidates: MembershipCandidates
    signals: MembershipSignals
    """The audited model's signals for the attacked records."""
    offline: bool
    references: ReferenceModels | None = None

    def scores(self, name: AttackName, rng: np.random.Generator) -> Floats:
        """Return one attack's score for each record."""
        records = self.candidates.records
        member = self.candidates.member
        strata = self.outcome.strata(records)
        target = self.signals
        references = self.references
        if name == "label_only":
            return attacks.label_only(self.outcome.is_correct(records))
        if name == "loss":
            return target.confidence
        if name == "population":
            return attacks.population(target.confidence, strata, member, rng)
        if name == "attack_model":
            return attacks.attack_model(target.features, strata, member, rng)
        if references is None:
            raise LookupError(f"the attack {name} needs reference models")
        if name == "shadow":
            return attacks.shadow(target.features, references.features, references.is_in, strata, rng)
        attack = attacks.lira if name == "lira" else attacks.rmia
        return attack(target.confidence, references.confidence, references.is_in, self.offline)

    def for_report(self, name: AttackName, scores: Floats) -> AttackScores:
        """Return an attack's scores with its title, and with the words for its threshold."""
        scored = AttackScores(name, ATTACKS[name].title, scores, ATTACKS[name].cross_fitted)
        if name == "label_only":
            return replace(scored, rule=lambda threshold: "where the model is right" if threshold else "always")
        if name == "loss":
            loss = self.signals.loss
            return replace(scored, rule=lambda threshold: f"at a loss of at most {loss[scores >= threshold].max():.2g}")
        return scored


def run(job: Job, options: MembershipOptions, outcome: MembershipOutcome | None = None) -> Result:
    """Run the attacks. A task may bring the `outcome` by which they read its predictions."""
    bench = job.bench
    result = Result(job.check)
    if bench.train is None or job.subject.train is None:
        raise Skip("it needs the rows that the model was trained on (--train)")
    # Each part has its own stream, so that leaving one attack out changes no other.
    parts = ["references", "control", "report", *ATTACKS]
    rngs = dict(zip(parts, job.rng.spawn(len(parts)), strict=True))
    outcome = outcome or outcome_of(bench)
    candidates = choose_candidates(
        bench.train,
        bench.examples,
        options.rows,
        lambda examples: _as_matrix(bench, outcome, examples)[0],
        job.rng,
        bench.independent_train,
    )
    records = candidates.records
    member = candidates.member
    result.warnings += candidates.warnings
    matching = ", matched by class" if bench.model.target.has_classes else ""
    result.notes.append(
        f"{member.sum():,} training rows were set against as many audited rows{matching}. An attack that fails proves "
        "nothing: a stronger one may succeed."
    )

    signals = outcome.signals(records.answers, records)
    attacker = MembershipAttacker(outcome, candidates, signals, options.offline)
    names, references = _prepare_attacks(job, options, attacker, result, rngs["references"])
    attacker = replace(attacker, references=references)
    scores = job.each(lambda name: attacker.scores(name, rngs[name]), names)
    scored = list(map(attacker.for_report, names, scores))

    strata = outcome.strata(records)
    leakage.record_attacks(result, scored, member, strata, rngs["report"])
    if not {"rmia", "lira"} & set(names):
        _add_to_every_note(result, "The strongest attacks, RMIA and LiRA, did not run.")
    control_scores = control.run_control_attack(
        result, *_as_matrix(bench, outcome, records), strata, member, rngs["control"]
    )
    if records.answers.output != "label":
        histogram = leakage.loss_histogram(signals.loss, member, outcome.loss_name, outcome.loss_scale(signals.loss))
        result.evidence.insert(_HISTOGRAM_POSITION, histogram)
    groups = _record_by_group(job, job.subject.train, result, scored, candidates)
    if bench.model.target.has_classes:
        leakage.by_class(result, scored[0], member, bench.model.target.classes, records.truth)
    if scored[0].name != "label_only":
        result.evidence.append(leakage.most_exposed(scored[0], member, records.numbers))
    control.add_premise_and_alternatives(result, control_scores, member, groups)
    for table, rows in (("train", member), ("data", ~member)):
        losses = signals.loss[rows].round(5).tolist()
        result.outcomes.append(
            RowOutcomes(metric="loss", params={"of": table}, rows=records.numbers[rows].tolist(), values=losses)
        )
    return result


def _as_matrix(bench: Bench, outcome: MembershipOutcome, examples: Examples) -> tuple[Floats, Mask]:
    """Return the inputs and the labels as one matrix, and which of its columns are categories.

    Nothing else in this check looks inside an input.
    """
    sketch, categorical = bench.input_space.sketch(examples.x)
    matrix = np.column_stack([sketch, outcome.labels(examples)]).astype(np.float64)
    label_columns = matrix.shape[1] - len(categorical)
    return matrix, np.append(categorical, np.full(label_columns, outcome.has_classes))


def _prepare_attacks(
    job: Job, options: MembershipOptions, attacker: MembershipAttacker, result: Result, rng: np.random.Generator
) -> tuple[list[AttackName], ReferenceModels | None]:
    """Return the chosen attacks that can run, and any reference models that they need. Raise `Skip` if none can."""
    names = [name for name in ATTACKS if name in options.methods]
    references = None
    blocked = []
    reason = ""
    if not attacker.outcome.has_classes:
        names = [name for name in names if name != "label_only"]
        reason = "the label-only attack needs classes"
    need_references = [name for name in names if ATTACKS[name].needs == "references"]
    if attacker.candidates.records.answers.output == "label":
        blocked = [name for name in names if ATTACKS[name].needs != "labels"]
        reason = "the model gives only labels; if outsiders see its scores, audit a model that returns those"
    elif need_references:
        try:
            references = _train_references(job, options, attacker, result, rng)
        except CannotRefit as cause:
            blocked = need_references
            reason = f"the model cannot be refitted: {cause}"
    names = [name for name in names if name not in blocked]
    if not names:
        raise Skip(f"none of the chosen attacks can run, because {reason}")
    if blocked:
        result.warnings.append(
            f"Only the weaker membership attacks ran, so a pass on privacy says little. Skipped ({', '.join(blocked)}) "
            f"because {reason}."
        )
    return names, references


def _train_references(
    job: Job, options: MembershipOptions, attacker: MembershipAttacker, result: Result, rng: np.random.Generator
) -> ReferenceModels:
    """Return the reference models, and say in the result how they were trained."""
    candidates = attacker.candidates
    count = options.reference_models
    is_costly = min(candidates.train_class_counts.sum(), options.reference_rows) > _MAX_CHEAP_TRAINING_ROWS
    if is_costly and job.effort == "standard" and "reference_models" not in job.given:
        count = _COSTLY_REFERENCE_MODELS
    references = train_reference_models(job, attacker.outcome, candidates, count, options.reference_rows, rng)
    recipe = "by --trainer" if job.bench.model.adapter.trainer else "by its recipe"
    note = (
        f"{count} reference models were trained {recipe}, each on {references.train_rows:,} rows where the model had "
        f"{candidates.train_class_counts.sum():,}."
    )
    if options.offline:
        note += " RMIA and LiRA ran offline, which is weaker."
    result.notes.append(note)
    if warning := references.mismatch_warning(attacker.signals.confidence, candidates.member):
        result.warnings.append(warning)
    return references


def _add_to_every_note(result: Result, sentence: str) -> None:
    result.findings = [
        finding.model_copy(update={"note": f"{finding.note or ''} {sentence}".strip()}) for finding in result.findings
    ]


def _record_by_group(
    job: Job, train: Source, result: Result, scored: Sequence[AttackScores], candidates: MembershipCandidates
) -> list[tuple[Group, Mask]]:
    """Record the leakage in each protected group, and return each group with its records."""
    # RMIA hardly sees a row that any model would get right, however much surer of it this one is. LiRA does.
    reported = [scored[0], *(attack for attack in scored[1:] if attack.name == "lira")]
    data = job.subject.data
    member = candidates.member
    row_numbers = candidates.records.numbers
    train_rows = row_numbers[member] - 1
    audited_rows = np.searchsorted(job.bench.examples.numbers, row_numbers[~member])
    groups = []
    for attribute in data.attributes:
        try:
            member_codes = group_codes(data, attribute, train, train_rows)
            non_member_codes = group_codes(data, attribute, data.source, audited_rows)
        except ClusterError:
            raise
        except InputError as error:
            result.notes.append(f"Leakage by {quote(attribute.name)} was not measured: {str(error).rstrip('.?')}.")
            continue
        codes = np.concatenate([member_codes, non_member_codes])
        groups += [({attribute.name: name}, codes == code) for code, name in enumerate(attribute.groups)]
        for attack in reported:
            leakage.by_group(result, attack, member, attribute.name, attribute.groups, codes)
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
    terms={name: attack.title for name, attack in ATTACKS.items()},
    modalities=("table", "image", "text"),
    efforts={
        "quick": {"rows": 2000, "reference_models": 2, "reference_rows": 10_000},
        "thorough": {"rows": 50_000, "reference_models": 16, "reference_rows": 200_000},
    },
)
