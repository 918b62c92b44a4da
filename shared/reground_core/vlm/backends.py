"""From settings to a VLM for each role."""

from typing import Literal

from reground_core.settings import Settings
from reground_core.vlm import VLM
from reground_core.vlm.local import LocalModel, LocalVLM


class Backends:
    """Roles that name the same model share its weights, encoded views and prefixes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._local: dict[str, LocalModel] = {}

    def open(self, role: Literal["agent", "verifier"]) -> VLM:
        spec, adapter = self._settings.spec(role), self._settings.adapter if role == "verifier" else None
        if spec.backend == "transformers":
            return self.local(spec.model, adapter)
        from reground_core.vlm.remote import open_remote

        return open_remote(spec, self._settings, adapter)

    def local(self, name: str, adapter: str | None = None) -> LocalVLM:
        if name not in self._local:
            self._local[name] = LocalModel(name, self._settings)
        if adapter:
            self._local[name].adapter = adapter
        return LocalVLM(self._local[name], adapted=bool(adapter))
