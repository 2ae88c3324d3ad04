"""The route that CUDA tensors take gives the CPU's results, on the host shim and on a card."""

import pytest
import tokendraw as td
import torch
from cuda_route import HostReads, OnCard, both, needs_card, no_driver, on_card, on_shim
from parameter_walk import WALK, check_single_draws
from tokendraw import _core

__all__ = ["both", "no_driver", "on_card", "on_shim"]  # Fixtures.

P = td.SamplingParams
ROWS = torch.randn(4, 3, 300, generator=torch.Generator().manual_seed(0)) * 3
MIXED = [
    P(),
    P(temperature=0.8, top_p=0.9, seed=2**64 - 1),
    P(top_k=20, seed=1, logit_bias={7: 9}),
    P(min_p=0.01, seed=2, allowed_token_ids=range(40, 200)),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_draws_and_distributions_equal_the_cpus(both, dtype):
    logits = ROWS.to(dtype)[:, -1]
    mask = torch.full((4, 9), -0x55555556, dtype=torch.int32)
    both(td.sample, logits, MIXED, [5, 6, 7, 2**32 - 1], sequences=torch.arange(4), mask=mask)
    both(td.sample, logits[1], MIXED[1], 3)
    both(td.probs, logits, MIXED, mask=mask)


def test_band_filters_equal_the_cpus(both):
    xtc = P(temperature=2, xtc_probability=0.5, xtc_threshold=0.01, seed=3)
    params = [P(top_n_sigma=1.5, seed=1), P(typical_p=0.4, seed=2), xtc, xtc.replace(top_k=9)]
    for position in range(4):
        both(td.sample, ROWS[:, 0], params, position, sequences=range(4))
        both(td.probs, ROWS[:, 0], params, position, sequences=range(4))
    draft = ROWS[:, :2].argmax(-1)
    both(td.verify_draft, ROWS, params, draft, ROWS[:, :2].softmax(-1))


@pytest.mark.parametrize("mode", ["raw", "processed"])
@pytest.mark.parametrize("count", [0, 3])
def test_logprobs_equal_the_cpus(both, mode, count):
    params = [one.replace(logprobs=count, logprobs_mode=mode) for one in MIXED]
    both(td.sample_with_logprobs, ROWS[:, 0], params)


def test_draft_checks_equal_the_cpus(both):
    drafts = torch.stack([td.sample(ROWS[:, step], MIXED, 9 + step) for step in (0, 1)], 1)
    drafts[1, 1], drafts[2, 0] = -1, drafts[2, 0] ^ 1
    assert both(td.verify_draft, ROWS, MIXED, drafts, positions=9).accepted.tolist() == [2, 1, 0, 2]
    both(td.verify_draft, ROWS, MIXED, drafts, (ROWS[:, :2] / 2).softmax(-1), [1, 2, 3, 4])
    both(td.verify_draft, ROWS[3], MIXED[3], drafts[3].tolist(), positions=9)


@pytest.mark.parametrize("row", WALK)
def test_each_parameter_acts_or_is_refused(both, row):
    check_single_draws(
        row,
        lambda function, logits, *rest: both(function, torch.from_numpy(logits), *rest),
        ["logprob_token_ids"],
    )


def test_every_kind_of_edit_equals_the_cpus(both):
    dense = P(temperature=1, seed=3, embedding_bias=ROWS[0, 1].tolist(), logit_bias={5: 2})
    many = P(temperature=1, seed=4, logit_bias=dict.fromkeys(range(299, 0, -7), 6.5))
    params = [dense, many, MIXED[3], dense]
    both(td.probs, ROWS[:, 0], params)
    both(td.probs, ROWS[:, 0], params, mask=torch.full((4, 12), 0x7531FF, dtype=torch.int32))
    mask = torch.full((4, 3, 10), 0x7531FF, dtype=torch.int32)
    both(td.verify_draft, ROWS, params, ROWS[:, :2].argmax(-1), mask=mask)


def test_a_logit_bias_is_uploaded_as_its_entries():
    arrays, _ = _core.pack_rows(P(logit_bias={7: 9}), 0, 0, False, 1, 1, 128_256)
    assert "edits" in arrays and sum(len(data) for data, _, _ in arrays.values()) < 100


def test_a_call_reads_only_its_status(on_shim):
    places = {"positions": torch.arange(4), "sequences": torch.tensor(2)}
    expected = td.sample(ROWS[:, 0], MIXED, places["positions"], sequences=2)
    on_device = {name: value.as_subclass(OnCard) for name, value in places.items()}
    for function, arguments in [
        (td.verify_draft, (ROWS, MIXED, ROWS[:, :2].argmax(-1), ROWS[:, :2].softmax(-1))),
        (td.probs, (ROWS[:, 0], MIXED)),
        (td.sample, (ROWS[:, 0], MIXED)),
    ]:
        mask = torch.full((*arguments[0].shape[:-1], 10), -1, dtype=torch.int32)
        with HostReads() as reads:
            got = on_shim(function, *arguments, **on_device, mask=mask)
        assert reads.names == ["tolist"]
    assert torch.equal(got, expected)


def test_empty_batches_and_drafts(on_shim):
    assert on_shim(td.sample, ROWS[0, :0], P()).shape == (0,)
    verified = on_shim(td.verify_draft, ROWS[:, :1], P(), [[]] * 4, positions=torch.tensor(3))
    assert verified.token_ids.tolist() == ROWS[:, :1].argmax(-1).tolist()


def test_rows_without_a_seed_get_their_own(on_shim):
    first, second = (on_shim(td.sample, torch.zeros(16, 300), P(temperature=1)) for _ in range(2))
    assert len(set(first.tolist())) > 1 and first.tolist() != second.tolist()


def test_a_bad_row_carries_the_others(both):
    logits = torch.tensor([[0, 9, 0], [torch.nan] * 3])
    with pytest.raises(td.RowError, match="row 1: a logit is NaN") as caught:
        both(td.sample, logits, P())
    assert caught.value.results.tolist() == [1, -1]


def test_bad_calls_are_named(both):
    for arguments, error, message in [
        ((ROWS[0].double(), P()), TypeError, "logits"),
        ((ROWS, P()), ValueError, "logits"),
        ((ROWS[0], P(), -1), ValueError, "positions"),
        ((ROWS[0], P(), [1, 2]), ValueError, "positions"),
        ((ROWS[0], P(repetition_penalty=2)), ValueError, "repetition_penalty"),
        ((ROWS[0], P(logprobs=0)), ValueError, "logprobs"),
    ]:
        with pytest.raises(error, match=message):
            both(td.sample, *arguments)
    with pytest.raises(ValueError, match="all rows must share logprobs"):
        both(td.sample_with_logprobs, ROWS[0, :2], [P(logprobs=1), P(logprobs=2)])


def test_a_build_without_cuda_says_how_to_get_it(no_driver):
    with no_driver(), pytest.raises(RuntimeError, match="TOKENDRAW_CUDA"):
        td.sample(ROWS[0].as_subclass(OnCard), P())


@needs_card
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_large_batch_on_card_draws_the_cpus_tokens(dtype):
    logits = torch.randn(300, 128_256, generator=torch.Generator().manual_seed(1)) * 2.2
    logits[::2, ::641] += 9
    filters = [{}, {"top_k": 50, "top_p": 0.9}, {"top_p": 0.9}, {"min_p": 0.05}, {"top_k": 900}]
    params = [P(temperature=0.8, seed=row, **filters[row % 5]) for row in range(300)]
    for rows in (1, 5, 32, 300):
        on_host = logits[:rows].to(dtype)
        on_device = on_host.cuda()
        for position in range(20):
            got = td.sample(on_device, params[:rows], position)
            assert got.tolist() == td.sample(on_host, params[:rows], position).tolist()


@needs_card
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3},
        {"do_sample": True, "top_k": 20, "top_p": 0.9},
        {"sampling_params": {"typical_p": 0.9, "frequency_penalty": 0.5, "logit_bias": {7: 2}}},
        {"sampling_params": {"temperature": 1, "no_repeat_ngram_size": 2}},
    ],
)
def test_transformers_on_card_gives_the_cpus_output(options):
    hf = pytest.importorskip("transformers")
    if "sampling_params" in options:
        options = {"sampling_params": P(**options["sampling_params"])}
    torch.manual_seed(0)
    config = hf.GPT2Config(n_embd=32, n_layer=1, n_head=2, initializer_range=0.4)
    model = hf.GPT2LMHeadModel(config).eval()
    outputs = []
    for device in ("cpu", "cuda"):
        torch.manual_seed(1)
        prompts = torch.tensor([[5, 6, 7], [8, 9, 10]], device=device)
        outputs.append(
            model.to(device).generate(
                prompts, max_new_tokens=12, custom_generate=td.hf.generate, **options
            )
        )
    assert outputs[1].is_cuda and outputs[1].tolist() == outputs[0].tolist()
