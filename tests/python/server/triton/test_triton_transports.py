"""Triton's HTTP and gRPC: metadata, streams, cancelling, the key, limits, draining."""

import gzip
import json
import queue
import select
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import triton_clients as triton
from serving import NAN, SAY, SLOW, TIMEOUT, leaving_client, read_reply, wait_for
from triton_clients import RefusedError, Stream, grpc_channel, grpcclient
from tritonclient.grpc import grpc, service_pb2

MODELS = [*triton.GENERATING, "preprocessing", "postprocessing"]
HELLO = {"text_input": "hello<say>", "max_tokens": 9, "exclude_input_in_output": True}
LONG = {"input_ids": [97], "max_tokens": 4000, "n": 3, "top_p": 0.9}
STOP = {"input_ids": [-7], "input_lengths": 0, "request_output_len": 0, "stop": True}


def raw_call(server, path, message=b""):
    with grpc.insecure_channel(server.grpc_address) as channel:
        return channel.unary_unary(path)(message, timeout=TIMEOUT)


def code_of(call):
    with pytest.raises(grpc.RpcError) as error:
        call()
    return error.value.code().name


def test_health_and_metadata_agree_between_transports(triton_server):
    rpc = grpc_channel(triton_server)
    with triton.http_client(triton_server) as http:
        for client in (http, rpc):
            assert client.is_server_live() and client.is_server_ready()
            assert all(client.is_model_ready(model, "1") for model in MODELS)
            assert not client.is_model_ready("nothing")
        assert http.get_server_metadata() == rpc.get_server_metadata(as_json=True)
        index = http.get_model_repository_index()
        assert index == rpc.get_model_repository_index(as_json=True)["models"]
        assert [entry["name"] for entry in index] == MODELS
        for model in MODELS:
            # NVIDIA's own message types read what HTTP says, and must get what gRPC says.
            metadata = service_pb2.ModelMetadataResponse(**http.get_model_metadata(model))
            assert metadata == rpc.get_model_metadata(model)
            config = service_pb2.ModelConfigResponse(config=http.get_model_config(model))
            assert config == rpc.get_model_config(model)
    for model in triton.GENERATING:
        assert triton.declared(triton_server, model)["early_stopping"]["datatype"] == "INT32"
    assert raw_call(triton_server, "/grpc.health.v1.Health/Check") == b"\x08\x01"
    assert code_of(lambda: raw_call(triton_server, "/no/method")) == "UNIMPLEMENTED"


@pytest.mark.parametrize("method", ["gzip", "deflate"])
def test_compression(triton_server, method):
    both = {"request_compression_algorithm": method, "response_compression_algorithm": method}
    assert triton.http_infer(triton_server, "ensemble", HELLO, **both)["text_output"] == [b"hello"]
    outputs = triton.grpc_unary(triton_server, "ensemble", HELLO, compression_algorithm=method)
    assert outputs["text_output"] == ["hello"]


def test_generate_gives_bare_values_and_the_id(triton_server):
    body = {"id": "x", "text_input": "hi<say>", "parameters": {"max_tokens": 1, "priority": 1}}
    assert triton_server.post("/v2/models/ensemble/versions/1/generate", body).json() == {
        "id": "x",
        "model_name": "ensemble",
        "model_version": "1",
        "text_output": "hih",
        "finish_reason": "length",
    }


def test_typed_contents_and_broken_messages(triton_server):
    request = service_pb2.ModelInferRequest(model_name="ensemble")
    text = request.inputs.add(name="text_input", datatype="BYTES", shape=[1, 1])
    text.contents.bytes_contents.append(b"a<say>")
    length = request.inputs.add(name="max_tokens", datatype="INT8", shape=[1, 1])

    def infer(message=None):
        path = "/inference.GRPCInferenceService/ModelInfer"
        return raw_call(triton_server, path, message or request.SerializeToString())

    assert code_of(infer) == "INVALID_ARGUMENT"
    length.contents.int_contents.append(257)
    assert code_of(infer) == "INVALID_ARGUMENT"
    length.contents.int_contents[0] = 5
    assert (
        service_pb2.ModelInferResponse.FromString(infer()).raw_output_contents[0] == b"\2\0\0\0aa"
    )
    assert code_of(lambda: infer(b"\xff")) == "INVALID_ARGUMENT"
    assert code_of(lambda: infer(b"\x2a\0" * 100_000)) == "INVALID_ARGUMENT"


def test_the_stock_client_streams_many_requests_at_once(triton_server):
    words = {str(i): f"é{i}" * (i + 1) for i in range(20)}
    results = queue.SimpleQueue()
    with grpcclient.InferenceServerClient(triton_server.grpc_address) as client:
        client.start_stream(lambda result, error: results.put(error or result))
        for name, text in words.items():
            values = {"text_input": text + "<say>", "max_tokens": 99, "stream": True}
            inputs = triton.inputs_for(grpcclient, triton_server, "ensemble", values)
            client.async_stream_infer("ensemble", inputs, request_id=name)
        client.stop_stream()
    said = dict.fromkeys(words, "")
    while not results.empty():
        result = results.get()
        said[result.get_response().id] += result.as_numpy("text_output")[0].decode()
    assert said == words


def test_only_bls_ends_with_an_empty_response_and_only_if_asked(triton_server):
    with Stream(triton_server) as stream:
        stream.send("tensorrt_llm_bls", HELLO, "asked", triton_enable_empty_final_response=True)
        stream.send("tensorrt_llm_bls", HELLO, "plain")
        stream.send("ensemble", HELLO, "other", triton_enable_empty_final_response=True)
        responses = stream.until_final(3)
    filled = {name: [bool(r.outputs) for r in group] for name, group in responses.items()}
    assert filled == {"asked": [True, False], "plain": [True], "other": [True]}


def test_an_error_leaves_the_stream_open_unless_asked(triton_server):
    with Stream(triton_server) as stream:
        stream.send("tensorrt_llm", {"input_ids": [NAN], "max_tokens": 9}, "bad")
        assert "NaN" in stream.until_final()["bad"][-1].error
        stream.send("ensemble", HELLO | {"stop_words": ["x" * 1024] * 64}, "large")
        assert triton.joined(stream.until_final()["large"], "text_output") == "hello"
    with Stream(triton_server, triton_grpc_error="true") as stream:
        stream.send("ensemble", HELLO | {"top_p": 2})
        assert code_of(stream.next) == "INVALID_ARGUMENT"


def test_stop_ends_the_request_of_that_id_on_that_stream(start_scripted):
    server = start_scripted(grpc_port=0)
    server.post("/test/pause")
    with Stream(server) as stream, Stream(server) as other:
        stream.send("tensorrt_llm", LONG | {"n": 1}, "1")
        server.post("/test/wait_until_blocked")
        other.send("tensorrt_llm", {"input_ids": [97, SAY], "max_tokens": 9}, "1")
        server.wait_for_metrics(requests_waiting=1)
        for request_id in ("unknown", "1"):
            stream.send("tensorrt_llm", STOP, request_id, Streaming=True)
            assert stream.next() == triton.Response(request_id, {}, is_final=True)
        server.post("/test/resume")
        stopped = stream.next().outputs
        assert stopped["finish_reason"] == ["cancelled"]
        assert stopped["sequence_length"][0] <= 3
        assert other.next().outputs["finish_reason"] == ["stop"]


def test_stop_over_http(triton_server):
    path = "/v2/models/tensorrt_llm/generate"
    body = LONG | {"input_ids": [SLOW], "max_tokens": 8000, "streaming": True, "id": "over http"}
    with triton_server.send(path + "_stream", body) as sock:
        assert sock.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert triton_server.post(path, STOP | {"id": body["id"]}).status == 200
        assert read_reply(sock).body.count(b'"finish_reason":"cancelled"') == 3


@pytest.mark.parametrize("when", ["queued", "streaming", "waiting"])
@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_a_client_that_leaves_is_cancelled(start_scripted, transport, when):
    server = start_scripted(max_batch_size=1, grpc_port=0)
    values = LONG | {"streaming": when == "streaming"}

    @contextmanager
    def client():
        with ExitStack() as calls:
            if transport == "http":
                route = "generate_stream" if when == "streaming" else "generate"
                calls.enter_context(server.send(f"/v2/models/tensorrt_llm/{route}", values))
            elif when == "streaming":
                calls.enter_context(Stream(server)).send("tensorrt_llm", values)
            else:
                inputs = triton.inputs_for(grpcclient, server, "tensorrt_llm", values)
                call = grpc_channel(server).async_infer(
                    "tensorrt_llm", inputs, lambda result, error: None
                )
                calls.callback(call.cancel)
            yield

    with leaving_client(server, when, LONG["n"], client):
        assert server.metrics()["requests_cancelled_total"] == 0


def test_the_key_holds_on_both_transports(start_scripted):
    server = start_scripted(api_key="secret", grpc_port=0)
    assert server.get("/v2/health/ready", {"Authorization": ""}).status == 200
    assert server.get("/v2/models/ensemble", {"Authorization": ""}).status == 401
    assert grpc_channel(server).is_server_ready()
    assert raw_call(server, "/grpc.health.v1.Health/Check") == b"\x08\x01"
    for method in ("ServerMetadata", "ModelConfig", "ModelInfer", "ModelStreamInfer"):
        path = f"/inference.GRPCInferenceService/{method}"
        assert code_of(lambda path=path: raw_call(server, path)) == "UNAUTHENTICATED"
    with pytest.raises(RefusedError, match="the API key is wrong"):
        triton.grpc_unary(server, "ensemble", HELLO, headers={"authorization": "Bearer secre"})
    key = {"authorization": "Bearer secret"}
    assert triton.grpc_unary(server, "ensemble", HELLO, headers=key)["text_output"] == ["hello"]
    counted = 'replies_total{route="/inference.GRPCInferenceService/ModelInfer",status="%d"}'
    assert (server.metrics()[counted % 200], server.metrics()[counted % 401]) == (1, 2)


def test_limits_hold_on_grpc(start_scripted):
    limits = {"max_body_bytes": 10_000, "max_batch_size": 1, "max_queue_size": 1}
    server = start_scripted(grpc_port=0, **limits)

    def status(values, **options):
        with pytest.raises(RefusedError) as refusal:
            triton.grpc_unary(server, "ensemble", values, **options)
        return refusal.value.status.removeprefix("StatusCode.")

    large = HELLO | {"embedding_bias": np.zeros((1, 5000), np.float32)}
    assert status(large) == status(large, compression_algorithm="gzip") == "RESOURCE_EXHAUSTED"
    server.post("/test/pause")
    with Stream(server) as stream:
        stream.send("ensemble", HELLO)
        server.post("/test/wait_until_blocked")
        stream.send("ensemble", HELLO)
        server.wait_for_metrics(requests_waiting=1)
        assert status(HELLO) == "RESOURCE_EXHAUSTED"
        server.post("/test/resume")
        assert triton.joined(stream.until_final(2)[""], "text_output") == "hellohello"


@pytest.mark.parametrize("transport", [triton.http_binary, triton.grpc_unary])
def test_a_draft_is_no_longer_than_the_context(triton_server, transport):
    fitting = HELLO | {"draft_input_ids": [97] * 8192}
    assert transport(triton_server, "ensemble", fitting)["text_output"] == ["hello"]
    with pytest.raises(RefusedError, match=r"draft_input_ids: .* 8192 tokens"):
        transport(triton_server, "ensemble", HELLO | {"draft_input_ids": [97] * 8193})


def test_large_grpc_requests_share_a_bound_that_small_ones_pass(start_scripted):
    server = start_scripted(grpc_port=0, max_total_body_bytes=100_000)
    large = HELLO | {"stop_words": ["x" * 1024] * 64}
    server.post("/test/pause")
    with Stream(server) as stream:
        for name, values in {"held": large, "refused": large, "small": HELLO}.items():
            stream.send("ensemble", values, name)
        assert "too many large requests" in stream.until_final()["refused"][0].error
        server.post("/test/resume")
        assert set(stream.until_final(2)) == {"held", "small"}
    assert triton.grpc_unary(server, "ensemble", large)["text_output"] == ["hello"]


def test_large_requests_count_against_the_other_transport(start_scripted):
    server = start_scripted(grpc_port=0, max_total_body_bytes=100_000)
    path, large = "/v2/models/ensemble/generate", HELLO | {"stop_words": ["x" * 1024] * 64}

    server.post("/test/pause")
    with server.send(path, large) as holder:
        wait_for(lambda: in_engine(server) == 1)
        with pytest.raises(RefusedError, match="too many large requests"):
            triton.grpc_unary(server, "ensemble", large)
        server.post("/test/resume")
        assert read_reply(holder).json()["text_output"] == "hello"
    wait_for(lambda: server.post(path, large).status == 200)

    server = start_scripted(grpc_port=0, max_total_body_bytes=100_000)
    server.post("/test/pause")
    with Stream(server) as stream:
        stream.send("ensemble", large, "held")
        wait_for(lambda: in_engine(server) == 1)
        refused = server.post(path, large)
        assert refused.status == 503 and b"too many large requests" in refused.body
        server.post("/test/resume")
        assert triton.joined(stream.until_final()["held"], "text_output") == "hello"
    wait_for(lambda: server.post(path, large).status == 200)


def test_a_packed_body_counts_at_its_unpacked_size(start_scripted):
    server = start_scripted(max_total_body_bytes=1_000_000)
    path, packed = "/v2/models/ensemble/generate", {"Content-Encoding": "gzip"}
    body = gzip.compress(json.dumps(HELLO).encode().ljust(600_000))
    server.post("/test/pause")
    request = server.post_head(path, len(body), packed) + body
    with server.connect(request) as first, server.connect(request) as second:
        [refused], _, _ = select.select([first, second], [], [], TIMEOUT)
        assert read_reply(refused).status == 503
        server.post("/test/resume")
        held = second if refused is first else first
        assert read_reply(held).json()["text_output"] == "hello"


def test_a_stream_that_is_never_read_is_ended(start_scripted):
    server = start_scripted(grpc_port=0, client_timeout=1)
    values = {"input_ids": [97] * 4000, "max_tokens": 1, "return_context_logits": True}
    with Stream(server) as stream:
        for _ in range(12):  # 48 MB, which no buffer on the way holds.
            stream.send("tensorrt_llm", values)
        wait_for(lambda: was_dropped(server))
    assert triton.grpc_unary(server, "ensemble", HELLO)["text_output"] == ["hello"]


def test_a_stream_is_not_read_while_large_responses_wait(start_scripted):
    server = start_scripted(grpc_port=0, client_timeout=3)
    values = {"QUERY": "a" * 500_000, "REQUEST_OUTPUT_LEN": 1}
    counted = 'replies_total{route="/inference.GRPCInferenceService/ModelStreamInfer",status="%d"}'
    with Stream(server) as stream:
        for _ in range(60):  # Each response is 2 MB.
            stream.send("preprocessing", values)
        wait_for(lambda: counted % 499 in server.metrics())
    assert server.metrics()[counted % 200] < 30


def in_engine(server):
    metrics = server.metrics()
    return metrics["requests_waiting"] + metrics["requests_running"]


def was_dropped(server):
    return any('Infer",status="499"' in name for name in server.metrics())


def test_a_stream_that_asks_for_logits_and_never_reads_stays_within_the_limit(start_scripted):
    server = start_scripted(grpc_port=0, client_timeout=3)
    before = server.resident_megabytes()
    values = {"input_ids": [97], "max_tokens": 4000, "return_generation_logits": True}
    with Stream(server) as stream:
        for _ in range(300):  # Each asks for 4 MB.
            stream.send("tensorrt_llm", values)
        wait_for(lambda: was_dropped(server))
    assert server.resident_megabytes("VmHWM") - before < 256


def test_logits_wait_on_one_stream_and_are_refused_over_many_connections(start_scripted):
    server = start_scripted(grpc_port=0, max_total_body_bytes=5_000_000)
    values = {"input_ids": [97] * 1000, "max_tokens": 1, "return_context_logits": True}
    with Stream(server) as stream:
        for _ in range(10):
            stream.send("tensorrt_llm", values)
        assert all(stream.next().is_final for _ in range(10))

    server.post("/test/pause")
    path, body = "/v2/models/tensorrt_llm/generate", values
    with server.send(path, body), server.send(path, body):
        wait_for(lambda: in_engine(server) == 2)
        refused = server.post(path, body)
        server.post("/test/resume")
    assert refused.status == 503 and b"too many logits" in refused.body
    wait_for(lambda: server.post(path, body).status == 200)


def test_outputs_that_wait_behind_an_unread_stream_are_counted(start_scripted):
    # Each response is under 1 MB, and few end at once. So those that are sent stay within the
    # bound, and only the outputs that wait behind them can pass it.
    limits = {"client_timeout": 3600, "max_total_body_bytes": 30_000_000, "max_batch_size": 2}
    server = start_scripted(grpc_port=0, **limits)
    with Stream(server) as stream:
        server.post("/test/pause")
        for _ in range(250):
            stream.send("tensorrt_llm", {"input_ids": [98], "max_tokens": 4000, "logprobs": 26})
        wait_for(lambda: in_engine(server) == 250)
        server.post("/test/resume")
        wait_for(lambda: was_dropped(server), TIMEOUT / 2)  # Before the client's own deadline.


def test_calls_count_as_connections_and_a_silent_one_is_ended(start_scripted):
    server = start_scripted(grpc_port=0, max_connections=2, client_timeout=2)
    with Stream(server) as first, Stream(server) as second:
        for stream in (first, second):
            stream.send("preprocessing", {"QUERY": "a", "REQUEST_OUTPUT_LEN": 1})
            assert stream.next().is_final
        with pytest.raises(RefusedError, match="too many calls"):
            triton.grpc_unary(server, "preprocessing", {})
    never = queue.SimpleQueue()
    with grpc.insecure_channel(server.grpc_address) as channel:
        infer = channel.stream_unary("/inference.GRPCInferenceService/ModelInfer")
        wait_for(lambda: code_of(lambda: infer(iter(never.get, None), TIMEOUT)) == "CANCELLED")
    never.put(None)


@pytest.mark.parametrize("signals", [1, 2])
def test_a_drain_finishes_grpc_requests_and_a_second_signal_ends_them(start_scripted, signals):
    server = start_scripted(grpc_port=0, drain_timeout=600)
    length = 200 if signals == 1 else 8000
    with Stream(server) as busy, Stream(server) as idle:
        idle.send("ensemble", HELLO)
        idle.until_final()
        busy.send("ensemble", {"text_input": "<slow>", "max_tokens": length, "stream": True})
        first = busy.next()
        server.process.send_signal(signal.SIGTERM)
        assert code_of(idle.next) == "UNAVAILABLE"
        if signals == 1:
            assert len(triton.joined([first, *busy.until_final()[""]], "text_output")) == length
        else:
            assert not grpc_channel(server).is_server_ready()
            server.process.send_signal(signal.SIGTERM)
            assert code_of(busy.until_final) == "UNAVAILABLE"
        assert server.process.wait(TIMEOUT) == 0


def test_a_grpc_port_in_use_is_an_error_before_the_model_loads(triton_server, bin_dir):
    host, port = triton_server.grpc_address.split(":")
    assert host == "127.0.0.1"
    command = [bin_dir / "tokendraw", "serve", "./absent", "--port=0", f"--grpc-port={port}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1 port {port} for gRPC" in result.stderr
