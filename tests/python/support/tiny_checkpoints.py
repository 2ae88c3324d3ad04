"""Tiny random checkpoints of each family, with tokenizers trained here, and text to try on them."""

import functools
import json
import random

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


def byte_level_tokenizer(pattern=None, digits=False, nfc=False, ignore_merges=False):
    vocab, merges = trained(True)
    if ignore_merges:
        vocab = vocab | {"Ġnewlines": len(vocab)}  # No merge makes it.
    tokenizer = tokenizers.Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    steps = [pre_tokenizers.Digits(individual_digits=True)] if digits else []
    steps += [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")] if pattern else []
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
        {"tokenizer_class": "Qwen2Tokenizer", "bos_token": None, "eos_token": "<|eot|>"},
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
    ids = {"bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(model_type, **(sizes | ids | settings | overrides))
    model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(1)
    # The usual start has no biases, unit norms and nearly flat attention, which hide mistakes.
    for name, parameter in model.named_parameters():
        is_scale = parameter.ndim == 1 and name.endswith("weight")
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


@torch.no_grad()
def reference_logits(model, ids):
    return model(torch.tensor([ids])).logits[0].numpy()
