"""Failures that a user can act on. Each message is one line that names the cause."""

from pydantic import ValidationError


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


def explain(error: ValidationError) -> str:
    """Pydantic's first complaints as one line, without the input, which may be a whole image."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ").replace("Value error, ", "")
        for item in error.errors()[:3]
    )
