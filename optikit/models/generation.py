"""Beam search, for paraphrases."""

from typing import Any

import torch
from transformers import DynamicCache, GenerationConfig

from optikit.models.causal import shares_prefix
from optikit.models.checkpoint import Checkpoint


@torch.inference_mode()
def beams(checkpoint: Checkpoint, text: str, count: int, max_new_tokens: int) -> list[str]:
    """The likeliest replies to a text that is already in the model's own format, best first.

    A reply that has not ended within `max_new_tokens` is left out.
    """
    network, tokenizer = checkpoint.network, checkpoint.tokenizer
    causal = not network.config.is_encoder_decoder
    # A chat template has already written its special tokens.
    inputs = tokenizer(text, return_tensors="pt", add_special_tokens=not causal).to(network.device)
    ids = inputs["input_ids"]
    extra: dict[str, Any] = {}
    if causal and shares_prefix(network):
        # Left to itself, `generate` reads the prompt once for every beam.
        cache = DynamicCache(config=network.config)
        network.base_model(input_ids=ids[:, :-1], cache=cache, use_cache=True)
        cache.batch_repeat_interleave(count)
        extra["cache"] = cache
    settings = GenerationConfig(
        num_beams=count,
        num_return_sequences=count,
        do_sample=False,
        early_stopping=True,
        max_new_tokens=max_new_tokens,
        pad_token_id=tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id,
    )
    replies = network.generate(ids, settings, attention_mask=inputs["attention_mask"], **extra)
    replies = replies[:, ids.shape[1] if causal else 1 :]
    ends = torch.tensor(network.generation_config.eos_token_id, device=replies.device)
    finished = replies[torch.isin(replies, ends).any(dim=1)]
    return [tokenizer.decode(reply, skip_special_tokens=True) for reply in finished]
