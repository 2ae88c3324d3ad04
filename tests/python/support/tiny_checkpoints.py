"""Tiny random checkpoints of each family, with tokenizers trained here, and text to try on them."""

import copy
import functools
import json
import random

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX as QWEN2_PATTERN

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

TEXTS = [
    "",
    " ",
    "Hello, world! It's what they'd say; I'LL go, WE'RE done, isn'ſ it?",
    " a leading space, and a trailing one ",
    "runs   of    spaces\t\ttabs \n\n\n  newlines\r\n\r\nand\x0b\x0c\x85\xa0\u2028\u3000others   ",
    "café naïve Ångström cafe\u0301 A\u030a \u212b \u1112\u1161\u11ab q\u0307\u0323 ﬁ",
    "日本語のテキスト、中文文本。한국어 हिन्दी ไทย العربية Русский",
    "emoji 👩‍👩‍👧‍👦 🇳🇴 👍🏽 ❤️ \U0010ffff \ufffd \ufeff",
    "def f(x):\n    return x**2  # square\n\n\tif (a != b) { path/to/file->c[0]; }\n",
    "1 22 333 4444 1234567890 3.14159  42 x²½ ٣٤٥ Ⅻ a1b22 CamelCaseHTTPServer",
    "<s>one</s> two <s> three<unk><|endoftext|> <|im_start|>user\nhi<|im_end|>\n",
    "<|begin|> a <|eot|>b <tool>  <tool>x <too <|eot| <0x41> ▁ ▁▁x  <strip>  y [INST] z",
    "control \x00\x01\x04\x1c\x1f\x7f characters",
]


def varied_texts(count=150):
    """TEXTS, and seeded splices of them."""
    generator = random.Random(5)

    def piece():
        text = generator.choice(TEXTS[2:])
        start = generator.randrange(len(text))
        return text[start : start + generator.randint(1, 16)]

    return TEXTS + ["".join(piece() for _ in range(generator.randint(1, 8))) for _ in range(count)]


LLAMA3_PATTERN = QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
O200K_PATTERN = (
    TEKKEN_PATTERN.replace(f"{LOWER}+|", f"{LOWER}+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|")
    .replace(f"{LOWER}*|", f"{LOWER}*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|")
    .replace(r"|\p{N}|", r"|\p{N}{1,3}|")
)


@functools.cache
def trained(byte_level):
    """A vocabulary whose merges cross every kind of boundary, so that a wrong split shows."""
    tokenizer = tokenizers.Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        trainer = trainers.BpeTrainer(
            vocab_size=900,
            max_token_length=5,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
        trainer = trainers.BpeTrainer(
            vocab_size=700,
            max_token_length=5,
            special_tokens=["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)],
            show_progress=False,
        )
    # SentencePiece never sees the CJK line, which so takes its byte fallback.
    corpus = [text for text in TEXTS[:-1] if byte_level or "日本" not in text]
    tokenizer.train_from_iterator(corpus * 2, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def with_bos(tokenizer, bos):
    special = [(bos, tokenizer.token_to_id(bos))]
    return processors.TemplateProcessing(single=f"{bos} $A", special_tokens=special)


def add_extras(tokenizer):
    tokenizer.add_tokens([tokenizers.AddedToken("<tool>", normalized=True)])
    tokenizer.add_special_tokens([tokenizers.AddedToken("<strip>", lstrip=True, rstrip=True)])


def byte_level_tokenizer(pattern=None, digits=False, nfc=False, ignore_merges=False, invert=False):
    vocab, merges = trained(True)
    if ignore_merges:
        vocab = vocab | {"Ġnewlines": len(vocab)}  # No merge makes it.
    tokenizer = tokenizers.Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    steps = [pre_tokenizers.Digits(individual_digits=True)] if digits else []
    if pattern:
        behavior = "removed" if invert else "isolated"
        steps += [pre_tokenizers.Split(tokenizers.Regex(pattern), behavior, invert=invert)]
    steps += [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.normalizer = normalizers.NFC() if nfc else None
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|begin|>", "<|eot|>"])
    add_extras(tokenizer)
    if ignore_merges:
        steps = [processors.ByteLevel(), with_bos(tokenizer, "<|begin|>")]
        tokenizer.post_processor = processors.Sequence(steps)
    return tokenizer


def sentencepiece_tokenizer(scheme=None):
    model = models.BPE(*trained(False), unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(model)
    if scheme:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    else:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "[INST]"])
    add_extras(tokenizer)
    tokenizer.post_processor = with_bos(tokenizer, "<s>")
    return tokenizer


def gemma_tokenizer():
    """It has no prefix space, plain added tokens for white space, and a merge with a space."""
    vocab, merges = trained(False)
    vocab = vocab | {name: len(vocab) + i for i, name in enumerate(["> ", "> a"])}
    model = models.BPE(vocab, [*merges, ("> ", "a")], unk_token="<unk>", byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = sentencepiece_tokenizer().decoder
    tokenizer.add_special_tokens(["<unk>", "<bos>", "<eos>", "<pad>"])
    plain = ["<mask>", "\n", "\n\n", "▁▁"]
    tokenizer.add_tokens([tokenizers.AddedToken(name, normalized=False) for name in plain])
    tokenizer.add_tokens([tokenizers.AddedToken("of  ", normalized=True)])
    add_extras(tokenizer)
    tokenizer.post_processor = with_bos(tokenizer, "<bos>")
    return tokenizer


def phi3_tokenizer():
    tokenizer = sentencepiece_tokenizer()
    names = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokenizer.add_special_tokens([tokenizers.AddedToken(name, rstrip=True) for name in names])
    tokenizer.post_processor = processors.TemplateProcessing(single="$A")
    return tokenizer


SENTENCEPIECE = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
GENERIC = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "bos_token": "<|begin|>",
    "eos_token": "<|eot|>",
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1000.0, "factor": 4.0}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 100.0,
    "factor": 4.0,
    "original_max_position_embeddings": 32,
}
QWEN = {"tokenizer_class": "Qwen2Tokenizer", "bos_token": None, "eos_token": "<|eot|>"}
# Phi-4 and Granite name this class, and transformers reads their tokenizer.json instead.
MISNAMED = GENERIC | {"tokenizer_class": "GPT2Tokenizer"}
GEMMA = {
    "num_hidden_layers": 3,
    "head_dim": 32,
    "query_pre_attn_scalar": 20,
    "sliding_window": 8,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "rope_parameters": {
        "full_attention": LINEAR_ROPE,
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
GRANITE = {
    "embedding_multiplier": 3,
    "residual_multiplier": 0.3,
    "attention_multiplier": 0.1,
    "logits_scaling": 2,
}
GRANITE4 = GRANITE | {
    "layer_types": ["attention"] * 2,
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 96,
    "position_embedding_type": "rope",
    "tie_word_embeddings": True,
}


def longrope(pairs, **more):
    """Settings for LongRoPE on so many pairs of a head, with an original context of 32."""
    rope = {"rope_type": "longrope", "rope_theta": 1000.0, "original_max_position_embeddings": 32}
    rope |= {"short_factor": [1 + i / 10 for i in range(pairs)]}
    rope |= {"long_factor": [2.0 + i for i in range(pairs)]}
    return {"rope_parameters": rope | more, "original_max_position_embeddings": 32}


# name: (model type, config, tokenizer, tokenizer_config.json)
FAMILIES = {
    "tinyllama": ("llama", {}, sentencepiece_tokenizer, SENTENCEPIECE | {"legacy": False}),
    "llama-legacy": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "rope_parameters": LINEAR_ROPE},
        sentencepiece_tokenizer,
        SENTENCEPIECE | {"legacy": True},
    ),
    "llama3": (
        "llama",
        {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True},
        lambda: byte_level_tokenizer(LLAMA3_PATTERN, ignore_merges=True),
        GENERIC,
    ),
    "llama-digits": (
        "llama",
        {"num_key_value_heads": 4},
        lambda: byte_level_tokenizer(digits=True),
        GENERIC,
    ),
    "mistral-1": ("mistral", {"sliding_window": 48}, sentencepiece_tokenizer, SENTENCEPIECE),
    "mistral-3": (
        "mistral",
        {"sliding_window": None},
        lambda: sentencepiece_tokenizer("first"),
        SENTENCEPIECE,
    ),
    "mistral-nemo": (
        "mistral",
        {"sliding_window": None, "head_dim": 32},
        lambda: byte_level_tokenizer(TEKKEN_PATTERN, ignore_merges=True),
        GENERIC,
    ),
    "qwen2": (
        "qwen2",
        {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        lambda: byte_level_tokenizer(QWEN2_PATTERN, nfc=True),
        QWEN,
    ),
    "qwen3": (
        "qwen3",
        {"head_dim": 32, "rope_parameters": YARN, "tie_word_embeddings": True},
        lambda: byte_level_tokenizer(QWEN2_PATTERN, nfc=True),
        QWEN,
    ),
    "gemma3": (
        "gemma3_text",
        GEMMA | {"final_logit_softcapping": 5.0},
        gemma_tokenizer,
        {"tokenizer_class": "GemmaTokenizer"},
    ),
    "gemma3-vision": (
        "gemma3",
        GEMMA,
        gemma_tokenizer,
        {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<bos>", "eos_token": "<eos>"},
    ),
    "phi3": ("phi3", {"sliding_window": 15}, phi3_tokenizer, SENTENCEPIECE | {"legacy": False}),
    "phi4": ("phi3", {}, lambda: byte_level_tokenizer(LLAMA3_PATTERN, invert=True), MISNAMED),
    "phi4-mini": (
        "phi3",
        longrope(6, partial_rotary_factor=0.75)
        | {"sliding_window": 4096, "tie_word_embeddings": True},
        lambda: byte_level_tokenizer(O200K_PATTERN, invert=True),
        MISNAMED,
    ),
    "smollm3": (
        "smollm3",
        {"num_hidden_layers": 5, "rope_parameters": YARN},
        lambda: byte_level_tokenizer(LLAMA3_PATTERN, ignore_merges=True),
        GENERIC,
    ),
    "granite3": (
        "granite",
        GRANITE | {"attention_bias": True, "mlp_bias": True},
        lambda: byte_level_tokenizer(digits=True),
        MISNAMED,
    ),
    "granite4": (
        "granitemoehybrid",
        GRANITE4,
        lambda: byte_level_tokenizer(LLAMA3_PATTERN, invert=True),
        MISNAMED,
    ),
    "gpt2": ("gpt2", {}, byte_level_tokenizer, {"add_prefix_space": True}),
}
VOCAB_SIZE = 928  # More than any of the tokenizers has, as in Qwen2.


def save(family, folder, dtype=torch.float32, shard_size="1GB", **overrides):
    """Writes a checkpoint as transformers 5 does, and returns its model in float32."""
    model_type, settings, make_tokenizer, tokenizer_config = FAMILIES[family]
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    if model_type != "gpt2":
        sizes |= {"intermediate_size": 256, "num_key_value_heads": 2}
    sizes |= {"vocab_size": VOCAB_SIZE, "max_position_embeddings": 2048}
    ids = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
    settings = copy.deepcopy(sizes | ids | settings | overrides)  # A config edits its dicts.
    if model_type == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "image_size": 4, "patch_size": 2}
        vision |= {"num_hidden_layers": 1, "num_attention_heads": 1}
        settings = {"text_config": settings, "vision_config": vision, "mm_tokens_per_image": 4}
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(1)
    # The usual start has no biases, unit norms and nearly flat attention, which hide mistakes.
    for name, parameter in model.named_parameters():
        is_scale = parameter.ndim == 1 and name.endswith("weight") and "gemma" not in model_type
        parameter.data = (torch.randn_like(parameter) * 0.15 + is_scale).to(dtype)
    model.save_pretrained(folder, max_shard_size=shard_size)
    make_tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    return model.float().eval()


def edit_json(file, changes):
    """Sets fields by dotted path; `...` removes one."""
    document = json.loads(file.read_text()) if file.exists() else {}
    for path, value in changes.items():
        *parents, key = (int(step) if step.isdigit() else step for step in path.split("."))
        place = functools.reduce(lambda node, step: node[step], parents, document)
        if value is ...:
            del place[key]
        else:
            place[key] = value
    file.write_text(json.dumps(document))


def token_ids(count, seed=0):
    return random.Random(seed).choices(range(VOCAB_SIZE), k=count)


def reload(folder):
    """The model that transformers makes of a folder, in float32."""
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@torch.no_grad()
def reference_logits(model, ids):
    return model(torch.tensor([ids])).logits[0].numpy()


def logit_error(probe, model, length=40):
    """The largest difference in any logit. The logits' standard deviation is about 1.2."""
    ids = token_ids(length)
    return np.abs(probe.logits(ids) - reference_logits(model, ids)).max()


def tolerance(family):
    """In f32. ggml looks GELU up in a table of 16-bit floats."""
    return 5e-3 if family.startswith(("gpt2", "gemma3")) else 1e-4


def assert_same_tokenizer(probe, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert probe.info["bos_id"] == tokenizer.bos_token_id
    assert probe.info["eos_id"] == tokenizer.eos_token_id
    assert probe.info["size"] == len(tokenizer) < probe.info["vocab_size"]
    for text in varied_texts():
        ids = tokenizer.encode(text, add_special_tokens=False)
        assert probe.encode(text, False) == ids, repr(text)
        assert probe.encode(text) == tokenizer.encode(text), repr(text)
        # A first token keeps the decoder from stripping the prefix space.
        ids = [tokenizer.convert_tokens_to_ids("x"), *ids]
        assert probe.decode(ids, True) == tokenizer.decode(ids, skip_special_tokens=True)
    assert probe.decode([VOCAB_SIZE - 1, VOCAB_SIZE, -1]) == ""
