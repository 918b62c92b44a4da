"""WordNet's nouns, read from the database files that Princeton and Debian's `wordnet-base` ship."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from reground_core.datasets.documents import expecting
from reground_core.errors import InputError
from reground_core.files import read_text

FILES = ("index.noun", "data.noun", "noun.exc", "cntlist.rev")
POINTERS = {"antonyms": "!", "hypernyms": "@", "hyponyms": "~", "meronyms": "%p"}
# The lexicographer files of what a photo can show: the top nouns, animals, artifacts, the body, food, natural
# objects, people, plants and substances.
VISIBLE = {3, 5, 6, 8, 13, 17, 18, 20, 27}
PARTS_OF_SPEECH = {"1": "noun", "2": "verb", "3": "adjective", "4": "adverb", "5": "adjective"}
COMMON = 5
PLURALS = (("s", ""), ("es", ""), ("ies", "y"), ("men", "man"))


@dataclass(frozen=True)
class Sense:
    id: str
    visible: bool
    names: tuple[str, ...]
    pointers: tuple[tuple[str, str], ...]
    definition: str


class WordNet:
    def __init__(self, folder: Path) -> None:
        if lacking := [name for name in FILES if not (folder / name).is_file()]:
            raise InputError(
                f"WordNet's {lacking[0]} is not in {folder}: install it (apt install wordnet-base), "
                "or give the dict folder of WordNet 3 as --wordnet"
            )
        index, data, irregular, counts = (
            [line for line in read_text(folder / name).splitlines() if line[:1].strip()] for name in FILES
        )
        self._uses: Counter[tuple[str, str]] = Counter()
        self._sense_uses: Counter[tuple[str, int]] = Counter()
        with expecting("WordNet", folder):
            self._index = {_spaced(row[0]): row[-int(row[2]) :] for row in map(str.split, index)}
            self._lines = {line[:8]: line for line in data}
            self._irregular = {_spaced(row[0]): _spaced(row[1]) for row in map(str.split, irregular)}
            for key, number, count in map(str.split, counts):
                word, _, code = _spaced(key).partition("%")
                self._uses[word, PARTS_OF_SPEECH[code[0]]] += int(count)
                self._sense_uses[word, int(number)] += int(count) if code[0] == "1" else 0

    def singular(self, word: str) -> str | None:
        """The dictionary form of a noun. `glasses` and `men` are nouns of their own too: the commoner reading wins."""
        stems = (word.removesuffix(end) + new for end, new in PLURALS if word.endswith(end) and word[-2:] != "ss")
        forms = [form for form in (self._irregular.get(word), *stems, word) if form in self._index]
        return max(forms, key=lambda form: self.uses(form, "noun"), default=None)

    def uses(self, word: str, part_of_speech: str) -> int:
        """How often WordNet's tagged corpus has the word as a noun, verb, adjective or adverb."""
        return self._uses[word, part_of_speech]

    def is_common(self, word: str) -> bool:
        return self.uses(word, "noun") + self.uses(word, "adjective") >= COMMON

    def senses(self, noun: str) -> dict[Sense, float]:
        """Each sense that is no proper name, with its share of the uses. Its rank stands in where counts are few."""
        ranked = enumerate(map(self._sense, self._index.get(noun, ())), 1)
        uses = {sense: self._sense_uses[noun, rank] + 1 / rank for rank, sense in ranked if noun in sense.names}
        return {sense: count / sum(uses.values()) for sense, count in uses.items()}

    def related(self, sense: Sense, relation: str) -> list[Sense]:
        return [self._sense(id) for symbol, id in sense.pointers if symbol == POINTERS[relation]]

    def ancestors(self, sense: Sense) -> set[Sense]:
        parents = self.related(sense, "hypernyms")
        return set(parents).union(*map(self.ancestors, parents))

    def _sense(self, id: str) -> Sense:
        head, _, gloss = self._lines[id].partition("|")
        _, file, _, count, *rest = head.split()
        names, pointers = rest[: 2 * int(count, 16) : 2], rest[2 * int(count, 16) + 1 :]
        return Sense(
            id,
            int(file) in VISIBLE,
            tuple(map(_spaced, names)),
            tuple(
                (symbol, to)
                for symbol, to, part in zip(*(pointers[n::4] for n in range(3)), strict=True)
                if part == "n"
            ),
            gloss.partition(";")[0].strip(),
        )


def _spaced(word: str) -> str:
    return word.replace("_", " ")
