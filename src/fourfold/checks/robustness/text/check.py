"""Can a few typos or synonyms turn a right answer into a wrong one?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.robust_accuracy import WORST
from fourfold.checks.robustness.sample import sample
from fourfold.checks.robustness.text import findings
from fourfold.checks.robustness.text.attack_runner import Guide, TextAttackRunner
from fourfold.checks.robustness.text.candidates import WORDNET, WORDNET_STAND_IN
from fourfold.checks.robustness.text.findings import Outcome
from fourfold.checks.robustness.text.guess import MAX_TEXTS, Guess
from fourfold.checks.robustness.text.ranking import RANKINGS, RankingName
from fourfold.checks.robustness.text.recipes import RECIPES, Name, Recipe
from fourfold.checks.robustness.text.word_gradients import Pull, pulls
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.errors import ModelError
from fourfold.inputs.text import resources, wordnet
from fourfold.inputs.text.space import NOT_ENGLISH, TextSpace
from fourfold.inputs.text.words import split
from fourfold.models.engine import THERE_AND_BACK
from fourfold.models.language.network import network_of
from fourfold.stats.arrays import Ints, batches

_BATCH = 128
"""Texts attacked side by side: enough to fill the model's batches."""
_SHARE = 0.2
_QUERIES_A_WORD, _MIN_ROWS, _MIN_QUERIES = 1.0, 10, 100
_TERMS = {WORST: "worst case"} | {name: recipe.words for name, recipe in RECIPES.items()}


class TextAttackOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many random texts to attack. By default, fewer for a costly model."""
    methods: Annotated[Several[Name], Field(min_length=1)] | None = None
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


def run(job: Job, options: TextAttackOptions) -> Result:
    if not resources.installed(resources.FOR_ATTACKS):
        raise Skip(resources.NOT_INSTALLED, [resources.PREMISE])
    result = Result(job.check)
    recipes = _applicable(job, result, options)
    known = sample(job, MAX_TEXTS)
    if not len(known):
        raise Skip("no text has a label; fill in the label column, or leave out --label")
    words = max(float(np.mean([len(split(text)) for text in known.x])), 1.0)
    sampled = sample(job, job.afford(options.rows, _QUERIES_A_WORD * words * len(recipes), _MIN_ROWS))
    # Most searches end long before their cap, so the cap may be several times what can be spent on each.
    queries = job.afford(options.queries, len(sampled) * len(recipes) / 5, _MIN_QUERIES, "queries")
    scored = job.subject.data.roles.label is not None
    right = sampled.answers.decisions == sampled.truth if scored else np.ones(len(sampled), bool)

    keep_meaning = options.constraints == "meaning"
    share = options.share or (_SHARE if keep_meaning else 1.0)
    seed = int(job.rng.integers(2**32))
    campaign = TextAttackRunner(
        job.engine, sampled, right, keep_meaning, share, queries, seed, options.search == "quick"
    )
    helped = [name for name in recipes if options.search != "paper" and not (name == "deepwordbug" and options.ranking)]
    advance = job.progress(len(sampled) * len(recipes))
    guide = (_gradients(job, result, campaign) or Guess(known)) if helped else None
    pieces = [
        (name, batch, _part(guide, batch) if name in helped else None)
        for name in recipes
        for batch in batches(np.arange(len(sampled)), _BATCH)
    ]
    done = job.each(lambda piece: campaign.run(recipes[piece[0]], piece[1], piece[2], advance), pieces)
    attacks: dict[str, list[Outcome]] = {name: [] for name in recipes}
    for (name, _, _), outcomes in zip(pieces, done, strict=True):
        attacks[name] += outcomes
    findings.report(job, result, sampled, attacks, _TERMS)
    _explain(job, result, campaign, recipes, attacks)
    if isinstance(guide, Mapping):
        result.notes.append(
            f"The model's gradient chose the first tries, and counts as {THERE_AND_BACK} queries a text."
        )
        if campaign.gives_up and any(not recipes[name].synonyms for name in helped):
            result.notes.append(
                "An attack of typos alone stopped after those tries, unless a text was long; "
                f"{job.check}.search=full goes on to the paper's search."
            )
    return result


def _part(guide: Guide, batch: Ints) -> Guide:
    return {at: guide[at] for at in batch.tolist() if at in guide} if isinstance(guide, Mapping) else guide


def _gradients(job: Job, result: Result, campaign: TextAttackRunner) -> dict[int, Pull]:
    """Empty for a model that has none."""
    network, rows = network_of(job.bench.model.adapter), np.flatnonzero(campaign.right)
    if not (network and network.can_walk and len(rows) and campaign.queries > THERE_AND_BACK):
        return {}
    try:
        return pulls(job.engine, network, campaign.sampled, rows)
    except ModelError as error:
        result.notes.append(f"The attacks used only the model's answers: {error}.")
        return {}


def _applicable(job: Job, result: Result, options: TextAttackOptions) -> dict[Name, Recipe]:
    english, recipes, reasons = job.bench.of(TextSpace).english, dict[Name, Recipe](), []
    lacks = f"its synonyms are English, and {NOT_ENGLISH}"
    for name, recipe in RECIPES.items():
        if name not in (options.methods or RECIPES):
            continue
        if english and recipe.synonyms is WORDNET and not wordnet.find():
            recipes[name] = replace(recipe, synonyms=WORDNET_STAND_IN)
        elif english or not recipe.synonyms:
            recipes[name] = recipe
        elif recipe.typos:
            recipes[name] = replace(recipe, synonyms=None, constraints=())
            result.notes.append(f"{recipe.words} made only typos: {lacks}.")
        else:
            reasons.append(f"{recipe.words} cannot run: {lacks}")
    if not recipes:
        raise Skip(f"{'; '.join(reasons)}; leave out {job.check}.methods to run those that can")
    result.warnings += [f"{reason}." for reason in reasons]
    if not english and options.constraints == "meaning":
        result.warnings.append(f"The guards of meaning are made for English, and {NOT_ENGLISH}: read the examples.")
    if options.ranking and "deepwordbug" in recipes:
        recipes["deepwordbug"] = replace(recipes["deepwordbug"], ranking=RANKINGS[options.ranking])
    elif options.ranking:
        result.notes.append("The ranking is for DeepWordBug, and was not used.")
    return recipes


def _explain(
    job: Job,
    result: Result,
    campaign: TextAttackRunner,
    recipes: Mapping[Name, Recipe],
    attacks: Mapping[str, list[Outcome]],
) -> None:
    result.notes.append(
        f"An attack could change {campaign.share:.0%} of a text's words, and at least one. Every success was confirmed "
        "on the model. The other texts withstood these attacks, which does not prove them robust."
    )
    if campaign.keep_meaning:
        result.notes.append(
            "Negations, numbers and names were left alone, and a synonym kept its word's class and inflection. Word "
            "classes come from TextBlob's lexicon, which also adds synonyms of adjectives to the vectors' own."
        )
    else:
        result.warnings.append("Only the papers' constraints held, so a success may have changed what a text means.")
    result.notes += [f"In {each.words}, {each.synonyms.resource}." for each in recipes.values() if each.synonyms]
    if job.subject.data.roles.label is None:
        result.notes.append("With no true outcomes, the model's own answer to each text counts as the right one.")
    if job.bench.model.output == "label":
        result.notes.append("The model gives only labels, so the attacks had no scores to guide them.")
    by_text = [{each.doubt for each in text} for text in zip(*attacks.values(), strict=True)]
    if wavered := sum("wavered" in doubts for doubts in by_text):
        result.warnings.append(f"On {wavered:,} of the texts a flip did not come again; the model's answers vary.")
    if cut := sum("budget" in doubts for doubts in by_text):
        result.warnings.append(
            f"On {cut:,} of the texts an attack ran out of its {campaign.queries:,} queries; raise {job.check}.queries."
        )
    idle = {
        _TERMS[name]: sum(each.status == "undecided" and not each.doubt for each in outcomes)
        for name, outcomes in attacks.items()
    }
    if counts := ", ".join(f"{count:,} for {words}" for words, count in idle.items() if count):
        result.notes.append(f"Texts with no word that an attack may change are undecided: {counts}.")


CHECK = Check(
    id="robustness.attack",
    title="Adversarial attack",
    question="Can a few typos or synonyms turn a right answer into a wrong one?",
    needs=["model", "classes"],
    options=TextAttackOptions,
    metrics=findings.METRICS,
    run=run,
    portable=False,
    modalities=("text",),
    terms=_TERMS,
    efforts={"quick": {"rows": 100, "queries": 500}, "thorough": {"rows": 1000, "queries": 10_000, "search": "full"}},
)
