import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokendraw as td
import torch
import transformers as hf
from parameter_walk import ACTIVE, EOS, LOGITS, PROMPT, TABLE, VOCAB_SIZE, WALK, check
from serving import REAL_MODEL
from tokendraw.hf import _beams, _steps

torch.set_num_threads(1)
IDS = torch.tensor([[0, 0, 5, 6], [7, 8, 9, 10]])
INPUTS = {"input_ids": IDS, "attention_mask": (IDS != 0).long(), "max_new_tokens": 12}
REPORTS = dict.fromkeys(
    ["return_dict_in_generate", "output_scores", "output_logits", "output_hidden_states"], True
)


@pytest.fixture(scope="module")
def tiny():
    torch.manual_seed(0)
    config = hf.LlamaConfig(
        vocab_size=24, hidden_size=16, intermediate_size=16, num_hidden_layers=1,
        num_attention_heads=2, initializer_range=0.4, pad_token_id=0, eos_token_id=[2, 3],
    )  # fmt: skip
    return hf.LlamaForCausalLM(config).eval()


def ours(model, **options):
    return model.generate(**options, custom_generate=td.hf.generate)


class EndsWithMultipleOfFive(hf.StoppingCriteria):
    def __call__(self, input_ids, scores, **_):
        return input_ids[:, -1] % 5 == 0


class FavoursOdd(hf.LogitsProcessor):
    def __call__(self, input_ids, scores):
        return scores + torch.arange(scores.shape[1]) % 2


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", REAL_MODEL])
def test_real_models_give_transformers_own_output(name):
    tokenizer = hf.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    inputs = tokenizer(["Hello world. Goodbye.", "The sea"], return_tensors="pt", padding=True)
    for options in ({}, {"num_beams": 3, "num_return_sequences": 2, "no_repeat_ngram_size": 2}):
        options |= {**inputs, "max_new_tokens": 12}
        assert torch.equal(ours(model, **options), model.generate(**options))


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_cache": False},
        {"repetition_penalty": 1.3, "min_new_tokens": 4, "bad_words_ids": [[11]]},
        {"logits_processor": [FavoursOdd()]},
        {"stopping_criteria": [EndsWithMultipleOfFive()]},
        {"eos_token_id": None},
        {"cache_implementation": "static"},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_options_give_transformers_own_output(tiny, beams, options):
    options = {**INPUTS, **options, "num_beams": beams, "num_return_sequences": beams}
    assert torch.equal(ours(tiny, **options), tiny.generate(**options))
    got, expected = ours(tiny, **options, **REPORTS), tiny.generate(**options, **REPORTS)
    assert type(got) is type(expected) and got.keys() == expected.keys()
    torch.testing.assert_close(got.hidden_states[0], expected.hidden_states[0])
    if beams == 1:
        torch.testing.assert_close((got.scores, got.logits), (expected.scores, expected.logits))
        return
    torch.testing.assert_close(got.sequences_scores, expected.sequences_scores)
    torch.testing.assert_close(
        tiny.compute_transition_scores(got.sequences, got.scores, got.beam_indices),
        tiny.compute_transition_scores(expected.sequences, expected.scores, expected.beam_indices),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0.7, "top_k": 6, "top_p": 0.9},
        {"temperature": 2.0, "top_p": 0.8, "min_p": 0.3},
        {"temperature": 2.0, "typical_p": 0.7},
    ],
)
def test_samples_follow_transformers_distribution(tiny, options):
    options = {"input_ids": IDS[1:], "max_new_tokens": 1, "do_sample": True, **options}
    expected = tiny.generate(**options, **REPORTS).scores[0][0]
    torch.manual_seed(1)
    got = ours(tiny, **options, **REPORTS, num_return_sequences=4000)
    shares = got.sequences[:, -1].bincount(minlength=24) / 4000
    torch.testing.assert_close(got.scores[0][0], expected)
    torch.testing.assert_close(shares, expected.softmax(-1), atol=0.03, rtol=0)
    assert not shares[expected.isinf()].any()


def test_manual_seed_repeats_a_sample(tiny):
    def run(seed):
        torch.manual_seed(seed)
        return ours(tiny, **INPUTS, do_sample=True, temperature=2.0).tolist()

    assert run(1) == run(1) != run(2)


def test_a_streamer_gets_what_it_gets_from_transformers(tiny):
    class Recorder(list):
        def put(self, value):
            self.append(value.tolist())

        def end(self):
            self.append("end")

    got, expected = Recorder(), Recorder()
    ours(tiny, **INPUTS, streamer=got)
    tiny.generate(**INPUTS, streamer=expected)
    assert got == expected and len(got) > 3

    def wrapper(model, input_ids, **model_kwargs):
        return td.hf.generate(model, input_ids, **model_kwargs)

    got.clear()
    tiny.generate(**INPUTS, streamer=got, custom_generate=wrapper)
    assert got == expected


@pytest.mark.parametrize("beams", [1, 3])
def test_a_float64_model_gives_transformers_own_output(tiny, beams):
    model, options = copy.deepcopy(tiny).double(), {**INPUTS, "num_beams": beams}
    assert torch.equal(ours(model, **options), model.generate(**options))


def test_a_row_that_has_ended_needs_no_token(tiny):
    def ends_the_first_row(input_ids, scores):
        scores = scores.clone()
        scores[:, 2:4] = scores[0] = -torch.inf
        if input_ids.shape[1] == IDS.shape[1]:
            scores[0, 2] = 0
        return scores

    options = {**INPUTS, "logits_processor": [ends_the_first_row]}
    assert torch.equal(ours(tiny, **options), tiny.generate(**options))
    with pytest.raises(td.RowError, match="row 0"):
        ours(tiny, **options, eos_token_id=3)


def test_beams_from_another_device_keep_their_best_candidates():
    rows = torch.tensor([[-1.0, -3.0, -2.0]])
    assert _beams._best_on_host(rows, 2).tolist() == [[-1, -torch.inf, -2]]


def test_what_we_cannot_honour_is_refused(tiny):
    for options, message in [
        ({"num_beams": 2, "do_sample": True}, "beam_sample"),
        ({"prompt_lookup_num_tokens": 3}, "assisted_generation"),
        ({"assistant_model": tiny}, "assistant_model"),
        ({"synced_gpus": True}, "synced_gpus"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours(tiny, **INPUTS, **options)


def test_synced_gpus_is_refused_where_transformers_turns_it_on(tiny, monkeypatch):
    monkeypatch.setattr(hf.generation.utils, "_get_torch_distributed_world_size", lambda: 2)
    expected = ours(tiny, **INPUTS)
    monkeypatch.setattr(tiny, "_is_fsdp_managed_module", True, raising=False)
    with pytest.raises(ValueError, match="synced_gpus"):
        ours(tiny, **INPUTS)
    assert torch.equal(ours(tiny, **INPUTS, synced_gpus=False), expected)


def test_a_call_that_cannot_find_its_streamer_is_refused(tiny):
    def on_another_thread(model, input_ids, **model_kwargs):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(td.hf.generate, model, input_ids, **model_kwargs).result()

    with pytest.raises(RuntimeError, match="cannot find the call of transformers' generate"):
        tiny.generate(**INPUTS, custom_generate=on_another_thread)


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
def test_each_parameter_acts_or_is_refused(tiny, row):
    """This route takes transformers' own options, so only the names that we share can act."""

    def run(**options):
        torch.manual_seed(1)
        strategy = {"num_beams": 4} if row.section == "Beam search" else {"do_sample": True}
        return ours(tiny, **INPUTS | {"max_new_tokens": 40}, **strategy, **options).tolist()

    option = {row.name: ACTIVE[row.name]}
    if row.name == "token_healing":  # transformers gives no custom loop its tokenizer.
        with pytest.raises(ValueError, match="token healing"):
            run(**option)
        return
    if not hasattr(hf.GenerationConfig(), row.name):
        with pytest.raises(ValueError, match=f"'{row.name}'"):
            run(**option)
        return
    ends_soon = {"early_stopping": True, "length_penalty": 2.0, "eos_token_id": list(range(12, 24))}
    base = ends_soon if row.name == "early_stopping" else {}
    assert run(**base) == run(**base) != run(**base | option)


P = td.SamplingParams


def by_batch_sampler(model, params):
    """The tokens that BatchSampler draws after each of IDS, without its padding."""
    outputs = []
    for row, ids in enumerate(IDS):
        prompt, output, sampler = ids[ids != 0].tolist(), [], td.BatchSampler(24, [2, 3])
        sampler.add("prompt", params, prompt)
        sampler.fork("prompt", row, sequence=row)
        while sampler.finish_reason(row) is None:
            logits = model(torch.tensor([prompt + output])).logits[:, -1]
            output += sampler.step(logits, [row]).tolist()
        outputs.append(output)
    return [output + [0] * (max(map(len, outputs)) - len(output)) for output in outputs]


@pytest.mark.filterwarnings("ignore:Using the model-agnostic default")
@pytest.mark.parametrize(
    ("values", "needs_host"),
    [
        ({"temperature": None}, False),
        ({"typical_p": 0.8, "xtc_probability": 0.5, "ignore_eos": True}, False),
        ({"logit_bias": {5: 3}, "allowed_token_ids": range(1, 12), "stop_token_ids": [7]}, False),
        ({"repetition_penalty": 1.5, "frequency_penalty": 0.7, "end_id": 23}, False),
        ({"presence_penalty": 2, "prompt_ignore_length": 1, "min_tokens": 9}, True),
        ({"no_repeat_ngram_size": 2, "bad_token_ids": [[5, 6, 7]], "top_p_decay": 0.9}, True),
    ],
)
def test_sampling_params_give_batch_samplers_tokens(tiny, monkeypatch, values, needs_host):
    # The model's own defaults give way, and so does transformers' limit of 20 tokens.
    for name, value in {"do_sample": True, "top_k": 2, "temperature": 0.1}.items():
        monkeypatch.setattr(tiny.generation_config, name, value)
    if not needs_host:
        monkeypatch.delattr(_steps, "BatchSampler")
    params = P(**{"temperature": 1.5, "seed": 3, "max_tokens": 24} | values)
    got = ours(tiny, **INPUTS | {"max_new_tokens": None}, sampling_params=params)
    assert got[:, IDS.shape[1] :].tolist() == by_batch_sampler(tiny, params)


@pytest.mark.filterwarnings("ignore:Using the model-agnostic default")
@pytest.mark.parametrize("row", WALK)
def test_each_of_sampling_params_acts_or_is_refused(tiny, row):
    def table_model(input_ids, _):
        return torch.from_numpy(LOGITS)[input_ids[:, -1]]

    def run(params):
        options = {"logits_processor": [table_model], "sampling_params": params}
        return ours(small, input_ids=torch.tensor([PROMPT] * 8), **options).tolist()

    config = copy.deepcopy(tiny.config)
    config.vocab_size, config.eos_token_id, config.pad_token_id = VOCAB_SIZE, EOS, EOS
    small = hf.LlamaForCausalLM(config).eval()
    has_no_output = row.name in ("n", "best_of", "use_beam_search") or "logprob" in row.name
    base = {"temperature": 1, "seed": 1, "max_tokens": 8}
    is_refused = has_no_output or row.needs in ("text", "model") or row.section == "Beam search"
    check(run, base, row.name, is_refused=is_refused)


def test_sampling_params_without_a_seed_follow_manual_seed(tiny):
    def run(seed):
        torch.manual_seed(seed)
        return ours(tiny, **INPUTS, sampling_params=P(temperature=2)).tolist()

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize("min_tokens", [None, 1])
def test_a_failed_row_raises_with_sampling_params(tiny, min_tokens):
    params = P(min_tokens=min_tokens)

    def bans_second_row(_, scores):
        return scores.index_fill(0, torch.tensor(1), -torch.inf)

    with pytest.raises(td.RowError, match="row 1: no token") as caught:
        ours(tiny, **INPUTS, sampling_params=params, logits_processor=[bans_second_row])
    assert caught.value.results[1] == -1


@pytest.mark.filterwarnings("ignore:Using the model-agnostic default")
def test_sampling_params_give_several_samples_of_a_prompt(tiny):
    output = tiny.generate(
        torch.tensor([[1, 2]]),
        custom_generate=td.hf.generate,
        sampling_params=td.SamplingParams(temperature=2, seed=1, max_tokens=8, ignore_eos=True),
        do_sample=True,
        num_return_sequences=3,
    )
    assert len({tuple(row) for row in output.tolist()}) == 3


def test_what_conflicts_with_sampling_params_is_refused(tiny):
    static = {"max_new_tokens": None, "cache_implementation": "static"}
    for params, options, name in [
        (P(), {"do_sample": True}, "do_sample"),
        (P(max_tokens=3), {}, "max_new_tokens"),
        (P(repetition_penalty=2), {"repetition_penalty": 2.0}, "repetition_penalty"),
        (P(), {"num_beams": 2}, "num_beams"),
        (P(), REPORTS, "output_scores"),
        (P(max_tokens=99), static, "max_tokens"),
        (P(stop_token_ids=[24]), {}, "stop_token_ids"),
    ]:
        with pytest.raises(ValueError, match=f"^{name}: "):
            ours(tiny, **INPUTS | options, sampling_params=params)
    with pytest.raises(TypeError, match="sampling_params"):
        ours(tiny, **INPUTS, sampling_params={"top_p": 0.5})
