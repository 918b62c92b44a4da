"""Captions to phrases, head nouns to related words, and a synonym put in with the attributes kept."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from reground_core.errors import InputError
from reground_core.files import write_atomically
from reground_trainer.paraphrase.captions import read_captions
from reground_trainer.paraphrase.lexicon import Embed, Lexicon
from reground_trainer.paraphrase.phrases import Dropped, Phrase, find_phrase
from reground_trainer.paraphrase.replies import Replies
from reground_trainer.paraphrase.report import Report
from reground_trainer.paraphrase.tasks import PHRASES, RELATED, read_list
from reground_trainer.paraphrase.wordnet import WordNet

# How many captions choose a head's sense.
CONTEXT = 6


async def paraphrase(
    path: Path, images: Path | None, out: Path, replies: Replies, wordnet: WordNet, embed: Embed
) -> Report:
    """Write one line to `out` for each phrase that has a paraphrase."""
    if out.is_dir() or out.resolve() == path.resolve():
        raise InputError(f"--out must be a file other than the captions, not {out}")
    report = Report()
    captions = read_captions(path, images, report)
    out.parent.mkdir(parents=True, exist_ok=True)

    listed = await replies.ask(PHRASES, (caption for _, caption in captions))
    phrases = [(image, phrase) for image, text in captions for phrase in _phrases(text, listed[text], wordnet, report)]
    contexts: dict[str, list[str]] = defaultdict(list)
    for _, phrase in phrases:
        contexts[phrase.head].append(phrase.caption)

    said, lexicon = await replies.ask(RELATED, contexts), Lexicon(wordnet, embed, report)
    related = {
        head: lexicon.relate(head, texts[:: len(texts) // CONTEXT + 1], said[head]) for head, texts in contexts.items()
    }
    lines, folder = [], out.parent.resolve()
    for image, phrase in phrases:
        words = related[phrase.head]
        fitting = [word for word in words["synonyms"] if phrase.takes(word)]
        if not fitting:
            report.drop("phrases", "no synonym left", phrase.text)
            continue
        paraphrases, whole = zip(*map(phrase.substitute, fitting), strict=True)
        file = Path(os.path.realpath(image.parent), image.name)
        line = {
            "image": (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix(),
            "caption": phrase.caption,
            "phrase": phrase.text,
            "paraphrases": paraphrases,
            "head": phrase.head,
            "caption_paraphrases": whole,
        }
        lines.append(json.dumps(line | words) + "\n")
        report.kept["phrases"] += 1
        report.pairs += len(fitting)
    if not lines:
        raise InputError(f"no phrase of {path} has a paraphrase: the captions must be English; try a larger --llm")
    write_atomically(out, "".join(lines))
    return report


def _phrases(caption: str, reply: str, wordnet: WordNet, report: Report) -> Iterator[Phrase]:
    ends = set()
    for listed in read_list(reply):
        try:
            phrase = find_phrase(caption, listed, wordnet)
            if phrase.end in ends:
                raise Dropped("repeated")
        except Dropped as reason:
            report.drop("phrases", str(reason), listed)
        else:
            ends.add(phrase.end)
            yield phrase
