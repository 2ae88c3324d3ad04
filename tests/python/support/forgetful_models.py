"""Random GGUF files of models that forget: by a sliding window, by recurrent state, or by both.

The tests take tiny ones, and a benchmark takes them at a small model's size.
"""

from dataclasses import dataclass

import numpy as np
from tiny_gguf import full_name, gguf

NORMAL, CONTROL, BYTE = np.int32([1, 3, 6])  # GGUF's types of token.


@dataclass
class Size:
    layers: int = 6
    width: int = 32
    hidden: int = 32  # Of the feed-forward network.
    heads: int = 2
    kv_heads: int = 1
    head: int = 16
    state: int = 8  # Of a recurrent layer, for each channel or along each side of a head.
    state_heads: int = 2
    window: int = 24
    context: int = 32768


def attention(size):
    shapes = {"attn_q": [size.width, size.heads * size.head]}
    shapes |= {name: [size.width, size.kv_heads * size.head] for name in ("attn_k", "attn_v")}
    return shapes | {"attn_output": [size.heads * size.head, size.width]}


def normed_attention(size):
    return attention(size) | {"attn_q_norm": [size.head], "attn_k_norm": [size.head]}


def feed_forward(size, *norms):
    shapes = {name: [size.width, size.hidden] for name in ("ffn_gate", "ffn_up")}
    shapes |= {"ffn_down": [size.hidden, size.width]}
    return shapes | {name: [size.width] for name in ("attn_norm", *norms)}


def gemma3(size):
    norms = ("post_attention_norm", "ffn_norm", "post_ffw_norm")
    layer = normed_attention(size) | feed_forward(size, *norms)
    return "gemma3", {"attention.sliding_window": size.window}, [layer] * size.layers


def gpt_oss(size):
    experts = 2
    settings = {"attention.sliding_window": size.window, "expert_feed_forward_length": size.hidden}
    settings |= {"expert_count": experts, "expert_used_count": experts}
    layer = attention(size) | {"attn_sinks": [size.heads], "attn_output.bias": [size.width]}
    layer |= {"ffn_gate_inp": [size.width, experts], "ffn_gate_inp.bias": [experts]}
    for name, shape in feed_forward(size, "post_attention_norm").items():
        if name.startswith("ffn"):
            layer |= {f"{name}_exps": [*shape, experts], f"{name}_exps.bias": [shape[1], experts]}
        else:
            layer[name] = shape
    return "gpt-oss", settings, [layer] * size.layers


def lfm2(size):
    convolution = {"shortconv.conv": [3, size.width], "shortconv.out_proj": [size.width] * 2}
    convolution |= {"shortconv.in_proj": [size.width, 3 * size.width]}
    kv_heads = [size.kv_heads if layer % 3 == 2 else 0 for layer in range(size.layers)]
    mixers = [normed_attention(size) if heads else convolution for heads in kv_heads]
    settings = {"shortconv.l_cache": 3, "attention.head_count_kv": kv_heads}
    return "lfm2", settings, [mixer | feed_forward(size, "ffn_norm") for mixer in mixers]


def lfm2_with_window(size):
    architecture, settings, layers = lfm2(size)
    return architecture, settings | {"attention.sliding_window": size.window}, layers


def qwen35(size):
    heads, inner = size.state_heads, size.state_heads * size.state
    settings = {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": size.state}
    settings |= {"ssm.time_step_rank": heads, "ssm.group_count": heads}
    settings |= {"rope.dimension_sections": [size.head // 4, size.head // 8, size.head // 8, 0]}
    delta = {"attn_qkv": [size.width, 3 * inner], "attn_gate": [size.width, inner]}
    delta |= {"ssm_conv1d": [4, 3 * inner], "ssm_dt.bias": [heads], "ssm_a": [heads]}
    delta |= {"ssm_beta": [size.width, heads], "ssm_alpha": [size.width, heads]}
    delta |= {"ssm_norm": [size.state], "ssm_out": [inner, size.width]}
    gated = normed_attention(size) | {"attn_q": [size.width, 2 * size.heads * size.head]}
    mixers = [gated if layer % 4 == 3 else delta for layer in range(size.layers)]
    return "qwen35", settings, [m | feed_forward(size, "post_attention_norm") for m in mixers]


def mamba(size):
    inner, rank = 2 * size.width, size.width // 16
    settings = {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": size.state}
    settings |= {"ssm.time_step_rank": rank}
    layer = {"attn_norm": [size.width], "ssm_in": [size.width, 2 * inner]}
    layer |= {"ssm_conv1d": [4, inner], "ssm_conv1d.bias": [inner], "ssm_out": [inner, size.width]}
    layer |= {"ssm_x": [inner, rank + 2 * size.state], "ssm_dt": [rank, inner]}
    layer |= {"ssm_dt.bias": [inner], "ssm_a": [size.state, inner], "ssm_d": [inner]}
    return "mamba", settings, [layer] * size.layers


FAMILIES = {
    family.__name__: family for family in (gemma3, gpt_oss, lfm2, lfm2_with_window, qwen35, mamba)
}


def forgetful_gguf(family, size=None, *, dtype="f4", error=0.0, sayable=range(256), keys=None):
    """With an `error`, the weights differ by about that share, as a draft model's might.

    The vocabulary ends with the `sayable` ids, and the logits of those before them are 0.
    """
    size = size or Size()
    architecture, own_settings, layers = FAMILIES[family](size)
    settings = {"block_count": size.layers, "embedding_length": size.width}
    settings |= {"context_length": size.context, "feed_forward_length": size.hidden}
    settings |= {"attention.head_count": size.heads, "attention.head_count_kv": size.kv_heads}
    settings |= {"attention.key_length": size.head, "attention.value_length": size.head}
    shapes = {name: [size.width, sayable.stop] for name in ("token_embd", "output")}
    shapes["token_embd_norm" if architecture == "lfm2" else "output_norm"] = [size.width]
    shapes |= {f"blk.{i}.{name}": s for i, layer in enumerate(layers) for name, s in layer.items()}
    shapes = {full_name(name): shape for name, shape in shapes.items()}
    random, errors = np.random.default_rng(0), np.random.default_rng(1)

    def weights(name, shape):
        if "norm" in name:
            return np.ones(shape, "f4")
        if name.endswith("ssm_a"):  # The state decays slowly, so that an old token still counts.
            return -random.uniform(0.01, 0.1, shape).astype("f4")
        values = random.random(shape, "f4") - 0.5
        if error:
            values += error * (errors.random(shape, "f4") - 0.5)
        values *= (12 / shape[0]) ** 0.5 * (3 if name == "output.weight" else 1)
        if name == "output.weight":
            values.reshape(-1)[: sayable.start * size.width] = 0
        is_matrix = len(shape) > 1 and shape[0] >= 32 and not name.endswith(".bias")
        return values.astype(dtype if is_matrix else "f4")

    keys = {"tokenizer.ggml.token_type": [BYTE] * 256} | (keys or {})
    return gguf(architecture, settings | own_settings, shapes, keys=keys, weights=weights)
