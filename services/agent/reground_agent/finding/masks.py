"""SAM, prompted with boxes or points. It sees fewer pixels than it was trained with, which a CPU can afford."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from reground_agent.finding.boxes import areas, tiles, whole_in
from reground_core.encoders.checkpoint import Checkpoint
from reground_core.finding import Found
from reground_core.hardware import placement
from reground_core.hub import loading
from reground_core.regions import BoxXYXY, Region, Shape
from reground_core.settings import Settings

# Two of its windows of attention along a side, so that none is padded.
CPU_SIDE = 448
PROMPTS_AT_ONCE = 16
# Tiles show the median object at this many pixels or more.
OBJECT_SIDE, MOST_ACROSS = 20, 3
# A mask that fills less of its box is of something else.
LEAST_FILL = 0.1

Prompter = Callable[[np.ndarray], Iterator[tuple[np.ndarray, np.ndarray]]]
"""For each box one mask, and for each point three: their logits over a window, and SAM's estimate of each."""


class Segmenter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._checkpoint = Checkpoint(settings.mask_model, "sam", "SAM")
        self.identity = self._checkpoint.identity

    def outline(self, pixels: Image.Image, found: Sequence[Found]) -> list[Found]:
        """Each with a mask inside its box, unless it has one or SAM sees nothing there."""
        result = list(found)
        waiting = np.array([place for place, one in enumerate(found) if one.shape.counts is None], int)
        if not len(waiting):
            return result
        boxes = np.array([one.shape.box_xyxy for one in found])
        seen = np.median(areas(boxes[waiting])) ** 0.5 * self._side / max(pixels.size)
        across = int(min(np.ceil(OBJECT_SIDE / seen), np.ceil(max(pixels.size) / self._side), MOST_ACROSS))
        for window in [*tiles(pixels.size, across), (0, 0, *pixels.size)]:
            inside = whole_in(boxes[waiting], window, pixels.size)
            here, waiting = waiting[inside], waiting[~inside]
            drawn = self.see(pixels, window)(boxes[here]) if len(here) else ()
            for place, (logits, _) in zip(here, drawn, strict=True):
                result[place] = with_mask(found[place], logits[0], window)
        return result

    def see(self, pixels: Image.Image, window: BoxXYXY) -> Prompter:
        model, side = self._model, self._side
        import torch

        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.tensor(values[None], dtype=torch.float32, device=model.device)

        config = self._checkpoint.read("preprocessor_config.json")
        square = np.asarray(pixels.resize((side, side), Image.Resampling.BILINEAR, window)) / 255
        normal = ((square - config["image_mean"]) / config["image_std"]).transpose(2, 0, 1)
        with torch.inference_mode():
            seen = model.get_image_embeddings(tensor(normal))

        def prompt(prompts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            pairs = prompts.shape[1] // 2
            scaled = (prompts - window[:2] * pairs) * side / np.tile(np.subtract(window[2:], window[:2]), pairs)
            for start in range(0, len(scaled), PROMPTS_AT_ONCE):
                some = tensor(scaled[start : start + PROMPTS_AT_ONCE])
                asked = {"input_boxes": some} if pairs == 2 else {"input_points": some[:, :, None]}
                with torch.inference_mode():
                    answer = model(image_embeddings=seen, multimask_output=pairs == 1, **asked)
                yield from zip(answer.pred_masks[0].cpu().numpy(), answer.iou_scores[0].cpu().numpy(), strict=True)

        return prompt

    @property
    def _side(self) -> int:
        return self._model.config.vision_config.image_size

    @cached_property
    def _model(self) -> Any:
        device, _ = placement(self._settings.device, None)
        with loading(self._checkpoint.name):
            import torch
            from transformers import SamConfig, SamModel

            config = SamConfig.from_pretrained(self._checkpoint.folder)
            vision, prompts = config.vision_config, config.prompt_encoder_config
            if device.startswith("cpu"):
                vision.image_size = prompts.image_size = min(vision.image_size, CPU_SIDE)
                prompts.image_embedding_size = vision.image_size // vision.patch_size
            model = SamModel.from_pretrained(
                self._checkpoint.folder, config=config, dtype="float32", ignore_mismatched_sizes=True
            )
            for name, weights in model.named_parameters():
                if name.endswith(("pos_embed", "rel_pos_h", "rel_pos_w")):
                    weights.data = _resized(torch.tensor(self._checkpoint.tensor(name)), weights.shape)
            return model.to(device).eval()


def with_mask(found: Found, logits: np.ndarray, window: BoxXYXY) -> Found:
    """`logits` cover the window. Only the part in the box is enlarged."""
    shape = found.shape
    cells = np.divide(logits.shape[::-1], np.subtract(window[2:], window[:2]))
    part = (np.subtract(shape.box_xyxy, window[:2] * 2) * np.tile(cells, 2)).clip(0, logits.shape[::-1] * 2)
    inside = np.asarray(Image.fromarray(logits).resize(shape.size_wh, Image.Resampling.BICUBIC, tuple(part))) > 0
    if inside.mean() < LEAST_FILL or not (rle := Region.from_mask(inside).rle):
        return found
    masked = Shape(box_xyxy=shape.box_xyxy, counts=str(rle.counts), area=int(inside.sum()))
    return found.model_copy(update={"shape": masked})


def _resized(positions: Any, shape: Sequence[int]) -> Any:
    """Absolute positions are (1, rows, columns, width), and relative ones (distances, width)."""
    from torch.nn.functional import interpolate

    if len(shape) == 4:
        return interpolate(positions.permute(0, 3, 1, 2), shape[1:3], mode="bicubic").permute(0, 2, 3, 1).contiguous()
    return interpolate(positions.T[None], shape[0], mode="linear", align_corners=True)[0].T.contiguous()
