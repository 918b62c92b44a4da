"""A language model in this process: causal or sequence-to-sequence, with or without a chat template."""

from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from reground_core.hardware import placement
from reground_core.hub import fetch_model, loading
from reground_core.settings import Settings
from reground_trainer.paraphrase.tasks import Task

GROUPED_ATTENTION = "reground_grouped"


class LocalLLM:
    """The weights are loaded by the first question, so a run whose replies are all saved does without them."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._settings = settings
        self._folder, self.name = fetch_model(name)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        options = {"trust_remote_code": self._settings.trust_remote_code}
        with loading(self.name):
            device, dtype = placement(self._settings.device, self._settings.dtype)
            paired = transformers.AutoConfig.from_pretrained(self._folder, **options).is_encoder_decoder
            kind = transformers.AutoModelForSeq2SeqLM if paired else transformers.AutoModelForCausalLM
            model = kind.from_pretrained(self._folder, dtype=dtype, **options).to(device)
            if device == "cpu" and not paired and model.config._attn_implementation == "sdpa":
                model.set_attn_implementation(GROUPED_ATTENTION)
            return model, transformers.AutoTokenizer.from_pretrained(self._folder, **options)

    async def complete(self, task: Task, texts: Sequence[str]) -> list[str]:
        model, tokenizer = self._loaded
        if tokenizer.chat_template:
            chats = [task.messages(text) for text in texts]
            rows = tokenizer.apply_chat_template(chats, add_generation_prompt=True, enable_thinking=False)["input_ids"]
        else:
            rows = tokenizer([task.document(text) for text in texts]).input_ids
        paired = model.config.is_encoder_decoder
        # The examples are most of each prompt. A causal model reads them once for the batch, so padding follows them.
        columns = zip(*(row[:-1] for row in rows), strict=False)
        shared = 0 if paired else sum(1 for _ in takewhile(lambda same: len(set(same)) == 1, columns))
        pad, width = tokenizer.pad_token_id or tokenizer.eos_token_id or 0, max(map(len, rows))
        ids = torch.full((len(rows), width), pad, device=model.device)
        mask = torch.zeros_like(ids)
        for index, row in enumerate(rows):
            rest = len(row) - shared
            places = list(range(len(row))) if paired else [*range(shared), *range(width - rest, width)]
            ids[index, places], mask[index, places] = ids.new_tensor(row), 1
        options = {}
        with torch.no_grad():
            if shared:
                cache = model(ids[:1, :shared], use_cache=True).past_key_values
                cache.reorder_cache(ids.new_zeros(len(rows)))
                options["cache"] = cache
            written = model.generate(
                ids, attention_mask=mask, do_sample=False, max_new_tokens=task.max_tokens, pad_token_id=pad, **options
            )
        replies = tokenizer.batch_decode(written if paired else written[:, width:], skip_special_tokens=True)
        # With no chat template a model goes on to invent the next question.
        return [reply.partition("Q:")[0].strip() for reply in replies]


def _grouped_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """For one new token, heads that share their keys attend together. By default the keys are copied for each."""
    rows, heads, length, size = query.shape
    if length > 1 or options.get("position_bias") is not None:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    grouped = query.reshape(rows, key.shape[1], -1, size)
    output = torch.nn.functional.scaled_dot_product_attention(grouped, key, value, mask, scale=options.get("scaling"))
    return output.reshape(rows, 1, heads, -1), None


transformers.AttentionInterface.register(GROUPED_ATTENTION, _grouped_attention)
transformers.AttentionMaskInterface.register(GROUPED_ATTENTION, sdpa_mask)
