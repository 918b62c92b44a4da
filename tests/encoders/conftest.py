import json

import pytest

WORDS = ["<pad>", "<eos>", "<unk>", "a", "red", "green", "thing"]
TOWER = {"hidden_size": 96, "intermediate_size": 192, "num_hidden_layers": 3, "num_attention_heads": 3}


def save(model, folder, **preprocessing):
    import torch

    # Fresh models have no biases and unit norms, which would hide a mistake in folding them.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * (0.2 if parameter.ndim == 1 else 0.03)
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return model, folder


@pytest.fixture(scope="session")
def siglip(tmp_path_factory):
    """A tiny SigLIP with random weights, and its folder."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import SiglipConfig, SiglipModel

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("siglip")
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A <eos>", special_tokens=[("<eos>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    text = TOWER | {"vocab_size": len(WORDS), "max_position_embeddings": 8, "bos_token_id": None, "eos_token_id": 1}
    config = SiglipConfig(text_config=text, vision_config=TOWER | {"patch_size": 4, "image_size": 56})
    return save(SiglipModel(config), folder, image_mean=[0.5] * 3, image_std=[0.5] * 3, resample=2)


@pytest.fixture(scope="session")
def dinov2(tmp_path_factory):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(1)
    config = Dinov2Config(hidden_size=48, num_hidden_layers=3, num_attention_heads=2, patch_size=4, image_size=80)
    folder = tmp_path_factory.mktemp("dinov2")
    return save(Dinov2Model(config), folder, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.25], resample=3)


@pytest.fixture
def settings(siglip, dinov2, tmp_path):
    from reground_core.settings import Settings

    return Settings(contrastive_model=str(siglip[1]), visual_model=str(dinov2[1]), cache_dir=tmp_path, device="cpu")
