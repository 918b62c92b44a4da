"""Which weights are trained, and how they are saved."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch

from reground_core.settings import Settings
from reground_trainer.recipe import Recipe
from reground_verifier.locate.matchers.base import Matcher
from reground_verifier.locate.matchers.blip import BlipMatcher
from reground_verifier.locate.models import load_matcher, parse_layers

PROJECTIONS = "q_proj|k_proj|v_proj|o_proj|query|key|value"
# How many times in a run a following teacher would catch up, at its first speed.
FOLLOWING = 2.4


@dataclass(frozen=True)
class Student:
    matcher: Matcher
    layers: Sequence[int]
    save: Callable[[Path], None]
    """It writes the weights in the form that the verifier loads."""
    teacher: Callable[[], AbstractContextManager[Matcher]]
    """It lends the model that training started from."""
    follower: BlipMatcher | None = None
    """The teacher, if it slowly follows. A whole BLIP gains from its match loss, and would be taught old mistakes."""

    def lead(self, steps: int) -> None:
        """Call it after each of a run's steps."""
        if self.follower:
            self.follower.approach(self.matcher.model, min(FOLLOWING / steps, 1))

    def stored(self, trained: dict[str, Any]) -> dict[str, Any]:
        """All the weights that a checkpoint needs."""
        return trained | (dict(self.follower.model.named_parameters("teacher")) if self.follower else {})


def unfreeze(name: str, settings: Settings, recipe: Recipe) -> Student:
    """Load the model, with the weights that the recipe trains made trainable."""
    matcher = load_matcher(name, settings)
    layers = parse_layers(settings.locate_layers, matcher)

    def save_model(folder: Path) -> None:
        matcher.model.save_pretrained(folder)
        matcher.processor.save_pretrained(folder)

    if recipe.full:
        matcher.model.requires_grad_(True)
        teacher = load_matcher(name, settings) if recipe.objective == "taught" else matcher
        follower = teacher if isinstance(teacher, BlipMatcher) and teacher is not matcher else None
        return Student(matcher, layers, save_model, lambda: nullcontext(teacher), follower)
    # Layers below the first traced one stay as they are, so the backward pass ends there.
    blocks = next(path for path, module in matcher.model.named_modules() if module is matcher.blocks)
    numbers = "|".join(map(str, range(min(layers), len(matcher.blocks))))
    targets = rf"{re.escape(blocks)}\.({numbers})\..*\.({PROJECTIONS})"
    torch.manual_seed(recipe.seed)
    config = peft.LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules=targets)
    adapted = peft.get_peft_model(matcher.model, config).eval()
    config.base_model_name_or_path = name

    def save_adapter(folder: Path) -> None:
        adapted.save_pretrained(folder, save_embedding_layers=False)

    def save_merged(folder: Path) -> None:
        adapted.merge_and_unload()
        save_model(folder)

    @contextmanager
    def untuned() -> Iterator[Matcher]:
        with adapted.disable_adapter():
            yield matcher

    # An adapter belongs to the verifier, which BLIP cannot be.
    return Student(matcher, layers, save_merged if isinstance(matcher, BlipMatcher) else save_adapter, untuned)
