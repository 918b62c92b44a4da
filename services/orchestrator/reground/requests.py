"""The bodies of `POST /ground` and `POST /locate`, and what answers them, wherever the work is done."""

import asyncio
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import PydanticSerializationError

from reground.results import Grounding
from reground.stack import Stack
from reground_core import limits
from reground_core.errors import InputError, LimitError
from reground_core.images import from_base64, load_photo
from reground_core.methods import Options
from reground_core.protocols import Location, Phrase
from reground_core.regions import Region
from reground_core.settings import Settings
from reground_core.vocabulary import Category, parse_classes

IMAGE = Field(description="An image file as base64 or a data URL")


class Request(BaseModel):
    """A request may say what it expects to be answered by. It can load nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str | None = Field(None, description="Refused unless it is the server's model")
    adapter: str | None = Field(None, description="Refused unless it is the server's adapter")
    prompts: str | None = Field(None, description="Refused unless it is the server's folder of prompts")

    def check_choice(self, settings: Settings) -> None:
        configured = {"model": settings.spec("agent").model, "adapter": settings.adapter, "prompts": settings.prompts}
        for name, own in configured.items():
            asked = getattr(self, name)
            if asked is not None and (own is None or PurePath(asked) != PurePath(own)):
                raise InputError(f"a request cannot change the server's {name} ({own or 'none'})")

    def to_json(self) -> bytes:
        try:
            return self.model_dump_json(exclude_defaults=True).encode()
        except PydanticSerializationError:
            raise InputError("the request holds text that is not valid Unicode") from None


class GroundRequest(Options, Request):
    image: str = IMAGE
    regions: list[Region] = Field(description=f"At most {limits.REGIONS:,}")
    classes: str | list[str | Category] | dict[str, Any] | None = Field(
        None, description="`coco`, `coco-things`, `ade20k`, typed names, a list or a map; free text if left out"
    )

    @field_validator("regions", "classes", mode="before")
    @classmethod
    def _refuse_early(cls, items: Any, info: Any) -> Any:
        if isinstance(items, list | dict):
            check_count(len(items), info.field_name)
        return items


class PhraseRequest(Request):
    image: str = IMAGE
    phrase: Phrase | list[Phrase] = Field(description="Several phrases share one encoding, and get a list back")


def check_count(count: int, what: str) -> None:
    limit = limits.CLASSES if what == "classes" else limits.REGIONS
    if count > limit:
        raise LimitError(f"{count:,} {what} is over the limit of {limit:,}")


class Responder(Protocol):
    """Answers interactive requests."""

    async def ground(self, request: GroundRequest) -> Grounding: ...

    async def locate(self, request: PhraseRequest) -> list[Location]: ...


@dataclass(frozen=True)
class PipelineResponder:
    stack: Stack
    defaults: Options

    async def ground(self, request: GroundRequest) -> Grounding:
        method = request.resolve(self.defaults)
        photo, vocabulary = await asyncio.to_thread(
            lambda: (
                load_photo(from_base64(request.image)),
                None if request.classes is None else parse_classes(request.classes),
            )
        )
        return await self.stack.ground(photo, request.regions, vocabulary, method)

    async def locate(self, request: PhraseRequest) -> list[Location]:
        photo = await asyncio.to_thread(lambda: load_photo(from_base64(request.image)))
        return await self.stack.locate(photo, [request.phrase] if isinstance(request.phrase, str) else request.phrase)
