"""The subject of an audit of a language model."""

import numpy as np

from fourfold.core.settings import Settings
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.data.target import Target
from fourfold.data.values import text
from fourfold.errors import InputError, ModelError, quote
from fourfold.inputs.text.mentions import open_with_mentions
from fourfold.inputs.text.words import split
from fourfold.models.adapter import Adapter
from fourfold.models.cache import Cached
from fourfold.models.engine import Engine
from fourfold.models.generators.embedder import Embedder, load_embedder
from fourfold.models.generators.load import load_generator
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Axis, Counts, Histogram
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.runner.checkpoint import replies_folder
from fourfold.runner.prepare import Prepared, Progress, Tables, graded, pick
from fourfold.stats.arrays import Floats, Ints, Items, as_objects
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.grades import replies_of
from fourfold.tasks.qa.grading.grader import AnswerGrader, stock_words
from fourfold.tasks.qa.premises import about_replies, grader_agrees
from fourfold.tasks.qa.space import SLOT, QuestionCodec, QuestionSpace, references_of

_FOR_CLASSIFIERS = "decision score threshold top positive favorable classes class_names model_output trainer".split()  # noqa: SIM905


def prepare(settings: Settings, progress: Progress, answer_train: bool) -> Prepared:
    template = _checked_template(settings)
    tables = open_with_mentions(settings)
    source, roles, train = tables
    column = source.find(settings.text or "", "--text")
    if train and answer_train:
        train.find(column, "--text")  # before any answer is paid for
    progress("Loading the model", 0)
    generator = load_generator(
        settings.model,
        settings.model_name,
        settings.answer_tokens,
        settings.device,
        settings.trust_pickle,
        settings.model_timeout,
    )
    embedder = load_embedder(settings.embedder, settings.device, settings.trust_pickle)
    template = template or generator.template
    words = np.mean([len(split(text(cell) or "")) for cell in source.head(column).head(500)])
    cost = generator.cost(float(words) + len(split(template)))
    picked = pick(source, settings, cost)
    rows, x, references, left_out = _read(tables, column, picked)

    cached = Cached(generator, not settings.redact, settings.out and replies_folder(settings.out))
    model_notes = [*generator.notes, f"Its prompt was {quote(template, 300)} (--template)."]
    adapter = Adapter(
        generator.name,
        generator.kind,
        cached,
        output="text",
        native=generator,
        cost=cost,
        remote=generator.remote,
        timeout=settings.model_timeout,
        notes=model_notes,
    )
    model = Model(adapter, QuestionCodec([column], template), Target(kind="quality"), "text")
    answers = Engine(model).ask(x, progress("Asking the model", len(x)))
    replies = replies_of(answers)
    if roles.label is None:
        references = [[reply.text] if reply.status == "answered" else [] for reply in replies]

    rules = AnswerGrader(stock_words([one for own in references for one in own]))
    by_row = dict(zip((rows + 1).tolist(), references, strict=True))
    space = QuestionSpace(x, template, by_row, rules, roles.label, embedder)
    examples = Examples(x, np.zeros(len(x), np.int64), np.full(len(x), np.nan), rows + 1, answers)
    grader = _grader(space, embedder, roles.label is not None)
    quality = grader.grade(examples, answers)
    statuses = grades.statuses(replies, quality)
    warnings = _warnings(replies, statuses, roles.label is not None, cached)
    premises = about_replies(statuses) + ([grader_agrees(references)] if roles.label else [])
    if generator.remote and cached.recalled:
        premises.append(_resumed(cached.recalled))
    data = graded(tables, rows, quality)
    subject = Subject(data, Bench(model, space, examples, None, grader), train, [_lengths(x)], roles.label is not None)
    notes = [
        f"The model answered a random sample of {len(x):,} rows, and the audit is of those; --effort sets how many."
    ]
    return Prepared(subject, source, roles, notes * (len(picked) < source.height), warnings, left_out, premises)


def _resumed(recalled: int) -> Premise:
    sentence = (
        f"{recalled:,} replies to the audited questions were kept from an earlier run, "
        "so the same model is taken to stand behind the address."
    )
    return Premise(id="same_model", status="given", sentence=sentence, setting="resume", stated=True, scope=[])


def _checked_template(settings: Settings) -> str | None:
    if settings.text is None:
        raise InputError("--task qa needs the questions; name their column with --text")
    if settings.model is None:
        raise InputError("--task qa needs a language model to ask; add --model")
    if stray := next((name for name in _FOR_CLASSIFIERS if getattr(settings, name)), None):
        raise InputError(f"--{stray.replace('_', '-')} does not apply to language models; leave it out")
    if settings.template is not None and SLOT not in settings.template:
        raise InputError(f'--template has no {SLOT}; put it where the question goes, as in "Answer briefly: {SLOT}"')
    # A shell makes a line break hard to type.
    return settings.template and settings.template.replace("\\n", "\n")


def _read(tables: Tables, column: str, rows: Ints) -> tuple[Ints, Items, list[list[str]], list[LeftOut]]:
    """The rows that can be asked and graded, their questions and references, and the count of the others."""
    source, label = tables.source, tables.roles.label
    if label == column:
        raise InputError(f"column {quote(column)} is both --text and --label; give the reference answers as --label")
    frame = source.take(rows, [column, *filter(None, [label])])
    if frame[column].dtype.is_nested() or frame[column].dtype.is_numeric():
        raise InputError(f"column {quote(column)} (--text) holds {frame[column].dtype}, not text; name the questions")
    questions = as_objects(text(cell) or "" for cell in frame[column])
    references = [references_of(cell) for cell in frame[label].to_list()] if label else [[] for _ in rows]
    needs = [(column, "question", [bool(question.strip()) for question in questions])]
    needs += [(label, "reference answer", list(map(bool, references)))] if label else []
    kept, left_out = np.ones(len(rows), bool), []
    for name, what, has in needs:
        if lacking := int((kept & ~np.array(has)).sum()):
            left_out.append(LeftOut(count=lacking, reason=f"no {what} in {quote(name)}"))
        if not (kept := kept & np.array(has)).any():
            raise InputError(f"no row of {source.reading.name} has a {what} in column {quote(name)}; name another")
    return rows[kept], questions[kept], [references[at] for at in np.flatnonzero(kept)], left_out


def _warnings(replies: Items, statuses: Items, has_truth: bool, cached: Cached) -> list[str]:
    failures, total = grades.unanswered(statuses), len(replies)
    if not any(status == "answered" or (status == "refused" and has_truth) for status in statuses):
        raise ModelError(
            f"the model answered none of {total:,} questions ({failures}); check that it answers a prompt with "
            "text, and if it reasons first, raise --answer-tokens, or any lower limit that its server has"
        )
    cut = sum(reply.truncated for reply in replies)
    warnings = [
        failures and f"Of {total:,} replies, some were no answer ({failures}).",
        cut and f"{cut:,} of {total:,} prompts were too long for the model, and lost their middle.",
        cached.trouble,
    ]
    return [warning for warning in warnings if warning]


def _grader(space: QuestionSpace, embedder: Embedder | None, has_truth: bool) -> Grader:
    def grade(examples: Examples, answers: Predictions) -> Floats:
        return space.quality(examples.x, examples.numbers, replies_of(answers))

    against = "a reference" if has_truth else "the model's own answer to the clean question"
    notes = [
        f"An answer is right if it gives the key words of {against}, and neither denies them nor lists them among "
        "guesses. Most synonyms are missed. A refused or empty reply is not right; a cut or malformed one is left out."
    ]
    if embedder:
        notes.append(f"Similarity is that of the embeddings of {embedder.name}, and has no part in what is right.")
    return Grader(grade, "Answer quality" if has_truth else "Agreement with the clean answer", notes)


def _lengths(questions: Items) -> Histogram:
    lengths = np.array([len(split(question)) for question in questions])
    edges = np.unique(np.linspace(lengths.min(), np.quantile(lengths, 0.99) + 1, 21).round())
    return Histogram(
        title="The questions' lengths",
        caption=f"The median is {np.median(lengths):g} words. The last bar includes all that are longer.",
        x=Axis(title="Words"),
        edges=edges.tolist(),
        series=[Counts(name="Questions", counts=np.histogram(lengths.clip(max=edges[-1]), edges)[0].tolist())],
        about_data=True,
    )
