"""Tables in every format and dialect: whole ones read back the same, and spoilt ones are read or refused."""

import codecs
import csv
import gzip
import io
import json
import re
import zipfile
from random import Random
from unittest.mock import patch

import polars as pl
import xlsxwriter

from fourfold.data.files import ReadOptions, limits, read_table
from fourfold.data.files.formats import GZIP
from fuzzing.damage import WORDS, refusal_allowed, spoil_bytes

NAMES = ["age", "Name", "é 語", "a.b", "^a.*$", "*", "line", "fields", "column", "cell", "len", 'a "b"', "a,b", "a;b"]
LETTERS = "ab é,;|\t\"'\n\\#=1."
ENCODINGS = ["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
OPTIONS = {
    "columns": [["a"], ["a", "b"], ["a", "b", "c"], [], ["*", "^a$"]],
    "separator": [",", ";", "tab", "spaces", "||", "é", "\0", "1", ".", "\\", *WORDS],
    "encoding": ["utf-16", "latin-1", "utf-7", "utf-8-sig", "shift_jis", "cp037", "unicode_escape", "idna", *WORDS],
    "decimal": [".", ","],
    "missing": [[], ["1"], ["true"], ["-"], WORDS[:9]],
    "sheet": ["1", "2", *WORDS],
}
CELLS = [
    lambda rng: rng.randrange(-50, 2_000),
    lambda rng: rng.choice([-1, 1]) * rng.randrange(2**53),
    lambda rng: rng.randrange(-9_999, 9_999) / 16 + 1 / 32,
    lambda rng: float(f"{rng.random():.12f}e{rng.randrange(-30, 30)}"),
    lambda rng: rng.random() < 0.5,
    lambda rng: rng.choice(["red", "green", "None", "dark blue"]),
    lambda rng: f"({''.join(rng.choices(LETTERS, k=rng.randrange(8)))})",
    lambda rng: f"0{rng.randrange(10_000)}",
    lambda rng: f"20{rng.randrange(10, 30)}-0{rng.randrange(1, 10)}-1{rng.randrange(10)}",
]


def table(rng):
    """Names and rows. The first column counts the rows, so that the header is not in doubt."""
    names = ["id", *rng.sample(NAMES, rng.randrange(1, 5))]
    makers, gaps = rng.choices(CELLS, k=len(names) - 1), rng.choice([0, 0, 0.2, 0.6])
    height, bulk = rng.choice([1, 2, 3, 5, 12, 40]), Random(rng.getrandbits(16))
    return names, [(n, *(None if bulk.random() < gaps else make(bulk) for make in makers)) for n in range(height)]


def _delimited(rng, names, rows):
    separator, text = rng.choice(",;\t|"), io.StringIO()
    if separator == ";" and rng.random() < 0.5:
        rows = [[str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows([names, *rows])
    start = rng.choice(["", "", "", f"sep={separator}\n", "Monthly export\n\n", "\n"])
    return _encoded(rng, start + text.getvalue())


def _json_lines(rng, names, rows):
    escaped, sparse = rng.random() < 0.5, rng.random() < 0.5
    objects = [
        {name: cell for name, cell in zip(names, row, strict=True) if cell is not None or not (sparse and at)}
        for at, row in enumerate(rows)
    ]
    return _encoded(rng, "".join(json.dumps(each, ensure_ascii=escaped) + "\n" for each in objects))


def _encoded(rng, text):
    text = (text if rng.random() < 0.8 else text[:-1]).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    data = text.encode(rng.choice(ENCODINGS))
    return gzip.compress(data, mtime=0) if rng.random() < 0.15 else data


def _excel(rng, names, rows):
    out, top, left = io.BytesIO(), rng.choice([0, 0, 3]), rng.choice([0, 0, 2])
    with xlsxwriter.Workbook(out, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([names, *rows]):
            sheet.write_row(top + at, left, row)
    return out.getvalue()


def _parquet(rng, names, rows):
    out, frame = io.BytesIO(), pl.DataFrame(rows, schema=names, orient="row", infer_schema_length=None)
    frame.write_parquet(out, compression=rng.choice(["uncompressed", "snappy", "zstd"]), row_group_size=10)
    return out.getvalue()


def _read(rng, folder, data, options):
    """With blocks and a spool so small that a few rows cross their edges."""
    (path := folder / "table").write_bytes(data)
    small = {"BLOCK": rng.choice([64, 256]), "HELD_CELLS": rng.choice([20, 10_000])}
    with patch.multiple(limits, **small if rng.random() < 0.3 else {"BLOCK": limits.BLOCK}):
        read = read_table(path, options)
        return read.frame.collect(), read.reading


def round_trips(rng, folder):
    names, rows = table(rng)
    write = rng.choice([_delimited, _delimited, _delimited, _json_lines, _excel, _parquet])
    frame, _ = _read(rng, folder, write(rng, names, rows), ReadOptions())
    assert frame.columns == names, f"{write.__name__} wrote {names}, and {frame.columns} was read"
    assert frame.height == len(rows), f"{write.__name__} wrote {len(rows)} rows, and {frame.height} were read"
    for wrote, read in zip(rows, frame.rows(), strict=True):
        assert wrote == read, f"{write.__name__} wrote {wrote}, and {read} was read"


def texts(rng, folder):
    write = rng.choice([_delimited, _delimited, _json_lines])
    data = write(rng, *table(rng))
    # Spoilt before it is packed too, or the checksum would stop nearly every change.
    inside = data.startswith(GZIP) and rng.random() < 0.5
    data = gzip.compress(spoil_bytes(rng, gzip.decompress(data))) if inside else spoil_bytes(rng, data)
    options = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.07}
    with refusal_allowed():
        frame, reading = _read(rng, folder, data, ReadOptions(**options))
        reading.model_dump_json()
        assert frame.height
        how = reading.how
        if how["encoding"] == "UTF-8" and "compression" not in how and (b'"' not in data or "header" not in how):
            header = how.get("header", "").startswith("line")
            counted = header + frame.height + sum(each.count for each in reading.left_out)
            lines = len(data.removesuffix(codecs.BOM_UTF8).splitlines())  # a last mark alone is no line
            assert counted == lines, f"{lines} lines, and {counted} are accounted for"


def workbooks(rng, folder):
    """Mostly spoilt inside the archive, whose checksums would otherwise stop nearly every change."""
    data = _excel(rng, *table(rng))
    if rng.random() < 0.15:
        data = spoil_bytes(rng, data)
    else:
        chosen, out = rng.choice(["sheet1.xml"] * 4 + ["Strings.xml", "workbook.xml", "styles.xml"]), io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as before, zipfile.ZipFile(out, "w") as after:
            for name in before.namelist():
                xml = before.read(name)
                after.writestr(name, _spoil_xml(rng, xml) if name.endswith(chosen) else xml)
        data = out.getvalue()
    with refusal_allowed():
        _read(rng, folder, data, ReadOptions())[1].model_dump_json()


def _spoil_xml(rng, xml):
    if rng.random() < 0.3:
        return spoil_bytes(rng, xml)
    values = rng.choice([rb'(?<==")[^":]*(?=")', rb'(?<==")[A-Z]*\d+(?=")|(?<=<v>)[^<]*'])
    value = rng.choice(list(re.finditer(values, xml)))
    odd = b"A1 A0 XFD1 A1048576 XFD1048576 ZZZZZ9 xfd999999 B9:A1 A1:XFD1048576 -1 0 99 4000000000 1e999 e d b s"
    return xml[: value.start()] + rng.choice([b"", *odd.split()]) + xml[value.end() :]


def parquets(rng, folder):
    data = bytearray(_parquet(rng, *table(rng)))
    # In place, since a shift spoils every offset at once.
    for _ in range(rng.choice([1, 1, 2, 4])):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
    with refusal_allowed():
        _read(rng, folder, bytes(data), ReadOptions())
