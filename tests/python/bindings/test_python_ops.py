"""tokendraw.ops: on the CPU, and by the CUDA route on the host shim and on a card."""

import mmap
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tokendraw as td
import torch
from cuda_route import HostReads, both, needs_card, no_driver, on_card, on_shim
from tokendraw import _core, ops
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_map_only

__all__ = ["both", "no_driver", "on_card", "on_shim"]  # Fixtures.

P = td.SamplingParams
VOCAB, WORDS = 300, 10
NEUTRAL = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "top_n_sigma": 0.0}
NEUTRAL |= {"typical_p": 1.0, "xtc_probability": 0.0, "xtc_threshold": 0.1}
PENALTIES = {"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
# The request in each slot. Every number is exact in float32.
REQUESTS = [
    P(temperature=0, seed=0),
    P(temperature=0.75, top_p=0.875, seed=-1, repetition_penalty=1.5),
    P(top_k=20, seed=2, presence_penalty=0.5, frequency_penalty=0.25),
    P(min_p=0.015625, seed=3, repetition_penalty=0.75, frequency_penalty=-0.25),
    P(top_n_sigma=1.5, seed=4),
    P(typical_p=0.5, xtc_probability=0.5, xtc_threshold=0.03125, seed=5),
]
PROMPT = [1, 2, 64, 299]
NAMES = ["sample", "sample_with_logprobs", "probs", "verify_draft"]


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def random_logits(*shape, seed=0):
    logits = torch.randn(*shape, VOCAB, generator=torch.Generator().manual_seed(seed))
    logits[..., PROMPT] += 4  # So that the penalties matter.
    return logits


def bits(tokens):
    words = torch.zeros(WORDS, dtype=torch.int64)
    for token in tokens:
        words[token // 32] |= 1 << token % 32
    return words.int()


MASKS = torch.stack([bits(range(0, VOCAB, 2)), bits(range(60, VOCAB))])


def by_slot():
    """REQUESTS as an engine keeps them."""

    def column(name, neutral):
        return torch.tensor([each.to_dict().get(name, neutral) for each in REQUESTS])

    penalties = [column(*each) for each in PENALTIES.items()]
    counts = torch.zeros(len(REQUESTS), VOCAB, dtype=torch.int32)
    return {name: column(name, neutral) for name, neutral in NEUTRAL.items()} | {
        "seeds": torch.tensor([0, -1, 2, 3, 4, 5]),
        "penalties": ops.Penalties(*penalties, bits(PROMPT).repeat(len(REQUESTS), 1), counts),
    }


def call_of(name, rows=5):
    """The logits and other arguments of a call that mixes every kind of row."""
    steps = 3 if name == "verify_draft" else 1
    options = by_slot() | {
        "positions": torch.arange(rows) * 3,
        "slots": torch.arange(rows, 0, -1, dtype=torch.int32) % len(REQUESTS),
        "mask": MASKS,
        "mask_rows": torch.arange(rows * steps, dtype=torch.int32) % 3 - 1,
    }
    options["penalties"].counts[:, 2] = 3
    if name != "verify_draft":
        return random_logits(rows), options | ({"top_count": 3} if "logprobs" in name else {})
    logits = random_logits(rows, steps)
    draft = {"draft_tokens": logits[:, :2].argmax(-1).int()}
    return logits, options | draft | {"draft_probs": logits[:, :2].softmax(-1)}


def test_importing_tokendraw_does_not_import_pytorch():
    code = "import sys, tokendraw; assert 'torch' not in sys.modules; tokendraw.ops.sample"
    path = {"PYTHONPATH": str(Path(td.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", code], env=os.environ | path, check=True)


@pytest.mark.parametrize("name", NAMES)
def test_each_operator_takes_every_filter_on_both_devices(name):
    operator = getattr(torch.ops.tokendraw, name).default
    assert getattr(ops, name) is operator and list(NEUTRAL) == _core.filter_names()
    assert set(NEUTRAL) <= {each.name for each in operator._schema.arguments}
    assert all(map(operator.has_kernel_for_dispatch_key, ["CPU", "CUDA"]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_results_are_those_of_td_sample(both, dtype):
    logits, options = call_of("sample", rows=12)
    logits, options["penalties"] = logits.to(dtype), None
    params = [REQUESTS[slot].replace(**dict.fromkeys(PENALTIES)) for slot in options["slots"]]
    mask = torch.cat([MASKS, ints([[-1] * WORDS])])[options["mask_rows"]]
    places = {"positions": options["positions"], "mask": mask}

    tokens, status = both(ops.sample, logits, **options)
    assert tokens.dtype == status.dtype == torch.int32 and not status.any()
    assert tokens.tolist() == td.sample(logits, params, **places).tolist()
    probs, _ = both(ops.probs, logits, **options)
    torch.testing.assert_close(probs, td.probs(logits, params, **places))
    for mode in ("raw", "processed"):
        tokens, _, *reports = both(
            ops.sample_with_logprobs, logits, **options, top_count=3, logprobs_mode=mode
        )
        asking = [each.replace(logprobs=3, logprobs_mode=mode) for each in params]
        expected = td.sample_with_logprobs(logits, asking, **places)
        torch.testing.assert_close((tokens, *reports), tuple(expected), check_dtype=False)


@pytest.mark.parametrize(
    "values",
    [{"top_n_sigma": 0.5}, {"typical_p": 0.125}, {"xtc_probability": 1.0}, {"min_p": 0.5}],
    ids=lambda values: next(iter(values)),
)
def test_a_filter_acts_when_it_is_the_only_argument(both, values):
    logits, rows = random_logits(16) * 1.5, torch.arange(16)
    columns = {name: torch.full((16,), value) for name, value in values.items()}
    tokens, _ = both(ops.sample, logits, rows * 0, rows, **columns)
    assert tokens.tolist() == td.sample(logits, P(seed=0, **values), rows).tolist()
    assert tokens.tolist() != ops.sample(logits, rows * 0, rows)[0].tolist()


def test_a_decode_loop_with_slots_gives_batch_samplers_tokens(both):
    state, sampler = by_slot(), td.BatchSampler(VOCAB)
    for slot, params in enumerate(REQUESTS):
        sampler.add(slot, params.replace(prompt_ignore_length=len(PROMPT)), PROMPT)
    lengths = torch.zeros(len(REQUESTS), dtype=torch.int64)
    for step in range(16):
        slots = torch.randperm(6, generator=torch.Generator().manual_seed(step))[:4].int()
        logits, mask_rows = random_logits(4, seed=step), ints([0, 1, 1, 0])
        tokens, _ = both(
            ops.sample, logits, **state, positions=lengths[slots], slots=slots, mask=MASKS,
            mask_rows=mask_rows,
        )  # fmt: skip
        expected = sampler.step(logits, slots.tolist(), mask=MASKS[mask_rows])
        assert tokens.tolist() == expected.tolist()
        state["penalties"].counts[slots, tokens] += 1
        lengths[slots] += 1


def test_penalties_follow_their_formula(both):
    logits, options = call_of("probs", rows=6)
    penalties = options["penalties"]
    penalties.counts.random_(-2, 3, generator=torch.Generator().manual_seed(0))
    penalties.prompt[:, -1] |= -(1 << 12)  # Bits past the vocabulary are ignored.
    repetition, presence, frequency = (each[:, None] for each in penalties[:3])
    counts = penalties.counts.clamp(min=0)
    is_seen = (counts > 0).index_fill(1, torch.tensor(PROMPT), True)
    expected = logits.where(~is_seen, (logits / repetition).where(logits > 0, logits * repetition))
    expected -= presence * (counts > 0) + frequency * counts
    before = logits.clone()
    probs, _ = both(ops.probs, logits, penalties=penalties)
    torch.testing.assert_close(probs, expected.softmax(-1))
    assert torch.equal(logits, before)


def test_a_draft_of_the_targets_own_tokens_stands_with_penalties(both):
    logits, state = random_logits(6, 1).repeat(1, 5, 1), by_slot()
    positions, steps = torch.arange(6), []
    counted = state | {"penalties": state["penalties"]._replace(counts=torch.zeros(6, VOCAB).int())}
    for step in range(5):
        steps.append(ops.sample(logits[:, step], positions=positions + step, **counted)[0])
        counted["penalties"].counts[range(6), steps[-1]] += 1
    expected = torch.stack(steps, 1)
    draft, lengths = expected[:, :4].clone(), ints([4, 4, 4, 4, 2, 4])
    draft[5, 1] ^= 1
    tokens, status, accepted = both(
        ops.verify_draft, logits, draft, positions=positions, draft_lengths=lengths, **state
    )
    expected[4, 3:] = expected[5, 2:] = -1
    assert accepted.tolist() == [4, 4, 4, 4, 2, 1] and not status.any()
    assert torch.equal(tokens, expected)


def test_rejection_sampling_is_that_of_td_verify_draft(both):
    logits, options = call_of("verify_draft", rows=12)
    both(ops.verify_draft, logits, **options)
    options |= dict.fromkeys(["penalties", "mask", "mask_rows"])
    params = [REQUESTS[slot].replace(**dict.fromkeys(PENALTIES)) for slot in options["slots"]]
    tokens, _, accepted = both(ops.verify_draft, logits, **options)
    rest = (options[name] for name in ("draft_tokens", "draft_probs", "positions"))
    expected = td.verify_draft(logits, params, *rest)
    assert [tokens.tolist(), accepted.tolist()] == [each.tolist() for each in expected]
    assert len(set(accepted.tolist())) > 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("slots", 6), ("slots", -1), ("mask_rows", 2), ("positions", -1), ("positions", 2**32),
        ("temperature", -1), ("top_k", -1), ("top_p", torch.nan), ("typical_p", 0),
        ("repetition", 0), ("presence", torch.inf), ("frequency", torch.nan),
    ],
)  # fmt: skip
def test_a_bad_value_fails_its_row_alone(both, name, value):
    logits, options = call_of("sample")
    expected, _ = ops.sample(logits, **options)
    # Row 3 has slot 2.
    index = 3 if name in ("slots", "mask_rows", "positions") else 2
    (options | options["penalties"]._asdict())[name][index] = value
    tokens, status, *_ = both(
        ops.sample_with_logprobs, logits, **options, fallback_token=77, top_count=2
    )
    expected[3] = 77
    assert torch.equal(tokens, expected) and status.tolist() == [0, 0, 0, ops.Status.BAD_PARAMS, 0]
    assert not both(ops.probs, logits, **options)[0][3].any()


def test_bad_logits_and_edits_fail_their_rows(both):
    logits, zeros = random_logits(5), torch.zeros(5, dtype=torch.int64)
    logits[0, 7], logits[1] = torch.nan, -torch.inf
    one, boost = torch.tensor([1.0, 99.0]).view(torch.int32).tolist()
    edits = ints([[token, one, boost] for token in (9, 8, VOCAB, 11)])
    starts = ints([0, 0, 0, 2, 3, 4])
    tokens, status = both(ops.sample, logits, zeros, zeros, edits=edits, edit_starts=starts)
    assert tokens.tolist() == [0, 0, 0, 0, 11]
    assert [ops.Status(code).name for code in status.tolist()] == [
        "NOT_FINITE", "NOTHING_LEFT", "BAD_PARAMS", "BAD_PARAMS", "OK",
    ]  # fmt: skip
    _, status = both(ops.probs, logits[2:4], mask=MASKS[:0], mask_rows=ints([-1, 0]))
    assert status.tolist() == [0, ops.Status.BAD_PARAMS]


def test_a_bad_draft_fails_its_sequence_alone(both):
    logits, zeros = random_logits(6, 3), torch.zeros(6, dtype=torch.int64)
    draft, probs = logits[:, :2].argmax(-1).int(), logits[:, :2].softmax(-1)
    draft[0, 1], probs[1, 1], logits[3, 1, 0] = VOCAB, 0, torch.nan
    draft[4, 0], probs[4, 1] = draft[4, 0] ^ 1, -1  # Bad only after a token that is rejected.
    tokens, status, accepted = both(
        ops.verify_draft, logits, draft, zeros, zeros, zeros.float(), fallback_token=77,
        draft_probs=probs, draft_lengths=ints([2, 2, 3, 2, 2, 2]),
    )  # fmt: skip
    assert status.tolist() == [3, 3, 3, 1, 3, 0] and accepted.tolist() == [0, 0, 0, 1, 0, 2]
    assert tokens[[0, 3]].tolist() == [[77, -1, -1], [draft[3, 0], 77, -1]]


@pytest.mark.parametrize("name", NAMES)
def test_any_layout_and_width_gives_the_same(both, name):
    def spread(tensor, axis):
        return tensor.repeat_interleave(2, axis).unflatten(axis, (-1, 2)).select(axis + 1, 0)

    operator, (logits, options) = getattr(ops, name), call_of(name)
    expected = operator(logits, **options)
    for change in (lambda each: spread(each, 0), lambda each: spread(each, each.dim() - 1)):
        got = both(operator, change(logits), **tree_map_only(torch.Tensor, change, options))
        torch.testing.assert_close(got, expected)
    options |= {name: options[name].int() for name in ("seeds", "positions", "top_k")}
    options |= {"top_p": options["top_p"].double(), "mask": MASKS.view(torch.uint32)}
    got = both(operator, logits.requires_grad_(), **options)
    torch.testing.assert_close(got, expected)
    assert not any(each.requires_grad for each in got)


@pytest.mark.parametrize("name", NAMES)
def test_an_empty_batch(both, name):
    logits, options = call_of(name, rows=0)
    assert all(len(each) == 0 for each in both(getattr(ops, name), logits, **options))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": torch.zeros(VOCAB)}, ValueError, r"logits: .*\[rows, vocab\]"),
        ({"logits": torch.zeros(5, 0)}, ValueError, r"logits: .*got \[5, 0\]"),
        ({"logits": torch.zeros(5, VOCAB).double()}, TypeError, "logits: .*got torch.float64"),
        ({"seeds": torch.zeros(6)}, TypeError, "seeds: must be integers"),
        ({"positions": torch.arange(6)}, ValueError, r"positions: .*\[5\].*got \[6\]"),
        ({"top_p": torch.ones(5)}, ValueError, "top_p: must have 6 entries, as seeds has, got 5"),
        ({"top_p": torch.ones(6).half()}, TypeError, "top_p: must be float32 or float64"),
        ({"top_p": torch.tensor(1.0)}, ValueError, r"top_p: .*\[slots\]"),
        ({"top_p": 0.9}, RuntimeError, "top_p"),
        ({"top_p": torch.ones(6, device="meta")}, ValueError, "top_p: .*device of logits"),
        ({"slots": None}, ValueError, "seeds: must have 5 entries, as logits has, got 6"),
        ({"slots": torch.arange(5)}, TypeError, "slots: must be int32"),
        ({"mask": MASKS[:, 1:]}, ValueError, "mask: .*10 or more"),
        ({"mask": MASKS.bool()}, TypeError, "mask: must be int32"),
        ({"mask": None}, ValueError, "mask_rows: needs mask"),
        ({"mask_rows": None}, ValueError, "mask: without mask_rows, must have 5 rows"),
        ({"bias": torch.zeros(5, 3)}, ValueError, "bias: .*300"),
        ({"edits": ints([[1, 2, 3]])}, ValueError, "edit_starts"),
        ({"penalties": ops.Penalties(torch.ones(6))}, ValueError, "penalties: .*last two"),
        ({"penalties": ops.Penalties(counts=MASKS)}, ValueError, "penalties.counts: .*300"),
        ({"penalties": ops.Penalties(prompt=MASKS)}, ValueError, "penalties.prompt: .*6 entries"),
        ({"fallback_token": 2**31}, ValueError, "fallback_token"),
        ({"top_count": -1}, ValueError, "top_count"),
        ({"logprobs_mode": "cooked"}, ValueError, "logprobs_mode"),
    ],
    ids=lambda value: "" if not isinstance(value, dict) else next(iter(value)),
)
def test_a_wrong_argument_is_named(change, error, message):
    logits, options = call_of("sample")
    with pytest.raises(error, match=message):
        ops.sample_with_logprobs(**{"logits": logits} | options | change)


def test_wrong_drafts_and_a_coin_without_a_seed_are_named():
    logits, options = call_of("verify_draft")
    for name in ("draft_tokens", "draft_probs"):
        with pytest.raises(ValueError, match=f"{name}: must have the shape"):
            ops.verify_draft(logits, **options | {name: options[name][:, :1]})
    with pytest.raises(ValueError, match="xtc_probability: needs seeds"):
        ops.probs(logits[0], xtc_probability=torch.ones(3))


DEVICES = ["cpu", pytest.param("cuda", marks=needs_card, id="on_card")]


def on_device(call, device):
    return tree_map_only(torch.Tensor, lambda each: each.to(device), call)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, device):
    logits, options = on_device(call_of(name), device)
    torch.library.opcheck(getattr(ops, name), (logits.requires_grad_(),), options)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_one_compiled_graph_serves_every_batch_size(name, device):
    operator = getattr(ops, name)

    def step(logits, options):
        return operator(logits * 2, **options)

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(step, backend=counter, fullgraph=True, dynamic=True)
    for rows in (7, 11):
        call = on_device(call_of(name, rows), device)
        torch.testing.assert_close(compiled(*call), step(*call), rtol=0, atol=0)
    assert counter.frame_count == 1


@pytest.mark.parametrize("name", NAMES)
def test_tensors_without_values_give_the_same_shapes(name):
    operator, call = getattr(ops, name), call_of(name)
    expected = [(each.shape, each.dtype) for each in operator(call[0], **call[1])]
    logits, options = on_device(call, "meta")
    assert [(each.shape, each.dtype) for each in operator(logits, **options)] == expected
    with FakeTensorMode():
        logits, options = tree_map_only(
            torch.Tensor,
            lambda each: torch.empty(each.shape, dtype=each.dtype, device="cuda"),
            call,
        )
        got = operator(logits, **options)
    assert [(each.shape, each.dtype) for each in got] == expected and got[0].is_cuda


@pytest.mark.parametrize("name", NAMES)
def test_the_cuda_route_reads_nothing_on_the_host(on_shim, monkeypatch, name):
    logits, options = call_of(name)
    with HostReads() as reads:
        on_shim(getattr(ops, name), logits, **options)
    assert reads.names == []

    # It does see a read inside the kernel.
    monkeypatch.setattr(ops, "_on_cpu", lambda *_: (logits[0].max().item(), logits.cpu()))
    with HostReads() as reads:
        getattr(ops, name)(logits, **options)
    assert reads.names == ["item", "cpu"]


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
@pytest.mark.parametrize("name", NAMES)
def test_the_native_code_reaches_the_launch_with_memory_that_cannot_be_read(
    no_driver, monkeypatch, name
):
    """As the host cannot read a GPU's. A build without CUDA raises in place of the launch."""

    def unreadable(tensor):
        memory = mmap.mmap(-1, tensor.nbytes, prot=0)
        return torch.frombuffer(memory, dtype=tensor.dtype).view(tensor.shape)

    logits, options = tree_map_only(torch.Tensor, unreadable, call_of(name))
    monkeypatch.setattr(ops._cuda, "require_device", lambda: None)
    with no_driver(), pytest.raises(RuntimeError, match="built without its CUDA back end"):
        getattr(ops, name)(logits, **options)


@needs_card
@pytest.mark.parametrize("name", NAMES)
def test_a_cuda_graph_on_card_replays_with_new_values(name):
    """A capture fails if anything waits for the device."""
    operator, call = getattr(ops, name), call_of(name)
    logits, options = on_device(call, "cuda")
    operator(logits, **options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = operator(logits, **options)
    for _ in range(3):
        options["positions"] += 1
        call[1]["positions"] += 1
        graph.replay()
        torch.testing.assert_close(got, operator(call[0], **call[1]), check_device=False)
