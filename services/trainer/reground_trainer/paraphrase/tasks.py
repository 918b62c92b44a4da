"""The two questions that the language model is asked, and how its replies are read.

Replies are one plain line, not JSON: small models break JSON, and T5 has no token for a brace.
"""

import re
from dataclasses import dataclass

RELATIONS = ("synonyms", "antonyms", "hypernyms", "meronyms")


@dataclass(frozen=True)
class Task:
    instruction: str
    examples: tuple[tuple[str, str], ...]
    max_tokens: int

    def messages(self, text: str) -> list[dict[str, str]]:
        turns = [*(turn for example in self.examples for turn in example), text]
        turns[0] = f"{self.instruction}\n\n{turns[0]}"
        return [{"role": ("user", "assistant")[index % 2], "content": turn} for index, turn in enumerate(turns)]

    def document(self, text: str) -> str:
        """The same, for a model with no chat template."""
        shown = "".join(f"Q: {question}\nA: {answer}\n\n" for question, answer in self.examples)
        return f"{self.instruction}\n\n{shown}Q: {text}\nA:"


PHRASES = Task(
    "List every object in the caption, each as a short phrase copied from it, with its adjectives.",
    (
        ("A spotted horse grazing beside an old wooden fence.", "a spotted horse; an old wooden fence"),
        ("two kids in yellow coats fly a kite on the beach", "two kids; yellow coats; a kite; the beach"),
        ("A desk with a lamp, books and a black coffee mug.", "a desk; a lamp; books; a black coffee mug"),
        ("The tall waiter is carrying a tray through a doorway.", "the tall waiter; a tray; a doorway"),
        ("Small garage that has a red car and some tools", "small garage; a red car; some tools"),
    ),
    max_tokens=40,
)
RELATED = Task(
    "The word names something in a photo. Give other names for the very same thing (synonyms), its opposites "
    "(antonyms), more general names (hypernyms) and its parts (meronyms).",
    (
        ("sofa", "synonyms: couch, settee; antonyms: none; hypernyms: seat, furniture; meronyms: cushion, armrest"),
        ("king", "synonyms: monarch, sovereign; antonyms: queen; hypernyms: ruler, person; meronyms: head, hand"),
        ("airplane", "synonyms: plane, aeroplane, aircraft; antonyms: none; hypernyms: vehicle; meronyms: wing, tail"),
        ("rabbit", "synonyms: bunny; antonyms: none; hypernyms: mammal, animal; meronyms: ear, paw"),
    ),
    max_tokens=48,
)


def read_list(reply: str) -> list[str]:
    """The distinct items of a list, in lower case, without bullets or quotes."""
    items = (re.sub(r"^\W*(\d+[.)]\s)?\W*|\W+$", "", item).lower() for item in re.split(r"[;,\n]", reply))
    return list(dict.fromkeys(" ".join(item.split()) for item in items if item not in ("", "none", "n/a")))


def read_relations(reply: str) -> dict[str, list[str]]:
    _, *parts = re.split(r"(synonym|antonym|hypernym|meronym)s?\W*:", reply.lower())
    lists = dict(reversed(list(zip(parts[::2], parts[1::2], strict=True))))
    return {relation: read_list(lists.get(relation[:-1], "")) for relation in RELATIONS}
