"""The preview of an upload, as a worker sends it to the pages."""

from pydantic import BaseModel

from fourfold.record.evidence import Bars, Picture
from fourfold.record.reading import Reading

MAX_VALUES = 50


class ColumnSummary(BaseModel):
    """A summary of one column of the sample."""

    name: str
    numeric: bool
    distinct: int
    values: list[tuple[str, float]]
    """Each value with its share of the rows, commonest first; empty where there are over MAX_VALUES."""
    span: tuple[float, float] | None = None
    whole: bool = False
    blank: float = 0
    """The share of its cells that are empty."""
    repeats: bool = False
    """Whether it is named like an identifier of people, some of whom have several rows."""
    sign: str | None = None
    """A sign such as % or $, where the cells are text that the audit can read as numbers."""
    words: float = 0
    """The mean number of words in a cell."""
    images: bool = False
    """Whether its cells lead to images that open."""
    chart: Bars | None = None

    @property
    def is_flag(self) -> bool:
        return bool(self.values) and {value for value, _ in self.values} <= {"0", "1", "True", "False"}

    @property
    def is_probability(self) -> bool:
        return self.span is not None and self.span[0] >= 0 and self.span[1] <= 1 and not self.whole

    @property
    def classes(self) -> list[str]:
        return [value for value, _ in self.values]


class Preview(BaseModel):
    """A summary of the uploaded data, from which the wizard shows it and guesses the columns' roles."""

    reading: Reading
    rows: int
    sampled: int
    columns: list[ColumnSummary]
    head: list[list[str]]
    sets: list[tuple[str | None, list[str], bool]]
    """Likely one-hot sets: a stem, the columns, and whether every row has a 1."""
    pictures: list[Picture] = []
    train: str | None = None
    """The training data in a few words."""
    train_fault: str | None = None
    option_fault: str | None = None
    """Why the file of an option could not be read with the data."""
    task: str | None = None
    """The task in whose own format the data is, if it is no plain table."""
    roles: dict[str, list[str]] = {}
    """The columns that the settings name already, as a demo's do, by what the page calls their role."""
