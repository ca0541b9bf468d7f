"""Small files of each kind that people upload."""

import io
import quopri
import struct
import zipfile

import openpyxl

LOG = "2027-01-04 09:00:01 ERROR 결제 승인 실패\n\n2027-01-04 09:00:02 INFO 재시도 3회\n"
MIXED_LOG = ("정상 처리되었습니다\n" * 20).encode() + "오류: 잔액 부족\n".encode("cp949")
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"


def zipped(entries):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return out.getvalue()


def zipped_by_windows(name, content, encoding):
    """The name is in a code page, and has no flag that says so."""
    raw = name.encode(encoding)
    return zipped({"?" * len(raw): content}).replace(b"?" * len(raw), raw)


def xlsx(*cells):
    """One row. Each cell is a value and its format."""
    book = openpyxl.Workbook()
    book.active.title = "주문"
    for column, (value, code) in enumerate(cells, 1):
        book.active.cell(1, column, value).number_format = code
    book.save(out := io.BytesIO())
    return out.getvalue()


def edited(package, path, old, new):
    with zipfile.ZipFile(io.BytesIO(package)) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    assert old in entries[path]
    return zipped(entries | {path: entries[path].replace(old, new)})


def xls(*cells):
    """As `xlsx`, for numbers: BIFF8 records in a compound file of 512-byte sectors."""

    def record(kind, body=b""):
        return struct.pack("<HH", kind, len(body)) + body

    def begin(kind):
        return record(0x809, struct.pack("<4H2I", 0x600, kind, 0, 1997, 0, 6))

    head, sheet = begin(5), begin(16)
    for at, (_, code) in enumerate(cells):
        head += record(0x41E, struct.pack("<HHB", 164 + at, len(code), 1) + code.encode("utf-16le"))
    for at, (value, _) in enumerate(cells):
        head += record(0xE0, struct.pack("<3H14x", 0, 164 + at, 0xFFF4))
        sheet += record(0x203, struct.pack("<3Hd", 0, at, at, value))
    head += record(
        0x85, struct.pack("<I4B", len(head) + 20, 0, 0, 2, 1) + "주문".encode("utf-16le")
    )
    stream = (head + record(0xA) + sheet + record(0xA)).ljust(4096, b"\0")

    def entry(name, kind, child, first, size):
        named = struct.pack("<64sHBB", name.encode("utf-16le"), 2 * len(name) + 2, kind, 1)
        return named + struct.pack("<3i36xiQ", -1, -1, child, first, size)

    header = struct.pack("<16x5H10x8i", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0)
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    start = (OLE + header + bytes(4)).ljust(512, b"\xff") + chains.ljust(512, b"\xff")
    return start + directory.ljust(512, b"\0") + stream


def docx(body):
    word = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    document = f'<w:document xmlns:w="{word}"><w:body>{body}</w:body></w:document>'
    return zipped({"[Content_Types].xml": "<Types/>", "word/document.xml": document})


def paragraph(*runs):
    """Every other run is bold."""
    styles = ["", "<w:rPr><w:b/></w:rPr>"] * len(runs)
    inner = (f"<w:r>{styles[at]}<w:t>{text}</w:t></w:r>" for at, text in enumerate(runs))
    return f"<w:p>{''.join(inner)}</w:p>"


def pdf(*pages, trailer=""):
    """Each page is its text, in ASCII. There is no table of objects, which readers rebuild."""
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for text in pages:
        shown = f"BT /F 12 Tf 20 700 Td ({text}) Tj ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/Contents {len(objects) + 2} 0 R{font}>>")
        objects.append(f"<</Length {len(shown)}>>stream\n{shown}\nendstream")
    body = "".join(f"{at} 0 obj\n{each}\nendobj\n" for at, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode()


def mhtml(html, encoding="utf-8"):
    head = (
        'MIME-Version: 1.0\nContent-Type: multipart/related;\n boundary="b"\n\n--b\n'
        f"Content-Transfer-Encoding: quoted-printable\nContent-Type: text/html; charset={encoding}"
    )
    body = quopri.encodestring(html.encode(encoding))
    return (head.encode() + b"\n\n" + body + b"\n--b--\n").replace(b"\n", b"\r\n")
