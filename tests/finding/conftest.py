"""Tiny models with random weights."""

import json

import pytest

from reground_core.settings import Settings

NORMAL = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "cat", "hot", "dog", "object"]
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}


def dinov2(folder):
    from transformers import Dinov2Config, Dinov2Model

    model = Dinov2Model(Dinov2Config(**TOWER, patch_size=4, image_size=80))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(NORMAL | {"resample": 3}))


def sam(folder):
    """It is made for more pixels than a CPU gives it, as the real one is."""
    from transformers import SamConfig, SamModel

    vision = TOWER | {"mlp_dim": 32, "output_channels": 32, "num_pos_feats": 16, "global_attn_indexes": [0]}
    decoder = {"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 32}
    config = SamConfig(vision_config=vision, prompt_encoder_config={"hidden_size": 32}, mask_decoder_config=decoder)
    SamModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(NORMAL))


def detr(folder):
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    config = DetrConfig(backbone_config=backbone, num_queries=5, id2label={0: "cat", 1: "person"}, **DECODER)
    model = DetrForObjectDetection(config)
    model.class_labels_classifier.bias.data[1] = 5
    model.save_pretrained(folder)
    DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 96}).save_pretrained(folder)


def owl(folder, name):
    import transformers

    def part(kind):
        return getattr(transformers, name + kind)

    letters = [*"abcdefghijklmnopqrstuvwxyz"]
    words = ["!", *letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    vocab = {word: place for place, word in enumerate(words)}
    tokenizer = transformers.CLIPTokenizer(vocab=vocab, merges=[], pad_token="!", model_max_length=16)
    text, vision = TOWER | {"vocab_size": len(words)}, TOWER | {"image_size": 32, "patch_size": 8}
    config = part("Config")(text_config=text, vision_config=vision, projection_dim=32, initializer_factor=0.05)
    part("ForObjectDetection")(config).save_pretrained(folder)
    part("Processor")(part("ImageProcessor")(size={"height": 32, "width": 32}), tokenizer).save_pretrained(folder)


def grounding_dino(folder):
    import transformers as t

    backbone = t.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4])
    # The model knows BERT's ids of the marks between phrases.
    ids = {"[CLS]": 101, "[SEP]": 102, ".": 1012}
    vocab = {f"unused{place}": place for place in range(len(WORDS), 1013) if place not in ids.values()}
    vocab |= {word: ids.get(word, place) for place, word in enumerate(WORDS)}
    text = t.BertConfig(**TOWER, vocab_size=1013)
    config = t.GroundingDinoConfig(backbone_config=backbone, text_config=text, num_queries=5, **DECODER)
    t.GroundingDinoForObjectDetection(config).save_pretrained(folder)
    images = t.GroundingDinoImageProcessor(size={"shortest_edge": 96, "longest_edge": 192})
    t.GroundingDinoProcessor(images, t.BertTokenizer(vocab=vocab)).save_pretrained(folder)


MAKERS = {
    "dinov2": dinov2,
    "sam": sam,
    "detr": detr,
    "owlvit": lambda folder: owl(folder, "OwlViT"),
    "owlv2": lambda folder: owl(folder, "Owlv2"),
    "grounding-dino": grounding_dino,
}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A family's name to its folder."""
    import torch

    root = tmp_path_factory.mktemp("finders")

    def folder(family):
        if not (root / family).exists():
            torch.manual_seed(0)
            (root / family).mkdir()
            MAKERS[family](root / family)
        return str(root / family)

    return folder


@pytest.fixture
def settings(tiny):
    """A model that a test does not ask for is an empty folder, and fails if it is touched."""

    def make(**families):
        absent = dict.fromkeys(("visual_model", "finder_model", "mask_model"), "tests/finding")
        return Settings(device="cpu", **absent | {role: tiny(family) for role, family in families.items()})

    return make
