"""Workbooks as CSV, with each cell as it is displayed: masks describe what people see."""

import csv
import datetime as dt
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from agent_runtime.attachments.formats.reading import MAX_CELLS, Budget, OverLimit, Unreadable

# Excel shows these built-in formats in the way of the reader's region, so the file does not say
# how. ISO 8601 cannot be misread. The numbers from 27 on are East Asian dates and times.
_REGIONAL = {
    **dict.fromkeys((14, *range(27, 32), *range(34, 37), *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((32, 33), "hh:mm:ss"),
    22: "yyyy-mm-dd hh:mm:ss",
}
_Rows = Iterable[list[str]]


def read_xlsx(data: bytes) -> str:
    import openpyxl

    written, computed = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only, keep_links=False)
        for only in (False, True)
    )
    since_1904 = written.epoch.year == 1904
    return _as_csv(
        (sheet.title, _xlsx_rows(sheet, values, since_1904))
        for sheet, values in zip(written.worksheets, computed.worksheets, strict=True)
    )


def _xlsx_rows(sheet: Any, values: Any, since_1904: bool) -> _Rows:
    """openpyxl gives either formulas or their values. The second reading goes only as far as the
    last formula.
    """
    for each in (sheet, values):
        each.reset_dimensions()  # Exporters often state a wrong size, which would drop rows.
    results = enumerate(values.iter_rows())
    for number, row in enumerate(sheet.iter_rows()):
        if any(cell.data_type == "f" for cell in row):
            cached = next(cells for at, cells in results if at == number)
            # A formula that gave "" has the type "str". One that was never computed has no value.
            row = [
                cell if result.value is None and result.data_type != "str" else result
                for cell, result in zip(row, cached, strict=True)
            ]
        yield [_xlsx_cell(cell, since_1904) for cell in row]


def _xlsx_cell(cell: Any, since_1904: bool) -> str:
    if cell.value is None:
        return ""
    if cell.data_type == "f":
        return (
            cell.value if isinstance(cell.value, str) else getattr(cell.value, "text", "=TABLE()")
        )
    code = _REGIONAL.get(cell.style_array.numFmtId, cell.number_format)
    return _displayed(cell.value, code, since_1904)


def read_xls(data: bytes) -> str:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):
            raise Unreadable("office_password") from None
        raise

    def shown(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
        value = bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value
        key = book.xf_list[cell.xf_index].format_key
        code = _REGIONAL.get(key) or book.format_map[key].format_str or "General"
        return "" if value == "" else _displayed(value, code, bool(book.datemode))

    def rows(sheet: Any) -> Iterator[list[str]]:
        return ([shown(cell) for cell in row] for row in sheet.get_rows())

    return _as_csv((sheet.name, rows(sheet)) for sheet in book.sheets())


# Applying a format takes six times as long as reading the cell, and dates and amounts repeat.
@lru_cache(maxsize=2**16, typed=True)
def _displayed(value: object, code: str, since_1904: bool) -> str:
    from xlfmt import format_value

    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, dt.timedelta):
        value /= dt.timedelta(days=1)
    if isinstance(value, str) and (code == "@" or "@" not in code):
        return value
    if code.lower() not in ("general", "@"):
        # "aaa" is the weekday in East Asian Excel.
        code = re.sub(r'"[^"]*"|([aA]{3,4})', lambda m: "d" * len(m[1]) if m[1] else m[0], code)
        try:
            if not (text := format_value(value, code, since_1904).strip()).startswith("####"):
                return str(text)
        except (ValueError, TypeError, ArithmeticError, LookupError):
            pass  # One format that cannot be applied must not cost the workbook.
    # Excel would shorten a long number to 9.00101E+12, depending on the column's width.
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _as_csv(sheets: Iterable[tuple[str, _Rows]]) -> str:
    out, cells, output = io.StringIO(), 0, Budget()
    writer = csv.writer(out, lineterminator="\n")
    for title, rows in sheets:
        out.write(f"\n# Sheet: {title}\n")
        for row in rows:
            cells += len(row) or 1
            if cells > MAX_CELLS:
                raise OverLimit("too_many_cells", MAX_CELLS)
            output.spend(sum(map(len, row)))
            if any(row):
                writer.writerow(row)
    return out.getvalue().removeprefix("\n")
