"""Writes GGUF files of random weights."""

import struct

import numpy as np

SCALARS = {int: (4, "<I"), float: (6, "<f"), bool: (7, "<?")}
SCALARS |= {np.uint16: (2, "<H"), np.int32: (5, "<i")}


def gguf(architecture, settings, shapes, keys=None, weights=None, **split):
    """A file of random weights and a vocabulary of bytes. Shapes are in ggml's order.

    `keys` replace its own, and `weights(name, shape)` may give each tensor's values.
    """

    def encode(value):
        if isinstance(value, str):
            return 8, struct.pack("<Q", len(value.encode())) + value.encode()
        if isinstance(value, list):
            items = [encode(item) for item in value]
            return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(b for _, b in items)
        kind, code = SCALARS[type(value)]
        return kind, struct.pack(code, value)

    given = keys or {}
    keys = {
        key if key.startswith("general.") else f"{architecture}.{key}": value
        for key, value in (SETTINGS | settings).items()
    }
    keys |= {"general.architecture": architecture, "tokenizer.ggml.model": "llama"}
    keys |= {"tokenizer.ggml.tokens": [f"<0x{byte:02X}>" for byte in range(256)]}
    keys |= {f"split.{key.replace('_', '.')}": value for key, value in split.items()} | given
    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys))
    for key, value in keys.items():
        kind, data = encode(value)
        kind = 5 if key == "split.tensors.count" else kind
        header += encode(key)[1] + struct.pack("<I", kind) + data
    data = bytearray()
    for name, shape in shapes.items():
        if weights:
            values = weights(name, shape)
        else:
            values = np.random.default_rng(len(data)).normal(0, 0.3, shape).astype("f4")
        kind = {4: 0, 2: 1}[values.itemsize]
        header += encode(name)[1]
        header += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, len(data))
        data += values.tobytes() + bytes(-values.nbytes % 32)
    return header + bytes(-len(header) % 32) + data


def full_name(name):
    return name if name.endswith((".bias", "_a", "_d")) else f"{name}.weight"


def two_layers(shapes):
    ends = {"token_embd.weight": [32, 256], "output_norm.weight": [32]}
    return ends | {f"blk.{i}.{full_name(name)}": shapes[name] for i in (0, 1) for name in shapes}


SETTINGS = {"block_count": 2, "embedding_length": 32, "context_length": 512}
SETTINGS |= {"attention.layer_norm_rms_epsilon": 1e-5}
ATTENTION = {"attention.head_count": 2, "feed_forward_length": 32}
MATRICES = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
LLAMA = {name: [32, 32] for name in MATRICES} | {"attn_norm": [32], "ffn_norm": [32]}
