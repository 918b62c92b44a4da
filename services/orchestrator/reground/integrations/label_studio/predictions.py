"""From a task to the regions that are to be named, and from their names to a prediction."""

from collections.abc import Sequence
from typing import Any

from reground.integrations.label_studio.config import Config, Control
from reground.results import RegionResult

VERSION = "reground"
Item = dict[str, Any]


def to_name(config: Config, task: Item, drawn: list[Item] | None) -> list[Item]:
    """One item for each region: those just drawn, or else the task's last pre-annotations or annotations."""
    if config.is_whole_image:
        return [{"type": "choices", "from_name": config.controls[0].name, "to_name": config.image, "value": {}}]
    earlier = [
        item.get("result")
        for item in [*(task.get("annotations") or ()), *(task.get("predictions") or ())]
        if isinstance(item, dict) and item.get("model_version") != VERSION
    ]
    for result in [drawn] if drawn else reversed(earlier):
        if shapes := [item for item in config.regions_in(result) if item["type"] != "labels"]:
            return shapes
    return []


def named(item: Item, control: Control, result: RegionResult) -> list[Item]:
    """The region keeps its id and its shape. One that fits no class gets no label."""
    names = [result.label] if result.status in ("verified", "unsure") else []
    geometry = {key: value for key, value in item["value"].items() if not key.endswith("labels")}
    shape = {key: value for key, value in item.items() if key != "origin"} | {"score": result.confidence}
    label = shape | {"type": control.kind, "from_name": control.name, "value": geometry | {control.kind: names}}
    if control.kind == "labels":
        return [shape, label] if names else [shape]
    return [label] if names or control.kind != "choices" else []


def prediction(items: list[Item], results: Sequence[RegionResult]) -> Item:
    """Its score is that of its least sure region, so that Label Studio can show doubtful tasks first."""
    return {"result": items, "score": min(result.confidence for result in results), "model_version": VERSION}
