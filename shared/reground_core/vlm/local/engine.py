"""A loaded Transformers model, with the runner that suits it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from reground_core.errors import ModelError
from reground_core.hardware import placement
from reground_core.hub import loading
from reground_core.settings import Settings
from reground_core.vlm import Generated, Scored
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.local import attention, quantized
from reground_core.vlm.local.decoder import Decoder
from reground_core.vlm.local.jobs import Generate, Score
from reground_core.vlm.local.runner import PlainRunner, TreeRunner


class Engine:
    def __init__(self, model: Any, processor: Any, revision: str, cache_bytes: int) -> None:
        self.model, self.revision = model.eval().requires_grad_(False), revision
        # By default SmolVLM cuts a photo into as many as 17 tiles, at 17 times the cost.
        if getattr(processor.image_processor, "do_image_splitting", False):
            processor.image_processor.do_image_splitting = False
        self.chat = ChatFormat(processor)
        head = self.chat.head() if Decoder.fits(model) else None
        self.runner = TreeRunner(model, self.chat, head, cache_bytes) if head else PlainRunner(model, self.chat)
        self._lora: list[Any] = []
        attention.install(model)

    @classmethod
    def load(cls, folder: Path, revision: str, settings: Settings, adapter: str | None = None) -> Engine:
        with loading(revision.partition("@")[0]):
            options = {"trust_remote_code": settings.trust_remote_code}
            device, dtype = placement(settings.device, settings.dtype)
            config = transformers.AutoConfig.from_pretrained(folder, **options)
            eight_bits = settings.dtype is None and quantized.pays(config, device, dtype)
            load = transformers.AutoModelForImageTextToText.from_pretrained
            model = load(folder, dtype="auto" if eight_bits else dtype, **options)
            if eight_bits:
                quantized.install(model, folder, revision, settings.cache_dir)
            processor = transformers.AutoProcessor.from_pretrained(folder, **options)
            engine = cls(model.to(device), processor, revision, settings.cache_megabytes * 10**6)
        if adapter:
            engine.load_adapter(Path(adapter))
        return engine

    def load_adapter(self, folder: Path) -> None:
        from peft.tuners.tuners_utils import BaseTunerLayer

        with loading(f"the adapter {folder}"):
            self.model.load_adapter(str(folder))
        self.model.eval().requires_grad_(False)
        self._lora = [module for module in self.model.modules() if isinstance(module, BaseTunerLayer)]
        if set(self._lora) - set(self.model.get_decoder().modules()):
            raise ModelError(f"the adapter {folder} changes the vision tower: merge it, and use it as verifier model")
        for layer in self._lora:
            # PEFT gives an adapter the format of the stored weights, which in 8 bits is not the one computed in.
            for part in set(layer.children()) - {layer.base_layer}:
                part.to(self.model.dtype)

    def switch_adapter(self, on: bool) -> None:
        for layer in self._lora:
            if layer.disable_adapters == on:
                layer.enable_adapters(on)
                layer.requires_grad_(False)

    @torch.no_grad()
    def run(self, jobs: Sequence[Score | Generate]) -> list[Scored | Generated]:
        results: dict[int, Scored | Generated] = {}
        for kind, adapted in dict.fromkeys((type(job), job.adapted) for job in jobs):
            group: dict[int, Any] = {
                i: job for i, job in enumerate(jobs) if (type(job), job.adapted) == (kind, adapted)
            }
            self.switch_adapter(adapted)
            serve = self.runner.score if kind is Score else self.runner.generate
            results.update(zip(group, serve(list(group.values()), adapted), strict=True))
        return [results[index] for index in range(len(jobs))]
