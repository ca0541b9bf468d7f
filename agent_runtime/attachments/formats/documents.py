"""PDF, Word and web pages as plain text. It has no markup, which could split what a mask seeks."""

import email
import io
import re
from dataclasses import replace
from typing import Any

from agent_runtime.attachments.formats.reading import (
    Budget,
    Gap,
    Reading,
    Unreadable,
    listed,
    pictures_gap,
)
from agent_runtime.attachments.formats.text import read_text

# Typesetting's own hyphens and spaces look like the plain ones that masking patterns name.
# PDFium gives U+FFFE for a hyphen at the end of a line.
_PLAIN = str.maketrans("\u2010\u2011\ufffe\u00a0\u202f", "---  ", "\u00ad\u200b\u2060")


def read_pdf(name: str, data: bytes) -> Reading:
    import pypdfium2

    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Unreadable("pdf_password") from None
        raise
    pdf.init_forms()
    pages, blank, pictures, output = [], [], 0, Budget()
    for number in range(1, len(pdf) + 1):
        text, images = _read_page(pdf, number - 1)
        output.spend(len(text))
        pages.append(f"# Page {number}\n{text}\n")
        if text:
            pictures += images
        else:
            blank.append(number)
    pdf.close()
    if len(blank) == len(pages):
        raise Unreadable("scanned_pdf")
    gaps = [Gap("pages_without_text", name, listed(blank))] if blank else []
    return Reading("\n".join(pages), gaps + pictures_gap(name, pictures))


def _read_page(pdf: Any, index: int) -> tuple[str, int]:
    """Its text, and how many pictures it has."""
    from pypdfium2 import raw

    # What was typed into a form becomes text of the page, from the next time that it is loaded.
    page = pdf[index]
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    page.close()
    page = pdf[index]
    text: str = page.get_textpage().get_text_range(errors="replace")
    pictures = sum(1 for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    page.close()
    return text.translate(_PLAIN).strip(), pictures


def read_docx(name: str, data: bytes) -> Reading:
    import mammoth

    pictures = []

    def note_picture(picture: object) -> list[object]:
        pictures.append(picture)
        return [mammoth.html.text("(picture)")]

    html = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map="comment-reference => sup",
        include_embedded_style_map=False,
        convert_image=note_picture,
    ).value
    # Pasted logs and code need their spaces.
    text = _text_of_html(html.replace("<p>", '<p style="white-space: pre">'))
    if pictures and not text.replace("(picture)", "").strip():
        raise Unreadable("only_pictures")
    return Reading(text, pictures_gap(name, len(pictures)))


def is_mhtml(data: bytes) -> bool:
    headers = rb"(?i)(\xef\xbb\xbf)?\s*(([\w-]+:|[ \t]).*\n)*?content-type:\s*multipart/related"
    return bool(re.match(headers, data[:4096])) and b"text/html" in data


def read_mhtml(name: str, data: bytes) -> Reading:
    pages, gaps, pictures = [], [], 0
    for part in email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip()).walk():
        content = part.get_payload(decode=True)
        if part.get_content_type() in ("text/html", "text/plain") and isinstance(content, bytes):
            page = read_text(name, content)
            if part.get_content_subtype() == "html":
                page = rendered(page)
            pages.append(page.text)
            gaps += page.gaps
        pictures += part.get_content_maintype() == "image"
    if not any(map(str.strip, pages)):
        raise Unreadable("empty_mhtml")
    return Reading("\n".join(filter(str.strip, pages)), gaps + pictures_gap(name, pictures))


def rendered(source: Reading) -> Reading:
    """A web page's text, from its source."""
    text = _text_of_html(source.text)
    gaps = [gap for gap in source.gaps if gap.code != "misfit_bytes"]
    if misfits := [at for at, line in enumerate(text.split("\n"), 1) if "\ufffd" in line]:
        gaps += [replace(gap, detail=listed(misfits)) for gap in source.gaps if gap not in gaps]
    return Reading(text, gaps)


def _text_of_html(html: str) -> str:
    """A table's row is a line, with tabs between its cells."""
    import inscriptis
    import lxml.html
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig

    # The text is decoded already, whatever it declares. Without `huge_tree`, lxml cuts it short.
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    tree = lxml.html.fromstring(b"<html>" + html.encode(errors="replace"), parser=parser)
    # The default profile puts spaces around a <span>, even within a number.
    config = ParserConfig(css=CSS_PROFILES["strict"], table_cell_separator="\t")
    text: str = inscriptis.Inscriptis(tree, config).get_text().translate(_PLAIN)
    # inscriptis pads the cells of a column to one width.
    rows = (line.split("\t") for line in text.split("\n"))
    lines = ("\t".join(map(str.strip, cells)) if cells[1:] else cells[0] for cells in rows)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip("\n") + "\n"
