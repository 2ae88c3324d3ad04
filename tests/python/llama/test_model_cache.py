"""The Model interface over libllama: sharing, truncating, growing and filling the cache."""

import numpy as np
import pytest
from model_probe import ProbeError
from tiny_checkpoints import VOCAB_SIZE, reference_logits, save, token_ids


@pytest.fixture
def reference(tmp_path):
    model = save("tinyllama", tmp_path)
    return lambda ids: reference_logits(model, ids)[-1]


def test_rows_come_in_batch_order(load_model, tmp_path, reference):
    batch = [[5, 0, 255, False], [6, 0, 3, True], [7, 1, 255, True], [8, 0, 0, True]]
    rows = load_model(tmp_path).call("forward", [*batch, [9, 1, 3, True]])
    expected = [reference(ids) for ids in ([6], [5, 7], [8], [6, 9])]
    np.testing.assert_allclose(rows, expected, atol=1e-4)


@pytest.mark.parametrize(("cache_dtype", "tolerance"), [("f32", 2e-4), ("f16", 0.1)])
def test_shared_tokens_count_once_as_the_cache_grows(
    load_model, tmp_path, reference, cache_dtype, tolerance
):
    probe = load_model(tmp_path, cache_tokens=1280, cache_dtype=cache_dtype)
    prompt, filler = token_ids(300), token_ids(724, seed=1)
    probe.logits(prompt, last=0)
    for sequence in range(1, 255):
        probe.call("share", 0, sequence, 300 - sequence)
    probe.logits(filler[:400], sequence=255, last=0)
    probe.logits(filler[400:], sequence=255, start=400, last=0)
    probe.call("truncate", 0, 299)
    batch = [
        [sequence, 300 - sequence, sequence, sequence % 127 == 0] for sequence in range(1, 255)
    ]
    batch += [[1, 299, 0, True], [2, 724, 255, False], [3, 725, 255, True]]
    expected = [prompt[:173] + [127], prompt[:46] + [254], prompt[:299] + [1], filler + [2, 3]]
    rows = probe.call("forward", batch)
    np.testing.assert_allclose(rows, [reference(ids) for ids in expected], atol=tolerance)
    assert probe.logits([4], start=300) is None  # All 1,280 are in use.


def test_a_full_cache_stays_as_it_was(load_model, tmp_path, reference):
    probe = load_model(tmp_path, cache_tokens=256)
    first, second = token_ids(150), token_ids(107, seed=1)
    probe.logits(first, last=0)
    assert probe.logits(second, sequence=1) is None
    np.testing.assert_allclose(probe.logits([9], start=150)[0], reference([*first, 9]), atol=1e-4)
    probe.call("truncate", 0, 0)
    np.testing.assert_allclose(probe.logits(second, 1, last=1)[0], reference(second), atol=1e-4)


def test_misuse_is_an_error_and_changes_nothing(load_model, tmp_path, reference):
    probe = load_model(tmp_path, max_seq_len=3)
    probe.logits([1, 2])
    for call, message in [
        (("forward", [[VOCAB_SIZE, 2, 0, True]]), "not in the vocabulary"),
        (("forward", [[1, 1, 0, True]]), "out of order"),
        (("forward", [[1, 2, 0, True], [1, 3, 0, True]]), "max_seq_len"),
        (("forward", [[1, 0, 256, True]]), "no sequence 256"),
        (("forward", [[1, 0, 1, False]] * 513), "max_batch_tokens"),
        (("share", 0, 1, 3), "tokens that are cached"),
        (("share", 1, 0, 0), "empty sequence"),
        (("truncate", -1, 0), "no sequence -1"),
    ]:
        with pytest.raises(ProbeError, match=message):
            probe.call(*call)
    np.testing.assert_allclose(probe.logits([3], start=2)[0], reference([1, 2, 3]), atol=1e-4)


def test_default_limits_hold_32_clients(load_model, tmp_path, reference):
    info = load_model(tmp_path).info
    assert (info["max_seq_len"], info["max_sequences"]) == (2048, 256)
    assert info["cache_tokens"] == 32 * 2048


def test_streams_beside_a_prompt_get_their_own_rows(load_model, tmp_path, reference):
    # Enough context that the streams and the prompt go in separate passes.
    probe = load_model(tmp_path, cache_dtype="f16")
    contexts = [token_ids(200, seed) for seed in range(70)]
    for sequence, ids in enumerate(contexts):
        probe.logits(ids, sequence, last=0)
    prompt = token_ids(100, seed=99)
    batch = [[7, 200, sequence, sequence % 23 == 0] for sequence in range(70)]
    batch[30:30] = [[token, i, 70, i in (50, 99)] for i, token in enumerate(prompt)]
    expected = [contexts[sequence] + [7] for sequence in (0, 23, 46, 69)]
    expected[2:2] = [prompt[:51], prompt]
    rows = probe.call("forward", batch)
    np.testing.assert_allclose(rows, [reference(ids) for ids in expected], atol=0.1)


@pytest.mark.parametrize(
    ("family", "positions", "options"),
    [("tinyllama", 512, {}), ("tinyllama", 512, {"cache_tokens": 256}), ("gpt2", 256, {})],
    ids=["room", "full cache", "end of the context"],
)
def test_a_pass_that_is_padded_to_a_tile_leaves_no_trace(
    load_model, tmp_path, family, positions, options
):
    ids = token_ids(256)
    expected = reference_logits(save(family, tmp_path, max_position_embeddings=positions), ids)
    probe = load_model(tmp_path, cache_dtype="f16", **options)
    probe.logits(ids[:200], last=0)
    rows = [probe.logits(ids[200:250], start=200), probe.logits(ids[250:], start=250)]
    np.testing.assert_allclose(np.concatenate(rows), expected[200:], atol=0.1)
