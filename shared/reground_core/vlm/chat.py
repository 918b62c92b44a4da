"""A prompt as one model's text and tokens."""

import re
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from reground_core.vlm import Prompt
from reground_core.vlm.trie import Trie

CACHED_CONTINUATIONS = 200_000


class ChatFormat:
    def __init__(self, processor: Any) -> None:
        self.processor, self.tokenizer = processor, processor.tokenizer
        added = [token.content for token in self.tokenizer.added_tokens_decoder.values()]
        controls = sorted({*self.tokenizer.all_special_tokens, *(text for text in added if text[0] in "<[")}, key=len)
        self._controls = re.compile("|".join(map(re.escape, reversed(controls))))
        self._tries: LRUCache[object, Trie] = LRUCache(CACHED_CONTINUATIONS, getsizeof=lambda trie: trie.size + 20)
        self._lock = threading.Lock()

    @cached_property
    def word_starts(self) -> list[int]:
        """The tokens that begin with a space, as byte-level and SentencePiece vocabularies write it, and a letter."""
        return [index for text, index in self.tokenizer.get_vocab().items() if re.match("[Ġ▁][A-Za-z]", text)]

    def defuse(self, text: str) -> str:
        """Users' text stays text: `<image>` in a class name must not become that token."""
        return self._controls.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def messages(self, turns: Sequence[str]) -> list[dict[str, Any]]:
        messages: list[dict[str, Any]] = [
            {"role": ("user", "assistant")[index % 2], "content": [{"type": "text", "text": self.defuse(turn)}]}
            for index, turn in enumerate(turns)
        ]
        messages[0]["content"].insert(0, {"type": "image"})
        return messages

    def text(self, turns: Sequence[str], prefill: str = "") -> str:
        """The whole prompt, with the image as its one placeholder."""
        text = self.processor.apply_chat_template(self.messages(turns), add_generation_prompt=True, tokenize=False)
        return self._join(text, prefill)

    def adds_special_tokens(self, text: str) -> bool:
        """A template that writes the first token itself must not get it twice."""
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))

    def trie(self, prompt: Prompt, continuations: Sequence[str] = ()) -> Trie:
        """The tokens that follow the image's placeholder, and those of each continuation."""
        key = prompt.turns, prompt.prefill, tuple(continuations)
        with self._lock:
            if (trie := self._tries.get(key)) is None:
                text = self.text(prompt.turns, prompt.prefill)
                texts = [text, *(self._join(text, continuation) for continuation in continuations)]
                rows = self.tokenizer(texts, add_special_tokens=False).input_ids
                image = getattr(self.processor, "image_token_id", None)
                start = rows[0].index(image) + 1 if image in rows[0] else 0
                trie = Trie.of(rows[0][start:], [row[start:] for row in rows[1:]])
                if trie.size + 20 <= CACHED_CONTINUATIONS:
                    self._tries[key] = trie
        return trie

    def head(self) -> str | None:
        """The text up to and including the image's placeholder, if nothing that a prompt says comes before it."""
        placeholder = str(getattr(self.processor, "image_token", ""))
        if not placeholder or not hasattr(self.processor, "image_token_id"):
            return None
        before, found, after = self.text(["PROMPT"]).partition(placeholder)
        return before + found if found and "PROMPT" in after else None

    def _join(self, text: str, more: str) -> str:
        return text + ("" if not more or text[-1].isspace() else " ") + self.defuse(more)
