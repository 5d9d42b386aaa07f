"""The library: run an audit, or open a saved one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fourfold.core.options import split
from fourfold.core.settings import Settings
from fourfold.errors import InputError
from fourfold.record import storage
from fourfold.record.audit import Record
from fourfold.record.finding import Verdict
from fourfold.remedies.compare.public import Comparison, records_by_name
from fourfold.remedies.replay.public import Replay
from fourfold.report import page, sheet
from fourfold.report.drawing_ahead import drawing_ahead
from fourfold.report.figures import Figure, figures, framed
from fourfold.report.files import check_replaceable, write_all
from fourfold.report.folder import AUDIT_FILES, replacing, stale_documents
from fourfold.report.formats import Audience, FormatName, choose
from fourfold.report.marking_sheet import marking_files, remove_unmarked
from fourfold.report.terminal import progress_bars
from fourfold.report.words import ReportWording
from fourfold.runner.config import resolve_settings

if TYPE_CHECKING:
    import polars as pl

    from fourfold.monitoring.public import Monitor
    from fourfold.remedies.mitigate.result import Mitigation


class Audit:
    """A finished audit. Get one from `audit` or `load`."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @property
    def verdict(self) -> Verdict:
        """The verdict: pass, fail or inconclusive."""
        return self._record.verdict

    @property
    def summary(self) -> str:
        """Any open question with the option that answers it, where each pillar stands, and who is worse off."""
        return self._record.summary

    @property
    def premises(self) -> list[dict[str, str | None]]:
        """What the verdict rests on, each with its id, status, sentence, question, setting and answer.

        The status is given, tested, immaterial or open. An open premise bars a pass, and `setting` names the keyword
        of `audit` that answers it.
        """
        fields = {"id", "status", "sentence", "question", "setting", "answer"}
        return [premise.model_dump(include=fields) for premise in self._record.premises]

    @property
    def scores(self) -> dict[str, float | None]:
        """The score from 0 to 10 of each pillar and overall, or None where nothing was scored."""
        return self._record.scores.model_dump()

    @property
    def exit_code(self) -> int:
        """The command line's exit status: 3 if a check crashed, 1 if the verdict meets `fail_on`, and otherwise 0."""
        return self._record.exit_code(self._record.settings.get("fail_on"))

    @cached_property
    def findings(self) -> "pl.DataFrame":
        """A Polars frame with a row for each finding, and the columns of findings.csv."""
        import polars as pl

        return pl.DataFrame(list(sheet.rows(self._record)), schema=sheet.COLUMNS, orient="row")

    @cached_property
    def reasons(self) -> "pl.DataFrame | None":
        """A Polars frame with the columns of reasons.csv; None unless `reasons` was set and `redact` was not."""
        return self.exports.get("reasons.csv")

    @cached_property
    def exports(self) -> "dict[str, pl.DataFrame]":
        """A Polars frame for each list of rows that `save` writes, by its file's name, such as label-suspects.csv."""
        import polars as pl

        frames = {}
        for file, table in sheet.exports(self._record).items():
            cells = zip(table.columns, zip(*table.rows, strict=True), strict=True)
            frames[file] = pl.DataFrame([pl.Series(name, values, strict=False) for name, values in cells])
        return frames

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Every chart and table of the report by its title, each of which a notebook shows by itself."""
        record = self._record
        words = ReportWording(record)
        by_title: dict[str, Figure] = {}
        for check_run in record.checks:
            for figure in figures(record, check_run, words):
                title = f"{figure.title} ({len(by_title) + 1})" if figure.title in by_title else figure.title
                by_title[title] = figure
        return by_title

    def judge(self, policy: str | PathLike[str]) -> "Audit":
        """Return the same measurements judged by another policy: a preset's name, or a TOML file.

        It needs no data or model.
        """
        from fourfold.policy.load import load_policy
        from fourfold.policy.rejudge import judge_saved

        return Audit(judge_saved(self._record, load_policy(policy)))

    def to_dict(self) -> dict[str, Any]:
        """Return what audit.json holds."""
        return storage.to_dict(self._record)

    def report(
        self,
        format: FormatName = "html",
        *,
        audience: Audience = "full",
        out: str | PathLike[str] | None = None,
        attach: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
        narrator: Any = None,
        narrator_name: str | None = None,
    ) -> str:
        """Return the text that `fourfold report` makes, and also write it if `out` names a file or a folder.

        `attach` names the folders of a mitigation and a monitor, for the formats html and model-risk to show.
        `narrator` is a language model that tells the findings in paragraphs, for the format html.
        """
        from fourfold.attachments import with_attached
        from fourfold.narrative.narrate import narrate

        report_format = choose(format, audience)
        path = None if out is None else report_format.place(Path(out))
        record = with_attached(self._record, attach, report_format)
        text = report_format.render(record, path, narrate(record, report_format, narrator, narrator_name))
        if path:
            write_all({path: text})
        return text

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write report.html, audit.json, findings.csv and any reasons.csv or to-mark.csv, and return the report's path.

        What an earlier audit left in the folder is removed. A file that fourfold did not write is never overwritten.
        """
        record = self._record
        report = Path(folder) / "report.html"
        files = {
            report.with_name("audit.json"): storage.to_json(record),
            report.with_name("findings.csv"): sheet.to_csv(record),
            report: page.render(record),
        }
        for name, table in sheet.exports(record).items():
            check_replaceable([report.with_name(name)])
            files[report.with_name(name)] = sheet.table_csv(table.columns, table.rows)
        with replacing(report.parent, AUDIT_FILES, derived=partial(stale_documents, report.parent, record)):
            remove_unmarked(report.parent)
            write_all(files | marking_files(record, report.parent))
        return report

    def __repr__(self) -> str:
        return f"<Audit {self.verdict}: {self.summary}>"

    def _repr_html_(self) -> str:
        return framed(page.render(self._record), 900)


def audit(data: Any = None, *, config: str | PathLike[str] | None = None, **options: Any) -> Audit:
    """Audit a model, or past decisions, and return the `Audit`.

    `data` is a path, a frame, an array, a sparse matrix, or a data set of Hugging Face or torch. The keywords are the
    options of `fourfold audit`, with underscores, and override those in the TOML file `config`:

        audit(test, model=pipeline, train=train, label="income", positive=">50K", protected=["sex", "race"],
              reference={"race": "White"}, options={"robustness.attack": {"epsilon": 0.05}})

    `label`, `decision`, `score`, `weight` and `protected` name columns, or hold their values:

        audit(X_test, label=y_test, protected=people.sex, model=model, train=(X_train, y_train))

    Images may also be a folder of classes, a dict of columns, or an array.
    Nothing is written unless `out` names a folder. Bad input raises `InputError`.
    """
    return run(_settings(data, options, config))


def _settings(data: Any, options: dict[str, Any], config: str | PathLike[str] | None) -> Settings:
    from fourfold.runner.arguments import name_columns

    return resolve_settings(name_columns(data, options), None if config is None else Path(config))


def run(settings: Settings) -> Audit:
    """Run the audit with progress bars and a checkpoint, and save it if the settings name a folder."""
    from fourfold.models.threads import cores

    draws_ahead = settings.out is not None and (settings.cores or cores()) > 1
    with drawing_ahead() if draws_ahead else nullcontext(lambda check_run: None) as on_check:
        # These are imported while the renderer of charts starts.
        from fourfold.runner.checkpoint import open_checkpoint
        from fourfold.runner.run import run_audit

        with (
            _writing(settings, AUDIT_FILES, stale_documents),
            progress_bars() as progress,
            open_checkpoint(settings) as checkpoint,
        ):
            finished = Audit(run_audit(settings, progress, checkpoint, on_check=on_check))
            if settings.out:
                progress("Drawing the report", 0)
                finished.save(settings.out)
    return finished


def _writing(
    settings: Settings, names: Sequence[str], derived: Callable[[Path], Iterable[Path]]
) -> AbstractContextManager[None]:
    """Return the context in which the output folder's files are replaced, if there is such a folder."""
    if settings.out is None:
        return nullcontext()
    inputs = [settings.data, settings.train, settings.model, settings.policy]
    return replacing(settings.out, names, inputs, partial(derived, settings.out))


def mitigate(
    data: Any = None,
    *,
    target: str | None = None,
    methods: str | list[str] | None = None,
    config: str | PathLike[str] | None = None,
    **options: Any,
) -> "Mitigation":
    """Try remedies for a failed metric on a model of a table, and audit each. The model is left as it is.

    The options are those of `audit`, of which `model`, `train` and `label` are needed, and `effort` is quick by
    default. `target` is a gated metric, such as "selection_rate_ratio:sex"; by default the gravest failure.
    """
    names = split(methods) if isinstance(methods, str) else list(methods or [])
    return run_mitigation(_settings(data, options, config), target, names)


def run_mitigation(settings: Settings, target: str | None, methods: list[str]) -> "Mitigation":
    from fourfold.remedies.mitigate.result import FILES, Mitigation, check_output_folder, earlier_audits
    from fourfold.remedies.mitigate.run import try_remedies

    if settings.out:
        check_output_folder(settings.out, settings.model)
    with _writing(settings, FILES, earlier_audits), progress_bars() as progress:
        trial = try_remedies(settings, target, methods, progress)
        audits = {candidate.name: Audit(candidate.record) for candidate in [trial.original, *trial.candidates]}
        finished = Mitigation(trial, audits)
        if settings.out:
            finished.save(settings.out)
    return finished


def monitor(data: Any = None, *, config: str | PathLike[str] | None = None, **options: Any) -> "Monitor":
    """Watch a log period by period, and return the `Monitor`.

    The keywords are those of `audit`, and the options of `fourfold monitor`, of which `time` is needed:

        monitor(log, time="decided_on", period="month", decision="approved", protected="sex", state="loans")

    Nothing is written unless `state` or `out` names a folder. Bad input raises `InputError`.
    """
    from fourfold.monitoring import public
    from fourfold.monitoring.options import resolve_monitor_settings
    from fourfold.runner.arguments import name_columns

    return public.run(*resolve_monitor_settings(name_columns(data, options), None if config is None else Path(config)))


def load(path: str | PathLike[str]) -> Audit:
    """Open an audit.json, or the folder that holds one. Nothing in it is ever run."""
    return Audit(storage.read_record(Path(path)))


def compare(*audits: Audit | str | PathLike[str], policy: str | PathLike[str] | None = None) -> Comparison:
    """Compare each later audit with the first. Each is an `Audit`, an audit.json or its folder.

    All are judged by `policy`, or else by the first audit's. Audits of different outcomes raise `InputError`.
    """
    from fourfold.policy.load import load_policy
    from fourfold.remedies.compare.run import compare_records

    records = records_by_name([_record_or_path(audit) for audit in audits])
    return Comparison(compare_records(records, None if policy is None else load_policy(policy)))


def replay(
    audit: Audit | str | PathLike[str],
    model: Any,
    *,
    features: Any = None,
    classes: Any = None,
    model_output: str | None = None,
    model_name: str | None = None,
    model_timeout: float | None = None,
    device: str = "auto",
    trust_pickle: bool = False,
    pixel_range: Any = None,
    pixel_mean: Any = None,
    pixel_std: Any = None,
    channel_order: str | None = None,
    system: str | Path | None = None,
    request_fields: dict[str, Any] | None = None,
) -> Replay:
    """Run an audit's counterexamples through a model again, with no data. The keywords are those of `audit`."""
    from fourfold.remedies.replay.run import replay_record

    saved = _record_or_path(audit)
    record = storage.read_record(saved) if isinstance(saved, Path) else saved
    options = {
        "model": model,
        "model_name": model_name,
        "device": device,
        "trust_pickle": trust_pickle,
        "model_timeout": model_timeout,
        "features": features,
        "classes": classes,
        "model_output": model_output,
        "pixel_range": pixel_range,
        "pixel_mean": pixel_mean,
        "pixel_std": pixel_std,
        "channel_order": channel_order,
        "system": system,
        "request_fields": request_fields,
    }
    return Replay(record, replay_record(record, options))


def _record_or_path(audit: object) -> Record | Path:
    if not isinstance(audit, Audit | str | PathLike):
        raise InputError(f"a {type(audit).__name__} is no audit; give each as an Audit, an audit.json or its folder")
    return audit._record if isinstance(audit, Audit) else Path(audit)
