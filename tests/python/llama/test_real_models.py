"""Models from the hub, against transformers in float32."""

import pytest
import torch
from tiny_checkpoints import varied_texts
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = [
    "The capital of France is",
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):\n    ",
    "1, 1, 2, 3, 5, 8,",
    "Le café est très",
    "東京は日本の",
    "Beam search differs from sampling because",
    "Q: Why is the sky blue?\nA:",
    "I love pizza 🍕 and",
    "Dear   Sir or Madam,\n\n",
]
NEW_TOKENS = 32


def greedy(probe, prompts):
    batch = [
        [token, position, sequence, position == len(ids) - 1]
        for sequence, ids in enumerate(prompts)
        for position, token in enumerate(ids)
    ]
    steps = []
    for step in range(NEW_TOKENS):
        steps.append(probe.call("argmax", batch))
        batch = [[token, len(prompts[i]) + step, i, True] for i, token in enumerate(steps[-1])]
    return [list(tokens) for tokens in zip(*steps, strict=True)]


@pytest.mark.parametrize(
    ("name", "dtype", "eos_ids"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "auto", [2]),
        ("distilbert/distilgpt2", "auto", [50256]),
        # Its closest tokens lie nearer than f16's error, which depends on the processor.
        ("ibm-granite/granite-4.0-350m", "f32", [100257]),
    ],
)
def test_ids_and_greedy_tokens_equal_transformers(load_model, name, dtype, eos_ids):
    probe = load_model(name, home=None, dtype=dtype)
    assert probe.info["eos_ids"] == eos_ids
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    assert probe.info["chat_template"] == (tokenizer.chat_template or "")
    for text in varied_texts(1000):
        ids = tokenizer.encode(text)
        assert probe.encode(text) == ids, repr(text)
        assert probe.decode(ids, True) == tokenizer.decode(ids, skip_special_tokens=True)

    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    expected = model.generate(**inputs, do_sample=False, max_new_tokens=NEW_TOKENS)
    prompts = [probe.encode(prompt) for prompt in PROMPTS]
    assert greedy(probe, prompts) == expected[:, -NEW_TOKENS:].tolist()
