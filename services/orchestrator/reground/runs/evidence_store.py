"""Evidence on disk. Each file holds what one piece of work learnt about a picture's regions, and never changes."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from reground.evidence import Evidence
from reground.runs.folder import names_in
from reground_core.errors import InputError
from reground_core.files import write_atomically


def evidence_key(key: str, boxes_only: bool) -> str:
    """A region's box alone is another thing to look at than its mask."""
    return f"{key}-box" if boxes_only else key


@dataclass(frozen=True)
class EvidenceStore:
    folder: Path

    def read(self, picture: str, keys: Collection[str]) -> dict[str, Evidence]:
        found = {key: Evidence() for key in keys}
        for notes, vectors in self._files([picture]):
            for key, said in json.loads(notes["said"]).items():
                if key in found:
                    found[key].said.update(said)
            for feature, owners in json.loads(notes["vectors"]).items():
                for key, vector in zip(owners, vectors[feature], strict=True):
                    if key in found:
                        found[key].vectors[feature] = vector
        return found

    def add(self, picture: str, evidence: Mapping[str, Evidence]) -> None:
        owners = defaultdict(list)
        for key, own in evidence.items():
            for feature in own.vectors:
                owners[feature].append(key)
        vectors = {name: np.stack([evidence[key].vectors[name] for key in keys]) for name, keys in owners.items()}
        said = {key: own.said for key, own in evidence.items() if own.said}
        shard = self.folder / picture[:2]
        shard.mkdir(parents=True, exist_ok=True)
        # The library cannot write a file without tensors.
        content = save(vectors or {"": np.zeros(0)}, {"said": json.dumps(said), "vectors": json.dumps(owners)})
        write_atomically(shard / f"{picture}.{uuid.uuid4().hex[:12]}.safetensors", content)

    def pictures(self) -> set[str]:
        """Those that have any evidence. It takes only a listing."""
        return {name.partition(".")[0] for shard in self.folder.glob("??") for name in names_in(shard)}

    def vectors(
        self, pictures: Collection[str], keys: Sequence[str], features: Mapping[str, str]
    ) -> dict[str, np.ndarray]:
        """By the feature's name, (keys, width), with zeros for a region that has none. An unseen one is left out."""
        firsts: dict[str, int] = {}
        sources = np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], int)
        found: dict[str, np.ndarray] = {}
        for notes, vectors in self._files(pictures):
            owners = json.loads(notes["vectors"])
            for name, feature in features.items():
                if feature in owners:
                    if name not in found:
                        found[name] = np.zeros((len(keys), vectors[feature].shape[1]), np.float16)
                    rows = np.array([firsts.get(key, -1) for key in owners[feature]])
                    found[name][rows[rows >= 0]] = vectors[feature][rows >= 0]
        repeated = np.flatnonzero(sources != np.arange(len(keys)))
        for table in found.values():
            table[repeated] = table[sources[repeated]]
        return found

    def _files(self, pictures: Collection[str]) -> Iterator[tuple[dict[str, str], dict[str, np.ndarray]]]:
        wanted = set(pictures)
        for shard in sorted({picture[:2] for picture in wanted if picture}):
            for name in sorted(names_in(self.folder / shard)):
                if name.partition(".")[0] in wanted:
                    file = self.folder / shard / name
                    try:
                        with safe_open(file, "numpy") as opened:
                            content = opened.metadata(), {key: opened.get_tensor(key) for key in opened.keys()}  # noqa: SIM118
                    except SafetensorError as error:
                        remedy = f"delete the files {name.partition('.')[0]}.* there, and run the command again"
                        raise InputError(f"{file} is damaged ({error}): {remedy}") from None
                    yield content
