"""Any dataset as plain images and regions, from which a format's `create` makes a new one."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from reground_core.datasets.base import Dataset, Entry
from reground_core.datasets.changes import Changes
from reground_core.datasets.discovery import read_part
from reground_core.datasets.layout import Images, bring, put
from reground_core.datasets.plain import Created, PlainImage, lies_at, plain_region
from reground_core.errors import InputError
from reground_core.images import is_embedded, load_photo, read_bytes, read_header, to_png
from reground_core.vocabulary import plain

# What trainers and browsers all read. Any other image is saved again as PNG.
COMMON_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def convert(
    dataset: Dataset, changes: Changes, module: ModuleType, draft: Path, one_file: bool, images: Images
) -> tuple[int, int, list[str]]:
    """Write it at `draft`, and give the number of images, the number of regions and notes."""
    left_out = Counter[str]()
    found = _images(dataset, changes, left_out, one_file)
    if not found:
        raise InputError("no image is left to export")
    count = sum(region.category is None for image in found for region in image.regions)
    if count and not getattr(module, "ALLOWS_UNNAMED", False):
        raise InputError(
            f"{count:,} regions have no class, and would train as one or as background: "
            "choose with --unnamed to keep them as a class, to drop them, or to leave out their images"
        )
    created: Created = module.create(found, changes, one_file)
    for place, text in created.files.items():
        put(draft if one_file else draft / place, text)
    if not one_file and images != "none":
        for place, image in created.images.items():
            _put_image(image, draft / place, link=images == "link")
    try:
        _compare(created, changes, draft, one_file)
    except InputError as error:
        raise InputError(f"nothing was exported, as it would not read back as intended: {error}") from None
    notes = [f"left out: {count:,} {cause}" for cause, count in left_out.items()]
    return len(found), sum(len(image.regions) for image in found), notes + created.notes


def _images(dataset: Dataset, changes: Changes, left_out: Counter[str], one_file: bool) -> list[PlainImage]:
    found = []
    for entry in (entry for entry in dataset.entries if entry.name not in changes.skipped):
        # A file goes with the dataset's own image folder, while a folder gets one for each split.
        top = dataset.images if one_file else dataset.parts[entry.part].images
        try:
            found.append(_image(entry, top, changes, left_out, one_file))
        except InputError:
            left_out["images that are missing or unreadable, or whose masks are"] += 1
    return found


def _image(entry: Entry, top: Path | None, changes: Changes, left_out: Counter[str], one_file: bool) -> PlainImage:
    if entry.path is None or top is None:
        raise InputError("the image file is missing")
    header = read_header(entry.path)
    size_wh = entry.declared_wh or header.upright_wh
    if size_wh not in (header.upright_wh, header.stored_wh):
        raise InputError("the image has another size")
    name = Path(Path(entry.name).name) if is_embedded(entry.path) else entry.path.relative_to(top)
    # Trainers apply EXIF's rotation, so regions of the stored pixels need those pixels without it.
    saved_again = not one_file and (size_wh != header.upright_wh or name.suffix.lower() not in COMMON_SUFFIXES)
    name = name.with_name(f"{name.name}.png") if saved_again else name
    image = PlainImage(entry, name.as_posix(), size_wh, saved_again, [])
    geometry = entry.regions()
    for place, item, category in changes.kept(entry):
        try:
            region = changes.moved.get((entry.name, item.id)) or plain_region(geometry[place], size_wh)
        except InputError:
            left_out["regions whose geometry is broken"] += 1
            continue
        change = changes.get(entry, item)
        region.id, region.category, region.crowd = item.id, category, item.crowd
        region.confidence = change.confidence if change else None
        region.attributes = changes.attributes.get((entry.name, item.id), {})
        image.regions.append(region)
    image.regions += changes.additions(entry)
    return image


def _put_image(image: PlainImage, target: Path, link: bool) -> None:
    assert image.entry.path
    if image.saved_again:
        put(target, to_png(load_photo(image.entry.path, image.size_wh).pixels))
    elif is_embedded(image.entry.path):
        put(target, read_bytes(image.entry.path))
    else:
        bring(image.entry.path, target, link)


def _compare(created: Created, changes: Changes, draft: Path, one_file: bool) -> None:
    top, intended = draft.parent if one_file else draft, [plain(name) for name in changes.names]
    for part, images in created.parts:
        path = draft if one_file else top / part.path
        part = replace(part, path=path, class_file=part.class_file and top / part.class_file)
        result = read_part(part, top / (part.images or ""))
        names = [plain(category.name) for category in result.vocabulary.categories] if result.vocabulary else []
        if len(result.entries) != len(images):
            raise InputError(f"{len(images)} images would become {len(result.entries)}")
        for image, entry in zip(images, result.entries, strict=True):
            found = [None if item.category is None else names[item.category] for item in entry.annotations]
            meant = [None if item.category is None else intended[item.category] for item in image.regions]
            if found != meant:
                raise InputError(f"the labels of {image.entry.name} would differ")
            # Fractions become pixels only beside their image.
            if entry.path or entry.declared_wh:
                for region, new in zip(image.regions, entry.regions(), strict=True):
                    if not lies_at(new, region.box_xyxy, image.size_wh):
                        raise InputError(f"region {region.id!r} of {image.entry.name} would move")
