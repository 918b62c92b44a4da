"""Models behind a server: vLLM, or anything that speaks OpenAI's chat API."""

from reground_core.errors import InputError
from reground_core.settings import ModelSpec, Settings
from reground_core.vlm import VLM
from reground_core.vlm.remote.compatible import CompatibleVLM
from reground_core.vlm.remote.connection import Connection
from reground_core.vlm.remote.vllm import VllmVLM


def open_remote(spec: ModelSpec, settings: Settings, adapter: str | None = None) -> VLM:
    """It makes no request. `adapter` is the name that vLLM serves a LoRA under."""
    if spec.backend == "vllm":
        return VllmVLM(Connection(spec, settings, adapter), spec.model, settings.trust_remote_code)
    if adapter:
        raise InputError("the openai back end cannot load an adapter: serve the tuned model, as the verifier's model")
    return CompatibleVLM(Connection(spec, settings))
