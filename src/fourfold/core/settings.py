"""The settings of an audit: those that every audit has, and those that input kinds and tasks add to them."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator, create_model
from pydantic.fields import FieldInfo

from fourfold.core.modality import option_sets, tasks
from fourfold.core.options import MODEL_PANEL, Flag, OptionSet, Text, Texts, join, split
from fourfold.core.typed_cuts import as_number, pieces, remembering
from fourfold.data.databases.address import with_databases
from fourfold.errors import InputError, listing
from fourfold.record.toml_input import describe_validation_error

UNFINISHED_FOLDER = ".unfinished"
"""Where in --out an audit keeps its finished work for --resume."""
OptionSetT = TypeVar("OptionSetT", bound=OptionSet)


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


def _label(value: Any) -> Any:
    if not isinstance(value, list | tuple) or not value or not all(isinstance(name, str) for name in value):
        return value
    return join(value) if len(value) > 1 else value[0]


def _task(name: str) -> str:
    if name not in tasks():
        raise ValueError(f"write one of {listing(tasks(), len(tasks()))}")
    return name


TaskName = Annotated[str, AfterValidator(_task)]
Tops = Annotated[list[Annotated[Text, AfterValidator(_top)]], BeforeValidator(pieces), WrapValidator(_as_typed)]
Thresholds = Annotated[list[float], BeforeValidator(_thresholds), WrapValidator(_as_typed)]
GroupColumns = Annotated[dict[Text, Text], Field(min_length=1, max_length=50), BeforeValidator(_group_columns)]
Cuts = Annotated[
    Annotated[list[float], Field(min_length=1)] | Literal["quartiles", "none"],
    BeforeValidator(_cuts),
    WrapValidator(_as_typed),
]

_ROLES = "Which column is what"
_GROUPS = "Groups"
_RUN = "What to run"
_WHERE = "Large audits"
_OUT = "Output"
_DATABASE = "Databases"
_FILE = "Reading files (detected unless given)"


class Settings(OptionSet):
    """The settings that every audit has. Those of input kinds and tasks are held beside them, and `of` gives them."""

    model_config = ConfigDict(extra="allow")

    data: Any
    """The rows to audit: a file, a folder, a glob or a database, or in the library any frame."""

    label: Annotated[Text | None, BeforeValidator(_label), Flag("COL", _ROLES)] = None
    """The true outcome: one column, or a comma list of columns of 0 and 1."""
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
    task: Annotated[TaskName | None, Flag("TASK", _ROLES)] = None
    """What the model does; by default inferred."""
    categorical: Annotated[Texts, Flag("COLS", _ROLES, "list")] = []
    """Columns whose numbers are codes, not amounts."""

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
    controls: Annotated[Texts, Flag("COLS", _GROUPS, "list")] = []
    """Lawful explanations of a gap, such as a credit score. The adjusted gap is judged, and the crude one shown."""
    by: Annotated[Text | None, Flag("COL", _GROUPS)] = None
    """Also judge each value of this column by itself, such as each job family or site."""
    stages: Annotated[Texts, Flag("NAMES", _GROUPS, "list")] = []
    """A funnel's stages in order: a column for each, or the values of --decision, the furthest stage reached."""

    model: Annotated[Any, Flag("M", MODEL_PANEL)] = None
    """A file or folder, hf:NAME, python:MODULE:ATTRIBUTE or an http(s) address; in the library, also a model."""
    train: Annotated[Any, Flag("DATA", MODEL_PANEL)] = None
    """The rows that the model was trained on. The audited rows are held out from them."""
    trainer: Annotated[Any, Flag("python:MODULE:FUNCTION", MODEL_PANEL)] = None
    """A function of inputs and their labels that trains such a model, for the strongest privacy attacks."""
    classes: Annotated[Texts, Flag("VALUES", MODEL_PANEL, "list")] = []
    """The labels that the model's outputs stand for, in its order."""
    model_output: Annotated[Literal["label", "probability", "logit", "value"] | None, Flag("KIND", MODEL_PANEL)] = None
    """label, probability, logit or value; by default detected."""
    model_timeout: Annotated[Annotated[float, Field(gt=0)] | None, Flag("SECONDS", MODEL_PANEL)] = None
    """The longest that one call of the model may take."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"), Flag("NAME", MODEL_PANEL)] = "auto"
    """Where a network for images or text runs: cpu, cuda, cuda:N or mps; by default a GPU if there is one."""
    trust_pickle: Annotated[bool, Flag("", MODEL_PANEL, "switch")] = False
    """Allow model files that run code when they are loaded."""

    only: Annotated[Texts, Flag("X", _RUN, "list")] = []
    """Run just these pillars or checks."""
    skip: Annotated[Texts, Flag("X", _RUN, "list")] = []
    """Leave out these pillars or checks."""
    effort: Annotated[Literal["quick", "standard", "thorough", "exhaustive"], Flag("LEVEL", _RUN)] = "standard"
    """quick, standard (the default), thorough or exhaustive. For a large network, the last two want a GPU."""
    max_requests: Annotated[Annotated[int, Field(ge=1)] | None, Flag("N", _RUN)] = None
    """The most requests to an endpoint or a language model, with retries and any judge's. Samples shrink to fit."""
    seed: Annotated[int, Field(ge=0), Flag("N", _RUN)] = 0
    """The same seed gives the same findings."""
    options: Annotated[dict[str, dict[str, Any]], Flag("CHECK.OPTION=VALUE", _RUN, "pairs")] = {}
    """A check's option, such as robustness.attack.epsilon=0.05. `fourfold checks` lists them."""
    policy: Annotated[str | Path, Flag("NAME|FILE", _RUN)] = "default"
    """The bands and gates to judge by."""

    cores: Annotated[Annotated[int, Field(ge=1, le=1024)] | None, Flag("N", _WHERE)] = None
    """The most processor cores to use here; by default all that the system and OMP_NUM_THREADS allow."""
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
    show_personal: Annotated[bool, Flag("", _OUT, "switch")] = False
    """Leave card numbers, email addresses and the like unmasked in examples, so that all can be replayed."""

    table: Annotated[Text | None, Flag("NAME", _DATABASE)] = None
    """The table or view to read, where DATA is a database's address or file."""
    sql: Annotated[str | None, Field(min_length=1), Flag("QUERY", _DATABASE)] = None
    """A SELECT whose rows are read, in place of --table."""
    train_table: Annotated[Text | None, Flag("NAME", _DATABASE)] = None
    """The table of training rows, in the database that --train names, or else in that of DATA."""
    train_sql: Annotated[str | None, Field(min_length=1), Flag("QUERY", _DATABASE)] = None
    """A SELECT of the training rows, in place of --train-table."""

    columns: Annotated[Texts | None, Flag("NAMES", _FILE, "list")] = None
    """Names for the columns of a file with no header."""
    header_row: Annotated[Annotated[int, Field(ge=1)] | None, Flag("N", _FILE)] = None
    """The row that names the columns, counted from 1."""
    separator: Annotated[str | None, Flag("CHAR", _FILE)] = None
    """The field separator, such as ; or tab."""
    encoding: Annotated[str | None, Flag("NAME", _FILE)] = None
    """The text encoding, such as utf-8 or cp1252."""
    decimal: Annotated[Literal[".", ","] | None, Flag("CHAR", _FILE)] = None
    """The decimal mark: a point or a comma."""
    missing: Annotated[Texts | None, Flag("WORDS", _FILE, "list")] = None
    """The words that stand for a missing cell."""
    sheet: Annotated[Text | None, Flag("NAME", _FILE)] = None
    """The sheet of a workbook."""

    def of(self, options: type[OptionSetT]) -> OptionSetT:
        """Return the options of one input kind or task."""
        added = self.model_extra or {}
        values = {name: added[name] for name in options.model_fields if name in added}
        return cast(OptionSetT, options.model_construct(**values))

    def stored(self) -> dict[str, Any]:
        """Return the settings for the record, which describes the data, model, policy and checks elsewhere."""
        elsewhere = {"data", "model", "train", "trainer", "policy", "options"}
        of_this_run = {"out", "cores", "scheduler", "workers", "resume"}
        return self.model_dump(mode="json", exclude={*elsewhere, *of_this_run, *options_holding("path")})


def replies_folder(out: Path) -> Path:
    """Return where an endpoint's replies wait for --resume."""
    return out / UNFINISHED_FOLDER / "replies"


def option_fields(sets: Sequence[type[OptionSet]] | None = None) -> dict[str, FieldInfo]:
    """Return every setting by name, with those of these option sets; by default, of all that are registered."""
    fields = dict(Settings.model_fields)
    for options in option_sets() if sets is None else sets:
        fields |= options.model_fields
    if sets is None:
        fields["task"] = copy(fields["task"])
        fields["task"].description = f"One of {', '.join(tasks())}; by default inferred."
    return fields


def flag_of(field: FieldInfo) -> Flag | None:
    return next((part for part in field.metadata if isinstance(part, Flag)), None)


def options_holding(what: str) -> list[str]:
    """Return the options of input kinds and tasks whose `Flag.holds` is this."""
    fields = {name: field for options in option_sets() for name, field in options.model_fields.items()}
    return [name for name, field in fields.items() if (flag := flag_of(field)) and flag.holds == what]


def validate(given: Mapping[str, Any], spell: Callable[[str], str] = str) -> Settings:
    """Return the settings, or raise an `InputError` about the first fault. One given as None keeps its default."""
    if given.get("data") is None:
        raise InputError("there is no data to audit; name a file, or set data in the config")
    if given.get("scheduler") is not None and given.get("workers") is not None:
        raise InputError("--scheduler names a cluster that runs already, and --workers starts one; give one of them")
    schema = _schema(tuple(option_sets()))
    wanted = {name: value for name, value in given.items() if value is not None or name not in schema.model_fields}
    try:
        valid = schema.model_validate(wanted)
    except ValidationError as error:
        raise InputError(describe_validation_error(error, schema, spell)) from None
    return Settings.model_construct(valid.model_fields_set, **with_databases(dict(valid)))


@cache
def _schema(sets: tuple[type[OptionSet], ...]) -> type[OptionSet]:
    """Return one model of all the settings. It only validates: a class made at run time cannot be sent to a worker."""
    fields: dict[str, Any] = {name: (field.annotation, field) for name, field in option_fields(sets).items()}
    return create_model("AllSettings", __base__=OptionSet, **fields)
