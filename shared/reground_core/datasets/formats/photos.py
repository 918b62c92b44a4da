"""Images with no labels at all, in which objects are yet to be found."""

from reground_core.datasets.builder import Builder
from reground_core.datasets.folders import split_of
from reground_core.datasets.lookup import ImageFolder
from reground_core.datasets.raw import RawImage
from reground_core.errors import InputError


def read(builder: Builder) -> None:
    builder.images = ImageFolder(builder.folder, builder.root)
    names = builder.images.names if builder.path.is_dir() else [builder.path.name]
    if not names:
        raise InputError(f"{builder.path} holds no images")
    for name in names:
        builder.add(RawImage([], name, subset=split_of(name.split("/")[:-1][:2])), builder.folder / name, list)
