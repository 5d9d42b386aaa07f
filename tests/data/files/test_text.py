"""Separators, encodings, quotes and the lines around a table."""

import gzip
import hashlib

import pytest

CLEAN = "name,age,score\nZoë,31,0.5\nBob,45,1234.25\nJosé,28,-3.0\n"
PEOPLE = {"name": ["Zoë", "Bob", "José"], "age": [31, 45, 28], "score": [0.5, 1234.25, -3.0]}
HEADER, BODY = CLEAN.split("\n", 1)
COPIES = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "comma and space": CLEAN.replace(",", ", "),
    "runs of spaces": CLEAN.replace(",", "   ").replace("Bob", "  Bob"),
    "declared separator": "sep=^\n" + CLEAN.replace(",", "^"),
    "quoted and padded": '"name", "age" , "score"\n' + BODY.replace("Bob", ' "Bob" '),
    "quoted with spaces": CLEAN.replace(",", " ").replace("Bob", '"Bob"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode("utf-8-sig")),
    "european excel": "name;age;score\r\nZoë;31;0,5\r\nBob;45;1.234,25\r\nJosé;28;-3\r\n".encode("cp1252"),
    "title": "Applicants, by age\n\n" + CLEAN,
    "padded title": "Applicants,,\n,,\n" + CLEAN,
    "export details": "Exported:,2024-01-31\nBy,Ann\n\n" + CLEAN,
    "comments": "# made by a, b, c and d\n# version 2\n" + CLEAN,
    "group names": ",Results,\n" + CLEAN,
    "blank rows": f"\n{HEADER}\n,,\n  \n{BODY},,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in header": HEADER + ",\n" + BODY,
    "repeated header": CLEAN.replace("Bob", f"{HEADER}\nBob"),
    "joined with its mark": CLEAN.replace("Bob", f"\ufeff{HEADER}\nBob"),
    "header again in capitals": CLEAN.replace("Bob", f"{HEADER.upper()}\nBob"),
    "dashes for units": f"{HEADER}\n,-,-\n{BODY}",
    "database shell": f"{HEADER}\n-----+-----+-----\n{BODY}(3 rows)\n".replace(",", " | "),
    "markdown": "".join(f"|{line}|\n" for line in f"{HEADER}\n:--,--:,--:\n{BODY}".replace(",", "|").split()),
    "totals": CLEAN + "Total,104,1231.75\n",
    "footer": CLEAN + "\nPrepared for the board,,\nConfidential\n",
    "row count": CLEAN + "(3 rows)\n",
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("copy", COPIES)
def test_copies_give_the_same_frame(cells, copy):
    assert cells(COPIES[copy]) == PEOPLE


def test_reading_states_the_choices(read):
    reading = read(COPIES["european excel"]).reading
    assert reading.name == "people.csv"
    assert reading.sha256 == hashlib.sha256(COPIES["european excel"]).hexdigest()
    assert reading.how == {
        "format": "CSV",
        "encoding": "Windows-1252",
        "separator": "semicolon",
        "decimal": "comma",
        "header": "line 1",
    }


def test_every_line_left_out_is_listed_and_none_is_quoted(read):
    text = f'Secret title\n\n{HEADER}\n"Ann\nLee",1,2\n{HEADER}\n{BODY}Source: secret\n'
    reading = read(text).reading
    assert {(item.reason, item.count, item.where) for item in reading.left_out} == {
        ("title or comment above the table", 1, "line 1"),
        ("blank", 1, "line 2"),
        ("repeats the header", 1, "line 6"),
        ("footer or totals below the table", 1, "line 10"),
    }
    assert "secret" not in reading.model_dump_json().lower()


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Новосибирск", "Екатеринбург", "женщина", "мужчина"]),
        ("cp1250", ["Wrocław", "Białystok", "mężczyzna", "Elbląg", "Częstochowa"]),
        ("cp932", ["東京都", "おおさか", "ほっかいどう", "女性です", "男性です"]),
        ("cp1252", ["Größe", "São Paulo", "l’été", "5 €", "Ñuñoa"]),
    ],
)
def test_code_pages(cells, encoding, words):
    text = "word,n\n" + "".join(f"{word},1\n" for word in words)
    assert cells(text.encode(encoding))["word"] == words
    assert cells(text.encode(encoding), encoding=encoding)["word"] == words


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["España", "niño", "sí"]),
        ("cp1252", ["Søren", "Århus", "Næstved"]),
        ("cp1252", ["£100", "£250"]),
        ("cp1252", ["Hyvä", "Jyväskylä", "ääni"]),
        ("cp1251", ["Москва", "женщина", "мужчина"]),
        ("utf-8", ["é 語", "★☆→", "£100"]),
        ("utf-16", ["😀😀", "東京都"]),
        ("utf-16-be", ["😀😀", "東京都"]),
    ],
)
def test_a_few_accents_in_a_long_and_wide_table(cells, encoding, words):
    text = "id;word;remark\n" + "".join(f"{n};{word};{'plain text ' * 20}\n" for n, word in enumerate(words * 500))
    assert cells(text.encode(encoding))["word"] == words * 500


def test_an_accent_far_into_the_file_decides_the_encoding(cells):
    assert cells(b"a,b\n" + b"x,1\n" * 300_000 + b"caf\xe9,2\n")["a"][-1] == "café"


def test_damaged_utf8_is_not_read_as_a_code_page(refusal):
    assert "line 5" in refusal(CLEAN.encode() + b"X\xff,1,2\n")


def test_utf16_that_lost_a_byte_is_not_read_as_other_letters(refusal):
    whole = CLEAN.encode("utf-16")
    assert "damaged text" in refusal(whole[:45] + whole[46:] + b"\0")


def test_utf16_that_was_cut_short_is_refused_with_advice_that_finds_the_line(refusal):
    cut = CLEAN.encode("utf-16")[:-3]
    assert "--encoding" in refusal(cut)
    assert "line 4" in refusal(cut, encoding="utf-16")


@pytest.mark.parametrize(("flag", "mark"), [("spaces", "  "), ("::", "::"), ("tab", "\t")])
def test_a_quoted_cell_keeps_any_separator(cells, flag, mark):
    text = f'text{mark}n\n"a{mark}b\nc d"{mark}1\n5"{mark}2\n'
    assert cells(text, separator=flag) == {"text": [f"a{mark}b\nc d", '5"'], "n": [1, 2]}


def test_quotes(cells):
    text = 'text,n\n"a, ""b""\nc",1\n5" disk,2\n"No" she said,3\n"",4\n'
    assert cells(text) == {"text": ['a, "b"\nc', '5" disk', '"No" she said', None], "n": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("full name\nAnn Lee\nBo Chan\n", {"full name": ["Ann Lee", "Bo Chan"]}),
        ("name\n\nAnn\nBo\n", {"name": ["Ann", "Bo"]}),
        ("text\nfine\ngood, not great\nbad\n", {"text": ["fine", "good, not great", "bad"]}),
        ("text\nwell, fine\ngood, not great\nbad, sad\nok\n", None),
        ("score\n0,5\n0,25\n", {"score": [0.5, 0.25]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}),
        ("tags,n\na;b;c,1\nd;e;f,2\n", {"tags": ["a;b;c", "d;e;f"], "n": [1, 2]}),
        ("a,b\nx^2,1\n", {"a": ["x^2"], "b": [1]}),
        ("*,^a.*$,line\nx,2,3\n", {"*": ["x"], "^a.*$": [2], "line": [3]}),
        (",a\n0,x\n1,y\n", {"column_1": [0, 1], "a": ["x", "y"]}),
        ("#,a\n1,x\n2,y\n", {"#": [1, 2], "a": ["x", "y"]}),
        ("land,2019,2020\nA,1,5\nB,2,7\n", {"land": ["A", "B"], "2019": [1, 2], "2020": [5, 7]}),
        ("0,1\n0.5,0.25\n1.5,2.5\n", {"0": [0.5, 1.5], "1": [0.25, 2.5]}),
        ("0,1\n1,1\n0,0\n", {"column_1": [0, 1, 0], "column_2": [1, 1, 0]}),
        ("a,b,c\nx,1,2\nAnn Lee,,\n", {"a": ["x", "Ann Lee"], "b": [1, None], "c": [2, None]}),
        (
            "x,,\ny,1,2\nz,3,4\n",
            {"column_1": ["x", "y", "z"], "column_2": [None, 1, 3], "column_3": [None, 2, 4]},
        ),
        ("a,b,c\nx,1,2\ny,3,4\n\nx,,\n", {"a": ["x", "y", "x"], "b": [1, 3, None], "c": [2, 4, None]}),
        ("Male,Hired\nmale,hired\nfemale,not\n", {"Male": ["male", "female"], "Hired": ["hired", "not"]}),
        ("0,1\n0.5,0.25\n0,1\n", {"0": [0.5, 0], "1": [0.25, 1]}),
        ("kind,n\nTotal,1\nPart,2\nTotal,3\n", {"kind": ["Total", "Part", "Total"], "n": [1, 2, 3]}),
    ],
)
def test_tables_that_resemble_something_else(cells, refusal, text, expected):
    assert "line" in refusal(text) if expected is None else cells(text) == expected


def test_a_short_table_is_not_the_title_of_its_summary(cells):
    assert cells("sex,hired\nF,1\nM,0\nF,1\nM,0\n\nmeasure,value\nmean,0.5\n")["sex"][:4] == ["F", "M", "F", "M"]


def test_repeated_names_are_renamed_without_taking_another(read):
    table = read("a,a,a_2, a \n1,2,3,4\n")
    assert table.frame.collect().to_dicts() == [{"a": 1, "a_3": 2, "a_2": 3, "a_4": 4}]
    assert 'column 2 was renamed "a_3"' in table.reading.notes[0]


def test_no_header(read):
    table = read(BODY)
    assert table.headerless
    assert table.frame.collect().rows()[0] == ("Zoë", 31, 0.5)
    assert "--columns" in table.reading.notes[0]


def test_columns_name_a_file_without_a_header(read):
    table = read(BODY, columns=list(PEOPLE))
    assert table.frame.collect().to_dict(as_series=False) == PEOPLE
    assert not table.headerless


@pytest.mark.parametrize("text", [CLEAN, "sex,town,hired\n" + "F,Rome,yes\nM,Oslo,no\n" * 3])
def test_columns_replace_a_header(read, text):
    table = read(text, columns=["x", "y", "z"])
    assert table.frame.collect().height == text.count("\n") - 1
    assert table.reading.left_out[0].reason == "header, replaced by --columns"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (CLEAN + "Al,1\nCy,2,3\n", {}, 'line 5 of "people.csv" has 2 fields'),
        (CLEAN + "Al,1,2,3\n", {}, 'line 5 of "people.csv" has 4 fields'),
        (CLEAN + "Al,1,2,,,x\n", {}, 'line 5 of "people.csv" has 6 fields'),
        (CLEAN + "Al,1,2" + "," * 200 + "x\n", {}, 'line 5 of "people.csv" has 203 fields'),
        ('id,"name\n1,a\n2,b\n', {}, 'line 1 of "people.csv" has a quote that is not closed'),
        (CLEAN + "Al,1", {}, "line 5"),
        (CLEAN + "Al", {}, "line 5"),
        ("a,b,c\n1,2\n3,4\n5,6\n", {}, "line 2"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", {}, "line 2"),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", {}, "line 2"),
        ("1,2\n3,4,5\n6,7,8\n", {}, "line"),
        ('a,b\n"x\ny",1\n2\nz,3\n', {}, "line 4"),
        (CLEAN + '"Al,1,2\nCy,2,3\n', {}, 'line 5 of "people.csv" has a quote that is not closed'),
        ('a,b\n"x\n\ny",1\n2\nz,3\n', {}, "line 5"),
        ("a,b\n1,2\n\n3\n\n4,5\n", {}, "line 4"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', {}, "line 2"),
        (f"{HEADER}\n,years,points\n{BODY}", {}, "units or a second header"),
        (f"{CLEAN}name,score,age\nAl,0.5,31\n", {}, 'line 5 of "people.csv" repeats the header in another order'),
        (BODY, {"columns": ["a", "b"]}, "--columns gives 2 names"),
        (BODY, {"columns": ["a", "b", "a"]}, "more than once"),
        (CLEAN, {"separator": '"'}, "--separator"),
        (CLEAN, {"encoding": "klingon"}, "--encoding"),
        (CLEAN, {"encoding": "ascii"}, "line 2"),
        (CLEAN, {"decimal": ";"}, "--decimal"),
    ],
)
def test_faults_are_named(refusal, text, options, words):
    assert words in refusal(text, **options)


@pytest.mark.parametrize(("flag", "mark"), [("tab", "\t"), ("\\t", "\t"), ("::", "::"), (", ", ", "), ("§", "§")])
def test_given_separators(cells, flag, mark):
    assert cells(CLEAN.replace(",", mark), separator=flag) == PEOPLE
