"""Talks to tests/guide/guide_probe.cpp."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

# Every byte, and tokens that straddle the edges of strings, escapes, characters and containers.
SMALL_VOCABULARY = [bytes([byte]) for byte in range(256)] + [
    *(b'{"', b'":', b'": "', b'",', b'"}', b'a"', b'"a', b'""', b"[]", b"]}", b", ", b"\n  "),
    *(b'\\"', b"\\n", b"a\\", b"nab", b"ab", b"abab", b"12", b".5", b" t", b" true", b" null"),
    *("é".encode(), "😀".encode(), b"\xa9a", b"a\xc3", b"\xed\xa0\x80", b""),
]


class Ask(Protocol):
    def __call__(self, kind: str, guide: str = "", **fields: Any) -> dict[str, Any]: ...


def tokenizer_file(model: str) -> Path:
    from huggingface_hub import hf_hub_download

    local = Path(model) / "tokenizer.json"
    return local if local.exists() else Path(hf_hub_download(model, "tokenizer.json"))


def read_vocabulary(model: str) -> list[bytes]:
    """The bytes of each token of a byte-level BPE model, or nothing for a special token."""
    tokenizer = json.loads(tokenizer_file(model).read_bytes())
    if (tokenizer.get("decoder") or {}).get("type") != "ByteLevel":
        raise ValueError(f"{model} has no byte-level vocabulary")
    # Printable bytes stand for themselves, and the others for U+0100 onwards.
    plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    moved = [byte for byte in range(256) if byte not in plain]
    byte_of = {chr(byte): byte for byte in plain} | {chr(256 + i): b for i, b in enumerate(moved)}
    added = {
        t["id"]: b"" if t["special"] else t["content"].encode() for t in tokenizer["added_tokens"]
    }
    pieces = added | {
        token: bytes(byte_of[letter] for letter in name)
        for name, token in tokenizer["model"]["vocab"].items()
        if token not in added
    }
    return [pieces.get(token, b"") for token in range(max(pieces) + 1)]


@contextmanager
def open_probe(bin_dir: Path, vocabulary: list[bytes]) -> Iterator[Ask]:
    pipe = subprocess.PIPE
    with subprocess.Popen([bin_dir / "guide_probe"], stdin=pipe, stdout=pipe) as process:

        def send(value: Any) -> None:
            assert process.stdin
            process.stdin.write(json.dumps(value).encode() + b"\n")
            process.stdin.flush()

        def ask(kind: str, guide: str = "", **fields: Any) -> dict[str, Any]:
            assert process.stdout
            send({"kind": kind, "guide": guide, **fields})
            return dict(json.loads(process.stdout.readline()))

        send([list(piece) for piece in vocabulary])
        yield ask


def finished(reply: dict[str, Any]) -> list[str]:
    """The samples that ended by themselves."""
    assert not {"error", "failure"} & set(reply), reply
    return [sample["text"] for sample in reply["samples"] if sample["finish_reason"] == "stop"]
