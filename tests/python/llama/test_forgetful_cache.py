"""The Model interface over libllama, for models with a sliding window or recurrent state."""

import numpy as np
import pytest
from forgetful_models import FAMILIES, Size, forgetful_gguf
from model_probe import ProbeError

IDS = np.random.default_rng(0).integers(0, 256, 3000).tolist()
WINDOWED = ["gemma3", "gpt_oss"]


@pytest.fixture
def load(load_model, tmp_path):
    def start(family, size=None, **options):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.gguf"
        file.write_bytes(forgetful_gguf(family, size))
        return load_model(file, **options)

    return start


def feed(probe, ids, sequence=0, start=0):
    """Gives the last token's logits."""
    for begin in range(0, len(ids), 500):
        rows = probe.logits(ids[begin : begin + 500], sequence, start + begin, last=1)
    return rows[0]


def assert_close(got, expected):
    # libllama takes GELU from a table of 16-bit values.
    np.testing.assert_allclose(got, expected, atol=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_context_is_the_models_own(load, family):
    assert load(family, Size(window=512, context=32768)).info["max_seq_len"] == 32768


@pytest.mark.parametrize("family", FAMILIES)
def test_a_cut_into_what_is_forgotten_is_an_error_until_a_checkpoint_is_loaded(load, family):
    probe = load(family)
    feed(probe, IDS[:100])
    probe.call("checkpoint", 0)
    expected = feed(probe, IDS[100:103], start=100)
    feed(probe, IDS[103:], start=103)
    assert [probe.call("resumable", 0, length) for length in (100, 3000)] == [0, 3000]
    probe.call("share", 0, 9, 100)
    probe.call("truncate", 0, 101)
    with pytest.raises(ProbeError, match="another length"):
        probe.call("resume", 0)
    probe.call("truncate", 0, 100)
    for sequence in (0, 9):
        with pytest.raises(ProbeError, match="cannot go on"):
            feed(probe, IDS[100:103], sequence, 100)
        probe.call("resume", sequence)
        assert_close(feed(probe, IDS[100:103], sequence, 100), expected)


@pytest.mark.parametrize("family", WINDOWED)
def test_a_window_gives_the_right_logits_wherever_it_says_that_it_can_resume(load, family):
    probe, fresh = load(family), load(family)
    expected = np.concatenate([fresh.logits(IDS[i : i + 500], start=i) for i in (0, 500, 1000)])
    feed(probe, IDS[:1400])
    for position in range(1400, 1500):
        probe.logits(IDS[position : position + 1], start=position, last=0)
    least = next(n for n in range(1, 1501) if probe.call("resumable", 0, n))
    assert 24 < least < 1500
    probe.call("truncate", 0, least)
    assert_close(probe.logits([IDS[least]], start=least)[0], expected[least])


@pytest.mark.parametrize("family", [*WINDOWED, "lfm2_with_window"])
def test_shared_cells_that_left_the_window_do_not_fill_it(load, family):
    # Three sequences hold every cell, so libllama reuses none of them by itself.
    probe = load(family, cache_tokens=4096)
    for start in range(0, 3000, 100):
        for other in (1, 2):
            probe.call("truncate", other, 0)
            probe.call("share", 0, other, start)
        feed(probe, IDS[start : start + 100], start=start)
    expected = feed(load(family), [*IDS[:2900], 7])
    assert_close(feed(probe, [7], 2, 2900), expected)


@pytest.mark.parametrize("family", WINDOWED)
def test_many_windows_fit_a_cache_that_holds_their_shared_tokens_once(load, family):
    probe = load(family, Size(window=64), cache_tokens=512)
    feed(probe, IDS[:200])
    probe.call("checkpoint", 0)
    for sequence in range(1, 60):
        probe.call("share", 0, sequence, 200)
        probe.call("resume", sequence)
    rows = probe.call("forward", [[7, 200, sequence, True] for sequence in range(60)])
    assert_close(rows, [feed(load(family, Size(window=64)), [*IDS[:200], 7])] * 60)


@pytest.mark.parametrize("family", ["lfm2", "qwen35", "mamba"])
def test_recurrent_states_stay_apart_in_any_order_and_as_they_grow_in_number(load, family):
    probe, fresh = load(family), load(family)
    last = probe.info["max_sequences"] - 1
    texts = {}
    for step, order in enumerate([[2, 0], [0, 7, 2], [last, 2, 30, 0, 7], [7, last, 0]]):
        batch = []
        for sequence in order:
            text = texts.setdefault(sequence, [])
            for token in IDS[10 * step + sequence :][: 1 + sequence % 3]:
                batch.append([token, len(text), sequence, False])
                text.append(token)
            batch[-1][-1] = True
        for sequence, row in zip(order, probe.call("forward", batch), strict=True):
            fresh.call("truncate", 0, 0)
            assert_close(row, feed(fresh, texts[sequence]))


def test_memory_is_for_the_states_that_are_in_use(load):
    def peak_megabytes(probe):
        with open(f"/proc/{probe.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if "VmHWM" in line) / 1024

    # 256 of these states would take 1.3 GB.
    small = load("qwen35")
    feed(small, IDS[:8])
    large = load("qwen35", Size(state=128, state_heads=16))
    feed(large, IDS[:8])
    assert peak_megabytes(large) - peak_megabytes(small) < 200
