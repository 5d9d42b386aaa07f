"""Can a few typos or synonyms turn a right answer into a wrong one?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.adversarial import AttackOutcome, StoredExample
from fourfold.checks.robustness.attack import (
    AttackEvaluation,
    AttackOptions,
    AttackRun,
    AttackSuite,
    Rates,
    attack_check,
)
from fourfold.checks.robustness.attack_findings import watched_findings
from fourfold.checks.robustness.attacks.text.ranking import RANKINGS, RankingName
from fourfold.checks.robustness.attacks.text.recipes import ATTACKS, AttackName, Recipe
from fourfold.checks.robustness.attacks.text.surrogate import MAX_TRAINING_TEXTS, RidgeSurrogate
from fourfold.checks.robustness.attacks.text.transformations import WORDNET, WORDNET_STAND_IN
from fourfold.checks.robustness.attacks.text.word_gradients import WordGradients, word_gradients
from fourfold.checks.robustness.epsilon_search import Attack, AttackRunner, EpsilonSearch
from fourfold.checks.robustness.robust_accuracy import (
    ALL_FIGURES,
    WORST_CASE,
    Budgets,
    OutcomeCounts,
    RetainedFindings,
    count_outcomes,
    retained_bars,
)
from fourfold.checks.robustness.sample import random_order, sample
from fourfold.checks.robustness.text import evidence
from fourfold.checks.robustness.text.batch import Guide, TextAttackBatch, TextAttackContext
from fourfold.core.check import Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import ModelError
from fourfold.inputs.text import resources, wordnet
from fourfold.inputs.text.space import NOT_ENGLISH, TextSpace
from fourfold.inputs.text.words import split
from fourfold.models.engine import GRADIENT_QUERIES
from fourfold.models.language.network import network_of
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined, sample_mean
from fourfold.record.evidence import Table, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Ints, batches

BLOCK_SIZE = 128
"""Texts attacked side by side: enough to fill the model's batches."""
DEFAULT_SHARE = 0.2
MIN_TEXTS = 10
MIN_QUERIES = 100
_NO_SYNONYMS = f"its synonyms are English, and {NOT_ENGLISH}"
TextAttack = Attack[Recipe]

STATUSES = {
    "succeeded": "The share of all the texts whose right answer the attack turned.",
    "failed": "The share of all the texts that withstood the whole attack.",
    "skipped": "The share of all the texts that the model had wrong already.",
    "undecided": "The share of all the texts where the queries ran out, or no word could be changed.",
}
"""How an attack on a text can end, in TextAttack's words and in the order of the fields of `OutcomeCounts`."""
METRICS = {status: Metric(title=status.capitalize(), meaning=meaning) for status, meaning in STATUSES.items()} | {
    "clean_accuracy": Metric(title="Clean accuracy", meaning="The share of the sampled texts answered rightly."),
    "robust_accuracy": Metric(
        title="Accuracy under attack",
        meaning="The share of all the texts that are answered rightly and withstand the attacks.",
        direction="higher",
    ),
    "retained": Metric(
        title="Right answers retained",
        meaning="Of the texts answered rightly, the share that withstand the attacks.",
        sentence="Of the texts that the model answers rightly, $rate ($count) withstood attack by changed words.",
        direction="higher",
    ),
    "success_rate": Metric(title="Success rate", meaning="Of the texts answered rightly, the share turned."),
    "words_changed": Metric(title="Words changed", meaning="The mean share of a text's words that a success changed."),
    "queries": Metric(title="Queries", meaning="The mean number for a text that was attacked.", unit="number"),
}


class TextAttackOptions(AttackOptions):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many random texts to attack. By default, fewer for a costly model."""
    methods: Annotated[Several[AttackName], Field(min_length=1)] | None = None
    """Of deepwordbug, textbugger, textfooler and pwws; by default, all that can run."""
    constraints: Literal["meaning", "paper"] = "meaning"
    """With paper, only the published constraints hold, so a success may change what a text means."""
    share: Annotated[float, Field(gt=0, le=1)] | None = None
    """The most of a text's words that may change, though one always may. By default 0.2, or all under paper."""
    search: Literal["quick", "full", "paper"] = "quick"
    """Full tries likely changes and then the paper's search. Quick is the same, but where a network's gradient
    chose DeepWordBug's tries it stops after them. Paper is the published search alone."""
    ranking: RankingName | None = None
    """Makes DeepWordBug take words strictly in the order of this score: unknown, head, tail or combined."""
    queries: Annotated[int, Field(ge=1)] = 2000
    """A cap for each attack on one text. A text whose search it cuts short is undecided."""


class TextAttackSuite(AttackSuite[TextAttackOptions, Recipe]):
    noun = "text"
    warns_of_missing_attacks = True
    min_round = 25
    budgets = Budgets(epsilons=[])

    def __init__(self, job: Job, options: TextAttackOptions, result: Result) -> None:
        super().__init__(job, options, result)
        if not resources.installed(resources.FOR_ATTACKS):
            raise Skip(resources.NOT_INSTALLED, [resources.PREMISE])
        self._known = sample(job, MAX_TRAINING_TEXTS)
        if not len(self._known):
            raise Skip("no text has a label; fill in the label column, or leave out --label")
        self._is_english = job.bench.of(TextSpace).english
        self._keep_meaning = options.constraints == "meaning"
        self._max_share = options.share or (DEFAULT_SHARE if self._keep_meaning else 1.0)

    def attacks(self) -> Sequence[TextAttack]:
        return [self._adapt(attack) for attack in ATTACKS]

    def _adapt(self, attack: TextAttack) -> TextAttack:
        """Return the attack as the options, the texts' language and the installed resources allow it."""
        recipe = attack.run
        if attack.name == "deepwordbug" and self.options.ranking:
            recipe = replace(recipe, ranking=RANKINGS[self.options.ranking])
        elif recipe.synonyms and not self._is_english:
            if not recipe.typos:
                return replace(attack, needs=[lambda model: _NO_SYNONYMS])
            recipe = replace(recipe, synonyms=None, constraints=())
        elif recipe.synonyms is WORDNET and not wordnet.find():
            recipe = replace(recipe, synonyms=WORDNET_STAND_IN)
        return replace(attack, run=recipe)

    def sample_size(self, attacks: Sequence[TextAttack]) -> int:
        # An attack takes about one query for each word.
        mean_words = max(float(np.mean([len(split(text)) for text in self._known.x])), 1.0)
        size = self.job.afford(self.options.rows, mean_words * len(attacks), MIN_TEXTS)
        searches = min(size, len(random_order(self.job))) * len(attacks)
        # Most searches end long before their cap, so the cap may be several times what can be spent on each.
        self._max_queries = self.job.afford(self.options.queries, searches / 5, MIN_QUERIES, "queries")
        self._is_lean = self.job.is_lean(size) and size < len(self._known) and self._only_worst_case_counts(attacks)
        return size

    def _only_worst_case_counts(self, attacks: Sequence[TextAttack]) -> bool:
        """Return whether all that is asked of the attacks is how many texts any of them breaks."""
        watched = watched_findings(self, [attack.name for attack in attacks], METRICS)
        return "methods" not in self.job.given and all(
            finding.has({"attack": WORST_CASE}) and finding.metric not in ("words_changed", "queries")
            for finding in watched
        )

    def run(self, runner: AttackRunner, attacks: Sequence[TextAttack]) -> list[AttackRun]:
        job = self.job
        options = self.options
        context = TextAttackContext(
            runner,
            self._keep_meaning,
            self._max_share,
            self._max_queries,
            stop_after_gradient=options.search == "quick",
            advance=job.progress(len(runner.examples) * len(attacks)),
        )
        guided = [attack for attack in attacks if self._is_guided(attack)]
        guide = (self._gradients(runner) or self._surrogate) if guided else None
        if isinstance(guide, Mapping):
            self._note_gradients(guided)

        def attack_block(piece: tuple[TextAttack, Ints, Guide]) -> AttackOutcome:
            attack, block, block_guide = piece
            return EpsilonSearch(runner, block).run(attack, partial(TextAttackBatch, context, block_guide))

        def attack_texts(attacks: Sequence[TextAttack], indices: Ints) -> list[AttackOutcome]:
            blocks = batches(indices, BLOCK_SIZE)
            pieces = [
                (attack, block, _guide_for(block, guide) if self._is_guided(attack) else None)
                for attack in attacks
                for block in blocks
            ]
            outcomes = iter(job.each(attack_block, pieces))
            return [AttackOutcome.merge([next(outcomes) for _ in blocks]) for _ in attacks]

        on_every_text = attacks[:1] if self._is_lean else attacks
        standing = np.arange(len(runner.examples))
        everyone = np.ones(len(runner.sampled), bool)
        outcomes = attack_texts(on_every_text, standing)
        runs = [AttackRun(attack, outcome, everyone) for attack, outcome in zip(on_every_text, outcomes, strict=True)]
        for attack in attacks[len(on_every_text) :]:
            standing = standing[~runs[-1].outcome.broken(0)[standing]]
            context.advance(len(runner.examples) - len(standing))
            runs.append(AttackRun(attack, attack_texts([attack], standing)[0], subsample=None))
        return runs

    @cached_property
    def _surrogate(self) -> RidgeSurrogate:
        return RidgeSurrogate(self._known)

    def _is_guided(self, attack: TextAttack) -> bool:
        """Return whether likely edits are tried before the paper's search."""
        return self.options.search != "paper" and not (attack.name == "deepwordbug" and self.options.ranking)

    def _gradients(self, runner: AttackRunner) -> dict[int, WordGradients]:
        """Return each text's gradient, or nothing for a model that has none."""
        network = network_of(self.job.bench.model.adapter)
        if not (network and network.has_offsets and len(runner.examples) and self._max_queries > GRADIENT_QUERIES):
            return {}
        try:
            return word_gradients(runner.engine, network, runner.examples, runner.target)
        except ModelError as error:
            self.result.notes.append(f"The attacks used only the model's answers: {error}.")
            return {}

    def _note_gradients(self, guided: Sequence[TextAttack]) -> None:
        notes = self.result.notes
        notes.append(f"The model's gradient chose the first tries, and counts as {GRADIENT_QUERIES} queries a text.")
        if self.options.search == "quick" and any(not attack.run.synonyms for attack in guided):
            notes.append(
                "An attack of typos alone stopped after those tries, unless a text was long; "
                f"{self.job.check}.search=full goes on to the paper's search."
            )

    def rates(self, counts: OutcomeCounts) -> Rates:
        return text_rates(counts)

    def stored_examples(self, evaluation: AttackEvaluation) -> Iterable[StoredExample]:
        return evidence.stored_texts(self.job, evaluation.runner.examples, evaluation.runs)

    def report(self, evaluation: AttackEvaluation, retained: RetainedFindings) -> None:
        result = self.result
        runner = evaluation.runner
        self._note_threat_model([run.attack for run in evaluation.runs])
        self._note_undecided(evaluation.runs)
        rows = [["worst case", *self._measure_statuses(runner, WORST_CASE, evaluation.worst_case)]]
        for attack, outcome, subsample, _ in evaluation.runs:
            if subsample is not None:
                rows.append([attack.title, *self._measure_statuses(runner, attack.name, outcome.strict())])
        if self._is_lean:
            result.notes.append(
                "For a model this costly, quick effort gives each later attack only the texts that still stand, which "
                f"leaves the worst case as it is. Those named in {result.check}.methods try every text."
            )
        result.evidence.append(
            Table(
                title="How the attacks ended",
                caption=f"Of {len(runner.sampled):,} random texts. Skipped ones were wrong already. The worst case is "
                "taken text by text.",
                columns=["Attack", *map(str.capitalize, STATUSES), "Words changed", "Queries a text"],
                rows=rows,
            )
        )
        by_attack = {"worst case": retained.worst_case} | retained.by_attack
        result.evidence += retained_bars("Right answers that withstood each attack", by_attack)
        result.evidence += evidence.before_and_after(self.job, runner.examples, evaluation.runs)
        result.evidence += retained_bars("Whose texts are easiest to attack", retained.by_slice, fold=ALL_FIGURES)
        metrics = ["robust_accuracy", "retained", "success_rate"]
        result.evidence.append(View(title="By attack", style="table", metrics=metrics, fold=ALL_FIGURES))

    def _measure_statuses(self, runner: AttackRunner, attack: str, outcome: AttackOutcome) -> list[Scalar]:
        """Record how an attack ended and what it took, and return the same as a row of a table."""
        params = {"attack": attack}
        counts = count_outcomes(outcome, 0, runner.is_attacked)
        for status, count in zip(STATUSES, counts, strict=True):
            self.result.add(status, Share(hits=count, total=counts.total), counts.total, params=params)

        def add_mean(metric: str, values: list[float], ceiling: float | None, style: str) -> str | None:
            mean = float(np.mean(values or 0))
            measured = sample_mean(mean, float(np.var(values or 0)), len(values), 0, ceiling)
            self.result.add(metric, measured, len(values), params=params)
            return format(mean, style) if values else None

        shares_changed = [
            len(example.edits) / len(split(runner.examples.x[index]))
            for index, example in sorted(outcome.adversarial.items())
        ]
        words_changed = add_mean("words_changed", shares_changed, 1, ".0%")
        queries = add_mean("queries", outcome.queries.astype(float).tolist(), None, ",.0f")
        return [*counts, words_changed, queries]

    def _note_threat_model(self, attacks: Sequence[TextAttack]) -> None:
        """Say what the attacks could change, and with which resources."""
        notes = self.result.notes
        warnings = self.result.warnings
        notes.append(f"An attack could change {self._max_share:.0%} of a text's words, and at least one.")
        if self._keep_meaning:
            notes.append(
                "Negations, numbers and names were left alone, and a synonym kept its word's class and inflection. "
                "Word classes come from TextBlob's lexicon, which also adds synonyms of adjectives to the vectors' own."
            )
        else:
            warnings.append("Only the papers' constraints held, so a success may have changed what a text means.")
        if self._keep_meaning and not self._is_english:
            warnings.append(f"The guards of meaning are made for English, and {NOT_ENGLISH}: read the examples.")
        published_with_synonyms = {attack.name for attack in ATTACKS if attack.run.synonyms}
        for attack in attacks:
            if attack.run.synonyms:
                notes.append(f"In {attack.title}, {attack.run.synonyms.resource}.")
            elif attack.name in published_with_synonyms:
                notes.append(f"{attack.title} made only typos: {_NO_SYNONYMS}.")
        if self.options.ranking and not any(attack.name == "deepwordbug" for attack in attacks):
            notes.append("The ranking is for DeepWordBug, and was not used.")

    def _note_undecided(self, runs: Sequence[AttackRun]) -> None:
        result = self.result
        if unconfirmed := np.any([run.outcome.unconfirmed for run in runs], axis=0).sum():
            result.warnings.append(
                f"On {unconfirmed:,} of the texts a flip did not come again; the model's answers vary."
            )
        if cut_short := np.any([run.outcome.undecided[0] & ~run.outcome.unconfirmed for run in runs], axis=0).sum():
            result.warnings.append(
                f"On {cut_short:,} of the texts an attack ran out of its {self._max_queries:,} queries; "
                f"raise {result.check}.queries."
            )
        untested = {run.attack.title: run.outcome.untested.sum() for run in runs if run.subsample is not None}
        if counts := ", ".join(f"{count:,} for {title}" for title, count in untested.items() if count):
            result.notes.append(f"Texts with no word that an attack may change are undecided: {counts}.")


def text_rates(counts: OutcomeCounts) -> Rates:
    """Return the rates that TextAttack reports."""
    fractions = {
        "robust_accuracy": (counts.robust, counts.total),
        "retained": (counts.robust, counts.attacked),
        "success_rate": (counts.broken, counts.attacked),
    }
    if counts.attacked and counts.undecided == counts.attacked:
        return {metric: (Undefined("every text is undecided"), total) for metric, (_, total) in fractions.items()}
    return {metric: (counts.share(hits, total, "text"), total) for metric, (hits, total) in fractions.items()}


def _guide_for(block: Ints, guide: Guide) -> Guide:
    """Return the part of the guide that a block needs, so that no more is sent to a worker."""
    return {index: guide[index] for index in block.tolist()} if isinstance(guide, Mapping) else guide


CHECK = attack_check(
    TextAttackSuite,
    modality="text",
    question="Can a few typos or synonyms turn a right answer into a wrong one?",
    needs=["model", "classes"],
    options=TextAttackOptions,
    metrics=METRICS,
    terms={attack.name: attack.title for attack in ATTACKS},
    efforts={
        "quick": {"rows": 100, "queries": 500},
        "thorough": {"rows": 1000, "queries": 10_000, "search": "full"},
        "exhaustive": {"rows": 5000},
    },
)
