"""Each mistake is the client's error, and names the tensor as the client did."""

import gzip
import json
import zlib

import numpy as np
import pytest
import triton_clients as triton
from triton_clients import TRANSPORTS, RefusedError

PLAIN = {"text_input": "a", "max_tokens": 2}
UNEVEN = PLAIN | {"text_input": ["a" * 1000] + ["a"] * 127}
INFER = "/v2/models/ensemble/infer"


def one(value, dtype):
    return np.array([[value]], dtype=dtype)


MISTAKES = {
    "early_stopping": [one(1.5, np.float32), 3, one("soon", object)],
    "max_tokens": [10**6, one(1.5, np.float64), one("2", object)],
    "runtime_top_k": [-1],
    "runtime_top_p": [1.5],
    "temperature": [one(True, bool)],
    "end_id": [one(2**32 - 1, np.uint32), 10**6],
    "stream": [one(2, np.int32)],
    "beam_width": [0, 5000],
    "request_output_len": [3],
    "stop_words_list": [[1, 2, 2, 1], [1, 2, 3, -1], [1, 2, -1, 2], [1, 10**6, 2, -1]],
    "embedding_bias": [[1.0]],
    "embedding_bias_weights": [[1.0]],
    "guided_decoding_guide_type": ["yaml"],
    "draft_acceptance_threshold": [0.5],
    "draft_input_ids": [[10**6]],
    "lora_task_id": [one(0, np.uint64)],
    "image_url_input": [one("x", object)],
    "prompt_vocab_size": [one(8, np.int32)],
    "decoder_text_input": [one("x", object)],
    "context_phase_params": [one(0, np.uint8)],
    "temprature": [one(1, np.float32)],
}


@pytest.mark.parametrize("send", TRANSPORTS)
@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes(triton_server, send, name):
    for value in MISTAKES[name]:
        with pytest.raises(RefusedError, match=f"^{name}: ") as refusal:
            send(triton_server, "ensemble", PLAIN | {name: value})
        assert refusal.value.status in (400, "StatusCode.INVALID_ARGUMENT", None)


@pytest.mark.parametrize("send", TRANSPORTS)
def test_what_is_missing_or_wrong_is_named(triton_server, send):
    with pytest.raises(RefusedError, match="max_tokens: is required"):
        send(triton_server, "ensemble", {"text_input": "a"})
    with pytest.raises(RefusedError, match="input_ids: is required"):
        send(triton_server, "tensorrt_llm", {"request_output_len": 1})
    with pytest.raises(RefusedError, match="input_ids: token id 999"):
        send(triton_server, "tensorrt_llm", {"input_ids": [999], "request_output_len": 1})
    with pytest.raises(RefusedError, match="guided_decoding_guide: "):
        guide = {"guided_decoding_guide_type": "regex", "guided_decoding_guide": "("}
        send(triton_server, "ensemble", PLAIN | guide)
    with pytest.raises(RefusedError, match="top_k: has 3 rows in a batch of 1"):
        send(triton_server, "ensemble", PLAIN | {"top_k": np.ones((3, 1), np.int32)})


@pytest.mark.parametrize("send", [triton.http_binary, triton.generate, triton.grpc_unary])
def test_unary_routes_do_not_stream(triton_server, send):
    with pytest.raises(RefusedError, match="stream: needs generate_stream"):
        send(triton_server, "ensemble", PLAIN | {"stream": True})


def test_other_types_pass_where_no_value_changes(triton_server):
    inputs = {"max_tokens": one(2, np.uint32), "temperature": one(2, np.int64)}
    inputs |= {"random_seed": one(-1, np.int64), "top_p": one(0.7, np.float32)}
    triton.http_binary(triton_server, "ensemble", PLAIN | inputs)
    expected = {"max_tokens": 2, "temperature": 2, "seed": 2**64 - 1, "top_p": 0.7}
    assert expected.items() <= triton_server.get("/test/last_params").json().items()


@pytest.mark.parametrize(
    ("datatype", "shape", "promised", "data"),
    [
        ("INT32", [1, 1], 1, b"\1"),
        ("INT32", [1, 1], 4, b"\1"),
        ("INT32", [1, 1], -4, b"\1\0\0\0"),
        ("INT32", [1], 4, b"\1\0\0\0"),
        ("INT32", [-1, -1], 4, b"\1\0\0\0"),
        ("INT32", [2**32, 2**32], 0, b""),
        ("INT33", [1, 1], 4, b"\1\0\0\0"),
        ("BOOL", [1, 1], 1, b"\2"),
        ("BYTES", [1, 1], 5, b"\xff\xff\xff\xffa"),
    ],
)
def test_sizes_are_checked_against_shapes(triton_server, datatype, shape, promised, data):
    tensor = {"name": "early_stopping", "datatype": datatype, "shape": shape}
    head = json.dumps(
        {"inputs": [tensor | {"parameters": {"binary_data_size": promised}}]}
    ).encode()
    reply = triton_server.post(INFER, head + data, {"Inference-Header-Content-Length": len(head)})
    assert reply.status == 400
    assert reply.json()["error"].startswith("early_stopping: ")


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("nothing/generate", PLAIN, 404, "unknown model 'nothing'"),
        ("ensemble/versions/2/generate", PLAIN, 404, "only version 1"),
        ("disaggregated_serving_bls/generate", PLAIN, 404, "disaggregated serving"),
        ("ensemble/generate", PLAIN | {"request_type": "context_only"}, 400, "request_type: "),
        ("ensemble/generate", {"parameters": {"topk": 1}}, 400, "did you mean top_k?"),
        ("ensemble/generate", PLAIN | {"max_tokens": True}, 400, "max_tokens: must be INT32"),
        ("ensemble/generate", UNEVEN | {"return_context_logits": True}, 400, "padded to its"),
        ("ensemble/generate", UNEVEN | {"prompt_logprobs": 100}, 400, "padded to its"),
        ("ensemble/generate", [], 400, "body: "),
        ("ensemble/generate", PLAIN | {"text_input": ["a"] * 129}, 400, "1 to 128 rows"),
        ("ensemble/infer", {"parameters": {"top_k": 1}}, 400, "top_k: is an input tensor"),
        ("ensemble/infer", {"outputs": [{"name": "text"}]}, 400, "is not an output"),
        ("ensemble/config", {}, 405, ""),
        ("tensorrt_llm/generate", {"stop": True}, 400, "stop: needs the id"),
    ],
)
def test_errors_have_tritons_shape(triton_server, path, body, status, words):
    reply = triton_server.post(f"/v2/models/{path}", body)
    assert (reply.status, list(reply.json())) == (status, ["error"])
    assert words in reply.json()["error"]


def test_compressed_bodies_are_bounded_and_whole(start_scripted):
    server = start_scripted(max_body_bytes=10_000)

    def status(body, encoding):
        path = "/v2/models/ensemble/generate"
        return server.post(path, body, {"Content-Encoding": encoding}).status

    body = json.dumps(PLAIN).encode()
    assert status(gzip.compress(body.ljust(10_000)), "gzip") == 200
    assert status(gzip.compress(body.ljust(10_001)), "gzip") == 413
    assert status(gzip.compress(body[:5]) + gzip.compress(body[5:]), "gzip") == 200
    assert status(gzip.compress(body)[:-1], "gzip") == 400
    assert status(zlib.compress(body), "deflate") == 200
    assert status(body, "br") == 415


@pytest.mark.parametrize("send", [send for send in TRANSPORTS if "generate" not in send.__name__])
def test_a_tensor_that_is_declared_as_floats_is_no_integer(triton_server, send):
    with pytest.raises(RefusedError, match=r"^early_stopping: "):
        send(triton_server, "ensemble", PLAIN | {"early_stopping": one(1, np.float32)})
