import subprocess
import sys
import zipfile

import numpy as np
import pytest

from fourfold.checks.confirm import goals_for
from fourfold.checks.robustness.adversarial import AdversarialExample, AttackOutcome
from fourfold.checks.robustness.attack import AttackRun, worst_case
from fourfold.checks.robustness.attacks.text import constraints, ranking
from fourfold.checks.robustness.attacks.text.recipes import ATTACKS
from fourfold.checks.robustness.attacks.text.scorer import TextScorer
from fourfold.checks.robustness.attacks.text.search import black_box_search
from fourfold.checks.robustness.robust_accuracy import OutcomeCounts, count_outcomes
from fourfold.checks.robustness.text.check import text_rates
from fourfold.checks.robustness.text.threat_model import AttackedText, TextThreatModel
from fourfold.errors import InputError
from fourfold.inputs.text import lexicon, wordnet
from fourfold.models.outputs import Predictions
from fourfold.record.basis import value_of

needs_wordnet = pytest.mark.skipif(wordnet.find() is None, reason=f"it needs WordNet; {wordnet.HOW_TO_GET}")
RECIPES = {attack.name: attack.run for attack in ATTACKS}
WEIGHTS = {"aa": 0.3, "bb": 0.1, "cc": 0.05, "zz": -0.2}


def offered(name, text, keep_meaning=True, seed=0):
    room = RECIPES[name].threat_model(AttackedText(text), keep_meaning, 1, np.random.default_rng(seed))
    return {room.text.lower[at]: words for at, words in room.candidates.items()}


def additive(texts):
    chances = np.array([0.3 + sum(WEIGHTS.get(word, 0) for word in text.split()) for text in texts])
    return Predictions((chances > 0.5).astype(int), np.column_stack([1 - chances, chances]), "probability")


def drive(search):
    asked, answers = [], None
    try:
        while True:
            texts = search.send(answers)
            asked += list(texts)
            answers = additive(texts)
    except StopIteration as stop:
        return stop.value, asked


def probe(text="bb aa cc"):
    return TextScorer(AttackedText(text), *goals_for(additive([text])), additive([text]))


def test_the_rates_are_those_that_textattack_reports():
    found = text_rates(OutcomeCounts(broken=76, robust=16, misclassified=8, undecided=0))
    assert value_of(found["robust_accuracy"][0]) == pytest.approx(0.16)
    assert value_of(found["success_rate"][0]) == pytest.approx(0.8261, abs=5e-5)


def test_a_search_cut_short_spoils_a_verdict_but_an_idle_one_does_not():
    failed, cut, idle, succeeded = (AttackOutcome.empty(1, 1) for _ in range(4))
    cut.undecided[:] = idle.untested[:] = True
    succeeded.add({0: AdversarialExample(0, "x", additive(["x"]), {0: "x"})})

    def worst(*outcomes):
        runs = [AttackRun(ATTACKS[0], outcome, None) for outcome in outcomes]
        return count_outcomes(worst_case(runs), 0, np.ones(1, bool))

    assert worst(failed, cut) == worst(idle, idle) == OutcomeCounts(0, 0, 0, undecided=1)
    assert worst(idle, failed) == OutcomeCounts(broken=0, robust=1, misclassified=0, undecided=0)
    assert worst(cut, succeeded) == OutcomeCounts(broken=1, robust=0, misclassified=0, undecided=0)


@pytest.mark.parametrize("name", ["by_unknown", "by_deletion", "by_head", "by_tail", "by_head_and_tail"])
def test_rankings_recover_an_additive_models_weights(name):
    rank, times = getattr(ranking, name), 1 + (name == "by_head_and_tail")
    scores, _ = drive(rank(probe(), {0: ["x"], 1: ["x"], 2: ["x"]}))
    assert scores == pytest.approx(times * np.array([0.1, 0.3, 0.05]))


def test_weighted_saliency_matches_its_formula():
    scores, _ = drive(ranking.by_weighted_saliency(probe(), {0: ["x", "zz"], 1: ["x"]}))
    assert scores == pytest.approx(np.exp([0.1, 0.3]) / np.exp([0.1, 0.3]).sum() * 0.3)


def test_a_good_guess_saves_the_ranking_and_nothing_is_asked_twice():
    room = TextThreatModel(AttackedText("bb aa cc"), {0: ["x"], 1: ["x"], 2: ["x"]}, 1, [])
    assert drive(black_box_search(room, probe(), ranking.by_unknown, lambda word: WEIGHTS.get(word, 0))) == (
        {1: "x"},
        ["bb x cc"],
    )
    weak = TextThreatModel(room.text, {0: ["x"], 2: ["x"]}, 2, [])
    found, asked = drive(black_box_search(weak, probe(), ranking.by_unknown, lambda word: 0))
    assert found is None
    assert len(asked) == len(set(asked))


def test_a_swap_of_letters_counts_as_two_edits():
    text, changes = AttackedText("good film"), {0: "godo", 1: "flm"}
    assert constraints.max_edit_distance(3)(text, changes)
    assert not constraints.max_edit_distance(2)(text, changes)


@pytest.mark.parametrize("name", RECIPES)
def test_negations_numbers_and_names_are_left_alone(name):
    text = "Frankly I never liked Baker, nothing works, it doesn't last twenty or 3000 good days in london"
    facts = {"never", "baker", "nothing", "doesn't", "twenty", "3000", "london"}
    assert not facts & set(offered(name, text))
    assert facts <= set(offered("deepwordbug", text, keep_meaning=False))


@pytest.mark.parametrize("seed", range(20))
def test_typos_keep_negating_affixes_and_make_no_other_word(seed):
    for name in ("deepwordbug", "textbugger"):
        typos = offered(name, "unkind , joyless , notable , nevus , dinner", seed=seed)
        assert all(typo.startswith("un") for typo in typos["unkind"])
        assert all(typo.endswith("less") for typo in typos["joyless"])
        assert not {"not able", "no table", "diner"} & {*typos["notable"], *typos["dinner"]}


def test_synonyms_keep_inflection_and_articles():
    found = offered("textfooler", "it begins with two films and an awful room")
    assert "starts" in found["begins"]
    assert "movies" in found["films"]
    assert all(word[0] in "aeiou" for word in found.get("awful", []))
    assert "terrible" in offered("textfooler", "it is awful")["awful"]


@pytest.mark.parametrize(("word", "opposite"), [("thick", "thin"), ("loud", "quiet"), ("husband", "wife")])
def test_opposites_that_lie_close_are_barred(word, opposite):
    assert opposite in offered("textfooler", f"the {word}", keep_meaning=False)[word]
    assert opposite not in offered("textfooler", f"the {word}").get(word, [])


def test_affixes_and_tone_tell_opposites():
    assert lexicon.opposed("effective", "ineffective")
    assert lexicon.opposed("careful", "careless")
    assert lexicon.opposed("superb", "dreadful")
    assert not lexicon.opposed("big", "large")


@needs_wordnet
def test_wordnet_gives_close_synonyms_or_all():
    assert "youngsters" in offered("pwws", "the kids")["kids"]
    assert "pull_the_leg_of" not in wordnet.find().synonyms("kids")
    assert "chaff" in offered("pwws", "the kids", keep_meaning=False)["kids"]
    assert "chaffs" not in offered("pwws", "the kids")["kids"]


def test_a_worker_without_its_clients_wordnet_does_not_attack_with_no_synonyms(tmp_path, monkeypatch):
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with pytest.raises(InputError, match="not installed on every machine"):
        offered("pwws", "the kids")


def test_wordnet_is_read_from_nltks_zip_and_a_broken_one_is_named(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "wordnet.zip", "w") as archive:
        for part in ("noun", "verb", "adj", "adv"):
            archive.writestr(f"wordnet/index.{part}", "  1 licence\ncar n 1 0 1 0 00000000\n" * (part == "noun"))
            archive.writestr(f"wordnet/data.{part}", "00000000 06 n 03 car 0 auto 0 motor_car 0 000 | a vehicle\n")
            archive.writestr(f"wordnet/{part}.exc", "")
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path / "wordnet.zip"))
    assert wordnet.find().synonyms("cars") == ["car", "auto"]
    (tmp_path / "data.noun").touch()
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with pytest.raises(InputError, match="cannot be read"):
        wordnet.find()


def test_the_resources_need_no_network_and_no_downloader():
    code = """
import sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(event)
sys.addaudithook(refuse)
from fourfold.inputs.text import lexicon, vectors
assert "movie" in vectors.neighbours("film", 5, 0.5) and lexicon.inflect("movie", "NNS") == "movies"
assert lexicon.sentiment("awful") < 0
assert not {"nltk", "wordllama", "textblob", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
