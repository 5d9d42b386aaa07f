"""Which column is what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fourfold.data.one_hot import OneHot, regroup, suggest_sets
from fourfold.data.source import Source
from fourfold.data.stages import Funnel
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.record.audit import OutcomeKind


@dataclass(frozen=True)
class Roles:
    """What the user said about the table. The fields are those of the settings."""

    label: str | None = None
    decision: str | None = None
    score: str | None = None
    weight: str | None = None
    text: str | None = None
    image: str | None = None
    mask: str | None = None
    protected: Sequence[str] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    bins: Mapping[str, Sequence[float] | str] = field(default_factory=dict)
    threshold: Sequence[float] = ()
    top: Sequence[str] = ()
    kind: OutcomeKind | None = None
    """The kind of outcome that the named task has. It is inferred where no task was named."""
    positive: str | None = None
    favorable: Sequence[str] = ()
    score_order: Literal["higher", "lower"] | None = None
    blank_decision: str | None = None
    merge: Mapping[str, str] = field(default_factory=dict)
    person: str | None = None
    unknown: Sequence[str] = ()
    group_probabilities: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    place: str | None = None
    surname: str | None = None
    surname_table: Path | None = None
    area_table: Path | None = None
    self_reported: str | None = None
    controls: Sequence[str] = ()
    by: str | None = None
    funnel: Funnel | None = None
    """The stages, where `decision` is a column that was added for passing all of them."""
    class_names: Mapping[str, str] = field(default_factory=dict)
    categorical: Sequence[str] = ()
    sets: Sequence[OneHot] = ()
    needs_cut_off: bool = True
    """Whether past scores must be cut into decisions. Scores that are only validated need not be."""
    task_columns: Sequence[str] = ()
    """The columns that a task's own options name, such as a query or a duration."""

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that are never a model's inputs by default."""
        stages = self.funnel.columns if self.funnel else ()
        named = (self.label, self.decision, self.score, self.weight, *stages, *self.task_columns)
        return [name for name in named if name is not None]

    @property
    def estimated(self) -> list[str]:
        """The attributes that are known only as probabilities. The one that surnames give comes last."""
        names = list(self.group_probabilities)
        if self.surname:
            names.append("estimated race" if "race" in map(key, [*names, *self.protected]) else "race")
        return names

    def columns_of(self, attribute: str) -> tuple[str, ...]:
        return next((group.columns for group in self.sets if group.name == attribute), (attribute,))


def resolve(roles: Roles, one_hot: Mapping[str, Sequence[str]], source: Source) -> Roles:
    """Return the same roles under the table's own column names."""
    sets = regroup(one_hot, source)

    def column(name: str | None, option: str) -> str | None:
        return None if name is None else source.find(name, option)

    def attribute(name: str) -> str:
        if named := next((group.name for group in sets if key(group.name) == key(name)), None):
            return named
        try:
            return source.find(name, "--protected")
        except InputError:
            for likely, option in suggest_sets(source, skip=roles.outcome_columns):
                if key(likely) == key(name):
                    raise InputError(f"{quote(name)} is spread over indicator columns; add {option}") from None
            raise

    probabilities = {
        name: {group: source.find(column, "--group-probabilities") for group, column in columns.items()}
        for name, columns in roles.group_probabilities.items()
    }
    _check_estimation(roles)
    # Whoever is asked for --group-probabilities adds it to a command that names those columns as protected.
    replaced = {key(name) for attribute, columns in probabilities.items() for name in (attribute, *columns.values())}
    if clash := next((name for name in roles.protected if name in probabilities and name in source.columns), None):
        raise InputError(
            f"{quote(clash)} is a protected column, and given by probabilities too; leave it out of --protected, "
            "or give the estimate another name in --group-probabilities"
        )
    protected = list(dict.fromkeys(attribute(name) for name in roles.protected if key(name) not in replaced))

    def among_protected(name: str, option: str) -> str:
        estimated = roles.estimated if option == "--reference" else ()
        matches = [known for known in (*protected, *estimated) if key(known) == key(name)]
        if not matches:
            fix = suggest(name, protected) if protected else "add it to --protected"
            raise InputError(f"{quote(name)} ({option}) is not a protected column; {fix}")
        return name if name in matches else matches[0]

    resolved = replace(
        roles,
        label=column(roles.label, "--label"),
        decision=column(roles.decision, "--decision"),
        score=column(roles.score, "--score"),
        weight=column(roles.weight, "--weight"),
        text=column(roles.text, "--text"),
        image=column(roles.image, "--image"),
        mask=column(roles.mask, "--mask"),
        protected=protected,
        reference={among_protected(name, "--reference"): value for name, value in roles.reference.items()},
        bins={among_protected(name, "--bins"): cuts for name, cuts in roles.bins.items()},
        categorical=[source.find(name, "--categorical") for name in roles.categorical],
        sets=sets,
        group_probabilities=probabilities,
        place=column(roles.place, "--place"),
        surname=column(roles.surname, "--surname"),
        self_reported=column(roles.self_reported, "--self-reported"),
        controls=list(dict.fromkeys(source.find(name, "--controls") for name in roles.controls)),
        by=column(roles.by, "--by"),
    )
    if clash := next((name for name in resolved.outcome_columns if name in protected), None):
        raise InputError(f"column {quote(clash)} is protected and has another role too; give it one of them")
    _check_conditions(resolved)
    return resolved


def _check_estimation(roles: Roles) -> None:
    """Raise InputError unless the options for groups that are known only as probabilities make a whole."""
    bisg = {"--surname": roles.surname, "--surname-table": roles.surname_table, "--area-table": roles.area_table}
    lacking = [option for option, value in (bisg | {"--place": roles.place}).items() if not value]
    if lacking and any(bisg.values()):
        raise InputError(
            f"BISG needs each row's surname and area, and a census table of each; add {' and '.join(lacking)}"
        )
    for option, given in (("--place", roles.place), ("--self-reported", roles.self_reported)):
        if given and not roles.estimated:
            raise InputError(f"{option} serves groups that are known only as probabilities; add --group-probabilities")


def _check_conditions(roles: Roles) -> None:
    """Raise InputError unless the controls and the strata are columns with no other role, and have a use."""
    has_groups = roles.protected or (roles.estimated and not roles.funnel)
    for option, given in (("--controls", roles.controls), ("--stages", roles.funnel)):
        if given and not has_groups:
            raise InputError(f"{option} serves comparisons of known groups; add --protected")
    if roles.by and not (has_groups or roles.label):
        raise InputError("--by serves comparisons of known groups, or with true outcomes; add --protected or --label")
    protected = [column for name in roles.protected for column in roles.columns_of(name)]
    protected += [column for columns in roles.group_probabilities.values() for column in columns.values()]
    for name, option in [*((name, "--controls") for name in roles.controls), (roles.by, "--by")]:
        if name is None:
            continue
        if name in (roles.score, roles.decision, *(roles.funnel.columns if roles.funnel else ())):
            raise InputError(
                f"column {quote(name)} ({option}) is the score or the decision that is audited, so it would explain "
                "away any gap; leave it out, and name facts that were known beforehand"
            )
        if name in (*protected, *roles.outcome_columns):
            role = "is protected" if name in protected else "has another role"
            raise InputError(f"column {quote(name)} ({option}) {role} too; give it one role")
