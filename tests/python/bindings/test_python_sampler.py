import copy
import inspect
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tokendraw as td
import torch
import transformers as hf

P = td.SamplingParams
GREEDY = P()
ROWS = np.random.default_rng(0).normal(0, 3, (6, 1000)).astype(np.float32)


def log(*probs):
    return np.log(np.array(probs, np.float32))


def bitmask(allowed_by_row, vocab_size):
    bits = np.zeros((len(allowed_by_row), -(-vocab_size // 32) * 32), np.uint8)
    for row, allowed in enumerate(allowed_by_row):
        bits[row, allowed] = 1
    return np.packbits(bits, axis=1, bitorder="little").view(np.int32)


VALUES = {
    "boolean": True,
    "number": 0.5,
    "integer": 1,
    "64-bit integer": 2**64 - 1,
    "string": "é",
    "token id": 3,
    "list of token ids": [3, 4],
    "list of token id lists": [[3], [4, 5]],
    "list of integers": [2, 3],
    "list of numbers": [0.5, 1.0],
    "list of strings": ["é", "b"],
    "map of token ids to numbers": {3: -1.5},
    "raw or processed": "processed",
    "false (0), true (1) or never (2)": "never",
    "one of json": {"choice": ["a", "b"]},
}


def test_every_parameter_of_the_table_is_kept_and_typed():
    reference = (Path(__file__).parents[3] / "docs/reference/parameters.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| ([^|]+) \|", reference, re.MULTILINE)
    assert {name for name, _ in rows} == {
        name for name, member in vars(P).items() if isinstance(member, property)
    }
    stub = Path(inspect.getfile(td._core)).with_name("_core.pyi").read_text()
    for name, kind in rows:
        value = VALUES[max((key for key in VALUES if kind.startswith(key)), key=len)]
        if name == "dry_base":
            value += 1
        params = P(**{name: value})
        assert params.to_dict() == {name: value}
        assert getattr(params, name) == value and getattr(GREEDY, name) is None
        assert pickle.loads(pickle.dumps(params)) == copy.deepcopy(params) == params != GREEDY
        assert params.replace(**{name: None}) == GREEDY
        assert f"def {name}(self, /)" in stub
        with pytest.raises(TypeError, match=name):
            P(**{name: object()})


@pytest.mark.parametrize(
    "values, error, message",
    [
        ({"top_p": 1.5}, ValueError, r"top_p: must be in \[0, 1\], got 1.5"),
        ({"temperature": float("nan")}, ValueError, "temperature"),
        ({"temperature": 10**400}, ValueError, "temperature"),
        ({"temperature": "0.5"}, TypeError, "temperature: must be a number, got str"),
        ({"top_k": 2.0}, TypeError, "top_k"),
        ({"top_k": True}, TypeError, "top_k"),
        ({"ignore_eos": 1}, TypeError, "ignore_eos"),
        ({"seed": 2**64}, ValueError, "seed"),
        ({"early_stopping": 3}, ValueError, "early_stopping"),
        ({"stop": "\ud800"}, ValueError, "stop"),
        ({"guided_decoding": {"regexp": "a"}}, ValueError, "guided_decoding"),
        ({"guided_decoding": {"regex": "a", "json_object": True}}, ValueError, "guided_decoding"),
        ({"guided_decoding": {"regex": None, "json_object": False}}, ValueError, "guided_decoding"),
        ({"guided_decoding": {"regex": "a", "json_object": 0}}, TypeError, "json_object"),
        ({"n": 2}, ValueError, "n: must be 1 for greedy"),
        ({"temprature": 1}, TypeError, "did you mean temperature"),
    ],
)
def test_bad_parameters_are_named(values, error, message):
    with pytest.raises(error, match=message):
        P(**values)


@pytest.mark.parametrize(
    "used", [{"json": "{}"}, {"regex": "a"}, {"choice": ["a"]}, {"json_object": True}]
)
def test_a_guide_skips_the_keys_that_are_not_in_use(used):
    unused = dict.fromkeys(["json", "regex", "grammar", "choice", "structural_tag"])
    guide = unused | {"json_object": False} | used
    assert P(guided_decoding=guide) == P(guided_decoding=used)


def test_fresh_seeds_differ_and_fit_a_double():
    sampler = td.BatchSampler(2)
    for key in range(200):
        sampler.add(key, P(temperature=1))
    seeds = {sampler.seed(key) for key in sampler.running}
    assert len(seeds) == 200 and 2**52 <= max(seeds) < 2**53


def test_parameters_read_as_users_write_them():
    params = P(temperature=np.float32(0.5), top_k=np.int64(4), seed=-1, stop="x")
    assert repr(params) == f"SamplingParams(temperature=0.5, top_k=4, seed={2**64 - 1}, stop=['x'])"
    assert (params.strategy(vocab_size=50257), params.strategy(4)) == ("top_k", "temperature")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_types_and_strides_change_nothing(dtype):
    params = P(temperature=0.8, top_p=0.9, seed=7)
    cube = torch.zeros(6, 3, 1007, dtype=dtype, requires_grad=True)
    with torch.no_grad():
        cube[:, -1, 7:] = torch.from_numpy(ROWS)
    view = cube[:, -1, 7:]
    plain = view.detach().float().numpy().copy()
    plain.flags.writeable = False
    tokens, expected = td.sample(view, params, 3), td.sample(plain, params, 3)
    assert tokens.dtype == torch.int64 and isinstance(expected, np.ndarray)
    backwards = td.sample(plain[::-1], params, 3, sequences=range(5, -1, -1))
    assert tokens.tolist() == expected.tolist() == backwards[::-1].tolist()
    assert td.sample(view[2], params, 3, sequences=2).tolist() == expected[2]
    assert td.sample(view[:0], params).shape == (0,)
    assert torch.equal(view.detach().float(), torch.tensor(plain))


def test_probs_match_transformers_filters():
    ids, scores = torch.zeros(6, 1, dtype=torch.long), torch.from_numpy(ROWS)
    warpers = hf.TemperatureLogitsWarper(0.7), hf.TopKLogitsWarper(50), hf.TopPLogitsWarper(0.9)
    expected = hf.LogitsProcessorList(warpers)(ids, scores).softmax(-1)
    got = td.probs(scores, P(temperature=0.7, top_k=50, top_p=0.9))
    torch.testing.assert_close(got, expected)
    assert torch.equal(got > 0, expected > 0)


@pytest.mark.parametrize("typical_p", [0.05, 0.3, 0.9, 0.99])
@pytest.mark.parametrize(("temperature", "top_p"), [(0.7, 1.0), (2.0, 1.0), (2.0, 0.9)])
def test_typical_p_matches_transformers(typical_p, temperature, top_p):
    ids, scores = torch.zeros(6, 1, dtype=torch.long), torch.from_numpy(ROWS)
    warpers = [
        hf.TemperatureLogitsWarper(temperature),
        hf.TopPLogitsWarper(top_p),
        hf.TypicalLogitsWarper(typical_p),
    ]
    expected = hf.LogitsProcessorList(warpers)(ids, scores.double()).softmax(-1).float()
    got = td.probs(scores, P(temperature=temperature, top_p=top_p, typical_p=typical_p))
    torch.testing.assert_close(got, expected)
    assert torch.equal(got > 0, expected > 0)


def test_probs_show_the_side_of_xtcs_coin_that_the_draw_gets():
    rows = np.tile(log(0.9, 0.1), (200, 1))
    params = P(xtc_probability=0.25, xtc_threshold=0.05, seed=3)
    fired = td.probs(rows, params, range(200), sequences=7)[:, 0] == 0
    assert 30 < fired.sum() < 70
    assert (td.sample(rows, params, range(200), sequences=7)[fired] == 1).all()


def test_each_row_has_its_own_parameters_and_place():
    params = [P(temperature=2, top_k=row * 10, seed=row) for row in range(6)]
    together = td.sample(ROWS, params, np.arange(6), sequences=torch.arange(6))
    alone = [td.sample(ROWS[i], params[i], i, sequences=i).item() for i in range(6)]
    assert together.tolist() == alone != td.sample(ROWS, params).tolist()


def test_seeds_repeat_and_their_absence_does_not():
    flat = np.zeros((32, 8), np.float32)
    assert td.sample(flat, P(temperature=1, seed=5), range(32))[:6].tolist() == [2, 7, 4, 3, 6, 6]
    unseeded = P(temperature=1)
    first, second = td.sample(flat, unseeded).tolist(), td.sample(flat, unseeded).tolist()
    assert len(set(first)) > 1 and first != second


def test_masks_biases_and_allowed_ids_combine():
    mask = bitmask([[5, 40, 999]] * 6, 1000)
    params = P(allowed_token_ids=[5, 40, 41], logit_bias={40: 100, 41: 200})
    assert td.sample(ROWS, params, mask=torch.from_numpy(mask)).tolist() == [40] * 6
    # A mask for a tokenizer that is smaller than the model's rows.
    assert td.sample(ROWS, GREEDY, mask=bitmask([[7]] * 6, 64)).tolist() == [7] * 6


def test_logprobs_match_torch():
    draws = td.sample_with_logprobs(torch.from_numpy(ROWS), P(temperature=1.5, seed=1, logprobs=4))
    logprobs = torch.from_numpy(ROWS).log_softmax(-1)
    chosen = logprobs.gather(1, draws.token_ids[:, None])
    torch.testing.assert_close(draws.logprobs, chosen[:, 0])
    assert torch.equal(draws.ranks, 1 + (logprobs > chosen).sum(1))
    torch.testing.assert_close((draws.top_logprobs, draws.top_token_ids), tuple(logprobs.topk(4)))


def test_flushing_denormals_changes_nothing():
    logits, params = np.zeros(8, np.float32), P(top_k=3, top_p=0.5, seed=1)
    expected = td.sample(logits, params)
    torch.set_flush_denormal(True)
    try:
        assert td.sample_with_logprobs(logits, GREEDY).ranks == 1
        assert td.sample(logits, params) == expected
    finally:
        torch.set_flush_denormal(False)


def test_a_bad_row_carries_the_others():
    logits = np.array([[0, 9, 0], [np.nan] * 3, [-np.inf] * 3], np.float32)
    with pytest.raises(td.RowError, match="row 1: a logit is NaN") as caught:
        td.sample(logits, GREEDY)
    assert list(caught.value.rows) == [1, 2] and caught.value.results.tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: td.sample(ROWS.astype(np.float64), GREEDY), TypeError, "logits: .*float64"),
        (lambda: td.sample(ROWS.astype(">f4"), GREEDY), TypeError, "logits"),
        (lambda: td.sample([[1.0]], GREEDY), TypeError, "logits: .*list"),
        (lambda: td.sample(None, GREEDY), TypeError, "logits"),
        (lambda: td.sample(ROWS[None], GREEDY), ValueError, r"logits: .*\[1, 6, 1000\]"),
        (lambda: td.sample(ROWS.T, GREEDY), ValueError, "logits: .*contiguous"),
        (lambda: td.sample(ROWS[:, :0], GREEDY), ValueError, "logits"),
        (lambda: td.sample(ROWS, {"top_k": 1}), TypeError, "params"),
        (lambda: td.sample(ROWS, [GREEDY] * 5), ValueError, "params: .*6 rows, got 5"),
        (lambda: td.sample(ROWS, GREEDY, -1), ValueError, "positions"),
        (lambda: td.sample(ROWS, GREEDY, [0.5] * 6), TypeError, "positions"),
        (lambda: td.sample(ROWS, GREEDY, mask=ROWS), TypeError, "mask"),
        (lambda: td.sample(ROWS, GREEDY, mask=bitmask([[1]], 1000)), ValueError, "mask"),
        (lambda: td.sample(ROWS, P(logit_bias={1000: 1})), ValueError, "logit_bias"),
        (lambda: td.sample(ROWS, P(repetition_penalty=1.1)), ValueError, "repetition_penalty"),
        (lambda: td.sample(ROWS, P(logprobs=0)), ValueError, "logprobs"),
        (lambda: td.verify_draft(ROWS, GREEDY, [1]), ValueError, "logits: .*1 draft tokens"),
        (lambda: td.verify_draft(ROWS[:2], GREEDY, [1000]), ValueError, "draft"),
        (lambda: td.verify_draft(ROWS[:2], GREEDY, [1], ROWS[:1]), ValueError, "draft"),
    ],
)
def test_bad_calls_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_bad_row_has_no_probability_anywhere():
    rows = np.zeros((2, 300), np.float32)
    td.probs(rows, P(temperature=1))  # Leaves its numbers in the memory that the next call gets.
    rows[1, 7] = np.nan
    with pytest.raises(td.RowError) as caught:
        td.probs(rows, P(temperature=1))
    np.testing.assert_allclose(caught.value.results, [[1 / 300] * 300, [0] * 300], rtol=1e-6)


def test_bad_draft_probabilities_are_refused_past_a_rejection():
    logits = np.array([[0, -np.inf]] * 3, np.float32)
    probs = np.array([[0, 1], [2, -1]], np.float32)
    with pytest.raises(ValueError, match="negative"):
        td.verify_draft(logits, P(temperature=1), [1, 0], probs)


def test_a_draft_is_kept_while_it_equals_the_draws():
    params = P(temperature=1, seed=3)
    own = td.sample(ROWS, params, range(10, 16)).tolist()
    drafts = [own[:5], [*own[:2], own[2] ^ 1, *own[3:5]], [own[0], -1, -1, -1, -1]]
    verified = td.verify_draft(np.stack([ROWS] * 3), params, drafts, positions=10, sequences=0)
    assert verified.accepted.tolist() == [5, 2, 1]
    assert verified.token_ids.tolist() == [own, own[:3] + [-1] * 3, own[:2] + [-1] * 4]


@pytest.mark.parametrize("min_p, expected", [(0, [0.5, 0.3, 0.2]), (0.5, [0.625, 0.375, 0])])
def test_rejection_sampling_keeps_the_distribution(min_p, expected):
    count, params = 20_000, P(temperature=1, seed=1)
    draft_logits = np.tile(log(0.1, 0.1, 0.8), (count, 1))
    drafts = td.sample(draft_logits, params, sequences=range(count))
    tokens = td.verify_draft(
        np.tile(log(0.5, 0.3, 0.2), (count, 2, 1)),
        params.replace(min_p=min_p),
        drafts[:, None],
        np.exp(draft_logits)[:, None],
        sequences=range(count),
    ).token_ids
    for column in tokens.T:
        drawn = column[column >= 0]
        assert np.bincount(drawn, minlength=3) / len(drawn) == pytest.approx(expected, abs=0.02)


def test_the_batch_sampler_keeps_each_sequence_apart():
    sampler = td.BatchSampler(vocab_size=2, eos_token_ids=[1])
    sampler.add("penalised", P(frequency_penalty=1, max_tokens=4, ignore_eos=True))
    sampler.add("prompted", P(presence_penalty=1), np.zeros(3, np.int64))
    sampler.add("banned", P(bad_token_ids=[[0, 0, 0]]))
    drawn = {key: [] for key in sampler.running}
    while keys := sampler.running:
        tokens = sampler.step(torch.tensor([[2, 1.5]]).expand(len(keys), 2))
        for key, token in zip(keys, tokens.tolist(), strict=True):
            drawn[key].append(token)
    assert drawn == {"penalised": [0, 1, 0, 1], "prompted": [1], "banned": [0, 0, 1]}
    assert [sampler.finish_reason(key) for key in drawn] == ["length", "stop", "stop"]
    with pytest.raises(ValueError, match="'banned' has finished"):
        sampler.step(ROWS[:1, :2], ["banned"])
    with pytest.raises(ValueError, match="stop: needs a model"):
        sampler.add("text", P(stop="x"))


def test_a_fork_draws_the_same_unless_it_has_its_own_index():
    sampler = td.BatchSampler(1000)
    sampler.add(0, P(temperature=5, logprobs=1))
    sampler.fork(0, 1)
    sampler.fork(0, 2, sequence=1)
    steps = [sampler.step_with_logprobs(ROWS[[0, 0, 0]]) for _ in range(5)]
    first, same, other = np.array([step.token_ids for step in steps]).T.tolist()
    assert first == same != other
    assert steps[0].top_token_ids.tolist() == [[ROWS[0].argmax()]] * 3


@pytest.mark.parametrize("early_stopping, tokens, score", [(0, 4, -0.3466), (1, 2, -0.5249)])
def test_beam_search_step_by_step(early_stopping, tokens, score):
    # EOS is 0. It follows 1, and 2 starts the chain 2, 3, 4.
    with np.errstate(divide="ignore"):
        after = np.log(np.eye(5, dtype=np.float32)[[0, 0, 3, 4, 0]])
        logits = log(0.4, 0.35, 0.25, 0, 0)[None]
    params = P(use_beam_search=True, n=2, max_tokens=10, length_penalty=1)
    search = td.BeamSearch(params.replace(early_stopping=early_stopping), [], 5, [0])
    while not search.finished:
        logits = after[search.step(logits).token_ids]
    best = search.results()[0]
    assert (len(best.token_ids), best.finish_reason) == (tokens, "stop")
    assert best.score == pytest.approx(score, abs=1e-4)


def test_each_beam_has_its_own_mask():
    search = td.BeamSearch(P(use_beam_search=True, n=2, max_tokens=2), [], 1000)
    first = search.step(ROWS[:1], mask=bitmask([[3, 4]], 1000)).token_ids.tolist()
    search.step(ROWS[:2], mask=bitmask([[token * 100] for token in first], 1000))
    assert sorted(one.token_ids for one in search.results()) == [[3, 300], [4, 400]]


def test_the_gil_is_released():
    # With so long an interval, the other thread runs only if this one lets go by itself.
    logits, go, ran = np.zeros((64, 100_000), np.float32), threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(td.sample(logits, GREEDY) is not None and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def run_script(script):
    env = {**os.environ, "PYTHONPATH": os.path.dirname(td.__path__[0])}
    return subprocess.run([sys.executable, "-c", script], env=env, timeout=120).returncode


def test_python_exits_cleanly_while_a_daemon_thread_draws():
    script = """
import threading, numpy as np, tokendraw as td
logits, has_drawn = np.zeros((8, 50_000), np.float32), threading.Event()
def draw():
    while True:
        td.sample(logits, td.SamplingParams(top_p=0.9))
        has_drawn.set()
threading.Thread(target=draw, daemon=True).start()
has_drawn.wait()
"""
    assert run_script(script) == 0


def test_numpy_works_where_torch_is_blocked():
    script = """
import sys, numpy as np, tokendraw as td
sys.modules["torch"] = None
assert td.sample(np.array([0, 1], np.float32), td.SamplingParams()) == 1
"""
    assert run_script(script) == 0


def unseeded_draws():
    td.set_num_threads(3)
    return td.sample(np.zeros((8, 1000), np.float32), P(temperature=1)).tolist()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_has_its_own_seeds_and_threads():
    td.set_num_threads(2)
    try:
        td.sample(ROWS, P(temperature=1))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(unseeded_draws).get(60) != unseeded_draws()
    finally:
        td.set_num_threads(1)


def test_one_seed_over_several_rows_gives_each_its_own_stream():
    rows, params = np.zeros((64, 100), np.float32), td.SamplingParams(temperature=1, seed=7)
    tokens = td.sample(rows, params, 3).tolist()
    assert tokens == td.sample(rows, params, 3, sequences=range(64)).tolist()
    assert len(set(tokens)) > 30
    drafts = np.zeros((64, 0), np.int64)
    assert (
        td.verify_draft(rows[:, None], params, drafts, None, 3).token_ids[:, 0].tolist() == tokens
    )
    # A caller who says what each row is gets just that.
    assert set(td.sample(rows, params, 3, sequences=0).tolist()) == {tokens[0]}
    assert set(td.sample(rows, params, [3] * 64).tolist()) == {tokens[0]}
    assert set(td.sample(rows, [params] * 64, 3).tolist()) == {tokens[0]}


def test_named_logprobs_follow_the_top_ones():
    logits = np.log(np.array([[0.4, 0.3, 0.2, 0.1]], np.float32))
    params = td.SamplingParams(top_k=3, logprobs=1, logprob_token_ids=[3, 0, 2])
    draws = td.sample_with_logprobs(logits, params)
    assert draws.top_token_ids.tolist() == [[0, 3, 2, -1]]
    np.testing.assert_allclose(np.exp(draws.top_logprobs), [[0.4, 0.1, 0.2, 0]], atol=1e-6)
    draws = td.sample_with_logprobs(logits, params.replace(logprobs_mode="processed"))
    np.testing.assert_allclose(np.exp(draws.top_logprobs), [[4 / 9, 0, 2 / 9, 0]], atol=1e-6)
    with pytest.raises(ValueError, match=r"^logprob_token_ids: only sample_with_logprobs"):
        td.sample(logits, td.SamplingParams(logprob_token_ids=[1]))


def test_a_flat_list_of_bad_ids_bans_each_as_in_tensorrt_llm():
    for flat in ([5, 6], np.array([5, 6])):
        assert P(bad_token_ids=flat).bad_token_ids == [[5], [6]]
    with pytest.raises(TypeError, match=r"^bad_token_ids: "):
        P(bad_token_ids=[5, [6]])
