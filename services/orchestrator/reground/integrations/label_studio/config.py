"""A project's labelling interface: where its image is, and which controls name regions of it."""

from dataclasses import dataclass
from typing import Any, Self

from defusedxml import DefusedXmlException, ElementTree

from reground_core.datasets.formats.label_studio import SHAPES
from reground_core.errors import InputError
from reground_core.vocabulary import Category

# In the order in which one is chosen. `choices` names the whole image.
NAMING = ("rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "labels", "choices")


@dataclass(frozen=True)
class Control:
    kind: str
    name: str
    classes: tuple[Category, ...]


@dataclass(frozen=True)
class Config:
    image: str
    """The name of the image's tag."""
    column: str
    """The key of the image's address in a task's data."""
    controls: list[Control]

    @classmethod
    def parse(cls, xml: str) -> Self:
        try:
            tags = list(ElementTree.fromstring(xml).iter())
        except (ElementTree.ParseError, DefusedXmlException, UnicodeError) as error:
            raise InputError(f"the labelling interface does not parse: {error}") from None
        for image in (tag for tag in tags if tag.tag.lower() == "image" and tag.get("value", "").startswith("$")):
            controls = [
                Control(kind, tag.get("name", ""), classes)
                for kind in NAMING
                for tag in tags
                if tag.tag.lower() == kind and _attribute(tag, "toname") == image.get("name")
                if _attribute(tag, "perregion") != "true" and (classes := _classes(tag))
            ]
            # Choices beside controls for regions ask about something else, such as the image's quality.
            if controls := [control for control in controls if control.kind != "choices"] or controls[:1]:
                return cls(image.get("name", ""), image.get("value", "")[1:], controls)
        raise InputError("the labelling interface needs an Image, and labels or choices for it")

    @property
    def is_whole_image(self) -> bool:
        return self.controls[0].kind == "choices"

    def control_for(self, item: dict[str, Any]) -> Control | None:
        """The control that names an item of a result, if the item is a region of this image."""
        if item.get("to_name") != self.image:
            return None
        shape = str(item.get("type")).removesuffix("labels")
        own = [control for control in self.controls if control.name == item.get("from_name")]
        fitting = [control for control in self.controls if control.kind in (f"{shape}labels", "labels")]
        return next(iter(own or (fitting if shape in SHAPES else ())), None)

    def regions_in(self, result: Any) -> list[dict[str, Any]]:
        items = [item for item in result if isinstance(item, dict)] if isinstance(result, list) else []
        return [
            item for item in items if isinstance(item.get("value"), dict) and "type" in item and self.control_for(item)
        ]

    def names_in(self, item: dict[str, Any]) -> list[str]:
        """The labels of an item that are still classes of the interface."""
        control, names = self.control_for(item), item["value"].get(item["type"])
        return [one.name for one in control.classes if one.name in names] if control and isinstance(names, list) else []

    def address(self, task: dict[str, Any]) -> str:
        data = task.get("data") or {}
        if not isinstance(address := data.get(self.column, data.get("$undefined$")), str):
            raise InputError(f"task {task.get('id')} has no image under {self.column!r}")
        return address


def _attribute(tag: Any, name: str) -> str | None:
    return next((value for key, value in tag.attrib.items() if key.lower() == name), None)


def _classes(control: Any) -> tuple[Category, ...]:
    """A result holds a label's alias where it has one."""
    labels = [tag for tag in control.iter() if tag.tag.lower() in ("label", "choice") and tag.get("value")]
    try:
        return tuple(
            Category(name=tag.get("alias") or tag.get("value"), say=tag.get("value") if tag.get("alias") else None)
            for tag in labels
        )
    except ValueError:
        raise InputError("a label of the labelling interface is empty or too long") from None
