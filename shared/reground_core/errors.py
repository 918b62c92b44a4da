"""Failures that a user can act on. Each message is one line that names the cause."""

from collections.abc import Sequence
from typing import Any, Protocol


class RegroundError(Exception):
    """The CLI prints the message alone, and the HTTP services answer with `status`."""

    status = 500


class InputError(RegroundError):
    """The request, a file or a setting is wrong. Trying again does not help."""

    status = 422


class LimitError(InputError):
    """The input is past a stated limit."""

    status = 413


class ModelError(RegroundError):
    """A model cannot be loaded, or its server refuses what is asked of it."""

    status = 502


class UnavailableError(RegroundError):
    """A service is down or overloaded. The same call may work later."""

    status = 503


class BusyError(UnavailableError):
    """The queue is full."""

    status = 429


def error_for(status: int, message: str) -> RegroundError:
    """The error that a service's status stands for."""
    kinds = {kind.status: kind for kind in (LimitError, ModelError, UnavailableError, BusyError)}
    return kinds.get(status, InputError if status < 500 else RegroundError)(message)


class _Invalid(Protocol):
    def errors(self) -> Sequence[Any]: ...


def explain(error: _Invalid) -> str:
    """Pydantic's first complaints as one line, without the input, which may be a whole image."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ").replace("Value error, ", "")
        for item in error.errors()[:3]
    )
