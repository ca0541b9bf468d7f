"""Each kind of upload becomes the text that its sender sees, or is refused with a cause."""

import datetime as dt
import gzip
import random
import subprocess
import sys
import zlib

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent_runtime.attachments import reader
from agent_runtime.attachments.formats.files import read_file
from agent_runtime.attachments.formats.reading import MAX_UNPACKED_BYTES, Gap, Unreadable
from tests.support import files
from tests.support.files import LOG, OLE, docx, edited, mhtml, paragraph, pdf, xls, xlsx, zipped

SHEET = "xl/worksheets/sheet1.xml"
TABLE = "<table><tr><td>전표 번호<td align=right>1.234,50-<tr><td>홍길동<td>{}</table>"


def text_of(data, name="file"):
    return read_file(name, data).text


def row_of(workbook):
    return text_of(workbook).removeprefix("# Sheet: 주문\n").removesuffix("\n")


@pytest.mark.parametrize("workbook", [xlsx, xls])
@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (9001011234567, r"000000\-0000000", "900101-1234567"),
        (101013234567, "000000-0000000", "010101-3234567"),
        (1012345678, r"[<=999999]####\-####;\(0##\)\ ####\-####", "(010) 1234-5678"),
        (9001011234567, "General", "9001011234567"),
        (0.1 + 0.2, "General", "0.3"),
        (42, "00000", "00042"),
        (0.075, "0.0%", "7.5%"),
        (-1234.5, r'_-"₩"* #,##0_-;\-"₩"* #,##0_-', '"-₩1,235"'),
        (46391, 'yyyy"년" m"월" d"일" aaa', "2027년 1월 4일 Mon"),
        (46391.51234, "yyyy-mm-dd hh:mm:ss.000", "2027-01-04 12:17:46.176"),
        (1.5, "[h]:mm", "36:00"),
    ],
)
def test_a_cell_is_as_displayed(workbook, value, code, shown):
    assert row_of(workbook((value, code))) == shown


@pytest.mark.parametrize("built_in", [b"14", b"31"])
def test_a_date_in_the_readers_own_format_is_iso(built_in):
    book = xlsx((dt.date(2027, 1, 4), "mm-dd-yy"), (True, "General"), ("가, 나", "0.00"))
    book = edited(book, "xl/styles.xml", b'numFmtId="14"', b'numFmtId="%s"' % built_in)

    assert row_of(book) == '2027-01-04,TRUE,"가, 나"'


def test_a_formula_is_its_value_or_else_itself():
    book = xlsx(("=1+1", "0.0"), ("=2+2", "0"), ("=T(0)", "General"), ("=A1*B1", "General"))
    book = edited(book, SHEET, b"<f>1+1</f><v></v>", b"<f>1+1</f><v>2</v>")
    book = edited(book, SHEET, b'<c r="C1">', b'<c r="C1" t="str">')

    assert row_of(book) == "2.0,=2+2,,=A1*B1"


def test_a_pdf_names_its_pages_without_text():
    reading = read_file("a.pdf", pdf("Refund failed", "", "ID 900101-1234567"))

    assert reading.text == "# Page 1\nRefund failed\n\n# Page 2\n\n\n# Page 3\nID 900101-1234567\n"
    assert reading.gaps == [Gap("pages_without_text", "a.pdf", "2")]


def test_a_word_document_keeps_numbers_whole_rows_on_a_line_and_indents():
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("홍길동", "010\u20111234"))
    body = paragraph("번호 9001", "01-1234567") + paragraph("  retries: &lt;3")
    lines = text_of(docx(f"{body}<w:tbl><w:tr>{cells}</w:tr></w:tbl>")).split("\n")

    assert list(filter(None, lines)) == ["번호 900101-1234567", "  retries: <3", "홍길동\t010-1234"]


@pytest.mark.parametrize("number", ["900101&#x2d;1234567", "9001<span>01-</span>1234567"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
@pytest.mark.parametrize("saved", [mhtml, str.encode])
def test_a_web_page_named_xls_is_its_table(saved, encoding, number):
    page = "<html><style>td {color: red}</style>" + TABLE.format(number)

    assert text_of(saved(page, encoding), "export.XLS") == (
        "전표 번호\t1.234,50-\n홍길동\t900101-1234567\n"
    )


def test_other_text_stays_as_written():
    tabs = "전표\t금액\n1\t1.234,50-\n"
    soap = "Content-Type: multipart/related; boundary=b\n\n--b\n\n<Envelope/>\n--b--\n"

    assert text_of(TABLE.encode(), "page.html") == TABLE
    assert text_of(tabs.encode("utf-16"), "export.xls") == tabs
    assert text_of(soap.encode()) == soap


def test_a_zip_gives_each_file_in_its_own_encoding_and_names_what_it_leaves_out():
    entries = {
        "logs/": "",
        "logs/a.log": LOG.encode("cp949"),
        "logs/a.log.1.gz": gzip.compress(LOG.encode("utf-16")),
        "logs/core": bytes(range(32)) * 20,
        "__MACOSX/logs/._a.log": b"\0\5\x16\7",
        "old.zip": zipped({"b.log": files.MIXED_LOG, "c.pdf": pdf("Refund failed")}),
    }
    reading = read_file("z.zip", zipped(entries))

    assert reading.text.startswith(
        f"# File: logs/a.log\n{LOG}\n# File: logs/a.log.1.gz\n{LOG}\n# File: logs/core\n(Left out:"
    )
    assert reading.text.endswith("# File: c.pdf\n# Page 1\nRefund failed\n")
    assert [(gap.code, gap.file) for gap in reading.gaps] == [
        ("member_left_out", "z.zip/logs/core"),
        ("misfit_bytes", "z.zip/old.zip/b.log"),
    ]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("완료.log", "cp949"),
        ("홍길동/결제 오류.txt", "cp949"),
        ("결제 오류.txt", "utf-8"),
        ("障害/エラー一覧表.log", "cp932"),
        ("Größe der Datei.log", "cp850"),
    ],
)
def test_a_members_name_is_as_its_sender_sees_it(name, encoding):
    assert text_of(files.zipped_by_windows(name, "ok\n", encoding)) == f"# File: {name}\nok\n"


def test_warnings_are_bounded():
    entries = {f"{number}.png": b"\x89PNG\r\n\x1a\n" for number in range(25)} | {"a.log": "ok"}

    assert read_file("z", zipped(entries)).gaps[20:] == [Gap("more_warnings", "z", "5")]


def with_password(archive):
    flags = archive.index(b"PK\x01\x02") + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


def nested(depth):
    return gzip.compress(nested(depth - 1)) if depth else b"ok"


def office(stream):
    return OLE + f"{stream}\0".encode("utf-16-le")


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>"
HALF = b"a" * (MAX_UNPACKED_BYTES // 2 + 1)
REFUSED = {
    "PDF is damaged": lambda: b"%PDF-1.7\nplain enough",
    "such as a scan": lambda: pdf("", ""),
    "encrypted PDF": lambda: pdf("Refund failed", trailer=LOCK),
    r"Hangul \(.hwp\)": lambda: office("\x05HwpSummaryInformation"),
    r"Hangul \(.hwpx\)": lambda: zipped({"Contents/content.hpf": "<a/>"}),
    "old Word": lambda: office("WordDocument"),
    "office file with a password": lambda: office("EncryptedPackage"),
    "PowerPoint": lambda: zipped({"ppt/presentation.xml": "<a/>"}),
    "HEIC": lambda: b"\0\0\0\x18ftypheic",
    "binary": lambda: random.Random(1).randbytes(4096),
    "'a.log': it has a password": lambda: with_password(zipped({"a.log": LOG})),
    "no file that can be read": lambda: zipped({}),
    "office file is damaged": lambda: edited(xlsx((1, "0")), SHEET, b"</row>", b""),
    "cut short": lambda: gzip.compress(LOG.encode())[:-12],
    "nested too deeply": lambda: nested(5),
    "unpacks to more": lambda: gzip.compress(HALF * 2, 1),
    "32 MiB": lambda: zipped({"a.log": HALF, "b.log": HALF}),
    "more than 32 MiB": lambda: zipped({"a.gz": gzip.compress(HALF, 1), "b.log": HALF}),
    "1,000 files": lambda: zipped({str(number): "" for number in range(1001)}),
    "1,000,000 cells": lambda: edited(
        xlsx((1, "0")), SHEET, b"</row>", b"</row>" + b'<row><c r="XFD2"><v>1</v></c></row>' * 62
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_cause(cause):
    with pytest.raises(Unreadable, match=cause):
        read_file("증거", REFUSED[cause]())


def endless_pdf():
    """Its one page unpacks to 2 GiB."""
    packer = zlib.compressobj(wbits=-15)
    block = packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)
    stream = b"\x78\x9c" + block * 2048
    head, _, rest = pdf("x").partition(b"<</Length")
    header = b"<</Filter/FlateDecode/Length %d>>stream\n" % len(stream)
    return head + header + stream + rest[rest.index(b"\nendstream") :]


async def test_a_file_that_fills_memory_costs_only_itself():
    with pytest.raises(Unreadable, match="1,024 MiB of memory"):
        await reader.read("a.pdf", endless_pdf())
    assert (await reader.read("a.xls", xls((42, "000")))).text == "# Sheet: 주문\n042\n"


async def test_a_reader_that_takes_too_long_is_ended(monkeypatch):
    monkeypatch.setattr(reader, "SECONDS", 0)

    with pytest.raises(Unreadable, match="more than 0 seconds"):
        await reader.read("a.log", b"ok")


WHOLE = [xls((1, "0")), pdf("a"), docx(paragraph("a")), mhtml(TABLE), zipped({"a": LOG})]


@seed(4)
@settings(deadline=None, database=None)
@given(st.sampled_from([b"", b"\xff\xfe", b"\x1f\x8b", *WHOLE]), st.integers(0, 2000), st.binary())
def test_any_bytes_give_storable_text_or_a_refusal(whole, place, noise):
    try:
        text = text_of(whole[:place] + noise + whole[place + len(noise) :])
    except Unreadable:
        return
    assert not {0, 13} & set(text.encode())


def test_the_runtime_loads_no_parser_to_read_its_config_or_an_upload(tmp_path):
    (config := tmp_path / "simdeong.toml").write_text("# 설정\n", "utf-8")
    script = (
        "import asyncio, pathlib, sys\n"
        "from agent_runtime.attachments import intake\n"
        "from agent_runtime.core.config import load_config\n"
        "load_config(pathlib.Path(sys.argv[1]))\n"
        "asyncio.run(intake.reader.read('a.log', b'ok'))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, config], text=True).split()

    assert not {"chardet", "lxml", "mammoth", "openpyxl", "pypdfium2", "xlrd"} & set(loaded)
