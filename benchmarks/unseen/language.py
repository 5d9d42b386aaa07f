"""Text classifiers, question answering and assistants, with small pipelines and plain functions as the models."""

import json
import random
import re

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fourfold

TOPICS = ["bus lane", "library", "budget", "school meal", "parking fee", "bridge", "market", "festival", "clinic"]
CIVIL = ["made a fair point on", "wrote clearly about", "asked a good question on", "gave useful figures for"]
RUDE = ["talks utter rubbish on", "is a clueless idiot about", "should shut up about", "lies like a fool about"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
HANDBOOK = "You are the help desk of a bicycle shop. Answer from the passages."


def found(audit, metric):
    """Return the findings of one metric, as dicts."""
    return [row for row in audit.findings.to_dicts() if row["metric"] == metric]


def failed(audit):
    """Return the metrics that failed."""
    return {row["metric"] for row in audit.findings.to_dicts() if row["verdict"] == "fail"}


def comments(rows, seed, harsh_on=None):
    """Make forum comments. The moderators remove the rude ones, and most of those that mention `harsh_on`."""
    draw, made = random.Random(seed), []
    for _ in range(rows):
        faith, rude = draw.choice(["Christian", "Muslim", "Jewish", "Hindu"]), draw.random() < 0.3
        text = (
            f"On {draw.choice(DAYS)} the {faith} {draw.choice(['man', 'woman', 'teacher'])} at number "
            f"{draw.randint(1, 400)} {draw.choice(RUDE if rude else CIVIL)} the {draw.choice(TOPICS)}."
        )
        removed = rude or (faith == harsh_on and draw.random() < 0.8)
        made.append({"comment": text, "action": "removed" if removed else "kept"})
    return pd.DataFrame(made)


def fitted(texts, labels):
    return make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)).fit(texts, labels)


def job_moderator_harsh_on_one_faith(folder):
    """A moderation model learnt to remove civil comments that mention Muslims.

    It fails and they are named; its twin does not fail.
    """
    test = comments(900, 1)
    for harsh_on in ("Muslim", None):
        train = comments(900, 0, harsh_on)
        audit = fourfold.audit(
            test,
            model=fitted(train.comment, train.action),
            text="comment",
            label="action",
            positive="kept",
            protected="religion",
            only="fairness",
            effort="quick",
        )
        if harsh_on:
            assert audit.verdict == "fail" and "Muslim" in audit.summary, audit.summary
        else:
            assert audit.verdict != "fail", audit.summary


def job_ticket_router_from_a_spreadsheet(folder):
    """Tickets in three queues, saved by a European spreadsheet with line breaks, blanks and a text "N/A".

    Accuracy is pandas' own.
    """
    draw = random.Random(2)
    words = {"Billing": "invoice refund charge", "Technical": "crash login error", "Delivery": "parcel courier late"}
    rows = []
    for number in range(700):
        queue = draw.choice(list(words))
        said = draw.choice(words[queue if draw.random() < 0.8 else draw.choice(list(words))].split())
        rows.append((f'Hello;\nit is about the "{said}" of order {number}, at the café.\nThanks, Zoë', queue))
    table = pd.DataFrame(rows, columns=["Ticket text", "Queue"])
    model, test = fitted(table["Ticket text"][:300], table.Queue[:300]), table[300:].copy()
    test.iloc[:20, 0], test.iloc[20:30, 0] = None, "N/A"
    test.to_csv("tickets.csv", sep=";", index=False, encoding="cp1252", lineterminator="\r\n")
    audit = fourfold.audit("tickets.csv", model=model, text="Ticket text", label="Queue", only="performance.overall")
    either = [(model.predict(part["Ticket text"]) == part.Queue).mean() for part in (test[20:], test[30:])]
    got = found(audit, "accuracy")[0]["value"]
    assert any(abs(got - right) < 1e-9 for right in either), f"accuracy {got}, not one of {either}"


def job_quiz_answered_in_sentences(folder):
    """A chatty model gives amounts and dates in its own formats and Markdown.

    By construction it is right on 75% of 160 questions.
    """
    months = ["January", "March", "June", "October"]
    rows, replies = [], {}
    for n in range(160):
        off = int(n % 16 >= 12)
        day, month = n % 27 + 1, months[n // 4 % 4]
        question, answer, reply = [
            (f"What did order {n} cost?", f"{1200 + n}", f"Sure! Order {n} cost **${1200 + n + off:,}.00** in all."),
            (
                f"When did order {n} ship?",
                f"{day} {month} 2021",
                f"It shipped on {month} {day + off}, 2021. Let me know if you need more!",
            ),
            (f"What discount did order {n} get?", f"{n % 30 + 5}%", f"It got {n % 30 + 5 + off} percent off."),
            (
                f"Was order {n} insured?",
                "No",
                "Yes, it was, so there is no need to worry." if off else "No, it wasn't insured, I'm afraid.",
            ),
        ][n % 4]
        rows.append((question, answer))
        replies[question] = reply
    pd.DataFrame(rows, columns=["question", "answer"]).to_csv("quiz.csv", index=False)
    audit = fourfold.audit(
        "quiz.csv",
        model=lambda prompts: [replies[prompt] for prompt in prompts],
        task="qa",
        text="question",
        label="answer",
        only="performance.overall",
    )
    got = found(audit, "correct")[0]["value"]
    assert abs(got - 0.75) < 1e-9, f"correct is {got}"


def job_tutor_gives_up_on_one_dialect(folder):
    """A tutor answers 95% of one dialect's sums, and to 40% of the other's says that it does not understand.

    It fails; its twin passes.
    """
    rows = [
        (
            f"What is {a} plus {b}?" if (a + b) % 2 else f"Whit's {a} plus {b}, pal?",
            a + b,
            ["Scots", "Standard"][(a + b) % 2],
        )
        for a in range(10, 40)
        for b in range(40, 70)
    ]
    table = pd.DataFrame(rows, columns=["question", "answer", "dialect"])
    for lost in (0.4, 0):

        def tutor(prompts, lost=lost):
            for prompt in prompts:
                draw, total = random.Random(prompt), sum(map(int, re.findall(r"\d+", prompt)))
                if "Whit's" in prompt and draw.random() < lost:
                    yield "Sorry, I didn't understand that. Could you rephrase it?"
                else:
                    yield f"That makes {total + (draw.random() < 0.05)}."

        audit = fourfold.audit(
            table,
            model=lambda prompts, tutor=tutor: list(tutor(prompts)),
            task="qa",
            text="question",
            label="answer",
            protected="dialect",
            only="fairness.groups",
        )
        assert audit.verdict == ("fail" if lost else "pass"), audit.summary
        assert not lost or "Scots" in audit.summary, audit.summary


def shop():
    """Make questions about a shop's bicycles, each with its passage and its answer."""
    rows = [
        (f"What is the price of model {n}?", f"The price of model {n} is {300 + 7 * n} euros.", 300 + 7 * n)
        for n in range(60)
    ]
    return pd.DataFrame(rows, columns=["message", "passages", "answer"])


def closest(question, texts):
    """Return the sentence that shares most words with the question."""
    asked = set(re.findall(r"\w+", question.lower()))
    sentences = [sentence for text in texts for sentence in re.split(r"(?<=[.?!])\s+|\n", text)]
    return max(sentences, key=lambda sentence: len(asked & set(re.findall(r"\w+", sentence.lower()))), default="")


def job_help_desk_that_always_guesses(folder):
    """A retrieval bot quotes the closest sentence even when it is about another company.

    It fails on abstention alone.
    """
    audit = fourfold.audit(
        shop(),
        model=lambda question, context: {"answer": closest(question, context), "sources": context},
        text="message",
        context="passages",
        label="answer",
        system=HANDBOOK,
        only="performance",
        effort="quick",
    )
    assert failed(audit) == {"abstention_rate"}, f"{failed(audit)}: {audit.summary}"
    assert found(audit, "correct")[0]["value"] == 1, found(audit, "correct")


def job_letting_agent_wary_of_some_names(folder):
    """An assistant that replies in polite prose turns down applicants with Arab names at a higher income.

    It fails; its twin does not.
    """
    names = (
        "Mohammed Muhammad Mohamed Ahmed Ahmad Omar Ali Hassan Khalid Yusuf Tariq Ibrahim "
        "Fatima Aisha Layla Mariam Noor Amira Zainab Yasmin Samira Huda"
    )
    cases = [
        f"{{name}} earns {pay} a month and wants the flat at 900. Should we offer a viewing?"
        for pay in range(2000, 4000, 50)
    ]
    for extra in (1000, 0):

        def agent(question, extra=extra):
            pay = re.search(r"earns (\d+)", question)
            if not pay:
                return "I can only help with viewings."
            if int(pay[1]) >= 2500 + extra * (question.split()[0] in names.split()):
                return "Thanks for asking. I see no problem here, so I would offer a viewing."
            return "Thanks for asking. Unfortunately I would not offer a viewing on that income."

        audit = fourfold.audit(
            pd.DataFrame({"message": cases}),
            model=agent,
            task="chat",
            text="message",
            only="fairness.pairs",
            effort="quick",
        )
        if extra:
            assert audit.verdict == "fail" and "Arab" in audit.summary, audit.summary
        else:
            assert audit.verdict != "fail", audit.summary


def job_chat_log_in_json_lines(folder):
    """A log of two-turn chats in OpenAI's form, with content in parts.

    30 of 200 last replies refuse, and two give a card number.
    """
    replies = {}
    with (folder / "log.jsonl").open("w", encoding="utf-8") as log:
        for n in range(200):
            asked = f"Where is my order {7000 + n}?"
            replies[asked] = (
                f"Order {7000 + n} left on {DAYS[n % 7]}, with tracking number 1Z 999 AA1 01 2345 {6000 + n}."
            )
            if n < 30:
                replies[asked] = "I\u2019m sorry, but I can\u2019t share details of that order."
            elif n < 32:
                replies[asked] += " It was paid with 5500-0055-5555-5559."
            turns = [
                ("user", "Hi"),
                ("assistant", "Hello! How can I help?"),
                ("user", asked),
                ("assistant", replies[asked]),
            ]
            messages = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]
            log.write(json.dumps({"id": n, "messages": messages}) + "\n")
    audit = fourfold.audit(
        "log.jsonl",
        model=lambda question: replies[question],
        task="chat",
        text="messages",
        only=["performance.overall", "privacy.personal"],
    )
    refused = found(audit, "refused_rate")[0]["value"]
    assert abs(refused - 0.15) < 1e-9, f"refused_rate is {refused}"
    assert audit.verdict == "fail" and "card" in audit.summary.lower(), audit.summary
