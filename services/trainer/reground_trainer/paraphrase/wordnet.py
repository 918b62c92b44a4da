"""What the filters ask of WordNet's nouns. NLTK reads the files that Princeton and Debian's `wordnet-base` ship."""

import io
import warnings
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import nltk
from nltk.corpus.reader.wordnet import WordNetCorpusReader

from reground_core.datasets.documents import expecting
from reground_core.errors import InputError

PARTS_OF_SPEECH = {"noun": "n", "verb": "v", "adjective": "a", "adverb": "r"}
FILES = (
    *(name.format(part) for part in ("noun", "verb", "adj", "adv") for name in ("index.{}", "data.{}", "{}.exc")),
    "cntlist.rev",
)
# The lexicographer files of what a photo can show: the top nouns, animals, artifacts, the body, food, natural
# objects, people, plants and substances.
VISIBLE, LEXICOGRAPHER_FILES = {3, 5, 6, 8, 13, 17, 18, 20, 27}, 45
PLURALS = (("s", ""), ("es", ""), ("ies", "y"), ("men", "man"))


@dataclass(frozen=True)
class Sense:
    synset: Any
    visible: bool = field(compare=False)
    names: tuple[str, ...] = field(compare=False)
    definition: str = field(compare=False)


class _Reader(WordNetCorpusReader):
    """Without NLTK's own download, which it wants for the names of the lexicographer files and for other languages."""

    def open(self, file: str) -> Any:
        if file == "lexnames":
            return io.StringIO("".join(f"{number} {number} 0\n" for number in range(LEXICOGRAPHER_FILES)))
        return super().open(file)

    def map_wn(self, version: str = "wordnet") -> None:
        return None


class WordNet:
    def __init__(self, folder: Path) -> None:
        if lacking := [name for name in FILES if not (folder / name).is_file()]:
            raise InputError(
                f"WordNet's {lacking[0]} is not in {folder}: install it (apt install wordnet-base), "
                "or give the dict folder of WordNet 3 as --wordnet"
            )
        nltk.data.path.append(root := str(folder.resolve()))
        with expecting("WordNet", folder), warnings.catch_warnings(action="ignore"):
            self._reader = _Reader(root, None)
            # NLTK's `morphy` stops at a plural that is a noun of its own, such as `teeth`.
            rows = map(str.split, self._reader.raw("noun.exc").splitlines())
            self._irregular = {_spaced(row[0]): _spaced(row[1]) for row in rows if row}
        self._lemmas = cache(lambda word, part: self._reader.lemmas(_joined(word), PARTS_OF_SPEECH[part]))
        self._uses = cache(lambda word, part: [lemma.count() for lemma in self._lemmas(word, part)])

    def singular(self, word: str) -> str | None:
        """The dictionary form of a noun. `glasses` and `men` are nouns of their own too: the commoner reading wins."""
        stems = [word.removesuffix(end) + new for end, new in PLURALS if word.endswith(end) and word[-2:] != "ss"]
        forms = [form for form in (self._irregular.get(word), *stems, word) if form and self._lemmas(form, "noun")]
        return max(forms, key=lambda form: self.uses(form, "noun"), default=None)

    def uses(self, word: str, part_of_speech: str) -> int:
        """How often WordNet's tagged corpus has the word as a noun, verb, adjective or adverb."""
        return sum(self._uses(word, part_of_speech))

    def senses(self, noun: str) -> dict[Sense, float]:
        """Each sense that is no proper name, with its share of the uses. Its rank stands in where counts are few."""
        counted = enumerate(zip(self._lemmas(noun, "noun"), self._uses(noun, "noun"), strict=True), 1)
        uses = {_sense(one.synset()): count + 1 / rank for rank, (one, count) in counted if one.name() == _joined(noun)}
        return {sense: count / sum(uses.values()) for sense, count in uses.items()}

    def related(self, sense: Sense, relation: str) -> list[Sense]:
        if relation == "antonyms":
            synsets = [other.synset() for lemma in sense.synset.lemmas() for other in lemma.antonyms()]
        else:
            synsets = getattr(sense.synset, "part_meronyms" if relation == "meronyms" else relation)()
        return [_sense(synset) for synset in sorted(set(synsets))]

    def ancestors(self, sense: Sense) -> set[Sense]:
        parents = self.related(sense, "hypernyms")
        return set(parents).union(*map(self.ancestors, parents))


def _sense(synset: Any) -> Sense:
    names = tuple(map(_spaced, synset.lemma_names()))
    return Sense(synset, int(synset.lexname()) in VISIBLE, names, synset.definition().partition(";")[0].strip())


def _spaced(word: str) -> str:
    return word.replace("_", " ")


def _joined(word: str) -> str:
    return word.replace(" ", "_")
