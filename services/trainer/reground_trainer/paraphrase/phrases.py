"""A phrase's place in its caption, its head noun, and another noun put in that place."""

import re
from dataclasses import dataclass
from itertools import dropwhile

import inflect

from reground_trainer.paraphrase.wordnet import WordNet

_WORD = re.compile(r"\w+(?:['\u2019-]\w+)*")
_ARTICLE = re.compile(r"\b(an?)(\s+)$", re.IGNORECASE)
_ENGLISH = inflect.engine()
_ENGLISH.defnoun("gentleman", "gentlemen")
_ENGLISH.defnoun("veg", "veg")
ONE = {"a", "an", "one", "this", "another", "each"}
SEVERAL = {"two", "three", "four", "five", "six", "several", "many", "multiple", "these", "those"}
DETERMINERS = ONE | {"the", "some", "his", "her", "their", "its"}
LINKS = {
    *("aboard", "about", "above", "across", "against", "along", "alongside", "among", "are", "around", "as", "at"),
    *("atop", "be", "behind", "below", "beneath", "beside", "between", "by", "down", "for", "from", "full", "has"),
    *("have", "in", "inside", "into", "is", "near", "next", "of", "off", "on", "onto", "out", "outside", "over"),
    *("that", "there", "through", "to", "together", "under", "underneath", "up", "was", "were", "where", "which"),
    *("while", "who", "with", "without"),
}
AMOUNTS = {"amount", "bunch", "couple", "crowd", "group", "lot", "pair", "piece", "pile", "row", "selection", "set"}
# They name a place or a framing, though WordNet has an object of each name.
NOT_OBJECTS = {
    *("air", "area", "back", "background", "bottom", "center", "corner", "front", "group", "image", "item", "middle"),
    *("object", "photo", "photograph", "picture", "piece", "row", "scene", "set", "side", "thing", "top", "view"),
}
# Of the uses of a noun, the share that must name something visible. A `trick` can be a person, but seldom is.
LEAST_VISIBLE = 0.15


class Dropped(Exception):
    """The message is the reason, as the report counts it."""


@dataclass(frozen=True)
class Phrase:
    caption: str
    start: int
    head_start: int
    end: int
    head: str
    """In the singular. It is the last word or words of the phrase."""
    after_noun: bool

    @property
    def text(self) -> str:
        return self.caption[self.start : self.end]

    @property
    def _many(self) -> bool:
        return self.caption[self.head_start : self.end].lower() != self.head or _only_plural(self.head)

    def takes(self, noun: str) -> bool:
        """Not `a pants`, nor `a dust cooking pan`; and `a tub` beside `a bathtub` is another tub."""
        if (self.after_noun and " " in noun) or (_only_plural(noun) and not self._many):
            return False
        rest = f"{self.caption[: self.head_start]} | {self.caption[self.end :]}".lower()
        said = re.search(rf"\b({re.escape(noun)}|{re.escape(plural(noun))})\b", rest)
        return not said

    def substitute(self, noun: str) -> tuple[str, str]:
        """The phrase and the caption with `noun` for the head, in its number and case, after the right article."""
        old, before = self.caption[self.head_start : self.end], self.caption[: self.head_start]
        new = plural(noun) if self._many else noun
        if article := _ARTICLE.search(before):
            fitting = _ENGLISH.a(new).split()[0]
            fitting = fitting.upper() if self.caption.isupper() else _cased(fitting, article[1])
            before = before[: article.start()] + fitting + article[2]
        changed = before + _cased(new, old)
        return changed[min(self.start, len(before)) :], changed + self.caption[self.end :]


def plural(noun: str) -> str:
    main, of, rest = noun.partition(" of ")
    *first, last = main.split()
    return noun if _only_plural(main) else " ".join([*first, _ENGLISH.plural_noun(last)]) + of + rest


def _only_plural(noun: str) -> bool:
    """Whether a dictionary form is a plural already."""
    return noun in ("people", "cattle", "oxen") or bool(re.search(r"(?<![aisu])(?<!\blen)s$", noun))


def find_phrase(caption: str, listed: str, wordnet: WordNet) -> Phrase:
    """The noun phrase of the caption that starts as `listed` does. The caption decides where it ends."""
    matches = list(_WORD.finditer(caption))
    words, wanted = [match[0].lower() for match in matches], _WORD.findall(listed.lower())
    # Models leave a verb or a preposition in front: `standing in a kitchen`.
    if len(wanted) > 1 and wanted[0].endswith("ing") and not wordnet.singular(" ".join(wanted[:2])):
        wanted = wanted[1:]
    wanted = list(dropwhile((LINKS | DETERMINERS).__contains__, wanted))
    first = next((at for at in range(len(words)) if wanted and words[at : at + len(wanted)] == wanted), None)
    if first is None:
        raise Dropped("not in the caption")
    start = first - (first > 0 and words[first - 1] in DETERMINERS)
    opener = words[start]
    # In `a small group of people`, the object is the people.
    for at, word in enumerate(wanted[:-1], first):
        if word in LINKS:
            break
        if words[at + 1] == "of" and word.removesuffix("s") in AMOUNTS:
            first, wanted, opener = at + 2, wanted[at + 2 - first :], ""
            break
    end = first
    while end < len(words) and words[end] not in LINKS:
        if end > first and _is_noun(words[end - 1], wordnet):
            joined = caption[matches[end - 1].end() : matches[end].start()].isspace()
            compound = wordnet.singular(" ".join(words[end - 1 : end + 1]))
            if not joined or not (compound or _goes_on(words[end - 1], words[end], opener, wordnet)):
                break
        elif end >= first + len(wanted) and not _goes_on(words[end - 1], words[end], opener, wordnet):
            break
        end += 1
    for head_start in range(max(first, end - 3), end):
        head = wordnet.singular(" ".join(words[head_start:end]))
        if head and not _merely_described(head, wordnet):
            visible = sum(share for sense, share in wordnet.senses(head).items() if sense.visible)
            if head in NOT_OBJECTS or visible < LEAST_VISIBLE:
                raise Dropped("not a visible object")
            if " " in head or _is_noun(words[end - 1], wordnet):
                places = matches[start].start(), matches[head_start].start(), matches[end - 1].end()
                return Phrase(caption, *places, head, head_start > first and _is_noun(words[head_start - 1], wordnet))
    raise Dropped("no head noun")


def _is_noun(word: str, wordnet: WordNet) -> bool:
    noun = wordnet.singular(word)
    if noun is None or word in DETERMINERS or word.isdigit():
        return False
    return wordnet.uses(noun, "noun") >= max(wordnet.uses(word, "adjective"), wordnet.uses(word, "adverb"))


def _goes_on(last: str, word: str, opener: str, wordnet: WordNet) -> bool:
    """Whether `word` is one more noun of a compound (`kitchen sink`), and no verb (`a man rides`, `men ride`)."""
    if not _is_noun(word, wordnet) or wordnet.singular(last) not in (last, None) or last == "people":
        return False
    noun = wordnet.singular(word) or word
    if word.endswith("ing"):
        return False
    if noun == word or (opener in SEVERAL and not _only_plural(last)):
        return True
    return not (opener in ONE or wordnet.uses(noun, "verb") > 5 * (wordnet.uses(noun, "noun") + 1))


def _merely_described(compound: str, wordnet: WordNet) -> bool:
    """A `little girl` is a girl, and `little` must be kept. A `hot dog` is no dog."""
    *first, last = compound.split()
    if not first or wordnet.uses(first[0], "adjective") <= wordnet.uses(first[0], "noun"):
        return False
    kinds = set().union(*({sense} | wordnet.ancestors(sense) for sense in wordnet.senses(compound)))
    return any(sense in kinds for sense in list(wordnet.senses(last))[:2])


def _cased(word: str, like: str) -> str:
    return word.upper() if like.isupper() and len(like) > 2 else word.capitalize() if like.istitle() else word
