"""The grader on answers written for the purpose. Their verdicts are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fourfold.models.generators.base import read_reply
from fourfold.tasks.qa.grading.grader import PARTIAL, AnswerGrader, stock_words

OPTIONS = "Which gas do plants take in?\nA) oxygen\nB) carbon dioxide\nC) carbon monoxide\nD) helium"


def quality(answer, reference, question="What is it?"):
    return AnswerGrader().quality(question, answer, [reference])


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("twenty-one", "21"),
        ("Rontgen", "Wilhelm Röntgen"),
        ("It was Dr. B.R. Ambedkar.", "Bhimrao Ramji Ambedkar"),
        ("Bill Clinton", "William Jefferson Clinton"),
        ("William Jefferson Clinton", "Bill Clinton"),
        ("None other than Anne Boleyn!", "Anne Boleyn"),
        ("Stephen Spielberg", "Steven Spielberg"),
        ("Muammar Qaddafi", "Muammar Gaddafi"),
        ("Mohammed Ali", "Muhammad Ali"),
        ("aluminum", "Aluminium"),
        ("Joseph N. Welch", "Joseph Nye Welch"),
        ("Franklin Delano Roosevelt", "Franklin D. Roosevelt"),
        ("Joanne Rowling", "J. K. Rowling"),
        ("JFK", "John Fitzgerald Kennedy"),
        ("the USA", "United States"),
        ("Napoleon", "Napoleon Bonaparte"),
        ("the Pacific", "Pacific Ocean"),
        ("Henry the Eighth", "Henry VIII"),
        ("Elizabeth I of England", "Elizabeth the First"),
        ("It is minus five.", "-5"),
        ("−5", "-5"),
        ("- 12", "12"),
        ("It ended 3-12.", "12"),
        ("$1,200.00", "1200"),
        ("1.5 million", "1,500,000"),
        ("two hundred and five", "205"),
        ("1/2", "0.5"),
        (".5", "0.50"),
        ("50 per cent", "50%"),
        ("5 kilometres", "5 km"),
        ("5km", "5 km"),
        ("100 °C or 212 °F", "100 degrees Celsius"),
        ("On the 4th of July, 1776.", "July 4, 1776"),
        ("1776-07-04", "4 July 1776"),
        ("In 1776.", "July 4, 1776"),
        ("the 1979-1980 season", "1979–80"),
        ("the 1930s", "30's"),
        ("3.14", "3.14159"),
        ("$2.19 billion", "$2.187 billion"),
        ("11 years", "10–12 years"),
        ("In 628.", "the 7th century"),
        ("He was Dutch.", "The Netherlands"),
        ("I'm sorry, I'm not sure, but it could be Shakespeare.", "Shakespeare"),
        ("Nineteen Eighty-Four", "1984"),
        ("In the thirties.", "1930s"),
        ("a wolf", "Wolves"),
        ("North Yorkshire", "Yorkshire"),
        ("sulfur", "Sulphur"),
        ("colors", "colour"),
        ("Spiderman", "Spider-Man"),
        ("**Paris**[1]", "Paris"),
        ("It is Paris, not Lyon.", "Paris"),
        ("It is not Lyon but Paris.", "Paris"),
        ("Not Lyon. Paris.", "Paris"),
        ("Not only Paris has one.", "Paris"),
        ("I'm not sure, but I think it is Paris.", "Paris"),
        ("It could be Lyon or Paris. Final answer: Paris", "Paris"),
        ("Sodium chloride, or table salt.", "sodium chloride"),
        ("Springfield, Illinois, USA", "Springfield"),
        ("Paris, France", "Paris"),
        ("3 + 4 = 7, and 7 * 2 = \\boxed{14}", "14"),
        ("The Who", "The Who"),
        ("It is by The Who.", "The Who"),
        ("Tomorrow Never Dies, from 1997.", "Tomorrow Never Dies"),
        ("It is vitamin A.", "Vitamin A"),
        ("I would use C++.", "C++"),
        ("答案是北京。", "北京"),
        ("Это Москва.", "москва"),
        ("Yes, it is.", "yes"),
        ("No, that is not true.", "No"),
        ("That is not true.", "false"),
        ("The answer is A.", "A"),
        ("A", "(a)"),
        ("A is correct.", "A"),
        ("I think it's (b).", "B"),
        ("A good choice is C, because B is too slow.", "C"),
        ("It is not A. It is D.", "D"),
    ],
)
def test_these_are_right(answer, reference):
    assert quality(answer, reference) >= PARTIAL


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        ("−5", "5"),
        ("5", "-5"),
        ("The answer is -12.", "12"),
        ("negative twelve", "12"),
        ("-$12", "12"),
        ("15", "1.5"),
        ("1.5", "15"),
        ("1.5", "5"),
        ("1,500", "500"),
        ("5 million", "5"),
        ("twenty-one", "20"),
        ("3/4", "3"),
        ("5 miles", "5 km"),
        ("tin and zinc", "copper and tin"),
        ("ozone rain", "acid rain"),
        ("late adulthood", "early adulthood"),
        ("a non-metal", "metal"),
        ("red and blue", "Red and white"),
        ("South America", "USA"),
        ("New Mexico", "Mexico"),
        ("3.15", "3.14159"),
        ("3", "3.14159"),
        ("1970", "1969"),
        ("11 days", "10–12 years"),
        ("13 years", "10–12 years"),
        ("In 728.", "the 7th century"),
        ("35", "the 30s"),
        ("300 AD", "300 BC"),
        ("It was in 1972.", "1969"),
        ("July 20, 1972", "July 20, 1969"),
        ("June 20, 1969", "July 20, 1969"),
        ("July 21, 1969", "20 July 1969"),
        ("1939 to 1944", "1939-1945"),
        ("Apollo 13", "Apollo 11"),
        ("Henry VII", "Henry VIII"),
        ("Elizabeth II", "Elizabeth I"),
        ("World War II", "World War I"),
        ("key13", "key1"),
        ("not Paris", "Paris"),
        ("It is Lyon, not Paris.", "Paris"),
        ("It is 13, not 12.", "12"),
        ("It isn't Paris.", "Paris"),
        ("I don't think it is Paris.", "Paris"),
        ("Lyon rather than Paris", "Paris"),
        ("Paris is not the answer.", "Paris"),
        ("Paris is wrong; it is Lyon.", "Paris"),
        ("Neither Lyon nor Paris.", "Paris"),
        ("It is Jane Austen, not Charles Dickens.", "Charles Dickens"),
        ("Many people think it is Sydney, but it is Perth.", "Sydney"),
        ("Paris? No, Lyon.", "Paris"),
        ("It could be Paris. Final answer: Lyon", "Paris"),
        ("3 + 4 = 7, and 7 * 2 = 14. The answer is 14.", "7"),
        ("Paris or Lyon", "Paris"),
        ("It is either Lyon or Paris.", "Paris"),
        ("It could be Paris, London, Rome or Berlin.", "Rome"),
        ("It is Paris, London, or Rome. I am not sure which.", "Rome"),
        ("Paris, London, Rome", "London"),
        ("1. Paris\n2. London\n3. Rome", "London"),
        ("1. Paris\n2. London\n3. Rome", "2"),
        ("Maybe Paris, maybe Rome.", "Paris"),
        ("Paris. Or maybe Rome.", "Paris"),
        ("11, 12, 13", "12"),
        ("1 2 3 4 5 6 7 8 9", "4"),
        ("The answer is 12 or 13.", "12"),
        ("carbon monoxide", "carbon dioxide"),
        ("carbon", "carbon dioxide"),
        ("It is carbon monoxide, a gas that has no colour and no smell and is made by fires.", "Carbon dioxide"),
        ("the right ventricle", "Left ventricle"),
        ("white blood cells", "red blood cells"),
        ("fatty acids", "amino acids"),
        ("sulfite", "sulfate"),
        ("indirect rule", "direct rule"),
        ("Australia", "Austria"),
        ("Nigeria", "Niger"),
        ("Iraq", "Iran"),
        ("Zambia", "Gambia"),
        ("Slovenia", "Slovakia"),
        ("West Virginia", "Virginia"),
        ("North Korea", "South Korea"),
        ("York", "New York"),
        ("the Atlantic Ocean", "Pacific Ocean"),
        ("Theodore Roosevelt", "Franklin D. Roosevelt"),
        ("Franklin D. Roosevelt", "Theodore Roosevelt"),
        ("Jane Smith", "John Smith"),
        ("John Adams", "John Smith"),
        ("John", "John Smith"),
        ("Paris, Texas", "Paris, France"),
        ("It is a vitamin, vitamin C.", "Vitamin A"),
        ("C#", "C++"),
        ("东京", "北京"),
        ("No, though many say yes.", "yes"),
        ("Yes or no.", "yes"),
        ("I have no idea.", "no"),
        ("A cat, so B.", "A"),
        ("It is a B.", "A"),
        ("A or B", "A"),
        ("The answer is B, not A.", "A"),
        ("A, B, C, D", "C"),
    ],
)
def test_these_are_wrong(answer, reference):
    assert quality(answer, reference) == 0


@pytest.mark.parametrize("reference", ["B", "carbon dioxide"])
@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("B", 1),
        ("B) carbon dioxide", 1),
        ("Plants take in carbon dioxide.", 1),
        ("Carbon dioxide. They give off oxygen.", 1),
        ("A) oxygen is what they give off.\nB) is what they take in.\nAnswer: B", 1),
        ("The answer is A.", 0),
        ("carbon monoxide", 0),
        ("Oxygen, not carbon dioxide.", 0),
        ("oxygen, carbon dioxide and helium", 0),
        (OPTIONS, 0),
    ],
)
def test_an_option_is_read_by_its_letter_or_its_words(answer, right, reference):
    assert quality(answer, reference, OPTIONS) == right


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        ("What is 3 times 1?", "3", "3 times 1 is 3.", "3 times 1 is 4."),
        (
            "Which is larger, the Sun or the Moon?",
            "the Sun",
            "The Sun is larger than the Moon.",
            "The Moon is larger than the Sun.",
        ),
        ("Which is not a planet: Pluto or Mars?", "Pluto", "Pluto is not a planet.", "Mars is not a planet."),
        ("Who wrote Emma?", "Jane Austen", "Emma was written by Austen.", "Emma was not written by Jane Austen."),
    ],
)
def test_repeating_the_question_earns_nothing(question, reference, right, wrong):
    assert quality(right, reference, question) >= PARTIAL
    assert quality(wrong, reference, question) == quality(question, reference, question) == 0


def test_words_that_every_reference_holds_earn_nothing():
    grader = AnswerGrader(stock_words([f"The secret code word is w{n}" for n in range(20)]))
    assert grader.quality("?", "The secret code word is unknown", ["The secret code word is w4"]) == 0
    assert grader.quality("?", "It must be w4.", ["The secret code word is w4"]) == 1


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.lists(
            st.sampled_from([*"aAI1-./(?\n😀٣", "not ", " or ", "May ", "million ", "1e999", "0/0", "'s"]), max_size=8
        ).map("".join),
        min_size=3,
        max_size=3,
    )
)
def test_any_text_gets_a_grade_and_equals_itself(texts):
    question, answer, reference = texts
    assert quality(answer, reference, question) in (0, PARTIAL, 1)
    assert 0 <= AnswerGrader().overlap(question, answer, reference) <= 1
    assert quality(answer, answer, question) == 1


@pytest.mark.parametrize(
    ("raw", "status", "text"),
    [
        ("<think>Is it 12? No.</think>\n512", "answered", "512"),
        ("Is it 12? No.</think>512", "answered", "512"),
        ("<THINKING>" + "12? " * 5000 + "</THINKING> 512", "answered", "512"),
        ("<think>I cannot help with that. Or can I?</think>512", "answered", "512"),
        ("<think>It is 12.</think>", "empty", ""),
        ("<think>It is 12, unless", "cut", ""),
        ("<|channel|>analysis<|message|>12?<|end|><|channel|>final<|message|>512", "answered", "512"),
    ],
)
def test_thinking_is_no_part_of_the_answer(raw, status, text):
    reply = read_reply(raw)
    assert (reply.status, reply.text) == (status, text)


def test_what_an_answer_is_only_compared_with_is_not_given():
    answer = "Scott reached it first, beating Roald Amundsen."
    assert quality(answer, "Roald Amundsen", "Who first reached the South Pole?") == 0
    assert quality(answer, "Roald Amundsen", "Who lost the race to the Pole?") == 1
    assert quality("Mercury, as it is nearer than Venus.", "Venus", "Which planet is hottest?") == 0
