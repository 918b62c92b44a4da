"""Class lists as people type them: names with separators between them, or one on each line."""

import csv
import re
from typing import Any

from reground_core.errors import InputError

# Chinese and Japanese have their own commas, and Grounding DINO's prompts put " . " between names.
_ALIASES = {"\uff0c": ",", "\u3001": ",", "\uff1b": ";", " . ": "|"}
_SEPARATORS = ",;|\t"
# A quote after a digit or a letter is a mark for inches.
_QUOTED = re.compile(r'(?<!\w)"(?:[^"]|"")*+"')
_COMMENT = re.compile(r"^(#+|//)(\s.*)?$|^```\w*$|\s#\s++[^\d\"][^\"]{0,500}$")
_BULLET = re.compile(r"[-*\u2022]\s+")
_HEADING = re.compile(r".*:|class(es|[ _]?names?)|labels|names|categories", re.IGNORECASE)
_NUMBERED = (
    re.compile(r"(?P<id>[0-9]{1,18})(?P<by> ?[,;:=\t] *|[.)] +| - | +)(?P<name>.+)"),
    re.compile(r"(?P<name>.{1,500}?)(?P<by>[,;=\t] *|: +)(?P<id>[0-9]{1,18})"),
)
_MARKUP = re.compile(r"item ?\{.*|<(\?xml|View|Labels?|annotations?)\b.*")
WRAPPED_LINES = 10


def lines_of(text: str) -> list[str]:
    """Without blank lines, comments, and the empty rows of a spreadsheet."""
    lines = [line.strip().strip("\ufeff\u200b") for line in text.splitlines()]
    lines = [_COMMENT.sub("", line).strip() for line in lines]
    lines = [line for line in lines if line.strip(f'{_SEPARATORS} "')]
    for line in lines:
        if _MARKUP.fullmatch(line):
            raise InputError("a class list is text, a table, JSON or YAML, not XML or a .pbtxt label map")
        if re.match(r"(#+|//)[^\W\d]", line) and not all(other.startswith("#") for other in lines):
            raise InputError(f"{line!r} may be a comment or a class: put a space after the #, or quote the name")
    return lines


def is_one_name(text: str) -> bool:
    return not any(separator in text for separator in (*_SEPARATORS, *_ALIASES, "\n", "\r"))


def rows_of(lines: list[str], separator: str) -> list[list[str]]:
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"the class list does not parse: {error}") from None


def split_list(text: str) -> list[str]:
    """Names between line breaks and separators of one kind. Quotes keep a name whole."""
    text = re.sub(r"\u201c([^\u201c\u201d]*)\u201d", r'"\1"', text)
    text = re.sub(r"(?m)(^|[,;] ?)'([^'\"\n]+)'(?= ?[,;]|$)", r'\1"\2"', text)
    if " . " in text:
        text = text.removesuffix(".")
    text = re.sub("|".join([_QUOTED.pattern, *map(re.escape, _ALIASES)]), lambda at: _ALIASES.get(at[0], at[0]), text)
    bare = _QUOTED.sub("", text)
    used = [separator for separator in ",;|" if separator in bare] or ["\t"]
    if len(used) > 1:
        raise InputError(f"the class list has both {used[0]!r} and {used[1]!r}: use one, and quote a name with either")
    lines = [line for line in text.splitlines() if line]
    if unclosed := [line for line in lines if re.search(rf'(^|[{used[0]}]) *"', _QUOTED.sub("x", line))]:
        raise InputError(f"a quote is not closed in {unclosed[0]!r}")
    return [name for row in rows_of(lines, used[0]) for name in row if name]


def entries(lines: list[str], one_a_line: bool, is_table: bool) -> list[Any]:
    """Names, or records where each has a number. A file has `one_a_line`, so there a name may have a comma."""
    if len(lines) > 1 and _HEADING.fullmatch(lines[0]):
        lines = lines[1:]
    if lines and all(map(_BULLET.match, lines)):
        lines = [_BULLET.sub("", line, count=1) for line in lines]
    if numbered := _numbered(lines):
        return numbered
    bare = [_QUOTED.sub("", line) for line in lines]
    if is_table and len(lines) > 1 and any(not is_one_name(line.strip(_SEPARATORS)) for line in bare):
        raise InputError("a table needs a header with a column `name`")
    if one_a_line and len(lines) > 1 and not any(line.endswith((",", ";")) for line in lines):
        _refuse_lists(bare)
        names = list(map(_unquoted, lines))
    else:
        names = split_list("\n".join(lines))
    if heading := next((name for name in names if len(name) > 1 and name.endswith(":")), None):
        raise InputError(f"{heading!r} may be a heading or a class: start a heading with '# '")
    return names if any(line.startswith('"') for line in lines) else _numbered(names, are_lines=False) or names


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch(r'"([^"]|"")+"', name) else name


def _refuse_lists(lines: list[str]) -> None:
    """A name may have a comma, as in "nuts, salted". Lines that look more like lists or rows are not guessed at."""
    commas = [line.count(",") for line in lines]
    wrapped = len(lines) <= WRAPPED_LINES and max(commas) > 1 and sum(commas) >= len(lines)
    for line in lines:
        if re.search(r"[;\t]|[^\d],\S|,[^\d\s]", line) or (wrapped and "," in line):
            raise InputError(f"{line!r} may be one class or several: put one on each line, or quote the name")


def _numbered(lines: list[str], are_lines: bool = True) -> list[dict[str, Any]] | None:
    """`0 cat`, `1: dog` or `cat,0` on every line. In `1 euro` and `2 euro` the number belongs to the name."""
    for pattern in _NUMBERED if len(lines) > 1 else ():
        matches = [match for line in lines if (match := pattern.fullmatch(line.rstrip(_SEPARATORS)))]
        if len(matches) < len(lines) or any(not re.search(r"[^\W\d]", match["name"]) for match in matches):
            continue
        ids, names = [int(match["id"]) for match in matches], [match["name"].strip() for match in matches]
        if any(re.search(r"[,;] *[0-9]+[:.)= ]", _QUOTED.sub("", name)) for name in names):
            continue
        if len(set(names)) < len(names) and all(match["by"] in (" ", ": ") for match in matches):
            continue
        if all(not match["by"].strip(" ") for match in matches):
            if not are_lines or ids != sorted(set(ids)):
                continue
            if ids[0] > 1 or ids[-1] - ids[0] >= len(ids):
                raise InputError(f"the number in {lines[0]!r} may be an id or part of the name: add a colon, or quotes")
        for match, name in zip(matches, names, strict=True):
            if (by := match["by"].strip(" ")) and by in _SEPARATORS and by in _QUOTED.sub("", name):
                raise InputError("a table of more than two columns needs a header with a column `name`")
        return [{"id": id, "name": _unquoted(name)} for id, name in zip(ids, names, strict=True)]
    return None
