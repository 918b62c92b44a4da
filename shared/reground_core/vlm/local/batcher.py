"""Turns concurrent calls into batches for the model thread."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence

from reground_core.hardware import on_model_thread


class Batcher[Job, Result]:
    """First come, first served. A batch holds the jobs of up to `size` groups, and a group is one view."""

    def __init__(self, run: Callable[[Sequence[Job]], Sequence[Result]], size: int) -> None:
        self._run, self._size = run, size
        self._waiting: deque[tuple[Hashable, Job, asyncio.Future[Result]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, group: Hashable, job: Job) -> Result:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((group, job, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            # Calls that were gathered together arrive over a few turns of the loop.
            arrived = 0
            while arrived != len(self._waiting):
                arrived = len(self._waiting)
                await asyncio.sleep(0)
            groups: set[Hashable] = set()
            batch = []
            while self._waiting and len(groups | {self._waiting[0][0]}) <= self._size:
                group, job, future = self._waiting.popleft()
                if not future.done():
                    groups.add(group)
                    batch.append((job, future))
            await self._serve(batch)

    async def _serve(self, batch: list[tuple[Job, asyncio.Future[Result]]]) -> None:
        if not batch:
            return
        try:
            results = await on_model_thread(lambda: self._run([job for job, _ in batch]))
        except Exception as error:
            if len(batch) > 1:
                # One job's fault, or too little memory for all at once, must not fail its neighbours.
                await self._serve(batch[: len(batch) // 2])
                await self._serve(batch[len(batch) // 2 :])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)
