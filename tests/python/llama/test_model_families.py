"""Tiny checkpoints of each family, against transformers in float32."""

import json

import numpy as np
import pytest
import torch
from model_probe import ProbeError
from safetensors.torch import load_file, save_file
from tiny_checkpoints import (
    FAMILIES,
    LLAMA3_ROPE,
    VOCAB_SIZE,
    YARN,
    assert_same_tokenizer,
    edit_json,
    logit_error,
    longrope,
    reference_logits,
    reload,
    save,
    token_ids,
    tolerance,
)
from transformers import AutoTokenizer

IDS = token_ids(40)


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_ids(load_model, tmp_path, family):
    model = save(family, tmp_path)
    probe = load_model(tmp_path)
    assert logit_error(probe, model) < tolerance(family)
    assert_same_tokenizer(probe, tmp_path)
    assert not probe.close()  # libllama's log stays off stderr.


@pytest.mark.parametrize("family", ["tinyllama", "llama3", "qwen2", "gemma3", "phi3", "phi4-mini"])
def test_tokenizer_as_transformers_saves_it(load_model, tmp_path, family):
    save(family, tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.chat_template = "{{ messages[0].content }} é\n"
    tokenizer.save_pretrained(tmp_path)
    assert (tmp_path / "chat_template.jinja").exists()
    probe = load_model(tmp_path)
    assert probe.info["chat_template"] == tokenizer.chat_template
    assert_same_tokenizer(probe, tmp_path)


@pytest.mark.parametrize("family", ["tinyllama", "llama3"])
def test_a_plain_added_token_is_special_once_it_has_a_role(load_model, tmp_path, family):
    save(family, tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", {"pad_token": "<tool>"})
    assert_same_tokenizer(load_model(tmp_path), tmp_path)


def test_files_as_transformers_4_saved_them(load_model, tmp_path):
    model = save("llama3", tmp_path)
    rope = dict(LLAMA3_ROPE)
    old = {"rope_parameters": ..., "head_dim": ..., "rope_theta": rope.pop("rope_theta")}
    edit_json(tmp_path / "config.json", old | {"rope_scaling": rope})
    merges = json.loads((tmp_path / "tokenizer.json").read_text())["model"]["merges"]
    edit_json(tmp_path / "tokenizer.json", {"model.merges": [" ".join(pair) for pair in merges]})
    edit_json(tmp_path / "special_tokens_map.json", {"eos_token": {"content": "<|endoftext|>"}})
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "chat"}]
    edit_json(tmp_path / "tokenizer_config.json", {"chat_template": named})
    probe = load_model(tmp_path)
    assert logit_error(probe, model) < 1e-4
    assert probe.info["chat_template"] == "chat"
    assert_same_tokenizer(probe, tmp_path)


def test_files_as_windows_saves_them(load_model, tmp_path):
    model = save("qwen2", tmp_path)
    (tmp_path / "chat_template.jinja").write_text("a\nb")
    for file in [*tmp_path.glob("*.json"), tmp_path / "chat_template.jinja"]:
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    probe = load_model(tmp_path)
    assert logit_error(probe, model) < 1e-4
    assert probe.info["chat_template"].splitlines() == ["a", "b"]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sharded_16_bit_checkpoints_lose_nothing(load_model, tmp_path, dtype):
    # The wide layers are converted in several slabs.
    model = save("tinyllama", tmp_path, dtype, "300KB", head_dim=1056, num_hidden_layers=1)
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert logit_error(load_model(tmp_path, dtype="f32"), model) < 2e-4
    assert logit_error(load_model(tmp_path), model) < 1e-2


def test_bare_names_and_derived_tensors(load_model, tmp_path):
    model = save("gpt2", tmp_path)
    stored = load_file(tmp_path / "model.safetensors")
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in stored.items()}
    tensors["lm_head.weight"] = tensors.pop("wte.weight")
    tensors["h.0.attn.bias"] = torch.ones(1, 1, 4, 4, dtype=torch.bool)
    save_file(tensors, tmp_path / "model.safetensors")
    assert logit_error(load_model(tmp_path), model) < 5e-3


def test_dtypes_trade_precision_for_size(load_model, tmp_path):
    model = save("qwen2", tmp_path)
    expected = reference_logits(model, IDS)
    limits = {"f32": 1e-5, "f16": 5e-3, "bf16": 0.03, "q8_0": 0.06, "q6_k": 0.08}
    limits |= {"q5_0": 0.3, "q4_k": 0.35, "q4_0": 0.5}
    sizes = []
    for dtype, limit in limits.items():
        difference = load_model(tmp_path, dtype=dtype).logits(IDS) - expected
        assert np.sqrt(np.mean(difference**2)) < limit, dtype
        (file,) = tmp_path.glob(f"home/tokendraw/*/{dtype}-*.gguf")
        sizes.append(file.stat().st_size)
    assert sizes == sorted(sizes, reverse=True) and len(set(sizes)) == len(limits) - 1
    assert 1e-4 < logit_error(load_model(tmp_path, cache_dtype="f16"), model) < 0.1


SLIDING = {"use_sliding_window": True, "sliding_window": 16}
GEMMA_YARN = {"full_attention": YARN | {"attention_factor": 1.5}, "sliding_attention": None}
VARIANTS = {
    "qwen2, upper layers slide": ("qwen2", SLIDING | {"max_window_layers": 1}),
    "qwen2, an unused window": ("qwen2", {"sliding_window": 16, "max_window_layers": 0}),
    "qwen3, upper layers slide": (
        "qwen3",
        SLIDING | {"max_window_layers": 1, "rope_parameters": {"rope_theta": 300.0}},
    ),
    "qwen3, dynamic": ("qwen3", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    "smollm3, a window": ("smollm3", SLIDING),
    "smollm3, other layers without rope": ("smollm3", {"no_rope_layers": [0, 1, 1, 0, 1]}),
    "smollm3, biases": ("smollm3", {"attention_bias": True, "mlp_bias": True}),
    "granite4, no rope": ("granite4", {"position_embedding_type": "nope"}),
    "gemma3, no window": ("gemma3", {"layer_types": ["full_attention"] * 3}),
    "gemma3, yarn": ("gemma3", {"rope_parameters": GEMMA_YARN}),
    "gemma3, as many layers as 27B": ("gemma3", {"num_hidden_layers": 62, "layer_types": None}),
    "phi3, wide heads": ("phi4", {"head_dim": 32}),
    "phi3, longrope and a window": ("phi3", longrope(8)),
    "llama, longrope": ("tinyllama", longrope(8, attention_factor=1.3)),
    "qwen2, longrope": ("qwen2", longrope(8, factor=3.0)),
    "granite, llama3 rope": ("granite3", {"rope_parameters": LLAMA3_ROPE}),
    "llama, yarn": (
        "tinyllama",
        {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}},
    ),
    "qwen2, yarn": ("qwen2", {"rope_parameters": YARN | {"beta_fast": 2.0, "beta_slow": 0.25}}),
    "mistral, yarn and a window": ("mistral-1", {"rope_parameters": YARN}),
}


@pytest.mark.parametrize(("family", "settings"), VARIANTS.values(), ids=VARIANTS)
def test_variants_past_the_window_and_the_original_context(load_model, tmp_path, family, settings):
    model = save(family, tmp_path, **settings)
    probe = load_model(tmp_path)
    assert probe.info["max_seq_len"] == 2048
    depth = model.config.num_hidden_layers
    assert logit_error(probe, model, 70) < tolerance(family) * max(1, depth / 5)


@pytest.mark.parametrize("family", ["mistral-1", "gemma3", "phi3"])
def test_decoding_long_after_the_window(load_model, tmp_path, family):
    model = save(family, tmp_path)
    probe = load_model(tmp_path, cache_dtype="f16")
    ids = token_ids(1250)
    for start in range(0, 1200, 400):
        probe.logits(ids[start : start + 400], start=start, last=0)
    rows = [probe.logits([ids[i]], start=i)[0] for i in range(1200, 1250)]
    np.testing.assert_allclose(rows, reference_logits(model, ids)[1200:], atol=0.1)


def test_longrope_takes_the_short_factors_within_the_original_context(load_model, tmp_path):
    model = save("phi4-mini", tmp_path)
    assert logit_error(load_model(tmp_path, max_seq_len=32), model, 32) < 1e-4


@pytest.mark.parametrize(
    ("family", "changes", "length"),
    [
        ("mistral-1", {}, 2048),
        ("mistral-3", {}, 2048),
        ("mistral-3", {"sliding_window": ..., "max_position_embeddings": 9000}, 9000),
        ("qwen3", {"max_position_embeddings": 40}, 128),  # YaRN's 4 times 32.
        # libllama has no Qwen3 with both a window and YaRN.
        ("qwen3", SLIDING | {"layer_types": ..., "max_window_layers": 1}, 16),
    ],
)
def test_context_length(load_model, tmp_path, family, changes, length):
    save(family, tmp_path)
    edit_json(tmp_path / "config.json", changes)
    probe = load_model(tmp_path)
    assert probe.info["max_seq_len"] == length
    assert logit_error(probe, reload(tmp_path), min(length, 128)) < 1e-4


@pytest.mark.parametrize(
    ("family", "matrix", "layers", "expected"),
    [
        ("granite4", "shared_mlp.input_linear", [1], "f16"),
        ("phi4", "mlp.gate_up_proj", [0], "f16"),
        ("qwen3", "mlp.up_proj", [1], "f16"),
        ("gemma3", "mlp.up_proj", [0, 1, 2], "bf16"),
        ("gemma3", "pre_feedforward_layernorm", [0], "bf16"),
    ],
)
def test_activations_beyond_f16(load_model, tmp_path, family, matrix, layers, expected):
    save(family, tmp_path, torch.bfloat16)
    tensors = load_file(tmp_path / "model.safetensors")
    for layer in layers:
        tensors[f"model.layers.{layer}.{matrix}.weight"] *= 2**17 if "norm" in matrix else 2**15
    save_file(tensors, tmp_path / "model.safetensors")
    model = reload(tmp_path)
    assert logit_error(load_model(tmp_path, dtype="f16"), model) < 0.1
    probes = [load_model(tmp_path, dtype=dtype) for dtype in ("auto", expected)]
    assert len({probe.logits(IDS).tobytes() for probe in probes}) == 1


def test_attention_values_beyond_f16(load_model, tmp_path):
    save("qwen3", tmp_path, torch.bfloat16)
    tensors = load_file(tmp_path / "model.safetensors")
    tensors["model.layers.1.input_layernorm.weight"] *= 2**6
    tensors["model.layers.1.self_attn.v_proj.weight"] *= 2**14
    save_file(tensors, tmp_path / "model.safetensors")
    probe = load_model(tmp_path, dtype="f16", cache_dtype="f32")
    assert logit_error(probe, reload(tmp_path)) < 0.1


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, {}),
        ({"do_sample": True}, {"temperature": 1}),
        ({"do_sample": True, "temperature": 0.6, "top_p": 0.9}, {"temperature": 0.6, "top_p": 0.9}),
        ({"top_k": 20, "repetition_penalty": 1.05}, {"top_k": 20, "repetition_penalty": 1.05}),
        ({"do_sample": False, "temperature": 0.6, "top_p": 0.9}, {"temperature": 0}),
    ],
)
def test_generation_config(load_model, tmp_path, config, expected):
    save("llama3", tmp_path)
    padding = VOCAB_SIZE - 1  # A row that has no token.
    edit_json(tmp_path / "generation_config.json", config | {"eos_token_id": [7, 2, padding]})
    info = load_model(tmp_path).info
    assert {key: value for key, value in info["sampling"].items() if value is not None} == expected
    assert info["eos_ids"] == [2, 7, info["eos_id"]]  # libllama would add <|endoftext|>.


@pytest.mark.parametrize(
    "family", ["tinyllama", "llama-digits", "qwen2", "mistral-nemo", "phi4-mini"]
)
def test_long_runs_of_one_character(load_model, tmp_path, family):
    """Quadratic time would take hours here, and recursion would overflow the stack."""
    save(family, tmp_path)
    probe = load_model(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    for unit in ["a", "A", " ", "\n", " \n", "7", "!", "\u0301", "<|eo", "<strip>"]:
        assert probe.encode(unit * 2000 + "x") == tokenizer.encode(unit * 2000 + "x"), repr(unit)
    text = "".join(unit * 100_000 for unit in ["a", " ", "7", "A", "!", "\n", "\u0301"])
    assert probe.decode(probe.encode(text), True).lstrip() == text


def test_text_that_cannot_be_encoded_is_refused(load_model, tmp_path):
    save("qwen2", tmp_path)
    probe = load_model(tmp_path)
    with pytest.raises(ProbeError, match="prompt: is not UTF-8 at byte 0"):
        probe.encode(0xC3)
    with pytest.raises(ProbeError, match="prompt: has over 256 unordered combining marks"):
        probe.encode("a" + "\u0301\u0323" * 100_000)
