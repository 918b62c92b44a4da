"""The mapper service: the encoders, and the sentence model that maps free text to a class."""

from reground_core.encoders.service import Encoders
from reground_core.hardware import on_model_thread
from reground_core.protocols import Identity, MapRequest, Match
from reground_core.settings import Settings
from reground_mapper.sentences import Sentences


class Mapper(Encoders):
    """The sentence model is downloaded and loaded only when text is mapped."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._sentences = Sentences(settings.mapper_model, settings.device)

    async def identify(self) -> Identity:
        return Identity(model=self._sentences.name)

    async def map(self, request: MapRequest) -> list[list[Match]]:
        return await on_model_thread(lambda: self._sentences.nearest(request)) if request.texts else []
