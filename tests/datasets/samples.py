"""Small datasets, written the way each format's own tools write them."""

import json
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from PIL import Image

from reground_core.datasets import Dataset
from reground_core.images import load_photo
from reground_core.regions import resolve

WIDTH, HEIGHT = 80, 40
CLASSES = ["cat", "dog", "bird"]
# For each image, its (class, box_xyxy) pairs.
SCENES = {"a.jpg": [("cat", (10, 5, 30, 25)), ("dog", (40, 10, 70, 40))], "b.jpg": [("bird", (0, 0, 20, 10))]}


def put(path: Path, content) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def photos(folder: Path, *names: str) -> Path:
    for name in names:
        put(folder / name, Image.new("RGB", (WIDTH, HEIGHT), "grey"))
    return folder


def found(dataset: Dataset) -> dict:
    """A dataset in the form of `SCENES`."""
    return {
        entry.name: [
            (None if item.category is None else dataset.vocabulary[item.category].name, shape.box_xyxy)
            for item, shape in zip(entry.annotations, shapes(entry), strict=True)
        ]
        for entry in dataset.entries
    }


def shapes(entry) -> list:
    image_wh = load_photo(entry.path, entry.declared_wh).size_wh if entry.path else entry.declared_wh
    return [resolve(region, image_wh) for region in entry.regions()]


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def coco_document(scenes=SCENES, classes=CLASSES) -> dict:
    return {
        "info": {"kept": True},
        "images": [{"id": id, "file_name": name, "width": WIDTH, "height": HEIGHT} for id, name in enumerate(scenes)],
        "annotations": [
            {"id": 100 * image + place, "image_id": image, "category_id": 10 * classes.index(name), "bbox": xywh(box)}
            | {"segmentation": [], "score": 0.25}
            for image, marks in enumerate(scenes.values())
            for place, (name, box) in enumerate(marks)
        ],
        "categories": [{"id": 10 * index, "name": name} for index, name in enumerate(classes)],
    }


def coco(top, scenes, classes):
    put(top / "annotations/instances.json", coco_document(scenes, classes))


def sam(top, scenes, classes):
    for image, marks in scenes.items():
        records = [{"id": 7 + n, "bbox": xywh(box), "label": name, "kept": 1} for n, (name, box) in enumerate(marks)]
        header = {"file_name": image, "width": WIDTH, "height": HEIGHT}
        put(top / "annotations" / Path(image).with_suffix(".json"), {"image": header, "annotations": records})


def yolo(top, scenes, classes):
    names = "".join(f"- {json.dumps(name, ensure_ascii=False)}\n" for name in classes)
    put(top / "data.yaml", f"train: C:\\Users\\kim\\set\\images\nnames:\n{names}# kept\nnc: {len(classes)}\n")
    for image, marks in scenes.items():
        lines = [
            f"{classes.index(name)} {(x1 + x2) / 2 / WIDTH:.6f} {(y1 + y2) / 2 / HEIGHT:.6f} "
            f"{(x2 - x1) / WIDTH:.6f} {(y2 - y1) / HEIGHT:.6f}\n"
            for name, (x1, y1, x2, y2) in marks
        ]
        put(top / "labels" / Path(image).with_suffix(".txt"), "".join(lines))


def voc(top, scenes, classes):
    for image, marks in scenes.items():
        objects = "".join(
            f"<object><name>{escape(name)}</name><part><name>head</name></part><bndbox><xmin>{x1}</xmin>"
            f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for name, (x1, y1, x2, y2) in marks
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        text = f"<annotation><!-- kept --><filename>{Path(image).name}</filename>{size}{objects}</annotation>"
        put(top / "Annotations" / Path(image).with_suffix(".xml"), text)


def cvat_text(images: dict[str, str], classes=CLASSES) -> str:
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in classes)
    body = "".join(
        f'<image id="{id}" name="{name}" width="{WIDTH}" height="{HEIGHT}">{marks}</image>'
        for id, (name, marks) in enumerate(images.items())
    )
    return f"<annotations><!-- kept --><meta><task><labels>{labels}</labels></task></meta>{body}</annotations>"


def cvat(top, scenes, classes):
    box = '<box label={} occluded="0" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format
    images = {image: "".join(box(quoteattr(name), *xyxy) for name, xyxy in marks) for image, marks in scenes.items()}
    put(top / "annotations.xml", cvat_text(images, classes))


def labelme_document(image: str, shapes: list[dict]) -> dict:
    return {"shapes": shapes, "imagePath": f"..\\images\\{image}", "imageWidth": WIDTH, "imageHeight": HEIGHT}


def labelme(top, scenes, classes):
    for image, marks in scenes.items():
        boxes = [{"label": name, "shape_type": "rectangle", "points": [box[2:], box[:2]]} for name, box in marks]
        put(top / "labels" / Path(image).with_suffix(".json"), labelme_document(image, boxes))


def dota(top, scenes, classes):
    for image, marks in scenes.items():
        rows = [f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {name} 0\n" for name, (x1, y1, x2, y2) in marks]
        put(top / "labelTxt" / Path(image).with_suffix(".txt"), "imagesource:drone\ngsd:0.1\n" + "".join(rows))


def studio_result(kind: str, value: dict, id=None) -> dict:
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    return {"id": id, "type": kind, "from_name": "tag", "to_name": "img", "value": value} | size


def label_studio(top, scenes, classes):
    def result(id, name, box):
        percent = [100 * value / side for value, side in zip(xywh(box), (WIDTH, HEIGHT) * 2, strict=True)]
        value = dict(zip(("x", "y", "width", "height"), percent, strict=True))
        return studio_result("rectanglelabels", value | {"rectanglelabels": [name]}, f"r{id}")

    tasks = [
        {
            "data": {"img": f"/data/upload/3/0a1b2c3d-{image}"},
            "annotations": [{"result": [result(id, *mark) for id, mark in enumerate(marks)]}],
        }
        for image, marks in scenes.items()
    ]
    put(top / "project-3.json", tasks)


def sam_png(top, scenes, classes):
    for image, marks in scenes.items():
        rows = ["id,area,bbox_x0,bbox_y0,bbox_w,bbox_h,label"]
        for id, (name, box) in enumerate(marks):
            (mask := Image.new("L", (WIDTH, HEIGHT))).paste(255, box)
            put(top / "masks" / Path(image).stem / f"{id}.png", mask)
            x, y, width, height = xywh(box)
            rows.append(f"{id},{width * height},{x},{y},{width - 1},{height - 1},{name}")
        put(top / "masks" / Path(image).stem / "metadata.csv", "\n".join(rows))


WRITERS = {writer.__name__: writer for writer in (coco, sam, yolo, voc, cvat, labelme)}
EVERY_WRITER = WRITERS | {"dota": dota, "label-studio": label_studio, "sam-png": sam_png}


def make(format: str, top: Path, scenes=SCENES, classes=CLASSES) -> Path:
    photos(top / "images", *scenes)
    EVERY_WRITER[format](top, scenes, classes)
    return top


def label_map(values) -> Image.Image:
    image = Image.fromarray(values.astype("uint8"))
    image.putpalette([200, 30, 90] * 128 + [5, 5, 5] * 128)
    return image
