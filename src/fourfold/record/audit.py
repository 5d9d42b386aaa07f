"""The versioned record of an audit: what was run on what, what was found, and how it was judged."""

from typing import Literal

from pydantic import JsonValue

from fourfold.record.base import Scalar, Stored
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Finding, Metric, Verdict
from fourfold.record.marking import AnswerToMark
from fourfold.record.pixels import PixelFormat
from fourfold.record.policy import Meaning, Pillar, Policy, RollUp, Standing
from fourfold.record.premise import Premise
from fourfold.record.reading import Reading
from fourfold.record.rows import Decisions, Frame
from fourfold.record.sampling import Sampling
from fourfold.record.usage import Usage

FORMAT = 2
OutcomeKind = Literal["classes", "continuous", "quality"]
"""What the count table holds of each prediction: its class, its value, or a grade from 0 to 1."""
Output = Literal["label", "probability", "logit", "value", "mask", "text", "object"]
"""What a model returns for an example. The last three are opaque to all but the task that grades them."""


class Counterexample(Stored):
    """Two inputs that the model answered differently, whole, so that they can be put to a model again."""

    row: int
    """The row of the data, counted from 1; 0 for an input that was constructed."""
    before: dict[str, Scalar]
    changes: dict[str, Scalar]
    """The columns that differ in the second input."""
    decision_before: str
    decision_after: str
    params: dict[str, Scalar] = {}
    constructed: bool = False
    """The first input is no row of the data: a search or a template made it, and `row` is 0."""
    masked: bool = False
    """Personal data in the inputs was masked, so they are no longer what the model was given."""


class RowOutcomes(Stored):
    """What a check saw for each sampled row, so that two audits of the same rows can be paired."""

    metric: str
    params: dict[str, Scalar] = {}
    rows: list[int]
    values: list[float | None]


class CheckRun(Stored):
    id: str
    title: str
    question: str
    status: Literal["done", "skipped", "error"]
    reason: str | None = None
    """For a skipped check, what would enable it; for an error, what went wrong."""
    seconds: float = 0
    queries: int = 0
    options: dict[str, JsonValue] = {}
    notes: list[str] = []
    warnings: list[str] = []
    """What a reader must know before trusting the findings."""
    metrics: dict[str, Metric] = {}
    terms: dict[str, str] = {}
    """Words for the values of params, such as the names of attacks."""
    evidence: list[Evidence] = []
    counterexamples: list[Counterexample] = []
    outcomes: list[RowOutcomes] = []
    to_mark: list[AnswerToMark] = []
    """A random sample of graded answers, in random order, for people to mark."""
    sampling: list[Sampling] = []
    """For a check that samples in rounds, the looks that it took at each of its samples, and why it stopped."""

    @property
    def pillar(self) -> str:
        return self.id.partition(".")[0]


class DataRecord(Stored):
    reading: Reading
    rows: int
    columns: int


class Protected(Stored):
    name: str
    groups: list[tuple[str | None, int]]
    """Each group with its count of rows, in the order to show them."""


class Outcome(Stored):
    """What is being decided."""

    task: str
    kind: OutcomeKind
    label: str | None = None
    decision: str | None = None
    score: str | None = None
    weight: str | None = None
    person: str | None = None
    """The column by which the intervals cluster the rows, where they come several to a person."""
    people: int | None = None
    """How many people that column names."""
    classes: list[str] = []
    class_names: dict[str, str] = {}
    positive: str | None = None
    positive_means: Meaning = "unknown"
    """For the person, as far as the user or the words show. It tells a policy which error does the harm."""
    favorable: str | None = None
    """The class that is good for the person, where there is just one."""
    favorable_classes: list[str] = []
    """Every class that is good for the person."""

    @property
    def has_classes(self) -> bool:
        return self.kind == "classes"


class ModelRecord(Stored):
    name: str
    kind: str
    sha256: str | None = None
    output: Output
    features: list[str]
    protected_inputs: list[str] = []
    """The protected attributes that are among its inputs."""
    frame: Frame | None = None
    """For a table, how the stored counterexamples are to be handed to a model."""
    threshold: float | None = None
    """On the positive class's probability, where --threshold or --top took the place of the model's decisions."""
    pixels: PixelFormat | None = None
    """What a model of images was handed, where an option or a test chose that. Stored images stay RGB from 0 to 1."""
    notes: list[str] = []


class Scores(Stored):
    """0 to 10, unrounded; null where nothing was measured."""

    overall: float | None = None
    fairness: float | None = None
    privacy: float | None = None
    robustness: float | None = None
    explainability: float | None = None


class Measurements(Stored):
    """An audit before a policy has judged it."""

    format: Literal[2] = 2
    title: str
    created: str
    """ISO 8601, in UTC."""
    modality: str = "table"
    """The name by which checks and policies know this pair of a task and an input kind."""
    input_kind: str = "table"
    redacted: bool = False
    versions: dict[str, str]
    settings: dict[str, JsonValue]
    data: DataRecord
    train: DataRecord | None = None
    model: ModelRecord | None = None
    outcome: Outcome
    protected: list[Protected] = []
    premises: list[Premise] = []
    warnings: list[str] = []
    checks: list[CheckRun]
    findings: list[Finding]
    decisions: Decisions | None = None
    usage: Usage | None = None
    """The requests and tokens that were sent to an endpoint or a language model."""


class Record(Measurements):
    """A fourfold audit, as stored in audit.json."""

    verdict: Verdict
    summary: str
    """The verdict's own sentence."""
    scores: Scores
    pillars: dict[Pillar, Standing]
    overall: Standing
    data_standing: Standing = Standing(verdict=None)
    """Where the scans of the data stand. They have no score."""
    roll_ups: list[RollUp] = []
    policy: Policy

    def check(self, check_id: str) -> CheckRun:
        return next(run for run in self.checks if run.id == check_id)

    def standing(self, section: str) -> Standing | None:
        """Return where a pillar or the data stands, or None for a section that has no verdict of its own."""
        standings = {str(pillar): standing for pillar, standing in self.pillars.items()}
        return (standings | {"data": self.data_standing}).get(section)

    @property
    def open_premises(self) -> list[Premise]:
        return [premise for premise in self.premises if premise.status == "open"]

    def exit_code(self, fail_on: object) -> int:
        if any(run.status == "error" for run in self.checks):
            return 3
        return int(fail_on is not None and self.verdict in ("fail", fail_on))
