"""A few regions of scikit-image's photographs, and a record of what the default models said about them.

`python -m tests.dialogue.golden` records them again, after a change of prompt or profile.
"""

import asyncio
import json
from pathlib import Path

from skimage import data

from reground.evidence import Evidence
from reground.pipeline import Pipeline
from reground.wiring import build_pipeline
from reground_core.encoders.protocol import LogitScale, PackedVectors, TextsRequest
from reground_core.images import load_photo
from reground_core.methods import Options
from reground_core.profiles import weights_of
from reground_core.protocols import Identity
from reground_core.regions import Region
from reground_core.settings import Settings
from reground_core.vocabulary import Vocabulary

RECORD = Path(__file__).with_name("golden.json")
CLASSES = Vocabulary.of(
    [
        *("cup", "bowl", "spoon", "fork", "dog", "tower"),
        {"name": "cat", "synonyms": ["kitten"]},
        *({"name": name, "thing": False} for name in ("sky", "sea", "table")),
    ]
)
SPOON = [325, 270, 345, 238, 375, 225, 400, 65, 425, 70, 402, 240, 398, 300, 360, 328, 330, 310]
# Model-labelled. The cup's box holds the spoon too.
REGIONS = [
    ("coffee", "cup", Region(box_xyxy=[170, 15, 412, 305])),
    ("coffee", "spoon", Region(polygon=SPOON)),
    ("rocket", "sky", Region(polygon=[95, 0, 545, 0, 545, 110, 95, 110])),
    ("chelsea", "cat", Region(box_xyxy=[0, 0, 420, 300])),
]
VARIANTS = {"default": {}, "fast": {"fast": True}}


async def answers(pipeline, evidence, variant):
    method, found = Options(**VARIANTS[variant]).resolve(), []
    for (picture, _, region), known in zip(REGIONS, evidence, strict=True):
        photo = load_photo(getattr(data, picture)())
        [result] = (await pipeline.ground(photo, [region], CLASSES, method, evidence=[known])).regions
        found.append([result.label, result.status, round(result.confidence, 3), result.usage.calls])
    return found


class Recorded:
    """The three services as they were recorded. None can look at a picture, so the evidence must hold every answer."""

    def __init__(self):
        self.record = json.loads(RECORD.read_text())
        self.pipeline = Pipeline(self, self, self)
        self.evidence = [
            Evidence(known["said"], {name: PackedVectors(**v).unpack()[0] for name, v in known["vectors"].items()})
            for known in self.record["evidence"]
        ]

    async def identify(self):
        return Identity(**self.record["identity"])

    async def features(self):
        return self.record["features"]

    async def logit_scale(self):
        return LogitScale(**self.record["scale"])

    async def embed_texts(self, request):
        return PackedVectors(**self.record["texts"]).unpack()


async def record():
    pipeline, evidence = build_pipeline(Settings()), [Evidence() for _ in REGIONS]
    mapper, said = pipeline.mapper, {variant: await answers(pipeline, evidence, variant) for variant in VARIANTS}
    caption = weights_of(contrastive=Settings().contrastive_model).contrastive.caption
    texts = await mapper.embed_texts(TextsRequest(texts=list(map(caption.format, CLASSES.wordings.texts))))
    whole = {
        "answers": said,
        "identity": (await pipeline.agent.identify()).model_dump(),
        "features": await mapper.features(),
        "scale": (await mapper.logit_scale()).model_dump(),
        "texts": PackedVectors.pack(texts).model_dump(),
        "evidence": [
            {"said": e.said, "vectors": {k: PackedVectors.pack(v[None]).model_dump() for k, v in e.vectors.items()}}
            for e in evidence
        ],
    }
    RECORD.write_text(json.dumps(whole) + "\n")
    print(said)


if __name__ == "__main__":
    asyncio.run(record())
