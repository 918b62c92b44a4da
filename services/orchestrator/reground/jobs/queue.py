"""The queue: pydocket, on Redis or in memory. It carries ids, and holds nothing that cannot be sent again.

pydocket has no priorities, so calls and the steps of jobs each have a docket, and slots of their own in a worker.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from docket import Docket, Worker
from redis.exceptions import RedisError

from reground.jobs.loops import repeating
from reground.jobs.metrics import CALLS
from reground_core.errors import BusyError, InputError, UnavailableError, error_for
from reground_core.http.observe import reported, request_id
from reground_core.settings import Settings

Answer = Callable[[str, bytes], Awaitable[bytes]]
"""From a call's kind and body to the body of its reply."""
Step = Callable[[str, int | None], Awaitable[None]]
"""Does one image of a job; with no image, starts or ends the job."""

PULSE_KEY, WAITING_KEY = "reground:pulse", "reground:waiting"
BEAT_SECONDS = 1
CALL_SECONDS = 30
"""How long a call's keys outlive the last sign of its caller."""
CALL_ATTEMPTS = 2
SILENT_BEATS = 3
CONNECT_BEATS = 4

# Nothing here uses its strikes, and it would repeat every outage that the rest reports.
logging.getLogger("docket.strikelist").disabled = True


class Queue:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._waiting = settings, 0
        url = _url(settings)
        self._calls, self._steps = (
            Docket(name, url, heartbeat_interval=timedelta(seconds=BEAT_SECONDS), execution_ttl=timedelta(0))
            for name in ("reground-calls", "reground-steps")
        )
        self._calls.register(self._take_call)
        self._steps.register(self._take_step)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._calls, self._steps:
            for _ in range(CONNECT_BEATS - 1):
                with suppress(UnavailableError):
                    await self.ping()
                    break
                await asyncio.sleep(BEAT_SECONDS)
            await self.ping()
            yield

    async def ping(self) -> None:
        async with self._redis() as redis:
            await redis.exists(PULSE_KEY)

    async def workers(self) -> int:
        async with self._redis():
            return len(await self._steps.workers())

    async def offer(self, job: str, images: Iterable[int | None]) -> None:
        """Queue these steps, but for those that are queued or running already."""
        steps = [self._steps.call(self._take_step, key=f"{job}:{image}")(job, image) for image in images]
        async with self._redis():
            await self._steps.add_many(steps)

    async def call(self, kind: str, body: bytes) -> bytes:
        """A worker's reply, or the error that it raised."""
        if self._waiting >= self._settings.queue_limit:
            raise BusyError(f"the queue is full, with {self._waiting} calls: try again shortly")
        key = f"reground:call:{uuid.uuid4().hex}"
        self._waiting += 1
        CALLS.inc()
        try:
            reply = await self._await_reply(key, {"kind": kind, "body": body, "request": request_id.get()})
        finally:
            self._waiting -= 1
            CALLS.dec()
            with suppress(UnavailableError):
                async with self._redis() as redis, redis.pipeline() as pipeline:
                    await pipeline.delete(key).zrem(WAITING_KEY, key).execute()
        status, content = int(reply[:3]), reply[3:]
        if status != 200:
            raise error_for(status, content.decode())
        return content

    async def give_way(self) -> None:
        """Wait while any interactive call is open, but not so long that a steady stream of them ends all jobs."""
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(self._settings.yield_seconds):
                while await self._has_calls():
                    await asyncio.sleep(0.05)

    @asynccontextmanager
    async def working(self, prepare: Callable[[], Awaitable[None]], answer: Answer, step: Step) -> AsyncIterator[None]:
        """Be a worker. Callers know of it from the start, and so wait while `prepare` loads the models."""
        settings, self._answer, self._step = self._settings, answer, step
        async with AsyncExitStack() as running:
            await running.enter_async_context(repeating(self._beat, BEAT_SECONDS))
            await prepare()
            for docket, slots in ((self._calls, settings.worker_calls), (self._steps, settings.worker_images)):
                work = partial(self._work, docket, slots)
                await running.enter_async_context(repeating(work, BEAT_SECONDS, settings.stop_seconds))
            yield

    async def _work(self, docket: Docket, slots: int) -> None:
        """Cancelled once, it finishes what it holds. Cancelled again, it hands that back to the queue."""
        async with Worker(
            docket,
            concurrency=slots,
            redelivery_timeout=timedelta(seconds=self._settings.lease_seconds),
            reconnection_delay=timedelta(seconds=BEAT_SECONDS),
            scheduling_resolution=timedelta(seconds=BEAT_SECONDS),
            schedule_automatic_tasks=False,
        ) as worker:
            await worker.run_forever()

    async def _await_reply(self, key: str, call: dict[str, Any]) -> bytes:
        stored, silent = False, 0
        while silent < SILENT_BEATS:
            async with self._redis() as redis, redis.pipeline() as pipeline:
                if not stored:
                    pipeline.hset(key, mapping=call)
                pipeline.zadd(WAITING_KEY, {key: time.time() + SILENT_BEATS * BEAT_SECONDS})
                *_, kept, alive = await pipeline.expire(key, CALL_SECONDS).exists(PULSE_KEY).execute()
                if not stored:
                    await self._calls.add(self._take_call)(key)
                if reply := await redis.blpop([f"{key}:reply"], timeout=BEAT_SECONDS):
                    return reply[1]
            # A Redis that was emptied meanwhile is sent the call again.
            stored, silent = bool(kept), 0 if alive else silent + 1
        raise UnavailableError("no worker is running: start `reground worker` with the same REGROUND_REDIS_URL")

    async def _take_call(self, key: str) -> None:
        async with self._redis() as redis, redis.pipeline() as pipeline:
            pipeline.hincrby(key, "attempt", 1).hgetall(key).expire(key, CALL_SECONDS)
            attempt, call, _ = await pipeline.execute()
        if b"body" not in call:
            return
        request_id.set(call[b"request"].decode())
        try:
            if attempt > CALL_ATTEMPTS:
                raise UnavailableError(f"{CALL_ATTEMPTS} workers died while they answered this call")
            reply = b"200" + await self._answer(call[b"kind"].decode(), call[b"body"])
        except Exception as error:
            failure = reported(error)
            reply = f"{failure.status}{failure}".encode(errors="replace")
        async with self._redis() as redis, redis.pipeline() as pipeline:
            await pipeline.rpush(f"{key}:reply", reply).expire(f"{key}:reply", CALL_SECONDS).execute()

    async def _take_step(self, job: str, image: int | None) -> None:
        await self._step(job, image)

    async def _has_calls(self) -> bool:
        async with self._redis() as redis:
            return bool(await redis.zcount(WAITING_KEY, time.time(), "+inf"))

    async def _beat(self) -> None:
        async with self._redis() as redis:
            await redis.set(PULSE_KEY, "1", px=int(self._settings.lease_seconds * 1000))
            await redis.zremrangebyscore(WAITING_KEY, 0, time.time())

    @asynccontextmanager
    async def _redis(self) -> AsyncIterator[Any]:
        try:
            async with asyncio.timeout(CALL_SECONDS), self._calls.redis() as redis:
                yield redis
        except (RedisError, TimeoutError) as error:
            raise UnavailableError(f"cannot use Redis: {str(error) or 'it does not answer'}") from None


def _url(settings: Settings) -> str:
    if settings.redis_url is None:
        return f"memory://{uuid.uuid4().hex}"
    try:
        url = urlsplit(settings.redis_url.get_secret_value())
        if url.scheme not in ("redis", "rediss") or not url.hostname or url.port == 0:
            raise ValueError
    except ValueError:
        raise InputError("REGROUND_REDIS_URL must look like redis://HOST:PORT/DATABASE, or rediss://...") from None
    if settings.redis_password:
        password = quote(settings.redis_password.get_secret_value(), safe="")
        url = url._replace(netloc=f"{url.username or ''}:{password}@{url.netloc.rpartition('@')[2]}")
    # Each waiting call holds a connection.
    return url._replace(query=f"{url.query}&max_connections={settings.queue_limit + 100}".lstrip("&")).geturl()
