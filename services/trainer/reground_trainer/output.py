"""The output folder: what the run is, its checkpoint, and its losses."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reground_core.errors import InputError
from reground_core.files import read_text, write_atomically
from reground_trainer.objective import TERMS

RECORD, CHECKPOINT = "training.json", "checkpoint.pt"
COLUMNS = ("step", "seconds", "base_share", "loss", *TERMS)
PANEL_WH = (600, 110)

Row = Mapping[str, float]


def claim(folder: Path, setup: Mapping[str, Any]) -> bool:
    """Make the folder this run's, or check that it is. Say whether the run has finished."""
    if not (folder / RECORD).exists():
        if any(not path.name.startswith((".", "lost+found")) for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty, and holds no training run: choose another --out")
        record(folder, setup, finished=False)
    try:
        stored = dict(json.loads(read_text(folder / RECORD)))
    except ValueError, TypeError:
        raise InputError(f"{folder / RECORD} is damaged: choose another --out") from None
    for name, value in setup.items():
        if stored.get(name) != value:
            raise InputError(f"{folder} was trained with {name} {stored.get(name)}, not {value}: choose another --out")
    return bool(stored.get("finished"))


def record(folder: Path, setup: Mapping[str, Any], finished: bool) -> None:
    write_atomically(folder / RECORD, json.dumps({**setup, "finished": finished}, indent=2))


def save_checkpoint(folder: Path, weights: Mapping[str, Any], optimizer: Any, history: Sequence[Row]) -> None:
    file = io.BytesIO()
    torch.save({"weights": weights, "optimizer": optimizer.state_dict(), "history": history}, file)
    write_atomically(folder / CHECKPOINT, file.getvalue())
    table = io.StringIO()
    writer = csv.DictWriter(table, COLUMNS)
    writer.writeheader()
    writer.writerows({name: round(value, 5) for name, value in row.items()} for row in history)
    write_atomically(folder / "losses.csv", table.getvalue())
    write_atomically(folder / "losses.svg", _curves(history))


def load_checkpoint(folder: Path, weights: Mapping[str, Any], optimizer: Any) -> list[Row]:
    """Put the weights and the optimiser back as they were, and give a row for each step that is done."""
    if not (folder / CHECKPOINT).exists():
        return []
    try:
        saved = torch.load(folder / CHECKPOINT, map_location="cpu", weights_only=True)
    except Exception:
        raise InputError(f"{folder / CHECKPOINT} is damaged: delete it to start again") from None
    for name, weight in weights.items():
        weight.data.copy_(saved["weights"][name])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["history"]


def _curves(history: Sequence[Row]) -> str:
    """A panel for each loss, averaged over stretches of steps."""
    width, height = PANEL_WH
    panels: list[str] = []
    for name in ("loss", *TERMS):
        if points := [(row["step"], row[name]) for row in history if name in row]:
            steps, values = np.array([part.mean(0) for part in np.array_split(points, min(len(points), 60))]).T
            xs, ys = steps / len(history) * width, height - values / max(values.max(), 1e-9) * (height - 25)
            line = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
            panels.append(
                f'<g transform="translate(10 {len(panels) * (height + 10)})">'
                f'<text y="16">{name}: {values[0]:.3f} to {values[-1]:.3f} in {len(history)} steps</text>'
                f'<path d="M0 25V{height}H{width}" fill="none" stroke="grey"/>'
                f'<polyline points="{line}" fill="none" stroke="steelblue" stroke-width="2"/></g>'
            )
    size = f'width="{width + 20}" height="{len(panels) * (height + 10)}"'
    style = "background: white; font: 13px sans-serif"
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="{style}">{"".join(panels)}</svg>'
