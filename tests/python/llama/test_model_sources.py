"""What is fetched from a hub, and GGUF files of architectures that we do not import."""

import numpy as np
import pytest
import tokendraw as td
from mock_hub import NAME, MockHub
from model_probe import ProbeError
from tiny_checkpoints import edit_json, save
from tiny_gguf import ATTENTION, LLAMA, gguf, two_layers


def test_a_context_within_the_sliding_window_can_be_cut_back_anywhere(load_model, tmp_path):
    shapes = LLAMA | {"post_attention_norm": [32], "post_ffw_norm": [32]}
    settings = ATTENTION | {"attention.sliding_window": 64}
    (tmp_path / "m.gguf").write_bytes(gguf("gemma2", settings, two_layers(shapes)))
    probe = load_model(tmp_path / "m.gguf", cache_tokens=1024, max_seq_len=63)
    ids = list(range(63))
    expected = probe.logits(ids)
    for sequence in range(1, 16):  # Enough to make the cache grow, and then fill.
        assert probe.logits(ids[::-1], sequence, last=0) is not None
    assert probe.logits(ids, 16) is None
    probe.call("truncate", 0, 2)
    np.testing.assert_allclose(probe.logits(ids[2:], start=2), expected[2:], atol=1e-5)


def test_longrope_depends_on_max_seq_len_and_not_on_the_cache(load_model, tmp_path):
    shapes = {"attn_qkv": [32, 96], "attn_output": [32, 32], "ffn_up": [32, 64]}
    shapes |= {"ffn_down": [32, 32], "attn_norm": [32], "ffn_norm": [32]}
    factors = {f"rope_factors_{kind}.weight": [8] for kind in ("long", "short")}
    settings = ATTENTION | {"context_length": 4096, "rope.scaling.original_context_length": 1024}
    (tmp_path / "m.gguf").write_bytes(gguf("phi3", settings, two_layers(shapes) | factors))
    ids = list(range(100))

    def logits(grown=False, **options):
        probe = load_model(tmp_path / "m.gguf", **options)
        for sequence in range(1, 5 if grown else 0):
            probe.logits(ids * 5, sequence, last=0)
        return probe.logits(ids, last=1)

    long, short = logits(), logits(max_seq_len=1024)
    assert np.abs(long - short).max() > 0.01
    np.testing.assert_allclose(logits(grown=True), long, atol=1e-4)
    np.testing.assert_allclose(logits(cache_tokens=512), long, atol=1e-4)
    np.testing.assert_allclose(logits(grown=True, max_seq_len=1024), short, atol=1e-4)

    # Or a hand-over between them would pass, with keys that are turned the wrong way.
    probes = [load_model(tmp_path / "m.gguf", max_seq_len=n) for n in (1024, 2048, 4096)]
    short, long, also_long = (probe.call("identity") for probe in probes)
    assert short != long == also_long
    short, long, _ = (probe.call("summary") for probe in probes)
    assert "LongRoPE" not in short
    assert "LongRoPE's long factors (--max-seq-len 1024 gives the short ones)" in long


@pytest.fixture
def hub(monkeypatch):
    with MockHub({"README.md": b"", "pytorch_model.bin": b"unused"}) as hub:
        for name in ["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "http_proxy", "HTTP_PROXY"]:
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def publish(hub, folder):
    hub.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
    return {file.name for file in folder.iterdir()}


def fetched(hub):
    return {path.split("/")[-1] for _, path, _ in hub.requests if "/resolve/" in path}


def test_a_sharded_checkpoint_is_fetched_once(load_model, hub, tmp_path):
    save("qwen2", tmp_path / "saved", shard_size="300KB")
    names = publish(hub, tmp_path / "saved")
    assert load_model(NAME).info["imported"]
    assert fetched(hub) == names
    hub.requests.clear()
    assert not load_model(NAME).info["imported"]
    assert not hub.requests


@pytest.mark.parametrize(
    ("file", "changes", "unfetched"),
    [
        ("config.json", {"model_type": "mamba"}, "tokenizer.json"),
        ("tokenizer.json", {"model.type": "Unigram"}, "model.safetensors"),
    ],
)
def test_a_refusal_comes_before_the_larger_files(
    load_model, hub, tmp_path, file, changes, unfetched
):
    save("qwen2", tmp_path / "saved")
    edit_json(tmp_path / "saved" / file, changes)
    publish(hub, tmp_path / "saved")
    with pytest.raises(ProbeError, match=f"^{NAME}: {file}: .* is not supported"):
        _ = load_model(NAME).info
    assert not fetched(hub) & {unfetched, "model.safetensors"}


def test_a_gguf_file_in_parts(load_model, hub):
    shapes = list(two_layers(LLAMA).items())
    parts = {
        f"m-0000{i + 1}-of-00002.gguf": gguf(
            "llama",
            ATTENTION,
            dict(shapes[i::2]),
            no=np.uint16(i),
            count=np.uint16(2),
            tensors_count=len(shapes),
        )
        for i in range(2)
    }
    hub.files |= parts | {"other.gguf": b""}
    with pytest.raises(ProbeError, match=f"name one of:\n  {NAME}:m-00001"):
        _ = load_model(f"{NAME}:Q4_0").info
    assert load_model(f"{NAME}:m-00001-of-00002.gguf").logits([1]).shape == (1, 256)
    assert fetched(hub) == set(parts)


def test_each_revision_and_folder_has_its_own_import(load_model, hub, tmp_path):
    save("qwen2", tmp_path / "new")
    save("tinyllama", tmp_path / "old")
    old = {file.name: file.read_bytes() for file in (tmp_path / "old").iterdir()}
    publish(hub, tmp_path / "new")
    hub.files |= {f"step-1/{name}": content for name, content in old.items()}
    hub.files["m-Q4_K_M.gguf"] = b"a checkpoint comes first"
    hub.revisions["v1"] = ("c" * 40, old)
    probes = [load_model(NAME), load_model(NAME, revision="v1"), load_model(f"{NAME}:step-1")]
    new, pinned, in_folder = (probe.logits([1]).tolist() for probe in probes)
    assert new != pinned == in_folder
    assert not load_model(f"hf.co/{NAME}").info["imported"]
    assert not load_model(f"https://huggingface.co/{NAME}/tree/v1").info["imported"]
    for model, options, cause in [
        (f"{NAME}@v1", {"revision": "v2"}, "has the revision v1, not v2"),
        (tmp_path / "old", {"revision": "v1"}, "revision is for models on the hub"),
        (f"{NAME}:q4_k_m", {"dtype": "q8_0"}, "dtype is for checkpoints"),
        (f"{NAME}@v1:Q4_K_M", {}, "name the repository alone"),
    ]:
        with pytest.raises(ProbeError, match=cause):
            _ = load_model(model, **options).info


def test_the_program_and_python_pin_a_gguf_repository_and_say_what_they_took(
    program, hub, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    model = gguf("llama", ATTENTION, two_layers(LLAMA))
    hub.revisions["v1"] = (
        "c" * 40,
        {"config.json": b"{}", "m-Q8_0.gguf": model, "m-F16.gguf": b""},
    )
    hub.revisions["v2"] = ("d" * 40, {"draft.gguf": model})
    said = f"{NAME}: using m-Q8_0.gguf; to choose, add :F16, :Q8_0"
    flags = ["--revision=v1", f"--draft-model={NAME}", "--draft-revision=v2", "--threads=1"]
    line = b'{"prompt": [1, 2], "max_tokens": 1}'
    _, err = program.run("generate", NAME, "--input", "-", *flags, stdin=line)
    assert f"tokendraw: {said}\n" in err and f"tokendraw: {NAME}: using draft.gguf\n" in err
    with td.LLM(NAME, revision="v1", threads=1):
        assert caplog.messages == [said]
