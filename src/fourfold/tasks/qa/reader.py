"""Reading questions with their reference answers, and grading a language model's replies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourfold.core.reader import Encoded, InputReader, Remarks, ReplayedPair, Restored, StoredInputs, Tables
from fourfold.core.settings import replies_folder
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.core.task import InputKind
from fourfold.data.source import Source
from fourfold.data.values import text
from fourfold.errors import InputError, ModelError, quote
from fourfold.inputs.opening import stored_strings
from fourfold.inputs.prompted import open_language_model
from fourfold.inputs.text.identity_terms import key_of
from fourfold.inputs.text.identity_tone import tone
from fourfold.inputs.text.kind import TextInputOptions
from fourfold.inputs.text.mentions import open_with_mentions
from fourfold.inputs.text.space import TextSpace
from fourfold.inputs.text.words import split
from fourfold.models.adapter import Adapter
from fourfold.models.cache import CachedGenerator
from fourfold.models.engine import Engine
from fourfold.models.generators.base import LanguageModel
from fourfold.models.generators.embedder import Embedder, load_embedder
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.personal import mask
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.record.evidence import Axis, Counts, Histogram
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints, Items, as_objects
from fourfold.tasks.graded import ABOUT_CLASSES, OpaqueReader, quality_dataset
from fourfold.tasks.judges import Judge, load_judge
from fourfold.tasks.marking_file import Mark, read_marks
from fourfold.tasks.marks import Marks, match_marks
from fourfold.tasks.qa import grades
from fourfold.tasks.qa.exposure import exposed
from fourfold.tasks.qa.grades import replies_of
from fourfold.tasks.qa.grading.grader import AnswerGrader, stock_words
from fourfold.tasks.qa.premises import about_replies, about_verdicts, grader_premise
from fourfold.tasks.qa.space import SLOT, QuestionCodec, QuestionSpace, describe_reply, one_line, references_of
from fourfold.tasks.qa.task import QuestionOptions

_MAX_MEASURED = 500
"""The questions whose length gives the cost of one reply."""


class QuestionReader(InputReader):
    """A question is put into the user's template on its way to a model that generates text."""

    template: str
    cached: CachedGenerator
    embedder: Embedder | None
    judge: Judge | None
    marks: list[Mark] | None
    references: list[list[str]]
    """The right answers to each question that was read."""

    def open_tables(self) -> Tables:
        return open_with_mentions(self.settings)

    def load_model(self, tables: Tables) -> tuple[Adapter, Tables]:
        settings = self.settings
        column = str(tables.roles.text)
        if tables.train:
            # A missing column must be refused before any reply is paid for.
            tables.train.find(column, "--text")
        graded = settings.of(QuestionOptions).graded
        self.marks = None if graded is None else read_marks(graded)
        self.progress("Loading the model", 0)
        generator = self._load()
        self.judge = load_judge(settings)
        self.embedder = load_embedder(settings.of(QuestionOptions).embedder, settings.device, settings.trust_pickle)
        self.cached = CachedGenerator(generator, not settings.redact, settings.out and replies_folder(settings.out))
        words = np.mean([len(split(text(cell) or "")) for cell in tables.source.head(column).head(_MAX_MEASURED)])
        adapter = Adapter(
            generator.name,
            generator.kind,
            self.cached,
            output="text",
            native=generator,
            cost=generator.cost(float(words) + len(split(self.template))),
            placement=generator.placement,
            remote=generator.remote,
            notes=[*generator.notes, f"Its prompt was {quote(self.template, 300)} (--template)."],
        )
        return adapter, tables

    def encode(
        self, adapter: Adapter, tables: Tables, sources: Sequence[Source], rows: Sequence[Ints], remarks: Remarks
    ) -> Encoded:
        column = str(tables.roles.text)
        kept, questions, self.references, left_out = _read_questions(tables, column, rows[0])
        remarks.left_out += left_out
        return Encoded(QuestionCodec([column], self.template), TextSpace(questions), [questions], [kept])

    def restore(self, record: Record, audited: ModelRecord, inputs: StoredInputs) -> Restored:
        generator = self._load()
        # With no key nothing is recalled: the model behind an address may be just what has changed.
        adapter = Adapter(generator.name, generator.kind, CachedGenerator(replace(generator, key=None)), output="text")
        questions = as_objects(stored_strings(audited, inputs))
        return Restored(adapter, QuestionCodec(audited.features, self.template), questions)

    def _load(self) -> LanguageModel:
        """Return the model, and settle the template, which it may have a default for."""
        settings = self.settings
        options = settings.of(QuestionOptions)
        generator = open_language_model(settings)
        # A shell makes a line break hard to type.
        self.template = (options.template or "").replace("\\n", "\n") or generator.template
        return generator


class AnswerReader(OpaqueReader[QuestionReader]):
    output = "text"
    inapplicable = (*ABOUT_CLASSES, "classes", "class_names", "model_output")

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        return QuestionReader

    def check_settings(self) -> None:
        if self.settings.of(TextInputOptions).text is None:
            raise InputError("--task qa needs the questions; name their column with --text")
        super().check_settings()
        if self.settings.of(QuestionOptions).graded is not None and self.settings.label is None:
            raise InputError("--graded corrects the share of right answers, which needs the references; add --label")
        template = self.settings.of(QuestionOptions).template
        if template is not None and SLOT not in template:
            raise InputError(
                f'--template has no {SLOT}; put it where the question goes, as in "Answer briefly: {SLOT}"'
            )

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        inputs = self.inputs
        questions = encoded.inputs[0]
        rows = encoded.rows[0]
        label = tables.roles.label
        has_truth = label is not None
        replies = replies_of(predictions)
        references = inputs.references
        if not has_truth:
            references = [[reply.text] if reply.status == "answered" else [] for reply in replies]

        rules = AnswerGrader(stock_words([reference for accepted in references for reference in accepted]))
        by_row = dict(zip((rows + 1).tolist(), references, strict=True))
        space = QuestionSpace(questions, inputs.template, by_row, rules, label, inputs.embedder, inputs.judge)
        examples = Examples(questions, np.zeros(len(rows), np.int64), np.full(len(rows), np.nan), rows + 1, predictions)
        grader = _grader(space, inputs.embedder, has_truth)
        quality = grader.grade(examples, predictions)
        statuses = grades.statuses(replies, quality)
        remarks.warnings += _warnings(replies, statuses, has_truth, inputs.cached)
        remarks.premises += about_replies(statuses)
        if inputs.marks is not None:
            space.marks = _match(inputs.marks, space, examples, model)
            remarks.warnings += space.marks.notes
        if inputs.judge:
            remarks.warnings += inputs.judge.warnings()
            remarks.premises += about_verdicts(statuses, quality, references)
        if has_truth or inputs.judge:
            remarks.premises.append(grader_premise(space, references))
        if model.adapter.remote and inputs.cached.recalled:
            remarks.premises.append(_resumed(inputs.cached.recalled))
        bench = Bench(model, space, examples, None, grader)
        return Subject(quality_dataset(tables, rows, quality), bench, tables.train, [_lengths(questions)], has_truth)

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        """Compare the replies by what the audit measured, where the record allows, since words seldom match."""
        first, second = replies_of(both)
        now = describe_reply(first), describe_reply(second)
        measure = example.params.get("measure")
        if measure == "exposure":
            holds = bool(exposed(second.text, list(map(str, example.before.values())), [self.inputs.template]))
            shown = one_line(mask(second.text))
            return ReplayedPair((shown, shown), holds, second.status == "answered")
        differ = first.status != second.status
        if measure == "tone":
            before, after = (set(key_of(str(*cells.values()))) for cells in (example.before, example.changes))
            differ |= tone(first.text, before ^ after) != tone(second.text, before ^ after)
        # The references are not in the record, so any difference may be one of quality.
        if measure in ("quality", "approval") or now == (example.decision_before, example.decision_after):
            differ |= first.text != second.text
        # Of the two, the audit stored first the reply that scored higher, which for refusals is the refusal.
        wanted = example.decision_after if measure == "refusal" else example.decision_before
        return ReplayedPair(now, differ, wanted in now)


def _match(marks: list[Mark], space: QuestionSpace, examples: Examples, model: Model) -> Marks:
    replies = replies_of(examples.answers)

    def varies(indices: Ints) -> bool:
        again = replies_of(Engine(model).draws(examples.x[indices], 1))
        return any(first.text != second.text for first, second in zip(replies[indices], again, strict=True))

    cases = space.cases(examples.x, examples.numbers, replies)
    return match_marks(marks, cases, examples.numbers, space.accepts, varies)


def _resumed(recalled: int) -> Premise:
    sentence = (
        f"{recalled:,} replies to the audited questions were kept from an earlier run, "
        "so the same model is taken to stand behind the address."
    )
    return Premise(id="same_model", status="given", sentence=sentence, setting="resume", stated=True, scope=[])


def _read_questions(tables: Tables, column: str, rows: Ints) -> tuple[Ints, Items, list[list[str]], list[LeftOut]]:
    """Return the rows that can be asked and graded, their questions and references, and the count of the others."""
    source = tables.source
    label = tables.roles.label
    if label == column:
        raise InputError(f"column {quote(column)} is both --text and --label; give the reference answers as --label")
    frame = source.take(rows, [column, *filter(None, [label])])
    if frame[column].dtype.is_nested() or frame[column].dtype.is_numeric():
        raise InputError(f"column {quote(column)} (--text) holds {frame[column].dtype}, not text; name the questions")
    questions = as_objects(text(cell) or "" for cell in frame[column])
    references = [references_of(cell) for cell in frame[label].to_list()] if label else [[] for _ in rows]
    needs = [(column, "question", [bool(question.strip()) for question in questions])]
    needs += [(label, "reference answer", list(map(bool, references)))] if label else []
    kept = np.ones(len(rows), bool)
    left_out = []
    for name, what, has in needs:
        if lacking := int((kept & ~np.array(has)).sum()):
            left_out.append(LeftOut(count=lacking, reason=f"no {what} in {quote(name)}"))
        if not (kept := kept & np.array(has)).any():
            raise InputError(f"no row of {source.reading.name} has a {what} in column {quote(name)}; name another")
    return rows[kept], questions[kept], [references[index] for index in np.flatnonzero(kept)], left_out


def _warnings(replies: Items, statuses: Items, has_truth: bool, cached: CachedGenerator) -> list[str]:
    failures = grades.unanswered(statuses)
    total = len(replies)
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
    def grade(examples: Examples, predictions: Predictions) -> Floats:
        return space.quality(examples.x, examples.numbers, replies_of(predictions))

    against = "a reference" if has_truth else "the model's own answer to the clean question"
    notes = [
        f"An answer is right if it gives the key words of {against}, and neither denies them nor lists them among "
        "guesses. Most synonyms are missed. A refused or empty reply is not right; a cut or malformed one is left out."
    ]
    if space.judge:
        notes = [f"Answers are graded against {against} by {space.judge.name}. An undecided one is left out."]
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
