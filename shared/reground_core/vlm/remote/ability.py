"""Finding out once whether a server can score, though many calls start together."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from reground_core.errors import UnavailableError
from reground_core.vlm import CannotScoreError


class Ability:
    """The first call goes alone. Its `CannotScoreError` is every later call's, and its success lets them all go."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._proven = False
        self._lacking: str | None = None
        self._outage: UnavailableError | None = None

    async def use[T](self, call: Callable[[], Awaitable[T]]) -> T:
        earlier_outage = self._outage
        async with self._lock:
            if self._lacking is not None:
                raise CannotScoreError(self._lacking)
            if not self._proven:
                # Those who waited through an outage share it, rather than each retry in turn.
                if self._outage is not earlier_outage:
                    raise UnavailableError(str(self._outage))
                try:
                    result = await call()
                except CannotScoreError as error:
                    self._lacking = str(error)
                    logging.getLogger(__name__).warning("%s; generating instead", error)
                    raise
                except UnavailableError as error:
                    self._outage = error
                    raise
                self._proven = True
                return result
        return await call()
