"""DRY's breakers, made from strings, against libllama's sampler on the same vocabulary."""

import json
import random
import subprocess

import numpy as np
import pytest
import tiny_checkpoints as tiny
import tokendraw as td

USUAL = ["\n", ":", '"', "*"]
PHRASES = ["the cat", " sat", ": on", "\n", " a mat", '"hi"', " *", "qz", "x7", " é", "END", "N"]


@pytest.fixture(scope="module", params=["llama3", "tinyllama"], ids=["BPE", "SentencePiece"])
def model(request, tmp_path_factory):
    folder, cache = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("cache")
    tiny.save(request.param, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(cache))
        with td.LLM(folder, threads=1) as llm:
            yield llm, tiny.FAMILIES[request.param][2](), next(cache.rglob("*.gguf"))


def repeating_texts(tokenizer):
    """Each is a few phrases, and then the same again up to some token."""
    chance = random.Random(0)
    for _ in range(12):
        ids = tokenizer.encode("".join(chance.sample(PHRASES, 6)), add_special_tokens=False).ids
        yield from (ids + ids[:end] for end in range(2, len(ids)))


def their_offsets(bin_dir, file, breakers, texts):
    request = json.dumps({"breakers": breakers, "texts": texts}).encode()
    command = [bin_dir / "dry_probe", file]
    return json.loads(
        subprocess.run(command, input=request, capture_output=True, check=True).stdout
    )


@pytest.mark.parametrize("breakers", [None, ["qz", "t sat", "END", "x7 é", "at", 'hi"the c']])
def test_penalties_equal_libllamas(bin_dir, model, breakers):
    llm, tokenizer, file = model
    texts = list(repeating_texts(tokenizer))
    ids = sorted({token for text in texts for token in text})
    params = td.SamplingParams(
        temperature=1,
        max_tokens=1,
        dry_multiplier=1,
        dry_base=1.1,
        dry_sequence_breakers=breakers,
        logprob_token_ids=ids,
        logprobs_mode="processed",
        return_generation_logits=True,
    )
    expected = np.array(their_offsets(bin_dir, file, breakers or USUAL, texts))[:, ids]
    for result, theirs in zip(llm.generate(texts, params), expected, strict=True):
        [output] = result.outputs
        shifts = [output.logprobs[0][i].logprob - output.generation_logits[0, i] for i in ids]
        np.testing.assert_allclose(np.array(shifts) - max(shifts), theirs, atol=1e-3)
    unbroken = np.array(their_offsets(bin_dir, file, [], texts))[:, ids]
    assert expected.any(axis=1).sum() > 20 and (expected != unbroken).any(axis=1).sum() > 20
