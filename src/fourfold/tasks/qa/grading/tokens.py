"""A tokenizer whose tokens are equal when they mean the same, whatever their case, accents, endings or notation."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import regex

Kind = Literal["word", "number", "month", "unit", "footnote"]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Extended_Pictographic}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_TOKEN = regex.compile(
    rf"""(?P<code>(?<!{_LETTER})[A-Za-z]{{1,3}}\d+(?:[A-Za-z]\d*)*)
    |(?P<number>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|(?<![\w.])\.\d+)
     (?P<ending>(?:st|nd|rd|th|'?s)\b|/[1-9]\d?(?![\d/]))?
    |(?P<word>{_LETTER}+(?:'{_LETTER}+)*(?:\+\+|[+\#](?!\w))?|[{_UNSPACED}])""",
    regex.V1 | regex.VERBOSE,
)
_CHARACTER_MAP = str.maketrans(
    {
        "’": "'",
        "‘": "'",
        "−": "-",
        "–": "-",
        "\N{HYPHEN}": "-",
        "\N{FRACTION SLASH}": "/",
        "ø": "o",
        "Ø": "O",
        "ł": "l",
        "Ł": "L",
        "đ": "d",
    }
    | {"æ": "ae", "Æ": "Ae", "œ": "oe", "\u0131": "i", "&": " and ", "%": " percent ", "*": "", "`": "", "°": " "}
)
_BEFORE_A_YEAR = r"(?:\bin|since|until|(?:Jan|Feb|Mar|Apr|May|Ju|Aug|Sep|Oct|Nov|Dec)[a-z]*(?: \d\d?[a-z]{0,2},)?)"
_REWRITES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\p{Latin})\p{M}+", ""),
        (r"(?<=\S ?)\[\^?\d+\^?\]|https?://\S+", " "),  # Citations.
        # A footnote's number that has run into a year, as in "in May 19891."
        (rf"(?<={_BEFORE_A_YEAR} (?:1\d|20)\d\d)[1-9]{{1,3}}(?=[.,](?!\d))", ""),
        (r"(?m)^ *\d{1,2}[.)] +(?=\S)", "• "),  # The numbers of a list are no answers.
        (r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1/\2"),
        # The next three separate words that ran together when their markup was removed.
        (r"(?<=\p{L}\p{Ll}{2}|\b\p{Ll}{2})(?=\p{Lu}\p{Ll})", " "),
        (r"(?<=\p{Ll}{3})(?=\p{Lu}{3})|(?<=\b(?:in|on|of|is|was|are|and|to|by|at|for|has|the))(?=\d)", " "),
        (r"\b(of|to|is|was|are|has|have)(?=(?:two|three|four|five|six|seven|eight|nine)\b)", r"\1 "),
        (r"\b(?:\p{Lu}\.){2,}", lambda match: match[0].replace(".", "")),
        (r"(?i)\bcannot\b|\bcan't\b", "can not"),
        (r"(?i)n't\b", " not"),
        (r"(?i)\bper cent\b", "percent"),
        (r"(?i)\bdegrees? (?=celsius|centigrade|fahrenheit|[CF]\b)", ""),
        (r"\b(1\d|20)(\d\d)[-/](\d\d)\b(?![-/]\d)", lambda match: _year_range(match)),
        (r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b", lambda match: f"{match[3]} {_month(match[2])} {match[1]}"),
    ]
]
_ROMAN = regex.compile(r"(?=..)(?!XL$)(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_SIGN = regex.compile(r"(?:^|[\s(=:$~{\[\"'])-[$€£]?$")
_STEMMING_RULES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=..)ies$", "y"),
        (r"(?<=[la])ves$", "f"),
        (r"(?<=x|to|sh|ch)es$", ""),
        (r"(?<=..[^su])s$", ""),
        (r"(?<=....)(?:ing|ed|ly)$|(?<=......)er$", ""),
        (r"(?<=...[iy])an$", "a"),
        (r"(?<=.....)(?:um|us|ae|a|(?<=ri)on|i)$|(?<=...)e$", ""),
        (r"ph", "f"),
        (r"(?<=...)our", "or"),
        (r"(?<=...[iy])z", "s"),
        (r"(?<=..[tb])er$", "r"),
        (r"[ao]e(?=..)", "e"),
        (r"(?<=..)(\p{L})\1", r"\1"),
        (r"^grey$", "gray"),
    ]
]


class Token(NamedTuple):
    """A word, number, month, unit or footnote mark in a text."""

    key: str
    """The form that is compared: a word's stem, or a number's value."""
    written: str
    kind: Kind
    gap: str
    """The spaces and punctuation before it."""

    @property
    def word(self) -> str:
        return self.written.casefold()

    @property
    def is_capital(self) -> bool:
        return self.written[0].isupper()

    @property
    def is_joined(self) -> bool:
        """Whether it is in one phrase with the token before it."""
        return self.gap in ("", " ", "-")

    def among(self, entry: str) -> bool:
        """Return whether the word is in this list of words.toml."""
        return self.word in word_set(entry)


Tokens = Sequence[Token]


class Match(NamedTuple):
    """An occurrence of a reference in an answer."""

    position: int
    """The index of the answer's token at which it is."""
    is_whole: bool


@cache
def vocabulary() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))


@cache
def word_set(entry: str) -> frozenset[str]:
    return frozenset(vocabulary()[entry].split())


@lru_cache(maxsize=4096)
def tokenize(text: str) -> tuple[Token, ...]:
    """Return the text's tokens. A number keeps its sign and its decimal point."""
    text = unicodedata.normalize("NFKD", text).translate(_CHARACTER_MAP)
    for pattern, replacement in [*_REWRITES, *_aliases()]:
        text = pattern.sub(replacement, text)
    return tuple(_resolve_context(list(_join_numbers(list(_scan(text))))))


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """Return the word without its ending or the differences of British and American spelling. No typo is forgiven."""
    word = vocabulary()["plurals"].get(word, word)
    for pattern, replacement in _STEMMING_RULES:
        word = pattern.sub(replacement, word)
    return word


def _month(number: str) -> str:
    return str(vocabulary()["months"].split()[int(number) - 1])


def _year_range(match: Any) -> str:
    """Return a range such as 1914-18 with both years in full, or the match itself if it is no such range."""
    century, first, last = match.groups()
    return f"{century}{first} to {century}{last}" if last > first else str(match[0])


@cache
def _aliases() -> list[tuple[Any, str]]:
    return [
        (regex.compile(rf"\b(?:{'|'.join(form if form.isupper() else f'(?i:{form})' for form in forms)})\b"), name)
        for name, forms in vocabulary()["aliases"].items()
    ]


@cache
def _number_words() -> dict[str, int]:
    values: dict[str, int] = {}
    for entry, first, step in [
        ("small_numbers", 0, 1),
        ("small_ordinals", 0, 1),
        ("tens", 20, 10),
        ("tens_ordinals", 20, 10),
    ]:
        values |= {word: first + step * index for index, word in enumerate(vocabulary()[entry].split())}
    return values


@cache
def _units() -> dict[str, str]:
    return {form: unit for unit, forms in vocabulary()["units"].items() for form in (unit, *forms.split())}


@cache
def _months() -> dict[str, str]:
    return {form: month for month in word_set("months") for form in (month, month[:3])} | {"sept": "september"}


def _number_key(value: Decimal | int) -> str:
    return f"{Decimal(value).normalize():f}"


def _roman(numeral: str) -> int:
    digits = [_ROMAN_DIGITS[letter] for letter in numeral]
    return sum(-digit if digit < after else digit for digit, after in zip(digits, [*digits[1:], 0], strict=True))


def _scan(text: str) -> Iterator[Token]:
    end = 0
    for match in _TOKEN.finditer(text):
        gap = text[end : match.start()]
        written = match[0].removesuffix("'s")
        word = written.casefold()
        if match["number"]:
            is_footnote = end > 3 and not gap and text[end - 4 : end].isalpha()
            is_footnote = is_footnote and not re.match(r" \w", text[match.end() :])
            yield Token(
                _parse_number(match["number"], match["ending"]), written, "footnote" if is_footnote else "number", gap
            )
        elif match["code"]:
            yield Token(word, written, "word", gap)
        elif word in _number_words():
            yield Token(str(_number_words()[word]), written, "number", gap)
        elif word in word_set("decades"):
            yield Token(f"{vocabulary()['decades'].split().index(word) + 2}0s", written, "number", gap)
        elif word in vocabulary()["countries"] and written[0].isupper():
            yield Token(stem(vocabulary()["countries"][word]), written, "word", gap)
        elif _ROMAN.fullmatch(written):
            yield Token(str(_roman(written)), written, "number", gap)
        else:
            yield Token(stem(word.replace("'", "")), written, "word", gap)
        end = match.end()


def _parse_number(digits: str, ending: str | None) -> str:
    if len(digits.partition("e")[2]) > 3 or len(digits) > 25:
        return digits
    value = Decimal(digits.replace(",", ""))
    if ending and ending.startswith("/"):
        return _number_key(value / int(ending[1:]))
    return _number_key(value) + ("s" if ending in ("s", "'s") else "")


def _join_numbers(tokens: Tokens) -> Iterator[Token]:
    """Make one token of "two hundred and twenty-one", and of "1.5 million"."""
    scales = vocabulary()["scales"]
    start = 0
    while start < len(tokens):
        first = tokens[start]
        stop = start + 1
        if first.word in scales:
            first = first._replace(key=str(scales[first.word]), kind="number")
        if first.kind == "number" and not first.key.endswith("s") and "e" not in first.key:
            total = Decimal(0)
            group = Decimal(first.key)
            while stop < len(tokens) and tokens[stop].is_joined:
                token = tokens[stop]
                before = tokens[stop - 1]
                after = tokens[stop + 1].word if stop + 1 < len(tokens) else ""
                value = _number_words().get(token.word, 0)
                follows_scale = before.word in scales or before.word == "and"
                if token.word in scales and scales[token.word] >= 1000:
                    total += (group or 1) * scales[token.word]
                    group = Decimal(0)
                elif token.word in scales:
                    group *= scales[token.word]
                elif value and (follows_scale or (before.among("tens") and value < 10)):
                    group += value
                elif stop == start + 1 and token.among("tens") and first.written.isalpha() and 13 <= group <= 20:
                    group = 100 * group + value  # A year, as in "nineteen eighty-four".
                elif not (token.word == "and" and before.word in scales and after in _number_words()):
                    break
                stop += 1
            first = first._replace(key=_number_key(total + group))
        yield first
        start = stop


def _resolve_context(tokens: Tokens) -> list[Token]:
    """Read signs, units, months and regnal numbers, which only their neighbours tell from other things."""
    resolved: list[Token] = []
    for index, token in enumerate(tokens):
        before = resolved[-1] if resolved else None
        after = tokens[index + 1] if index + 1 < len(tokens) else None
        follows_number = before is not None and before.kind == "number"
        precedes_number = after is not None and after.kind == "number"
        if token.word == "one" and before and before.word in ("that", "this", "no", "which", "any") and token.is_joined:
            token = token._replace(key="one", kind="word")
        elif token.kind == "number" and token.key != "0" and _is_negative(token, resolved):
            gap = token.gap
            if resolved and not _SIGN.search(token.gap):
                gap = resolved.pop().gap  # The word "minus" or "negative" becomes part of the number.
            token = token._replace(key=f"-{token.key}", gap=gap.rstrip("-"))
        elif follows_number and token.is_joined and token.word in _units():
            token = token._replace(key=_units()[token.word], kind="unit")
        elif token.word in _months() and (follows_number or precedes_number or _is_month(token)):
            token = token._replace(key=_months()[token.word], kind="month")
        elif token.written in ("I", "V", "X") and before and before.is_capital and token.gap == " ":
            ends_name = after is None or not after.is_joined or after.word in ("of", "was", "is")
            if ends_name:
                token = token._replace(key=str(_roman(token.written)), kind="number")
        resolved.append(token)
    return resolved


def _is_month(token: Token) -> bool:
    return token.among("months") and (token.word != "may" or token.is_capital)


def _is_negative(token: Token, before: Tokens) -> bool:
    """Return whether the number has a minus sign, as opposed to a subtraction or the dash of a range, score or name."""
    if not before:
        return bool(_SIGN.search(token.gap))
    if before[-1].word in ("minus", "negative") and token.gap == " ":
        return len(before) < 2 or before[-2].kind != "number" or not before[-1].is_joined
    is_range = before[-1].kind == "number" and token.gap.strip() == "-"
    return token.gap != "-" and not is_range and bool(_SIGN.search(token.gap))
