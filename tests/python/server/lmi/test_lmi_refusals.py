"""LMI's error shapes and codes."""

import socket

import pytest
from lmi_client import PATH, invoke, lines_of, stream
from serving import read_reply


def error_of(reply):
    body = reply.json()
    assert (reply.status, body["code"], body.keys()) == (424, 424, {"error", "code"})
    return body["error"]


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("parameters", "start"),
    [
        (
            {"max_new_token": 5},
            "max_new_token: is not a known field; did you mean max_new_tokens?",
        ),
        ({"max_new_tokens": -1}, "max_new_tokens:"),
        ({"max_new_tokens": "5"}, "max_new_tokens:"),
        ({"max_tokens": 4, "max_new_tokens": 5}, "max_new_tokens: differs"),
        ({"min_length": 31}, "min_length:"),
        ({"do_sample": 1}, "do_sample:"),
        ({"do_sample": False, "temperature": -1}, "temperature:"),
        ({"top_k": -2}, "top_k:"),
        ({"top_n_tokens": 101}, "top_n_tokens:"),
        ({"num_beams": 0}, "num_beams:"),
        ({"num_beams": 300}, "num_beams:"),
        ({"num_beams": 5000}, "num_beams:"),
        ({"num_beams": 2, "best_of": 3}, "num_beams:"),
        ({"n": 2}, "n:"),
        ({"stop_sequences": ["x"] * 65}, "stop_sequences:"),
        ({"stop": True}, "stop:"),
        ({"logit_bias": {"262": 1}}, "logit_bias:"),
        ({"typical_p": 0}, "typical_p: must be in (0, 1]"),
        ({"penalty_alpha": 0.6}, "penalty_alpha: is not supported"),
        ({"decoding_strategy": "contrastive"}, "decoding_strategy:"),
        ({"output_formatter": "xml"}, "output_formatter:"),
        ({"grammar": {"type": "regex", "value": "("}}, "grammar"),
        ({"grammar": {"type": "json"}}, "grammar.value:"),
        ([], "parameters:"),
    ],
)
def test_a_bad_parameter_is_named_as_it_was_sent(scripted, parameters, start, streams):
    body = {"inputs": "abc", "parameters": parameters, "stream": streams}
    assert error_of(scripted.post(PATH, body)).startswith(start)


@pytest.mark.parametrize(
    ("body", "start"),
    [
        (b'{"inputs": ', "body:"),
        ([], "body:"),
        ({}, "inputs: is required"),
        ({"inputs": ""}, "inputs:"),
        ({"inputs": []}, "inputs:"),
        ({"inputs": 5}, "inputs:"),
        ({"inputs": ["a"] * 129}, "inputs:"),
        ({"inputs": "a" * 9000}, "inputs:"),
        ({"inputs": ["a"], "stream": True}, "inputs:"),
        ({"inputs": "a", "stream": "yes"}, "stream:"),
        ({"inputs": "a", "paramters": {}}, 'body: "paramters"'),
        ({"inputs": "a", "adapters": "french"}, "adapters:"),
        ({"messages": []}, "messages:"),
    ],
)
def test_a_bad_payload_is_424(scripted, body, start):
    assert error_of(scripted.post(PATH, body)).startswith(start)


def test_the_documented_defaults_can_be_spelled_out(scripted):
    defaults = {"do_sample": False, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
    defaults |= {"n": 1, "best_of": 1, "num_beams": 1, "length_penalty": 1.0, "typical_p": 1.0}
    defaults |= {"early_stopping": False, "stop": False, "stop_sequences": None, "min_length": 1}
    defaults |= {"logprobs": None, "spaces_between_special_tokens": True, "details": False}
    assert invoke(scripted, "abc", **defaults) == invoke(scripted, "abc")


def test_polling_is_refused(scripted):
    reply = scripted.post(PATH, {"inputs": "a"}, {"x-synchronous": "false"})
    assert error_of(reply).startswith("x-synchronous:")


@pytest.mark.parametrize("body", [{"inputs": "a"}, {"prompt": "a", "max_tokens": 1}])
@pytest.mark.parametrize("path", [PATH, "/predictions/model", "/models/model/invoke"])
def test_the_base_model_does_not_answer_for_an_adapter(scripted, path, body):
    header = "X-Amzn-SageMaker-Adapter-Identifier"
    assert error_of(scripted.post(path, body, {header.lower(): "fr"})).startswith(f"{header}: LoRA")
    assert error_of(scripted.post(f"{path}?adapter=fr", body)).startswith("adapter: LoRA")
    assert scripted.post(path, body, {header: ""}).status == 200


@pytest.mark.parametrize("tgi_compat", [0, 1])
def test_a_stream_that_fails_ends_as_djls_schema_says(start_scripted, tgi_compat):
    server = start_scripted(tgi_compat=tgi_compat)
    server.post("/test/pause")
    with server.send(PATH, {"inputs": "<nan>", "stream": True}) as sock:
        assert sock.recv(15, socket.MSG_PEEK).startswith(b"HTTP/1.1 200")
        server.post("/test/resume")
        last = lines_of(read_reply(sock))[-1]
    logprob, special = ("logprob", "special") if tgi_compat else ("log_prob", "special_token")
    assert last["token"] == {"id": -1, "text": "", logprob: -1, special: True}
    assert last["details"] == {"finish_reason": "error", "generated_tokens": None, "inputs": None}
    assert (last["generated_text"], last["code"]) == ("", 424) and "NaN" in last["error"]


def test_a_failed_generation(scripted):
    assert "NaN" in error_of(scripted.post(PATH, {"inputs": "<nan>"}))
    reply = scripted.post(PATH, {"inputs": "<nan>", "stream": True})
    # The failure may come before the stream's head has gone out.
    assert b"NaN" in reply.body.splitlines()[-1] and b'"code":424' in reply.body.splitlines()[-1]
    assert stream(scripted, "a<say>")[-1]["generated_text"] == "a"


@pytest.mark.parametrize(
    ("method", "path", "status", "kind"),
    [
        ("POST", "/predictions/other", 404, "ModelNotFoundException"),
        ("POST", f"{PATH}?model_name=other", 404, "ModelNotFoundException"),
        ("POST", "/predictions", 404, "ResourceNotFoundException"),
        ("GET", PATH, 405, "MethodNotAllowedException"),
    ],
)
def test_the_front_end_has_its_own_shape(scripted, method, path, status, kind):
    reply = scripted.request(method, path, {"inputs": "a"})
    body = reply.json()
    assert body.pop("message")
    assert (reply.status, body) == (status, {"code": status, "type": kind})


def test_only_ping_is_open_without_the_key(start_scripted):
    server = start_scripted(api_key="sesame")
    wrong = {"Authorization": "Bearer guess"}
    assert server.get("/ping", wrong).json() == {"model": {"status": "Healthy"}}
    for path in (PATH, "/predictions/model", "/models/model/invoke"):
        assert server.post(path, {"inputs": "a"}, wrong).json()["code"] == 401
        assert server.post(path, {"inputs": "a"}).status == 200


def test_overload_is_503(start_scripted):
    server = start_scripted(max_batch_size=1, max_queue_size=1)
    server.post("/test/pause")
    with server.send(PATH, {"inputs": "a"}):
        server.post("/test/wait_until_blocked")
        with server.send(PATH, {"inputs": "b"}):
            server.wait_for_metrics(requests_waiting=1)
            reply = server.post(PATH, {"inputs": "c"})
    server.post("/test/resume")
    assert (reply.status, reply.json()["code"], reply.headers["Retry-After"]) == (503, 503, "1")
