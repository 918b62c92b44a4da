"""Running an application until it is told to stop."""

import asyncio
import os
import signal
import socket

import uvicorn
from fastapi import FastAPI

from reground_core.errors import InputError
from reground_core.http.guard import is_loopback
from reground_core.http.observe import note

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Longer than a client keeps an idle connection, so that none is closed under a request.
KEEP_ALIVE_SECONDS = 75


def claim_port(host: str, port: int, api_key: str | None) -> socket.socket:
    """Bound before any model loads, so that a refusal comes at once. Nothing listens on it yet."""
    if not is_loopback(host) and not api_key:
        raise InputError(f"set REGROUND_API_KEY to serve on {host}: without a key, only loopback is allowed")
    # asyncio turns Nagle's 40 ms delay off only for a socket that names its protocol.
    claimed = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    # On Windows the option would let a second server take the same port.
    if os.name == "posix":
        claimed.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        claimed.bind((host, port))
    except OSError as error:
        claimed.close()
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return claimed


async def serve(app: FastAPI, claimed: socket.socket | None, stop_seconds: int) -> None:
    """A first SIGTERM or Ctrl-C lets the work in hand finish; a second one ends the process."""
    # The lifespan is entered here because uvicorn would turn its errors into tracebacks.
    async with app.router.lifespan_context(app):
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))
        if claimed is None:
            note("ready")
            await stopped.wait()
        else:
            claimed.listen()
            host, port = claimed.getsockname()[:2]
            note("ready", url=f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
            config = uvicorn.Config(
                app,
                lifespan="off",
                log_config=None,
                access_log=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=stop_seconds,
            )
            await uvicorn.Server(config).serve([claimed])
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        note("stopping")
