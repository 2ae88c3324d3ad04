"""`tokendraw serve`: its flags, its YAML file and its log."""

import json
import os
import socket
import subprocess

import pytest
from serving import REAL_MODEL
from tiny_checkpoints import edit_json, save


@pytest.fixture
def refusal(bin_dir, tmp_path):
    """What the command says when it will not start. It must not get as far as the model."""

    def run(*flags, config=None, env=None):
        if config is not None:
            (tmp_path / "server.yaml").write_bytes(config)
            flags += ("--config", "server.yaml")
        command = [bin_dir / "tokendraw", "serve", "./missing.gguf", *flags]
        environment = os.environ | (env or {})
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
        )
        assert done.returncode != 0 and "missing.gguf" not in done.stderr, done.stderr
        return done.stderr

    return run


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield taken.getsockname()[1]


def test_a_busy_port_is_reported_before_the_model_loads(refusal, busy_port):
    assert f"port {busy_port}: Address already in use" in refusal("--port", str(busy_port))


@pytest.mark.parametrize(
    "form",
    [
        "port: PORT",
        "\ufeff# ours\r\n\r\nmax-batch-size: 4\r\nport: PORT  # busy\r\n",
        "---\nport: 'PORT'\nmax_seq_len: null\nspeculative_config:\n...\n",
        '{"port": PORT, "allowed_hosts": ["a.test", "b.test"]}',
        "port: PORT\nguided_decoding_backend: xgrammar\nkv_cache_config:\n  max_tokens: 512\n",
    ],
)
def test_a_file_is_read_as_people_save_it(refusal, busy_port, form):
    assert f"port {busy_port}:" in refusal(config=form.replace("PORT", str(busy_port)).encode())


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("Max-Seq-Len: 32_768", 32768),
        ("max_seq_len: 4096.0", 4096),
        ("prompt_cache_bytes: 1.5e9", 1_500_000_000),
        ("max_draft_len: +8", 8),
        ("tgi_compat: Yes", True),
        ("tgi_compat: 1", True),
        ("enable_prefix_caching: OFF", False),
        ("prefix_reuse: off", "off"),
        ("log_level: DEBUG", "debug"),
        ("served_model_name: >\n  My-Model\n", "My-Model"),
        ("served_model_name: 1.10", "1.10"),
        ("revision: 0123456", "0123456"),
        ("model: ~/models/a.gguf", "/home/me/models/a.gguf"),
        (
            "chat_template_kwargs:\n  enable_thinking: no\n  a: [1, '2', n, ~, {b: 0.5}]",
            '{"enable_thinking":false,"a":[1,"2","n",null,{"b":0.5}]}',
        ),
    ],
)
def test_a_value_may_have_yamls_other_spellings(program, line, value):
    command = ["serve", "--config=/dev/stdin", "--print-settings=public"]
    out, _ = program.run(*command, stdin=f"{line}\nport: 0".encode(), env={"HOME": "/home/me"})
    assert json.loads(out)[line.split(":")[0].lower().replace("-", "_")] == value


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            "port: 0\n\nmax_batch_sise: 4",
            'line 3: unknown key "max_batch_sise"; did you mean max_batch_size?',
        ),
        ("port: 0\nsampler_type: TRTLLMSampler", "line 2: sampler_type: there is one sampler"),
        ("port: 0\nmax_seq_len: many", "line 2: max_seq_len: must be an integer"),
        ("port: [0, 1]", "line 1: port: needs a single value"),
        ("max-seq-len: 1\nmax_seq_len: 2", "line 2: max_seq_len is set twice"),
        ("port: 0\n  host: x", "line 2: this is not valid YAML"),
        (
            "max_seq_len: 4.000",
            "line 1: max_seq_len: must be an integer",
        ),
        ("max_seq_len: 0.5", "line 1: max_seq_len: must be an integer"),
        ("max_model_len: 8", 'line 1: unknown key "max_model_len"; did you mean max_seq_len?'),
        ("backend: pytorch", 'line 1: unknown key "backend"\n'),
        ("chat_template_kwargs: &a {a: *a}", "line 1: chat_template_kwargs: is larger than"),
        ("engine=Python\noption.model_id=m", "line 1: this looks like LMI's serving.properties"),
        ("port=0", "line 1: expected lines of 'key: value'"),
        ("port: 0\n---\nport: 1", "line 3: a second document"),
        ("port: 0\napi_key:", "line 2: api_key:"),
        (
            "speculative_config:\n  decoding_type: Eagle",
            "line 2: speculative_config: decoding_type",
        ),
        ("speculative_config:\n  decoding_type: DraftTarget", "line 1: speculative_config: Draft"),
        (
            "speculative_config:\n  decoding_type: NGram\n  max_draft_length: 3",
            'line 3: unknown key "max_draft_length"; did you mean max_draft_len?',
        ),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(refusal, config, message):
    assert f"server.yaml, {message}" in refusal(config=config.encode())


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("kv_cache_config:\n\tmax_tokens: 8", "line 2 is indented with a tab"),
        ("port:\xa00\nhost: localhost", "line 1 has a no-break space"),
        ("kv_cache_config:\n\xa0\xa0max_tokens: 8", "line 2 has a no-break space"),
        ("port: 0\napi_key:secret", "line 2 needs a space after its colon"),
        ("api_key:secret\nport: 0", "line 1 needs a space after its colon"),
        ("```yaml\nport: 0\n```", "line 1 is a Markdown fence"),
    ],
)
def test_a_fault_that_is_hard_to_see_is_named(refusal, config, cause):
    said = refusal(config=config.encode())
    assert cause in said and "secret" not in said


def test_a_key_that_went_missing_does_not_leave_the_server_open(refusal):
    assert "api_key: must be" in refusal("--port", "0", "--api-key", "")
    assert "TOKENDRAW_API_KEY: must" in refusal("--port", "0", env={"TOKENDRAW_API_KEY": ""})
    assert "secret" not in refusal("--port", "0", "--api-key", "a secret")


def test_disaggregated_settings_that_cannot_work_are_refused(refusal):
    key = "secret" * 6
    keyed = {"TOKENDRAW_HANDOVER_KEY": key}
    for said, words in [
        (refusal("--handover-key", key[:31]), "handover_key: must have at least 32"),
        (refusal(env={"TOKENDRAW_HANDOVER_KEY": ""}), "TOKENDRAW_HANDOVER_KEY: must have"),
        (refusal(config=b"handover_key: secret"), "line 1: handover_key: must have"),
        (refusal("--api-key", key, env=keyed), "must differ from the API key"),
        (refusal(config=b"context_server: http://localhost:1"), "needs TOKENDRAW_HANDOVER_KEY"),
        (refusal(env=keyed | {"TOKENDRAW_CONTEXT_SERVER": "localhost:1"}), "_SERVER: must be like"),
    ]:
        assert words in said and "secret" not in said
    for url in ("", "ftp://localhost", "http://", "http://me:secret@localhost", "http://[::1]/?a"):
        said = refusal("--context-server", url, env=keyed)
        assert "context_server: must be like" in said and "secret" not in said


def test_settings_take_effect_and_the_log_keeps_no_secret(start_server, tmp_path):
    config = tmp_path / "server.yaml"
    config.write_text(
        f"""
model: {REAL_MODEL}
served-model-name: from-the-file
api_key: loses-to-the-variable
max_seq_len: 512
max_beam_width: 2
chat_template: "{{{{ messages[0].content * 4 }}}}"
generation_config: auto
log_level: debug
kv_cache_config: {{max_tokens: 1024}}
speculative_config:
  decoding_type: NGram
  max_draft_len: 3
"""
    )
    server = start_server(
        "--extra_llm_api_options", config, "--max_seq_len", "256", api_key="secret-key"
    )
    [model] = server.get("/v1/models").json()["data"]
    assert (model["id"], model["max_model_len"]) == ("from-the-file", 256)
    assert server.metrics()["cache_tokens_capacity"] == 1024
    assert server.get("/version", {"Authorization": "Bearer loses-to-the-variable"}).status == 401
    too_wide = {"prompt": "secret words", "use_beam_search": True, "n": 3}
    assert server.post("/v1/completions", too_wide).json()["error"]["param"] == "n"

    body = {"messages": [{"role": "user", "content": " secret words,"}], "max_tokens": 6}
    reply = server.post("/v1/chat/completions", body | {"temperature": 0}).json()
    assert reply["choices"][0]["message"]["content"] == " secret words," * 2
    assert reply["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 0

    assert server.get("/secret?secret").status == 404
    server.stop()
    assert "/v1/chat/completions 200" in server.log()
    assert "secret" not in server.log() and "loses" not in server.log()


def test_start_up_says_what_limits_the_context_and_what_goes_unused(
    start_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    save("tinyllama", tmp_path, max_position_embeddings=16384)
    edit_json(tmp_path / "generation_config.json", {"temperature": 0.6, "top_p": 0.9})
    log = start_server(tmp_path, "--max-seq-len=8192", "--cache-tokens=1024").log()
    assert "a context of 1024 tokens, limited by cache_tokens" in log
    assert "generation_config.json is not used (temperature 0.6, top_p 0.9)" in log
    log = start_server(tmp_path, "--generation-config=auto").log()
    assert "a context of 16384 tokens, limited by the model" in log and "not used" not in log
