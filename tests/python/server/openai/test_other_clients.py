"""What clients that were written for other servers send, and expect back."""

import openai
import pytest
from serving import BOS, EOS, SAY

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
GENERATE = "/v2/models/ensemble/generate"
MESSAGES = [{"role": "user", "content": "hi"}]
SCHEMA = {"enum": [1]}
GRAMMAR = 'root ::= "a"'
TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "a"}}
CONTEXT = 8192


def guide(**one):
    return {"guided_decoding": one}


def applied(server, path, body):
    reply = server.post(path, body)
    assert reply.status == 200, reply.body
    return server.get("/test/last_params").json()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        # vLLM
        ({"structured_outputs": {"json": SCHEMA}}, guide(json=SCHEMA)),
        (
            {"structured_outputs": {"json": None, "regex": "a", "disable_any_whitespace": False}},
            guide(regex="a"),
        ),
        ({"guided_json": SCHEMA, "guided_decoding_backend": "xgrammar"}, guide(json=SCHEMA)),
        ({"guided_regex": "a"}, guide(regex="a")),
        ({"guided_choice": ["a"]}, guide(choice=["a"])),
        ({"guided_grammar": GRAMMAR}, guide(grammar=GRAMMAR)),
        ({"structural_tag": TAG}, guide(structural_tag=TAG)),
        ({"bad_words": ["x"], "request_id": "a"}, {"bad": ["x"]}),
        # llama.cpp
        ({"repeat_penalty": 1.1}, {"repetition_penalty": 1.1}),
        ({"n_predict": 1}, {"max_tokens": 1}),
        ({"n_cmpl": 2}, {"n": 2}),
        ({"max_tokens": -1, "n_predict": -1, "max_completion_tokens": -1}, {}),
        ({"json_schema": SCHEMA, "grammar": ""}, guide(json=SCHEMA)),
        ({"grammar": GRAMMAR}, guide(grammar=GRAMMAR)),
        ({"response_format": {"type": "json_object", "schema": SCHEMA}}, guide(json=SCHEMA)),
        ({"logit_bias": [[5, 1], [6, 2], [5, 0.5]]}, {"logit_bias": {"5": 1.5, "6": 2}}),
        ({"mirostat": 0, "mirostat_tau": 5, "cache_prompt": True, "n_probs": 0, "lora": []}, {}),
        ({"thinking_token_budget": -1, "reasoning_budget_tokens": -1}, {}),
        # lm-eval
        ({"max_tokens": 256, "max_new_tokens": 4, "num_beams": 1}, {"max_tokens": 4}),
        ({"max_new_tokens": 1024, "max_tokens": 256}, {"max_tokens": 256}),
        # TensorRT-LLM
        ({"bad_token_ids": [5, 6]}, {"bad_token_ids": [[5], [6]]}),
        # Any
        ({"top_k": 40.0, "stop_token_ids": [5.0]}, {"top_k": 40, "stop_token_ids": [5]}),
        ({"top_k": -1.0, "max_tokens": 1e1}, {"top_k": 0, "max_tokens": 10}),
        ({"unheard_of": None, "guided_json": None}, {}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_their_spelling_reaches_the_engine_as_ours(scripted, theirs, ours):
    for path, body in [
        (COMPLETIONS, {"prompt": "hi<say>", "messages": None}),
        (CHAT, {"messages": MESSAGES, "prompt": None}),
        ("/invocations", {"messages": MESSAGES}),
    ]:
        body |= {"seed": 1}
        assert applied(scripted, path, body | theirs) == applied(scripted, path, body | ours)


def test_whole_floats_and_unknown_nulls_pass_in_the_other_protocols(scripted):
    fields = {"top_k": 4.0, "seed": 7.0, "max_tokens": 2.0, "unheard_of": None}
    tensors = [
        {"name": "text_input", "datatype": "BYTES", "shape": [1, 1], "data": ["a"]},
        {"name": "max_tokens", "datatype": "INT32", "shape": [1, 1], "data": [2.0]},
    ]
    for path, body in [
        (GENERATE, {"text_input": "a", **fields}),
        ("/invocations", {"inputs": "a", "parameters": fields, "messages": None}),
    ]:
        assert applied(scripted, path, body).items() >= {("top_k", 4), ("seed", 7)}
    assert applied(scripted, "/v2/models/ensemble/infer", {"inputs": tensors})["max_tokens"] == 2
    assert scripted.post(GENERATE, {"text_input": "a", "max_tokens": 2.5}).status == 400


@pytest.mark.parametrize("temperature", [0, 1e-6, 1, 1e6])
def test_a_bias_of_false_bans_a_token(scripted, temperature):
    fields = {"max_tokens": 20, "temperature": temperature, "logit_bias": [[0, False]]}
    assert scripted.complete("<two>", **fields)["choices"][0]["token_ids"] == [1] * 20


def test_n_probs_lists_the_likeliest_tokens(scripted):
    [choice] = scripted.complete("<two>", max_tokens=1, n_probs=2)["choices"]
    assert len(choice["logprobs"]["top_logprobs"][0]) == 2


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"repeat_penalty": 0}, "repeat_penalty", "got 0"),
        ({"repeat_penalty": 2, "repetition_penalty": 3}, "repetition_penalty", "differs"),
        ({"guided_json": 5}, "guided_json", "an object"),
        ({"guided_regex": "("}, "guided_regex", ""),
        ({"guided_regex": "a", "guided_choice": ["a"]}, "guided_choice", "differs"),
        (
            {"structured_outputs": {"json": {}, "disable_any_whitespace": True}},
            "structured_outputs",
            "disable_any_whitespace",
        ),
        ({"n_predict": -2}, "n_predict", "got -2"),
        ({"top_k": 40.5}, "top_k", "an integer"),
        ({"mirostat": 2}, "mirostat", "send 0"),
        ({"samplers": ["top_k"]}, "samplers", "fixed order"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_refusal_uses_their_name(scripted, fields, param, words):
    error = scripted.post(COMPLETIONS, {"prompt": "hi<say>"} | fields).json()["error"]
    assert error["param"] == param and words in error["message"]


def test_return_token_ids_puts_them_where_vllm_does(scripted):
    ids, fields = [BOS, *b"hi", SAY], {"return_token_ids": True}
    [choice] = scripted.complete("hi<say>", **fields)["choices"]
    assert (choice["prompt_token_ids"], choice["token_ids"]) == (ids, [*b"hi", EOS])
    chunks = scripted.complete("hi<say>", stream=True, **fields)
    first, *rest = (choice for chunk in chunks for choice in chunk["choices"])
    assert first["prompt_token_ids"] == ids and all("prompt_token_ids" not in c for c in rest)

    chat = {"messages": MESSAGES} | fields
    assert scripted.post(CHAT, chat).json()["prompt_token_ids"] == ids
    first, *rest = scripted.post(CHAT, chat | {"stream": True}).events()
    assert first["prompt_token_ids"] == ids and all("prompt_token_ids" not in c for c in rest)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("length", [CONTEXT, CONTEXT - 50], ids=["prompt", "with max_tokens"])
def test_every_route_says_that_a_prompt_is_too_long(scripted, length, stream):
    text = "a" * length
    fields = {"model": "any", "max_tokens": 100, "stream": stream}
    with openai.OpenAI(base_url=f"{scripted.url}/v1", api_key="unused") as client:
        for create, prompt in [
            (client.completions.create, {"prompt": text}),
            (client.chat.completions.create, {"messages": [{"role": "user", "content": text}]}),
        ]:
            with pytest.raises(openai.BadRequestError, match="prompt is too long") as refusal:
                create(**prompt, **fields)
            assert refusal.value.code == "context_length_exceeded"
    for path, body in [
        (GENERATE + "_stream" * stream, {"text_input": text, "max_tokens": 100}),
        ("/invocations", {"inputs": text, "parameters": {"max_new_tokens": 100}, "stream": stream}),
    ]:
        assert b"prompt is too long" in scripted.post(path, body).body
    assert scripted.post(COMPLETIONS, {"prompt": "a", "top_p": 2}).json()["error"]["code"] is None


def test_lm_evals_remote_tokenizer_and_its_requests(scripted):
    """The calls of lm-eval's local-completions model, in its order."""
    info = scripted.get("/tokenizer_info").json()
    assert (info["bos_token"], info["eos_token"]) == ("<s>", "</s>")
    assert info["model_max_length"] == CONTEXT and "add_generation_prompt" in info["chat_template"]

    def encode(text):
        return scripted.post("/tokenize", {"prompt": text, "add_special_tokens": False}).json()

    assert encode(info["eos_token"])["tokens"] == [EOS]
    prompts = [encode(text)["tokens"] for text in ("abc", "abcd")]
    fields = {"model": "any", "temperature": 0, "seed": 1234}
    scored = scripted.complete(prompts, max_tokens=1, logprobs=1, echo=True, **fields)["choices"]
    for choice, prompt in zip(scored, prompts, strict=True):
        logprobs = choice["logprobs"]
        assert len(logprobs["token_logprobs"]) == len(logprobs["top_logprobs"]) == len(prompt) + 1
        for own, top in zip(
            logprobs["token_logprobs"][1:], logprobs["top_logprobs"][1:], strict=True
        ):
            assert own <= max(top.values())
    prompt = encode("one\n\ntwo<say>")["tokens"]
    said = scripted.complete([prompt], max_tokens=256, stop=["\n\n", info["eos_token"]], **fields)
    assert said["choices"][0]["text"] == "one"
