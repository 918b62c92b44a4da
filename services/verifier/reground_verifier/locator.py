"""Locating a phrase."""

from reground_core.prompts import Prompts
from reground_core.settings import Settings
from reground_core.vlm.backends import Backends
from reground_verifier.verifier import Locator


def build_locator(settings: Settings, backends: Backends, prompts: Prompts) -> Locator | None:
    """None where no model of this process can give gradients. It loads nothing."""
    return None
