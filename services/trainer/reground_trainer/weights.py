"""Which weights are trained, and how they are saved."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import peft

from reground_trainer.recipe import Recipe
from reground_verifier.locate.matchers.base import Matcher
from reground_verifier.locate.matchers.blip import BlipMatcher

PROJECTIONS = "q_proj|k_proj|v_proj|o_proj|query|key|value"


def unfreeze(matcher: Matcher, name: str, layers: Sequence[int], recipe: Recipe) -> Callable[[Path], None]:
    """Make weights trainable, in place. The result saves them in the form that the verifier loads."""

    def save_model(folder: Path) -> None:
        matcher.model.save_pretrained(folder)
        matcher.processor.save_pretrained(folder)

    if recipe.full:
        matcher.model.requires_grad_(True)
        return save_model
    # Layers below the first traced one stay as they are, so the backward pass ends there.
    blocks = next(path for path, module in matcher.model.named_modules() if module is matcher.blocks)
    numbers = "|".join(map(str, range(min(layers), len(matcher.blocks))))
    targets = rf"{re.escape(blocks)}\.({numbers})\..*\.({PROJECTIONS})"
    config = peft.LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules=targets)
    adapted = peft.get_peft_model(matcher.model, config).eval()
    config.base_model_name_or_path = name

    def save_adapter(folder: Path) -> None:
        adapted.save_pretrained(folder, save_embedding_layers=False)

    def save_merged(folder: Path) -> None:
        adapted.merge_and_unload()
        save_model(folder)

    # An adapter belongs to the verifier, which BLIP cannot be.
    return save_merged if isinstance(matcher, BlipMatcher) else save_adapter
