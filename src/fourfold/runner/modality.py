"""Telling from the settings which input kind and task an audit has."""

from fourfold.core.modality import Modality, input_kinds, modalities, option_sets, takes, tasks
from fourfold.core.settings import Settings
from fourfold.core.task import InputKind, Task
from fourfold.errors import InputError


def modality_of(settings: Settings) -> Modality:
    """Return the audit's modality, or raise an `InputError` for an option that belongs to another."""
    task = tasks()[settings.task] if settings.task else _implied_task(settings)
    kinds = [kind for kind in input_kinds().values() if task is None or takes(task, kind)]
    modality = Modality(_implied_kind(kinds, settings), task)
    _refuse_stray_options(settings, modality)
    return modality


def _implied_task(settings: Settings) -> Task | None:
    implied = (task for task in tasks().values() if any(getattr(settings, name, None) for name in task.implied_by))
    return next(implied, None) or next((task for task in tasks().values() if task.is_own_data(settings.data)), None)


def _implied_kind(kinds: list[InputKind], settings: Settings) -> InputKind:
    """Return the last kind that the settings imply. With none it is the first, whose reader will say what it lacks."""
    implied = (kind for kind in reversed(kinds[1:]) if kind.is_implied(settings.of(kind.options), settings.data))
    return next(implied, kinds[0])


def _refuse_stray_options(settings: Settings, modality: Modality) -> None:
    accepted = {name for options in modality.option_sets for name in options.model_fields}
    for options in option_sets():
        given = settings.of(options)
        for name, field in options.model_fields.items():
            if name in accepted or getattr(given, name) == field.default:
                continue
            owners = dict.fromkeys(other.title for other in modalities() if options in other.option_sets)
            raise InputError(
                f"--{name.replace('_', '-')} is for {' and '.join(owners)}, and this is an audit of {modality.title}; "
                "leave it out, or say what is audited with --image, --text or --task"
            )
