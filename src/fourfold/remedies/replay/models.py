"""Loading a model as an audit would, and asking it about stored inputs.

The model, its device and the trust in its file come from the user alone. The record only describes inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fourfold.core.settings import Settings
from fourfold.data import layout
from fourfold.data.files import ReadOptions
from fourfold.data.roles import Roles
from fourfold.data.source import open_source
from fourfold.data.target import Target
from fourfold.errors import InputError, listing
from fourfold.inputs.table.features import encode
from fourfold.models.adapter import Adapter
from fourfold.models.codec import Codec
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.load import clipped_to_probability, load_model, name_classes
from fourfold.models.model import Model, connect
from fourfold.models.outputs import Predictions
from fourfold.record.audit import ModelRecord, Record
from fourfold.record.base import Scalar
from fourfold.stats.arrays import Items, as_objects

Inputs = Sequence[Mapping[str, Scalar]]
Loaded = tuple[Adapter, Codec, Items]
_PROBE = 256


def ask(record: Record, audited: ModelRecord, settings: Settings, inputs: Inputs) -> tuple[Model, Predictions]:
    adapter, codec, x = _LOADERS[record.modality](record, audited, settings, inputs)
    adapter = replace(adapter, timeout=settings.model_timeout)
    if record.modality == "qa":
        model = Model(adapter, codec, Target(kind="quality"), "text")
        return model, Engine(model).ask(x)
    outcome, adapter = record.outcome, name_classes(adapter, settings.classes)
    if adapter.output == "value" and audited.output == "probability" and audited.kind == adapter.kind:
        adapter = clipped_to_probability(adapter)
    output = settings.model_output or adapter.output
    if output and (output == "value") != (not outcome.has_classes):
        kinds = ("amounts", "classes") if output == "value" else ("classes", "amounts")
        raise InputError(
            f"the model predicts {kinds[0]}, and the audited one {kinds[1]}; give a model of the same task"
        )
    roles = Roles(label=outcome.label or "label", kind=outcome.kind, positive=outcome.positive)
    roles = replace(roles, class_names=outcome.class_names)
    probe = x[: min(_PROBE, max(MAX_CELLS // codec.width, 2))]
    model = connect(adapter, codec, probe, outcome.classes, roles, output, x[: max(MAX_CELLS // codec.width, 2)])
    if audited.threshold is not None and model.output != "label" and len(model.target.classes) == 2:
        model = replace(model, threshold=audited.threshold)
    return model, Engine(model).ask(x)


def _table(record: Record, audited: ModelRecord, settings: Settings, inputs: Inputs) -> Loaded:
    if audited.frame is None:
        raise InputError("the record does not say how the model was handed its rows; run the audit again")
    source = open_source(layout.rebuild(audited.frame, inputs), ReadOptions(), "the stored rows")
    source.from_file = audited.frame.from_file
    adapter = load_model(settings.model, settings.trust_pickle, settings.model_timeout)
    try:
        encoding = encode(adapter, settings.features, Roles(), [source], [np.arange(len(inputs))]).encoding
    except InputError:
        wanted = adapter.features or settings.features
        lacking = [name for name in wanted if name not in audited.features]
        if not lacking and (wanted or adapter.width in (None, len(audited.features))):
            raise
        takes = listing(lacking) if lacking else f"{adapter.width} inputs"
        raise InputError(
            f"the model takes {takes}, but the record holds only the audited model's inputs, "
            f"{listing(audited.features)}; choose among them with --features, or audit this model afresh"
        ) from None
    return adapter, encoding, encoding.matrices[0]


def _lone(audited: ModelRecord, inputs: Inputs) -> list[str]:
    values = [value for cells in inputs for value in cells.values() if isinstance(value, str)]
    if len(values) != len(inputs) or len(audited.features) != 1:
        raise InputError("the record is damaged at its counterexamples; run the audit again")
    return values


def _images(record: Record, audited: ModelRecord, settings: Settings, inputs: Inputs) -> Loaded:
    from fourfold.inputs.image.pixels import starting_format
    from fourfold.inputs.image.reader import spelled_like
    from fourfold.inputs.image.space import ImageCodec, ImageSpace
    from fourfold.inputs.image.store import decode_image
    from fourfold.models.vision.classifier import load_classifier

    images = [decode_image(uri) for uri in _lone(audited, inputs)]
    if len({image.shape for image in images}) > 1 or images[0].shape[2:] != (3,) or images[0].dtype != np.float32:
        raise InputError("the record is damaged at its stored images; run the audit again")
    classifier, shape = load_classifier(settings.model, settings.trust_pickle, settings.device), images[0].shape[:2]
    if (own := classifier.shape) and own != shape and not classifier.resizes:
        raise InputError(
            f"the model takes images of {own[1]} × {own[0]}, and the record holds images of {shape[1]} × {shape[0]}; "
            "resizing would undo the attacks, so audit this model afresh"
        )
    sized = classifier.adapt(shape)
    pixels = audited.pixels
    if pixels is not None and not (audited.sha256 and audited.sha256 == sized.adapter.sha256):
        pixels = sized.spec.inherit(pixels, same_kind=audited.kind == sized.adapter.kind)
    adapter = sized.taking(starting_format(settings, sized.spec, pixels))
    if classifier.names and not settings.classes:
        adapter = replace(adapter, classes=spelled_like(record.outcome.classes, classifier.names))
    return adapter, ImageCodec(ImageSpace(shape), audited.features, adapter.cost), np.stack(images)


def _texts(record: Record, audited: ModelRecord, settings: Settings, inputs: Inputs) -> Loaded:
    from fourfold.inputs.text.space import TextCodec
    from fourfold.models.language.classifier import Setting, load_classifier

    texts, outcome = _lone(audited, inputs), record.outcome
    labels = outcome.classes if outcome.label and not settings.classes else []
    setting = Setting(audited.features[0], texts[:_PROBE], labels, outcome.class_names, settings.device)
    adapter = load_classifier(settings.model, setting, settings.trust_pickle, settings.model_timeout)
    return adapter, TextCodec(audited.features), as_objects(texts)


def _questions(record: Record, audited: ModelRecord, settings: Settings, inputs: Inputs) -> Loaded:
    from fourfold.models.cache import Cached
    from fourfold.models.generators.load import load_generator
    from fourfold.tasks.qa.space import QuestionCodec

    generator = load_generator(
        settings.model,
        settings.model_name,
        settings.answer_tokens,
        settings.device,
        settings.trust_pickle,
        settings.model_timeout,
    )
    # With no key nothing is recalled: the model behind an address may be just what has changed.
    adapter = Adapter(generator.name, generator.kind, Cached(replace(generator, key=None)), output="text")
    template = (settings.template or "").replace("\\n", "\n") or generator.template
    return adapter, QuestionCodec(audited.features, template), as_objects(_lone(audited, inputs))


_LOADERS: dict[str, Callable[[Record, ModelRecord, Settings, Inputs], Loaded]] = {
    "table": _table,
    "image": _images,
    "text": _texts,
    "qa": _questions,
}
