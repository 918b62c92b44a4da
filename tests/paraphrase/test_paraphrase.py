import json
import sys

import numpy as np
import pytest

from reground import cli
from reground_core.errors import InputError, UnavailableError
from reground_mapper.sentences import Sentences
from reground_trainer.paraphrase.captions import read_captions
from reground_trainer.paraphrase.lexicon import Lexicon
from reground_trainer.paraphrase.phrases import Dropped, find_phrase
from reground_trainer.paraphrase.replies import Replies
from reground_trainer.paraphrase.report import Report
from reground_trainer.paraphrase.tasks import PHRASES, read_list, read_relations
from reground_trainer.paraphrase.wordnet import FILES, WordNet
from tests.remote.servers import completion, serving

# A made-up dictionary in WordNet's layout: names, lexicographer file, and pointers to other rows.
SENSES = [
    ("person", 18, []),
    ("man adult_male", 18, [("@", 0), ("!", 2)]),
    ("woman", 18, [("@", 0), ("!", 1)]),
    ("wheel", 6, []),
    ("vehicle", 6, []),
    ("bicycle bike wheel velocipede", 6, [("@", 4), ("%p", 3)]),
    ("little_man", 18, [("@", 1)]),
    ("hot_dog", 13, []),
    *((name, 6, []) for name in ("cat", "cattle", "dog", "umbrella", "kitchen", "sink", "ride", "knife", "group")),
    ("day", 28, []),
    ("tooth", 6, []),
    ("teeth", 6, []),
    ("mouse rodent", 5, []),
    ("trackball mouse", 6, []),
]
REPLIES = {
    "Two men ride a red bicycle.": "two men; a red bicycle; a unicorn",
    "A bicycle in a kitchen.": "a bicycle; a kitchen",
    "man": "synonyms: woman, blorp; antonyms: woman; hypernyms: person; meronyms: wheel",
    "bicycle": "Synonyms: bikes, vehicle, bicycle\nMeronyms: wheel",
    "kitchen": "I do not know.",
}


def write_part(folder, part, letter, senses):
    """A sense is known by its line's place in the file, so all lines get one length."""
    index, data = {}, []
    for row, (names, file, pointers) in enumerate(senses):
        links = " ".join(f"{symbol} {to * 200:08} n {'0101' if symbol == '!' else '0000'}" for symbol, to in pointers)
        words = " ".join(f"{name} 0" for name in names.split())
        line = (
            f"{row * 200:08} {file:02} {letter} {len(names.split()):02x} {words} {len(pointers):03} {links} | a thing"
        )
        data.append(f"{line:199}\n")
        for name in names.split():
            index.setdefault(name, []).append(f"{row * 200:08}")
    (folder / f"data.{part}").write_text("".join(data), newline="\n")
    lines = (f"{word} {letter} {len(ids)} 0 {len(ids)} 0 {' '.join(ids)}\n" for word, ids in index.items())
    (folder / f"index.{part}").write_text("".join(lines))


@pytest.fixture
def folder(tmp_path):
    for name in FILES:
        (tmp_path / name).touch()
    write_part(tmp_path, "noun", "n", SENSES)
    write_part(tmp_path, "adj", "a", [("little", 0, []), ("hot", 0, [])])
    write_part(tmp_path, "verb", "v", [("sink", 38, [])])
    (tmp_path / "noun.exc").write_text("knives knife\nteeth tooth\n")
    counted = ("hot%3:00", "little%3:00", "man%1:18", "sink%2:38", "tooth%1:06")
    (tmp_path / "cntlist.rev").write_text("".join(f"{key}:00:: 1 9\n" for key in counted))
    (tmp_path / "images").mkdir()
    (tmp_path / "images/7.jpg").touch()
    return tmp_path


def embed(texts):
    return np.array(
        [{"velocipede": (0, 1), "vehicle": (0.6, 0.8), "wheel": (0.8, 0.6)}.get(text, (1, 0)) for text in texts]
    )


@pytest.mark.parametrize(
    ("caption", "listed", "noun", "phrase", "whole"),
    [
        ("Cattle near a cat.", "a cat", "animal", "an animal", "Cattle near an animal."),
        ("An umbrella is open", "an umbrella", "parasol", "A parasol", "A parasol is open"),
        ("an old umbrella", "an old umbrella", "parasol", "an old parasol", "an old parasol"),
        ("a bicycle", "the bicycle", "unicycle", "a unicycle", "a unicycle"),
        ("Men ride bicycles", "men ride bicycles", "gentleman", "Gentlemen", "Gentlemen ride bicycles"),
        ("two knives, a cat", "two knives", "blade", "two blades", "two blades, a cat"),
        ("men standing in a kitchen", "standing in a kitchen", "galley", "a galley", "men standing in a galley"),
        ("A CAT", "a cat", "animal", "AN ANIMAL", "AN ANIMAL"),
        ("a man with a man", "a man with a man", "guy", "a guy", "a guy with a man"),
        ("a man rides home", "a man rides", "guy", "a guy", "a guy rides home"),
        ("by the kitchen sink", "the kitchen", "basin", "the kitchen basin", "by the kitchen basin"),
        ("two kitchen sinks", "two kitchen sinks", "basin", "two kitchen basins", "two kitchen basins"),
        ("a little man", "a little man", "guy", "a little guy", "a little guy"),
        ("two hot dogs", "two hot dogs", "frankfurter", "two frankfurters", "two frankfurters"),
        ("a group of men", "a group of men", "guy", "a group of guys", "a group of guys"),
    ],
)
def test_a_synonym_takes_the_place_of_the_head(folder, caption, listed, noun, phrase, whole):
    assert find_phrase(caption, listed, WordNet(folder)).substitute(noun) == (phrase, whole)


@pytest.mark.parametrize(
    ("listed", "reason"), [("a cat", "not in"), ("the", "not in"), ("a day", "visible"), ("lying", "no head")]
)
def test_a_bad_phrase_is_dropped(folder, listed, reason):
    with pytest.raises(Dropped, match=reason):
        find_phrase("Cattle lying on a day", listed, WordNet(folder))


def test_a_plural_is_read_as_its_commoner_noun(folder):
    words = ["knives", "teeth", "men", "hot dogs", "cattle", "blorps"]
    assert list(map(WordNet(folder).singular, words)) == ["knife", "tooth", "man", "hot dog", "cattle", None]


def test_a_synonym_must_suit_its_caption(folder):
    phrase = find_phrase("a kitchen sink and two basins", "a kitchen sink", WordNet(folder))
    assert list(filter(phrase.takes, ["basin", "wash basin", "waterworks", "washbowl"])) == ["washbowl"]


def test_replies_are_read_in_the_shapes_that_models_write():
    assert read_list('1. "A Cat"\n- 2 dogs; a cat, none.') == ["a cat", "2 dogs"]
    said = read_relations('{"synonym": ["arena", "sports stadium"], "antonym": []}')
    assert (said["synonyms"], said["antonyms"], said["meronyms"]) == (["arena", "sports stadium"], [], [])


def test_each_wrong_word_is_counted_with_its_reason(folder):
    report = Report()
    lexicon = Lexicon(WordNet(folder), embed, report)
    man, bicycle = (lexicon.relate(head, ["a caption"], REPLIES[head]) for head in ("man", "bicycle"))
    assert man == {"synonyms": ["adult male"], "antonyms": ["woman"], "hypernyms": ["person"], "meronyms": []}
    assert bicycle == {
        "synonyms": ["bike", "velocipede"],
        "antonyms": [],
        "hypernyms": ["vehicle"],
        "meronyms": ["wheel"],
    }
    assert report.examples["synonyms", "embedding too far"] == ["bicycle: vehicle"]
    assert report.examples["synonyms", "usually means something else"] == ["bicycle: wheel"]
    assert lexicon.relate("mouse", ["a caption"], "")["synonyms"] == []
    assert report.examples["synonyms", "the head is ambiguous"] == ["mouse: rodent"]
    assert report.examples["synonyms", "no common noun in WordNet"] == ["man: blorp"]


LISTED = [(7, " a\ncat "), (7, "a cat"), (7, ""), (8, "a dog")]
FORMATS = {
    "coco.json": json.dumps(
        {
            "images": [{"id": 7, "file_name": "7.jpg"}],
            "annotations": [{"image_id": id, "caption": text} for id, text in LISTED],
        }
    ),
    "regions.json": json.dumps([{"id": id, "regions": [{"image_id": id, "phrase": text}]} for id, text in LISTED]),
    "own.jsonl": "\r\n".join(json.dumps({"image": f"{id}.jpg", "caption": text}) for id, text in LISTED),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats_agree(folder, name):
    (folder / name).write_text(FORMATS[name], encoding="utf-8-sig")
    report = Report()
    assert read_captions(folder / name, None, report) == [(folder / "images/7.jpg", "a cat")]
    assert list(report.dropped.values()) == [1, 1, 1]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("text", ["", "{", "[1]", "{}", '{"image": 1, "caption": "a"}', '{"image": "a", "caption": 1}'])
def test_a_wrong_file_is_named(folder, name, text):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=name):
        read_captions(folder / name, None, Report())


def test_a_folder_without_wordnet_says_how_to_get_it(tmp_path):
    with pytest.raises(InputError, match="wordnet-base"):
        WordNet(tmp_path)


async def test_an_interrupted_run_asks_only_for_the_rest(tmp_path):
    class Shouter:
        name, asked = "shouter", ()

        async def complete(self, task, texts):
            self.asked += (texts,)
            if len(self.asked) == 2:
                raise UnavailableError("down")
            return [text.upper() for text in texts]

    replies = Replies(llm := Shouter(), tmp_path / "replies", batch=2)
    with pytest.raises(UnavailableError):
        await replies.ask(PHRASES, "abca")
    assert await replies.ask(PHRASES, "abca") == {"a": "A", "b": "B", "c": "C"}
    llm.name = "another"
    await replies.ask(PHRASES, "a")
    assert llm.asked == (["a", "b"], ["c"], ["c"], ["a"])


def test_the_command_writes_pairs_and_asks_about_each_noun_once(folder, monkeypatch, capsys):
    captions, out = folder / "captions.jsonl", folder / "pairs.jsonl"
    captions.write_text("\n".join(json.dumps({"image": "7.jpg", "caption": text}) for text in list(REPLIES)[:2]))
    monkeypatch.setattr(Sentences, "embed", staticmethod(embed))
    with serving(lambda _, body: completion(REPLIES[body["messages"][-1]["content"]])) as server:
        options = ["--out", out, "--wordnet", folder, "--llm", "m", "--llm-url", server.url]
        monkeypatch.setattr(sys, "argv", ["reground", "paraphrase", *map(str, [captions, *options])])
        for _ in range(2):
            with pytest.raises(SystemExit, match="0"):
                cli.main()
    assert len(server.bodies) == len(REPLIES)
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [line["paraphrases"] for line in lines] == [
        ["Two adult males"],
        ["a red bike", "a red velocipede"],
        ["A bike", "A velocipede"],
    ]
    assert lines[1] == {
        "image": "images/7.jpg",
        "caption": "Two men ride a red bicycle.",
        "phrase": "a red bicycle",
        "paraphrases": ["a red bike", "a red velocipede"],
        "head": "bicycle",
        "caption_paraphrases": ["Two men ride a red bike.", "Two men ride a red velocipede."],
        "synonyms": ["bike", "velocipede"],
        "antonyms": [],
        "hypernyms": ["vehicle"],
        "meronyms": ["wheel"],
    }
    assert "1 not in the caption, such as 'a unicorn'" in capsys.readouterr().out
