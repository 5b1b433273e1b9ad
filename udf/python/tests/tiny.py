"""Models that are small enough to train in a test."""

import torch
import transformers

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def model(kind, head="AutoModel", tokenizer=None, **settings):
    """With random weights, for the default tokenizer unless another is given."""
    torch.manual_seed(0)
    inner = {"hidden_dim" if kind == "distilbert" else "intermediate_size": 64}
    if tokenizer is not None:
        settings.update(vocab_size=tokenizer.vocab_size, pad_token_id=tokenizer.pad_id)
    return getattr(transformers, head).from_config(
        transformers.AutoConfig.for_model(kind, **SIZES, **inner, **settings)
    )
