import datetime as dt
import gzip
import io
import random
import unicodedata
import zipfile

import openpyxl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_runtime.core.decoding import MAX_UNPACKED_BYTES, Image, Text, read_upload
from agent_runtime.core.errors import Invalid

LOG = "2027-01-04 09:00:01 ERROR 결제 승인 실패\n\n2027-01-04 09:00:02 INFO 재시도 3회\n"


def zipped(entries):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return out.getvalue()


@pytest.mark.parametrize("text", [LOG, "결제가 안 됩니다", "잔액부족", "error 42"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_with_or_without_a_mark(text, mark, encoding):
    assert read_upload("a", (mark + text).encode(encoding), None) == Text(text, encoding)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LOG, "cp949"),
        ("오류", "cp949"),
        ("똠방각하 주문이 실패했습니다", "cp949"),
        ("Café Müller – “naïve” €5", "cp1252"),
        ("Größe überschritten", "cp1252"),
        ("it’s done", "cp1252"),
        ("café", "cp1252"),
    ],
)
def test_legacy_encodings_whatever_the_type_claims(text, encoding):
    assert read_upload("a.png", text.encode(encoding), "image/png") == Text(text, encoding)


@pytest.mark.parametrize(
    "data",
    [
        LOG.replace("\n", "\r\n").encode(),
        LOG.replace("\n", "\r").encode(),
        LOG.replace("\n", "\r\r\n").encode(),
        LOG.replace("ERROR", "\x1b[1;31mERROR\x1b(B\x1b[m").encode(),
        unicodedata.normalize("NFD", LOG).encode(),
        gzip.compress(LOG.encode("cp949"), mtime=0),
        b"\0" * 4096 + LOG.encode(),
    ],
    ids=["crlf", "cr", "crcrlf", "colour", "nfd", "gzip", "truncated"],
)
def test_a_log_reads_the_same_however_it_was_saved(data):
    assert read_upload("app.log", data, None).text == LOG


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
def test_a_letter_cut_in_half_spoils_only_itself(encoding):
    data = (LOG + "끝").encode(encoding)[:-1]
    assert read_upload("a", data, None) == Text(LOG + "\ufffd", encoding)


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n", "png"),
        (b"\xff\xd8\xff\xe0", "jpeg"),
        (b"GIF89a", "gif"),
        (b"RIFF\n\0\0\0WEBP", "webp"),
    ],
)
def test_images(start, kind):
    assert read_upload("message.txt", start + b"\0" * 9, "text/plain") == Image(f"image/{kind}")


def test_each_sheet_becomes_csv_with_values_as_they_were_shown():
    book = openpyxl.Workbook()
    book.active.title = "주문"
    book.active.append(["날짜", "메모", "비율", "번호"])
    book.active.append([dt.date(2027, 1, 4), "가, 나", 0.07, 42])
    book.active["C2"].number_format = "0%"
    book.active["D2"].number_format = "00000"
    book.create_sheet("합계").append([0.1 + 0.2, True])
    book.save(out := io.BytesIO())
    assert read_upload("export", out.getvalue(), None).text == (
        '# Sheet: 주문\n날짜,메모,비율,번호\n2027-01-04,"가, 나",7%,00042\n'
        "\n# Sheet: 합계\n0.3,TRUE\n"
    )


REFUSED = {
    "PDF": lambda: b"%PDF-1.7\nplain enough",
    r"\.xls,": lambda: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "HEIC": lambda: b"\0\0\0\x18ftypheic",
    "binary": lambda: random.Random(1).randbytes(4096),
    "zip archive": lambda: zipped({"a.log": LOG}),
    "spreadsheet or archive is damaged": lambda: zipped({"xl/workbook.xml": "<"}),
    "cut short": lambda: gzip.compress(LOG.encode())[:-12],
    "unpacks to more": lambda: gzip.compress(b"a" * (MAX_UNPACKED_BYTES + 1), 1),
    "32 MiB": lambda: zipped({"xl/workbook.xml": b" " * (MAX_UNPACKED_BYTES + 1)}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(cause):
    with pytest.raises(Invalid, match=f"증거.*{cause}"):
        read_upload("증거", REFUSED[cause](), None)


@seed(4)
@settings(deadline=None, database=None)
@given(st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04"]), st.binary())
def test_any_bytes_give_storable_text_or_a_refusal(start, rest):
    try:
        found = read_upload("a", start + rest, None)
    except Invalid:
        return
    assert isinstance(found, Image) or not {0, 13} & set(found.text.encode())
