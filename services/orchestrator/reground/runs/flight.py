"""How much is worked on at once."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from reground_core import limits
from reground_core.settings import Settings


class PixelBudget:
    """The images in flight hold no more pixels together than the largest image may alone."""

    def __init__(self) -> None:
        self._free, self._turn, self._released = limits.IMAGE_PIXELS, asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def holding(self, pixels: int) -> AsyncIterator[None]:
        # In turn, or small images would keep a large one waiting for ever.
        async with self._turn:
            while self._free < pixels:
                self._released.clear()
                await self._released.wait()
            self._free -= pixels
        try:
            yield
        finally:
            self._free += pixels
            self._released.set()


def images_in_flight(settings: Settings) -> int:
    """One image is decoded while a model has another. A GPU or a server wants more to batch."""
    if settings.agent_url or settings.spec("agent").backend != "transformers":
        return 8
    return 2 if settings.device == "cpu" else 4


async def work_through(tasks: Iterable[int], do: Callable[[int], Awaitable[Any]], at_once: int) -> None:
    """The first error stops the others, and is raised as it is."""
    waiting = iter(tasks)

    async def work() -> None:
        for task in waiting:
            await do(task)

    workers = [asyncio.create_task(work()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
