"""The options that `monitor` has beyond those of an audit. It imports nothing heavy."""

from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from fourfold.core.options import Flag, FormField, OptionSet, Text, Texts
from fourfold.core.settings import Settings
from fourfold.errors import InputError
from fourfold.record.toml_input import describe_validation_error, read_toml
from fourfold.runner.config import resolve_settings

Unit = Literal["day", "week", "month", "quarter"]
DateOrder = Literal["dmy", "mdy", "ymd"]
REFUSED = {
    "resume": "finished periods are kept in --state",
    "controls": "an adjusted gap is too unsteady within one period; compare within strata by --by",
    "stages": "a funnel's stages end on different days; monitor each stage's decision by itself",
    "reasons": "it keeps no single rows; audit for them",
    "graded": "one set of marks would correct every period alike; leave it out",
    "max_auc_loss": "it searches for no other model; leave it out",
    "trainer": "it trains no model; leave it out",
}
"""The options of an audit that a monitor cannot honour, each with the reason."""
_PANEL = "Monitoring"
_THREE_YEARS: dict[Unit, int] = {"day": 1096, "week": 157, "month": 36, "quarter": 12}
_BASELINE: dict[Unit, int] = {"day": 28, "week": 13, "month": 3, "quarter": 1}
_TIME_FIELD = FormField("Dates", column="any", required=True, likely_names=r"date|time|day|month|[ _](on|at)$")
_VERSION_FIELD = FormField("Model version", column="any")
_ORDER_FIELD = FormField("Order of dates", "For a date such as 03/04/26: d is the day, m the month and y the year.")


def _flag(metavar: str, takes: Literal["one", "list", "switch"] = "one") -> Flag:
    """Return the flag of an option that names no file, so that the web app may ask for it."""
    return Flag(metavar, _PANEL, takes, holds="value")


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_dates_as_text(each) for each in value]
    return value.isoformat() if isinstance(value, date) else value


class MonitorOptions(OptionSet):
    time: Annotated[Text | None, _flag("COL"), _TIME_FIELD] = None
    """The date or time of each row. Times with a zone are read in UTC."""
    period: Annotated[Unit | None, _flag("day|week|month|quarter")] = None
    """How often to look; by default, each month."""
    state: Annotated[Path | None, Flag("DIR", _PANEL)] = None
    """Keep the counts here, so that each run adds only the new periods."""
    fail_on: Annotated[Literal["alarm", "fail"] | None, Flag("alarm", _PANEL)] = None
    """Exit with 1 after an alarm, and with 2 while an open question holds one back."""
    outcome_days: Annotated[Annotated[int, Field(ge=0, le=36_500)] | None, _flag("N"), FormField("Days to wait")] = None
    """The days after which everyone's true outcome is final. A period's outcomes wait that long."""
    until: Annotated[Text | None, BeforeValidator(_dates_as_text), _flag("DATE"), FormField("Complete until")] = None
    """The last day of which the log is complete. By default its rows and the clock show that."""
    date_order: Annotated[DateOrder | None, _flag("dmy|mdy|ymd"), _ORDER_FIELD] = None
    """How to read a date such as 03/04/26, where the dates do not show it."""
    allow_empty: Annotated[bool, _flag("", "switch"), FormField("Empty periods")] = False
    """Pass over periods that have no rows, such as weekends."""
    baseline: Annotated[Annotated[int, Field(ge=1)] | None, _flag("N")] = None
    """The first periods, with which later ones are compared: by default 28 days, 13 weeks, 3 months or a quarter."""
    alarm_horizon: Annotated[Annotated[int, Field(ge=1, le=10**6)] | None, _flag("N")] = None
    """The periods over which the chance of any false alarm is at most 5%; by default three years' worth."""
    model_version: Annotated[Text | None, _flag("COL"), _VERSION_FIELD] = None
    """The column that names the model. A new one starts the alarms and the baseline afresh."""
    restart: Annotated[Texts, BeforeValidator(_dates_as_text), _flag("PERIODS", "list"), FormField("New models")] = []
    """The periods in which a new model began, where no column shows it, such as 2026-03."""
    acknowledge: Annotated[Text | None, BeforeValidator(_dates_as_text), _flag("PERIOD"), FormField("Dealt with")] = (
        None
    )
    """Alarms up to this period have been dealt with. They are still listed, and no longer fail."""

    def horizon_in(self, unit: Unit) -> int:
        return self.alarm_horizon or _THREE_YEARS[unit]

    def baseline_in(self, unit: Unit) -> int:
        return self.baseline or _BASELINE[unit]


def resolve_monitor_settings(
    given: Mapping[str, Any], config: str | Path | None, spell: Callable[[str], str] = str
) -> tuple[Settings, MonitorOptions]:
    """Return the settings that an audit has too, and the monitor's own. Those given override those in the file."""
    names = MonitorOptions.model_fields
    in_file = {} if config is None else read_toml(Path(config))
    own = {name: value for key, value in in_file.items() if (name := key.replace("-", "_")) in names}
    if config is not None and isinstance(own.get("state"), str):
        own["state"] = Path(config).parent / own["state"]
    own |= {name: value for name, value in given.items() if name in names and value is not None}
    if own.get("fail_on") == "inconclusive":
        raise InputError("a monitor never passes, so --fail-on inconclusive would always fail; write --fail-on alarm")
    try:
        options = MonitorOptions.model_validate(own)
    except ValidationError as error:
        raise InputError(describe_validation_error(error, MonitorOptions, spell)) from None
    shared = {name: value for name, value in given.items() if name not in names}
    settings = resolve_settings(shared, config, spell, apart=names)
    if options.time is None:
        raise InputError("a monitor needs each row's date; name its column with --time")
    if refused := next(
        (name for name in REFUSED if name in settings.model_fields_set and getattr(settings, name)), None
    ):
        raise InputError(f"--{refused.replace('_', '-')} does not apply to monitor, since {REFUSED[refused]}")
    return settings, options
