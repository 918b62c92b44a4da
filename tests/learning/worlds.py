"""Made-up vectors with known classes."""

import numpy as np

from reground.learning.rows import NO_CLASS, Beliefs, Rows


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class World:
    """The feature `visual` tells the classes apart. `contrastive` and the names do only if `named`."""

    def __init__(self, classes=5, noise=1.0, named=False, width=48, seed=0):
        self.random, self.noise, self.width = np.random.default_rng(seed), noise, width
        self.common = 2 * self.scatter(1)
        self.centres = {"contrastive": self.scatter(classes) * named, "visual": self.scatter(classes)}
        self.names = 15 * self.centres["contrastive"] if named else 15 * self.scatter(classes)
        self.pictures = 0

    def scatter(self, count):
        return unit(self.random.normal(size=(count, self.width)))

    def rows(self, truths, labels=None, a_picture=4):
        truths = np.asarray(truths)
        vectors = {
            feature: unit(self.common + centres[truths] + self.noise * self.scatter(len(truths))).astype(np.float16)
            for feature, centres in self.centres.items()
        }
        pictures = self.pictures + np.arange(len(truths)) // a_picture
        self.pictures += len(truths)
        labels = np.full(len(truths), NO_CLASS) if labels is None else np.array(labels)
        return Rows(vectors, pictures, Beliefs.blank(len(truths)), labels)

    def truths(self, count):
        return self.random.integers(len(self.names), size=count)

    def examples(self, each, classes=None):
        labels = np.tile(np.arange(len(self.names)) if classes is None else classes, each)
        return self.rows(labels, labels, a_picture=2)
