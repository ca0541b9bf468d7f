"""Makes a CSV file open rightly in Excel, and run nothing there."""

import re

_DELIMITERS = ",;\t"
_SIGNS = "-+=@－＋＝＠"  # East Asian Excel takes the full-width ones too.
_SIGN = re.compile(f"[{_SIGNS}]")
_NUMBER = re.compile(r"[-+][$€£¥₩]?[.,]?[0-9][0-9., \u00a0\u202f]*([eE][-+]?[0-9]+)?[%€]?\s*")


def delimiter_of(text: str) -> str:
    header = text.lstrip().partition("\n")[0]
    return max(_DELIMITERS, key=header.count)


def for_excel(text: str) -> bytes:
    """Adds a byte-order mark, without which Excel assumes the system's code page, and puts an
    apostrophe before each formula. All else stays as written, and a second pass changes nothing.
    """
    # A revision starts from a file with the mark, which an agent may have moved with its line.
    text = text.replace("\ufeff", "")
    own = delimiter_of(text)
    # Excel splits at the delimiter of the reader's region, or at the one that `sep=` declares.
    declared = "".join(re.findall(r'(?i)\A"?sep=(.)', text))
    others = re.escape((_DELIMITERS + declared).replace(own, "") + "\r\n")
    # Within a cell, a sign alone is mostly a dash or a bullet. It takes a call to do harm.
    inner = re.compile(rf'([{others}]"*)(?= *(?:[=＝]|[{_SIGNS}][^{others}]*[A-Za-z0-9][(|]))')

    def as_text(field: re.Match[str]) -> str:
        if not _SIGN.search(field[0]):
            return field[0]
        quote = '"' if field[0].startswith('"') else ""
        value = field[0].removeprefix(quote).removesuffix(quote)
        return quote + inner.sub(r"\1'", "'" + value if _is_formula(value) else value) + quote

    return re.sub(rf'"[^"]*(?:""[^"]*)*"|[^{own}\r\n]+', as_text, text).encode("utf-8-sig")


def _is_formula(value: str) -> bool:
    value = value.strip()
    return len(value) > 1 and value[0] in _SIGNS and not _NUMBER.fullmatch(value)
