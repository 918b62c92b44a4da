"""JSON and XML annotation files. Whatever is wrong with one is an `InputError` that names it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, SubElement, TreeBuilder, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from reground_core.errors import InputError
from reground_core.files import read_text


def load_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None


def load_xml(path: Path) -> Element:
    parser = DefusedXMLParser(target=TreeBuilder(insert_comments=True, insert_pis=True))
    try:
        parser.feed(read_text(path).lstrip())
        return parser.close()
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are not read") from None
    except ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None


def without(items: Iterable[Any], unwanted: Iterable[Any]) -> list[Any]:
    """By identity, since two records can be equal."""
    ids = set(map(id, unwanted))
    return [item for item in items if id(item) not in ids]


def edited_lines(lines: Sequence[str], removed: Iterable[int], added: Sequence[str]) -> str:
    """The text without the lines at these indices, and with others at its end."""
    gone = set(removed)
    text = "\n".join(line for index, line in enumerate(lines) if index not in gone)
    return "".join(f"{line}\n" for line in [*filter(None, [text.rstrip()]), *added]) if added else text


def append_element(parent: Element, tag: str, children: Mapping[str, str]) -> Element:
    node = SubElement(parent, tag)
    for name, text in children.items():
        SubElement(node, name).text = text
    return node


def dump_xml(document: Element) -> str:
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(document, encoding="unicode")}\n'


def text_of(element: Element, child: str) -> str:
    return (element.findtext(child) or "").strip()


@contextmanager
def expecting(layout: str, path: Path) -> Iterator[None]:
    """Lets a reader index a parsed file as its format says, with no check at each step."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path} is not in the {layout} format: the field {error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is not in the {layout} format: a field has the wrong type ({error})") from None
