"""A head noun's related words: what the language model and WordNet offer, less what fails a check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from reground_trainer.paraphrase.report import Report
from reground_trainer.paraphrase.tasks import RELATIONS, read_relations
from reground_trainer.paraphrase.wordnet import Sense, WordNet

Embed = Callable[[list[str]], np.ndarray]
"""Texts to unit vectors, (texts, width)."""

# Least cosines, chosen on COCO train captions with all-mpnet-base-v2: for a name of the same WordNet sense, and for
# one that is a step above or below it.
SAME_SENSE = 0.55
NEXT_SENSE = 0.7
# What a factor of e in a sense's frequency is worth, in cosine between its definition and the captions.
FREQUENCY = 0.03
LISTED = 8


@dataclass(frozen=True)
class Lexicon:
    wordnet: WordNet
    embed: Embed
    report: Report

    def relate(self, head: str, captions: Sequence[str], reply: str) -> dict[str, list[str]]:
        """The words of each relation, for the sense that `head` has in `captions`. The closest synonym is first."""
        sense, said = self._sense(head, captions), read_relations(reply)
        words = {"synonyms": self._synonyms(head, sense, said["synonyms"])}
        for relation in RELATIONS[1:]:
            near = self.wordnet.related(sense, relation)
            allowed = {name for other in self._reach(sense, relation) for name in other.names}
            for word in said[relation]:
                if word in allowed:
                    self.report.kept["other related words"] += 1
                else:
                    self.report.drop("other related words", f"not among WordNet's {relation}", f"{head}: {word}")
            listed = [*(word for word in said[relation] if word in allowed), *(other.names[0] for other in near)]
            words[relation] = [word for word in dict.fromkeys(listed) if word not in (head, *words["synonyms"])][
                :LISTED
            ]
        return words

    def _reach(self, sense: Sense, relation: str) -> set[Sense]:
        """A thing has its ancestors' parts too."""
        ancestors = self.wordnet.ancestors(sense)
        if relation == "hypernyms":
            return ancestors
        owners = {sense} | ancestors if relation == "meronyms" else {sense}
        return {other for owner in owners for other in self.wordnet.related(owner, relation)}

    def _sense(self, head: str, captions: Sequence[str]) -> Sense:
        """Captions tell the `toilet` that is a fixture from the one that is a room."""
        uses = {sense: count for sense, count in self.wordnet.senses(head).items() if sense.visible}
        senses = list(uses)[:5]
        if len(senses) == 1:
            return senses[0]
        context = self.embed(list(captions)).mean(0)
        fit = self.embed([f"{head}: {sense.definition}" for sense in senses]) @ context / np.linalg.norm(context)
        prior = np.log([(uses[sense] + 1) / rank for rank, sense in enumerate(senses, 1)])
        return senses[int(np.argmax(fit + FREQUENCY * prior))]

    def _synonyms(self, head: str, sense: Sense, said: Sequence[str]) -> list[str]:
        said = [word if word in sense.names else self.wordnet.singular(word) or word for word in said]
        neighbours = {*self.wordnet.related(sense, "hypernyms"), *self.wordnet.related(sense, "hyponyms")}
        least = {}
        for word in dict.fromkeys([*said, *(name for name in sense.names if name != head)]):
            senses = self.wordnet.senses(word)
            usual = next((other for other in senses if other.visible), None)
            if word == head:
                reason = "the head itself"
            elif not senses:
                reason = "no common noun in WordNet"
            elif sense not in senses and usual not in neighbours:
                reason = "another thing in WordNet"
            elif usual != sense and word not in said:
                reason = "usually means something else"
            else:
                least[word] = SAME_SENSE if usual == sense else NEXT_SENSE
                continue
            self.report.drop("synonyms", reason, f"{head}: {word}")
        if not least:
            return []
        vectors = self.embed([head, *least])
        kept = []
        for cosine, word in sorted(zip((vectors[1:] @ vectors[0]).tolist(), least, strict=True), reverse=True):
            if cosine < least[word]:
                self.report.drop("synonyms", "embedding too far", f"{head}: {word}")
                continue
            kept.append(word)
            self.report.kept["synonyms"] += 1
            source = "WordNet" if word not in said else "both" if word in sense.names else "the model"
            self.report.synonyms_by_source[source] += 1
        return kept
