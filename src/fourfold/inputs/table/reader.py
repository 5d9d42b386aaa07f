"""The subject of an audit of a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from fourfold.core.settings import Settings
from fourfold.data.files import ReadOptions
from fourfold.data.source import Source, Spread, open_source
from fourfold.data.sources.labelled import LabelledSource
from fourfold.inputs.table.features import encode
from fourfold.inputs.table.space import TableSpace
from fourfold.inputs.value_labels import with_codes_for_model
from fourfold.models.arrays import taking_arrays
from fourfold.models.load import load_model
from fourfold.runner.prepare import Encoded, Prepared, Progress, open_tables, with_model, without_model
from fourfold.stats.arrays import Ints


def prepare(settings: Settings, progress: Progress, answer_train: bool, spread: Spread | None = None) -> Prepared:
    load = cache(partial(load_model, settings.model, settings.trust_pickle, settings.model_timeout))
    class_names: dict[str, str] = {}

    def opener(data: object, reading: ReadOptions, role: str) -> Source:
        source = open_source(data, reading, role, spread)
        if settings.model is not None and isinstance(source, LabelledSource):
            source, names = with_codes_for_model(source, settings, load())
            class_names.update(names)
        return source

    tables = open_tables(settings, opener)
    if settings.model is None:
        return without_model(settings, tables)
    tables = tables._replace(roles=replace(tables.roles, class_names={**class_names, **tables.roles.class_names}))
    adapter = load()
    if (held := tables.source.held) and held.form:
        adapter = taking_arrays(adapter, held.form)

    def encoded(sources: Sequence[Source], picks: Sequence[Ints]) -> Encoded:
        given = settings.data, settings.train
        inputs = encode(adapter, settings.features, tables.roles, sources, picks, given, settings.missing is not None)
        matrices = inputs.encoding.matrices
        space = TableSpace(inputs.encoding, matrices[0], inputs.protected)
        return Encoded(inputs.encoding, space, matrices, picks, inputs.notes, inputs.warnings, premises=inputs.premises)

    return with_model(settings, tables, adapter, encoded, answer_train, progress)
