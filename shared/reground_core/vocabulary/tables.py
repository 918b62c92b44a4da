"""Class lists in a table with a header."""

import re

from reground_core.errors import InputError
from reground_core.vocabulary.text import rows_of

_HEADINGS = {
    "name": ("name", "classname", "displayname", "labelname", "categoryname", "class", "label", "category"),
    "id": ("id", "classid", "labelid", "categoryid", "index", "idx", "classindex", "number", "no", "mid"),
    "synonyms": ("synonyms", "synonym", "aliases"),
    "description": ("description",),
    "say": ("say",),
    "thing": ("thing", "isthing"),
}
_KNOWN = {heading for headings in _HEADINGS.values() for heading in headings}
TITLE_LINES = 10


def with_header(lines: list[str], is_table: bool) -> list[dict[str, str | int]] | None:
    """The records under a header, if there is one. Unless the suffix says so, it takes two known headings."""
    for at, line in enumerate(lines[: min(TITLE_LINES, len(lines) - (not is_table))]):
        separator = max(",;\t|", key=line.count)
        headings = [re.sub(r"[\W_]", "", cell).lower() for cell in rows_of([line], separator)[0]]
        columns = {
            field: headings.index(found[0])
            for field, known in _HEADINGS.items()
            if (found := [heading for heading in known if heading in headings])
        }
        if "name" not in columns or (len(columns) == 1 and (not is_table or (at and len(headings) == 1))):
            continue
        rows = rows_of([f"{row} " for row in lines[at + 1 :] if row.strip("-:| ")], separator)
        if is_table or set(headings) <= _KNOWN | {""} or _are_numbers(rows, columns.get("id")):
            if _are_numbers(rows, columns["name"]) and "id" not in columns and len(headings) > 1:
                raise InputError(f"its column {headings[columns['name']]!r} holds numbers: head the names `name`")
            return [_record(row, columns, len(headings)) for row in rows]
    return None


def _are_numbers(rows: list[list[str]], column: int | None) -> bool:
    return column is not None and all(column < len(row) and row[column].isdecimal() for row in rows)


def _record(row: list[str], columns: dict[str, int], width: int) -> dict[str, str | int]:
    if any(row[width:]):
        raise InputError(f"the row {', '.join(row)!r} has more cells than the header: quote a name with a comma")
    record: dict[str, str | int] = {field: row[at] for field, at in columns.items() if at < len(row) and row[at]}
    if whole := re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", str(record.get("id"))):
        record["id"] = int(whole[1])
    return record
