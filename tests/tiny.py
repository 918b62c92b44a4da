"""Tiny random-weight models of other families, with SmolVLM's tokenizer and a chat template of the family's shape."""

import torch
import transformers as tf

from reground_core.hub import fetch_model

SMALL = "HuggingFaceTB/SmolVLM-256M-Instruct"
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.3,
}
VISION = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def _template(image, reply="ASSISTANT:"):
    return (
        "{% for m in messages %}{{ m.role | upper }}: {% for c in m.content %}"
        f"{{% if c.type == 'image' %}}{image}{{% else %}}{{{{ c.text }}}}{{% endif %}}{{% endfor %}} {{% endfor %}}"
        f"{{% if add_generation_prompt %}}{{{{ {reply!r} }}}}{{% endif %}}"
    )


def _tokenizer(**special):
    return tf.AutoTokenizer.from_pretrained(fetch_model(SMALL)[0], extra_special_tokens=special)


def _llava(config_class, model_class, **extra):
    tokenizer = _tokenizer(image_token="<image>")
    images = tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    processor = tf.LlavaProcessor(
        images,
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>\n"),
    )
    config = config_class(
        text_config=tf.LlamaConfig(vocab_size=len(tokenizer), **TEXT),
        vision_config=tf.CLIPVisionConfig(image_size=32, patch_size=8, **VISION),
        image_token_index=processor.image_token_id,
        **extra,
    )
    return model_class(config), processor


def llava():
    return _llava(tf.LlavaConfig, tf.LlavaForConditionalGeneration)


def vip_llava():
    return _llava(tf.VipLlavaConfig, tf.VipLlavaForConditionalGeneration, vision_feature_layers=[-2, -1])


def qwen3_vl():
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    tokenizer = _tokenizer(**{f"{role}_token": f"<|{name}|>" for role, name in names.items()})
    processor = tf.Qwen3VLProcessor(
        tf.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 64 * 64, "longest_edge": 128 * 128}),
        tokenizer,
        tf.Qwen3VLVideoProcessor(),
        chat_template=_template("<|vision_start|><|image_pad|><|vision_end|>", "assistant\n"),
    )
    rope = {"rope_type": "default", "rope_theta": 100, "mrope_section": [2, 1, 1], "mrope_interleaved": True}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    config = tf.Qwen3VLConfig(
        text_config={"vocab_size": len(tokenizer), "rope_parameters": rope, **TEXT},
        vision_config={"deepstack_visual_indexes": [0], "num_position_embeddings": 16, **vision},
        **{f"{role}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for role, name in names.items()},
    )
    return tf.Qwen3VLForConditionalGeneration(config), processor


def gemma3():
    """Its sliding windows and two-way attention over the image rule out a tree mask."""
    tokenizer = _tokenizer(boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>")
    images = tf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = tf.Gemma3Processor(images, tokenizer, chat_template=_template("<start_of_image>"), image_seq_length=4)
    config = tf.Gemma3Config(
        text_config={"vocab_size": len(tokenizer), "sliding_window": 8, **TEXT},
        vision_config={"image_size": 32, "patch_size": 8, **VISION},
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
    )
    return tf.Gemma3ForConditionalGeneration(config), processor


def smolvlm():
    processor = tf.AutoProcessor.from_pretrained(fetch_model(SMALL)[0])
    config = tf.Idefics3Config(
        text_config={"model_type": "llama", "vocab_size": len(processor.tokenizer), **TEXT},
        vision_config={"image_size": 512, "patch_size": 16, **VISION},
        scale_factor=4,
        image_token_id=processor.image_token_id,
        pad_token_id=2,
    )
    return tf.Idefics3ForConditionalGeneration(config), processor


FAMILIES = {family.__name__: family for family in (smolvlm, llava, vip_llava, qwen3_vl, gemma3)}


def save(family, folder):
    torch.manual_seed(0)
    for part in FAMILIES[family]():
        part.save_pretrained(folder)
    return str(folder)
