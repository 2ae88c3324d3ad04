"""Each parameter acts or is refused by name, in td.sample, BatchSampler and BeamSearch.

test_python_gpu.py and test_python_hf.py walk their own routes.
"""

import pytest
import tokendraw as td
from parameter_walk import (
    ACTIVE,
    EOS,
    LOGITS,
    PROMPT,
    TABLE,
    VOCAB_SIZE,
    WALK,
    check,
    check_single_draws,
)


def outside(section):
    """The rest of the table, since a strategy does not read another's parameters."""
    return [case for case in WALK if case.values[0].section != section]


def sampled(params):
    sampler = td.BatchSampler(VOCAB_SIZE, [EOS])
    sampler.add(0, params, PROMPT)
    for index in range(1, 8):
        sampler.fork(0, index, sequence=index)
    last, steps = dict.fromkeys(sampler.running, PROMPT[-1]), []
    while keys := sampler.running:
        draws = sampler.step_with_logprobs(LOGITS[[last[key] for key in keys]])
        last.update(zip(keys, draws.token_ids, strict=True))
        steps.append([column.tolist() for column in draws])
    return steps


def searched(params):
    search, last = td.BeamSearch(params, PROMPT, VOCAB_SIZE, [EOS]), PROMPT[-1:]
    steps = []
    while not search.finished:
        last = search.step(LOGITS[last]).token_ids
        steps.append(last.tolist())
    return steps, search.results()


def test_the_walk_has_a_value_for_each_parameter():
    names = {name for name, one in vars(td.SamplingParams).items() if isinstance(one, property)}
    assert names == {row.name for row in TABLE} == set(ACTIVE)


@pytest.mark.parametrize("row", WALK)
def test_single_draws(row):
    check_single_draws(row, lambda function, *arguments: function(*arguments))


@pytest.mark.parametrize("row", outside("Beam search"))
def test_batch_sampler(row):
    is_several = row.name in ("n", "best_of", "use_beam_search")
    base = {"temperature": 1, "seed": 1, "max_tokens": 8}
    check(sampled, base, row.name, is_refused=row.needs in ("text", "model") or is_several)


@pytest.mark.parametrize("row", outside("Sampling"))
def test_beam_search(row):
    base = {"use_beam_search": True, "best_of": 4, "max_tokens": 8}
    if row.name == "use_beam_search":
        with pytest.raises(ValueError, match=r"^use_beam_search: "):
            searched(td.SamplingParams(max_tokens=8))
        return
    is_report = row.name in ("logprobs", "logprob_token_ids", "logprobs_mode")
    check(searched, base, row.name, is_refused=row.needs in ("text", "model") or is_report)


def test_asking_for_no_text_changes_nothing():
    params = td.SamplingParams(temperature=1, seed=1)
    no_text = params.replace(detokenize=False)
    assert td.sample(LOGITS, no_text).tolist() == td.sample(LOGITS, params).tolist()
    assert sampled(no_text.replace(max_tokens=4)) == sampled(params.replace(max_tokens=4))
