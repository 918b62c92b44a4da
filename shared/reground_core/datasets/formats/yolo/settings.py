"""The data.yaml of an export, which leads to the export's own folders from wherever it is used."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

# Whatever could lead a trainer to the old labels.
OLD_PLACES = ("path", "train", "val", "validation", "test", "minival", "download")


def splits_of(folders: Sequence[tuple[str | None, Path]]) -> tuple[dict[str, Any], list[str]]:
    """The `train`, `val` and `test` settings for these image folders, and notes. Trainers need the first two."""
    found: dict[str, list[str]] = {"train": [], "val": [], "test": []}
    for split, folder in folders:
        found[split if split in found else "train"].append(folder.as_posix())
    notes = []
    for split in ("train", "val"):
        if not found[split]:
            other = next((name for name in found if found[name]), "train")
            found[split] = found[other] or ["images"]
            notes.append(f"the dataset has no `{split}` split, so data.yaml gives it the images of `{other}`")
    return {split: places[0] if len(places) == 1 else places for split, places in found.items() if places}, notes


def settings_text(old: str, values: Mapping[str, Any], names: Mapping[int, str] | None) -> str:
    """`old` with these values in place of its paths, and with `names` if they changed. Comments and the rest stay."""
    document: Any = yaml.compose(old, yaml.BaseLoader)
    # Only a key that has its own lines and its own value can be edited in place.
    if document and (document.flow_style or any(isinstance(token, yaml.AliasToken) for token in yaml.scan(old))):
        settings = yaml.safe_load(old) | {"names": yaml.load(old, yaml.BaseLoader).get("names")}
        old = "".join(f"{key}: {_scalar(value)}\n" for key, value in settings.items() if value is not None)
        document = yaml.compose(old, yaml.BaseLoader)
    pairs = document.value if document else []
    text, start = old, pairs[0][0].start_mark.index if pairs else 0
    # Last first, so that the places of the earlier ones still hold.
    for key, node in reversed(pairs):
        if key.value in OLD_PLACES or key.value in values:
            new = ""
        elif names and key.value == "nc":
            new = f"nc: {max(names) + 1}"
        elif names and key.value == "names":
            new = _names(names, as_list=isinstance(node, yaml.SequenceNode))
        else:
            continue
        rest = text[_end(node) :]
        text = text[: key.start_mark.index] + new + (rest if new else rest.lstrip(" ").removeprefix("\n"))
    lines = [f"{key}: {_scalar(value)}\n" for key, value in values.items()]
    if names and not any(key.value == "names" for key, _ in pairs):
        lines.append(_names(names, as_list=False) + "\n")
    return text[:start] + "".join(lines) + text[start:]


def _names(names: Mapping[int, str], as_list: bool) -> str:
    """Trainers take no gaps in the ids."""
    full = [names.get(id, f"unused {id}") for id in range(max(names) + 1)]
    if as_list:
        return f"names: {_scalar(full)}"
    return "names:" + "".join(f"\n  {id}: {_scalar(name)}" for id, name in enumerate(full))


def _scalar(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _end(node: Any) -> int:
    """A block's own end lies after the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return node.end_mark.index
    return _end(node.value[-1] if isinstance(node, yaml.SequenceNode) else node.value[-1][1])
