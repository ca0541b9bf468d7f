import random
import unicodedata

import pytest

from agent_runtime.core.decoding import decode, image_type
from tests.support.files import LOG, MIXED_LOG


@pytest.mark.parametrize("text", [LOG, LOG * 20, "결제가 안 됩니다", "error 42"], ids=len)
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_with_or_without_a_mark(text, mark, encoding):
    found = decode((mark + text).encode(encoding))

    assert (found.text, found.is_guess, found.misfit_lines) == (text, False, ())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["잔액부족", "잔액부족" * 99, "上海\n" * 99], ids=len)
def test_a_mark_decides(text, encoding):
    assert decode(text.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (LOG, "cp949"),
        ("오류", "cp949"),
        ("똠방각하 주문이 실패했습니다", "cp949"),
        ("Größe überschritten", "cp1252"),
        ("it’s done", "cp1252"),
        ("café", "cp1252"),
        ("id;Descrição;Situação\n1;Transação;Operação\n", "cp1252"),
        ("Artikel;Größe\n1;42\n", "cp1252"),
        ("id;błąd\n1;Łódź\n", "cp1250"),
        ("伝票番号,状態\n4711,エラー: 在庫不足\n", "cp932"),
        ("订单,状态\n4711,库存不足\n", "gbk"),
    ],
)
def test_legacy_encodings(text, encoding):
    assert decode(text.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Café Müller – “naïve” €5", "cp1252"),
        ("España", "cp1252"),
        ("홍길동", "cp949"),
        ("잔액부족", "utf-16-le"),
        ("잔액부족", "utf-16-be"),
    ],
)
def test_a_text_too_short_to_tell_is_never_misread_silently(text, encoding):
    found = decode(text.encode(encoding))

    assert found.text == text or found.is_guess or found.misfit_lines


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
@pytest.mark.parametrize("before", ["ok\n" * 100_000, "x=1," * 100_000], ids=["lines", "one line"])
def test_the_first_korean_may_come_late(encoding, before):
    assert decode((before + LOG).encode(encoding)).text == before + LOG


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
@pytest.mark.parametrize(
    "saved",
    [
        LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.replace("\n", "\r\r\n"),
        LOG.replace("ERROR", "\x1b[1;31mERROR\x1b(B\x1b[m"),
        "\0" * 4096 + LOG,
        "\0" * 4099 + LOG,
        LOG + "\0" * 4099,
    ],
    ids=["crlf", "cr", "crcrlf", "colour", "truncated", "truncated oddly", "preallocated"],
)
def test_a_log_reads_the_same_however_it_was_saved(saved, encoding):
    found = decode(saved.encode(encoding))

    assert (found.text, found.misfit_lines) == (LOG, ())


@pytest.mark.parametrize(
    ("saved", "text"),
    [
        (unicodedata.normalize("NFD", LOG), LOG),
        ("\x1b[31mERROR\x1b[0m\n", "ERROR\n"),
        ("8=FIX.4.2\x019=65\x0135=A\x01\n", "8=FIX.4.2\x019=65\x0135=A\x01\n"),
        ("", ""),
    ],
)
def test_control_characters_and_decomposed_letters(saved, text):
    assert decode(saved.encode()).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
def test_a_letter_cut_in_half_spoils_only_itself(encoding):
    log, half = LOG.encode(encoding), "끝".encode(encoding)[:-1]
    at_the_end, within = decode(log + half), decode(log * 20 + half + b"\n" + log * 20)

    assert (at_the_end.text, at_the_end.misfit_lines) == (LOG + "\ufffd", (4,))
    at_the_start = decode(half[-1:] + b"\n" + log * 20)
    assert at_the_start.text == "\ufffd\n" + LOG * 20 or (encoding, at_the_start.is_guess) == (
        "cp949",
        True,
    )
    assert (within.text, within.misfit_lines) == (LOG * 20 + "\ufffd\n" + LOG * 20, (61,))


@pytest.mark.parametrize(
    ("data", "start", "line"),
    [
        (MIXED_LOG, "정상 처리되었습니다\n" * 20, 21),
        (b"job ok\r\n" * 60 + "ERROR 잔액\r\n".encode("utf-16-le"), "job ok\n" * 60 + "ERROR", 61),
        (LOG.encode("cp949") * 20 + "정상입니다\n".encode(), LOG * 20, 61),
    ],
    ids=["utf-8, cp949", "ascii, utf-16", "cp949, utf-8"],
)
def test_mixed_encodings_keep_the_larger_part_and_name_the_other(data, start, line):
    found = decode(data)

    assert found.text.startswith(start)
    assert found.misfit_lines[0] == line


@pytest.mark.parametrize(
    "data", [random.Random(1).randbytes(4096), bytes(range(32)) * 20, bytes(64)], ids=len
)
def test_binary_data_is_no_text(data):
    assert decode(data) is None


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
    assert image_type(start + b"\0" * 9) == f"image/{kind}"
