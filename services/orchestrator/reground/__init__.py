"""Name image regions with a vision-language model, and verify each name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reground.client import Client
    from reground.grounder import Grounder
    from reground.results import Grounding, RegionResult
    from reground.runs import Run
    from reground_core.errors import RegroundError
    from reground_core.protocols import Location
    from reground_core.regions import Region

__all__ = ["Client", "Grounder", "Grounding", "Location", "Region", "RegionResult", "RegroundError", "Run"]

# Imported on first use, so that `reground --help` is quick.
_HOMES = {
    "Client": "reground.client",
    "Grounder": "reground.grounder",
    "Grounding": "reground.results",
    "Location": "reground_core.protocols",
    "Region": "reground_core.regions",
    "RegionResult": "reground.results",
    "RegroundError": "reground_core.errors",
    "Run": "reground.runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'reground' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
