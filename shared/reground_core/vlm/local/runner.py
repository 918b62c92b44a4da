"""Scoring and sampling for a batch of jobs: over cached trees where the model allows it, else by plain passes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor

from reground_core.errors import InputError
from reground_core.usage import Usage
from reground_core.views import View
from reground_core.vlm import Generated, Prompt, Sampling, Scored
from reground_core.vlm.chat import ChatFormat
from reground_core.vlm.local.decoder import Decoder
from reground_core.vlm.local.encoder import Encoder, model_inputs
from reground_core.vlm.local.jobs import Generate, Score
from reground_core.vlm.local.tree import Tree, compute, logprobs
from reground_core.vlm.trie import Walk

# Sampling looks at this many of the likeliest tokens, since sorting them all costs more than the pass itself.
TOP_K = 256
PLAIN_BATCH = 8


class _Sample:
    def __init__(self, sampling: Sampling, index: int, tree: Tree, node: int) -> None:
        self.sampling, self.tree, self.node = sampling, tree, node
        self.random = torch.Generator().manual_seed(sampling.seed + index)
        self.tokens: list[int] = []
        self.text = ""

    def pick(self, logits: Tensor) -> int:
        if not self.sampling.temperature:
            return int(logits.argmax())
        odds, tokens = (logits / self.sampling.temperature).softmax(-1).topk(min(TOP_K, len(logits)))
        odds[odds.cumsum(0) - odds >= self.sampling.top_p] = 0
        return int(tokens[int(torch.multinomial(odds.cpu(), 1, generator=self.random))])


class TreeRunner:
    def __init__(self, model: Any, chat: ChatFormat, head: str, cache_bytes: int) -> None:
        self.chat, self.decoder = chat, Decoder(model)
        self.encoder = Encoder(model, chat, head, cache_bytes // 4)
        self._trees: LRUCache[object, Tree] = LRUCache(cache_bytes * 3 // 4, getsizeof=lambda tree: tree.nbytes)
        self._context = model.config.get_text_config().max_position_embeddings
        ends = model.generation_config.eos_token_id
        self._ends = {chat.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    def score(self, jobs: Sequence[Score], adapted: bool) -> list[Scored]:
        trees = self.take([job.prompt.view for job in jobs], adapted)
        walks = []
        for job, tree in zip(jobs, trees, strict=True):
            trie = self.chat.trie(job.prompt, job.continuations)
            walks.append((tree, self._start(tree, trie.prompt), Walk(trie, job.beam)))
        while asked := [
            (tree, tree.add(node, branch.tokens), list(branch.children))
            for tree, node, walk in walks
            for branch, _ in walk.frontier
        ]:
            rows = iter(logprobs(self.decoder, asked))
            for _, _, walk in walks:
                if walk.frontier:
                    walk.advance([next(rows) for _ in walk.frontier])
        self.keep([job.prompt.view for job in jobs], adapted, trees)
        return [Scored(walk.scores, Usage(calls=1, input_tokens=tree.depth(node))) for tree, node, walk in walks]

    def generate(self, jobs: Sequence[Generate], adapted: bool) -> list[Generated]:
        trees = self.take([job.prompt.view for job in jobs], adapted)
        starts = [self._start(tree, self.chat.trie(job.prompt).prompt) for job, tree in zip(jobs, trees, strict=True)]
        groups = [
            [_Sample(job.sampling, index, tree, node) for index in range(job.sampling.samples)]
            for job, tree, node in zip(jobs, trees, starts, strict=True)
        ]
        running = [sample for group in groups for sample in group]
        while running:
            compute(self.decoder, (sample.tree for sample in running))
            logits = self.decoder.head(torch.stack([sample.tree.hidden[sample.node] for sample in running])).float()
            running = [sample for sample, row in zip(running, logits, strict=True) if self._step(sample, row)]
        self.keep([job.prompt.view for job in jobs], adapted, trees)
        return [
            Generated(
                [sample.text for sample in group],
                Usage(calls=1, input_tokens=tree.depth(node), output_tokens=sum(len(s.tokens) for s in group)),
            )
            for group, tree, node in zip(groups, trees, starts, strict=True)
        ]

    def take(self, views: Sequence[View], adapted: bool) -> list[Tree]:
        """Each view's tree, out of the cache until `keep`: a pass that fails leaves no half-built tree behind."""
        trees: dict[object, Tree] = {}
        for view in views:
            if view.key not in trees:
                key = view.key, adapted
                trees[view.key] = self._trees.pop(key) if key in self._trees else Tree(self.encoder.encode(view))
        return [trees[view.key] for view in views]

    def keep(self, views: Sequence[View], adapted: bool, trees: Sequence[Tree]) -> None:
        for view, tree in zip(views, trees, strict=True):
            with suppress(ValueError):  # Larger than the whole cache.
                self._trees[view.key, adapted] = tree

    def _start(self, tree: Tree, prompt: Sequence[int]) -> int:
        if tree.root + len(prompt) >= self._context:
            raise InputError(f"a prompt of {len(prompt):,} tokens is over the model's limit of {self._context:,}")
        return tree.add(tree.root, prompt)

    def _step(self, sample: _Sample, logits: Tensor) -> bool:
        """Add a token, and say whether the sample goes on."""
        if sample.sampling.new_word and not sample.tokens and (starts := self.chat.word_starts):
            allowed, logits = logits[starts], torch.full_like(logits, -torch.inf)
            logits[starts] = allowed
        if (token := sample.pick(logits)) in self._ends:
            return False
        sample.tokens.append(token)
        sample.text = self.chat.tokenizer.decode(sample.tokens, skip_special_tokens=True)
        stop = sample.sampling.stop
        if len(sample.tokens) == sample.sampling.max_tokens or (stop and stop in sample.text):
            return False
        sample.node = sample.tree.add(sample.node, [token])
        return True


class PlainRunner:
    """For a model that cannot take a tree mask: its own forward pass and `generate`, with nothing cached."""

    def __init__(self, model: Any, chat: ChatFormat) -> None:
        self._model, self.chat = model, chat

    def score(self, jobs: Sequence[Score], _adapted: bool) -> list[Scored]:
        return [self._score(job) for job in jobs]

    def generate(self, jobs: Sequence[Generate], _adapted: bool) -> list[Generated]:
        return [self._generate(job.prompt, job.sampling) for job in jobs]

    def _inputs(self, prompt: Prompt) -> dict[str, Any]:
        return model_inputs(self._model, self.chat, self.chat.text(prompt.turns, prompt.prefill), prompt.view.render())

    def _score(self, job: Score) -> Scored:
        inputs, trie = self._inputs(job.prompt), self.chat.trie(job.prompt, job.continuations)
        length = inputs["input_ids"].shape[1] - (len(self.chat.trie(job.prompt).prompt) - len(trie.prompt))
        walk = Walk(trie, job.beam)
        while branches := [branch for branch, _ in walk.frontier]:
            rows = []
            # The branches of one level have one length, so a batch needs no padding.
            for start in range(0, len(branches), PLAIN_BATCH):
                chunk = branches[start : start + PLAIN_BATCH]
                paths = inputs["input_ids"].new_tensor([branch.tokens for branch in chunk])
                logits = self._model(**_extended(inputs, length, paths), use_cache=False, logits_to_keep=1).logits
                odds = logits[:, -1].float().log_softmax(-1)
                rows += [row[list(branch.children)].tolist() for branch, row in zip(chunk, odds, strict=True)]
            walk.advance(rows)
        return Scored(walk.scores, Usage(calls=1, input_tokens=length))

    def _generate(self, prompt: Prompt, sampling: Sampling) -> Generated:
        inputs = self._inputs(prompt)
        length = inputs["input_ids"].shape[1]
        options: dict[str, Any] = {"max_new_tokens": sampling.max_tokens, "do_sample": bool(sampling.temperature)}
        if sampling.temperature:
            options |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": TOP_K}
        if sampling.stop:
            options |= {"stop_strings": sampling.stop, "tokenizer": self.chat.tokenizer}
        rows = []
        for index in range(sampling.samples):
            with torch.random.fork_rng():
                torch.manual_seed(sampling.seed + index)
                rows.append(self._model.generate(**inputs, **options)[0, length:])
        texts = [self.chat.tokenizer.decode(row, skip_special_tokens=True) for row in rows]
        return Generated(texts, Usage(calls=1, input_tokens=length, output_tokens=sum(map(len, rows))))


def _extended(inputs: dict[str, Any], length: int, paths: Tensor) -> dict[str, Any]:
    """One prompt's inputs, cut to `length` tokens and repeated with each of `paths` after it."""
    extended = {}
    for name, value in inputs.items():
        rows = torch.cat([value] * len(paths))
        if value.shape[:2] == inputs["input_ids"].shape:
            fill = {"attention_mask": 1, "cross_attention_mask": rows[:, length - 1 : length]}.get(name, 0)
            more = paths if name == "input_ids" else rows.new_zeros(*paths.shape, *rows.shape[2:]) + fill
            rows = torch.cat([rows[:, :length], more], 1)
        extended[name] = rows
    return extended
