"""Tiny random models of real architectures, saved as a user's folder would be."""

import torch
import transformers
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TEXT = """Definition: Read the message and say if it is urgent or not urgent. input: output: Yes No
Completion A Completion B card_arrival card_linking the parcel is late, the parcel is fine, happy sad"""

SIZES = dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=4, max_position_embeddings=256)
LLAMA = dict(SIZES, intermediate_size=48, num_key_value_heads=2, initializer_range=0.3)
T5 = dict(d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4, decoder_start_token_id=0, n_positions=256)
BART = dict(
    d_model=32,
    encoder_layers=2,
    decoder_layers=2,
    encoder_attention_heads=4,
    decoder_attention_heads=4,
    encoder_ffn_dim=48,
    decoder_ffn_dim=48,
    max_position_embeddings=256,
    init_std=0.3,
    decoder_start_token_id=0,
    forced_eos_token_id=None,
)

# Large initial weights, or every label would score alike and any error would hide.
ARCHITECTURES = {
    "gpt2": dict(SIZES, initializer_range=0.3),
    "gptj": dict(SIZES, rotary_dim=4, initializer_range=0.3),
    "gpt_neox": dict(SIZES, intermediate_size=48, initializer_range=0.3),
    "opt": dict(SIZES, ffn_dim=48, word_embed_proj_dim=16, init_std=0.3),
    "bloom": dict(hidden_size=32, n_layer=2, n_head=4, initializer_range=0.3),
    "llama": LLAMA,
    "mistral": dict(LLAMA, sliding_window=5),
    "mistral-full": dict(LLAMA, sliding_window=None),
    "qwen2": LLAMA,
    "qwen2-window": dict(LLAMA, use_sliding_window=True, sliding_window=5, max_window_layers=1),
    "qwen3": dict(LLAMA, head_dim=16),
    "gemma2": dict(LLAMA, head_dim=8, sliding_window=5, final_logit_softcapping=2.0),
    "gemma3_text": dict(
        LLAMA, head_dim=8, sliding_window=5, layer_types=["sliding_attention", "full_attention"]
    ),
    "gemma4_text": dict(
        LLAMA,
        num_hidden_layers=4,
        layer_types=["sliding_attention", "full_attention"] * 2,
        num_kv_shared_layers=2,
        sliding_window=5,
        head_dim=8,
        global_head_dim=16,
        hidden_size_per_layer_input=4,
        vocab_size_per_layer_input=512,
        final_logit_softcapping=4.0,
    ),
    "qwen3_5_text": dict(
        LLAMA,
        layer_types=["linear_attention", "full_attention"],
        head_dim=16,
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=4,
    ),
    "mamba": dict(hidden_size=32, num_hidden_layers=2, state_size=4, initializer_range=0.3),
    "t5": T5,
    "t5-gated": dict(
        T5, feed_forward_proj="gated-gelu", tie_word_embeddings=False, num_decoder_layers=3, d_kv=4
    ),
    "bart": BART,
    "pegasus": BART,
}
LONG_ROPE = dict(
    rope_type="longrope",
    rope_theta=1e4,
    factor=4.0,
    short_factor=[1.0] * 4,
    long_factor=[1.0, 2.0, 4.0, 8.0],
    original_max_position_embeddings=64,
)
# Each counts positions or keeps its state in a way of its own.
UNUSUAL = {
    "llama-long": dict(LLAMA, rope_parameters=LONG_ROPE),
    "phi3": dict(LLAMA, rope_parameters=LONG_ROPE, original_max_position_embeddings=64),
    "llama4_text": dict(
        LLAMA,
        head_dim=8,
        intermediate_size_mlp=48,
        num_local_experts=2,
        attention_chunk_size=8,
        num_hidden_layers=4,
        floor_scale=16,
    ),
    "roberta": dict(SIZES, intermediate_size=48, is_decoder=True, initializer_range=0.3),
    "rwkv": dict(hidden_size=32, num_hidden_layers=2, context_length=256),
}
SEQ2SEQ = {"t5", "t5-gated", "bart", "pegasus"}
WITH_BOS = {"opt", "llama", "mistral", "gemma2", "gemma3_text", "gemma4_text"}

# Few letters, so that prompts and labels often start alike and tokens span their joins.
WORDS = st.text("the parclisYN :\n", min_size=1, max_size=12)
PROMPT_SETS = st.builds(
    lambda head, inputs: ["So" + head + text for text in inputs],
    WORDS,
    st.lists(WORDS, min_size=1, max_size=5),
)
LABEL_SETS = st.lists(st.text("theparcl", min_size=1, max_size=6), min_size=2, max_size=4).map(
    lambda stems: [stem + str(n) for n, stem in enumerate(stems)]
)


def tokenizer(wrapping="$A"):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=340,
        special_tokens=["<pad>", "</s>", "<s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([TEXT], trainer)
    core.post_processor = processors.TemplateProcessing(
        single=wrapping, special_tokens=[("</s>", 1), ("<s>", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", eos_token="</s>", bos_token="<s>"
    )


def save(architecture, folder, seed=0, options=None):
    if architecture == "bert":
        return save_encoder(folder)
    seq2seq = architecture in SEQ2SEQ
    words = tokenizer("$A </s>" if seq2seq else "<s> $A" if architecture in WITH_BOS else "$A")
    config = transformers.AutoConfig.for_model(
        architecture.partition("-")[0],
        vocab_size=len(words),
        pad_token_id=0,
        eos_token_id=1,
        bos_token_id=2,
        **(options or (ARCHITECTURES | UNUSUAL)[architecture]),
    )
    torch.manual_seed(seed)
    kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    kind.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


def save_encoder(folder):
    words = tokenizer("<s> $A </s>")
    config = transformers.BertConfig(
        vocab_size=len(words), intermediate_size=48, initializer_range=0.3, **SIZES
    )
    torch.manual_seed(0)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder


class PlainModel:
    """The definition of the right answer: transformers alone, and one whole forward pass a label."""

    def __init__(self, name):
        self.seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModelForCausalLM
        self.network = kind.from_pretrained(name, dtype="float32").eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    @torch.no_grad()
    def label_logprobs(self, prompts, labels, end_mark=False):
        totals = [[self._total(prompt, label, end_mark) for label in labels] for prompt in prompts]
        return torch.tensor(totals, dtype=torch.float64).log_softmax(-1).numpy()

    def _total(self, prompt, label, end_mark):
        if self.seq2seq:
            target = self.tokenizer(label, add_special_tokens=end_mark, return_tensors="pt").input_ids
            logits = self.network(self.tokenizer(prompt, return_tensors="pt").input_ids, labels=target).logits
        else:
            gap = "" if prompt[-1].isspace() else " "
            ids = self.tokenizer(prompt + gap + label + "\n" * end_mark, return_tensors="pt").input_ids
            logits, target = self.network(ids).logits[:, :-1], ids[:, 1:]
        return logits.double().log_softmax(-1).gather(2, target[..., None]).sum().item()
