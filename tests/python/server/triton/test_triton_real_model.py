"""Triton's clients on a real model, against transformers and against the other protocols."""

import lmi_client as lmi
import pytest
import torch
import triton_clients as triton
from conftest import launch_serve
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPT = "Hello world. Goodbye."


@pytest.fixture(scope="module")
def server(bin_dir, tmp_path_factory):
    with launch_serve(bin_dir, tmp_path_factory, MODEL, "--grpc-port", "0") as running:
        yield running


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def oracle():
    torch.set_num_threads(1)
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@pytest.mark.parametrize(("mode", "spelled"), [(0, False), (1, True), (2, "never")])
def test_each_early_stopping_mode_gives_transformers_beams(
    server, oracle, tokenizer, mode, spelled
):
    prompt = tokenizer(PROMPT, return_tensors="pt")
    eos = tokenizer.eos_token_id
    expected = oracle.generate(
        **prompt,
        num_beams=4,
        num_return_sequences=4,
        max_new_tokens=60,
        length_penalty=1.0,
        early_stopping=spelled,
        pad_token_id=eos,
    ).tolist()
    beams = [[token for token in beam if token != eos] for beam in expected]
    shared = {"beam_width": 4, "early_stopping": mode}

    inputs = {"input_ids": prompt.input_ids[0].tolist(), "request_output_len": 60, "len_penalty": 1}
    outputs = triton.http_infer(server, "tensorrt_llm", inputs | shared)
    assert [beam[beam != -1].tolist() for beam in outputs["output_ids"][0]] == beams
    inputs = {"text_input": PROMPT, "max_tokens": 60, "length_penalty": 1} | shared
    texts = [tokenizer.decode(beam) for beam in beams]
    assert triton.grpc_unary(server, "ensemble", inputs)["text_output"] == texts
    assert triton.grpc_stream(server, "tensorrt_llm_bls", inputs)["text_output"] == texts


def test_a_seeded_request_gives_the_same_tokens_through_every_protocol(server, program):
    params = {"temperature": 0.7, "top_p": 0.9, "seed": 11, "max_tokens": 10, "min_tokens": 10}
    flags = [f"--{name}={value}" for name, value in params.items()]
    [expected] = program.json("generate", MODEL, PROMPT, "--threads=1", *flags)["outputs"]
    assert len(expected["token_ids"]) == 10

    [choice] = server.complete(PROMPT, detokenize=False, **params)["choices"]
    assert choice["token_ids"] == expected["token_ids"]
    assert lmi.token_ids(server, PROMPT, **params) == expected["token_ids"]
    lines = lmi.stream(server, PROMPT, **params)
    assert [line["token"]["id"] for line in lines] == expected["token_ids"]
    inputs = {"text_input": PROMPT, "exclude_input_in_output": True} | params
    for send in (triton.http_binary, triton.generate, triton.grpc_unary):
        outputs = send(server, "ensemble", inputs | {"detokenize": False})
        assert outputs["output_ids"] == expected["token_ids"]
    for send in (triton.generate_stream, triton.grpc_stream):
        outputs = send(server, "tensorrt_llm_bls", inputs | {"stream": True})
        assert "".join(outputs["text_output"]) == expected["text"]
