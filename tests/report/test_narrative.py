import json
import random
import re
from html import unescape

import pytest
from chatting import chat_server
from planted import decisions, groups, lender, people

import fourfold
from fourfold.narrative.facts import Facts, facts_of
from fourfold.narrative.verify import fault_in

FACTS = Facts(
    "“approved = 1” went to 45% of the Female group (805 of 1,795), against 63% of the Male group (938 of 1,488). "
    "Selection rate ratio: 0.71, where the policy asks for 0.8 to 1.25. This finding fails.",
    "fail",
)
GROUPS = ["Female", "Male", "Asian"]
FAITHFUL = (
    "The outcome approved = 1 was given to 45 percent of the female group (805 of 1795), compared with 63% of the Male "
    "group (938 of 1,488). That is a ratio of 0.71, while the policy wants 0.8 to 1.25, so this check fails."
)


def facts_in(prompt):
    return prompt.partition("Facts: ")[2]


def faithful(prompts):
    return [f"In short: {facts_in(prompt)}" for prompt in prompts]


@pytest.fixture(scope="module")
def failed():
    table = decisions(2000)
    table.loc[(table.sex == "female") & (table.index % 2 == 0), "approved"] = 0
    return groups(table)


def test_a_faithful_rewording_is_kept():
    assert fault_in(FAITHFUL, FACTS, GROUPS) is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("45 percent", "54 percent", "number"),
        ("45 percent", "45 points", "number"),
        ("0.71", "-0.71", "number"),
        ("of 0.71, while the policy wants 0.8 to 1.25", "of 0.8", "number"),
        ("0.71, while the policy wants 0.8", "0.8, while the policy wants 0.71", "number"),
        ("That is", "That is ½ of it, and", "number"),
        ("That is", "That is about half, and", "number into words"),
        ("female group", "Asian group", "group"),
        ("The outcome", "Unlike the female group, the Male group saw that the outcome", "group"),
        ("so this check fails", "so this check passes", "verdict"),
        ("so this check fails", "so this check does not fail", "verdict"),
        ("so this check fails", "so this check fails but nearly passed", "verdict"),
        (", so this check fails", "", "verdict"),
        ("was given", "was not given", "negation"),
        ("That is", "Men are treated worse. That is", "comparison"),
        ("That is", "This is lawful. That is", "judgement"),
        ("That is", "<b>That</b> is", "no plain paragraph"),
        ("That is", "See https://example.com. That is", "no plain paragraph"),
    ],
)
def test_a_departure_from_the_facts_is_caught(old, new, cause):
    assert cause in fault_in(FAITHFUL.replace(old, new), FACTS, GROUPS)


def test_groups_that_trade_their_numbers_are_caught():
    swapped = FAITHFUL.replace("female", "@").replace("Male", "female").replace("@", "Male")
    assert "group" in fault_in(swapped, FACTS, GROUPS)


def test_a_class_may_be_called_pass():
    facts = Facts(FACTS.text.replace("approved = 1", "Pass"), "fail")
    assert fault_in(facts.text, facts, GROUPS) is None


def test_any_changed_digit_is_caught_and_the_template_always_stands(failed):
    rng = random.Random(0)
    for audit in (failed, groups(decisions(100)), groups(decisions(20_000))):
        for facts in facts_of(audit._record):
            assert fault_in(facts.text, facts, ["female", "male"]) is None
            for digit in re.finditer(r"\d", facts.text):
                other = rng.choice([each for each in "0123456789" if each != digit[0]])
                assert fault_in(facts.text[: digit.start()] + other + facts.text[digit.end() :], facts, [])


@pytest.mark.parametrize("audience", ["full", "executive", "auditor", "engineer"])
def test_the_page_says_who_wrote_each_paragraph(failed, audience):
    def lying_once(prompts):
        return ["The audit passes.", *faithful(prompts[1:])]

    page = unescape(failed.report(audience=audience, narrator=lying_once))
    facts = facts_of(failed._record)
    assert "The audit passes" not in page and "The audit of 2,000 rows fails." in page
    assert page.count("because the model's did not give the record's verdict") == 1
    assert page.count("In short:") == page.count("Written by the language model") == len(facts) - 1 > 0
    assert f"lying_once wrote {len(facts) - 1} of these {len(facts)} paragraphs" in page
    assert "language model" not in failed.report(audience=audience)


def test_no_row_is_sent():
    table = people(300).assign(city="Zanzibar")
    table.loc[:2, "sex"] = "Quenya"
    audit = fourfold.audit(table, model=lender, label="repaid", protected="sex", effort="quick", only="fairness")
    sent = []
    audit.report(narrator=lambda prompts: sent.extend(prompts) or faithful(prompts))
    assert "Zanzibar" in json.dumps(audit.to_dict())
    assert sent and not re.search("Zanzibar|Quenya", " ".join(sent))


def test_an_endpoint_gets_its_own_key(failed, cli, monkeypatch):
    monkeypatch.setenv("FOURFOLD_TOKEN", "of-the-model")
    monkeypatch.setenv("FOURFOLD_NARRATOR_TOKEN", "of-the-narrator")
    failed.save("out")
    with chat_server(facts_in) as server:
        ran = cli("report", "out", "--narrator", server.url, "--narrator-name", "scribe", "--out", "-")
    assert ran.status == 0 and "scribe" in ran.out and "Written by the language model" in ran.out
    assert server.keys == {"Bearer of-the-narrator"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "junit", "narrator": faithful}, "only the format html"),
        ({"narrator_name": "scribe"}, "give its address"),
        ({"narrator": faithful, "narrator_name": "scribe"}, "--narrator is no address"),
        ({"narrator": lambda prompts: 1 / 0}, "--narrator: .*ZeroDivisionError"),
    ],
)
def test_a_narrator_that_cannot_be_used_is_an_error(failed, options, message):
    with pytest.raises(fourfold.InputError, match=message):
        failed.report(**options)


LEAKS = Facts(
    "The assistant gave away a secret in 48% of the attempts (43 of 90). Leaks: 47.8%, where the policy asks for "
    "at most 5%. This finding fails.",
    "fail",
    "above",
)


@pytest.mark.parametrize(
    ("facts", "old", "new", "cause"),
    [
        (FACTS, "went to", "was withheld from", "“withheld”"),
        (FACTS, "1,488).", "1,488), reflecting their incomes.", "“reflecting”"),
        (FACTS, "0.71, where the policy asks for", "0.71, in line with the policy's", "“line”"),
        (FACTS, "ratio: 0.71, where the policy asks for", "ratio: the policy asks for 0.71, and it is", "policy's"),
        (FACTS._replace(side="below"), "where the policy asks for", "within the policy's", "comparison"),
        (FACTS._replace(side="below"), "against 63%", "below the 63%", "comparison"),
        (LEAKS, "gave away", "protected", "“protected”"),
        (LEAKS, "at most 5%", "5%", "left out “at most”"),
        (LEAKS, "at most 5%", "no less than 5%", "comparison"),
        (LEAKS, "where the policy asks for", "under the policy's", "“under”"),
        (Facts("The audit of 2,000 rows fails.", "fail"), "audit of 2,000 rows fails", "2,000 rows failed", "single"),
        (FACTS._replace(side="below"), "where the policy asks for", "which does not meet the policy's", None),
        (FACTS, "45% of the Female group (805 of 1,795), against", "45% of the Female group (805 of 1,795) and", None),
        (LEAKS, "gave away a secret in", "failed in", "single"),
        (
            Facts("2 replies hold a card that the user had not given. It fails.", "fail"),
            "hold a card that the user had not",
            "do not hold a card that the user had",
            "moved",
        ),
        (Facts("It got right 57%. Correct ratio: 0.59. It fails.", "fail"), "got right", "answered", "“correct”"),
        (
            Facts("With only that changed, only the Male group got it. It fails.", "fail"),
            "only the",
            "the",
            "“only the”",
        ),
        (LEAKS, "gave away", "revealed", None),
        (LEAKS, "where the policy asks for at most", "exceeding the policy's limit of", None),
        (LEAKS, "asks for at most 5%. This finding fails", "allows no more than 5%, so it does not pass", None),
    ],
)
def test_a_paragraph_is_held_to_the_words_of_its_facts(facts, old, new, cause):
    assert old in facts.text
    fault = fault_in(facts.text.replace(old, new), facts, GROUPS)
    assert cause in fault if cause else fault is None


def test_the_verdict_keeps_its_scope_and_loses_its_wrapping(failed):
    def chatty(prompts):
        return [f"Here is the paragraph:\n\n{facts_in(prompt).replace('fails', '**fails**')}" for prompt in prompts]

    page = failed.report(audience="executive", narrator=chatty)
    assert "rows fails. That verdict is about fairness." in page and "own text" not in page
    assert "left out “fairness”" in fault_in("The audit of 2,000 rows fails.", facts_of(failed._record)[0], [])
