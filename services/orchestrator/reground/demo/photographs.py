"""Everyday photographs with regions to name, for the demo and the Try screen."""

from collections.abc import Iterator

from skimage import data

from reground_core.images import Photo, load_photo
from reground_core.regions import Region

CLASSES = "coco"


def photographs() -> Iterator[tuple[str, Photo, list[Region]]]:
    spoon = [408, 66, 424, 72, 392, 200, 386, 250, 402, 285, 385, 322, 350, 326, 325, 300, 335, 255, 368, 232]
    cup = [172, 105, 195, 50, 285, 17, 370, 42, 402, 85, 385, 170, 350, 232, 260, 248, 228, 302, 196, 290, 212, 228]
    yield "coffee", load_photo(data.coffee()), [Region(polygon=outline) for outline in (cup, spoon)]
    yield "cat", load_photo(data.chelsea()), [Region(box_xyxy=[0, 0, 420, 300])]
    sky = [230, 0, 639, 0, 639, 120, 480, 250, 380, 250, 340, 110, 230, 110]
    yield "rocket", load_photo(data.rocket()), [Region(polygon=sky)]
    yield "astronaut", load_photo(data.astronaut()), [Region(box_xyxy=[20, 15, 365, 512])]
