"""Every token that was computed after one image, kept as a trie, so that no token is computed twice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from reground_core.vlm.local.decoder import Decoder, Encoded

# Longer passes gain nothing, and their activations fall out of the processor's cache.
CPU_PASS_TOKENS = 512
GPU_PASS_TOKENS = 8192


class Tree:
    """Nodes are numbered in the order they were added. The image's prefix is the trunk, and ends at `root`."""

    def __init__(self, encoded: Encoded) -> None:
        self.encoded = encoded
        self.root = len(encoded.embeddings) - 1
        self.parents = list(range(-1, self.root))
        self.tokens = [-1] * len(self.parents)
        self.positions = list(range(encoded.next_position - len(self.parents), encoded.next_position))
        self.children: dict[tuple[int, int], int] = {}
        self.computed = 0
        self.hidden = encoded.embeddings[:0]
        self.normalisers: dict[int, float] = {}
        self.store: Tensor | None = None
        """Keys and values: (layers, 2, heads, capacity, head size)."""

    def add(self, node: int, tokens: Iterable[int]) -> int:
        """The node that `tokens` lead to from `node`. New nodes wait for `compute`."""
        for token in tokens:
            child = self.children.setdefault((node, token), len(self.parents))
            if child == len(self.parents):
                self.parents.append(node)
                self.tokens.append(token)
                self.positions.append(self.positions[node] + 1)
            node = child
        return node

    def depth(self, node: int) -> int:
        """The number of tokens up to and including `node`."""
        return self.root + 1 + self.positions[node] - self.positions[self.root]

    @property
    def nbytes(self) -> int:
        return self.hidden.nbytes + self.encoded.nbytes + (0 if self.store is None else self.store.nbytes)


class _Segment:
    """One tree's share of a pass: its nodes from `start` to `stop`, each attending to its ancestors."""

    def __init__(self, tree: Tree, start: int, stop: int, layers: int) -> None:
        self.tree, self.start, self.stop, self.layers = tree, start, stop, layers
        sees = np.zeros((stop - start, stop), bool)
        for row, node in enumerate(range(start, stop)):
            sees[row, node] = True
            ancestor = tree.parents[node]
            if ancestor >= start:
                sees[row] |= sees[ancestor - start]
                continue
            while ancestor > tree.root:
                sees[row, ancestor] = True
                ancestor = tree.parents[ancestor]
            sees[row, : ancestor + 1] = True
        seen = np.flatnonzero(sees.any(0))
        like = tree.encoded.embeddings
        self.seen = torch.from_numpy(seen).to(like.device)
        self.mask = torch.from_numpy(np.where(sees[:, seen], 0, -np.inf)).to(like)

    def __len__(self) -> int:
        return self.stop - self.start

    def embeddings(self, decoder: Decoder) -> Tensor:
        trunk = self.tree.encoded.embeddings[self.start : self.stop]
        return torch.cat([trunk, decoder.tokens(self.tree.tokens[self.start + len(trunk) : self.stop])])

    def attend(self, layer: int, query: Tensor, keys_values: Tensor, scale: float) -> Tensor:
        tree = self.tree
        if tree.store is None or tree.store.shape[3] < self.stop:
            _, heads, _, size = keys_values.shape
            grown = keys_values.new_empty(self.layers, 2, heads, self.stop + max(96, self.stop // 4), size)
            if tree.store is not None:
                grown[:, :, :, : self.start] = tree.store[:, :, :, : self.start]
            tree.store = grown
        store = tree.store[layer]
        store[:, :, self.start : self.stop] = keys_values
        key, value = store.index_select(2, self.seen)[:, None]
        return scaled_dot_product_attention(query[None], key, value, self.mask, scale=scale, enable_gqa=True)[0]


def compute(decoder: Decoder, trees: Iterable[Tree]) -> None:
    """Run the decoder over every node that waits, in as few passes as pay, with no padding."""
    budget = GPU_PASS_TOKENS if decoder.head.weight.is_cuda else CPU_PASS_TOKENS
    waiting: list[_Segment] = []
    for tree in dict.fromkeys(trees):
        if not tree.computed and tree.encoded.extras:
            _run(decoder, [_Segment(tree, 0, tree.root + 1, decoder.layers)], tree.encoded.extras)
        for start in range(tree.computed, len(tree.parents), budget):
            segment = _Segment(tree, start, min(start + budget, len(tree.parents)), decoder.layers)
            if sum(map(len, waiting)) + len(segment) > budget:
                _run(decoder, waiting, {})
                waiting = []
            waiting.append(segment)
    if waiting:
        _run(decoder, waiting, {})


def _run(decoder: Decoder, segments: Sequence[_Segment], extras: dict[str, object]) -> None:
    edges = [0, *accumulate(map(len, segments))]
    spans = [(segment, slice(edges[index], edges[index + 1])) for index, segment in enumerate(segments)]

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        both = torch.stack([key, value])
        return torch.cat([segment.attend(layer, query[:, span], both[:, :, span], scale) for segment, span in spans], 1)

    embeddings = torch.cat([segment.embeddings(decoder) for segment in segments])
    positions = [position for segment in segments for position in segment.tree.positions[segment.start : segment.stop]]
    hidden = decoder.run(attend, embeddings, positions, extras)
    for segment, span in spans:
        segment.tree.hidden = torch.cat([segment.tree.hidden, hidden[span]])
        segment.tree.computed = segment.stop


def logprobs(decoder: Decoder, asked: Sequence[tuple[Tree, int, list[int]]]) -> list[list[float]]:
    """For each (tree, node, tokens), the log-probability of each token after that node."""
    compute(decoder, (tree for tree, _, _ in asked))
    lacking = list(dict.fromkeys((tree, node) for tree, node, _ in asked if node not in tree.normalisers))
    for start in range(0, len(lacking), 128):
        chunk = lacking[start : start + 128]
        totals = decoder.head(torch.stack([tree.hidden[node] for tree, node in chunk])).float().logsumexp(-1)
        for (tree, node), total in zip(chunk, totals.tolist(), strict=True):
            tree.normalisers[node] = total
    # Rows of the head are gathered once for all nodes that ask for the same tokens.
    groups = defaultdict(list)
    for index, (_, _, tokens) in enumerate(asked):
        groups[tuple(tokens)].append(index)
    answers: list[list[float]] = [[] for _ in asked]
    for group, indices in groups.items():
        rows = decoder.logits(torch.stack([asked[index][0].hidden[asked[index][1]] for index in indices]), list(group))
        for index, row in zip(indices, rows.tolist(), strict=True):
            tree, node, _ = asked[index]
            answers[index] = [logit - tree.normalisers[node] for logit in row]
    return answers
