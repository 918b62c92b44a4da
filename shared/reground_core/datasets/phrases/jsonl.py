"""phrases.jsonl: one object a line, with `image`, `phrase`, `boxes_xyxy`, and perhaps `entity`, `id` and `split`."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, Field, FiniteFloat, ValidationError, field_validator

from reground_core.datasets.base import Corners, Problem
from reground_core.datasets.builder import Builder
from reground_core.datasets.phrases.base import add, check_split, phrase
from reground_core.errors import InputError, explain
from reground_core.files import read_text


class Line(BaseModel):
    image: str
    phrase: str = Field(pattern=r"\S")
    boxes_xyxy: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]] = Field(min_length=1)
    entity: int | str | None = None
    id: int | str | None = None
    split: str | None = None

    @field_validator("boxes_xyxy")
    @classmethod
    def _ordered(cls, boxes_xyxy: list[Corners]) -> list[Corners]:
        if any(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes_xyxy):
            raise ValueError("a box is left, top, right, bottom")
        return boxes_xyxy


def find(path: Path) -> list[Path]:
    file = path if path.suffix.lower() == ".jsonl" else path / "phrases.jsonl"
    return [file] if file.is_file() else []


def read(builder: Builder, split: str | None) -> None:
    lines = {}
    for number, text in enumerate(read_text(builder.use(builder.path)).split("\n"), 1):
        try:
            if text.strip():
                lines[number] = Line.model_validate_json(text)
        except ValidationError as error:
            builder.problems.append(Problem(f"line {number} is left out: {explain(error)}"))
    if not lines:
        raise InputError(
            ": ".join([f"{builder.path} has no phrases", *(item.message for item in builder.problems[:1])])
        )
    check_split(split, {line.split for line in lines.values() if line.split}, builder.path)
    images = defaultdict(list)
    for number, line in lines.items():
        if split in (None, line.split):
            id = number if line.id is None else line.id
            images[line.image].append(phrase(id, line.phrase, line.boxes_xyxy, line.entity))
    builder.locate_images(list(images))
    for name, phrases in images.items():
        add(builder, name, builder.images.find(name), phrases)
