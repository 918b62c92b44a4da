"""Class lists in JSON, in YAML, and in Python's dicts."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import yaml

from reground_core.errors import InputError
from reground_core.vocabulary.text import split_list

LIST_KEYS = ("classes", "categories", "names", "id2label", "label2id", "class_names", "labels", "label_map")
_DOCUMENT = re.compile(
    rf"\A\s*(\[.*\]|\{{.*\}})\s*\Z|^\w+ ?[:=] *[\[{{]|^({'|'.join(LIST_KEYS)}):\s|\A(#[^\n]*\n|\s)*- +(\{{|name:)",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)


class _NamesLoader(yaml.SafeLoader):
    """Only plain whole numbers are numbers: a class named `no`, `007` or `1.10` stays as it was typed."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        without_repeats(self.construct_pairs(node, deep))
        return mapping


_NamesLoader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"(0|[1-9][0-9]{0,17})$"), list("0123456789"))
_NamesLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(~|null|)$"), ["", "~", "n"])


class _PastedLoader(_NamesLoader):
    """Aliases would let a short request stand for gigabytes."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise InputError("a name that starts with * needs quotes: aliases are read only in a .yaml file")
        return super().compose_node(parent, index)


def is_document(text: str) -> bool:
    """Whether text without a suffix to say so is JSON, YAML or a Python literal."""
    return bool(_DOCUMENT.search(text))


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the class list does not parse: {error}") from None


def parse_yaml(text: str, loader: type[_NamesLoader] = _NamesLoader) -> Any:
    try:
        return yaml.load(text, loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"the class list does not parse: {' '.join(str(error).split())}") from None


def parse_pasted(text: str) -> Any:
    """YAML also reads JSON, and Python's lists and dicts."""
    return parse_yaml(re.sub(r"\A\s*\w+ ?= *(?=[\[{])", "", text).replace("\t", " "), _PastedLoader)


def without_repeats(pairs: Iterable[Any]) -> dict[Any, Any]:
    pairs = list(pairs)
    if len(mapping := dict(pairs)) < len(pairs):
        raise InputError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is listed twice")
    return mapping


def entries(document: Any) -> list[Any]:
    """A list; or a map of id to name, name to id, name to description, name to synonyms or name to record."""
    classes = _unwrapped(document) if isinstance(document, Mapping) else document
    if isinstance(classes, list | tuple):
        return _without_parents(list(classes), document)
    if not isinstance(classes, Mapping):
        raise InputError("expected a list of classes")
    if len({isinstance(value, Integral) for key, value in classes.items() if not str(key).isdecimal()}) > 1:
        raise InputError(f"no list of classes was found: put it under one of {', '.join(LIST_KEYS)}")
    records = [_record(key, value) for key, value in classes.items()]
    # JSON writers sort "10" before "2". Ids that count from 0 are the classes' places.
    by_id = {str(record.get("id")): record for record in records}
    places = [str(place) for place in range(len(records))]
    return [by_id[place] for place in places] if by_id.keys() == set(places) else records


def _unwrapped(document: Mapping[Any, Any]) -> Any:
    """The classes of a map that may only be their wrapper, as a `data.yaml` or a model's configuration is."""
    keys = {str(key).lower(): key for key in document}
    for key in (keys[name] for name in LIST_KEYS if name in keys):
        inner = document[key]
        if isinstance(inner, str) and len(document) == 1:
            return split_list(inner)
        if key == "labels" and len(document) > 1 and all(isinstance(value, list) for value in document.values()):
            raise InputError("`labels` may be the class list, or a class with synonyms: give a list of the classes")
        if isinstance(inner, list | tuple | Mapping):
            return inner
    if {"train", "val"} <= keys.keys():
        raise InputError("it describes a dataset, and has no `names`")
    if len(document) == 1 and isinstance(inner := next(iter(document.values())), list | tuple):
        (key,) = document
        raise InputError(f"{key!r} may be a heading, or a class with synonyms: give the list alone, or under `classes`")
    return document


def _record(key: Any, value: Any) -> dict[str, Any]:
    key, value = (int(part) if isinstance(part, Integral) else part for part in (key, value))
    if isinstance(value, Mapping):
        if "name" not in value and (str(key).isdecimal() or any(str(inner).isdecimal() for inner in value)):
            raise InputError(f"the record under {key!r} has no `name`")
        return {"id": key, **value} if "name" in value else {"name": key, **value}
    if isinstance(value, list | tuple):
        if isinstance(key, int):
            raise InputError(f"the id {key} has a list, where one name is needed")
        return {"name": key, "synonyms": value}
    if isinstance(key, int) or (str(key).isdecimal() and value is not None):
        return {"id": key, "name": value}
    return {"name": key, "id" if isinstance(value, int) else "description": value}


def _without_parents(classes: list[Any], document: Any) -> list[Any]:
    """Roboflow's COCO files list their classes' parent as a class, which no annotation has."""
    annotations = document.get("annotations") if isinstance(document, Mapping) else None
    if not isinstance(annotations, list) or not all(isinstance(item, Mapping) for item in [*classes, *annotations]):
        return classes
    used = {str(annotation.get("category_id")) for annotation in annotations}
    parents = {str(record.get("supercategory")) for record in classes}
    return [
        record
        for record in classes
        if record.get("supercategory") != "none"
        or str(record.get("name")) not in parents
        or str(record.get("id")) in used
    ]
