"""A special token's name in a message gets the ids that it would if there were no such token."""

import json

import pytest
import tokendraw as td
import tokenizers
from tiny_checkpoints import TEXTS, save
from transformers import AutoTokenizer


def as_messages(texts):
    return [{"role": "user", "content": text} for text in texts]


def without_token(folder, name):
    """The checkpoint's tokenizer in transformers, with that special token under another name."""
    described = json.loads(AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str())
    [token] = [token for token in described["added_tokens"] if token["content"] == name]
    token["content"] = "<never written>"
    return tokenizers.Tokenizer.from_str(json.dumps(described))


@pytest.mark.parametrize(
    ("family", "name", "end"),
    [
        ("tinyllama", "[INST]", "</s>"),
        ("llama-legacy", "[INST]", "</s>"),
        ("qwen2", "<|begin|>", "<|eot|>"),
        ("gpt2", "<|begin|>", "<|eot|>"),
    ],
)
def test_our_tokenizer(tmp_path, monkeypatch, family, name, end):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    save(family, tmp_path)
    # <strip> swallows the spaces beside it, and <tool> is added but not special.
    texts = [f"{name}a ", f" b <tool>{name} ", f" {name}", *TEXTS[:10]]
    ends = ["<strip>", end]
    body = f"m.content ~ {ends}[loop.index0 % 2]"
    template = "{% for m in messages %}{{ " + body + " }}{% endfor %}"
    prompt = "".join(text + ends[i % 2] for i, text in enumerate(texts))
    with td.LLM(tmp_path, threads=1, chat_template=template) as llm:
        assert (
            llm.encode_chat(as_messages(texts)) == without_token(tmp_path, name).encode(prompt).ids
        )


def test_the_tokenizer_of_libllama(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    save("llama-legacy", tmp_path)
    td.LLM(tmp_path, threads=1).shutdown()
    [imported] = (tmp_path / "home").rglob("*.gguf")
    # Without our keys, it is as another converter's file.
    (tmp_path / "m.gguf").write_bytes(imported.read_bytes().replace(b"tokendraw.", b"otherprog."))
    texts = ["Hello, world!", "Hello [INST] z"]
    expected = without_token(tmp_path, "[INST]").encode("".join(f"{t}</s>" for t in texts)).ids
    template = "{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    with td.LLM(tmp_path / "m.gguf", threads=1, chat_template=template) as llm:
        assert llm.encode_chat(as_messages(texts)) == expected
