"""Runs a request in two phases, on two servers, as a client of Triton's does."""

import hmac
import struct

import numpy as np
import triton_clients as triton

KEY = "handover-secret-0123456789abcdef"
TENSOR = "context_phase_params"


def read_prompt(server, values, model="tensorrt_llm"):
    outputs = triton.http_infer(server, model, values, parameters={"request_type": "context_only"})
    return outputs[TENSOR].tobytes()


def as_input(handover):
    return {TENSOR: np.frombuffer(handover, np.uint8).reshape(1, -1)}


def generate_from(server, handover, values, model="tensorrt_llm"):
    return triton.http_binary(server, model, values | as_input(handover), "generation_only")


def resealed(handover, at, data):
    """Other bytes at one place, with the tag that a holder of the key would give them."""
    body = handover[:at] + data + handover[at + len(data) : -32]
    return body + hmac.digest(KEY.encode(), body, "sha256")


def spoiled(handover, generator, count):
    """Bad hand-overs, each with the words of its refusal."""
    yield resealed(handover, 4, struct.pack("<I", 2)), "has version 2"
    yield handover + b"\0", "is too long"
    for _ in range(count):
        yield handover[: generator.randrange(1, len(handover))], "is cut short"
        for end in (200, len(handover)):  # The head is a small part of the whole.
            altered = bytearray(handover)
            altered[generator.randrange(16, min(end, len(handover)))] ^= 1 << generator.randrange(8)
            yield bytes(altered), "was altered"


def counted(server, name):
    return server.metrics()[f"prompt_tokens_{name}_total"]


def without_stamps(reply):
    """An OpenAI reply without what differs from run to run."""
    reply["usage"].pop("prompt_tokens_details")
    return {name: reply[name] for name in reply if name not in ("id", "created")}
