"""LMI's requests and replies over plain HTTP, on the scripted model."""

import math

import pytest
from lmi_client import PATH, all_texts, invoke, lines_of, stream, token_ids
from serving import BOS, EOS, SCRIPTED_VOCAB_SIZE


@pytest.mark.parametrize(
    "path",
    [
        PATH,
        f"{PATH}?model_name=test%2Fscripted",
        "/predictions/model",
        "/predictions/test/scripted",
        "/predictions/test_scripted",
        "/models/test%2Fscripted/invoke",
    ],
)
def test_each_route_answers(scripted, path):
    assert scripted.post(path, {"inputs": 'é "hi"\n<say>'}).json() == {"generated_text": 'é "hi"\n'}


def test_ping(scripted):
    assert scripted.get("/ping").json() == {"test/scripted": {"status": "Healthy"}}


def test_a_plain_request_is_thirty_greedy_tokens(scripted):
    [choice] = scripted.complete("abc", temperature=0, max_tokens=30)["choices"]
    assert invoke(scripted, "abc") == {"generated_text": choice["text"]}


@pytest.mark.parametrize(
    ("parameters", "strategy"),
    [
        ({}, "greedy"),
        ({"temperature": 0.9}, "temperature"),
        ({"temperature": 0.9, "top_k": 5, "do_sample": False}, "greedy"),
        ({"do_sample": True}, "temperature"),
        ({"do_sample": True, "top_k": -1, "top_p": 0.5, "num_beams": 1}, "top_p"),
        ({"do_sample": True, "temperature": 0}, "greedy"),
        ({"do_sample": False, "num_beams": 2, "best_of": 1}, "beam_search"),
    ],
)
def test_the_strategy_is_what_explain_says(scripted, parameters, strategy):
    assert invoke(scripted, "abc", details=True, **parameters)["details"]["strategy"] == strategy
    explained = scripted.post("/v1/explain?protocol=lmi", {"parameters": parameters}).json()
    assert explained["strategy"] == strategy


def test_do_sample_false_overrides_the_temperature(scripted):
    def texts(**more):
        replies = (invoke(scripted, "abc", temperature=0.9, seed=i, **more) for i in range(3))
        return {reply["generated_text"] for reply in replies}

    assert len(texts()) == 3
    assert texts(do_sample=False) == {invoke(scripted, "abc")["generated_text"]}


def test_the_trtllm_defaults_fill_only_what_is_missing(start_scripted):
    server = start_scripted(trtllm_defaults=1)

    def arrived(**parameters):
        invoke(server, "abc", **parameters)
        params = server.get("/test/last_params").json()
        return [params.get(name) for name in ("temperature", "top_k", "top_p")]

    assert arrived(do_sample=True) == [0.8, 5, 0.85]
    assert arrived(do_sample=True, top_k=-1, temperature=2) == [2, 0, 0.85]
    assert arrived() == [None, None, None]


def test_penalties_count_the_prompt(scripted):
    assert token_ids(scripted, "<two>", frequency_penalty=1, max_new_tokens=4) == [0, 1, 0, 1]
    once = {"presence_penalty": 1, "max_new_tokens": 1}
    assert token_ids(scripted, "<two>\0\0\0", **once) == [1]
    assert token_ids(scripted, "<two>\0\0\0", prompt_ignore_length=5, **once) == [0]


def test_details(scripted):
    reply = invoke(scripted, "hi<say>", details=True, return_full_text=True, seed=3)
    certain = pytest.approx(0, abs=1e-6)
    assert reply == {
        "generated_text": "hi<say>hi",
        "details": {
            "finish_reason": "eos_token",
            "generated_tokens": 3,
            "inputs": "hi<say>",
            "input_length": 4,
            "strategy": "greedy",
            "seed": 3,
            "tokens": [
                {"id": ord("h"), "text": "h", "log_prob": certain},
                {"id": ord("i"), "text": "i", "log_prob": certain},
                {"id": EOS, "text": "", "log_prob": certain, "special_token": True},
            ],
        },
    }


def test_prefill_rivals_and_logits(scripted):
    asked = {"decoder_input_details": True, "top_n_tokens": 3, "return_generation_logits": True}
    details = invoke(scripted, "<two>\x01", max_new_tokens=1, **asked)["details"]
    best, second = (pytest.approx(-math.log1p(math.exp(gap))) for gap in (-0.5, 0.5))
    first, _, last = details["prefill"]
    assert first == {"id": BOS, "text": "<s>", "log_prob": None, "special_token": True}
    assert last == {"id": 1, "text": "\x01", "log_prob": second}
    [rivals] = details["top_tokens"]
    assert [(rival["id"], rival["log_prob"]) for rival in rivals[:2]] == [(0, best), (1, second)]
    assert details["generation_logits"] == [[2, 1.5] + [None] * (SCRIPTED_VOCAB_SIZE - 2)]


@pytest.mark.parametrize(
    ("said", "parameters", "text", "reason"),
    [
        ("ok<END>x", {"stop_sequences": ["<END>"]}, "ok", "stop_sequence"),
        ("ok<E", {"stop_sequences": ["<END>"]}, "ok<E", "eos_token"),
        ("a;b", {"stop": ";", "include_stop_str_in_output": True}, "a;", "stop_sequence"),
        ("a;b", {"stop_token_ids": [ord(";")]}, "a", "stop_sequence"),
        ("€", {}, "€", "eos_token"),
        ("€", {"max_new_tokens": 2}, "\ufffd", "length"),
        ("ab", {"detokenize": False}, "", "eos_token"),
        ("ab", {"grammar": {"type": "regex", "value": "x{3}"}}, "xxx", "eos_token"),
        ("ab", {"grammar": {"type": "json", "value": {"const": 7}}}, "7", "eos_token"),
    ],
)
def test_a_stream_adds_up_to_the_whole_reply(scripted, said, parameters, text, reason):
    parameters = parameters | {"details": True, "seed": 1}
    whole = invoke(scripted, said + "<say>", **parameters)
    assert (whole["generated_text"], whole["details"]["finish_reason"]) == (text, reason)
    lines = stream(scripted, said + "<say>", **parameters)
    tokens = [line.pop("token") for line in lines]
    assert tokens == whole["details"].pop("tokens")
    assert "".join(token["text"] for token in tokens) == text
    assert lines == [{}] * (len(lines) - 1) + [whole]


def test_a_slow_stream_holds_back_what_may_be_a_stop_string(scripted):
    text = invoke(scripted, "<slow>", max_new_tokens=12)["generated_text"]
    stops = [text[1:4] + "!", text[6:10]]
    lines = stream(scripted, "<slow>", stop_sequences=stops, return_full_text=True)
    assert [line["token"]["text"] for line in lines] == [*text[:6], "", "", "", ""]
    assert lines[-1].keys() == {"token", "generated_text"}
    assert lines[-1]["generated_text"] == "<slow>" + text[:6]


def test_a_stream_without_tokens_still_ends(scripted):
    [line] = stream(scripted, "abc", max_new_tokens=0, details=True)
    assert (line["token"]["id"], line["details"]["finish_reason"]) == (-1, "length")


@pytest.mark.parametrize(
    ("formatter", "content_type"),
    [("jsonlines", "application/jsonlines"), ("sse", "text/event-stream")],
)
def test_the_output_formatter_chooses_the_framing(scripted, formatter, content_type):
    reply = scripted.post(PATH, {"inputs": "abc", "parameters": {"output_formatter": formatter}})
    assert reply.headers.get_content_type() == content_type
    assert lines_of(reply) == stream(scripted, "abc")


def test_bad_sequences_are_never_written(scripted):
    text = invoke(scripted, "abc")["generated_text"]
    assert text[3:5] not in invoke(scripted, "abc", bad_sequences=[text[3:5]])["generated_text"]


@pytest.mark.parametrize("prompt", ["#", "#a", "#bc", "abc"])
def test_num_beams_has_the_defaults_of_transformers(scripted, prompt):
    fields = {"use_beam_search": True, "n": 3, "length_penalty": 1, "early_stopping": False}
    texts = [each["text"] for each in scripted.complete(prompt, max_tokens=30, **fields)["choices"]]
    reply = invoke(scripted, prompt, num_beams=3)
    assert all_texts(reply) == texts
    lines = stream(scripted, prompt, num_beams=3)
    assert [line["token"] for line in lines] == reply["details"]["tokens"]
    assert lines[-1]["generated_text"] == texts[0]


def test_best_of_puts_the_likeliest_first(scripted):
    details = invoke(scripted, "abc", do_sample=True, best_of=6, seed=2)["details"]
    sequences = [details, *details["best_of_sequences"]]
    sums = [sum(token["log_prob"] for token in each["tokens"]) for each in sequences]
    assert len(set(sums)) == 6 and sums == sorted(sums, reverse=True)


def test_a_list_of_inputs_gets_a_list(scripted):
    assert invoke(scripted, ["a<say>", "b<say>"]) == [{"generated_text": text} for text in "ab"]


def test_the_full_text_starts_with_what_truncate_kept(scripted):
    reply = invoke(scripted, "abcdef", truncate=2, return_full_text=True, max_new_tokens=0)
    assert reply["generated_text"] in ("ef", "f")  # One of the two may be BOS.


def test_openai_bodies_get_openai_replies(scripted):
    chat = {"messages": [{"role": "user", "content": "hi"}]}
    assert scripted.post(PATH, chat).json()["choices"][0]["message"]["content"] == "hi"
    events = scripted.post(PATH, chat | {"stream": True}).events()
    assert "".join(event["choices"][0]["delta"]["content"] for event in events) == "hi"
    assert scripted.post(PATH, {"prompt": "hi<say>"}).json()["choices"][0]["text"] == "hi"
    assert scripted.post("/v1/explain?protocol=lmi", chat).json()["strategy"] == "temperature"
