"""A head noun's related words: what the language model and WordNet offer, less what fails a check."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from reground_trainer.paraphrase.report import Report
from reground_trainer.paraphrase.tasks import RELATIONS, read_relations
from reground_trainer.paraphrase.wordnet import Sense, WordNet

Embed = Callable[[list[str]], np.ndarray]
"""Texts to unit vectors, (texts, width)."""

# All were chosen on COCO train captions, with all-mpnet-base-v2.
# Least cosines between a head and its synonym: where that is its usual sense, where the model offers a word one step
# above or below, and where the word more often means something else. A rare word is far from its head, and is the very
# one that training has to teach.
SAME_SENSE, NEXT_SENSE, OTHER_SENSE = -1, 0.7, 0.9
# A word usually has a sense that takes this share of its uses.
USUAL = 0.45
# What a factor of e in a sense's frequency is worth, in cosine between its definition and the captions.
FREQUENCY = 0.06
# The head may as well have any sense that is this close to the best.
DOUBT = 0.06
LISTED = 8


@dataclass(frozen=True)
class Lexicon:
    wordnet: WordNet
    embed: Embed
    report: Report

    def relate(self, head: str, captions: Sequence[str], reply: str) -> dict[str, list[str]]:
        """The words of each relation, for the sense that `head` has in `captions`. The closest synonym is first."""
        said = read_relations(reply)
        senses = self._senses(head, captions, said["synonyms"])
        words = {"synonyms": self._synonyms(head, senses, said["synonyms"])}
        sense = senses[0]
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

    def _senses(self, head: str, captions: Sequence[str], said: Sequence[str]) -> list[Sense]:
        """The sense that fits the captions best, and its rivals: they fit about as well, or the model named them."""
        shares = self.wordnet.senses(head)
        senses = [sense for sense in shares if sense.visible][:5]
        # The `toilet` of a caption is the fixture, not the room that is named after it.
        senses = [s for s in senses if not set(self.wordnet.related(s, "meronyms")) & (set(senses) - {s})] or senses
        if len(senses) == 1:
            return senses
        context = self.embed(list(captions)).mean(0)
        fit = self.embed([f"{head}: {sense.definition}" for sense in senses]) @ context / np.linalg.norm(context)
        fit = fit + FREQUENCY * np.log([shares[sense] for sense in senses])
        order = np.argsort(-fit, kind="stable")
        others = set(said) - set(senses[order[0]].names)
        return [senses[at] for at in order if fit[at] >= fit.max() - DOUBT or senses[at].names[0] in others]

    def _synonyms(self, head: str, senses: Sequence[Sense], said: Sequence[str]) -> list[str]:
        sense, *rivals = senses
        said = [word if word in sense.names else self.wordnet.singular(word) or word for word in said]
        neighbours = {*self.wordnet.related(sense, "hypernyms"), *self.wordnet.related(sense, "hyponyms")}
        least = {}
        for word in dict.fromkeys([*said, *(name for name in sense.names if name != head and name.islower())]):
            shares = self.wordnet.senses(word)
            usual = {other for other, share in shares.items() if share >= USUAL}
            if word == head:
                reason = "the head itself"
            elif not shares:
                reason = "no common noun in WordNet"
            elif sense not in shares and not usual & neighbours:
                reason = "another thing in WordNet"
            elif not shares.keys() >= set(rivals):
                reason = "the head is ambiguous"
            else:
                least[word] = SAME_SENSE if sense in usual else NEXT_SENSE if usual & neighbours else OTHER_SENSE
                continue
            self.report.drop("synonyms", reason, f"{head}: {word}")
        if not least:
            return []
        vectors = self.embed([head, *least])
        kept = []
        for cosine, word in sorted(zip((vectors[1:] @ vectors[0]).tolist(), least, strict=True), reverse=True):
            if cosine < least[word]:
                reason = "usually means something else" if least[word] == OTHER_SENSE else "embedding too far"
                self.report.drop("synonyms", reason, f"{head}: {word}")
                continue
            kept.append(word)
            self.report.kept["synonyms"] += 1
            source = "WordNet" if word not in said else "both" if word in sense.names else "the model"
            self.report.synonyms_by_source[source] += 1
        return kept
