"""Loading a language model as a classifier or a scorer of texts or of a table's rows, which --template asks for."""

from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw

from fourfold.core.language_options import LanguageModelOptions
from fourfold.core.modality import tasks
from fourfold.core.reader import Tables
from fourfold.core.settings import Settings, replies_folder
from fourfold.data.roles import Roles
from fourfold.data.target import MAX_CLASSES, Target, classify, is_continuous
from fourfold.data.values import in_order, key, spellings
from fourfold.errors import InputError, quote
from fourfold.models.adapter import Adapter
from fourfold.models.cache import CachedGenerator
from fourfold.models.generators.base import LanguageModel
from fourfold.models.generators.load import load_language_model
from fourfold.models.prompted.classifier import Prompted, PromptedClassifier, PromptedScorer
from fourfold.models.prompted.template import Scale, Template
from fourfold.record.audit import Record

PROMPT_WIDTH = 31_250
"""The nominal size of one text, which makes the engine's batches 64 prompts, so that progress shows."""
_MAX_MEASURED = 200


def open_language_model(settings: Settings) -> LanguageModel:
    """Return the language model that the settings name."""
    options = settings.of(LanguageModelOptions)
    return load_language_model(
        settings.model,
        options.model_name,
        options.answer_tokens,
        settings.device,
        settings.trust_pickle,
        settings.model_timeout,
    )


def wording_of(settings: Settings) -> str | None:
    """Return the template, or None if the model is no language model. Raise `InputError` for options that clash."""
    options = settings.of(LanguageModelOptions)
    if options.template is None:
        if stray := next((name for name in ("model_name", "answer_tokens") if getattr(options, name)), None):
            raise InputError(f"--{stray.replace('_', '-')} is for language models; add --template, or leave it out")
        return None
    if settings.task and not (task := tasks()[settings.task]).is_inferred:
        raise InputError(f"--template is for language models, and this is an audit of {task.title}; leave it out")
    if settings.model is None:
        raise InputError("--template is a language model's prompt; add --model, or leave it out")
    if stray := next((name for name in ("trainer", "model_output") if getattr(settings, name)), None):
        raise InputError(f"--{stray.replace('_', '-')} does not apply to a model with --template; leave it out")
    # A shell makes a line break hard to type.
    return options.template.replace("\\n", "\n")


def load_prompted(settings: Settings, template: Template, tables: Tables) -> tuple[Adapter, Tables]:
    """Return the model, and the tables with their kind of outcome, and any threshold as a share of its scale."""
    roles = tables.roles
    if roles.label in template.columns:
        raise InputError(f"--template shows the model the true outcome, {quote(roles.label)}; take that slot out")
    classes = settings.classes or _label_classes(tables)
    if classes and roles.kind == "continuous":
        raise InputError("--classes is for a model that replies with a class; leave it out, or leave out --task")
    if not classes and (roles.threshold or roles.top or roles.kind == "classes"):
        raise InputError("name the classes that the model chooses between with --classes, such as --classes no,yes")
    scale = template.scale
    if classes and any(threshold >= 1 for threshold in roles.threshold):
        highest = max(roles.threshold)
        scale = scale or Scale(0, next(top for top in (1, 10, 100, 2 * highest) if highest <= top))
        if highest > scale.high:
            raise InputError(f"--threshold is above the top of the scale in --template, {scale.high:g}; lower it")
        roles = replace(roles, threshold=[scale.share(threshold) for threshold in roles.threshold])
    roles = replace(roles, kind="classes" if classes else "continuous")
    cells = [tables.source.head(column).head(_MAX_MEASURED) for column in template.columns]
    words = sum(sum(len(str(cell).split()) for cell in column) / len(column) for column in cells)
    adapter = _adapter(settings, template, classes, roles, scale, words, is_kept=not settings.redact)
    return adapter, tables._replace(roles=roles)


def restore_prompted(settings: Settings, template: Template, record: Record) -> Adapter:
    """Return the model for a replay. No reply is recalled, since the model may be just what has changed."""
    outcome = record.outcome
    threshold = record.model.threshold if record.model else None
    roles = Roles(
        positive=outcome.positive,
        favorable=outcome.favorable_classes,
        class_names=outcome.class_names,
        threshold=[] if threshold is None else [threshold],
    )
    classes = settings.classes or outcome.classes
    return _adapter(settings, template, classes if outcome.has_classes else [], roles, template.scale, 0, is_kept=False)


def _adapter(
    settings: Settings,
    template: Template,
    classes: Sequence[str],
    roles: Roles,
    scale: Scale | None,
    words: float,
    is_kept: bool,
) -> Adapter:
    model = open_language_model(settings)
    ask = CachedGenerator(model, is_kept, settings.out and replies_folder(settings.out))
    prompted: Prompted
    if classes:
        target = classify(classes, roles)
        is_cut = bool(roles.threshold or roles.top)
        prompted = PromptedClassifier(template, ask, target, _fallback(target, roles), scale, is_cut)
    else:
        prompted = PromptedScorer(template, ask)
    notes = [*model.notes, f"Its prompt was {quote(template.wording, 300)} (--template)."]
    if scale and scale.high > 1 and roles.threshold:
        notes.append(f"Its ratings and the threshold are shown as shares of the scale {scale.low:g} to {scale.high:g}.")
    return Adapter(
        model.name,
        f"{model.kind}, prompted",
        prompted,
        output=None if classes else "value",
        classes=list(classes) or None,
        native=prompted,
        cost=model.cost(words + len(template.wording.split())),
        placement=model.placement,
        remote=model.remote,
        prompts=template.fill,
        notes=notes,
    )


def _fallback(target: Target, roles: Roles) -> int:
    """Return the class for a reply that gives none: the user's choice, or else one that is not good for the person."""
    if roles.blank_decision not in (None, "skip") and (matched := target.match([roles.blank_decision])):
        return matched[key(roles.blank_decision)]
    avoided = target.favored or (target.positive,)
    return next(index for index in range(len(target.classes)) if index not in avoided or len(target.classes) == 1)


def _label_classes(tables: Tables) -> list[str]:
    label = tables.roles.label
    if label is None or tables.roles.kind == "continuous":
        return []
    if tables.roles.kind is None and is_continuous(tables.source.head(label)):
        return []
    counts = tables.source.count([label], {"truth": nw.col(label)}, {})
    return in_order(spellings(counts["truth"], counts["rows"])[0].values()) if len(counts) <= MAX_CLASSES else []
