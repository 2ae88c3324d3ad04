"""The engine on sliding-window, hybrid and recurrent models, in libllama."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from forgetful_models import FAMILIES, forgetful_gguf

EOS = 2
KEY = "k" * 32


@pytest.fixture(params=FAMILIES)
def model(request, tmp_path):
    """Beside it is draft.gguf, which often agrees with it."""
    (tmp_path / "draft.gguf").write_bytes(forgetful_gguf(request.param, error=0.1))
    (tmp_path / "model.gguf").write_bytes(forgetful_gguf(request.param))
    return tmp_path / "model.gguf"


@pytest.fixture
def alone(start_server, model, monkeypatch):
    """It keeps nothing from one request to the next, so each meets a fresh engine."""
    monkeypatch.setenv("TOKENDRAW_HANDOVER_KEY", KEY)
    return start_server(model, "--no-enable-prefix-caching", "--max-draft-len=0")


def message(chance, length):
    """Of few kinds of token, so that n-grams come again."""
    return [chance.randrange(97, 103) for _ in range(length - 1)] + [EOS]


def answers(server, prompt, fields):
    reply = server.complete(prompt, **{"ignore_eos": True, "logprobs": 0} | fields)
    return reply["choices"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def ids_of(choice):
    """A token is a byte."""
    return list(choice["text"].encode())


def assert_same(choices, expected):
    assert [choice["text"] for choice in choices] == [choice["text"] for choice in expected]
    for choice, other in zip(choices, expected, strict=True):
        logprobs = other["logprobs"]["token_logprobs"]
        # libllama takes GELU from a table of 16-bit values.
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(logprobs, abs=0.01)


LETTERS = {"allowed_token_ids": list(range(97, 103))}
STRATEGIES = [
    LETTERS | {"temperature": 0},
    LETTERS | {"temperature": 1},
    LETTERS | {"temperature": 0.7, "n": 3},
    LETTERS | {"use_beam_search": True, "n": 3},
    {"temperature": 1, "guided_decoding": {"regex": "([a-f]{2}abcdef){2,9}"}, "ignore_eos": False},
]


def test_each_request_of_a_mix_gives_what_it_gives_alone(start_server, model, alone):
    chance = random.Random(1)
    starts = [message(chance, length) for length in (20, 70, 140)]
    trials = []
    for _ in range(40):
        prompt = chance.choice(starts) + message(chance, chance.randrange(2, 50))
        opening = chance.choice([[], [98, 98]])
        fields = chance.choice(STRATEGIES) | {"max_tokens": chance.randrange(1, 40)}
        fields["seed"] = chance.randrange(1000)
        expected, _ = answers(alone, prompt + opening, fields)
        trials.append((prompt + opening, fields, expected, chance.random() < 0.2))
        if len(prompt) < 250:  # A next turn, which leaves the opening out.
            starts.append(prompt + ids_of(expected[0]) + [EOS])

    drafts = [
        "--fixed-draft-len",
        "--max-draft-len=3",
        "--draft-model",
        model.parent / "draft.gguf",
    ]
    server = start_server(model, "--cache-tokens=512", "--max-prompt-chunk=48", *drafts)

    def check(trial):
        prompt, fields, expected, is_cancelled_first = trial
        if is_cancelled_first:
            body = fields | {"prompt": prompt, "stream": True, "max_tokens": 150}
            with server.send("/v1/completions", body) as stream:
                stream.recv(1)
        assert_same(answers(server, prompt, fields)[0], expected)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, trials))
    # These outgrow the cache together, whatever the order in which the others ran.
    fields = LETTERS | {"temperature": 1, "seed": 1, "n": 4, "max_tokens": 140}
    check((starts[1], fields, answers(alone, starts[1], fields)[0], False))

    server.wait_for_metrics(requests_running=0, cache_tokens_held=0)
    totals = server.metrics()
    assert totals["preemptions_total"] > 0
    assert totals["prompt_tokens_reused_total"] > 1000
    assert 50 < totals["draft_tokens_accepted_total"] < totals["draft_tokens_total"] - 50


def test_chats_that_take_turns_go_on_from_their_last_turns(start_server, model, alone):
    chance = random.Random(2)
    server = start_server(model, "--max-draft-len=0")
    fields = LETTERS | {"temperature": 0, "max_tokens": 30}
    system = message(chance, 100)
    chats = [(system, 100 if chat else 0) for chat in range(5)]
    for turn in range(3):
        for chat, (history, known) in enumerate(chats):
            asked = history + message(chance, 300 if turn == 0 else 20)
            choices, cached = answers(server, [*asked, 98, 98], fields)
            assert_same(choices, answers(alone, [*asked, 98, 98], fields)[0])
            assert cached == known
            answer = [*ids_of(choices[0]), EOS]
            if chat % 2:  # Its template rewrites how an answer opens.
                chats[chat] = ([*asked, 99, *answer], len(asked))
            else:
                chats[chat] = ([*asked, 98, 98, *answer], len(asked) + len(answer))


def test_a_prompt_is_handed_over(start_server, model, alone):
    chance = random.Random(3)
    server = start_server(model, "--context-server", alone.url, "--max-draft-len=0")
    system = message(chance, 100)
    prompts = [[97], message(chance, 10), system, *(system + message(chance, 70) for _ in range(3))]
    for prompt in prompts:
        fields = LETTERS | {"temperature": 1, "seed": 1, "n": 2, "max_tokens": 30}
        assert_same(answers(server, prompt, fields)[0], answers(alone, prompt, fields)[0])
    assert server.metrics()["prompt_tokens_read_total"] == len(prompts)
