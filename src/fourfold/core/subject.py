"""What is being audited, and what a check may need of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from fourfold.core.embedding import Embedding
from fourfold.core.input_space import InputSpace
from fourfold.data.dataset import Dataset
from fourfold.data.encoding import Encoding
from fourfold.data.source import Source
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Evidence
from fourfold.stats.arrays import Floats, Ints, Items

if TYPE_CHECKING:
    from fourfold.data.images.table import ImageTable
    from fourfold.inputs.table.space import TableSpace

T = TypeVar("T")
Need = Literal["model", "label", "truth", "decisions", "predictions", "protected", "groups", "train", "classes"]
NEEDS: dict[Need, str] = {
    "model": "the model (--model)",
    "label": "the true outcomes (--label)",
    "truth": "the true masks or answers (--mask or --label)",
    "decisions": "a model or past decisions (--model, --decision, or --score with --threshold)",
    "predictions": "a model, past decisions or past scores (--model, --decision or --score)",
    "protected": "a protected column (--protected)",
    "groups": "a protected column (--protected)",
    "train": "the model's training rows (--train)",
    "classes": "an outcome of classes, not amounts",
}


@dataclass(frozen=True)
class Examples:
    """Rows as the model sees them."""

    x: Items
    truth: Ints
    """Each row's class, or 0 in a regression; -1 where it is not known."""
    targets: Floats
    """Each row's regression target, or a task's own row of numbers; otherwise, and where it is not known, NaN."""
    numbers: Ints
    """Each row's place in the user's table, counted from 1."""
    answers: Predictions

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "Examples":
        return Examples(self.x[rows], self.truth[rows], self.targets[rows], self.numbers[rows], self.answers[rows])


class Grader(NamedTuple):
    """How good an answer is, from 0 to 1."""

    grade: Callable[[Examples, Predictions], Floats]
    """From examples as they were, and the answers to their altered copies."""
    title: str
    notes: list[str]


@dataclass(frozen=True)
class Bench:
    """A model, and the rows to try it on."""

    model: Model
    input_space: InputSpace
    examples: Examples
    """The rows of the dataset, in its order."""
    train: Examples | None
    grader: Grader | None = None
    """Where answers are masks or texts, which are not simply right or wrong."""
    independent_train: Ints | None = None
    """Where rows come several to a person, the places in `train` of one row of each."""
    loss: Callable[[Examples, Predictions], Floats] | None = None
    """For a task with a grader, each example's negative log-likelihood, which unlocks membership attacks. They train
    on `Examples.targets`, and match members with non-members by `Examples.truth`."""

    def of(self, kind: type[T]) -> T:
        """Return the input space, for a check that serves only this kind."""
        if not isinstance(self.input_space, kind):
            raise LookupError(f"this is no audit of a {kind.__name__}")
        return self.input_space

    @property
    def space(self) -> "TableSpace":
        """The input space, for a check that serves only tables."""
        if not isinstance(self.model.codec, Encoding):
            raise LookupError("this is no audit of a table")
        return cast("TableSpace", self.input_space)


@dataclass(frozen=True)
class Split:
    """A table as the user gave it, with all its rows, whichever of them a model has answered."""

    source: Source
    label: str | None
    """Its column of true outcomes, if it has one."""
    images: "ImageTable | None" = None


@dataclass(frozen=True)
class Subject:
    """What is being audited."""

    data: Dataset
    bench: Bench | None = None
    train: Source | None = None
    profile: Sequence[Evidence] = ()
    """What the images or texts are like, for the report's section on the data."""
    has_truth: bool = False
    """Masks or texts are graded against true ones, and not against the model's own clean answers."""
    one_row_each: "Subject | None" = None
    """Where rows come several to a person, the same subject with one random row of each person."""
    image_digest: Callable[[Any], str | None] | None = None
    """From a cell of the column of images to what is the same for copies of its image; None if that is unreadable."""
    splits: Sequence[Split] = ()
    """The audited table, and then any training table. A check that reads them must say `portable=False`."""
    embedding: Embedding | None = None
    """How the input kind describes texts or images by a few numbers."""
    nested: Dataset | None = None
    """Where a row holds several things with groups of their own, such as the people in a photo, a row for each."""
    digest: str | None = None
    """A hash of the rows and their truth, where a task has one. Two audits that agree in it are compared row by row."""

    @property
    def has_scores(self) -> bool:
        """Whether each row has a score for a class, beyond its decision."""
        if not self.data.target.has_classes:
            return False
        return self.data.grid is not None or (self.bench is not None and self.bench.model.output != "label")

    def lacks(self, need: Need) -> str | None:
        """Return what would meet the need, or None if it is met."""
        met = {
            "model": self.bench is not None,
            "label": self.data.roles.label is not None,
            "truth": self.has_truth,
            "decisions": self.data.has_decisions,
            "predictions": self.data.has_decisions or self.has_scores,
            "protected": bool(self.data.attributes),
            "groups": bool(self.data.attributes or self.data.probable or self.nested),
            "train": self.train is not None,
            "classes": self.data.target.has_classes,
        }
        return None if met[need] else NEEDS[need]
