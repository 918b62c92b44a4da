"""Request ids, JSON logs and Prometheus metrics. No header, query or body is ever logged."""

import json
import logging
import re
import time
import uuid
from contextvars import ContextVar
from datetime import UTC, datetime
from http import HTTPMethod

from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reground_core.errors import RegroundError

request_id: ContextVar[str] = ContextVar("request_id", default="")
"""The call that the running code serves. It travels to other services as `X-Request-ID`."""

log = logging.getLogger("reground")
REQUESTS = Histogram(
    "reground_http_request_seconds",
    "Time to answer a request",
    ["method", "route", "status"],
    buckets=(0.01, 0.05, 0.25, 1, 2.5, 5, 15, 60, 300),
)
_PLAIN_ID = re.compile(r"[\w.:-]{1,100}", re.ASCII)


def note(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    log.log(level, event, extra={"fields": fields})


def reported(error: Exception) -> RegroundError:
    """The error as a caller may see it. One that is not ours is a bug: its traceback goes to the log alone."""
    if isinstance(error, RegroundError):
        return error
    log.error("internal error", exc_info=error)
    return RegroundError(f"internal error ({type(error).__name__}): see the log for {request_id.get() or 'details'}")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            # A warning is an outage that is being waited out, and comes again every second.
            serious = record.levelno >= logging.ERROR
            line["error"] = self.formatException(record.exc_info) if serious else repr(record.exc_info[1])
        return json.dumps({name: value for name, value in line.items() if value != ""}, default=str)


def log_as_json(level: str) -> None:
    """One object a line on stderr. Libraries give only their warnings: below that they log URLs and bodies."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("reground", "reground_core"):
        logging.getLogger(name).setLevel(level.upper())


class Observer:
    """Gives each request an id, a log line and a place in the metrics."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        token = request_id.set(given if _PLAIN_ID.fullmatch(given) else uuid.uuid4().hex)
        started, status = time.perf_counter(), 0

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)["x-request-id"] = request_id.get()
            await send(message)

        try:
            await self.app(scope, receive, stamped)
        except Exception as error:
            if status:
                raise
            await JSONResponse({"detail": str(reported(error))}, 500)(scope, receive, stamped)
        finally:
            seconds, route = time.perf_counter() - started, getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            REQUESTS.labels(method, route, status).observe(seconds)
            level = logging.DEBUG if method == "GET" and status == 200 else logging.INFO
            note("request", level, method=method, route=route, status=status, ms=round(seconds * 1000, 1))
            request_id.reset(token)
