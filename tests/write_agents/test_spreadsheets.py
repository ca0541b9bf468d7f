import csv
import io

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from write_agents.spreadsheets import for_excel


def delivered(text):
    return for_excel(text).decode().removeprefix("\ufeff")


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("=1+1", "'=1+1"),
        ("+82-10-1234", "'+82-10-1234"),
        ("-2+3", "'-2+3"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("＝1+1", "'＝1+1"),
        (" =1+1", "' =1+1"),
        ("\ufeff=1+1", "'=1+1"),
        ('"=T(""a,b"")"', '"\'=T(""a,b"")"'),
        ("a;=1+1", "a;'=1+1"),
        ("a;-cmd|x!A1", "a;'-cmd|x!A1"),
        ('"a\n+SUM(A1)"', '"a\n\'+SUM(A1)"'),
    ],
)
def test_a_formula_becomes_text(written, kept):
    assert delivered(f"a,b\r\n{written},{written}\r\n") == f"a,b\r\n{kept},{kept}\r\n"


@pytest.mark.parametrize(
    "cell",
    ["-5", "+0.5", "-.5", "-1e-3", "-12.5%", '"-1,234.50"', "-₩500", "-", "a=b", '"a\n- b, -c"'],
)
def test_numbers_and_other_text_stay_as_written(cell):
    assert for_excel(text := f"이름,b\n{cell},{cell}") == b"\xef\xbb\xbf" + text.encode()


def test_other_delimiters():
    assert delivered("a;b\n-1,5;=1\nx,=2;y\n") == "a;b\n-1,5;'=1\nx,'=2;y\n"
    assert delivered("sep=|\na|=1\n") == "sep=|\na|'=1\n"


@seed(15)
@settings(deadline=None, database=None, max_examples=150)
@given(st.lists(st.lists(st.text('=-1a(,;"\n\t '), min_size=1), min_size=1), st.sampled_from(",;"))
def test_no_reader_finds_a_formula_and_a_revision_adds_nothing(rows, delimiter):
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows([["a", "b"], *rows])
    text = delivered(out.getvalue())

    assert (text.replace("'", ""), delivered(text)) == (out.getvalue(), text)
    for theirs in ",;\t":
        cells = [
            c for row in csv.reader(io.StringIO(text, newline=""), delimiter=theirs) for c in row
        ]
        assert not [cell for cell in cells if cell.startswith(("=1", "=a", "-a("))]
