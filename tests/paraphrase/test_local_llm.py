import pytest

from reground_core.settings import Settings
from reground_trainer.paraphrase.tasks import Task

TASK = Task("a b c", (("d e", "f"),), max_tokens=6)
CHAT = "{% for m in messages %}{{ m.content }} z {% endfor %}"


@pytest.mark.parametrize(("family", "template"), [("llama", CHAT), ("llama", None), ("t5", None)])
async def test_a_batch_gives_what_the_model_writes_for_each_prompt_alone(tmp_path, family, template):
    import tokenizers
    import torch
    import transformers as tf

    from reground_trainer.paraphrase.local import LocalLLM

    letters = tokenizers.Tokenizer(tokenizers.models.BPE({chr(65 + n): n for n in range(58)}, []))
    letters.save(str(tmp_path / "tokenizer.json"))
    tokenizer = tf.PreTrainedTokenizerFast(tokenizer_object=letters, chat_template=template)
    torch.manual_seed(0)
    if family == "t5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        model = tf.T5ForConditionalGeneration(tf.T5Config(vocab_size=58, decoder_start_token_id=0, **sizes))
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
        model = tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=58, num_key_value_heads=2, **sizes))
    for weight in model.parameters():
        torch.nn.init.normal_(weight)
    model.generation_config.eos_token_id = None
    model.eval().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    def alone(text):
        prompt = tokenizer.apply_chat_template(TASK.messages(text), tokenize=False) if template else TASK.document(text)
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        written = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=6)[0]
        return tokenizer.decode(written if family == "t5" else written[ids.shape[1] :])

    texts = ["g", "h i j k l m", "n o p"]
    replies = await LocalLLM(str(tmp_path), Settings(dtype="float32")).complete(TASK, texts)
    assert replies == [alone(text) for text in texts]
    assert len(set(replies)) > 1
