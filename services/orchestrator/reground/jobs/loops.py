"""Work that goes on in the background for as long as a process serves."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from reground_core.http.observe import note, reported


@asynccontextmanager
async def repeating(work: Callable[[], Awaitable[object]], every: float, grace: float = 1) -> AsyncIterator[None]:
    """Do `work` again and again, whatever it raises. At the end it is cancelled, and again after `grace` seconds."""

    async def repeat() -> None:
        trouble = None
        while not task.cancelling():
            try:
                await work()
                trouble = None
            except Exception as error:
                if repr(error) != trouble:
                    note("waiting", logging.WARNING, cause=str(reported(error)))
                trouble = repr(error)
            await asyncio.sleep(every)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        for seconds in (grace, 5):
            task.cancel()
            await asyncio.wait([task], timeout=seconds)
