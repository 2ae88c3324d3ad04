"""The ways in which a checkpoint may be saved, against what transformers loads from its folder."""

import io
import itertools
import json
import os
import zipfile

import pytest
import sentencepiece
import tokenizers
import torch
import transformers
from model_probe import ProbeError
from safetensors.torch import load_file, save_file
from tiny_checkpoints import (
    FAMILIES,
    LINEAR_ROPE,
    TEXTS,
    assert_same_tokenizer,
    edit_json,
    logit_error,
    longrope,
    reload,
    save,
    tolerance,
)

FACTORS = {k: v for k, v in longrope(6)["rope_parameters"].items() if k.endswith("_factor")}
OLD_GEMMA = {
    "rope_parameters": ...,
    "layer_types": ...,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "rope_theta": LINEAR_ROPE["rope_theta"],
    "rope_local_base_freq": 50.0,
    "sliding_window_pattern": 2,
}
OLD_CONFIGS = [
    ("gemma3", OLD_GEMMA),
    ("gemma3-vision", {f"text_config.{key}": value for key, value in OLD_GEMMA.items()}),
    ("qwen3", {"rope_parameters": ..., "rope_scaling": {"type": "yarn", "factor": 2.0}}),
    ("granite4", {"layer_types": ["attention"] * 2, "time_step_limit": [0.0, float("inf")]}),
    ("smollm3", {"rope_parameters": ..., "rope_scaling": None, "rope_theta": 300}),
] + [
    (
        "phi4-mini",
        {"rope_parameters": ..., "rope_scaling": FACTORS | {"type": name}}
        | {"partial_rotary_factor": 0.75},
    )
    for name in ("longrope", "yarn")
]


@pytest.mark.parametrize(("family", "changes"), OLD_CONFIGS)
def test_configs_as_transformers_4_saved_them(load_model, tmp_path, family, changes):
    save(family, tmp_path)
    edit_json(tmp_path / "config.json", changes)
    assert logit_error(load_model(tmp_path), reload(tmp_path)) < tolerance(family)


NEW_FAMILIES = ["qwen3", "gemma3", "gemma3-vision", "phi4", "smollm3", "granite3", "granite4"]


@pytest.mark.parametrize("family", NEW_FAMILIES)
def test_a_config_with_only_its_sizes(load_model, tmp_path, family):
    model_type = FAMILIES[family][0]
    usual = transformers.AutoConfig.for_model(model_type)
    shaped = {"tie_word_embeddings": usual.tie_word_embeddings, "num_hidden_layers": 7}
    shaped |= {"attention_bias": False, "mlp_bias": False}
    shaped |= {"layer_types": ["attention"] * 7 if family == "granite4" else None}
    if head_size := getattr(usual.get_text_config(), "head_dim", None):
        shaped["head_dim"] = head_size
    save(family, tmp_path, **shaped)
    config = json.loads((tmp_path / "config.json").read_text())
    text = config.get("text_config", config)
    kept = {"model_type", "pad_token_id"} | ({"layer_types"} if family == "granite4" else set())
    for key in list(text):
        if key not in kept and not key.startswith("num_") and not key.endswith("_size"):
            del text[key]
    config.pop("tie_word_embeddings", None)
    (tmp_path / "config.json").write_text(json.dumps(config))
    probe = load_model(tmp_path)
    assert probe.info["max_seq_len"] == usual.get_text_config().max_position_embeddings
    # Granite's default leaves attention unscaled, which magnifies rounding.
    assert logit_error(probe, reload(tmp_path)) < (
        5e-3 if "granite" in family else 2 * tolerance(family)
    )


def rename_tensors(folder, old, new):
    stored = load_file(folder / "model.safetensors")
    assert any(name.startswith(old) for name in stored)
    renamed = {
        new + name.removeprefix(old) if name.startswith(old) else name: tensor
        for name, tensor in stored.items()
    }
    save_file(renamed, folder / "model.safetensors")


def test_a_multimodal_checkpoint_with_the_newer_names(load_model, tmp_path):
    save("gemma3-vision", tmp_path)
    rename_tensors(tmp_path, "language_model.model.", "model.language_model.")
    (tmp_path / "generation_config.json").unlink()
    edit_json(tmp_path / "config.json", {"text_config.eos_token_id": [1, 2]})
    edit_json(tmp_path / "chat_template.json", {"chat_template": "the processor's"})
    probe = load_model(tmp_path)
    assert logit_error(probe, reload(tmp_path)) < tolerance("gemma3")
    assert probe.info["chat_template"] == "the processor's"
    assert probe.info["eos_ids"] == [1, 2, probe.info["eos_id"]]


def test_a_bare_model_with_a_value_head(load_model, tmp_path):
    model = save("qwen3", tmp_path, torch.float64)
    model.double().model.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors") | {"v_head.weight": torch.ones(1, 64)}
    save_file(tensors, tmp_path / "weights.safetensors")
    (tmp_path / "model.safetensors").unlink()
    edit_json(tmp_path / "config.json", {"transformers_weights": "weights.safetensors"})
    assert logit_error(load_model(tmp_path), reload(tmp_path)) < 1e-4


def test_an_output_layer_that_the_config_calls_tied(load_model, tmp_path):
    save("qwen3", tmp_path, tie_word_embeddings=False)
    edit_json(tmp_path / "config.json", {"tie_word_embeddings": True})
    assert logit_error(load_model(tmp_path), reload(tmp_path)) < 1e-4


@pytest.fixture
def state(tmp_path):
    """The state_dict of a checkpoint in tmp_path that has no weights yet."""
    model = save("phi4-mini", tmp_path, intermediate_size=4200)  # Of several slabs.
    (tmp_path / "model.safetensors").unlink()
    return model.state_dict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_a_pytorch_file(load_model, tmp_path, state, dtype):
    for name in state:
        state[name] = state[name].to(dtype)
    torch.save(state, tmp_path / "pytorch_model.bin")
    assert logit_error(load_model(tmp_path, dtype="f32"), reload(tmp_path)) < 1e-3


def test_pytorch_shards_of_views_and_parameters(load_model, tmp_path, state):
    flat = torch.cat([tensor.flatten() for tensor in state.values()])
    parts = flat.split([tensor.numel() for tensor in state.values()])
    views = {name: part.view(state[name].shape) for name, part in zip(state, parts, strict=True)}
    shards = {
        "a.bin": {name: view for name, view in views.items() if "mlp" not in name},
        "b.bin": {
            name: torch.nn.Parameter(view.T.contiguous().T)
            for name, view in views.items()
            if "mlp" in name
        },
    }
    for file, tensors in shards.items():
        torch.save(tensors, tmp_path / file)
    places = {name: file for file, tensors in shards.items() for name in tensors}
    edit_json(tmp_path / "pytorch_model.bin.index.json", {"metadata": {}, "weight_map": places})
    assert logit_error(load_model(tmp_path), reload(tmp_path)) < 1e-3


def test_pytorch_tensors_that_all_share_one_storage(load_model, tmp_path):
    state = save("llama3", tmp_path, num_hidden_layers=40).state_dict()
    (tmp_path / "model.safetensors").unlink()
    flat = torch.ones(max(tensor.numel() for tensor in state.values()))
    views = {name: flat[: tensor.numel()].view(tensor.shape) for name, tensor in state.items()}
    torch.save(views, tmp_path / "pytorch_model.bin")
    with pytest.raises(ProbeError, match="over 4 times the size of their files"):
        _ = load_model(tmp_path).info


def rezip(file, edit=lambda name, data: data, compression=zipfile.ZIP_STORED):
    old = zipfile.ZipFile(io.BytesIO(file.read_bytes()))
    file.unlink()  # A model that transformers has loaded keeps it mapped.
    with zipfile.ZipFile(file, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))


def test_a_pytorch_file_with_the_fields_of_one_over_4_gb(load_model, tmp_path, state, monkeypatch):
    torch.save(state, tmp_path / "pytorch_model.bin")
    model = reload(tmp_path)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    rezip(tmp_path / "pytorch_model.bin")
    assert logit_error(load_model(tmp_path), model) < 1e-3


def test_pytorch_files_that_are_refused(load_model, tmp_path, state):
    file = tmp_path / "pytorch_model.bin"

    def refusal():
        with pytest.raises(ProbeError, match=r"pytorch_model\.bin") as caught:
            _ = load_model(tmp_path).info
        return str(caught.value)

    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(state | {"x": MakesFolder()}, file)
    assert "calls posix.mkdir" in refusal() and not (tmp_path / "ran").exists()
    torch.save(state | {"model.norm.weight": torch.ones(128)[::2]}, file)
    assert "model.norm.weight is not contiguous" in refusal()
    torch.save({"model": state}, file)
    assert "not a dictionary of tensors" in refusal()
    torch.save(state, file, _use_new_zipfile_serialization=False)
    assert "since PyTorch 1.6" in refusal()
    torch.save(state, file)
    rezip(file, lambda name, data: data[:-4] if name.endswith("data/0") else data)
    assert "larger than its storage" in refusal()
    rezip(file, compression=zipfile.ZIP_DEFLATED)
    assert "compressed" in refusal()
    file.write_bytes(file.read_bytes()[:-100])
    assert "cut short" in refusal()
    file.write_text("version https://git-lfs")
    assert "git lfs pull" in refusal()


def test_vocab_json_and_merges_txt(load_model, tmp_path):
    save("qwen3", tmp_path)
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.model.save(str(tmp_path))
    added = {token.content: i for i, token in tokenizer.get_added_tokens_decoder().items()}
    (tmp_path / "added_tokens.json").write_text(json.dumps(added))
    (tmp_path / "tokenizer.json").unlink()
    assert_same_tokenizer(load_model(tmp_path), tmp_path)


@pytest.mark.parametrize("family", ["tinyllama", "phi3", "gemma3"])
def test_a_sentencepiece_model(load_model, tmp_path, family):
    save(family, tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    with (tmp_path / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS[2:6] + TEXTS[7:10]),
            model_writer=file,
            model_type="bpe",
            vocab_size=600,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            user_defined_symbols=["<tool>"],
            control_symbols=["[INST]"],
            num_threads=1,
            minloglevel=2,
        )
    added = {"600": {"content": "<|eot|>", "special": True, "normalized": False, "rstrip": True}}
    changes = {"add_bos_token": True, "added_tokens_decoder": added}
    if family == "phi3":
        changes |= {"bos_token": ..., "eos_token": ...}  # The model's own count then.
    edit_json(tmp_path / "tokenizer_config.json", changes)
    assert_same_tokenizer(load_model(tmp_path), tmp_path)


@pytest.mark.parametrize("kind", ["long", "many"])
def test_a_sentencepiece_model_with_too_many_merges(load_model, tmp_path, kind):
    def first_field(data):
        return bytes([0x0A, len(data) & 0x7F | 0x80, len(data) >> 7]) + data

    if kind == "long":
        pieces = [bytes([letter]) * n for letter in b"abcdefgh" for n in range(1, 257)]
    else:
        pieces = [bytes(p) for n in range(1, 10) for p in itertools.product(b"abcd", repeat=n)]
    save("tinyllama", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    is_bpe = b"\x12\x02\x18\x02"
    fields = b"".join(first_field(first_field(piece)) for piece in pieces)
    (tmp_path / "tokenizer.model").write_bytes(fields + is_bpe)
    with pytest.raises(ProbeError, match=r"tokenizer\.model cannot be read: .* too many merges"):
        _ = load_model(tmp_path).info
