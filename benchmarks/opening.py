"""How long a dataset of 100,000 regions takes to open, against only reading its files and its images' headers.

python -m benchmarks.opening
"""

import json
import os
import random
import tempfile
import time
from pathlib import Path

from PIL import Image

from reground_core.datasets import open_dataset

IMAGES, REGIONS_EACH, CLASSES = 10_000, 10, 80


def make(top: Path) -> None:
    """The same regions as a COCO file of polygons and as a YOLO folder of boxes."""
    chance, annotations = random.Random(0), []
    (top / "images").mkdir()
    (top / "labels").mkdir()
    Image.new("RGB", (640, 480)).save(top / "photo.jpg")
    for image in range(IMAGES):
        os.link(top / "photo.jpg", top / f"images/{image}.jpg")
        lines = []
        for _ in range(REGIONS_EACH):
            category, x, y = chance.randrange(CLASSES), chance.randrange(500), chance.randrange(400)
            outline = [round(start + chance.random() * 60, 2) for _ in range(12) for start in (x, y)]
            record = {"image_id": image, "category_id": category, "bbox": [x, y, 60, 60], "segmentation": [outline]}
            annotations.append(record | {"id": len(annotations), "area": 1800, "iscrowd": 0})
            lines.append(f"{category} {(x + 30) / 640:.6f} {(y + 30) / 480:.6f} 0.093750 0.125000\n")
        (top / f"labels/{image}.txt").write_text("".join(lines))
    images = [{"id": id, "file_name": f"{id}.jpg", "width": 640, "height": 480} for id in range(IMAGES)]
    categories = [{"id": id, "name": f"class {id}"} for id in range(CLASSES)]
    (top / "coco.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    (top / "classes.txt").write_text("\n".join(category["name"] for category in categories))


def floor(top: Path, path: Path) -> None:
    if path.is_file():
        json.loads(path.read_text())
    for file in path.glob("*.txt"):
        [list(map(float, line.split())) for line in file.read_text().splitlines()]
    for file in (top / "images").iterdir():
        Image.open(file).close()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        make(top := Path(folder))
        for path in (top / "coco.json", top / "labels"):
            start = time.process_time()
            floor(top, path)
            middle = time.process_time()
            dataset = open_dataset(path, root=top)
            seconds = time.process_time() - middle
            regions = sum(len(entry.annotations) for entry in dataset.entries)
            ratio = seconds / (middle - start)
            print(f"{dataset.format}: {regions:,} regions in {seconds:.1f} s, {ratio:.1f} times the bare reading")
            del dataset


if __name__ == "__main__":
    main()
