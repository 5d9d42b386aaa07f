"""Opening the data and the training data, and giving their columns the roles that the settings name."""

from collections.abc import Callable
from dataclasses import fields

from fourfold.core.modality import tasks
from fourfold.core.reader import StoredInputs, Tables
from fourfold.core.settings import Settings
from fourfold.data.files import ReadOptions
from fourfold.data.label_cuts import cut_label
from fourfold.data.roles import Roles, resolve
from fourfold.data.source import Source, open_source
from fourfold.errors import InputError
from fourfold.inputs.label_columns import join_label_columns, refuse_lists_of_labels
from fourfold.inputs.numbers import read_numbers
from fourfold.inputs.value_labels import with_codes_for_numbers
from fourfold.record.audit import ModelRecord


def open_tables(settings: Settings, opener: Callable[..., Source] = open_source) -> Tables:
    """Return the tables. `opener` takes the data, the options for reading it, and what messages call it."""
    reading = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
    roles = _roles(settings)
    source = with_codes_for_numbers(opener(settings.data, reading, "the data"), roles)
    train = None
    if settings.train is not None:
        train = with_codes_for_numbers(opener(settings.train, reading, "the training data"), roles)
    takes_several_labels = settings.task is not None and tasks()[settings.task].takes_several_labels
    roles, source, train = join_label_columns(roles, source, train, takes_several_labels)
    roles, source, train = read_numbers(settings, roles, source, train)
    roles, source, train = cut_label(roles, source, train)
    roles = resolve(roles, settings.one_hot, source)
    refuse_lists_of_labels(roles, source)
    return Tables(source, roles, train)


def _roles(settings: Settings) -> Roles:
    named = {field.name: getattr(settings, field.name) for field in fields(Roles) if hasattr(settings, field.name)}
    return Roles(**named, kind=tasks()[settings.task].outcome if settings.task else None)


def stored_strings(audited: ModelRecord, inputs: StoredInputs) -> list[str]:
    """Return the one cell of each stored input, for a kind of input that is stored as a string."""
    strings = [value for cells in inputs for value in cells.values() if isinstance(value, str)]
    if len(strings) != len(inputs) or len(audited.features) != 1:
        raise InputError("the record is damaged at its counterexamples; run the audit again")
    return strings
