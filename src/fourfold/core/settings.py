"""The one definition of an audit's options, for the library, the command line and TOML. It imports nothing heavy."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator

from fourfold.core.typed_cuts import as_number, pieces, remembering
from fourfold.errors import InputError, quote
from fourfold.record.written import describe


@dataclass(frozen=True)
class Flag:
    """How an option looks on the command line."""

    metavar: str
    panel: str
    takes: Literal["one", "list", "pairs", "switch"] = "one"


def split(text: str) -> list[str]:
    """A comma list. Double quotes keep a comma within a name."""
    try:
        rows = list(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    except csv.Error:
        raise InputError(f"{quote(text)} is too long for a name; write a comma list of names") from None
    return [part.strip() for row in rows for part in row if part.strip()]


def _text(value: Any) -> Any:
    """A column or a class can be a number or a boolean."""
    value = value.item() if hasattr(value, "item") else value
    return str(value) if isinstance(value, int | float) else value


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return split(value)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


def _top(value: str) -> str:
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%", value):
        raise ValueError("write a number of rows, such as 100, or a share, such as 10%")
    return value


def _cuts(value: Any) -> Any:
    if isinstance(value, str) and value in ("quartiles", "none"):
        return value
    cuts = pieces(value)
    try:
        return [as_number(cut) for cut in cuts]
    except (TypeError, ValueError):
        raise ValueError("write the cuts as numbers, such as age=25,45, or write quartiles or none") from None


def _group_columns(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [part.rpartition(":") for part in split(value)]
    if not pairs or not all(group.strip() for group, _, _ in pairs):
        raise ValueError("write each group with its column, such as race=Black:p_black,White:p_white")
    return {group.strip(): column.strip() for group, _, column in pairs}


def _thresholds(value: Any) -> list[Any]:
    return [as_number(cut) if isinstance(cut, str) else cut for cut in pieces(value)]


def _as_typed(value: Any, validated: Callable[[Any], Any]) -> Any:
    cuts = validated(value)
    return cuts if isinstance(cuts, str) else remembering(cuts, value)


def _size(value: Any) -> Any:
    if not isinstance(value, str | int):
        return value
    if not (sides := re.fullmatch(r"(\d+)(?:[x×](\d+))?", str(value).lower().replace(" ", ""))):
        raise ValueError("write a side in pixels, such as 224, or a width and a height, such as 320x240")
    return int(sides[1]), int(sides[2] or sides[1])


Task = Literal["classification", "regression", "segmentation", "qa"]
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
Tops = Annotated[list[Annotated[Text, AfterValidator(_top)]], BeforeValidator(pieces), WrapValidator(_as_typed)]
Thresholds = Annotated[list[float], BeforeValidator(_thresholds), WrapValidator(_as_typed)]
Numbers = Annotated[list[float], BeforeValidator(_listed)]
Wholes = Annotated[list[int], BeforeValidator(_listed)]
Side = Annotated[int, Field(ge=1, le=8192)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_size)]
GroupColumns = Annotated[dict[Text, Text], Field(min_length=1, max_length=50), BeforeValidator(_group_columns)]
Cuts = Annotated[
    Annotated[list[float], Field(min_length=1)] | Literal["quartiles", "none"],
    BeforeValidator(_cuts),
    WrapValidator(_as_typed),
]

_ROLES, _GROUPS, _MODEL = "Which column is what", "Groups", "The model"
_MEDIA, _WHERE = "Text and images", "Large audits"
_RUN, _OUT, _FILE = "What to run", "Output", "Reading files (detected unless given)"


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )

    data: Any
    """The rows to audit: a file, a folder or a glob, or in the library any frame."""

    label: Annotated[Text | None, Flag("COL", _ROLES)] = None
    """The true outcome."""
    decision: Annotated[Text | None, Flag("COL", _ROLES)] = None
    """Past decisions, in place of a model."""
    score: Annotated[Text | None, Flag("COL", _ROLES)] = None
    """Past scores, in place of a model."""
    score_order: Annotated[Literal["higher", "lower"] | None, Flag("higher|lower", _ROLES)] = None
    """Which scores count as positive: the higher ones, or the lower ones, as with ranks. By default the higher."""
    threshold: Annotated[Thresholds, Flag("T", _ROLES, "list")] = []
    """A score of at least T is positive. With a model, it cuts the positive class's probability."""
    top: Annotated[Tops, Flag("K|P%", _ROLES, "list")] = []
    """The K highest scores, or the highest P percent, are positive."""
    positive: Annotated[Text | None, Flag("V", _ROLES)] = None
    """The class that counts as positive. Inferred from 0/1, -1/1, true/false and yes/no."""
    favorable: Annotated[Texts, Flag("VALUES", _ROLES, "list")] = []
    """The classes that are good for the person. By default it is read from the column's name and values."""
    blank_decision: Annotated[Text | None, Flag("V|skip", _ROLES)] = None
    """The class that a missing decision stands for, or skip if those rows were never decided."""
    merge: Annotated[dict[Text, Text], Flag("VALUE=VALUE", _ROLES, "pairs")] = {}
    """Count one spelling of an outcome or a group as another, such as W=White. W=W keeps it apart."""
    person: Annotated[Text | None, Flag("COL|none", _ROLES)] = None
    """The column whose equal values mark the rows of one person, or none if every row is another person."""
    weight: Annotated[Text | None, Flag("COL", _ROLES)] = None
    """Sample weights."""
    task: Annotated[Task | None, Flag("TASK", _ROLES)] = None
    """classification, regression, segmentation or qa; by default inferred."""
    categorical: Annotated[Texts, Flag("COLS", _ROLES, "list")] = []
    """Columns whose numbers are codes, not amounts."""

    text: Annotated[Text | None, Flag("COL", _MEDIA)] = None
    """The texts, or with --task qa the questions."""
    image: Annotated[Text | None, Flag("COL", _MEDIA)] = None
    """The images' paths or names."""
    image_root: Annotated[Path | None, Flag("DIR|ZIP", _MEDIA)] = None
    """Where the images and masks are; by default, beside the table."""
    image_size: Annotated[Size | None, Flag("WxH", _MEDIA)] = None
    """Resize every image to this, such as 224 or 320x240."""
    pixel_range: Annotated[Numbers, Flag("LOW,HIGH", _MEDIA, "list")] = []
    """The values of black and white that the model takes, such as 0,1 or 0,255; by default tested."""
    pixel_mean: Annotated[Numbers, Flag("R,G,B", _MEDIA, "list")] = []
    """The mean to subtract from each channel before the model sees it."""
    pixel_std: Annotated[Numbers, Flag("R,G,B", _MEDIA, "list")] = []
    """The standard deviation to divide each channel by, after the mean is subtracted."""
    channel_order: Annotated[Literal["rgb", "bgr"] | None, Flag("rgb|bgr", _MEDIA)] = None
    """The order of the colors that the model takes; by default tested."""
    mask: Annotated[Text | None, Flag("COL", _MEDIA)] = None
    """The true masks' paths or names."""
    ignore_label: Annotated[Wholes, Flag("N", _MEDIA, "list")] = []
    """Mask values that count for no class, such as 255."""
    prompt: Annotated[Text | None, Flag("point|box|COL", _MEDIA)] = None
    """For SAM and its kin: from the mask, or a column of them. point,union joins all three masks, not the best."""

    protected: Annotated[Texts, Flag("COLS", _GROUPS, "list")] = []
    """The columns to compare groups by. They need not be inputs of the model."""
    reference: Annotated[dict[Text, Text], Flag("COL=VALUE", _GROUPS, "pairs")] = {}
    """The group to compare with; by default the largest."""
    unknown: Annotated[Texts, Flag("WORDS", _GROUPS, "list")] = []
    """Group values that mean "not disclosed", beyond the usual words for it."""
    bins: Annotated[dict[Text, Cuts], Flag("COL=CUTS", _GROUPS, "pairs")] = {}
    """Where to cut a numeric protected column, or a label: age=25,45, or quartiles, or none."""
    one_hot: Annotated[dict[Text, Texts], Flag("NAME=VALUES", _GROUPS, "pairs")] = {}
    """Indicator columns to regroup, such as sex=Female,Male. One value may have no column."""
    group_probabilities: Annotated[dict[Text, GroupColumns], Flag("NAME=GROUP:COL,...", _GROUPS, "pairs")] = {}
    """Groups known only by each row's probability, as from BISG, such as race=Black:p_black,White:p_white."""
    place: Annotated[Text | None, Flag("COL", _GROUPS)] = None
    """The areas from which those probabilities were worked out, such as census tracts."""

    model: Annotated[Any, Flag("M", _MODEL)] = None
    """A file or folder, hf:NAME, python:MODULE:ATTRIBUTE or an http(s) address; in the library, also a model."""
    train: Annotated[Any, Flag("DATA", _MODEL)] = None
    """The rows that the model was trained on. The audited rows are held out from them."""
    trainer: Annotated[Any, Flag("python:MODULE:FUNCTION", _MODEL)] = None
    """A function of inputs and their labels that trains such a model, for the strongest privacy attacks."""
    features: Annotated[Texts, Flag("COLS", _MODEL, "list")] = []
    """The model's inputs, where it does not name them; by default all but label, decision, score and weight."""
    classes: Annotated[Texts, Flag("VALUES", _MODEL, "list")] = []
    """The labels that the model's outputs stand for, in its order."""
    model_output: Annotated[Literal["label", "probability", "logit", "value"] | None, Flag("KIND", _MODEL)] = None
    """label, probability, logit or value; by default detected."""
    model_name: Annotated[Text | None, Flag("NAME", _MODEL)] = None
    """Which of an OpenAI-compatible endpoint's models."""
    model_timeout: Annotated[Annotated[float, Field(gt=0)] | None, Flag("SECONDS", _MODEL)] = None
    """The longest that one call of the model may take."""
    template: Annotated[str | None, Flag("TEXT", _MODEL)] = None
    """A language model's prompt, with {question} where the question goes."""
    answer_tokens: Annotated[Annotated[int, Field(ge=1)] | None, Flag("N", _MODEL)] = None
    """The most tokens in a language model's answer; by default, enough to finish."""
    embedder: Annotated[Text | None, Flag("NAME|DIR|none", _MODEL)] = None
    """The Hugging Face model that measures how alike answers are in meaning. It does not decide what is correct."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"), Flag("NAME", _MODEL)] = "auto"
    """Where a network for images or text runs: cpu, cuda, cuda:N or mps; by default a GPU if there is one."""
    trust_pickle: Annotated[bool, Flag("", _MODEL, "switch")] = False
    """Allow model files that run code when they are loaded."""

    only: Annotated[Texts, Flag("X", _RUN, "list")] = []
    """Run just these pillars or checks."""
    skip: Annotated[Texts, Flag("X", _RUN, "list")] = []
    """Leave out these pillars or checks."""
    effort: Annotated[Literal["quick", "standard", "thorough"], Flag("LEVEL", _RUN)] = "standard"
    """quick, standard (the default) or thorough."""
    seed: Annotated[int, Field(ge=0), Flag("N", _RUN)] = 0
    """The same seed gives the same findings."""
    options: Annotated[dict[str, dict[str, Any]], Flag("CHECK.OPTION=VALUE", _RUN, "pairs")] = {}
    """A check's option, such as robustness.attack.epsilon=0.05. `fourfold checks` lists them."""
    policy: Annotated[str | Path, Flag("NAME|FILE", _RUN)] = "default"
    """The bands and gates to judge by."""

    scheduler: Annotated[Annotated[str, Field(min_length=1)] | None, Flag("ADDRESS", _WHERE)] = None
    """Run on the Dask cluster with this scheduler, such as tcp://10.0.0.5:8786."""
    workers: Annotated[Annotated[int, Field(ge=1, le=1024)] | None, Flag("N", _WHERE)] = None
    """Run on so many processes of this machine."""
    resume: Annotated[bool, Flag("", _WHERE, "switch")] = False
    """Continue the interrupted audit in --out from the work that it had finished."""

    out: Annotated[Path | None, Flag("DIR", _OUT)] = None
    """Where to write; on the command line, fourfold-audit by default."""
    fail_on: Annotated[Literal["fail", "inconclusive"] | None, Flag("VERDICT", _OUT)] = None
    """Exit with 1 on this verdict or a worse one: fail or inconclusive."""
    title: Annotated[Text | None, Flag("TEXT", _OUT)] = None
    """The report's title."""
    class_names: Annotated[dict[Text, Text], Flag("VALUE=NAME", _OUT, "pairs")] = {}
    """What the report calls a class, such as 1=approved."""
    redact: Annotated[bool, Flag("", _OUT, "switch")] = False
    """Leave every value of a single row out of the outputs."""

    columns: Annotated[Texts | None, Flag("NAMES", _FILE, "list")] = None
    """Names for the columns of a file with no header."""
    header_row: Annotated[Annotated[int, Field(ge=1)] | None, Flag("N", _FILE)] = None
    """The row that names the columns, counted from 1."""
    separator: Annotated[str | None, Flag("CHAR", _FILE)] = None
    """What stands between cells."""
    encoding: Annotated[str | None, Flag("NAME", _FILE)] = None
    """Such as utf-8 or cp1252."""
    decimal: Annotated[Literal[".", ","] | None, Flag("CHAR", _FILE)] = None
    """The decimal mark: a point or a comma."""
    missing: Annotated[Texts | None, Flag("WORDS", _FILE, "list")] = None
    """The words that stand for a missing cell."""
    sheet: Annotated[Text | None, Flag("NAME", _FILE)] = None
    """The sheet of a workbook."""

    def stored(self) -> dict[str, Any]:
        """For the record, which describes the data, model, policy and checks' options in their own places."""
        elsewhere = {"data", "model", "train", "trainer", "policy", "options", "image_root"}
        return self.model_dump(mode="json", exclude={*elsewhere, "out", "scheduler", "workers", "resume"})


def validate(given: Mapping[str, Any], spell: Callable[[str], str] = str) -> Settings:
    """An option given as None is left at its default."""
    if given.get("data") is None:
        raise InputError("there is no data to audit; name a file, or set data in the config")
    if given.get("scheduler") is not None and given.get("workers") is not None:
        raise InputError("--scheduler names a cluster that runs already, and --workers starts one; give one of them")
    wanted = {name: value for name, value in given.items() if value is not None or name not in Settings.model_fields}
    try:
        return Settings.model_validate(wanted)
    except ValidationError as error:
        raise InputError(describe(error, Settings, spell)) from None
