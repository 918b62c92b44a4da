"""Where a job's paths start: at the server's data folder or, as `upload:ID/PATH`, in an upload."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from reground.jobs.uploads import Uploads
from reground.runs import RunSpec
from reground_core.datasets.folders import absolute
from reground_core.errors import InputError
from reground_core.settings import Settings

UPLOAD = "upload:"


def data_folder(settings: Settings) -> Path:
    if settings.data_dir is None:
        raise InputError("jobs are off: set REGROUND_DATA_DIR, on the orchestrator and the workers, to allow them")
    return absolute(settings.data_dir)


def locate(path: str, settings: Settings) -> tuple[Path, str]:
    """The folder outside which nothing is read, and the path from there."""
    root = data_folder(settings)
    if not path.startswith(UPLOAD):
        return root, path
    id, _, rest = path.removeprefix(UPLOAD).partition("/")
    return absolute(Uploads(settings.runs_dir).folder(id)), rest or "."


@dataclass(frozen=True)
class Located:
    spec: RunSpec
    """Its dataset, images and class file start at `root`, and its examples at `examples_root`."""
    root: Path
    examples_root: Path

    @classmethod
    def of(cls, spec: RunSpec, settings: Settings) -> Self:
        root, dataset = locate(spec.dataset, settings)
        images_root, images = locate(spec.images, settings) if spec.images else (root, None)
        if images_root != root:
            raise InputError("images: a dataset and its images lie in one upload, or both in the data folder")
        examples = [locate(path, settings) for path in spec.examples]
        if len(roots := {folder for folder, _ in examples}) > 1:
            raise InputError("examples: they lie in one upload, or all in the data folder")
        paths = {"dataset": dataset, "images": images, "examples": [path for _, path in examples]}
        return cls(spec.model_copy(update=paths), root, next(iter(roots), root))
