"""The official `openai` package, unchanged, against a real model."""

import json
import re
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from serving import REAL_MODEL

# The package marks completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

FRANCE = "The capital of France is"
QUESTION = [{"role": "user", "content": "Capital of France?"}]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 8}, "big": {"type": "boolean"}},
    "required": ["city", "big"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def client(real_server):
    with openai.OpenAI(base_url=f"{real_server.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def complete(client, prompt=FRANCE, **fields):
    return client.completions.create(model=REAL_MODEL, prompt=prompt, **fields)


def chat(client, **fields):
    return client.chat.completions.create(model=REAL_MODEL, messages=QUESTION, **fields)


def test_the_small_routes(client, real_server):
    assert [model.id for model in client.models.list()] == [REAL_MODEL]
    assert client.models.retrieve(REAL_MODEL).id == REAL_MODEL
    assert re.fullmatch(r"\d+\.\d+\.\d+", real_server.get("/version").json()["version"])
    assert real_server.get("/health").status == 200
    assert real_server.post("/v1/explain", {"temperature": 0}).json()["strategy"] == "greedy"
    tokens = real_server.post("/tokenize", {"prompt": " naïve €"}).json()["tokens"]
    assert real_server.post("/detokenize", {"tokens": tokens}).json()["prompt"] == " naïve €"


def test_prompts_as_text_and_as_ids(client, real_server):
    reply = complete(client, [FRANCE, "One, two, three,"], temperature=0, max_tokens=1)
    assert [choice.text for choice in reply.choices] == [" Paris", " four"]
    assert reply.usage.completion_tokens == 2
    ids = real_server.post("/tokenize", {"prompt": FRANCE}).json()["tokens"]
    assert complete(client, ids, temperature=0, max_tokens=1).choices[0].text == " Paris"


def test_echo_with_logprobs(client):
    [choice] = complete(client, temperature=0, max_tokens=1, echo=True, logprobs=2).choices
    logprobs = choice.logprobs
    assert choice.text == "".join(logprobs.tokens) == FRANCE + " Paris"
    assert logprobs.text_offset == [choice.text.index(token) for token in logprobs.tokens]
    assert logprobs.token_logprobs[0] is None
    assert logprobs.token_logprobs[-1] == max(logprobs.top_logprobs[-1].values())


def test_logit_bias_and_stop(client):
    [paris] = complete(client, temperature=0, max_tokens=1).choices[0].token_ids
    biased = complete(client, temperature=0, max_tokens=1, logit_bias={str(paris): -100})
    assert biased.choices[0].text != " Paris"
    [choice] = complete(client, temperature=0, max_tokens=5, stop="ris").choices
    assert (choice.text, choice.finish_reason) == (" Pa", "stop")


def test_streamed_completions_equal_whole_ones(client):
    fields = {"n": 2, "seed": 5, "max_tokens": 5, "top_p": 0.9, "extra_body": {"min_p": 0.01}}
    whole = complete(client, **fields)
    *chunks, last = complete(client, stream=True, stream_options={"include_usage": True}, **fields)
    for choice in whole.choices:
        pieces = [c.choices[0].text for c in chunks if c.choices[0].index == choice.index]
        assert "".join(pieces) == choice.text
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)
    assert whole.strategy == "min_p"


def test_chat_whole_streamed_and_predicted(client):
    fields = {"temperature": 0, "max_completion_tokens": 8, "logprobs": True, "top_logprobs": 2}
    [choice] = chat(client, **fields).choices
    answer = choice.message.content
    assert "Paris" in answer
    spelled = bytes(byte for t in choice.logprobs.content for byte in t.bytes).decode()
    assert spelled.removesuffix("<|im_end|>") == answer
    assert all(t.top_logprobs[0].token == t.token for t in choice.logprobs.content)

    with client.chat.completions.stream(model=REAL_MODEL, messages=QUESTION, **fields) as stream:
        [streamed] = stream.get_final_completion().choices
    assert (streamed.message.role, streamed.message.content) == ("assistant", answer)
    assert [t.token for t in streamed.logprobs.content] == [
        t.token for t in choice.logprobs.content
    ]

    predicted = chat(client, prediction={"type": "content", "content": answer}, **fields)
    assert predicted.choices[0].message.content == answer
    assert predicted.usage.completion_tokens_details.accepted_prediction_tokens >= 4

    history = [*QUESTION, choice.message, {"role": "user", "content": "Why?"}]
    assert client.chat.completions.create(model=REAL_MODEL, messages=history, max_tokens=1).choices


def test_beam_search(client):
    reply = complete(client, n=2, max_tokens=3, extra_body={"use_beam_search": True})
    first, second = reply.choices
    assert first.text != second.text and first.beam_score >= second.beam_score


def test_parse_with_a_pydantic_model(client):
    class Capital(pydantic.BaseModel):
        city: Literal["Paris", "Rome"]
        big: bool

    reply = client.chat.completions.parse(
        model=REAL_MODEL, messages=QUESTION, response_format=Capital, temperature=0, max_tokens=80
    )
    assert reply.choices[0].message.parsed.city == "Paris"


@pytest.mark.parametrize(
    ("temperature", "n", "response_format"),
    [
        (0, 1, {"type": "json", "schema": SCHEMA}),
        (1, 3, {"type": "json_schema", "json_schema": SCHEMA}),
    ],
)
def test_answers_satisfy_their_schema(client, temperature, n, response_format):
    fields = {"temperature": temperature, "n": n, "seed": 1, "max_tokens": 200}
    for choice in chat(client, response_format=response_format, **fields).choices:
        assert choice.finish_reason == "stop"
        jsonschema.validate(json.loads(choice.message.content), SCHEMA)


TAG = {"type": "tag", "begin": "<a>", "content": {"type": "regex", "pattern": "[0-9]"}, "end": "!"}


@pytest.mark.parametrize(
    ("response_format", "pattern"),
    [
        ({"type": "json_object"}, r"(?s)\s*\{.*"),
        ({"type": "regex", "regex": "[0-9]{2}"}, "[0-9]{2}"),
        ({"type": "ebnf", "ebnf": 'root ::= "yes" | "no"'}, "yes|no"),
        ({"type": "structural_tag", "format": TAG}, "<a>[0-9]!"),
    ],
)
def test_other_response_formats(client, response_format, pattern):
    reply = chat(client, response_format=response_format, seed=1, max_tokens=6)
    assert re.fullmatch(pattern, reply.choices[0].message.content)


def test_refusals_become_the_packages_own_errors(client, start_scripted):
    with pytest.raises(openai.BadRequestError, match="web_search") as caught:
        chat(client, tools=[{"type": "web_search"}], stream=True)
    assert caught.value.param == "tools[0].type"
    guarded = client.with_options(base_url=start_scripted(api_key="right").url + "/v1")
    with pytest.raises(openai.AuthenticationError):
        guarded.models.list()
    assert guarded.with_options(api_key="right").models.list().data
