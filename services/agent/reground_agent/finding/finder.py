"""The finder of the agent service."""

from reground_core.errors import ModelError
from reground_core.finding import FindRequest, Found, Search, TeachRequest
from reground_core.settings import Settings


class Finder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def identify_finder(self, request: Search) -> str:
        raise ModelError("no finder model is installed")

    async def teach(self, request: TeachRequest) -> list[str]:
        raise ModelError("no finder model is installed")

    async def find(self, request: FindRequest) -> list[Found]:
        raise ModelError("no finder model is installed")
