"""What is written is read back, and no bytes raise anything but a plain InputError."""

import csv
import io

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fourfold.data.files import limits
from fourfold.errors import InputError

quick = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ROW = st.tuples(
    st.integers(-(2**63), 2**63 - 1),
    st.text(' ,;\t|"\nabé語1', max_size=8).map(lambda text: f"<{text}>"),
    st.none() | st.floats(allow_nan=False),
    st.booleans(),
)
PIECES = [
    b",",
    b";",
    b"\t",
    b" ",
    b'"',
    b"\n",
    b"\n",
    b"\r",
    b"1",
    b"0",
    b".",
    b"a",
    b"NA",
    b"#",
    b"\xe9",
    b"\0",
]
STARTS = [b"", b"", b"a,b\n", b"sep=;\n", b'{"a":', b"\xff\xfe", b"\x1f\x8b", b"PAR1\x15", b"PK\x03\x04"]


@quick
@given(
    rows=st.lists(ROW, min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([40, 1 << 20]),
)
def test_round_trip(read, monkeypatch, rows, separator, encoding, ending, quoting, block):
    monkeypatch.setattr(limits, "BLOCK", block)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([("id", "text", "score", "ok"), *rows])
    assert read(text.getvalue().encode(encoding), decimal=".").frame.collect().rows() == rows


@quick
@given(st.sampled_from(STARTS), st.binary() | st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join))
def test_junk_is_read_or_refused(read, start, junk):
    try:
        table = read(start + junk)
    except InputError as error:
        assert "\n" not in str(error)
        assert "cannot be read (" not in str(error)  # the last resort, which would hide a fault of ours
    else:
        assert table.frame.collect().height
