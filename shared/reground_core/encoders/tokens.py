"""Texts as SigLIP was trained to read them: in lower case, ended, and cut or padded to one length."""

from collections.abc import Callable

from reground_core.encoders.checkpoint import Checkpoint


def load_tokenizer(checkpoint: Checkpoint, length: int) -> Callable[[str], list[int]]:
    # SigLIP 2 comes with both files. Its tokenizer.json takes twelve times as long to load, and 400 MB more.
    if (pieces := checkpoint.folder / "tokenizer.model").exists():
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(model_proto=pieces.read_bytes())

        def encode(text: str) -> list[int]:
            ids = [*model.encode(text.lower())[: length - 1], model.eos_id()]
            return ids + [model.pad_id()] * (length - len(ids))

        return encode

    from tokenizers import Tokenizer

    pad = checkpoint.read("tokenizer_config.json")["pad_token"]
    tokenizer = Tokenizer.from_buffer((checkpoint.folder / "tokenizer.json").read_bytes())
    tokenizer.encode_special_tokens = True
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    return lambda text: tokenizer.encode(text.lower()).ids
