"""The sampling values that a GGUF file recommends."""

import pytest
from tiny_gguf import ATTENTION, LLAMA, gguf, two_layers


def write(folder, values):
    settings = ATTENTION | {f"general.sampling.{key}": value for key, value in values.items()}
    (folder / "m.gguf").write_bytes(gguf("llama", settings, two_layers(LLAMA)))
    return folder / "m.gguf"


SAME_NAMES = {
    "top_k": 20,
    "top_p": 0.95,
    "min_p": 0.05,
    "xtc_probability": 0.5,
    "xtc_threshold": 0.1,
}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {}),
        (SAME_NAMES, SAME_NAMES),
        (
            {"temp": 0.6, "penalty_repeat": 1.1, "penalty_last_n": 64},
            {"temperature": 0.6, "repetition_penalty": 1.1, "repeat_last_n": 64},
        ),
        ({"temp": -1.0, "top_k": -1.0}, {"temperature": 0, "top_k": 0}),
        ({"temp": 1, "top_p": "high", "min_p": float("nan")}, {"temperature": 1}),
    ],
)
def test_the_keys_are_read(load_model, tmp_path, values, expected):
    sampling = load_model(write(tmp_path, values)).info["sampling"]
    assert {key: value for key, value in sampling.items() if value is not None} == expected


def test_they_apply_under_generation_config_auto(program, tmp_path):
    file = write(tmp_path, {"temp": 0.6, "top_k": 20})
    assert "greedy" in program.run("explain", file)[0]
    applied = program.run("explain", file, "--generation-config", "auto")[0]
    assert "top_k" in applied and "0.6" in applied and "greedy" not in applied
