"""The bodies of `POST /ground`, `POST /find` and `POST /locate`."""

from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic_core import PydanticSerializationError

from reground_core import limits
from reground_core.errors import InputError, LimitError
from reground_core.finding import LIKELY
from reground_core.methods import Options
from reground_core.protocols import Phrase
from reground_core.regions import Region
from reground_core.settings import Settings
from reground_core.vocabulary import Category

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


class LabelledRegion(Region):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str | None = Field(
        None, max_length=limits.NAME_CHARACTERS, description="What it is said to be. A label that is a class is audited"
    )


class NamingRequest(Options, Request):
    image: str = IMAGE
    classes: str | list[str | Category] | dict[str, Any] | None = Field(
        None, description="`coco`, `coco-things`, `ade20k`, typed names, a list or a map; free text if left out"
    )
    examples: list[str] = Field(
        [],
        max_length=100,
        description="Paths in the server's data folder: each a labelled dataset, a folder for each class, or a run",
    )

    @field_validator("regions", "classes", mode="before", check_fields=False)
    @classmethod
    def _refuse_early(cls, items: Any, info: Any) -> Any:
        if isinstance(items, list | dict):
            check_count(len(items), info.field_name)
        return items


class GroundRequest(NamingRequest):
    regions: list[LabelledRegion] = Field(description=f"At most {limits.REGIONS:,}")


class FindOptions(BaseModel):
    model_config = ConfigDict(frozen=True)

    boxes_only: bool = Field(False, description="Leave out the masks, and the model that draws them")
    min_score: float = Field(LIKELY, ge=0, le=1, description="How likely to be an object a region has to be")


class FindRequest(FindOptions, NamingRequest):
    pass


class GroundCall(GroundRequest):
    """What the orchestrator may ask of a worker, and a user may not ask of the orchestrator."""

    kept_examples: str | None = None
    """Examples that the server keeps itself, by their path in its folder of runs."""


class PhraseRequest(Request):
    image: str = IMAGE
    phrase: Phrase | list[Phrase] = Field(description="Several phrases share one encoding, and get a list back")


def check_count(count: int, what: str) -> None:
    limit = limits.CLASSES if what == "classes" else limits.REGIONS
    if count > limit:
        raise LimitError(f"{count:,} {what} is over the limit of {limit:,}")
