"""Hand-overs of libllama's own state, with the official clients."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import tiny_checkpoints as tiny
import triton_clients as triton
from conftest import launch_serve
from handover_clients import KEY, counted, generate_from, read_prompt, spoiled
from tiny_gguf import ATTENTION, LLAMA, gguf, two_layers
from triton_clients import RefusedError

MODEL = "distilbert/distilgpt2"
KEYED = ("--handover-key", KEY)
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
REQUESTS = {
    "greedy": {"temperature": 0},
    "seeded": {"temperature": 0.9, "top_p": 0.9, "seed": 7, "n": 2},
    "guided": {"temperature": 0.9, "seed": 7, "guided_decoding": {"json": SCHEMA}},
    "beams": {"use_beam_search": True, "n": 3, "length_penalty": 1, "early_stopping": True},
}


@pytest.fixture(scope="module")
def reader(bin_dir, tmp_path_factory):
    with launch_serve(bin_dir, tmp_path_factory, MODEL, *KEYED) as server:
        yield server


@pytest.fixture(scope="module")
def writer(bin_dir, tmp_path_factory, reader):
    flags = ("--context-server", reader.url, "--grpc-port", "0", "--log-level", "debug")
    with launch_serve(bin_dir, tmp_path_factory, MODEL, *KEYED, *flags) as server:
        yield server


@pytest.mark.parametrize("kind", REQUESTS)
def test_split_output_equals_one_servers(reader, writer, kind):
    def answer(server):
        client = openai.OpenAI(base_url=server.url + "/v1", api_key="unused", max_retries=0)
        prompt = f"{kind}: the harbour was quiet that morning, and the keeper wrote in his log"
        reply = client.completions.create(
            model=MODEL, prompt=prompt, max_tokens=16, extra_body=REQUESTS[kind]
        )
        return [(c.text, c.finish_reason) for c in reply.choices], reply.usage.prompt_tokens

    expected, prompt_tokens = answer(reader)
    read, restored = counted(writer, "read"), counted(writer, "restored")
    assert answer(writer) == (expected, prompt_tokens)
    assert counted(writer, "read") - read == 1
    assert counted(writer, "restored") - restored == prompt_tokens - 1
    assert f"the context server read {prompt_tokens} tokens" in writer.log()
    assert KEY not in reader.log() + writer.log()


def test_tritons_client_splits_by_hand_or_through_the_joining_model(reader, writer):
    values = {"input_ids": list(range(1000, 1030)), "request_output_len": 12}
    values |= {"beam_width": 3, "early_stopping": 2, "len_penalty": 1}
    expected = triton.http_binary(reader, "tensorrt_llm", values)
    handover = read_prompt(reader, values)
    for data, words in spoiled(handover, random.Random(2), 8):
        with pytest.raises(RefusedError, match=words):
            generate_from(writer, data, values)
    read = counted(writer, "read")
    assert generate_from(writer, handover, values) == expected
    assert triton.grpc_stream(writer, "disaggregated_serving_bls", values) == expected
    assert counted(writer, "read") - read == 2


@pytest.fixture
def start_tiny(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TOKENDRAW_HANDOVER_KEY", KEY)
    return start_server


def test_the_weights_and_the_cache_type_count_but_not_the_name(start_tiny, tmp_path):
    model = tiny.save("llama3", tmp_path / "first")
    for name in ("copy", "tuned"):
        shutil.copytree(tmp_path / "first", tmp_path / name)
    model.model.layers[1].mlp.down_proj.weight.data[0, 0] += 0.01
    model.save_pretrained(tmp_path / "tuned")

    values = {"input_ids": tiny.token_ids(20), "request_output_len": 4}
    first = start_tiny(tmp_path / "first")
    handover, expected = (
        read_prompt(first, values),
        triton.http_binary(first, "tensorrt_llm", values),
    )
    assert generate_from(start_tiny(tmp_path / "copy"), handover, values) == expected
    for arguments in ([tmp_path / "tuned"], [tmp_path / "first", "--cache-dtype", "f16"]):
        other = start_tiny(*arguments)
        with pytest.raises(RefusedError, match="is from another model"):
            generate_from(other, handover, values)
        assert generate_from(other, read_prompt(other, values), values)["sequence_length"] == [24]


@pytest.mark.parametrize(("cache_dtype", "tolerance"), [("f32", 1e-3), ("f16", 5e-2)])
def test_logits_are_transformers_in_a_cache_that_grows_fills_and_fragments(
    start_tiny, tmp_path, cache_dtype, tolerance
):
    model = tiny.save("llama3", tmp_path / "model")
    flags = (tmp_path / "model", "--cache-dtype", cache_dtype, "--cache-tokens", "1536")
    reader = start_tiny(*flags)
    writer = start_tiny(*flags, "--context-server", reader.url)
    generator = random.Random(3)
    prompts = [tiny.token_ids(1100), [5]] + [
        tiny.token_ids(generator.randrange(300), seed % 3) + tiny.token_ids(seed * 9 + 1, seed + 9)
        for seed in range(24)
    ]

    def run(prompt):
        values = {"input_ids": prompt, "max_tokens": 12, "min_tokens": 12}
        return triton.http_infer(
            writer, "tensorrt_llm", values | {"return_generation_logits": True}
        )

    def check(prompt, outputs):
        expected = tiny.reference_logits(model, outputs["output_ids"][0, 0].tolist())
        got = outputs["generation_logits"][0, 0]
        np.testing.assert_allclose(got, expected[len(prompt) - 1 : -1], atol=tolerance)

    with ThreadPoolExecutor(8) as pool:
        for prompt, outputs in zip(prompts, pool.map(run, prompts), strict=True):
            check(prompt, outputs)
    assert counted(writer, "restored") > 3000

    # What those shared depended on their order. These two come in turn, and fit side by side.
    first = tiny.token_ids(500, 98)
    check(first, run(first))
    reused = counted(writer, "reused")
    fork = first[:330] + tiny.token_ids(50, 99)
    check(fork, run(fork))
    assert counted(writer, "reused") - reused == 320


def test_a_model_with_two_caches_and_two_files(start_tiny, tmp_path):
    shapes = two_layers(LLAMA | {"post_attention_norm": [32], "post_ffw_norm": [32]})
    settings = ATTENTION | {"attention.sliding_window": 64}
    counts = {"count": np.uint16(2), "tensors_count": len(shapes)}
    for folder in ("first", "tuned"):
        (tmp_path / folder).mkdir()
        for number in (0, 1):
            part = dict(list(shapes.items())[number::2])
            data = gguf("gemma2", settings, part, no=np.uint16(number), **counts)
            if (folder, number) == ("tuned", 1):
                data = data[:-4] + bytes(4)
            (tmp_path / folder / f"m-0000{number + 1}-of-00002.gguf").write_bytes(data)
    first, second, tuned = (
        start_tiny(tmp_path / folder / "m-00001-of-00002.gguf")
        for folder in ("first", "first", "tuned")
    )
    for start in range(12):  # Enough to make the cache grow.
        values = {"input_ids": list(range(start, start + 55)), "max_tokens": 8}
        values |= {"return_log_probs": True, "ignore_eos": True}
        expected = triton.http_binary(first, "tensorrt_llm", values)
        outputs = generate_from(second, read_prompt(first, values), values)
        assert outputs["output_ids"] == expected["output_ids"]
        assert outputs["cum_log_probs"] == pytest.approx(expected["cum_log_probs"], abs=1e-3)
    assert counted(second, "read") == 12
    with pytest.raises(RefusedError, match="is from another model"):
        generate_from(tuned, read_prompt(first, values), values)
