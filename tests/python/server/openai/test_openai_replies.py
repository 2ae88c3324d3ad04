"""The OpenAI protocol's replies, on the scripted model."""

import math

import pytest
from serving import BOS, EOS, SAY, SCRIPTED_VOCAB_SIZE, TWO

CHAT = "/v1/chat/completions"


def chat(server, content, **fields):
    reply = server.post(CHAT, {"messages": [{"role": "user", "content": content}], **fields})
    assert reply.status == 200, reply.body
    return reply.events() if fields.get("stream") else reply.json()


def extend(whole, piece):
    for key, value in piece.items():
        if isinstance(value, dict):
            extend(whole.setdefault(key, {}), value)
        elif isinstance(value, list) or key in ("text", "content"):
            whole[key] = whole.get(key, type(value)()) + value
        elif value is not None:
            whole[key] = value
    return whole


def joined(chunks):
    """The choices of one reply or of many chunks, without their nulls."""
    choices = {}
    for chunk in chunks:
        for choice in chunk["choices"]:
            renamed = {"message" if key == "delta" else key: value for key, value in choice.items()}
            extend(choices.setdefault(choice["index"], {}), renamed)
    return [choices[index] for index in range(len(choices))]


def counts(usage):
    return usage["prompt_tokens"], usage["completion_tokens"], usage["total_tokens"]


def test_a_completion(scripted):
    reply = scripted.complete("hi<say>", model="any name", seed=7)
    assert reply["id"].startswith("cmpl-")
    assert (reply["object"], reply["model"]) == ("text_completion", "any name")
    assert (reply["strategy"], reply["seed"]) == ("temperature", 7)
    assert reply["prompt_token_ids"] == [BOS, *b"hi", SAY]
    assert reply["choices"] == [
        {
            "index": 0,
            "text": "hi",
            "token_ids": [*b"hi", EOS],
            "logprobs": None,
            "finish_reason": "stop",
            "stop_reason": None,
        }
    ]
    assert counts(reply["usage"]) == (4, 3, 7)


def test_a_chat_has_one_bos_and_takes_template_variables(scripted):
    reply = chat(scripted, "b", chat_template_kwargs={"opening": "a"})
    assert (reply["object"], reply["model"]) == ("chat.completion", "test/scripted")
    assert reply["prompt_token_ids"] == [BOS, *b"ab", SAY]
    assert reply["choices"][0]["message"] == {"role": "assistant", "content": "ab", "refusal": None}


def test_a_chat_echoes_the_message_that_it_continues(scripted):
    fields = {"echo": True, "max_tokens": 2}
    assert chat(scripted, "ab", **fields)["choices"][0]["message"]["content"] == "ab"
    reply = chat(scripted, "xy<say>", add_generation_prompt=False, **fields)
    assert reply["choices"][0]["message"]["content"] == "xy<say>xy"


@pytest.mark.parametrize("prompt", ["ab", [97, 98]])
def test_a_healed_prompt_is_echoed_whole_and_once(scripted, prompt):
    fields = {"echo": True, "token_healing": True, "logprobs": 0, "max_tokens": 1}
    [choice] = scripted.complete(prompt, **fields)["choices"]
    assert choice["text"] == "ab"
    assert choice["logprobs"]["tokens"][-2:] == ["a", "b"]
    assert choice["logprobs"]["text_offset"][-2:] == [0, 1]


def test_named_logprobs_come_among_the_top_ones(scripted):
    fields = {"logprob_token_ids": [121, 122], "max_tokens": 1}
    [choice] = scripted.complete("a<say>", **fields)["choices"]
    assert list(choice["logprobs"]["top_logprobs"][0]) == ["y", "z", "a"]
    [token] = chat(scripted, "a", **fields)["choices"][0]["logprobs"]["content"]
    assert [entry["token"] for entry in token["top_logprobs"]] == ["y", "z"]


def test_the_echoes_of_a_truncated_chat_are_bounded(scripted):
    fields = {"echo": True, "max_tokens": 1, "truncate_prompt_tokens": 4, "logit_bias": {120: 100}}
    body = {"messages": [{"role": "assistant", "content": "x" * 100_000}], **fields}
    reply = scripted.post(CHAT, body | {"n": 2}).json()
    assert [c["message"]["content"] for c in reply["choices"]] == ["x" * 100_001] * 2
    reply = scripted.post(CHAT, body | {"n": 200})
    assert (reply.status, reply.json()["error"]["param"]) == (400, "echo")


def test_choices_are_numbered_by_prompt_then_sequence(scripted):
    for prompts in (["a<say>", "b<say>"], [[97, SAY], [98, SAY]]):
        choices = scripted.complete(prompts, n=2)["choices"]
        assert [(c["index"], c["text"]) for c in choices] == list(enumerate("aabb"))


def test_the_reported_seeds_repeat_the_draws(scripted):
    first, second = scripted.complete(["x", "x"], max_tokens=30)["choices"]
    assert first["text"] != second["text"]
    again = scripted.complete("x", max_tokens=30, seed=second["seed"])
    assert again["choices"][0]["text"] == second["text"]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"n": 3, "logprobs": 2, "stop": ["ab", "zz"]},
        {"n": 2, "best_of": 4},
        {"n": 2, "use_beam_search": True, "logprobs": 1},
        {"echo": True, "logprobs": 0, "n": 2},
        {"echo": True, "logprobs": 1, "max_tokens": 0},
        {"prompt_logprobs": 1, "return_context_logits": True, "return_generation_logits": True},
        {"response_format": {"type": "regex", "regex": "[a-f]+"}},
    ],
    ids=str,
)
def test_a_streamed_completion_equals_a_whole_one(scripted, fields):
    fields = {"seed": 3, "max_tokens": 40} | fields
    prompts = ["<slow>one", "two"]
    whole = scripted.complete(prompts, **fields)
    chunks = scripted.complete(
        prompts, stream=True, stream_options={"include_usage": True}, **fields
    )
    assert joined(chunks) == joined([whole])
    assert len({chunk["id"] for chunk in chunks}) == 1
    assert all(len(chunk["choices"]) == 1 and chunk["usage"] is None for chunk in chunks[:-1])
    assert chunks[-1]["choices"] == []
    assert counts(chunks[-1]["usage"]) == counts(whole["usage"])


def test_a_streamed_chat_equals_a_whole_one(scripted):
    fields = {"seed": 3, "n": 2, "max_completion_tokens": 9, "logprobs": True, "top_logprobs": 2}
    chunks = chat(scripted, "<slow>", stream=True, **fields)
    assert [chunk["choices"][0]["delta"].get("role") for chunk in chunks[:3]] == [
        "assistant",
        "assistant",
        None,
    ]
    assert not any("usage" in chunk for chunk in chunks)
    assert joined(chunks) == joined([chat(scripted, "<slow>", **fields)])


def test_continuous_usage(scripted):
    options = {"include_usage": True, "continuous_usage_stats": True}
    chunks = scripted.complete("<slow>", max_tokens=5, stream=True, stream_options=options)
    sent = 0
    for chunk in chunks:
        sent += sum(len(choice["token_ids"]) for choice in chunk["choices"])
        assert chunk["usage"]["completion_tokens"] == sent
    assert sent == 5


def test_penalties_count_only_the_output(scripted):
    def ids(prompt, **fields):
        return scripted.complete(prompt, temperature=0, **fields)["choices"][0]["token_ids"]

    assert ids([TWO], frequency_penalty=1, max_tokens=4) == [0, 1, 0, 1]
    assert ids([TWO, 0, 0, 0], presence_penalty=1, max_tokens=1) == [0]
    assert ids([TWO, 0, 0, 0], presence_penalty=1, max_tokens=1, prompt_ignore_length=0) == [1]
    assert ids([TWO], logit_bias={"1": 1}, max_tokens=2) == [1, 1]


@pytest.mark.parametrize("stream", [False, True])
def test_stop_strings(scripted, stream):
    def ending(script, stop):
        reply = scripted.complete(script + "<say>", stop=stop, stream=stream)
        [choice] = joined(reply if stream else [reply])
        return choice["text"], choice["finish_reason"], choice.get("stop_reason")

    assert ending("ok<END>x", "<END>") == ("ok", "stop", "<END>")
    assert ending("ok<E", ["<END>"]) == ("ok<E", "stop", None)


def test_text_stays_text(scripted):
    text = 'a"\\\n\ndata: [DONE]\n\n\x00\u2028é'
    assert joined(scripted.complete(text + "<say>", stream=True))[0]["text"] == text


def test_a_character_of_three_tokens(scripted):
    [choice] = chat(scripted, "€", logprobs=True, max_tokens=3)["choices"]
    assert choice["message"]["content"] == "€"
    records = choice["logprobs"]["content"]
    assert [record["bytes"] for record in records] == [[0xE2], [0x82], [0xAC]]
    assert records[0]["token"] == "bytes:\\xe2"
    assert chat(scripted, "€", max_tokens=2)["choices"][0]["message"]["content"] == "\ufffd"


def test_completion_logprobs_are_strict_json_and_mark_what_was_cut(scripted):
    [choice] = scripted.complete([TWO], max_tokens=1, logprobs=3, top_p=0.5)["choices"]
    logprobs = choice["logprobs"]
    best = -math.log(1 + math.exp(-0.5))
    assert logprobs["token_logprobs"] == [pytest.approx(best, abs=1e-5)]
    assert logprobs["top_logprobs"][0]["\x01"] == pytest.approx(best - 0.5, abs=1e-5)
    first, second, *impossible = logprobs["top_tokens"][0]
    assert (first["id"], first["kept"], second["id"], second["kept"]) == (0, True, 1, False)
    assert all(token["logprob"] == -9999 for token in impossible)


def test_chat_logprobs_mark_what_was_cut(scripted):
    reply = chat(scripted, "<two>", max_tokens=1, logprobs=True, top_logprobs=2, top_p=0.5)
    rivals = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    assert [(r["id"], r["bytes"], r["kept"]) for r in rivals] == [(0, [0], True), (1, [1], False)]


def test_echo_aligns_logprobs_with_the_text(scripted):
    [choice] = scripted.complete("é!<say>", echo=True, logprobs=0, max_tokens=3)["choices"]
    assert choice["text"] == "é!<say>é!"
    logprobs = choice["logprobs"]
    halves = ["bytes:\\xc3", "bytes:\\xa9"]
    assert logprobs["tokens"] == ["<s>", *halves, "!", "<say>", *halves, "!"]
    assert logprobs["text_offset"] == [0, 0, 0, 1, 2, 7, 7, 8]
    assert [value is None for value in logprobs["token_logprobs"]] == [True] + [False] * 7
    assert logprobs["top_logprobs"][-1] == {"!": pytest.approx(0, abs=1e-5)}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("search", [{}, {"use_beam_search": True, "best_of": 2}])
def test_offsets_count_the_characters_of_a_stop_string_too(scripted, stream, search):
    fields = {"logprobs": 0, "stop": "<END>", "temperature": 0, "max_tokens": 20} | search
    reply = scripted.complete("é<E€<END>x<say>", stream=stream, **fields)
    choices = [choice for chunk in (reply if stream else [reply]) for choice in chunk["choices"]]
    assert "".join(choice["text"] for choice in choices) == "é<E€"
    offsets = [offset for choice in choices for offset in choice["logprobs"]["text_offset"]]
    assert offsets == [0, 0, 1, 2, 3, 3, 3, 4, 5, 6, 7, 8]


def test_echo_shows_the_prompt_that_the_model_read(scripted):
    assert scripted.complete([*b"ab", SAY], echo=True)["choices"][0]["text"] == "abab"
    reply = scripted.complete("abc<say>", echo=True, truncate_prompt_tokens=3)
    assert reply["choices"][0]["text"] == "bcbc"


def test_returned_logits(scripted):
    fields = {"return_context_logits": True, "return_generation_logits": True}
    [choice] = scripted.complete([TWO, 0, 0], max_tokens=2, **fields)["choices"]
    row = [2, 1.5] + [None] * (SCRIPTED_VOCAB_SIZE - 2)
    assert (choice["context_logits"], choice["generation_logits"]) == ([row] * 3, [row] * 2)


@pytest.mark.parametrize(
    "content", ["abcdef", [{"type": "text", "text": t} for t in ("ab", "cdef")]]
)
def test_a_prediction_is_a_draft(scripted, content):
    reply = chat(scripted, "abcdXf", prediction={"type": "content", "content": content})
    assert reply["choices"][0]["message"]["content"] == "abcdXf"
    details = reply["usage"]["completion_tokens_details"]
    assert details["accepted_prediction_tokens"] >= 3


def test_the_beam_tree_leads_to_the_answer(scripted):
    fields = {"use_beam_search": True, "best_of": 3, "max_tokens": 4, "return_beam_tree": True}
    reply = scripted.complete("<slow>", **fields)
    steps = reply["beam_steps"]
    node = max(steps[-1], key=lambda node: node["cumulative_logprob"])
    text = node["token"]
    for step in reversed(steps[:-1]):
        node = step[node["parent"]]
        text = node["token"] + text
    assert text == reply["choices"][0]["text"]
    chunks = scripted.complete("<slow>", stream=True, **fields)
    assert [step for chunk in chunks for step in chunk.get("beam_steps", [])] == steps


SCHEMA = {"enum": ["yes"]}
TAG = {"type": "const_string", "value": "yes"}


@pytest.mark.parametrize(
    ("response_format", "text"),
    [
        ({"type": "text"}, "{x}"),
        ({"type": "json_object"}, "{"),
        ({"type": "json", "schema": SCHEMA}, '"yes"'),
        ({"type": "json_schema", "json_schema": SCHEMA}, '"yes"'),
        ({"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}, '"yes"'),
        ({"type": "regex", "regex": "yes", "schema": None}, "yes"),
        ({"type": "ebnf", "ebnf": 'root ::= "yes"'}, "yes"),
        ({"type": "structural_tag", "format": TAG}, "yes"),
    ],
    ids=str,
)
def test_response_formats(scripted, response_format, text):
    reply = chat(scripted, "{x}", response_format=response_format, temperature=0, max_tokens=40)
    content = reply["choices"][0]["message"]["content"].strip()
    assert content.startswith(text)
    assert content.startswith("{x") == (response_format["type"] == "text")


def test_explain_names_each_source(scripted):
    for body in ({"prompt": "x"}, {"messages": [{"role": "user", "content": "x"}]}, {}):
        reply = scripted.post("/v1/explain", body | {"top_k": 40, "length_penalty": 2}).json()
        values = {value["name"]: value for value in reply["values"]}
        assert reply["strategy"] == "top_k"
        assert (values["top_k"]["value"], values["top_k"]["source"]) == (40, "request")
        assert values["temperature"]["source"] == "OpenAI default"
        assert values["length_penalty"]["no_effect"]


def test_tokenize_and_detokenize(scripted):
    def tokens(**body):
        return scripted.post("/tokenize", body).json()["tokens"]

    assert tokens(prompt="ab") == [BOS, 97, 98]
    assert tokens(prompt="ab", add_special_tokens=False) == [97, 98]
    assert tokens(messages=[{"role": "user", "content": "a"}]) == [BOS, 97, SAY]
    assert scripted.post("/detokenize", {"tokens": [BOS, 97]}).json() == {"prompt": "<s>a"}
    assert scripted.post("/detokenize", {"tokens": [999]}).json()["error"]["param"] == "tokens"


def test_models_are_found_by_names_with_slashes(scripted):
    [model] = scripted.get("/v1/models").json()["data"]
    assert scripted.get("/v1/models/test/scripted").json() == model
    assert scripted.get("/v1/models/test%2Fscripted?x=1").json() == model
    assert scripted.get("/v1/models/other").status == 404
