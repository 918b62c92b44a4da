"""From a window of a photo to the patches that a vision transformer reads."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from reground_core.encoders.checkpoint import Checkpoint
from reground_core.regions import BoxXYXY, Shape

SMALLEST_WINDOW = 48
Grid = int | tuple[int, int]
"""Patches along each side of a square, or rows and columns."""


@dataclass(frozen=True)
class Patcher:
    """How one model wants its pixels."""

    patch: int
    mean: np.ndarray
    std: np.ndarray
    resample: Image.Resampling

    @classmethod
    def of(cls, checkpoint: Checkpoint, patch: int) -> Self:
        config = checkpoint.read("preprocessor_config.json")
        mean, std = (np.array(config[key], np.float32).reshape(-1, 1, 1) * 255 for key in ("image_mean", "image_std"))
        return cls(patch, mean, std, Image.Resampling(config["resample"]))

    def cut(self, pixels: Image.Image, window_xyxy: BoxXYXY, grid: Grid) -> np.ndarray:
        """The window, stretched to the grid: (patches, channels * patch * patch)."""
        rows, columns = np.broadcast_to(grid, 2).tolist()
        resized = pixels.resize((columns * self.patch, rows * self.patch), self.resample, window_xyxy, reducing_gap=3)
        patches = np.asarray(resized).reshape(rows, self.patch, columns, self.patch, 3).transpose(0, 2, 4, 1, 3)
        return ((np.ascontiguousarray(patches, np.float32) - self.mean) / self.std).reshape(rows * columns, -1)


def surround(shape: Shape, margin: float, image_wh: tuple[int, int]) -> BoxXYXY:
    """The window around a region, as far as the image goes. `margin` is a share of its length, on each side.

    The shorter side first grows to the geometric mean of both, so that a long region is stretched less.
    """
    least = math.sqrt(math.prod(shape.size_wh))

    def span(axis: int) -> tuple[int, int]:
        length = max(max(shape.size_wh[axis], least) * (1 + 2 * margin), SMALLEST_WINDOW)
        middle = (shape.box_xyxy[axis] + shape.box_xyxy[axis + 2]) / 2
        return max(math.floor(middle - length / 2), 0), min(math.ceil(middle + length / 2), image_wh[axis])

    (x1, x2), (y1, y2) = span(0), span(1)
    return x1, y1, x2, y2


def cover(shape: Shape, window_xyxy: BoxXYXY, side: int) -> np.ndarray:
    """The share of each of a window's patches that lies in the region, (patches,)."""

    def overlaps(axis: int, cells: int) -> np.ndarray:
        """How much of each patch along one axis each of the box's equal cells takes, (side, cells)."""
        patches = np.linspace(window_xyxy[axis], window_xyxy[axis + 2], side + 1)[:, None]
        edges = np.linspace(shape.box_xyxy[axis], shape.box_xyxy[axis + 2], cells + 1)
        return np.diff(edges.clip(patches[:-1], patches[1:])) / (patches[1] - patches[0])

    inside = np.ones((1, 1)) if shape.counts is None else _coarse(shape.mask(), 8 * side)
    return (overlaps(1, inside.shape[0]) @ inside @ overlaps(0, inside.shape[1]).T).ravel().astype(np.float32)


def _coarse(mask: np.ndarray, most: int) -> np.ndarray:
    """The mask's mean in at most `most` by `most` cells. A line of one pixel still counts, however large its box."""
    rows, columns = (np.linspace(0, length, min(length, most) + 1).astype(int) for length in mask.shape)
    bands = np.array([band.sum(0) for band in np.split(mask, rows[1:-1])])
    return np.add.reduceat(bands, columns[:-1], axis=1) / np.outer(np.diff(rows), np.diff(columns))


def resize_positions(positions: np.ndarray, grid: Grid) -> np.ndarray:
    """Position embeddings of a square grid, (patches, width), for another grid: bicubic, as both families have it."""
    trained = round(len(positions) ** 0.5)
    down, across = (_mixing(trained, side) for side in np.broadcast_to(grid, 2).tolist())
    rows = (down @ positions.reshape(trained, -1)).reshape(len(down), trained, -1)
    return (across @ rows).reshape(len(down) * len(across), -1)


def _mixing(trained: int, side: int) -> np.ndarray:
    centres = (np.arange(side) + 0.5) * trained / side - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    far = abs(taps - centres[:, None])
    cubic = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    mixing = np.zeros((side, trained), np.float32)
    np.add.at(mixing, (np.arange(side)[:, None], taps.clip(0, trained - 1)), cubic)
    return mixing
