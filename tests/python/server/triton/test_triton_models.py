"""What Triton's five models answer, on the scripted server."""

import json
import math

import numpy as np
import pytest
import triton_clients as triton
from serving import BOS, EOS, SAY, SCRIPTED_VOCAB_SIZE, TWO
from triton_clients import GENERATING, TRANSPORTS, generate, http_infer, prompt_for

every_model = pytest.mark.parametrize("model", GENERATING)
every_transport = pytest.mark.parametrize("send", TRANSPORTS)
NEW_ONLY = {"exclude_input_in_output": True}


def strings(*rows):
    return np.array(rows, dtype=object)


def ints(*rows):
    return np.array(rows, dtype=np.int32)


@every_transport
def test_the_prompt_is_in_the_output_unless_excluded(triton_server, send):
    text = {"text_input": "hé<say>", "max_tokens": 9}
    assert send(triton_server, "ensemble", text) == {
        "text_output": ["héhé"],
        "finish_reason": ["stop"],
    }
    assert send(triton_server, "tensorrt_llm_bls", text | NEW_ONLY)["text_output"] == ["hé"]
    assert send(triton_server, "tensorrt_llm", {"input_ids": [97, SAY], "max_tokens": 9}) == {
        "output_ids": [97, SAY, 97],
        "sequence_length": [3],
        "finish_reason": ["stop"],
    }


@every_model
@every_transport
def test_a_frequency_penalty_alternates_two_tokens(triton_server, send, model):
    inputs = {"max_tokens": 4, "frequency_penalty": 1, "detokenize": False} | NEW_ONLY
    outputs = send(triton_server, model, prompt_for(model, "", TWO) | inputs)
    assert outputs["output_ids"] == [0, 1, 0, 1]


@every_model
@every_transport
def test_the_three_early_stopping_modes_differ(triton_server, send, model):
    def through_openai(prompt, mode):
        fields = {"use_beam_search": True, "n": 2, "length_penalty": 1, "early_stopping": mode}
        reply = triton_server.complete(prompt, max_tokens=24, **fields)
        return tuple(choice["text"] for choice in reply["choices"])

    def modes(prompt):
        return [through_openai(prompt, mode) for mode in (False, True, "never")]

    prompt = next(f"#{i}" for i in range(200) if len(set(modes(f"#{i}"))) == 3)
    expected = modes(prompt)
    inputs = {"max_tokens": 24, "beam_width": 2, "len_penalty": 1, "detokenize": False} | NEW_ONLY
    spelled = [(0, 0), (1, 1), (2, 2), (np.array([[False]]), 0), (np.array([[True]]), 1)]
    for sent, mode in spelled:
        outputs = send(
            triton_server, model, prompt_for(model, prompt) | inputs | {"early_stopping": sent}
        )
        width = max(map(len, expected[mode]))
        padded = [[*text.encode(), *[-1] * (width - len(text))] for text in expected[mode]]
        assert outputs["output_ids"] == padded[0] + padded[1]
        assert outputs["sequence_length"] == list(map(len, expected[mode]))


def test_placeholders_are_unset(triton_server):
    inputs = {"text_input": "a", "max_tokens": 2, "temperature": 1, "top_k": 0, "beam_width": 1}
    inputs |= {"stop_words": "", "bad_words": "", "pad_id": 2, "prompt_table_extra_id": 0}
    defaults = {"max_tokens": 2, "include_stop_str_in_output": True}
    generate(triton_server, "ensemble", inputs)
    assert triton_server.get("/test/last_params").json() == defaults
    generate(triton_server, "ensemble", inputs | {"top_k": 5, "top_p": 0, "end_id": -1})
    assert triton_server.get("/test/last_params").json() == defaults | {
        "top_k": 5,
        "ignore_eos": True,
    }


def test_a_batch_is_one_response_or_one_for_each_row(triton_server):
    inputs = {
        "input_ids": ints([97, SAY, 0], [98, 99, SAY]),
        "input_lengths": ints([2], [3]),
        "request_output_len": 9,
    } | NEW_ONLY
    outputs = http_infer(triton_server, "tensorrt_llm", inputs)
    assert outputs["output_ids"].tolist() == [[[97, -1]], [[98, 99]]]
    assert outputs["batch_index"].tolist() == [[0], [1]]
    with triton.Stream(triton_server) as stream:
        stream.send("tensorrt_llm", inputs)
        rows = [response.outputs for response in stream.until_final()[""]]
    assert {row["batch_index"][0]: row["output_ids"] for row in rows} == {0: [97], 1: [98, 99]}
    both = {"text_input": ["a<say>", "bc<say>"], "max_tokens": [9, 1]} | NEW_ONLY
    assert generate(triton_server, "ensemble", both)["text_output"] == ["a", "b"]


@pytest.mark.parametrize("strategy", [{"beam_width": 3}, {"top_p": 0.9, "n": 3, "seed": 1}])
def test_streamed_equals_unstreamed(triton_server, strategy):
    inputs = {"text_input": "a", "max_tokens": 30, "return_log_probs": True} | strategy
    whole = generate(triton_server, "ensemble", inputs | NEW_ONLY)
    texts, sums = [""] * 3, [0] * 3
    for event in triton.events(triton_server, "ensemble", inputs | {"stream": True}):
        for place, index in enumerate(event.get("sequence_index", range(3))):
            texts[index] += event["text_output"][place]
            sums[index] = event["cum_log_probs"][place]
    assert len(set(texts)) == 3
    assert (texts, sums) == (whole["text_output"], whole["cum_log_probs"])


def test_stop_words_stay_and_eos_does_not(triton_server):
    def said(**inputs):
        inputs |= {"text_input": "abcdef<say>", "max_tokens": 9} | NEW_ONLY
        return generate(triton_server, "ensemble", inputs)["text_output"]

    assert said(stop_words=["", "cd"]) == ["abcd"]
    assert said(stop_words_list=[120, 98, 99, 1, 3, -1]) == ["abc"]
    assert said(stop_words_list=[98, 1]) == ["ab"]
    assert said(stop_words_list=[0, -1]) == ["abcdef"]
    assert said(end_id=100) == ["abc"]
    assert said(skip_special_tokens=False) == ["abcdef"]
    assert "c" not in said(bad_words=["bc"])[0]
    special = {"text_input": "a<two>b<say>", "max_tokens": 9, "stop_words": "<two>"} | NEW_ONLY
    assert generate(triton_server, "ensemble", special)["text_output"] == ["a"]


def test_the_three_steps_equal_the_ensemble(triton_server):
    prompts = strings(["ab"], ["cdef"])
    bad, stop = strings(["e", "gh"], ["", ""]), strings(["zz"], ["z"])
    words, weights = strings(["z"], ["y"]), np.array([[2.5], [1]], dtype=np.float32)
    before = {"QUERY": prompts, "REQUEST_OUTPUT_LEN": 12, "BAD_WORDS_DICT": bad}
    before |= {"STOP_WORDS_DICT": stop, "EMBEDDING_BIAS_WORDS": words}
    ids = http_infer(triton_server, "preprocessing", before | {"EMBEDDING_BIAS_WEIGHTS": weights})
    assert ids["INPUT_ID"].tolist() == [[BOS, 97, 98, EOS, EOS], [BOS, 99, 100, 101, 102]]
    assert ids["BAD_WORDS_IDS"].tolist() == [[[101, 103, 104], [1, 3, -1]], [[0] * 3, [-1] * 3]]
    wiring = {
        "input_ids": "INPUT_ID",
        "input_lengths": "REQUEST_INPUT_LEN",
        "request_output_len": "REQUEST_OUTPUT_LEN",
        "bad_words_list": "BAD_WORDS_IDS",
        "stop_words_list": "STOP_WORDS_IDS",
        "embedding_bias": "EMBEDDING_BIAS",
        "end_id": "OUT_END_ID",
        "pad_id": "OUT_PAD_ID",
    }
    inputs = {name: ids[output] for name, output in wiring.items()}
    beams = http_infer(triton_server, "tensorrt_llm", inputs | {"beam_width": 2})
    after = {"TOKENS_BATCH": beams["output_ids"], "SEQUENCE_LENGTH": beams["sequence_length"]}
    texts = http_infer(triton_server, "postprocessing", after)["OUTPUT"].tolist()

    inputs = {"text_input": prompts, "max_tokens": 12, "bad_words": bad, "stop_words": stop}
    inputs |= {"embedding_bias_words": words, "embedding_bias_weights": weights, "beam_width": 2}
    assert len(texts) == 4
    assert http_infer(triton_server, "ensemble", inputs)["text_output"].tolist() == texts


def test_logprobs_and_logits(triton_server):
    inputs = {"input_ids": [TWO, 0], "max_tokens": 3, "logprobs": 2, "prompt_logprobs": 1}
    inputs |= {"return_context_logits": True, "return_generation_logits": True}
    outputs = http_infer(triton_server, "tensorrt_llm", inputs)
    best = -math.log1p(math.exp(-0.5))
    np.testing.assert_allclose(outputs["output_log_probs"], [[[best] * 3]], rtol=1e-5)
    np.testing.assert_allclose(outputs["cum_log_probs"], [[3 * best]], rtol=1e-5)
    np.testing.assert_allclose(outputs["prompt_log_probs"], [[0, best]], rtol=1e-5)
    assert outputs["output_top_ids"].tolist() == [[[[0, 1]] * 3]]
    assert outputs["prompt_top_ids"].tolist() == [[[-1], [0]]]
    row = [2, 1.5] + [-math.inf] * (SCRIPTED_VOCAB_SIZE - 2)
    assert outputs["context_logits"].tolist() == [[row] * 2]
    assert outputs["generation_logits"].tolist() == [[[row] * 3]]

    config = triton_server.get("/v2/models/tensorrt_llm/config").json()
    dims = {output["name"]: output["dims"] for output in config["output"]}
    numbers = {name: array for name, array in outputs.items() if array.dtype != object}
    assert all(array.ndim == 1 + len(dims[name]) for name, array in numbers.items())


@pytest.mark.parametrize(
    ("kind", "guide", "answer"),
    [
        ("regex", "7{3}", "777"),
        ("ebnf_grammar", 'root ::= "yes"', "yes"),
        ("json_schema", json.dumps({"const": 5}), "5"),
        ("json", "", '{"a":1}'),
    ],
)
def test_guides(triton_server, kind, guide, answer):
    inputs = {"text_input": '{"a":1}<say>', "max_tokens": 99} | NEW_ONLY
    inputs |= {"guided_decoding_guide_type": kind, "guided_decoding_guide": guide}
    assert triton.grpc_unary(triton_server, "ensemble", inputs)["text_output"] == [answer]


def test_drafts_counts_and_timings(triton_server):
    inputs = {"input_ids": [*b"abcd", SAY], "max_tokens": 4, "draft_input_ids": list(b"abxd")}
    flags = ("return_perf_metrics", "return_num_input_tokens", "return_num_output_tokens")
    outputs = generate(
        triton_server, "tensorrt_llm", inputs | dict.fromkeys(flags, True) | NEW_ONLY
    )
    assert outputs["output_ids"] == list(b"abcd")
    assert (outputs["num_input_tokens"], outputs["num_output_tokens"]) == ([5], [4])
    [accepted], [drafted] = outputs["total_accepted_draft_tokens"], outputs["total_draft_tokens"]
    assert accepted == 2 < drafted
    assert outputs["acceptance_rate"] == pytest.approx([accepted / drafted])
    moments = ("arrival", "first_scheduled", "first_token", "last_token")
    times = [outputs[f"{moment}_time_ns"][0] for moment in moments]
    assert times == sorted(times)
    assert times[0] > 0


def test_a_draft_from_the_models_own_logits_is_always_kept(triton_server):
    logits = np.full((1, 3, SCRIPTED_VOCAB_SIZE), -np.inf, dtype=np.float16)
    logits[..., :2] = [2, 1.5]
    inputs = {"input_ids": [TWO], "max_tokens": 4, "temperature": 0.5} | NEW_ONLY
    inputs |= {"draft_input_ids": [1, 1, 1], "draft_logits": logits}
    for seed in range(5):
        outputs = triton.grpc_unary(triton_server, "tensorrt_llm", inputs | {"seed": seed})
        assert outputs["output_ids"][:3] == [1, 1, 1]


def test_a_fresh_seed_is_reported_and_repeats(triton_server):
    inputs = {"text_input": "a", "max_tokens": 20, "temperature": 2}
    first = generate(triton_server, "ensemble", inputs)
    assert generate(triton_server, "ensemble", inputs | {"seed": first["output_seed"]}) == first


def test_outputs_can_be_chosen(triton_server):
    inputs = {"text_input": "a<say>", "max_tokens": 9} | NEW_ONLY
    outputs = http_infer(triton_server, "ensemble", inputs, ["output_ids"], binary=False)
    assert triton.flat(outputs) == {"output_ids": [97]}


def test_explain_knows_triton_bodies(triton_server):
    def explained(query, body):
        reply = triton_server.post(f"/v1/explain?protocol=triton{query}", body)
        assert reply.status == 200, reply.body
        return reply

    assert explained("", {"text_input": "a", "temperature": 1}).json()["strategy"] == "greedy"
    assert b"Triton default" in explained("", {"stop_words": "x"}).body
    tensor = {"name": "beam_width", "datatype": "INT32", "shape": [1, 1], "data": [2]}
    assert (
        explained("&model=tensorrt_llm", {"inputs": [tensor]}).json()["strategy"] == "beam_search"
    )
