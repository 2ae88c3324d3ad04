import asyncio
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import tokendraw as td
import torch
from tool_chat import ECHO, ROLL, named, user

MODEL = "distilbert/distilgpt2"
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
SEEDED = td.SamplingParams(temperature=0.8, top_p=0.9, seed=7, max_tokens=8)


@pytest.fixture(scope="module")
def llm():
    with td.LLM(MODEL, threads=1, chat_template=TEMPLATE) as engine:
        yield engine


def test_results_are_in_order_and_match_the_command_line(llm, bin_dir, capsys):
    flags = ["--temperature", "0.8", "--top-p", "0.9", "--seed", "7", "--max-tokens", "8"]
    command = [bin_dir / "tokendraw", "generate", MODEL, "Hello", *flags, "--json", "--threads=1"]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    params = [SEEDED, SEEDED.replace(n=2, max_tokens=3)]
    first, second = llm.generate(["Hello", [15496, 11]], params, use_tqdm=True)
    assert (first.prompt, first.strategy, first.seed) == ("Hello", "top_p", 7)
    assert first.outputs[0].token_ids == expected["outputs"][0]["token_ids"]
    assert first.outputs[0].text == expected["outputs"][0]["text"]
    assert second.prompt_token_ids == [15496, 11] and second.usage.completion_tokens == 6
    assert [output.finish_reason for output in second.outputs] == ["length"] * 2
    drawn = capsys.readouterr().err.split("\r")
    assert "100%" in drawn[-1] and len(set(drawn)) == len(drawn)


def test_logprobs_and_logits(llm):
    params = td.SamplingParams(
        max_tokens=2, logprobs=2, prompt_logprobs=0, return_generation_logits=True
    )
    (result,) = llm.generate("The capital of", params)
    (output,) = result.outputs
    assert output.generation_logits.argmax(1).tolist() == output.token_ids
    assert [one.rank for one in output.logprobs[0].values()] == [1, 2]
    assert result.prompt_logprobs[0] is None
    assert result.prompt_logprobs[1][result.prompt_token_ids[1]].decoded_token == " capital"


def test_named_logprobs_have_a_rank_only_where_it_is_known(llm):
    params = td.SamplingParams(max_tokens=1, logprobs=2, logprob_token_ids=[50256])
    (logprobs,) = llm.generate("The capital of", params)[0].outputs[0].logprobs
    assert [one.rank for one in logprobs.values()] == [1, 2, None] and 50256 in logprobs


def test_token_healing_says_what_it_took_back(llm):
    (result,) = llm.generate([15496, 11], td.SamplingParams(max_tokens=1, token_healing=True))
    assert (result.prompt_token_ids, result.taken_back_token) == ([15496], 11)


def test_chat_and_guided_decoding(llm):
    params = SEEDED.replace(guided_decoding={"json": {"enum": ["yes", "no"]}})
    (result,) = llm.chat([{"role": "user", "content": "Is it?"}], params)
    assert json.loads(result.outputs[0].text) in ("yes", "no")
    assert (
        result.prompt_token_ids
        == llm.generate("user: Is it?\nassistant:", SEEDED)[0].prompt_token_ids
    )


def test_chat_reads_messages_as_the_server_does(llm):
    parts = [{"type": "text", "text": "Is"}, {"type": "text", "text": "it?"}]
    messages = [{"role": "user", "content": parts, "refusal": None}]
    (plain,) = llm.generate("user: Is\nit?\nassistant:", SEEDED)
    assert llm.chat(messages, SEEDED)[0].prompt_token_ids == plain.prompt_token_ids
    assert llm.encode_chat(messages) == plain.prompt_token_ids
    with pytest.raises(ValueError, match=r"^messages\[0\].content\[0\].type: "):
        llm.chat([{"role": "user", "content": [{"type": "input_audio"}]}])
    with pytest.raises(TypeError, match=r"^messages: .*got bytes"):
        llm.chat([{"role": "user", "content": b"a"}])
    with pytest.raises(ValueError, match="^chat_template_kwargs: .*beyond 64 bits"):
        llm.chat(messages, chat_template_kwargs={"a": 2**70})


def test_a_chat_calls_tools_and_takes_its_message_back(llm):
    messages, params = [user("Roll a die.")], SEEDED.replace(max_tokens=80)
    fields = {"tools": [ROLL], "tool_choice": named(ROLL)}
    (output,) = llm.chat(messages, params, **fields)[0].outputs
    (call,) = output.tool_calls
    assert (output.text, output.finish_reason, call.name) == ("", "tool_calls", "roll")
    assert 2 <= json.loads(call.arguments)["sides"] <= 20

    async def stream():
        return (await llm.chat_async(messages, params, **fields)).outputs[0]

    assert asyncio.run(stream()).tool_calls[0].arguments == call.arguments
    prompt = llm.encode_chat([*messages, output.message], tools=[ROLL])
    assert call.arguments.encode() in b"".join(map(llm._engine.piece, prompt))
    (warning,) = llm.chat(messages, SEEDED, tools=[ECHO])[0].warnings
    assert "echo" in warning
    with pytest.raises(TypeError, match="^tool: is not a keyword"):
        llm.chat(messages, tool=[ROLL])


def test_a_chat_returns_its_reasoning_apart():
    template = "{{ messages[0].content }}{{ '<think>' if thinks else '<think></think>' }}"
    options = {"chat_template": template, "chat_template_kwargs": {"thinks": True}}
    params = SEEDED.replace(max_tokens=20, thinking_token_budget=3, logit_bias={ord("a") - 33: 100})
    number = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}
    with td.LLM(MODEL, threads=1, **options) as llm:
        (result,) = llm.chat([user("Hello")], params, response_format=number)
    (output,) = result.outputs
    assert (output.reasoning_content, json.loads(output.text)) == ("aaa", 7)
    assert output.message["reasoning_content"] == output.reasoning_content
    assert 3 < result.usage.reasoning_tokens < result.usage.completion_tokens


def test_logits_processors_in_both_forms(llm):
    def count_up(output_ids, logits, **_):
        logits[100 + len(output_ids)] += 1000

    def repeat_prompt(prompt_ids, output_ids, logits, *_):
        return np.where(np.arange(len(logits)) == prompt_ids[0], 0, -np.inf)

    short = SEEDED.replace(max_tokens=3)
    for processor, expected in [(count_up, [100, 101, 102]), (repeat_prompt, [42] * 3)]:
        (result,) = llm.generate([42], short, logits_processors=[processor])
        assert result.outputs[0].token_ids == expected
    with pytest.raises(ZeroDivisionError):
        llm.generate("a", short, logits_processors=[lambda ids, logits: 1 / 0])


def test_a_processor_cannot_call_its_own_llm(llm):
    async def wait_for(request):
        await request

    earlier = llm.generate_async("a", td.SamplingParams(ignore_eos=True))
    calls = [
        lambda: llm.generate("a", SEEDED),
        lambda: llm.generate_async("a", SEEDED),
        lambda: asyncio.run(wait_for(earlier)),
        llm.shutdown,
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match="cannot call its own LLM"):
            llm.generate("a", SEEDED, logits_processors=[lambda ids, logits, call=call: call()])
    earlier.abort()

    def ask_the_first(ids, logits):
        assert llm.generate("a", SEEDED.replace(max_tokens=1))[0].finished

    with td.LLM(MODEL, threads=1) as second:
        assert second.generate("a", SEEDED, logits_processors=[ask_the_first])[0].finished


def test_a_processor_may_hold_the_last_reference_to_its_llm():
    started, let_go, dropped = (threading.Event() for _ in range(3))
    llm = td.LLM(MODEL, threads=1)

    def hold(ids, logits, owner=llm):
        started.set()
        let_go.wait(120)

    watch = weakref.ref(llm, lambda _: dropped.set())
    request = llm.generate_async("a", SEEDED, logits_processors=[hold])
    assert started.wait(120)
    del llm, hold, request
    assert watch() is not None
    let_go.set()
    assert dropped.wait(120)


def test_a_bad_prompt_loses_no_other(llm):
    with pytest.raises(td.RowError, match="row 1: prompt") as caught:
        llm.generate(["Hello", [10**6], 5.5], SEEDED)
    assert list(caught.value.rows) == [1, 2]
    assert len(caught.value.results[0].outputs[0].token_ids) == 8


def test_a_tensor_is_a_prompt_and_a_dict_is_named(llm):
    (result,) = llm.generate(torch.tensor([15496, 11]), SEEDED)
    assert result.prompt_token_ids == [15496, 11]
    with pytest.raises(TypeError, match=r"prompts: .*got dict"):
        llm.generate({"prompt": "a"})
    with pytest.raises(TypeError, match=r"messages: .*got dict"):
        llm.chat({"role": "user", "content": "a"})


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="did you mean max_seq_len"):
        td.LLM(MODEL, max_seq_length=10)
    with pytest.raises(TypeError, match="threads"):
        td.LLM(MODEL, threads="2")


def test_a_stream_equals_the_whole_and_leaving_it_cancels(llm):
    async def run():
        pieces = [one.outputs[0].text_diff async for one in llm.generate_async("Hello", SEEDED)]
        whole = await llm.generate_async("Hello", SEEDED)
        assert "".join(pieces) == whole.outputs[0].text != ""

        endless = llm.generate_async("Hello", td.SamplingParams(ignore_eos=True))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(endless, 0.05)
        assert (await endless).outputs[0].finish_reason == "cancelled"

    asyncio.run(run())


def test_a_request_can_be_awaited_again(llm):
    async def run():
        left = llm.generate_async("a", td.SamplingParams(ignore_eos=True))
        async for _ in left:
            break
        assert (await left).outputs[0].finish_reason == "cancelled"

        shared = llm.generate_async("a", SEEDED)
        results = await asyncio.gather(*(asyncio.ensure_future(shared) for _ in range(2)))
        assert [len(result.outputs[0].token_ids) for result in results] == [8, 8]

        failed = llm.generate_async("a", SEEDED, logits_processors=[lambda ids, logits: 1 / 0])
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                await failed

    asyncio.run(asyncio.wait_for(run(), 120))


def test_a_request_keeps_its_llm_alive():
    async def run():
        request = td.LLM(MODEL, threads=1).generate_async("a", SEEDED)
        return await request

    assert asyncio.run(run()).outputs[0].finish_reason == "length"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_refused_and_the_parent_goes_on(llm):
    def use_in_child():
        with pytest.raises(RuntimeError, match="before a fork"):
            llm.generate("a", SEEDED)
        llm.shutdown()

    child = multiprocessing.get_context("fork").Process(target=use_in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert llm.generate("a", SEEDED)[0].finished


def test_ctrl_c_stops_a_batch_and_the_engine_goes_on():
    script = f"""
import signal, tokendraw as td
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
llm = td.LLM({MODEL!r}, threads=1)
def announce(ids, logits):
    if len(ids) == 1: print("running", flush=True)
try:
    llm.generate("a", td.SamplingParams(ignore_eos=True), logits_processors=[announce])
except KeyboardInterrupt:
    print(len(llm.generate("a", td.SamplingParams(max_tokens=2))[0].outputs[0].token_ids))
left_running = llm.generate_async("a", td.SamplingParams(), logits_processors=[lambda i, l: l])
"""
    env = {**os.environ, "PYTHONPATH": os.path.dirname(td.__path__[0])}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=env) as child:
        assert child.stdout.readline() == b"running\n"
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=120)[0] == b"2\n"
    assert child.returncode == 0
