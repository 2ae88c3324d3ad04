"""The engine on real models, against transformers in float32."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The capital of France is", "Once upon a time, in a village by the sea,", "Q: Why?\nA:"]


@pytest.fixture(scope="module")
def oracle():
    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(MODEL)


def generate(program, requests, *flags, model=MODEL):
    """Runs the requests as one batch."""
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    out, _ = program.run(
        "generate", model, "--input", "-", "--json", "--threads=1", *flags, stdin=lines
    )
    results = [json.loads(line) for line in out.splitlines()]
    assert len(results) == len(requests)
    return results


def test_beam_texts_and_scores_equal_transformers(program, oracle):
    model, tokenizer = oracle
    settings = [
        (2, {"length_penalty": 0.0, "early_stopping": True}),
        (4, {"length_penalty": 1.0, "early_stopping": False, "no_repeat_ngram_size": 2}),
        (3, {"length_penalty": 2.0, "early_stopping": "never", "repetition_penalty": 1.3}),
    ]
    cases = [(prompt, width, shared) for prompt in PROMPTS for width, shared in settings]
    full_stop = tokenizer.convert_tokens_to_ids(".")  # An EOS id that does come up.
    common = {"use_beam_search": True, "max_tokens": 12, "end_id": full_stop}
    results = generate(program, [{"prompt": p, "n": n} | common | more for p, n, more in cases])

    for (prompt, width, shared), result in zip(cases, results, strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        expected = model.generate(
            **inputs,
            **shared,
            num_beams=width,
            num_return_sequences=width,
            max_new_tokens=12,
            eos_token_id=full_stop,
            pad_token_id=full_stop,
            return_dict_in_generate=True,
            output_scores=True,
        )
        new_ids = expected.sequences[:, inputs.input_ids.shape[1] :].tolist()
        texts = [tokenizer.decode([i for i in ids if i != full_stop]) for ids in new_ids]
        assert [output["text"] for output in result["outputs"]] == texts
        # libllama takes GELU from a table of 16-bit values.
        scores = [output["beam_score"] for output in result["outputs"]]
        assert scores == pytest.approx(expected.sequences_scores.tolist(), rel=5e-3)


def test_prompt_logprobs_equal_transformers_when_read_in_chunks(program, oracle):
    model, tokenizer = oracle
    prompt = " ".join(PROMPTS)
    request = {"prompt": prompt, "max_tokens": 0, "prompt_logprobs": 1}
    [result] = generate(program, [request], "--max-num-tokens=7")

    ids = tokenizer(prompt, return_tensors="pt").input_ids
    with torch.no_grad():
        logprobs = model(ids).logits[0, :-1].log_softmax(-1)
    expected = logprobs.gather(1, ids[0, 1:, None]).flatten().tolist()
    first, *records = result["prompt_logprobs"]
    assert first is None
    assert [record["logprob"] for record in records] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("mode", ["raw", "processed"])
def test_logprobs_of_named_tokens_equal_transformers(program, oracle, mode):
    model, _ = oracle
    named = [50256, 262, 13, 6342]
    request = {"prompt": PROMPTS[0], "max_tokens": 4, "temperature": 0.5, "seed": 1}
    [result] = generate(program, [request | {"logprob_token_ids": named, "logprobs_mode": mode}])

    [output] = result["outputs"]
    ids = torch.tensor([result["prompt_token_ids"] + output["token_ids"][:-1]])
    with torch.no_grad():
        logits = model(ids).logits[0, -len(output["token_ids"]) :]
    expected = (logits / (1 if mode == "raw" else 0.5)).log_softmax(-1)[:, named]
    for record, row in zip(output["logprobs"], expected.tolist(), strict=True):
        assert [entry["token_id"] for entry in record["top"]] == named
        assert [entry["logprob"] for entry in record["top"]] == pytest.approx(row, abs=0.05)


def test_token_healing_draws_as_transformers_would_from_the_shorter_prompt(program, oracle):
    model, tokenizer = oracle
    prompts = ["The link is http:", "The capital of Fra", "Once upon a "]
    results = generate(
        program, [{"prompt": p, "max_tokens": 3, "token_healing": True} for p in prompts]
    )
    for prompt, result in zip(prompts, results, strict=True):
        *kept, last = tokenizer(prompt).input_ids
        start = tokenizer.convert_ids_to_tokens(last)
        allowed = [i for piece, i in tokenizer.get_vocab().items() if piece.startswith(start)]
        with torch.no_grad():
            best = allowed[model(torch.tensor([kept])).logits[0, -1, allowed].argmax()]
        [output] = result["outputs"]
        assert (result["prompt_token_ids"], result["taken_back_token"]) == (kept, last)
        assert output["token_ids"][0] == best != last
        assert prompt + output["text"] == tokenizer.decode(kept + output["token_ids"])


def test_a_draft_model_leaves_seeded_output_unchanged(program):
    sampled = {"temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.1, "max_tokens": 16}
    requests = [{"prompt": prompt, "seed": seed} | sampled for seed, prompt in enumerate(PROMPTS)]
    target = "openai-community/gpt2"
    plain = generate(program, requests, model=target)
    flags = ["--draft-model", MODEL, "--fixed-draft-len", "--max-draft-len=4"]
    drafted = generate(program, requests, *flags, model=target)
    assert [result["outputs"] for result in drafted] == [result["outputs"] for result in plain]
    assert sum(result["usage"]["accepted_tokens"] for result in drafted) >= 12
