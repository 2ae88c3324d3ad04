"""The flags: how they are read, and that each parameter reaches the engine."""

import json
import re
from pathlib import Path

import pytest
from command_line import EOS, chat_model, ids
from mock_hub import NAME, MockHub
from parameter_values import CHAT_ONLY

REFERENCE = Path(__file__).resolve().parents[3] / "docs/reference/parameters.md"
PARAMETERS = re.findall(r"^\| `(\w+)`", REFERENCE.read_text(), re.MULTILINE)

SAMPLED = "--temperature 1"
DECAYING = "--top-p 0.99 --top-p-decay 0.5"
BEAMS = f"--use-beam-search --best-of 4 --logit-bias {EOS}=2.5"
ONLY_A = "--logit-bias 0=50"
ONLY_EOS = f"--logit-bias {EOS}=50"
DRY = f"{ONLY_A} --dry-multiplier 100"
ONE_B = "--logit-bias 0=50,1=100 --presence-penalty 100"

# For each parameter: its value as typed, as JSON, and flags under which it changes the result.
EXAMPLES = {
    "temperature": ("1.5", 1.5, SAMPLED),
    "top_k": ("2", 2, SAMPLED),
    "top_p": (".2", 0.2, SAMPLED),
    "min_p": ("0.9", 0.9, SAMPLED),
    "top_n_sigma": ("0.25", 0.25, SAMPLED),
    "typical_p": ("0.1", 0.1, SAMPLED),
    "xtc_probability": ("1", 1, "--top-k 3"),
    "xtc_threshold": ("0.5", 0.5, "--top-k 3 --xtc-probability 1"),
    "top_p_decay": ("0.5", 0.5, "--top-p 0.99"),
    "top_p_min": ("0.9", 0.9, DECAYING),
    "top_p_reset_ids": ("0", 0, f"{DECAYING} --logit-bias 0=4"),
    "seed": ("-1", 2**64 - 1, SAMPLED),
    "n": ("2", 2, SAMPLED),
    "best_of": ("8", 8, SAMPLED),
    "max_tokens": ("3", 3, ""),
    "min_tokens": ("3", 3, ONLY_EOS),
    "repetition_penalty": ("1e3", 1000, ONLY_A),
    "presence_penalty": ("+100", 100, ONLY_A),
    "frequency_penalty": ("-50", -50, ""),
    "prompt_ignore_length": ("3", 3, ONE_B),
    "repeat_last_n": ("1", 1, f"{ONLY_A} --presence-penalty 100"),
    "dry_multiplier": ("100", 100, ONLY_A),
    "dry_base": ("1000", 1000, f"{ONLY_A} --dry-multiplier 0.125"),
    "dry_allowed_length": ("5", 5, DRY),
    "dry_penalty_last_n": ("2", 2, DRY),
    "dry_sequence_breakers": ("a", ["a"], DRY),
    "dry_breaker_token_ids": ("0", [0], DRY),
    "logit_bias": ("3=50, 4:-1.5", {"3": 50, "4": -1.5}, ""),
    "embedding_bias": ("50.5" + ",0" * (EOS + 1), [50.5] + [0] * (EOS + 1), ""),
    "allowed_token_ids": ("3,4", [3, 4], ""),
    "bad": ("a", ["a"], ONLY_A),
    "bad_token_ids": ("0,0", [[0, 0]], ONLY_A),
    "no_repeat_ngram_size": ("2", 2, ONLY_A),
    "stop": ("aa", ["aa"], ONLY_A),
    "stop_token_ids": ("0", [0], ONLY_A),
    "end_id": ("0", 0, ONLY_A),
    "ignore_eos": ("true", True, ONLY_EOS),
    "include_stop_str_in_output": ("true", True, f"{ONLY_A} --stop aa"),
    "logprobs": ("0", 0, ""),
    "logprob_token_ids": ("4,3", [4, 3], ""),
    "prompt_logprobs": ("1", 1, ""),
    "logprobs_mode": ("processed", "processed", "--top-k 2 --logprobs 0"),
    "use_beam_search": ("true", True, f"{SAMPLED} -n 2"),
    "length_penalty": ("2", 2, BEAMS),
    "early_stopping": ("never", "never", f"{BEAMS} --length-penalty 3"),
    "beam_search_diversity_rate": ("9", 9, f"{BEAMS} -n 4 --ignore-eos"),
    "beam_width_array": ("1,1,4", [1, 1, 4], f"{BEAMS} -n 4 --ignore-eos"),
    "guided_decoding": ('{"choice": ["no"]}', {"choice": ["no"]}, ""),
    "thinking_token_budget": ("1", 1, ""),
    "truncate_prompt_tokens": ("1", 1, ""),
    "token_healing": ("true", True, ""),
    "add_special_tokens": ("false", False, ""),
    "skip_special_tokens": ("false", False, f"{ONLY_EOS} --ignore-eos"),
    "detokenize": ("false", False, ONLY_A),
    "return_context_logits": ("true", True, ""),
    "return_generation_logits": ("true", True, ""),
    "cache_salt": ("7", "7", ""),
}


def values_set(program, *flags):
    values = program.json("explain", *flags)["values"]
    return {value["name"]: value["value"] for value in values if value["source"] != "default"}


def test_the_reference_page_is_current(program):
    assert program.run("parameters")[0] == REFERENCE.read_text()
    assert sorted(PARAMETERS) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_parameter_is_read_and_reaches_the_engine(scripted_program, name):
    text, value, context = EXAMPLES[name]
    flag = f"--{name.replace('_', '-')}={text}"
    for spelling in (flag, f"--{name}={text}"):
        assert values_set(scripted_program, *context.split(), spelling)[name] == value

    common = ["generate", chat_model(), "--seed", 1, "--max-tokens", 24, *context.split()]
    common += ["--max-draft-len", 0]  # The counts of drafts depend on the clock.
    if name in CHAT_ONLY:
        assert f"{name}: needs a chat" in scripted_program.refusal(*common, "ab", flag)
        return
    result = scripted_program.json(*common, "ab", flag)
    plain = scripted_program.json(*common, "ab")
    differs = result | {"seed": 0, "strategy": ""} != plain | {"seed": 0, "strategy": ""}
    assert differs == (name != "cache_salt")  # That shows only in a later request.
    line = json.dumps({"prompt": "ab", name: value}).encode()
    assert scripted_program.json(*common, "--input", "-", stdin=line) == result | {"line": 1}


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--top-k 5 --top_k 6", {"top_k": 6}),
        ("--ignore-eos --no-detokenize", {"ignore_eos": True, "detokenize": False}),
        ("--stop-token-ids 1,2 --stop-token-ids [3]", {"stop_token_ids": [1, 2, 3]}),
        ("--bad-token-ids [[11]] --bad-token-ids 2,3", {"bad_token_ids": [[11], [2, 3]]}),
        ('--logit-bias {"1":2} --logit-bias 3=-4', {"logit_bias": {"1": 2, "3": -4}}),
        ("--early-stopping 0", {"early_stopping": False}),
        ("--choice a --choice b,c", {"guided_decoding": {"choice": ["a", "b,c"]}}),
        ("--regex [a,b]", {"guided_decoding": {"regex": "[a,b]"}}),
        ("--json-object", {"guided_decoding": {"json_object": True}}),
        ("--grammar root::=a", {"guided_decoding": {"grammar": "root::=a"}}),
        ("--structural-tag {}", {"guided_decoding": {"structural_tag": "{}"}}),
    ],
)
def test_syntax(program, flags, expected):
    assert values_set(program, *flags.split()) == expected


def test_text_arrives_as_typed(program):
    texts = [
        "[a,b]",
        "[[xx]]",
        "{}",
        "%%",
        "++",
        "- a",
        "--",
        "--a=b",
        "-x",
        "@f",
        "1",
        '"q"',
        "\\n",
    ]
    for flags in ([f"--stop={t}" for t in texts], [w for t in texts for w in ("--stop", t)]):
        assert values_set(program, *flags) == {"stop": texts}


def test_values_from_files(program, tmp_path):
    (tmp_path / "schema").write_bytes(b'\xef\xbb\xbf{"z": 1,\r\n "a": 2}\r\n')
    (tmp_path / "ids").write_text("[1,\n2]\n")
    flags = ["--json-schema", tmp_path / "schema", "--allowed-token-ids", f"@{tmp_path}/ids"]
    assert values_set(program, *flags) == {
        "guided_decoding": {"json": '{"z":1,"a":2}'},
        "allowed_token_ids": [1, 2],
    }


@pytest.mark.parametrize(
    "flags, message",
    [
        ("hi --top-p 1.5", "top_p: must be in [0, 1], got 1.5"),
        ("hi --top-k 1.5", "top_k: must be an integer, got 1.5"),
        ("hi --top-k 0x10", 'top_k: must be an integer, got "0x10"'),
        ("hi --temperature 0,8", 'temperature: must be a number, got "0,8"'),
        ("hi --temperature nan", "temperature: must be finite"),
        ("hi --temperature", "--temperature"),
        ("hi --temprature 1", "unknown flag --temprature; did you mean --temperature?"),
        ("hi --ignore-eos=maybe", "ignore_eos: must be true or false"),
        ("hi --logit-bias x=1", 'logit_bias: key "x" is not a token id'),
        ("hi --logit-bias=-1=1", "logit_bias: token id -1 is outside"),
        ("hi -n 2", "n: must be 1 for greedy"),
        ("hi --regex a --choice b", "guided_decoding: takes one constraint"),
        ("hi --json-schema missing.json", "json_schema: cannot read missing.json"),
        ("hi --json-schema {bad}", "json_schema: is not valid JSON"),
        ("hi --logprobs 2", "logprobs: plain text cannot show the result; add --json"),
        ("hi --threads 0", "threads: must be an integer from 1"),
        ("hi --generation-config yes", "generation_config: must be one of auto|none"),
        ("hi there", 'unexpected argument "there"'),
        ("", "give either a prompt"),
        ("hi --input -", "give either a prompt"),
        ("--input missing.jsonl", "input: cannot read missing.jsonl"),
        ("--input - --min-p 2", "min_p: must be in [0, 1]"),
    ],
)
def test_a_bad_command_line_is_refused_before_any_download(program, tmp_path, flags, message):
    with MockHub({}) as hub:
        place = {"env": hub.environment(tmp_path), "cwd": tmp_path}
        assert message in program.refusal("generate", NAME, *flags.split(), **place)
        assert hub.requests == []


def test_help_and_version(program):
    assert re.fullmatch(r"tokendraw \d+\.\d+\.\d+\n", program.run("--version")[0])
    overview = program.run("--help")[0]
    assert re.search(r"Examples:\n  tokendraw chat .*\n  tokendraw generate ", overview)
    text = program.run("generate", "--help")[0]
    assert "Examples:\n  tokendraw generate " in text
    for name in PARAMETERS:
        assert re.search(rf"^ +--(no-)?{name.replace('_', '-')}\s", text, re.MULTILINE), name
    assert "Usage" in program.refusal()
    assert "did you mean generate?" in program.refusal("genrate")
    assert "MODEL: is missing" in program.refusal("generate")


def test_explain_gives_sources_and_idle_values(scripted_program):
    text = scripted_program.run("explain", "--top-k", 40, "--temperature", 0)[0]
    assert text.startswith("strategy: greedy (")
    assert re.search(r"^top_k +40 +command line; no effect: greedy", text, re.MULTILINE)
    assert re.search(r"^n +1 +default$", text, re.MULTILINE)

    model = chat_model(generation_config={"temperature": 0.6, "top_p": 0.9})
    assert scripted_program.json("explain", model)["strategy"] == "greedy"
    flags = [model, "--generation-config", "auto", "--top-p", 0.5, "--top-k", 1000]
    explained = scripted_program.json("explain", *flags)
    assert explained["strategy"] == "top_p"
    assert [list(value.values()) for value in explained["values"][:3]] == [
        ["temperature", 0.6, "generation_config.json", None],
        ["top_k", 1000, "command line", "it keeps the whole vocabulary"],
        ["top_p", 0.5, "command line", None],
    ]
    result = scripted_program.json("generate", *flags, "ab", "-n", 2, "--max-tokens", 1)
    assert (result["strategy"], result["prompt_token_ids"][1:]) == ("top_p", ids("ab"))
