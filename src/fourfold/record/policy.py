"""A policy as it is written and stored, and what it concludes."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import Field, field_validator, model_validator

from fourfold.record.base import LARGEST, Scalar, Stored
from fourfold.record.finding import Classic, Finding, Verdict

if TYPE_CHECKING:
    from fourfold.record.audit import Measurements

Pillar = Literal["fairness", "privacy", "robustness", "explainability"]
PILLARS: tuple[Pillar, ...] = get_args(Pillar)
Fraction = Annotated[float, Field(ge=0, le=1)]


Meaning = Literal["good", "bad", "refusal", "unknown"]
"""What a class means for the person. A refusal, such as "denied", is a bad outcome that withholds something."""


class Rule(Stored):
    """What to make of some findings. The first rule that matches a finding decides."""

    check: str
    metrics: Annotated[list[str], Field(min_length=1)]
    """Names, in which * matches anything."""
    modalities: list[str] = []
    """Only in audits of these; by default, in all."""
    inputs: list[str] = []
    """Only in audits of these kinds of input, whatever the task; by default, in all."""
    positive: list[Meaning] = []
    """Only in audits whose positive class means one of these; by default, in all."""
    outcomes: list[Literal["classes", "continuous", "quality"]] = []
    """Only in audits of these kinds of outcome; by default, in all."""
    adjusted: bool | None = None
    """True for only findings that are adjusted for controls; false for only the others."""
    where: dict[str, Scalar] = {}
    """Only findings with these params."""
    nearest: dict[str, float] = {}
    """Only findings at the positive value of this param that, of those measured, is nearest the one given."""
    overall: bool | None = None
    """True for only findings about all rows, not those of one group or class; false for only those of groups."""
    unknown: bool | None = None
    """True for only findings about the people whose group is missing or not disclosed; false for only the others."""
    unless: str | list[str] | None = None
    """The rule is passed over where this other check, or any of these, has measured anything."""
    band: tuple[float, float] | None = None
    gate: bool = False
    optional: bool = False
    """The audit may pass where this gate has nothing to judge."""
    optional_without_label: bool = False
    """Past decisions with no true outcomes may pass without this gate, and the verdict then names it."""
    fail_only: bool = False
    """The gate is for gross cases: a finding holds back a pass only if its plain interval is outside the band."""
    score: bool | None = None
    """Whether the pillar's score is made of these findings; null leaves that to a later rule."""
    why: str | None = None
    advice: str | None = None
    """What to do about a failure, ahead of fourfold's own advice."""

    @field_validator("band")
    @classmethod
    def _not_empty(cls, band: tuple[float, float] | None) -> tuple[float, float] | None:
        if band and band[0] >= band[1]:
            raise ValueError("a band's first number must be below its second")
        if band and max(map(abs, band)) > LARGEST:
            raise ValueError(f"a band's numbers must lie between -{LARGEST:g} and {LARGEST:g}")
        return band

    @model_validator(mode="after")
    def _gates_have_bands(self) -> "Rule":
        if self.gate and self.band is None:
            raise ValueError("a rule with gate = true needs a band")
        return self

    @property
    def only_scores(self) -> bool:
        """Such a rule leaves bands and gates to later ones."""
        return self.score is not None and self.band is None

    @property
    def yields_to(self) -> list[str]:
        """The checks that `unless` names."""
        return [self.unless] if isinstance(self.unless, str) else self.unless or []

    def applies_to(self, audit: "Measurements") -> bool:
        """Return whether the rule is for audits of this modality, this kind of input and this positive class."""
        conditions: list[tuple[Sequence[str], str]] = [
            (self.modalities, audit.modality),
            (self.inputs, audit.input_kind),
            (self.outcomes, audit.outcome.kind),
            (self.positive, audit.outcome.positive_means),
        ]
        return all(not allowed or value in allowed for allowed, value in conditions)

    def names(self, check: str, metric: str) -> bool:
        return check == self.check and any(fnmatchcase(metric, pattern) for pattern in self.metrics)

    def band_for(self, finding: Finding) -> tuple[float, float] | None:
        """Return the band in the finding's units. Those may differ where the rule names its crude twin."""
        if self.band is None or not finding.judged_as or self.names(finding.check, finding.metric):
            return self.band
        scale = next((scale for name, scale in finding.judged_as.items() if self.names(finding.check, name)), 1)
        if scale == 1:
            return self.band
        low, high = (float(f"{edge * scale:.3g}") for edge in self.band)
        return low, high


class Criterion(Stored):
    """A named roll-up: it holds for a protected column when every group has all these metrics in band."""

    name: str
    check: str
    metrics: Annotated[list[str], Field(min_length=1)]


class Policy(Stored):
    """With all that it extends written into it."""

    name: str
    why: str | None = None
    """What it is for."""
    judge_by: Literal["interval", "value"] = "interval"
    scoring: Literal["default", "verifai"] = "default"
    required: list[str] = []
    """There is no pass unless these checks ran."""
    required_with_model: list[str] = []
    """Nor, in the audit of a model, unless these did. A file of past scores or decisions is judged without them."""
    insists_on: list[str] = []
    """Premises that the user must settle, though other policies can do without them."""
    gate_unknown: bool = True
    """Whether findings about the people whose group is missing or not disclosed are gated."""
    stop_early: bool = True
    """Whether a costly check may stop once its gates are settled and its scores are tight enough."""
    small_group: Fraction = 0.02
    """A group under this share of the rows can fail but cannot hold back a pass."""
    most_unjudged: Fraction = 0.1
    """There is no pass where groups too small to judge hold more than this share of the rows."""
    weights: dict[Pillar, Annotated[float, Field(gt=0, le=LARGEST)]] = {}
    """For the overall score; 1 where not given."""
    rules: list[Rule]
    criteria: list[Criterion] = []

    def only_fails(self, finding: Finding) -> bool:
        """Return whether the finding's gate is one for gross cases."""
        return finding.rule is not None and self.rules[finding.rule].fail_only

    def is_small(self, finding: Finding) -> bool:
        return finding.share is not None and finding.share < self.small_group


class RollUp(Stored):
    """A criterion's outcome. It informs, and is no part of the audit's verdict."""

    criterion: str
    columns: list[str]
    """The protected column; empty for all of them together."""
    params: dict[str, Scalar] = {}
    classic: Classic | None
    """By the bare values, passing over undefined ones; null where all are undefined."""
    verdict: Verdict
    """By the intervals."""


class Standing(Stored):
    """Where a pillar, or the whole audit, stands."""

    verdict: Verdict | None
    """Null for a pillar with nothing gated and nothing in error."""
    score_range: tuple[float, float] | None = None
    """The scores that the findings' intervals allow."""
    score_of: str | None = None
    """What the score was worked out from."""
    missing: list[str] = []
    """What the policy requires or gates and the audit did not measure. It bars a pass."""
