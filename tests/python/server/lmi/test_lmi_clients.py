"""huggingface_hub's client under --tgi-compat, and LMI on a real model."""

import json

import pytest
from conftest import launch_scripted
from huggingface_hub import InferenceClient
from huggingface_hub.errors import GenerationError, ValidationError
from lmi_client import PATH, invoke, stream
from serving import EOS, REAL_MODEL

PROMPT = "The capital of France is"


def generator(server):
    # With a key of its own, the client does not look for the user's Hugging Face token.
    return InferenceClient(server.url + PATH, api_key="unused").text_generation


@pytest.fixture(scope="module")
def tgi(bin_dir, tmp_path_factory):
    with launch_scripted(bin_dir, tmp_path_factory, tgi_compat=1) as server:
        yield server


def test_the_shapes_on_the_wire(tgi):
    [reply] = invoke(tgi, "a<say>")
    tokens = reply["details"]["tokens"]
    assert [token.keys() for token in tokens] == [{"id", "text", "logprob", "special"}] * 2
    assert invoke(tgi, "a<say>", details=False) == [{"generated_text": "a"}]
    streamed = tgi.post(PATH, {"inputs": "a<say>", "stream": True})
    assert streamed.headers.get_content_type() == "text/event-stream"


def test_text_and_details(tgi):
    generate = generator(tgi)
    assert generate("one; two<say>", stop=[";"], watermark=False, typical_p=1.0) == "one"
    output = generate("hi<say>", details=True, decoder_input_details=True, top_n_tokens=2, seed=4)
    details = output.details
    assert (output.generated_text, details.finish_reason, details.seed) == ("hi", "eos_token", 4)
    assert [token.text for token in details.prefill] == ["<s>", "h", "i", "<say>"]
    assert [(token.id, token.special) for token in details.tokens[1:]] == [
        (105, False),
        (EOS, True),
    ]
    assert [len(rivals) for rivals in details.top_tokens] == [2, 2, 2]
    best = generate("abc", details=True, do_sample=True, best_of=3)
    assert [each.generated_tokens for each in best.details.best_of_sequences] == [30, 30]
    assert generate("abc<say>", grammar={"type": "regex", "value": "z{4}"}) == "zzzz"


def test_streams(tgi):
    generate = generator(tgi)
    assert "".join(generate("é €\n<say>", stream=True)) == "é €\n"
    *earlier, last = generate("hi<say>", stream=True, details=True)
    assert [(each.token.text, each.generated_text) for each in earlier] == [
        ("h", None),
        ("i", None),
    ]
    assert (last.generated_text, last.details.generated_tokens) == ("hi", 3)


def test_errors_become_the_clients_own(tgi):
    generate = generator(tgi)
    with pytest.raises(ValidationError, match="top_p"):
        generate("abc", top_p=2)
    with pytest.raises(GenerationError, match="NaN"):
        generate("<nan>")


def test_a_real_model_over_plain_http(real_server):
    [choice] = real_server.complete(PROMPT, temperature=0, max_tokens=8)["choices"]
    assert "Paris" in choice["text"]
    assert invoke(real_server, PROMPT, max_new_tokens=8) == {"generated_text": choice["text"]}
    lines = stream(real_server, PROMPT, max_new_tokens=8)
    assert [line["token"]["id"] for line in lines] == choice["token_ids"]
    assert "".join(line["token"]["text"] for line in lines) == choice["text"]


def test_a_real_model_with_a_flag_and_a_yaml_key(start_server, tmp_path):
    config = tmp_path / "server.yaml"
    config.write_text("tgi_compat: true\nmax_seq_len: 256\n")
    server = start_server(REAL_MODEL, "--config", config, "--lmi-defaults", "trtllm")
    generate = generator(server)
    assert "Paris" in "".join(generate(PROMPT, max_new_tokens=4, stream=True))
    schema = {"enum": [{"city": "Paris"}]}
    output = generate(
        PROMPT, do_sample=True, details=True, grammar={"type": "json", "value": schema}
    )
    assert json.loads(output.generated_text) == {"city": "Paris"}
    assert output.details.strategy == "top_k_top_p"
