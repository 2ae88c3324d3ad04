"""Refusals, damaged files, GGUF files, and the cache of imports."""

import os
import re
import shutil
import signal
import struct

import numpy as np
import pytest
import torch
from model_probe import ProbeError
from safetensors.torch import load_file, save_file
from tiny_checkpoints import TEXTS, edit_json, save
from tiny_gguf import ATTENTION, LLAMA, gguf, two_layers

NORM = "model.norm.weight"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    for family in ["llama3", "tinyllama", "gpt2", "qwen3", "gemma3", "phi4-mini", "granite4"]:
        save(family, root / family)
    return root


@pytest.fixture
def copy_of(originals, tmp_path):
    return lambda family: shutil.copytree(originals / family, tmp_path / family)


@pytest.fixture
def refusal(load_model, tmp_path):
    def message(model, **options):
        with pytest.raises(ProbeError) as caught:
            _ = load_model(model, **options).info
        assert not list(tmp_path.glob("home/tokendraw/*/partial"))
        return str(caught.value)

    return message


def imports(tmp_path):
    return list(tmp_path.glob("home/tokendraw/*/*.gguf"))


def edit_tensors(folder, changes):
    tensors = load_file(folder / "model.safetensors") | changes
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    save_file(kept, folder / "model.safetensors")


SPLIT = "pre_tokenizer.pretokenizers.0"
UNSUPPORTED = [
    ("llama3", "config", {"model_type": "mamba"}, 'model_type "mamba" is not supported'),
    ("llama3", "config", {"architectures": ["LlamaForTokenClassification"]}, "TokenClassif"),
    ("llama3", "config", {"hidden_act": "relu"}, 'hidden_act "relu"'),
    ("llama3", "config", {"model_type": "qwen3_moe"}, "on the hub as OWNER/MODEL-GGUF:Q4_K_M"),
    ("llama3", "config", {"rope_parameters.rope_type": "axial"}, 'rope_type "axial"'),
    ("qwen3", "config", {"rope_parameters.truncate": False}, "truncate false"),
    ("qwen3", "config", {"attention_bias": True}, "attention_bias true"),
    ("qwen3", "config", {"quantization_config": {"quant_method": "fp8"}}, "MODEL-GGUF:Q4_K_M"),
    ("gemma3", "config", {"use_bidirectional_attention": True}, "bidirectional_attention true"),
    ("gemma3", "config", {"layer_types": ["full_attention"]}, "layer_types.1 is missing"),
    ("phi4-mini", "config", {"rope_parameters.long_factor": [1]}, "must have 6 numbers"),
    ("phi4-mini", "config", {"rope_parameters.partial_rotary_factor": 0.2}, "even part"),
    ("granite4", "config", {"layer_types.1": "mamba"}, "MODEL-GGUF:Q4_K_M"),
    ("granite4", "config", {"num_local_experts": 4}, "num_local_experts 4"),
    ("llama3", "config", {"rope_scaling": {"type": "mrope"}}, 'rope_scaling.type "mrope"'),
    ("llama3", "config", {"partial_rotary_factor": 0.5}, "partial_rotary_factor 0.5"),
    ("llama3", "config", {"quantization_config": {"quant_method": "awq"}}, '"awq"'),
    ("llama3", "config", {"num_key_value_heads": 3}, "num_key_value_heads must divide"),
    ("llama3", "config", {"num_attention_heads": 0}, "num_attention_heads must be an integer"),
    ("llama3", "config", {"hidden_size": "64"}, "hidden_size must be a number"),
    ("llama3", "config", {"num_hidden_layers": None}, "num_hidden_layers is missing"),
    ("llama3", "config", {"vocab_size": 300}, "beyond config.json's vocab_size"),
    ("gpt2", "config", {"activation_function": "gelu"}, 'activation_function "gelu"'),
    ("gpt2", "config", {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer_idx true"),
    ("llama3", "tokenizer", {"model.type": "Unigram"}, '"Unigram"'),
    ("llama3", "tokenizer", {"model.dropout": 0.1}, "dropout 0.1"),
    ("llama3", "tokenizer", {"normalizer": {"type": "NFKC"}}, '"NFKC"'),
    ("llama3", "tokenizer", {"pre_tokenizer": {"type": "Whitespace"}}, '"Whitespace"'),
    ("llama3", "tokenizer", {f"{SPLIT}.pattern.Regex": "(a+)+b"}, '"(a+)+b"'),
    ("llama3", "tokenizer", {f"{SPLIT}.behavior": "Removed"}, '"Removed"'),
    ("llama3", "tokenizer", {"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
    ("llama3", "tokenizer", {"added_tokens.0.single_word": True}, "single_word"),
    ("llama3", "tokenizer", {"model.merges.0": ["no", "such"]}, 'merge "no such"'),
    ("llama3", "tokenizer", {"model.vocab.twin": 5}, "conflicts with another token"),
    ("tinyllama", "tokenizer", {"model.vocab.<0x41>": ...}, "lacks the byte token <0x41>"),
    ("llama3", "tokenizer_config", {"tokenizer_class": "CodeLlamaTokenizer"}, "CodeLlama"),
    ("llama3", "generation_config", {"top_p": "high"}, "top_p must be a number"),
]


@pytest.mark.parametrize(("family", "file", "changes", "message"), UNSUPPORTED)
def test_settings_are_refused_before_the_weights(copy_of, refusal, family, file, changes, message):
    folder = copy_of(family)
    (folder / "model.safetensors").unlink()
    edit_json(folder / f"{file}.json", changes)
    assert message in refusal(folder)


@pytest.mark.parametrize(
    ("changes", "dtype", "message"),
    [
        ({NORM: None}, "", f"{NORM} is missing"),
        ({"lm_head.weight": None}, "", "lm_head.weight is missing"),
        (
            {"model.layers.0.self_attn.q_norm.weight": torch.ones(16)},
            "",
            "q_norm.weight is no part",
        ),
        ({NORM: torch.ones(65)}, "", "has the shape [65], but config.json implies [64]"),
        ({NORM: torch.ones(64, dtype=torch.int8)}, "", "has the type I8"),
        ({NORM: torch.full([64], torch.nan)}, "", "holds NaN or infinity"),
        ({"lm_head.weight": torch.full([928, 64], 1e5)}, "f16", "too large for f16"),
        ({}, "q3", 'dtype "q3" is not supported: only auto, f32, f16'),
    ],
)
def test_wrong_tensors(copy_of, refusal, tmp_path, changes, dtype, message):
    folder = copy_of("tinyllama")
    edit_tensors(folder, changes)
    assert message in refusal(folder, dtype=dtype)
    assert not imports(tmp_path)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda data: data[:-1], "model.safetensors is damaged"),
        ("model.safetensors", lambda data: data + b"x", "model.safetensors is damaged"),
        ("model.safetensors", lambda data: data[:100], "cut short"),
        ("model.safetensors", lambda data: b"", "cut short"),
        ("model.safetensors", lambda data: b"\xff" * 64, "no safetensors header"),
        ("model.safetensors", lambda data: b"version https://git-lfs", "git lfs pull"),
        ("model.safetensors", lambda data: data.replace(b"[64]", b"[32]"), "shape and its size"),
        ("config.json", lambda data: data[:-9], "config.json is damaged"),
        ("config.json", lambda data: b"[" * 10**6 + b"]" * 10**6, "not a JSON object"),
        ("tokenizer.json", lambda data: data[:5000], "tokenizer.json is damaged"),
        ("tokenizer.json", None, "tokenizer.json is missing"),
        ("config.json", None, "config.json is missing"),
        ("model.safetensors", None, "model.safetensors is missing"),
    ],
)
def test_damaged_checkpoints(copy_of, refusal, file, damage, message):
    path = copy_of("llama3") / file
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    assert message in refusal(path.parent)


def test_wrong_shards(refusal, tmp_path):
    save("llama3", tmp_path, shard_size="300KB")
    shard = sorted(tmp_path.glob("*.safetensors"))[1]
    shard.unlink()
    assert f"{shard.name} is missing" in refusal(tmp_path)
    edit_json(tmp_path / "model.safetensors.index.json", {"weight_map.x": "../other.safetensors"})
    assert "only files beside the index" in refusal(tmp_path)


@pytest.mark.parametrize(
    "name", ["./model", "/no/model", "model.gguf", "a/b/c", "models/typo", "~/model", "typo/", ""]
)
def test_a_mistyped_path_does_not_ask_the_hub(refusal, tmp_path, monkeypatch, name):
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert refusal(name) == f"{name}: no such file or folder"


def test_an_import_is_reused_until_the_checkpoint_changes(load_model, copy_of, tmp_path):
    folder = copy_of("tinyllama")
    first = load_model(folder)
    before = first.logits([1])
    again = load_model(folder)
    assert first.info["imported"] and not again.info["imported"]

    # The same size and modification time, as `cp -p` or rsync may leave.
    weights = folder / "model.safetensors"
    status = weights.stat()
    norm = load_file(weights)[NORM]
    data = weights.read_bytes().replace(norm.numpy().tobytes(), (2 * norm).numpy().tobytes())
    weights.write_bytes(data)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_allclose(load_model(folder).logits([1]), 2 * before, atol=1e-5)

    (folder / "chat_template.jinja").write_text("new")
    assert load_model(folder).info["chat_template"] == "new"
    assert len(imports(tmp_path)) == 1
    np.testing.assert_array_equal(again.logits([1]), before)  # A running model keeps its file.


@pytest.mark.parametrize("share", [0.01, 0.6, 1.0])
def test_a_killed_import_leaves_nothing_that_is_used(load_model, copy_of, tmp_path, share):
    folder = copy_of("llama3")
    assert load_model(folder, die_at=share).process.wait() == -signal.SIGKILL
    assert not imports(tmp_path)
    probe = load_model(folder)
    assert probe.info["imported"]
    clean = load_model(folder, home=tmp_path / "other")
    np.testing.assert_array_equal(probe.logits([1, 2]), clean.logits([1, 2]))
    assert not list(tmp_path.glob("home/tokendraw/*/partial"))


def test_an_import_that_was_cut_short_is_made_again(load_model, copy_of, tmp_path):
    folder = copy_of("llama3")
    probe = load_model(folder)
    before = probe.logits([1, 2])
    probe.close()
    (file,) = imports(tmp_path)
    for size in (file.stat().st_size - 100, 0):
        os.truncate(file, size)
        np.testing.assert_array_equal(load_model(folder).logits([1, 2]), before)
        assert imports(tmp_path) == [file]


@pytest.mark.parametrize(
    ("saved", "scale", "expected"),
    [
        (torch.float32, 1, "f32"),
        (torch.float16, 1, "f16"),
        (torch.bfloat16, 1, "f16"),
        (torch.bfloat16, 1e6, "bf16"),
        (torch.bfloat16, 1e-6, "bf16"),
    ],
)
def test_the_default_type_keeps_a_checkpoints_width(load_model, tmp_path, saved, scale, expected):
    save("tinyllama", tmp_path, saved)
    head = load_file(tmp_path / "model.safetensors")["lm_head.weight"]
    edit_tensors(tmp_path, {"lm_head.weight": head * scale})
    probes = [load_model(tmp_path, dtype=dtype) for dtype in ("", "auto", expected)]
    assert len({probe.logits([1, 2]).tobytes() for probe in probes}) == 1
    assert len({file.read_bytes() for file in imports(tmp_path)}) == 1


def test_concurrent_imports_write_once(load_model, tmp_path):
    save("llama3", tmp_path, intermediate_size=16384)
    probes = [load_model(tmp_path) for _ in range(6)]
    assert sum(probe.info["imported"] for probe in probes) == 1
    assert len({probe.logits([1, 2]).tobytes() for probe in probes}) == 1


@pytest.fixture
def foreign_gguf(load_model, copy_of, tmp_path):
    """Gives an imported model, and its GGUF file without our keys, as another converter's is."""

    def make(family, *replacements):
        probe = load_model(copy_of(family))
        assert probe.info
        data = imports(tmp_path)[0].read_bytes().replace(b"tokendraw.", b"otherprog.")
        for old, new in replacements:
            assert old in data
            data = data.replace(old, new)
        (tmp_path / "model.gguf").write_bytes(data)
        return probe, tmp_path / "model.gguf"

    return make


@pytest.mark.parametrize(
    ("family", "replacements"),
    [("llama3", []), ("llama3", [(b"llama-bpe", b"smaug-bpe")]), ("tinyllama", [])],
    ids=["our tokenizer", "libllama's BPE", "libllama's SentencePiece"],
)
def test_gguf_files_of_other_converters(load_model, foreign_gguf, family, replacements):
    imported, file = foreign_gguf(family, *replacements)
    probe = load_model(file)
    np.testing.assert_array_equal(probe.logits([1, 2]), imported.logits([1, 2]))
    assert imported.info["eos_id"] in probe.info["eos_ids"]
    assert probe.info["adds_space_prefix"] == imported.info["adds_space_prefix"]
    for text in ["", TEXTS[2], *TEXTS[6:10]]:
        ids = imported.encode(text)
        assert probe.encode(text) == ids
        assert probe.decode(ids, True) == imported.decode(ids, True)


def test_a_control_token_that_a_gguf_file_types_as_normal(load_model, tmp_path):
    save("qwen3", tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", {"additional_special_tokens": ["<|im_end|>"]})
    imported = load_model(tmp_path)
    (end,) = imported.encode("<|im_end|>")
    data = bytearray(imports(tmp_path)[0].read_bytes().replace(b"tokendraw.", b"otherprog."))
    types = re.search(b"token_type", data).end() + struct.calcsize("<IIQ")
    assert struct.unpack_from("<i", data, types + 4 * end) == (3,)
    struct.pack_into("<i", data, types + 4 * end, 1)
    (tmp_path / "model.gguf").write_bytes(data)
    probe = load_model(tmp_path / "model.gguf")
    assert probe.encode("a<|im_end|>") == [*probe.encode("a"), end]
    assert end in probe.info["eos_ids"] and probe.decode([end], True) == ""


@pytest.mark.parametrize("pre", ["gpt-4o", "smaug-bpe"], ids=["our tokenizer", "libllama's"])
def test_markup_that_libllama_demotes_stays_special(load_model, tmp_path, pre):
    markup = ["<|start|>", "<|message|>", "<|channel|>", "<|constrain|>", "<|end|>"]
    names = [*markup, "<|return|>", "<|call|>"]
    text = [*map(chr, range(33, 127)), "\u010a", "ab"]
    text += [f"text{i}" for i in range(256 - len(names) - len(text))]
    keys = {"model": "gpt2", "pre": pre, "tokens": names + text, "merges": ["a b"]}
    keys |= {"token_type": [np.int32(3)] * len(names) + [np.int32(1)] * len(text)}
    keys |= {"bos_token_id": 5, "eos_token_id": 5}
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    (tmp_path / "m.gguf").write_bytes(gguf("llama", ATTENTION, two_layers(LLAMA), keys))
    probe = load_model(tmp_path / "m.gguf")
    ids = [0, 1, 2, 3, 4]
    assert probe.encode("".join(markup))[-5:] == ids
    assert probe.decode(ids, False) == "".join(markup) and probe.decode(ids, True) == ""
    assert probe.info["eos_ids"] == [5, 6]


def test_runs_that_would_overflow_libllamas_stack_are_refused(load_model, foreign_gguf):
    probe = load_model(foreign_gguf("llama3", (b"llama-bpe", b"starcoder"))[1])
    for unit in "a !":
        assert probe.decode(probe.encode(unit * 4096), True) == unit * 4096
        with pytest.raises(ProbeError, match="prompt: has over 4096"):
            probe.encode(unit * 1_000_000)


def test_wrong_uses_of_a_gguf_file(foreign_gguf, refusal, tmp_path):
    _, file = foreign_gguf("llama3")
    assert "dtype is for checkpoints" in refusal(file, dtype="q8_0")
    assert "max_seq_len is 2049, above the limit of 2048" in refusal(file, max_seq_len=2049)
    assert f"name one of its GGUF files:\n  {file}" in refusal(tmp_path)
    assert "name the checkpoint's folder" in refusal(tmp_path / "llama3/model.safetensors")


def test_damaged_gguf_files(foreign_gguf, refusal):
    _, file = foreign_gguf("llama3")
    data = file.read_bytes()

    def with_count(key, value):
        start = re.search(re.escape(key) + b"\x04\0\0\0", data).end()
        return data[:start] + struct.pack("<I", value) + data[start + 4 :]

    for damaged, message in [
        (b"", "model.gguf: cannot load it as GGUF"),
        (b"<html>Not found</html>", "magic"),
        (data[:3000], "model.gguf: cannot load it as GGUF"),
        (data[:-100], "not within the file bounds"),
        (data.replace(b"llama", b"ll4ma"), "ll4ma"),
        (data.replace(b"blk.1.ffn_up", b"blk.1.ffn_UP"), "blk.1.ffn_up.weight"),
        (with_count(b"block_count", 100_000), "model.gguf"),
        (with_count(b"block_count", 0), "model.gguf"),
        (with_count(b"head_count", 0), "model.gguf"),
        (with_count(b"head_count_kv", 0), "model.gguf"),
        (with_count(b"context_length", 0), "context length"),
        (with_count(b"dimension_count", 3), "n_rot"),
    ]:
        file.write_bytes(damaged)
        assert message in refusal(file)
