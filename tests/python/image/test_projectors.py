"""Random models with projectors: finding those, and positions against libmtmd's own helper."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import tokendraw as td
from forgetful_models import FAMILIES, attention, feed_forward, forgetful_gguf
from mock_hub import NAME, MockHub
from pictures import asking, file_of, shape
from serving import wait_for
from tiny_gguf import full_name, gguf

WIDTH = 32


def qwen2vl(size):
    biases = {f"attn_{name}.bias": attention(size)[f"attn_{name}"][1:] for name in "qkv"}
    layer = attention(size) | biases | feed_forward(size, "ffn_norm")
    return "qwen2vl", {"rope.dimension_sections": [2, 3, 3, 0]}, [layer] * size.layers


def projector(kind):
    settings = {"block_count": 1, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    settings |= {"attention.head_count": 2, "attention.layer_norm_epsilon": 1e-6}
    settings |= {"projection_dim": WIDTH, "image_size": 112, "patch_size": 14}
    settings |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "projector.scale_factor": 2}
    keys = {f"clip.vision.{key}": value for key, value in settings.items()}
    keys |= {"clip.projector_type": kind, "clip.has_vision_encoder": True}
    shapes = {"v.patch_embd": [14, 14, 3, WIDTH]}
    for name in "attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down":
        shapes |= {f"v.blk.0.{name}": [WIDTH, WIDTH], f"v.blk.0.{name}.bias": [WIDTH]}
    shapes |= {"v.blk.0.ln1": [WIDTH], "v.blk.0.ln2": [WIDTH]}
    if kind == "gemma3":
        shapes |= {"v.position_embd": [WIDTH, 64], "mm.soft_emb_norm": [WIDTH]}
        shapes |= {"mm.input_projection": [WIDTH, WIDTH]}
    else:
        shapes |= {"mm.0": [4 * WIDTH] * 2, "mm.0.bias": [4 * WIDTH]}
        shapes |= {"mm.2": [4 * WIDTH, WIDTH], "mm.2.bias": [WIDTH]}
    shapes = {full_name(name): shape for name, shape in shapes.items()}
    if kind != "gemma3":
        shapes["v.patch_embd.weight.1"] = shapes["v.patch_embd.weight"]
    random = np.random.default_rng(0)

    def weights(_, shape):
        scale = np.prod(shape[:-1]) ** -0.5
        return random.normal(0, scale, shape).astype("f4")

    return gguf("clip", {}, shapes, keys=keys, weights=weights)


@pytest.mark.parametrize(
    ("family", "kind"),
    [("qwen2vl", "qwen2vl_merger"), ("qwen35", "qwen2vl_merger"), ("gemma3", "gemma3")],
)
def test_logits_are_libmtmds_whatever_is_cached(bin_dir, tmp_path, monkeypatch, family, kind):
    monkeypatch.setitem(FAMILIES, "qwen2vl", qwen2vl)
    files = tmp_path / "model.gguf", tmp_path / "projector.gguf"
    files[0].write_bytes(forgetful_gguf(family))
    files[1].write_bytes(projector(kind))
    wide, other, tall = [280, 140, 1], [280, 140, 2], [28, 280, 3]
    question = "What does this picture show, in a word?"
    rounds = [
        [["Look", wide, question]],
        [["Look", wide, "And its colour?"]],
        [["Look", other, question]],
        [["Look", wide, question, tall, "?"], ["See", tall, other, "!"], ["Text" * 40]] * 2,
        [["Look", wide, question, tall, "Again?"]],
    ]
    lines = "\n".join(map(json.dumps, rounds))
    run = subprocess.run(
        [bin_dir / "vision_probe", *files], input=lines, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-2000:]
    replies = [json.loads(line) for line in run.stdout.splitlines()]
    for reply in sum(replies, []):
        np.testing.assert_allclose(reply["ours"], reply["oracle"], atol=0.02)
    (first,), (second,), (changed,) = replies[:3]
    assert np.abs(np.subtract(first["ours"], changed["ours"])).max() > 0.1
    assert changed["cached"] == 0
    assert second["cached"] >= second["tokens"] - 40


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        (["mmproj-Seer-4B-Q8_0.gguf", "mmproj-Seer-4B-f16.gguf", "Other-F16.gguf"], 1),
        (["mmproj-BF16.gguf", "mmproj-F16.gguf", "Seer-4B-Q8_0.gguf"], 1),
        (["mmproj-model-f16.gguf"], 0),
        (["Seer-4B.mmproj-Q8_0.gguf", "mmproj-Other-F16.gguf"], 0),
        (["mmproj-F16.gguf", "Other-F16.gguf"], None),
        (["mmproj-Other-F16.gguf"], None),
    ],
)
def test_a_projector_is_found_locally_and_on_the_hub(tmp_path, monkeypatch, others, chosen):
    files = {"Seer-4B-Q4_K_M.gguf": forgetful_gguf("gemma3")}
    # Any other projector that was taken would not load, or would read images where none should.
    files |= {
        name: projector("gemma3") if chosen in (i, None) else b"" for i, name in enumerate(others)
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    def sees(model, **options):
        with td.LLM(model, threads=1, chat_template="{{ messages[0].content }}", **options) as llm:
            try:
                llm.chat(asking(shape("circle", "red"), "?"), td.SamplingParams(max_tokens=1))
            except ValueError as error:
                assert "no projector" in str(error)
                return False
        return True

    local = tmp_path / "Seer-4B-Q4_K_M.gguf"
    assert sees(local) == (chosen is not None)
    assert not sees(local, mmproj="none")
    assert sees(local, mmproj=tmp_path / others[chosen or 0])
    with MockHub(files) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        assert sees(f"{NAME}:Q4_K_M") == (chosen is not None)


# Workers beyond the engine's own would make OpenMP sleep at every barrier of every pass.
def test_no_workers_stay_behind_from_loading_or_from_a_picture(start_server, tmp_path):
    files = tmp_path / "model.gguf", tmp_path / "projector.gguf"
    files[0].write_bytes(forgetful_gguf("gemma3"))
    files[1].write_bytes(projector("gemma3"))

    def threads_after_a_picture(threads):
        flags = ["--mmproj", files[1], "--chat-template", "{{ messages[0].content }}"]
        server = start_server(files[0], *flags, f"--threads={threads}")
        body = {"messages": asking(shape("circle", "red"), "?"), "max_tokens": 2}
        assert server.post("/v1/chat/completions", body).status == 200
        return lambda: len(os.listdir(f"/proc/{server.process.pid}/task"))

    one, four = threads_after_a_picture(1), threads_after_a_picture(4)
    wait_for(lambda: four() - one() == 3, timeout=20)


def test_a_picture_in_the_chat_goes_with_one_message(program, tmp_path):
    (tmp_path / "model.gguf").write_bytes(forgetful_gguf("gemma3"))
    (tmp_path / "projector.gguf").write_bytes(projector("gemma3"))
    (tmp_path / "circle.png").write_bytes(file_of(shape("circle", "red"), "PNG"))
    flags = ["--mmproj=projector.gguf", "--chat-template={{ messages[0].content }}", "--threads=1"]
    flags += ["--regex=[a-z]{8}", "--temperature=0.05", "--seed=1"]

    def answer(*more):
        return program.run("generate", "model.gguf", "?", *flags, *more, cwd=tmp_path)[0]

    stdin = b"/image circle.png\n?\n/save saved\n/clear\n?"
    out, err = program.run("chat", "model.gguf", *flags, stdin=stdin, cwd=tmp_path)
    assert out == answer("--image=circle.png") + answer("--chat")
    with_picture, without = map(int, re.findall(r"prompt of (\d+)", err))
    assert with_picture > without and "without their images" in err
