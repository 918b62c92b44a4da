"""Scoring on vLLM, which takes an image only with text: each branch of the trie is written out as a prefill."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reground_core.usage import Usage
from reground_core.vlm import CannotScoreError, Prompt, Scored
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.remote.answers import Choice, Completion
from reground_core.vlm.remote.connection import Connection
from reground_core.vlm.remote.failures import RefusedError
from reground_core.vlm.remote.messages import Messages
from reground_core.vlm.trie import Branch, Trie, Walk

# vLLM's limit on `logprob_token_ids`, and ours on the copies of an image in one request.
TOKENS_PER_REQUEST = 128
BRANCHES_PER_REQUEST = 32
ONE_STEP = {"max_tokens": 1, "temperature": 0}
Tokens = tuple[int, ...]


class Conversation:
    """One prompt with one reply after another. Tokens are counted from the image on, as in `ChatFormat.trie`."""

    def __init__(self, connection: Connection, chat: ChatFormat, prompt: Prompt, messages: Messages) -> None:
        self.chat, self.usage = chat, Usage()
        self._connection, self._prompt, self._messages = connection, prompt, messages
        self._question = self._decode(chat.trie(Prompt(prompt.view, prompt.turns)).prompt).rstrip()
        self._image_tokens = 0

    def can_write(self, tokens: Tokens) -> bool:
        """Not if they stop inside a character or after a space, which a template trims, or would tokenise anew."""
        return self.chat.trie(replace(self._prompt, prefill=self._reply(tokens))).prompt == tokens

    async def ask(self, tokens: Tokens, body: dict[str, Any]) -> Completion:
        reply = self._reply(tokens)
        body = body | {"messages": self._with(reply), "return_token_ids": True}
        completion = await self._send("/chat/completions", body, prefilled=bool(reply))
        seen = completion.prompt_token_ids or []
        if tuple(seen[-len(tokens) :]) != tokens:
            raise CannotScoreError(f"{self._connection.url} does not prefill with the tokens that the model expects")
        self._image_tokens = len(seen) - len(tokens)
        return completion

    async def ask_together(self, rows: Sequence[Tokens], body: dict[str, Any]) -> list[Choice]:
        """After an `ask`. A batch's answer has no token ids, so their count is checked."""
        body = body | {"messages": [self._with(self._reply(tokens)) for tokens in rows]}
        completion = await self._send("/chat/completions/batch", body, prefilled=True)
        expected = sum(self._image_tokens + len(tokens) for tokens in rows)
        if (len(completion.choices), completion.cost.input_tokens) != (len(rows), expected):
            raise CannotScoreError(f"{self._connection.url} tokenises a prefill otherwise than the model's tokenizer")
        return completion.choices

    async def _send(self, path: str, body: dict[str, Any], prefilled: bool) -> Completion:
        body |= {"continue_final_message": True, "add_generation_prompt": False} if prefilled else {}
        try:
            completion = await self._connection.complete(body, path)
        except RefusedError as error:
            no_batches = path.endswith("batch") and error.complaint.status in (404, 405)
            if no_batches or error.complaint.blames([name for name in body if name != "messages"]):
                raise CannotScoreError(str(error)) from None
            raise
        self.usage += completion.cost
        return completion

    def _with(self, reply: str) -> Messages:
        return [*self._messages, {"role": "assistant", "content": reply}] if reply else self._messages

    def _reply(self, tokens: Tokens) -> str:
        return self._decode(tokens).removeprefix(self._question).strip()

    def _decode(self, tokens: Tokens) -> str:
        return self.chat.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)


class Scorer:
    """The root takes a request for each 128 first tokens; then each level of the trie takes about one."""

    def __init__(self, conversation: Conversation, trie: Trie) -> None:
        self._conversation, self._trie = conversation, trie
        self._known: dict[Tokens, float] = {}
        """The log-probability of the last token of a path."""

    async def walk(self, beam: int | None) -> Scored:
        walk = Walk(self._trie, beam)
        while self._trie.size and (branches := [branch for branch, _ in walk.frontier]):
            await self._read(branches)
            try:
                rows = [[self._known[child.tokens] for child in branch.children.values()] for branch in branches]
            except KeyError:
                raise CannotScoreError("the server does not give the log-probabilities of chosen tokens") from None
            walk.advance(rows)
        return Scored(walk.scores, self._conversation.usage)

    async def _read(self, branches: Sequence[Branch]) -> None:
        groups: list[tuple[list[Branch], set[int]]] = []
        unwritable: list[Branch] = []
        for branch in branches:
            lacking = [token for token, child in branch.children.items() if child.tokens not in self._known]
            if not self._conversation.can_write(self._trie.prompt + branch.tokens):
                unwritable += [branch.children[token] for token in lacking]
                continue
            for start in range(0, len(lacking), TOKENS_PER_REQUEST):
                tokens = set(lacking[start : start + TOKENS_PER_REQUEST])
                full = not groups or len(groups[-1][0]) == BRANCHES_PER_REQUEST
                if full or len(groups[-1][1] | tokens) > TOKENS_PER_REQUEST:
                    groups.append(([], set()))
                groups[-1][0].append(branch)
                groups[-1][1].update(tokens)
        await asyncio.gather(*(self._read_next(*group) for group in groups), *map(self._read_whole, unwritable))

    async def _read_next(self, branches: Sequence[Branch], tokens: set[int]) -> None:
        body = ONE_STEP | {"logprobs": True, "logprob_token_ids": sorted(tokens), "return_tokens_as_token_ids": True}
        rows = [self._trie.prompt + branch.tokens for branch in branches]
        if len(rows) == 1:
            choices = (await self._conversation.ask(rows[0], body)).choices
        else:
            choices = await self._conversation.ask_together(rows, body)
        for branch, choice in zip(branches, choices, strict=False):
            given = {item.token: item.logprob for item in choice.first_tokens}
            named = ((child, f"token_id:{token}") for token, child in branch.children.items())
            self._known |= {child.tokens: given[name] for child, name in named if name in given}

    async def _read_whole(self, branch: Branch) -> None:
        """Through a whole name that passes here. It is exact for any text, but skips vLLM's prefix cache."""
        while not branch.ends:
            branch = next(iter(branch.children.values()))
        completion = await self._conversation.ask(self._trie.prompt + branch.tokens, ONE_STEP | {"prompt_logprobs": 0})
        for length, given in enumerate((completion.prompt_logprobs or [])[-len(branch.tokens) :], 1):
            if given and (item := given.get(branch.tokens[length - 1])):
                self._known[branch.tokens[:length]] = item.logprob
