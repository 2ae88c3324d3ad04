"""Triton's request_type and context_phase_params, on scripted servers."""

import gzip
import json
import random

import numpy as np
import pytest
import triton_clients as triton
from conftest import launch_scripted
from handover_clients import KEY, TENSOR, as_input, counted, generate_from, read_prompt, spoiled
from parameter_values import AS_TENSORS, CHAT_ONLY, TRITON_VALUES
from triton_clients import TRANSPORTS, RefusedError, prompt_for

BLS = "disaggregated_serving_bls"
PLAIN = prompt_for("tensorrt_llm", "a prompt of some length") | {"request_output_len": 6}


@pytest.fixture(scope="module")
def reader(bin_dir, tmp_path_factory):
    with launch_scripted(bin_dir, tmp_path_factory, handover_key=KEY, grpc_port=0) as server:
        yield server


@pytest.fixture(scope="module")
def writer(bin_dir, tmp_path_factory, reader):
    settings = {"handover_key": KEY, "grpc_port": 0, "context_server": reader.url}
    with launch_scripted(bin_dir, tmp_path_factory, **settings) as server:
        yield server


@pytest.mark.parametrize("model", triton.GENERATING)
@pytest.mark.parametrize("send", TRANSPORTS)
def test_two_phases_give_what_one_server_does(reader, writer, triton_server, send, model):
    values = prompt_for(model, f"{model} by {send.__name__}") | {"max_tokens": 5, "beam_width": 3}
    context = send(reader, model, values, "context_only")
    assert context["finish_reason"] == ["length"]
    before = counted(writer, "read"), counted(reader, "saved")
    outputs = send(writer, model, values | {TENSOR: context[TENSOR]}, "generation_only")
    assert outputs == send(triton_server, model, values)
    assert (counted(writer, "read"), counted(reader, "saved")) == (before[0] + 1, before[1])


@pytest.mark.parametrize("send", [triton.generate_stream, triton.grpc_stream])
def test_a_streamed_context_phase_has_one_response(reader, writer, triton_server, send):
    values = PLAIN | {"streaming": True, "n": 2, "top_k": 5, "return_log_probs": True}
    context = send(reader, "tensorrt_llm", values, "context_only")
    assert (context["sequence_length"], context["output_ids"]) == ([0], [])
    values = PLAIN | {"streaming": True}
    outputs = send(writer, "tensorrt_llm", values | {TENSOR: context[TENSOR]}, "generation_only")
    assert outputs["output_ids"] == send(triton_server, "tensorrt_llm", values)["output_ids"]


def test_each_parameter_survives_the_hand_over(reader, writer, triton_server):
    def by_hand(values):
        return generate_from(writer, read_prompt(reader, values, model), values, model)

    def joined(values):
        return triton.http_binary(writer, BLS if model == "tensorrt_llm" else model, values)

    for name in sorted(set(writer.get("/test/parameters").json()) - CHAT_ONLY):
        model = "ensemble" if name in ("stop", "add_special_tokens") else "tensorrt_llm"
        text = f"#{name}" if name != "token_healing" else "#ab"  # The model can say "b" again.
        values = prompt_for(model, text) | {"max_tokens": 6, "temperature": 0.9, "seed": 1}
        if name in ("length_penalty", "early_stopping") or name.startswith("beam_"):
            del values["temperature"]
            values["beam_width"] = 2
        values[name] = AS_TENSORS.get(name, TRITON_VALUES[name])
        expected = triton.http_binary(triton_server, model, values)
        for run in (by_hand, joined):
            before = counted(writer, "read")
            assert run(values) == expected, name
            assert counted(writer, "read") == before + 1, name
            assert writer.get("/test/last_params").json()[name] == TRITON_VALUES[name], name


@pytest.mark.parametrize("send", TRANSPORTS)
def test_the_joining_model_takes_batches_with_or_without_a_context_server(
    reader, writer, triton_server, send
):
    values = {"input_ids": np.array([[97, 98, 99], [99, 98, 97]], np.int32), "max_tokens": 4}
    if send in (triton.generate, triton.generate_stream):
        values = PLAIN
    expected = sorted(send(triton_server, "tensorrt_llm", values)["output_ids"])
    assert sorted(send(reader, BLS, values)["output_ids"]) == expected
    before = counted(reader, "saved")
    assert sorted(send(writer, BLS, values)["output_ids"]) == expected
    assert counted(reader, "saved") > before


def test_it_is_off_without_the_key(reader, triton_server):
    handover = as_input(read_prompt(reader, PLAIN))
    for model, values, phase in [
        (BLS, PLAIN, None),
        ("tensorrt_llm", PLAIN, "context_only"),
        ("tensorrt_llm", PLAIN | handover, "generation_only"),
    ]:
        values = {name: np.array(value, ndmin=2) for name, value in values.items()}
        for send in (triton.http_binary, triton.grpc_stream):
            with pytest.raises(RefusedError, match="is off; .* TOKENDRAW_HANDOVER_KEY"):
                send(triton_server, model, values, phase)
    for server in (reader, triton_server):
        is_on = server is reader
        assert triton.grpc_channel(server).is_model_ready(BLS) == is_on
        assert (BLS in server.post("/v2/repository/index").body.decode()) == is_on


def test_a_bad_hand_over_is_refused_and_the_server_goes_on(reader, writer, start_scripted):
    handover = read_prompt(reader, PLAIN)
    bad = [
        *spoiled(handover, random.Random(1), 20),
        (read_prompt(start_scripted(handover_key=KEY.upper()), PLAIN), "another hand-over key"),
        (read_prompt(start_scripted(handover_key=KEY, weights="other"), PLAIN), "another model"),
        (read_prompt(reader, PLAIN | {"truncate_prompt_tokens": 5}), "another prompt"),
    ]
    before = writer.metrics()["steps_total"]
    for data, words in bad:
        with pytest.raises(RefusedError, match=f"^{TENSOR}: .*{words}") as refusal:
            generate_from(writer, data, PLAIN)
        assert refusal.value.status == 400
    assert writer.metrics()["steps_total"] == before
    assert generate_from(writer, handover, PLAIN)["sequence_length"] == [30]


def test_a_misuse_is_named(reader):
    handover = as_input(read_prompt(reader, PLAIN))
    batch = {"input_ids": np.ones((2, 3), np.int32)}
    for model, more, phase, words in [
        ("tensorrt_llm", {}, "context", "request_type: must be"),
        ("tensorrt_llm", {}, "generation_only", f"{TENSOR}: goes with"),
        ("tensorrt_llm", handover, None, f"{TENSOR}: goes with"),
        ("tensorrt_llm", handover, "context_only", f"{TENSOR}: goes with"),
        ("tensorrt_llm", {TENSOR: handover[TENSOR].astype(np.int32)}, "generation_only", "UINT8"),
        ("tensorrt_llm", handover | {"prompt_logprobs": 1}, "generation_only", "prompt_logprobs"),
        ("tensorrt_llm", batch, "context_only", "one row"),
        ("tensorrt_llm", {"runtime_top_p": 2}, "context_only", "runtime_top_p: "),
        (BLS, {}, "context_only", "runs both phases"),
    ]:
        with pytest.raises(RefusedError, match=words):
            triton.http_binary(reader, model, PLAIN | more, phase)


def test_only_a_hand_over_may_pass_the_limit_on_bodies(start_scripted):
    limits = {"max_body_bytes": 100_000, "max_total_body_bytes": 100_000, "max_handover_bytes": 1}
    server = start_scripted(handover_key=KEY, token_bytes=3000, grpc_port=0, **limits)
    longest = {"input_ids": [97] * 8191, "max_tokens": 1}
    handover = as_input(read_prompt(server, longest))
    assert handover[TENSOR].size > 24_000_000
    padded = longest | handover | {"draft_logits": np.zeros((1, 100, 262), np.float32)}
    for send, status in [(triton.http_binary, 413), (triton.grpc_unary, "RESOURCE_EXHAUSTED")]:
        assert send(server, "tensorrt_llm", longest | handover, "generation_only")["output_ids"]
        with pytest.raises(RefusedError, match=f"only {TENSOR} may") as refusal:
            send(server, "tensorrt_llm", padded, "generation_only")
        assert str(status) in str(refusal.value.status)

    body = json.dumps(PLAIN).encode().ljust(100_001)
    for path in ("/v1/completions", "/v2/models/ensemble/generate", "/v2/models/ensemble/infer"):
        assert server.post(path, body).status == 413
    packed = {"Content-Encoding": "gzip"}
    assert server.post("/v2/models/ensemble/infer", gzip.compress(body), packed).status == 413
    for send in (triton.http_json, triton.generate, triton.generate_stream):
        with pytest.raises(RefusedError, match=f"{TENSOR}: .* as binary data"):
            send(server, "tensorrt_llm", longest, "context_only")


def test_hand_overs_share_a_bound_until_they_are_loaded(start_scripted):
    server = start_scripted(handover_key=KEY, token_bytes=100, max_handover_bytes=3000, grpc_port=0)
    values = PLAIN | as_input(read_prompt(server, PLAIN))
    server.post("/test/pause")
    with triton.Stream(server) as stream:
        stream.send("tensorrt_llm", values, "loaded", request_type="generation_only")
        server.post("/test/wait_until_blocked")
        stream.send("tensorrt_llm", values, "waiting", request_type="generation_only")
        server.wait_for_metrics(requests_waiting=1)
        for phase, inputs in {"generation_only": values, "context_only": PLAIN}.items():
            with pytest.raises(RefusedError, match="too many hand-overs") as refusal:
                triton.http_binary(server, "tensorrt_llm", inputs, phase)
            assert refusal.value.status == 503
        server.post("/test/resume")
        assert not any(responses[-1].error for responses in stream.until_final(2).values())
    assert read_prompt(server, PLAIN)
