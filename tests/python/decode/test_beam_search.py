"""Beam search against transformers' own, on equal logits."""

import random
import subprocess

import pytest
import torch
import transformers
from transformers.modeling_outputs import CausalLMOutput

CASES = 300
TABLE_ROWS = 1009


class TableModel(transformers.PreTrainedModel, transformers.GenerationMixin):
    """A text's logits are the row of a table that its hash selects, as in beam_probe."""

    config_class = transformers.PretrainedConfig

    def __init__(self, table):
        super().__init__(transformers.PretrainedConfig(vocab_size=table.shape[1]))
        self.table = torch.nn.Parameter(table, requires_grad=False)

    def forward(self, input_ids, **_):
        rows = torch.zeros(len(input_ids), dtype=torch.long)
        for tokens in input_ids.T:
            rows = (rows * 31 + tokens + 1) % TABLE_ROWS
        return CausalLMOutput(logits=self.table[rows][:, None, :])


class StopPair(transformers.StoppingCriteria):
    """Stands for a stop string of two tokens."""

    def __init__(self, pair, prompt_length):
        self.pair = torch.tensor(pair)
        self.prompt_length = prompt_length

    def __call__(self, input_ids, scores, **_):
        long_enough = input_ids.shape[1] >= self.prompt_length + 2
        return (input_ids[:, -2:] == self.pair).all(dim=1) & long_enough


def random_table(vocab_size):
    table = 2 * torch.randn(TABLE_ROWS, vocab_size, generator=torch.Generator().manual_seed(0))
    table[:, :6] += 2  # The EOS ids and a few others are likely, so texts end and repeat.
    return table


def random_case(seed):
    rng = random.Random(seed)
    max_tokens = rng.randint(1, 16)
    return {
        "width": rng.choice([2, 3, 4, 5, 8, 16]),
        "length_penalty": rng.choice([-1.0, 0.0, 0.6, 1.0, 2.0]),
        "early_stopping": rng.randrange(3),
        "repetition_penalty": rng.choice([1.0, 1.0, 0.8, 1.3, 2.0]),
        "no_repeat_ngram_size": rng.choice([0, 0, 1, 2, 3]),
        "max_tokens": max_tokens,
        "min_tokens": rng.choice([0, rng.randint(0, max_tokens)]),
        "eos_ids": list(range(rng.choice([1, 1, 2, 3]))),
        "prompt": [rng.randrange(3, 12) for _ in range(rng.randint(3, 8))],
        "bad_word": [rng.randrange(3, 6) for _ in range(rng.choice([0, 0, 1, 2]))],
        "stop_pair": [rng.randrange(3, 6) for _ in range(rng.choice([0, 0, 2]))],
    }


def their_results(model, case):
    prompt = case["prompt"]
    stops = [StopPair(case["stop_pair"], len(prompt))] if case["stop_pair"] else []
    output = model.generate(
        torch.tensor([prompt]),
        num_beams=case["width"],
        num_return_sequences=case["width"],
        length_penalty=case["length_penalty"],
        early_stopping=[False, True, "never"][case["early_stopping"]],
        repetition_penalty=case["repetition_penalty"],
        no_repeat_ngram_size=case["no_repeat_ngram_size"],
        max_new_tokens=case["max_tokens"],
        min_new_tokens=case["min_tokens"],
        eos_token_id=case["eos_ids"],
        pad_token_id=0,
        bad_words_ids=[case["bad_word"]] if case["bad_word"] else None,
        stopping_criteria=transformers.StoppingCriteriaList(stops),
        use_cache=False,
        return_dict_in_generate=True,
        output_scores=True,
    )
    lengths = (output.beam_indices >= 0).sum(dim=1).tolist()
    texts = output.sequences[:, len(prompt) :].tolist()
    return [t[:n] for t, n in zip(texts, lengths, strict=True)], output.sequences_scores.tolist()


def our_results(probe, table, cases):
    lines = [["vocab_size", table.shape[1]], ["table", *table.flatten().tolist()]]
    for case in cases:
        lines += [[name, *(v if isinstance(v, list) else [v])] for name, v in case.items()]
        lines.append(["run"])
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    output = subprocess.run([probe], input=text, capture_output=True, text=True, check=True).stdout
    for block in output.strip().split("\n\n"):
        rows = [line.split() for line in block.splitlines()]
        yield [list(map(int, row[1:])) for row in rows], [float(row[0]) for row in rows]


@pytest.mark.parametrize("vocab_size", [48, 300])
def test_sequences_and_scores_equal_those_of_transformers(bin_dir, vocab_size):
    torch.set_num_threads(1)
    table = random_table(vocab_size)
    model = TableModel(table)
    cases = [random_case(f"{vocab_size} {i}") for i in range(CASES // 2)]
    ours = our_results(bin_dir / "beam_probe", table, cases)
    for case, (texts, scores) in zip(cases, ours, strict=True):
        their_texts, their_scores = their_results(model, case)
        assert texts == their_texts, case
        assert scores == pytest.approx(their_scores, abs=1e-4), case
