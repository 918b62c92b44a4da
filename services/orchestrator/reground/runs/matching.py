"""Which of today's regions a decision is about. Where there is any doubt, it is about none."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from reground.runs.contents import Contents
from reground.runs.decisions import Decision, Whereabouts
from reground.runs.geometry import overlaps
from reground.runs.snapshot import Snapshot
from reground_core.datasets.base import Corners
from reground_core.datasets.folders import split_in
from reground_core.encoders.likeness import likeness, same_picture
from reground_core.errors import InputError
from reground_core.vocabulary import plain

# A moved box overlaps its old place by this much, and by MARGIN more than any rival does.
SAME_BOX, MARGIN = 0.65, 0.15
LARGEST_GROWTH = 1.6
NEIGHBOURLY, NEIGHBOURS = 0.3, 16
# Formats round a box by less than so many pixels.
ROUNDING = 1.5
UNREAD = "unread"
"""Stands for the content of an image without regions, which a run does not read."""

Origin = tuple[int, str, str]


def lies_at(boxes_xyxy: np.ndarray | Corners, box_xyxy: Corners) -> np.ndarray:
    return np.abs(np.subtract(boxes_xyxy, box_xyxy)).max(-1) <= ROUNDING


def whereabouts(contents: Contents, row: int, size_wh: tuple[int, int] | None, looks: int | None) -> Whereabouts:
    image = int(contents.image_of[row])
    rows, picture = contents.rows(image), contents.images[image].picture
    shared = overlaps(contents.boxes_xyxy[rows.start : rows.stop], contents.boxes_xyxy[row])
    near = [rows[place] for place in np.argsort(-shared)[: (shared > NEIGHBOURLY).sum()]]
    geometry = contents.geometries[row]
    twins = [other for other in rows if geometry and contents.geometries[other] == geometry]
    others = [other for other in near if other != row and other not in twins][:NEIGHBOURS]
    return Whereabouts(
        picture=picture,
        likeness=looks,
        size_wh=size_wh,
        copies=len(contents.by_picture[picture]) if picture else 1,
        geometry=geometry,
        box_xyxy=contents.boxes_xyxy[row].tolist(),
        area=contents.areas[row],
        given=contents.given_name(row),
        twins=[contents.ids[twin] for twin in twins] if len(twins) > 1 else [],
        neighbours=[(contents.geometries[other], contents.boxes_xyxy[other].tolist()) for other in others],
    )


class Matcher:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._contents = snapshot, snapshot.contents
        self._geometries: dict[int, dict[str, list[int]]] = {}
        self._appearances: dict[int, tuple[tuple[int, int] | None, int | None]] = {}
        self._homes: dict[Origin, int] = {}
        """The rows of regions whose move the dataset has taken over."""
        self._homeless: dict[int, list[Decision]] = defaultdict(list)

    def describe(self, row: int) -> Whereabouts:
        return whereabouts(self._contents, row, *self._appearance(int(self._contents.image_of[row])))

    def describe_image(self, image: int) -> Whereabouts:
        (size_wh, looks), picture = self._appearance(image), self._contents.images[image].picture
        copies = len(self._contents.by_picture[picture]) if picture else 1
        return Whereabouts(picture=picture or UNREAD, likeness=looks, size_wh=size_wh, copies=copies)

    def scaled(self, decision: Decision, image: int, box_xyxy: Corners) -> Corners:
        """A box of the picture as it was then, in today's pixels."""
        (x, y), (x1, y1, x2, y2) = self._scale(decision.region, image), box_xyxy
        return x1 * x, y1 * y, x2 * x, y2 * y

    def newcomers(self, decision: Decision, image: int) -> list[int]:
        """The dataset's own regions that overlap the decision's new box, and did not when it was made."""
        contents, rows = self._contents, self._contents.rows(image)
        shared = overlaps(contents.boxes_xyxy[rows.start : rows.stop], self.scaled(decision, image, decision.to_xyxy))
        near = (rows[place] for place in np.flatnonzero(shared > NEIGHBOURLY))
        known = {decision.region.geometry, *decision.beside}
        return [row for row in near if contents.geometries[row] not in known and row not in contents.scores]

    def holds(self, drawn: Decision, image: int) -> bool:
        """Whether the dataset now has a drawn box, if only roughly."""
        boxes_xyxy = self._contents.boxes_xyxy[self.newcomers(drawn, image)]
        return bool((overlaps(boxes_xyxy, self.scaled(drawn, image, drawn.to_xyxy)) >= SAME_BOX).any())

    def follow(self, move: Decision) -> set[str]:
        """If the dataset has made this move, decisions go with it. It returns the geometries that they were about."""
        if (image := self.image(move)) is None:
            return set()
        target = self.scaled(move, image, move.to_xyxy)
        there = [row for row in self.newcomers(move, image) if lies_at(self._contents.boxes_xyxy[row], target)]
        if len(there) != 1:
            self._homeless[image].append(move)
            return set()
        # Earlier moves may have brought the region to where this one found it.
        steps = [move]
        for earlier in reversed(self._homeless[image]):
            start = self.scaled(steps[-1], image, steps[-1].region.box_xyxy)
            is_step = steps[-1].region.geometry not in (earlier.region.geometry, *earlier.beside)
            steps += [earlier] if is_step and lies_at(self.scaled(earlier, image, earlier.to_xyxy), start) else []
        self._homes |= {_origin(step, image): there[0] for step in steps}
        return {step.region.geometry for step in steps}

    def is_gone(self, decision: Decision) -> bool:
        """Of a decision that fits no region: whether its image is there, with nothing new in the region's place."""
        was = decision.region
        place = decision.model_copy(update={"to_xyxy": was.box_xyxy, "beside": [key for key, _ in was.neighbours]})
        if (image := self.image(decision)) is None:
            # With a folder for each class, an image goes with its only region.
            return self._contents.format == "folders"
        # In another format, the neighbours and twins have other geometry in the same places.
        twins, others = self._in_place(was, image), self._neighbours(was, image)
        new = (row for row in self.newcomers(place, image) if row not in twins)
        if not all(lies_at(others, self._contents.boxes_xyxy[row]).any() for row in new):
            return False
        return len({*twins, *self._by_geometry(image).get(was.geometry, ())}) < max(len(was.twins), 1)

    def find(self, decision: Decision) -> int | None:
        if (image := self.image(decision)) is None:
            return None
        was, contents = decision.region, self._contents
        if self._homes and (home := self._homes.get(_origin(decision, image))) is not None:
            return home
        if not was.geometry:
            # A migrated decision knows its region by id, area and, if it was resolved, box.
            for row in contents.rows(image):
                if (str(contents.ids[row]), contents.areas[row]) == (str(decision.region_id), was.area) and (
                    not any(was.box_xyxy) or self._is_no_neighbour(was, image, row)
                ):
                    return row
        elif self._scale(was, image) == (1, 1) and (rows := self._by_geometry(image).get(was.geometry)):
            return rows[0] if len(rows) == 1 and not was.twins else self._twin(decision, rows)
        if rows := self._in_place(was, image):
            return rows[0] if len(rows) == 1 and not was.twins else self._twin(decision, rows)
        return None if was.twins else self._moved(was, image)

    def image(self, decision: Decision) -> int | None:
        was, contents = decision.region, self._contents
        namesake, copies = contents.by_name.get(decision.image), contents.by_picture.get(was.picture, [])
        if namesake is not None and (not was.picture or contents.images[namesake].picture == was.picture):
            return namesake
        if was.picture and len(copies) == was.copies:
            name = PurePosixPath(decision.image).name
            moved = [at for at in copies if was.copies == 1 or PurePosixPath(contents.images[at].name).name == name]
            if len(moved) > 1 and (split := _split(decision.image)):
                moved = [at for at in moved if _split(contents.images[at].name) == split]
            if len(moved) == 1:
                return moved[0]
        # Saved anew, perhaps as another type of file or in another folder.
        named = [namesake] if namesake is not None else self._by_stem.get(PurePosixPath(decision.image).stem, [])
        if was.likeness is None:
            return None
        if was.copies > 1:
            folder = PurePosixPath(decision.image).parent
            named = [at for at in named if PurePosixPath(contents.images[at].name).parent == folder]
        same = [at for at in named if (now := self._appearance(at)[1]) is not None and same_picture(was.likeness, now)]
        return same[0] if len(same) == 1 else None

    def _twin(self, decision: Decision, rows: list[int]) -> int | None:
        """Among regions of one geometry: by id while the ids are as they were, and otherwise by label."""
        contents, was = self._contents, decision.region
        if decision.action == "remove" and len(rows) < len(was.twins):
            # The one that is left may have taken over the id of the one that was removed.
            return None
        ids, labels = [str(contents.ids[row]) for row in rows], {plain(was.given or ""), plain(decision.label or "-")}
        fitting = [row for row in rows if plain(contents.given_name(row) or "") in labels]
        known = set(map(str, was.twins or [decision.region_id]))
        if str(decision.region_id) in ids and (known <= set(ids) or known >= set(ids)):
            row = rows[ids.index(str(decision.region_id))]
            if row in fitting:
                return row
        if len(rows) < len(was.twins):
            return None
        unchanged = [row for row in rows if contents.given_name(row) == was.given]
        if len(unchanged) == len(rows) == len(was.twins):
            # Nothing tells them apart but their order.
            return rows[[str(id) for id in was.twins].index(str(decision.region_id))]
        return fitting[0] if len(fitting) == 1 else None

    def _is_no_neighbour(self, was: Whereabouts, image: int, row: int) -> bool:
        """Where ids are line numbers, a box of the same size nearby may have taken over the id."""
        box_xyxy = self._contents.boxes_xyxy[row]
        shared = overlaps(box_xyxy, was.box_xyxy)[0]
        return shared > 0.5 and shared >= overlaps(self._neighbours(was, image), box_xyxy).max(initial=0)

    def _in_place(self, was: Whereabouts, image: int) -> list[int]:
        """The regions of one geometry that lie where this one did, as after a conversion, and where no other did."""
        contents, own, scale = self._contents, self._contents.rows(image), np.tile(self._scale(was, image), 2)
        box_xyxy, others = scale * was.box_xyxy, self._neighbours(was, image)
        rows = [
            row
            for row in (
                own.start + np.flatnonzero(lies_at(contents.boxes_xyxy[own.start : own.stop], box_xyxy))
            ).tolist()
            if overlaps(contents.boxes_xyxy[row], box_xyxy)[0] >= SAME_BOX
            and _of_one_size(contents.areas[row], was.area * scale[0] * scale[1])
            and not lies_at(others, contents.boxes_xyxy[row]).any()
        ]
        return rows if len({contents.geometries[row] for row in rows}) == 1 else []

    def _neighbours(self, was: Whereabouts, image: int) -> np.ndarray:
        """Their boxes, in today's pixels."""
        return np.reshape([box for _, box in was.neighbours], (-1, 4)) * np.tile(self._scale(was, image), 2)

    def _moved(self, was: Whereabouts, image: int) -> int | None:
        contents, scale = self._contents, np.tile(self._scale(was, image), 2)
        unmoved = {geometry for geometry, _ in was.neighbours if geometry}
        rows = [row for row in contents.rows(image) if contents.geometries[row] not in unmoved]
        if not rows:
            return None
        shared = overlaps(contents.boxes_xyxy[rows], scale * was.box_xyxy)
        best, *others = np.argsort(-shared)[:2]
        row, present = rows[best], self._by_geometry(image)
        gone = [box_xyxy * scale for geometry, box_xyxy in was.neighbours if geometry not in present or not geometry]
        rival = max([0, *shared[others], *overlaps(np.array(gone), contents.boxes_xyxy[row])])
        is_alike = _of_one_size(contents.areas[row], was.area * scale[0] * scale[1])
        return row if shared[best] >= max(SAME_BOX, rival + MARGIN) and is_alike else None

    def _scale(self, was: Whereabouts, image: int) -> tuple[float, float]:
        if was.picture in ("", self._contents.images[image].picture):
            return 1, 1
        size_wh = self._appearance(image)[0]
        return (size_wh[0] / was.size_wh[0], size_wh[1] / was.size_wh[1]) if size_wh and was.size_wh else (1, 1)

    def _appearance(self, image: int) -> tuple[tuple[int, int] | None, int | None]:
        """The size and likeness. Only an image that the run has not seen is decoded."""
        if image not in self._appearances:
            self._appearances[image] = self._snapshot.appearance(image)
            if self._appearances[image][1] is None:
                with suppress(InputError):
                    photo = self._snapshot.photo(image)
                    self._appearances[image] = photo.size_wh, likeness(photo)
        return self._appearances[image]

    def _by_geometry(self, image: int) -> dict[str, list[int]]:
        if image not in self._geometries:
            found = self._geometries[image] = {}
            for row in self._contents.rows(image):
                found.setdefault(self._contents.geometries[row], []).append(row)
        return self._geometries[image]

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        stems = defaultdict(list)
        for index, image in enumerate(self._contents.images):
            stems[PurePosixPath(image.name).stem].append(index)
        return stems


def _split(image: str) -> str | None:
    return split_in(PurePosixPath(image).parent.as_posix())


def _of_one_size(*areas: float) -> bool:
    return max(areas) <= LARGEST_GROWTH * min(areas)


def _origin(decision: Decision, image: int) -> Origin:
    was = decision.region
    return image, was.geometry, str(decision.region_id) if was.twins or not was.geometry else ""
