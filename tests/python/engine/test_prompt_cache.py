"""What a server's clients can learn from its cache of prompts, and what it keeps for them."""

import numpy as np
import pytest
from tiny_checkpoints import reference_logits, save, token_ids


def cached(server, prompt, **fields):
    usage = server.complete(prompt, max_tokens=1, **fields)["usage"]
    return usage["prompt_tokens_details"]["cached_tokens"]


def test_a_pin_cannot_be_read_from_cached_tokens(real_server):
    def cached_of(text):
        body = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
        usage = real_server.post("/v1/chat/completions", body).json()["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    cached_of("My PIN is 7391")
    (system_message,) = {cached_of(f"My PIN is {digit}") for digit in range(10)}
    assert 15 < system_message < 25


def test_users_and_salts_share_nothing(start_scripted):
    server = start_scripted()
    scopes = [{}, {"user": "a"}, {"user": "b"}, {"cache_salt": "a"}, {"safety_identifier": "c"}]
    scopes += [{"cache_salt": "a", "user": "b"}, {"cache_salt": "b", "user": "a"}]
    assert {cached(server, "x" * 199, **scope) for scope in scopes} == {0}
    assert {cached(server, "x" * 199, **scope) for scope in scopes} == {199}


def test_a_context_server_keeps_users_apart_too(start_scripted):
    reader = start_scripted(handover_key="k" * 32)
    server = start_scripted(handover_key="k" * 32, context_server=reader.url)
    assert [cached(server, "x" * 199, user=user) for user in 'a"a'] == [0, 0, 192]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    return save("tinyllama", tmp_path / "model", max_position_embeddings=4096)


@pytest.mark.parametrize(("chats", "length"), [(2, 3000), (4, 1000)])
def test_chats_that_take_turns_come_back_from_host_memory_unchanged(
    start_server, model, tmp_path, chats, length
):
    server = start_server(tmp_path / "model")
    histories = [token_ids(200) + token_ids(length - 200, seed=1 + chat) for chat in range(chats)]
    for history in histories:
        cached(server, history)
    assert server.metrics()["prompt_cache_bytes"] > 0
    for history in histories:
        prompt = history + token_ids(10)
        reply = server.complete(prompt, max_tokens=1, temperature=0, logprobs=0)
        assert reply["usage"]["prompt_tokens_details"]["cached_tokens"] == length
        logits = reference_logits(model, prompt)[-1]
        (logprob,) = reply["choices"][0]["logprobs"]["token_logprobs"]
        assert logprob == pytest.approx(logits.max() - np.logaddexp.reduce(logits), abs=2e-3)


def test_reuse_can_be_turned_off(start_server, model, tmp_path):
    (tmp_path / "config").write_text("kv_cache_config:\n  enable_block_reuse: false\n")
    for flags in (["--no-enable-prefix-caching"], ["--config", tmp_path / "config"]):
        server = start_server(tmp_path / "model", *flags)
        assert [cached(server, token_ids(200)) for _ in range(2)] == [0, 0]
