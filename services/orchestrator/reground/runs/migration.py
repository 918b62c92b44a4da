"""Opening a run of any format. An older one is first rewritten as today's, so that there is one reader.

Format 1's own files are never changed or deleted: they end up in `format1/`. Until `run.json` is replaced, which is one
atomic step, the folder is still a run of format 1, and a migration that was killed starts again.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from reground.runs.contents import CONTENTS, NONE, Contents, ImageFile, picture_key
from reground.runs.decisions import LOG, Decision, to_line
from reground.runs.folder import SETTINGS, is_run, load, names_in
from reground.runs.geometry import NOWHERE
from reground.runs.matching import whereabouts
from reground.runs.records import ImageResult, RegionRecord
from reground.runs.settings import FORMAT, RunSettings, short_hash
from reground.runs.work import Stage
from reground_core.datasets.folders import confine
from reground_core.encoders.likeness import likeness
from reground_core.errors import InputError, explain
from reground_core.files import read_text, write_atomically
from reground_core.images import load_photo, read_bytes
from reground_core.vocabulary import Category, Vocabulary, built_in, plain

ORIGINALS = "format1"
OLD_SHARD, OLD_RESULT = re.compile(r"\d{4,6}"), re.compile(r"(\d+)\.\d+\.\d+\.json")


class _Version(BaseModel):
    format: int


class _OldFile(BaseModel):
    sha256: str
    size: int
    modified_ns: int


class _OldResult(ImageResult):
    file: _OldFile | None = None


class _OldDecision(Decision):
    category: int | None = None


def open_settings(folder: Path) -> RunSettings:
    if not is_run(folder):
        raise InputError(f"{folder} is not a run: it has no {SETTINGS}")
    if (version := load(folder / SETTINGS, _Version).format) == 1:
        try:
            with FileLock(folder / ".settings.lock"), FileLock(folder / ".reviews.lock"):
                if load(folder / SETTINGS, _Version).format == 1:
                    _from_format_1(folder)
        except OSError as error:
            raise InputError(f"cannot upgrade {folder} from format 1 ({error.strerror}): open a copy of it") from None
    elif version != FORMAT:
        raise InputError(f"{folder} is a run of format {version}, and this Reground reads formats 1 to {FORMAT}")
    return load(folder / SETTINGS, RunSettings)


def _from_format_1(folder: Path) -> None:
    old, originals = json.loads(read_text(folder / SETTINGS)), folder / ORIGINALS
    try:
        settings = _settings(old)
    except ValidationError as error:
        raise InputError(f"{folder / SETTINGS} is damaged: {explain(error)}") from None
    originals.mkdir(exist_ok=True)
    # The copy of the settings comes last, and shows that the log's is the original.
    if not (originals / SETTINGS).exists():
        for name in filter(lambda name: (folder / name).exists(), (LOG, SETTINGS)):
            write_atomically(originals / name, (folder / name).read_bytes())

    stage = Stage(number=1, first=1, questions=settings.questions, tasks=old["images"], total=old["regions"])
    contents, sizes = _results(folder, settings, stage)
    contents.annotations_sha256, contents.left_out = old["dataset"]["annotations_sha256"], old.get("left_out", {})
    contents.problems = read_text(folder / "problems.txt").splitlines() if (folder / "problems.txt").exists() else []
    write_atomically(folder / CONTENTS, contents.model_dump_json())
    stage.begin(folder, [])
    if (originals / LOG).exists():
        write_atomically(folder / LOG, b"".join(_decisions(folder, settings, contents, sizes)))
    write_atomically(folder / SETTINGS, settings.model_dump_json(indent=1))
    for shard in filter(OLD_SHARD.fullmatch, names_in(folder / "results")):
        (originals / "results").mkdir(exist_ok=True)
        (folder / "results" / shard).rename(originals / "results" / shard)


def _settings(old: dict[str, Any]) -> RunSettings:
    if locator := old.get("locator"):
        # A run that names no tiles had none.
        old = old | {"kind": "pointing", "locator": locator | {"settings": {"locate_tiles": 1} | locator["settings"]}}
    settings = RunSettings.model_validate(old | {"format": FORMAT})
    settings.questions = settings.name_questions()
    # Format 1 called a built-in threshold calibrated for any classes. One that the user chose stays so.
    if settings.setup and settings.setup.method.threshold is None and settings.threshold in (0.8, 0.85):
        settings.calibrated &= "SmolVLM-500M" not in settings.setup.agent.model or _is_coco(settings.vocabulary)
    return settings


def _is_coco(vocabulary: Vocabulary | None) -> bool:
    names = {plain(category.name) for category in vocabulary.categories} if vocabulary else set()
    return any(names == {plain(item.name) for item in built_in(name).categories} for name in ("coco", "coco-things"))


def _old_results(folder: Path) -> Iterator[_OldResult]:
    """One for each image, even where two workers finished it at the same moment."""
    for shard in sorted(filter(OLD_SHARD.fullmatch, names_in(folder / "results"))):
        names = sorted(filter(OLD_RESULT.fullmatch, names_in(folder / "results" / shard)), reverse=True)
        for _, name in sorted({name.partition(".")[0]: name for name in names}.items()):
            yield load(folder / "results" / shard / name, _OldResult, "delete it, and run the command again")


def _results(folder: Path, settings: RunSettings, stage: Stage) -> tuple[Contents, dict[int, tuple[int, int] | None]]:
    """Format 1 kept no geometry but a box. The keys made here pass to the regions when the dataset is next read."""
    contents, sizes = Contents(format=settings.dataset.format), {}
    classes = list(settings.vocabulary.categories) if settings.vocabulary else []
    others: dict[str, int] = {}
    for old in _old_results(folder):
        picture, file_stamp = (old.file.sha256[:16], (old.file.size, old.file.modified_ns)) if old.file else ("", None)
        sizes[len(contents.images)] = old.size_wh
        contents.images.append(ImageFile(old.image, len(old.records), picture, file_stamp))
        for record in old.records:
            record.key, given = short_hash(picture, old.image, record.region_id), NONE
            if isinstance(record, RegionRecord) and record.given is not None:
                listed = record.given_category
                given = others.setdefault(record.given, len(classes) + len(others)) if listed is None else listed
            contents.ids.append(record.region_id)
            contents.keys.append(record.key)
            contents.geometries.append("")
            contents.areas.append(record.area)
            contents.corners += record.box_xyxy or NOWHERE
            contents.given.append(given)
        stage.store(folder, old.index, len(old.records), ImageResult(**{k: v for k, v in old if k != "file"}))
    classes += [Category(name=name) for name in others]
    contents.classes = Vocabulary(categories=classes) if classes else None
    return contents, sizes


def _decisions(
    folder: Path, settings: RunSettings, contents: Contents, sizes: dict[int, tuple[int, int] | None]
) -> Iterator[bytes]:
    """In format 1 an undo took back the last decision of its region, and a skip displaced those before it.

    A line that does not parse stays as it is.
    """
    histories: dict[tuple[str, str], list[Decision]] = defaultdict(list)
    looks: dict[int, int | None] = {}
    classes = settings.vocabulary.categories if settings.vocabulary else ()
    for number, line in enumerate((folder / ORIGINALS / LOG).read_bytes().splitlines(), 1):
        try:
            old = _OldDecision.model_validate_json(line.decode("utf-8-sig"))
        except ValidationError, UnicodeDecodeError:
            yield line + b"\n"
            continue
        decision = Decision(**old.model_dump(exclude={"category"}) | {"id": f"format1-{number}"})
        history = histories[old.image, str(old.region_id)]
        decision.based_on = history[-1].id if history else None
        history[:] = history[:-1] if old.action == "undo" else [*history, decision]
        if old.category is not None and 0 <= old.category < len(classes):
            decision.description = classes[old.category].description
        with suppress(InputError):
            row, image = contents.find(old.image, old.region_id), contents.by_name[old.image]
            if image not in looks:
                looks[image] = _likeness(folder, settings, contents.images[image], sizes[image])
            decision.region = whereabouts(contents, row, sizes[image], looks[image])
        yield to_line(decision)
    for history in histories.values():
        for made in history[:-1] if history and history[-1].action == "skip" else ():
            where = {"image": made.image, "region_id": made.region_id, "time": history[-1].time}
            yield to_line(Decision(id=f"{made.id}-skipped", action="undo", based_on=made.id, **where))


def _likeness(folder: Path, settings: RunSettings, image: ImageFile, size_wh: tuple[int, int] | None) -> int | None:
    """If the picture is still where and what it was."""
    with suppress(InputError):
        content = read_bytes(confine(folder / (settings.dataset.images or "") / image.name, settings.dataset.root))
        return likeness(load_photo(content, size_wh)) if picture_key(content) == image.picture else None
    return None
