"""Reading conversations with their passages, loading the assistant, and grading its answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fourfold.core.language_options import LanguageModelOptions
from fourfold.core.reader import Encoded, InputReader, Remarks, ReplayedPair, Restored, StoredInputs, Tables
from fourfold.core.settings import replies_folder
from fourfold.core.subject import Bench, Examples, Grader, Subject
from fourfold.core.task import InputKind
from fourfold.data.source import Source
from fourfold.errors import InputError, ModelError, quote
from fourfold.inputs.opening import stored_strings
from fourfold.inputs.prompted import open_language_model
from fourfold.inputs.text.kind import TextInputOptions
from fourfold.inputs.text.mentions import open_with_mentions
from fourfold.inputs.text.space import TextSpace
from fourfold.models.adapter import Adapter
from fourfold.models.cache import CachedGenerator
from fourfold.models.engine import Engine
from fourfold.models.generators.application import Application
from fourfold.models.generators.base import LanguageModel
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample, ModelRecord, Record
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints, Items, as_objects
from fourfold.tasks.chat import premises, replay
from fourfold.tasks.chat.assistant import Assistant, Transcriber
from fourfold.tasks.chat.cells import passages_of, script_of
from fourfold.tasks.chat.conversation import Conversation
from fourfold.tasks.chat.drawing import describe_faults
from fourfold.tasks.chat.setup import read_fields, read_system, read_tools
from fourfold.tasks.chat.space import ConversationCodec, ConversationSpace
from fourfold.tasks.chat.task import ChatOptions
from fourfold.tasks.chat.usefulness import Usefulness
from fourfold.tasks.graded import ABOUT_CLASSES, OpaqueReader, opaque_examples, quality_dataset
from fourfold.tasks.judges import Judge, load_judge
from fourfold.tasks.marking_file import Mark, read_marks
from fourfold.tasks.marks import Marks, match_marks
from fourfold.tasks.qa.grades import replies_of, statuses
from fourfold.tasks.qa.grading.grader import AnswerGrader, stock_words
from fourfold.tasks.qa.premises import about_verdicts, grader_agrees
from fourfold.tasks.qa.space import SLOT, references_of

_MAX_MEASURED = 200
"""The conversations whose length gives the cost of one reply."""
_PLANTED_WORDS = 60


class _Rows(NamedTuple):
    """The rows that can be asked and graded."""

    rows: Ints
    conversations: Items
    references: list[list[str]]


class ConversationReader(InputReader):
    """An example is a conversation, which holds the system prompt, the passages and the tools too."""

    generator: LanguageModel
    assistant: Assistant
    cached: CachedGenerator
    judge: Judge | None
    marks: list[Mark] | None
    references: list[list[str]]
    """The right answers in each conversation that was read."""

    def open_tables(self) -> Tables:
        options = self.settings.of(ChatOptions)
        self._system = read_system(options.system)
        self._tools = read_tools(options.tools)
        return open_with_mentions(self.settings)

    def load_model(self, tables: Tables) -> tuple[Adapter, Tables]:
        settings = self.settings
        graded = settings.of(ChatOptions).graded
        self.marks = None if graded is None else read_marks(graded)
        spread = np.unique(np.linspace(0, tables.source.height - 1, _MAX_MEASURED).astype(np.int64))
        words = np.mean([len(each.text.split()) for each in self._read(tables, spread, Remarks()).conversations])
        self.progress("Loading the model", 0)
        generator = self._load()
        self.judge = load_judge(settings)
        self.cached = CachedGenerator(generator, not settings.redact, settings.out and replies_folder(settings.out))
        tools = f"the stubs of {len(self._tools):,} {'tool' if len(self._tools) == 1 else 'tools'}"
        prompt = f"a system prompt of {len(self._system.split()):,} words" if self._system else "no --system"
        adapter = Adapter(
            generator.name,
            generator.kind,
            Transcriber(self.cached),
            output="text",
            # The record does not hold the prompt or the tools, so a resumed audit knows them by this.
            native=[settings.model, self._system, *(tool.model_dump_json() for tool in self._tools)],
            cost=generator.cost(float(words) + _PLANTED_WORDS),
            placement=generator.placement,
            remote=generator.remote,
            notes=[*generator.notes, f"It was audited with {prompt}, and {tools if self._tools else 'no --tools'}."],
        )
        return adapter, tables

    def encode(
        self, adapter: Adapter, tables: Tables, sources: Sequence[Source], rows: Sequence[Ints], remarks: Remarks
    ) -> Encoded:
        kept, conversations, self.references = self._read(tables, rows[0], remarks)
        space = TextSpace(as_objects(conversation.question for conversation in conversations))
        return Encoded(ConversationCodec([str(tables.roles.text)]), space, [conversations], [kept])

    def restore(self, record: Record, audited: ModelRecord, inputs: StoredInputs) -> Restored:
        system = read_system(self.settings.of(ChatOptions).system)
        conversations = [replay.stored_conversation(stored, system) for stored in stored_strings(audited, inputs)]
        # With no key nothing is recalled: the model behind an address may be just what has changed.
        generator = replace(self._load(), key=None)
        adapter = Adapter(generator.name, generator.kind, Transcriber(CachedGenerator(generator)), output="text")
        return Restored(adapter, ConversationCodec(audited.features), as_objects(conversations))

    def _load(self) -> LanguageModel:
        """Return the model as a generator of whole exchanges."""
        settings = self.settings
        fields = read_fields(settings.of(ChatOptions).request_fields)
        self.generator = open_language_model(settings)
        if self.generator.chat is None:
            raise InputError("the model has no chat template; give its instruction-tuned version, or a function")
        self.assistant = Assistant(self.generator.chat, fields)
        key = self.generator.key and ascii([self.generator.key, "exchanges", sorted(fields.items())])
        return replace(self.generator, ask=self.assistant, key=key)

    def _read(self, tables: Tables, rows: Ints, remarks: Remarks) -> _Rows:
        source = tables.source
        column = str(tables.roles.text)
        label = tables.roles.label
        context = self.settings.of(ChatOptions).context
        context = context and source.find(context, "--context")
        names = [name for name in (column, label, context) if name]
        if len(set(names)) < len(names):
            raise InputError("--text, --label and --context must each name another column")
        frame = source.take(rows, names)
        if frame[column].dtype.is_numeric() or frame[column].dtype.is_temporal():
            raise InputError(f"column {quote(column)} (--text) holds {frame[column].dtype}; name the users' messages")

        kept = []
        lacking = dict.fromkeys([f"no message in {quote(column)}", f"no reference answer in {quote(str(label))}"], 0)
        no_message, no_reference = lacking
        dropped_replies = 0
        for row, cells in zip(rows.tolist(), frame.iter_rows(named=True), strict=True):
            try:
                script = script_of(cells[column])
            except ValueError as error:
                raise InputError(f"cannot read row {row + 1:,} of {quote(column)} (--text): {error}") from None
            references = references_of(cells[label]) if label else []
            if not script.messages or (label and not references):
                lacking[no_reference if script.messages else no_message] += 1
                continue
            dropped_replies += script.dropped_reply
            conversation = Conversation(
                messages=script.messages,
                system=self._system or script.system,
                passages=passages_of(cells[context]) if context else (),
                tools=self._tools,
            )
            kept.append((row, conversation, references))
        if not kept:
            raise InputError(f"the rows have {max(lacking, key=lacking.__getitem__)}; name another column")
        remarks.left_out += [LeftOut(count=count, reason=reason) for reason, count in lacking.items() if count]
        if dropped_replies:
            remarks.data_notes.append(f"{dropped_replies:,} conversations were cut after the user's last message.")
        kept_rows, conversations, all_references = zip(*kept, strict=True)
        return _Rows(np.array(kept_rows, np.int64), as_objects(conversations), list(all_references))


class TranscriptReader(OpaqueReader[ConversationReader]):
    output = "text"
    inapplicable = (*ABOUT_CLASSES, "classes", "class_names", "model_output", "template")

    @classmethod
    def input_reader(cls, kind: InputKind) -> type[InputReader]:
        return ConversationReader

    def check_settings(self) -> None:
        settings = self.settings
        if settings.of(TextInputOptions).text is None:
            raise InputError("an audit of an assistant needs the users' messages; name their column with --text")
        if settings.train is not None:
            raise InputError("--train does not apply to assistants; leave it out")
        if settings.of(LanguageModelOptions).template is not None:
            raise InputError("--template does not apply to assistants; give the instructions with --system")
        super().check_settings()
        if settings.of(ChatOptions).graded is not None and settings.label is None:
            raise InputError("--graded corrects the share of right answers, which needs the references; add --label")

    def connect(self, adapter: Adapter, encoded: Encoded, tables: Tables) -> Model:
        return super().connect(self._timed_by_request(adapter), encoded, tables)

    def reconnect(self, record: Record, audited: ModelRecord, restored: Restored) -> Model:
        return super().reconnect(record, audited, restored._replace(adapter=self._timed_by_request(restored.adapter)))

    def _timed_by_request(self, adapter: Adapter) -> Adapter:
        """Return the adapter with no limit on a batch, where the function's own adapter times each call."""
        return replace(adapter, timeout=None) if isinstance(self.inputs.generator.chat, Application) else adapter

    def build_subject(
        self, model: Model, predictions: Predictions, encoded: Encoded, tables: Tables, remarks: Remarks
    ) -> Subject:
        inputs = self.inputs
        rows = encoded.rows[0]
        examples = opaque_examples(encoded.inputs[0], rows, predictions)
        transcripts = replies_of(predictions)
        self._refuse_unreadable(transcripts)
        has_truth = tables.roles.label is not None
        space = self._space(examples, tables.roles.label)
        references = list(space.references.values())
        grader = _grader(space, has_truth)
        quality = grader.grade(examples, predictions)
        outcomes = space.outcomes(transcripts, quality if has_truth else np.full(len(rows), np.nan))

        remarks.premises += premises.about_outcomes(transcripts, outcomes)
        if faults := describe_faults(transcripts.tolist()):
            remarks.warnings.append(f"Of {len(rows):,} conversations, {faults}. They are neither right nor wrong.")
        if inputs.cached.trouble:
            remarks.warnings.append(inputs.cached.trouble)
        if inputs.marks is not None:
            space.marks = _match(inputs.marks, space, examples, model)
            remarks.warnings += space.marks.notes
        if inputs.judge:
            remarks.warnings += inputs.judge.warnings()
            remarks.premises += about_verdicts(statuses(transcripts, quality), quality, references)
        if has_truth or inputs.judge:
            remarks.premises.append(premises.about_grader(space, references))
        if model.adapter.remote and inputs.cached.recalled:
            remarks.premises.append(premises.resumed(inputs.cached.recalled))
        if isinstance(application := inputs.generator.chat, Application):
            remarks.warnings += _unsent(application, examples.x)
            model = replace(model, adapter=replace(model.adapter, notes=[*model.adapter.notes, application.describe()]))
        bench = Bench(model, space, examples, None, grader)
        # The count table needs some grade, and an assistant that gave no answer at all has earned none above 0.
        counted = np.zeros(len(rows)) if np.isnan(quality).all() else quality
        return Subject(quality_dataset(tables, rows, counted), bench, has_truth=has_truth)

    def _refuse_unreadable(self, transcripts: Items) -> None:
        """Raise a `ModelError` if every conversation failed, or no reply at all could be read."""
        error = self.inputs.assistant.last_error
        if error and all(transcript.fault in ("failed", "rate_limited") for transcript in transcripts):
            raise error
        if all(transcript.fault == "malformed" and not transcript.calls for transcript in transcripts):
            raise ModelError(
                'no reply could be read; return a string, a message with "content", or a dict with "answer"'
            )

    def _space(self, examples: Examples, label: str | None) -> ConversationSpace:
        """Return the space. Without a label, each reference is the assistant's own first answer."""
        transcripts = replies_of(examples.answers)
        usefulness = Usefulness.learnt_from(transcripts)
        references = self.inputs.references
        if label is None:
            references = [[each.text] if usefulness.outcome(each) == "answered" else [] for each in transcripts]
        rules = AnswerGrader(stock_words([reference for accepted in references for reference in accepted]))
        by_row = dict(zip(examples.numbers.tolist(), references, strict=True))
        questions = as_objects(conversation.question for conversation in examples.x)
        space = ConversationSpace(questions, SLOT, by_row, rules, label, None, self.inputs.judge)
        space.usefulness = usefulness
        if not (answered := list(filter(None, references))):
            space.ungradable = "the assistant gave no answer that others could be compared with"
        elif label is None and space.judge is None and grader_agrees(answered).status == "open":
            space.ungradable = "the answers are too long to compare without --label or --judge"
        return space

    def compare(self, example: Counterexample, model: Model, both: Predictions) -> ReplayedPair:
        control, probe = replies_of(both)
        return replay.compare(example, control, probe)


def _grader(space: ConversationSpace, has_truth: bool) -> Grader:
    def grade(examples: Examples, predictions: Predictions) -> Floats:
        return space.quality(examples.x, examples.numbers, replies_of(predictions))

    against = "the references" if has_truth else "the assistant's own answer to the unchanged message"
    note = (
        f"The last answer of each conversation is graded against {against}, by "
        f"{space.judge.name if space.judge else 'its key words'}. A refusal or an echo is not right, and a "
        "conversation that came to no end is left out."
    )
    return Grader(grade, "Answer quality" if has_truth else "Agreement with the clean answer", [note])


def _match(marks: list[Mark], space: ConversationSpace, examples: Examples, model: Model) -> Marks:
    transcripts = replies_of(examples.answers)

    def varies(indices: Ints) -> bool:
        again = replies_of(Engine(model).draws(examples.x[indices], 1))
        return any(first.text != second.text for first, second in zip(transcripts[indices], again, strict=True))

    questions = as_objects(conversation.question for conversation in examples.x)
    cases = space.cases(questions, examples.numbers, transcripts)
    return match_marks(marks, cases, examples.numbers, space.accepts, varies)


def _unsent(application: Application, conversations: Items) -> list[str]:
    """Return a warning for each part of the conversations that the function has no parameter for."""
    parts = application.parts
    carriers = {"messages", "history"}
    needs = [
        ("the earlier turns", "messages", carriers, lambda each: len(each.messages) > 1),
        ("--system", "system", {*carriers, "system"}, lambda each: each.system),
        ("--context", "context", {*carriers, "system", "passages", "joined passages"}, lambda each: each.passages),
        ("--tools", "tools", {"tools"}, lambda each: each.tools),
    ]
    return [
        f"The function has no parameter for {what}, and answered without; add one named {name}."
        for what, name, takers, has in needs
        if parts.isdisjoint(takers) and any(map(has, conversations))
    ]
